package detector

import (
	"math"
	"sync"
)

// An Event is an interval of a stream in which a class is present.
type Event struct {
	Class       int
	Start, End  float64 // seconds
	Probability float64 // the highest that it reached
	Level       float64 // RMS, in dBFS
	Low, High   float64 // its frequency bounds in Hz, or 0
}

// An Observer receives a detector's output. An error from it ends the detection.
type Observer struct {
	// Begun gets the start of an event, and Ended all of it. A class has one event at a time.
	// Extended gets it so far, whenever it goes on.
	Begun, Extended, Ended func(Event) error
	// Progress gets each step's end, in seconds, and its level in dBFS.
	Progress func(seconds, level float64)
}

// Synchronized returns an observer that several goroutines may call.
func (o Observer) Synchronized() Observer {
	var mu sync.Mutex
	synchronize := func(use func(Event) error) func(Event) error {
		return func(e Event) error {
			mu.Lock()
			defer mu.Unlock()
			return use(e)
		}
	}
	return Observer{synchronize(o.Begun), synchronize(o.Extended), synchronize(o.Ended), func(seconds, level float64) {
		mu.Lock()
		defer mu.Unlock()
		o.Progress(seconds, level)
	}}
}

// An activation is a stage's estimate that a class is present in some steps.
type activation struct {
	class, firstStep, lastStep int
	probability                float64
	isForeground               bool // its bounds are refined to the frames above the floor
	hangoverSteps              int  // how long the event stays open without another activation
}

// A tracker joins activations into events.
type tracker struct {
	Observer
	grid         Grid
	timeline     *Timeline
	historySteps int     // that the timeline is sure to hold
	tracks       []track // by class
}

// A track is a class's most recent event.
type track struct {
	Event
	isOpen             bool
	isForeground       bool // of its first activation
	startStep, endStep int
	expiry             int // the step at which it closes, unless it is activated again
	energy             float64
	sampleCount        int
}

// hysteresis is the fraction of its threshold at which an open event continues.
const hysteresis = 0.8

// activate opens or extends an event, if the activation reaches the threshold.
func (t *tracker) activate(a activation, threshold float64, now int) error {
	k := &t.tracks[a.class]
	opens := !k.isOpen
	if !opens {
		threshold *= hysteresis
	}
	if a.probability < threshold || opens && a.lastStep < k.endStep {
		return nil
	}
	if opens {
		start := max(a.firstStep, k.endStep)
		*k = track{Class: a.class, isOpen: true, isForeground: a.isForeground, startStep: start, endStep: start}
		k.Start = t.grid.seconds(start, 0)
		if a.isForeground {
			k.Start = t.grid.seconds(start, t.timeline.At(start).startFrame*t.grid.Mel.Hop)
		}
	}
	for k.endStep = max(k.endStep, now-t.historySteps); k.endStep <= a.lastStep; k.endStep++ {
		k.energy += t.timeline.At(k.endStep).energy
		k.sampleCount += t.timeline.At(k.endStep).length
	}
	last := t.timeline.At(a.lastStep)
	endSample := last.length
	if a.isForeground {
		endSample = min(endSample, last.endFrame*t.grid.Mel.Hop+t.grid.overlapSamples())
	}
	k.End = max(k.End, t.grid.seconds(a.lastStep, endSample))
	k.expiry = max(k.expiry, now+a.hangoverSteps)
	k.Probability = max(k.Probability, a.probability)
	k.Level = LevelDBFS(k.energy, k.sampleCount)
	if opens {
		return t.Begun(k.Event)
	}
	return t.Extended(k.Event)
}

// isTransient reports whether a foreground event is too short for the floor to have
// absorbed it. That happens sooner early in a stream, when the floor has less history.
func (k *track) isTransient() bool {
	const margin = 0.6 // a fluctuating sound is absorbed sooner than a constant one
	absorptionSteps := min(float64(k.startStep)/floorQuantile, floorSteps) * (1 - floorQuantile)
	return k.isForeground && float64(k.endStep-k.startStep) < margin*absorptionSteps
}

func (k *track) isTransientAfter(step int) bool { return k.isTransient() && k.endStep > step }

// closeExpired ends the events whose hangover has passed by step now.
func (t *tracker) closeExpired(now int) error {
	for class := range t.tracks {
		if k := &t.tracks[class]; k.isOpen && k.expiry <= now {
			k.isOpen = false
			if err := t.Ended(k.Event); err != nil {
				return err
			}
		}
	}
	return nil
}

// LevelDBFS returns the RMS level of samples whose squares sum to energy.
func LevelDBFS(energy float64, sampleCount int) float64 {
	const minPower = 1e-12 // so that digital silence has a finite level
	return 10 * math.Log10(max(minPower, energy/float64(max(1, sampleCount))))
}
