package earshot_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/google/go-cmp/cmp"

	"github.com/earshot-audio/earshot"
	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/dataset"
	"github.com/earshot-audio/earshot/events"
	"github.com/earshot-audio/earshot/internal/testkit"
)

// callSweeps holds each class's first and last frequency, as fractions of the sample rate.
var callSweeps = map[string][2]float64{"rise": {0.15, 0.22}, "fall": {0.3, 0.25}}

// synthesizeCalls returns noise with count sweeps of about callSeconds each, and their labels.
func synthesizeCalls(rate int, callSeconds float64, count int, seed uint64) (sound []float32, labels []events.Event) {
	const spacing = 5 // calls
	random := rand.New(rand.NewPCG(seed, 3))
	sound = testkit.Gain(testkit.Noise(rate, spacing*callSeconds*float64(count+1), seed), 0.03)
	for i := range count {
		label := []string{"rise", "fall"}[random.IntN(2)]
		start := (spacing*float64(i) + 1 + 3*random.Float64()) * callSeconds
		e := event(label, start, start+callSeconds*(0.8+0.4*random.Float64()))
		call, sweep := sound[int(e.Start*float64(rate)):int(e.End*float64(rate))], callSweeps[label]
		for n := range call {
			x := float64(n) / float64(len(call))
			phase := 2 * math.Pi * float64(n) * (sweep[0] + (sweep[1]-sweep[0])*x/2)
			call[n] += float32(0.2 * math.Sqrt(math.Sin(math.Pi*x)) * math.Sin(phase))
		}
		labels = append(labels, e)
	}
	return sound, labels
}

// writeLabelled writes a recording and its Audacity labels.
func writeLabelled(tb testing.TB, path string, rate int, sound []float32, labels []events.Event) string {
	var text bytes.Buffer
	for _, e := range labels {
		fmt.Fprintf(&text, "%f\t%f\t%s\n", e.Start, e.End, e.Label)
	}
	testkit.WriteFile(tb, path+".txt", text.Bytes())
	return writeWAV(tb, path+".wav", rate, sound)
}

// checkCalls tests a model on new calls: their times, their bands, and that a pipe gives the same.
func checkCalls(t *testing.T, m *earshot.Model, rate int, callSeconds float64) {
	t.Helper()
	sound, expected := synthesizeCalls(rate, callSeconds, 30, 99)
	path := writeWAV(t, filepath.Join(t.TempDir(), "test.wav"), rate, sound)
	actual := must(m.DetectFile(t.Context(), path, earshot.DetectOptions{})).Events
	if counts := must(events.Compare(expected, actual, events.DefaultSettings())).Calls; counts.F1() < 0.9 {
		t.Errorf("the counts are %+v, expected an F1 of 0.9", counts)
	}
	for _, e := range actual {
		sweep := callSweeps[e.Label]
		low, high := min(sweep[0], sweep[1])*float64(rate), max(sweep[0], sweep[1])*float64(rate)
		if e.Probability > 0.5 && (math.Abs(e.Low/low-1) > 0.15 || math.Abs(e.High/high-1) > 0.15) {
			t.Errorf("the call is %+v, expected %g to %g Hz", e, low, high)
		}
	}
	pipe := iotest.HalfReader(bytes.NewReader(testkit.WAV(rate, sound)))
	stream := must(audio.NewStream(t.Context(), pipe, m.Extractor().AudioOptions()))
	defer stream.Close()
	piped := must(m.DetectStream(t.Context(), stream, path, earshot.DetectOptions{})).Events
	if diff := cmp.Diff(actual, piped); diff != "" {
		t.Errorf("a pipe differs from a file: %s", diff)
	}
}

func TestCallsAreFoundAtAnyTimeScaleLong(t *testing.T) {
	testkit.Long(t)
	for rate, callSeconds := range map[int]float64{16000: 0.08, 250000: 0.003} {
		sound, labels := synthesizeCalls(rate, callSeconds, 40, 1)
		path := writeLabelled(t, filepath.Join(t.TempDir(), "train"), rate, sound, labels)
		checkCalls(t, trainDetector(t, path, earshot.Options{CallSteps: 80}), rate, callSeconds)
	}
}

