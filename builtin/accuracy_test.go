//go:build accuracy && !nobuiltin

package builtin_test

import (
	"path/filepath"
	"slices"
	"testing"

	"github.com/earshot-audio/earshot"
	"github.com/earshot-audio/earshot/builtin"
	"github.com/earshot-audio/earshot/dataset"
	"github.com/earshot-audio/earshot/events"
	"github.com/earshot-audio/earshot/internal/testkit"
)

// measureRecall returns the fraction of the items in which a detector finds their label.
func measureRecall(t *testing.T, m *earshot.Model, items []dataset.Item) float64 {
	foundCount := 0
	for _, item := range items {
		detection := must(m.DetectFile(t.Context(), item.Path, earshot.DetectOptions{}))
		if slices.ContainsFunc(detection.Events, func(e events.Event) bool { return e.Label == item.Label }) {
			foundCount++
		}
	}
	return float64(foundCount) / float64(len(items))
}

func TestAccuracyFloorAddedSound(t *testing.T) {
	listFlights := func(directory string) (items []dataset.Item) {
		for _, path := range must(filepath.Glob(filepath.Join(testkit.Data(t, "machines", "drone", directory),
			"*.mp3"))) {
			items = append(items, dataset.Item{Path: path, Label: "drone"})
		}
		return items
	}
	base := must(builtin.Detector())
	d := must(dataset.New(t.Context(), listFlights("train")[:5]))
	m := must(earshot.TrainDetector(t.Context(), d, earshot.Options{Base: base}))
	testkit.CheckFloor(t, "recall of the added sound", measureRecall(t, m, listFlights("test/normal")), 0.78)
	clips := must(dataset.Open(t.Context(), testkit.Data(t, "esc50", "esc50.csv"),
		must(dataset.ParseCondition("fold=5")))).Items
	testkit.CheckFloor(t, "recall of ESC-50", measureRecall(t, m, clips), measureRecall(t, base, clips)-0.01)
}
