package auditory

import (
	"math"

	"github.com/earshot-audio/earshot/internal/num/fft"
	"github.com/earshot-audio/earshot/internal/num/kernel"
)

// A Filter holds zero-phase gains for consecutive bins, from bin FirstBin. Other bins have gain 0.
type Filter struct {
	FirstBin int
	Gains    []float32
}

// End is one past the filter's last bin.
func (f Filter) End() int { return f.FirstBin + len(f.Gains) }

// slicePassband returns the filter's rows of spectra that have one column per band.
func (f Filter) slicePassband(z fft.Complex) fft.Complex {
	return z.Slice(f.FirstBin*Bands, f.End()*Bands)
}

// scaleRows is [kernel.ScaleRows] for complex matrices.
func scaleRows(dst, src fft.Complex, gains []float32, width int) {
	kernel.ScaleRows(dst.Re, src.Re, gains, width)
	kernel.ScaleRows(dst.Im, src.Im, gains, width)
}

// A binGrid is the bins 0 to length/2 of a signal's DFT.
type binGrid struct {
	length int
	rate   float64
}

// allocateFilter returns zero gains for the bins from low to high Hz.
func (g binGrid) allocateFilter(low, high float64) Filter {
	const tolerance = 1e-6 // bins; keeps rounding from dropping a bin on the edge
	first := min(int(math.Ceil(low/g.binHz()-tolerance)), g.length/2)
	last := min(int(high/g.binHz()+tolerance), g.length/2)
	return Filter{first, make([]float32, max(0, last+1-first))}
}

func (g binGrid) binHz() float64 { return g.rate / float64(g.length) }

// newFilter evaluates gain at the bins from low to high Hz.
func (g binGrid) newFilter(low, high float64, gain func(hz float64) float64) Filter {
	f, binHz := g.allocateFilter(low, high), g.binHz()
	for i := range f.Gains {
		f.Gains[i] = float32(gain(float64(f.FirstBin+i) * binHz))
	}
	return f
}

// halfCosine is cos(πu/2) on −1 < u < 1. The squares of copies one unit apart sum to 1.
func halfCosine(u float64) float64 {
	if math.Abs(u) >= 1 {
		return 0
	}
	s := u * u // a least-squares fit, with an error below 6e-8; a filter bank takes many thousand values
	return (1 - s) * (0.999999948 + s*(-0.233698054+s*(0.0199514208+s*-0.000856845176)))
}

// newOctaveFilter passes one octave on each side of centre.
func (g binGrid) newOctaveFilter(centre float64) Filter {
	return g.newFilter(centre/2, 2*centre, func(hz float64) float64 { return halfCosine(math.Log2(hz / centre)) })
}

// The ERB scale of Glasberg and Moore (1990).
const earQ, minBandwidth = 9.265, 24.7

func toERB(hz float64) float64    { return earQ * math.Log1p(hz/(minBandwidth*earQ)) }
func fromERB(erb float64) float64 { return minBandwidth * earQ * math.Expm1(erb/earQ) }

// Centres returns the cochlear bands' centres in Hz, evenly spaced in ERB.
func Centres(low, high float64) (hz [Bands]float64) {
	for band := range hz {
		hz[band] = fromERB(toERB(low) + float64(band)*(toERB(high)-toERB(low))/(Bands-1))
	}
	return hz
}

// CochlearFilters returns the bands from low to high Hz, for length samples at rate.
// Their squares sum to 1. If low is at most [LowestHz], they extend to 0 Hz.
func CochlearFilters(length int, rate, low, high float64) []Filter {
	centres, bandsPerNeper := Centres(low, high), earQ*(Bands-1)/(toERB(high)-toERB(low))
	filters, grid := make([]Filter, Bands), binGrid{length, rate}
	binHz := grid.binHz()
	for band := range filters {
		from, to := centres[max(band-1, 0)], centres[min(band+1, Bands-1)]
		if band == 0 && low <= LowestHz {
			from = 0
		}
		// The distance from the centre is earQ·ln((hz + corner)/(centre + corner)) ERB.
		const corner = minBandwidth * earQ
		f, scale := grid.allocateFilter(from, to), 1/(centres[band]+corner)
		for i := range f.Gains {
			f.Gains[i] = float32((max(float64(f.FirstBin+i)*binHz, low) + corner) * scale)
		}
		kernel.Log(f.Gains, f.Gains, 0)
		for i, distance := range f.Gains {
			f.Gains[i] = float32(halfCosine(float64(distance) * bandsPerNeper))
		}
		filters[band] = f
	}
	return filters
}

// ModulationCentres returns count modulation frequencies, log-spaced from 0.5 to 200 Hz.
func ModulationCentres(count int) []float64 {
	const low, high = 0.5, EnvelopeRate / 2
	hz := make([]float64, count)
	for i := range hz {
		hz[i] = low * math.Pow(high/low, float64(i)/float64(count-1))
	}
	return hz
}

// newModulationFilters returns count bands with a Q of 2 and a mean power gain of 1.
func (g binGrid) newModulationFilters(count int) []Filter {
	const edgeBands = 3 // at each end, excluded from the mean
	centres, filters := ModulationCentres(count), make([]Filter, count)
	gain := func(hz, centre float64) float64 { return halfCosine((hz - centre) / (centre / 2)) }
	interior := g.newFilter(centres[edgeBands], centres[count-1-edgeBands], func(hz float64) (power float64) {
		for _, centre := range centres {
			power += gain(hz, centre) * gain(hz, centre)
		}
		return power
	})
	var total float64
	for _, power := range interior.Gains {
		total += float64(power)
	}
	scale := math.Sqrt(float64(len(interior.Gains)) / total)
	for i, centre := range centres {
		filters[i] = g.newFilter(centre/2, centre*3/2, func(hz float64) float64 { return scale * gain(hz, centre) })
	}
	return filters
}

func (g binGrid) newOctaveFilters() (filters []Filter) {
	for i := range Octaves {
		filters = append(filters, g.newOctaveFilter(math.Ldexp(EnvelopeRate/2, i-Octaves)))
	}
	return filters
}

// newTaper returns n time weights that span an envelope and sum to 1: a Tukey window
// with ramps of about a second.
func newTaper(n, envelopeLength int) []float32 {
	seconds := max(1, int(float64(envelopeLength)/EnvelopeRate+0.5))
	rampLength := float64(envelopeLength / (seconds + 1))
	weights, total := make([]float32, n), 0.0
	for i := range weights {
		u := (1 + float64(i)*float64(envelopeLength)/float64(n)) / rampLength
		amplitude := halfCosine(min(u-1, 0)) * halfCosine(max(u-float64(seconds), 0))
		weights[i] = float32(amplitude * amplitude)
		total += amplitude * amplitude
	}
	for i := range weights {
		weights[i] /= float32(total)
	}
	return weights
}
