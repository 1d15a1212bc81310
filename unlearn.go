package earshot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/dataset"
	"github.com/earshot-audio/earshot/internal/parallel"
	"github.com/earshot-audio/earshot/learn"
)

// ItemAudioOptions returns the options that read an item for this model. For a
// detector they include the context that it needs before and after.
func (m *Model) ItemAudioOptions(item dataset.Item) audio.Options {
	o, scale := m.extractor.AudioOptions(), m.data.Features.TimeScale()
	before, after := m.kind.contextSeconds()
	o.Start = max(0, item.Start-before/scale)
	if item.End > 0 {
		o.End = item.End + after/scale
	}
	return o
}

// Unlearn returns a model that has learned that each item is not of its label. No other
// class's scores change, for any sound. It skips labels that the model lacks, and needs
// a [learn.Unlearner], which the default learner fits.
func (m *Model) Unlearn(ctx context.Context, items []dataset.Item, o ReadOptions) (*Model, error) {
	data, callClasses := m.data, m.Describe().CallClasses
	if slices.ContainsFunc(items, func(item dataset.Item) bool { return slices.Contains(callClasses, item.Label) }) {
		return nil, errors.New("calls cannot be unlearned; train again with those items as background")
	}
	if m.detector == nil {
		return m, nil
	}
	classifiers := m.kind.classifiers(&data)
	unlearners := make([]learn.Unlearner, len(classifiers))
	for i, c := range classifiers {
		u, ok := c.Classifier.(learn.Unlearner)
		if !ok {
			return nil, fmt.Errorf("a model of the learner %s cannot unlearn", c.Kind())
		}
		unlearners[i] = u
	}
	type result struct {
		inputs [][][]float32 // by classifier
		err    error
	}
	isUnseen := func(item dataset.Item) bool { return !slices.Contains(data.Classes, item.Label) }
	items = slices.DeleteFunc(slices.Clone(items), isUnseen)
	counterexamples, done := make([][]learn.Counterexample, len(classifiers)), 0
	err := parallel.Ordered(ctx, slices.Values(items), func(item dataset.Item) result {
		inputs, err := m.measureItemStart(ctx, item)
		return result{inputs, err}
	}, func(r result) error {
		item := items[done]
		done++
		o.progress("unlearning", done, len(items))
		if r.err != nil {
			return o.report(ctx, item.Path, nil, r.err)
		}
		class := slices.Index(data.Classes, item.Label)
		for i, rows := range r.inputs {
			for _, row := range rows {
				counterexamples[i] = append(counterexamples[i], learn.Counterexample{Row: row, Class: class})
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	for i, u := range unlearners {
		classifiers[i].Classifier = u.Unlearn(counterexamples[i])
	}
	return newModel(data, m.extractor)
}

// measureItemStart returns each classifier's inputs for the first minute of an item.
func (m *Model) measureItemStart(ctx context.Context, item dataset.Item) ([][][]float32, error) {
	const maxSeconds = 60
	item.End = min(cmp.Or(item.End, math.Inf(1)), item.Start+maxSeconds/m.data.Features.TimeScale())
	o := m.ItemAudioOptions(item)
	stream, err := audio.Open(ctx, item.Path, o)
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	return m.kind.measureInputs(ctx, m, stream, item.Start-o.Start, item.End-o.Start)
}
