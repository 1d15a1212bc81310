// Package transform is the fixed map from a sound to a vector of unit length.
// The dot product of two vectors is the similarity of their sounds.
package transform

import (
	"crypto/sha256"
	_ "embed" // for fitted.cbor
	"fmt"
	"math/rand/v2"
	"sync"

	"github.com/fxamacker/cbor/v2"
	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot/features"
	"github.com/earshot-audio/earshot/internal/num/kernel"
	"github.com/earshot-audio/earshot/learn"
)

// The dimensions of the transform.
const (
	Size          = 512      // elements in a vector
	Rate          = 16000    // Hz, which all samples are assumed to have
	WindowSamples = 5 * Rate // the maximum that one vector describes
)

// version must increase with any code change that alters a sound's vector, including
// the definition of a feature.
const version = 1

// Stored is the content of fitted.cbor, which ../fit writes.
type Stored struct {
	Features  features.Settings `json:"features"`
	Embedding learn.Embedding   `json:"embedding"`
}

//go:embed fitted.cbor
var fitted []byte

// A Transform is immutable and safe for concurrent use.
type Transform struct {
	Name      string // its version and a hash of fitted.cbor
	Extractor *features.Extractor

	embedding learn.Embedding
	signs     [2][Size]float32 // random ±1, for each round of rotate
	rows      sync.Pool        // of *[]float32
}

// Load returns the built-in transform.
var Load = sync.OnceValues(func() (*Transform, error) {
	var s Stored
	if err := cbor.Unmarshal(fitted, &s); err != nil {
		return nil, err
	}
	extractor, err := features.New(s.Features)
	if err != nil {
		return nil, err
	}
	if n := extractor.Size(); s.Embedding.Validate(n) != nil || s.Embedding.Size() != Size {
		return nil, fmt.Errorf("fitted.cbor does not map %d features to %d elements; run index/internal/fit", n, Size)
	}
	digest := sha256.Sum256(fitted)
	t := &Transform{Name: fmt.Sprintf("%d-%x", version, digest[:6]), Extractor: extractor, embedding: s.Embedding}
	t.rows.New = func() any { return new([]float32) }
	random := rand.NewPCG(1, 1)
	for round := range t.signs {
		for i := range Size {
			t.signs[round][i] = 1 - 2*float32(random.Uint64()>>63)
		}
	}
	return t, nil
})

// Apply writes the vector of samples to dst.
func (t *Transform) Apply(dst *[Size]float32, samples []float32) {
	row := t.rows.Get().(*[]float32)
	defer t.rows.Put(row)
	t.Extractor.Measure(kernel.Resize(row, t.Extractor.Size()), samples)
	t.Project(dst, *row)
}

// Project is Apply for statistics that the Extractor has measured.
func (t *Transform) Project(dst *[Size]float32, statistics []float32) {
	t.embedding.Embed(dst[:], statistics)
	t.rotate(dst)
}

// rotate equalises the variances of the elements, so that one quantiser suits them all.
// Random signs and a Walsh–Hadamard transform preserve angles.
func (t *Transform) rotate(x *[Size]float32) {
	for round := range t.signs {
		f32.Mul(x[:], x[:], t.signs[round][:])
		for stride := 1; stride < Size; stride *= 2 {
			for start := 0; start < Size; start += 2 * stride {
				for i := start; i < start+stride; i++ {
					x[i], x[i+stride] = x[i]+x[i+stride], x[i]-x[i+stride]
				}
			}
		}
	}
	f32.Normalize(x[:], x[:])
}
