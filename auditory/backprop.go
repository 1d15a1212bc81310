package auditory

import (
	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot/internal/num/fft"
	"github.com/earshot-audio/earshot/internal/num/kernel"
)

// Each backprop method is the reverse-mode derivative of one stage or statistic. Its
// upstream parameter is the loss's gradient with respect to that output. The gradient with
// respect to a complex z is ∂/∂Re z + i·∂/∂Im z, so the FFT's adjoint is the inverse FFT.

func (*Texture) backpropBandVariance(s *stageGradients, _, upstream []float32) {
	copy(s.variance[:], upstream)
}

func (*Texture) backpropBandKurtosis(s *stageGradients, _, upstream []float32) {
	copy(s.kurtosis[:], upstream)
}

func (*Texture) backpropEnvelopeMean(s *stageGradients, _, upstream []float32) {
	for band, gradient := range upstream {
		s.moments[band][0] = gradient
	}
}

func (t *Texture) backpropEnvelopeVariation(s *stageGradients, values, upstream []float32) {
	for band, gradient := range upstream {
		gradient /= t.means[band] + epsilon
		s.moments[band] = cubic{-gradient * values[band], gradient}
	}
}

func (t *Texture) backpropEnvelopeSkew(s *stageGradients, values, upstream []float32) {
	for band, gradient := range upstream {
		gradient *= 3 / sqrt(t.variances[band])
		s.moments[band] = cubic{-gradient, -gradient * values[band], gradient}
	}
}

func (t *Texture) backpropEnvelopeKurtosis(s *stageGradients, values, upstream []float32) {
	var skews [Bands]float32
	t.EnvelopeSkew(skews[:])
	for band, gradient := range upstream {
		s.moments[band] = backpropKurtosis(gradient, moments{t.variances[band], skews[band], values[band]})
	}
}

// A cubic is a polynomial in a sample's standard score u, constant term first.
type cubic [4]float32

// backpropKurtosis returns upstream·4(u³ − kurtosis·u − skew)/σ.
func backpropKurtosis(upstream float32, m moments) cubic {
	upstream *= 4 / sqrt(m.variance)
	return cubic{-upstream * m.skew, -upstream * m.kurtosis, 0, upstream}
}

// evaluate standardises x in place, and writes the polynomial's values there to dst.
func (c cubic) evaluate(dst, x []float32, mean, variance float32) {
	f32.AddScalar(x, x, -mean)
	f32.Scale(x, x, 1/sqrt(variance))
	f32.Affine(dst, x, c[3], c[2])
	for _, coefficient := range [...]float32{c[1], c[0]} {
		f32.Mul(dst, dst, x)
		f32.AddScalar(dst, dst, coefficient)
	}
}

// backpropEnvelope returns the gradient of a band's envelope before rectification, given
// the gradients of its moments and of its spectrum.
func (t *Texture) backpropEnvelope(band int, polynomial cubic, spectrum fft.Complex) []float32 {
	envelope, length := t.envelopes.Row(band), t.envelopeLength
	gradient, x := kernel.Resize(&t.scratchA, length), kernel.Resize(&t.scratchB, length)
	copy(x, envelope)
	polynomial.evaluate(gradient, x, t.means[band], t.variances[band])
	f32.Mul(gradient, gradient, t.getWeights(length))
	t.fft.InverseReal(x, spectrum)
	f32.AddScaled(gradient, 1/float32(length), x)
	for i, sample := range envelope {
		if sample == 0 {
			gradient[i] = 0
		}
	}
	return gradient
}

// backpropDownsampling returns the gradient of the length samples that an envelope came from.
func (t *Texture) backpropDownsampling(upstream []float32, length int) []float32 {
	if length == len(upstream) {
		return upstream
	}
	full := t.complexB.Resize(length/2 + 1)
	full.Clear()
	retained := full.Slice(0, t.envelopeLength/2+1)
	t.fft.ForwardReal(retained, upstream)
	retained.Scale(1 / float32(length))
	retained.Re[t.envelopeLength/2] /= 2 // the shorter signal's Nyquist bin has no image
	t.fft.InverseReal(kernel.Resize(&t.scratchB, length), full)
	return t.scratchB
}

