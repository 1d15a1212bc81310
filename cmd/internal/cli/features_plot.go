package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"gonum.org/v1/gonum/floats"

	"github.com/earshot-audio/earshot/auditory"
	"github.com/earshot-audio/earshot/cmd/internal/report"
	"github.com/earshot-audio/earshot/features"
	"github.com/earshot-audio/earshot/internal/atomicfile"
)

// plotTextures implements features --plot.
func (c *featuresCommand) plotTextures(cmd *cobra.Command) error {
	err := rejectFlags(cmd, "--plot only draws",
		"output", "format", "families", "shard", "hop", "per-file", "embedding", "search-vectors")
	if err != nil {
		return err
	}
	extension := strings.ToLower(filepath.Ext(c.plotPath))
	switch {
	case extension != ".html" && extension != ".svg":
		return Usagef("--plot writes HTML or SVG: end %q with .html or .svg", c.plotPath)
	case len(c.inputs) > 2:
		return Usagef("--plot draws one or two recordings, not %d", len(c.inputs))
	case len(c.inputs) == 0:
		return nil // listInputs has reported each path
	}
	if err := cmp.Or(c.validateReportPath(c.plotPath), c.validateResult(c.plotPath, false)); err != nil {
		return err
	}
	var plots []texturePlot
	for _, in := range c.inputs {
		plot, err := c.analyzeFirstWindow(cmd.Context(), in)
		if err != nil {
			return err
		}
		plots = append(plots, plot)
	}
	if len(plots) == 2 && plots[0].name == plots[1].name && c.inputs[0].Path != c.inputs[1].Path {
		plots[0].name, plots[1].name = c.inputs[0].Path, c.inputs[1].Path
	}
	for i, p := range plots {
		plots[i].name = fmt.Sprintf("%s, %g to %g s", p.name, math.Round(p.start*1e3)/1e3, math.Round(p.end*1e3)/1e3)
	}
	if extension == ".html" {
		return c.saveReport(buildPlotPage(plots), c.plotPath)
	}
	rows := slices.Collect(slices.Chunk(buildPlotCharts(plots), 2))
	return atomicfile.Write(c.plotPath, func(w io.Writer) error { return report.WriteSVG(w, c.commandPath, rows) })
}

// A texturePlot holds a window's cochleagram and its McDermott and Simoncelli statistics.
type texturePlot struct {
	name                  string
	start, end, timeScale float64
	bandHz                []float64

	envelopes, correlations, modulation [][]float64 // by band
	moments                             [][]float64 // by index in momentTitles, then by band
}

var momentTitles = []string{"Envelope mean", "Envelope deviation over mean", "Envelope skew", "Envelope kurtosis"}

const plotModulationBands = 20

func (c *featuresCommand) analyzeFirstWindow(ctx context.Context, in input) (texturePlot, error) {
	path := in.Path
	stream, err := c.openStream(ctx, in)
	if err != nil {
		return texturePlot{}, err
	}
	defer stream.Close()
	for window, err := range c.extractor.Windows(stream) {
		if err != nil {
			return texturePlot{}, err
		}
		c.reportWarnings(path, c.extractor.Warnings(stream))
		window.Start += in.Start
		return newTexturePlot(filepath.Base(path), window, c.extractor.Settings()), nil
	}
	return texturePlot{}, fmt.Errorf("%s: it is silent, so there is nothing to draw", path)
}

func newTexturePlot(name string, window features.Window, s features.Settings) texturePlot {
	scale := s.TimeScale()
	settings := auditory.TextureSettings{
		Rate: float64(s.Rate) / scale, Low: s.Low / scale, High: s.High / scale, ModulationBands: plotModulationBands,
	}
	samples := make([]float32, max(len(window.Samples), int(math.Ceil(auditory.MinSeconds*settings.Rate))))
	copy(samples, window.Samples)
	texture := auditory.NewTexture(settings)
	texture.Analyze(samples)
	measureRows := func(statistic func([]float32), rowCount, columnCount int) [][]float64 {
		values := make([]float32, rowCount*columnCount)
		statistic(values)
		return slices.Collect(slices.Chunk(widenFloats(values), columnCount))
	}
	p := texturePlot{
		name: name, start: window.Start, end: window.Start + float64(len(samples))/float64(s.Rate), timeScale: scale,
		correlations: measureRows(texture.EnvelopeCorrelation, auditory.Bands, auditory.Bands),
		modulation:   measureRows(texture.ModulationPower, auditory.Bands, plotModulationBands),
	}
	for _, powers := range p.modulation { // the modulation bands overlap, so their raw shares can exceed 1
		floats.Scale(1/max(floats.Sum(powers), math.SmallestNonzeroFloat32), powers)
	}
	for _, moment := range []func([]float32){
		texture.EnvelopeMean, texture.EnvelopeCV, texture.EnvelopeSkew, texture.EnvelopeKurtosis,
	} {
		p.moments = append(p.moments, measureRows(moment, 1, auditory.Bands)...)
	}
	for band, hz := range auditory.Centres(settings.Low, settings.High) {
		p.bandHz = append(p.bandHz, hz*scale)
		p.envelopes = append(p.envelopes, widenFloats(texture.Envelope(band)))
	}
	return p
}

