package index

import (
	"github.com/earshot-audio/earshot/features"
	"github.com/earshot-audio/earshot/index/internal/transform"
)

// VectorSize is the length of the vectors that a search compares.
const VectorSize = transform.Size

// An Embedder gives the vectors that an index at the default rate holds, before they are quantised.
// It is safe for concurrent use.
type Embedder struct{ transform *transform.Transform }

// NewEmbedder returns the embedder that every index uses.
func NewEmbedder() (Embedder, error) {
	t, err := transform.Load()
	return Embedder{t}, err
}

// Extractor returns the extractor of the vectors that [Embedder.Embed] takes.
func (e Embedder) Extractor() *features.Extractor { return e.transform.Extractor }

// Embed returns a vector of length 1, so Euclidean distance ranks sounds as the cosine does.
func (e Embedder) Embed(statistics []float32) []float32 {
	var v [VectorSize]float32
	e.transform.Project(&v, statistics)
	return v[:]
}
