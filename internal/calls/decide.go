package calls

import (
	"cmp"
	"slices"

	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot/internal/detector"
)

// BoutFrames is the distance within which calls inform each other's class: about 3 s for birds.
const BoutFrames = 512

// A candidate is a peak of the centre probability.
type candidate struct {
	detector.Event     // without its Class and Probability
	frame              int64
	centerProbability  float32   // from the network alone
	probability        float32   // that it is a call
	classProbabilities []float32 // for each of [Parameters.Classes]
}

// A decider turns candidates into calls, once it has the neighbours of each.
type decider struct {
	*Parameters
	thresholds   []float64 // by class of the model
	observer     detector.Observer
	candidates   []candidate // in order of frame
	decidedCount int         // of the first candidates
}

// decide reports the calls that no candidate from endFrame on can affect.
func (d *decider) decide(endFrame int64) error {
	lookAhead := int64(BlockFrames / 2)
	if d.BoutWeight > 0 {
		lookAhead = BoutFrames
	}
	for ; d.decidedCount < len(d.candidates); d.decidedCount++ {
		c := d.candidates[d.decidedCount]
		if c.frame >= endFrame-lookAhead {
			break
		}
		if slices.ContainsFunc(d.candidates, c.isSuppressedBy) {
			continue
		}
		if e := d.classify(c); e.Probability >= d.thresholds[e.Class] {
			if err := d.observer.Begun(e); err != nil {
				return err
			}
			if err := d.observer.Ended(e); err != nil {
				return err
			}
		}
	}
	for d.decidedCount > 0 && d.candidates[0].frame < endFrame-lookAhead-BoutFrames {
		d.candidates = d.candidates[1:]
		d.decidedCount--
	}
	return nil
}

// isSuppressedBy reports whether a more probable candidate is the same call.
func (c candidate) isSuppressedBy(other candidate) bool {
	const maxOverlap = 0.4 // of the shorter
	overlap := min(c.End, other.End) - max(c.Start, other.Start)
	order := cmp.Or(cmp.Compare(other.centerProbability, c.centerProbability), cmp.Compare(c.frame, other.frame))
	return order > 0 && overlap >= maxOverlap*min(c.End-c.Start, other.End-other.Start)
}

// classify mixes a candidate's class probabilities with the weighted mean of its bout's.
func (d *decider) classify(c candidate) detector.Event {
	probabilities := make([]float32, len(d.Classes))
	for _, other := range d.candidates {
		if max(c.frame-other.frame, other.frame-c.frame) <= BoutFrames {
			f32.AddScaled(probabilities, other.centerProbability*other.centerProbability, other.classProbabilities)
		}
	}
	f32.Scale(probabilities, probabilities, d.BoutWeight/f32.Sum(probabilities))
	f32.AddScaled(probabilities, 1-d.BoutWeight, c.classProbabilities)
	c.Class = d.Classes[f32.MaxIdx(probabilities)]
	c.Probability = float64(c.probability * f32.Max(probabilities))
	return c.Event
}
