package features

import (
	"math"

	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot/internal/num/fft"
	"github.com/earshot-audio/earshot/internal/num/kernel"
)

// writeOnsetStrength writes max(0, loudness[i] − loudness[i−2]).
func writeOnsetStrength(dst, loudness []float32) {
	clear(dst[:2])
	f32.Sub(dst[2:], loudness[2:], loudness)
	f32.ReLUInPlace(dst)
}

// onsetLags are frame offsets from an onset.
var onsetLags = [...]int{-24, -12, -6, -3, -1, 0, 1, 2, 4, 6, 9, 13, 18, 25, 35, 50}

// writeOnset writes each region's attack and decay: the logarithm of its loudness at the
// onsetLags, relative to lags 0 to 2, with frames weighted by onset strength to the fourth.
func (s *SpectrogramExtractor) writeOnset(dst []float32) {
	const zeroLagIndex = 5
	const minStrength = 1e-3 // gives a stationary sound uniform weights
	frameCount := s.regions.Cols
	strength, weights := kernel.Resize(&s.scratch, frameCount), kernel.Resize(&s.weights, frameCount)
	clear(weights)
	for region := range regionCount {
		writeOnsetStrength(strength, s.regions.Row(region))
		f32.Add(weights, weights, strength)
	}
	f32.AddScalar(weights, weights, minStrength)
	f32.Mul(weights, weights, weights)
	f32.Mul(weights, weights, weights)

	for region := range regionCount {
		x, profile := s.regions.Row(region), dst[region*len(onsetLags):][:len(onsetLags)]
		for i, lag := range onsetLags {
			n := min(max(lag, -lag), frameCount-1) // frames beyond an end repeat the end frame
			if lag < 0 {
				profile[i] = f32.DotProduct(weights[n:], x) + x[0]*f32.Sum(weights[:n])
			} else {
				profile[i] = f32.DotProduct(weights, x[n:]) + x[frameCount-1]*f32.Sum(weights[frameCount-n:])
			}
		}
		f32.Scale(profile, profile, 1/f32.Mean(profile[zeroLagIndex:][:3]))
	}
	kernel.Log(dst, dst, 0)
}

// lagEdges bound ranges of lags, in frames, of about half an octave each.
var lagEdges = [...]int{3, 5, 7, 10, 14, 20, 28, 40, 56, 80, 112, 160, 260}

const lagRangeCount = len(lagEdges) - 1

// The rhythm signals are the onset strength of each wide region, their sum, and the mean loudness.
const totalOnsetRow, loudnessRow, rhythmSignalCount = wideRegionCount, wideRegionCount + 1, wideRegionCount + 2

// writePeriodicity writes each rhythm signal's maximum autocorrelation in each range of
// lags, then the minimum. Pooling over a range tolerates differences of tempo.
func (s *SpectrogramExtractor) writePeriodicity(dst []float32) {
	const width, minVariance = 8, 1e-6 // rhythmSignalCount, rounded up to a whole vector
	frameCount := s.regions.Cols
	signals := s.transposed.Resize(width, frameCount)
	signals.Clear()
	for i := range wideRegionCount {
		writeOnsetStrength(signals.Row(i), s.regions.Row(firstWideRow+i))
		f32.AccumulateAdd(signals.Row(totalOnsetRow), signals.Row(i), 0)
	}
	for region := range regionCount {
		f32.AddScaled(signals.Row(loudnessRow), 1.0/regionCount, s.regions.Row(region))
	}
	for i := range rhythmSignalCount {
		subtractMean(signals.Row(i))
	}

	lagCount := min(frameCount, lagEdges[lagRangeCount])
	length := fft.NextFast(frameCount + lagCount)
	z := s.spectra.Resize(length * width)
	z.Clear()
	kernel.Copy(kernel.Dense(z.Re[:frameCount*width], width), signals.T())
	s.fft.Forward(z, width)
	f32.AbsSqComplex(z.Re, z.Re, z.Im)
	clear(z.Im)
	s.fft.Inverse(z, width)

	clear(dst)
	for k := 0; k < lagRangeCount && lagEdges[k] < lagCount; k++ {
		for i := range rhythmSignalCount {
			maximum, minimum := float32(math.Inf(-1)), float32(math.Inf(1))
			for lag := lagEdges[k]; lag < min(lagCount, lagEdges[k+1]); lag++ {
				maximum, minimum = max(maximum, z.Re[lag*width+i]), min(minimum, z.Re[lag*width+i])
			}
			energy := z.Re[i] + minVariance*float32(frameCount*length)
			dst[k*rhythmSignalCount+i] = maximum / energy
			dst[(lagRangeCount+k)*rhythmSignalCount+i] = minimum / energy
		}
	}
}
