package learn_test

import (
	"math"
	"slices"
	"testing"

	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot/internal/testkit"
	"github.com/earshot-audio/earshot/learn"
)

func computeFamiliarities(classifier learn.Classifier, data learn.Data) (sorted []float64) {
	scorer := classifier.(learn.NoveltyScorer)
	for _, row := range data.Rows {
		sorted = append(sorted, scorer.Familiarity(make([]float64, data.Classes), row))
	}
	slices.Sort(sorted)
	return sorted
}

// With more columns than rows, a scaler fitted to a held-out row would leak its label.
func TestRidgeFamiliaritySeparatesNovelClasses(t *testing.T) {
	testkit.Slow(t)
	const columns = 1100
	classifier := mustFit(t, learn.Ridge{}, makeBlobs(1, 2, 30, columns))
	known := computeFamiliarities(classifier, makeBlobs(2, 2, 100, columns))
	if decile := known[len(known)/10]; decile < 0.05 {
		t.Errorf("the first decile of familiarity for known classes is %.2f, expected at least 0.05", decile)
	}
	others := makeBlobs(2, 3, 10, columns)
	others.Classes = 2
	if highest := slices.Max(computeFamiliarities(classifier, others)); highest >= 0.05 {
		t.Errorf("a row of another class has a familiarity of %.2f", highest)
	}
}

func TestRidgeIgnoresNegativeRowsNearAClass(t *testing.T) {
	data, test := makeBlobs(1, 2, 20, 40), makeBlobs(2, 2, 20, 40)
	data.NegativeRows = makeBlobs(3, 2, 20, 40).Rows
	if known := computeFamiliarities(mustFit(t, learn.Ridge{}, data), test); known[len(known)/2] < 0.2 {
		t.Errorf("the median familiarity is %.2f", known[len(known)/2])
	}
}

func TestRidgeNystromAccuracy(t *testing.T) {
	classifier := mustFit(t, learn.Ridge{Landmarks: 40}, makeBlobs(1, 4, 150, 16))
	assertAccuracy(t, classifier, makeBlobs(2, 4, 50, 16), 0.98)
	if n := len(classifier.(*learn.RidgeModel).Landmarks.Scales); n != 40 {
		t.Errorf("the model has %d landmarks, expected 40", n)
	}
}

func TestEmbeddingSuppressesNuisanceDirections(t *testing.T) {
	data := makeBlobs(1, 40, 1, 8)
	shiftColumn := func(row []float32, column int) []float32 {
		row = slices.Clone(row)
		row[column] += 2 * float32(math.Pow(10, float64(column%5-2))) // about two standard deviations
		return row
	}
	for _, row := range data.Rows {
		data.Variants = append(data.Variants, [][]float32{shiftColumn(row, 0)})
	}
	e, err := learn.FitEmbedding(t.Context(), data, 8, 1, 1)
	if err != nil {
		t.Fatal(err)
	}
	sumDisplacements := func(column int) (sum float32) {
		a, b := make([]float32, e.Size()), make([]float32, e.Size())
		for _, row := range data.Rows {
			e.Embed(a, row)
			e.Embed(b, shiftColumn(row, column))
			sum += f32.EuclideanDistance(a, b)
		}
		return sum
	}
	if varied, other := sumDisplacements(0), sumDisplacements(1); varied > other/2 {
		t.Errorf("the varied column moves rows by %.1f, and another by %.1f", varied, other)
	}
}
