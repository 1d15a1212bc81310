package auditory

import (
	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot/internal/num/fft"
	"github.com/earshot-audio/earshot/internal/num/kernel"
)

// Envelope returns a band's compressed envelope, at about [EnvelopeRate]. It is valid
// until the next call to [Texture.Analyze].
func (t *Texture) Envelope(band int) []float32 { return t.envelopes.Row(band) }

// Cochleagram returns the zero-mean envelopes, with one row of Bands values per sample.
// It is valid until the next method call.
func (t *Texture) Cochleagram() []float32 {
	columns := kernel.Resize(&t.scratchA, t.envelopeLength*Bands)
	rows := kernel.Dense(kernel.Resize(&t.scratchB, len(columns)), t.envelopeLength)
	for band := range Bands {
		f32.AddScalar(rows.Row(band), t.envelopes.Row(band), -t.modulation.Re[band])
	}
	kernel.Copy(kernel.Dense(columns, Bands), rows.T())
	return columns
}

// computeDeviations returns an envelope minus its mean, without and with the time weights.
func (t *Texture) computeDeviations(band int) (deviations, weighted []float32) {
	deviations, weighted = kernel.Resize(&t.scratchA, t.envelopeLength), kernel.Resize(&t.scratchB, t.envelopeLength)
	f32.AddScalar(deviations, t.envelopes.Row(band), -t.means[band])
	f32.Mul(weighted, deviations, t.getWeights(t.envelopeLength))
	return deviations, weighted
}

// minVariance is added to variances that are divisors, so that a flat envelope's
// statistics tend to zero and do not describe its rounding error.
func (t *Texture) minVariance(band int) float32 {
	const minVariation = 1e-4 // standard deviation over mean
	return minVariation*minVariation*t.means[band]*t.means[band] + epsilon
}

// computeVariances returns the variances of the zero-mean columns of x, plus minVariance.
func (t *Texture) computeVariances(x, weights []float32) (variances [Bands]float32) {
	kernel.AddProducts(variances[:], x, x, weights)
	for band := range variances {
		variances[band] += t.minVariance(band)
	}
	return variances
}

// EnvelopeMean writes each envelope's mean.
func (t *Texture) EnvelopeMean(dst []float32) { copy(dst, t.means[:]) }

// EnvelopeCV writes each envelope's standard deviation over its mean.
func (t *Texture) EnvelopeCV(dst []float32) {
	for band, variance := range t.variances {
		dst[band] = sqrt(variance) / (t.means[band] + epsilon)
	}
}

// EnvelopeSkew writes each envelope's skew.
func (t *Texture) EnvelopeSkew(dst []float32) { t.writeStandardMoment(dst, 3) }

// EnvelopeKurtosis writes each envelope's kurtosis.
func (t *Texture) EnvelopeKurtosis(dst []float32) { t.writeStandardMoment(dst, 4) }

// writeStandardMoment takes an order of 3 or 4.
func (t *Texture) writeStandardMoment(dst []float32, order int) {
	for band, variance := range t.variances {
		x, squares := kernel.Resize(&t.scratchA, t.envelopeLength), kernel.Resize(&t.scratchB, t.envelopeLength)
		scale := 1 / sqrt(variance)
		f32.Affine(x, t.envelopes.Row(band), scale, -scale*t.means[band])
		f32.Mul(squares, x, x)
		if order == 4 {
			x = squares
		}
		f32.Mul(x, x, squares)
		dst[band] = f32.DotProduct(x, t.getWeights(t.envelopeLength))
	}
}

// EnvelopeCorrelation writes the Bands × Bands correlations of the envelopes.
func (t *Texture) EnvelopeCorrelation(dst []float32) { t.writeCorrelations(dst, 1, t.Cochleagram()) }

// writeCorrelations writes the correlations of the zero-mean columns of x, stride apart.
// As in the toolbox, the covariances are time-weighted and the variances are not.
func (t *Texture) writeCorrelations(dst []float32, stride int, x []float32) {
	length := len(x) / Bands
	weighted, covariances := kernel.Resize(&t.scratchB, len(x)), kernel.Dense(t.bandPairs[:], Bands)
	kernel.ScaleRows(weighted, x, t.getWeights(length), Bands)
	kernel.Multiply(covariances, kernel.Dense(weighted, Bands).T(), kernel.Dense(x, Bands))
	scales := t.computeVariances(x, t.getUniformWeights(length))
	for band, variance := range scales {
		scales[band] = 1 / sqrt(variance)
	}
	for i, scale := range scales {
		for j, covariance := range covariances.Row(i) {
			dst[(i*Bands+j)*stride] = covariance * scale * scales[j]
		}
	}
}

// filterEnvelopes sets z to length samples of the envelopes' analytic signals in a
// modulation band, with one column per cochlear band.
func (t *Texture) filterEnvelopes(z *fft.Complex, f Filter, length int) fft.Complex {
	z.Resize(length * Bands).Clear()
	scaleRows(f.slicePassband(*z), f.slicePassband(t.modulation), f.Gains, Bands)
	t.fft.Inverse(*z, Bands)
	return *z
}

// chooseLength returns a sample count at which a modulation band's real part does not alias.
func (t *Texture) chooseLength(f Filter) int {
	const minLength = 64 // preserves the shape of the time weights
	samplesPerBin := 4
	if t.settings.Approximate {
		samplesPerBin = 2
	}
	return min(t.envelopeLength, fft.NextFast(max(minLength, samplesPerBin*(f.End()-1))))
}

