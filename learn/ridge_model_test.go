package learn

import (
	"errors"
	"math"
	"math/rand/v2"
	"testing"
)

func TestUnlearnChangesOnlyOneClass(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	sampleNear := func(centre ...float32) []float32 {
		row := make([]float32, 8)
		copy(row, centre)
		for i := range row {
			row[i] += 0.05 * float32(random.NormFloat64())
		}
		return row
	}
	centres, data := [][]float32{{1}, {0, 1}, {0, 0, 1}}, Data{Classes: 3}
	for i := range 60 {
		data.Rows = append(data.Rows, sampleNear(centres[i%3]...))
		data.Labels = append(data.Labels, i%3)
	}
	before, _, err := Ridge{}.FitScores(t.Context(), data, 0)
	if err != nil {
		t.Fatal(err)
	}
	falsePositive := []float32{1, 0, 0, 0.5}
	var counterexamples []Counterexample
	for range 8 {
		counterexamples = append(counterexamples, Counterexample{sampleNear(falsePositive...), 0})
	}
	after := before.Unlearn(counterexamples)
	if err := after.Validate(8, 3); err != nil {
		t.Fatal(err)
	}
	// computeMeanScores returns class 0's mean scores, and asserts that no other class's change.
	computeMeanScores := func(centre ...float32) (meanBefore, meanAfter float64) {
		const trials = 50
		for range trials {
			var a, b [3]float64
			row := sampleNear(centre...)
			before.Scores(a[:], row)
			after.(Scorer).Scores(b[:], row)
			if math.Abs(a[1]-b[1]) > 1e-4 || math.Abs(a[2]-b[2]) > 1e-4 {
				t.Errorf("other classes' scores changed from %v to %v", a, b)
			}
			meanBefore += a[0] / trials
			meanAfter += b[0] / trials
		}
		return meanBefore, meanAfter
	}
	if a, b := computeMeanScores(falsePositive...); a < 0.5 || b > 0.25 {
		t.Errorf("false positives' mean score changed from %.2f to %.2f", a, b)
	}
	if a, b := computeMeanScores(centres[0]...); b < 0.75*a {
		t.Errorf("true positives' mean score fell from %.2f to %.2f", a, b)
	}
	computeMeanScores(centres[1]...)
}

// Ridge regression is linear in its targets, so a lone training row's score is 1/(1+λ).
// A counterexample at the same point then gives 1/(2+λ).
func TestUnlearnUsesStoredLambda(t *testing.T) {
	data := Data{Rows: [][]float32{{1, 0, 0}, {0, 1, 0}, {0, 0, 1}}, Labels: []int{0, 1, 2}, Classes: 3}
	const lambda = 1
	model, _, err := Ridge{Lambda: lambda, Gamma: 20}.FitScores(t.Context(), data, 1)
	if err != nil {
		t.Fatal(err)
	}
	var scores [3]float64
	model.Unlearn([]Counterexample{{data.Rows[0], 0}}).(Scorer).Scores(scores[:], data.Rows[0])
	if expected := 1.0 / (2 + lambda); math.Abs(scores[0]-expected) > 0.03 {
		t.Errorf("the score is %.3f, expected %.3f", scores[0], expected)
	}
}

func TestOverflowGivesEqualProbabilities(t *testing.T) {
	data := Data{Rows: [][]float32{{1, 0, 0}, {0, 1, 0}, {0, 0, 1}}, Labels: []int{0, 1, 2}, Classes: 3}
	ridge, _, ridgeErr := Ridge{}.FitScores(t.Context(), data, 1)
	logistic, err := Logistic{}.Fit(t.Context(), data, 1)
	if err := errors.Join(ridgeErr, err); err != nil {
		t.Fatal(err)
	}
	copy(ridge.Coefficients, []float32{math.MaxFloat32, -math.MaxFloat32, -math.MaxFloat32})
	logistic.(*logisticModel).Weights[0] = math.MaxFloat32
	for _, classifier := range []Classifier{ridge, logistic} {
		var probabilities [3]float64
		classifier.Probabilities(probabilities[:], data.Rows[0])
		if probabilities != [3]float64{1.0 / 3, 1.0 / 3, 1.0 / 3} {
			t.Errorf("%T gives %v", classifier, probabilities)
		}
	}
}
