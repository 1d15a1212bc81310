package earshot_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"testing"

	"github.com/earshot-audio/earshot"
	"github.com/earshot-audio/earshot/dataset"
	"github.com/earshot-audio/earshot/internal/testkit"
)

func TestDetectorUnlearnsAFalseAlarmLong(t *testing.T) {
	testkit.Long(t)
	const rate = 8000
	directory := t.TempDir()
	write := func(name string, seed uint64, sound []float32) string {
		noise := testkit.Gain(testkit.Noise(rate, 6, seed), 0.02)
		scene := testkit.Mix(slices.Concat(testkit.Silence(rate, 3), sound), noise)
		return writeWAV(t, filepath.Join(directory, fmt.Sprint(name, seed)), rate, scene)
	}
	item := func(path, label string) dataset.Item { return dataset.Item{Path: path, Label: label, Start: 3, End: 4} }
	var d dataset.Dataset
	for seed := range uint64(3) {
		d.Items = append(d.Items,
			item(write("wren", seed, testkit.Chirps(rate, 1, 1200+20*float64(seed))), "wren"),
			item(write("rattle", seed, testkit.Clicks(rate, 1, 9, seed)), "rattle"))
	}
	before := must(earshot.TrainDetector(t.Context(), &d, earshot.Options{Seed: 2}))
	alarm := func(seed uint64) string { return write("alarm", seed, testkit.Chirps(rate, 1, 950)) }
	after := must(before.Unlearn(t.Context(), []dataset.Item{item(alarm(7), "wren")}, earshot.ReadOptions{}))
	detectLabels := func(m *earshot.Model, path string) (labels []string) {
		for _, e := range must(m.DetectFile(t.Context(), path, earshot.DetectOptions{})).Events {
			labels = append(labels, e.Label)
		}
		return labels
	}
	labelsBefore, labelsAfter := detectLabels(before, alarm(8)), detectLabels(after, alarm(8))
	if !slices.Contains(labelsBefore, "wren") || len(labelsAfter) > 0 {
		t.Errorf("the alarm was %v, and is %v", labelsBefore, labelsAfter)
	}
	for _, item := range d.Items {
		if labels := detectLabels(after, item.Path); !slices.Equal(labels, []string{item.Label}) {
			t.Errorf("a %s is now %v", item.Label, labels)
		}
	}
}
