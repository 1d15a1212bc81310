package features

import (
	"math"
	"slices"
	"sync"

	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot/auditory"
	"github.com/earshot-audio/earshot/internal/num/fft"
	"github.com/earshot-audio/earshot/internal/num/kernel"
)

// The mel spectrogram's dimensions. Times are after [Settings.TimeScale] is applied.
const (
	MelBands     = 96
	frameRate    = 100 // Hz
	frameSeconds = 0.04
)

// Spectrogram returns the settings of the mel spectrogram that a [SpectrogramExtractor]
// measures. Their frequencies are divided by [Settings.TimeScale].
func (s Settings) Spectrogram() auditory.MelSettings {
	timeScale := s.TimeScale()
	rate := float64(s.Rate) / timeScale
	return auditory.MelSettings{
		Rate: rate, Low: s.Low / timeScale, High: s.High / timeScale, Bands: MelBands,
		Frame: int(rate * frameSeconds), Hop: int(math.Round(rate / frameRate)),
	}
}

// A SpectrogramExtractor measures the default preset's spectrogram families, for callers
// that share one spectrogram among overlapping windows or modify it first. The zero
// value is ready to use. It is not safe for concurrent use.
type SpectrogramExtractor struct {
	covariance, root squareMatrix // first, so that their vectors do not straddle cache lines
	rootTerms        [2]squareMatrix

	power    []float32     // normalised to a mean of 1
	loudness []float32     // power^loudnessExponent
	regions  kernel.Matrix // the loudness of each region, with one column per frame

	ripple                   lazyRipple
	hasRipple, hasCovariance bool

	fft                fft.Transformer // scratch, like the fields below
	spectra            fft.Complex
	pooled, transposed kernel.Matrix
	weights, scratch   []float32
}

var spectrogramFamilies = func() []Family {
	newFamily := func(name string, weight float64, write func(*SpectrogramExtractor, []float32), shape ...int) Family {
		return Family{
			Name: name, Group: "spectrogram", Shape: shape, Weight: weight, measureSpectrogram: write,
			measure: func(w *workspace, dst []float32) { write(w.getSpectrogramExtractor(), dst) },
		}
	}
	type extractor = SpectrogramExtractor
	rippleShape := melRipples.Shape()
	rippleAxes := listRippleAxes(melRipples, frameRate, melRegionAxis(MelBands, melRipples.Regions))
	rhythmSignals := labelAxis("signal", "onsets 1/4", "onsets 2/4", "onsets 3/4", "onsets 4/4", "onsets", "loudness")
	return []Family{
		newFamily("ripple", 0.45, (*extractor).writeRippleRMS, rippleShape[:]...).
			withAxes(rippleUnit, rippleAxes...).withScaling(logScaling, loudnessLogFloor),
		newFamily("ripple_shape", 0.6, (*extractor).writeRippleShape, rippleShape[:]...).
			withAxes(rippleUnit, rippleAxes...).withScaling(centredLogScaling, loudnessLogFloor),
		newFamily("ripple_sparsity", 0.2, (*extractor).writeRippleSparsity, rippleShape[:]...).
			withAxes("RMS over mean response", rippleAxes...).withScaling("ln(x)"),
		newFamily("cepstrum", 0.12, (*extractor).writeCepstrum, 3, cepstrumLength).
			withAxes("DCT of ln(mel power)", labelAxis("statistic", "mean", "variance", "mean squared difference"),
				countingAxis("coefficient", 0, cepstrumLength)).withScaling("x for the mean, otherwise ln(x + 1e-06)"),
		newFamily("onset", 0.15, (*extractor).writeOnset, regionCount, len(onsetLags)).
			withAxes("loudness over that at an onset", melRegionAxis(MelBands, regionCount),
				lagAxis(onsetLags[:], frameRate)).
			withScaling("ln(x)"),
		newFamily("periodicity", 0.15, (*extractor).writePeriodicity, 2, lagRangeCount, rhythmSignalCount).
			withAxes(correlationUnit, labelAxis("extremum", "maximum", "minimum"), lagRangeAxes, rhythmSignals).
			withScaling(linearScaling),
		newFamily("frame_cov", 0.25, (*extractor).writeCovariance, descriptorCount*(descriptorCount+1)/2).
			withAxes("covariance over its trace", descriptorPairAxes(0)).withScaling("eighth root of the matrix x"),
		newFamily("frame_corr", 0.2, (*extractor).writeCorrelation, descriptorCount*(descriptorCount-1)/2).
			withAxes(correlationUnit, descriptorPairAxes(1)).withScaling(linearScaling),
	}
}()

