package report

import (
	"cmp"
	"fmt"
	"html/template"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/rivo/uniseg"
)

// A Chart is a [LineChart], [Heatmap] or [Confusion].
type Chart interface {
	Block
	draw() *drawing
}

// WriteSVG writes rows of charts as one image.
func WriteSVG(w io.Writer, generator string, rows [][]Chart) error {
	const margin = 16
	sheet := struct {
		Generator     string
		Width, Height float64
		Drawings      []*drawing
	}{Generator: generator, Height: margin}
	for _, row := range rows {
		x, y := float64(margin), sheet.Height
		for _, chart := range row {
			d := chart.draw()
			d.X, d.Y = x, y
			x = x + d.Width + margin
			sheet.Width, sheet.Height = max(sheet.Width, x), max(sheet.Height, y+d.Height+margin)
			sheet.Drawings = append(sheet.Drawings, d)
		}
	}
	return loadTemplates().ExecuteTemplate(w, "sheet", sheet)
}

// A drawing is a chart laid out in pixels. Its elements' classes are defined in drawing.css.
type drawing struct {
	Title               string
	X, Y, Width, Height float64
	IsFixedWidth        bool // on a narrow screen it scrolls instead of shrinking

	Images []bitmap // the three layers, from back to front
	Shapes []shape
	Labels []label
}

// A box is a rectangle in pixels.
type box struct{ Left, Top, Width, Height float64 }

func (b box) right() float64  { return b.Left + b.Width }
func (b box) bottom() float64 { return b.Top + b.Height }

func (b box) path() string {
	return fmt.Sprintf("M%.1f %.1fh%.1fv%.1fh%.1fz", b.Left, b.Top, b.Width, b.Height, -b.Width)
}

type bitmap struct {
	box
	DataURL template.URL
}

type shape struct {
	Class, Path, Tooltip string
	Opacity              float64 // 0 means opaque
}

type label struct {
	Class, Text    string
	X, Y, Rotation float64 // Rotation is in degrees, clockwise
}

const (
	chartWidth, wideChartWidth = 544, 1120 // two in a [Row], or one across the page
	chartHeight, titleHeight   = 320, 28
	labelGap, axisLabelWidth   = 6, 28
	maxLabelRunes              = 24
)

func newDrawing(title string, isWide bool) *drawing {
	const titleRuneWidth = 7.5
	d := &drawing{Title: sanitizeXML(title), Width: chartWidth, Height: chartHeight}
	if isWide {
		d.Width = wideChartWidth
	}
	d.addText("title", 0, 10, elideMiddle(title, int(d.Width/titleRuneWidth)))
	return d
}

func (d *drawing) addText(class string, x, y float64, text string) {
	d.Labels = append(d.Labels, label{class, sanitizeXML(text), math.Round(10*x) / 10, math.Round(10*y) / 10, 0})
}

func (d *drawing) addVerticalText(class string, x, y float64, text string) {
	d.addText(class, x, y, text)
	d.Labels[len(d.Labels)-1].Rotation = -90
}

func (d *drawing) addPath(class, path string) {
	d.Shapes = append(d.Shapes, shape{Class: class, Path: path})
}

func (d *drawing) addLine(class string, x0, y0, x1, y1 float64) {
	d.addPath(class, fmt.Sprintf("M%.1f %.1fL%.1f %.1f", x0, y0, x1, y1))
}

