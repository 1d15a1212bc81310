package learn

import (
	"cmp"
	"slices"
)

// A ROC is a receiver operating characteristic: a point for each threshold, from (0, 0) to (1, 1).
type ROC struct{ FalsePositiveRates, TruePositiveRates []float64 }

// NewROC takes the scores of both kinds of item, of which neither is empty. Higher means positive.
func NewROC(negatives, positives []float64) ROC {
	thresholds := slices.Concat(negatives, positives)
	slices.SortFunc(thresholds, func(a, b float64) int { return cmp.Compare(b, a) })
	computeRates := func(scores []float64) []float64 {
		rates, sorted := []float64{0}, slices.Sorted(slices.Values(scores))
		for _, threshold := range thresholds {
			below, _ := slices.BinarySearch(sorted, threshold)
			rates = append(rates, 1-float64(below)/float64(len(sorted)))
		}
		return rates
	}
	thresholds = slices.Compact(thresholds)
	return ROC{computeRates(negatives), computeRates(positives)}
}

// Area returns the area under the curve up to a false-positive rate. A partial area is standardised
// as by McClish (1989), scikit-learn and DCASE, so that chance gives 0.5 and a perfect score 1.
func (r ROC) Area(maxRate float64) float64 {
	x, y, area := r.FalsePositiveRates, r.TruePositiveRates, 0.0
	for i := 1; i < len(x) && x[i-1] < maxRate; i++ {
		if width := min(x[i], maxRate) - x[i-1]; width > 0 {
			area += width * (y[i-1] + (y[i]-y[i-1])*width/(x[i]-x[i-1])/2)
		}
	}
	chance := maxRate * maxRate / 2
	return (1 + (area-chance)/(maxRate-chance)) / 2
}
