package events

import (
	"cmp"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/earshot-audio/earshot/internal/table"
)

// A Format is a file format for event lists.
type Format string

// The formats that a [Writer] supports.
const (
	Audacity Format = "audacity"
	Raven    Format = "raven"
	DCASE    Format = "dcase"
	CSV      Format = "csv"
	JSON     Format = "json" // one object per line
)

// Suffix returns what replaces a recording's extension in the name of its list.
// [Reader.ReadLabels] finds such a list.
func (f Format) Suffix() string {
	switch f {
	case Raven:
		return ".Table.1.selections.txt"
	case DCASE:
		return ".tsv"
	case CSV, JSON:
		return "." + string(f)
	default:
		return ".txt"
	}
}

var headers = map[Format]string{
	Raven: formatTSV("Selection", "View", "Channel", "Begin Time (s)", "End Time (s)",
		"Low Freq (Hz)", "High Freq (Hz)", "Begin Path", "File Offset (s)", "Annotation", "Probability"),
	DCASE: formatTSV("filename", "onset", "offset", "event_label"),
	CSV:   "file,start,end,label,probability,level_dbfs,time\n",
}

// A Writer writes each event with one call to the underlying writer. Call [Writer.Close] after the last.
type Writer struct {
	w              io.Writer
	format         Format
	pendingHeader  string
	eventCount     int
	firstFile      string
	elapsedSeconds float64 // the total duration of the recordings that have ended
	seconds        float64 // the duration of the current one, or 0
	hasBands       bool    // CSV has columns for frequencies
	hasDiagnoses   bool    // or for novelty and causes
}

// NewWriter returns a writer of one list.
func NewWriter(w io.Writer, format Format) *Writer {
	return &Writer{w: w, format: format, pendingHeader: headers[format]}
}

// Format returns the list's format.
func (w *Writer) Format() Format { return w.format }

// Write appends an event. Audacity labels do not name their recording, so in that
// format every event must have the same File.
func (w *Writer) Write(e Event) error {
	if err := e.validate(); err != nil {
		return err
	}
	if w.eventCount == 0 {
		w.firstFile = e.File
	}
	if e.High > 0 {
		w.IncludeBands()
	}
	if e.Diagnosis != nil {
		w.IncludeDiagnoses()
	}
	w.eventCount++
	switch w.format {
	case Audacity:
		if e.File != w.firstFile {
			return fmt.Errorf("file is %q, expected %q: Audacity labels cover one recording; "+
				"write one list per recording, or use the format raven or dcase", e.File, w.firstFile)
		}
		text := formatTSV(formatFixed(e.Start), formatFixed(e.End), escapeCell(e.Label))
		if e.High > 0 {
			text += formatTSV(`\`, formatFixed(e.Low), formatFixed(e.High))
		}
		return w.writeText(text)
	case Raven:
		probability := ""
		if e.Probability != 0 {
			probability = formatFixed(e.Probability)
		}
		return w.writeText(formatTSV(strconv.Itoa(w.eventCount), "Spectrogram 1", "1",
			formatFixed(w.elapsedSeconds+e.Start), formatFixed(w.elapsedSeconds+e.End), formatFixed(e.Low),
			formatFixed(e.High), escapeCell(e.File), formatFixed(e.Start), escapeCell(e.Label), probability))
	case DCASE:
		return w.writeText(formatTSV(escapeCell(e.File), formatFixed(e.Start), formatFixed(e.End), escapeCell(e.Label)))
	case CSV:
		cells := []string{
			table.Escape(e.File), formatExact(e.Start), formatExact(e.End), table.Escape(e.Label),
			formatExact(e.Probability), formatExact(e.Level), e.Time.String(),
		}
		if w.hasBands {
			cells = append(cells, formatExact(e.Low), formatExact(e.High))
		}
		if w.hasDiagnoses {
			cells = append(cells, formatExact(cmp.Or(e.Diagnosis, &Diagnosis{}).Novelty), table.Escape(e.Summary()))
		}
		return w.writeText(formatCSV(cells...))
	case JSON:
		record := jsonRecord{Event: e, Seconds: w.seconds}
		if !utf8.ValidString(e.File) {
			record.FileBytes = []byte(e.File)
		}
		encoder := json.NewEncoder(w.w)
		encoder.SetEscapeHTML(false)
		return encoder.Encode(record)
	}
	return fmt.Errorf("unknown format %q", w.format)
}

// IncludeBands gives a CSV list the columns low_hz and high_hz, unless its header has been written.
// It has them anyway if its first event has frequencies.
func (w *Writer) IncludeBands() { w.includeColumns("low_hz,high_hz", &w.hasBands) }

// IncludeDiagnoses is [Writer.IncludeBands] for the columns novelty and causes. A list has only the first pair
// that it is given.
func (w *Writer) IncludeDiagnoses() { w.includeColumns("novelty,causes", &w.hasDiagnoses) }

func (w *Writer) includeColumns(names string, isIncluded *bool) {
	if w.format == CSV && w.pendingHeader == headers[CSV] {
		w.pendingHeader = strings.TrimSuffix(w.pendingHeader, "\n") + "," + names + "\n"
		*isIncluded = true
	}
}

// BeginRecording takes the duration of the recording whose events follow. JSON states it, and
// Raven's times are cumulative over the recordings of a table.
func (w *Writer) BeginRecording(seconds float64) {
	w.elapsedSeconds += w.seconds
	w.seconds = max(0, seconds)
}

// Close writes the header if the list is empty. It leaves the underlying writer open.
func (w *Writer) Close() error { return w.writeText("") }

func (w *Writer) writeText(text string) error {
	_, err := io.WriteString(w.w, w.pendingHeader+text)
	w.pendingHeader = ""
	return err
}

// formatTSV leaves quotation marks unescaped, because Audacity and Raven read them
// literally, unless a spreadsheet would parse one as the start of a quoted cell.
func formatTSV(cells ...string) string {
	if slices.ContainsFunc(cells, func(cell string) bool { return strings.HasPrefix(cell, `"`) }) {
		for i, cell := range cells {
			if strings.Contains(cell, `"`) {
				cells[i] = `"` + strings.ReplaceAll(cell, `"`, `""`) + `"`
			}
		}
	}
	return strings.Join(cells, "\t") + "\n"
}

func formatCSV(cells ...string) string {
	var text strings.Builder
	_ = csv.NewWriter(&text).WriteAll([][]string{cells}) // a Builder cannot fail
	return text.String()
}

func formatExact(value float64) string { return strconv.FormatFloat(value, 'f', -1, 64) }

// formatFixed keeps microseconds, as Audacity does, which resolves a sample at audio rates.
func formatFixed(value float64) string { return strconv.FormatFloat(value, 'f', 6, 64) }

// escapeCell replaces control characters, such as tabs, with spaces and escapes spreadsheet formulas.
func escapeCell(text string) string {
	return table.Escape(strings.TrimSpace(controlPattern.ReplaceAllString(text, " ")))
}

// controlPattern, unlike strings.Map, keeps the bytes of a file name that is not UTF-8.
var controlPattern = regexp.MustCompile(`\p{Cc}`)
