package augment

import (
	"math"
	"math/cmplx"
)

// A partial is a sinusoid whose frequency is a multiple of a note's.
type partial struct{ ratio, amplitude float64 }

// An instrument plays notes of one timbre.
type instrument struct {
	partials      []partial // ascending
	attack, decay float64   // seconds
}

func newInstrument(random Random) instrument {
	in := instrument{attack: random.LogUniform(0.003, 0.15), decay: random.LogUniform(0.15, 5)}
	rolloff := random.Uniform(0.5, 1.8)
	for k := range 4 + random.IntN(12) {
		ratio := float64(k + 1)
		amplitude := math.Pow(ratio, -rolloff) * math.Exp(0.5*random.NormFloat64())
		in.partials = append(in.partials, partial{ratio, amplitude})
	}
	return in
}

// play adds a note that lasts for all of dst. Higher partials decay faster.
func (in instrument) play(dst []float32, random Random, hz, gain, rate float64) {
	const releaseSeconds = 0.05
	note := make([]float32, len(dst))
	for _, p := range in.partials {
		frequency := hz * p.ratio * (1 + 0.0005*random.NormFloat64()) / rate
		if frequency >= 0.5 {
			break
		}
		z := cmplx.Rect(gain*p.amplitude, random.Uniform(0, 2*math.Pi))
		step := cmplx.Rect(math.Exp(-math.Sqrt(p.ratio)/in.decay/rate), 2*math.Pi*frequency)
		for i := range note {
			note[i] += float32(real(z))
			z *= step
		}
	}
	for i, x := range note {
		dst[i] += x * float32(min(1, float64(i)/rate/in.attack, float64(len(dst)-i)/rate/releaseSeconds))
	}
}

// Music returns n samples of a few instruments that play random notes of a scale, perhaps with drums.
func Music(random Random, n int, rate float64) []float32 {
	const drumProbability = 0.4
	majorScale := [...]float64{0, 2, 4, 5, 7, 9, 11} // semitones
	samples, beat, tonicHz := make([]float32, n), random.Uniform(0.3, 0.8)*rate, random.LogUniform(55, 110)
	for voice := range 3 + random.IntN(3) {
		in, gain := newInstrument(random), random.LogUniform(0.3, 1)
		octave, length := min(voice, 1+random.IntN(3)), int(math.Ldexp(beat, random.IntN(4)-1))
		for start := -random.IntN(2) * length / 2; start < n; start += length {
			hz := math.Ldexp(tonicHz, octave) * math.Exp2(majorScale[random.IntN(len(majorScale))]/12)
			in.play(samples[max(0, start):min(n, start+length*5/4)], random, hz, gain*random.Uniform(0.5, 1), rate)
		}
	}
	if random.Bernoulli(drumProbability) {
		gain, decay := random.LogUniform(0.3, 3), random.LogUniform(0.02, 0.12)*rate
		for i, x := range WhiteNoise(random, n) {
			samples[i] += x * float32(gain*math.Exp(-math.Mod(float64(i), beat)/decay))
		}
	}
	return samples
}
