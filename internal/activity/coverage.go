package activity

import (
	"maps"
	"slices"
	"time"

	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/internal/num/quantile"
)

// A Coverage says when a site was recorded.
type Coverage struct {
	Site           string      `json:"site"`
	RecordingCount int         `json:"recordings"`
	Seconds        float64     `json:"seconds"`
	ClocklessCount int         `json:"without_clock"`
	First          audio.Clock `json:"first,omitzero"` // the start of the first recording
	Last           audio.Clock `json:"last,omitzero"`  // the end of the last
	DayCount       int         `json:"days"`
	HoursOfDay     []int       `json:"hours_of_day"`
	Gaps           []Gap       `json:"gaps"`
}

// A Gap is a pause that the site's schedule does not explain.
type Gap struct {
	Start audio.Clock `json:"start"`
	End   audio.Clock `json:"end"`
}

// DescribeSites returns the coverage of each [Site], sorted.
func DescribeSites(recordings []Recording) (sites []Coverage) {
	bySite := map[string][]Recording{}
	for _, r := range recordings {
		site := Site(r.Directory())
		bySite[site] = append(bySite[site], r)
	}
	for _, site := range slices.Sorted(maps.Keys(bySite)) {
		sites = append(sites, describeSite(site, bySite[site]))
	}
	return sites
}

func describeSite(site string, recordings []Recording) Coverage {
	c := Coverage{Site: site, RecordingCount: len(recordings), HoursOfDay: []int{}, Gaps: []Gap{}}
	counts := NewCounts()
	for _, r := range recordings {
		c.Seconds += r.Seconds
		counts.Add(r)
	}
	timed := slices.DeleteFunc(recordings, func(r Recording) bool { return !r.HasClock() })
	c.ClocklessCount = c.RecordingCount - len(timed)
	if len(timed) == 0 {
		return c
	}
	days := map[string]bool{}
	for _, h := range counts.Hours() {
		if !h.Start.IsZero() {
			days[h.Start.Time.Format(time.DateOnly)] = true
			c.HoursOfDay = append(c.HoursOfDay, h.Start.Time.Hour())
		}
	}
	slices.Sort(c.HoursOfDay)
	slices.SortFunc(timed, func(a, b Recording) int { return a.Start.Time.Compare(b.Start.Time) })
	c.DayCount, c.HoursOfDay = len(days), slices.Compact(c.HoursOfDay)
	c.First, c.Last = timed[0].Start, timed[len(timed)-1].getEnd()
	c.Gaps = append(c.Gaps, findGaps(timed)...)
	return c
}

func (r Recording) getEnd() audio.Clock {
	return audio.Clock{Time: r.TimeAt(r.Seconds), ZoneKnown: r.Start.ZoneKnown}
}

// findGaps takes recordings in order of time. A gap is longer than the usual pause, and its time
// of day was recorded on the days before and after. In a survey of under a day, the former suffices.
func findGaps(recordings []Recording) (gaps []Gap) {
	const day, minPause = 24 * time.Hour, 30 * time.Second
	var periods []time.Duration
	for i, r := range recordings[1:] {
		periods = append(periods, r.Start.Time.Sub(recordings[i].Start.Time))
	}
	if len(periods) == 0 {
		return nil
	}
	period := quantile.Of(slices.Clone(periods), quantile.LowerMedian)
	first, last := recordings[0].Start.Time, recordings[len(recordings)-1].Start.Time
	// isScheduled reports whether a pause recurs a day earlier or later, even if beyond the survey.
	isScheduled := func(start, end time.Time) bool {
		isRecorded, isUnrecorded := false, false
		for _, shift := range []time.Duration{-day, day} {
			from, to := start.Add(shift), end.Add(shift)
			i, _ := slices.BinarySearchFunc(recordings, from,
				func(r Recording, t time.Time) int { return r.getEnd().Time.Compare(t) })
			if i < len(recordings) && recordings[i].Start.Time.Before(to) {
				isRecorded = true
			} else if from.After(first) && to.Before(last) {
				isUnrecorded = true
			}
		}
		return end.Sub(start) < day && (isUnrecorded || !isRecorded && last.Sub(first) >= day)
	}
	for i := range periods {
		gap := Gap{recordings[i].getEnd(), recordings[i+1].Start}
		pause := gap.End.Time.Sub(gap.Start.Time)
		if periods[i] < period*3/2 || pause < minPause {
			continue
		}
		margin := pause / 10 // a schedule may follow the sun
		if !isScheduled(gap.Start.Time.Add(margin), gap.End.Time.Add(-margin)) {
			gaps = append(gaps, gap)
		}
	}
	return gaps
}
