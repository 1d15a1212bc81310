// Package events reads, writes and compares lists of time-stamped sounds.
//
// It reads Audacity labels, Raven selection tables, DCASE event lists and
// earshot's CSV and JSON, and detects the format from the content. [Compare] gives the
// segment-based and event-based scores of Mesaros, Heittola and Virtanen,
// "Metrics for polyphonic sound event detection", 2016, as sed_eval computes them.
package events

import (
	"fmt"

	"github.com/earshot-audio/earshot/audio"
)

// An Event is an interval of a recording in which a sound occurs.
type Event struct {
	File  string  `json:"file,omitempty"` // empty if the list does not name the recording
	Start float64 `json:"start"`          // seconds from the start of the recording
	End   float64 `json:"end"`            // at least Start
	Label string  `json:"label"`

	// The remaining fields are zero if unknown.
	Probability float64     `json:"probability,omitzero"`
	Level       float64     `json:"level_dbfs,omitzero"`
	Time        audio.Clock `json:"time,omitzero"` // at Start
	Low         float64     `json:"low_hz,omitzero"`
	High        float64     `json:"high_hz,omitzero"`

	// Diagnosis is nil unless the event is from a model of normal sound.
	*Diagnosis
}

// maxSeconds, about three centuries, keeps segment counts from overflowing.
const maxSeconds = 1e10

func (e Event) validate() error {
	switch {
	case e.End < e.Start:
		return fmt.Errorf("end is %v, expected at least start (%v)", e.End, e.Start)
	case e.Start >= 0 && e.End <= maxSeconds: // false for NaN
		return nil
	}
	return fmt.Errorf("start is %v and end is %v, expected seconds from 0 to %g", e.Start, e.End, maxSeconds)
}
