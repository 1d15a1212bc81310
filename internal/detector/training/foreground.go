package training

import (
	"context"
	"errors"

	"github.com/earshot-audio/earshot/internal/detector"
	"github.com/earshot-audio/earshot/learn"
)

// measureForeground measures a few windows in each of many scenes. A row's group is its
// fold, or −1 if it is never held out.
func (t *trainer) measureForeground(ctx context.Context, examples []example) (learn.Data, error) {
	const rowsPerScene, maxVariants = 3, 4000
	budget := t.rowBudget(len(examples))
	data, err := t.buildRows(ctx, "mixing", examples, foregroundStream, func(b *rowBuilder) {
		b.IsCompressed = true // these rows are most of training's memory
		e := b.example
		rowCount, group, strength := b.random.Round(e.rowFraction*budget), e.fold, 0.0
		if e.isOnlySource {
			group = -1
		}
		for attempt := 0; attempt < rowCount && len(b.Rows) < rowCount; attempt++ {
			s := e.mixer.newScene(b.random, e.clip, strength, noisy)
			for _, i := range t.chooseSteps(b, s, min(rowsPerScene, rowCount-len(b.Rows))) {
				b.addLabelled(b.MeasureForeground(s.Timeline, i, t.StepFrames), s, i, i+1, group)
			}
			strength = 1
			if e.class == t.background { // which it remains under any perturbation
				strength = 2
			}
			if t.Base != nil { // which has learned the invariances
				strength /= 2
			}
		}
		// The differences between scenes of one clip are no cue to its class.
		for i := rowsPerScene; i < len(b.Rows); i++ {
			if b.Labels[i] == b.Labels[i-rowsPerScene] && b.random.Bernoulli(maxVariants/budget) {
				b.Variants[i] = [][]float32{b.Rows[i-rowsPerScene]}
			}
		}
	})
	if err == nil && len(data.Rows) == 0 && t.Base == nil {
		err = errors.New("nothing in the recordings stands out from its background")
	}
	data.ColumnWeights, data.IsCompressed = detector.ForegroundWeights(), true
	return data, err
}

// chooseSteps samples up to count prominent steps whose windows have unambiguous labels.
func (t *trainer) chooseSteps(b *rowBuilder, s *scene, count int) (steps []int) {
	const offTargetProbability = 0.15
	presence := make([]float32, len(t.Classes))
	for _, i := range b.random.Perm(s.Len()) {
		isBackground := s.presence(presence, i, i+1) == t.background
		isOffTarget := i < s.startStep || i >= s.endStep || isBackground && b.example.class != t.background
		switch {
		case len(steps) == count:
			return steps
		case !s.At(i).IsProminent(), isOffTarget && b.example.isMark:
		case isBackground && s.presence(presence, i-1, i+2) != t.background:
		case !isOffTarget || b.random.Bernoulli(offTargetProbability):
			steps = append(steps, i)
		}
	}
	return steps
}

// subspaceSize is the learners' [learn.Ridge.Subspace].
func (t *trainer) subspaceSize() int {
	if t.isSmall {
		return 3 * t.dimensions // which trains twice as fast, and as well
	}
	return 0
}

func (t *trainer) fitScorer(ctx context.Context, data learn.Data) (learn.Scorer, error) {
	const baseLandmarks, landmarksPerClass, maxLandmarks, rowsPerLandmark = 2560, 100, 5120, 4
	data.Groups = make([]int, len(data.Rows)) // with one group the learner skips its cross-validation
	landmarks := min(max(baseLandmarks, landmarksPerClass*data.Classes), maxLandmarks, 1+len(data.Rows)/rowsPerLandmark)
	ridge := learn.Ridge{
		Tolerance: 2, Gamma: 1.4, Dimensions: t.dimensions, Landmarks: landmarks, Subspace: t.subspaceSize(),
	}
	scorer, _, err := ridge.FitScores(ctx, data, t.Seed)
	return scorer, err
}
