package earshot

import (
	"cmp"
	"context"
	"slices"

	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/events"
	"github.com/earshot-audio/earshot/warning"
)

// The labels of a rejected sound.
const (
	Unknown = "unknown" // it is like none of the classes
	Silence = "silence" // it never deviates from a constant by more than −82 dBFS
)

// MinFamiliarity is the [Result.Familiarity] below which a sound is [Unknown].
const MinFamiliarity = 0.05

// A Result is the classification of a recording.
type Result struct {
	// Label is the most probable class or, if Rejected, [Unknown] or [Silence].
	Label    string `json:"label"`
	Rejected bool   `json:"rejected"`
	// Top lists every class, the most probable first. It is empty for silence.
	Top []ClassProbability `json:"top"`
	// Familiarity estimates the fraction of recordings of the model's classes that
	// fit them worse than this one does. It is 1 for a learner that cannot tell.
	Familiarity float64           `json:"familiarity"`
	Warnings    []warning.Warning `json:"warnings,omitzero"`
	// Diagnosis is nil unless the model is from [TrainNormal].
	*events.Diagnosis
}

// A ClassProbability is a class and its probability, given that the sound is of some class.
type ClassProbability struct {
	Label       string  `json:"label"`
	Probability float64 `json:"probability"`
}

// A FileResult is a result as the commands and the API report it.
type FileResult struct {
	File string `json:"file"`
	Result
}

// ForFile names the result's recording, and keeps the top n ≥ 0 classes.
func (r Result) ForFile(file string, n int) FileResult {
	r.Top = r.Top[:min(n, len(r.Top))]
	return FileResult{file, r}
}

// ClassifyFile classifies the recording in a file, or in standard input for "-".
func (m *Model) ClassifyFile(ctx context.Context, path string) (Result, error) {
	stream, err := audio.Open(ctx, path, m.extractor.AudioOptions())
	if err != nil {
		return Result{}, err
	}
	defer stream.Close()
	return m.ClassifyStream(ctx, stream)
}

// Classify classifies mono samples at any rate.
func (m *Model) Classify(ctx context.Context, samples []float32, rate int) (Result, error) {
	options := m.extractor.AudioOptions()
	options.Channel = 0
	stream, err := audio.FromSamples(samples, rate, options)
	if err != nil {
		return Result{}, err
	}
	defer stream.Close()
	return m.ClassifyStream(ctx, stream)
}

// ClassifyStream classifies the rest of a stream that was opened with the audio options
// of the model's [Model.Extractor]. It averages the windows, weighted by their amplitude.
func (m *Model) ClassifyStream(ctx context.Context, stream *audio.Stream) (Result, error) {
	result, err := m.kind.classify(ctx, m, stream)
	if err != nil {
		return Result{}, err
	}
	result.Warnings = m.extractor.Warnings(stream)
	return result, nil
}

func (m *Model) newResult(p Prediction) Result {
	r := Result{Label: Silence, Rejected: true, Top: []ClassProbability{}, Familiarity: p.Familiarity}
	if p.Silent {
		return r
	}
	for class, probability := range p.Probabilities {
		r.Top = append(r.Top, ClassProbability{m.data.Classes[class], probability})
	}
	slices.SortStableFunc(r.Top, func(a, b ClassProbability) int { return cmp.Compare(b.Probability, a.Probability) })
	r.Label = Unknown
	if p.Familiarity >= MinFamiliarity {
		r.Label, r.Rejected = r.Top[0].Label, false
	}
	return m.kind.filterResult(r)
}
