package synth

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/auditory"
	"github.com/earshot-audio/earshot/internal/testkit"
)

const testRate = MinRate

func makeNoisyClicks(seconds float64) []float32 {
	return testkit.Mix(testkit.Gain(testkit.Noise(testRate, seconds, 1), 0.2), testkit.Clicks(testRate, seconds, 7, 2))
}

func mustMeasure(tb testing.TB, sound []float32, rate int) *Statistics {
	tb.Helper()
	s, err := Measure(sound, rate)
	if err != nil {
		tb.Fatal(err)
	}
	return s
}

func mustSynthesize(tb testing.TB, target *Statistics, o Options) ([]float32, Report) {
	tb.Helper()
	sound, report, err := Sound(tb.Context(), target, o)
	if err != nil {
		tb.Fatal(err)
	}
	return sound, report
}

func correlate(a, b []float32) float64 {
	return float64(f32.DotProduct(a, b)) / math.Sqrt(float64(f32.SumOfSquares(a)*f32.SumOfSquares(b)))
}

func measureDBFS(sound []float32) float64 { return 20 * math.Log10(float64(f32.StdDev(sound))) }

func TestSoundMatchesStatisticsButNotWaveform(t *testing.T) {
	path := testkit.Data(t, "ambient", "fireplace.mp3")
	original, _, err := audio.Load(t.Context(), path, audio.Options{Rate: DefaultRate, End: 5})
	if err != nil {
		t.Fatal(err)
	}
	target := mustMeasure(t, original, DefaultRate)
	sound, report := mustSynthesize(t, target, Options{Steps: 50})
	actual, err := extractStatistics(sound, DefaultRate)
	if err != nil {
		t.Fatal(err)
	}
	remeasured := computeAgreements(target.selectFamilies(nil), target, actual)
	if len(remeasured) != 9 {
		t.Fatalf("agreements are %v, expected the paper's nine families", remeasured)
	}
	for i, a := range remeasured {
		if reported := report.Agreements[i].DB; a.DB < PassMark || math.Abs(a.DB-reported) > 0.1 {
			t.Errorf("%s agrees to %.1f dB, reported as %.1f", a.Family, a.DB, reported)
		}
	}
	if r := correlate(original, sound); math.Abs(r) > 0.1 {
		t.Errorf("waveform correlation is %.2f, expected within ±0.1", r)
	}
	if math.Abs(measureDBFS(sound)-measureDBFS(original)) > 0.01 {
		t.Errorf("level is %.2f dBFS, expected %.2f", measureDBFS(sound), measureDBFS(original))
	}
}

func TestOnlySelectedFamiliesAreImposed(t *testing.T) {
	target := mustMeasure(t, makeNoisyClicks(1), testRate)
	sound, report := mustSynthesize(t, target, Options{Seconds: 1, Families: []string{"band_var"}})
	if len(report.Agreements) != 1 || report.Agreements[0].DB < PassMark {
		t.Errorf("agreements are %v, expected only band_var, converged", report.Agreements)
	}
	meanKurtosis := func(s *Statistics) float32 { return f32.Mean(s.values["band_kurt"][auditory.Bands/2:]) }
	if actual := meanKurtosis(mustMeasure(t, sound, testRate)); actual > 3.3 || meanKurtosis(target) < 6 {
		t.Errorf("kurtosis is %g and the target's is %g, expected about 3 and at least 6", actual, meanKurtosis(target))
	}
}

func TestSoundDependsOnSeedNotCoreCount(t *testing.T) {
	target := mustMeasure(t, makeNoisyClicks(1), testRate)
	o := Options{Seconds: 0.5, Steps: 6, Families: []string{"all"}}
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	first, _ := mustSynthesize(t, target, o)
	runtime.GOMAXPROCS(5)
	if repeated, _ := mustSynthesize(t, target, o); !slices.Equal(first, repeated) {
		t.Error("the sound depends on the number of cores")
	}
	o.Seed = 2
	if other, _ := mustSynthesize(t, target, o); math.Abs(correlate(first, other)) > 0.2 {
		t.Error("sounds from different seeds are correlated")
	}
}

