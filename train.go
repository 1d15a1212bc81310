package earshot

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/earshot-audio/earshot/dataset"
	"github.com/earshot-audio/earshot/warning"
)

// Train learns to classify a dataset's classes. It applies the dataset's rejections with [Model.Unlearn].
func Train(ctx context.Context, d *dataset.Dataset, o Options) (m *Model, err error) {
	if m = o.Base; m != nil {
		if m.IsDetector() {
			return nil, errors.New("the base model is a detector, expected a classifier")
		}
		if o, err = o.inheritOptions(); err != nil {
			return nil, err
		}
		d = m.respell(d)
	}
	if len(d.Items) > 0 || m == nil {
		m, err = trainClassifier(ctx, d, o.withDefaults())
	}
	if err != nil || len(d.Rejections) == 0 {
		return m, err
	}
	return m.Unlearn(ctx, d.Rejections, o.ReadOptions)
}

func trainClassifier(ctx context.Context, d *dataset.Dataset, o Options) (*Model, error) {
	c, err := Measure(ctx, d, o)
	if err != nil {
		return nil, err
	}
	if o.Base != nil && !o.Base.isCoveredByCorpus(c) {
		return o.Base.extendClassifier(c, o.FitOptions)
	}
	hasSound := map[string]bool{}
	for i, item := range c.Dataset.Items {
		hasSound[item.Label] = hasSound[item.Label] || len(c.Windows[i]) > 0
	}
	o.warnOfClasses("have no sound to learn from, and will never be named",
		slices.DeleteFunc(d.Classes(), func(class string) bool { return hasSound[class] }))
	o.warnOfClasses("have too few recordings to be validated, so their probabilities are rough",
		c.Dataset.Split(o.Folds, o.Seed).Unvalidated)
	o.progress("learning", 0, 1)
	defer o.progress("learning", 1, 1)
	return c.Train(ctx, c.All(), o.FitOptions)
}

func (o ReadOptions) warnOfClasses(problem string, classes []string) {
	if len(classes) > 0 {
		o.warn(warning.New(warning.InsufficientData, "these classes %s: %s", problem, strings.Join(classes, ", ")))
	}
}

// Train learns from some of the corpus's items. The model has all of its classes.
func (c *Corpus) Train(ctx context.Context, items []int, o FitOptions) (_ *Model, err error) {
	o = o.withDefaults()
	rows := c.Data(items)
	if len(rows.Rows) == 0 {
		return nil, errors.New("there is no sound to learn from")
	}
	data := modelData{
		Classes: c.classes, Items: len(items), Windows: len(rows.Rows), Seed: o.Seed, Credit: o.Credit,
		Fingerprints: c.fingerprints(items), NoEveryday: c.noEveryday,
	}
	if o.Sketch != 0 {
		if data.Sketcher, data.Basis, err = fitSketcher(rows, o.Sketch, o.Seed); err != nil {
			return nil, err
		}
		rows = data.Sketcher.ProjectData(rows)
	}
	if data.Classifier.Classifier, err = o.Learner.Fit(ctx, rows, o.Seed); err != nil {
		return nil, err
	}
	return newModel(data, c.Extractor)
}
