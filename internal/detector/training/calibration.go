package training

import (
	"context"
	"math"
	"slices"

	"github.com/earshot-audio/earshot/internal/detector"
	"github.com/earshot-audio/earshot/learn"
)

// minCalibrationClips is the size of dataset from which a fitted calibrator is better than the fixed
// one. Held-out scenes of fewer clips have too few real negatives, so it would accept too much.
const minCalibrationClips = 300

// fixedThresholds returns each class's threshold for [detector.FixedProbability]. The more
// varied a class's examples are, the higher other sounds score for it.
func fixedThresholds(sourceCounts []int) (thresholds []float64) {
	const baseScore, baseCount, slope, minScore, maxScore = 0.375, 5, 0.075, 0.35, 0.5
	for _, count := range sourceCounts {
		score := min(max(baseScore+slope*math.Log(float64(count)/baseCount), minScore), maxScore)
		thresholds = append(thresholds, detector.FixedProbability(score))
	}
	return thresholds
}

// fitCalibrator returns the calibrator and each class's threshold. It fits them to
// scenes of one held-out fold after another, until it has enough examples.
func (t *trainer) fitCalibrator(
	ctx context.Context, foreground learn.Data, examples []example,
) (calibrator learn.Classifier, thresholds []float64, err error) {
	const (
		minExamples                        = 70 // other than background
		scenesPerFold, maxScenesPerExample = 600, 12
		strength                           = 0.7 // of the perturbation, after an example's first scene
	)
	data, exampleCount := learn.Data{Classes: 2}, 0
	for fold := 0; fold < foldCount && exampleCount < minExamples; fold++ {
		heldOut := slices.DeleteFunc(slices.Clone(examples), func(e example) bool { return e.fold != fold })
		count := len(slices.DeleteFunc(slices.Clone(heldOut), func(e example) bool { return e.class == t.background }))
		trainingRows, _ := learn.FoldRows(foreground.Groups, fold)
		if count == 0 || len(trainingRows) == 0 {
			continue
		}
		scorer, err := t.fitScorer(ctx, foreground.Subset(trainingRows))
		if err != nil {
			return nil, nil, err
		}
		rows, err := t.buildRows(ctx, "validating", heldOut, calibrationStream+fold, func(b *rowBuilder) {
			e := b.example
			for i := range max(1, b.random.Round(min(e.rowFraction*foldCount*scenesPerFold, maxScenesPerExample))) {
				t.addCalibratorRows(b, scorer, e.mixer.newScene(b.random, e.clip, min(strength, float64(i)), noisy))
			}
		})
		if err != nil {
			return nil, nil, err
		}
		exampleCount += count
		data.Append(rows)
	}
	if len(data.Rows) == 0 { // no class had a score, so the calibrator is to reject everything
		data.Rows = [][]float32{make([]float32, detector.CalibratorInputSize)}
		data.Labels, data.Groups = []int{0}, []int{0}
	}
	data.Targets = nil
	if calibrator, err = (learn.Boosting{Rounds: 80}).Fit(ctx, data, t.Seed); err != nil {
		return nil, nil, err
	}

	trials := make([][]trial, len(t.Classes))
	for i, p := range learn.Predict(calibrator, data) {
		trials[data.Groups[i]] = append(trials[data.Groups[i]], trial{p[1], data.Labels[i] == 1})
	}
	for _, classTrials := range trials {
		thresholds = append(thresholds, thresholdSearch{prior: 0.6, low: 0.4, high: 0.8}.fit(classTrials))
	}
	return calibrator, thresholds, nil
}

// addCalibratorRows adds a row for each step and candidate class. Its label is 1 if
// the class is present, and its group is the class.
func (t *trainer) addCalibratorRows(b *rowBuilder, scorer learn.Scorer, s *scene) {
	s.Score(max(0, s.startStep-2), s.Len(), scorer, len(t.Classes),
		t.StepFrames) // earlier windows hold only background
	inputs, presence := detector.NewCalibratorInputs(s.Timeline, len(t.Classes)), make([]float32, len(t.Classes))
	for i := range s.Len() {
		if !inputs.Seek(i) {
			continue
		}
		s.presence(presence, i, i+1)
		for class, label := range presence {
			if row := inputs.Row(class); row != nil && class != t.background {
				b.add(row, nil, int(label), class)
			}
		}
	}
}

// A trial is a held-out score, and whether the class was present.
type trial struct {
	score     float64
	isPresent bool
}

// A thresholdSearch is a grid search from low to high.
type thresholdSearch struct{ prior, low, high float64 }

// fit returns the threshold that maximises hits minus weighted false alarms. It is
// shrunk towards the prior, because the trials are few and correlated.
func (s thresholdSearch) fit(trials []trial) float64 {
	const gridSteps, falseAlarmCost, priorWeight = 20, 1.5, 300 // the weight is in positive trials
	best, bestUtility := s.prior, 0.0
	for k := range gridSteps + 1 {
		threshold, utility := s.low+(s.high-s.low)*float64(k)/gridSteps, 0.0
		for _, t := range trials {
			switch {
			case t.score < threshold:
			case t.isPresent:
				utility++
			default:
				utility -= falseAlarmCost
			}
		}
		if utility >= bestUtility {
			best, bestUtility = threshold, utility
		}
	}
	positives := float64(len(slices.DeleteFunc(slices.Clone(trials), func(t trial) bool { return !t.isPresent })))
	return s.prior + (best-s.prior)*positives/(positives+priorWeight)
}
