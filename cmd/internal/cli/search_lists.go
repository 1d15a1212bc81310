package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/events"
	"github.com/earshot-audio/earshot/internal/atomicfile"
)

// newHitWriter returns the functions that write hits. Event lists are in order of time, so they wait for finish.
func (c *searchCommand) newHitWriter(
	ctx context.Context,
) (write func(...hitRecord) error, finish func(isComplete bool) error) {
	if c.outputDirectory == "" && slices.Contains([]string{formatTable, formatCSV, formatJSON}, c.format) {
		p := newPrinter(c.app, c.hitCells)
		return p.print, func(bool) error { return p.flush() }
	}
	eventsByFile := map[string][]events.Event{}
	write = func(records ...hitRecord) error {
		for _, r := range records {
			if !r.Offline && !r.Unlocated { // their times are not those of an event in the file at that path
				e := events.Event{File: r.File, Start: r.Start, End: r.End, Label: r.Query, Probability: r.Score}
				eventsByFile[r.File] = append(eventsByFile[r.File], e)
			}
		}
		return nil
	}
	return write, func(isComplete bool) error {
		if !isComplete {
			return nil
		}
		return c.writeLists(ctx, eventsByFile)
	}
}

func (c *searchCommand) writeLists(ctx context.Context, eventsByFile map[string][]events.Event) error {
	recordings, format := slices.Sorted(maps.Keys(eventsByFile)), c.listFormat()
	writeList := func(output io.Writer, recordings ...string) error {
		w := events.NewWriter(output, format)
		for _, path := range recordings {
			if err := c.appendHits(ctx, w, eventsByFile[path]); err != nil {
				return err
			}
		}
		return w.Close()
	}
	switch {
	case c.outputDirectory == "" && format == events.Audacity && len(recordings) > 1:
		return Usagef("the hits are in %d recordings, and Audacity labels cover one; add -o DIR", len(recordings))
	case c.outputDirectory == "":
		return writeList(c.stdout, recordings...)
	}
	listPaths, err := c.planListPaths(ctx, recordings)
	for i := 0; i < len(listPaths) && err == nil; i++ {
		if err = os.MkdirAll(filepath.Dir(listPaths[i]), 0o777); err == nil {
			err = atomicfile.Write(listPaths[i], func(w io.Writer) error { return writeList(w, recordings[i]) })
		}
	}
	return err
}

// appendHits writes the hits in one recording.
func (c *searchCommand) appendHits(ctx context.Context, w *events.Writer, hits []events.Event) error {
	slices.SortStableFunc(hits, func(a, b events.Event) int { return cmp.Compare(a.Start, b.Start) })
	info, _ := audio.Probe(ctx, hits[0].File) // only Raven's times across files need it
	w.BeginRecording(max(info.Seconds(), hits[len(hits)-1].End))
	for _, e := range hits {
		if w.Format() == events.Raven { // whose selections need frequency bounds
			e.High = float64(min(c.index.Settings().Rate, cmp.Or(info.Rate, audio.MaxRate))) / 2
		}
		if err := w.Write(e); err != nil {
			return err
		}
	}
	return nil
}

// planListPaths mirrors the recordings' paths below the archive's root. A list cannot be
// told from a person's labels, so none is replaced without --overwrite.
func (c *searchCommand) planListPaths(ctx context.Context, recordings []string) (paths []string, err error) {
	root, err := c.index.FindRoot(ctx)
	if err != nil {
		return nil, err
	}
	isPlanned := map[string]bool{}
	for _, recording := range recordings {
		name, err := filepath.Rel(root, recording)
		if err != nil {
			return nil, err
		}
		name = filepath.Join(c.outputDirectory, name)
		path := strings.TrimSuffix(name, filepath.Ext(name)) + c.listFormat().Suffix()
		if isPlanned[path] { // as for a.flac and a.wav
			path = name + c.listFormat().Suffix()
		}
		if hasContent(path) && !c.overwrite {
			return nil, fmt.Errorf("%s exists; %w", path, errForeignOutput)
		}
		isPlanned[path] = true
		paths = append(paths, path)
	}
	return paths, nil
}
