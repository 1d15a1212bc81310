package synth

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot/auditory"
	"github.com/earshot-audio/earshot/internal/num/fft"
)

// A block is a circular segment of sound that is optimised as a whole. Parts of it
// may be fixed to samples that have already been synthesised:
//
//	sound = fixed + mask · carrier · exp(logGain)
//
// The carrier alone could represent any sound. The slowly varying gain produces a
// large dynamic range in a few steps, where the carrier would take hundreds.
type block struct {
	gradient  *auditory.Gradient
	loss      *loss
	lastValue float64 // returned by Value

	parameters       []float32 // the carrier's spectrum, then logGain's
	carrier, logGain signal
	noiseAmplitudes  []float32 // the initial standard deviation of each carrier bin
	fixed, mask      []float32
	sound            []float32 // at an RMS of about 1

	fft             fft.Transformer // scratch, as are the remaining fields
	spectrum        fft.Complex
	sampleGradients []float32
}

// A signal is parameterised by its lowest bins: the real parts, then the imaginary parts.
// A scale per bin preconditions the loss, so that its curvature is similar along all of them.
type signal struct{ scales, samples []float32 }

func (s signal) parameterCount() int { return 2 * len(s.scales) }

func newBlock(target *Statistics, length int) *block {
	newBuffer := func() []float32 { return make([]float32, length) }
	b := &block{
		gradient: auditory.NewGradient(float64(target.rate), modulationBands),
		carrier:  signal{samples: newBuffer()},
		logGain:  signal{computeGainScales(float64(length) / float64(target.rate)), newBuffer()},
		fixed:    newBuffer(), mask: newBuffer(), sound: newBuffer(), sampleGradients: newBuffer(),
	}
	b.carrier.scales, b.noiseAmplitudes = computeCarrierScales(target, length)
	b.parameters = make([]float32, b.carrier.parameterCount()+b.logGain.parameterCount())
	b.spectrum.Resize(length/2 + 1)
	return b
}

// computeCarrierScales follows the bands' amplitudes, so that weak bands converge as fast as
// strong ones. Scaled noise with the returned amplitudes has about the target's spectrum.
func computeCarrierScales(target *Statistics, length int) (scales, noiseAmplitudes []float32) {
	const minPowerFraction = 1e-12
	const bandNorm = 10 // of each band's parameters; the first descent step has norm 1
	scales, noiseAmplitudes = make([]float32, length/2+1), make([]float32, length/2+1)
	rate := float64(target.rate)
	for band, filter := range auditory.CochlearFilters(length, rate, auditory.LowestHz, rate/2) {
		powerFraction := float64(target.values[bandVariance][band])/totalVariance + minPowerFraction
		logScale := float32(math.Log(math.Sqrt(powerFraction) / (2 * bandNorm)))
		logAmplitude := float32(math.Log(bandNorm / math.Sqrt(float64(f32.SumOfSquares(filter.Gains)))))
		for i, gain := range filter.Gains { // in logarithms, so that a strong band does not leak into a weak one
			scales[filter.FirstBin+i] += gain * gain * logScale
			noiseAmplitudes[filter.FirstBin+i] += gain * gain * logAmplitude
		}
	}
	f32.ExpInPlace(scales)
	f32.ExpInPlace(noiseAmplitudes)
	scales[0], scales[length/2] = 0, 0
	return scales, noiseAmplitudes
}

// computeGainScales returns scales that fall with frequency, like the modulation spectra of natural sounds.
func computeGainScales(seconds float64) []float32 {
	const maxScale, kneeHz, exponent, maxHz = 0.05, 2, -0.75, 200
	scales := make([]float32, int(maxHz*seconds))
	for bin := 1; bin < len(scales); bin++ {
		scales[bin] = float32(maxScale * math.Pow(1+float64(bin)/seconds/kneeHz, exponent))
	}
	return scales
}

// resetToNoise sets the parameters to Gaussian noise, with no fixed samples. It does not modify b.sound.
func (b *block) resetToNoise(random *rand.Rand) {
	clear(b.parameters)
	var power float64
	for i := range b.carrier.parameterCount() {
		bin := i % len(b.noiseAmplitudes)
		b.parameters[i] = b.noiseAmplitudes[bin] * float32(random.NormFloat64())
		power += 2 * square(float64(b.parameters[i]*b.carrier.scales[bin]))
	}
	f32.Scale(b.parameters, b.parameters, float32(1/math.Sqrt(power)))
	clear(b.fixed)
	clear(b.mask)
	f32.AddScalar(b.mask, b.mask, 1)
}

