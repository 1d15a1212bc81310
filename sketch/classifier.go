package sketch

import (
	"errors"
	"fmt"
	"slices"

	"github.com/tphakala/simd/f32"
)

// A Classifier selects the target whose sketch a has the largest inner product with a
// sound's sketch b (equation 3: argmax ⟨a, b⟩). It is safe for concurrent use.
//
// The paper's methods favour loud targets, so normalise their targets to equal
// energy. Whitened does not depend on the targets' levels.
type Classifier struct {
	settings          Settings
	targets           [][]float32
	coefficientsByBin map[int32][]coefficient // for MaxF: the targets' coefficients
}

type coefficient struct {
	target int
	re, im float32
}

// NewClassifier takes sketches from [Codec.EncodeTarget], all with the same settings.
func NewClassifier(targets []Sketch) (*Classifier, error) {
	if len(targets) == 0 {
		return nil, errors.New("len(targets) is 0, expected at least 1")
	}
	c := &Classifier{settings: targets[0].Settings, coefficientsByBin: map[int32][]coefficient{}}
	for i, target := range targets {
		if err := c.validateSketch(target); err != nil {
			return nil, fmt.Errorf("target %d: %w", i, err)
		}
		if !target.Target {
			return nil, fmt.Errorf("target %d: Target is false, expected a sketch from EncodeTarget", i)
		}
		values := slices.Clone(target.Values)
		if energy := f32.SumOfSquares(values); target.Method == Whitened && energy > 0 {
			f32.Scale(values, values, inverseSqrt(energy))
		}
		c.targets = append(c.targets, values)
		for j, bin := range target.Bins {
			c.coefficientsByBin[bin] = append(c.coefficientsByBin[bin], coefficient{i, values[2*j], values[2*j+1]})
		}
	}
	return c, nil
}

func (c *Classifier) validateSketch(s Sketch) error {
	if s.Settings != c.settings {
		return fmt.Errorf("the sketch's settings are %+v, expected %+v", s.Settings, c.settings)
	}
	return s.Validate()
}

// Classify returns the index of the best target, and every target's score. Ties
// go to the first, so silence gives target 0 with a score of 0.
func (c *Classifier) Classify(s Sketch) (best int, scores []float32, err error) {
	if err := c.validateSketch(s); err != nil {
		return 0, nil, err
	}
	scores = make([]float32, len(c.targets))
	if s.Method != MaxF {
		f32.DotProductBatch(scores, c.targets, s.Values)
	}
	for j, bin := range s.Bins {
		for _, z := range c.coefficientsByBin[bin] {
			scores[z.target] += z.re*s.Values[2*j] + z.im*s.Values[2*j+1]
		}
	}
	return f32.MaxIdx(scores), scores, nil
}
