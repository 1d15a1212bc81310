package augment

import "math"

// Bells returns n samples of one to three inharmonic, decaying tones, struck in turn, as by a chime or a bell.
func Bells(random Random, n int, rate float64) []float32 {
	in := instrument{attack: 0.002, decay: random.LogUniform(0.3, 3)}
	for ratio := 1.0; len(in.partials) < 2+random.IntN(24); ratio += random.Uniform(0.2, 1.4) {
		in.partials = append(in.partials, partial{ratio, math.Exp(random.NormFloat64()) / math.Sqrt(ratio)})
	}
	hz, period := random.LogUniform(150, 1500), int(random.LogUniform(0.3, 2.5)*rate)
	samples, pitchCount := make([]float32, n), 1+random.IntN(3)
	for strike := 0; strike*period < n; strike++ {
		in.play(samples[strike*period:], random, hz*math.Pow(0.82, float64(strike%pitchCount)), 1, rate)
	}
	return samples
}
