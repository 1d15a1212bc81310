package table

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// A field is a numeric column, or −1, and the scale of its [unit].
type field struct {
	index int
	scale float64
}

var noField = field{index: -1}

// A Schema says what each column of a table means. Manifests, event lists and sketch tables
// all use it, so that one table has one meaning.
type Schema struct {
	// Warnings describe what was ignored or skipped.
	Warnings []string
	// Numbers parses every number in the table.
	Numbers Numbers
	// ProbeRate, if set, returns the rate of a row's recording, for times in samples.
	ProbeRate func(file string) (int, error)

	header  Row
	columns []column
	err     error // the first

	indexes              map[Role]int // of the roles that are text
	start, end, duration field
	fileOffset           field // Raven's start within the file, where start is cumulative over several files
	low, high            field
	directories          []int // that precede the file
	fallbackLabel        int
	verdicts             []int // DCASE's few-shot columns, each named after its class
	speciesCode, rate    int
	firstFile            string
}

// ErrColumn is wrapped by the errors that [Columns] can resolve.
var ErrColumn = errors.New("rename the column")

// NewPositionalSchema returns the schema of a list with no header: start, end and label from a column on.
func NewPositionalSchema(file, start int) *Schema {
	return &Schema{
		indexes: map[Role]int{File: file, Label: start + 2}, start: field{start, 1}, end: field{start + 1, 1},
		duration: noField, fileOffset: noField, low: noField, high: noField,
		fallbackLabel: -1, speciesCode: -1, rate: -1,
	}
}

// NewSchema finds the columns of every role but the label; see [Schema.FindLabel].
func NewSchema(t Table, overrides Columns) (*Schema, error) {
	columns, err := summarizeColumns(t)
	if err != nil {
		return nil, err
	}
	s := &Schema{header: t.First, columns: columns, fallbackLabel: -1}
	s.indexes = map[Role]int{}
	for role, name := range overrides { // first, so that no other role takes these
		s.indexes[role] = -1
		if name != "" {
			s.indexes[role] = s.Find(ColumnKey(name))
		}
		if name != "" && s.indexes[role] < 0 {
			delete(s.indexes, role) // the column may be in the other tables that are being read
			s.Warnings = append(s.Warnings, fmt.Sprintf("%s has no column %q", s.header.Describe(), name))
		}
	}
	for _, role := range []Role{Group, Fold, Probability} {
		if !s.isResolved(role) {
			s.indexes[role] = s.Find(aliases[role]...)
		}
	}
	s.rate = s.Find("samplerate", "sampleratehz", "samplingrate", "sr")
	s.findTimes()
	s.findFile()
	s.directories = []int{s.Find("indir"), s.Find("folder", "dir", "directory", "path")}
	s.low, s.high = s.findField(Low, aliases[Low], frequencyUnits), s.findField(High, aliases[High], frequencyUnits)
	for _, f := range []*field{&s.low, &s.high} {
		if f.index >= 0 && slices.Contains([]string{"bottomfreq", "topfreq"}, s.columns[f.index].key) {
			f.scale = 1e3 // warbleR's are in kHz
		}
	}
	return s, s.err
}

// Err returns the first error in finding a column.
func (s *Schema) Err() error { return s.err }

func (s *Schema) isResolved(role Role) bool {
	_, found := s.indexes[role]
	return found
}

// Index returns the column of a role, or −1.
func (s *Schema) Index(role Role) int {
	if index, found := s.indexes[role]; found {
		return index
	}
	return -1
}

// Describe names a header in an error.
func (r Row) Describe() string {
	return fmt.Sprintf("line %d: the header %.400q", r.Line, strings.Join(r.Cells, ","))
}

func (s *Schema) fail(format string, args ...any) {
	s.err = cmp.Or(s.err, fmt.Errorf("%s %s; %w", s.header.Describe(), fmt.Sprintf(format, args...), ErrColumn))
}

// failAmbiguous fails if the candidates for a role differ.
func (s *Schema) failAmbiguous(role Role, candidates []int) {
	var names []string
	for _, i := range candidates {
		names = append(names, s.columns[i].name)
	}
	differs := func(i int) bool { return s.columns[i].digest != s.columns[candidates[0]].digest }
	if slices.ContainsFunc(candidates, differs) {
		s.fail("has %q, and any could be the %s", names, role)
	}
}

