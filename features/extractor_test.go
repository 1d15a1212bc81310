package features

import (
	"encoding/json"
	"flag"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/internal/testkit"
)

func measureVector(e *Extractor, samples []float32) []float32 {
	vector := make([]float32, e.Size())
	e.Measure(vector, samples)
	return vector
}

func measureVariant(e *Extractor, samples []float32, seed uint64) []float32 {
	vector := make([]float32, e.Size())
	e.MeasureVariant(vector, samples, seed)
	return vector
}

// newScene has tones, sweeps, onsets and noise, so that every family responds.
func newScene(rate int, seconds float64) []float32 {
	chirps, tone := testkit.Chirps(rate, seconds, 0.06*float64(rate)), testkit.Tone(rate, seconds/2, 0.02*float64(rate))
	noise := testkit.Gain(testkit.Noise(rate, seconds, 2), 0.2)
	return testkit.Mix(chirps, tone, testkit.Clicks(rate, seconds, 7, 1), noise)
}

func isFinite(vector []float32) bool {
	return !slices.ContainsFunc(vector, func(x float32) bool { return !(math.Abs(float64(x)) <= math.MaxFloat32) })
}

var updateGolden = flag.Bool("update", false, "rewrite testdata/v1-default.json")

// Stored models and indexes rely on what each column means. If this test fails,
// their formats need new versions.
func TestDefaultFeaturesMatchGoldenValues(t *testing.T) {
	const path, valueCount, tolerance = "testdata/v1-default.json", 12, 0.005
	type golden struct {
		Name   string
		Size   int
		Values []float32 // a stratified sample
	}
	e := newExtractor(t, Settings{})
	vector, random := measureVector(e, newScene(16000, 2)), rand.New(rand.NewPCG(1, 0))
	var actual, expected []golden
	for _, f := range e.Families() {
		p := golden{Name: f.Name, Size: f.Size()}
		for i := range valueCount {
			p.Values = append(p.Values, vector[i*p.Size/valueCount+random.IntN(p.Size/valueCount)])
		}
		actual = append(actual, p)
		vector = vector[p.Size:]
	}
	if *updateGolden {
		content, _ := json.Marshal(actual)
		testkit.WriteFile(t, path, []byte(strings.ReplaceAll(string(content), "},", "},\n")+"\n"))
	}
	content, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(content, &expected)
	}
	if err != nil || len(actual) != len(expected) {
		t.Fatalf("%d families, expected %d; %v", len(actual), len(expected), err)
	}
	for i, p := range actual {
		if g := expected[i]; p.Name != g.Name || p.Size != g.Size || !isNear(p.Values, g.Values, tolerance) {
			t.Errorf("family is %v, expected %v", p, expected[i])
		}
	}
}

func isNear(a, b []float32, tolerance float64) bool {
	return slices.EqualFunc(a, b, func(x, y float32) bool { return math.Abs(float64(x-y)) <= tolerance })
}

func TestVectorIsInvariantToGainOffsetAndPadding(t *testing.T) {
	e, sound := newExtractor(t, Settings{}), newScene(16000, 1)
	expected := measureVector(e, sound)
	for name, changed := range map[string][]float32{
		"gain −60 dB": testkit.Gain(sound, 1e-3),
		"gain 600 dB": testkit.Gain(sound, 1e30),
		"inverted":    testkit.Gain(sound, -1),
		"offset":      testkit.Mix(sound, slices.Repeat([]float32{0.5}, len(sound))),
		"padded":      slices.Concat(make([]float32, 123), sound, make([]float32, 20000)),
	} {
		if !isNear(measureVector(e, changed), expected, 0.005) {
			t.Errorf("%s: the vector changed", name)
		}
	}
	if isNear(measureVector(e, sound[:12000]), expected, 0.005) {
		t.Error("another sound has the same vector")
	}
}

