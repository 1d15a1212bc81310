package dataset

import (
	"cmp"
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/earshot-audio/earshot/internal/atomicfile"
	"github.com/earshot-audio/earshot/internal/table"
	"github.com/earshot-audio/earshot/warning"
)

// A manifestParser converts the rows of a table to items.
type manifestParser struct {
	*table.Schema
	layout          layout
	rejectedIndex   int  // of the column that makes a row a rejection, or -1
	isDCASE         bool // so a file name alone is a recording without events
	isLabelOptional bool
}

// A notManifestError is about a table that may be an event list instead.
type notManifestError struct{ error }

func (e notManifestError) Unwrap() error { return e.error }

// A layout determines where a manifest's files are.
type layout int

const (
	plainLayout      layout = iota // relative to the manifest
	esc50Layout                    // in audio/, a sibling of the manifest or of its directory
	urbanSoundLayout               // likewise, in audio/foldN/
	directoryLayout                // in the directory that another column names, or else beside the manifest
)

func (d *Dataset) readManifest(ctx context.Context, path string, r Reader) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	var locator table.Locator
	layout, err := d.parseManifest(file, r, func(name string) (int, error) {
		return locator.ProbeRate(ctx, filepath.Dir(path), name)
	})
	if err != nil {
		return err
	}
	return d.resolvePaths(ctx, filepath.Dir(path), layout, &locator)
}

// parseManifest adds the selected rows as items, with unresolved paths.
func (d *Dataset) parseManifest(source io.Reader, r Reader, probeRate func(string) (int, error)) (layout, error) {
	text, err := table.Read(source, MaxManifestBytes)
	if err != nil {
		return 0, err
	}
	t, found := table.FindHeader(text, r.Columns)
	if !found && r.isLabelOptional {
		t, found = table.FindTable(text, r.Columns.IsFileHeader)
	}
	if !found {
		const message = "no header with the columns file and label; start the manifest with the line file,label"
		return 0, notManifestError{errors.New(message)}
	}
	parser, err := newManifestParser(t, r)
	if err != nil {
		return 0, err
	}
	parser.ProbeRate = probeRate
	filter, err := newRowFilter(t.First, parser.Schema, r.Where)
	if err != nil {
		return 0, err
	}
	for row, err := range t.Body() {
		if err != nil {
			return 0, err
		}
		if !filter.accepts(row) {
			continue
		}
		if err := parser.addRow(d, row); err != nil {
			return 0, fmt.Errorf("line %d: %w", row.Line, err)
		}
	}
	for _, message := range parser.Warnings {
		d.Warnings = append(d.Warnings, warning.New(warning.SkippedInput, "%s", message))
	}
	return parser.layout, errors.Join(filter.validateMatches(len(d.Items)), parser.Numbers.Validate())
}

func newManifestParser(t table.Table, r Reader) (*manifestParser, error) {
	header, columns := t.First, r.Columns
	for _, name := range columns {
		if name != "" && !header.HasColumn(table.ColumnKey(name)) {
			return nil, fmt.Errorf("%s has no column %q", header.Describe(), name)
		}
	}
	schema, err := table.NewSchema(t, columns)
	if err != nil {
		return nil, err
	}
	p := &manifestParser{Schema: schema, isDCASE: header.HasColumn("eventlabel"), isLabelOptional: r.isLabelOptional}
	if p.rejectedIndex, err = header.FindColumn(table.ColumnKey(rejectedColumn)); err != nil {
		return nil, err
	}
	switch err := p.FindLabel(); {
	case err != nil:
		return nil, err
	case p.Index(table.File) < 0 || !p.HasLabel() && !r.isLabelOptional:
		return nil, notManifestError{fmt.Errorf("%s lacks one of the columns file and label; %w", header.Describe(),
			table.ErrColumn)}
	case header.HasColumn("slicefilename") && header.HasColumn("fsid"):
		p.layout = urbanSoundLayout
		p.IgnoreTimes() // they are in a source recording that the dataset omits
	case header.HasColumn("filename") && header.HasColumn("srcfile"):
		p.layout = esc50Layout
	case p.HasDirectories():
		p.layout = directoryLayout
	}
	return p, nil
}

func readName(row table.Row, column int) string {
	return table.Normalize(table.Unescape(row.Cell(column)))
}

func (p *manifestParser) addRow(d *Dataset, row table.Row) error {
	r, err := p.Parse(row)
	if p.isDCASE && p.HasStart() && !r.HasStart && slices.Equal(r.Labels, []string{""}) {
		r.Labels[0] = Background
	}
	item := Item{Path: r.File, Start: r.Start, End: r.End, Low: r.Low, High: r.High}
	item.Group, item.Fold = readName(row, p.Index(table.Group)), readName(row, p.Index(table.Fold))
	switch {
	case err != nil:
		return err
	case item.Path == "":
		return errors.New("the file column is empty, expected a path; add one or remove the row")
	case slices.Contains(r.Labels, "") && !p.isLabelOptional:
		return fmt.Errorf("%.80q has no label; add one or remove the row", item.Path)
	case item.End != 0 && item.End < item.Start:
		return fmt.Errorf("end is %v, expected at least start (%v)", item.End, item.Start)
	case len(d.Items) > 0 && (item.Fold == "") != (d.Items[0].Fold == ""):
		const format = "fold is %q, but %q in the first row; set it in every row or in none"
		return fmt.Errorf(format, item.Fold, d.Items[0].Fold)
	case item.End != 0:
		item = item.widenPoint()
	}
	if item.Label = readName(row, p.rejectedIndex); item.Label != "" {
		d.Rejections = append(d.Rejections, item)
		return nil
	}
	for _, item.Label = range r.Labels {
		err = cmp.Or(err, d.addItem(item))
	}
	return err
}