// SpectrogramFamilies lists the parts of a [SpectrogramExtractor]'s vector, in order.
func SpectrogramFamilies() []Family { return slices.Clone(spectrogramFamilies) }

// SpectrogramSize is the length of a [SpectrogramExtractor]'s vector.
var SpectrogramSize = sync.OnceValue(func() int { return len(ColumnWeights(spectrogramFamilies)) })

// MinSpectrogramFrames is the length of the shortest spectrogram that can be measured.
const MinSpectrogramFrames = 8

// Measure writes to dst the gain-invariant vector of a power spectrogram, whose frames
// are rows of [MelBands]. It panics unless len(dst) is [SpectrogramSize].
func (s *SpectrogramExtractor) Measure(dst, power []float32) {
	s.MeasureFamilies(dst, power, spectrogramFamilies)
}

// MeasureFamilies is [SpectrogramExtractor.Measure] for some of the [SpectrogramFamilies]. It
// panics for any other family, or unless len(dst) is their size.
func (s *SpectrogramExtractor) MeasureFamilies(dst, power []float32, families []Family) {
	size := 0
	for _, f := range families {
		size += f.Size()
	}
	assertLength(dst, size)
	s.setPower(power)
	for _, f := range families {
		f.measureSpectrogram(s, dst[:f.Size()])
		dst = dst[f.Size():]
	}
}

// loudnessExponent applies the cochlear model's amplitude compression to a power.
const loudnessExponent = auditory.Compression / 2

// normalizePower scales power to a mean of 1, and adds a floor.
func normalizePower(dst, power []float32) {
	const epsilon, floor = 1e-30, 1e-8 // −80 dB
	f32.Affine(dst, power, 1/(f32.Mean(power)+epsilon), floor)
}

func (s *SpectrogramExtractor) setPower(power []float32) {
	s.hasRipple, s.hasCovariance = false, false
	normalizePower(kernel.Resize(&s.power, len(power)), power)
	kernel.Pow(kernel.Resize(&s.loudness, len(power)), s.power, 0, loudnessExponent)

	frameCount := len(power) / MelBands
	kernel.Multiply(s.pooled.Resize(frameCount, poolWidth), kernel.Dense(s.power, MelBands), regionPooling())
	kernel.Copy(s.regions.Resize(fullBandRow+1, frameCount), s.pooled.ColRange(0, fullBandRow+1).T())
	kernel.Pow(s.regions.Data, s.regions.Data, 0, loudnessExponent)
}

// The rows of [SpectrogramExtractor.regions] are 8 narrow regions, 4 wide ones and the full band.
const (
	regionCount, wideRegionCount = 8, 4
	firstWideRow, fullBandRow    = regionCount, regionCount + wideRegionCount
	poolWidth                    = 16 // a whole tile of the matrix product
)

var regionPooling = sync.OnceValue(func() kernel.Matrix {
	m := kernel.NewMatrix(MelBands, poolWidth)
	setPooling(m, 0, regionCount)
	setPooling(m, firstWideRow, wideRegionCount)
	setPooling(m, fullBandRow, 1)
	return m
})

// setPooling makes count columns of m, from firstColumn, average equal ranges of the mel bands.
func setPooling(m kernel.Matrix, firstColumn, count int) {
	for band := range MelBands {
		m.Row(band)[firstColumn+band*count/MelBands] = float32(count) / MelBands
	}
}

var melRipples = auditory.RippleSettings{ // frequency sweeps, rhythm and formants
	Bands: MelBands, Regions: 8, Density: 0.6, Scales: listOctaves(0.025, 5), Rates: listOctaves(1.5/frameRate, 6),
}

