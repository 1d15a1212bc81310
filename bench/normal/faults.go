package main

import (
	"math"
	"math/rand/v2"

	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/events"
	"github.com/earshot-audio/earshot/internal/testkit"
)

// A fault changes a clip, and returns the true cause.
type fault struct {
	name  string
	apply func(clip []float32, random *rand.Rand) ([]float32, events.Cause)
}

var faults = []fault{
	{"none", func(clip []float32, _ *rand.Rand) ([]float32, events.Cause) { return clip, events.Cause{} }},
	{"tone", func(clip []float32, random *rand.Rand) ([]float32, events.Cause) {
		hz := drawLogUniform(random, 200, 6000)
		return addBelow(clip, testkit.Tone(rate, clipSeconds, hz), 15),
			events.Cause{Kind: events.CauseTone, Frequency: hz}
	}},
	{"knock", addKnocks},
	{"slower", func(clip []float32, _ *rand.Rand) ([]float32, events.Cause) {
		return audio.Resample(clip, rate*9/10, rate), events.Cause{Kind: events.CauseSpeed, SpeedRatio: 0.9}
	}},
	{"louder", func(clip []float32, _ *rand.Rand) ([]float32, events.Cause) {
		return testkit.Gain(clip, 4), events.Cause{Kind: events.CauseLevel, Change: 12}
	}},
	{"stopped", func(clip []float32, random *rand.Rand) ([]float32, events.Cause) {
		room := testkit.Noise(rate, clipSeconds, random.Uint64())
		room = testkit.Gain(room, float64(f32.StdDev(clip)/f32.StdDev(room))/30)
		return room, events.Cause{Kind: events.CauseLevel, Change: -30}
	}},
}

func drawLogUniform(random *rand.Rand, low, high float64) float64 {
	return low * math.Pow(high/low, random.Float64())
}

// addBelow mixes in a sound whose RMS is some decibels below the clip's.
func addBelow(clip, sound []float32, decibels float64) []float32 {
	return testkit.Mix(clip, testkit.Gain(sound,
		float64(f32.StdDev(clip)/f32.StdDev(sound))*math.Pow(10, -decibels/20)))
}

// addKnocks strikes a resonance regularly. Each knock decays by 1/e in 2 to 10 ms.
func addKnocks(clip []float32, random *rand.Rand) ([]float32, events.Cause) {
	truth := events.Cause{Kind: events.CauseModulation, Rate: drawLogUniform(random, 2, 20)}
	truth.Frequency = drawLogUniform(random, 500, 5000)
	truth.Low, truth.High = truth.Frequency, truth.Frequency
	knocks, decaySeconds := make([]float32, len(clip)), drawLogUniform(random, 0.002, 0.01)
	for i := range knocks {
		t := math.Mod(float64(i)/rate, 1/truth.Rate)
		knocks[i] = float32(math.Exp(-t/decaySeconds) * math.Sin(2*math.Pi*truth.Frequency*t))
	}
	return addBelow(clip, knocks, 15), truth
}

// matchesCause allows an error of one cochlear band, which is about 15%, and of half an octave in modulation.
func matchesCause(actual, truth events.Cause) bool {
	isWithin := func(a, b, ratio float64) bool { return a < b*ratio && b < a*ratio }
	switch truth.Kind {
	case events.CauseTone:
		isSpectral := actual.Kind == events.CauseTone || actual.Kind == events.CauseSpectrum
		return isSpectral && actual.Change > 0 && isWithin(actual.Frequency, truth.Frequency, 1.15)
	case events.CauseModulation:
		isInBand := truth.Frequency > actual.Low/1.15 && truth.Frequency < actual.High*1.15
		return actual.Kind == truth.Kind && actual.Change > 0 && isInBand &&
			isWithin(actual.Rate, truth.Rate, math.Sqrt2)
	case events.CauseSpeed:
		return isWithin(actual.SpeedRatio, truth.SpeedRatio, 1.04)
	default:
		return actual.Kind == truth.Kind && actual.Change*truth.Change > 0
	}
}

// A machine is computed: harmonics of a shaft's rotation over filtered noise.
type machine struct {
	shaftRates []float64 // Hz, one for each operating state
	orders     []float64 // the multiples of that rate that sound
	noisePole  float64   // of a one-pole low-pass
	modulation float64   // depth, at the shaft's rate
}

var machines = map[string]machine{
	"fan":     {[]float64{19, 24}, []float64{7, 14, 21, 28, 35}, 0.95, 0.05},
	"gearbox": {[]float64{24.5}, []float64{22, 23, 24, 45, 46, 47, 69, 92, 115}, 0.7, 0.25},
	"pump":    {[]float64{30, 38, 48}, []float64{1, 2, 5, 10, 15, 20}, 0.85, 0.15},
}

// synthesize returns a clip in one of the states, whose speed varies by 0.5% and level by 1 dB.
func (m machine) synthesize(seed uint64) []float32 {
	random := rand.New(rand.NewPCG(seed, 1))
	shaftRate := m.shaftRates[seed%uint64(len(m.shaftRates))] * (1 + 0.005*(2*random.Float64()-1))
	sound := make([]float32, clipSeconds*rate)
	noise := 0.0
	for i := range sound {
		noise = m.noisePole*noise + math.Sqrt(1-m.noisePole*m.noisePole)*random.NormFloat64()
		phase := 2 * math.Pi * shaftRate * float64(i) / rate
		sample := noise
		for k, order := range m.orders {
			sample += math.Sin(order*phase+float64(k*k)) / float64(1+k)
		}
		sound[i] = float32(sample * (1 + m.modulation*math.Sin(phase)))
	}
	return testkit.Gain(sound, 0.02*shaftRate/m.shaftRates[0]*math.Pow(10, (2*random.Float64()-1)/20))
}
