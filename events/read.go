package events

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/earshot-audio/earshot/internal/table"
	"github.com/earshot-audio/earshot/warning"
)

// MaxListBytes is the maximum size of an event list.
const MaxListBytes = 256 << 20

// ErrNotList is the error for text in no recognised format, such as notes, settings or a GPS log.
var ErrNotList = errors.New("not an event list")

// Columns name a table's column for some roles, such as "label" or "start", in place of the usual
// names. Its Set method parses ROLE=NAME.
type Columns = table.Columns

// A List holds events, and the recordings that were searched for them.
type List struct {
	Events []Event
	// Recordings are those of the events, and any that are known to have none.
	Recordings []Recording
	Warnings   []warning.Warning

	indexes map[string]int // into Recordings, by File
}

// A Recording is one that a [List] covers.
type Recording struct {
	File    string  // as its events have it
	Path    string  // where it is, if it was found
	Source  string  // the path of its list, if that was a file
	Seconds float64 // its duration, or 0 if the list does not state it
}

// NewList returns a list that covers the recordings of some events.
func NewList(events []Event) *List {
	l := &List{Events: events}
	for _, e := range events {
		l.addRecording(e.File)
	}
	return l
}

// addRecording returns the recording of a File. It is valid until the next call.
func (l *List) addRecording(file string) *Recording {
	if l.indexes == nil {
		l.indexes = map[string]int{}
	}
	if _, found := l.indexes[file]; !found {
		l.indexes[file] = len(l.Recordings)
		l.Recordings = append(l.Recordings, Recording{File: file})
	}
	return &l.Recordings[l.indexes[file]]
}

// isBlank reports whether the list has no events and names no recording, so that it may cover any.
func (l *List) isBlank() bool {
	isKnown := func(r Recording) bool { return r.File != "" || r.Path != "" }
	return len(l.Events) == 0 && !slices.ContainsFunc(l.Recordings, isKnown)
}

// Read returns the events of a list in their original order. Empty text is an empty list.
func Read(r io.Reader) ([]Event, error) {
	l, err := new(Reader).Read(r)
	if err != nil {
		return nil, err
	}
	return l.Events, nil
}

// A Reader reads lists. The zero value is ready to use. It is not safe for concurrent use.
type Reader struct {
	Columns Columns

	locator table.Locator
}

// Read reads one list.
func (r *Reader) Read(source io.Reader) (*List, error) { return r.read(source, nil) }

func (r *Reader) read(source io.Reader, probeRate func(file string) (int, error)) (*List, error) {
	text, err := table.Read(source, MaxListBytes)
	switch trimmed := strings.TrimSpace(text); {
	case errors.Is(err, table.ErrNotText):
		return nil, fmt.Errorf("%w: %w", ErrNotList, err)
	case err != nil:
		return nil, err
	case trimmed == "":
		return new(List), nil
	case trimmed[0] == '{':
		return parseJSONLines(text)
	}
	p, rows, err := r.newRowParser(text)
	if err != nil {
		return nil, err
	}
	p.ProbeRate = probeRate
	for row, err := range rows {
		if err != nil {
			return nil, err
		}
		if err := p.addRow(row); err != nil {
			return nil, fmt.Errorf("line %d: %w", row.Line, err)
		}
	}
	for _, message := range p.Warnings {
		p.list.Warnings = append(p.list.Warnings, warning.New(warning.SkippedInput, "%s", message))
	}
	return &p.list, p.Numbers.Validate()
}

// A jsonRecord is a line of the output of the detect and listen commands.
type jsonRecord struct {
	Event
	FileBytes []byte  `json:"file_base64,omitzero"` // if File is not UTF-8, which JSON cannot hold
	Seconds   float64 `json:"recording_seconds,omitzero"`
	State     string  `json:"state,omitzero"`
}

func parseJSONLines(text string) (*List, error) {
	list, lineNumber, isList := new(List), 0, false
	for line := range strings.Lines(text) {
		lineNumber++
		if strings.TrimSpace(line) == "" {
			continue
		}
		record := jsonRecord{Start: math.NaN(), End: math.NaN()} // so that a missing time fails validation
		err := json.Unmarshal([]byte(line), &record)
		hasKeys := strings.Contains(line, `"start"`) && strings.Contains(line, `"label"`) // even if it is malformed
		isList = isList || hasKeys || !math.IsNaN(record.Start)
		if !isList {
			return nil, fmt.Errorf("%w: expected a JSON object with start, end and label on each line", ErrNotList)
		}
		if err == nil && record.State != "" && record.State != "end" {
			continue
		}
		if err = cmp.Or(err, record.validate()); err != nil {
			return nil, fmt.Errorf("line %d: %w", lineNumber, err)
		}
		record.File, record.Label = cmp.Or(string(record.FileBytes), record.File), table.Normalize(record.Label)
		list.Events = append(list.Events, record.Event)
		list.addRecording(record.File).Seconds = record.Seconds
	}
	return list, nil
}
