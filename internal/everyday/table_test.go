package everyday

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/earshot-audio/earshot/features"
	"github.com/earshot-audio/earshot/internal/detector"
	"github.com/earshot-audio/earshot/learn"
)

func TestTableReconstructsRowsOfLowRank(t *testing.T) {
	var parts [len(Rates)]learn.Data
	random := rand.New(rand.NewPCG(1, 0))
	for i := range 60 {
		a, b := random.Float32(), random.Float32()
		row := []float32{a, 5 + b, 100 * (a - b), 7, a + b}
		parts[i%len(parts)].Append(learn.Data{Rows: [][]float32{row}, Labels: []int{i % 2}, Groups: []int{i}})
	}
	decoded := Compress(parts, 2).decode(1, math.MaxInt, func(label int) bool { return label == 0 })
	if len(decoded.Rows) != 10 {
		t.Fatalf("there are %d rows, expected 10", len(decoded.Rows))
	}
	for i, row := range decoded.Rows {
		for j, expected := range parts[1].Rows[decoded.Groups[i]/len(parts)] {
			if tolerance := []float32{0.02, 0.02, 2, 0, 0.02}[j]; max(row[j]-expected, expected-row[j]) > tolerance {
				t.Errorf("row %d, column %d is %g, expected %g", i, j, row[j], expected)
			}
		}
	}
}

// A change to the features needs a new fitted.gob.gz.
func TestFittedVectorsSuitTheFeatures(t *testing.T) {
	e, err := features.New(features.Settings{})
	if err != nil {
		t.Fatal(err)
	}
	if !Describes(e) || len(load().Foreground.Mean) != len(detector.ForegroundWeights()) {
		t.Errorf("the vectors have %d and %d columns", len(load().Windows.Mean), len(load().Foreground.Mean))
	}
}
