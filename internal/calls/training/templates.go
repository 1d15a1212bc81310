package training

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot/internal/calls"
	"github.com/earshot-audio/earshot/internal/num/kernel"
	"github.com/earshot-audio/earshot/internal/num/quantile"
	"github.com/earshot-audio/earshot/internal/parallel"
	"github.com/earshot-audio/earshot/internal/sampling"
)

// People seldom label every call. Before the network is trained, the labelled calls serve
// as templates: a close match is labelled too, and a fair one is not learned as background.

// matchThresholds are the lowest correlations of each kind of match.
type matchThresholds struct {
	close, fair float32
	inBout      float32 // of a close match near a label, where a sound is likely to come from the same caller
}

// A match is a peak of a template's normalised cross-correlation with the spectrogram.
type match struct {
	label
	correlation float32
	isClose     bool
}

func (s *spectrogram) labelByTemplates(ctx context.Context, progress func(stage string, done, total int)) error {
	var matches []match
	for class := range s.classCount {
		progress("matching", class, s.classCount)
		found, err := s.findMatches(ctx, s.newTemplates(class))
		if err != nil {
			return err
		}
		matches = append(matches, found...)
	}
	slices.SortStableFunc(matches, func(a, b match) int { return cmp.Compare(b.correlation, a.correlation) })
	occupancy := make([]float32, s.frameCount()) // 1 within a label or a better match
	occupy := func(l label) { f32.Clamp(s.slice(occupancy, l), s.slice(occupancy, l), 1, 1) }
	for _, l := range s.labels {
		occupy(l)
	}
	for _, m := range matches {
		const maxOverlap = 0.2
		if f32.Mean(s.slice(occupancy, m.label)) > maxOverlap {
			continue
		}
		occupy(m.label)
		if m.isClose {
			s.labels = append(s.labels, m.label)
		} else {
			clear(s.slice(s.weights, m.label))
		}
	}
	s.sortLabels()
	return nil
}

// slice returns a label's part of a slice that has a value for each frame. It is never empty.
func (s *spectrogram) slice(values []float32, l label) []float32 {
	start := min(max(0, int(math.Round(l.center-l.duration/2))), s.frameCount()-1)
	return values[start:min(max(start+1, int(math.Round(l.center+l.duration/2))), s.frameCount())]
}

// readLevels writes ln(1 + SNR) of the frames from start on to dst. Those beyond the spectrogram are 0.
func (s *spectrogram) readLevels(dst []float32, start int) {
	clear(dst)
	for frame := max(0, start); frame < min(s.frameCount(), start+len(dst)/bands); frame++ {
		copy(dst[(frame-start)*bands:], s.frame(frame))
	}
	kernel.Log(dst, dst, 1)
}

// templates are a sample of a class's labels. They have one length, a little more than the
// class's median, so that one matrix product serves them all.
type templates struct {
	labels []label
	levels kernel.Matrix // a row for each label, of mean 0 and norm 1
}

func (s *spectrogram) newTemplates(class int) (t templates) {
	const maxCount, marginFrames, maxFrames = 16, 4, 64
	var labels []label
	var durations []float64
	for _, l := range s.labels {
		if l.class == class {
			labels = append(labels, l)
			durations = append(durations, l.duration)
		}
	}
	if len(labels) == 0 {
		return t
	}
	length := min(int(quantile.Of(durations, 0.5))+marginFrames, maxFrames)
	t.labels = sampling.Evenly(labels, maxCount)
	t.levels = kernel.NewMatrix(len(t.labels), length*bands)
	for i, l := range t.labels {
		row := t.levels.Row(i)
		s.readLevels(row, int(l.center)-length/2)
		calls.NormalizeTemplate(row)
	}
	return t
}

// fitThresholds returns higher thresholds the more alike the templates are.
func (t templates) fitThresholds() matchThresholds {
	if len(t.labels) < 2 {
		return matchThresholds{close: 0.8, fair: 0.7, inBout: 0.8}
	}
	const minDistance = 0.05 // for labels that are copies
	distance := max(minDistance, 1-t.measureSimilarity())
	return matchThresholds{
		close: max(0.8, 1-1.5*distance), fair: max(0.7, 1-1.75*distance), inBout: max(0.4, 1-1.25*distance),
	}
}

// measureSimilarity returns the median correlation of a template with its nearest other.
func (t templates) measureSimilarity() float32 {
	nearest := make([]float32, len(t.labels))
	for i := range nearest {
		for j := range nearest {
			if i != j {
				nearest[i] = max(nearest[i], f32.DotProduct(t.levels.Row(i), t.levels.Row(j)))
			}
		}
	}
	return quantile.Of(nearest, 0.5)
}

func (s *spectrogram) findMatches(ctx context.Context, t templates) ([]match, error) {
	const chunkFrames = 2048
	if len(t.labels) == 0 {
		return nil, nil
	}
	thresholds, found := t.fitThresholds(), make([][]match, (s.frameCount()+chunkFrames-1)/chunkFrames)
	err := parallel.TryBlocks(ctx, s.frameCount(), chunkFrames, func(start, end int) {
		correlations, best := s.correlate(t, start-1, end+1)
		for i := 1; i < len(correlations)-1; i++ {
			frame, r := start+i-1, correlations[i]
			isInBout := s.weights[frame] == boutWeight
			m := match{t.labels[best[i]], r, r >= thresholds.close || isInBout && r >= thresholds.inBout}
			if (m.isClose || r >= thresholds.fair) && r > correlations[i-1] && r >= correlations[i+1] {
				m.isUncertain = r < thresholds.close
				m.center += float64(frame) - math.Floor(m.center)
				found[start/chunkFrames] = append(found[start/chunkFrames], m)
			}
		}
	})
	return slices.Concat(found...), err
}

// correlate returns, for each frame of a range, the highest correlation of a template centred there, and its index.
func (s *spectrogram) correlate(t templates, start, end int) (correlations []float32, best []int) {
	length := t.levels.Cols / bands
	levels := make([]float32, (end-start+length-1)*bands)
	s.readLevels(levels, start-length/2)
	return calls.Correlate(levels, t.levels)
}