// ModulationPower writes the fraction of each envelope's variance in each modulation band.
func (t *Texture) ModulationPower(dst []float32) {
	for k, filter := range t.modulationFilters {
		var power [Bands]float32
		if t.settings.Approximate { // with uniform weights, Parseval's theorem saves the transform
			z := t.complexA.Resize(len(filter.Gains) * Bands)
			scaleRows(z, filter.slicePassband(t.modulation), filter.Gains, Bands)
			halves := resizeFilled(&t.scratchA, len(filter.Gains), 0.5)
			kernel.AddProducts(power[:], z.Re, z.Re, halves)
			kernel.AddProducts(power[:], z.Im, z.Im, halves)
		} else {
			length := t.chooseLength(filter)
			x := t.filterEnvelopes(&t.complexA, filter, length).Re
			kernel.AddProducts(power[:], x, x, t.getWeights(length))
		}
		for band, variance := range t.variances {
			dst[band*len(t.modulationFilters)+k] = power[band] / variance
		}
	}
}

// ModulationC1 writes the Bands × Bands correlations between bands within each
// octave modulation band but the lowest.
func (t *Texture) ModulationC1(dst []float32) {
	for k, filter := range t.octaves[1:] {
		t.writeCorrelations(dst[k:], Octaves-1, t.filterEnvelopes(&t.complexA, filter, t.chooseLength(filter)).Re)
	}
}

// ModulationC2 writes, for each band and each octave modulation band but the
// lowest, its complex correlation with the octave below, doubled in frequency.
// The phase distinguishes sharp onsets from sharp offsets.
func (t *Texture) ModulationC2(dst []float32) {
	for k, filter := range t.octaves[1:] {
		length := t.chooseLength(filter)
		upper, weights := t.filterEnvelopes(&t.complexA, filter, length), t.getWeights(length)
		doubled := t.doubleFrequency(t.filterEnvelopes(&t.complexB, t.octaves[k], length))
		doubledPower, upperPower := t.computeVariances(doubled, weights), t.computeVariances(upper.Re, weights)
		var re, im [Bands]float32
		kernel.AddProducts(re[:], doubled, upper.Re, weights)
		kernel.AddProducts(im[:], doubled, upper.Im, weights)
		for band := range Bands {
			i := 2 * (band*(Octaves-1) + k)
			norm := sqrt(doubledPower[band]) * sqrt(upperPower[band])
			dst[i], dst[i+1] = re[band]/norm, im[band]/norm
		}
	}
}

// doubleFrequency returns Re(z²/|z|), overwriting z.
func (t *Texture) doubleFrequency(z fft.Complex) []float32 {
	magnitude := kernel.Resize(&t.scratchA, len(z.Re))
	f32.Mul(z.Re, z.Re, z.Re)
	f32.Mul(z.Im, z.Im, z.Im)
	f32.AddSub(magnitude, z.Im, z.Re, z.Im)
	f32.AddScalar(magnitude, magnitude, epsilon*epsilon)
	f32.Sqrt(magnitude, magnitude)
	f32.Div(z.Im, z.Im, magnitude)
	return z.Im
}

// EnvelopeLags are those of [Texture.EnvelopeAutocorrelation]. Lag k compares samples 2k apart.
var EnvelopeLags = [...]int{1, 2, 3, 4, 5, 6, 7, 9, 11, 14, 18, 22, 28, 36, 45, 57, 73, 92, 116, 148, 187, 237, 301}

// EnvelopeAutocorrelation writes each envelope's autocorrelation at the [EnvelopeLags], low-pass
// filtered according to their spacing. It is zero at lags that exceed the sound.
func (t *Texture) EnvelopeAutocorrelation(dst []float32) {
	var smoothed []float32
	var variances [Bands]float32
	length, previousLag, spacing := t.envelopeLength, 0, 0
	for i, lag := range EnvelopeLags {
		if lag-previousLag != spacing {
			spacing = lag - previousLag
			smoothed = t.filterEnvelopes(&t.complexA, t.getLowPass(spacing), length).Re
			variances = t.computeVariances(smoothed, t.getUniformWeights(length))
		}
		previousLag = lag
		var sums [Bands]float32
		if 2*lag < length {
			kernel.AddProducts(sums[:], smoothed[2*lag*Bands:], smoothed, t.getWeights(length)[lag:length-lag])
		}
		for band, sum := range sums {
			dst[band*len(EnvelopeLags)+i] = sum / variances[band]
		}
	}
}

// getLowPass returns the smoothing filter for a lag spacing. It also removes the mean.
func (b *filterBank) getLowPass(spacing int) Filter {
	const unitSpacingStopHz = 250
	if _, ok := b.lowPasses[spacing]; !ok {
		binHz, stopHz := b.envelopeRate/float64(b.envelopeLength), unitSpacingStopHz/float64(spacing)
		gain := func(hz float64) float64 {
			if stopHz > EnvelopeRate/2 {
				return 1
			}
			return halfCosine(max(2*hz/stopHz-1, 0))
		}
		b.lowPasses[spacing] = binGrid{b.envelopeLength, b.envelopeRate}.newFilter(binHz, stopHz, gain)
	}
	return b.lowPasses[spacing]
}
