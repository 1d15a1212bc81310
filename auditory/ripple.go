package auditory

import (
	"fmt"
	"math"
	"slices"

	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot/internal/num/fft"
	"github.com/earshot-audio/earshot/internal/num/kernel"
)

// RippleSettings configure a [Ripple].
type RippleSettings struct {
	Bands   int       // of the spectrogram; even
	Regions int       // equal ranges of bands that responses are pooled over; even
	Scales  []float64 // cycles per band, ascending by octaves
	Rates   []float64 // cycles per frame, ascending by octaves
	// Density is the sampling of a response along frequency, as a fraction of critical
	// sampling. Pooled statistics need less than 1; each region gets at least one sample.
	Density float64
	// OmitsMean leaves [Ripple.Mean] empty. The RMS alone follows from the spectrum, in half the time.
	OmitsMean bool
}

// Shape returns the dimensions of a [Ripple]'s results: signed rates, scales, regions.
// The rates run from the fastest rising ripple, through a low-pass below the
// slowest, to the fastest falling one. The scales start with a low-pass.
func (s RippleSettings) Shape() [3]int {
	return [3]int{2*len(s.Rates) + 1, len(s.Scales) + 1, s.Regions}
}

// A Ripple measures spectro-temporal modulation with the two-dimensional filters of a
// model of auditory cortex (Chi, Ru and Shamma, 2005). Scales respond to harmonics and
// formants, rates to rhythm and roughness, and both together to frequency sweeps. Each
// response is band-limited, so it is computed on a coarse time-frequency grid.
type Ripple struct {
	// Mean and RMS are those of each response's magnitude, after [Ripple.Analyze].
	Mean, RMS []float32

	settings RippleSettings
	// A response has width columns: the samples from the lower half of the bands, then their mirror images.
	width       int
	samples     []rippleSample // the former
	cellWeights []float32      // by scale and region: 1 / the number of its samples
	// The impulse responses, for the even and the odd part of a frame. See [Ripple.applyScales].
	evenRe, oddRe, evenIm, oddIm kernel.Matrix
	rateFilters                  map[int][]rateFilter // by padded length

	fft                    fft.Transformer
	spectrum, response     fft.Complex
	folded, parts          kernel.Matrix
	sums, squares, scratch []float32
}

// A rippleSample is a frequency at which one scale's response is computed.
type rippleSample struct {
	scale            int
	band             float64
	cell, mirrorCell int // indexes by scale, then region
}

// A rateFilter has one part, or for the low-pass two, from negative to positive rates.
type rateFilter []Filter

// NewRipple returns a Ripple with the given settings. It panics if Bands or Regions is odd.
func NewRipple(s RippleSettings) *Ripple {
	if s.Bands%2 != 0 || s.Regions%2 != 0 {
		panic(fmt.Sprintf("auditory: Bands is %d and Regions is %d, expected even numbers", s.Bands, s.Regions))
	}
	const margin, lanes = 16, 8 // bands reflected at each edge; elements per vector
	shape := s.Shape()
	size := shape[0] * shape[1] * shape[2]
	r := &Ripple{RMS: make([]float32, size), settings: s, rateFilters: map[int][]rateFilter{}}
	if !s.OmitsMean {
		r.Mean = make([]float32, size)
	}
	period := s.Bands + 2*margin
	filters := newOctaveBank(period, s.Scales)
	for scale, f := range filters {
		required := float64(len(f.Gains)*s.Bands) / float64(period) * s.Density
		perRegion := max(1, int(math.Round(required/float64(s.Regions))))
		r.cellWeights = append(r.cellWeights, slices.Repeat([]float32{1 / float32(perRegion)}, s.Regions)...)
		for k := range perRegion * s.Regions / 2 {
			band, region := (float64(k)+0.5)*float64(s.Bands)/float64(perRegion*s.Regions)-0.5, k/perRegion
			r.samples = append(r.samples,
				rippleSample{scale, band, scale*s.Regions + region, (scale+1)*s.Regions - 1 - region})
		}
	}
	r.width = 2 * ((len(r.samples) + lanes - 1) / lanes * lanes)
	responses := r.computeImpulseResponses(filters, period, margin)
	r.evenRe, r.oddRe = r.splitResponses(responses.Re, margin)
	r.evenIm, r.oddIm = r.splitResponses(responses.Im, margin)
	for band := range s.Bands / 2 {
		slices.Reverse(r.oddRe.Row(band))
		slices.Reverse(r.evenIm.Row(band))
	}
	return r
}

