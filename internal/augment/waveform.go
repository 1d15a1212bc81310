package augment

import (
	"math"
	"sync"

	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot/auditory"
	"github.com/earshot-audio/earshot/internal/num/fft"
	"github.com/earshot-audio/earshot/internal/num/kernel"
	"github.com/earshot-audio/earshot/internal/silence"
)

// The probabilities of the waveform perturbations.
const (
	cropProbability      = 0.4
	speedProbability     = 0.6
	reverbProbability    = 0.3
	noiseProbability     = 0.4
	equalizerProbability = 0.5
)

// A perturber is scratch space for perturbing a waveform in the frequency domain.
type perturber struct {
	mel             auditory.MelSettings
	random          Random
	fft             fft.Transformer
	spectrum, other fft.Complex
	samples, noise  []float32
}

var perturbers = sync.Pool{New: func() any { return new(perturber) }}

// PerturbWaveform passes use a random variant of samples: cropped, at another speed,
// reverberant, noisy or equalised. It takes the rate and the band from mel, and
// reuses the variant's storage once use returns.
func PerturbWaveform(samples []float32, mel auditory.MelSettings, seed uint64, use func(variant []float32)) {
	p := perturbers.Get().(*perturber)
	defer perturbers.Put(p)
	p.mel = mel
	p.random = NewRandom(seed, 0)
	use(p.perturb(samples))
}

func (p *perturber) perturb(samples []float32) []float32 {
	const (
		minFFTLength                 = 64
		minLogStretch, maxLogStretch = -0.12, 0.18 // about two semitones up, and three down
		equalizerDeviationDB         = 5
	)
	samples, peak := silence.Trim(samples)
	if p.random.Bernoulli(cropProbability) {
		samples = p.crop(samples)
	}
	n := fft.NextFast(max(minFFTLength, len(samples)))
	x := kernel.Resize(&p.samples, n)
	f32.Scale(x[:len(samples)], samples, 1/peak)
	clear(x[len(samples):])

	length := n
	if p.random.Bernoulli(speedProbability) {
		length = fft.PreviousFast(int(float64(n) * math.Exp(p.random.Uniform(minLogStretch, maxLogStretch))))
	}
	z := p.spectrum.Resize(max(n, length)/2 + 1)
	z.Clear()
	p.fft.ForwardReal(z, x)
	z = z.Slice(0, length/2+1) // the same bins at another length are another speed
	if p.random.Bernoulli(reverbProbability) {
		p.reverberate(z, length)
	}
	if p.random.Bernoulli(noiseProbability) {
		p.addNoise(z)
	}
	if p.random.Bernoulli(equalizerProbability) {
		p.equalize(z, 0, equalizerDeviationDB)
	}
	x = kernel.Resize(&p.samples, length)
	p.fft.InverseReal(x, z)
	return x[:len(samples)*length/n]
}

// crop returns a part of x that has at least half of its mean power, if it finds one.
func (p *perturber) crop(x []float32) []float32 {
	const minFraction, maxFraction, minSeconds, maxAttempts = 0.3, 0.7, 0.5, 8
	fraction := p.random.Uniform(minFraction, maxFraction)
	minEnergy := float32(fraction/2) * f32.SumOfSquares(x)
	length := max(int(fraction*float64(len(x))), min(len(x), int(minSeconds*p.mel.Rate)))
	for range maxAttempts {
		if part := x[p.random.IntN(len(x)-length+1):][:length]; f32.SumOfSquares(part) > minEnergy {
			return part
		}
	}
	return x
}

// drawNoise returns n samples at a random offset in a fixed noise, which is faster than generating them.
func (p *perturber) drawNoise(n int) []float32 {
	const offsetCount = 1 << 14
	if len(p.noise) < n+offsetCount {
		p.noise = WhiteNoise(NewRandom(0, 0), n+offsetCount)
	}
	return p.noise[p.random.IntN(offsetCount):][:n]
}

// reverberate convolves n samples with a unit impulse and a tail of decaying noise.
func (p *perturber) reverberate(z fft.Complex, n int) {
	const (
		minRT60, maxRT60         = 0.15, 0.65 // seconds, as in domestic rooms
		minTailGain, maxTailGain = 0.3, 1     // RMS, relative to the direct sound
		nepersIn60dB             = 6.9
	)
	decaySamples := p.random.Uniform(minRT60, maxRT60) * p.mel.Rate
	response := kernel.Resize(&p.samples, n)
	clear(response)
	tail := response[1:min(n/2, int(decaySamples))]
	gain, decay := 1.0, math.Exp(-nepersIn60dB/decaySamples)
	for i, x := range p.drawNoise(len(tail)) {
		tail[i] = x * float32(gain)
		gain *= decay
	}
	f32.Normalize(tail, tail)
	f32.Scale(tail, tail, float32(p.random.Uniform(minTailGain, maxTailGain)))
	response[0] = 1
	transfer := p.other.Resize(len(z.Re))
	p.fft.ForwardReal(transfer, response)
	f32.MulComplex(z.Re, z.Im, z.Re, z.Im, transfer.Re, transfer.Im)
}

// addNoise adds noise whose colour is between white and brown.
func (p *perturber) addNoise(z fft.Complex) {
	const maxTiltDB, deviationDB, minSNR, maxSNR = 35, 3, 12, 28
	noise := p.other.Resize(len(z.Re))
	copy(noise.Re, p.drawNoise(len(z.Re)))
	copy(noise.Im, p.drawNoise(len(z.Re)))
	p.equalize(noise, p.random.Uniform(0, maxTiltDB), deviationDB)
	snr := p.random.Uniform(minSNR, maxSNR)
	gain := float32(math.Sqrt(float64(z.Energy())/float64(noise.Energy())) * math.Pow(10, -snr/20))
	f32.AddScaled(z.Re, gain, noise.Re)
	f32.AddScaled(z.Im, gain, noise.Im)
}

// equalize applies a random response that also falls by tiltDB across the band.
func (p *perturber) equalize(z fft.Complex, tiltDB, deviationDB float64) {
	const (
		segmentCount = 512 // of constant gain
		kneeHz       = 200 // where the frequency scale turns from linear to logarithmic
	)
	e, low, high := newEqualizer(p.random, deviationDB), p.mel.Low, p.mel.High
	for i := range segmentCount {
		hz := min(max((float64(i)+0.5)/segmentCount*p.mel.Rate/2, low), high)
		x := math.Log((hz+kneeHz)/(low+kneeHz)) / math.Log((high+kneeHz)/(low+kneeHz))
		segment := z.Slice(i*len(z.Re)/segmentCount, (i+1)*len(z.Re)/segmentCount)
		segment.Scale(float32(math.Exp(e.gainDB(x, -tiltDB*x) * math.Ln10 / 20)))
	}
}
