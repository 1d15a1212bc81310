package activity

import (
	"cmp"
	"math"
	"slices"

	"github.com/earshot-audio/earshot/internal/num/quantile"
)

// A Profile holds the effort and each class's events in a few dozen bins of time.
type Profile struct {
	Bins       []Bin
	BinSeconds float64 // 0 if each bin is some whole recordings
	Classes    map[string]*Series
}

// A Bin is an interval of clock time, a time of day, or a part of recordings that have no clock.
type Bin struct {
	// Start is in seconds: from 1970 on the recorders' clocks, from midnight, or into the recording at Path.
	Start           float64
	Path            string
	RecordedSeconds float64
}

// A Series has a value for each bin.
type Series struct {
	Counts   []int  // of the events that start in it
	HasEvent []bool // an event overlaps it
}

const (
	maxBins     = 72 // so that a bar is visible on a phone
	hourSeconds = 3600
	// DaySeconds is the length of a day on a clock's face.
	DaySeconds = 24 * hourSeconds
)

// binLengths are in seconds. Longer ones are multiples of the last.
var binLengths = []float64{
	1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200,
	DaySeconds,
}

// chooseBinSeconds returns the shortest length for which countBins is at most limit.
func chooseBinSeconds(shortest float64, limit int, countBins func(seconds float64) int) (seconds float64) {
	for _, seconds = range binLengths {
		if seconds >= shortest && countBins(seconds) <= limit {
			return seconds
		}
	}
	for countBins(seconds) > limit {
		seconds += DaySeconds * math.Ceil(seconds/DaySeconds/4)
	}
	return seconds
}

func (p *Profile) getSeries(label string) *Series {
	if p.Classes == nil {
		p.Classes = map[string]*Series{}
	}
	if p.Classes[label] == nil {
		p.Classes[label] = &Series{make([]int, len(p.Bins)), make([]bool, len(p.Bins))}
	}
	return p.Classes[label]
}

// Total returns the number of events.
func (s *Series) Total() (total int) {
	for _, count := range s.Counts {
		total += count
	}
	return total
}

// Labels returns the classes that occur, the most frequent first.
func (p *Profile) Labels() []string {
	totals := map[string]int{}
	for label, series := range p.Classes {
		totals[label] = series.Total()
	}
	return SortByCount(totals)
}

// Rates returns a class's events per recorded hour, or NaN where nothing was recorded.
func (p *Profile) Rates(label string) []float64 {
	seconds := make([]float64, len(p.Bins))
	for i, bin := range p.Bins {
		seconds[i] = bin.RecordedSeconds
	}
	return computeRates(p.Classes[label].Counts, seconds)
}

// computeRates takes a bin to have at least half the median effort. Otherwise one event
// in a recording's last second could outrank every other bin.
func computeRates(counts []int, recordedSeconds []float64) []float64 {
	efforts := slices.DeleteFunc(slices.Clone(recordedSeconds), func(seconds float64) bool { return seconds == 0 })
	minSeconds, rates := 1.0, make([]float64, len(counts))
	if len(efforts) > 0 {
		minSeconds = quantile.Of(efforts, 0.5) / 2
	}
	for i, count := range counts {
		rates[i] = float64(count) * hourSeconds / max(recordedSeconds[i], minSeconds)
		if count == 0 && recordedSeconds[i] == 0 {
			rates[i] = math.NaN()
		}
	}
	return rates
}

// An interval is in seconds from 1970 on a recorder's clock.
type interval struct{ start, end float64 }

// listBins returns the index of each bin from the first of the sorted intervals to the last. It
// shortens a pause of more than maxPause bins, as after a clock that was never set. It stops beyond limit.
func listBins(intervals []interval, binSeconds float64, maxPause, limit int) (bins []int) {
	const shortenedPause = 3
	for _, span := range intervals {
		first := int(math.Floor(span.start / binSeconds))
		last := max(first, int(math.Ceil(span.end/binSeconds))-1)
		next := first
		if len(bins) > 0 {
			next = bins[len(bins)-1] + 1
		}
		for bin, isLong := next, first-next > maxPause; bin <= last && len(bins) <= limit; bin++ {
			if isLong && bin == next+shortenedPause {
				bin = first
			}
			bins = append(bins, bin)
		}
	}
	return bins
}

// A clockAxis maps clock times to bins.
type clockAxis struct {
	binSeconds float64
	bins       []int
}

