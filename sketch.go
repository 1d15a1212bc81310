package earshot

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/fxamacker/cbor/v2"

	"github.com/earshot-audio/earshot/features"
	"github.com/earshot-audio/earshot/internal/storedfile"
	"github.com/earshot-audio/earshot/learn"
)

// A Sketch is all that a model with [FitOptions.Sketch] needs of a window of audio.
type Sketch struct {
	Values []float32 `json:"sketch"`
	// Weight is the window's weight when it is pooled with others; 1 unless set.
	Weight float64 `json:"weight"`
	// Basis identifies the model's projections. If it is empty, it is not checked.
	Basis string `json:"basis"`
}

// ErrNoSketcher means that a model was trained without [FitOptions.Sketch].
var ErrNoSketcher = errors.New("the model was not trained on sketches")

// Sketch projects a window's vector from the model's [Model.Extractor].
func (m *Model) Sketch(w features.Window, vector []float32) (Sketch, error) {
	if m.SketchSize() == 0 {
		return Sketch{}, ErrNoSketcher
	}
	return Sketch{m.kind.encode(vector), w.Weight(), m.data.Basis}, nil
}

// ClassifySketches classifies a recording from the sketches of its windows, as
// [Model.ClassifyStream] would from its audio.
func (m *Model) ClassifySketches(sketches ...Sketch) (Result, error) {
	p := m.newPooler()
	for _, s := range sketches {
		if err := m.validateSketch(s); err != nil {
			return Result{}, err
		}
		p.add(s.Values, cmp.Or(s.Weight, 1))
	}
	return m.newResult(p.mean()), nil
}

func (m *Model) validateSketch(s Sketch) error {
	const maxValue, maxWeight = 1e3, 1e30 // far beyond any that a model gives
	isOutOfRange := func(v float32) bool { return !(math.Abs(float64(v)) < maxValue) }
	switch {
	case m.SketchSize() == 0:
		return ErrNoSketcher
	case s.Basis != "" && s.Basis != m.data.Basis:
		return fmt.Errorf("the sketch was made by another model: its basis is %q, not %q", s.Basis, m.data.Basis)
	case len(s.Values) != m.SketchSize():
		return fmt.Errorf("the sketch has %d values, and the model takes %d", len(s.Values), m.SketchSize())
	case !(s.Weight >= 0 && s.Weight < maxWeight) || slices.ContainsFunc(s.Values, isOutOfRange):
		return fmt.Errorf("the sketch is out of range: its weight must be from 0 to %g, and its values within ±%g",
			maxWeight, maxValue)
	}
	return nil
}

// fitSketcher also returns the [Sketch.Basis].
func fitSketcher(data learn.Data, size int, seed uint64) (*learn.Sketcher, string, error) {
	sketcher := &learn.Sketcher{Normalizer: learn.FitNormalizer(data), Size: size, Seed: seed}
	if err := sketcher.Validate(len(data.Rows[0])); err != nil {
		return nil, "", err
	}
	encoded, err := cbor.Marshal(sketcher)
	// The letter keeps a spreadsheet from reading it as a number.
	return sketcher, fmt.Sprintf("b%08x", storedfile.Checksum(encoded)), err
}
