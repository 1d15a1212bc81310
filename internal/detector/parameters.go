package detector

import (
	"errors"
	"fmt"

	"github.com/earshot-audio/earshot/features"
	"github.com/earshot-audio/earshot/learn"
)

// Parameters are what a trained detector has besides its long-window classifier.
// Their keys and their order are part of the model file's format.
type Parameters struct {
	StepFrames int          `json:"step"`
	Scorer     learn.Stored `json:"scorer"`         // a [learn.Scorer] of foreground vectors
	Calibrator learn.Stored `json:"judge,omitzero"` // of [CalibratorInputs]: class 1 is "present". It may be unset.
	Thresholds []float64    `json:"thresholds"`
	// StationaryThresholds are, by class, the long-window scores whose probability
	// is ½. A class that is never stationary has 0.
	StationaryThresholds []float64 `json:"steady"`
	// InitialThreshold replaces lower ones, and zeros, until a stream's first long window is full.
	// It is 0.55 unless set.
	InitialThreshold float64 `json:"initial_threshold,omitzero"`
}

// New returns the detector of some parameters, which it validates.
func New(p *Parameters, classifier learn.Classifier, classCount int, s features.Settings) (*Detector, error) {
	scorer, isScorer := p.Scorer.Classifier.(learn.Scorer)
	longScorer, isLongScorer := classifier.(learn.Scorer)
	switch {
	case !isScorer || !isLongScorer:
		return nil, fmt.Errorf("detector: expected two learn.Scorers, not %T and %T", p.Scorer.Classifier, classifier)
	case p.StepFrames < blockFrames || p.StepFrames > maxStepFrames || p.StepFrames%blockFrames != 0:
		return nil, fmt.Errorf("detector: StepFrames is %d, expected a multiple of %d up to %d",
			p.StepFrames, blockFrames, maxStepFrames)
	case classCount < 2 || len(p.Thresholds) != classCount || len(p.StationaryThresholds) != classCount:
		return nil, fmt.Errorf("detector: len(Thresholds) is %d and len(StationaryThresholds) is %d, expected %d",
			len(p.Thresholds), len(p.StationaryThresholds), max(2, classCount))
	}
	err := errors.Join(
		scorer.Validate(foregroundSize(), classCount),
		longScorer.Validate(features.SpectrogramSize(), classCount))
	if p.Calibrator.Classifier != nil {
		err = errors.Join(err, p.Calibrator.Validate(CalibratorInputSize, 2))
	}
	if err != nil {
		return nil, err
	}
	analyzer := NewAnalyzer(Grid{s.Spectrogram(), float64(s.Rate), p.StepFrames})
	return &Detector{analyzer, &foregroundStage{p, scorer}, newStationaryStage(longScorer, p)}, nil
}