// loadCallDetector returns a model of format version 2, of 80 ms calls at 16 kHz.
func loadCallDetector() *earshot.Model { return must(earshot.Load("testdata/v2-calls.earshot")) }

func TestStoredCallDetectorFindsCalls(t *testing.T) { checkCalls(t, loadCallDetector(), 16000, 0.08) }

func TestCancellationKeepsTheCallsSoFar(t *testing.T) {
	sound, expected := synthesizeCalls(16000, 0.08, 5, 5)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	m, seconds := loadCallDetector(), float64(len(sound))/16000
	stream := must(audio.FromSamples(append(sound, testkit.Noise(16000, 9, 1)...), 16000, m.Extractor().AudioOptions()))
	actual, err := m.DetectStream(ctx, stream, "", earshot.DetectOptions{Progress: func(position, _ float64) {
		if position >= seconds {
			cancel()
		}
	}})
	if !errors.Is(err, context.Canceled) || len(actual.Events) < len(expected) {
		t.Errorf("the result is %+v, %v; expected %d calls", actual.Events, err, len(expected))
	}
}

func TestCallDetectorClassifies(t *testing.T) {
	sound, labels := synthesizeCalls(16000, 0.08, 1, 5)
	if result := classify(t, loadCallDetector(), sound, 16000); result.Label != labels[0].Label || result.Rejected {
		t.Errorf("the result is %+v, expected %s", result, labels[0].Label)
	}
	if result := classify(t, loadCallDetector(), testkit.Noise(16000, 1, 1), 16000); !result.Rejected {
		t.Errorf("noise gives %+v", result)
	}
}

func TestClassThresholdOverridesTheCommonOne(t *testing.T) {
	sound, _ := synthesizeCalls(16000, 0.08, 10, 5)
	path := writeWAV(t, filepath.Join(t.TempDir(), "test.wav"), 16000, sound)
	o := earshot.DetectOptions{Threshold: 1, Thresholds: map[string]float64{"fall": 0.2}}
	actual := must(loadCallDetector().DetectFile(t.Context(), path, o)).Events
	if len(actual) == 0 || slices.ContainsFunc(actual, func(e events.Event) bool { return e.Label != "fall" }) {
		t.Errorf("the events are %+v, expected only falls", actual)
	}
}

func TestCallsAndLongSoundsShareADetector(t *testing.T) {
	testkit.Slow(t)
	directory := newTestDirectory(t)
	for i := range uint64(4) {
		directory.add("hum", sceneRate, synthesizeEvent("hum", 2, 1+0.02*float64(i), i))
	}
	sound, labels := synthesizeCalls(sceneRate, 0.08, 40, 1)
	writeLabelled(t, filepath.Join(directory.directory, "calls"), sceneRate, sound, labels)
	m := must(earshot.Parse(encodeModel(t, trainDetector(t, directory.directory, earshot.Options{CallSteps: 80}))))

	sound, expected := synthesizeCalls(sceneRate, 0.08, 20, 2)
	tail := testkit.Gain(testkit.Noise(sceneRate, 6, 3), 0.03)
	copy(tail[2*sceneRate:], testkit.Mix(tail[2*sceneRate:4*sceneRate], synthesizeEvent("hum", 2, 1.03, 9)))
	humStart := float64(len(sound))/sceneRate + 2
	expected = append(expected, event("hum", humStart, humStart+2))
	path := writeWAV(t, filepath.Join(t.TempDir(), "test.wav"), sceneRate, append(sound, tail...))
	actual := must(m.DetectFile(t.Context(), path, earshot.DetectOptions{})).Events
	for label, score := range must(events.Compare(expected, actual, events.DefaultSettings())).PerClass {
		if score.Calls.Recall() < 0.9 {
			t.Errorf("%s: the counts are %+v", label, score.Calls)
		}
	}
}

