package match

import (
	"math"
	"slices"

	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/internal/noisefloor"
	"github.com/earshot-audio/earshot/internal/num/fft"
	"github.com/earshot-audio/earshot/internal/num/stft"
	"github.com/earshot-audio/earshot/internal/num/whiten"
)

// A template is a reference, prepared for correlation at one rate.
type template struct {
	reference *Reference
	samples   []float32 // the whole reference, resampled
	hop       int       // samples between the frames in which it and the recording are whitened

	whitened []float32   // of unit energy, with silent ends trimmed
	offset   int         // of whitened in samples
	spectrum fft.Complex // of whitened, scaled so that correlations are scores
	maxScore float64     // of a perfect copy

	tones *toneVerifier // nil unless it is tonal
}

// newTemplate returns nil if the reference lies above rate/2.
func newTemplate(r *Reference, rate int) (best *template) {
	const (
		minInBandFraction = 1e-3 // of the reference's power
		minHop            = 8
		sufficientScore   = 2 * DefaultThreshold // leaves a margin for interference
	)
	samples := slices.Clone(r.Samples)
	f32.AddScalar(samples, samples, -f32.Mean(samples))
	f32.Scale(samples, samples, 1/f32.MaxAbs(samples))
	fullBandPower := meanSquare(samples)
	samples = audio.Resample(samples, r.Rate, rate)
	if !(meanSquare(samples) > minInBandFraction*fullBandPower) {
		return nil
	}
	// The score treats frames as independent, which those of rumble and hum are not.
	// In a template, they would match any recording that has the same background.
	denoised := removeHum(removeRumble(samples, rate), rate)
	// Each bin of each frame adds a bounded amount to a score. So a short beep
	// needs more frames than most sounds do, and a click needs more bins.
	for _, hopSeconds := range [...]float64{0.008, 0.004, 0.002, 0.016} {
		t := &template{reference: r, samples: samples, hop: fft.NextFast(max(minHop, int(hopSeconds*float64(rate))))}
		t.setWhitened(denoised)
		if best == nil || t.maxScore > best.maxScore {
			best = t
		}
		if best.maxScore >= sufficientScore {
			break
		}
	}
	best.tones = newToneVerifier(denoised[best.offset:][:len(best.whitened)], rate)
	return best
}

func (t *template) setWhitened(denoised []float32) {
	const (
		exponent        = 0.5  // partial whitening favours strong bins, which interference masks less often
		relativeFloor   = 1e-4 // bins 40 dB below the mean are not amplified
		trimmedFraction = 1e-3 // of the energy, at each end
	)
	x := make([]float32, len(denoised))
	filter := whiten.Filter{Hop: t.hop, Exponent: exponent, Floor: relativeFloor * meanSquare(denoised)}
	filter.Apply(x, denoised)
	f32.Scale(x, x, float32(1/math.Sqrt(float64(f32.SumOfSquares(x)))))
	first, last := 0, len(x)-1
	for energy := x[first] * x[first]; energy < trimmedFraction; energy += x[first] * x[first] {
		first++
	}
	for energy := x[last] * x[last]; energy < trimmedFraction; energy += x[last] * x[last] {
		last--
	}
	t.whitened, t.offset = x[first:last+1], first
	t.maxScore = t.simulateRecording(make([]float32, len(x)), 0) * t.scoreScale()
}

// simulateRecording whitens the reference into dst as a recording of it would be, under
// noise of relativeNoise times its power. It returns the inner product with t.whitened.
func (t *template) simulateRecording(dst []float32, relativeNoise float32) float64 {
	filter := whiten.Filter{Hop: t.hop, Exponent: 1, Floor: relativeNoise * meanSquare(t.samples)}
	filter.Apply(dst, t.samples)
	return float64(f32.DotProduct(dst[t.offset:], t.whitened))
}

// scoreScale is the reciprocal standard deviation of noise whose spectrogram is reduced to phases.
//
// A frame of phases has unit energy, of which π/4 is linear in Gaussian noise. The
// rest is not a consistent spectrogram, and overlapping frames cancel half of it.
func (t *template) scoreScale() float64 {
	const frameEnergy = math.Pi/4 + (1-math.Pi/4)/2
	return math.Sqrt(float64(t.hop) / frameEnergy)
}

