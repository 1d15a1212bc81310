package lbfgs

import (
	"math"
	"testing"
)

// rosenbrock is the Rosenbrock function, whose minimum is at (1, 1).
type rosenbrock struct{}

func (rosenbrock) Value(p []float32) float64 {
	x, y := float64(p[0]), float64(p[1])
	return (1-x)*(1-x) + 100*(y-x*x)*(y-x*x)
}

func (rosenbrock) Gradient(dst, p []float32) {
	x, y := p[0], p[1]
	dst[0], dst[1] = 2*(x-1)-400*x*(y-x*x), 200*(y-x*x)
}

func TestMinimiseConvergesOnRosenbrock(t *testing.T) {
	point := []float32{-1.2, 1}
	err := Minimise(t.Context(), rosenbrock{}, point, func(steps int, _ []float32) bool { return steps == 1000 })
	if err != nil || math.Hypot(float64(point[0]-1), float64(point[1]-1)) > 1e-3 {
		t.Errorf("point is %v with error %v, expected (1, 1)", point, err)
	}
}
