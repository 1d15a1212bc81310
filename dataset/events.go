package dataset

import (
	"cmp"
	"context"
	"fmt"
	"os"

	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/events"
	"github.com/earshot-audio/earshot/internal/files"
	"github.com/earshot-audio/earshot/internal/table"
	"github.com/earshot-audio/earshot/warning"
)

// OpenEvents is [Reader.OpenEvents] with some conditions.
func OpenEvents(ctx context.Context, path string, where ...Condition) (*Dataset, error) {
	return Reader{Where: where}.OpenEvents(ctx, path)
}

// OpenEvents is [Reader.Open] for training a detector. The path may also be a recording that
// has an event list (see [events.Reader.ReadLabels]), or a directory of such recordings.
// Each gives one item per event, and one [Background] item for the whole file.
// Events that the conditions exclude count as background.
func (r Reader) OpenEvents(ctx context.Context, path string) (*Dataset, error) {
	info, err := os.Stat(path)
	if err != nil || !info.IsDir() && !audio.HasExtension(path) {
		return r.Open(ctx, path)
	}
	recordings, err := findRecordings(ctx, path)
	if err != nil {
		return nil, err
	}
	var paths []string
	for _, recording := range recordings {
		paths = append(paths, recording.path)
	}
	labels, err := (&events.Reader{Columns: r.Columns}).ReadLabels(ctx, path, paths)
	if err != nil {
		return nil, err
	}
	if len(labels.Recordings) == 0 {
		return r.openWithoutLabels(ctx, path, labels.Warnings)
	}
	d := &Dataset{Warnings: summarizeWarnings(labels.Warnings)}
	if err := d.addEvents(labels, recordings, r.Where); err != nil {
		return nil, files.WrapError(path, err)
	}
	if err := d.assignGroups(ctx); err != nil {
		return nil, files.WrapError(path, err)
	}
	return d, nil
}

// openWithoutLabels opens class directories. The warnings say why any lists were skipped.
func (r Reader) openWithoutLabels(
	ctx context.Context, path string, warnings []warning.Warning,
) (d *Dataset, err error) {
	err = fmt.Errorf("%s: no sidecar event list; save the labels under the same name, ending in .txt", path)
	if files.IsDirectory(path) {
		d, err = r.Open(ctx, path)
	}
	switch {
	case err == nil:
		d.Warnings = append(d.Warnings, summarizeWarnings(warnings)...)
	case len(warnings) > 0:
		err = fmt.Errorf("%w\n%s", err, warnings[0])
	}
	return d, err
}

// summarizeWarnings keeps the first few, since a card may have a log beside each recording.
func summarizeWarnings(warnings []warning.Warning) []warning.Warning {
	const maxCount = 5
	if len(warnings) <= maxCount {
		return warnings
	}
	remainder := warning.New(warning.SkippedInput, "and %d more", len(warnings)-maxCount)
	return append(warnings[:maxCount:maxCount], remainder)
}

func (d *Dataset) addEvents(labels *events.List, recordings []recording, where []Condition) error {
	filter, err := newRowFilter(newLabelRow("label"), nil, where)
	if err != nil {
		return err
	}
	isLabelled := map[string]bool{}
	for _, r := range labels.Recordings {
		isLabelled[r.Path] = true
		d.Items = append(d.Items, Item{Path: r.Path, Label: Background})
	}
	var items []Item
	for _, e := range labels.Events {
		items = append(items, newEventItem(e))
	}
	for _, item := range append(items, d.listClips(recordings, isLabelled)...) {
		if filter.accepts(newLabelRow(item.Label)) {
			if err := d.addItem(item); err != nil {
				return err
			}
		}
	}
	return cmp.Or(filter.validateMatches(len(d.Items)-len(labels.Recordings)), d.validateClasses())
}

func newEventItem(e events.Event) Item {
	const defaultLabel = "event"
	label := cmp.Or(e.Label, defaultLabel)
	return Item{Path: e.File, Label: label, Start: e.Start, End: e.End, Low: e.Low, High: e.High}.widenPoint()
}

// listClips returns the recordings of the subdirectories that have no labels, as classes. It warns of the others.
func (d *Dataset) listClips(recordings []recording, isLabelled map[string]bool) (clips []Item) {
	hasLabels := map[string]bool{"": true} // by top-level subdirectory
	for _, r := range recordings {
		hasLabels[r.class] = hasLabels[r.class] || isLabelled[r.path]
	}
	var skipped []string
	for _, r := range recordings {
		if !hasLabels[r.class] {
			clips = append(clips, Item{Path: r.path, Label: table.Normalize(r.class)})
		} else if !isLabelled[r.path] {
			skipped = append(skipped, r.relativePath)
		}
	}
	const message = "skipped recordings with no sidecar event list; add an empty list to one that is all background"
	addWarning(&d.Warnings, warning.SkippedInput, message, skipped)
	return clips
}

// widenPoint gives a label that is a point in time a margin on each side.
func (item Item) widenPoint() Item {
	const marginSeconds = 0.25
	if item.Start == item.End {
		item.Start, item.End = max(0, item.Start-marginSeconds), item.End+marginSeconds
	}
	return item
}
