package features

import (
	"cmp"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/internal/testkit"
)

func TestGridIsRegularAndKeepsSilentWindows(t *testing.T) {
	const rate, windowLength = 8000, 800
	e := must(New(Settings{Rate: rate, Window: 0.1}))
	rapid.Check(t, func(t *rapid.T) {
		sound := testkit.Noise(rate, 1, 1)[:rapid.IntRange(1, rate).Draw(t, "length")]
		clear(sound[len(sound)/4 : len(sound)/2])
		hop := rapid.SampledFrom([]int{0, 97, 400, 800, 2500}).Draw(t, "hop")
		step := cmp.Or(hop, windowLength)
		starts := []int{0}
		for start := step; start+windowLength <= len(sound); start += step {
			starts = append(starts, start)
		}
		if remainder := len(sound) - starts[len(starts)-1] - windowLength; hop == 0 && remainder >= windowLength/50 {
			starts = append(starts, len(sound)-windowLength)
		}
		for w, err := range e.Grid(must(audio.FromSamples(sound, rate, audio.Options{})), float64(hop)/rate) {
			if err != nil || len(starts) == 0 {
				t.Fatalf("the window at %g s is unexpected: %v", w.Start, err)
			}
			start, end := starts[0], min(len(sound), starts[0]+windowLength)
			isSilent := start+maxEdgeSamples >= len(sound)/4 && end-maxEdgeSamples <= len(sound)/2
			if w.Start != float64(start)/rate || !slices.Equal(w.Samples, sound[start:end]) || end > 8 &&
				w.IsSilent != isSilent {
				t.Fatalf("a window is from %g to %g s and IsSilent is %t, expected samples %d to %d", w.Start, w.End,
					w.IsSilent, start, end)
			}
			starts = starts[1:]
		}
		if len(starts) > 0 {
			t.Fatalf("no windows start at %v", starts)
		}
	})
}
