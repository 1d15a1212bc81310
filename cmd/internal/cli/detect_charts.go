package cli

import (
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"gonum.org/v1/gonum/floats"

	"github.com/earshot-audio/earshot/cmd/internal/report"
	"github.com/earshot-audio/earshot/internal/activity"
)

const tickCount = 4 // so that the labels fit on a phone

const stripLegend = "Bars are events per recorded hour, each row on its own scale, with its highest in orange. " +
	"Grey was recorded and quiet; hatched was not recorded."

// formatWallTime takes seconds from 1970 on a recorder's clock.
func formatWallTime(seconds float64, layout string) string {
	return time.Unix(int64(seconds), 0).UTC().Format(layout)
}

// addClockProfiles draws each class over the survey and, if that lasts over a day, by time of day.
func addClockProfiles(page *report.Page, recordings []activity.Recording, hours []*activity.Hour) {
	p := activity.NewClockProfile(recordings)
	starts := mapSlice(p.Bins, func(b activity.Bin) float64 { return b.Start })
	spansDays := starts[len(starts)-1]-starts[0] >= activity.DaySeconds
	if spansDays {
		daily := activity.NewDailyProfile(hours)
		ticks := selectTicks(mapSlice(daily.Bins, func(b activity.Bin) float64 { return b.Start }), "15:04")
		addStrips(page, "By time of day", "", daily, ticks, func(b activity.Bin) string {
			return formatWallTime(b.Start, "15:04") + " to " + formatWallTime(b.Start+daily.BinSeconds, "15:04")
		})
	}
	timeLayout := "15:04"
	if p.BinSeconds < 60 {
		timeLayout = time.TimeOnly
	}
	tickLayout, binLayout := timeLayout, "2 Jan "+timeLayout
	switch {
	case p.BinSeconds >= activity.DaySeconds:
		tickLayout, binLayout = chooseDateLayout(starts), "2 Jan 2006"
	case spansDays:
		tickLayout = "2 Jan 15:04"
	}
	note := "A bar is " + formatEffort(p.BinSeconds) + "."
	if p.BinSeconds >= activity.DaySeconds {
		note = "A bar is " + english.Plural(int(p.BinSeconds/activity.DaySeconds), "day", "") + "."
	}
	addStrips(page, "Over time", note, p, selectTicks(starts, tickLayout), func(b activity.Bin) string {
		return "from " + formatWallTime(b.Start, binLayout)
	})
}

func chooseDateLayout(starts []float64) string {
	if starts[len(starts)-1]-starts[0] > 300*activity.DaySeconds {
		return "2 Jan 06"
	}
	return "2 Jan"
}

// addSequenceProfile draws each class over recordings that have no clock.
func addSequenceProfile(page *report.Page, recordings []activity.Recording, hasOthers bool) {
	p, title := activity.NewSequenceProfile(recordings), "Over time"
	note := "The recordings follow one another, and a bar is " + formatEffort(p.BinSeconds) + "."
	describe := func(b activity.Bin) string { return "from " + formatElapsed(b.Start) + " in " + b.Path }
	if p.BinSeconds == 0 {
		note = "The recordings follow one another, several to a bar."
		describe = func(b activity.Bin) string { return "from " + b.Path }
	}
	if hasOthers {
		title = "Recordings without a clock"
	}
	var ticks []report.Tick
	for i := 0; i < len(p.Bins); i += (len(p.Bins) + tickCount - 1) / tickCount {
		label := filepath.Base(p.Bins[i].Path)
		if len(recordings) == 1 {
			label = formatElapsed(p.Bins[i].Start)
		} else if p.Bins[i].Start > 0 {
			label = formatElapsed(p.Bins[i].Start) + " in " + label
		}
		ticks = append(ticks, report.Tick{At: float64(i) / float64(len(p.Bins)), Label: label})
	}
	addStrips(page, title, note, p, ticks, describe)
}

func addStrips(
	page *report.Page, title, note string, p *activity.Profile, ticks []report.Tick, describe func(activity.Bin,
	) string,
) {
	const maxClasses = 200
	labels, strips := p.Labels(), report.Strips{Ticks: ticks}
	if len(labels) == 0 {
		page.Add(title, report.Text("Nothing was found."))
		return
	}
	for _, label := range labels[:min(maxClasses, len(labels))] {
		series, rates := p.Classes[label], p.Rates(label)
		peak := report.IndexOfMaximum(rates)
		peakNote := fmt.Sprintf("busiest %s: %d in %s", describe(p.Bins[peak]), series.Counts[peak],
			formatEffort(p.Bins[peak].RecordedSeconds))
		tieCount := floats.Count(func(rate float64) bool { return report.IsPeak(rate, rates[peak]) }, rates) - 1
		if tieCount > 0 {
			peakNote += fmt.Sprintf(", tied with %d more", tieCount)
		}
		strips.Rows = append(strips.Rows, report.Strip{
			Label: label, Value: humanize.Comma(int64(series.Total())), Note: peakNote, Bars: rates,
			Underlines: series.HasEvent,
		})
	}
	if slices.Contains(strips.Rows[0].Underlines, true) {
		note += " A pale line below marks where the events last."
	}
	page.Add(title, report.Text(stripLegend+" "+note), strips)
}

// selectTicks labels the roundest time in each quarter of the bins, and keeps the labels apart.
func selectTicks(starts []float64, layout string) (ticks []report.Tick) {
	divisors := []float64{activity.DaySeconds, 21600, 10800, 3600, 1800, 600, 300, 60, 30, 10, 1}
	rankRoundness := func(start float64) int {
		return slices.IndexFunc(divisors, func(divisor float64) bool { return math.Mod(start, divisor) == 0 })
	}
	spacing := (len(starts) + tickCount - 1) / tickCount
	for first := 0; first <= len(starts)-(spacing+1)/2; {
		best := first
		for i := first; i < min(first+spacing/3+1, len(starts)-(spacing-1)/2); i++ {
			if rankRoundness(starts[i]) < rankRoundness(starts[best]) {
				best = i
			}
		}
		ticks = append(ticks, report.Tick{
			At:    float64(best) / float64(len(starts)),
			Label: formatWallTime(starts[best], layout),
		})
		first = best + spacing
	}
	return ticks
}

// buildDayGrids draws the sites that have a clock, on common days.
func buildDayGrids(sites []*siteTotals, calendar activity.Calendar) []report.Block {
	const maxSites = 60
	sites = slices.DeleteFunc(slices.Clone(sites), func(s *siteTotals) bool {
		return !slices.ContainsFunc(s.hours, func(h *activity.Hour) bool { return !h.Start.IsZero() })
	})
	sites, caption := keepLargest(sites, maxSites, func(s *siteTotals) int { return s.eventCount })
	days, grids := calendar.Days(), report.Row{}
	ticks := selectTicks(days, chooseDateLayout(days))
	for _, s := range sites {
		grids = append(grids, report.DayGrid{
			Title: s.name, Ticks: ticks, Values: calendar.Rates(s.hours), Unit: "events per recorded hour",
			Note: fmt.Sprintf("%s in %s. %s", english.Plural(s.eventCount, "event", ""),
				formatEffort(s.recorded.Seconds()), formatTopClasses(s.eventCounts)),
		})
	}
	return []report.Block{report.Text(caption), grids}
}
