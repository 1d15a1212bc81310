package listen

import (
	"cmp"
	"maps"
	"math"
	"slices"
)

// Controls say which events are reported. Each maps a label to its value, and "" to that of all other labels.
type Controls struct {
	// HoldSeconds is the longest gap within one event. Its end is reported that much later.
	HoldSeconds map[string]float64
	// MinSeconds is the shortest event to report. Its start is reported once it has lasted so long.
	MinSeconds map[string]float64
	// MinLevels are the lowest levels to report, in dBFS.
	MinLevels map[string]float64
}

func (c Controls) listLabels() (labels []string) {
	for _, values := range []map[string]float64{c.HoldSeconds, c.MinSeconds, c.MinLevels} {
		labels = append(labels, slices.Sorted(maps.Keys(values))...)
	}
	return slices.DeleteFunc(labels, func(label string) bool { return label == "" })
}

func getControl(values map[string]float64, label string, fallback float64) float64 {
	for _, key := range []string{label, ""} {
		if value, ok := values[key]; ok {
			return value
		}
	}
	return fallback
}

// An origin is a source of events. Each has its own clock, since the detector may lag.
type origin int

const (
	fromModel origin = iota
	fromListener
)

// latencySeconds is about how long it takes to learn that a sound has begun or ended.
const latencySeconds = 2

// An alert is one or more events of a label that are reported as one. Its ID is 0 until it is announced.
type alert struct {
	Notification
	origin   origin
	isActive bool // its latest event has not ended

	isClipFinal bool
}

func (a *analysis) listAlerts() []*alert {
	return slices.SortedFunc(maps.Values(a.alerts), func(x, y *alert) int {
		return cmp.Or(cmp.Compare(x.Start, y.Start), cmp.Compare(x.Label, y.Label))
	})
}

// addEvent takes an event that has begun, goes on or has ended.
func (a *analysis) addEvent(o origin, n Notification, isActive bool) {
	open, hold := a.alerts[n.Label], getControl(a.Controls.HoldSeconds, n.Label, 0)
	if open != nil && !open.isActive && n.Start > open.End+hold {
		a.endAlert(open)
	}
	if open = a.alerts[n.Label]; open == nil {
		n.File, n.Time = a.sourceName, a.clock.getTime(n.Start)
		open = &alert{Notification: n, origin: o}
		a.alerts[n.Label] = open
	}
	if n.Start > open.Start { // a further event
		n.Level = max(n.Level, open.Level)
	}
	if n.Diagnosis != nil && n.Causes != nil && (open.Diagnosis == nil || n.Novelty >= open.Novelty) {
		open.Diagnosis = n.Diagnosis
	}
	open.End, open.Level, open.Low, open.High = max(open.End, n.End), n.Level, n.Low, n.High
	open.Probability, open.Score, open.isActive = max(open.Probability, n.Probability), max(open.Score, n.Score),
		isActive
	a.announceIfDue(open)
	if !isActive && hold == 0 && n.Score == 0 { // a match waits for the overlapping ones of a periodic sound
		a.endAlert(open)
	}
}

// advanceAlerts takes the time that an origin has reached.
func (a *analysis) advanceAlerts(o origin, seconds float64) {
	if len(a.alerts) == 0 {
		return
	}
	for _, open := range a.listAlerts() {
		if open.origin != o {
			continue
		}
		if !open.isActive && seconds > open.End+getControl(a.Controls.HoldSeconds, open.Label, 0)+a.getLatency(open) {
			a.endAlert(open)
		}
		if seconds > open.Start+maxClipSeconds && open.ID != 0 && !open.isClipFinal {
			a.saveClip(open, true)
		}
	}
}

// getLatency returns how long after its start an alert's next event may be reported.
func (a *analysis) getLatency(open *alert) float64 {
	for _, r := range a.References {
		if r.Name == open.Label && getControl(a.Controls.HoldSeconds, open.Label, 0) > 0 {
			return latencySeconds + float64(len(r.Samples))/float64(r.Rate)
		}
	}
	return latencySeconds
}

func (a *analysis) announceIfDue(open *alert) {
	isLongEnough := open.End-open.Start >= getControl(a.Controls.MinSeconds, open.Label, 0)
	if open.ID != 0 || !isLongEnough || open.Level < getControl(a.Controls.MinLevels, open.Label, math.Inf(-1)) {
		return
	}
	a.lastID++
	open.ID = a.lastID
	a.saveClip(open, false)
	a.notify(Start, open.Notification)
}

func (a *analysis) endAlert(open *alert) {
	delete(a.alerts, open.Label)
	if open.ID != 0 {
		a.saveClip(open, true)
		a.notify(End, open.Notification)
	}
}

func (a *analysis) notify(state string, n Notification) {
	round := func(x, scale float64) float64 { return math.Round(x*scale) / scale }
	n.State, n.Start, n.End, n.Level = state, round(n.Start, 1e6), round(n.End, 1e6), round(n.Level, 10)
	if a.notifyErr == nil {
		a.notifyErr = a.Notify(n)
	}
}
