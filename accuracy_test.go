//go:build accuracy

package earshot_test

import (
	"cmp"
	"slices"
	"testing"

	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot"
	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/dataset"
	"github.com/earshot-audio/earshot/events"
	"github.com/earshot-audio/earshot/internal/testkit"
)

// Each floor is a point or two below the figure that default settings give.

func TestAccuracyFloorESC10(t *testing.T) {
	esc10 := dataset.Condition{Column: "esc10", Values: []string{"true"}}
	d := must(dataset.Open(t.Context(), testkit.Data(t, "esc50", "esc50.csv"), esc10))
	testkit.CheckFloor(t, "accuracy", must(earshot.Evaluate(t.Context(), d, earshot.Options{})).Accuracy, 0.965)
}

func TestAccuracyFloorNearestEmbedding(t *testing.T) {
	esc10 := dataset.Condition{Column: "esc10", Values: []string{"true"}}
	d := must(dataset.Open(t.Context(), testkit.Data(t, "esc50", "esc50.csv"), esc10))
	training, test := d.Split(5, 1).Items(4)
	model := must(earshot.Train(t.Context(), d.Subset(training), earshot.Options{}))
	embeddings := make([][]float32, len(d.Items))
	for i, item := range d.Items {
		samples, _, err := audio.Load(t.Context(), item.Path, model.Extractor().AudioOptions())
		vector := make([]float32, model.Extractor().Size())
		model.Extractor().Measure(vector, must(samples, err))
		embeddings[i] = must(model.Embed(vector))
	}
	correctCount := 0
	for _, query := range test {
		getDistance := func(i int) float32 { return f32.EuclideanDistance(embeddings[query], embeddings[i]) }
		nearest := slices.MinFunc(training, func(a, b int) int { return cmp.Compare(getDistance(a), getDistance(b)) })
		if d.Items[nearest].Label == d.Items[query].Label {
			correctCount++
		}
	}
	testkit.CheckFloor(t, "accuracy", float64(correctCount)/float64(len(test)), 0.88)
}

// ESC-10 is nearly saturated. Augmentation shows where there are few clips: without it, the first figure is 53.3%.
// The second is lower because a declined clip counts as an error.
func TestAccuracyFloorTwoClipsPerClass(t *testing.T) {
	const clipsPerClass = 2
	d := must(dataset.Open(t.Context(), testkit.Data(t, "esc50", "esc50.csv")))
	otherFolds, firstFold := d.Split(5, 1).Items(0)
	var training []int
	clipCounts := map[string]int{}
	for _, i := range firstFold {
		if label := d.Items[i].Label; clipCounts[label] < clipsPerClass {
			clipCounts[label]++
			training = append(training, i)
		}
	}
	measureAccuracy := func(o earshot.Options) float64 {
		model := must(earshot.Train(t.Context(), d.Subset(training), o))
		return must(model.Evaluate(t.Context(), d.Subset(otherFolds), earshot.ReadOptions{})).Accuracy
	}
	testkit.CheckFloor(t, "accuracy without everyday sounds", measureAccuracy(earshot.Options{NoEveryday: true}), 0.544)
	testkit.CheckFloor(t, "accuracy", measureAccuracy(earshot.Options{}), 0.533)
}

func TestAccuracyFloorSoundscape(t *testing.T) {
	path := func(name string) string { return testkit.Data(t, "soundscape", name) }
	model := trainDetector(t, path("train.csv"), earshot.Options{})
	detection := must(model.DetectFile(t.Context(), path("recording.flac"), earshot.DetectOptions{}))
	reference := must(events.ReadFile(path("recording.txt")))
	scores := must(events.Compare(reference, detection.Events, events.DefaultSettings()))
	testkit.CheckFloor(t, "segment F1", scores.Segments.F1(), 0.75)
}

func TestAccuracyFloorCalls(t *testing.T) {
	for task, floor := range map[string]float64{"finch": 0.975, "bats": 0.85, "birds": 0.485} {
		model := trainDetector(t, testkit.Data(t, "calls", task, "train"), earshot.Options{})
		d := must(dataset.OpenEvents(t.Context(), testkit.Data(t, "calls", task, "test")))
		evaluation := must(model.EvaluateDetector(t.Context(), d, earshot.ReadOptions{}, events.DefaultSettings()))
		testkit.CheckFloor(t, task+" call F1", evaluation.Total.F1(), floor)
	}
}
