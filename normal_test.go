package earshot_test

import (
	"fmt"
	"math"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/earshot-audio/earshot"
	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/dataset"
	"github.com/earshot-audio/earshot/events"
	"github.com/earshot-audio/earshot/internal/testkit"
)

// synthesizeFan returns harmonics of hz over noise.
func synthesizeFan(hz, seconds float64, seed uint64) []float32 {
	sound := testkit.Noise(sceneRate, seconds, seed)
	for harmonic := 1.0; harmonic <= 4; harmonic++ {
		sound = testkit.Mix(sound, testkit.Gain(testkit.Tone(sceneRate, seconds, harmonic*hz), 0.3/harmonic))
	}
	return testkit.Gain(sound, 0.1)
}

func addTremolo(sound []float32, hz float64) []float32 {
	result := slices.Clone(sound)
	for i := range result {
		result[i] *= float32(1 + 0.4*math.Sin(2*math.Pi*hz*float64(i)/sceneRate))
	}
	return result
}

// writeFans writes a recording of each of two operating states.
func writeFans(tb testing.TB, seconds float64) *dataset.Dataset {
	var items []dataset.Item
	for i, hz := range []float64{150, 220} {
		path := filepath.Join(tb.TempDir(), fmt.Sprint(hz, ".wav"))
		items = append(items, dataset.Item{
			Path:  writeWAV(tb, path, sceneRate, synthesizeFan(hz, seconds, uint64(i))),
			Label: "fan",
		})
	}
	return must(dataset.New(tb.Context(), items))
}

// loadNormalModel returns one that was trained on writeFans for 30 s.
func loadNormalModel() *earshot.Model { return must(earshot.Load("testdata/v2-normal.earshot")) }

func TestNormalModelNamesCauses(t *testing.T) {
	var warnings []string
	trained := must(earshot.TrainNormal(t.Context(), writeFans(t, 30),
		earshot.Options{Warn: collectWarnings(&warnings)}))
	if len(warnings) != 1 || !strings.Contains(warnings[0], "too little sound to calibrate") {
		t.Errorf("the warnings are %q", warnings)
	}
	fan := synthesizeFan(220, 10, 7)
	knocks := make([]float32, len(fan))
	for i := range knocks {
		seconds := math.Mod(float64(i)/sceneRate, 1.0/7)
		knocks[i] = float32(0.05 * math.Exp(-seconds/0.004) * math.Sin(2*math.Pi*2800*seconds))
	}
	for _, m := range []*earshot.Model{trained, loadNormalModel()} {
		for hz, seconds := range map[float64]float64{150: 10, 220: 1} {
			if r := classify(t, m, synthesizeFan(hz, seconds, 8)[13:], sceneRate); r.Label != earshot.Normal ||
				r.Novelty >= 1 ||
				r.Causes != nil {
				t.Errorf("the fan at %g Hz is %s: %+v", hz, r.Label, r.Diagnosis)
			}
		}
		for expected, sound := range map[string][]float32{
			"dB at 3.1 kHz": testkit.Mix(fan,
				testkit.Gain(testkit.Tone(sceneRate, 10, 3100), 0.005)),
			"new modulation at 7 Hz, between 2.4": testkit.Mix(fan, knocks),
			"new modulation at 14 Hz":             addTremolo(fan, 14),
			"dB at 900 Hz": testkit.Mix(fan,
				testkit.Gain(testkit.Tone(sceneRate, 10, 890), 0.01)), // which beats with a harmonic
			"speed -10%":   audio.Resample(fan, sceneRate*9/10, sceneRate),
			"level +12 dB": testkit.Gain(fan, 4),
			"level -":      testkit.Silence(sceneRate, 10),
		} {
			if r := classify(t, m, sound, sceneRate); r.Label != earshot.Abnormal ||
				!strings.Contains(r.Causes[0].Description, expected) {
				t.Errorf("the result is %s with %q, expected %q", r.Label, r.Summary(), expected)
			}
		}
	}
}

func TestNoveltyDoesNotSaturate(t *testing.T) {
	m, previous := loadNormalModel(), 1.0
	for _, gain := range []float64{0.3, 0.1, 0.03, 0.01} {
		novelty := classify(t, m, testkit.Gain(synthesizeFan(150, 10, 9), gain), sceneRate).Novelty
		if novelty < 1.2*previous {
			t.Errorf("at a gain of %g the novelty is %g, after %g", gain, novelty, previous)
		}
		previous = novelty
	}
}

func TestNormalModelDetectsEvents(t *testing.T) {
	tone := slices.Concat(testkit.Silence(sceneRate, 20), testkit.Gain(testkit.Tone(sceneRate, 14, 1000), 0.01))
	scene := slices.Concat(testkit.Mix(synthesizeFan(150, 60, 3), tone), testkit.Silence(sceneRate, 13))
	progressCount := 0
	found := detectSamples(t, loadNormalModel(), scene,
		earshot.DetectOptions{Progress: func(_, _ float64) { progressCount++ }})
	checkEvents(t, found, []events.Event{event(earshot.Abnormal, 20, 34), event(earshot.Abnormal, 60, 73)}, 4)
	if progressCount != 3*73 {
		t.Errorf("progress was reported %d times, expected three a second", progressCount)
	}
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	if diff := cmp.Diff(found, detectSamples(t, loadNormalModel(), scene, earshot.DetectOptions{})); diff != "" {
		t.Errorf("the events depend on the cores:\n%s", diff)
	}
}

func TestSteadySoundRaisesNoAlarm(t *testing.T) {
	testkit.Slow(t)
	m := must(earshot.TrainNormal(t.Context(), writeFans(t, 90), earshot.Options{}))
	checkEvents(t, detectSamples(t, m, synthesizeFan(150, 600, 4), earshot.DetectOptions{}), nil, 0)
}

func TestNormalModelRefusesTooLittleSound(t *testing.T) {
	if _, err := earshot.TrainNormal(t.Context(), writeFans(t, 4), earshot.Options{}); err == nil ||
		!strings.Contains(err.Error(), "too little sound") {
		t.Errorf("training on 8 s gives the error %v", err)
	}
	if _, err := loadNormalModel().Classify(t.Context(), synthesizeFan(150, 0.1, 1), sceneRate); err == nil {
		t.Error("0.1 s was classified, expected an error")
	}
}

func BenchmarkTrainNormalOnTenMinutes(b *testing.B) {
	d := writeFans(b, 300)
	for b.Loop() {
		must(earshot.TrainNormal(b.Context(), d, earshot.Options{}))
	}
}

func BenchmarkScoreNovelty(b *testing.B) {
	const seconds = 600
	m, sound := must(earshot.TrainNormal(b.Context(), writeFans(b, seconds/2), earshot.Options{})),
		synthesizeFan(150, seconds, 5)
	for b.Loop() {
		detectSamples(b, m, sound, earshot.DetectOptions{})
	}
	b.ReportMetric(seconds*float64(b.N)/b.Elapsed().Seconds(), "x-real-time")
}