// Low tones have a small second difference, so a discontinuity between blocks is an outlier.
func TestLongLoopIsContinuous(t *testing.T) {
	testkit.Slow(t)
	target := mustMeasure(t, testkit.Mix(testkit.Tone(testRate, 1, 50), testkit.Tone(testRate, 1, 80)), testRate)
	var sound []float32
	var boundaries []int
	o := Options{Seconds: 51.5, Loop: true, Steps: 1, Level: -20, Families: []string{"band_var"}}
	_, err := Stream(t.Context(), target, o, func(chunk []float32) error {
		sound = append(sound, chunk...)
		boundaries = append(boundaries, len(sound))
		if math.Abs(measureDBFS(chunk)+20) > 1 {
			t.Errorf("chunk level is %.1f dBFS, expected -20", measureDBFS(chunk))
		}
		return nil
	})
	if err != nil || len(sound) != 51.5*testRate || len(boundaries) != 3 {
		t.Fatalf("%d samples in %d chunks and error %v, expected 51.5 s in 3", len(sound), len(boundaries), err)
	}
	looped, differences := slices.Concat(sound, sound[:2]), make([]float32, len(sound))
	for i := range differences {
		differences[i] = looped[i] - 2*looped[i+1] + looped[i+2]
	}
	if peak, deviation := f32.MaxAbs(differences), f32.StdDev(differences); peak > 7*deviation {
		t.Errorf("second difference is %.0f standard deviations at sample %d, expected at most 7; chunks end at %v",
			peak/deviation, f32.MaxIdx(differences), boundaries)
	}
}

func TestBlockGradientMatchesFiniteDifferences(t *testing.T) {
	target, random := mustMeasure(t, makeNoisyClicks(1), testRate), rand.New(rand.NewPCG(1, 1))
	b := newBlock(target, testRate)
	b.loss = newLoss(target, target.selectFamilies([]string{"all"}), true)
	b.resetToNoise(random)
	b.addClicks(3, random)
	b.fixPrefix(testkit.Gain(makeNoisyClicks(1), 30), 0, testRate/4, 100)
	gradient := make([]float32, len(b.parameters))
	b.Value(b.parameters)
	b.Gradient(gradient, b.parameters)
	boundary := b.carrier.parameterCount()
	for name, part := range map[string][2]int{"carrier": {0, boundary}, "logGain": {boundary, len(gradient)}} {
		direction := make([]float32, len(gradient))
		f32.Normalize(direction[part[0]:part[1]], gradient[part[0]:part[1]])
		evaluateAt := func(step float32) float64 {
			parameters := slices.Clone(b.parameters)
			f32.AddScaled(parameters, step, direction)
			return b.Value(parameters)
		}
		const step = 2e-3
		actual, expected := float64(f32.DotProduct(gradient, direction)), (evaluateAt(step)-evaluateAt(-step))/(2*step)
		if !(math.Abs(actual/expected-1) < 0.02) {
			t.Errorf("derivative along %s is %g, expected %g", name, actual, expected)
		}
	}
}

func TestNonTexturesGiveFiniteOutput(t *testing.T) {
	impulse := testkit.Silence(testRate, 1)
	impulse[0] = 1
	for name, sound := range map[string][]float32{
		"tone": testkit.Tone(testRate, 1, 1000), "impulse": impulse,
		"padded": slices.Concat(makeNoisyClicks(0.1), testkit.Silence(testRate, 0.9)),
	} {
		actual, report := mustSynthesize(t, mustMeasure(t, sound, testRate), Options{Seconds: 0.5, Steps: 10})
		if level := measureDBFS(actual); !(level > -80) || report.Peak > 1 {
			t.Errorf("%s: level %g dBFS, peak %g", name, level, report.Peak)
		}
		for _, a := range report.Agreements {
			if math.IsNaN(a.DB) || math.IsInf(a.DB, 0) {
				t.Errorf("%s: %v", name, a)
			}
		}
	}
}

func TestStreamStopsOnCancelOrWriteError(t *testing.T) {
	target := mustMeasure(t, makeNoisyClicks(1), testRate)
	ctx, cancel := context.WithCancel(t.Context())
	_, _, err := Sound(ctx, target, Options{Seconds: 1, Progress: func(int, int) { cancel() }})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("error is %v, expected context.Canceled", err)
	}
	writeErr := errors.New("disk full")
	_, err = Stream(t.Context(), target, Options{Seconds: 1, Steps: 1}, func([]float32) error { return writeErr })
	if !errors.Is(err, writeErr) {
		t.Errorf("error is %v, expected %v", err, writeErr)
	}
}

func BenchmarkStep(b *testing.B) {
	sound := testkit.Mix(testkit.Noise(DefaultRate, 5, 1), testkit.Clicks(DefaultRate, 5, 7, 2))
	target := mustMeasure(b, sound, DefaultRate)
	block := newBlock(target, 5*DefaultRate)
	block.loss = newLoss(target, target.selectFamilies(nil), true)
	block.resetToNoise(rand.New(rand.NewPCG(1, 1)))
	gradient := make([]float32, len(block.parameters))
	for b.Loop() {
		block.Value(block.parameters)
		block.Gradient(gradient, block.parameters)
	}
}

