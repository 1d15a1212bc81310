package report

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"html/template"
	"image"
	"image/color"
	"image/png"
	"math"
	"slices"
	"strconv"
	"strings"
)

// A LineChart plots series against two axes.
type LineChart struct {
	Title  string
	X, Y   Axis
	Series []Series
	Wide   bool // it spans the page
}

// A Series is a polyline, with a gap at each NaN. Series with the same Name
// have one colour and one legend entry; one without a Name is grey.
type Series struct {
	Name   string
	X, Y   []float64
	Dashed bool // and without markers
}

func (c LineChart) draw() *drawing {
	const rightMargin = 20
	d := newDrawing(c.Title, c.Wide)
	var xs, ys []float64
	for _, s := range c.Series {
		xs = append(xs, s.X...)
		ys = append(ys, s.Y...)
	}
	colorClasses, legendHeight := d.addLegend(c.Series)
	d.Height += legendHeight
	p := d.addAxes(c.X.fitTo(xs), c.Y.fitTo(ys), titleHeight+legendHeight+labelGap, rightMargin)
	for _, tick := range p.y.Ticks {
		d.addLine("grid", p.Left, p.pixelY(tick.At), p.right(), p.pixelY(tick.At))
	}
	d.addLine("axis", p.Left, p.bottom(), p.right(), p.bottom())
	for _, s := range c.Series {
		d.addSeries(p, s, colorClasses[s.Name])
	}
	return d
}

// addLegend draws a legend under the title. It returns the CSS class of each series name.
func (d *drawing) addLegend(series []Series) (colorClasses map[string]string, height float64) {
	const lineHeight, swatchWidth, swatchGap, entryGap, maxNameRunes = 18, 18, 5, 12, 32
	const colorCount = 8 // as in drawing.css
	colorClasses = map[string]string{"": "reference"}
	x := d.Width // so that the first entry starts a line
	for _, s := range series {
		if colorClasses[s.Name] != "" {
			continue
		}
		colorClasses[s.Name] = fmt.Sprint("series", (len(colorClasses)-1)%colorCount)
		name := elideMiddle(s.Name, maxNameRunes)
		width := swatchWidth + swatchGap + estimateWidth(name)
		if x+width > d.Width {
			x = 0
			height += lineHeight
		}
		y := titleHeight + height - 14
		d.addLine(s.lineClass(colorClasses[s.Name]), x, y, x+swatchWidth, y)
		d.addText("", x+swatchWidth+swatchGap, y, name)
		x += width + entryGap
	}
	return colorClasses, height
}

func (s Series) lineClass(colorClass string) string {
	if s.Dashed {
		return "line dashed " + colorClass
	}
	return "line " + colorClass
}

func (d *drawing) addSeries(p plotArea, s Series, colorClass string) {
	const maxMarkers, moveTo, lineTo = 24, 'M', 'L'
	var path strings.Builder
	var markers []shape
	command := moveTo
	for i := range min(len(s.X), len(s.Y)) {
		if !p.x.isPlottable(s.X[i]) || !p.y.isPlottable(s.Y[i]) {
			command = moveTo
			continue
		}
		x, y := p.pixelX(s.X[i]), p.pixelY(s.Y[i])
		fmt.Fprintf(&path, "%c%.1f %.1f", command, x, y)
		command = lineTo
		if !s.Dashed && len(s.X) <= maxMarkers {
			circle := fmt.Sprintf("M%.1f %.1fa4 4 0 0 0 8 0a4 4 0 0 0 -8 0", x-4, y) // of radius 4
			tooltip := fmt.Sprintf("%s %s: %s", s.Name, p.x.formatValue(s.X[i]), p.y.formatValue(s.Y[i]))
			markers = append(markers, shape{Class: "dot " + colorClass, Path: circle, Tooltip: sanitizeXML(tooltip)})
		}
	}
	d.addPath(s.lineClass(colorClass), path.String())
	d.Shapes = append(d.Shapes, markers...)
}

// A Heatmap shows a matrix as colours.
type Heatmap struct {
	Title  string
	Values [][]float64 // rows of equal length, from the bottom up; NaN is transparent
	X, Y   Axis        // Values spans Min to Max; if those are equal, cell i is centred on i
	Scale  Axis        // of the colours; a range that is symmetric about 0 selects a diverging colour map
	Wide   bool        // it spans the page
}

func (h Heatmap) draw() *drawing {
	const rightMargin, colorBarGap, colorBarWidth = 88, 10, 10
	d := newDrawing(h.Title, h.Wide)
	if len(h.Values) == 0 || len(h.Values[0]) == 0 {
		return d
	}
	scale, gradient := h.Scale.fitTo(slices.Concat(h.Values...)), sequentialGradient
	if scale.Min == -scale.Max {
		gradient = divergingGradient
	}
	rows, columns := len(h.Values), len(h.Values[0])
	p := d.addAxes(h.X.fitToCells(columns), h.Y.fitToCells(rows), titleHeight+labelGap, rightMargin)
	d.addBitmap(p.box, columns, rows, gradient, func(x, y int) float64 { return scale.normalize(h.Values[y][x]) })

	bar := plotArea{box: box{p.right() + colorBarGap, p.Top, colorBarWidth, p.Height}, y: scale}
	d.addBitmap(bar.box, 1, paletteSize, gradient, func(_, y int) float64 { return float64(y) / (paletteSize - 1) })
	for _, tick := range scale.Ticks {
		d.addText("small", bar.right()+4, bar.pixelY(tick.At), tick.Label)
	}
	d.addVerticalText("middle", d.Width-14, p.Top+p.Height/2, scale.Label)
	return d
}

