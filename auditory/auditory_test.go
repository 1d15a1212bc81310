package auditory

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot/internal/testkit"
)

func analyzeTexture(sound []float32, approximate bool) *Texture {
	t := NewTexture(TextureSettings{
		Rate: 16000, Low: LowestHz, High: 8000, ModulationBands: 20, Approximate: approximate, Floor: 1e-8,
	})
	t.Analyze(sound)
	return t
}

func assertNear(t *testing.T, name string, actual float32, expected, tolerance float64) {
	t.Helper()
	if !(math.Abs(float64(actual)-expected) <= tolerance) {
		t.Errorf("%s is %.4g; expected %.4g ± %.2g", name, actual, expected, tolerance)
	}
}

func TestCochlearFiltersConservePower(t *testing.T) {
	const n = 3000
	power := make([]float32, n/2+1)
	for _, f := range CochlearFilters(n, 16000, LowestHz, 8000) {
		for i, gain := range f.Gains {
			power[f.FirstBin+i] += gain * gain
		}
	}
	for _, p := range power {
		assertNear(t, "power gain", p, 1, 1e-5)
	}
}

func TestGaussianNoiseMatchesClosedForms(t *testing.T) {
	for _, approximate := range []bool{false, true} {
		texture := analyzeTexture(testkit.Noise(16000, 10, 1), approximate)
		var variance, kurtosis, correlation [Bands]float32
		texture.BandVariance(variance[:])
		texture.BandKurtosis(kurtosis[:])
		texture.BandCorrelation(correlation[:])
		var total float32
		for band := range Bands {
			total += variance[band]
			if band > 8 && band < Bands-2 {
				assertNear(t, "kurtosis", kurtosis[band], 3, 0.15)
				assertNear(t, "correlation with the next band", correlation[band], 1/math.Pi, 0.03)
			}
		}
		assertNear(t, "total variance", total, TargetRMS*TargetRMS, 1e-7)
	}
}

func TestModulationPowerPeaksAtModulationFrequency(t *testing.T) {
	const band, modulationBand = 16, 9
	hz, sound := ModulationCentres(20)[modulationBand], testkit.Tone(16000, 4, Centres(LowestHz, 8000)[band])
	for i := range sound {
		sound[i] *= float32(1 + 0.3*math.Sin(2*math.Pi*hz*float64(i)/16000))
	}
	for _, approximate := range []bool{false, true} {
		power := make([]float32, Bands*20)
		analyzeTexture(sound, approximate).ModulationPower(power)
		for k, p := range power[band*20:][:20] {
			if k != modulationBand && p > power[band*20+modulationBand]/2 {
				t.Errorf("approximate %v: modulation band %d has power %.2f", approximate, k, p)
			}
		}
	}
}

func TestMelPreservesNoisePowerAndLocalizesTone(t *testing.T) {
	settings := MelSettings{Rate: 16000, Low: 30, High: 7600, Bands: 40, Frame: 630, Hop: 160}
	mel, noise := NewMel(settings), testkit.Noise(16000, 20, 1)
	power := make([]float32, mel.FrameCount(len(noise))*settings.Bands)
	mel.Power(power, noise)
	for band := range settings.Bands {
		var sum float32
		for i := band; i < len(power); i += settings.Bands {
			sum += power[i]
		}
		assertNear(t, "power", sum/float32(mel.FrameCount(len(noise))), 0.01, 0.001)
	}

	// The tone starts in the second half of a block, and ends in a partial block.
	sound := slices.Concat(make([]float32, 12*160), testkit.Tone(16000, 0.1, settings.Centre(25)))
	mel.Power(power, sound)
	for frame := range mel.FrameCount(len(sound)) {
		row := power[frame*settings.Bands:][:settings.Bands]
		if frame < 8 && f32.Max(row) > 1e-9 || frame >= 12 && f32.MaxIdx(row) != 25 {
			t.Errorf("frame %d peaks at %g in band %d", frame, f32.Max(row), f32.MaxIdx(row))
		}
	}
}

