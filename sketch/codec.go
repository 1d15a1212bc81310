package sketch

import (
	"math"
	"math/bits"
	"slices"

	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot/internal/num/fft"
	"github.com/earshot-audio/earshot/internal/num/projection"
	"github.com/earshot-audio/earshot/internal/num/whiten"
)

// The Whitened method's parameters are part of the stored format.
const (
	maxHopsPerSecond = 16 // the hop is rounded up to a power of two
	minHopSamples    = 8
	// A mixture is whitened almost fully. A clean target has no interference to
	// suppress, and keeps more weight where it is likely to dominate a mixture.
	mixtureExponent = 0.875
	targetExponent  = 0.375
	// Whitening attenuates a brief, loud target, so the raw waveform is added with this weight.
	rawWeight = 0.5
)

// A Codec computes sketches. It is safe for concurrent use.
type Codec struct {
	settings Settings
	basis    projection.Basis // for CS and Whitened: the paper's M×N Gaussian matrix R
	bins     []int32          // for RandF
}

// NewCodec generates the random basis that the settings determine.
func NewCodec(s Settings) (*Codec, error) {
	if err := s.Validate(); err != nil {
		return nil, err
	}
	c := &Codec{settings: s}
	switch s.Method {
	case CS, Whitened:
		c.basis = projection.NewBasis(s.Length, s.Size, s.Seed)
	case RandF:
		c.bins = projection.Choose(s.Size, s.spectrumBins(), s.Seed)
	}
	return c, nil
}

// EncodeTarget sketches a clean, known sound x, for [NewClassifier]. For CS this is equation 1: a = R·x.
func (c *Codec) EncodeTarget(sound []float32) Sketch { return c.encode(sound, true) }

// Encode sketches a sound to be classified: a target x plus an interferer y at some
// gain α. For CS this is equation 2: b = R·(x + α·y).
func (c *Codec) Encode(sound []float32) Sketch { return c.encode(sound, false) }

func (c *Codec) encode(sound []float32, isTarget bool) Sketch {
	e := c.newEncoder(isTarget)
	e.Write(sound)
	return e.Finish()
}

func (c *Codec) newWhiteningFilter(isTarget bool) *whiten.Filter {
	hop := max(minHopSamples, 1<<bits.Len(uint(c.settings.Rate/maxHopsPerSecond)))
	if isTarget {
		return &whiten.Filter{Hop: hop, Exponent: targetExponent}
	}
	return &whiten.Filter{Hop: hop, Exponent: mixtureExponent}
}

// blendRaw sets whitened to whitened/√whitenedEnergy + rawWeight·raw/√rawEnergy. That is
// linear in both, so it applies equally to waveforms and to their projections.
func blendRaw(whitened, raw []float32, whitenedEnergy, rawEnergy float32) {
	if whitenedEnergy > 0 && rawEnergy > 0 {
		f32.Scale(whitened, whitened, inverseSqrt(whitenedEnergy))
		f32.AddScaled(whitened, rawWeight*inverseSqrt(rawEnergy), raw)
	}
}

func inverseSqrt(x float32) float32 { return float32(1 / math.Sqrt(float64(x))) }

// computeSpectrum returns the real parts of a sound's Fourier coefficients, then the imaginary parts.
func computeSpectrum(t *fft.Transformer, sound []float32) []float32 {
	spectrum := make([]float32, len(sound)+2)
	t.ForwardReal(asComplex(spectrum), sound)
	return spectrum
}

func asComplex(spectrum []float32) fft.Complex {
	return fft.Complex{Re: spectrum[:len(spectrum)/2], Im: spectrum[len(spectrum)/2:]}
}

// selectCoefficients returns a Fourier method's Values and Bins for a spectrum.
func (c *Codec) selectCoefficients(spectrum []float32) (values []float32, bins []int32) {
	z, selected := asComplex(spectrum), c.bins
	if c.settings.Method == MaxF {
		bins = findLargestBins(z, c.settings.Size)
		selected = bins
	}
	values = make([]float32, 2*len(selected))
	for i, bin := range selected {
		values[2*i], values[2*i+1] = z.Re[bin], z.Im[bin]
	}
	return values, bins
}

// findLargestBins returns the indices of the k largest magnitudes, in descending order.
// A histogram of the powers' leading bits leaves little more than k candidates to sort.
func findLargestBins(z fft.Complex, k int) []int32 {
	const shift = 20 // keeps the sign, the exponent and 3 bits of the mantissa
	powers := make([]float32, len(z.Re))
	f32.AbsSqComplex(powers, z.Re, z.Im)
	var histogram [1 << (32 - shift)]int32
	for _, power := range powers {
		histogram[math.Float32bits(power)>>shift]++
	}
	minBucket, candidateCount := uint32(len(histogram)), 0
	for candidateCount < k {
		minBucket--
		candidateCount += int(histogram[minBucket])
	}
	keys := make([]uint64, 0, candidateCount)
	for i, power := range powers {
		if p := math.Float32bits(power); p>>shift >= minBucket {
			keys = append(keys, uint64(^p)<<32|uint64(i))
		}
	}
	slices.Sort(keys)
	bins := make([]int32, k)
	for i := range bins {
		bins[i] = int32(keys[i])
	}
	return bins
}
