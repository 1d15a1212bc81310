package earshot

import (
	"context"
	"errors"
	"slices"

	"github.com/earshot-audio/earshot/dataset"
	"github.com/earshot-audio/earshot/internal/parallel"
	"github.com/earshot-audio/earshot/learn"
	"github.com/earshot-audio/earshot/warning"
)

// A NoveltyEvaluation holds the results of a model from [TrainNormal] for items that it was not trained on.
type NoveltyEvaluation struct {
	Items   []dataset.Item
	Results []Result // by item
}

// EvaluateNovelty tests a model from [TrainNormal]. The class [Normal] is what it should accept, and every
// other is a fault.
func (m *Model) EvaluateNovelty(ctx context.Context, d *dataset.Dataset, o ReadOptions) (*NoveltyEvaluation, error) {
	if !m.ScoresNovelty() {
		return nil, errors.New("the model is not one of normal sound")
	}
	items := m.respell(d).Items
	var untrained []dataset.Item
	for i, value := range identifyItems(items, identifyRecordings(items)) {
		if !m.hasFingerprint(value) {
			untrained = append(untrained, items[i])
		}
	}
	if count := len(items) - len(untrained); count > 0 {
		o.warn(warning.New(warning.DataLeakage, "left out %d items that the model was trained on", count))
	}
	type result struct {
		dataset.Item
		Result
		err error
	}
	e, done := new(NoveltyEvaluation), 0
	err := parallel.Ordered(ctx, slices.Values(untrained), func(item dataset.Item) result {
		stream, err := openItem(ctx, item, m.extractor)
		if err != nil {
			return result{Item: item, err: err}
		}
		defer stream.Close()
		r, err := m.ClassifyStream(ctx, stream)
		return result{item, r, err}
	}, func(r result) error {
		done++
		o.progress("testing", done, len(untrained))
		if r.err == nil {
			e.Items, e.Results = append(e.Items, r.Item), append(e.Results, r.Result)
		}
		return o.report(ctx, r.Path, r.Warnings, r.err)
	})
	if count := len(e.listNovelties(Normal)); err == nil && (count == 0 || count == len(e.Items)) {
		err = errors.New("the test needs new recordings both of the class normal and of another, such as faulty")
	}
	return e, err
}

// listNovelties returns those of a class's items or, for "", of all that are not normal.
func (e *NoveltyEvaluation) listNovelties(class string) (novelties []float64) {
	for i, item := range e.Items {
		if item.Label == class || class == "" && item.Label != Normal {
			novelties = append(novelties, e.Results[i].Novelty)
		}
	}
	return novelties
}

// ROC compares the normal items with those of a class or, for "", with all the others.
func (e *NoveltyEvaluation) ROC(class string) learn.ROC {
	return learn.NewROC(e.listNovelties(Normal), e.listNovelties(class))
}
