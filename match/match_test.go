package match

import (
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/internal/testkit"
)

const rate = 16000

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func scanStream(tb testing.TB, m *Matcher, stream *audio.Stream) (matches []Match, err error) {
	defer stream.Close()
	err = m.Scan(tb.Context(), stream, func(match Match) error {
		matches = append(matches, match)
		return nil
	})
	return matches, err
}

func scanSamples(tb testing.TB, m *Matcher, samples []float32, rate int) []Match {
	return must(scanStream(tb, m, must(audio.FromSamples(samples, rate, audio.Options{}))))
}

func findMatches(tb testing.TB, recording []float32, references ...Reference) []Match {
	return scanSamples(tb, must(New(references, DefaultThreshold)), recording, rate)
}

func delaySound(seconds float64, sound []float32) []float32 {
	return slices.Concat(testkit.Silence(rate, seconds), sound)
}

// assertMatches compares names and starts, to 10 ms, with strings like "chime 1.5".
func assertMatches(t *testing.T, matches []Match, expected ...string) {
	t.Helper()
	isEqual := func(m Match, s string) bool { return fmt.Sprint(m.Reference, " ", math.Round(m.Start*100)/100+0) == s }
	if !slices.EqualFunc(matches, expected, isEqual) {
		t.Errorf("matches are %v, expected %q", matches, expected)
	}
}

func newNoise(seconds float64, seed uint64) Reference {
	return Reference{fmt.Sprint("noise", seed), testkit.Noise(rate, seconds, seed), rate}
}

// newAlarm returns three beeps of half a second.
func newAlarm(rate int, hz float64) Reference {
	beep := slices.Concat(testkit.Tone(rate, 0.5, hz), testkit.Silence(rate, 0.5))
	return Reference{"alarm", slices.Repeat(beep, 3), rate}
}

func newBell(hz float64) []float32 {
	sound := testkit.Mix(testkit.Tone(rate, 1.5, hz), testkit.Tone(rate, 1.5, 2.76*hz), testkit.Tone(rate, 1.5, 5.4*hz))
	for i := range sound {
		sound[i] *= float32(math.Exp(-4 * float64(i) / rate))
	}
	return sound
}

func TestScoreIsInvariantToGainPolarityAndOffset(t *testing.T) {
	r := newNoise(1, 1)
	recording := testkit.Mix(testkit.Noise(rate, 3, 9), delaySound(1.25, testkit.Gain(r.Samples, 0.3)))
	expected := findMatches(t, recording, r)
	assertMatches(t, expected, "noise1 1.25")
	for _, test := range []struct{ gain, offset float64 }{{-1, 0}, {1e-5, 0}, {3e4, 0}, {1, 0.1}} {
		variant := testkit.Gain(recording, test.gain)
		f32.AddScalar(variant, variant, float32(test.offset))
		actual := findMatches(t, variant, r)
		if len(actual) != 1 || actual[0].Start != expected[0].Start ||
			math.Abs(actual[0].Score/expected[0].Score-1) > 0.03 {
			t.Errorf("%+v: matches are %v, expected %v", test, actual, expected)
		}
	}
}

func TestEveryLagIsCoveredOnce(t *testing.T) {
	testkit.Slow(t)
	short, long := newNoise(0.05, 1), newNoise(0.5, 2)
	b := newBank([]Reference{short, long}, rate)
	minScore := 0.85 * b.templates[0].maxScore
	for _, boundary := range []int{b.spanLags, b.groups[0].blockLags()} {
		for start := boundary - b.maxTemplateLength - 6; start < boundary-b.maxTemplateLength+6; start++ {
			matches := findMatches(t, append(make([]float32, start), short.Samples...), short, long)
			if len(matches) != 1 || math.Round(matches[0].Start*rate) != float64(start) || matches[0].Score < minScore {
				t.Errorf("matches are %v, expected one at sample %d", matches, start)
			}
		}
	}
}

func TestPartialOccurrencesAtRecordingEnds(t *testing.T) {
	r := Reference{"padded", delaySound(0.5, testkit.Noise(rate, 1, 1)), rate}
	assertMatches(t, findMatches(t, r.Samples, r), "padded 0")
	assertMatches(t, findMatches(t, slices.Concat(r.Samples[rate:], r.Samples[:rate]), r), "padded -1", "padded 0.5")
	assertMatches(t, findMatches(t, r.Samples[rate:rate+1], r))
	assertMatches(t, findMatches(t, testkit.Silence(rate, 2), r))
}

func TestPeriodicAlarmIsFoundInNoise(t *testing.T) {
	r := newAlarm(rate, 3100)
	cycle := slices.Concat(testkit.Gain(r.Samples, 0.067), testkit.Silence(rate, 1)) // 20 dB below the noise
	recording := testkit.Mix(testkit.Noise(rate, 18, 1), delaySound(1, slices.Repeat(cycle, 4)))
	assertMatches(t, findMatches(t, recording, r), "alarm 1", "alarm 5", "alarm 9", "alarm 13")
	assertMatches(t, findMatches(t, delaySound(1, newAlarm(rate, 3000).Samples), r))
}

