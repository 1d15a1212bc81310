// Package listen runs a detector and exact matching on live audio, and reports each event when it starts and
// when it ends.
package listen

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/earshot-audio/earshot"
	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/events"
	"github.com/earshot-audio/earshot/match"
)

// The values of a [Notification]'s State.
const (
	Start = "start"
	End   = "end"
)

// Loud is the label of the events that [Listener.LoudnessThreshold] gives.
const Loud = "loud"

// A Notification reports the start or the end of an event. The event's File is the source's name, its Start and End
// are seconds since the first audio, gaps included, and its Time is the clock time of its start.
// At the start, its End, Probability and Level are provisional.
type Notification struct {
	State string `json:"state"`
	ID    int    `json:"id"` // counts from 1, and is the same for an event's start and end
	events.Event
	Score float64 `json:"score,omitzero"` // of a match
	Clip  string  `json:"clip,omitzero"`  // the path of its audio
}

// A Listener reports the events of one source. Set its fields, and then call either [Listener.Stream] or
// [Listener.Live], once. The callbacks are never called concurrently, and detection waits for them to return.
type Listener struct {
	// Model, References and LoudnessThreshold are each optional.
	Model *earshot.Model
	// References are exact sounds, whose events have their Name as the label.
	References []match.Reference
	// LoudnessThreshold, in dBFS, is the level of an eighth of a second at which any sound is [Loud].
	LoudnessThreshold *float64
	// Options select the model's classes. They may also name the other labels; a reference's threshold is a
	// match score. Their callbacks are ignored.
	Options earshot.DetectOptions
	// Controls say which events are reported.
	Controls Controls
	// Clips, if not nil, receives the audio of each event. ClipPrefix begins the files' names.
	Clips      *ClipStore
	ClipPrefix string
	// StallTimeout is the time without audio after which the source is unavailable; 10 s unless set.
	StallTimeout time.Duration

	// Notify is required. An error from it stops the listener, which returns it. The other callbacks may be nil.
	Notify    func(Notification) error
	Level     func(dBFS float64)   // receives the level eight times per second of audio, unless paused
	Novelty   func(float64)        // receives that of a model of normal sound, every 2 s
	Available func(bool)           // receives true when audio starts and false on a stall or failure
	Muted     func(bool)           // receives true after 10 s of constant samples, and false when they end
	Log       func(message string) // receives warnings, failures and the length of each gap

	isPaused atomic.Bool
	model    atomic.Pointer[earshot.Model] // that replaces Model
	matcher  *match.Matcher

	mu           sync.Mutex // guards the rest, and the callbacks
	sourceName   string
	isAvailable  bool
	outageReason string // the last one logged; empty while audio is available
	clock        clock
	mutedSeconds float64
	lastID       int
	notifyErr    error
}

// SetPaused stops or resumes detection and recording. Audio is discarded meanwhile. It is safe for concurrent use.
func (l *Listener) SetPaused(isPaused bool) { l.isPaused.Store(isPaused) }

// ReplaceModel makes a running listener use another model, which ends the open events. It is safe for concurrent use.
func (l *Listener) ReplaceModel(m *earshot.Model) error {
	_, err := l.listLabels(m)
	if err == nil {
		l.model.Store(m)
	}
	return err
}

func (l *Listener) getModel() *earshot.Model { return cmp.Or(l.model.Load(), l.Model) }

// AudioOptions returns those that a stream for [Listener.Stream] must be opened with.
func (l *Listener) AudioOptions() audio.Options {
	if l.Model == nil {
		return audio.Options{Rate: 16000}
	}
	return l.Model.Extractor().AudioOptions()
}

// Labels validates the settings, and returns the labels that events can have.
func (l *Listener) Labels() ([]string, error) { return l.listLabels(l.getModel()) }

// listOwnLabels returns those that are not the model's.
func (l *Listener) listOwnLabels() (labels []string) {
	for _, r := range l.References {
		labels = append(labels, r.Name)
	}
	if l.LoudnessThreshold != nil {
		labels = append(labels, Loud)
	}
	return slices.Compact(slices.Sorted(slices.Values(labels)))
}

// selectModelOptions returns the options without the other labels, and whether they leave the model any class.
func (l *Listener) selectModelOptions() (o earshot.DetectOptions, isNeeded bool) {
	o, own := l.Options, l.listOwnLabels()
	o.Classes = slices.DeleteFunc(slices.Clone(o.Classes),
		func(class string) bool { return slices.Contains(own, class) })
	o.Thresholds = maps.Clone(o.Thresholds)
	maps.DeleteFunc(o.Thresholds, func(class string, _ float64) bool { return slices.Contains(own, class) })
	return o, len(o.Classes) > 0 || len(l.Options.Classes) == 0
}

// A LabelError is a setting that names a label wrongly.
type LabelError struct{ Label, Problem string }

func (e *LabelError) Error() string { return fmt.Sprintf("%q %s", e.Label, e.Problem) }

func (l *Listener) listLabels(m *earshot.Model) ([]string, error) {
	own := l.listOwnLabels()
	o, isNeeded := l.selectModelOptions()
	var known []string
	if m != nil {
		known, _ = m.ReportedClasses(earshot.DetectOptions{}) // which are valid
	}
	for _, label := range slices.Concat(o.Classes, slices.Sorted(maps.Keys(o.Thresholds)), l.Controls.listLabels()) {
		if !slices.Contains(known, label) && !slices.Contains(own, label) {
			return nil, &LabelError{
				label,
				fmt.Sprintf("is no class or reference; there are %v", slices.Concat(own, known)),
			}
		}
	}
	for _, r := range l.References {
		if score := l.getMinScore(r.Name); !(score >= match.MinThreshold) {
			return nil, &LabelError{
				r.Name,
				fmt.Sprintf("is a reference, so its threshold is a score of %d or more", match.MinThreshold),
			}
		}
	}
	if m == nil || !isNeeded {
		if len(own) == 0 {
			return nil, errors.New("there is no model, reference or loudness threshold to listen for")
		}
		return own, nil
	}
	classes, err := m.ReportedClasses(o)
	if i := slices.IndexFunc(own, func(label string) bool { return slices.Contains(classes, label) }); i >= 0 {
		return nil, &LabelError{own[i], "is also a class of the model; rename the reference, or select other classes"}
	}
	return slices.Concat(classes, own), err
}

func (l *Listener) getMinScore(label string) float64 {
	return cmp.Or(l.Options.Thresholds[label], match.DefaultThreshold)
}

// prepare validates the settings, and fills in the defaults.
func (l *Listener) prepare(sourceName string) (err error) {
	const defaultStallTimeout = 10 * time.Second
	l.sourceName, l.StallTimeout = sourceName, cmp.Or(l.StallTimeout, defaultStallTimeout)
	if _, err := l.Labels(); err != nil || len(l.References) == 0 {
		return err
	}
	threshold := float64(match.DefaultThreshold)
	for _, r := range l.References {
		threshold = min(threshold, l.getMinScore(r.Name))
	}
	if l.matcher, err = match.New(l.References, threshold); err != nil {
		return err
	}
	for _, w := range l.matcher.Warnings(l.AudioOptions().Rate) {
		l.logf("%s", w.Message)
	}
	return nil
}

func (l *Listener) logf(format string, args ...any) {
	if l.Log != nil {
		l.Log(l.sourceName + ": " + fmt.Sprintf(format, args...))
	}
}

func callIfSet[T any](callback func(T), value T) {
	if callback != nil {
		callback(value)
	}
}
