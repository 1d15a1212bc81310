// Package table reads delimited text as spreadsheets and editors save it, and escapes cells so that
// they are safe to open in a spreadsheet.
package table

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	xunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"golang.org/x/text/unicode/norm"
)

// ErrNotText is the error for binary data, or for UTF-16 without a byte order mark.
var ErrNotText = errors.New("not UTF-8 text; save the file as text or CSV in UTF-8")

// Read returns the text of r, with \n for every line ending. It decodes UTF-16 that has a byte order mark, and
// keeps any other bytes as they are, so a caller validates the cells that it uses. It fails on more than maxBytes.
func Read(r io.Reader, maxBytes int64) (string, error) {
	errTooLarge := fmt.Errorf("larger than the limit of %d MB; split the file", maxBytes>>20)
	if file, ok := r.(fs.File); ok {
		if stat, err := file.Stat(); err == nil && stat.Size() > maxBytes {
			return "", errTooLarge
		}
	}
	raw, err := io.ReadAll(io.LimitReader(r, maxBytes+1))
	if err != nil {
		return "", err
	} else if int64(len(raw)) > maxBytes {
		return "", errTooLarge
	}
	decoded, _, err := transform.Bytes(xunicode.BOMOverride(transform.Nop), raw)
	text := strings.ReplaceAll(strings.ReplaceAll(string(decoded), "\r\n", "\n"), "\r", "\n")
	if validPrefix, _, hasNUL := strings.Cut(text, "\x00"); hasNUL || err != nil {
		lineNumber := 1 + strings.Count(validPrefix, "\n")
		return "", fmt.Errorf("line %d is %w", lineNumber, ErrNotText)
	}
	return text, nil
}

// Normalize trims space and composes accents (NFC), which macOS stores decomposed.
func Normalize(text string) string { return norm.NFC.String(strings.TrimSpace(text)) }

// ColumnKey reduces a column name to lower-case letters and digits: "Begin Time (s)" equals "begin_time_s".
func ColumnKey(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.In(r, unicode.Letter, unicode.Digit, unicode.Mark) {
			return unicode.ToLower(r)
		}
		return -1
	}, name)
}

// FindNearDuplicates describes the pairs of labels that differ only in spacing, punctuation or
// character width, and so are probably two spellings of one label.
func FindNearDuplicates(labels []string) (pairs []string) {
	labelsByKey := map[string]string{}
	for _, label := range labels {
		key := ColumnKey(norm.NFKC.String(label))
		if other, ok := labelsByKey[key]; ok && key != "" {
			pairs = append(pairs, fmt.Sprintf("%q and %q", other, label))
		}
		labelsByKey[key] = label
	}
	return pairs
}

// Escape prefixes an apostrophe to a cell, such as =1+1, that a spreadsheet would run as a formula.
func Escape(cell string) string {
	if isFormula(cell) {
		return "'" + cell
	}
	return cell
}

// Unescape is the inverse of [Escape].
func Unescape(cell string) string {
	if isFormula(cell) {
		return strings.TrimPrefix(cell, "'")
	}
	return cell
}

// isFormula ignores leading apostrophes, so that text that already looks escaped round-trips.
func isFormula(cell string) bool {
	cell = strings.TrimLeft(cell, "' ")
	return cell != "" && strings.IndexByte("=+-@\t\r\n", cell[0]) >= 0
}

// Numbers parses the numbers of one file, whose decimal mark may be a point or a comma but not both.
// Call Validate after the last.
type Numbers struct {
	pointCell, commaCell string // an example of each mark
	hasDecimalComma      bool   // some comma cannot be a thousands separator
}

var thousandsPattern = regexp.MustCompile(`^[1-9]\d{0,2},\d{3}$`)

// Parse returns the finite number in a cell.
func (n *Numbers) Parse(cell string) (float64, error) {
	number, err := strconv.ParseFloat(strings.Replace(cell, ",", ".", 1), 64)
	switch {
	case err != nil || math.IsNaN(number) || math.IsInf(number, 0):
		return 0, fmt.Errorf("%.40q is not a plain number such as 1234.5", cell)
	case strings.Contains(cell, ","):
		n.commaCell = cell
		n.hasDecimalComma = n.hasDecimalComma || !thousandsPattern.MatchString(cell)
	case strings.Contains(cell, "."):
		n.pointCell = cell
	}
	return number, nil
}

// IsNumber reports whether [Numbers.Parse] accepts a cell.
func IsNumber(cell string) bool {
	if cell == "" || !strings.ContainsAny(cell[:1], "0123456789+-.,") { // which is much faster than an error
		return false
	}
	_, err := new(Numbers).Parse(cell)
	return err == nil
}

// Validate returns an error if the decimal mark of the parsed numbers is ambiguous.
func (n *Numbers) Validate() error {
	switch {
	case n.commaCell != "" && n.pointCell != "":
		return fmt.Errorf("%q has a comma but %q has a point; use one decimal mark and no thousands separators",
			n.commaCell, n.pointCell)
	case n.commaCell != "" && !n.hasDecimalComma:
		return fmt.Errorf("the comma in %q could mark decimals or thousands; "+
			"use a decimal point and no thousands separators", n.commaCell)
	}
	return nil
}
