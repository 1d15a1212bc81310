package earshot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/earshot-audio/earshot/dataset"
	"github.com/earshot-audio/earshot/internal/parallel"
	"github.com/earshot-audio/earshot/internal/table"
	"github.com/earshot-audio/earshot/learn"
	"github.com/earshot-audio/earshot/warning"
)

// An Evaluation holds predictions for items that were held out of training.
type Evaluation struct {
	// Metrics are of the top class, without rejection. They exclude silent items, which have
	// no top class, items of classes that their model did not learn, and items that it was trained on.
	learn.Metrics
	Classes     []string
	Items       []dataset.Item
	Predictions []Prediction // by item

	Split        dataset.Split // zero if a given model was tested
	FoldAccuracy []float64
	// OverlapCount counts the items that a given model is known to have been trained on.
	OverlapCount int

	// CanReject is whether the learner ever answers [Unknown].
	CanReject bool
	// UnseenPredictions are for the items of UnseenClasses, which the model did not learn.
	// Cross-validation trains one more model for them, without a third of the classes.
	UnseenPredictions []Prediction
	UnseenClasses     []string

	isExcluded []bool // by item: it says nothing about new recordings
}

// Evaluate cross-validates training with these options. It uses the dataset's
// folds if it has them, and otherwise folds that keep each source recording whole.
func Evaluate(ctx context.Context, d *dataset.Dataset, o Options) (*Evaluation, error) {
	c, err := Measure(ctx, d, o)
	if err != nil {
		return nil, err
	}
	return c.Evaluate(ctx, o)
}

// Evaluate is [Evaluate] for a dataset that has been measured.
func (c *Corpus) Evaluate(ctx context.Context, o Options) (*Evaluation, error) {
	o = o.withDefaults()
	split := c.Dataset.Split(o.Folds, o.Seed)
	if split.Count < 2 {
		return nil, errors.New("cross-validation needs at least two source recordings")
	}
	for _, w := range split.Warnings {
		o.warn(w)
	}
	e := &Evaluation{Classes: c.classes, Items: c.Dataset.Items, Split: split}
	e.Predictions, e.isExcluded = make([]Prediction, len(e.Items)), make([]bool, len(e.Items))
	modelCount := split.Count + 1
	for fold := range split.Count {
		o.progress("validating", fold, modelCount)
		train, test := split.Items(fold)
		if len(train) == 0 {
			return nil, fmt.Errorf("fold %d shares a source recording with every other item, so nothing is left "+
				"to train on; if the segments are independent, give each a group", fold+1)
		}
		m, err := c.Train(ctx, train, o.FitOptions)
		if err != nil {
			return nil, err
		}
		isLearned := make([]bool, len(c.classes))
		for _, item := range train {
			isLearned[c.labels[item]] = isLearned[c.labels[item]] || len(c.Windows[item]) > 0
		}
		for i, p := range c.predict(m, test) {
			e.Predictions[test[i]], e.isExcluded[test[i]] = p, !isLearned[c.labels[test[i]]]
		}
		e.CanReject = m.canReject()
		e.FoldAccuracy = append(e.FoldAccuracy, e.computeMetrics(test, c.groups).Accuracy)
	}
	e.Metrics = e.computeMetrics(c.All(), c.groups)
	if e.Confusion == nil {
		return nil, errors.New("no class can be validated, since none has source recordings in two folds")
	}
	o.progress("validating", split.Count, modelCount)
	defer o.progress("validating", modelCount, modelCount)
	if e.CanReject {
		return e, c.evaluateOpenSet(ctx, e, o.FitOptions)
	}
	return e, nil
}

func (c *Corpus) predict(m *Model, items []int) []Prediction {
	predictions := make([]Prediction, len(items))
	parallel.For(len(items), func(i int) { predictions[i] = m.Predict(c.Windows[items[i]]) })
	return predictions
}

func (m *Model) canReject() bool {
	_, ok := m.data.Classifier.Classifier.(learn.NoveltyScorer)
	return ok
}

// evaluateOpenSet trains a model without a third of the classes, and predicts their items.
func (c *Corpus) evaluateOpenSet(ctx context.Context, e *Evaluation, o FitOptions) error {
	unseen := rand.New(rand.NewPCG(o.Seed, 0)).Perm(len(c.classes))[:len(c.classes)/3]
	slices.Sort(unseen)
	audible := slices.DeleteFunc(c.All(), func(item int) bool { return len(c.Windows[item]) == 0 })
	var test []int
	testGroups := map[int]bool{}
	for _, item := range audible {
		if slices.Contains(unseen, c.labels[item]) {
			test = append(test, item)
			testGroups[c.groups[item]] = true
		}
	}
	train := slices.DeleteFunc(audible, func(item int) bool { return testGroups[c.groups[item]] })
	if len(test) == 0 || len(train) == 0 {
		return nil
	}
	m, err := c.Train(ctx, train, o)
	if err != nil {
		return err
	}
	e.UnseenPredictions = c.predict(m, test)
	for _, class := range unseen {
		e.UnseenClasses = append(e.UnseenClasses, c.classes[class])
	}
	return nil
}

// ErrCallDetector means that a model needs [Model.EvaluateDetector], since it scores calls and not windows.
var ErrCallDetector = errors.New("a call detector is evaluated on events")

