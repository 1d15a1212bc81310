package whiten

import (
	"math"
	"slices"
	"testing"

	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot/internal/testkit"
)

func applyFilter(f Filter, sound []float32) []float32 {
	dst := make([]float32, len(sound))
	f.Apply(dst, sound)
	return dst
}

func TestExponentZeroIsIdentity(t *testing.T) {
	for _, n := range []int{1, 63, 64, 1000} {
		sound := testkit.Noise(n, 1, 1)
		if d := f32.EuclideanDistance(applyFilter(Filter{Hop: 64}, sound), sound); d > 1e-4 {
			t.Errorf("length %d: the output is at distance %g from the input", n, d)
		}
	}
}

func TestExponentCompressesLevels(t *testing.T) {
	f, sound := Filter{Hop: 64, Exponent: 0.75}, testkit.Noise(4000, 1, 1)
	ratio := f32.SumOfSquares(applyFilter(f, testkit.Gain(sound, 100))) / f32.SumOfSquares(applyFilter(f, sound))
	if db := 10 * math.Log10(float64(ratio)); math.Abs(db-10) > 0.01 {
		t.Errorf("40 dB became %.2f dB, expected 10", db)
	}
}

func TestBlockWithContextMatchesWholeSignal(t *testing.T) {
	f, sound := Filter{Hop: 64, Exponent: 1}, testkit.Noise(4000, 1, 1)
	whole, block := applyFilter(f, sound), applyFilter(f, sound[640-64:1280+64])
	if !slices.Equal(block[64:64+640], whole[640:1280]) {
		t.Error("samples 640 to 1280 differ between the block and the whole signal")
	}
}

func TestZeroInputGivesZeroOutput(t *testing.T) {
	if peak := f32.MaxAbs(applyFilter(Filter{Hop: 64, Exponent: 1}, make([]float32, 500))); peak != 0 {
		t.Errorf("peak is %g, expected 0", peak)
	}
}
