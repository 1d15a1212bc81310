package calls

import (
	"math"

	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot/internal/num/kernel"
)

// A template is some frames of ln(1 + SNR), with a mean of 0 and a norm of 1.

// NormalizeTemplate makes levels a template, in place.
func NormalizeTemplate(levels []float32) {
	f32.AddScalar(levels, levels, -f32.Mean(levels))
	f32.Normalize(levels, levels)
}

// Correlate takes templates of one length, one to a row. For each frame of levels at which they
// fit, it returns the highest normalised cross-correlation of one that starts there, and that one's index.
func Correlate(levels []float32, templates kernel.Matrix) (correlations []float32, best []int) {
	count := max(0, (len(levels)-templates.Cols)/Bands+1)
	windows := kernel.Matrix{Data: levels, Rows: count, Cols: templates.Cols, RowStride: Bands, ColStride: 1}
	products := kernel.NewMatrix(count, templates.Rows)
	kernel.Multiply(products, windows, templates.T())
	for i := range count {
		norm := f32.StdDev(windows.Row(i)) * float32(math.Sqrt(float64(windows.Cols)))
		correlations = append(correlations, f32.Max(products.Row(i))/(norm+1e-6))
		best = append(best, f32.MaxIdx(products.Row(i)))
	}
	return correlations, best
}
