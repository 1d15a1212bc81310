package cli

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"gonum.org/v1/gonum/floats"

	"github.com/earshot-audio/earshot/cmd/internal/report"
	"github.com/earshot-audio/earshot/internal/activity"
	"github.com/earshot-audio/earshot/internal/parallel"
)

// A surveyReport is the page of detect --report. Its size is bounded, whatever the number of recordings.
type surveyReport struct {
	recordings []activity.Recording
	counts     *activity.Counts
	zone       *time.Location // of --time-zone, or nil
}

func (s surveyReport) buildPage() report.Page {
	hours, total := s.counts.Hours(), newSiteTotals("")
	for _, h := range hours {
		total.add(h)
	}
	timed := slices.DeleteFunc(slices.Clone(s.recordings), func(r activity.Recording) bool { return !r.HasClock() })
	clockless := slices.DeleteFunc(slices.Clone(s.recordings), activity.Recording.HasClock)
	sites := groupBySite(hours)
	page := report.Page{Title: "Events", Subtitle: s.describeClocks(timed)}
	page.Add("", report.Figures{
		{Label: "Events", Value: humanize.Comma(int64(total.eventCount))},
		{Label: "Classes found", Value: fmt.Sprintf("%d of %d", len(total.eventCounts), len(s.counts.Labels()))},
		{Label: "Recordings", Value: humanize.Comma(int64(len(s.recordings))), Note: "at " +
			english.Plural(len(sites), "site", "")},
		{Label: "Audio", Value: formatEffort(total.recorded.Seconds())},
	})
	if len(timed) > 0 {
		addClockProfiles(&page, timed, hours)
	}
	if len(clockless) > 0 {
		addSequenceProfile(&page, clockless, len(timed) > 0)
	}
	if len(timed) > 0 {
		page.Add("Sites, by day and hour", buildDayGrids(sites, activity.NewCalendar(hours))...)
	}
	page.Add("Classes", buildClassBlocks(total, sites, s.counts.Labels())...)
	if len(sites) > 1 {
		page.Add("Sites", buildSiteTable(sites))
	}
	page.Add("Recordings", s.buildEventTable(total.eventCount), s.buildRecordingTable())
	return page
}

// describeClocks gives the survey's dates and its time zone.
func (s surveyReport) describeClocks(timed []activity.Recording) string {
	if len(timed) == 0 {
		return "No recording has a clock time."
	}
	first, last, zones := timed[0].Start.Time, timed[0].Start.Time, map[string]bool{}
	for _, r := range timed {
		if r.Start.Time.Before(first) {
			first = r.Start.Time
		}
		if end := r.TimeAt(r.Seconds); end.After(last) {
			last = end
		}
		zone := "no stated time zone"
		if r.Start.ZoneKnown {
			zone = r.Start.Time.Format("UTC-07:00")
		}
		zones[zone] = true
	}
	const layout = "2 Jan 2006 15:04"
	dates := first.Format(layout) + " to " + last.Format(layout)
	if s.zone != nil {
		return fmt.Sprintf("%s. Times are in the time zone %s.", dates, s.zone)
	}
	return fmt.Sprintf("%s. Times are as each recorder's clock shows them: %s. --time-zone sets another.",
		dates, strings.Join(slices.Sorted(maps.Keys(zones)), ", "))
}

// formatEffort gives a duration in one unit.
func formatEffort(seconds float64) string {
	switch {
	case seconds < 100:
		return humanize.Ftoa(math.Round(seconds*10)/10) + " s"
	case seconds < 100*60:
		return humanize.Ftoa(math.Round(seconds/6)/10) + " min"
	}
	return humanize.Commaf(math.Round(seconds/360)/10) + " h"
}

func formatElapsed(seconds float64) string {
	s := int(seconds)
	return fmt.Sprintf("%d:%02d:%02d", s/3600, s/60%60, s%60)
}

// siteTotals are the sums of some hours.
type siteTotals struct {
	name        string
	hours       []*activity.Hour
	recorded    time.Duration
	eventCount  int
	eventCounts map[string]int // by label
}

func newSiteTotals(name string) *siteTotals {
	return &siteTotals{name: name, eventCounts: map[string]int{}}
}

func (t *siteTotals) add(h *activity.Hour) {
	t.hours = append(t.hours, h)
	t.recorded += h.Recorded
	for label, count := range h.EventCounts {
		t.eventCount += count
		t.eventCounts[label] += count
	}
}

func (t *siteTotals) computeRate(count int) float64 {
	return float64(count) / max(t.recorded, time.Second).Hours()
}

