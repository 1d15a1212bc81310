package features

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"math"
	"slices"
	"sync"

	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/internal/augment"
	"github.com/earshot-audio/earshot/internal/num/kernel"
	"github.com/earshot-audio/earshot/internal/parallel"
	"github.com/earshot-audio/earshot/warning"
)

// A Family is a named range of a vector's columns.
type Family struct {
	Name  string `json:"name"`
	Group string `json:"group,omitzero"` // shared by related families, such as "modulated"
	Shape []int  `json:"shape"`          // the last index varies fastest
	// Weight is its relative weight in the distance between two sounds.
	Weight float64 `json:"weight,omitzero"`
	// Unit is that of a quantity x, and Scaling the function of x that a value is.
	Unit    string `json:"unit"`
	Scaling string `json:"scaling"`
	// Axes are set by [Extractor.Families].
	Axes []Axis `json:"axes,omitzero"`

	dimensions         []axisFunc
	measure            func(w *workspace, dst []float32)
	measureSpectrogram func(s *SpectrogramExtractor, dst []float32) // set if it needs only the mel spectrogram
}

// Size is the family's number of columns.
func (f Family) Size() int {
	size := 1
	for _, n := range f.Shape {
		size *= n
	}
	return size
}

// An Extractor measures sounds. It is immutable and safe for concurrent use.
type Extractor struct {
	settings Settings
	preset   *preset
	families []Family
	size     int

	workspaces, buffers sync.Pool
}

// New returns an extractor, or an error if the settings are invalid.
func New(settings Settings) (*Extractor, error) {
	settings, err := settings.resolve()
	if err != nil {
		return nil, err
	}
	e := &Extractor{settings: settings, preset: presets[settings.Preset]}
	for _, f := range e.preset.families {
		if slices.Contains(settings.Families, f.Name) {
			e.families = append(e.families, f)
			e.size += f.Size()
		}
	}
	e.workspaces.New = func() any { return newWorkspace(settings, e.preset) }
	e.buffers.New = func() any { return new([]float32) }
	return e, nil
}

// Settings returns the settings with every field filled in.
func (e *Extractor) Settings() Settings {
	s := e.settings
	s.Families = slices.Clone(s.Families)
	return s
}

// Families lists the parts of a vector, in order.
func (e *Extractor) Families() []Family {
	families := slices.Clone(e.families)
	for i, f := range families {
		families[i].Axes = f.listAxes(e.settings)
	}
	return families
}

// ColumnWeights divides each family's Weight among its columns, for a learner.
func ColumnWeights(families []Family) (weights []float64) {
	for _, f := range families {
		weights = append(weights, slices.Repeat([]float64{f.Weight / float64(f.Size())}, f.Size())...)
	}
	return weights
}

// Size is the length of a vector.
func (e *Extractor) Size() int { return e.size }

// AudioOptions are those that a stream must be opened with to be measured.
func (e *Extractor) AudioOptions() audio.Options {
	return audio.Options{Rate: e.settings.Rate, Channel: e.settings.Channel, KeepZeros: true}
}

// ValidateSource returns an error unless source is at the settings' rate.
func (e *Extractor) ValidateSource(source Source) error {
	if source.Rate() != e.settings.Rate {
		return fmt.Errorf("stream rate is %d Hz, expected %d Hz", source.Rate(), e.settings.Rate)
	}
	return nil
}

// Warnings returns those of a stream that has been read to its end, and one if the
// recording's own rate is too low for the band.
func (e *Extractor) Warnings(stream *audio.Stream) []warning.Warning {
	const minCoverage = 0.85 // of the band's upper edge
	warnings, rate := stream.Warnings(), stream.Info().Rate
	if nyquist := float64(rate) / 2; nyquist < minCoverage*e.settings.High {
		warnings = append(warnings, warning.New(warning.LowSampleRate,
			"sample rate %d Hz has no content above %g Hz, but the band ends at %g Hz", rate, nyquist, e.settings.High))
	}
	return warnings
}

// Measure writes the vector of one window's samples, which are finite and at the
// settings' rate, to dst. It panics unless len(dst) is [Extractor.Size], and
// allocates only until its buffers have grown.
func (e *Extractor) Measure(dst, samples []float32) {
	assertLength(dst, e.size)
	w := e.workspaces.Get().(*workspace)
	defer e.workspaces.Put(w)
	e.measureWith(dst, samples, w)
}

