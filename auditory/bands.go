package auditory

import (
	"math"
	"math/cmplx"

	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot/internal/num/kernel"
)

// BandLagCount is the number of lags in [Texture.BandAutocorrelation].
const BandLagCount = 5

const sinusoidKurtosis = 1.5 // E[cos⁴]/E[cos²]²

type moments struct{ variance, skew, kurtosis float32 }

// spansOctave reports whether two of a band's frequencies can sum to a third. If not,
// its moments follow from its envelope.
func (f Filter) spansOctave() bool { return f.End() > 2*f.FirstBin }

// needsFullRate reports whether a band must be measured at the sound's own rate to agree with the toolbox.
func (t *Texture) needsFullRate(f Filter) bool {
	cubeAliasesToDC := 3*f.FirstBin <= t.soundLength && t.soundLength < 3*f.End()
	passesNyquist := 2*f.End() > t.soundLength && f.Gains[len(f.Gains)-1] > 0.5
	return !t.settings.Approximate && (cubeAliasesToDC || passesNyquist)
}

func computeNarrowbandMoments(power []float32) moments {
	mean := float64(f32.Mean(power))
	meanSquare := float64(f32.SumOfSquares(power)) / float64(len(power))
	return moments{variance: float32(mean / 2), kurtosis: float32(sinusoidKurtosis * meanSquare / (mean * mean))}
}

// computeWaveformMoments overwrites x and scratch.
func computeWaveformMoments(x, scratch []float32, floor float64) moments {
	f32.AddScalar(x, x, -f32.Mean(x))
	n := float32(len(x))
	variance := f32.SumOfSquares(x)/n + float32(floor+epsilon)
	f32.Scale(x, x, 1/sqrt(variance))
	f32.Mul(scratch, x, x)
	return moments{variance, f32.DotProduct(scratch, x) / n, f32.SumOfSquares(scratch) / n}
}

// BandMean writes each band's mean. Only the first can differ from zero.
func (t *Texture) BandMean(dst []float32) {
	clear(dst[:Bands])
	if t.cochlear[0].FirstBin == 0 {
		dst[0] = t.spectrum.Re[0]
	}
}

// BandVariance writes each band's variance.
func (t *Texture) BandVariance(dst []float32) {
	for band, m := range t.moments {
		dst[band] = m.variance
	}
}

// BandSkew writes each band's skew, which is zero for most bands narrower than an octave.
func (t *Texture) BandSkew(dst []float32) {
	for band, m := range t.moments {
		dst[band] = m.skew
	}
}

// BandKurtosis writes each band's kurtosis, which is 3 for Gaussian noise.
func (t *Texture) BandKurtosis(dst []float32) {
	for band, m := range t.moments {
		dst[band] = m.kurtosis
	}
}

// BandCorrelation writes the Bands−1 correlations of each band with the next.
// Bands further apart share no frequencies.
func (t *Texture) BandCorrelation(dst []float32) {
	for band := range Bands - 1 {
		lower, upper := t.cochlear[band], t.cochlear[band+1]
		var covariance float32
		if overlap := min(lower.End(), upper.End()) - upper.FirstBin; overlap > 0 {
			power := t.weightPowerSpectrum(upper)[:overlap]
			covariance = f32.DotProduct(power, lower.Gains[upper.FirstBin-lower.FirstBin:]) / 2
		}
		dst[band] = covariance / (sqrt(t.moments[band].variance) * sqrt(t.moments[band+1].variance))
	}
}

// weightPowerSpectrum returns the power spectrum at a filter's bins, times its gains.
func (t *Texture) weightPowerSpectrum(f Filter) []float32 {
	power, z := kernel.Resize(&t.scratchA, len(f.Gains)), t.spectrum.Slice(f.FirstBin, f.End())
	f32.AbsSqComplex(power, z.Re, z.Im)
	f32.Mul(power, power, f.Gains)
	return power
}

// BandAutocorrelation writes each band's autocorrelation at 1 to [BandLagCount]
// periods of its centre frequency.
func (t *Texture) BandAutocorrelation(dst []float32) {
	for band, centre := range Centres(t.settings.Low, t.settings.High) {
		var lags [BandLagCount]int
		for k := range lags {
			lags[k] = int(math.Round(float64(k+1) * t.settings.Rate / centre))
		}
		if filter := t.cochlear[band]; t.needsFullRate(filter) {
			t.writeLinearAutocorrelation(dst[band*BandLagCount:], filter, lags)
		} else {
			t.writeCircularAutocorrelation(dst[band*BandLagCount:], filter, lags)
		}
	}
}

func (t *Texture) writeLinearAutocorrelation(dst []float32, filter Filter, lags [BandLagCount]int) {
	x := t.computeAnalytic(filter, filter.FirstBin, t.soundLength).Re
	power := f32.SumOfSquares(x)/float32(t.soundLength) + epsilon
	for k, lag := range lags {
		dst[k] = f32.DotProduct(x[lag:], x) / float32(t.soundLength-lag) / power
	}
}

// writeCircularAutocorrelation takes the cosine transform of the band's power spectrum.
func (t *Texture) writeCircularAutocorrelation(dst []float32, filter Filter, lags [BandLagCount]int) {
	power := t.weightPowerSpectrum(filter)
	f32.Mul(power, power, filter.Gains)
	if filter.FirstBin == 0 {
		power[0] *= 2
	}
	var sums [BandLagCount]float64
	var rotations, phasors [BandLagCount]complex128
	for k, lag := range lags {
		angle := 2 * math.Pi * float64(lag) / float64(t.soundLength)
		rotations[k], phasors[k] = cmplx.Rect(1, angle), cmplx.Rect(1, angle*float64(filter.FirstBin))
	}
	for _, p := range power {
		for k := range BandLagCount {
			sums[k] += float64(p) * real(phasors[k])
			phasors[k] *= rotations[k]
		}
	}
	total := float64(f32.Sum(power)) + epsilon
	for k, sum := range sums {
		dst[k] = float32(sum / total)
	}
}
