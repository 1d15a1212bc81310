package table

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strings"
)

// A Record is what a row means. An empty cell gives a zero.
type Record struct {
	File string // in any encoding, as file names are
	// Labels has one element, unless the row marks no sound or several.
	Labels           []string
	Start, End       float64 // seconds
	HasStart, HasEnd bool
	Low, High        float64 // Hz
	Probability      float64
}

// Parse returns a row's meaning. A sound that starts before its recording is cut to it.
func (s *Schema) Parse(row Row) (r Record, err error) {
	r.File = s.readFile(row)
	r.Low, r.High = s.low.scale*s.ParseOptional(row, s.low.index), s.high.scale*s.ParseOptional(row, s.high.index)
	r.Probability = s.ParseOptional(row, s.Index(Probability))
	if r.Labels, err = s.readLabels(row); err != nil {
		return r, err
	}
	if err := s.readTimes(&r, row); err != nil {
		return r, err
	}
	if r.Start < 0 && r.HasEnd && r.End <= 0 && r.End >= r.Start {
		s.Warnings = append(s.Warnings, fmt.Sprintf("line %d: skipped a label before the recording", row.Line))
		r.Labels, r.End = nil, 0
	}
	r.Start = max(0, r.Start)
	return r, nil
}

func (s *Schema) readFile(row Row) string {
	file := Unescape(row.Cell(s.Index(File)))
	if file == "" || strings.ContainsAny(file, `/\`) {
		return file
	}
	var elements []string
	for _, i := range s.directories {
		if directory := row.Cell(i); directory != "" && directory != "." {
			elements = append(elements, strings.TrimRight(directory, `/\`))
		}
	}
	return strings.Join(append(elements, file), "/")
}

// ParseOptional returns the number in a cell, or 0 if it holds anything else.
func (s *Schema) ParseOptional(row Row, index int) float64 {
	if !IsNumber(row.Cell(index)) {
		return 0
	}
	number, _ := s.Numbers.Parse(row.Cell(index))
	return number
}

func (s *Schema) readTimes(r *Record, row Row) (err error) {
	hasNoTimes := isMissing(row.Cell(s.start.index)) && isMissing(row.Cell(max(s.end.index, s.duration.index)))
	parse := func(role Role, f field) (seconds float64, isPresent bool) {
		cell := row.Cell(f.index)
		if cell == "" || isMissing(cell) && hasNoTimes || err != nil {
			return 0, false
		}
		if seconds, err = s.parseSeconds(cell, f.scale, r.File, row); err != nil {
			err = fmt.Errorf("%s: %w", role, err)
		}
		return seconds, true
	}
	r.Start, r.HasStart = parse(Start, s.start)
	r.End, r.HasEnd = parse(End, s.end)
	if duration, isPresent := parse(Duration, s.duration); isPresent {
		r.End, r.HasEnd = addSeconds(r.Start, duration), true
	}
	if start, isPresent := parse("file offset", s.fileOffset); isPresent && start != r.Start && r.End >= r.Start {
		r.Start, r.End = start, addSeconds(start, r.End-r.Start)
	}
	s.firstFile = cmp.Or(s.firstFile, r.File)
	if r.File != s.firstFile && s.fileOffset.index < 0 && s.HasStart() && s.header.HasColumn("beginpath", "beginfile") {
		return errors.New("a second recording begins, but the times are cumulative over all recordings; " +
			"in Raven, add the measurement File Offset")
	}
	return err
}

func (s *Schema) parseSeconds(cell string, scale float64, file string, row Row) (float64, error) {
	const maxSeconds = 1e10 // three centuries, which admits Unix times
	value, err := s.Numbers.Parse(cell)
	if err != nil || math.Abs(value) > maxSeconds && scale > 0 {
		return 0, fmt.Errorf("%.40q is not a time from the recording's start, such as 1234.5", cell)
	}
	switch {
	case scale == 1:
		return value + 0, nil // never −0
	case scale > 0:
		return addSeconds(0, value*scale), nil
	}
	if rate := s.ParseOptional(row, s.rate); rate > 0 {
		return value / rate, nil
	}
	err = errors.New("the recording is unknown")
	if s.ProbeRate != nil {
		var rate int
		if rate, err = s.ProbeRate(file); err == nil {
			return value / float64(rate), nil
		}
	}
	return 0, fmt.Errorf("times in samples need a column sample_rate or the recording, but %w", err)
}

// addSeconds rounds to the nanosecond, so that a sum that is a whole second in
// decimal does not extend into the next segment.
func addSeconds(start, duration float64) float64 {
	if duration == 0 {
		return start
	}
	return math.Round((start+duration)*1e9) / 1e9
}