func (e *Extractor) measureWith(dst, samples []float32, w *workspace) {
	w.setWindow(samples)
	for _, f := range e.families {
		f.measure(w, dst[:f.Size()])
		dst = dst[f.Size():]
	}
}

func assertLength(dst []float32, expected int) {
	if len(dst) != expected {
		panic(fmt.Sprintf("features: len(dst) is %d, expected %d", len(dst), expected))
	}
}

// Each is [Extractor.MeasureWindows] for the [Extractor.Windows] of a stream.
func (e *Extractor) Each(ctx context.Context, stream Source, use func(w Window, vector []float32) error) error {
	if s, ok := stream.(*audio.Stream); ok && s.Info().Frames >= 0 && s.Info().Seconds() <= e.settings.Window {
		return e.measureSerially(ctx, stream, use) // starting workers would take 4% of a clip's time
	}
	return e.MeasureWindows(ctx, e.Windows(stream), use)
}

// MeasureWindows measures windows on all cores and passes them to use, in order. Memory does not
// grow with their number. A window's samples are valid until use returns. Its vector may be
// retained, and is nil if the window is silent.
func (e *Extractor) MeasureWindows(
	ctx context.Context, windows iter.Seq2[Window, error], use func(w Window, vector []float32) error,
) error {
	type job struct {
		Window
		buffer *[]float32
		vector []float32
	}
	var readErr error
	jobs := func(yield func(job) bool) {
		for w, err := range windows {
			if err != nil {
				readErr = err
				return
			}
			buffer := e.buffers.Get().(*[]float32)
			copy(kernel.Resize(buffer, len(w.Samples)), w.Samples)
			w.Samples = *buffer
			if !yield(job{Window: w, buffer: buffer}) {
				return
			}
		}
	}
	measure := func(j job) job {
		if !j.IsSilent {
			j.vector = make([]float32, e.size)
			e.Measure(j.vector, j.Samples)
		}
		return j
	}
	err := parallel.Ordered(ctx, jobs, measure, func(j job) error {
		defer e.buffers.Put(j.buffer)
		return use(j.Window, j.vector)
	})
	return cmp.Or(err, readErr)
}

func (e *Extractor) measureSerially(ctx context.Context, stream Source, use func(Window, []float32) error) error {
	for w, err := range e.Windows(stream) {
		if err := cmp.Or(context.Cause(ctx), err); err != nil {
			return err
		}
		vector := make([]float32, e.size)
		e.Measure(vector, w.Samples)
		if err := use(w, vector); err != nil {
			return err
		}
	}
	return nil
}

// MeasureVariant is [Extractor.Measure] for a random variant of the samples: cropped,
// at another speed, reverberant, noisy or equalised. The seed determines it.
func (e *Extractor) MeasureVariant(dst, samples []float32, seed uint64) {
	measure := func(variant []float32) { e.Measure(dst, variant) }
	augment.PerturbWaveform(samples, e.settings.Spectrogram(), seed, measure)
}

// noiseColors run from blue to brown. Each falls by slopeDB per octave above a corner
// frequency, which is a multiple of the band's lower edge.
var noiseColors = [...]struct{ slopeDB, corner float64 }{
	{-3, 1}, {0, 1}, {1.5, 1}, {3, 1}, {3, 0.1}, {4.5, 1}, {6, 1}, {6, 0.1}, {6, 5},
}

// MeasureNoise returns the vectors of windows of Gaussian noise of several colours,
// which a learner can use as negative examples.
func (e *Extractor) MeasureNoise() [][]float32 {
	const windowsPerColor, amplitudeDoublingDB = 3, 6
	vectors, rate := make([][]float32, windowsPerColor*len(noiseColors)), float64(e.settings.Rate)
	parallel.For(len(vectors), func(i int) {
		color, random := noiseColors[i/windowsPerColor], augment.NewRandom(uint64(i), 0)
		noise := augment.ColoredNoise(random, int(e.settings.Window*rate), rate, func(hz float64) float64 {
			return math.Pow(max(hz, color.corner*e.settings.Low)/e.settings.High, -color.slopeDB/amplitudeDoublingDB)
		})
		vectors[i] = make([]float32, e.size)
		e.Measure(vectors[i], noise)
	})
	return vectors
}
