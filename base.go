package earshot

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/earshot-audio/earshot/dataset"
	"github.com/earshot-audio/earshot/learn"
)

// inheritOptions returns o with the settings of its base model.
func (o Options) inheritOptions() (Options, error) {
	if !reflect.ValueOf(o.Features).IsZero() || o.Sketch != 0 || o.Learner != nil || o.NoEveryday {
		return o, errors.New("a base model has its own settings; Features, Learner, Sketch and NoEveryday " +
			"must be unset")
	}
	if o.Base.ScoresNovelty() {
		return o, errors.New("a model of normal sound cannot be extended; train it again with the new recordings too")
	}
	base := o.Base.Options()
	o.Features, o.Sketch, o.NoEveryday = base.Features, base.Sketch, base.NoEveryday
	o.Seed = cmp.Or(o.Seed, base.Seed)
	if !strings.Contains(o.Credit, base.Credit) {
		o.Credit = strings.TrimSpace(base.Credit + " " + o.Credit)
	}
	return o, nil
}

// identifyLabelledItems returns fingerprints of the items' segments together with their labels.
func identifyLabelledItems(items []dataset.Item, recordings []uint64) []uint64 {
	values := identifyItems(items, recordings)
	for i, item := range items {
		if values[i] != 0 {
			values[i] ^= xxhash.Sum64String(item.Label)
		}
	}
	return values
}

// omitTrainingItems returns the items that a detector was not trained on, with the same label. It keeps
// all those of a recording that is newly listed whole, or else its events would become background.
func (m *Model) omitTrainingItems(items []dataset.Item) (others []dataset.Item) {
	values, isNewlyWhole := identifyLabelledItems(items, identifyRecordings(items)), map[string]bool{}
	for i, item := range items {
		isNewlyWhole[item.Path] = isNewlyWhole[item.Path] || item.End == 0 && !m.hasFingerprint(values[i])
	}
	for i, item := range items {
		if isNewlyWhole[item.Path] || !m.hasFingerprint(values[i]) {
			others = append(others, item)
		}
	}
	return others
}

// isCoveredBy reports whether training afresh loses nothing, given a dataset's classes
// and how many of the model's training items it has.
func (m *Model) isCoveredBy(classes []string, itemCount int) bool {
	const minFraction = 0.5 // the others may have been corrected, or held out
	for _, class := range m.data.Classes {
		if !slices.Contains(classes, class) && (!m.IsDetector() || !dataset.IsBackground(class)) {
			return false
		}
	}
	return float64(itemCount) > minFraction*float64(m.data.Items)
}

// isCoveredByCorpus is [Model.isCoveredBy] for a classifier, which knows its items by their first windows.
func (m *Model) isCoveredByCorpus(c *Corpus) bool {
	isNew := func(value uint64) bool { return !m.hasWindow(value) }
	return m.isCoveredBy(c.classes, len(slices.DeleteFunc(c.fingerprints(c.All()), isNew)))
}

// mergeClasses returns the model's classes and others, sorted, and the index of each of its own among them.
func (m *Model) mergeClasses(others []string) (classes []string, indices []int) {
	classes = slices.Compact(slices.Sorted(slices.Values(slices.Concat(m.data.Classes, others))))
	for _, class := range m.data.Classes {
		indices = append(indices, slices.Index(classes, class))
	}
	return classes, indices
}

// extendClassifier returns a classifier that has also learned a corpus.
func (m *Model) extendClassifier(c *Corpus, o FitOptions) (*Model, error) {
	extender, ok := m.data.Classifier.Classifier.(learn.Extender)
	if !ok {
		const format = "a model of the learner %s cannot be extended; give the dataset that it was trained on"
		return nil, fmt.Errorf(format, m.data.Classifier.Kind())
	}
	data := m.data
	classes, indices := m.mergeClasses(c.classes)
	rows := learn.Data{Classes: len(classes)}
	for item, windows := range c.Windows {
		class, targets := slices.Index(classes, c.Dataset.Items[item].Label), make([]float32, len(classes))
		targets[class] = 1
		for _, w := range windows {
			data.Windows++
			for _, vector := range append([][]float32{w.Vector}, w.Variants...) {
				rows.Append(learn.Data{
					Rows: [][]float32{m.kind.encode(vector)}, Labels: []int{class},
					Targets: [][]float32{targets},
				})
			}
		}
	}
	data.Classes, data.Credit, data.Items = classes, o.Credit, data.Items+len(c.Windows)
	data.Classifier.Classifier = extender.Extend(rows, indices)
	data.Fingerprints = sortFingerprints(slices.Concat(data.Fingerprints, c.fingerprints(c.All())))
	return newModel(data, m.extractor)
}
