package learn_test

import (
	"math/rand/v2"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/earshot-audio/earshot/learn"
)

func TestMetricsMatchWorkedExample(t *testing.T) {
	labels := []int{0, 0, 0, 1, 1}
	actual := learn.ComputeMetrics(labels, nil, [][]float64{
		{0.95, 0.05, 0}, {0.95, 0, 0.05}, {0.2, 0.55, 0.25}, {0.45, 0.55, 0}, {0.1, 0.15, 0.75},
	})
	expected := learn.Metrics{
		Accuracy:         0.6,
		Interval:         [2]float64{0.2307, 0.8824}, // SciPy's binomtest(3, 5).proportion_ci(method="wilson")
		BalancedAccuracy: (2.0/3 + 0.5) / 2,
		Confusion:        [][]int{{2, 1, 0}, {0, 1, 1}, {0, 0, 0}},
		PerClass: []learn.ClassMetrics{
			{Precision: 1, Recall: 2.0 / 3, F1: 0.8, Support: 3},
			{Precision: 0.5, Recall: 0.5, F1: 0.5, Support: 2},
			{},
		},
		Calibration: []learn.CalibrationBin{
			{From: 0.5, To: 0.6, Count: 2, Confidence: 0.55, Accuracy: 0.5},
			{From: 0.7, To: 0.8, Count: 1, Confidence: 0.75},
			{From: 0.9, To: 1, Count: 2, Confidence: 0.95, Accuracy: 1},
		},
		CalibrationError: (2*0.05 + 0.75 + 2*0.05) / 5,
	}
	emptyBins := cmpopts.IgnoreSliceElements(func(b learn.CalibrationBin) bool { return b.Count == 0 })
	if diff := cmp.Diff(expected, actual, cmpopts.EquateApprox(0, 1e-4), emptyBins); diff != "" {
		t.Error(diff)
	}
}

// simulateMetrics scores rows of class 0 in groups of the given size, each
// predicted correctly with its group's accuracy.
func simulateMetrics(random *rand.Rand, size int, accuracies []float64) learn.Metrics {
	var groups []int
	var probabilities [][]float64
	for group, accuracy := range accuracies {
		for range size {
			p := []float64{0, 1}
			if random.Float64() < accuracy {
				p = []float64{1, 0}
			}
			groups = append(groups, group)
			probabilities = append(probabilities, p)
		}
	}
	return learn.ComputeMetrics(make([]int, len(groups)), groups, probabilities)
}

func TestDuplicateRowsDoNotNarrowInterval(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for _, accuracies := range [][]float64{{1, 1, 0, 1, 0}, {1, 1, 1}, {0}} {
		once, repeated := simulateMetrics(random, 1, accuracies), simulateMetrics(random, 50, accuracies)
		if !cmp.Equal(once.Interval, repeated.Interval, cmpopts.EquateApprox(0, 1e-9)) {
			t.Errorf("%v: interval %v became %v", accuracies, once.Interval, repeated.Interval)
		}
	}
}

func TestIntervalCoverageWithCorrelatedGroups(t *testing.T) {
	const trials, trueAccuracy = 1000, 0.75
	random := rand.New(rand.NewPCG(2, 2))
	covered, accuracies := 0, make([]float64, 40)
	for range trials {
		for i := range accuracies {
			u := random.Float64()
			accuracies[i] = 1 - u*u*u
		}
		m := simulateMetrics(random, 10, accuracies)
		if m.Interval[0] <= trueAccuracy && trueAccuracy <= m.Interval[1] {
			covered++
		}
	}
	if covered < 925 || covered > 975 {
		t.Errorf("%d of %d intervals contain the true accuracy, expected about 95%%", covered, trials)
	}
}
