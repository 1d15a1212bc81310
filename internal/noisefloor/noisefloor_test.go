package noisefloor

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestQuantileMatchesSortingTheHistory(t *testing.T) {
	const binCount, capacity, q = 20, 48, 0.3
	estimator, random := New(binCount, capacity), rand.New(rand.NewPCG(1, 0))
	histories, spectrum := make([][]float32, binCount), make([]float32, binCount)
	for count := 1; count <= 3*capacity; count++ {
		for bin := range spectrum {
			spectrum[bin] = float32(1 + random.IntN(1+bin)) // with many ties
			histories[bin] = append(histories[bin], spectrum[bin])
		}
		estimator.Add(spectrum)
		estimator.Quantile(spectrum, q)
		for bin, actual := range spectrum {
			sorted := slices.Sorted(slices.Values(histories[bin][max(0, count-capacity):]))
			if expected := sorted[int(q*float64(len(sorted)))]; actual != expected {
				t.Fatalf("after %d spectra, bin %d is %g, expected %g", count, bin, actual, expected)
			}
		}
	}
}
