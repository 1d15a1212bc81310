package earshot_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/earshot-audio/earshot"
	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/dataset"
	"github.com/earshot-audio/earshot/features"
	"github.com/earshot-audio/earshot/internal/testkit"
	"github.com/earshot-audio/earshot/learn"
)

func TestAModelDependsOnItsSeedAndNotOnThreads(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	s := newTestDirectory(t).addClips(2, soundLabels...)
	s.add("bird", 22050, synthesize("bird", 22050, 3, 1)) // resampled, and of several windows
	settings := features.Settings{Window: 1}
	if testing.Short() {
		settings.Families = fewFamilies.Families
	}
	file := func(threads int, seed uint64) []byte {
		runtime.GOMAXPROCS(threads)
		return encodeModel(t, s.train(earshot.Options{Seed: seed, Features: settings}))
	}
	if expected := file(1, 7); !bytes.Equal(file(5, 7), expected) {
		t.Error("five threads give another model than one does")
	} else if bytes.Equal(file(2, 8), expected) {
		t.Error("the seed makes no difference")
	}
}

func TestRareClassIsPredicted(t *testing.T) {
	testkit.Slow(t)
	var warnings []string
	m := newTestDirectory(t).addClips(100, "buzz").addClips(1, "bird", "knocks").
		train(earshot.Options{Features: fewFamilies, Warn: collectWarnings(&warnings)})
	for _, label := range soundLabels {
		for seed := range uint64(4) {
			if actual := classify(t, m, synthesize(label, 8000, 0.6, 1000+seed), 8000); actual.Label != label {
				t.Errorf("%s %d is named %+v", label, seed, actual)
			}
		}
	}
	if len(warnings) != 1 || !strings.HasSuffix(warnings[0], "probabilities are rough: bird, knocks") {
		t.Errorf("warnings: %q", warnings)
	}
}

func TestTrainingFailsClearly(t *testing.T) {
	s := newTestDirectory(t)
	s.add("a", 8000, testkit.Silence(8000, 1))
	o := earshot.Options{Features: fewFamilies}
	if _, err := earshot.Train(t.Context(), s.open(), o); err == nil || !strings.Contains(err.Error(), "no sound") {
		t.Errorf("only silence: %v", err)
	}
	empty := s.addClips(1, "bird").add("b", 8000, nil)
	_, err := earshot.Train(t.Context(), s.open(), o)
	if !errors.Is(err, audio.ErrEmpty) || !strings.Contains(err.Error(), empty) {
		t.Errorf("an empty file without Unreadable: %v", err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	o.Progress = func(string, int, int) { cancel() }
	_, err = earshot.Train(ctx, newTestDirectory(t).addClips(2, soundLabels...).open(), o)
	if !errors.Is(err, context.Canceled) {
		t.Errorf("cancelled: %v", err)
	}
}

// Each sound is in both classes and in one fold, so that the least trace of how
// it was stored is all that there is to learn.
func TestNeitherRateNorPaddingIsACue(t *testing.T) {
	testkit.Slow(t)
	const sounds, high = 90, 22050
	padded := func(x []float32) []float32 { return slices.Concat(make([]float32, 3001), x, make([]float32, 9000)) }
	for name, test := range map[string]struct {
		analysedAt, rate         int
		change                   func([]float32) []float32
		minAccuracy, maxAccuracy float64
	}{
		"rate":           {0, 8000, func(x []float32) []float32 { return audio.Resample(x, high, 8000) }, 0, 0.6},
		"rate, too wide": {16000, 8000, func(x []float32) []float32 { return audio.Resample(x, high, 8000) }, 0.9, 1},
		"padding":        {0, high, padded, 0, 0.6},
		// Resampling leaves a faint trace of padding, which otherwise identical pairs expose.
		"padding, resampled": {8000, high, padded, 0, 0.75},
	} {
		s, d := newTestDirectory(t), new(dataset.Dataset)
		for i := range uint64(sounds) {
			// A loud hum, cut off abruptly, makes the clearest click.
			hum := testkit.Tone(high, 0.6, 100+200*rand.New(rand.NewPCG(i, 0)).Float64())[1000:]
			sound := testkit.Mix(hum, testkit.Gain(synthesize(soundLabels[i%3], high, 0.5, i), 0.02))
			plain, changed := s.add("plain", high, sound), s.add("changed", test.rate, test.change(sound))
			d.Items = append(d.Items,
				dataset.Item{Path: plain, Label: "plain", Group: fmt.Sprint(i)},
				dataset.Item{Path: changed, Label: "changed", Group: fmt.Sprint(i)})
		}
		o := earshot.Options{Folds: 2, Features: features.Settings{Rate: test.analysedAt}, Learner: learn.Logistic{}}
		e := must(earshot.Evaluate(t.Context(), d, o))
		t.Logf("%s: %.2f", name, e.Accuracy)
		if e.Accuracy < test.minAccuracy || e.Accuracy > test.maxAccuracy {
			t.Errorf("%s: the accuracy is %.2f", name, e.Accuracy)
		}
	}
}

func TestEquivalentOptionsTrainTheSameModel(t *testing.T) {
	s := newTestDirectory(t).addClips(3, "bird", "buzz")
	expected := encodeModel(t, s.train(earshot.Options{Features: fewFamilies}))
	for _, o := range []earshot.Options{{Learner: &learn.Ridge{}}, {Seed: 1}} {
		o.Features = fewFamilies
		if !bytes.Equal(encodeModel(t, s.train(o)), expected) {
			t.Errorf("%+v trains another model than the zero value", o.FitOptions)
		}
	}
}
