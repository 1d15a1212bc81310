package earshot_test

import (
	"math"
	"runtime"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/earshot-audio/earshot"
	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/internal/testkit"
)

func TestLevelRateAndPaddingKeepTheLabel(t *testing.T) {
	m := loadClassifier()
	for seed, label := range soundLabels {
		sound := synthesize(label, 8000, 0.6, uint64(200+seed))
		expected := classify(t, m, sound, 8000)
		for name, actual := range map[string]earshot.Result{
			"softer":   classify(t, m, testkit.Gain(sound, 0.01), 8000),
			"louder":   classify(t, m, testkit.Gain(sound, 32768), 8000),
			"padded":   classify(t, m, slices.Concat(make([]float32, 9999), sound, make([]float32, 40000)), 8000),
			"44.1 kHz": classify(t, m, audio.Resample(sound, 8000, 44100), 44100),
			"384 kHz":  classify(t, m, audio.Resample(sound, 8000, 384000), 384000),
		} {
			if actual.Label != label || math.Abs(actual.Top[0].Probability-expected.Top[0].Probability) > 0.01 {
				t.Errorf("%s, %s: the result is %+v, expected %+v", label, name, actual, expected)
			}
		}
	}
}

func TestPoolingFavoursLoudWindowsOnAnyThreadCount(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	m := loadClassifier()
	quietBuzz := testkit.Gain(synthesize("buzz", 8000, 6, 1), 0.01)
	sound := slices.Concat(quietBuzz, synthesize("bird", 8000, 1.2, 2), testkit.Silence(8000, 5))
	expected := classify(t, m, sound, 8000)
	runtime.GOMAXPROCS(5)
	if diff := cmp.Diff(expected, classify(t, m, sound, 8000)); diff != "" || expected.Top[0].Label != "bird" {
		t.Errorf("%+v\n%s", expected, diff)
	}
}

func TestNovelSoundsAreRejected(t *testing.T) {
	testkit.Slow(t)
	for _, labels := range [][]string{soundLabels, {"buzz"}} {
		m := newTestDirectory(t).addClips(12/len(labels), labels...).train(earshot.Options{})
		for name, test := range map[string]struct {
			sound    []float32
			expected string
		}{
			"a buzz":    {synthesize("buzz", 8000, 0.6, 100), "buzz"},
			"zeros":     {testkit.Silence(8000, 1), earshot.Silence},
			"NaN":       {slices.Repeat([]float32{float32(math.NaN())}, 8000), earshot.Silence},
			"noise":     {testkit.Noise(8000, 1, 1), earshot.Unknown},
			"a whistle": {testkit.Tone(8000, 1, 3300), earshot.Unknown},
		} {
			actual := classify(t, m, test.sound, 8000)
			if actual.Label != test.expected || actual.Rejected == (test.expected == "buzz") {
				t.Errorf("a model of %v classifies %s as %+v", labels, name, actual)
			}
		}
	}
}

func TestAStreamAtAnotherRateIsRefused(t *testing.T) {
	stream := must(audio.FromSamples(synthesize("bird", 16000, 1, 1), 16000, audio.Options{}))
	defer stream.Close()
	if result, err := loadClassifier().ClassifyStream(t.Context(), stream); err == nil {
		t.Errorf("the result is %+v", result)
	}
}
