package testkit

import (
	"math"
	"math/rand/v2"
)

// Beeps returns groups of count beeps, each as long as the gap after it, with a group every periodSeconds.
// A smoke alarm has 3 of 0.5 s every 4 s, and a carbon monoxide alarm 4 of 0.1 s every 5.7 s.
func Beeps(rate int, seconds, hz float64, count int, beepSeconds, periodSeconds float64) []float32 {
	return sampleSignal(rate, seconds, func(t float64) float64 {
		if slot := int(math.Mod(t, periodSeconds) / beepSeconds); slot%2 == 1 || slot >= 2*count {
			return 0
		}
		return math.Sin(2 * math.Pi * hz * t)
	})
}

// Reverberate adds random reflections that fall by 60 dB in decaySeconds, and have as much energy as the sound.
func Reverberate(rate int, sound []float32, decaySeconds float64, seed uint64) []float32 {
	const count = 150
	random := rand.New(rand.NewPCG(seed, 3))
	result := append(Gain(sound, 1), Silence(rate, decaySeconds)...)
	for range count {
		fraction := random.Float64()
		gain := float32(random.NormFloat64() * math.Sqrt(6*math.Ln10/count) * math.Pow(10, -3*fraction))
		delayed := result[int(fraction*decaySeconds*float64(rate)):]
		for i, sample := range sound {
			delayed[i] += gain * sample
		}
	}
	return result
}
