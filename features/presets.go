package features

import (
	"math"
	"slices"

	"github.com/earshot-audio/earshot/auditory"
	"github.com/earshot-audio/earshot/internal/num/kernel"
)

// The presets.
const (
	// Default is the most accurate: texture statistics, sampled for speed and
	// scaled for learning, and statistics of a mel spectrogram.
	Default = "default"
	// McDermott is the statistics of McDermott and Simoncelli's toolbox, of a
	// whole recording at 20 kHz.
	McDermott = "mcdermott"
	// Paper is those of Carotti-Sha, Penn and Villamizar, in half-overlapping
	// windows of 7 s.
	Paper = "paper"
)

// Presets lists the presets' names.
func Presets() []string { return []string{Default, McDermott, Paper} }

// FamilyNames returns the names of the families of all presets, sorted.
func FamilyNames() (names []string) {
	for _, p := range presets {
		for _, f := range p.families {
			names = append(names, f.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

type preset struct {
	rate            int
	window          float64 // seconds; if infinite, a whole recording is one window
	overlap         int     // the number of windows that cover each sample
	isApproximate   bool    // see auditory.TextureSettings; also trims windows and covers remainders
	floor           float64
	modulationBands int
	families        []Family
}

const bands = auditory.Bands

// The floors that are added before a logarithm.
const (
	logFloor         = 1e-5
	varianceLogFloor = 1e-12 // 80 dB below the sound's variance, auditory.TargetRMS²
	loudnessLogFloor = 1e-4  // for the ripples of a spectrogram whose mean power is 1
)

var presets = map[string]*preset{
	Default: {
		rate: 16000, window: 5, overlap: 1, isApproximate: true, floor: 1e-8, modulationBands: 20,
		families: slices.Concat([]Family{
			bandVariance.withLog(varianceLogFloor).withWeight(0.1),
			bandKurtosis.withLog(logFloor).withWeight(0.05),
			envelopeMean.withWeight(0.1),
			envelopeVariation.withLog(logFloor).withWeight(0.05),
			envelopeSkew.withTransform(applyAsinh).withScaling("asinh(x)").withWeight(0.05),
			envelopeKurtosis.withLog(logFloor).withWeight(0.025),
			newModulationPower(20).withLog(logFloor).withWeight(0.3),
			flutter.withWeight(0.45),
			partials.withWeight(0.35),
		}, spectrogramFamilies),
	},
	McDermott: {
		rate: 20000, window: math.Inf(1), overlap: 1, modulationBands: 20,
		families: []Family{
			bandMean, bandVariance, bandSkew, bandKurtosis, bandCorrelation, bandAutocorrelation,
			envelopeMean, envelopeVariation, envelopeSkew, envelopeKurtosis, envelopeAutocorrelation,
			envelopeCorrelation, newModulationPower(20), modulationC1, modulationC2,
		},
	},
	Paper: {
		rate: 44100, window: 7, overlap: 2, modulationBands: 23,
		families: []Family{
			envelopeCorrelation.selectDiagonals(1, 2, 3, 5, 8, 11, 16, 21), bandCorrelation, bandAutocorrelation,
			bandMean, bandVariance, bandSkew, bandKurtosis, envelopeMean, envelopeVariation, envelopeSkew,
			envelopeKurtosis, envelopeAutocorrelation, newModulationPower(23),
		},
	},
}

type texture = auditory.Texture

// A textureGroup is one of the texture paper's three groups of families.
type textureGroup string

const moments, correlations, modulated textureGroup = "moments", "correlations", "modulated"

// The units and scalings that several families share. A sound is first scaled to an RMS of 0.01.
const (
	correlationUnit, momentUnit, rippleUnit = "correlation", "standardised moment", "RMS response"
	linearScaling, logScaling               = "x", "ln(x + %g)"
	centredLogScaling                       = logScaling + " minus its region's mean"
)

var (
	bandMean     = moments.newFamily("band_mean", (*texture).BandMean, bands).withAxes("amplitude", bandAxis)
	bandVariance = moments.newFamily("band_var", (*texture).BandVariance, bands).withAxes("power, of 1e-4 in all",
		bandAxis)
	bandSkew     = moments.newFamily("band_skew", (*texture).BandSkew, bands).withAxes(momentUnit, bandAxis)
	bandKurtosis = moments.newFamily("band_kurt", (*texture).BandKurtosis, bands).withAxes(momentUnit, bandAxis)

	bandCorrelation = correlations.newFamily("band_corr", (*texture).BandCorrelation, bands-1).
			withAxes(correlationUnit, bandPairAxes(listBandPairs(1)))
	bandAutocorrelation = correlations.newFamily("band_autocorr", (*texture).BandAutocorrelation,
		bands, auditory.BandLagCount).withAxes(correlationUnit, bandAxis,
		countingAxis("lag_periods", 1, auditory.BandLagCount))
	envelopeCorrelation = correlations.newFamily("env_corr", (*texture).EnvelopeCorrelation, bands, bands).
				withAxes(correlationUnit, bandAxis, otherBandAxis)
	modulationC1 = correlations.newFamily("mod_c1", (*texture).ModulationC1, bands, bands, auditory.Octaves-1).
			withAxes(correlationUnit, bandAxis, otherBandAxis, octaveAxis)
	modulationC2 = correlations.newFamily("mod_c2", (*texture).ModulationC2, bands, auditory.Octaves-1, 2).
			withAxes(correlationUnit, bandAxis, octaveAxis, labelAxis("part", "real", "imaginary"))

	envelopeMean = modulated.newFamily("env_mean", (*texture).EnvelopeMean, bands).withAxes("amplitude^0.3",
		bandAxis)
	envelopeVariation = modulated.newFamily("env_cv", (*texture).EnvelopeCV,
		bands).withAxes("deviation over mean", bandAxis)
	envelopeSkew = modulated.newFamily("env_skew", (*texture).EnvelopeSkew, bands).withAxes(momentUnit,
		bandAxis)
	envelopeKurtosis = modulated.newFamily("env_kurt", (*texture).EnvelopeKurtosis, bands).withAxes(momentUnit,
		bandAxis)
	envelopeAutocorrelation = modulated.newFamily("env_autocorr", (*texture).EnvelopeAutocorrelation,
		bands, len(auditory.EnvelopeLags)).withAxes(correlationUnit, bandAxis,
		lagAxis(auditory.EnvelopeLags[:], auditory.EnvelopeRate/2))
)

func newModulationPower(modulationBands int) Family {
	rates := frequencyAxis("modulation_hz", auditory.ModulationCentres(modulationBands))
	return modulated.newFamily("mod_power", (*texture).ModulationPower, bands, modulationBands).
		withAxes("power over the envelope's variance", bandAxis, rates)
}

func (g textureGroup) newFamily(name string, statistic func(*texture, []float32), shape ...int) Family {
	measure := func(w *workspace, dst []float32) { statistic(w.getTexture(), dst) }
	return Family{Name: name, Group: string(g), Shape: shape, Weight: 1, Scaling: linearScaling, measure: measure}
}

func (f Family) withWeight(weight float64) Family {
	f.Weight = weight
	return f
}

// withTransform returns f with an in-place transform applied to its values.
func (f Family) withTransform(transform func([]float32)) Family {
	measure := f.measure
	f.measure = func(w *workspace, dst []float32) {
		measure(w, dst)
		transform(dst)
	}
	return f
}

func (f Family) withLog(floor float32) Family {
	return f.withTransform(func(x []float32) { kernel.Log(x, x, floor) }).withScaling(logScaling, floor)
}

func applyAsinh(x []float32) {
	for i := range x {
		x[i] = float32(math.Asinh(float64(x[i])))
	}
}

// selectDiagonals reduces a bands × bands family to the diagonals at these offsets.
func (f Family) selectDiagonals(offsets ...int) Family {
	indexes, measure := listBandPairs(offsets...), f.measure
	f.Shape, f.dimensions = []int{len(indexes)}, []axisFunc{bandPairAxes(indexes)}
	f.measure = func(w *workspace, dst []float32) {
		measure(w, kernel.Resize(&w.scratch, bands*bands))
		for i, index := range indexes {
			dst[i] = w.scratch[index]
		}
	}
	return f
}
