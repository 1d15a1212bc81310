package report

import (
	"encoding/base64"
	"encoding/xml"
	"errors"
	"image/png"
	"io"
	"math"
	"slices"
	"strings"
	"testing"
)

const markupText = `<script>"'&</svg>` + "\x01\xff"

func newCharts(text string) []Chart {
	axis := Axis{Label: text, Ticks: []Tick{{1, text}}}
	series := Series{Name: text, X: []float64{1, 2}, Y: []float64{1, 3}}
	return []Chart{
		LineChart{Title: text, X: axis, Y: axis, Series: []Series{series}},
		Heatmap{Title: text, X: axis, Y: axis, Scale: axis, Values: [][]float64{{1, 2}, {3, 4}}},
		Confusion{text, []string{text, "b"}, [][]int{{3, 1}, {0, 0}}},
	}
}

func renderHTML(t *testing.T, page Page) string {
	t.Helper()
	var out strings.Builder
	if err := page.writeHTML(&out); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestTextIsEscaped(t *testing.T) {
	renderPage := func(text string) string {
		page := Page{Title: text, Subtitle: text}
		table := Table{text, []Group{{text, 2}}, []string{text, text}, [][]Cell{{Label(text), Bar(0.5)}}}
		page.Add(text, Text(text), Warning(text), Figures{{text, text, text}}, Row{table})
		for _, chart := range newCharts(text) {
			page.Add("", chart)
		}
		return renderHTML(t, page)
	}
	plain, escaped := renderPage("plain"), renderPage(markupText)
	for _, markup := range []string{"<", `"`} {
		if actual, expected := strings.Count(escaped, markup), strings.Count(plain, markup); actual != expected {
			t.Errorf("%s occurs %d times, expected %d as with plain text", markup, actual, expected)
		}
	}
	if count, expected := strings.Count(escaped, "&lt;script&gt;"), strings.Count(plain, "plain"); count != expected {
		t.Errorf("the text occurs %d times, expected %d", count, expected)
	}
	if strings.Contains(plain, "ZgotmplZ") {
		t.Error("the template rejected a value")
	}
}

func TestSVGIsWellFormed(t *testing.T) {
	var out strings.Builder
	if err := WriteSVG(&out, "test", [][]Chart{newCharts(markupText), newCharts("b")}); err != nil {
		t.Fatal(err)
	}
	for decoder := xml.NewDecoder(strings.NewReader(out.String())); ; {
		if _, err := decoder.Token(); errors.Is(err, io.EOF) {
			return
		} else if err != nil {
			t.Fatal(err)
		}
	}
}

func TestDegenerateValuesGiveFiniteCoordinates(t *testing.T) {
	for _, values := range [][]float64{nil, {0}, {5, 5}, {1e300, 1e300}, {math.NaN()}, {math.Inf(1), -1, 1e-30, 1e30}} {
		for _, axis := range []Axis{{}, {Log: true}, {Max: 1, Percent: true}} {
			var page Page
			page.Add("", LineChart{X: axis, Y: axis, Series: []Series{{X: values, Y: values}}},
				Heatmap{Values: [][]float64{values}, Scale: axis}, Confusion{}, Table{Header: []string{"a"}})
			out := renderHTML(t, page)
			for _, token := range []string{"NaN ", " NaN", "Inf ", "Inf)"} {
				if strings.Contains(out, token) {
					t.Errorf("output for values %v on axis %+v contains %q", values, axis, token)
				}
			}
		}
	}
}

func TestTicksAreRound(t *testing.T) {
	explicit := Axis{Log: true, Ticks: []Tick{{At: 4}, {At: 16}, {At: 64}}}
	for expected, axis := range map[string]Axis{
		"0% 20% 40% 60% 80% 100%": Axis{Percent: true}.fitTo([]float64{0.03, 0.97}),
		"-0.2 -0.1 0 0.1 0.2 0.3": Axis{}.fitTo([]float64{-0.12, 0.3}),
		"5 10 20 50 100":          Axis{Log: true}.fitTo([]float64{4, 128}),
		"4 16":                    explicit.fitTo([]float64{4, 20}),
	} {
		var labels []string
		for _, tick := range axis.Ticks {
			labels = append(labels, tick.Label)
		}
		if actual := strings.Join(labels, " "); actual != expected {
			t.Errorf("ticks are %s, expected %s", actual, expected)
		}
	}
}

func TestLineSpansPlotAreaWithGapAtNaN(t *testing.T) {
	d := LineChart{Series: []Series{{X: []float64{0, 1, 2, 3, 4}, Y: []float64{0, 5, math.NaN(), 5, 10}}}}.draw()
	line := d.Shapes[slices.IndexFunc(d.Shapes, func(s shape) bool { return strings.HasPrefix(s.Class, "line") })]
	if expected := "M64.0 276.0L179.0 155.0M409.0 155.0L524.0 34.0"; line.Path != expected {
		t.Errorf("path is %s, expected %s", line.Path, expected)
	}
}

func TestHeatmapFirstRowIsAtBottom(t *testing.T) {
	d := Heatmap{Values: [][]float64{{0, math.NaN()}, {1, 1}}}.draw()
	_, encoded, _ := strings.Cut(string(d.Images[0].DataURL), ",")
	grid, err := png.Decode(base64.NewDecoder(base64.StdEncoding, strings.NewReader(encoded)))
	if err != nil {
		t.Fatal(err)
	}
	top, _, _, _ := grid.At(0, 0).RGBA()
	bottom, _, _, _ := grid.At(0, 1).RGBA()
	if _, _, _, alpha := grid.At(1, 1).RGBA(); top <= bottom || alpha != 0 {
		t.Errorf("red is %d above and %d below, NaN's alpha is %d; expected more red above, and 0", top, bottom, alpha)
	}
}
