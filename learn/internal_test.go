package learn

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/tphakala/simd/f32"
)

func TestInverseTemperatureMatchesLogOdds(t *testing.T) {
	// A margin of 2 that is correct for 90% of rows should give log odds of log(9).
	scores, labels := make([][]float64, 1000), make([]int, 1000)
	for i := range scores {
		scores[i], labels[i] = []float64{-1, 1}, min(i%10, 1)
	}
	if actual := fitInverseTemperature(scores, labels); actual < 1.08 || actual > 1.11 {
		t.Errorf("actual %.3f, expected 1.099", actual)
	}
}

func TestPresortingDoesNotChangeTree(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	data := Data{Classes: 3}
	for range 300 {
		data.Rows = append(data.Rows, []float32{float32(random.NormFloat64()), float32(random.IntN(5) - 2), 7})
		data.Labels = append(data.Labels, random.IntN(3))
	}
	buildTree := func(treeCount int) flatTree {
		b := giniBuilder{Data: data, maxFeatures: 1}
		err := b.rankColumns(t.Context(), treeCount)
		if isRanked := b.columns[0].ranks != nil; err != nil || isRanked != (treeCount > 0) {
			t.Fatalf("treeCount is %d, isRanked is %t, error is %v", treeCount, isRanked, err)
		}
		return b.buildTree(t.Context(), slices.Repeat([]int{1, 0, 2}, 100), rand.New(rand.NewPCG(2, 2)))
	}
	if diff := cmp.Diff(buildTree(0), buildTree(3)); diff != "" {
		t.Error(diff)
	}
}

func TestBlendingSetIsDisjointFromTrainingSet(t *testing.T) {
	data := Data{Rows: make([][]float32, 48), Classes: 2}
	for row := range data.Rows {
		data.Labels = append(data.Labels, row/24)
		data.Groups = append(data.Groups, row/3)
	}
	training, blending := splitForBlending(data, 1)
	overlaps := slices.ContainsFunc(blending.Groups, func(g int) bool { return slices.Contains(training.Groups, g) })
	if overlaps || len(training.Rows) != 36 || len(blending.Rows) != 12 {
		t.Errorf("members learn from groups %v, and the blender from %v", training.Groups, blending.Groups)
	}
}

func TestSketcherPreservesCosinesAndVariantOrder(t *testing.T) {
	const columns, size = 300, 2048
	random, data := rand.New(rand.NewPCG(1, 1)), Data{}
	for i := range 60 {
		row := make([]float32, columns)
		for j := range row {
			row[j] = float32(random.NormFloat64()) + float32(i%2*2)
		}
		data.Rows = append(data.Rows, row)
		data.Variants = append(data.Variants, slices.Repeat([][]float32{row}, i%3))
	}
	s := &Sketcher{Normalizer: FitNormalizer(data), Size: size, Seed: 1}
	sketched := s.ProjectData(data)
	first, other := make([]float32, columns), make([]float32, columns)
	s.Normalizer.Apply(first, data.Rows[0])
	for i, row := range sketched.Rows {
		s.Normalizer.Apply(other, data.Rows[i])
		actual, expected := f32.DotProduct(sketched.Rows[0], row)/size, f32.DotProduct(first, other)
		if math.Abs(float64(actual-expected)) > 0.1 {
			t.Errorf("row %d: the cosine %.2f became %.2f", i, expected, actual)
		}
		copies := slices.Repeat([][]float32{s.Apply(data.Rows[i])}, i%3+1)
		if !slices.EqualFunc(append([][]float32{row}, sketched.Variants[i]...), copies, slices.Equal) {
			t.Errorf("row %d or its variants differ from its own sketch", i)
		}
	}
}

// testdata/expected.py writes the expected values.
func TestLearnersMatchScikitLearn(t *testing.T) {
	var reference struct {
		Rows   [][]float32
		Labels []int
		Cases  []struct {
			Learner  string
			Classes  int
			Expected [][]float64 `json:"want"`
		}
	}
	text, err := os.ReadFile("testdata/expected.json")
	if err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal(text, &reference); err != nil {
		t.Fatal(err)
	}
	for _, c := range reference.Cases {
		t.Run(fmt.Sprint(c.Learner, "/", c.Classes), func(t *testing.T) {
			data := Data{Rows: reference.Rows, Classes: c.Classes}
			for _, label := range reference.Labels {
				data.Labels = append(data.Labels, label%c.Classes)
			}
			learner, err := Parse(c.Learner)
			if err != nil {
				t.Fatal(err)
			}
			classifier, err := learner.Fit(t.Context(), data, 1)
			if err != nil {
				t.Fatal(err)
			}
			actual, tolerance := make([][]float64, len(c.Expected)), 0.002
			for i := range actual {
				actual[i] = make([]float64, c.Classes)
				classifier.Probabilities(actual[i], data.Rows[i])
				switch m := classifier.(type) {
				case *svmModel:
					m.computeScores(actual[i], data.Rows[i])
					tolerance = 0.005 // both solvers stop before full convergence
				case *forestModel:
					tolerance = 0.03 // its bootstrap samples are not scikit-learn's
				}
			}
			if diff := cmp.Diff(c.Expected, actual, cmpopts.EquateApprox(0, tolerance)); diff != "" {
				t.Error(diff)
			}
		})
	}
}
