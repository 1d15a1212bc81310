package training

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/earshot-audio/earshot/internal/detector"
	"github.com/earshot-audio/earshot/internal/num/quantile"
	"github.com/earshot-audio/earshot/learn"
)

// A Base is a trained detector to extend.
type Base struct {
	Parameters   *detector.Parameters
	Classifier   learn.Classifier // of long windows
	ClassIndices []int            // of its classes, in [Config.Classes]
}

// extensionRows are as many as [learn.RidgeModel.Extend] uses. Twice as many gain nothing.
const extensionRows = 2048

// extendBase fits the base's scorers to the examples, and keeps its calibrator and thresholds.
func (t *trainer) extendBase(ctx context.Context, examples []example, result *Result) error {
	base := t.Base
	scorer, isExtender := base.Parameters.Scorer.Classifier.(learn.Extender)
	longScorer, isLongExtender := base.Classifier.(learn.Extender)
	if !isExtender || !isLongExtender {
		return errors.New("the base model's learner cannot be extended")
	}
	foreground, err := t.measureForeground(ctx, examples)
	if err != nil {
		return err
	}
	long, err := t.measureLong(ctx, examples)
	if err != nil {
		return err
	}
	result.WindowCount = len(foreground.Rows)
	p := *base.Parameters
	p.Thresholds, p.StationaryThresholds = fixedThresholds(result.SourceCounts), make([]float64, len(t.Classes))
	for class, fraction := range t.stationaryFractions(examples) {
		if fraction >= minStationaryFraction && class != t.background {
			p.StationaryThresholds[class] = 0.5
		}
		if p.Calibrator.Classifier != nil {
			p.Thresholds[class] = quantile.Of(slices.Clone(base.Parameters.Thresholds), 0.5)
		}
	}
	for class, index := range base.ClassIndices {
		p.Thresholds[index] = base.Parameters.Thresholds[class]
		p.StationaryThresholds[index] = base.Parameters.StationaryThresholds[class]
	}
	t.Progress("learning", 0, 2)
	p.Scorer.Classifier = scorer.Extend(foreground, base.ClassIndices)
	t.Progress("learning", 1, 2)
	result.Parameters, result.Classifier = p, longScorer.Extend(long, base.ClassIndices)
	t.Progress("learning", 2, 2)
	return context.Cause(ctx)
}

// keepBaseScores marks the base's targets as unchanged, for a sound that may well be of one of its classes.
func (t *trainer) keepBaseScores(targets []float32) {
	for _, class := range t.Base.ClassIndices {
		targets[class] = float32(math.NaN())
	}
}
