package audio

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"testing"
	"testing/iotest"

	"github.com/earshot-audio/earshot/internal/testkit"
)

// ratePairs cover one and two stages, in both directions, with exact and with interpolated taps.
var ratePairs = [][2]int{
	{44100, 16000},
	{48000, 16000},
	{22050, 16000},
	{32000, 16000},
	{384000, 8000},
	{44101, 16000},
	{16001, 16000},
	{8000, 16000},
	{16000, 44100},
	{11025, 48000},
	{7919, 16000},
	{250007, 8009},
}

// sliceMiddleThird omits the ends, where a tone's abrupt start and stop ring.
func sliceMiddleThird(signal []float32) []float32 { return signal[len(signal)/3 : 2*len(signal)/3] }

// measureLevelDB returns the mean power of the middle third.
func measureLevelDB(signal []float32) float64 {
	signal = sliceMiddleThird(signal)
	var energy float64
	for _, x := range signal {
		energy += float64(x) * float64(x)
	}
	return 10 * math.Log10(energy/float64(len(signal)))
}

func TestResamplerFrequencyResponse(t *testing.T) {
	const seconds = 0.06
	toneLevel := 20 * math.Log10(0.3/math.Sqrt2)
	for _, pair := range ratePairs {
		t.Run(fmt.Sprint(pair), func(t *testing.T) {
			from, to := pair[0], pair[1]
			nyquist := float64(min(from, to)) / 2
			resampleTone := func(hz float64) []float32 { return Resample(testkit.Tone(from, seconds, hz), from, to) }
			// Matching the exact tone rules out delay, ripple and images.
			for _, hz := range []float64{0.03 * nyquist, 0.5 * nyquist, 0.93 * nyquist} {
				expected := testkit.Tone(to, seconds, hz)
				n := len(expected) - 1
				if db := measureSNR(sliceMiddleThird(resampleTone(hz)[:n]), sliceMiddleThird(expected[:n])); db < 85 {
					t.Errorf("%.0f Hz has an SNR of %.1f dB", hz, db)
				}
			}
			edge := testkit.Tone(to, seconds, 0.95*nyquist)
			edge = edge[:len(edge)-1]
			droop := measureLevelDB(edge) - measureLevelDB(resampleTone(0.95 * nyquist)[:len(edge)])
			if math.Abs(droop) > 0.1 {
				t.Errorf("95%% of the band droops by %.3f dB", droop)
			}
			for excess := 0.0007; nyquist*(1+excess) < float64(from)/2; excess *= 1.25 {
				if db := measureLevelDB(resampleTone(nyquist*(1+excess))) - toneLevel; db > -90 {
					t.Errorf("%.0f Hz aliases at %.1f dB", nyquist*(1+excess), db)
				}
			}
		})
	}
}

func TestResampledLength(t *testing.T) {
	for _, pair := range append(ratePairs, [2]int{MaxRate, MinRate}, [2]int{MinRate, 48001}, [2]int{8000, 8000}) {
		for _, n := range []int{1, 2, 17, 1000} {
			from, to := pair[0], pair[1]
			signal := testkit.Noise(1, float64(n), 1)
			resampled := Resample(signal, from, to)
			if expected := (n*to + from - 1) / from; len(resampled) != expected {
				t.Errorf("%v: %d samples became %d, expected %d", pair, n, len(resampled), expected)
			}
			readResult(FromSamples(signal, from, Options{Rate: to})).assertEqual(t, resampled, 0)
		}
	}
	if actual := Resample(nil, 44100, 16000); len(actual) != 0 {
		t.Errorf("empty input became %v", actual)
	}
}

func TestResamplingPreservesDigitalSilence(t *testing.T) {
	padded := slices.Concat(testkit.Silence(44100, 0.1), testkit.Noise(44100, 0.1, 1), testkit.Silence(44100, 0.1))
	actual := Resample(padded, 44100, 16000)
	const ringing = 120
	padding := slices.Concat(actual[:1600-ringing], actual[3200+ringing:])
	if slices.Min(padding) != 0 || slices.Max(padding) != 0 {
		t.Error("the padding is no longer zero")
	}
}

func TestFilterCacheIsBounded(t *testing.T) {
	spec := planStages(48000, 16000)[0]
	if first, second := getFilter(spec), getFilter(spec); first != second {
		t.Error("a filter was designed twice")
	}
	for from := range int64(100) {
		getFilter(filterSpec{1, from + 1, 0.1, 0.4})
	}
	if len(filterCache) > maxCachedFilters {
		t.Errorf("%d filters are cached", len(filterCache))
	}
}

func TestKeepZerosClearsOnlyTheRinging(t *testing.T) {
	const to = 16000
	for _, from := range []int{8000, 22050, 44100, 96000} {
		signal, zeros := testkit.Noise(from, 0.1, 1), testkit.Silence(from, 0.1)
		click := append([]float32{1}, zeros[1:]...)
		samples := slices.Concat(zeros, signal, zeros, click, signal, zeros)
		o := Options{Rate: to, KeepZeros: true}
		actual := must(must(FromSamples(samples, from, o)).ReadAll())
		ungated := Resample(samples, from, to)
		for i, x := range actual {
			// Tenths of a second 0, 2, 3 and 5 are silent, except for a few samples at their edges.
			tenth, offset := i/1600, i%1600
			isSound := tenth == 1 || tenth == 4 || i == 3*1600
			if isSound && x != ungated[i] || !isSound && offset > 3 && x != 0 {
				t.Fatalf("%d Hz: sample %d is %g, and %g without KeepZeros", from, i, x, ungated[i])
			}
		}
		if math.Abs(float64(ungated[1595])) < 1e-5 {
			t.Errorf("%d Hz: there was no ringing to clear", from)
		}
		source := iotest.OneByteReader(bytes.NewReader(packBytes(le, samples)))
		readResult(NewRawStream(source, "f32le", from, 1, o)).assertEqual(t, actual, 0)
		o.Start, o.End = 0.201, 0.399
		readResult(FromSamples(samples, from, o)).assertEqual(t, actual[3216:6384], 0)
	}
}
