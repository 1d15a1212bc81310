package table

import (
	"slices"
	"strings"
	"testing"
)

type infiniteReader struct{}

func (infiniteReader) Read(p []byte) (int, error) {
	return copy(p, strings.Repeat("a", len(p))), nil
}

func TestReadStopsAtTheLimit(t *testing.T) {
	if _, err := Read(infiniteReader{}, 1<<20); err == nil || !strings.Contains(err.Error(), "limit of 1 MB") {
		t.Errorf("error is %v", err)
	}
}

func TestEscapeRoundTrip(t *testing.T) {
	for cell, expected := range map[string]string{
		"dog": "dog", "'tis": "'tis", "=1": "'=1", "' @a": "'' @a", "'-1": "''-1", "": "",
	} {
		if actual := Escape(cell); actual != expected || Unescape(actual) != cell {
			t.Errorf("%q became %q, then %q", cell, actual, Unescape(actual))
		}
	}
}

func TestAmbiguousDecimalMarksAreRejected(t *testing.T) {
	for cells, expected := range map[string]bool{
		"1.5 2": true, "1,5 1,500": true, "0,125": true,
		"1,500": false, "1,5 2.5": false, "1,234.5": false, "Inf": false,
	} {
		var numbers Numbers
		valid := true
		for cell := range strings.FieldsSeq(cells) {
			_, err := numbers.Parse(cell)
			valid = valid && err == nil
		}
		if actual := valid && numbers.Validate() == nil; actual != expected {
			t.Errorf("%q accepted: %v", cells, actual)
		}
	}
}

func TestRowsHaveSourceLineNumbers(t *testing.T) {
	const text = "title\n\na;b\n1;\"two\nlines\"\n;\n3;4;\n"
	table, found := FindTable(text, func(row Row) bool { return row.HasColumn("b") })
	var lines []int
	for row, err := range table.Body() {
		if err != nil {
			t.Fatal(err)
		}
		lines = append(lines, row.Line)
	}
	if !found || !slices.Equal(lines, []int{4, 7}) {
		t.Errorf("found %v, with rows on lines %v", found, lines)
	}
}
