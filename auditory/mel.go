package auditory

import (
	"math"

	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot/internal/num/kernel"
	"github.com/earshot-audio/earshot/internal/num/stft"
)

// MelSettings configure a [Mel].
type MelSettings struct {
	Rate       float64 // sample rate in Hz
	Low, High  float64 // the outer edges of the bands, in Hz
	Bands      int
	Frame, Hop int // in samples
}

// A Mel computes power spectrograms, with a Hann window and triangular bands on Slaney's mel scale.
type Mel struct {
	settings MelSettings
	stft     *stft.Batch
	groups   []melGroup
	bands    kernel.Matrix
	padded   []float32
}

// A melGroup holds the weights of a few adjacent bands, over only the bins that they cover.
type melGroup struct {
	firstBand, firstBin int
	weights             kernel.Matrix
}

// MelBlock frames are transformed together. A stream that is split only at
// multiples of it gives bit-identical frames.
const MelBlock = stft.BatchFrames

// Slaney's scale is linear up to the knee. Above it, logStepMels multiply the frequency by logStepRatio.
const kneeHz, kneeMel, logStepMels, logStepRatio = 1000, 15, 27, 6.4

func toMel(hz float64) float64 {
	if hz < kneeHz {
		return hz * kneeMel / kneeHz
	}
	return kneeMel + logStepMels*math.Log(hz/kneeHz)/math.Log(logStepRatio)
}

func fromMel(mel float64) float64 {
	if mel < kneeMel {
		return mel * kneeHz / kneeMel
	}
	return kneeHz * math.Pow(logStepRatio, (mel-kneeMel)/logStepMels)
}

// Centre returns the frequency of a band, which may be fractional, in Hz.
func (s MelSettings) Centre(band float64) float64 {
	return fromMel(toMel(s.Low) + (band+1)*(toMel(s.High)-toMel(s.Low))/float64(s.Bands+1))
}

// NewMel returns a Mel with the given settings.
func NewMel(settings MelSettings) *Mel {
	m := &Mel{settings: settings, stft: stft.NewBatch(stft.Hann, settings.Frame, settings.Hop)}
	const groupSize = 6 // the rows in a tile of the matrix product
	for first := 0; first < settings.Bands; first += groupSize {
		filters := make([]Filter, min(groupSize, settings.Bands-first))
		for i := range filters {
			filters[i] = m.newTriangle(first + i)
		}
		from, to := filters[0].FirstBin, filters[len(filters)-1].End()
		group := melGroup{first, from, kernel.NewMatrix(len(filters), to-from)}
		for i, f := range filters {
			copy(group.weights.Row(i)[f.FirstBin-from:], f.Gains)
		}
		m.groups = append(m.groups, group)
	}
	return m
}

// newTriangle returns a band's weights, scaled so that white noise gives its own
// power in every band. No band is narrower than the bins.
func (m *Mel) newTriangle(band int) Filter {
	s := m.settings
	binHz, centre := s.Rate/float64(m.stft.FFTLength), s.Centre(float64(band))
	below, above := max(binHz, centre-s.Centre(float64(band-1))), max(binHz, s.Centre(float64(band+1))-centre)
	gain := func(hz float64) float64 { return max(epsilon, 1-max((centre-hz)/below, (hz-centre)/above)) }
	f := binGrid{m.stft.FFTLength, s.Rate}.newFilter(max(binHz, centre-below), max(binHz, centre+above), gain)
	f32.Scale(f.Gains, f.Gains, 1/(f32.Sum(f.Gains)*m.stft.Gain))
	return f
}

// FrameCount returns the number of whole frames in sampleCount samples.
func (m *Mel) FrameCount(sampleCount int) int {
	return max(0, sampleCount-m.settings.Frame+m.settings.Hop) / m.settings.Hop
}

// Power writes a row of band powers to dst for each whole frame of sound. Frame
// i starts at sample i·Hop.
func (m *Mel) Power(dst, sound []float32) {
	s, frameCount := m.settings, m.FrameCount(len(sound))
	blockLength, spectrogram := (MelBlock-1)*s.Hop+s.Frame, kernel.Dense(dst[:frameCount*s.Bands], s.Bands)
	for first := 0; first < frameCount; first += MelBlock {
		count, samples := min(MelBlock, frameCount-first), sound[first*s.Hop:]
		if count < MelBlock {
			copy(resizeZeroed(&m.padded, blockLength), samples[:(count-1)*s.Hop+s.Frame])
			samples = m.padded
		}
		block := m.computeBlock(samples[:blockLength])
		kernel.Copy(spectrogram.RowRange(first, first+count), block.ColRange(0, count).T())
	}
}

// computeBlock returns the band powers of MelBlock frames, with one column per frame.
func (m *Mel) computeBlock(samples []float32) kernel.Matrix {
	powers, bands := m.stft.Power(samples), m.bands.Resize(m.settings.Bands, MelBlock)
	bands.Clear()
	for _, g := range m.groups {
		bins := powers.RowRange(g.firstBin-1, g.firstBin-1+g.weights.Cols) // row 0 is bin 1
		kernel.MultiplyAdd(bands.RowRange(g.firstBand, g.firstBand+g.weights.Rows), 1, g.weights, bins)
	}
	return bands
}
