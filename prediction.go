package earshot

import (
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/earshot-audio/earshot/learn"
)

// A Prediction is a model's output for a recording, before any decision.
type Prediction struct {
	Probabilities []float64 // by class; all equal for silence
	Familiarity   float64
	Silent        bool
}

// Predict pools the model's outputs for a recording's windows.
func (m *Model) Predict(windows []MeasuredWindow) Prediction {
	p := m.newPooler()
	if m.detector == nil { // calls cannot be scored from feature vectors, so there is no evidence
		windows = nil
	}
	for _, w := range windows {
		p.add(m.kind.encode(w.Vector), w.Weight)
	}
	return p.mean()
}

// A pooler computes the weighted mean of a classifier's outputs.
type pooler struct {
	learn.Stored
	sums, probabilities []float64
	familiarity, weight float64
}

func (m *Model) newPooler() *pooler {
	n := len(m.data.Classes)
	return &pooler{Stored: m.data.Classifier, sums: make([]float64, n), probabilities: make([]float64, n)}
}

func (p *pooler) add(row []float32, weight float64) {
	familiarity := 1.0
	if scorer, ok := p.Classifier.(learn.NoveltyScorer); ok {
		familiarity = scorer.Familiarity(p.probabilities, row)
	} else {
		p.Probabilities(p.probabilities, row)
	}
	floats.AddScaled(p.sums, weight, p.probabilities)
	p.familiarity += weight * familiarity
	p.weight += weight
}

// mean must be the last call.
func (p *pooler) mean() Prediction {
	if p.weight == 0 {
		return Prediction{Probabilities: slices.Repeat([]float64{1 / float64(len(p.sums))}, len(p.sums)), Silent: true}
	}
	floats.Scale(1/p.weight, p.sums)
	return Prediction{Probabilities: p.sums, Familiarity: p.familiarity / p.weight}
}