func (s *SpectrogramExtractor) getRipple() *auditory.Ripple {
	if !s.hasRipple {
		s.ripple.analyzeLog(melRipples, s.loudness, loudnessLogFloor)
		s.hasRipple = true
	}
	return s.ripple.Ripple
}

func (s *SpectrogramExtractor) writeRippleRMS(dst []float32) { copy(dst, s.getRipple().RMS) }

func (s *SpectrogramExtractor) writeRippleShape(dst []float32) {
	subtractRegionMeans(dst, s.getRipple().RMS, melRipples.Regions)
}

func (s *SpectrogramExtractor) writeRippleSparsity(dst []float32) {
	f32.Sub(dst, s.getRipple().RMS, s.getRipple().Mean)
}

const cepstrumLength = 32

// dctMatrix is the DCT-II from the first half of the mel bands to the even cepstral coefficients,
// then the odd ones. They take the even and the odd part of a [kernel.Fold] of the bands.
var dctMatrix = sync.OnceValue(func() kernel.Matrix {
	m, scale := kernel.NewMatrix(MelBands/2, cepstrumLength), math.Sqrt(2.0/MelBands)
	for band := range m.Rows {
		for k := range cepstrumLength {
			m.Row(band)[getDCTColumn(k)] = float32(scale * math.Cos(math.Pi*float64(k)*(float64(band)+0.5)/MelBands))
		}
	}
	return m
})

func getDCTColumn(k int) int { return k%2*cepstrumLength/2 + k/2 }

// computeCepstra returns a row for each frame, in the order of [dctMatrix].
func (s *SpectrogramExtractor) computeCepstra() kernel.Matrix {
	const powerFloor, blockFrames = 1e-4, 24 // the mean power is 1; a block stays in the L1 cache
	cepstra := s.pooled.Resize(s.regions.Cols, cepstrumLength)
	for start := 0; start < cepstra.Rows; start += blockFrames {
		count := min(blockFrames, cepstra.Rows-start)
		logPower, folded := kernel.Resize(&s.scratch, count*MelBands), s.transposed.Resize(count, MelBands)
		kernel.Log(logPower, s.power[start*MelBands:][:len(logPower)], powerFloor)
		kernel.Fold(folded.Data, logPower, MelBands)
		for parity := range 2 {
			const bands, columns = MelBands / 2, cepstrumLength / 2
			kernel.Multiply(cepstra.Block(start, parity*columns, count, columns),
				folded.Block(0, parity*bands, count, bands), dctMatrix().Block(0, parity*columns, bands, columns))
		}
	}
	return cepstra
}

// writeCepstrum writes each coefficient's mean, then the logarithms of its variance and
// of its mean squared frame-to-frame difference. Frames are weighted by squared loudness.
func (s *SpectrogramExtractor) writeCepstrum(dst []float32) {
	const varianceFloor = 1e-6
	frameCount := s.regions.Cols
	weights := kernel.Resize(&s.weights, frameCount)
	f32.Mul(weights, s.regions.Row(fullBandRow), s.regions.Row(fullBandRow))
	f32.Scale(weights, weights, 1/f32.Sum(weights))

	cepstra, statistics := s.computeCepstra(), s.transposed.Resize(3, cepstrumLength)
	statistics.Clear()
	means, deltas := statistics.RowRange(0, 1), kernel.Resize(&s.scratch, len(cepstra.Data)-cepstrumLength)
	kernel.Multiply(means, kernel.Dense(weights, frameCount), cepstra)
	f32.Sub(deltas, cepstra.Data[cepstrumLength:], cepstra.Data)
	kernel.AddProducts(statistics.Row(2), deltas, deltas, weights[:frameCount-1])
	ones := kernel.Matrix{Data: []float32{1}, Rows: frameCount, Cols: 1, ColStride: 1}
	kernel.MultiplyAdd(cepstra, -1, ones, means)
	kernel.AddProducts(statistics.Row(1), cepstra.Data, cepstra.Data, weights)
	for i := range dst {
		dst[i] = statistics.At(i/cepstrumLength, getDCTColumn(i%cepstrumLength))
	}
	kernel.Log(dst[cepstrumLength:], dst[cepstrumLength:], varianceFloor)
}

func subtractMean(x []float32) { f32.AddScalar(x, x, -f32.Mean(x)) }