// estimateClickRate returns the initial number of clicks per second, from the correlation
// between upper bands in the fastest modulation octave, if that family is imposed.
//
// The statistics do not determine the sound. From stationary noise, descent finds transients at
// different times in each band; from noise with clicks, it finds broadband ones, as in a fire.
func estimateClickRate(target *Statistics, families []family) float64 {
	const firstBand, endBand, bandOffset = 14, 27, 2
	const minCorrelation, clicksPerSecond = 0.08, 15 // stationary sounds stay below minCorrelation
	if !slices.ContainsFunc(families, func(f family) bool { return f.name == modulationC1 }) {
		return 0
	}
	var sum float64
	for band := firstBand; band < endBand; band++ {
		pair := band*auditory.Bands + band + bandOffset
		sum += float64(target.values[modulationC1][pair*octaveCount+octaveCount-1])
	}
	return clicksPerSecond * max(0, min(1, sum/(endBand-firstBand))-minCorrelation)
}

// addClicks sets logGain to count short pulses, with random heights and times.
func (b *block) addClicks(count int, random *rand.Rand) {
	const minNepers, meanExcessNepers, maxExcessRatio = 0.7, 0.6, 3
	pulses, binCount := b.logGain.samples, len(b.logGain.scales)
	clear(pulses)
	for range count {
		index := random.IntN(len(pulses))
		pulses[index] = float32(minNepers + meanExcessNepers*min(random.ExpFloat64(), maxExcessRatio))
	}
	b.fft.ForwardReal(b.spectrum, pulses)
	parameters := b.parameters[b.carrier.parameterCount():]
	for bin := 1; bin < binCount; bin++ { // Fejér's taper does not ring
		gain := (1 - float32(bin)/float32(binCount)) / float32(binCount) / b.logGain.scales[bin]
		parameters[bin], parameters[binCount+bin] = gain*b.spectrum.Re[bin], gain*b.spectrum.Im[bin]
	}
}

// fixPrefix fixes the first count samples to those of the circular source from offset on,
// with a constant-power crossfade of crossfade samples on each side.
func (b *block) fixPrefix(source []float32, offset, count, crossfade int) {
	for i := -crossfade; i < count+crossfade; i++ {
		distance := max(-i, i-(count-1), 0)
		sin, cos := math.Sincos(math.Pi / 2 * float64(distance) / float64(crossfade+1))
		index := (i + len(b.sound)) % len(b.sound)
		b.fixed[index] = float32(sin)*b.fixed[index] + float32(cos)*source[(offset+i+len(source))%len(source)]
		b.mask[index] *= float32(sin)
	}
}

// renderSound sets b.sound, and leaves mask·exp(logGain) in b.logGain.samples.
func (b *block) renderSound(parameters []float32) {
	b.renderSignal(b.carrier, parameters)
	b.renderSignal(b.logGain, parameters[b.carrier.parameterCount():])
	gain := b.logGain.samples
	f32.ExpInPlace(gain)
	f32.Mul(gain, gain, b.mask)
	f32.FMA(b.sound, b.carrier.samples, gain, b.fixed)
}

func (b *block) renderSignal(s signal, parameters []float32) {
	binCount := len(s.scales)
	b.spectrum.Slice(binCount, len(b.spectrum.Re)).Clear()
	f32.Mul(b.spectrum.Re[:binCount], parameters[:binCount], s.scales)
	f32.Mul(b.spectrum.Im[:binCount], parameters[binCount:s.parameterCount()], s.scales)
	b.fft.InverseReal(s.samples, b.spectrum)
}

// backpropagateSignal converts b.sampleGradients to the gradient with respect to s's parameters.
func (b *block) backpropagateSignal(dst []float32, s signal) {
	binCount := len(s.scales)
	b.fft.ForwardReal(b.spectrum, b.sampleGradients)
	f32.Mul(dst[:binCount], b.spectrum.Re[:binCount], s.scales)
	f32.Mul(dst[binCount:], b.spectrum.Im[:binCount], s.scales)
	f32.Scale(dst, dst, 2) // each bin has a conjugate
}

func (b *block) power() float64 { return float64(f32.SumOfSquares(b.sound)) / float64(len(b.sound)) }

// Value returns the loss at parameters, plus the squared logarithm of the sound's power.
// The statistics are invariant to level, which would otherwise drift between blocks.
func (b *block) Value(parameters []float32) float64 {
	b.renderSound(parameters)
	b.gradient.Measure(b.loss.terms, b.sound, b.loss.isUniform)
	b.lastValue = b.loss.evaluateTerms() + square(math.Log(b.power()))
	return b.lastValue
}

// Gradient writes the gradient at the parameters that were last passed to Value.
func (b *block) Gradient(dst, _ []float32) {
	b.gradient.Gradients(b.sampleGradients, b.loss.terms)
	power := b.power()
	f32.AddScaled(b.sampleGradients, float32(4*math.Log(power)/power/float64(len(b.sound))), b.sound)
	f32.Mul(b.sampleGradients, b.sampleGradients, b.logGain.samples)
	b.backpropagateSignal(dst[:b.carrier.parameterCount()], b.carrier)
	f32.Mul(b.sampleGradients, b.sampleGradients, b.carrier.samples)
	b.backpropagateSignal(dst[b.carrier.parameterCount():], b.logGain)
}
