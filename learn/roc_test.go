package learn

import (
	"math"
	"math/rand/v2"
	"testing"
)

func TestAreaIsTheProbabilityOfTheRightOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	negatives, positives := make([]float64, 30), make([]float64, 17)
	for i := range negatives {
		negatives[i], positives[i%len(positives)] = float64(random.IntN(8)), float64(2+random.IntN(8)) // with ties
	}
	expected := 0.0
	for _, n := range negatives {
		for _, p := range positives {
			expected += min(max(p-n+0.5, 0), 1) / float64(len(negatives)*len(positives))
		}
	}
	if actual := NewROC(negatives, positives).Area(1); math.Abs(actual-expected) > 1e-12 {
		t.Errorf("the area is %g, expected %g", actual, expected)
	}
}

func TestPartialAreaIsStandardised(t *testing.T) {
	for expected, r := range map[float64]ROC{
		1:   NewROC([]float64{0}, []float64{1}),
		0.5: NewROC([]float64{1}, []float64{1}),
		// Half of the positives lead, so the area is 0.05, between 0.005 by chance and 0.1.
		(1 + 0.045/0.095) / 2: NewROC([]float64{0.1, 0.4}, []float64{0.35, 0.8}),
	} {
		if actual := r.Area(0.1); math.Abs(actual-expected) > 1e-12 {
			t.Errorf("the partial area of %v is %g, expected %g", r, actual, expected)
		}
	}
}
