package learn

import (
	"cmp"
	"math"
	"slices"

	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot/internal/num/kernel"
	"github.com/earshot-audio/earshot/internal/num/linear"
	"github.com/earshot-audio/earshot/internal/parallel"
	"github.com/earshot-audio/earshot/internal/sampling"
)

// An Extender is a scorer that can learn more rows and classes without its training data.
type Extender interface {
	Scorer
	// Extend returns a scorer of data.Classes classes, among which its own class i is classIndices[i].
	// Its scores are near data.Targets on data.Rows, where NaN stands for the present score, and
	// change little far from those rows.
	Extend(data Data, classIndices []int) Scorer
}

// Extend implements [Extender]. Of more than 2,048 rows it uses an evenly spaced sample.
//
// The landmarks L stand for the training data. With K the kernel matrix plus the penalty, the
// change δ in the coefficients solves K·δ = (0 on L, target − score on the new rows R).
func (m *RidgeModel) Extend(data Data, classIndices []int) Scorer {
	indices := sampling.Evenly(slices.Collect(parallel.Range(len(data.Rows))), maxAddedRows)
	added, residuals := kernel.NewMatrix(len(indices), m.Embedding.Size()), kernel.NewMatrix(len(indices), data.Classes)
	parallel.For(len(indices), func(i int) {
		row, residual, scores := data.expand(new([]float32), data.Rows[indices[i]]), residuals.Row(i),
			make([]float64, len(classIndices))
		m.Embedding.Embed(added.Row(i), row)
		m.Scores(scores, row)
		copy(residual, data.Targets[indices[i]])
		for class, index := range classIndices {
			residual[index] -= float32(scores[class])
		}
		for class, r := range residual {
			if math.IsNaN(float64(r)) {
				residual[class] = 0
			}
		}
	})
	extended, landmarkCount := m, m.Landmarks.rowCount()
	coefficients := kernel.NewMatrix(data.Classes, landmarkCount+added.Rows)
	if added.Rows > 0 {
		var coupling, schur kernel.Matrix
		extended, coupling, schur = m.addLandmarks(added)
		change := linear.Solve(schur, cmp.Or(m.Lambda, defaultLambda), residuals) // δ on R
		kernel.Copy(coefficients.ColRange(landmarkCount, coefficients.Cols), change.T())
		linear.AddProduct(coefficients.ColRange(0, landmarkCount), -1, change.T(), coupling.T())
	}
	labels := slices.Clone(data.Labels)
	for class, index := range classIndices {
		f32.AccumulateAdd(coefficients.Row(index), m.Coefficients[class*landmarkCount:][:landmarkCount], 0)
		if slices.Contains(m.Classes, int32(class)) {
			labels = append(labels, index)
		}
	}
	result := *extended
	result.Coefficients = coefficients.Data
	result.Classes, _ = encodeLabels(labels)
	result.coverClasses(data)
	return &result
}

// maxAddedRows bounds the size that Extend and Unlearn add to a model, and their time.
const maxAddedRows = 2048

// addLandmarks returns a copy of m with the points R as further landmarks, but no coefficients for them. It
// also returns K_LL⁻¹·K_LR and the Schur complement of K_LL. It rounds the points to their stored values.
func (m *RidgeModel) addLandmarks(points kernel.Matrix) (_ *RidgeModel, coupling, schur kernel.Matrix) {
	k, quantized := sphereKernel{m.Gamma}, quantizeMatrix(points)
	landmarks := kernel.NewMatrix(m.Landmarks.rowCount(), m.Embedding.Size())
	m.Landmarks.dequantize(landmarks)
	crossKernel := k.applyRows(linear.Product(landmarks, points.T()))
	coupling = linear.Solve(k.applyRows(linear.Gram(landmarks)), cmp.Or(m.Lambda, defaultLambda), crossKernel)
	schur = k.applyRows(linear.Gram(points))
	linear.AddProduct(schur, -1, crossKernel.T(), coupling)
	updated := *m
	updated.Landmarks.Values = slices.Concat(m.Landmarks.Values, quantized.Values)
	updated.Landmarks.Scales = slices.Concat(m.Landmarks.Scales, quantized.Scales)
	return &updated, coupling, schur
}
