package batch

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/rogpeppe/go-internal/lockedfile"

	"github.com/earshot-audio/earshot/internal/files"
)

// The journal has a JSON object on each line, and is only appended to.
const (
	journalName    = ".earshot-detect"
	journalVersion = 2
)

// An entry records what an output was computed from.
type entry struct {
	output    string // relative to the directory, with slashes
	source    string // the recording's absolute path; empty in version 1
	recording files.Identity
	job       string
	Totals

	digest         string // of the output as it was written
	replacedDigest string // of the file that was there before
}

// Totals describe an output, so that a run need not parse one that it resumes.
type Totals struct {
	Seconds     float64 `json:"seconds,omitzero"` // of the recording
	RecordCount int     `json:"records,omitzero"`
}

// A journalLine is an entry as it is stored. A path that is not UTF-8 needs bytes.
type journalLine struct {
	Version         int    `json:"version"`
	Output          string `json:"list"`
	OutputBytes     []byte `json:"list_base64,omitzero"`
	Size            int64  `json:"bytes"`
	ModifiedSeconds int64  `json:"modified,omitzero"` // only in version 1
	Job             string `json:"job"`
	Source          []byte `json:"source_base64"`
	Modified        int64  `json:"modified_ns"`
	Changed         int64  `json:"changed_ns"`
	Sample          string `json:"sample"`
	Content         string `json:"content"`
	Digest          string `json:"digest"`
	ReplacedDigest  string `json:"replaced_digest,omitzero"`
	Totals
}

func (l journalLine) toEntry() entry {
	modified := l.Modified + l.ModifiedSeconds*int64(time.Second)
	return entry{
		output: cmp.Or(string(l.OutputBytes), l.Output), source: string(l.Source), job: l.Job, Totals: l.Totals,
		recording: files.Identity{
			Size: l.Size, Modified: modified, Changed: l.Changed, Sample: l.Sample, Content: l.Content,
		},
		digest: l.Digest, replacedDigest: l.ReplacedDigest,
	}
}

func (e entry) toLine() journalLine {
	id := e.recording
	line := journalLine{
		Version: journalVersion, Output: e.output, Source: []byte(e.source), Job: e.job, Totals: e.Totals,
		Size: id.Size, Modified: id.Modified, Changed: id.Changed, Sample: id.Sample, Content: id.Content,
		Digest: e.digest, ReplacedDigest: e.replacedDigest,
	}
	if !utf8.ValidString(e.output) {
		line.OutputBytes = []byte(e.output)
	}
	return line
}

// A journal holds the entries of a directory's journal file. It is safe for concurrent use.
type journal struct {
	directory string

	mu              sync.Mutex
	readBytes       int64
	entriesByOutput map[string][]entry // oldest first
}

// readJournal returns an empty journal if the directory has none.
func readJournal(directory string) (*journal, error) {
	j := &journal{directory: directory, entriesByOutput: map[string][]entry{}}
	content, err := lockedfile.Read(j.getPath(journalName))
	if errors.Is(err, fs.ErrNotExist) {
		return j, nil
	}
	return j, cmp.Or(err, j.parseLines(content))
}

func (j *journal) getPath(output string) string { return filepath.Join(j.directory, output) }

// parseLines adds the entries that follow those already read.
func (j *journal) parseLines(content []byte) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	for text := range bytes.Lines(content) {
		var line journalLine
		if json.Unmarshal(text, &line) != nil {
			continue // a crash may have truncated it
		}
		if line.Version > journalVersion {
			return fmt.Errorf("%s: its version is %d, expected at most %d; upgrade earshot to read it",
				j.getPath(journalName), line.Version, journalVersion)
		}
		e := line.toEntry()
		j.entriesByOutput[e.output] = append(j.entriesByOutput[e.output], e)
	}
	j.readBytes += int64(len(content))
	return nil
}

// update calls work with an exclusive lock on the file, once it has read other processes' entries.
func (j *journal) update(work func(file *lockedfile.File) error) error {
	file, err := lockedfile.OpenFile(j.getPath(journalName), os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return err
	}
	defer file.Close()
	j.mu.Lock()
	offset := j.readBytes
	j.mu.Unlock()
	content, err := io.ReadAll(io.NewSectionReader(file, offset, math.MaxInt64-offset))
	if err := cmp.Or(err, j.parseLines(content)); err != nil {
		return err
	}
	return work(file)
}

// appendEntry must be called within update.
func (j *journal) appendEntry(file *lockedfile.File, e entry) error {
	text, err := json.Marshal(e.toLine())
	if err != nil {
		return err
	}
	text = slices.Insert(text, 0, '\n') // which ends a truncated line
	if _, err := file.Write(text); err != nil {
		return err
	}
	return j.parseLines(text)
}

func (j *journal) listEntries(output string) []entry {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.entriesByOutput[output]
}

// findEntry returns the entry that describes an output's file, and that file's digest,
// which is empty if it is missing. The entry is zero for a file that no run wrote.
func (j *journal) findEntry(output string) (_ entry, digest string, err error) {
	content, err := os.ReadFile(j.getPath(output))
	if errors.Is(err, fs.ErrNotExist) {
		return entry{}, "", nil
	} else if err != nil {
		return entry{}, "", err
	}
	digest = files.HashBytes(content)
	for _, e := range slices.Backward(j.listEntries(output)) {
		if wasInterrupted := digest == e.replacedDigest && digest != e.digest; !wasInterrupted {
			return e, digest, nil
		}
	}
	return entry{}, digest, nil
}

// ReadDurations returns the duration of each output's recording, by the output's path. It is empty without a journal.
func ReadDurations(directory string) map[string]float64 {
	j, _ := readJournal(directory)
	durations := map[string]float64{}
	for output := range j.entriesByOutput {
		e, _, _ := j.findEntry(output)
		durations[j.getPath(output)] = e.Seconds
	}
	return durations
}
