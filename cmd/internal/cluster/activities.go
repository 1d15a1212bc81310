package cluster

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/earshot-audio/earshot"
	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/cmd/internal/storage"
	"github.com/earshot-audio/earshot/events"
	"github.com/earshot-audio/earshot/index"
	"github.com/earshot-audio/earshot/internal/activity"
	"github.com/earshot-audio/earshot/internal/atomicfile"
	"github.com/earshot-audio/earshot/internal/parallel"
	"github.com/earshot-audio/earshot/internal/progress"
	"github.com/earshot-audio/earshot/warning"
)

// List partitions the source into batches and stores them. A retry resumes from the last heartbeat's checkpoint.
func (a *activities) List(ctx context.Context, job Job) (Counts, error) {
	return a.execute(ctx, job, func(ctx context.Context, e *execution) (listed Counts, err error) {
		if err := readJSON(ctx, e.output, planKey, &listed); !errors.Is(err, fs.ErrNotExist) {
			return listed, err
		}
		// An unmounted source would otherwise look like the end of the listing.
		if err := storage.ValidateSource(ctx, e.source); err != nil {
			return listed, err
		}
		if listed, err = e.writeBatches(ctx); err != nil {
			return listed, err
		}
		return listed, writeJSON(ctx, e.output, planKey, listed)
	})
}

func (e *execution) writeBatches(ctx context.Context) (Counts, error) {
	listed, startAfter := *e.checkpoint.Load(), ""
	if listed.Batches > 0 {
		lastBatch, err := readBatch(ctx, e.output, listed.Batches-1)
		if err != nil {
			return listed, err
		}
		startAfter = lastBatch[len(lastBatch)-1].Name
	}
	var lines []byte
	batch := Counts{Batches: 1}
	flushBatch := func() error {
		if batch.Files == 0 {
			return nil
		}
		if err := storage.Write(ctx, e.output, batchKey(listed.Batches), lines); err != nil {
			return err
		}
		listed.add(batch)
		e.checkpoint.Store(new(listed))
		lines, batch = nil, Counts{Batches: 1}
		return nil
	}
	for r, err := range e.source.ListRecordings(ctx, startAfter) {
		if err == nil && (batch.Files == e.MaxBatchFiles || batch.Bytes+r.Bytes > e.MaxBatchBytes) {
			err = flushBatch()
		}
		if err != nil {
			return listed, err
		}
		lines = fmt.Appendf(lines, batchLineFormat, r.Bytes, r.Name)
		batch.add(Counts{Files: 1, Bytes: r.Bytes})
	}
	err := flushBatch()
	return listed, err
}

// Batch applies the job's task to one batch and stores the part. It keeps one that exists, unless
// that has unreadable recordings, whose cause the user may have removed before submitting the job again.
func (a *activities) Batch(ctx context.Context, job Job, batchIndex int) (Counts, error) {
	return a.execute(ctx, job, func(ctx context.Context, e *execution) (Counts, error) {
		previous, err := readPart(ctx, e.output, batchIndex)
		if !errors.Is(err, fs.ErrNotExist) && previous.Unreadable == 0 {
			return previous.Counts, err
		}
		batch, err := readBatch(ctx, e.output, batchIndex)
		if err != nil {
			return Counts{}, err
		}
		p, err := a.buildPart(ctx, e, batch)
		if previous.Unreadable > 0 && p.Unreadable > previous.Unreadable { // recordings were deleted meanwhile
			p = previous
		}
		if err == nil {
			err = writePart(ctx, e.output, batchIndex, p)
		}
		if err == nil {
			a.logf("%s: batch %d is done: %d files, %d unreadable", e.output, batchIndex, p.Files, p.Unreadable)
		}
		return p.Counts, err
	})
}

// A processor applies a task to the local file at path, which its results refer to as name.
// It may return partial results with an error.
type processor[T any] func(path, name string) ([]T, []warning.Warning, error)

