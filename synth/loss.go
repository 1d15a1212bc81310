package synth

import (
	"math"
	"slices"

	"github.com/earshot-audio/earshot/auditory"
)

// A family is a statistic that can be imposed, with its name and layout in the mcdermott preset.
type family struct {
	name        string
	statistic   auditory.Statistic
	width       int   // values per band, or per pair of bands
	bandOffsets []int // between the bands of the imposed pairs; nil if the family is per band
	transform   transform
	weight      float32 // in the loss; set so that the families converge together
	isOptional  bool    // the 2011 paper omits it
}

const bandVariance, envelopeMean, modulationC1, allFamilies = "band_var", "env_mean", "mod_c1", "all"

const (
	modulationBands = 20
	lagCount        = len(auditory.EnvelopeLags)
	octaveCount     = auditory.Octaves - 1 // C1 and C2 omit the lowest modulation octave
)

var families = []family{
	{name: bandVariance, statistic: auditory.BandVariance, width: 1, transform: logarithmic, weight: 0.4},
	{
		name: "band_kurt", statistic: auditory.BandKurtosis, width: 1, transform: logarithmic, weight: 0.15,
		isOptional: true,
	},
	{name: envelopeMean, statistic: auditory.EnvelopeMean, width: 1, transform: logarithmic, weight: 4},
	{name: "env_cv", statistic: auditory.EnvelopeCV, width: 1, transform: logarithmic, weight: 1.2},
	{name: "env_skew", statistic: auditory.EnvelopeSkew, width: 1, weight: 0.15},
	{name: "env_kurt", statistic: auditory.EnvelopeKurtosis, width: 1, transform: logarithmic, weight: 0.25},
	{name: "env_autocorr", statistic: auditory.EnvelopeAutocorrelation, width: lagCount, weight: 0.5, isOptional: true},
	{name: "env_corr", statistic: auditory.EnvelopeCorrelation, width: 1, bandOffsets: envelopeOffsets, weight: 1},
	{name: "mod_power", statistic: auditory.ModulationPower, width: modulationBands, transform: squareRoot, weight: 6},
	{name: modulationC1, statistic: auditory.ModulationC1, width: octaveCount, bandOffsets: []int{1, 2}, weight: 0.4},
	{name: "mod_c2", statistic: auditory.ModulationC2, width: 2 * octaveCount, weight: 0.2},
}

var envelopeOffsets = []int{1, 2, 3, 5, 8, 11, 16, 21}

// Families lists the statistics that can be imposed.
func Families() (names []string) {
	for _, f := range families {
		names = append(names, f.name)
	}
	return names
}

func (f family) valueCount() int {
	if f.bandOffsets != nil {
		return auditory.Bands * auditory.Bands * f.width
	}
	return auditory.Bands * f.width
}

// locateValue returns the attenuation of the weaker band that value i belongs to, and whether the value is imposed.
func (f family) locateValue(i int, attenuationsDB []float64) (attenuationDB float64, isImposed bool) {
	i /= f.width
	if f.bandOffsets == nil {
		return attenuationsDB[i], true
	}
	lower, upper := i/auditory.Bands, i%auditory.Bands
	return max(attenuationsDB[lower], attenuationsDB[upper]), slices.Contains(f.bandOffsets, upper-lower)
}

// A transform compresses a family's values before they are compared, so that small ones matter too.
type transform int

const (
	linear transform = iota
	squareRoot
	logarithmic
)

func (t transform) apply(x float64) (y, derivative float64) {
	const rootEpsilon, logEpsilon = 1e-6, 1e-16 // keep the derivative finite at 0
	switch t {
	case squareRoot:
		y = math.Sqrt(x + rootEpsilon)
		return y, 0.5 / y
	case logarithmic:
		x += logEpsilon
		return math.Log(x), 1 / x
	}
	return x, 1
}

// A loss is the weighted sum of the families' relative squared errors.
type loss struct {
	families  []family
	terms     []auditory.Term // by family
	targets   [][]targetValue // by family
	isUniform bool            // in time; otherwise the ends are tapered, as when a file is measured
}

// A targetValue is the transformed target for one value of a family.
type targetValue struct {
	index         int
	value, weight float64
}

// Thresholds on a band's attenuation relative to the strongest band.
const (
	weakBandDB  = 30 // beyond this, it is excluded from an [Agreement]
	emptyBandDB = 70 // beyond this, it holds only codec or resampler residue, so only its variance is imposed
)

func newLoss(target *Statistics, families []family, isUniform bool) *loss {
	const weakBandWeight = 0.3 // weak bands are still audible
	const minSquare = 1e-3     // keeps a family whose values are all near 0 from dominating the loss
	l, attenuationsDB := &loss{families: families, isUniform: isUniform}, target.computeAttenuationsDB()
	for _, f := range families {
		var targets []targetValue
		var norm float64
		for i, value := range target.values[f.name] {
			attenuationDB, isImposed := f.locateValue(i, attenuationsDB)
			if !isImposed || attenuationDB > emptyBandDB && f.name != bandVariance {
				continue
			}
			t := targetValue{index: i, weight: 1}
			if attenuationDB > weakBandDB {
				t.weight = weakBandWeight
			}
			t.value, _ = f.transform.apply(float64(value))
			targets = append(targets, t)
			if f.transform == logarithmic {
				norm += t.weight // its errors are already relative
			} else {
				norm += t.weight * (square(t.value) + minSquare)
			}
		}
		for i := range targets {
			targets[i].weight *= float64(f.weight) / norm
		}
		l.targets = append(l.targets, targets)
		values, gradients := make([]float32, f.valueCount()), make([]float32, f.valueCount())
		l.terms = append(l.terms, auditory.Term{Statistic: f.statistic, Values: values, Gradients: gradients})
	}
	return l
}

// evaluateTerms returns the loss at the terms' Values, and sets their Gradients.
func (l *loss) evaluateTerms() (total float64) {
	for i, term := range l.terms {
		for _, t := range l.targets[i] {
			actual, derivative := l.families[i].transform.apply(float64(term.Values[t.index]))
			total += t.weight * square(actual-t.value)
			term.Gradients[t.index] = float32(2 * t.weight * (actual - t.value) * derivative)
		}
	}
	return total
}

// PassMark is the agreement at which McDermott's toolbox reports convergence.
const PassMark = 20

// An Agreement measures how closely a sound matches one family of a target's statistics.
type Agreement struct {
	Family string `json:"family"`
	// DB is the power of the imposed values relative to that of their errors, in decibels.
	// It excludes bands more than 30 dB below the strongest.
	DB float64 `json:"agreement_db"`
}

// computeAgreements omits a family whose target values are all 0 outside the weak bands.
func computeAgreements(families []family, target, actual *Statistics) (agreements []Agreement) {
	const maxPowerRatio = 1e14 // about the precision of float32; keeps the result finite
	attenuationsDB := target.computeAttenuationsDB()
	for _, f := range families {
		var signalPower, errorPower float64
		for i, expected := range target.values[f.name] {
			if attenuationDB, isImposed := f.locateValue(i, attenuationsDB); isImposed && attenuationDB <= weakBandDB {
				signalPower += square(float64(expected))
				errorPower += square(float64(expected - actual.values[f.name][i]))
			}
		}
		if signalPower > 0 {
			ratio := min(signalPower/errorPower, maxPowerRatio)
			agreements = append(agreements, Agreement{f.name, 10 * math.Log10(ratio)})
		}
	}
	return agreements
}

func square(x float64) float64 { return x * x }
