//go:build !race

// The race detector empties each sync.Pool at random, which makes allocation counts vary.

package features

import "testing"

func TestMeasuringDoesNotAllocate(t *testing.T) {
	sound := newScene(8000, 0.6)
	for _, preset := range Presets() {
		e := newExtractor(t, Settings{Preset: preset, Rate: 8000})
		w := newWorkspace(e.settings, e.preset)
		vector := make([]float32, e.Size())
		if allocations := testing.AllocsPerRun(3, func() { e.measureWith(vector, sound, w) }); allocations > 0 {
			t.Errorf("%s: %g allocations, expected 0", preset, allocations)
		}
	}
}