// backpropBand sets dst to the gradient of a band's filtered bins, given the gradients of
// its moments, in s, and of its compressed envelope, in upstream, which it overwrites.
func (t *Texture) backpropBand(dst *fft.Complex, band int, s *stageGradients, envelope, upstream []float32) {
	filter, m, length := t.cochlear[band], t.moments[band], len(envelope)
	firstBin, hasWaveform := 0, t.needsFullRate(filter) || filter.spansOctave()
	if hasWaveform {
		firstBin = filter.FirstBin
	}
	z, scratch := t.computeAnalytic(filter, firstBin, length), t.complexB.Resize(length)
	power, momentTerm := scratch.Re, scratch.Im
	f32.AbsSqComplex(power, z.Re, z.Im)
	f32.AddScalar(power, power, epsilon)

	// The gradient of |z|^c is z·c·|z|^c/|z|².
	f32.Mul(upstream, upstream, envelope)
	f32.Div(upstream, upstream, power)
	f32.Scale(upstream, upstream, Compression)
	dVariance, dKurtosis := s.variance[band]/float32(length), s.kurtosis[band]/float32(length)
	if hasWaveform {
		polynomial := backpropKurtosis(dKurtosis, m)
		polynomial[1] += 2 * sqrt(m.variance) * dVariance
		copy(power, z.Re)
		polynomial.evaluate(momentTerm, power, f32.Mean(z.Re), m.variance)
		f32.FMA(z.Re, z.Re, upstream, momentTerm)
	} else {
		dKurtosis /= m.variance
		f32.Affine(momentTerm, power, sinusoidKurtosis*dKurtosis/m.variance, dVariance-2*dKurtosis*m.kurtosis)
		f32.Add(upstream, upstream, momentTerm)
		f32.Mul(z.Re, z.Re, upstream)
	}
	f32.Mul(z.Im, z.Im, upstream)
	t.fft.Forward(z, 1)
	dst.Resize(len(filter.Gains))
	copy(dst.Re, z.Re[firstBin:])
	copy(dst.Im, z.Im[firstBin:])
}

// backpropFilter differentiates [Texture.filterEnvelopes] into s. It overwrites upstream.
func (t *Texture) backpropFilter(s *stageGradients, f Filter, upstream fft.Complex) {
	t.fft.Forward(upstream, Bands)
	passband, sum := f.slicePassband(upstream), f.slicePassband(s.getModulation(t))
	scaleRows(passband, passband, f.Gains, Bands)
	f32.Add(sum.Re, sum.Re, passband.Re)
	f32.Add(sum.Im, sum.Im, passband.Im)
}

// backpropRealPart is backpropFilter for a loss that depends only on the real part.
func (t *Texture) backpropRealPart(s *stageGradients, f Filter, upstream []float32) {
	t.backpropFilter(s, f, fft.Complex{Re: upstream, Im: resizeZeroed(&t.scratchB, len(upstream))})
}

// addWeighted adds weights[i]·gains[j]·x[i][j] to dst[i][j].
func (t *Texture) addWeighted(dst, x, weights []float32, gains *[Bands]float32) {
	factors := kernel.Resize(&t.scratchA, len(weights)*Bands)
	for filled := copy(factors, gains[:]); filled < len(factors); {
		filled += copy(factors[filled:], factors[:filled])
	}
	kernel.ScaleRows(factors, factors, weights, Bands)
	f32.MulAdd(dst[:len(factors)], x[:len(factors)], factors)
}

func (t *Texture) backpropModulationPower(s *stageGradients, values, upstream []float32) {
	for k, filter := range t.modulationFilters {
		var gains [Bands]float32
		for band, variance := range t.variances {
			i := band*len(t.modulationFilters) + k
			gains[band] = 2 * upstream[i] / variance
			s.moments[band][1] -= 2 * upstream[i] * values[i] / sqrt(variance)
		}
		length := t.chooseLength(filter)
		gradient := resizeZeroed(&s.scratchA, length*Bands)
		t.addWeighted(gradient, t.filterEnvelopes(&t.complexA, filter, length).Re, t.getWeights(length), &gains)
		t.backpropRealPart(s, filter, gradient)
	}
}

func (t *Texture) backpropEnvelopeCorrelation(s *stageGradients, values, upstream []float32) {
	dcBlocker := Filter{FirstBin: 1, Gains: resizeFilled(&s.scratchB, t.envelopeLength/2, 1)}
	t.backpropCorrelation(s, dcBlocker, t.envelopeLength, 1, values, upstream)
}

func (t *Texture) backpropModulationC1(s *stageGradients, values, upstream []float32) {
	for k, filter := range t.octaves[1:] {
		t.backpropCorrelation(s, filter, t.chooseLength(filter), Octaves-1, values[k:], upstream[k:])
	}
}

// backpropCorrelation differentiates [Texture.writeCorrelations] of one modulation band.
func (t *Texture) backpropCorrelation(s *stageGradients, f Filter, length, stride int, values, upstream []float32) {
	x := t.filterEnvelopes(&t.complexA, f, length).Re
	variances, mixing := t.computeVariances(x, t.getUniformWeights(length)), kernel.Dense(t.bandPairs[:], Bands)
	var varianceGains [Bands]float32
	for i := range Bands {
		for j := range Bands {
			ij, ji := (i*Bands+j)*stride, (j*Bands+i)*stride
			mixing.Row(i)[j] = (upstream[ij] + upstream[ji]) / (sqrt(variances[i]) * sqrt(variances[j]))
			varianceGains[i] -= (upstream[ij] + upstream[ji]) * values[ij] / variances[i]
		}
	}
	gradient := kernel.Resize(&s.scratchA, len(x))
	kernel.Multiply(kernel.Dense(gradient, Bands), kernel.Dense(x, Bands), mixing)
	kernel.ScaleRows(gradient, gradient, t.getWeights(length), Bands)
	t.addWeighted(gradient, x, t.getUniformWeights(length), &varianceGains)
	t.backpropRealPart(s, f, gradient)
}

