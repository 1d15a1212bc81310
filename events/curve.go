package events

import "slices"

// An OperatingPoint counts the calls that match if estimates below a probability are dropped.
type OperatingPoint struct {
	Threshold float64
	Counts
}

// A Curve has the operating points of the thresholds 0.01, 0.02, … 0.99. Its zero value is empty.
type Curve []OperatingPoint

// Add counts one class's events in one more recording. They match as [Score.Calls] do.
func (c *Curve) Add(reference, estimate []Event, s Settings) error {
	const stepCount = 100
	for step := len(*c) + 1; step < stepCount; step++ {
		*c = append(*c, OperatingPoint{Threshold: float64(step) / stepCount})
	}
	estimate = slices.Clone(estimate)
	for i := range *c {
		point := &(*c)[i]
		estimate = slices.DeleteFunc(estimate, func(e Event) bool { return e.Probability < point.Threshold })
		counts, err := s.CountCalls(reference, estimate)
		if err != nil {
			return err
		}
		point.Counts = point.Add(counts)
	}
	return nil
}

// AveragePrecision returns Σ (Rₙ − Rₙ₋₁)·Pₙ over falling thresholds, as scikit-learn defines it.
func (c Curve) AveragePrecision() (sum float64) {
	recall := 0.0
	for _, point := range slices.Backward(c) {
		sum += (point.Recall() - recall) * point.Precision()
		recall = point.Recall()
	}
	return sum
}

// AtPrecision returns the point with the highest recall among those that reach a precision.
// Of several, it takes the middle one, which is the most likely to hold on other recordings.
func (c Curve) AtPrecision(precision float64) (point OperatingPoint, ok bool) {
	points := slices.DeleteFunc(slices.Clone(c), func(p OperatingPoint) bool { return p.Precision() < precision })
	if len(points) == 0 || points[0].Recall() == 0 {
		return OperatingPoint{}, false
	}
	best := points[0].Recall()
	points = slices.DeleteFunc(points, func(p OperatingPoint) bool { return p.Recall() < best })
	return points[len(points)/2], true
}

// CountCalls matches the events of one class in one recording, as [Score.Calls] does.
func (s Settings) CountCalls(reference, estimate []Event) (Counts, error) {
	var tracks [2][]interval
	for side, list := range [][]Event{reference, estimate} {
		for _, e := range list {
			tracks[side] = append(tracks[side], interval{e.Start, e.End})
		}
		slices.SortFunc(tracks[side], compareIntervals)
	}
	return countMatches(tracks[0], tracks[1], s.overlapRule())
}
