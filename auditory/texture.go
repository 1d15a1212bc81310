// Package auditory computes sound statistics from a model of the auditory system.
//
// [Texture] gives the statistics of McDermott and Simoncelli ("Sound texture
// perception via statistics of the auditory periphery", Neuron, 2011): moments
// and correlations of cochlear bands, of their envelopes, and of the envelopes'
// modulation bands. [Mel] computes a spectrogram, and [Ripple] measures its
// spectro-temporal modulation. Package features assembles them into vectors.
//
// Each type reuses its buffers between calls, so it is not safe for concurrent use.
package auditory

import (
	"math"

	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot/internal/num/fft"
	"github.com/earshot-audio/earshot/internal/num/kernel"
)

// The model's parameters.
const (
	Bands        = 32   // cochlear bands: 30 half-cosines and two end filters
	Octaves      = 7    // octave modulation bands, centred on 1.5625 to 100 Hz
	EnvelopeRate = 400  // Hz
	Compression  = 0.3  // the exponent that envelopes are raised to
	TargetRMS    = 0.01 // the RMS that a sound is scaled to
	LowestHz     = 20   // the centre of the lowest band, which extends to 0 Hz
	MinSeconds   = 0.1  // the minimum duration of a [Texture]'s input
)

// epsilon keeps quotients and logarithms finite, and is far above float32's subnormals.
const epsilon = 1e-18

// TextureSettings configure a [Texture].
type TextureSettings struct {
	Rate            float64 // sample rate in Hz
	Low, High       float64 // centres of the first and last band, in Hz
	ModulationBands int     // at least 8
	// Approximate trades agreement with McDermott's toolbox for speed, and suits
	// classification: it samples bands more coarsely, truncates a few percent to reach
	// a fast FFT length, and uses uniform time weights, so that the onset counts.
	Approximate bool
	// Floor is the power of a white noise floor under the bands, as a fraction of the
	// sound's power. It masks rounding error in empty bands.
	Floor float64
}

// A Texture measures one sound at a time. Call [Texture.Analyze], then the method of
// each required statistic; the others are not computed. The methods write to dst by
// band, lowest first, with any further index varying fastest.
type Texture struct {
	settings      TextureSettings
	fft           fft.Transformer
	banks         map[int]*filterBank // by sound length
	cachedSamples int                 // the sum of those lengths
	analysis

	complexA, complexB          fft.Complex // scratch, like the fields below
	scratchA, scratchB, uniform []float32
	bandPairs                   [Bands * Bands]float32
}

// An analysis holds the stages that the statistics of one sound are computed from.
type analysis struct {
	*filterBank
	spectrum         fft.Complex // one-sided, so that its inverse is the analytic signal
	moments          [Bands]moments
	envelopes        kernel.Matrix  // one row per band
	means, variances [Bands]float32 // of the envelopes, time-weighted
	// The envelopes' one-sided spectra, with one row and one column per band respectively.
	rowSpectra, modulation fft.Complex
}

// NewTexture returns a Texture with the given settings.
func NewTexture(settings TextureSettings) *Texture { return &Texture{settings: settings} }

// A filterBank holds the filters for sounds of one length.
type filterBank struct {
	soundLength, envelopeLength          int // samples
	envelopeRate                         float64
	cochlear, modulationFilters, octaves []Filter
	lowPasses                            map[int]Filter    // by lag spacing
	tapers                               map[int][]float32 // by length
}

func (t *Texture) getFilterBank(soundLength int) *filterBank {
	const maxCachedSamples = 1 << 22 // at about 6 bytes per sample
	if bank := t.banks[soundLength]; bank != nil {
		return bank
	}
	if t.banks == nil || t.cachedSamples > maxCachedSamples {
		t.banks, t.cachedSamples = map[int]*filterBank{}, 0
	}
	s := t.settings
	envelopeLength := 2 * int(math.Round(float64(soundLength)*EnvelopeRate/s.Rate/2))
	if s.Approximate {
		envelopeLength = fft.NextFast(envelopeLength)
	}
	bins := binGrid{envelopeLength, s.Rate * float64(envelopeLength) / float64(soundLength)}
	t.banks[soundLength] = &filterBank{
		soundLength: soundLength, envelopeLength: envelopeLength, envelopeRate: bins.rate,
		cochlear:          CochlearFilters(soundLength, s.Rate, s.Low, s.High),
		modulationFilters: bins.newModulationFilters(s.ModulationBands), octaves: bins.newOctaveFilters(),
		lowPasses: map[int]Filter{}, tapers: map[int][]float32{},
	}
	t.cachedSamples += soundLength
	return t.banks[soundLength]
}

// getWeights returns n time weights that span the sound and sum to 1.
func (t *Texture) getWeights(n int) []float32 {
	if t.settings.Approximate {
		return t.getUniformWeights(n)
	}
	if t.tapers[n] == nil {
		t.tapers[n] = newTaper(n, t.envelopeLength)
	}
	return t.tapers[n]
}

func (t *Texture) getUniformWeights(n int) []float32 {
	if len(t.uniform) != n {
		resizeFilled(&t.uniform, n, 1/float32(n))
	}
	return t.uniform
}

// Analyze splits a sound of at least [MinSeconds] into bands and computes their
// envelopes. The sound is treated as periodic, and the result is gain-invariant.
func (t *Texture) Analyze(sound []float32) {
	t.beginAnalysis(sound)
	for band := range Bands {
		t.storeEnvelope(band, t.computeEnvelope(band))
	}
	t.finishAnalysis()
}