// Evaluate tests the model on a dataset. It should reject the classes that it lacks.
func (m *Model) Evaluate(ctx context.Context, d *dataset.Dataset, o ReadOptions) (*Evaluation, error) {
	if m.kind == (callKind{}) {
		return nil, ErrCallDetector
	}
	if m.ScoresNovelty() {
		return nil, errors.New("a model of normal sound is tested with EvaluateNovelty")
	}
	d = m.respell(d)
	e := &Evaluation{Classes: m.Classes(), CanReject: m.canReject()}
	isKnown := func(class string) bool { return slices.Contains(e.Classes, class) }
	e.UnseenClasses = slices.DeleteFunc(d.Classes(), isKnown)
	if len(e.UnseenClasses) == len(d.Classes()) {
		known := strings.Join(e.Classes, ", ")
		return nil, fmt.Errorf("the model knows none of the dataset's classes; its own are %s", known)
	}
	if len(e.UnseenClasses) > 0 {
		o.warn(warning.New(warning.SkippedInput, "the model lacks these classes, so they are left out of its "+
			"accuracy: %s", strings.Join(e.UnseenClasses, ", ")))
	}
	c, err := (&measurer{extractor: m.extractor}).measureCorpus(ctx, d, o)
	if err != nil {
		return nil, err
	}
	e.Items, e.Predictions = c.Dataset.Items, c.predict(m, c.All())
	e.isExcluded = make([]bool, len(e.Items))
	keys := make([]uint64, len(e.Items))
	if m.IsDetector() {
		keys = identifyItems(e.Items, identifyRecordings(e.Items))
	}
	for i, p := range e.Predictions {
		switch {
		case p.Silent:
		case m.hasWindow(fingerprint(c.Windows[i][0])) || m.hasFingerprint(keys[i]):
			e.isExcluded[i] = true
			e.OverlapCount++
		case !isKnown(e.Items[i].Label):
			e.UnseenPredictions = append(e.UnseenPredictions, p)
		}
	}
	e.Metrics = e.computeMetrics(c.All(), c.groups)
	switch {
	case e.Confusion == nil && e.OverlapCount > 0:
		return nil, errAllTrainedOn
	case e.Confusion == nil:
		return nil, errors.New("the dataset has no sound of the model's classes")
	case e.OverlapCount > 0:
		o.warn(warning.New(warning.DataLeakage, "left out %d items that the model was trained on", e.OverlapCount))
	}
	return e, nil
}

// respell returns a dataset whose labels have the letter case of the model's classes.
func (m *Model) respell(d *dataset.Dataset) *dataset.Dataset {
	spellings := table.UnifySpellings(slices.Concat(m.data.Classes, d.Classes()))
	respelled := &dataset.Dataset{Items: slices.Clone(d.Items), Rejections: slices.Clone(d.Rejections)}
	for _, items := range [][]dataset.Item{respelled.Items, respelled.Rejections} {
		for i, item := range items {
			if !slices.Contains(m.data.Classes, item.Label) {
				items[i].Label = cmp.Or(spellings[item.Label], item.Label)
			}
		}
	}
	return respelled
}

// trueClass returns an item's class, and whether the item counts in the metrics.
func (e *Evaluation) trueClass(item int) (class int, isScored bool) {
	class, isKnown := slices.BinarySearch(e.Classes, e.Items[item].Label)
	return class, isKnown && !e.Predictions[item].Silent && !e.isExcluded[item]
}

func (e *Evaluation) computeMetrics(items, groupByItem []int) learn.Metrics {
	var labels, groups []int
	var probabilities [][]float64
	for _, item := range items {
		if class, isScored := e.trueClass(item); isScored {
			labels = append(labels, class)
			groups = append(groups, groupByItem[item])
			probabilities = append(probabilities, e.Predictions[item].Probabilities)
		}
	}
	return learn.ComputeMetrics(labels, groups, probabilities)
}

// A Mistake is an item whose top class is not its label.
type Mistake struct {
	dataset.Item
	Predicted   string
	Probability float64
}

// Mistakes lists the mistakes, the most confident first. Those are often wrong labels.
func (e *Evaluation) Mistakes() (mistakes []Mistake) {
	for i, p := range e.Predictions {
		top := learn.ArgMax(p.Probabilities)
		if class, isScored := e.trueClass(i); isScored && top != class {
			mistakes = append(mistakes, Mistake{e.Items[i], e.Classes[top], p.Probabilities[top]})
		}
	}
	slices.SortStableFunc(mistakes, func(a, b Mistake) int { return cmp.Compare(b.Probability, a.Probability) })
	return mistakes
}

// A Rejection counts the [Unknown] answers among three sets of items.
type Rejection struct {
	Correct   RejectionCount `json:"right"`     // those whose top class is their label
	Incorrect RejectionCount `json:"wrong"`     // the mistakes
	Unseen    RejectionCount `json:"strangers"` // those of classes that the model did not learn
}

// A RejectionCount counts the rejected items in a set.
type RejectionCount struct {
	Rejected int `json:"rejected"`
	Total    int `json:"of"`
}

// Rate is the rejected fraction, or NaN for an empty set.
func (c RejectionCount) Rate() float64 { return float64(c.Rejected) / float64(c.Total) }

// Rejection counts the items below a familiarity threshold, such as [MinFamiliarity].
func (e *Evaluation) Rejection(threshold float64) (r Rejection) {
	add := func(c *RejectionCount, p Prediction) {
		c.Total++
		if p.Familiarity < threshold {
			c.Rejected++
		}
	}
	for i, p := range e.Predictions {
		if class, isScored := e.trueClass(i); isScored && learn.ArgMax(p.Probabilities) == class {
			add(&r.Correct, p)
		} else if isScored {
			add(&r.Incorrect, p)
		}
	}
	for _, p := range e.UnseenPredictions {
		add(&r.Unseen, p)
	}
	return r
}
