package batch

import (
	"context"
	"iter"
	"path/filepath"
	"strings"

	"github.com/earshot-audio/earshot/internal/files"
)

// Assign names each recording's output, and yields each recording once.
func (o *Outputs) Assign(ctx context.Context, recordings iter.Seq[string]) iter.Seq[string] {
	return func(yield func(string) bool) {
		for path := range files.SkipRepeats(recordings) {
			t := &Task{recordingPath: path, source: files.Absolute(path), job: o.options.Job}
			o.assignOutput(ctx, t)
			o.tasks.Store(path, t)
			if !yield(path) {
				return
			}
		}
	}
}

// assignOutput takes the name that the recording had before, or else the first that is free.
func (o *Outputs) assignOutput(ctx context.Context, t *Task) {
	for stem, fullName := range o.generateNames(t.source) {
		for _, t.output = range [...]string{stem, fullName} {
			entries := o.journal.listEntries(t.output)
			if len(entries) > 0 && entries[len(entries)-1].source == t.source && o.claimOutput(t) == "" {
				return
			}
		}
	}
	for stem, fullName := range o.generateNames(t.source) {
		t.output = stem
		owner := o.findOwner(ctx, t)
		if owner != "" && filepath.Dir(owner) == filepath.Dir(t.source) {
			t.output = fullName
			owner = o.findOwner(ctx, t)
		}
		if owner == "" {
			return
		}
	}
}

// generateNames yields a recording's possible outputs, without and with its extension.
// The first mirrors its path below the root, and each next adds a parent directory.
func (o *Outputs) generateNames(source string) iter.Seq2[string, string] {
	toOutput := func(name string) string {
		directory, base := filepath.Split(name)
		base = files.ShortenName(base, files.MaxNameBytes-len(o.options.Suffix))
		return filepath.ToSlash(directory) + base + o.options.Suffix
	}
	return func(yield func(string, string) bool) {
		for root := o.root; ; root = filepath.Dir(root) {
			name, err := filepath.Rel(root, source)
			if err != nil { // on another drive
				name = strings.ReplaceAll(source, ":", "")
			}
			stem := strings.TrimSuffix(name, filepath.Ext(name))
			if !yield(toOutput(stem), toOutput(name)) || root == filepath.Dir(root) {
				return
			}
		}
	}
}

// findOwner returns the other recording that the task's output belongs to. If there is none, it claims the output.
func (o *Outputs) findOwner(ctx context.Context, t *Task) (source string) {
	if !o.options.Overwrite && len(o.journal.listEntries(t.output)) > 0 {
		stored, _, _ := o.journal.findEntry(t.output) // Begin reports any error
		if stored.output != "" && stored.source == "" {
			path := o.options.ReadSource(o.journal.getPath(t.output))
			if files.IsRegular(path) && !files.HaveSameContent(path, t.source) {
				return files.Absolute(path)
			}
		}
		isOther := stored.source != "" && stored.source != t.source
		if isOther && t.identify(ctx, stored) == nil && !t.recording.Matches(stored.recording) {
			return stored.source
		}
	}
	return o.claimOutput(t)
}

// claimOutput returns the other recording that this run assigned the task's output to, if any.
// Letter case is ignored, as some file systems ignore it.
func (o *Outputs) claimOutput(t *Task) (source string) {
	if owner, _ := o.claims.LoadOrStore(strings.ToLower(t.output), t.source); owner != t.source {
		return owner.(string)
	}
	return ""
}
