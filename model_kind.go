package earshot

import (
	"context"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/dataset"
	"github.com/earshot-audio/earshot/events"
	"github.com/earshot-audio/earshot/features"
	"github.com/earshot-audio/earshot/internal/silence"
	"github.com/earshot-audio/earshot/learn"
)

// A modelKind is the behaviour in which classifiers, sketch classifiers and detectors differ.
type modelKind interface {
	// encode maps a feature vector to the classifier's input.
	encode(vector []float32) []float32
	// classify implements [Model.ClassifyStream], but for the warnings.
	classify(ctx context.Context, m *Model, stream *audio.Stream) (Result, error)
	// filterResult removes what a result must not report.
	filterResult(Result) Result
	// trainingFeatures returns the [Options.Features] that gave the model.
	trainingFeatures(*Model) features.Settings
	// contextSeconds is the audio that it needs before and after an item, at a time scale of 1.
	contextSeconds() (before, after float64)
	// classifiers returns those that score sounds. They may be replaced without changing the model.
	classifiers(copied *modelData) []*learn.Stored
	// measureInputs returns the inputs of each of those from start to end of a stream, in seconds.
	measureInputs(ctx context.Context, m *Model, stream *audio.Stream, start, end float64) ([][][]float32, error)
}

// classifierKind classifies feature vectors.
type classifierKind struct{}

func (classifierKind) encode(vector []float32) []float32           { return vector }
func (classifierKind) filterResult(r Result) Result                { return r }
func (classifierKind) trainingFeatures(m *Model) features.Settings { return m.extractor.Settings() }
func (classifierKind) contextSeconds() (before, after float64)     { return 0, 0 }
func (classifierKind) classifiers(d *modelData) []*learn.Stored {
	return []*learn.Stored{&d.Classifier}
}

func (classifierKind) classify(ctx context.Context, m *Model, stream *audio.Stream) (Result, error) {
	p := m.newPooler()
	err := m.extractor.Each(ctx, stream, func(w features.Window, vector []float32) error {
		p.add(m.kind.encode(vector), w.Weight())
		return nil
	})
	return m.newResult(p.mean()), err
}

func (classifierKind) measureInputs(
	ctx context.Context, m *Model, stream *audio.Stream, _, _ float64,
) ([][][]float32, error) {
	var rows [][]float32
	err := m.extractor.Each(ctx, stream, func(_ features.Window, vector []float32) error {
		rows = append(rows, m.kind.encode(vector))
		return nil
	})
	return [][][]float32{rows}, err
}

// sketchKind classifies random projections of feature vectors.
type sketchKind struct {
	classifierKind
	sketcher *learn.Sketcher
}

func (k sketchKind) encode(vector []float32) []float32 { return k.sketcher.Apply(vector) }

// detectorKind has a trained detector, and classifies with that detector's long-window stage.
type detectorKind struct{ classifierKind }

func (detectorKind) filterResult(r Result) Result {
	if r.Label == dataset.Background {
		r.Label, r.Rejected = Unknown, true
	}
	r.Top = slices.DeleteFunc(r.Top, func(p ClassProbability) bool { return p.Label == dataset.Background })
	return r
}

func (detectorKind) trainingFeatures(m *Model) features.Settings {
	s := m.extractor.Settings()
	s.Families, s.Window = nil, m.detector.WindowSeconds()
	return s
}

// The audio before gives the noise floor, and that after covers the look-ahead.
func (detectorKind) contextSeconds() (before, after float64) { return 10, 2 }

func (detectorKind) classifiers(d *modelData) []*learn.Stored {
	d.Detector = new(*d.Detector)
	return []*learn.Stored{&d.Detector.Scorer, &d.Classifier}
}

func (detectorKind) measureInputs(
	ctx context.Context, m *Model, stream *audio.Stream, start, end float64,
) ([][][]float32, error) {
	foreground, long, err := m.detector.MeasureRange(ctx, stream, start, end)
	return [][][]float32{foreground, long}, err
}

// callKind detects some or all of its classes call by call.
type callKind struct{ detectorKind }

// classify gives each class its share of the detected events, weighted by their probability.
// The familiarity is the highest of those probabilities.
func (callKind) classify(ctx context.Context, m *Model, stream *audio.Stream) (Result, error) {
	p := Prediction{Probabilities: slices.Repeat([]float64{1e-9}, len(m.data.Classes)), Silent: true}
	p.Probabilities[slices.Index(m.data.Classes, dataset.Background)] = 0 // newModel has checked that there is one
	o := DetectOptions{Progress: func(_, level float64) { p.Silent = p.Silent && level <= silence.LevelDBFS }}
	err := m.Detect(ctx, stream, o, func(e events.Event) error {
		p.Probabilities[slices.Index(m.data.Classes, e.Label)] += e.Probability
		p.Familiarity = max(p.Familiarity, e.Probability)
		return nil
	})
	floats.Scale(1/floats.Sum(p.Probabilities), p.Probabilities)
	p.Silent = p.Silent && p.Familiarity == 0
	return m.newResult(p), err
}

// The band and the resolution follow from the labels, which may have changed.
func (callKind) trainingFeatures(m *Model) features.Settings {
	return features.Settings{Channel: m.data.Features.Channel}
}
