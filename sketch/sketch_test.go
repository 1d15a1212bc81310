package sketch

import (
	"cmp"
	"errors"
	"math"
	"math/cmplx"
	"os"
	"slices"
	"testing"

	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot/internal/num/projection"
	"github.com/earshot-audio/earshot/internal/testkit"
)

const rate = 4000

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func forEachMethod(t *testing.T, test func(*testing.T, *Codec)) {
	for _, method := range Methods() {
		t.Run(string(method), func(t *testing.T) { test(t, must(NewCodec(Settings{method, 64, rate, 9000, 5}))) })
	}
}

func assertClose(t *testing.T, actual, expected []float32) {
	t.Helper()
	inverseNorm := inverseSqrt(f32.SumOfSquares(expected))
	if len(actual) != len(expected) || !(f32.EuclideanDistance(actual, expected)*inverseNorm < 1e-3) {
		t.Errorf("actual %v\nexpected %v", actual, expected)
	}
}

func TestCSIsTheMatrixProduct(t *testing.T) {
	sound, expected := testkit.Noise(rate, 2, 1), make([]float32, 7)
	for i, w := range projection.NewBasis(len(sound), len(expected), 3).Weights() {
		expected[i%len(expected)] += w * sound[i/len(expected)]
	}
	assertClose(t, must(NewCodec(Settings{CS, len(expected), rate, 9000, 3})).Encode(sound).Values, expected)
}

func TestFourierMethodsMatchDFT(t *testing.T) {
	const n, size = 202, 9
	sound := testkit.Noise(n, 1, 1)
	dft, order := make([]complex128, n/2+1), make([]int32, n/2+1)
	for k := range dft {
		order[k] = int32(k)
		for i, x := range sound {
			dft[k] += cmplx.Rect(float64(x), -2*math.Pi*float64(i*k)/n)
		}
	}
	slices.SortFunc(order, func(a, b int32) int { return cmp.Compare(cmplx.Abs(dft[b]), cmplx.Abs(dft[a])) })
	gatherValues := func(bins []int32) (values []float32) {
		for _, bin := range bins {
			values = append(values, float32(real(dft[bin])), float32(imag(dft[bin])))
		}
		return values
	}
	assertClose(t, must(NewCodec(Settings{MaxF, size, n, n, 1})).Encode(sound).Values, gatherValues(order[:size]))
	random := must(NewCodec(Settings{RandF, size, n, n, 1}))
	assertClose(t, random.Encode(sound).Values, gatherValues(random.bins))
}

func TestEncoderIsIndependentOfChunkSize(t *testing.T) {
	forEachMethod(t, func(t *testing.T, c *Codec) {
		for _, seconds := range []float64{0.01, 1.1, 3} {
			sound := testkit.Noise(rate, seconds, 1)
			for _, size := range []int{1, 999, 4096} {
				e, consumed := c.NewEncoder(), 0
				for chunk := range slices.Chunk(sound, size) {
					consumed += e.Write(chunk)
				}
				if !slices.Equal(e.Finish().Values, c.Encode(sound).Values) || consumed != min(len(sound), 9000) {
					t.Errorf("%g s in chunks of %d: wrong sketch or sample count (%d)", seconds, size, consumed)
				}
			}
		}
	})
}

func TestMixerMatchesEncode(t *testing.T) {
	forEachMethod(t, func(t *testing.T, c *Codec) {
		x := testkit.Noise(rate, 1, 1)
		interferers, gains := [][]float32{testkit.Noise(rate, 3, 2), testkit.Clicks(rate, 2, 30, 3)}, []float32{0.5, 10}
		for i, actual := range c.NewMixer([][]float32{nil, x}, interferers).Mix(1, gains...) {
			mixture := testkit.Mix(x, testkit.Gain(interferers[i%2], float64(gains[i/2])))
			assertClose(t, actual.Values, c.Encode(mixture).Values)
		}
	})
}

