package cli

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/earshot-audio/earshot"
	"github.com/earshot-audio/earshot/cmd/internal/report"
	"github.com/earshot-audio/earshot/events"
)

// buildNoveltyPage is the page of detect --report for a model of normal sound.
func buildNoveltyPage(detections []earshot.Detection) report.Page {
	const maxPoints, maxRows = 1200, 500
	var found []events.Event
	var seconds float64
	for _, d := range detections {
		for _, e := range d.Events {
			e.Diagnosis = cmp.Or(e.Diagnosis, &events.Diagnosis{Novelty: math.NaN()}) // an edited list gives none
			found = append(found, e)
		}
		seconds += d.Seconds
	}
	page := report.Page{
		Title:    "Novelty",
		Subtitle: "The recordings follow one another. A novelty of 1 is the model's threshold.",
	}
	page.Add("", report.Figures{
		{Label: "Abnormal events", Value: fmt.Sprint(len(found))},
		{Label: "Recordings", Value: fmt.Sprint(len(detections))},
		{Label: "Audio", Value: formatElapsed(seconds)},
	})
	// A point is the highest novelty in its interval, so that no event is lost.
	curve, offset := report.Series{Name: "Novelty"}, 0.0
	for _, d := range detections {
		for _, point := range d.Novelty {
			minutes, last := (offset+point.Seconds)/60, len(curve.X)-1
			if last >= 0 && minutes-curve.X[last] < seconds/60/maxPoints {
				curve.Y[last] = max(curve.Y[last], point.Novelty)
			} else {
				curve.X, curve.Y = append(curve.X, minutes), append(curve.Y, point.Novelty)
			}
		}
		offset += d.Seconds
	}
	threshold := report.Series{Name: "Threshold", X: []float64{0, seconds / 60}, Y: []float64{1, 1}, Dashed: true}
	page.Add("Over time", report.LineChart{
		X: report.Axis{Label: "Minutes"}, Y: report.Axis{Label: "Novelty", Log: true},
		Series: []report.Series{curve, threshold}, Wide: true,
	})
	addAbnormalSounds(&page, found)
	table := newTable("", "Recording", "From", "To", "Clock time", "Novelty", "Causes")
	for _, e := range found[:min(len(found), maxRows)] {
		table.Add(report.Label(e.File), report.Label(formatElapsed(e.Start)), report.Label(formatElapsed(e.End)),
			report.Label(e.Time.String()), report.Number(e.Novelty, 2), report.Label(e.Summary()))
	}
	if len(found) > 0 {
		page.Add(fmt.Sprintf("Events, %d of %d", len(table.Rows), len(found)), table)
	}
	return page
}

// addAbnormalSounds draws the most novel sounds beside the normal range.
func addAbnormalSounds(page *report.Page, sounds []events.Event) {
	const maxCount = 6
	sounds = slices.DeleteFunc(slices.Clone(sounds), func(e events.Event) bool { return e.Spectrum == nil })
	slices.SortStableFunc(sounds, func(a, b events.Event) int { return cmp.Compare(b.Novelty, a.Novelty) })
	for _, e := range sounds[:min(len(sounds), maxCount)] {
		charts := []report.Block{buildProfileChart("Spectrum", "Frequency (Hz)", e.Spectrum)}
		if len(e.Modulation) > 0 {
			charts = append(charts, buildProfileChart("Modulation in that band", "Rate (Hz)", e.Modulation))
		}
		page.Add(e.Summary(), report.Text(fmt.Sprintf("%s at %s, novelty %.1f", e.File, formatElapsed(e.Start),
			e.Novelty)), report.Row(charts))
	}
}

func buildProfileChart(title, axisLabel string, profile events.Profile) report.LineChart {
	low, high := report.Series{Name: "Normal range", Dashed: true}, report.Series{Name: "Normal range", Dashed: true}
	sound := report.Series{Name: "This sound"}
	for _, p := range profile {
		sound.X, sound.Y = append(sound.X, float64(p.Frequency)), append(sound.Y, float64(p.Level))
		low.Y, high.Y = append(low.Y, float64(p.NormalLow)), append(high.Y, float64(p.NormalHigh))
	}
	low.X, high.X = sound.X, sound.X
	x := report.Axis{Label: axisLabel, Log: true, Min: sound.X[0], Max: math.Ceil(sound.X[len(sound.X)-1])}
	return report.LineChart{Title: title, X: x, Y: report.Axis{Label: "dB"}, Series: []report.Series{low, high, sound}}
}

func buildNoveltyEvaluationPage(e *earshot.NoveltyEvaluation, record noveltyRecord) report.Page {
	page := report.Page{Title: "Normal sound", Subtitle: fmt.Sprintf("Tested on %d items.", record.ItemCount)}
	var figures report.Figures
	for _, p := range record.listProperties() {
		figures = append(figures, report.Figure{Label: strings.ToUpper(p[0][:1]) + p[0][1:], Value: p[1]})
	}
	chart := report.LineChart{Title: "ROC curve", X: newPercentAxis("False alarms"), Y: newPercentAxis("Faults caught")}
	for _, class := range record.PerClass {
		if roc := e.ROC(class.Label); class.Label != earshot.Normal {
			chart.Series = append(chart.Series,
				report.Series{Name: class.Label, X: roc.FalsePositiveRates, Y: roc.TruePositiveRates})
		}
	}
	page.Add("", figures, report.Row{chart, record.buildClassTable()})
	var sounds []events.Event
	for i, item := range e.Items {
		if e.Results[i].Label == earshot.Abnormal {
			sounds = append(sounds, events.Event{File: item.Path, Start: item.Start, Diagnosis: e.Results[i].Diagnosis})
		}
	}
	addAbnormalSounds(&page, sounds)
	return page
}
