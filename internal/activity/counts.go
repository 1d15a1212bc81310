package activity

import (
	"cmp"
	"encoding/csv"
	"io"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/internal/table"
)

// Counts are the effort and the events in each directory and hour. Those of disjoint
// recordings can be merged in any order, to the same result.
type Counts struct {
	labels map[string]bool
	hours  map[hourKey]*Hour
}

type hourKey struct{ directory, start string }

// An Hour is one directory's recordings in one hour of their clock, or all those that have no clock.
type Hour struct {
	Directory   string         `json:"directory"`
	Start       audio.Clock    `json:"hour"` // or zero
	Recorded    time.Duration  `json:"recorded_ns"`
	EventCounts map[string]int `json:"events"` // of the events that start in it, by label
}

// NewCounts returns counts in which these labels have rows, even without events.
func NewCounts(labels ...string) *Counts {
	c := &Counts{map[string]bool{}, map[hourKey]*Hour{}}
	c.AddLabels(labels...)
	return c
}

// AddLabels gives more labels rows.
func (c *Counts) AddLabels(labels ...string) {
	for _, label := range labels {
		c.labels[label] = true
	}
}

func (c *Counts) getHour(directory string, start audio.Clock) *Hour {
	key := hourKey{directory, start.String()}
	if c.hours[key] == nil {
		c.hours[key] = &Hour{Directory: directory, Start: start, EventCounts: map[string]int{}}
	}
	return c.hours[key]
}

// truncateToHour keeps t's offset from UTC, so that the hour that summer time repeats is two hours.
func truncateToHour(t time.Time) time.Time {
	_, offset := t.Zone()
	year, month, day := t.Date()
	return time.Date(year, month, day, t.Hour(), 0, 0, 0, time.FixedZone("", offset))
}

// Add counts a recording.
func (c *Counts) Add(r Recording) {
	directory := r.Directory()
	var latest *Hour // most events are in the hour of the one before
	getHourAt := func(t time.Time) *Hour {
		var start audio.Clock
		if r.HasClock() {
			start = audio.Clock{Time: truncateToHour(t), ZoneKnown: r.Start.ZoneKnown}
		}
		if latest == nil || !latest.Start.Time.Equal(start.Time) {
			latest = c.getHour(directory, start)
		}
		return latest
	}
	for t, end := r.Start.Time, r.TimeAt(r.Seconds); t.Before(end); {
		duration := min(end.Sub(t), truncateToHour(t).Add(time.Hour).Sub(t))
		getHourAt(t).Recorded += duration
		t = t.Add(duration)
	}
	for _, e := range r.Events {
		getHourAt(r.TimeAt(e.Start)).EventCounts[e.Label]++
		c.labels[e.Label] = true
	}
}

// Merge adds the [Counts.Hours] of other recordings.
func (c *Counts) Merge(hours []*Hour) {
	for _, h := range hours {
		sum := c.getHour(h.Directory, h.Start)
		sum.Recorded += h.Recorded
		for label, count := range h.EventCounts {
			sum.EventCounts[label] += count
			c.labels[label] = true
		}
	}
}

// Labels returns those that were given or counted, sorted.
func (c *Counts) Labels() []string { return slices.Sorted(maps.Keys(c.labels)) }

// Hours returns those in which anything was recorded, by directory and then by time.
func (c *Counts) Hours() []*Hour {
	return slices.SortedFunc(maps.Values(c.hours), func(a, b *Hour) int {
		if order := cmp.Or(cmp.Compare(a.Directory, b.Directory), a.Start.Time.Compare(b.Start.Time)); order != 0 {
			return order
		}
		return cmp.Compare(a.Start.String(), b.Start.String())
	})
}

// CSVHeader is the first line that [Counts.WriteCSV] writes.
const CSVHeader = "directory,hour,label,event_count,recorded_minutes"

// WriteCSV writes a row for each hour and label.
func (c *Counts) WriteCSV(w io.Writer) error {
	writer, labels := csv.NewWriter(w), c.Labels() // its Error method reports write errors
	_ = writer.Write(strings.Split(CSVHeader, ","))
	for _, h := range c.Hours() {
		directory, start := table.Escape(h.Directory), h.Start.String()
		minutes := strconv.FormatFloat(math.Round(h.Recorded.Minutes()*1e6)/1e6, 'f', -1, 64)
		for _, label := range labels {
			_ = writer.Write([]string{
				directory, start, table.Escape(label), strconv.Itoa(h.EventCounts[label]),
				minutes,
			})
		}
	}
	writer.Flush()
	return writer.Error()
}
