package activity

import "slices"

// A Calendar is a grid of days by hours, which several sites share so that they can be compared.
type Calendar struct{ axis clockAxis }

// NewCalendar returns one that covers some hours, of which at least one has a clock.
func NewCalendar(hours []*Hour) Calendar {
	const maxColumns = 190 // half a year; in a longer survey a column is several days
	var intervals []interval
	for _, h := range hours {
		if start := toWallSeconds(h.Start.Time); !h.Start.IsZero() {
			intervals = append(intervals, interval{start, start})
		}
	}
	return Calendar{newClockAxis(intervals, DaySeconds, maxColumns)}
}

// Days returns each column's start, in seconds from 1970 on the recorders' clocks.
func (c Calendar) Days() (starts []float64) {
	for _, bin := range c.axis.bins {
		starts = append(starts, float64(bin)*c.axis.binSeconds)
	}
	return starts
}

// Rates returns the events of all classes per recorded hour, by column and then by
// hour of the day. They are NaN where nothing was recorded.
func (c Calendar) Rates(hours []*Hour) [][]float64 {
	counts, seconds := make([]int, 24*len(c.axis.bins)), make([]float64, 24*len(c.axis.bins))
	for _, h := range hours {
		if h.Start.IsZero() {
			continue
		}
		cell := 24*c.axis.findBin(toWallSeconds(h.Start.Time)) + h.Start.Time.Hour()
		seconds[cell] += h.Recorded.Seconds()
		for _, count := range h.EventCounts {
			counts[cell] += count
		}
	}
	return slices.Collect(slices.Chunk(computeRates(counts, seconds), 24))
}