// splitResponses converts weights of the padded bands to those of the two halves of a [kernel.Fold] of the bands.
func (r *Ripple) splitResponses(responses []float32, margin int) (even, odd kernel.Matrix) {
	padded, bands := kernel.Dense(responses, r.width/2), r.settings.Bands
	even, odd = kernel.NewMatrix(bands/2, padded.Cols), kernel.NewMatrix(bands/2, padded.Cols)
	for i := range padded.Rows {
		band, sign := reflectIndex(i-margin, bands), float32(1)
		if band >= bands/2 {
			band, sign = bands-1-band, -1
		}
		f32.AddScaled(even.Row(band), 0.5, padded.Row(i))
		f32.AddScaled(odd.Row(band), 0.5*sign, padded.Row(i))
	}
	return even, odd
}

// newOctaveBank returns the positive half of a low-pass below the first centre,
// then an octave filter on each. Centres are in cycles per sample.
func newOctaveBank(length int, centres []float64) []Filter {
	g := binGrid{length, 1}
	filters := []Filter{g.newFilter(0, centres[0], func(f float64) float64 { return halfCosine(f / centres[0]) })}
	for _, centre := range centres {
		filters = append(filters, g.newOctaveFilter(centre))
	}
	return filters
}

// newRateFilters returns the filters in the order of [RippleSettings.Shape]. Negative rates are the last bins.
func newRateFilters(length int, centres []float64) (filters []rateFilter) {
	mirror := func(f Filter) Filter {
		gains := slices.Clone(f.Gains)
		slices.Reverse(gains)
		return Filter{length + 1 - f.End(), gains}
	}
	bank := newOctaveBank(length, centres)
	for _, f := range slices.Backward(bank[1:]) {
		filters = append(filters, rateFilter{mirror(f)})
	}
	filters = append(filters, rateFilter{mirror(Filter{1, bank[0].Gains[1:]}), bank[0]})
	for _, f := range bank[1:] {
		filters = append(filters, rateFilter{f})
	}
	return filters
}

// computeImpulseResponses returns, in each column, the weights of the padded
// spectrogram's bands in one of the samples.
func (r *Ripple) computeImpulseResponses(filters []Filter, period, margin int) fft.Complex {
	width := r.width / 2
	z := new(fft.Complex).Resize(period * width)
	for column, sample := range r.samples {
		f := filters[sample.scale]
		for i, gain := range f.Gains {
			bin := f.FirstBin + i
			sin, cos := math.Sincos(2 * math.Pi * float64(bin) * (float64(margin) + sample.band) / float64(period))
			re, im := gain*float32(cos)/float32(period), gain*float32(sin)/float32(period)
			z.Re[bin*width+column], z.Im[bin*width+column] = re, im
			if sample.scale == 0 && bin > 0 { // the low-pass is two-sided
				z.Re[(period-bin)*width+column], z.Im[(period-bin)*width+column] = re, -im
			}
		}
	}
	r.fft.Forward(z, width)
	return z
}

// reflectIndex maps any index into 0 to n−1 by reflection about the end points.
func reflectIndex(i, n int) int {
	if n == 1 {
		return 0
	}
	i = max(i, -i) % (2*n - 2)
	return min(i, 2*n-2-i)
}

// Analyze measures a spectrogram with one row of Bands values per frame.
func (r *Ripple) Analyze(spectrogram []float32) {
	length := r.computeSpectrum(kernel.Dense(spectrogram, r.settings.Bands))
	if r.rateFilters[length] == nil {
		r.rateFilters[length] = newRateFilters(length, r.settings.Rates)
	}
	if r.settings.OmitsMean {
		f32.AbsSqComplex(r.spectrum.Re, r.spectrum.Re, r.spectrum.Im)
	}
	scale := 1 / float32(length) // of the transforms
	for i, f := range r.rateFilters[length] {
		squares := resizeZeroed(&r.squares, r.width)
		if r.settings.OmitsMean {
			r.addPassbandPower(squares, f)
			r.pool(r.RMS, i, squares, scale*scale)
			continue
		}
		response, sums := r.computeResponse(f), resizeZeroed(&r.sums, r.width)
		kernel.AddMagnitudes(sums, squares, response)
		rowWeight := float32(r.width) / float32(len(response.Re))
		r.pool(r.Mean, i, sums, rowWeight*scale)
		r.pool(r.RMS, i, squares, rowWeight*scale*scale)
	}
	f32.Sqrt(r.RMS, r.RMS)
}

