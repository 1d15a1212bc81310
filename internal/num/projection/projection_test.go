package projection

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/tphakala/simd/f32"
)

// If this fails, stored sketches and the models that use them have become incompatible.
func TestRandomOutputsMatchGoldenHash(t *testing.T) {
	g, hash := newGenerator(7, 1), sha256.New()
	large, small := NewBasis(1000, 129, 1), NewBasis(3, 5, math.MaxUint64)
	for _, part := range []any{large.Weights(), small.Weights(), g.choose(100, 7201)} {
		if err := binary.Write(hash, binary.LittleEndian, part); err != nil {
			t.Fatal(err)
		}
	}
	const expected = "9d499738c1067725d74e842ef10c211c72fa6d33a73dac9b34932abdda1c9aa4"
	if actual := fmt.Sprintf("%x", hash.Sum(nil)); actual != expected {
		t.Errorf("hash is %s, expected %s", actual, expected)
	}
}

func TestGeneratorIsSplitMix64(t *testing.T) {
	var g generator
	if actual := g.next(); actual != 0xe220a8397b1dcdaf {
		t.Errorf("the first output is %#x", actual)
	}
}

func TestPortableLogMatchesMathLog(t *testing.T) {
	for x := 0x1p-62; x < 1; x *= 1.01 {
		if actual, expected := portableLog(x), math.Log(x); math.Abs(actual-expected) > 1e-9*-expected {
			t.Fatalf("ln %g = %g, expected %g", x, actual, expected)
		}
	}
}

func TestWeightsAreStandardNormal(t *testing.T) {
	weights := slices.Sorted(slices.Values(NewBasis(400, 250, 2).Weights()))
	n, distance := float64(len(weights)), 0.0
	for i, w := range weights {
		distance = max(distance, math.Abs(math.Erfc(-float64(w)/math.Sqrt2)/2-float64(i)/n))
	}
	if limit := 1.63 / math.Sqrt(n); distance > limit { // Kolmogorov–Smirnov at 1%
		t.Errorf("distance from the normal distribution %g, limit %g", distance, limit)
	}
}

func TestRowsAreUncorrelatedAcrossInputsAndSeeds(t *testing.T) {
	const outputs = 2500
	weights := slices.Concat(NewBasis(8, outputs, 0).Weights(), NewBasis(8, outputs, 1).Weights())
	rows := slices.Collect(slices.Chunk(weights, outputs))
	for i, a := range rows {
		for j, b := range rows[:i] {
			cosine := float64(f32.DotProduct(a, b)) / math.Sqrt(float64(f32.SumOfSquares(a)*f32.SumOfSquares(b)))
			if math.Abs(cosine) > 4/math.Sqrt(outputs) {
				t.Errorf("rows %d and %d correlate at %.3f", i, j, cosine)
			}
		}
	}
}

func TestSmallBasisIsSubmatrixOfLargeBasis(t *testing.T) {
	small, large := NewBasis(5, 3, 9).weights, NewBasis(300, 16, 9).weights
	for i := range small.Rows {
		if !slices.Equal(small.Row(i), large.Row(i)[:3]) {
			t.Errorf("row %d differs", i)
		}
	}
}