func widenFloats(values []float32) []float64 {
	return mapSlice(values, func(x float32) float64 { return float64(x) })
}

func buildPlotPage(plots []texturePlot) report.Page {
	page := report.Page{
		Title: plots[0].name,
		Subtitle: "This is the first window with sound; FILE@START-END chooses another. " +
			"A cochleagram is the loudness in each of 32 bands over time. The other charts are its texture " +
			"statistics: how each band fluctuates, how fast, and with which other bands.",
	}
	if len(plots) == 2 {
		page.Title += " and " + plots[1].name
	}
	var row report.Row
	for _, chart := range buildPlotCharts(plots) {
		row = append(row, chart)
	}
	page.Add("", row)
	return page
}

// resampleEnvelopes returns the cochleagram on a time axis of some length. It is blank after the window.
func (p texturePlot) resampleEnvelopes(seconds float64) (rows [][]float64) {
	const columnCount = 960
	filledCount := max(1, int(math.Round(columnCount*(p.end-p.start)/seconds)))
	for _, envelope := range p.envelopes {
		row := slices.Repeat([]float64{math.NaN()}, columnCount)
		for i := range filledCount { // each column keeps its maximum
			first := i * len(envelope) / filledCount
			row[i] = slices.Max(envelope[first:max(first+1, (i+1)*len(envelope)/filledCount)])
		}
		rows = append(rows, row)
	}
	return rows
}

// buildPlotCharts puts each sound's version of a chart beside the other's, on the same scale.
func buildPlotCharts(plots []texturePlot) []report.Chart {
	const bandsPerTick = 5
	var maxEnvelope, maxModulation, maxSeconds float64
	for _, p := range plots {
		maxSeconds = max(maxSeconds, p.end-p.start)
		maxEnvelope = max(maxEnvelope, slices.Max(slices.Concat(p.envelopes...)))
		maxModulation = max(maxModulation, slices.Max(slices.Concat(p.modulation...)))
	}
	bandAxis := report.Axis{Label: "Band centre, Hz"} // linear in the band index
	for band := 1; band < len(plots[0].bandHz); band += bandsPerTick {
		label := fmt.Sprintf("%.0f", plots[0].bandHz[band])
		bandAxis.Ticks = append(bandAxis.Ticks, report.Tick{At: float64(band), Label: label})
	}
	// Modulation bands are evenly spaced in octaves, and each extends halfway to the next.
	rates := auditory.ModulationCentres(plotModulationBands)
	halfStep := math.Sqrt(rates[1] / rates[0])
	var cochleagrams, modulations, correlations, moments []report.Chart
	for _, p := range plots {
		cochleagrams = append(cochleagrams, report.Heatmap{
			Title: "Cochleagram of " + p.name, Values: p.resampleEnvelopes(maxSeconds),
			X: report.Axis{Label: "Time, s", Min: p.start, Max: p.start + maxSeconds}, Y: bandAxis,
			Scale: report.Axis{Label: "Compressed envelope", Max: maxEnvelope},
		})
		minRate, maxRate := p.timeScale*rates[0]/halfStep, p.timeScale*rates[len(rates)-1]*halfStep
		modulations = append(modulations, report.Heatmap{
			Title: "Modulation power of " + p.name, Values: p.modulation,
			X: report.Axis{Label: "Modulation rate, Hz", Log: true, Min: minRate, Max: maxRate}, Y: bandAxis,
			Scale: report.Axis{Label: "Share of the band's modulation", Max: maxModulation, Percent: true},
		})
		correlations = append(correlations, report.Heatmap{
			Title: "Envelope correlations of " + p.name, Values: p.correlations,
			X: bandAxis, Y: bandAxis, Scale: report.Axis{Label: "Correlation", Min: -1, Max: 1},
		})
	}
	for moment, title := range momentTitles {
		chart := report.LineChart{Title: title, X: bandAxis, Series: make([]report.Series, len(plots))}
		for i, p := range plots {
			chart.Series[i].Name = p.name
			for band, value := range p.moments[moment] {
				addPoint(&chart.Series[i], float64(band), value)
			}
		}
		moments = append(moments, chart)
	}
	return slices.Concat(cochleagrams, modulations, correlations, moments)
}
