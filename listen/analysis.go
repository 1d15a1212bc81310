package listen

import (
	"cmp"
	"context"
	"math"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/earshot-audio/earshot"
	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/events"
	"github.com/earshot-audio/earshot/internal/parallel"
	"github.com/earshot-audio/earshot/internal/sliding"
	"github.com/earshot-audio/earshot/match"
)

// A block is a short part of a stream.
type block struct {
	samples    []float32
	start, end float64 // seconds since the first audio
	level      float64 // dBFS
}

// An analysis finds the events in uninterrupted audio.
type analysis struct {
	*Listener
	rate   int
	offset float64 // of its first sample, in seconds since the first audio

	tracker   *match.Tracker // or nil
	loudEvent *events.Event  // while it lasts

	model       *earshot.Model
	pipe        *sliding.Pipe // to the detector, or nil
	detection   *errgroup.Group
	detectorCtx context.Context //nolint:containedctx // it ends if the detector fails

	// The listener's mutex guards these.
	history []block // without their samples, unless there are clips
	alerts  map[string]*alert
}

func (l *Listener) startAnalysis(ctx context.Context, offset float64, rate int) (_ *analysis, err error) {
	a := &analysis{Listener: l, rate: rate, offset: offset, model: l.getModel(), alerts: map[string]*alert{}}
	if l.matcher != nil {
		if a.tracker, err = l.matcher.NewTracker(rate); err != nil {
			return nil, err
		}
	}
	// The detector ends with its pipe, so that it sees all the audio that was read.
	a.detection, a.detectorCtx = errgroup.WithContext(context.WithoutCancel(ctx))
	if options, isNeeded := l.selectModelOptions(); isNeeded && a.model != nil {
		a.pipe = sliding.NewPipe()
		a.detection.Go(func() error { return parallel.Catch(func() error { return a.runDetector(options) }) })
	}
	return a, nil
}

func (a *analysis) runDetector(o earshot.DetectOptions) error {
	stream, err := audio.FromReader(a.pipe.Read, a.rate, audio.Options{Rate: a.model.Extractor().Settings().Rate})
	if err != nil {
		return err
	}
	defer stream.Close()
	synchronize := func(work func()) error {
		a.mu.Lock()
		defer a.mu.Unlock()
		work()
		return a.notifyErr
	}
	forward := func(isActive bool) func(events.Event) error {
		return func(e events.Event) error {
			return synchronize(func() { a.addEvent(fromModel, Notification{Event: a.shiftEvent(e)}, isActive) })
		}
	}
	o.Begun, o.Extended = forward(true), forward(true)
	o.Progress = func(seconds, _ float64) {
		if !a.model.ScoresNovelty() {
			_ = synchronize(func() { a.advanceAlerts(fromModel, a.offset+seconds) }) // write returns the error
		}
	}
	o.Novelty = func(seconds, novelty float64) {
		_ = synchronize(func() {
			callIfSet(a.Novelty, novelty)
			a.advanceAlerts(fromModel, a.offset+seconds)
		})
	}
	return a.model.Detect(a.detectorCtx, stream, o, forward(false))
}

func (a *analysis) shiftEvent(e events.Event) events.Event {
	e.Start, e.End = a.offset+e.Start, a.offset+e.End
	return e
}

// write returns an error if the analysis cannot go on. Closing it then gives the detector's own.
func (a *analysis) write(b block) error {
	var matches []match.Match
	if a.tracker != nil {
		matches = a.tracker.Write(b.samples)
	}
	a.mu.Lock()
	a.remember(b)
	a.addMatches(matches)
	a.trackLoudness(b)
	a.advanceAlerts(fromListener, b.end)
	err := a.notifyErr
	a.mu.Unlock()
	if a.pipe != nil {
		a.pipe.Write(a.detectorCtx, b.samples)
	}
	return cmp.Or(err, context.Cause(a.detectorCtx))
}

// remember keeps enough for the longest reference, and for a clip while the detector lags behind a fast stream.
func (a *analysis) remember(b block) {
	const maxLagSamples, otherSeconds = 1 << 20, 45
	if a.Clips == nil {
		b.samples = nil
	}
	maxCount := blocksPerSecond * max(match.MaxSeconds+2, otherSeconds+maxLagSamples/a.rate)
	a.history = append(a.history[max(0, len(a.history)-maxCount):], b)
}

// selectBlocks returns those that overlap an interval, as far as they are remembered.
func (a *analysis) selectBlocks(start, end float64) []block {
	return slices.DeleteFunc(slices.Clone(a.history), func(b block) bool { return b.end <= start || b.start >= end })
}

func (a *analysis) addMatches(matches []match.Match) {
	for _, m := range matches {
		if m.Score < a.getMinScore(m.Reference) {
			continue
		}
		e := a.shiftEvent(events.Event{Start: max(0, m.Start), End: max(0, m.End), Label: m.Reference})
		blocks, power := a.selectBlocks(e.Start, e.End), 1e-12
		for _, b := range blocks {
			power += math.Pow(10, b.level/10) / float64(len(blocks))
		}
		e.Level = 10 * math.Log10(power)
		a.addEvent(fromListener, Notification{Event: e, Score: m.Score}, false)
	}
}

func (a *analysis) trackLoudness(b block) {
	if a.LoudnessThreshold != nil && b.level >= *a.LoudnessThreshold {
		a.loudEvent = &events.Event{Start: b.start, End: b.end, Label: Loud, Level: b.level}
		a.addEvent(fromListener, Notification{Event: *a.loudEvent}, true)
	} else if a.loudEvent != nil {
		a.addEvent(fromListener, Notification{Event: *a.loudEvent}, false)
		a.loudEvent = nil
	}
}

// close ends the open events where the audio does.
func (a *analysis) close() error {
	if a.pipe != nil {
		a.pipe.Close(nil)
	}
	err := a.detection.Wait()
	var matches []match.Match
	if a.tracker != nil {
		matches = a.tracker.Flush()
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.addMatches(matches)
	for _, open := range a.listAlerts() {
		a.endAlert(open)
	}
	return cmp.Or(a.notifyErr, err)
}
