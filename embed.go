package earshot

import (
	"errors"

	"github.com/earshot-audio/earshot/learn"
)

// ErrNoEmbedding means that a model compares no vectors: it has another learner than
// [learn.Ridge], detects only calls, or scores novelty.
var ErrNoEmbedding = errors.New("the model has no embedding: that needs the learner ridge, and sounds other than calls")

// EmbeddingSize returns the length of the vectors from [Model.Embed], or 0 if the model has none.
func (m *Model) EmbeddingSize() int {
	if ridge, ok := m.data.Classifier.Classifier.(*learn.RidgeModel); ok {
		return ridge.Embedding.Size()
	}
	return 0
}

// Embed maps a vector from the model's [Model.Extractor] to the space in which the model compares
// sounds. The result has a length of 1, so Euclidean distance ranks sounds as the cosine does.
func (m *Model) Embed(vector []float32) ([]float32, error) {
	ridge, ok := m.data.Classifier.Classifier.(*learn.RidgeModel)
	if !ok {
		return nil, ErrNoEmbedding
	}
	embedded := make([]float32, ridge.Embedding.Size())
	ridge.Embedding.Embed(embedded, m.kind.encode(vector))
	return embedded, nil
}