// resolvePaths resolves the items' paths against the manifest's directory. It keeps
// an item whose file is missing, so that decoding reports it.
func (d *Dataset) resolvePaths(ctx context.Context, directory string, layout layout, locator *table.Locator) error {
	all := slices.Concat(d.Items, d.Rejections)
	if len(all) == 0 {
		return errors.New("no rows after the header")
	}
	exists := func(path string) bool {
		_, err := os.Stat(path)
		return err == nil
	}
	anyExists := false
	cache := map[[2]string]string{} // a recording may have thousands of rows
	for i, item := range all {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		key := [2]string{item.Path, item.Fold}
		if cache[key] == "" {
			candidates := layout.listCandidatePaths(directory, item)
			if !slices.ContainsFunc(candidates, exists) {
				candidates = append(candidates, locator.Find(directory, item.Path))
			}
			index := slices.IndexFunc(candidates, exists)
			cache[key] = candidates[max(index, 0)]
			anyExists = anyExists || index >= 0
		}
		all[i].Path = cache[key]
	}
	d.Items, d.Rejections = slices.Clip(all[:len(d.Items)]), append([]Item(nil), all[len(d.Items):]...)
	if !anyExists {
		return fmt.Errorf("no listed file exists, such as %s; paths are relative to the manifest", all[0].Path)
	}
	return nil
}

// listCandidatePaths returns the possible paths of an item's file, the most likely first.
func (l layout) listCandidatePaths(directory string, item Item) []string {
	resolve := func(name string, subdirectories ...string) string {
		if filepath.IsAbs(name) {
			return filepath.Clean(name)
		}
		return filepath.Join(directory, filepath.Join(subdirectories...), name)
	}
	name := strings.ReplaceAll(item.Path, `\`, "/")
	switch l {
	case esc50Layout:
		return []string{resolve(name, "audio"), resolve(name, "../audio"), resolve(name)}
	case urbanSoundLayout:
		fold := "fold" + item.Fold
		return []string{
			resolve(name, "audio", fold), resolve(name, "../audio", fold), resolve(name, fold), resolve(name),
		}
	case directoryLayout:
		return []string{resolve(name), resolve(filepath.Base(name))}
	default: // outside Windows, a file name may contain a backslash
		return slices.Compact([]string{resolve(name), resolve(item.Path)})
	}
}

// Save atomically replaces the file at path with a manifest of the dataset.
func (d *Dataset) Save(path string) error {
	return atomicfile.Write(path, func(w io.Writer) error { return d.WriteCSV(w, filepath.Dir(path)) })
}

// WriteCSV writes a manifest for [Open], with paths relative to directory, or absolute
// if directory is empty. It escapes cells that a spreadsheet would evaluate as formulas.
func (d *Dataset) WriteCSV(w io.Writer, directory string) error {
	base, err := filepath.Abs(directory)
	if err != nil {
		return err
	}
	explicitGroups := map[string]string{} // those that Open would not infer from the path
	for _, item := range d.Items {
		if item.Group != item.Path {
			explicitGroups[item.Group] = item.Group
		}
	}
	writer := csv.NewWriter(w) // its Error method reports write errors
	header := []string{"file", "label", "group", "fold", "start", "end", "low_hz", "high_hz", rejectedColumn}
	if len(d.Rejections) == 0 {
		header = header[:len(header)-1]
		if !slices.ContainsFunc(d.Items, func(item Item) bool { return item.High > 0 }) {
			header = header[:len(header)-2]
		}
	}
	_ = writer.Write(header)
	for index, item := range slices.Concat(d.Items, d.Rejections) {
		path, err := filepath.Abs(item.Path)
		if err != nil {
			return err
		}
		if relative, err := filepath.Rel(base, path); err == nil && directory != "" { // Rel fails across drives
			path = relative
		}
		var start, end string
		if item.Start != 0 || item.End != 0 {
			start = strconv.FormatFloat(item.Start, 'f', -1, 64)
		}
		if item.End != 0 {
			end = strconv.FormatFloat(item.End, 'f', -1, 64)
		}
		cells := []string{
			filepath.ToSlash(path), item.Label, explicitGroups[item.Group], item.Fold, start, end, "",
			"", "",
		}
		if item.High > 0 {
			cells[6], cells[7] = fmt.Sprint(item.Low), fmt.Sprint(item.High)
		}
		if index >= len(d.Items) { // a program that ignores the last column must not take it for its class
			cells[1], cells[8] = Background, item.Label
		}
		cells = cells[:len(header)]
		for i, cell := range cells {
			cells[i] = table.Escape(cell)
		}
		_ = writer.Write(cells)
	}
	writer.Flush()
	return writer.Error()
}
