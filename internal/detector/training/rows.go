package training

import (
	"context"
	"math"
	"slices"

	"github.com/earshot-audio/earshot/internal/augment"
	"github.com/earshot-audio/earshot/internal/detector"
	"github.com/earshot-audio/earshot/internal/parallel"
	"github.com/earshot-audio/earshot/learn"
)

// A rowBuilder collects the training rows of one example.
type rowBuilder struct {
	learn.Data
	*detector.Featurizer
	trainer *trainer
	example example
	random  augment.Random
}

func (b *rowBuilder) add(vector, targets []float32, label, group int) {
	if b.IsCompressed {
		vector = learn.Compress(vector)
	} else {
		vector = slices.Clone(vector)
	}
	b.Append(learn.Data{
		Rows: [][]float32{vector}, Labels: []int{label}, Groups: []int{group},
		Targets: [][]float32{targets}, Variants: [][][]float32{nil},
	})
}

// addLabelled adds a vector with the classes that are present in some steps of a scene.
func (b *rowBuilder) addLabelled(vector []float32, s *scene, startStep, endStep, group int) {
	targets := make([]float32, b.Classes)
	class := s.presence(targets, startStep, endStep)
	targets[class] = 1 // which it is already, unless it is the background
	if t := b.trainer; t.Base != nil && class == t.background && b.example.isSynthetic() {
		t.keepBaseScores(targets)
	}
	b.add(vector, targets, class, group)
}

// buildRows concatenates the rows that build makes of each example, on all cores.
func (t *trainer) buildRows(
	ctx context.Context, stage string, examples []example, stream int, build func(*rowBuilder),
) (learn.Data, error) {
	data, done := learn.Data{Classes: len(t.Classes)}, 0
	err := parallel.Ordered(ctx, parallel.Range(len(examples)), func(i int) learn.Data {
		random := t.newRandom(stream, i)
		b := rowBuilder{learn.Data{Classes: len(t.Classes)}, detector.GetFeaturizer(), t, examples[i], random}
		defer b.Release()
		build(&b)
		return b.Data
	}, func(rows learn.Data) error {
		data.Append(rows)
		done++
		t.Progress(stage, done, len(examples))
		return nil
	})
	return data, err
}

// rowBudget returns the number of foreground rows to make, which bounds the time and the memory.
func (t *trainer) rowBudget(exampleCount int) float64 {
	const baseRows, baseClasses, maxRowsPerExample, maxRows = 16000, 12, 20, 32000
	if t.Base != nil {
		return min(extensionRows, maxRowsPerExample*float64(exampleCount))
	}
	classRows := baseRows * math.Sqrt(max(1, float64(len(t.Classes))/baseClasses))
	return min(classRows, maxRowsPerExample*float64(exampleCount), maxRows)
}
