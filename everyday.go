package earshot

import (
	"context"
	"slices"

	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/dataset"
	"github.com/earshot-audio/earshot/features"
	"github.com/earshot-audio/earshot/internal/everyday"
	"github.com/earshot-audio/earshot/internal/parallel"
	"github.com/earshot-audio/earshot/internal/sampling"
)

// selectEveryday returns the everyday sounds that a detector of a dataset's classes is to
// ignore. It compares them with the first window of a sample of each class's items.
func selectEveryday(ctx context.Context, d *dataset.Dataset, e *features.Extractor) *everyday.Set {
	const itemsPerClass = 12
	var sample []dataset.Item
	for _, class := range d.Classes() {
		if !dataset.IsBackground(class) {
			isOther := func(item dataset.Item) bool { return item.Label != class }
			items := slices.DeleteFunc(slices.Clone(d.Items), isOther)
			sample = append(sample, sampling.Evenly(items, itemsPerClass)...)
		}
	}
	vectors := make([][]float32, len(sample))
	parallel.For(len(sample), func(i int) { vectors[i] = measureFirstWindow(ctx, sample[i], e) })
	byClass := map[string][][]float32{}
	for i, item := range sample {
		if vectors[i] != nil {
			byClass[item.Label] = append(byClass[item.Label], vectors[i])
		}
	}
	return everyday.NewSet(e.Settings()).Without(byClass)
}

// measureFirstWindow returns nil for an item that is silent or unreadable, which training reports.
func measureFirstWindow(ctx context.Context, item dataset.Item, e *features.Extractor) []float32 {
	options := e.AudioOptions()
	options.Start, options.End = item.Start, item.End
	stream, err := audio.Open(ctx, item.Path, options)
	if err != nil {
		return nil
	}
	defer stream.Close()
	for w, err := range e.Windows(stream) {
		if err == nil {
			vector := make([]float32, e.Size())
			e.Measure(vector, w.Samples)
			return vector
		}
	}
	return nil
}