// beginAnalysis sizes the envelopes and computes the spectrum, scaled so that the part
// that the bands pass has an RMS of TargetRMS.
func (t *Texture) beginAnalysis(sound []float32) {
	length := len(sound) &^ 1
	if t.settings.Approximate {
		length = fft.PreviousFast(length)
	}
	t.filterBank = t.getFilterBank(length)
	t.envelopes.Resize(Bands, t.envelopeLength)
	t.rowSpectra.Resize(Bands * (t.envelopeLength/2 + 1))

	z := t.spectrum.Resize(length/2 + 1)
	t.transformOneSided(z, sound[:length])
	power := float64(z.Slice(t.cochlear[0].FirstBin, t.cochlear[Bands-1].End()).Energy()) / 2
	if t.cochlear[0].FirstBin == 0 {
		power += float64(z.Re[0]) * float64(z.Re[0]) / 2
	}
	z.Scale(float32(TargetRMS / math.Sqrt(power+epsilon)))
}

// transformOneSided halves the DC and Nyquist bins, which have no negative-frequency image.
func (t *Texture) transformOneSided(dst fft.Complex, x []float32) {
	t.fft.ForwardReal(dst, x)
	dst.Re[0] /= 2
	dst.Re[len(dst.Re)-1] /= 2
}

// computeAnalytic returns length samples of a band's analytic signal, with the filter's
// first bin shifted to firstBin.
func (t *Texture) computeAnalytic(filter Filter, firstBin, length int) fft.Complex {
	z := t.complexA.Resize(length)
	z.Clear()
	passband := z.Slice(firstBin, firstBin+len(filter.Gains))
	f32.Mul(passband.Re, t.spectrum.Re[filter.FirstBin:], filter.Gains)
	f32.Mul(passband.Im, t.spectrum.Im[filter.FirstBin:], filter.Gains)
	t.fft.Inverse(z, 1)
	return z
}

// computeEnvelope returns a band's compressed envelope, and stores its moments. A narrow
// band is shifted to baseband, which preserves its magnitude and shortens the inverse FFT.
func (t *Texture) computeEnvelope(band int) []float32 {
	const oversampling = 4 // samples per bin, so that a fourth power does not alias to 0 Hz
	filter := t.cochlear[band]
	firstBin, length, hasWaveform := filter.FirstBin, t.soundLength, true
	switch {
	case t.needsFullRate(filter):
	case filter.spansOctave():
		length = t.roundUpLength(oversampling * filter.End())
	case t.settings.Approximate:
		firstBin, length, hasWaveform = 0, t.roundUpLength(len(filter.Gains)), false
	default:
		firstBin, length, hasWaveform = 0, t.roundUpLength(oversampling*len(filter.Gains)), false
	}
	z := t.computeAnalytic(filter, firstBin, length)
	power := kernel.Resize(&t.scratchA, length)
	f32.AbsSqComplex(power, z.Re, z.Im)
	floor := 2 * TargetRMS * TargetRMS * t.settings.Floor * float64(len(filter.Gains)) / float64(t.soundLength/2)
	f32.AddScalar(power, power, float32(floor+epsilon))
	if hasWaveform {
		t.moments[band] = computeWaveformMoments(z.Re, z.Im, floor/2)
	} else {
		t.moments[band] = computeNarrowbandMoments(power)
	}
	kernel.Pow(power, power, 0, Compression/2)
	return power
}

// roundUpLength returns a length of at least n for an envelope before it is downsampled.
func (b *filterBank) roundUpLength(n int) int {
	if n <= b.envelopeLength {
		return b.envelopeLength
	}
	return fft.NextFast(n)
}

// storeEnvelope downsamples a band's envelope, and stores it and its one-sided spectrum.
func (t *Texture) storeEnvelope(band int, envelope []float32) {
	binCount := t.envelopeLength/2 + 1
	dst, spectrum := t.envelopes.Row(band), t.rowSpectra.Slice(band*binCount, (band+1)*binCount)
	if len(envelope) > len(dst) {
		full := t.complexB.Resize(len(envelope)/2 + 1)
		t.fft.ForwardReal(full, envelope)
		f32.Scale(spectrum.Re, full.Re[:binCount], 1/float32(len(envelope)))
		f32.Scale(spectrum.Im, full.Im[:binCount], 1/float32(len(envelope)))
		t.fft.InverseReal(dst, spectrum)
		if f32.Min(dst) >= 0 { // so the spectrum stands
			spectrum.Scale(2)
			spectrum.Re[0] /= 2
			spectrum.Re[binCount-1], spectrum.Im[binCount-1] = spectrum.Re[binCount-1]/2, 0
			return
		}
		envelope = dst
	}
	f32.ReLU(dst, envelope) // resampling rings below zero
	t.transformOneSided(spectrum, dst)
	spectrum.Scale(2 / float32(len(dst)))
}

// finishAnalysis transposes the envelopes' spectra, and computes their means and variances.
func (t *Texture) finishAnalysis() {
	binCount := t.envelopeLength/2 + 1
	t.modulation.Resize(binCount * Bands)
	kernel.Copy(kernel.Dense(t.modulation.Re, Bands), kernel.Dense(t.rowSpectra.Re, binCount).T())
	kernel.Copy(kernel.Dense(t.modulation.Im, Bands), kernel.Dense(t.rowSpectra.Im, binCount).T())
	for band := range Bands {
		t.means[band] = f32.DotProduct(t.envelopes.Row(band), t.getWeights(t.envelopeLength))
		t.variances[band] = f32.DotProduct(t.computeDeviations(band)) + t.minVariance(band)
	}
}

func resizeZeroed(buffer *[]float32, n int) []float32 {
	clear(kernel.Resize(buffer, n))
	return *buffer
}

func resizeFilled(buffer *[]float32, n int, value float32) []float32 {
	x := resizeZeroed(buffer, n)
	f32.AddScalar(x, x, value)
	return x
}

func sqrt(x float32) float32 { return float32(math.Sqrt(float64(x))) }
