package earshot

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/earshot-audio/earshot/dataset"
	"github.com/earshot-audio/earshot/features"
	"github.com/earshot-audio/earshot/internal/cache"
	"github.com/earshot-audio/earshot/internal/everyday"
	"github.com/earshot-audio/earshot/internal/parallel"
	"github.com/earshot-audio/earshot/learn"
)

// A Corpus is a dataset's measurements, which are most of the work of training.
// Any number of models can be trained and tested on subsets of it.
type Corpus struct {
	Dataset   *dataset.Dataset // the items that could be read
	Extractor *features.Extractor
	Windows   [][]MeasuredWindow // by item; a silent one has none

	classes        []string
	labels, groups []int
	negativeRows   [][]float32
	everyday       *everyday.Set // or nil
	noEveryday     bool          // the option, which the model keeps
}

// A MeasuredWindow holds the feature vectors of a window and of its augmented variants.
type MeasuredWindow struct {
	Start, End float64 // seconds from the start of the item
	Weight     float64 // when an item's windows are pooled
	Vector     []float32
	Variants   [][]float32
}

// MaxWindows limits a corpus, which is held in memory: 19 kB a window by default.
const MaxWindows = 250_000

// Measure reads and measures a dataset, with the augmentation that the options' learner uses.
func Measure(ctx context.Context, d *dataset.Dataset, o Options) (*Corpus, error) {
	o = o.withDefaults()
	learner, isAugmented := o.Learner.(learn.AugmentedLearner)
	if isAugmented {
		if err := learner.ValidateClassCount(len(d.Classes())); err != nil {
			return nil, err
		}
	}
	headers, err := readHeaders(ctx, d.Items)
	if err != nil {
		return nil, err
	}
	extractor, err := inferExtractor(ctx, headers, o.Features)
	if err != nil {
		return nil, err
	}
	settings, windowCount := extractor.Settings(), 0.0
	for _, h := range headers {
		windowCount += max(1, math.Round(h.seconds/settings.Window))
	}
	if windowCount > MaxWindows {
		return nil, fmt.Errorf("the dataset has about %.0f windows of %g s, and the limit is %d: "+
			"choose a longer window or a part of it", windowCount, settings.Window, MaxWindows)
	}
	m := &measurer{extractor: extractor, seed: o.Seed}
	if isAugmented && settings.Preset == features.Default {
		m.variantsPerWindow = min(maxVariantsPerWindow, maxVariants/max(1, windowCount))
		m.negativeRows = extractor.MeasureNoise()
	}
	c, err := m.measureCorpus(ctx, d, o.ReadOptions)
	if err != nil {
		return nil, err
	}
	c.noEveryday = o.NoEveryday
	if isAugmented && !o.NoEveryday && everyday.Describes(extractor) {
		c.everyday = everyday.NewSet(settings)
	}
	return c, nil
}

func (m *measurer) measureCorpus(ctx context.Context, d *dataset.Dataset, o ReadOptions) (*Corpus, error) {
	if o.Cache != "" {
		m.cache = cache.New(o.Cache, MaxCacheBytes)
		defer m.cache.Trim()
	}
	type result struct {
		measuredItem
		index int
		err   error
	}
	c := &Corpus{Extractor: m.extractor, negativeRows: m.negativeRows}
	var readable []int
	err := parallel.Ordered(ctx, parallel.Range(len(d.Items)), func(i int) result {
		measured, err := m.measureCached(ctx, d.Items[i])
		return result{measured, i, err}
	}, func(r result) error {
		o.progress("measuring", r.index+1, len(d.Items))
		if r.err == nil {
			readable = append(readable, r.index)
			c.Windows = append(c.Windows, r.Windows)
		}
		return o.report(ctx, d.Items[r.index].Path, r.Warnings, r.err)
	})
	if err != nil {
		return nil, err
	}
	if len(readable) == 0 {
		return nil, errors.New("no recording in the dataset could be read")
	}
	c.Dataset = d.Subset(readable)
	c.classes, c.labels, c.groups = c.Dataset.Classes(), c.Dataset.Labels(), c.Dataset.Groups()
	return c, nil
}

// Data returns the windows of some items as a training set.
func (c *Corpus) Data(items []int) learn.Data {
	data := learn.Data{Classes: len(c.classes), NegativeRows: c.negativeRows}
	data.ColumnWeights = features.ColumnWeights(c.Extractor.Families())
	for _, item := range items {
		for _, w := range c.Windows[item] {
			data.Rows = append(data.Rows, w.Vector)
			data.Variants = append(data.Variants, w.Variants)
			data.Labels = append(data.Labels, c.labels[item])
			data.Groups = append(data.Groups, c.groups[item])
		}
	}
	if c.everyday != nil {
		data.NegativeRows = slices.Concat(data.NegativeRows, c.selectEveryday(data))
	}
	return data
}

// selectEveryday returns the vectors of everyday sounds that are unlike every class of a training set.
func (c *Corpus) selectEveryday(data learn.Data) [][]float32 {
	const count = 300
	byClass := map[string][][]float32{}
	for i, row := range data.Rows {
		class := c.classes[data.Labels[i]]
		byClass[class] = append(byClass[class], everyday.SpectrogramPart(row))
	}
	return c.everyday.Without(byClass).Windows(count).Rows
}

// All returns the indices of all the items.
func (c *Corpus) All() []int { return slices.Collect(parallel.Range(len(c.Windows))) }
