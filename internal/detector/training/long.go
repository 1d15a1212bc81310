package training

import (
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/earshot-audio/earshot/features"
	"github.com/earshot-audio/earshot/internal/detector"
	"github.com/earshot-audio/earshot/internal/everyday"
	"github.com/earshot-audio/earshot/learn"
)

// initialThreshold is [detector.Parameters.InitialThreshold] for a classifier that knows everyday sounds.
const initialThreshold = 0.38

// minStationaryFraction of a class's clips must be stationary for the long-window stage to detect it.
const minStationaryFraction = 0.25

// measureLong measures a long window of each example, and of scenes made from it.
func (t *trainer) measureLong(ctx context.Context, examples []example) (learn.Data, error) {
	const stepsPerRow = 5 // a long window covers as much audio as five foreground windows
	budget := t.rowBudget(len(examples)) / stepsPerRow
	return t.buildRows(ctx, "learning", examples, longStream, func(b *rowBuilder) {
		e := b.example
		for i := range max(1, b.random.Round(e.rowFraction*budget)) {
			s := e.mixer.newUnmixedScene(e.clip)
			if i > 0 {
				s = e.mixer.newScene(b.random, e.clip, 1, clean)
			}
			start := s.startStep + b.random.IntN(max(1, s.endStep-s.startStep-detector.LongWindowSteps))
			end := min(s.endStep, start+detector.LongWindowSteps+1)
			power := s.power[start*t.StepFrames*bands : min(len(s.power), end*t.StepFrames*bands)]
			b.addLabelled(b.MeasureLong(power), s, start, end, e.group)
		}
	})
}

// fitLong returns the classifier of long windows, and [detector.Parameters.StationaryThresholds].
func (t *trainer) fitLong(ctx context.Context, examples []example) (learn.Classifier, []float64, error) {
	const maxLandmarks = 2048
	data, err := t.measureLong(ctx, examples)
	if err != nil {
		return nil, nil, err
	}
	windows := t.Everyday.Windows(math.MaxInt)
	for i, row := range windows.Rows {
		windows.Rows[i] = everyday.SpectrogramPart(row)
	}
	t.addEveryday(&data, windows, func(source int) int { return math.MinInt32 + source })
	data.ColumnWeights = features.ColumnWeights(features.SpectrogramFamilies())
	landmarks := min(maxLandmarks, len(data.Rows)/2)
	ridge := learn.Ridge{
		Tolerance: 3, Gamma: 1.5, Dimensions: t.dimensions * 3 / 4, Landmarks: landmarks, Subspace: t.subspaceSize(),
	}
	classifier, heldOut, err := ridge.FitScores(ctx, data, t.Seed)
	if err != nil {
		return nil, nil, err
	}

	trials := make([][]trial, len(t.Classes))
	for _, h := range heldOut {
		for class, score := range h.Scores {
			if class != t.background {
				trials[class] = append(trials[class], trial{score, data.Targets[h.Row][class] > 0})
			}
		}
	}
	// The threshold of all classes together is the prior of each one's.
	search := thresholdSearch{prior: 0.4, low: 0.2, high: 0.7}
	search.prior = search.fit(slices.Concat(trials...))
	thresholds := make([]float64, len(t.Classes))
	for class, fraction := range t.stationaryFractions(examples) {
		if class != t.background && fraction >= minStationaryFraction {
			thresholds[class] = search.fit(trials[class])
		}
	}
	return classifier, thresholds, nil
}

// stationaryFractions returns the fraction of each class's clips that are stationary and mostly labelled.
func (t *trainer) stationaryFractions(examples []example) []float64 {
	fractions, counts := make([]float64, len(t.Classes)), make([]float64, len(t.Classes))
	for _, e := range examples {
		counts[e.class]++
		if e.isStationary && len(e.segments) > 0 && 2*(e.segments[0].end-e.segments[0].start) > e.frameCount() {
			fractions[e.class]++
		}
	}
	floats.Div(fractions, counts)
	return fractions
}