func meanSquare(samples []float32) float32 { return f32.SumOfSquares(samples) / float32(len(samples)) }

// removeRumble subtracts a moving average, and so any DC offset too.
func removeRumble(samples []float32, rate int) []float32 {
	const cornerHz, minRadius = 320, 8
	radius, prefixSums := max(minRadius, rate/(2*cornerHz)), make([]float64, len(samples)+1)
	for i, x := range samples {
		prefixSums[i+1] = prefixSums[i] + float64(x)
	}
	filtered := make([]float32, len(samples))
	for i, x := range samples {
		start, end := max(0, i-radius), min(len(samples), i+radius+1)
		filtered[i] = x - float32((prefixSums[end]-prefixSums[start])/float64(end-start))
	}
	return filtered
}

// removeHum notches out stationary tones, unless they are most of the power, as in a buzzer.
func removeHum(samples []float32, rate int) []float32 {
	const binHz, notchRadiusBins = 4, 2
	frameLength := fft.NextFast(rate / binHz)
	toneBins := findToneBins(samples, frameLength)
	if len(toneBins) == 0 {
		return samples
	}
	var c correlator
	var spectrum fft.Complex
	n := fft.NextFast(len(samples) + frameLength)
	c.transform(&spectrum, samples, n)
	scaleBin := func(bin int) int { return min(max(0, int(float64(bin)*float64(n)/float64(frameLength))), n/2) }
	for _, bin := range toneBins {
		spectrum.Slice(scaleBin(bin-notchRadiusBins), scaleBin(bin+notchRadiusBins)).Clear()
	}
	filtered := make([]float32, n)
	c.transformer.InverseReal(filtered, spectrum)
	f32.Scale(filtered, filtered, 1/float32(n))
	filtered = filtered[:len(samples)]
	if meanSquare(filtered) < meanSquare(samples)/2 {
		return samples
	}
	return filtered
}

// findToneBins returns the bins that exceed their neighbours in nearly every frame, at a nearly constant level.
func findToneBins(samples []float32, frameLength int) (bins []int) {
	const (
		minFrames, radiusBins = 5, 16
		floorQuantile         = 0.2
		minProminence         = 8 // the power ratio of a bin's floor to those of most neighbours
		maxFluctuation        = 4 // the power ratio of a bin's median to its floor
	)
	estimator := estimateFloor(samples, frameLength)
	if estimator.Count() < minFrames {
		return nil
	}
	floors, medians := make([]float32, frameLength/2+1), make([]float32, frameLength/2+1)
	estimator.Quantile(floors, floorQuantile)
	estimator.Quantile(medians, 0.5)
	for bin, floor := range floors {
		neighbors, weakerCount := floors[max(0, bin-radiusBins):min(len(floors), bin+radiusBins+1)], 0
		for _, neighbor := range neighbors {
			if floor > minProminence*neighbor {
				weakerCount++
			}
		}
		if 2*weakerCount > len(neighbors) && medians[bin] < maxFluctuation*floor {
			bins = append(bins, bin)
		}
	}
	return bins
}

// estimateFloor covers every half-overlapping frame that is not padding.
func estimateFloor(samples []float32, frameLength int) *noisefloor.Estimator {
	const paddingPower = 1e-8 // relative to the mean
	hop, minPower := frameLength/2, paddingPower*meanSquare(samples)
	transform := stft.New(stft.Hann, frameLength)
	z, power := new(fft.Complex).Resize(hop+1), make([]float32, hop+1)
	estimator := noisefloor.New(len(power), len(samples)/hop)
	for start := 0; start+frameLength <= len(samples); start += hop {
		if meanSquare(samples[start:start+frameLength]) >= minPower {
			transform.Forward(z, samples, start)
			f32.AbsSqComplex(power, z.Re, z.Im)
			estimator.Add(power)
		}
	}
	return estimator
}
