package features

import (
	"math"
	"slices"
	"testing"

	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot/internal/testkit"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestEveryDimensionHasAnAxisOfItsLength(t *testing.T) {
	for _, preset := range Presets() {
		for _, f := range must(New(Settings{Preset: preset})).Families() {
			hasAxis := make([]bool, len(f.Shape))
			for _, axis := range f.Axes {
				hasAxis[axis.Dimension] = true
				if length := len(axis.Values); length != f.Shape[axis.Dimension] {
					t.Errorf("%s %s: %s has %d coordinates, for the shape %v", preset, f.Name, axis.Name, length,
						f.Shape)
				}
			}
			if slices.Contains(hasAxis, false) || f.Unit == "" || f.Scaling == "" {
				t.Errorf("%s %s: the unit is %q, the scaling %q and the axes %v", preset, f.Name, f.Unit, f.Scaling,
					hasAxis)
			}
		}
	}
}

// locatePeak returns the coordinates of a family's highest value among those that accept takes.
func locatePeak(s Settings, family string, sound []float32, accept func(map[string]float64) bool) map[string]float64 {
	s.Families = []string{family}
	e := must(New(s))
	f, values := e.Families()[0], make([]float32, e.Size())
	e.Measure(values, sound)
	for {
		peak, coordinates := f32.MaxIdx(values), map[string]float64{}
		for _, axis := range f.Axes {
			coordinates[axis.Name] = axis.Values[axis.Index(f, peak)]
		}
		if accept(coordinates) {
			return coordinates
		}
		values[peak] = float32(math.Inf(-1))
	}
}

func TestAxesAreInTheRecordingsUnits(t *testing.T) {
	assertNear := func(name string, actual, expected float64) {
		if !(math.Abs(math.Log(actual/expected)) < 0.25) {
			t.Errorf("%s peaks at %g, expected %g", name, actual, expected)
		}
	}
	for _, rate := range []int{16000, 256000} { // the latter is slowed down for analysis
		scale, s := float64(rate)/16000, Settings{Rate: rate}
		carrierHz, modulationHz := 2000*scale, 12*scale
		sound := testkit.Tone(rate, 4/scale, carrierHz)
		for i := range sound {
			sound[i] *= float32(1 + 0.8*math.Sin(2*math.Pi*modulationHz*float64(i)/float64(rate)))
		}
		band := locatePeak(s, "band_var", sound, func(map[string]float64) bool { return true })["band_hz"]
		assertNear("band_var", band, carrierHz)
		isInBand := func(c map[string]float64) bool { return c["band_hz"] == band }
		assertNear("mod_power", locatePeak(s, "mod_power", sound, isInBand)["modulation_hz"], modulationHz)
		if rate == 16000 {
			ripple := locatePeak(s, "ripple", sound, func(c map[string]float64) bool { return c["rate_hz"] > 0 })
			assertNear("ripple's rate", ripple["rate_hz"], modulationHz)
			assertNear("ripple's region", ripple["region_hz"], carrierHz)
			s.Preset = McDermott
			isLongLag := func(c map[string]float64) bool {
				return math.Abs(c["band_hz"]/carrierHz-1) < 0.1 && c["lag_s"] > 0.05 && c["lag_s"] < 0.15
			}
			assertNear("env_autocorr", locatePeak(s, "env_autocorr", sound, isLongLag)["lag_s"], 1/modulationHz)
		}
	}
}

func TestRisingSweepsHaveNegativeRates(t *testing.T) {
	const rate, startHz, sweepHz, sweepSeconds = 16000, 1000, 4000, 0.25
	sound := make([]float32, 4*rate)
	for i := range sound {
		seconds := math.Mod(float64(i)/rate, sweepSeconds)
		sound[i] = float32(math.Sin(2 * math.Pi * seconds * (startHz + sweepHz*seconds/sweepSeconds/2)))
	}
	isDirectional := func(c map[string]float64) bool { return c["rate_hz"] != 0 && c["scale_cycles_per_band"] > 0 }
	if peak := locatePeak(Settings{}, "ripple", sound, isDirectional); peak["rate_hz"] > 0 {
		t.Errorf("the peak is at %v", peak)
	}
}