func (a *activities) buildPart(ctx context.Context, e *execution, batch []storage.Recording) (part, error) {
	if e.Task == Index {
		return buildIndexPart(ctx, e, batch)
	}
	model, err := a.loadModel(ctx, e)
	if err != nil {
		return part{}, err
	}
	if e.Task == Detect {
		return buildDetectionPart(ctx, e, batch, model)
	}
	return buildJSONPart(ctx, e, batch, func(path, name string) ([]byte, []warning.Warning, error) {
		result, err := model.ClassifyFile(ctx, path)
		if err != nil {
			return nil, nil, err
		}
		var line bytes.Buffer
		err = writeJSONLines(&line, []earshot.FileResult{result.ForFile(name, e.Top)})
		return line.Bytes(), result.Warnings, err
	})
}

func buildDetectionPart(
	ctx context.Context, e *execution, batch []storage.Recording, model *earshot.Model,
) (_ part, err error) {
	options := earshot.DetectOptions{Classes: e.Classes, Threshold: e.Threshold, Thresholds: e.Thresholds}
	if e.Zone != "" {
		options.Zone, err = audio.ParseZone(e.Zone)
	}
	labels, optionsErr := model.ReportedClasses(options)
	if err := cmp.Or(err, optionsErr); err != nil {
		return part{}, err
	}
	var mu sync.Mutex
	counts := activity.NewCounts()
	p, err := buildJSONPart(ctx, e, batch, func(path, name string) ([]byte, []warning.Warning, error) {
		result, err := model.DetectFile(ctx, path, options)
		for i := range result.Events {
			result.Events[i].File = name
		}
		var lines bytes.Buffer
		err = cmp.Or(err, result.AppendTo(events.NewWriter(&lines, events.JSON)))
		mu.Lock()
		defer mu.Unlock()
		counts.Add(activity.NewRecording(name, result.Info, result.Seconds, result.Events, options.Zone))
		return lines.Bytes(), result.Warnings, err
	})
	p.Labels, p.Hours = labels, counts.Hours()
	return p, err
}

func buildJSONPart(ctx context.Context, e *execution, batch []storage.Recording, f processor[byte]) (part, error) {
	p, lines, err := processBatch(ctx, e, batch, f)
	p.results = lines
	return p, err
}

// buildIndexPart builds its index on the local disk, where SQLite can rely on file locks.
func buildIndexPart(ctx context.Context, e *execution, batch []storage.Recording) (part, error) {
	tempDirectory, err := os.MkdirTemp("", "earshot-")
	if err != nil {
		return part{}, err
	}
	defer os.RemoveAll(tempDirectory)
	indexPath := filepath.Join(tempDirectory, "part")
	ix, err := index.Create(ctx, indexPath, e.Index)
	if err != nil {
		return part{}, err
	}
	defer ix.Close()
	encodeFile := func(path, name string) ([]index.EncodedRecording, []warning.Warning, error) {
		s, err := ix.Encode(ctx, path)
		if err != nil {
			return nil, nil, err
		}
		s.Name = name
		return []index.EncodedRecording{s}, s.Warnings, nil
	}
	p, sketches, err := processBatch(ctx, e, batch, encodeFile)
	if err == nil {
		err = ix.Add(ctx, sketches...)
	}
	if err == nil {
		p.results, err = os.ReadFile(indexPath)
	}
	return p, err
}

// A fileResult is the result of processing one recording.
type fileResult[T any] struct {
	storage.Recording
	records      []T
	warnings     []warning.Warning
	errorMessage string // why the recording is unreadable
	retryableErr error  // a failure of this worker or of the storage, for which the batch is retried
}

// processBatch processes the recordings in parallel. It returns their records in order, and a part without results.
func processBatch[T any](
	ctx context.Context, e *execution, batch []storage.Recording, f processor[T],
) (p part, records []T, err error) {
	p.Batches = 1
	process := func(r storage.Recording) fileResult[T] { return processFile(ctx, e, r, f) }
	err = parallel.Ordered(ctx, slices.Values(batch), process, func(r fileResult[T]) error {
		records = append(records, r.records...)
		p.add(Counts{Files: 1, Bytes: r.Bytes, Warnings: len(r.warnings)})
		for _, w := range r.warnings {
			p.Problems = append(p.Problems, problem{File: r.Name, Warning: w.Message})
		}
		if r.errorMessage != "" {
			p.Unreadable++
			p.Problems = append(p.Problems, problem{File: r.Name, Error: r.errorMessage})
		}
		return cmp.Or(context.Cause(ctx), r.retryableErr)
	})
	return p, records, err
}

