package learn

import (
	"cmp"
	"context"
	"errors"

	"github.com/earshot-audio/earshot/internal/parallel"
)

// A NamedLearner is a learner with a display name.
type NamedLearner struct {
	Name string
	Learner
}

// PaperLearners returns the twelve models that Carotti-Sha, Penn and Villamizar
// compare and then blend, in the order of their tables.
func PaperLearners() []NamedLearner {
	return []NamedLearner{
		{"forest-4", Forest{Trees: 4}},
		{"forest-20", Forest{Trees: 20}},
		{"forest-50", Forest{Trees: 50}},
		{"tree-3", Tree{Depth: 3}},
		{"tree-2", Tree{Depth: 2}},
		{"tree", Tree{}},
		{"logistic-0.1", Logistic{C: 0.1, OneVsRest: true}},
		{"logistic-0.7", Logistic{C: 0.7, OneVsRest: true}},
		{"logistic-1", Logistic{C: 1, OneVsRest: true}},
		{"svm-0.5", SVM{C: 0.5}},
		{"svm-1", SVM{C: 1}},
		{"boosting", Boosting{}},
	}
}

// Ensemble blends the [PaperLearners]. It fits them to three quarters of the
// groups, then fits logistic regression to their probabilities for the rest.
type Ensemble struct{}

type ensembleModel struct {
	Members []Stored       `json:"members"`
	Blender *logisticModel `json:"blender"`
}

// Fit implements [Learner].
func (Ensemble) Fit(ctx context.Context, data Data, seed uint64) (Classifier, error) {
	if err := data.validate(); err != nil {
		return nil, err
	}
	training, blending := splitForBlending(data, seed)
	m := &ensembleModel{}
	for i, learner := range PaperLearners() {
		member, err := learner.Fit(ctx, training, seed+uint64(i))
		if err != nil {
			return nil, err
		}
		m.Members = append(m.Members, Stored{member})
	}
	blending.ColumnWeights = nil
	parallel.For(len(blending.Rows), func(i int) {
		blending.Rows[i] = m.stackProbabilities(make([]float64, data.Classes), blending.Rows[i])
	})
	blender, err := Logistic{}.Fit(ctx, blending, seed)
	if err != nil {
		return nil, err
	}
	m.Blender = blender.(*logisticModel)
	return m, nil
}

// splitForBlending holds out a quarter of the groups. A class that would be missing
// from one set, and so never predicted, is put in both.
func splitForBlending(data Data, seed uint64) (training, blending Data) {
	const foldCount = 4
	folds := StratifiedGroupFolds(data.Labels, data.Groups, foldCount, seed)
	selectRows := func(isSelected func(fold int) bool) (rows []int) {
		isPresent := make([]bool, data.Classes)
		for row, label := range data.Labels {
			isPresent[label] = isPresent[label] || isSelected(folds[row])
		}
		for row, label := range data.Labels {
			if isSelected(folds[row]) || !isPresent[label] {
				rows = append(rows, row)
			}
		}
		return rows
	}
	training = data.Subset(selectRows(func(fold int) bool { return fold != 0 }))
	blending = data.Subset(selectRows(func(fold int) bool { return fold == 0 }))
	return training, blending
}

// stackProbabilities concatenates the members' probabilities for row. buffer has one element per class.
func (m *ensembleModel) stackProbabilities(buffer []float64, row []float32) []float32 {
	stacked := make([]float32, 0, len(m.Members)*len(buffer))
	for _, member := range m.Members {
		member.Probabilities(buffer, row)
		for _, p := range buffer {
			stacked = append(stacked, float32(p))
		}
	}
	return stacked
}

func (m *ensembleModel) Probabilities(dst []float64, row []float32) {
	m.Blender.Probabilities(dst, m.stackProbabilities(dst, row))
}

func (m *ensembleModel) Validate(columnCount, classCount int) error {
	if m.Blender == nil {
		return errors.New("field Blender is missing")
	}
	return cmp.Or(
		validateEach("Members", m.Members, func(s Stored) error { return s.Validate(columnCount, classCount) }),
		Stored{m.Blender}.Validate(len(m.Members)*classCount, classCount),
	)
}
