// Package activity summarises when recordings were made, and counts their events by site and time.
package activity

import (
	"cmp"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/events"
)

// A Recording is what a survey keeps of a recording.
type Recording struct {
	Path    string
	Start   audio.Clock // or zero
	Seconds float64     // of real time
	Events  []Event
}

// An Event is in seconds of real time from the start of its recording.
type Event struct {
	Label      string
	Start, End float64
}

// NewRecording takes the seconds of the file that were searched for the events. Unless
// zone is nil, it is that of a clock that states none, and any other clock is converted to it.
func NewRecording(path string, info audio.Info, seconds float64, found []events.Event, zone *time.Location) Recording {
	expansion := cmp.Or(info.TimeExpansion, 1)
	r := Recording{Path: path, Start: info.Recorded.InZone(zone), Seconds: max(0, seconds) / expansion}
	if zone != nil && r.HasClock() {
		r.Start.Time = r.Start.Time.In(zone)
	}
	r.Events = make([]Event, len(found))
	for i, e := range found {
		r.Events[i] = Event{e.Label, e.Start / expansion, e.End / expansion}
	}
	return r
}

// HasClock reports whether the recording's start is known.
func (r Recording) HasClock() bool { return !r.Start.IsZero() }

// TimeAt returns the time at an offset, rounded as [audio.Info.ClockAt] does.
func (r Recording) TimeAt(seconds float64) time.Time {
	return r.Start.Time.Add(time.Duration(seconds * float64(time.Second)).Round(time.Microsecond))
}

// Directory returns that of the recording's path or URL.
func (r Recording) Directory() string {
	if directory, _, _ := strings.CutLast(r.Path, "/"); strings.Contains(directory, "://") {
		return directory
	}
	return filepath.Dir(r.Path)
}

var dayDirectoryPattern = regexp.MustCompile(`(^|[/\\])(19|20)\d\d[-_/\\]?[01]\d[-_/\\]?[0-3]\d$`)

// Site returns a directory, or its parent if it is named after a day, as some recorders' are.
func Site(directory string) string {
	return cmp.Or(dayDirectoryPattern.ReplaceAllString(directory, ""), ".")
}

// listWallIntervals returns the recording's span on its clock's face: two intervals if summer time starts or
// ends in it.
func (r Recording) listWallIntervals() (intervals []interval) {
	for t, end := r.Start.Time, r.TimeAt(r.Seconds); ; {
		start := toWallSeconds(t)
		_, change := t.ZoneBounds()
		if change.IsZero() || !change.After(t) || !change.Before(end) {
			return append(intervals, interval{start, start + end.Sub(t).Seconds()})
		}
		intervals = append(intervals, interval{start, start + change.Sub(t).Seconds()})
		t = change
	}
}

// SortByCount returns the labels, the most frequent first.
func SortByCount(counts map[string]int) []string {
	return slices.SortedFunc(maps.Keys(counts), func(a, b string) int {
		return cmp.Or(counts[b]-counts[a], cmp.Compare(a, b))
	})
}

// toWallSeconds returns what a clock in t's zone shows, counted from 1970.
func toWallSeconds(t time.Time) float64 {
	_, offset := t.Zone()
	return float64(t.UnixMicro())/1e6 + float64(offset)
}
