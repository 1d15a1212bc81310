package earshot_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"testing"

	"github.com/earshot-audio/earshot"
	"github.com/earshot-audio/earshot/dataset"
	"github.com/earshot-audio/earshot/internal/testkit"
	"github.com/earshot-audio/earshot/warning"
)

// synthesize computes one instance of a buzz, a bird or knocks, over a little noise.
func synthesize(label string, rate int, seconds float64, seed uint64) []float32 {
	pitch := 0.9 + 0.2*rand.New(rand.NewPCG(seed, 2)).Float64()
	var sound []float32
	switch label {
	case "buzz":
		sound = testkit.Mix(testkit.Tone(rate, seconds, 220*pitch), testkit.Tone(rate, seconds, 660*pitch))
	case "bird":
		sound = testkit.Chirps(rate, seconds, 1400*pitch)
	case "knocks":
		sound = testkit.Clicks(rate, seconds, 9*pitch, seed)
	}
	return testkit.Mix(sound, testkit.Gain(testkit.Noise(rate, seconds, seed), 0.05))
}

var soundLabels = []string{"bird", "buzz", "knocks"}

// A testDirectory is a directory of classes that a test fills.
type testDirectory struct {
	tb        testing.TB
	directory string
	count     uint64
}

func newTestDirectory(tb testing.TB) *testDirectory {
	return &testDirectory{tb: tb, directory: tb.TempDir()}
}

func (s *testDirectory) add(label string, rate int, sound []float32) (path string) {
	s.count++
	return writeWAV(s.tb, filepath.Join(s.directory, label, fmt.Sprint(s.count, ".wav")), rate, sound)
}

// addClips adds count clips of each label, at 8 kHz.
func (s *testDirectory) addClips(count int, labels ...string) *testDirectory {
	for _, label := range labels {
		for range count {
			s.add(label, 8000, synthesize(label, 8000, 0.6, s.count))
		}
	}
	return s
}

func (s *testDirectory) open() *dataset.Dataset {
	return must(dataset.Open(s.tb.Context(), s.directory))
}

// train omits the everyday sounds, which would be most of the time.
func (s *testDirectory) train(o earshot.Options) *earshot.Model {
	o.NoEveryday = true
	return must(earshot.Train(s.tb.Context(), s.open(), o))
}

// must panics on an error in a test's setup.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func writeWAV(tb testing.TB, path string, rate int, sound []float32) string {
	return testkit.WriteFile(tb, path, testkit.WAV(rate, sound))
}

// collectWarnings returns an Options.Warn that appends to messages.
func collectWarnings(messages *[]string) func(warning.Warning) {
	return func(w warning.Warning) { *messages = append(*messages, w.Message) }
}

func classify(tb testing.TB, m *earshot.Model, samples []float32, rate int) earshot.Result {
	return must(m.Classify(tb.Context(), samples, rate))
}

func encodeModel(tb testing.TB, m *earshot.Model) []byte {
	tb.Helper()
	var file bytes.Buffer
	if err := m.Write(&file); err != nil {
		tb.Fatal(err)
	}
	return file.Bytes()
}
