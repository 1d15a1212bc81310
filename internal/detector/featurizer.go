package detector

import (
	"slices"
	"sync"

	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot/features"
	"github.com/earshot-audio/earshot/internal/num/kernel"
)

// A Featurizer computes the stages' feature vectors. Each is valid until its next call.
type Featurizer struct {
	extractor      features.SpectrogramExtractor
	buffer, vector []float32

	batch  kernel.Matrix // the storage of rows
	rows   [][]float32
	scores [][]float64
}

var featurizers = sync.Pool{New: func() any { return new(Featurizer) }}

// GetFeaturizer returns one for the caller's sole use, until [Featurizer.Release].
func GetFeaturizer() *Featurizer { return featurizers.Get().(*Featurizer) }

// Release returns the featurizer to its pool.
func (f *Featurizer) Release() { featurizers.Put(f) }

// ForegroundWeights returns the column weights of a foreground vector: the statistics
// of the window and of its context, then the SNR of each step and region of the window.
func ForegroundWeights() []float64 {
	statistics := features.SpectrogramFamilies()
	snr := features.Family{Shape: []int{windowSteps, regionCount}, Weight: 0.05}
	return features.ColumnWeights(slices.Concat(statistics, statistics, []features.Family{snr}))
}

func foregroundSize() int { return 2*features.SpectrogramSize() + windowSteps*regionCount }

// MeasureForeground returns the vector of what exceeds the floor around step i.
func (f *Featurizer) MeasureForeground(t *Timeline, i, stepFrames int) []float32 {
	const maxSNR = 1000 // 30 dB
	step, size, vector := t.At(i), features.SpectrogramSize(), kernel.Resize(&f.vector, foregroundSize())
	window, context, snr := vector[:size], vector[size:2*size], vector[2*size:]
	power := kernel.Dense(kernel.Resize(&f.buffer, contextSteps*stepFrames*Bands), Bands)
	for k := range contextSteps {
		step.denoise(power.RowRange(k*stepFrames, (k+1)*stepFrames), t.At(i+2-contextSteps+k).power)
	}
	f.extractor.Measure(window, power.Data[(contextSteps-windowSteps)*stepFrames*Bands:])
	// At half the frame rate the context costs half as much, and shows slower rhythms.
	for frame := range power.Rows / 2 {
		f32.Add(power.Row(frame), power.Row(2*frame), power.Row(2*frame+1))
	}
	f.extractor.Measure(context, power.Data[:power.Rows/2*Bands])
	for k := range windowSteps {
		for region, ratio := range step.floor.regionSNR(t.At(i - 1 + k).mean) {
			snr[k*regionCount+region] = decibels(min(max(1, ratio), maxSNR))
		}
	}
	return vector
}

// denoise fills dst with a spectrogram, which may be shorter, minus the step's floor.
// It adds a smooth spectral floor, which masks the musical noise of subtraction.
func (s *Step) denoise(dst kernel.Matrix, power []float32) {
	var mask Spectrum
	f32.Mul(mask[:], s.floor[:], s.gains[:])
	f32.Affine(mask[:], mask[:], 0.5, f32.Mean(mask[:]))
	s.subtractFloor(dst.Data, power, &mask)
	for frame := len(power) / Bands; frame < dst.Rows; frame++ {
		copy(dst.Row(frame), mask[:])
	}
}

// subtractFloor is [Spectrum.SubtractFrom] for a spectrogram, followed by the step's gains and an offset.
func (s *Step) subtractFloor(dst, power []float32, offset *Spectrum) {
	var level Spectrum
	for band, x := range &s.floor {
		level[band] = overSubtraction * x
	}
	kernel.SubtractFloor(dst, power, level[:], s.gains[:], offset[:])
}

// MeasureLong returns the vector of a long window's spectrogram.
func (f *Featurizer) MeasureLong(power []float32) []float32 {
	if missing := features.MinSpectrogramFrames*Bands - len(power); missing > 0 {
		power = slices.Concat(power, make([]float32, missing))
	}
	f.extractor.Measure(kernel.Resize(&f.vector, features.SpectrogramSize()), power)
	return f.vector
}

func (f *Featurizer) measureSteps(window []*Step) []float32 {
	f.buffer = f.buffer[:0]
	for _, s := range window {
		f.buffer = append(f.buffer, s.power...)
	}
	return f.MeasureLong(f.buffer)
}