// sanitizeXML replaces the characters that XML forbids.
func sanitizeXML(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) || r == 0xFFFE || r == 0xFFFF {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

// estimateWidth returns a label's width in pixels, erring on the high side.
func estimateWidth(text string) float64 { return 7 * float64(uniseg.StringWidth(text)) }

// elideMiddle shortens text to maxRunes. It keeps the end, where names often differ.
func elideMiddle(text string, maxRunes int) string {
	runes := []rune(text)
	if len(runes) <= maxRunes {
		return text
	}
	return string(runes[:(maxRunes-1)/2]) + "…" + string(runes[len(runes)-maxRunes/2:])
}

// An Axis maps values to positions along one side of a chart.
type Axis struct {
	Label    string
	Min, Max float64 // if equal, they are fitted to the data
	Log      bool
	Percent  bool   // fractions from 0 to 1 are shown as percentages
	Ticks    []Tick // nil selects round numbers
}

// A Tick marks a value on an axis. An empty Label defaults to the value.
type Tick struct {
	At    float64
	Label string
}

const (
	maxTickIntervals = 7
	epsilon          = 1e-9 // the tolerance for rounding errors
)

func (a Axis) isPlottable(value float64) bool {
	return !math.IsNaN(value) && !math.IsInf(value, 0) && (!a.Log || value > 0)
}

// normalize maps Min to 0 and Max to 1.
func (a Axis) normalize(value float64) float64 {
	if a.Log {
		return math.Log(value/a.Min) / math.Log(a.Max/a.Min)
	}
	return (value - a.Min) / (a.Max - a.Min)
}

// fitTo returns the axis with its range, ticks and tick labels filled in, and no tick out of range.
func (a Axis) fitTo(values []float64) Axis {
	if a.Min == a.Max {
		a.Min, a.Max = a.computeRange(values)
	}
	ticks := a.Ticks
	if ticks == nil {
		ticks = a.generateTicks()
	}
	a.Ticks = nil
	for _, tick := range ticks {
		if math.Abs(a.normalize(tick.At)-0.5) < 0.501 { // from 0 to 1, within 0.001
			a.Ticks = append(a.Ticks, Tick{tick.At, cmp.Or(tick.Label, a.formatValue(tick.At))})
		}
	}
	return a
}

// computeRange returns bounds on values, which are round numbers unless the axis is logarithmic or has Ticks.
func (a Axis) computeRange(values []float64) (low, high float64) {
	values = slices.DeleteFunc(slices.Clone(values), func(v float64) bool { return !a.isPlottable(v) })
	if len(values) == 0 {
		values = []float64{1}
	}
	low, high = slices.Min(values), slices.Max(values)
	switch isConstant := high-low <= epsilon*math.Abs(high); {
	case isConstant && a.Log:
		return low / 2, high * 2
	case isConstant:
		padding := max(1, math.Abs(high)/2)
		return low - padding, high + padding
	case a.Log || a.Ticks != nil:
		return low, high
	}
	step := selectTickStep(high - low)
	return math.Floor(low/step+epsilon) * step, math.Ceil(high/step-epsilon) * step
}

// selectTickStep returns 1, 2 or 5 times a power of ten, which divides span into at most maxTickIntervals.
func selectTickStep(span float64) float64 {
	power := math.Pow(10, math.Floor(math.Log10(span/maxTickIntervals)))
	for _, factor := range []float64{1, 2, 5} {
		if factor*power >= span/maxTickIntervals {
			return factor * power
		}
	}
	return 10 * power
}

// generateTicks returns ticks at round numbers. Some may be out of range.
func (a Axis) generateTicks() (ticks []Tick) {
	const maxSubdividedDecades = 3
	low, high := min(a.Min, a.Max), max(a.Min, a.Max)
	if !a.Log {
		step := selectTickStep(high - low)
		for i := range maxTickIntervals + 1 {
			ticks = append(ticks, Tick{At: (math.Ceil(low/step-epsilon) + float64(i)) * step})
		}
		return ticks
	}
	decades := math.Log10(high / low)
	for i := range maxTickIntervals + 2 { // the first may be below low
		power := math.Pow(10, math.Floor(math.Log10(low))+float64(i)*math.Ceil(decades/maxTickIntervals))
		ticks = append(ticks, Tick{At: power})
		if decades <= maxSubdividedDecades {
			ticks = append(ticks, Tick{At: 2 * power}, Tick{At: 5 * power})
		}
	}
	return ticks
}

// formatValue gives at least four significant digits, and an exponent only for an extreme magnitude.
func (a Axis) formatValue(value float64) string {
	unit := ""
	if a.Percent {
		value, unit = 100*value, "%"
	}
	if math.Abs(value) >= 1000 && math.Abs(value) < 1e7 {
		return strconv.FormatFloat(value, 'f', 0, 64) + unit
	}
	return strconv.FormatFloat(value+0, 'g', 4, 64) + unit // adding 0 turns -0 into 0
}

// A plotArea is the box inside a chart's axes.
type plotArea struct {
	box
	x, y Axis
}

func (p plotArea) pixelX(x float64) float64 { return p.Left + p.Width*clampUnit(p.x.normalize(x)) }
func (p plotArea) pixelY(y float64) float64 { return p.bottom() - p.Height*clampUnit(p.y.normalize(y)) }

func clampUnit(x float64) float64 { return min(max(x, 0), 1) }

// addAxes draws fitted axes. The left margin grows to fit the tick labels.
func (d *drawing) addAxes(x, y Axis, topMargin, rightMargin float64) plotArea {
	const minLeftMargin, bottomMargin, tickLength = 64.0, 44, 4
	left := minLeftMargin
	for _, tick := range y.Ticks {
		left = max(left, axisLabelWidth+estimateWidth(elideMiddle(tick.Label, maxLabelRunes)))
	}
	p := plotArea{box{left, topMargin, d.Width - left - rightMargin, d.Height - topMargin - bottomMargin}, x, y}
	for _, tick := range x.Ticks {
		d.addLine("axis", p.pixelX(tick.At), p.bottom(), p.pixelX(tick.At), p.bottom()+tickLength)
		d.addText("middle", p.pixelX(tick.At), p.bottom()+14, elideMiddle(tick.Label, maxLabelRunes))
	}
	for _, tick := range y.Ticks {
		d.addText("end", p.Left-labelGap, p.pixelY(tick.At), elideMiddle(tick.Label, maxLabelRunes))
	}
	d.addText("middle", p.Left+p.Width/2, d.Height-10, x.Label)
	d.addVerticalText("middle", 8, p.Top+p.Height/2, y.Label)
	return p
}