func (a Axis) fitToCells(count int) Axis {
	if a.Min == a.Max {
		a.Min, a.Max = -0.5, float64(count)-0.5
	}
	return a.fitTo(nil)
}

// A gradient is a list of evenly spaced RGB stops.
type gradient [][3]float64

var (
	sequentialGradient = gradient{
		{12, 10, 40}, {70, 28, 115}, {160, 48, 120}, {235, 95, 85}, {252, 175, 100}, {253, 248, 200},
	}
	divergingGradient = gradient{{20, 75, 150}, {110, 170, 215}, {247, 247, 245}, {240, 150, 110}, {170, 30, 35}}
)

const paletteSize = 128

// buildPalette interpolates paletteSize colours, and appends a transparent one.
func (g gradient) buildPalette() (palette color.Palette) {
	for i := range paletteSize {
		position := float64(i) / (paletteSize - 1) * float64(len(g)-1)
		stop := min(int(position), len(g)-2)
		from, to, weight := g[stop], g[stop+1], position-float64(stop)
		lerp := func(channel int) uint8 { return uint8(from[channel] + weight*(to[channel]-from[channel])) }
		palette = append(palette, color.RGBA{lerp(0), lerp(1), lerp(2), 255})
	}
	return append(palette, color.Transparent)
}

// addBitmap fills area with a grid. valueAt gives each cell's position in g, from 0 to 1, with y = 0 at the bottom.
func (d *drawing) addBitmap(area box, columns, rows int, g gradient, valueAt func(x, y int) float64) {
	grid := image.NewPaletted(image.Rect(0, 0, columns, rows), g.buildPalette())
	for y := range rows {
		for x := range columns {
			colorIndex := uint8(paletteSize) // transparent
			if value := valueAt(x, y); !math.IsNaN(value) {
				colorIndex = uint8(math.Round(clampUnit(value) * (paletteSize - 1)))
			}
			grid.SetColorIndex(x, rows-1-y, colorIndex)
		}
	}
	var encoded bytes.Buffer
	_ = png.Encode(&encoded, grid) // fails only for an empty grid or a failing writer
	url := "data:image/png;base64," + base64.StdEncoding.EncodeToString(encoded.Bytes())
	d.Images = append(d.Images, bitmap{area, template.URL(url)})
}

// A Confusion matrix counts items by true class (rows) and predicted class (columns).
// A cell's opacity increases with its fraction of the row's total.
type Confusion struct {
	Title   string
	Classes []string
	Counts  [][]int
}

func (c Confusion) draw() *drawing {
	const minCellSize, maxCellSize, targetGridWidth, axisLabelHeight, titleFontScale = 18, 44, 360, 24, 1.2
	d := newDrawing(c.Title, false)
	nameWidth := 0.0
	for _, class := range c.Classes {
		nameWidth = max(nameWidth, estimateWidth(elideMiddle(class, maxLabelRunes)))
	}
	n := float64(len(c.Classes))
	cellSize := math.Floor(min(max(targetGridWidth/n, minCellSize), maxCellSize))
	grid := box{nameWidth + axisLabelWidth, titleHeight + nameWidth + axisLabelHeight, n * cellSize, n * cellSize}
	d.Width = max(grid.right()+2, min(d.Width, titleFontScale*estimateWidth(c.Title)))
	d.Height = grid.bottom() + 2
	d.IsFixedWidth = d.Width > wideChartWidth
	d.addText("middle", grid.Left+grid.Width/2, titleHeight+labelGap, "Predicted")
	d.addVerticalText("middle", 8, grid.Top+grid.Height/2, "True class")
	for i, class := range c.Classes {
		name, offset := elideMiddle(class, maxLabelRunes), float64(i)*cellSize
		d.addText("end ink", grid.Left-labelGap, grid.Top+offset+cellSize/2, name)
		d.addVerticalText("ink", grid.Left+offset+cellSize/2, grid.Top-labelGap, name)
		if i%2 == 1 {
			d.addPath("stripe", box{grid.Left, grid.Top + offset, grid.Width, cellSize}.path())
		}
	}
	for i := range c.Classes {
		d.addLine("grid", grid.Left+float64(i)*cellSize, grid.Top, grid.Left+float64(i)*cellSize, grid.bottom())
	}
	d.addPath("grid", grid.path())
	for actual := range c.Counts {
		c.drawRow(d, actual, box{grid.Left, grid.Top + float64(actual)*cellSize, cellSize, cellSize})
	}
	return d
}

func (c Confusion) drawRow(d *drawing, actual int, firstCell box) {
	const maxOpacityUnderDarkText, maxTextOverflow = 0.7, 3
	total := 0
	for _, count := range c.Counts[actual] {
		total += count
	}
	for predicted, count := range c.Counts[actual] {
		if count == 0 {
			continue
		}
		cell := firstCell
		cell.Left += float64(predicted) * cell.Width
		cellClass, textClass := "wrong", "ink"
		if predicted == actual {
			cellClass = "right"
		}
		opacity := math.Ceil(100*math.Sqrt(float64(count)/float64(total))) / 100 // the root keeps rare errors visible
		if opacity > maxOpacityUnderDarkText {
			textClass = "light"
		}
		tooltip := fmt.Sprintf("%s classified as %s: %d of %d", c.Classes[actual], c.Classes[predicted], count, total)
		d.Shapes = append(d.Shapes, shape{cellClass, cell.path(), sanitizeXML(tooltip), opacity})
		if text := strconv.Itoa(count); estimateWidth(text) <= cell.Width+maxTextOverflow {
			d.addText("middle small "+textClass, cell.Left+cell.Width/2, cell.Top+cell.Height/2, text)
		}
	}
}
