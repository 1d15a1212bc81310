package table

import (
	"hash/maphash"
	"regexp"
	"slices"
	"strings"

	"github.com/earshot-audio/earshot/audio"
)

// A column summarises the cells below a name, so that a role goes to the column that has its values.
type column struct {
	name, key string
	isUsed    bool // it has a role

	hasText                                 bool // if only such as NA, which filledCount omits
	filledCount, numberCount, fractionCount int
	recordingCount                          int    // of cells that have an audio extension
	verdictCount                            int    // of cells that are POS, NEG or UNK
	digest                                  uint64 // equal for equal columns
}

func (c *column) isNumeric() bool { return c.filledCount > 0 && c.numberCount == c.filledCount }

// isMissing recognises how R and Python write a missing number.
func isMissing(cell string) bool {
	return cell == "" || cell == "NA" || cell == "None" || cell == "<NA>" || strings.EqualFold(cell, "nan")
}

// summarizeColumns reads the whole table.
func summarizeColumns(t Table) (columns []column, err error) {
	for _, name := range t.First.Cells {
		columns = append(columns, column{name: name, key: ColumnKey(name)})
	}
	seed := maphash.MakeSeed()
	for row, err := range t.Body() {
		if err != nil {
			return nil, err
		}
		for i, cell := range row.Cells {
			columns[i].hasText = columns[i].hasText || cell != ""
			if !isMissing(cell) {
				columns[i].add(cell)
				columns[i].digest += uint64(2*row.Line+1) * maphash.String(seed, cell)
			}
		}
	}
	return columns, nil
}

func (c *column) add(cell string) {
	c.filledCount++
	switch {
	case IsNumber(cell):
		c.numberCount++
		if strings.ContainsAny(cell, ".,") {
			c.fractionCount++
		}
	case cell == "POS" || cell == "NEG" || cell == "UNK":
		c.verdictCount++
	case audio.HasExtension(cell):
		c.recordingCount++
	}
}

var wordPattern = regexp.MustCompile(`[A-Z]?[a-z]+|[A-Z]+`)

// splitWords returns the lower-case words of a name such as "Start (ms)" or startMs.
func splitWords(name string) []string {
	return strings.Fields(strings.ToLower(strings.Join(wordPattern.FindAllString(name, -1), " ")))
}

// hasWord reports whether the column's name contains any of the words.
func (c *column) hasWord(words ...string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(c.key, word) })
}

// mayBeTime reports whether an unused column looks like a position in a recording.
func (c *column) mayBeTime() bool {
	isEnd := slices.Contains(splitWords(c.name), "end")
	isTime := c.hasWord("time", "second") && !c.hasWord("stamp") ||
		slices.Contains([]string{"t", "t0", "t1", "t2"}, c.key)
	return !c.isUsed && c.isNumeric() && (isEnd || isTime || c.hasWord("start", "begin", "onset", "stop", offset))
}

// mayBeLabel reports whether an unused column is neither a measurement nor an index.
func (c *column) mayBeLabel() bool {
	generated := []string{"", "view", "channel", "sequence", "annotpath", "unnamed0", "index"}
	isMeasurement := c.isNumeric() && (strings.HasSuffix(c.name, ")") || c.fractionCount > 0 || c.key == "id") ||
		c.hasWord("contour") || // which Raven writes as a list of numbers
		strings.HasPrefix(c.key, "begin") || strings.HasPrefix(c.key, "end") || c.mayBeTime()
	return !c.isUsed && c.filledCount > 0 && !isMeasurement && !slices.Contains(generated, c.key)
}
