// Package projection provides random subsets and Gaussian projections that are reproducible from a seed.
package projection

import (
	"math"

	"github.com/earshot-audio/earshot/internal/num/kernel"
	"github.com/earshot-audio/earshot/internal/parallel"
)

// A Basis is a matrix of independent standard normal weights, which reduces
// the dimension of vectors and approximately preserves the angles between them.
//
// The weight from input i to output j depends on the seed, i and j alone, and is
// bit-identical on every platform and in every release. A smaller
// basis is thus a leading submatrix of a larger one. It is safe for concurrent use.
type Basis struct{ weights kernel.Matrix }

// MaxWeights limits inputs × outputs, to a basis of 1 GiB.
const MaxWeights = 1 << 28

// NewBasis returns the basis for a seed. It allocates inputs × outputs float32s.
func NewBasis(inputs, outputs int, seed uint64) Basis {
	const rowsPerJob = 256
	weights := kernel.NewMatrix(inputs, outputs)
	parallel.Blocks(inputs, rowsPerJob, func(start, end int) {
		for i := start; i < end; i++ {
			g := newGenerator(seed, uint64(i))
			g.fillGaussian(weights.Row(i))
		}
	})
	return Basis{weights}
}

// Weights returns the matrix, a row for each input. It must not be changed.
func (b Basis) Weights() []float32 { return b.weights.Data }

// Project writes to dst the projections of one or more vectors, which are concatenated
// in src. A batch is much faster per vector.
func (b Basis) Project(dst, src []float32) {
	kernel.Multiply(kernel.Dense(dst, b.weights.Cols), kernel.Dense(src, b.weights.Rows), b.weights)
}

// Accumulate adds to dst the contribution to a projection of the inputs from index first on.
func (b Basis) Accumulate(dst, inputs []float32, first int) {
	weights := b.weights.RowRange(first, first+len(inputs))
	kernel.MultiplyAdd(kernel.Dense(dst, len(dst)), 1, kernel.Dense(inputs, len(inputs)), weights)
}

// Stored sketches and models depend on every bit that the generator computes. So it
// uses only integers and the operations that IEEE 754 defines exactly, and wraps
// each product in float64(), which forbids a fused multiply-add.

// A generator is SplitMix64 (Steele, Lea and Flood, 2014).
type generator uint64

// newGenerator returns one of a seed's independent streams.
func newGenerator(seed, stream uint64) generator {
	g := generator(seed)
	g = generator(g.next() ^ stream)
	return generator(g.next())
}

func (g *generator) next() uint64 {
	*g += 0x9e3779b97f4a7c15
	z := uint64(*g)
	z = (z ^ z>>30) * 0xbf58476d1ce4e5b9
	z = (z ^ z>>27) * 0x94d049bb133111eb
	return z ^ z>>31
}

// fillGaussian fills dst with standard normal values, by Marsaglia's polar method.
func (g *generator) fillGaussian(dst []float32) {
	for len(dst) > 0 {
		bits := g.next()
		u, v := float64(float64(int32(bits))*0x1p-31), float64(float64(int32(bits>>32))*0x1p-31)
		s := float64(u*u) + float64(v*v)
		if s >= 1 || s == 0 {
			continue
		}
		scale := math.Sqrt(float64(-2*portableLog(s)) / s)
		pair := [2]float32{float32(u * scale), float32(v * scale)}
		dst = dst[copy(dst, pair[:]):]
	}
}

// portableLog returns ln x to nine digits, by ln m = 2 artanh((m−1)/(m+1)).
func portableLog(x float64) float64 {
	const fractionBits, bias = 52, 1023
	exponent := int64(math.Float64bits(x*math.Sqrt2)>>fractionBits) - bias
	m := math.Float64frombits(math.Float64bits(x) - uint64(exponent)<<fractionBits) // from √½ to √2
	t := (m - 1) / (m + 1)
	square, sum := float64(t*t), 0.0
	for _, coefficient := range [...]float64{2.0 / 11, 2.0 / 9, 2.0 / 7, 2.0 / 5, 2.0 / 3, 2} {
		sum = float64(sum*square) + coefficient
	}
	return float64(sum*t) + float64(float64(exponent)*math.Ln2)
}

// choose returns the first k elements of a Fisher–Yates shuffle of 0 to n−1.
func (g *generator) choose(k, n int) []int32 {
	indexes := make([]int32, n)
	for i := range indexes {
		indexes[i] = int32(i)
	}
	for i := range k {
		j := i + int(g.next()%uint64(n-i))
		indexes[i], indexes[j] = indexes[j], indexes[i]
	}
	return indexes[:k]
}

// Choose returns k distinct integers below n. A smaller k gives a prefix of them.
func Choose(k, n int, seed uint64) []int32 {
	g := newGenerator(seed, math.MaxUint64) // a stream that no row of a basis uses
	return g.choose(k, n)
}