func processFile[T any](ctx context.Context, e *execution, r storage.Recording, f processor[T]) fileResult[T] {
	defer progress.Report(ctx)
	result := fileResult[T]{Recording: r}
	path, release, err := e.source.Fetch(ctx, r.Name)
	isFetched := err == nil
	if isFetched {
		defer release()
		result.records, result.warnings, err = f(path, r.Name)
	}
	switch {
	case err == nil:
		return result
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, fs.ErrPermission):
		result.retryableErr = storage.ValidateSource(ctx, e.source) // the whole source may be unreachable
	case !isFetched, storage.IsTransient(err) && e.attempt < maxAttempts: // and then it is the file's
		result.retryableErr = err
	}
	result.errorMessage = strings.TrimPrefix(err.Error(), cmp.Or(path, r.Name)+": ")
	return result
}

// Join merges the parts into a results file and a problems file. It then writes the summary, which completes the job.
func (a *activities) Join(ctx context.Context, job Job, listed Counts) (Counts, error) {
	return a.execute(ctx, job, func(ctx context.Context, e *execution) (Counts, error) {
		tempDirectory, err := os.MkdirTemp("", "earshot-")
		if err != nil {
			return Counts{}, err
		}
		defer os.RemoveAll(tempDirectory)
		done, keys, err := e.joinParts(ctx, tempDirectory, listed.Batches)
		if err != nil {
			return done, err
		}
		for _, key := range keys {
			if err := storage.Upload(ctx, e.output, key, filepath.Join(tempDirectory, key)); err != nil {
				return done, err
			}
		}
		status := newStatus(e.Job, e.output)
		status.State, status.Progress = Done, Progress{Listed: listed, Done: done}
		return done, writeJSON(ctx, e.output, summaryKey, status)
	})
}

// joinParts writes the job's files into a local directory, and returns their keys.
func (e *execution) joinParts(
	ctx context.Context, directory string, batchCount int,
) (done Counts, keys []string, err error) {
	results, err := e.createResultsFile(ctx, filepath.Join(directory, resultKeys[e.Task]))
	if err != nil {
		return done, nil, err
	}
	problems, err := os.Create(filepath.Join(directory, problemsKey))
	if err != nil {
		return done, nil, errors.Join(err, results.Close())
	}
	counts, hasCounts := activity.NewCounts(), e.Task == Detect
	// The parts are read in parallel, and the functions that append them are called in order.
	prefetchPart := func(batchIndex int) func() error {
		p, err := readPart(ctx, e.output, batchIndex)
		return func() error {
			if err != nil {
				return err
			}
			done.add(p.Counts)
			counts.AddLabels(p.Labels...)
			counts.Merge(p.Hours)
			hasCounts = hasCounts && p.Labels != nil
			_, err := results.Write(p.results)
			return cmp.Or(err, writeJSONLines(problems, p.Problems))
		}
	}
	err = parallel.Ordered(ctx, parallel.Range(batchCount), prefetchPart, func(f func() error) error { return f() })
	keys = []string{resultKeys[e.Task], problemsKey}
	if err == nil && hasCounts {
		keys, err = append(keys, countsKey), atomicfile.Write(filepath.Join(directory, countsKey), counts.WriteCSV)
	}
	return done, keys, errors.Join(err, results.Close(), problems.Close())
}

// createResultsFile returns a writer that expects one part's results in each call of Write.
func (e *execution) createResultsFile(ctx context.Context, path string) (io.WriteCloser, error) {
	if e.Task != Index {
		return os.Create(path)
	}
	ix, err := index.Create(ctx, path, e.Index)
	return indexMerger{ctx, ix, path + ".part"}, err
}

// An indexMerger merges the content of each Write, which is a complete index file, into its Index.
type indexMerger struct {
	ctx context.Context
	*index.Index
	tempPath string
}

func (m indexMerger) Write(content []byte) (int, error) {
	if err := os.WriteFile(m.tempPath, content, 0o600); err != nil {
		return 0, err
	}
	_, err := m.Merge(m.ctx, m.tempPath)
	return len(content), err
}
