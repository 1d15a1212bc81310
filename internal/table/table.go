package table

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"
)

// A Row is one record of a table.
type Row struct {
	Line  int      // counted from 1
	Cells []string // trimmed of space, and without trailing empty cells
}

func newRow(lineNumber int, cells []string) Row {
	cellCount := 0
	for i := range cells {
		cells[i] = strings.TrimSpace(cells[i])
		if cells[i] != "" {
			cellCount = i + 1
		}
	}
	return Row{lineNumber, cells[:cellCount]}
}

// Cell returns the cell in a column, or "" if the index is out of range, as -1 is.
func (r Row) Cell(column int) string {
	if column < 0 || column >= len(r.Cells) {
		return ""
	}
	return r.Cells[column]
}

// FindColumn returns the index in a header of the first of keys that it has, or -1. Names are compared
// by [ColumnKey]. It is an error for two columns to have that name.
func (r Row) FindColumn(keys ...string) (int, error) {
	for _, key := range keys {
		hasKey := func(cell string) bool { return ColumnKey(cell) == key }
		if index := slices.IndexFunc(r.Cells, hasKey); index >= 0 {
			if slices.ContainsFunc(r.Cells[index+1:], hasKey) {
				return index, fmt.Errorf("line %d: two columns are named %q; rename one", r.Line, r.Cells[index])
			}
			return index, nil
		}
	}
	return -1, nil
}

// HasColumn reports whether a header has a column with one of keys.
func (r Row) HasColumn(keys ...string) bool {
	index, _ := r.FindColumn(keys...)
	return index >= 0
}

// A Table is delimited text, from its first row on.
type Table struct {
	First     Row // usually the header
	Previous  Row // the nonempty row above it, if any
	Separator rune
	text      string
}

// FindTable searches the top of text for a row, separated by tabs, semicolons or commas, for which
// isFirstRow is true. It skips the preceding lines as a title.
func FindTable(text string, isFirstRow func(Row) bool) (Table, bool) {
	const maxTitleLines = 100
	lineNumber, previous := 1, map[rune]Row{}
	for line := range strings.Lines(text) {
		for _, separator := range "\t;," { // commas last, since they may be decimal marks
			for row, err := range parseRows(line, separator, lineNumber) {
				if err == nil && isFirstRow(row) {
					return Table{row, previous[separator], separator, text}, true
				}
				previous[separator] = row
			}
		}
		if lineNumber > maxTitleLines {
			break
		}
		text = text[len(line):]
		lineNumber++
	}
	return Table{}, false
}

// Rows yields every nonempty row, including the first. It stops after an error.
func (t Table) Rows() iter.Seq2[Row, error] { return parseRows(t.text, t.Separator, t.First.Line) }

// Body yields the rows below a header. It skips repeats of the header, which concatenated files
// have, and fails on a row with more cells.
func (t Table) Body() iter.Seq2[Row, error] {
	return func(yield func(Row, error) bool) {
		for row, err := range t.Rows() {
			if slices.Equal(row.Cells, t.First.Cells) {
				continue
			}
			if len(row.Cells) > len(t.First.Cells) {
				err = fmt.Errorf("line %d has %d cells but the header names %d; name every column, "+
					"and quote text that contains %q", row.Line, len(row.Cells), len(t.First.Cells), t.Separator)
			}
			if !yield(row, err) || err != nil {
				return
			}
		}
	}
}

func newCSVReader(text string, separator rune) *csv.Reader {
	reader := csv.NewReader(strings.NewReader(text))
	reader.Comma = separator
	reader.FieldsPerRecord = -1
	reader.TrimLeadingSpace = separator != '\t'
	return reader
}

// parseRows yields the nonempty rows of text, whose first line has the number firstLine.
func parseRows(text string, separator rune, firstLine int) iter.Seq2[Row, error] {
	if separator == '\t' {
		return parseTSV(text, firstLine)
	}
	return func(yield func(Row, error) bool) {
		reader := newCSVReader(text, separator)
		for {
			cells, err := reader.Read()
			if errors.Is(err, io.EOF) {
				return
			}
			if parseErr, ok := errors.AsType[*csv.ParseError](err); ok {
				const message = "line %d has a stray quotation mark; quote the whole cell and double those inside it"
				yield(Row{}, fmt.Errorf(message, firstLine-1+parseErr.StartLine))
				return
			}
			line, _ := reader.FieldPos(0)
			if row := newRow(firstLine-1+line, cells); len(row.Cells) > 0 && !yield(row, nil) {
				return
			}
		}
	}
}

// parseTSV parses each line's quotes as a spreadsheet writes them. If that fails they are literal,
// as Audacity and Raven write them.
func parseTSV(text string, firstLine int) iter.Seq2[Row, error] {
	return func(yield func(Row, error) bool) {
		lineNumber := firstLine
		for line := range strings.Lines(text) {
			cells := strings.Split(line, "\t")
			if strings.Contains(line, `"`) {
				if unquoted, err := newCSVReader(line, '\t').Read(); err == nil {
					cells = unquoted
				}
			}
			if row := newRow(lineNumber, cells); len(row.Cells) > 0 && !yield(row, nil) {
				return
			}
			lineNumber++
		}
	}
}

// SplitCells parses one line of CSV. Unless it fails, it returns at least one cell.
func SplitCells(line string) ([]string, error) {
	for row, err := range parseRows(line, ',', 1) {
		return row.Cells, err
	}
	return []string{""}, nil
}