func TestDegenerateSoundsHaveFiniteVectors(t *testing.T) {
	const rate = 8000
	noise := testkit.Noise(rate, 0.3, 1)
	clipped := testkit.Gain(testkit.Tone(rate, 0.3, 100), 1000)
	for i, x := range clipped {
		clipped[i] = min(max(x, -1), 1)
	}
	sounds := map[string][]float32{
		"no samples": nil, "one": {0.5}, "two": {0.5, -0.5}, "seven": noise[:7], "a click": noise[:rate/20],
		"an impulse": slices.Concat(make([]float32, 1500), []float32{1}, make([]float32, 1500)),
		"an offset":  slices.Repeat([]float32{0.3}, 3000), "Nyquist tone": slices.Repeat([]float32{1, -1}, 1500),
		"clipping": clipped, "maximum floats": testkit.Gain(clipped, math.MaxFloat32),
		"zeros": make([]float32, 3000), "subnormal floats": testkit.Gain(noise, 1e-40),
	}
	for _, preset := range Presets() {
		e := newExtractor(t, Settings{Preset: preset, Rate: rate})
		for name, sound := range sounds {
			if !isFinite(measureVector(e, sound)) {
				t.Errorf("%s: %s is not finite", preset, name)
			}
			for seed := uint64(0); seed < 4 && preset == Default; seed++ {
				if !isFinite(measureVariant(e, sound, seed)) {
					t.Errorf("variant %d of %s is not finite", seed, name)
				}
			}
		}
	}
}

func TestValidSettingsGiveFiniteVectors(t *testing.T) {
	testkit.Slow(t)
	random := rand.New(rand.NewPCG(1, 0))
	drawLogUniform := func(low, high float64) float64 { return low * math.Pow(high/low, random.Float64()) }
	for i := range uint64(90) {
		s := Settings{Preset: Presets()[i%3], Rate: int(drawLogUniform(100, 400_000))}
		s.High = float64(s.Rate) / 2 / []float64{1, drawLogUniform(1, 4), drawLogUniform(1, 64)}[random.IntN(3)]
		s.Low = s.High / []float64{1.11, drawLogUniform(1.11, 1000)}[random.IntN(2)]
		e := newExtractor(t, s)
		sound := testkit.Noise(s.Rate, drawLogUniform(10, 20000)/float64(s.Rate), i)
		if !isFinite(measureVector(e, sound)) {
			t.Errorf("%+v: the vector is not finite", s)
		}
		if !isFinite(measureVariant(e, sound, i)) {
			t.Errorf("%+v: a variant is not finite", s)
		}
		once, twice := e.Settings(), newExtractor(t, e.Settings()).Settings()
		if twice.Low != once.Low || twice.Window != once.Window {
			t.Errorf("%+v became %+v when resolved twice", once, twice)
		}
	}
}

func TestWorkspaceIsStateless(t *testing.T) {
	sound := newScene(8000, 0.6)
	for _, preset := range Presets() {
		e := newExtractor(t, Settings{Preset: preset, Rate: 8000})
		w := newWorkspace(e.settings, e.preset)
		measure := func(samples []float32) []float32 {
			vector := make([]float32, e.Size())
			e.measureWith(vector, samples, w)
			return vector
		}
		first := measure(sound)
		measure(testkit.Noise(8000, 1.5, 3))
		if !slices.Equal(measure(sound), first) {
			t.Errorf("%s: a vector depends on the previous window", preset)
		}
	}
}

func TestVariantIsDeterminedBySeed(t *testing.T) {
	e, sound := newExtractor(t, Settings{Rate: 8000}), newScene(8000, 1)
	measureVariant(e, newScene(8000, 3), 1)
	for seed := range uint64(6) {
		actual := measureVariant(e, sound, seed)
		expected := measureVariant(newExtractor(t, e.Settings()), sound, seed)
		if !slices.Equal(actual, expected) || slices.Equal(actual, measureVariant(e, sound, seed+1)) {
			t.Errorf("seed %d: the variant depends on earlier calls, or equals that of the next seed", seed)
		}
	}
}

func TestSelectedFamilyEqualsSliceOfFullVector(t *testing.T) {
	all, sound := newExtractor(t, Settings{Rate: 8000}), newScene(8000, 0.6)
	full := measureVector(all, sound)
	for _, f := range all.Families() {
		e := newExtractor(t, Settings{Rate: 8000, Families: []string{f.Name}})
		if !slices.Equal(measureVector(e, sound), full[:f.Size()]) {
			t.Errorf("%s differs when it is measured alone", f.Name)
		}
		full = full[f.Size():]
	}
}

