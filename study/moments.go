package study

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
)

// Package gonum/stat has these functions, but importing it adds 3 MB of LAPACK to the binary.

// computeMean returns NaN if x is empty.
func computeMean(x []float64) float64 { return floats.Sum(x) / float64(len(x)) }

// computeDeviation returns the sample standard deviation, or 0 for a single value.
func computeDeviation(x []float64) float64 {
	deviations := slices.Clone(x)
	floats.AddConst(-computeMean(x), deviations)
	return floats.Norm(deviations, 2) / math.Sqrt(float64(max(1, len(x)-1)))
}
