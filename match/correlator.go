package match

import (
	"math"

	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot/internal/num/fft"
	"github.com/earshot-audio/earshot/internal/num/kernel"
)

// A correlator computes the analytic cross-correlation of two signals, whose
// magnitude depends on neither polarity nor a phase shift. Only positive
// frequencies are inverted, so its points are two samples of lag apart.
type correlator struct {
	transformer fft.Transformer
	padded      []float32
	analytic    fft.Complex
	powers      []float32 // squared magnitudes of analytic
}

// transform writes to dst the spectrum of signal, padded with zeros to n samples.
func (c *correlator) transform(dst *fft.Complex, signal []float32, n int) fft.Complex {
	if len(signal) < n {
		padded := kernel.Resize(&c.padded, n)
		clear(padded[copy(padded, signal):])
		signal = padded
	}
	c.transformer.ForwardReal(dst.Resize(n/2+1), signal[:n])
	return dst.Slice(0, n/2)
}

// correlate takes two spectra from transform. The real part of c.analytic
// becomes n/2 times the circular correlation of their signals.
func (c *correlator) correlate(signal, pattern fft.Complex) {
	z := c.analytic.Resize(len(signal.Re))
	f32.MulConjComplex(z.Re, z.Im, signal.Re, signal.Im, pattern.Re, pattern.Im)
	c.transformer.Inverse(z, 1)
	f32.AbsSqComplex(kernel.Resize(&c.powers, len(z.Re)), z.Re, z.Im)
}

// A maximum is a local maximum of the correlation's magnitude.
type maximum struct {
	lag       int // samples
	magnitude float64
}

// sincRadius is the number of points on each side that interpolation reads.
const sincRadius = 16

// findMaxima returns the maximum of each cell that reaches threshold, among the
// pointCount points that follow the first sincRadius.
func (c *correlator) findMaxima(pointCount, cellPoints int, threshold float64) (maxima []maximum) {
	const scallopingGain = 2 / math.Pi // sinc ½: the minimum fraction of a maximum at its nearest point
	minPower := float32(scallopingGain * scallopingGain * threshold * threshold)
	for start, end := sincRadius, sincRadius+pointCount; start < end; start += cellPoints {
		powers := c.powers[start:min(start+cellPoints, end)]
		if f32.Max(powers) < minPower {
			continue
		}
		if m := c.interpolateMaximum(start + f32.MaxIdx(powers)); m.magnitude >= threshold {
			maxima = append(maxima, m)
		}
	}
	return maxima
}

// interpolateMaximum refines the maximum near a point, with a Welch-windowed sinc.
func (c *correlator) interpolateMaximum(point int) maximum {
	best := maximum{2 * point, math.Sqrt(float64(c.powers[point]))}
	for _, shift := range [...]float64{-0.5, -0.25, 0.25, 0.5} {
		// The spectrum is centred on half the rate, which cancels the sinc's alternating sign.
		var re, im float64
		for k := -sincRadius; k <= sincRadius; k++ {
			distance := float64(k) - shift
			weight := (1 - distance*distance/((sincRadius+1)*(sincRadius+1))) / distance
			re += weight * float64(c.analytic.Re[point+k])
			im += weight * float64(c.analytic.Im[point+k])
		}
		if magnitude := math.Hypot(re, im) * math.Abs(math.Sin(math.Pi*shift)) / math.Pi; magnitude > best.magnitude {
			best = maximum{2*point + int(2*shift), magnitude}
		}
	}
	return best
}

// findPlateau returns maxima[i] and the nearly equal maxima in its lobe, or nil if the
// lobe has a higher one within maxLags. A ringing sound has a lobe of many cells,
// because its phases also match at nearby lags.
func findPlateau(maxima []maximum, i, cellLags, maxLags int) []maximum {
	const minLobeFraction, minPlateauFraction = 0.6, 0.95 // of the magnitude of maxima[i]
	center := maxima[i]
	plateau := []maximum{center}
	for _, step := range [...]int{-1, 1} {
		for j := i + step; 0 <= j && j < len(maxima); j += step {
			m := maxima[j]
			gap, distance := step*(m.lag-maxima[j-step].lag), step*(m.lag-center.lag)
			if gap > 2*cellLags || distance >= maxLags || m.magnitude < minLobeFraction*center.magnitude {
				break
			}
			if m.magnitude > center.magnitude {
				return nil
			}
			if m.magnitude >= minPlateauFraction*center.magnitude {
				plateau = append(plateau, m)
			}
		}
	}
	return plateau
}

// findStrongestLag returns the lag of the greatest power within a cell of the plateau.
func findStrongestLag(powers []float32, plateau []maximum, cellLags int) int {
	best := plateau[0].lag / 2
	for _, m := range plateau {
		start, end := max(0, (m.lag-cellLags)/2), min((m.lag+cellLags)/2, len(powers))
		if point := start + f32.MaxIdx(powers[start:end]); powers[point] > powers[best] {
			best = point
		}
	}
	return 2 * best
}
