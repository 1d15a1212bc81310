package study

import (
	"math/rand/v2"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/earshot-audio/earshot/dataset"
	"github.com/earshot-audio/earshot/features"
	"github.com/earshot-audio/earshot/internal/testkit"
	"github.com/earshot-audio/earshot/learn"
)

func TestOnlyTheWindowSplitLeaks(t *testing.T) {
	// Each recording has a unique feature vector, independent of its class.
	random := rand.New(rand.NewPCG(1, 1))
	data, folds := learn.Data{Classes: 4}, []int{}
	for recording := range 80 {
		vector := []float32{random.Float32(), random.Float32()}
		for range 5 {
			data.Append(learn.Data{Rows: [][]float32{vector}, Labels: []int{recording % 4}, Groups: []int{recording}})
			folds = append(folds, recording%5)
		}
	}
	var byRecording, byWindow, half trialResult
	trials := []*trial{
		{split: newRecordingSplit(folds), onResult: func(r trialResult) { byRecording = r }},
		{split: newWindowSplit(data.Labels, 5, 1), onResult: func(r trialResult) { byWindow = r }},
		{split: newRecordingSplit(folds), trainingEighths: 4, onResult: func(r trialResult) { half = r }},
	}
	for _, trial := range trials {
		trial.learner, trial.data = learn.Tree{}, data
	}
	if err := runTrials(t.Context(), trials, 1, nil); err != nil {
		t.Fatal(err)
	}
	if byRecording.trainingAccuracy != 1 || byRecording.test.Accuracy > 0.4 || byWindow.test.Accuracy < 0.95 {
		t.Errorf("accuracy is %v in training, %v by recording and %v by window, expected 1, about 0.25 and about 1",
			byRecording.trainingAccuracy, byRecording.test.Accuracy, byWindow.test.Accuracy)
	}
	if byRecording.trainingCount != 320 || half.trainingCount != 160 {
		t.Errorf("training sizes are %d and %d, expected 320 and 160", byRecording.trainingCount, half.trainingCount)
	}
}

func TestSelectFamilies(t *testing.T) {
	families := []features.Family{{Shape: []int{1}, Weight: 1}, {Shape: []int{2}}, {Shape: []int{2}, Weight: 1}}
	data := learn.Data{Rows: [][]float32{{1, 2, 3, 4, 5}}}
	expected := learn.Data{Rows: [][]float32{{1, 4, 5}}, ColumnWeights: []float64{1, 0.5, 0.5}}
	actual := selectFamilies(data, families, func(family int) bool { return family != 1 })
	if diff := cmp.Diff(expected, actual); diff != "" {
		t.Error(diff)
	}
}

func TestChooseWindowSeconds(t *testing.T) {
	path := testkit.WriteFile(t, filepath.Join(t.TempDir(), "long.wav"), testkit.WAV(1000, testkit.Silence(1000, 60)))
	long, clip := dataset.Item{Path: path}, dataset.Item{Path: path, Start: 30, End: 35}
	for expected, items := range map[float64][]dataset.Item{7: {long, clip, long}, 2: {clip, long, clip}} {
		if actual := chooseWindowSeconds(t.Context(), items); actual != expected {
			t.Errorf("window is %v s, expected %v s", actual, expected)
		}
	}
}
