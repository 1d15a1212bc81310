package neural

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tphakala/simd/f32"
	"gonum.org/v1/gonum/mat"

	"github.com/earshot-audio/earshot/internal/num/kernel"
)

func randomValues(random *rand.Rand, n int) []float32 {
	values := make([]float32, n)
	for i := range values {
		values[i] = float32(random.NormFloat64())
	}
	return values
}

func TestForwardMatchesTheDefinition(t *testing.T) {
	const rowCount = 9
	l, random := Layer{Stride: 3, Width: 6, Taps: []int{-4, 0, 2}, Outputs: 5}, rand.New(rand.NewPCG(1, 0))
	weights, x := randomValues(random, Network{l}.Size()), randomValues(random, rowCount*l.Stride)
	for i, actual := range new(Workspace).Forward(Network{l}, weights, x) {
		row, output := i/l.Outputs, i%l.Outputs
		expected := weights[l.fanIn()*l.Outputs+output]
		for k, tap := range l.Taps {
			start := (row + tap) * l.Stride
			for j := 0; j < l.Width && start >= 0 && start+l.Width <= len(x); j++ {
				expected += x[start+j] * weights[(k*l.Width+j)*l.Outputs+output]
			}
		}
		if math.Abs(float64(actual-expected)) > 1e-4 {
			t.Errorf("output %d of row %d is %g, expected %g", output, row, actual, expected)
		}
	}
}

func TestBackwardMatchesFiniteDifferences(t *testing.T) {
	n := Network{
		{Stride: 4, Width: 8, Taps: []int{-4, 0, 4}, Outputs: 4, Kind: ReLU},
		{Stride: 8, Width: 16, Taps: []int{-2, 0, 2}, Outputs: 16, Kind: ReLU},
		{Stride: 32, Width: 32, Taps: []int{0}, Outputs: 16},
		{Stride: 16, Width: 16, Taps: []int{-3, 0, 3}, Outputs: 16, Kind: Residual},
		{Stride: 16, Width: 16, Taps: []int{0}, Outputs: 16, Kind: Context},
		{Stride: 16, Width: 16, Taps: []int{0}, Outputs: 3},
	}
	const frameCount, step = 10, 1e-3
	random, workspace := rand.New(rand.NewPCG(1, 0)), new(Workspace)
	weights, x := n.NewWeights(random), randomValues(random, frameCount*16)
	target := randomValues(random, frameCount*3) // the loss is the dot product of the output with it
	gradient := make([]float32, len(weights))
	workspace.Forward(n, weights, x)
	workspace.Backward(gradient, n, weights, slices.Clone(target))
	for layer, m := range n.Matrices(weights) {
		var signal, noise float64
		for i, actual := range n.Matrices(gradient)[layer].Data {
			weight, difference := m.Data[i], 0.0
			for _, sign := range []float32{1, -1} {
				m.Data[i] = weight + sign*step
				difference += float64(sign * f32.DotProduct(workspace.Forward(n, weights, x), target))
			}
			m.Data[i] = weight
			signal += difference * difference / (4 * step * step)
			noise += math.Pow(difference/(2*step)-float64(actual), 2)
		}
		// A difference that crosses a ReLU's corner is itself inexact.
		if relativeError := math.Sqrt(noise / signal); !(relativeError < 0.03) {
			t.Errorf("layer %d has a relative error of %.3f", layer, relativeError)
		}
	}
}

func TestOrthogonalizeBringsSingularValuesNearOne(t *testing.T) {
	x := kernel.Dense(randomValues(rand.New(rand.NewPCG(1, 0)), 50*16), 16)
	new(Optimizer).orthogonalize(x)
	dense := mat.NewDense(x.Rows, x.Cols, nil)
	dense.Apply(func(i, j int, _ float64) float64 { return float64(x.At(i, j)) }, dense)
	var svd mat.SVD
	svd.Factorize(dense, mat.SVDNone)
	if values := svd.Values(nil); slices.Min(values) < 0.6 || slices.Max(values) > 1.25 {
		t.Errorf("the singular values are %.2f", values)
	}
}