func TestRippleIsSelectiveForRateScaleAndDirection(t *testing.T) {
	settings := RippleSettings{
		Bands: 96, Regions: 8, Density: 1, Scales: []float64{0.05, 0.1, 0.2}, Rates: []float64{0.03, 0.06, 0.12},
	}
	ripple, shape := NewRipple(settings), settings.Shape()
	for _, direction := range []int{-1, 1} {
		spectrogram := make([]float32, 500*96)
		for i := range spectrogram {
			spectrogram[i] = float32(7 + 2*math.Cos(2*math.Pi*(0.1*float64(i%96)+0.06*float64(direction*(i/96)))))
		}
		ripple.Analyze(spectrogram)
		for channel := range shape[0] * shape[1] {
			expected := 0.0
			if channel == (3+2*direction)*shape[1]+2 {
				expected = 1 // one of the cosine's two complex exponentials
			}
			assertNear(t, "mean", ripple.Mean[channel*8+4], expected, 0.08)
			assertNear(t, "RMS", ripple.RMS[channel*8+4], expected, 0.15) // reflected padding reverses direction
		}
	}
}

const gradientRate, gradientModulationBands = 8000, 20

var differentiableStatistics = map[string]struct {
	statistic Statistic
	size      int
}{
	"BandVariance":            {BandVariance, Bands},
	"BandKurtosis":            {BandKurtosis, Bands},
	"EnvelopeMean":            {EnvelopeMean, Bands},
	"EnvelopeVariation":       {EnvelopeCV, Bands},
	"EnvelopeSkew":            {EnvelopeSkew, Bands},
	"EnvelopeKurtosis":        {EnvelopeKurtosis, Bands},
	"EnvelopeCorrelation":     {EnvelopeCorrelation, Bands * Bands},
	"EnvelopeAutocorrelation": {EnvelopeAutocorrelation, Bands * len(EnvelopeLags)},
	"ModulationPower":         {ModulationPower, Bands * gradientModulationBands},
	"ModulationC1":            {ModulationC1, Bands * Bands * (Octaves - 1)},
	"ModulationC2":            {ModulationC2, Bands * (Octaves - 1) * 2},
}

func newNoiseWithClicks() []float32 {
	return testkit.Mix(testkit.Gain(testkit.Noise(gradientRate, 1, 1), 0.2), testkit.Clicks(gradientRate, 1, 7, 2))
}

func TestGradientValuesEqualTextureValues(t *testing.T) {
	sound, g := newNoiseWithClicks(), NewGradient(gradientRate, gradientModulationBands)
	texture := NewTexture(g.shared.settings)
	texture.Analyze(sound)
	for name, d := range differentiableStatistics {
		terms, expected := []Term{{Statistic: d.statistic, Values: make([]float32, d.size)}}, make([]float32, d.size)
		g.Measure(terms, sound, true) // must not affect the next call
		g.Measure(terms, sound, false)
		d.statistic.measure(texture, expected)
		if !slices.Equal(terms[0].Values, expected) {
			t.Errorf("%s differs between Gradient and Texture", name)
		}
	}
}

// Each loss is a random linear combination of a statistic's values. A step along the
// gradient tests its norm, and a step along the gradient plus noise tests its direction.
func TestGradientsMatchFiniteDifferences(t *testing.T) {
	sound, g := newNoiseWithClicks(), NewGradient(gradientRate, gradientModulationBands)
	for name, d := range differentiableStatistics {
		for _, loop := range []bool{false, true} {
			random := rand.New(rand.NewPCG(1, 2))
			term := Term{d.statistic, make([]float32, d.size), make([]float32, d.size)}
			for i := range term.Gradients {
				term.Gradients[i] = float32(random.NormFloat64())
			}
			gradient, direction := make([]float32, len(sound)), make([]float32, len(sound))
			g.Measure([]Term{term}, sound, loop)
			g.Gradients(gradient, []Term{term})
			measureAt := func(step float32) []float32 {
				perturbed := slices.Clone(sound)
				f32.AddScaled(perturbed, step, direction)
				g.Measure([]Term{term}, perturbed, loop)
				return slices.Clone(term.Values)
			}
			for _, noise := range []float32{0, 1, 3} {
				for i, derivative := range gradient {
					direction[i] = derivative * (1 + noise*float32(random.NormFloat64()))
				}
				f32.Normalize(direction, direction)
				const step = 4e-5
				change := measureAt(step)
				f32.Sub(change, change, measureAt(-step))
				actual := f32.DotProduct(gradient, direction)
				expected := f32.DotProduct(change, term.Gradients) / (2 * step)
				// So small a step leaves up to 2% of rounding error in plain Go's float32 sums.
				if !(math.Abs(float64(actual/expected-1)) < 0.03) {
					t.Errorf("%s, loop %v, noise %g: derivative %g, expected %g", name, loop, noise, actual, expected)
				}
			}
		}
	}
}