func TestTruncateMatchesSmallerSize(t *testing.T) {
	forEachMethod(t, func(t *testing.T, c *Codec) {
		sound, small := testkit.Noise(rate, 2, 1), c.settings
		small.Size = 5
		actual, expected := c.Encode(sound).Truncate(5), must(NewCodec(small)).Encode(sound)
		assertClose(t, actual.Values, expected.Values)
		if actual.Settings != small || !slices.Equal(actual.Bins, expected.Bins) {
			t.Errorf("actual %+v, expected %+v", actual, expected)
		}
	})
}

func TestClassifyAfterRoundTrip(t *testing.T) {
	forEachMethod(t, func(t *testing.T, c *Codec) {
		roundTrip := func(s Sketch) (decoded Sketch) {
			if err := decoded.UnmarshalBinary(must(s.MarshalBinary())); err != nil {
				t.Fatal(err)
			}
			return decoded
		}
		var targets []Sketch
		for i := range uint64(5) {
			targets = append(targets, roundTrip(c.EncodeTarget(testkit.Noise(rate, 2, i))))
		}
		classifier := must(NewClassifier(targets))
		for i := range targets {
			mixture := testkit.Mix(testkit.Noise(rate, 2, uint64(i)), testkit.Clicks(rate, 2, 9, 1))
			if best, _, err := classifier.Classify(roundTrip(c.Encode(mixture))); best != i || err != nil {
				t.Errorf("target %d is classified as %d, %v", i, best, err)
			}
		}
		if _, scores, err := classifier.Classify(c.Encode(nil)); err != nil || f32.MaxAbs(scores) != 0 {
			t.Errorf("silence scores %v, %v", scores, err)
		}
		other := targets[0]
		other.Seed++
		if _, _, err := classifier.Classify(other); err == nil {
			t.Error("a sketch from another basis was accepted")
		}
		if _, err := NewClassifier([]Sketch{c.Encode(nil)}); err == nil {
			t.Error("a mixture was accepted as a target")
		}
	})
}

func TestEncodeMatchesVersion1Files(t *testing.T) {
	for _, method := range Methods() {
		var stored Sketch
		if err := stored.UnmarshalBinary(must(os.ReadFile("testdata/v1-" + string(method) + ".sketch"))); err != nil {
			t.Fatal(err)
		}
		codec := must(NewCodec(Settings{method, 16, rate, 4000, 1}))
		assertClose(t, codec.Encode(testkit.Noise(rate, 1, 1)).Values, stored.Values)
	}
}

func TestUnmarshalRejectsCorruptData(t *testing.T) {
	data := must(os.ReadFile("testdata/v1-maxf.sketch"))
	for i := range data {
		flipped, expected := slices.Clone(data), ErrMalformed
		flipped[i] ^= 0x40
		if i == 4 || i == 5 { // the version
			expected = ErrUnsupported
		}
		if err := new(Sketch).UnmarshalBinary(flipped); !errors.Is(err, expected) {
			t.Errorf("byte %d changed: %v", i, err)
		}
		if err := new(Sketch).UnmarshalBinary(data[:i]); !errors.Is(err, ErrMalformed) {
			t.Errorf("truncated at %d: %v", i, err)
		}
	}
}

func TestNewCodecRejectsInvalidSettings(t *testing.T) {
	for _, s := range []Settings{
		{"", 1, rate, 100, 0},
		{CS, 0, rate, 100, 0},
		{CS, 1, 0, 100, 0},
		{CS, 1, rate, 101, 0},
		{MaxF, 52, rate, 100, 0},
		{CS, 1 << 10, rate, 1 << 20, 0},
	} {
		if _, err := NewCodec(s); err == nil {
			t.Errorf("%+v was accepted", s)
		}
	}
}

func BenchmarkBasis(b *testing.B) {
	for b.Loop() {
		projection.NewBasis(14400, 256, 1)
	}
}

func BenchmarkMix(b *testing.B) {
	var sounds [][]float32
	for i := range uint64(25) {
		sounds = append(sounds, testkit.Noise(rate, 3.6, i))
	}
	for _, method := range Methods() {
		b.Run(string(method), func(b *testing.B) {
			mixer := must(NewCodec(Settings{method, 256, rate, 14400, 1})).NewMixer(sounds, sounds)
			for b.Loop() {
				mixer.Mix(0, 10, 3, 1, 0.3, 0.1)
			}
		})
	}
}
