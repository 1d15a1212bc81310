package augment

import "math"

// A resonator is a two-pole filter.
type resonator struct{ a1, a2, gain, y1, y2 float64 }

// tune sets the centre and the bandwidth, in cycles per sample, for a gain of 1 at DC.
func (r *resonator) tune(frequency, bandwidth float64) {
	radius := math.Exp(-math.Pi * bandwidth)
	r.a1, r.a2 = 2*radius*math.Cos(2*math.Pi*min(frequency, 0.47)), -radius*radius
	r.gain = 1 - r.a1 - r.a2
}

func (r *resonator) filter(x float64) float64 {
	r.y1, r.y2 = r.gain*x+r.a1*r.y1+r.a2*r.y2, r.y1
	return r.y1
}

// A phone is the state that a voice moves towards.
type phone struct {
	formants                       [4]float64 // Hz
	pitch                          float64    // Hz
	voicing, frication, aspiration float64    // amplitudes
	fricationHz                    float64
}

// approach moves p by a fraction of the way to target. Amplitudes change faster than frequencies.
func (p *phone) approach(target phone, fraction float64) {
	for i := range p.formants {
		p.formants[i] += fraction * (target.formants[i] - p.formants[i])
	}
	p.pitch += fraction / 3 * (target.pitch - p.pitch)
	p.voicing += 2 * fraction * (target.voicing - p.voicing)
	p.frication += 2 * fraction * (target.frication - p.frication)
	p.aspiration += 2 * fraction * (target.aspiration - p.aspiration)
	p.fricationHz = target.fricationHz
}

// drawPhone returns a vowel, or else a consonant or a pause, and its duration in seconds.
func drawPhone(random Random, isVowel bool, pitch, formantScale float64) (phone, float64) {
	p := phone{
		formants: [...]float64{random.Uniform(280, 780), random.Uniform(850, 2200), random.Uniform(2300, 2900), 3500},
		pitch:    pitch * math.Exp(0.15*random.NormFloat64()), fricationHz: random.Uniform(2500, 6500),
	}
	seconds := random.LogUniform(0.04, 0.12)
	switch kind := random.Float64(); {
	case isVowel:
		p.voicing, seconds = random.LogUniform(0.35, 1), random.LogUniform(0.05, 0.25)
	case kind < 0.35: // a nasal or an approximant
		p.voicing, p.formants[0] = random.Uniform(0.2, 0.6), 260
	case kind < 0.65: // a fricative
		p.frication, p.aspiration = random.LogUniform(0.02, 0.6), random.LogUniform(0.03, 1)
	case kind > 0.9: // a pause; the rest are stops
		seconds = random.Uniform(0.2, 0.6)
	}
	for i := range p.formants {
		p.formants[i] *= formantScale
	}
	return p, seconds
}

// Speech returns n samples of random syllables, from a cascade formant synthesiser (Klatt, 1980).
func Speech(random Random, n int, rate float64) []float32 {
	const updateSeconds, transitionSeconds, jitter, fricationGain = 0.002, 0.025, 0.006, 0.02
	const burstProbability = 0.6
	pitch := random.LogUniform(90, 240)
	formantScale, tilt := math.Pow(pitch/120, 0.25), math.Exp(-2*math.Pi*random.LogUniform(200, 1200)/rate)
	state, _ := drawPhone(random, false, pitch, formantScale)
	var formants [len(state.formants)]resonator
	var fricative resonator
	var phase, glottis, previous float64
	samples := make([]float32, 0, n+int(rate))
	for isVowel := true; len(samples) < n; isVowel = !isVowel && random.Bernoulli(0.7) {
		target, seconds := drawPhone(random, isVowel, pitch, formantScale)
		if isVowel && state.voicing < 0.1 && random.Bernoulli(burstProbability) { // a stop's release
			state.frication, state.aspiration = random.LogUniform(0.1, 1.5), random.LogUniform(0.3, 3)
		}
		for range int(seconds / updateSeconds) {
			state.approach(target, updateSeconds/transitionSeconds)
			state.pitch *= 1 + jitter*random.NormFloat64()
			for i := range formants {
				formants[i].tune(state.formants[i]/rate, (60+0.04*state.formants[i])/rate)
			}
			fricative.tune(state.fricationHz/rate, 0.3*state.fricationHz/rate)
			for range max(1, int(updateSeconds*rate)) {
				// The source is the derivative of a parabolic flow, during the open 60% of each period.
				_, phase = math.Modf(phase + state.pitch/rate)
				source := 0.0
				if u := phase / 0.6; u < 1 {
					source = u * (2 - 3*u)
				}
				noise := random.Float64() - 0.5
				glottis = tilt*glottis + (1-tilt)*(state.voicing*(source+0.1*noise)+state.aspiration*noise)
				x := glottis
				for i := range formants {
					x = formants[i].filter(x)
				}
				hiss := fricative.filter(noise - previous)
				previous = noise
				samples = append(samples, float32(x+fricationGain*rate/4000*state.frication*hiss))
			}
		}
	}
	return samples[:n]
}
