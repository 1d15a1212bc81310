package batch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/rogpeppe/go-internal/lockedfile"

	"github.com/earshot-audio/earshot/internal/atomicfile"
	"github.com/earshot-audio/earshot/internal/files"
)

// ErrOutputExists means that an output's path holds a file from other audio or another job.
var ErrOutputExists = errors.New("choose another directory")

// OutputOptions configure [Outputs].
type OutputOptions struct {
	Directory string   // for the outputs, which mirror the recordings' directory tree
	Inputs    []string // the files and directories that the recordings are found in
	Suffix    string   // replaces a recording's extension
	Job       string   // a digest of everything but the recording that affects an output
	Overwrite bool     // replace outputs instead of returning [ErrOutputExists]
	// ReadSource returns the path of the recording that an output names, or "". Version 1 of the journal lacks it.
	ReadSource func(outputPath string) string
}

// Outputs is a directory with a file for each recording, and a journal of which are current.
// An entry and then its file are written under one lock, so any number of goroutines and
// processes may share the directory, and a crash at any time leaves it consistent.
type Outputs struct {
	options OutputOptions
	root    string // the directory that the outputs mirror
	journal *journal

	claims       sync.Map // from an output, in lower case, to the source that this run assigned it to
	tasks        sync.Map // from a recording's path to its *Task, until Begin
	doneContents sync.Map // the set of the Content of recordings whose outputs are current
	doneSources  sync.Map // from the source of each of those to its Content
}

// OpenOutputs opens a directory of outputs, and creates it if it is missing.
func OpenOutputs(o OutputOptions) (*Outputs, error) {
	if err := os.MkdirAll(o.Directory, 0o777); err != nil {
		return nil, err
	}
	j, err := readJournal(o.Directory)
	return &Outputs{options: o, root: files.FindCommonDirectory(o.Inputs), journal: j}, err
}

// A State is what an output needs.
type State int

// The states.
const (
	Outdated State = iota // it must be computed
	Moved                 // it is right but for the recording's directory
	Current
)

// A Task is one recording's output.
type Task struct {
	State State
	Path  string // of the output
	// IsUnedited means that the output is as it was written, so Totals describe it.
	IsUnedited bool

	recordingPath string
	entry
}

// Begin returns the task of a recording from [Outputs.Assign]. Unless it is [Current], pass it to [Outputs.Commit].
func (o *Outputs) Begin(ctx context.Context, recording string) (*Task, error) {
	value, _ := o.tasks.LoadAndDelete(recording)
	t := value.(*Task)
	stored, err := o.updateState(ctx, t)
	isSettled := t.replacedDigest == "" || t.IsUnedited && t.recording == stored.recording
	if !isSettled {
		// Another process may have written the file. If the journal is read-only, the first result stands.
		_ = o.journal.update(func(file *lockedfile.File) error {
			o.assignOutput(ctx, t)
			stored, err = o.updateState(ctx, t)
			if err != nil || t.State != Current || t.recording == stored.recording {
				return nil
			}
			stored.source, stored.recording = t.source, t.recording // so that the next run need not read it
			return o.journal.appendEntry(file, stored)
		})
	}
	if err == nil && t.State == Current {
		o.markDone(t)
	}
	return t, err
}

func (o *Outputs) markDone(t *Task) {
	o.doneContents.Store(t.recording.Content, true)
	o.doneSources.Store(t.source, t.recording.Content)
}

// updateState compares a task with the entry of its output's file, which it returns.
func (o *Outputs) updateState(ctx context.Context, t *Task) (stored entry, err error) {
	if stored, t.replacedDigest, err = o.journal.findEntry(t.output); err != nil {
		return stored, err
	}
	if err := t.identify(ctx, stored); err != nil {
		return stored, err
	}
	t.Path, t.Totals, t.IsUnedited = o.journal.getPath(t.output), stored.Totals, stored.digest == t.replacedDigest
	isVerified := stored.digest != "" || !o.options.Overwrite              // version 1 has only a size and a time
	hasSameName := filepath.Base(stored.source) == filepath.Base(t.source) // which may hold its clock time
	isValid := stored.job == t.job && t.recording.Matches(stored.recording) && isVerified
	switch {
	case isValid && (stored.source == t.source || !t.IsUnedited):
		t.State = Current
	case isValid && hasSameName:
		t.State = Moved
	case isValid, t.replacedDigest == "", o.options.Overwrite:
		t.State = Outdated
	default:
		return stored, fmt.Errorf("%s exists, and did not come from %s as it is now with this model and these "+
			"options; %w", t.Path, t.recordingPath, ErrOutputExists)
	}
	return stored, nil
}

// identify sets the task's recording once. It reads the whole file unless stored has its stamp.
func (t *Task) identify(ctx context.Context, stored entry) (err error) {
	if t.recording.Content == "" {
		t.recording, err = files.Identify(ctx, t.recordingPath, stored.recording)
	}
	return err
}

// Commit makes content the task's output, durably.
func (o *Outputs) Commit(ctx context.Context, t *Task, content []byte, totals Totals) error {
	err := o.journal.update(func(file *lockedfile.File) error {
		o.assignOutput(ctx, t) // another process may have taken it since Begin
		if _, err := o.updateState(ctx, t); err != nil || t.State == Current {
			return err
		}
		if err := os.MkdirAll(filepath.Dir(t.Path), 0o777); err != nil {
			return err
		}
		t.digest, t.Totals = files.HashBytes(content), totals
		if err := cmp.Or(o.journal.appendEntry(file, t.entry), file.Sync()); err != nil {
			return err
		}
		return atomicfile.Write(t.Path, func(w io.Writer) error {
			_, err := w.Write(content)
			return err
		})
	})
	if err == nil {
		o.markDone(t)
	}
	return err
}

// RemoveSuperseded removes the unedited outputs that this run's recordings had under former
// names, since their events would be counted twice. Call it when the run has ended.
func (o *Outputs) RemoveSuperseded() (err error) {
	isSuperseded := func(e entry) bool {
		_, isClaimed := o.claims.Load(strings.ToLower(e.output))
		_, isDone := o.doneContents.Load(e.recording.Content)
		isSameJob := e.job == o.options.Job && strings.HasSuffix(e.output, o.options.Suffix)
		content, _ := o.doneSources.Load(e.source)
		return !isClaimed && isDone && isSameJob &&
			(content == e.recording.Content || e.recording.IsAbsentFrom(e.source))
	}
	for _, entries := range maps.Clone(o.journal.entriesByOutput) {
		last := entries[len(entries)-1]
		path := o.journal.getPath(last.output)
		if !isSuperseded(last) || files.IsMissing(path) || atomicfile.ValidateWritable(path) != nil {
			continue
		}
		err = errors.Join(err, o.journal.update(func(*lockedfile.File) error {
			if e, digest, err := o.journal.findEntry(last.output); err != nil || e != last || digest != e.digest {
				return err
			}
			return os.Remove(path)
		}))
	}
	return err
}
