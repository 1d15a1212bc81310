package earshot

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/earshot-audio/earshot/dataset"
)

func TestMistakesAndRejectionSkipWhatCannotBeScored(t *testing.T) {
	unseen := []Prediction{{Familiarity: 0.01}, {Familiarity: 0.02}, {Familiarity: 0.5}}
	e := Evaluation{Classes: []string{"a", "b"}, UnseenPredictions: unseen}
	add := func(path, label string, probabilityOfA, familiarity float64) {
		e.Items = append(e.Items, dataset.Item{Path: path, Label: label})
		p := Prediction{[]float64{probabilityOfA, 1 - probabilityOfA}, familiarity, path == "silent"}
		e.Predictions = append(e.Predictions, p)
		e.isExcluded = append(e.isExcluded, false)
	}
	add("right", "a", 0.9, 0.5)
	add("right but odd", "b", 0.2, 0.01)
	add("unsure", "a", 0.375, 0.01)
	add("sure", "b", 0.75, 0.5)
	add("silent", "a", 0.5, 0)
	add("unseen", "c", 1, 0.5)

	mistakes := []Mistake{{e.Items[3], "a", 0.75}, {e.Items[2], "b", 0.625}}
	if diff := cmp.Diff(mistakes, e.Mistakes()); diff != "" {
		t.Error(diff)
	}
	rejection := Rejection{Correct: RejectionCount{1, 2}, Incorrect: RejectionCount{1, 2}, Unseen: RejectionCount{2, 3}}
	if diff := cmp.Diff(rejection, e.Rejection(0.05)); diff != "" {
		t.Error(diff)
	}
	if all := []int{0, 1, 2, 3, 4, 5}; e.computeMetrics(all, all).Accuracy != 0.5 {
		t.Errorf("accuracy is %v, want 0.5", e.computeMetrics(all, all).Accuracy)
	}
}
