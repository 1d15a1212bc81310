package dataset

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/internal/table"
	"github.com/earshot-audio/earshot/warning"
)

// ErrNoClasses is the error for a directory with no recordings in subdirectories.
var ErrNoClasses = errors.New("no subdirectory contains recordings; use one per class, or specify a CSV manifest")

// Background is the class of whatever a detector should ignore.
const Background = "background"

// IsBackground reports whether label is [Background], ignoring case.
func IsBackground(label string) bool { return strings.EqualFold(label, Background) }

// A recording is an audio file below a dataset's directory.
type recording struct {
	path, relativePath string
	class              string // its top-level subdirectory, or empty
}

// findRecordings fails on an unreadable directory. An unreadable file fails later, when it is decoded.
func findRecordings(ctx context.Context, root string) (recordings []recording, err error) {
	for path, err := range audio.Find(root) {
		if ctx.Err() != nil || err != nil && !audio.HasExtension(path) {
			return nil, cmp.Or(context.Cause(ctx), err)
		}
		r := recording{path: path}
		r.relativePath, _ = filepath.Rel(root, path)
		if class, _, found := strings.Cut(r.relativePath, string(filepath.Separator)); found {
			r.class = class
		}
		recordings = append(recordings, r)
	}
	return recordings, nil
}

// newLabelRow returns a row of the one-column table that conditions see for a directory.
func newLabelRow(cell string) table.Row { return table.Row{Cells: []string{table.Escape(cell)}} }

func (d *Dataset) readDirectory(ctx context.Context, directory string, reader Reader) error {
	filter, err := newRowFilter(newLabelRow("label"), nil, reader.Where)
	if err != nil {
		return err
	}
	recordings, err := findRecordings(ctx, directory+string(filepath.Separator)) // so "-" is not standard input
	if err != nil {
		return err
	}
	var skipped []string
	classes := map[string]bool{}
	for _, r := range recordings {
		if r.class == "" {
			skipped = append(skipped, r.relativePath)
			continue
		}
		classes[r.class] = true
		if filter.accepts(newLabelRow(r.class)) {
			if err := d.addItem(Item{Path: r.path, Label: table.Normalize(r.class)}); err != nil {
				return err
			}
		}
	}
	if len(classes) == 0 {
		return ErrNoClasses
	}
	addWarning(&d.Warnings, warning.SkippedInput, "skipped recordings outside the class directories", skipped)
	if len(classes) == 1 {
		d.suggestManifest(directory)
	}
	return filter.validateMatches(len(d.Items))
}

// suggestManifest warns if directory looks like the root of a published dataset,
// whose single subdirectory of recordings is not a class.
func (d *Dataset) suggestManifest(directory string) {
	const format = "the directory has only one class; if the labels are in %s, specify that file instead"
	for _, subdirectory := range []string{"", "meta", "metadata"} {
		entries, _ := os.ReadDir(filepath.Join(directory, subdirectory))
		for _, entry := range entries {
			if name := entry.Name(); strings.EqualFold(filepath.Ext(name), ".csv") && name[0] != '.' {
				path := filepath.Join(directory, subdirectory, name)
				d.Warnings = append(d.Warnings, warning.New(warning.InsufficientData, format, path))
				return
			}
		}
	}
}