func TestReadAcceptsToolboxStatistics(t *testing.T) {
	text, err := os.ReadFile("../features/testdata/made.json")
	if err != nil {
		t.Fatal(err)
	}
	parsed, err := Read(strings.NewReader("\ufeff"+string(text)+"\r\n\r\n"), DefaultRate)
	if err != nil {
		t.Fatal(err)
	}
	sound, _, err := audio.Load(t.Context(), "../features/testdata/made.wav", audio.Options{})
	if err != nil {
		t.Fatal(err)
	}
	agreements := computeAgreements(families, parsed, mustMeasure(t, sound, DefaultRate))
	for _, a := range agreements {
		if a.DB < 25 || len(agreements) != len(families) {
			t.Errorf("%s agrees to %.0f dB, of %d families", a.Family, a.DB, len(agreements))
		}
	}
}

func TestReadErrors(t *testing.T) {
	formatVariances := func(value string) string {
		return `{"band_var":[` + strings.Repeat(value+",", auditory.Bands-1) + value + "]"
	}
	for text, expected := range map[string]string{
		"":                             "not statistics",
		"file,start,end\n":             "not statistics",
		`{"label":"dog"}`:              "band_var has 0 values, expected 32",
		formatVariances("-3.2") + "}":  "not statistics",
		formatVariances("0") + "}":     "out of range",
		formatVariances("1e300") + "}": "out of range",
		formatVariances("1") + `,"env_corr":[0.5]}`:  "env_corr has 1 values, expected 1024",
		formatVariances("1") + "}\n" + `{"file":""}`: "keep one line",
	} {
		_, err := Read(strings.NewReader(text), DefaultRate)
		if err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%.30q: error is %v, expected to contain %q", text, err, expected)
		}
	}
}

func TestMeasureRejectsInvalidSounds(t *testing.T) {
	withNaN, offset := makeNoisyClicks(1), testkit.Silence(testRate, 1)
	withNaN[9] = float32(math.NaN())
	f32.AddScalar(offset, offset, 0.25)
	for expected, sound := range map[string][]float32{
		"duration is 0 s": nil, "at least 0.5 s": makeNoisyClicks(0.2), "finite": withNaN, "silent": offset,
	} {
		if _, err := Measure(sound, testRate); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("error is %v, expected to contain %q", err, expected)
		}
	}
}

func TestAgreementIsSignalToErrorRatioInStrongBands(t *testing.T) {
	target := &Statistics{values: map[string][]float32{bandVariance: make([]float32, auditory.Bands)}}
	actual := &Statistics{values: map[string][]float32{bandVariance: make([]float32, auditory.Bands)}}
	target.values[bandVariance][3], actual.values[bandVariance][3] = 1, 1.1
	target.values[bandVariance][4], actual.values[bandVariance][4] = 0.0009, 5
	if agreements := computeAgreements(families[:1], target, actual); math.Abs(agreements[0].DB-20) > 1e-3 {
		t.Errorf("agreements are %v for an error of 10%%, expected 20 dB", agreements)
	}
}

func TestBlendInterpolates(t *testing.T) {
	noise := mustMeasure(t, testkit.Noise(testRate, 1, 3), testRate)
	clicks := mustMeasure(t, makeNoisyClicks(1), testRate)
	for fraction, expected := range map[float64]*Statistics{0: noise, 1: clicks} {
		end, _ := Blend(noise, clicks, fraction)
		for _, a := range computeAgreements(families, expected, end) {
			if a.DB < 60 {
				t.Errorf("fraction %g: %s agrees to %.0f dB, expected at least 60", fraction, a.Family, a.DB)
			}
		}
	}
	midpoint, _ := Blend(noise, clicks, 0.5)
	sound, _ := mustSynthesize(t, midpoint, Options{Seconds: 1, Families: []string{"band_var", "env_cv"}})
	meanVariation := func(s *Statistics) float64 { return float64(f32.Mean(s.values["env_cv"])) }
	low, high := meanVariation(noise), meanVariation(clicks)
	fraction := (meanVariation(mustMeasure(t, sound, testRate)) - low) / (high - low)
	if math.Abs(fraction-0.5) > 0.1 {
		t.Errorf("env_cv is at fraction %.2f between the textures, expected 0.5", fraction)
	}
	if _, err := Blend(noise, mustMeasure(t, makeNoisyClicks(2), 2*testRate), 0.5); err == nil {
		t.Error("error is nil, expected one for different rates")
	}
}
