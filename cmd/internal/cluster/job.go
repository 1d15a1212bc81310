// Package cluster runs detect, classify and index over an archive, as a Temporal workflow.
//
// A job lists its source once, into batches. Any worker processes a batch and stores its results as one
// part, in one atomic write, so processing is idempotent. The last activity joins the parts in order.
// Only a job's settings, batch indices, counts and errors pass through Temporal.
package cluster

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/earshot-audio/earshot/cmd/internal/storage"
	"github.com/earshot-audio/earshot/index"
	"github.com/earshot-audio/earshot/internal/activity"
	"github.com/earshot-audio/earshot/internal/storedfile"
)

// A Task is the operation that a job applies to each recording.
type Task string

// The tasks are named after earshot's commands.
const (
	Detect   Task = "detect"
	Classify Task = "classify"
	Index    Task = "index"
)

// jobVersion is the format version of a job's Temporal payloads and stored files.
// A job with Thresholds or a Zone has the next, so that a worker that would ignore them refuses it.
const jobVersion, extendedJobVersion = 1, 2

// A Job is a task over an archive. Its Output identifies it.
type Job struct {
	Version int    `json:"version"`
	Task    Task   `json:"task"`
	Source  string `json:"source"`
	Output  string `json:"output"`

	ModelHash string   `json:"model,omitzero"`     // the SHA-256 of the model file
	Classes   []string `json:"classes,omitempty"`  // for Detect
	Threshold float64  `json:"threshold,omitzero"` // for Detect
	// Thresholds override Threshold for some classes.
	Thresholds map[string]float64 `json:"thresholds,omitzero"`
	Zone       string             `json:"zone,omitzero"` // for Detect; see [audio.ParseZone]
	Top        int                `json:"top,omitzero"`  // for Classify
	Index      index.Settings     `json:"index,omitzero"`

	MaxBatchFiles int   `json:"batch_files"`
	MaxBatchBytes int64 `json:"batch_bytes"` // a larger recording is a batch of its own
	// HeartbeatTimeout is the time without a heartbeat after which a worker's batch is reassigned.
	HeartbeatTimeout time.Duration `json:"patience_ns"`
}

// The keys in a job's output.
const (
	problemsKey = "problems.jsonl"
	countsKey   = "counts.csv"
	summaryKey  = "summary.json" // written last
	jobKey      = "work/job.json"
	planKey     = "work/plan.json" // written when the listing is complete
)

var resultKeys = map[Task]string{Detect: "events.jsonl", Classify: "labels.jsonl", Index: "archive.index"}

func batchKey(batchIndex int) string { return fmt.Sprintf("work/batches/%08d", batchIndex) }
func partKey(batchIndex int) string  { return fmt.Sprintf("work/parts/%08d", batchIndex) }
func (j Job) modelKey() string       { return "work/" + j.ModelHash + ".earshot" }

// workflowID depends only on output, so that Temporal prevents two jobs from writing there.
func workflowID(output storage.Store) string {
	return fmt.Sprintf("earshot-%.8x", sha256.Sum256([]byte(output.String())))
}

// Counts measure a portion of a job.
type Counts struct {
	Batches    int   `json:"batches"`
	Files      int   `json:"files"`
	Bytes      int64 `json:"bytes"`
	Unreadable int   `json:"unreadable,omitzero"` // included in Files
	Warnings   int   `json:"warnings,omitzero"`
}

func (c *Counts) add(other Counts) {
	c.Batches += other.Batches
	c.Files += other.Files
	c.Bytes += other.Bytes
	c.Unreadable += other.Unreadable
	c.Warnings += other.Warnings
}

// batchLineFormat stores a recording's size and name. Unlike JSON, it preserves a name that is not UTF-8.
const batchLineFormat = "%d %q\n"

// readBatch returns at least one recording.
func readBatch(ctx context.Context, output storage.Store, batchIndex int) (batch []storage.Recording, err error) {
	key := batchKey(batchIndex)
	content, err := storage.Read(ctx, output, key)
	if err != nil {
		return nil, err
	}
	for lines := bytes.NewReader(content); lines.Len() > 0 || batch == nil; {
		var r storage.Recording
		if _, err := fmt.Fscanf(lines, batchLineFormat, &r.Bytes, &r.Name); err != nil {
			return nil, fmt.Errorf("%s is corrupt (%w); submit the job with another output", output.Path(key), err)
		}
		batch = append(batch, r)
	}
	return batch, nil
}

// A part is the output of one batch. It is stored as a JSON header line followed by the results.
type part struct {
	Counts
	Problems []problem `json:"problems,omitempty"`
	// Labels and Hours are the counts of a Detect job. A part from the first release has neither.
	Labels   []string         `json:"labels,omitempty"`
	Hours    []*activity.Hour `json:"hours,omitempty"`
	Checksum uint32           `json:"crc32"` // of results
	results  []byte           // JSON lines, or an index file
}

// A problem is a line of problems.jsonl.
type problem struct {
	File    string `json:"file"`
	Error   string `json:"error,omitzero"`
	Warning string `json:"warning,omitzero"`
}

func writePart(ctx context.Context, output storage.Store, batchIndex int, p part) error {
	p.Checksum = storedfile.Checksum(p.results)
	header, err := json.Marshal(p)
	if err != nil {
		return err
	}
	return storage.Write(ctx, output, partKey(batchIndex), slices.Concat(header, []byte("\n"), p.results))
}

func readPart(ctx context.Context, output storage.Store, batchIndex int) (part, error) {
	key := partKey(batchIndex)
	content, err := storage.Read(ctx, output, key)
	if err != nil {
		return part{}, err
	}
	header, results, _ := bytes.Cut(content, []byte("\n"))
	p := part{results: results}
	err = json.Unmarshal(header, &p)
	if checksum := storedfile.Checksum(results); err == nil && checksum != p.Checksum {
		err = fmt.Errorf("checksum is %d, expected %d", checksum, p.Checksum)
	}
	return p, wrapDecodeError(output.Path(key), err)
}

func writeJSON(ctx context.Context, output storage.Store, key string, value any) error {
	content, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return storage.Write(ctx, output, key, append(content, '\n'))
}

func readJSON(ctx context.Context, output storage.Store, key string, value any) error {
	content, err := storage.Read(ctx, output, key)
	if err != nil {
		return err
	}
	return wrapDecodeError(output.Path(key), json.Unmarshal(content, value))
}

func wrapDecodeError(path string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s is corrupt (%w); delete it and submit the job again", path, err)
}

// writeJSONLines encodes records as the earshot command does.
func writeJSONLines[T any](w io.Writer, records []T) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	for _, record := range records {
		if err := encoder.Encode(record); err != nil {
			return err
		}
	}
	return nil
}
