// Package augment perturbs and synthesises sounds for training. Every result is
// a function of a seed.
package augment

import (
	"math"
	"math/rand/v2"
)

// Random draws from the distributions that augmentation uses.
type Random struct{ *rand.Rand }

// NewRandom returns one of a seed's independent streams.
func NewRandom(seed, stream uint64) Random { return Random{rand.New(rand.NewPCG(seed, stream))} }

// Bernoulli returns true with probability p.
func (r Random) Bernoulli(p float64) bool { return r.Float64() < p }

// Uniform returns a value from low to high.
func (r Random) Uniform(low, high float64) float64 { return low + (high-low)*r.Float64() }

// LogUniform returns a value from low to high whose logarithm is uniform.
func (r Random) LogUniform(low, high float64) float64 { return low * math.Pow(high/low, r.Float64()) }

// Triangular returns a value from −limit to limit, whose mode is 0.
func (r Random) Triangular(limit float64) float64 { return limit * (r.Float64() - r.Float64()) }

// Round rounds x ≥ 0 up or down, so that the expected result is x.
func (r Random) Round(x float64) int { return int(x + r.Float64()) }

// An equalizer is a smooth random frequency response: the amplitudes of a cosine series, in dB.
type equalizer [5]float64

func newEqualizer(random Random, deviationDB float64) (e equalizer) {
	for k := range e {
		e[k] = deviationDB * random.NormFloat64() / math.Sqrt(float64(k+1))
	}
	return e
}

// gainDB returns offsetDB + Σ e[k]·cos(π(k+1)x), at a position x from 0 to 1 in the band.
func (e equalizer) gainDB(x, offsetDB float64) float64 {
	for k, amplitude := range e {
		offsetDB += amplitude * math.Cos(math.Pi*float64(k+1)*x)
	}
	return offsetDB
}

// PowerRatio converts decibels to a ratio of powers.
func PowerRatio(decibels float64) float32 { return float32(math.Pow(10, decibels/10)) }