// computeSpectrum applies the scale filters, pads the result to a fast number of frames,
// which it returns, and transforms it along time.
func (r *Ripple) computeSpectrum(spectrogram kernel.Matrix) int {
	const minMargin, blockFrames = 6, 48 // frames reflected at each end; a block stays in the L1 cache
	frameCount := spectrogram.Rows
	length := fft.NextFast(frameCount + 2*minMargin)
	z := r.spectrum.Resize(length * r.width)
	for start := 0; start < frameCount; start += blockFrames {
		end := min(frameCount, start+blockFrames)
		r.applyScales(z.Slice(start*r.width, end*r.width), spectrogram.RowRange(start, end))
	}
	for _, part := range [...][]float32{z.Re, z.Im} {
		rows := kernel.Dense(part, r.width)
		for row := frameCount; row < length; row++ {
			frame := row
			if row >= (frameCount+length)/2 {
				frame -= length
			}
			copy(rows.Row(row), rows.Row(reflectIndex(frame, frameCount)))
		}
	}
	r.fft.Forward(z, r.width)
	dc := f32.Mean(spectrogram.Data) * float32(length)
	for column, sample := range r.samples {
		if sample.scale == 0 { // only the low-pass responds to the mean
			z.Re[column] -= dc
			z.Re[r.width/2+column] -= dc
		}
	}
	return length
}

// applyScales filters frames along frequency. A sample's mirror image has the mirrored, conjugate
// impulse response. So if the even and the odd part of a frame contribute E and O to the sample,
// its image is conj(E − O), and half of the products suffice.
func (r *Ripple) applyScales(dst fft.Complex, frames kernel.Matrix) {
	folded, parts := r.folded.Resize(frames.Rows, frames.Cols), r.parts.Resize(frames.Rows, r.width)
	kernel.Fold(folded.Data, frames.Data, frames.Cols)
	even, odd := folded.ColRange(0, frames.Cols/2), folded.ColRange(frames.Cols/2, frames.Cols)
	left, right := parts.ColRange(0, r.width/2), parts.ColRange(r.width/2, r.width)
	kernel.Multiply(left, even, r.evenRe)
	kernel.Multiply(right, odd, r.oddRe)
	kernel.Fold(dst.Re, parts.Data, r.width)
	kernel.Multiply(left, odd, r.oddIm)
	kernel.Multiply(right, even, r.evenIm)
	kernel.Fold(dst.Im, parts.Data, r.width)
}

// computeResponse shifts a filter's bins to baseband, which preserves the magnitude, and inverts them.
func (r *Ripple) computeResponse(f rateFilter) fft.Complex {
	const minLength = 16
	binCount := 0
	for _, part := range f {
		binCount += len(part.Gains)
	}
	z := r.response.Resize(fft.NextFast(max(minLength, binCount)) * r.width)
	rest := z
	for _, part := range f {
		scaleRows(rest, r.spectrum.Slice(part.FirstBin*r.width, part.End()*r.width), part.Gains, r.width)
		rest = rest.Slice(len(part.Gains)*r.width, len(rest.Re))
	}
	rest.Clear()
	r.fft.Inverse(z, r.width)
	return z
}

// addPassbandPower adds each column's mean square, by Parseval's theorem. The spectrum's real part holds its power.
func (r *Ripple) addPassbandPower(squares []float32, f rateFilter) {
	for _, part := range f {
		if count := len(part.Gains); count > 0 {
			weights, power := kernel.Resize(&r.scratch, count), kernel.Dense(r.spectrum.Re, r.width)
			f32.Mul(weights, part.Gains, part.Gains)
			kernel.MultiplyAdd(kernel.Dense(squares, r.width), 1, kernel.Dense(weights, count),
				power.RowRange(part.FirstBin, part.End()))
		}
	}
}

// pool averages a value of each column over each scale and region, into one rate's part of dst.
func (r *Ripple) pool(dst []float32, rateIndex int, columns []float32, scale float32) {
	cells := dst[rateIndex*len(r.cellWeights):][:len(r.cellWeights)]
	clear(cells)
	images := columns[r.width/2:]
	for i := range r.samples {
		cells[r.samples[i].cell] += columns[i]
		cells[r.samples[i].mirrorCell] += images[i]
	}
	f32.Mul(cells, cells, r.cellWeights)
	f32.Scale(cells, cells, scale)
}
