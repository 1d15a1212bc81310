package cli

import (
	"math"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
)

type sampleRecord struct {
	Label string  `json:"label"`
	Score float32 `json:"score"`
}

func (r sampleRecord) cells() []cell {
	return []cell{textCell("label", r.Label), numberCell("score", r.Score, 2)}
}

func formatRecords(t *testing.T, format string, records ...sampleRecord) string {
	t.Helper()
	var out strings.Builder
	p := newPrinter(&app{console: &console{stdout: &out}, format: format}, sampleRecord.cells)
	if err := p.printAll(records...); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestPrinterEscapesText(t *testing.T) {
	records := []sampleRecord{{"=1+1", -0.126}, {"\x1b[2J\n", 100}, {"狗,<b>", 0.1}}
	for format, expected := range map[string]string{
		formatJSON: `{"label":"=1+1","score":-0.126}
{"label":"\u001b[2J\n","score":100}
{"label":"狗,<b>","score":0.1}
`,
		formatCSV: "label,score\n'=1+1,-0.126\n\"\x1b[2J\n\",100\n\"狗,<b>\",0.1\n",
		formatTable: `label       score
=1+1        -0.13
\x1b[2J\n  100.00
狗,<b>       0.10
`,
	} {
		if diff := cmp.Diff(expected, formatRecords(t, format, records...)); diff != "" {
			t.Errorf("%s (-expected +actual):\n%s", format, diff)
		}
	}
}

func TestCSVAlwaysHasHeaderAndLeavesNaNEmpty(t *testing.T) {
	if actual := formatRecords(t, formatCSV); actual != "label,score\n" {
		t.Errorf("no records give %q", actual)
	}
	if actual := formatRecords(t, formatCSV, sampleRecord{"a", float32(math.NaN())}); actual != "label,score\na,\n" {
		t.Errorf("NaN gives %q", actual)
	}
}

func TestTableFlushesByRowCountAndDelay(t *testing.T) {
	var out strings.Builder
	table := &alignedTable{w: &out}
	for range 3 * maxBufferedRows {
		_ = table.addRow([]cell{textCell("n", "x")})
	}
	if actual := strings.Count(out.String(), "x"); actual < 2*maxBufferedRows {
		t.Errorf("only %d rows were written before the end", actual)
	}
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		a := &app{console: &console{stdout: &out, stdoutIsTerminal: true}, format: formatTable}
		_ = newPrinter(a, func(text string) []cell { return []cell{textCell("n", text)} }).print("x")
		time.Sleep(time.Second)
		synctest.Wait()
		if out.String() != "n\nx\n" {
			t.Errorf("after a second the terminal shows %q", out.String())
		}
	})
}
