package earshot_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/earshot-audio/earshot"
	"github.com/earshot-audio/earshot/dataset"
	"github.com/earshot-audio/earshot/features"
	"github.com/earshot-audio/earshot/internal/testkit"
)

func inferSettings(t *testing.T, items []dataset.Item, given features.Settings) features.Settings {
	return must(earshot.NewExtractor(t.Context(), items, given)).Settings()
}

func TestInferredRateIsCommonToAllClasses(t *testing.T) {
	many := func(rate int) []int { return slices.Repeat([]int{rate}, 20) }
	for name, test := range map[string]struct {
		a, b     []int
		expected int
	}{
		"one rate":              {many(22050), many(22050), 22050},
		"a few low files":       {append(many(22050), 8000, 11025), append(many(22050), 600), 22050},
		"a class of low files":  {many(22050), []int{8000}, 8000},
		"many low files":        {append(many(22050), many(16000)[:8]...), many(22050), 16000},
		"more than sounds need": {append(many(96000)[:10], 600), many(48000)[:10], 32000},
	} {
		s := newTestDirectory(t)
		for label, rates := range map[string][]int{"a": test.a, "b": test.b} {
			for _, rate := range rates {
				s.add(label, rate, testkit.Tone(rate, 0.05, 200+float64(s.count)))
			}
		}
		if actual := inferSettings(t, s.open().Items, features.Settings{}).Rate; actual != test.expected {
			t.Errorf("%s: the rate is %d, expected %d", name, actual, test.expected)
		}
	}
}

func TestInferredRateCoversUltrasound(t *testing.T) {
	const rate, seconds = 250000, 0.3
	wind := testkit.Mix(testkit.Tone(rate, seconds, 900), testkit.Gain(testkit.Noise(rate, seconds, 1), 0.01))
	call := append(testkit.Silence(rate, 0.1), testkit.Gain(testkit.Tone(rate, 0.005, 45000), 0.1)...)
	burst := testkit.Mix(testkit.Tone(rate, 0.02, 3000), testkit.Gain(testkit.Noise(rate, 0.02, 2), 0.2))
	bang := append(testkit.Silence(rate, 0.1), burst...)
	for name, test := range map[string]struct {
		sound        []float32
		minHz, maxHz float64 // the band's top
	}{
		"an insect":             {testkit.Tone(rate, seconds, 30000), 33000, 45000},
		"a faint bat in wind":   {testkit.Mix(wind, call), 50000, 80000},
		"wind":                  {wind, 15200, 15200},
		"a bang with a rustle":  {testkit.Mix(wind, bang), 15200, 15200},
		"too short to tell any": {wind[:100], 15200, 15200},
	} {
		s := newTestDirectory(t)
		s.add("a", rate, test.sound)
		s.add("b", rate, wind)
		actual := inferSettings(t, s.open().Items, features.Settings{}).High
		if actual < test.minHz || actual > test.maxHz {
			t.Errorf("%s: the band reaches %g Hz, expected %g to %g", name, actual, test.minHz, test.maxHz)
		}
	}
}

func TestInferredRateOfFieldRecordings(t *testing.T) {
	for name, expected := range map[string][2]int{
		"20180530_213516-EPTSER-LR_0_0.5.wav": {80000, 250000}, // a serotine's calls, at 384 kHz
		"audiomoth_gps.wav":                   {32000, 48000},
		"spinetail.wav":                       {32000, 32000},
	} {
		actual := inferSettings(t, []dataset.Item{{Path: testkit.Data(t, "field", name)}}, features.Settings{}).Rate
		if actual < expected[0] || actual > expected[1] {
			t.Errorf("%s: the rate is %d, expected %v", name, actual, expected)
		}
	}
}

func TestInferredWindowCoversMostItems(t *testing.T) {
	s := newTestDirectory(t)
	short, long := s.add("a", 8000, testkit.Tone(8000, 1.25, 440)), s.add("a", 8000, testkit.Tone(8000, 12, 440))
	for name, test := range map[string]struct {
		item     dataset.Item
		given    features.Settings
		expected float64
	}{
		"a clip":                 {dataset.Item{Path: short}, features.Settings{}, 1.3},
		"a long recording":       {dataset.Item{Path: long}, features.Settings{}, 5},
		"a part of it":           {dataset.Item{Path: long, Start: 3, End: 5}, features.Settings{}, 2},
		"a click":                {dataset.Item{Path: long, End: 0.05}, features.Settings{}, 0.5},
		"an end beyond the file": {dataset.Item{Path: short, End: 1e7}, features.Settings{}, 1.3},
		"a rumble":               {dataset.Item{Path: long}, features.Settings{Low: 5, High: 200}, 12},
		"a given window":         {dataset.Item{Path: short}, features.Settings{Window: 8}, 8},
	} {
		if actual := inferSettings(t, []dataset.Item{test.item}, test.given).Window; actual != test.expected {
			t.Errorf("%s: the window is %g s, expected %g", name, actual, test.expected)
		}
	}
	_, err := earshot.NewExtractor(t.Context(), s.open().Items, features.Settings{Low: 20000, High: 90000})
	if err == nil || !strings.Contains(err.Error(), "recordings at 8000 Hz") {
		t.Errorf("a band that the recordings lack: %v", err)
	}
}