func (t *Texture) backpropModulationC2(s *stageGradients, values, upstream []float32) {
	for k, filter := range t.octaves[1:] {
		length := t.chooseLength(filter)
		upper, weights := t.filterEnvelopes(&t.complexA, filter, length), t.getWeights(length)
		lower := t.filterEnvelopes(&t.complexB, t.octaves[k], length)
		s.scratchA = append(s.scratchA[:0], lower.Re...)
		s.scratchB = append(s.scratchB[:0], lower.Im...)
		doubled := t.doubleFrequency(fft.Complex{Re: s.scratchA, Im: s.scratchB})
		doubledPower, upperPower := t.computeVariances(doubled, weights), t.computeVariances(upper.Re, weights)
		var reGains, imGains, doubledGains, upperGains [Bands]float32
		for band := range Bands {
			i := 2 * (band*(Octaves-1) + k)
			norm := sqrt(doubledPower[band]) * sqrt(upperPower[band])
			dotProduct := upstream[i]*values[i] + upstream[i+1]*values[i+1]
			reGains[band], imGains[band] = upstream[i]/norm, upstream[i+1]/norm
			doubledGains[band], upperGains[band] = -dotProduct/doubledPower[band], -dotProduct/upperPower[band]
		}
		dUpper := s.complexScratch.Resize(len(doubled))
		dUpper.Clear()
		t.addWeighted(dUpper.Re, doubled, weights, &reGains)
		t.addWeighted(dUpper.Re, upper.Re, weights, &upperGains)
		t.addWeighted(dUpper.Im, doubled, weights, &imGains)
		t.backpropFilter(s, filter, dUpper)

		dDoubled := resizeZeroed(&s.scratchA, len(doubled))
		t.addWeighted(dDoubled, upper.Re, weights, &reGains)
		t.addWeighted(dDoubled, upper.Im, weights, &imGains)
		t.addWeighted(dDoubled, doubled, weights, &doubledGains)
		t.backpropDoubling(lower, doubled, dDoubled)
		t.backpropFilter(s, t.octaves[k], lower)
	}
}

// backpropDoubling replaces z with its gradient, upstream·(2·conj(z) − z·d/|z|)/|z|, where
// d = Re(z²/|z|). It overwrites d and upstream.
func (t *Texture) backpropDoubling(z fft.Complex, d, upstream []float32) {
	magnitude := kernel.Resize(&t.scratchA, len(d))
	f32.AbsSqComplex(magnitude, z.Re, z.Im)
	f32.AddScalar(magnitude, magnitude, epsilon*epsilon)
	f32.Sqrt(magnitude, magnitude)
	f32.Div(d, d, magnitude)
	f32.Div(upstream, upstream, magnitude)
	backpropPart := func(part []float32, sign float32) {
		factor := magnitude // reuses its storage
		f32.SubFromScalar(factor, d, 2*sign)
		f32.Mul(part, part, factor)
		f32.Mul(part, part, upstream)
	}
	backpropPart(z.Re, 1)
	backpropPart(z.Im, -1)
}

func (t *Texture) backpropAutocorrelation(s *stageGradients, values, upstream []float32) {
	length, previousLag := t.envelopeLength, 0
	for i, lag := range EnvelopeLags {
		if 2*lag >= length {
			return
		}
		filter := t.getLowPass(lag - previousLag)
		previousLag = lag
		smoothed, weights := t.filterEnvelopes(&t.complexA, filter, length).Re, t.getWeights(length)[lag:length-lag]
		var gains, varianceGains [Bands]float32
		for band, variance := range t.computeVariances(smoothed, t.getUniformWeights(length)) {
			gains[band] = upstream[band*len(EnvelopeLags)+i] / variance
			varianceGains[band] = -2 * gains[band] * values[band*len(EnvelopeLags)+i]
		}
		gradient := resizeZeroed(&s.scratchA, len(smoothed))
		t.addWeighted(gradient, smoothed[2*lag*Bands:], weights, &gains)
		t.addWeighted(gradient[2*lag*Bands:], smoothed, weights, &gains)
		t.addWeighted(gradient, smoothed, t.getUniformWeights(length), &varianceGains)
		t.backpropRealPart(s, filter, gradient)
	}
}
