package features

import (
	"fmt"
	"math"
	"slices"

	"github.com/earshot-audio/earshot/auditory"
)

// An Axis gives a coordinate of each index along one of a family's dimensions. A dimension
// that enumerates pairs or ranges has two axes. Frequencies and times are those of the recording.
type Axis struct {
	Name      string    `json:"name"`      // it ends in the unit, such as _hz or _s
	Dimension int       `json:"dimension"` // an index in [Family.Shape]
	Values    []float64 `json:"values"`
	Labels    []string  `json:"labels,omitzero"` // if there are any, Values are indexes in them
}

// Index returns the index along the axis of one of a family's values.
func (a Axis) Index(f Family, value int) int {
	return value / Family{Shape: f.Shape[a.Dimension+1:]}.Size() % f.Shape[a.Dimension]
}

// An axisFunc returns the axes of one dimension, for some settings.
type axisFunc func(Settings) []Axis

// withAxes returns f with a unit, and an axisFunc for each dimension.
func (f Family) withAxes(unit string, dimensions ...axisFunc) Family {
	f.Unit, f.dimensions = unit, dimensions
	return f
}

// withScaling returns f with a description of the function that it applies to each value x.
func (f Family) withScaling(format string, args ...any) Family {
	f.Scaling = fmt.Sprintf(format, args...)
	return f
}

func (f Family) listAxes(s Settings) (axes []Axis) {
	for dimension, list := range f.dimensions {
		for _, axis := range list(s) {
			axis.Dimension = dimension
			axes = append(axes, axis)
		}
	}
	return axes
}

// newAxis multiplies values by a factor, and rounds them to six digits.
func newAxis[T int | float64](name string, values []T, factor float64) Axis {
	axis := Axis{Name: name}
	for _, value := range values {
		x := float64(value) * factor
		if x != 0 {
			scale := math.Pow10(5 - int(math.Floor(math.Log10(math.Abs(x)))))
			x = math.Round(x*scale) / scale
		}
		axis.Values = append(axis.Values, x)
	}
	return axis
}

// frequencyAxis takes frequencies after [Settings.TimeScale] is applied.
func frequencyAxis(name string, hz []float64) axisFunc {
	return func(s Settings) []Axis { return []Axis{newAxis(name, hz, s.TimeScale())} }
}

// lagAxis takes lags in samples at a rate.
func lagAxis(lags []int, rate float64) axisFunc {
	return func(s Settings) []Axis { return []Axis{newAxis("lag_s", lags, 1/rate/s.TimeScale())} }
}

func fixedAxes(axes ...Axis) axisFunc { return func(Settings) []Axis { return axes } }

func countingAxis(name string, first, count int) axisFunc {
	return fixedAxes(Axis{Name: name, Values: listIntegers(first, count)})
}

func listIntegers(first, count int) (values []float64) {
	for i := range count {
		values = append(values, float64(first+i))
	}
	return values
}

func labelAxis(name string, labels ...string) axisFunc {
	return fixedAxes(Axis{Name: name, Values: listIntegers(0, len(labels)), Labels: labels})
}

// newBandAxis returns the centres of the cochlear bands.
func newBandAxis(name string, s Settings) Axis {
	centres := auditory.Centres(s.Low/s.TimeScale(), s.High/s.TimeScale())
	return newAxis(name, centres[:], s.TimeScale())
}

func bandAxis(s Settings) []Axis      { return []Axis{newBandAxis("band_hz", s)} }
func otherBandAxis(s Settings) []Axis { return []Axis{newBandAxis("other_band_hz", s)} }

// listBandPairs returns the indexes in a bands × bands matrix of the diagonals at some offsets.
func listBandPairs(offsets ...int) (indexes []int) {
	for _, offset := range offsets {
		for band := range bands - offset {
			indexes = append(indexes, band*bands+band+offset)
		}
	}
	return indexes
}

func bandPairAxes(pairs []int) axisFunc {
	return func(s Settings) []Axis {
		centres, axes := newBandAxis("", s).Values, []Axis{{Name: "band_hz"}, {Name: "other_band_hz"}}
		for _, pair := range pairs {
			axes[0].Values = append(axes[0].Values, centres[pair/bands])
			axes[1].Values = append(axes[1].Values, centres[pair%bands])
		}
		return axes
	}
}

// octaveAxis has the octave modulation bands but the lowest.
var octaveAxis = frequencyAxis("modulation_hz",
	listOctaves(math.Ldexp(auditory.EnvelopeRate/2, 1-auditory.Octaves), auditory.Octaves-1))

// cochlearRegionAxis has the centres of equal ranges of the cochlear bands.
func cochlearRegionAxis(count int) axisFunc {
	return func(s Settings) []Axis {
		var centres []float64
		for region := range slices.Chunk(newBandAxis("", s).Values, bands/count) {
			centres = append(centres, (region[len(region)/2-1]+region[len(region)/2])/2)
		}
		return []Axis{newAxis("region_hz", centres, 1)}
	}
}

// melRegionAxis has the centres of equal ranges of a mel spectrogram's bands.
func melRegionAxis(bandCount, count int) axisFunc {
	return func(s Settings) []Axis {
		mel, centres := s.Spectrogram(), make([]float64, count)
		mel.Bands = bandCount
		for i := range centres {
			centres[i] = mel.Centre((float64(i)+0.5)*float64(bandCount/count) - 0.5)
		}
		return []Axis{newAxis("region_hz", centres, s.TimeScale())}
	}
}

// listRippleAxes follows [auditory.RippleSettings.Shape]. A rising ripple has a negative rate, and a low-pass 0.
func listRippleAxes(r auditory.RippleSettings, frameRate float64, regions axisFunc) []axisFunc {
	rates := []float64{0}
	for _, rate := range r.Rates {
		rates = slices.Concat([]float64{-rate * frameRate}, rates, []float64{rate * frameRate})
	}
	scales := newAxis("scale_cycles_per_band", append([]float64{0}, r.Scales...), 1)
	return []axisFunc{frequencyAxis("rate_hz", rates), fixedAxes(scales), regions}
}

func lagRangeAxes(s Settings) []Axis {
	seconds := 1.0 / frameRate / s.TimeScale()
	return []Axis{newAxis("min_lag_s", lagEdges[:lagRangeCount], seconds), newAxis("max_lag_s", lagEdges[1:], seconds)}
}

// descriptorPairAxes enumerates a lower triangle, whose rows end a number of columns before the diagonal.
func descriptorPairAxes(offset int) axisFunc {
	return func(Settings) []Axis {
		var names []string
		for _, d := range append([]difference{{name: "loudness", regionCount: regionCount}}, differences[:]...) {
			for region := range d.regionCount {
				names = append(names, fmt.Sprintf("%s %d/%d", d.name, region+1, d.regionCount))
			}
		}
		axes := []Axis{{Name: "descriptor", Labels: names}, {Name: "other_descriptor", Labels: names}}
		for row := range names {
			for column := range row + 1 - offset {
				axes[0].Values = append(axes[0].Values, float64(row))
				axes[1].Values = append(axes[1].Values, float64(column))
			}
		}
		return axes
	}
}
