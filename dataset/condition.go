package dataset

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/earshot-audio/earshot/internal/table"
)

// A Condition selects items by a manifest column, ignoring case. A directory has the one column label.
type Condition struct {
	Column string
	Values []string // the cell equals one of these
	Not    bool     // negates the condition
}

// ParseCondition parses COLUMN=VALUE or COLUMN!=VALUE. Commas separate several
// values, and a value that contains a comma goes in double quotes.
func ParseCondition(text string) (Condition, error) {
	column, values, ok := strings.Cut(text, "=")
	column, isNegated := strings.CutSuffix(column, "!")
	cells, err := table.SplitCells(values)
	if !ok || err != nil || table.ColumnKey(column) == "" {
		const examples = "esc10=true, fold=1,2,3,4 or label!=dog"
		return Condition{}, fmt.Errorf("condition is %q, expected COLUMN=VALUE, such as %s", text, examples)
	}
	return Condition{strings.TrimSpace(column), cells, isNegated}, nil
}

// A rowFilter applies conditions to the rows of a table.
type rowFilter []columnCondition

type columnCondition struct {
	Condition
	columnIndex int
	matched     []bool // whether any row had each of Values
}

// newRowFilter lets a condition name a column by its role too, if there is a schema.
func newRowFilter(header table.Row, schema *table.Schema, where []Condition) (filter rowFilter, err error) {
	for _, c := range where {
		key := table.ColumnKey(c.Column)
		index, err := header.FindColumn(key)
		if err != nil {
			return nil, err
		}
		if index < 0 && schema != nil {
			index = schema.Index(table.Role(key))
		}
		if index < 0 {
			columns := strings.Join(header.Cells, ", ")
			return nil, fmt.Errorf("no column %q to select by; choose from %s", c.Column, columns)
		}
		filter = append(filter, columnCondition{c, index, make([]bool, len(c.Values))})
	}
	return filter, nil
}

// accepts reports whether row meets every condition, and records the values that it matches.
func (f rowFilter) accepts(row table.Row) bool {
	isAccepted := true
	for _, c := range f {
		cell, isMatch := readName(row, c.columnIndex), false
		for i, value := range c.Values {
			if strings.EqualFold(cell, table.Normalize(value)) {
				c.matched[i] = true
				isMatch = true
			}
		}
		isAccepted = isAccepted && isMatch != c.Not
	}
	return isAccepted
}

// validateMatches rejects a value that no row had, which is probably mistyped, and an empty selection.
func (f rowFilter) validateMatches(acceptedCount int) error {
	for _, c := range f {
		if i := slices.Index(c.matched, false); i >= 0 {
			return fmt.Errorf("no item has %q as its %s", c.Values[i], c.Column)
		}
	}
	if acceptedCount == 0 && len(f) > 0 {
		return errors.New("no item meets every condition")
	}
	return nil
}