// list returns the unused columns that meet a condition.
func (s *Schema) list(accepts func(*column) bool) (indexes []int) {
	for i := range s.columns {
		if !s.columns[i].isUsed && accepts(&s.columns[i]) {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

// choose returns the first of the candidates for a role, or −1, and marks them all as used.
func (s *Schema) choose(role Role, candidates []int) int {
	s.failAmbiguous(role, candidates)
	for _, i := range candidates {
		s.columns[i].isUsed = true
	}
	return append(candidates, -1)[0]
}

// Find returns the first unused column that has one of the keys, in their order, or −1. It marks it as used.
func (s *Schema) Find(keys ...string) int {
	for _, key := range keys {
		if candidates := s.list(func(c *column) bool { return c.key == key }); len(candidates) > 0 {
			return s.choose(Role(key), candidates)
		}
	}
	return -1
}

// findField returns the column that has one of the stems and the most preferred unit. An empty one comes last.
func (s *Schema) findField(role Role, stems []string, units []unit) field {
	if s.isResolved(role) {
		return s.parseUnit(role, units)
	}
	for _, minCount := range []int{1, 0} {
		for rank, u := range units {
			hasUnit := func(c *column) bool {
				return c.filledCount >= minCount && findUnit(c.key, stems, units) == rank
			}
			if candidates := s.list(hasUnit); len(candidates) > 0 {
				s.indexes[role] = s.choose(role, candidates)
				return field{s.indexes[role], u.scale}
			}
		}
	}
	return noField
}

// parseUnit returns the field of a column that the user named, whose last word may be a unit.
func (s *Schema) parseUnit(role Role, units []unit) field {
	index := s.indexes[role]
	if index < 0 {
		return noField
	}
	c, words := s.columns[index], splitWords(s.columns[index].name)
	rank := findUnit(c.key, aliases[role], units)
	if rank < 0 && len(words) > 1 {
		rank = findUnit(words[len(words)-1], []string{""}, units)
	}
	return field{index, units[max(0, rank)].scale}
}

func (s *Schema) findTimes() {
	s.fileOffset = s.findField("file offset", []string{"fileoffset"}, timeUnits)
	s.start = s.findField(Start, aliases[Start], timeUnits)
	offsets := s.list(func(c *column) bool { return findUnit(c.key, []string{offset}, timeUnits) >= 0 })
	endStems := aliases[End]
	if s.start.index >= 0 {
		endStems = append(slices.Clip(endStems), offset)
	} else {
		s.start = s.findField(Start, []string{offset}, timeUnits)
	}
	if s.Index(Duration) >= 0 && !s.isResolved(End) { // the user's choice
		s.indexes[End] = -1
	}
	s.end, s.duration = s.findField(End, endStems, timeUnits), noField
	if s.end.index < 0 && s.start.index >= 0 {
		s.duration = s.findField(Duration, aliases[Duration], timeUnits)
	}
	if s.start.index < 0 && s.fileOffset.index >= 0 {
		s.start, s.duration = s.fileOffset, s.findField(Duration, aliases[Duration], timeUnits)
	}
	if slices.Contains(offsets, s.start.index) && !s.HasEnd() {
		s.fail("has %q alone, which could be the start or the end", s.columns[s.start.index].name)
	}
	unknown := s.list((*column).mayBeTime)
	isIncomplete := s.start.index < 0 && !s.isResolved(Start) || !s.HasEnd() && !s.isResolved(End)
	if isIncomplete && len(unknown) > 0 {
		s.fail("has %q, which may be a start or an end", s.columns[unknown[0]].name)
	}
	isDuration := func(c *column) bool { return findUnit(c.key, aliases[Duration], timeUnits) >= 0 }
	if durations := s.list(isDuration); s.start.index < 0 && !s.isResolved(Start) && len(durations) > 0 {
		const format = "ignored the column %q, since there is no start"
		s.Warnings = append(s.Warnings, fmt.Sprintf(format, s.columns[durations[0]].name))
	}
}

// HasStart reports whether the table has start times.
func (s *Schema) HasStart() bool { return s.start.index >= 0 }

// HasEnd reports whether the table has ends or durations.
func (s *Schema) HasEnd() bool { return s.end.index >= 0 || s.duration.index >= 0 }

// IgnoreTimes makes every row a whole recording.
func (s *Schema) IgnoreTimes() { s.start, s.end, s.duration = noField, noField, noField }

// findFile prefers a column of recordings' names to one of directories or identifiers.
func (s *Schema) findFile() {
	if s.isResolved(File) {
		return
	}
	var keys []string
	for _, hasRecordings := range []bool{true, false} {
		for _, key := range aliases[File] {
			if len(s.list(func(c *column) bool { return c.key == key && c.recordingCount > 0 == hasRecordings })) > 0 {
				keys = append(keys, key)
			}
		}
	}
	index := s.Find(keys...)
	if index < 0 {
		index = s.choose(File, s.list(func(c *column) bool { return 2*c.recordingCount > c.filledCount }))
	}
	mayBeFile := func(c *column) bool {
		isName := c.hasWord("file", "path", "recording") || c.hasWord("clip", "audio", "wav") && !c.isNumeric()
		return c.filledCount > 0 && isName && !c.hasWord("annot", "profile", "sample", "duration")
	}
	if unknown := s.list(mayBeFile); index < 0 && len(unknown) > 0 {
		s.fail("has %q, which may be the file", s.columns[unknown[0]].name)
	}
	s.indexes[File] = index
}

// HasDirectories reports whether a file's directory has columns of its own.
func (s *Schema) HasDirectories() bool { return slices.Max(s.directories) >= 0 }
