package novelty

import (
	"cmp"
	"context"
	"slices"

	"github.com/earshot-audio/earshot/internal/sliding"
)

// An Observer receives the output of [Model.Detect]. An error from it ends the detection.
type Observer struct {
	// Begun and Ended get an event, with the highest novelty that it has reached.
	// Extended gets it so far, whenever it goes on.
	Begun, Extended, Ended func(Finding) error
	// Progress gets each window's end, and the novelty of the span that ends there.
	Progress func(seconds, novelty float64)
}

// Detect finds the intervals in which the novelty of a sliding span reaches threshold.
// If reading fails, an open one ends there.
func (m Model) Detect(ctx context.Context, source sliding.Reader, threshold float64, o Observer) error {
	t := tracker{Model: m, Observer: o, threshold: threshold}
	var observerErr error
	err := m.EachWindow(ctx, source, func(w Window) error {
		t.span = slide(t.span, m.compareWindow(w))
		novelty := m.computeNovelty(t.span...)
		o.Progress(w.End, novelty)
		if len(t.span) == spanWindows {
			observerErr = t.decideSpan(novelty)
		}
		return observerErr
	})
	if len(t.span) > 0 && len(t.span) < spanWindows { // the stream is shorter than a span
		observerErr = t.decideSpan(m.computeNovelty(t.span...))
	}
	if observerErr == nil {
		observerErr = t.endEvent()
	}
	return cmp.Or(observerErr, err)
}

// A tracker joins abnormal windows into events.
type tracker struct {
	Model
	Observer
	threshold   float64
	span        []comparedWindow
	event       interval // the open one
	maxNovelty  float64  // of that
	spanCount   int      // that it has lasted
	assignedEnd float64  // of the last window in any event
}

// decideSpan bounds an event by the span's most novel windows, since a span smears a sudden change.
func (t *tracker) decideSpan(novelty float64) error {
	const hysteresis, minFraction = 0.8, 0.5
	wasOpen := t.event.count > 0
	if novelty < hysteresis*t.threshold || !wasOpen && novelty < t.threshold {
		return t.endEvent()
	}
	novelties := make([]float64, len(t.span))
	for i, w := range t.span {
		novelties[i] = t.computeNovelty(w)
	}
	for i, w := range t.span {
		if w.End > t.assignedEnd && novelties[i] >= minFraction*slices.Max(novelties) {
			w.Start = max(w.Start, t.assignedEnd)
			t.event.add(w)
			t.assignedEnd = w.End
		}
	}
	if t.event.count == 0 {
		return nil
	}
	t.maxNovelty = max(t.maxNovelty, novelty)
	if t.spanCount++; t.spanCount > announcementSpans {
		return t.Extended(t.event.summarize(t.maxNovelty))
	} else if t.spanCount < announcementSpans {
		return nil
	}
	return t.Begun(t.explain(t.event, t.maxNovelty))
}

// An event is announced in its third span. Until then its windows straddle the change, whose causes they would mistake.
const announcementSpans = 3

func (t *tracker) endEvent() error {
	if t.event.count == 0 {
		return nil
	}
	finding := t.explain(t.event, t.maxNovelty)
	if t.spanCount < announcementSpans {
		if err := t.Begun(finding); err != nil {
			return err
		}
	}
	t.event, t.maxNovelty, t.spanCount = interval{}, 0, 0
	return t.Ended(finding)
}
