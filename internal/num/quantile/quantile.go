// Package quantile selects order statistics.
package quantile

import (
	"cmp"
	"slices"
)

// LowerMedian is the q that selects the lower of two middle values; 0.5 selects the upper.
const LowerMedian = 0.5 - 1e-9

// OfSorted returns sorted[⌊q·n⌋], for n > 0 values and 0 ≤ q < 1.
func OfSorted[T any](sorted []T, q float64) T { return sorted[int(q*float64(len(sorted)))] }

// Of sorts values in place and returns [OfSorted] of them.
func Of[T cmp.Ordered](values []T, q float64) T {
	slices.Sort(values)
	return OfSorted(values, q)
}

// Interpolate returns the quantile i/count of sorted values, interpolating linearly
// between the first at 0 and the last at 1.
func Interpolate(sorted []float32, i, count int) float32 {
	last := len(sorted) - 1
	lower, fraction := i*last/count, float32(i*last%count)/float32(count)
	return sorted[lower] + fraction*(sorted[min(lower+1, last)]-sorted[lower])
}
