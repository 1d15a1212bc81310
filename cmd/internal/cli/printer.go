package cli

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/rivo/uniseg"

	"github.com/earshot-audio/earshot/cmd/internal/report"
	"github.com/earshot-audio/earshot/internal/table"
)

// The formats that every command supports.
const (
	formatTable = "table"
	formatCSV   = "csv"
	formatJSON  = "json"
)

// A cell is one field of a record in a table or CSV.
type cell struct {
	column, text      string
	number            float64
	decimals, bitSize int // of number; bitSize is 0 in a text cell
	isRightAligned    bool
}

func textCell(column, text string) cell { return cell{column: column, text: text} }

// numberCell returns a cell that is rounded to decimals in a table, and exact in CSV. NaN gives an empty cell.
func numberCell[N int | int64 | float32 | float64](column string, value N, decimals int) cell {
	c := cell{column: column, number: float64(value), decimals: decimals, bitSize: 64, isRightAligned: true}
	if _, isFloat32 := any(value).(float32); isFloat32 {
		c.bitSize = 32
	}
	return c
}

func (c cell) format(precision int) string {
	if c.bitSize == 0 || math.IsNaN(c.number) {
		return c.text
	}
	return strconv.FormatFloat(c.number, 'f', precision, c.bitSize)
}

// A printer streams records: in JSON an object per line, and otherwise a row of cells each. End with flush.
type printer[T any] struct {
	toCells     func(T) []cell
	needsHeader bool
	csvFields   []string

	json  *json.Encoder // exactly one of these three is set
	csv   *csv.Writer
	table *alignedTable
}

// newPrinter returns a printer to standard output, in the format of --format.
func newPrinter[T any](a *app, toCells func(T) []cell) *printer[T] {
	p := newPrinterTo(a.stdout, a.format, toCells)
	if p.table != nil {
		p.table.isInteractive = a.stdoutIsTerminal
	}
	return p
}

// newPrinterTo returns a printer to w. toCells must give every record the same columns. CSV has a
// header even if there are no records, so in that format toCells also receives the zero T.
func newPrinterTo[T any](w io.Writer, format string, toCells func(T) []cell) *printer[T] {
	p := &printer[T]{toCells: toCells}
	switch format {
	case formatJSON:
		p.json = json.NewEncoder(w)
		p.json.SetEscapeHTML(false)
	case formatCSV:
		p.csv = csv.NewWriter(w)
		var zero T
		p.writeHeader(toCells(zero))
	default:
		p.table = &alignedTable{w: w}
		p.needsHeader = true // a table without rows prints nothing
	}
	return p
}

// print writes records. Only a table buffers any; see [alignedTable].
func (p *printer[T]) print(records ...T) error {
	for _, record := range records {
		if err := p.writeRecord(record); err != nil {
			return err
		}
	}
	if p.csv != nil {
		return p.flush()
	}
	return nil
}

// printAll is print followed by flush.
func (p *printer[T]) printAll(records ...T) error { return cmp.Or(p.print(records...), p.flush()) }

// flush writes the buffered rows. Printing may continue after it.
func (p *printer[T]) flush() error {
	switch {
	case p.csv != nil:
		p.csv.Flush()
		return p.csv.Error()
	case p.table != nil:
		return p.table.flush()
	}
	return nil
}

func (p *printer[T]) writeRecord(record T) error {
	if p.json != nil {
		return p.json.Encode(record)
	}
	cells := p.toCells(record)
	if p.needsHeader {
		p.writeHeader(cells)
	}
	return p.writeRow(cells)
}

func (p *printer[T]) writeHeader(cells []cell) {
	header := make([]cell, len(cells))
	for i, c := range cells {
		header[i] = cell{text: c.column, isRightAligned: c.isRightAligned}
	}
	_ = p.writeRow(header) // flush returns any error
	p.needsHeader = false
}

func (p *printer[T]) writeRow(cells []cell) error {
	if p.table != nil {
		return p.table.addRow(cells)
	}
	p.csvFields = p.csvFields[:0]
	for _, c := range cells {
		if c.bitSize == 0 {
			c.text = table.Escape(c.text)
		}
		p.csvFields = append(p.csvFields, c.format(-1))
	}
	return p.csv.Write(p.csvFields)
}

// A property is a name and its value.
type property = [2]string

// printProperties prints record if the format is JSON, and otherwise a row for each property that has a value.
func (a *app) printProperties(record any, properties []property) error {
	if a.format == formatJSON {
		return newPrinter[any](a, nil).print(record)
	}
	p := newPrinter(a, func(row property) []cell { return []cell{textCell("name", row[0]), textCell("value", row[1])} })
	p.needsHeader = false // only CSV has one
	return p.printAll(slices.DeleteFunc(slices.Clone(properties), func(row property) bool { return row[1] == "" })...)
}

// printTables prints each report table that has rows, after an empty line and its caption.
func (a *app) printTables(tables ...report.Table) error {
	for _, t := range tables {
		if len(t.Rows) == 0 {
			continue
		}
		p := newPrinter(a, func(row []report.Cell) (cells []cell) {
			for i, column := range t.Header {
				cells = append(cells, cell{column: column, text: row[i].Text, isRightAligned: t.IsNumeric(i)})
			}
			return cells
		})
		if _, err := fmt.Fprintf(a.stdout, "\n%s\n", t.Caption); err != nil {
			return err
		}
		if err := p.printAll(t.Rows...); err != nil {
			return err
		}
	}
	return nil
}

// An alignedTable aligns a stream of rows. It buffers rows to measure them, and widens a
// column when a later row requires it.
type alignedTable struct {
	w io.Writer
	// isInteractive flushes a row within maxRowDelay. Otherwise the layout depends on the rows alone.
	isInteractive bool

	mu     sync.Mutex
	rows   [][]cell
	widths []int
	err    error
}

const (
	maxBufferedRows = 100
	maxRowDelay     = 250 * time.Millisecond
)

func (t *alignedTable) addRow(cells []cell) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.isInteractive && len(t.rows) == 0 {
		time.AfterFunc(maxRowDelay, func() { _ = t.flush() }) // the next call returns any error
	}
	if t.widths == nil {
		t.widths = make([]int, len(cells))
	}
	row := slices.Clone(cells)
	for i, c := range cells {
		row[i].text = escapeControls(c.format(c.decimals))
		t.widths[i] = max(t.widths[i], uniseg.StringWidth(row[i].text))
	}
	t.rows = append(t.rows, row)
	if len(t.rows) >= maxBufferedRows {
		return t.flushLocked()
	}
	return t.err
}

func (t *alignedTable) flush() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.flushLocked()
}

func (t *alignedTable) flushLocked() error {
	var text []byte
	for _, row := range t.rows {
		for i, c := range row {
			padding := strings.Repeat(" ", t.widths[i]-uniseg.StringWidth(c.text))
			if c.isRightAligned {
				text = append(text, padding+c.text+"  "...)
			} else {
				text = append(text, c.text+padding+"  "...)
			}
		}
		text = append(bytes.TrimRight(text, " "), '\n')
	}
	t.rows = nil
	if len(text) > 0 && t.err == nil {
		_, t.err = t.w.Write(text)
	}
	return t.err
}
