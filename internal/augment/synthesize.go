package augment

import (
	"math"

	"github.com/earshot-audio/earshot/auditory"
	"github.com/earshot-audio/earshot/internal/num/fft"
)

// WhiteNoise returns n samples that are uniform from −½ to ½.
func WhiteNoise(random Random, n int) []float32 {
	samples := make([]float32, n)
	for i := range samples {
		samples[i] = random.Float32() - 0.5
	}
	return samples
}

// ColoredNoise returns at most n samples of Gaussian noise, whose amplitude spectrum is a function of frequency.
func ColoredNoise(random Random, n int, rate float64, amplitude func(hz float64) float64) []float32 {
	samples := make([]float32, fft.PreviousFast(n))
	spectrum := new(fft.Complex).Resize(len(samples)/2 + 1)
	for bin := range spectrum.Re {
		gain := amplitude(float64(bin) * rate / float64(len(samples)))
		spectrum.Re[bin] = float32(gain * random.NormFloat64())
		spectrum.Im[bin] = float32(gain * random.NormFloat64())
	}
	new(fft.Transformer).InverseReal(samples, spectrum)
	return samples
}

// Bursts returns a random train of noise bursts or tones, such as knocks, beeps or
// whistles, within the rate and the band of mel.
func Bursts(random Random, mel auditory.MelSettings) []float32 {
	const minSeconds, maxSeconds, noiseProbability = 0.2, 2.5, 0.55
	n := int(random.LogUniform(minSeconds, maxSeconds) * mel.Rate)
	var samples []float32
	if random.Bernoulli(noiseProbability) {
		samples = WhiteNoise(random, n)
	} else {
		samples = harmonicTone(random, n, mel)
	}
	applyEnvelope(random, samples, mel.Rate)
	return samples
}

// harmonicTone returns Σ aᵏ·sin((k+1)φ) = sin φ / (1 + a² − 2a·cos φ), with glide, vibrato and noise.
func harmonicTone(random Random, n int, mel auditory.MelSettings) []float32 {
	var (
		pitchHz      = random.LogUniform(max(mel.Low, mel.High/100), mel.High/1.5)
		glide        = 0.4 * random.NormFloat64()    // log frequency, each second
		vibratoDepth = random.LogUniform(0.002, 0.2) // log frequency
		vibratoHz    = random.LogUniform(1, 30)
		a            = random.Uniform(0, 0.85) * (1 - pitchHz/mel.High) // high tones have few harmonics to alias
		noiseGain    = random.LogUniform(0.003, 0.3)
	)
	samples, phase := make([]float32, n), 0.0
	for i := range samples {
		t := float64(i) / mel.Rate
		phase += 2 * math.Pi / mel.Rate * pitchHz * math.Exp(glide*t+vibratoDepth*math.Sin(2*math.Pi*vibratoHz*t))
		sin, cos := math.Sincos(phase)
		samples[i] = float32(sin/(1+a*a-2*a*cos) + noiseGain*random.NormFloat64())
	}
	return samples
}

// applyEnvelope repeats a linear attack and an exponential decay, with jitter in time and gain.
func applyEnvelope(random Random, samples []float32, rate float64) {
	period := random.LogUniform(0.04, 3) * rate
	attack := random.LogUniform(0.002, 0.5) * period
	decay := random.LogUniform(0.03, 2) * period
	for len(samples) > 0 {
		length := min(len(samples), int(period*random.Uniform(0.7, 1.3)))
		gain := random.Uniform(0.5, 1)
		for i := range length {
			samples[i] *= float32(gain * min(1, float64(i)/attack) * math.Exp(-float64(i)/decay))
		}
		samples = samples[length:]
	}
}