func TestNewRejectsInvalidSettings(t *testing.T) {
	for _, test := range []struct {
		Settings
		expected string
	}{
		{Settings{Preset: "best"}, "unknown preset"},
		{Settings{Rate: 99}, "rate is 99"},
		{Settings{Rate: -1}, "rate is -1"},
		{Settings{Rate: 2_000_001}, "rate is"},
		{Settings{High: 8001}, "at most 8000 Hz"},
		{Settings{High: math.NaN()}, "upper edge is NaN"},
		{Settings{Low: 1000, High: 1050}, "too narrow"},
		{Settings{Low: math.NaN()}, "too narrow"},
		{Settings{High: 100}, "at most 12800 Hz"},
		{Settings{Window: 0.01}, "expected 0.1 to 375 s"},
		{Settings{Window: math.Inf(1)}, "expected 0.1 to 375 s"},
		{Settings{Channel: -1}, "no channel -1"},
		{Settings{Families: []string{"mfcc"}}, `no family "mfcc"`},
	} {
		if _, err := New(test.Settings); err == nil || !strings.Contains(err.Error(), test.expected) {
			t.Errorf("%+v: error is %v, expected %q", test.Settings, err, test.expected)
		}
	}
}

func newExtractor(tb testing.TB, settings Settings) *Extractor {
	tb.Helper()
	e, err := New(settings)
	if err != nil {
		tb.Fatal(err)
	}
	return e
}

func flattenJSON(nested any) (flat []float64) {
	if x, ok := nested.(float64); ok {
		return []float64{x}
	}
	for _, part := range nested.([]any) {
		flat = append(flat, flattenJSON(part)...)
	}
	return flat
}

// assertMatchesToolbox compares base.wav's statistics with base.json, which McDermott's
// Sound Texture Synthesis Toolbox computed.
func assertMatchesToolbox(t *testing.T, base string) {
	e := newExtractor(t, Settings{Preset: McDermott})
	samples, _, err := audio.Load(t.Context(), base+".wav", e.AudioOptions())
	if err != nil {
		t.Fatal(err)
	}
	text, err := os.ReadFile(base + ".json")
	if err != nil {
		t.Fatal(err)
	}
	var reference map[string]any
	if err := json.Unmarshal(text, &reference); err != nil {
		t.Fatal(err)
	}
	vector := measureVector(e, samples)
	for _, f := range e.Families() {
		actual := vector[:f.Size()]
		vector = vector[f.Size():]
		if reference[f.Name] == nil {
			continue
		}
		expected := flattenJSON(reference[f.Name])
		delete(reference, f.Name)
		var signal, noise float64
		for i, x := range expected {
			signal += x * x
			noise += math.Pow(x-float64(actual[i]), 2)
		}
		snr := 10 * math.Log10(signal/noise)
		t.Logf("%s: %.1f dB", f.Name, snr)
		if len(actual) != len(expected) || !(snr >= 27) {
			t.Errorf("%s: %d values (expected %d), SNR %.1f dB (expected 27)", f.Name, len(actual), len(expected), snr)
		}
	}
	for name := range reference {
		t.Errorf("%s was not measured", name)
	}
}

func TestMcDermottMatchesToolbox(t *testing.T) {
	t.Run("made", func(t *testing.T) { assertMatchesToolbox(t, "testdata/made") })
	for _, name := range []string{"baby", "helicopter", "rain"} {
		t.Run(name, func(t *testing.T) { assertMatchesToolbox(t, filepath.Join(testkit.Data(t, "texture"), name)) })
	}
}

func BenchmarkMeasure(b *testing.B) {
	for _, name := range Presets() {
		b.Run(name, func(b *testing.B) {
			e := newExtractor(b, Settings{Preset: name, Rate: 16000})
			sound, vector := testkit.Noise(16000, 5, 1), make([]float32, e.Size())
			b.ReportAllocs()
			for b.Loop() {
				e.Measure(vector, sound)
			}
		})
	}
}