func groupBySite(hours []*activity.Hour) []*siteTotals {
	byName := map[string]*siteTotals{}
	for _, h := range hours {
		name := activity.Site(h.Directory)
		if byName[name] == nil {
			byName[name] = newSiteTotals(name)
		}
		byName[name].add(h)
	}
	return slices.SortedFunc(maps.Values(byName), func(a, b *siteTotals) int { return cmp.Compare(a.name, b.name) })
}

// formatTopClasses lists the most frequent few.
func formatTopClasses(counts map[string]int) string {
	const maxCount = 4
	labels := activity.SortByCount(counts)
	parts := mapSlice(labels[:min(maxCount, len(labels))],
		func(label string) string { return fmt.Sprint(label, " ", counts[label]) })
	if len(labels) > maxCount {
		parts = append(parts, fmt.Sprintf("and %d more", len(labels)-maxCount))
	}
	return strings.Join(parts, ", ")
}

// keepLargest returns at most maxCount values in their order, and a caption if there are more.
func keepLargest[T any](values []T, maxCount int, getSize func(T) int) (kept []T, caption string) {
	if len(values) <= maxCount {
		return values, ""
	}
	indexes := slices.SortedStableFunc(parallel.Range(len(values)), func(a, b int) int {
		return getSize(values[b]) - getSize(values[a])
	})[:maxCount]
	slices.Sort(indexes)
	caption = fmt.Sprintf("The %d with the most events, of %s", maxCount, humanize.Comma(int64(len(values))))
	return mapSlice(indexes, func(i int) T { return values[i] }), caption
}

const maxReportRows = 200

func buildClassBlocks(total *siteTotals, sites []*siteTotals, labels []string) []report.Block {
	table := newTable("", "Class", "Events", "Per recorded hour")
	if len(sites) > 1 {
		table.Header = append(table.Header, "Sites", "Highest rate at")
	}
	for _, label := range activity.SortByCount(total.eventCounts) {
		count := total.eventCounts[label]
		cells := []report.Cell{report.Label(label), report.Number(count, 0), report.Number(total.computeRate(count), 2)}
		if len(sites) > 1 {
			rates := mapSlice(sites, func(s *siteTotals) float64 { return s.computeRate(s.eventCounts[label]) })
			siteCount := floats.Count(func(rate float64) bool { return rate > 0 }, rates)
			cells = append(cells, report.Number(siteCount, 0), report.Label(sites[report.IndexOfMaximum(rates)].name))
		}
		table.Add(cells...)
	}
	absent := slices.DeleteFunc(labels, func(label string) bool { return total.eventCounts[label] > 0 })
	if len(absent) == 0 {
		return []report.Block{table}
	}
	return []report.Block{table, report.Text("Not found: " + strings.Join(absent, ", ") + ".")}
}

func buildSiteTable(sites []*siteTotals) report.Table {
	sites, caption := keepLargest(sites, maxReportRows, func(s *siteTotals) int { return s.eventCount })
	table := newTable(caption, "Site", "Audio", "Events", "Per recorded hour", "Commonest")
	for _, s := range sites {
		table.Add(report.Label(s.name), report.Cell{Text: formatEffort(s.recorded.Seconds()), Numeric: true},
			report.Number(s.eventCount, 0),
			report.Number(s.computeRate(s.eventCount), 1), report.Label(formatTopClasses(s.eventCounts)))
	}
	return table
}

// formatClockAt is empty for a recording without a clock.
func formatClockAt(r activity.Recording, seconds float64) string {
	if !r.HasClock() {
		return ""
	}
	return r.TimeAt(seconds).Format(time.DateTime)
}

// buildEventTable lists every event if there are few.
func (s surveyReport) buildEventTable(eventCount int) report.Table {
	const maxEvents = 50
	table := newTable("Every event", "Class", "Clock time", "Recording", "At", "Seconds")
	for _, r := range s.recordings {
		for i := 0; i < len(r.Events) && eventCount <= maxEvents; i++ {
			e := r.Events[i]
			table.Add(report.Label(e.Label), report.Label(formatClockAt(r, e.Start)), report.Label(r.Path),
				report.Label(formatElapsed(e.Start)), report.Number(e.End-e.Start, 2))
		}
	}
	return table
}

func (s surveyReport) buildRecordingTable() report.Table {
	recordings, caption := keepLargest(s.recordings, maxReportRows,
		func(r activity.Recording) int { return len(r.Events) })
	table := newTable(cmp.Or(caption, "Every recording"), "Recording", "Start", "Audio", "Events", "Commonest")
	for _, r := range recordings {
		counts := map[string]int{}
		for _, e := range r.Events {
			counts[e.Label]++
		}
		table.Add(report.Label(r.Path), report.Label(formatClockAt(r, 0)),
			report.Cell{Text: formatEffort(r.Seconds), Numeric: true},
			report.Number(len(r.Events), 0), report.Label(formatTopClasses(counts)))
	}
	return table
}