func newClockAxis(intervals []interval, shortest float64, limit int) clockAxis {
	intervals = slices.SortedFunc(slices.Values(intervals),
		func(a, b interval) int { return cmp.Compare(a.start, b.start) })
	list := func(seconds float64) []int { // a day's schedule is never shortened
		return listBins(intervals, seconds, max(limit, int(DaySeconds/seconds)), limit)
	}
	seconds := chooseBinSeconds(shortest, limit, func(seconds float64) int { return len(list(seconds)) })
	return clockAxis{seconds, list(seconds)}
}

func (a clockAxis) findBin(seconds float64) int {
	i, _ := slices.BinarySearch(a.bins, int(math.Floor(seconds/a.binSeconds)))
	return min(i, len(a.bins)-1)
}

// NewClockProfile takes at least one recording, each with a clock.
func NewClockProfile(recordings []Recording) *Profile {
	var intervals []interval
	for _, r := range recordings {
		intervals = append(intervals, r.listWallIntervals()...)
	}
	axis := newClockAxis(intervals, 0, maxBins)
	p := &Profile{BinSeconds: axis.binSeconds}
	for _, bin := range axis.bins {
		p.Bins = append(p.Bins, Bin{Start: float64(bin) * p.BinSeconds})
	}
	for _, span := range intervals {
		p.addEffort(span, axis.findBin)
	}
	for _, r := range recordings {
		p.addEvents(r, func(seconds float64) int { return axis.findBin(toWallSeconds(r.TimeAt(seconds))) })
	}
	return p
}

func (p *Profile) addEffort(span interval, findBin func(seconds float64) int) {
	for start := span.start; start < span.end; {
		end := min(span.end, (math.Floor(start/p.BinSeconds)+1)*p.BinSeconds)
		p.Bins[findBin(start)].RecordedSeconds += end - start
		start = end
	}
}

// addEvents takes a findBin of seconds into the recording.
func (p *Profile) addEvents(r Recording, findBin func(seconds float64) int) {
	const epsilon = 1e-3 // so that an event does not reach the bin that starts at its end
	for _, e := range r.Events {
		s, firstBin := p.getSeries(e.Label), findBin(e.Start)
		s.Counts[firstBin]++
		for bin := findBin(max(e.Start, e.End-epsilon)); bin >= firstBin; bin-- {
			s.HasEvent[bin] = true
		}
	}
}

// NewSequenceProfile puts recordings one after another. No bin holds parts of two.
func NewSequenceProfile(recordings []Recording) *Profile {
	p := &Profile{}
	if len(recordings) > maxBins {
		perBin := (len(recordings) + maxBins - 1) / maxBins
		for group := range slices.Chunk(recordings, perBin) {
			p.Bins = append(p.Bins, Bin{Path: group[0].Path})
		}
		for i, r := range recordings {
			p.Bins[i/perBin].RecordedSeconds += r.Seconds
			p.addEvents(r, func(float64) int { return i / perBin })
		}
		return p
	}
	countBins := func(r Recording, binSeconds float64) int { return max(1, int(math.Ceil(r.Seconds/binSeconds))) }
	p.BinSeconds = chooseBinSeconds(0, maxBins, func(seconds float64) (count int) {
		for _, r := range recordings {
			count += countBins(r, seconds)
		}
		return count
	})
	for _, r := range recordings {
		for bin := range countBins(r, p.BinSeconds) {
			p.Bins = append(p.Bins, Bin{Start: float64(bin) * p.BinSeconds, Path: r.Path})
		}
	}
	first := 0
	for _, r := range recordings {
		count := countBins(r, p.BinSeconds)
		findBin := func(seconds float64) int { return first + min(count-1, int(seconds/p.BinSeconds)) }
		p.addEffort(interval{0, r.Seconds}, findBin)
		p.addEvents(r, findBin)
		first += count
	}
	return p
}

// NewDailyProfile has a bin for each hour of the day. It omits the hours that have no clock.
func NewDailyProfile(hours []*Hour) *Profile {
	p := &Profile{Bins: make([]Bin, 24), BinSeconds: hourSeconds}
	for i := range p.Bins {
		p.Bins[i].Start = float64(i * hourSeconds)
	}
	for _, h := range hours {
		if h.Start.IsZero() {
			continue
		}
		p.Bins[h.Start.Time.Hour()].RecordedSeconds += h.Recorded.Seconds()
		for label, count := range h.EventCounts {
			p.getSeries(label).Counts[h.Start.Time.Hour()] += count
		}
	}
	return p
}
