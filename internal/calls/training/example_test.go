package training

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/earshot-audio/earshot/internal/calls"
	"github.com/earshot-audio/earshot/internal/num/kernel"
)

// computeLoss is the loss of one frame, whose row ends with the classes.
func computeLoss(row []float64, t target) float64 {
	heat, center := float64(t.heat), 1/(1+math.Exp(-row[calls.CenterColumn]))
	loss := -heat*math.Log(center) - (1-heat)*math.Log(1-center)
	if heat > 0.3 {
		classes, total := row[calls.ClassColumn:], 0.0
		for _, logit := range classes {
			total += math.Exp(logit)
			loss -= heat * 0.05 / float64(len(classes)) * logit
		}
		loss += heat * (math.Log(total) - 0.95*classes[t.class])
		loss += heat * math.Abs(row[calls.DurationColumn]+calls.DurationBias-float64(t.logDuration))
		loss += heat * math.Abs(row[calls.OffsetColumn]-float64(t.offset))
	}
	return float64(t.weight) * loss
}

func TestLossGradientMatchesFiniteDifferences(t *testing.T) {
	const classCount, step = 3, 1e-6
	e, random := new(example), rand.New(rand.NewPCG(1, 2))
	for frame := range e.targets {
		e.targets[frame].weight = random.Float32()
	}
	e.addLabel(40.3, 20, 1)
	e.addLabel(58, 9, 2)
	gradient := kernel.NewMatrix(windowFrames, calls.ClassColumn+classCount)
	for i := range gradient.Data {
		gradient.Data[i] = float32(random.NormFloat64())
	}
	output := kernel.Dense(slices.Clone(gradient.Data), gradient.Cols)
	e.differentiateLoss(gradient, classCount)
	for frame, target := range e.targets {
		var row []float64
		for _, x := range output.Row(frame) {
			row = append(row, float64(x))
		}
		for column, actual := range gradient.Row(frame) {
			shifted := slices.Clone(row)
			shifted[column] += step
			expected := (computeLoss(shifted, target) - computeLoss(row, target)) / step
			if math.Abs(float64(actual)-expected) > 1e-3 {
				t.Errorf("frame %d, column %d: the gradient is %g, expected %g", frame, column, actual, expected)
			}
		}
	}
}
