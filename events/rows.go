package events

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/internal/table"
)

// A rowParser accumulates events from the rows of a table.
type rowParser struct {
	*table.Schema
	level, time, selection int // columns, or −1
	maxCells               int // per row; 0 is unlimited
	list                   List
	isSkipped              bool // the previous row gave no event
	seen                   map[selectionKey]bool
}

// A selectionKey identifies a Raven selection, which has one row per view.
type selectionKey struct {
	number, file, label string
	start, end          float64
}

// newRowParser reads by name if the text has a header, and otherwise by position.
func (r *Reader) newRowParser(text string) (*rowParser, iter.Seq2[table.Row, error], error) {
	data, hasData := table.FindTable(text, containsTimes)
	if t, found := table.FindHeader(text, r.Columns); found && (!hasData || t.First.Line < data.First.Line) {
		p, err := newHeaderParser(t, r.Columns)
		return p, t.Body(), err
	}
	if !hasData {
		const format = "%w; expected tab-separated lines of start and end in seconds, and label"
		return nil, nil, fmt.Errorf(format, ErrNotList)
	}
	const minHeaderCells = 3 // fewer, above longer rows, are a title
	if header := data.Previous; len(header.Cells) >= max(2, min(minHeaderCells, len(data.First.Cells))) {
		return nil, nil, newNoStartError(header)
	}
	file, start := -1, 0
	switch row := data.First; {
	case len(row.Cells) >= 5 && !table.IsNumber(row.Cell(0)) && !table.IsNumber(row.Cell(1)):
		file, start = 0, 2 // after a scene, as in DCASE 2016 and 2017
	case len(row.Cells) >= 4 && table.IsNumber(row.Cell(2)), audio.HasExtension(row.Cell(0)):
		file, start = 0, 1
	}
	p := &rowParser{Schema: table.NewPositionalSchema(file, start), level: -1, time: -1, selection: -1}
	if data.Separator != '\t' {
		p.maxCells = start + 3
	}
	return p, data.Rows(), nil
}

func newNoStartError(header table.Row) error {
	return fmt.Errorf("%w: %s has no column named start; %w", ErrNotList, header.Describe(), table.ErrColumn)
}

// containsTimes is lenient, so that a malformed first event is reported and not skipped as a title.
// It rejects a setting, which is one name and one number.
func containsTimes(row table.Row) bool {
	cells := row.Cells
	if len(cells) == 1 && !strings.ContainsAny(cells[0], ",;") {
		cells = strings.Fields(cells[0])
		return len(cells) > 1 && table.IsNumber(cells[0]) && table.IsNumber(cells[1])
	}
	return len(cells) > 2 && slices.ContainsFunc(cells, table.IsNumber) || len(cells) == 2 && table.IsNumber(cells[0])
}

func newHeaderParser(t table.Table, columns Columns) (*rowParser, error) {
	if !columns.HasStart(t.First) {
		return nil, newNoStartError(t.First)
	}
	s, err := table.NewSchema(t, columns)
	if err != nil {
		return nil, err
	}
	if !s.HasEnd() {
		return nil, fmt.Errorf("%s has no column named end or duration; %w", t.First.Describe(), table.ErrColumn)
	}
	p := &rowParser{
		Schema: s, level: s.Find("leveldbfs"), time: s.Find("time"), selection: s.Find("selection", "selec"),
		seen: map[selectionKey]bool{},
	}
	return p, s.FindLabel()
}

func (p *rowParser) addRow(row table.Row) error {
	if row.Cell(0) == `\` {
		return p.parseFrequencyRange(row)
	}
	if p.maxCells > 0 && len(row.Cells) > p.maxCells {
		const format = "%d cells, expected at most %d; quote a label or number that contains the separator"
		return fmt.Errorf(format, len(row.Cells), p.maxCells)
	}
	r, err := p.Parse(row)
	if err != nil {
		return err
	}
	p.list.addRecording(r.File)
	p.isSkipped = len(r.Labels) == 0
	if !r.HasStart && !r.HasEnd && audio.HasExtension(r.File) && strings.Join(r.Labels, "") == "" {
		return nil // DCASE's row for a recording with no events
	} else if !r.HasStart || !r.HasEnd {
		return fmt.Errorf("the row is %.80q, expected a start and an end in separate columns", row.Cells)
	}
	e := Event{File: r.File, Start: r.Start, End: r.End, Probability: r.Probability, Low: r.Low, High: r.High}
	e.Level = p.ParseOptional(row, p.level)
	if e.Time.UnmarshalText([]byte(row.Cell(p.time))) != nil {
		e.Time = audio.Clock{} // another program's column, or one that a spreadsheet has reformatted
	}
	for _, e.Label = range r.Labels {
		if !p.isRepeated(selectionKey{row.Cell(p.selection), e.File, e.Label, e.Start, e.End}) {
			p.list.Events = append(p.list.Events, e)
		}
	}
	return e.validate()
}

func (p *rowParser) isRepeated(key selectionKey) bool {
	if p.selection < 0 {
		return false
	}
	defer func() { p.seen[key] = true }()
	return p.seen[key]
}

// parseFrequencyRange parses Audacity's continuation line into the previous event.
func (p *rowParser) parseFrequencyRange(row table.Row) error {
	if p.isSkipped {
		return nil
	}
	if len(p.list.Events) == 0 {
		return errors.New("frequency range with no preceding label")
	}
	low, lowErr := p.Numbers.Parse(row.Cell(1))
	high, highErr := p.Numbers.Parse(row.Cell(2))
	last := &p.list.Events[len(p.list.Events)-1]
	last.Low, last.High = max(low, 0), max(high, 0) // -1 means undefined
	return cmp.Or(lowErr, highErr)
}
