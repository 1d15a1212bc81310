// Package report renders tables and charts as one HTML file that needs no scripts and
// no network. Every string is escaped. Fill in a [Page] and call [Page.Save].
package report

import (
	"embed"
	"html/template"
	"io"
	"math"
	"regexp"
	"strconv"
	"sync"

	"github.com/earshot-audio/earshot/internal/atomicfile"
)

// A Page is a report.
type Page struct {
	Generator       string // the command that writes it
	Title, Subtitle string
	Sections        []Section
}

// A Section is a sequence of blocks under an optional heading.
type Section struct {
	Title  string
	Blocks []Block
}

// Add appends a section.
func (p *Page) Add(title string, blocks ...Block) {
	p.Sections = append(p.Sections, Section{title, blocks})
}

//go:embed page.html drawing.html activity.html page.css drawing.css activity.css
var templateFiles embed.FS

var loadTemplates = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(template.FuncMap{"buildViews": buildViews}).ParseFS(templateFiles, "*"))
})

// GeneratorPattern returns a regular expression for the start of a page or a drawing that generator wrote.
func GeneratorPattern(generator string) string {
	return `(?s)^(<!doctype html>.{0,80}<meta name="generator" content|<svg data-generator)="` +
		regexp.QuoteMeta(generator) + `"`
}

// Save atomically replaces the file at path with the page's HTML.
func (p Page) Save(path string) error { return atomicfile.Write(path, p.writeHTML) }

func (p Page) writeHTML(w io.Writer) error { return loadTemplates().ExecuteTemplate(w, "page.html", p) }

// A Block is a [Text], [Warning], [Figures], [Table], [Row], [Strips], [DayGrid] or any [Chart].
type Block interface{ view() view }

// A view is a block's template data. One field is set.
type view struct {
	Text    Text
	Warning Warning
	Figures Figures
	Table   *Table
	Row     []view
	Drawing *drawing
	Strips  *Strips
	DayGrid *DayGrid
}

func (t Text) view() view      { return view{Text: t} }
func (w Warning) view() view   { return view{Warning: w} }
func (f Figures) view() view   { return view{Figures: f} }
func (t Table) view() view     { return view{Table: &t} }
func (r Row) view() view       { return view{Row: buildViews(r)} }
func (s Strips) view() view    { return view{Strips: &s} }
func (g DayGrid) view() view   { return view{DayGrid: &g} }
func (c LineChart) view() view { return view{Drawing: c.draw()} }
func (h Heatmap) view() view   { return view{Drawing: h.draw()} }
func (c Confusion) view() view { return view{Drawing: c.draw()} }

func buildViews(blocks []Block) (views []view) {
	for _, block := range blocks {
		views = append(views, block.view())
	}
	return views
}

// Text is a paragraph.
type Text string

// A Warning is a highlighted paragraph.
type Warning string

// Figures are headline numbers.
type Figures []Figure

// A Figure is a large Value between a Label and a small Note.
type Figure struct{ Label, Value, Note string }

// A Row lays blocks out side by side, two per line if the page is wide enough.
type Row []Block

// A Table has a header and rows of cells. One without rows is not rendered.
type Table struct {
	Caption string
	Groups  []Group // headings above Header; their spans should sum to len(Header)
	Header  []string
	Rows    [][]Cell
}

// A Group is a heading over adjacent columns.
type Group struct {
	Title string
	Span  int
}

// Add appends a row.
func (t *Table) Add(cells ...Cell) { t.Rows = append(t.Rows, cells) }

// IsNumeric reports whether a column's first cell is numeric, which determines the column's alignment.
func (t Table) IsNumeric(column int) bool {
	return len(t.Rows) > 0 && column < len(t.Rows[0]) && t.Rows[0][column].Numeric
}

// A Cell is text, or a number from [Number], [Percent], [Shaded] or [Bar].
type Cell struct {
	Text    string
	Numeric bool
	Strong  bool
	Shade   float64 // the background's intensity, from 0 to 1
	Bar     float64 // the fraction of the cell's width that a bar fills
}

// Label returns a cell of text.
func Label(text string) Cell { return Cell{Text: text} }

// Number returns a cell with value rounded to decimals, or a dash for NaN.
func Number[N int | float64](value N, decimals int) Cell {
	if math.IsNaN(float64(value)) {
		return Cell{Text: "–", Numeric: true}
	}
	return Cell{Text: strconv.FormatFloat(float64(value), 'f', decimals, 64), Numeric: true}
}

// Percent returns a cell with a fraction from 0 to 1 as a percentage.
func Percent(fraction float64) Cell {
	cell := Number(100*fraction, 1)
	if !math.IsNaN(fraction) {
		cell.Text += "%"
	}
	return cell
}

// Shaded is [Percent] on a background whose intensity increases with fraction.
func Shaded(fraction float64) Cell {
	cell := Percent(fraction)
	if fraction > 0 {
		cell.Shade = min(fraction, 1)
	}
	return cell
}

// Bar is [Percent] over a bar whose length is proportional to fraction.
func Bar(fraction float64) Cell {
	cell := Percent(fraction)
	if fraction > 0 {
		cell.Bar = min(fraction, 1)
	}
	return cell
}
