// Package lbfgs minimises smooth functions of many variables by L-BFGS with
// backtracking (Nocedal and Wright, Numerical Optimization, algorithm 7.5).
// Gonum's float64 implementation would spend longer on its vectors than on the objective.
package lbfgs

import (
	"context"
	"slices"

	"github.com/tphakala/simd/f32"
)

// An Objective is a smooth function.
type Objective interface {
	Value(point []float32) float64
	// Gradient is called only with the point of the latest call to Value.
	Gradient(dst, point []float32)
}

// Minimise updates point until isDone, which is called before each step, returns true,
// or the line search finds no decrease at float32 precision.
func Minimise(ctx context.Context, f Objective, point []float32, isDone func(step int, gradient []float32) bool) error {
	const maxHalvings, sufficientDecrease = 30, 1e-4 // c₁ of the Armijo condition
	gradient, previous := make([]float32, len(point)), make([]float32, len(point))
	direction, trial := make([]float32, len(point)), make([]float32, len(point))
	value := f.Value(point)
	f.Gradient(gradient, point)
	var history corrections
	for step := 0; !isDone(step, gradient) && ctx.Err() == nil; step++ {
		history.computeDirection(direction, gradient)
		for halvings := 0; ; halvings++ {
			predictedChange := float64(f32.DotProduct(direction, gradient))
			if halvings == maxHalvings || !(predictedChange < 0) {
				return nil
			}
			f32.Add(trial, point, direction)
			if next := f.Value(trial); next < value+sufficientDecrease*predictedChange {
				value = next
				break
			}
			f32.Scale(direction, direction, 0.5)
		}
		copy(point, trial)
		gradient, previous = previous, gradient
		f.Gradient(gradient, point)
		f32.Sub(previous, gradient, previous)
		history.add(direction, previous)
	}
	return context.Cause(ctx)
}

// corrections are the latest correction pairs, oldest first.
type corrections []correction

type correction struct {
	step, change []float32 // s and y: the differences of the points and of their gradients
	curvature    float32   // s·y
}

const historyLength = 10

func (h *corrections) add(step, change []float32) {
	curvature := f32.DotProduct(step, change)
	if curvature <= 0 {
		return // the inverse Hessian estimate must stay positive definite
	}
	var oldest correction // its storage is reused
	if len(*h) == historyLength {
		oldest, *h = (*h)[0], (*h)[1:]
	}
	*h = append(*h, correction{append(oldest.step[:0], step...), append(oldest.change[:0], change...), curvature})
}

// computeDirection estimates the Newton step by the two-loop recursion.
func (h corrections) computeDirection(dst, gradient []float32) {
	f32.Neg(dst, gradient)
	if len(h) == 0 {
		f32.Normalize(dst, dst)
		return
	}
	var alphas [historyLength]float32
	for i, c := range slices.Backward(h) {
		alphas[i] = f32.DotProduct(c.step, dst) / c.curvature
		f32.AddScaled(dst, -alphas[i], c.change)
	}
	latest := h[len(h)-1]
	f32.Scale(dst, dst, latest.curvature/f32.SumOfSquares(latest.change))
	for i, c := range h {
		f32.AddScaled(dst, alphas[i]-f32.DotProduct(c.change, dst)/c.curvature, c.step)
	}
}
