package earshot_test

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/earshot-audio/earshot"
	"github.com/earshot-audio/earshot/features"
	"github.com/earshot-audio/earshot/internal/testkit"
	"github.com/earshot-audio/earshot/learn"
)

var fewFamilies = features.Settings{Families: []string{"env_mean", "env_cv", "cepstrum"}}

// loadClassifier returns a model of format version 1, of the soundLabels and fewFamilies.
func loadClassifier() *earshot.Model { return must(earshot.Load("testdata/v1-classifier.earshot")) }

// If this test fails, the format needs a new version.
func TestStoredClassifierGivesTheSameAnswers(t *testing.T) {
	m := loadClassifier()
	bird, knocks := synthesize("bird", 8000, 0.6, 100), synthesize("knocks", 8000, 0.6, 101)
	for _, test := range []struct {
		sound                    []float32
		top                      string
		probability, familiarity float64
	}{
		{bird, "bird", 0.971, 0.72},
		{knocks, "knocks", 0.96, 0.309},
		{testkit.Mix(synthesize("buzz", 8000, 0.6, 102), testkit.Gain(bird, 0.5)), "bird", 0.48, 0.013},
	} {
		actual := classify(t, m, test.sound, 8000)
		if top := actual.Top[0]; top.Label != test.top || math.Abs(top.Probability-test.probability) > 0.02 ||
			math.Abs(actual.Familiarity-test.familiarity) > 0.05 {
			t.Errorf("%s: the result is %+v", test.top, actual)
		}
	}
}

func TestSavingAndLoadingChangeNothing(t *testing.T) {
	d := newTestDirectory(t).addClips(3, soundLabels...).open()
	d.Items[0].Label = "caf\xe9" // a directory's name need not be UTF-8
	o := earshot.Options{Features: fewFamilies, Credit: "Ünsere Aufnahmen", Seed: 3}
	corpus := must(earshot.Measure(t.Context(), d, o))
	path, sound := filepath.Join(t.TempDir(), "model"), synthesize("bird", 8000, 2, 100)
	for i, name := range learn.Names() {
		o.Learner, _ = learn.Parse(name)
		o.Sketch = 16 * (i % 2)
		trained, err := corpus.Train(t.Context(), corpus.All(), o.FitOptions)
		if err == nil {
			err = trained.Save(path)
		}
		loaded, loadErr := earshot.Load(path)
		if err := errors.Join(err, loadErr); err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		diff := cmp.Diff(trained.Describe(), loaded.Describe()) +
			cmp.Diff(classify(t, trained, sound, 8000), classify(t, loaded, sound, 8000))
		if diff != "" || !slices.Equal(encodeModel(t, loaded), encodeModel(t, trained)) {
			t.Errorf("%s changed: %s", name, diff)
		}
	}
}

func TestTruncatedOrCorruptModelIsRefused(t *testing.T) {
	file := encodeModel(t, loadClassifier())
	for i := range file {
		expected := earshot.ErrDamagedModel
		if i < len(earshot.ModelMagic) {
			expected = earshot.ErrNotModel
		}
		if _, err := earshot.Parse(file[:i]); !errors.Is(err, expected) {
			t.Fatalf("cut at byte %d: %v", i, err)
		}
		file[i] ^= 1 << (i % 8)
		if _, err := earshot.Parse(file); err == nil {
			t.Fatalf("damage to byte %d went unnoticed", i)
		}
		file[i] ^= 1 << (i % 8)
	}
	file[len(earshot.ModelMagic)]++
	if _, err := earshot.Parse(file); !errors.Is(err, earshot.ErrNewerModel) {
		t.Errorf("a newer model: %v", err)
	}
}

func TestAHugeModelIsRefusedUnread(t *testing.T) {
	path := testkit.WriteFile(t, filepath.Join(t.TempDir(), "huge"), encodeModel(t, loadClassifier()))
	if err := os.Truncate(path, earshot.MaxModelBytes+1); err != nil {
		t.Fatal(err)
	}
	if _, err := earshot.Load(path); err == nil || !strings.Contains(err.Error(), "the limit is 1024") {
		t.Error(err)
	}
}

// checkUsableIfParsed gives a model a valid checksum. Whatever is then accepted must work.
func checkUsableIfParsed(t *testing.T, body []byte) {
	m, err := earshot.Parse(binary.BigEndian.AppendUint32(slices.Clip(body), crc32.ChecksumIEEE(body)))
	if err != nil {
		return
	}
	rate := m.Describe().Rate
	result := classify(t, m, testkit.Noise(rate, 2000/float64(rate), 1), rate)
	for _, p := range append(result.Top, earshot.ClassProbability{Probability: result.Familiarity}) {
		if !(p.Probability >= 0 && p.Probability <= 1.0001) {
			t.Fatalf("the result is %+v", result)
		}
	}
}

func TestCorruptModelWithValidChecksumIsSafe(t *testing.T) {
	testkit.Slow(t)
	file, random := encodeModel(t, loadClassifier()), rand.New(rand.NewPCG(1, 0))
	for range 1000 {
		changed := slices.Clone(file[:len(file)-crc32.Size])
		at := (len(changed) + random.IntN(1200) - 800) % len(changed) // most of the structure is near the ends
		changed[at] = byte(random.Uint32())
		checkUsableIfParsed(t, changed)
	}
}

func FuzzModel(f *testing.F) {
	s := newTestDirectory(f).addClips(1, soundLabels...)
	tiny := features.Settings{Families: []string{"env_mean"}}
	for _, o := range []earshot.Options{{Features: tiny}, {Features: tiny, Sketch: 4, Learner: learn.Logistic{}}} {
		file := encodeModel(f, s.train(o))
		f.Add(file[:len(file)-crc32.Size])
	}
	f.Fuzz(checkUsableIfParsed)
}

func TestLoadReportsAReadError(t *testing.T) {
	if _, err := earshot.Load(t.TempDir()); err == nil || errors.Is(err, earshot.ErrNotModel) {
		t.Errorf("reading a directory gives %v", err)
	}
}