// Whatever a label's length and position, it is learned, and the model can be stored and run.
func TestEveryLabelIsLearnedLong(t *testing.T) {
	testkit.Long(t)
	random := rand.New(rand.NewPCG(15, 0))
	for trial := range 24 {
		rate := []int{8000, 11025, 22050, 44100, 96000, 250000}[trial%6]
		labelSeconds := 0.001 * math.Pow(1500, random.Float64())
		seconds := labelSeconds * math.Pow(3/labelSeconds, float64(trial%4)/3)
		start := (seconds - labelSeconds) * []float64{0, 1, random.Float64()}[random.IntN(3)]
		o := earshot.Options{CallSteps: 1, NoEveryday: trial >= 6}
		if trial%5 == 4 { // short labels for the detector of long sounds
			o.Features.Window, rate = 0.48, 16000
		}
		t.Run(fmt.Sprintf("%.4f s at %.4f of %.4f s, %d Hz", labelSeconds, start, seconds, rate), func(t *testing.T) {
			sound := testkit.Gain(testkit.Noise(rate, seconds, 1), 0.01)
			copy(sound[int(start*float64(rate)):], testkit.Tone(rate, labelSeconds, float64(rate)/5))
			labels := []events.Event{event("tone", start, start+labelSeconds)}
			path := writeLabelled(t, filepath.Join(t.TempDir(), "train"), rate, sound, labels)
			var warnings []string
			o.Warn = collectWarnings(&warnings)
			m := must(earshot.Parse(encodeModel(t, trainDetector(t, path, o))))
			text := strings.Join(warnings, "; ")
			if strings.Contains(text, "skipped") || strings.Contains(text, "no sound") {
				t.Error(text)
			}
			must(m.DetectFile(t.Context(), path, earshot.DetectOptions{Threshold: 0.01}))
		})
	}
}

func TestLabelInTheLastMomentsIsLearnedLong(t *testing.T) {
	testkit.Long(t)
	sound := testkit.Gain(testkit.Noise(sceneRate, 10.9, 1), 0.01) // training splits recordings at 10.24 s
	copy(sound[10.3*sceneRate:], testkit.Tone(sceneRate, 0.5, 1000))
	labels := []events.Event{event("tone", 10.3, 10.8)}
	path := writeLabelled(t, filepath.Join(t.TempDir(), "train"), sceneRate, sound, labels)
	var o earshot.Options
	o.Features.Window = 0.48
	actual := must(trainDetector(t, path, o).DetectFile(t.Context(), path, earshot.DetectOptions{})).Events
	if len(actual) != 1 || actual[0].End < 10.3 {
		t.Errorf("the events are %+v", actual)
	}
}

func TestCrossValidationKeepsCopiesInOneFoldLong(t *testing.T) {
	testkit.Long(t)
	directory := t.TempDir()
	for i, seed := range []uint64{1, 2, 1} {
		sound, labels := synthesizeCalls(16000, 0.08, 30, seed)
		writeLabelled(t, filepath.Join(directory, fmt.Sprint(i)), 16000, sound, labels)
	}
	d := must(dataset.OpenEvents(t.Context(), directory))
	e := must(earshot.EvaluateDetector(t.Context(), d, earshot.Options{CallSteps: 80}, events.DefaultSettings()))
	if e.Split.Count != 2 || e.Total.Reference != 90 || e.Total.F1() < 0.9 {
		t.Errorf("there are %d folds and the counts are %+v, expected 2 and 90 labels", e.Split.Count, e.Total)
	}
}

func BenchmarkTrainCalls(b *testing.B) {
	d := must(dataset.OpenEvents(b.Context(), testkit.Data(b, "calls", "finch", "train")))
	for b.Loop() {
		must(earshot.TrainDetector(b.Context(), d, earshot.Options{CallSteps: 300}))
	}
}
