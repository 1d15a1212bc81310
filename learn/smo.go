package learn

import (
	"math"

	"github.com/earshot-audio/earshot/internal/num/kernel"
)

// A dualProblem is that of a binary SVM: minimise ½ βᵀKβ − yᵀβ, subject to
// Σ β = 0 and each β between 0 and y·C. K is the submatrix of gram at rows.
type dualProblem struct {
	gram               kernel.Matrix
	rows               []int32
	kernelCache        [][]float32 // the rows of K used so far
	beta, lower, upper []float64
	residuals          []float64 // y − Kβ: the negative gradient
}

// solveDual fits a machine with y = 1 for the first positiveCount rows and y = −1 for the others, by
// Fan, Chen and Lin's sequential minimal optimisation (JMLR 6, 2005). gram must have a unit diagonal.
func solveDual(gram kernel.Matrix, rows []int32, positiveCount int, c float64) (beta []float64, intercept float64) {
	const tolerance, maxIterations = 1e-3, 10_000_000
	n := len(rows)
	p := dualProblem{
		gram: gram, rows: rows, kernelCache: make([][]float32, n),
		beta: make([]float64, n), lower: make([]float64, n), upper: make([]float64, n), residuals: make([]float64, n),
	}
	for i := range n {
		if i < positiveCount {
			p.upper[i], p.residuals[i] = c, 1
		} else {
			p.lower[i], p.residuals[i] = -c, -1
		}
	}
	for iteration := 0; ; iteration++ {
		i, highest, lowest := p.findMaxViolation()
		if highest-lowest < tolerance || iteration == maxIterations {
			// Any intercept between the two satisfies the optimality conditions.
			return p.beta, (highest + lowest) / 2
		}
		p.optimizePair(i)
	}
}

func (p *dualProblem) kernelRow(i int) []float32 {
	if p.kernelCache[i] == nil {
		gramRow, values := p.gram.Row(int(p.rows[i])), make([]float32, len(p.rows))
		for j, row := range p.rows {
			values[j] = gramRow[row]
		}
		p.kernelCache[i] = values
	}
	return p.kernelCache[i]
}

// findMaxViolation returns the highest residual among coefficients that can increase,
// with its index, and the lowest among those that can decrease.
func (p *dualProblem) findMaxViolation() (index int, highest, lowest float64) {
	highest, lowest = math.Inf(-1), math.Inf(1)
	for i, residual := range p.residuals {
		if residual > highest && p.beta[i] < p.upper[i] {
			index, highest = i, residual
		}
		if residual < lowest && p.beta[i] > p.lower[i] {
			lowest = residual
		}
	}
	return index, highest, lowest
}

// optimizePair increases β[i], and decreases the β[j] that gives the largest second-order gain.
func (p *dualProblem) optimizePair(i int) {
	const minCurvature = 1e-12
	ki := p.kernelRow(i)
	j, bestGain, step := 0, 0.0, 0.0
	for t, residual := range p.residuals {
		if slope := p.residuals[i] - residual; slope > 0 && p.beta[t] > p.lower[t] {
			if newtonStep := slope / max(2-2*float64(ki[t]), minCurvature); slope*newtonStep > bestGain {
				j, bestGain, step = t, slope*newtonStep, newtonStep
			}
		}
	}
	step = min(step, p.upper[i]-p.beta[i], p.beta[j]-p.lower[j])
	p.beta[i] = min(p.beta[i]+step, p.upper[i])
	p.beta[j] = max(p.beta[j]-step, p.lower[j])
	for t, kj := range p.kernelRow(j) {
		p.residuals[t] -= step * float64(ki[t]-kj)
	}
}