func TestPeriodicSoundWithClockDriftMatchesOnce(t *testing.T) {
	cycle := slices.Concat(testkit.Noise(rate, 0.25, 1), testkit.Silence(rate, 0.25))
	r := Reference{"ring", slices.Repeat(cycle, 7), rate}
	if matches := findMatches(t, delaySound(4, audio.Resample(r.Samples, 10000, 10001)), r); len(matches) != 1 {
		t.Errorf("matches are %v, expected one", matches)
	}
}

func TestShortBeepIsFound(t *testing.T) {
	r := Reference{"beep", testkit.Tone(rate, 0.1, 2000), rate}
	assertMatches(t, findMatches(t, testkit.Mix(testkit.Noise(rate, 2, 1), delaySound(1, r.Samples)), r), "beep 1")
}

func TestAdjacentAndOverlappingSoundsAreFound(t *testing.T) {
	a, b := newNoise(1, 1), newNoise(2, 2)
	recording := testkit.Mix(a.Samples, delaySound(1, testkit.Gain(a.Samples, 0.01)),
		delaySound(3, a.Samples), delaySound(3.25, b.Samples), delaySound(3.5, a.Samples))
	assertMatches(t, findMatches(t, recording, a, b), "noise1 0", "noise1 1", "noise1 3", "noise2 3.25", "noise1 3.5")
}

func TestSimilarReferencesGiveOneMatch(t *testing.T) {
	ding := Reference{"ding", newBell(660), rate}
	dingDong := Reference{"ding-dong", testkit.Mix(ding.Samples, delaySound(0.5, newBell(523))), rate}
	for _, gain := range []float64{0, 0.01, 1} {
		noise := testkit.Gain(testkit.Noise(rate, 8, 1), gain)
		recording := testkit.Mix(noise, delaySound(1, dingDong.Samples), delaySound(5, ding.Samples))
		assertMatches(t, findMatches(t, recording, ding, dingDong), "ding-dong 1", "ding 5")
	}
}

func TestEchoesAreSuppressed(t *testing.T) {
	r := newNoise(1, 1)
	early, late := delaySound(1.05, testkit.Gain(r.Samples, 0.8)), delaySound(1.3, testkit.Gain(r.Samples, 0.1))
	assertMatches(t, findMatches(t, testkit.Mix(delaySound(1, r.Samples), early, late), r), "noise1 1")
}

func TestCommonHumDoesNotMatch(t *testing.T) {
	newBackground := func(seed uint64) []float32 {
		hum := testkit.Mix(testkit.Tone(rate, 10, 100), testkit.Tone(rate, 10, 300), testkit.Tone(rate, 10, 1234))
		return testkit.Gain(testkit.Mix(hum, testkit.Noise(rate, 10, seed)), 0.05)
	}
	r := Reference{"bell", testkit.Mix(newBackground(1)[:3*rate], newBell(660)), rate}
	assertMatches(t, findMatches(t, testkit.Mix(newBackground(2), delaySound(5, newBell(660))), r), "bell 5")
}

func TestStationaryToneIsFound(t *testing.T) {
	tone := testkit.Tone(rate, 2, 2500)
	r := Reference{"buzzer", testkit.Mix(tone, testkit.Gain(testkit.Noise(rate, 2, 1), 0.1)), rate}
	assertMatches(t, findMatches(t, testkit.Mix(testkit.Noise(rate, 5, 2), delaySound(1, tone)), r), "buzzer 1")
}

func TestFalseAlarmRateMatchesFormula(t *testing.T) {
	testkit.Slow(t)
	const seconds, threshold = 200, 4.5
	white := testkit.Noise(rate, seconds, 9)
	colored := slices.Clone(white)
	for i := 1; i < len(colored); i++ {
		colored[i] += 0.95 * colored[i-1]
	}
	m := must(New([]Reference{newNoise(0.02, 1)}, threshold))
	expected := FalseAlarmsPerHour(threshold, rate) * seconds / 3600
	for _, noise := range [][]float32{white, colored} {
		if actual := float64(len(scanSamples(t, m, noise, rate))); actual < 0.5*expected || actual > 1.1*expected {
			t.Errorf("%.0f false alarms, expected about %.0f", actual, expected)
		}
	}
}

