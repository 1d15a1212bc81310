package novelty

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot/events"
	"github.com/earshot-audio/earshot/internal/sliding"
)

// A Model scores streams. It is immutable and safe for concurrent use.
type Model struct {
	*Parameters
	*Analyzer
}

// A comparedWindow is a window, or the mean of several, and its difference from normal.
type comparedWindow struct {
	Window
	residual []float32
}

func (m Model) compareWindow(w Window) comparedWindow {
	residual := m.computeResidual(w.vector, nil)
	if m.isPartial(w) { // these statistics depend on the duration
		for _, f := range []family{lines, modulation, impulsiveness, rhythm} {
			clear(f.of(residual))
		}
	}
	return comparedWindow{w, residual}
}

// scoreWindows returns the calibrated scores of the mean of consecutive windows.
func (m Model) scoreWindows(windows ...comparedWindow) scores {
	residuals := make([][]float32, len(windows))
	for i, w := range windows {
		residuals[i] = w.residual
	}
	return m.calibrate(m.scoreSpan(residuals, (windows[len(windows)-1].End-windows[0].Start)/m.SpanSeconds()))
}

func (m Model) computeNovelty(windows ...comparedWindow) float64 {
	return m.scoreWindows(windows...).combine() / m.Threshold
}

// slide appends a window, and keeps the last span's.
func slide(windows []comparedWindow, w comparedWindow) []comparedWindow {
	return append(windows[max(0, len(windows)+1-spanWindows):], w)
}

// An interval accumulates windows, in constant memory.
type interval struct {
	mean   comparedWindow
	count  int
	energy float64 // the sum of the windows' mean squares
}

func (v *interval) add(w comparedWindow) {
	v.count++
	v.energy += math.Pow(10, w.Level()/10)
	if v.count == 1 {
		v.mean = w
		v.mean.vector, v.mean.residual, v.mean.cepstra.Data = slices.Clone(w.vector), slices.Clone(w.residual),
			slices.Clone(w.cepstra.Data)
	}
	v.mean.End = w.End
	update := func(mean, values []float32) {
		f32.Scale(mean, mean, 1-1/float32(v.count))
		f32.AddScaled(mean, 1/float32(v.count), values)
	}
	update(v.mean.vector, w.vector)
	update(v.mean.residual, w.residual)
	update(v.mean.cepstra.Data, w.cepstra.Data)
}

// A Finding is the diagnosis of an interval of a stream.
type Finding struct {
	events.Diagnosis
	Start, End float64 // seconds
	Level      float64 // RMS, in dBFS
}

// summarize returns a finding without causes.
func (v *interval) summarize(novelty float64) Finding {
	return Finding{
		Novelty: novelty, Start: v.mean.Start, End: v.mean.End,
		Level: 10 * math.Log10(v.energy/float64(v.count)),
	}
}

func (m Model) explain(v interval, novelty float64) Finding {
	f := v.summarize(novelty)
	f.Causes = m.findCauses(v.mean)
	f.Spectrum, f.Modulation = m.computeProfiles(v.mean, f.Causes)
	return f
}

// Diagnose returns the mean novelty of a span that slides over the rest of a stream and, from 1 up, its causes.
func (m Model) Diagnose(ctx context.Context, source sliding.Reader) (events.Diagnosis, error) {
	var whole interval
	var span []comparedWindow
	sum := 0.0
	err := m.EachWindow(ctx, source, func(w Window) error {
		span = slide(span, m.compareWindow(w))
		whole.add(span[len(span)-1])
		if len(span) == spanWindows {
			sum += m.computeNovelty(span...)
		}
		return nil
	})
	novelty := sum / float64(whole.count-spanWindows+1)
	switch {
	case err != nil:
		return events.Diagnosis{}, err
	case whole.count == 0:
		const format = "the recording is too short to compare; it needs %.2g s"
		return events.Diagnosis{}, fmt.Errorf(format, frameSeconds/m.settings.TimeScale())
	case whole.count < spanWindows:
		novelty = m.computeNovelty(span...)
	}
	if novelty < 1 {
		return events.Diagnosis{Novelty: novelty}, nil
	}
	return m.explain(whole, novelty).Diagnosis, nil
}