func TestRecordingAndReferenceRatesMayDiffer(t *testing.T) {
	testkit.Slow(t)
	wide, alarm := Reference{"wide", testkit.Noise(48000, 1, 1), 48000}, newAlarm(48000, 15000)
	sound := slices.Concat(testkit.Silence(48000, 0.5), wide.Samples, alarm.Samples)
	m, both := must(New([]Reference{wide, alarm}, DefaultThreshold)), []string{"wide 0.5", "alarm 1.5"}
	for fileRate, expected := range map[int][]string{8000: {"wide 0.5"}, 44100: both, 96000: both} {
		wav := testkit.WAV(fileRate, audio.Resample(sound, 48000, fileRate))
		stream := must(m.Open(t.Context(), testkit.WriteFile(t, filepath.Join(t.TempDir(), "a.wav"), wav), 0))
		warnings := m.Warnings(stream.Rate())
		if stream.Rate() != min(fileRate, 48000) || len(warnings) != len(both)-len(expected) {
			t.Errorf("%d Hz was opened at %d Hz, with warnings %q", fileRate, stream.Rate(), warnings)
		}
		assertMatches(t, must(scanStream(t, m, stream)), expected...)
	}
}

func TestMatchesAreIndependentOfCoresReadSizesAndLateErrors(t *testing.T) {
	r, errRead := newNoise(0.5, 1), errors.New("read failed")
	recording := testkit.Mix(testkit.Noise(rate, 20, 2), slices.Repeat(delaySound(3, r.Samples), 5))
	wav := string(testkit.WAV(rate, recording))
	scanReader := func(coreCount int, source io.Reader) ([]Match, error) {
		defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(coreCount))
		stream := must(audio.NewStream(t.Context(), source, audio.Options{}))
		return scanStream(t, must(New([]Reference{r}, DefaultThreshold)), stream)
	}
	expected := must(scanReader(1, strings.NewReader(wav)))
	failing := io.MultiReader(strings.NewReader(wav[:len(wav)-1000]), iotest.ErrReader(errRead))
	actual, err := scanReader(4, iotest.HalfReader(failing))
	if len(expected) != 5 || !slices.Equal(actual, expected) || !errors.Is(err, errRead) {
		t.Errorf("Scan gives %v and %v, expected %v and %v", actual, err, expected, errRead)
	}
}

func TestInvalidReferencesAreReported(t *testing.T) {
	for expected, references := range map[string][]Reference{
		"no references":    nil,
		"silent":           {{"a", []float32{0.5, 0.5}, rate}},
		"longer than 60 s": {{"a", testkit.Noise(100, 61, 1), 100}},
		"0 Hz":             {{"a", []float32{0, 1}, 0}},
		"fewer":            slices.Repeat([]Reference{newNoise(1, 1)}, 2100),
	} {
		if _, err := New(references, DefaultThreshold); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("the error is %v, expected %q", err, expected)
		}
	}
	if warnings := must(New([]Reference{{"a", []float32{0, 1}, rate}}, 20)).Warnings(rate); len(warnings) != 1 {
		t.Errorf("a reference of two samples gives warnings %q, expected one", warnings)
	}
}

func TestRandomRatesAndLengthsMatchOnce(t *testing.T) {
	testkit.Slow(t)
	random := rand.New(rand.NewPCG(1, 1))
	drawInt := func(maxBits int) int { return random.IntN(1 << random.IntN(maxBits)) }
	drawNoise := func() []float32 { return testkit.Noise(2+drawInt(15), 1, random.Uint64()) }
	for range 100 {
		referenceRate, streamRate := audio.MinRate+drawInt(17), audio.MinRate+drawInt(15)
		r := Reference{"noise", drawNoise(), referenceRate}
		r.Samples = r.Samples[:min(len(r.Samples), r.Rate)]
		resampled := audio.Resample(r.Samples, r.Rate, streamRate)
		m := must(New([]Reference{r}, DefaultThreshold))
		matches := scanSamples(t, m, slices.Concat(resampled, drawNoise()), streamRate)
		if len(matches) > 1 || len(matches) == 0 && min(len(resampled), len(r.Samples)) > 500 {
			t.Errorf("%d samples at %d Hz, searched at %d Hz: %v", len(r.Samples), r.Rate, streamRate, matches)
		}
	}
}

// BenchmarkScan reports the speed of one core relative to real time, with -cpu 1.
func BenchmarkScan(b *testing.B) {
	const seconds = 300
	recording := testkit.Noise(rate, seconds, 0)
	for _, referenceSeconds := range []float64{0.5, 3.6, 5, 30} {
		b.Run(fmt.Sprintf("25 references of %g s", referenceSeconds), func(b *testing.B) {
			var references []Reference
			for i := range uint64(25) {
				references = append(references, newNoise(referenceSeconds, i+1))
			}
			m := must(New(references, DefaultThreshold))
			must(m.loadBank(rate))
			for b.Loop() {
				scanSamples(b, m, recording, rate)
			}
			b.ReportMetric(seconds*float64(b.N)/b.Elapsed().Seconds(), "x-real-time")
		})
	}
}
