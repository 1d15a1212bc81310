package neural

import (
	"math"

	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot/internal/num/kernel"
)

// An Optimizer is Muon (Jordan et al., 2024): gradient descent with Nesterov momentum, in
// which each layer's update is orthogonalised. On small networks it needs far fewer steps than Adam.
type Optimizer struct {
	Network     Network
	WeightDecay float32

	momentum                   []float32
	gram, polynomial, previous kernel.Matrix
}

// Step updates the weights, and overwrites the gradient.
func (o *Optimizer) Step(weights, gradient []float32, learningRate float32) {
	const beta = 0.9
	if o.momentum == nil {
		o.momentum = make([]float32, len(weights))
	}
	f32.Scale(o.momentum, o.momentum, beta)
	f32.Add(o.momentum, o.momentum, gradient)
	f32.AddScaled(gradient, beta, o.momentum)
	for _, update := range o.Network.Matrices(gradient) {
		o.orthogonalize(update)
	}
	f32.Scale(weights, weights, 1-learningRate*o.WeightDecay)
	f32.AddScaled(weights, -learningRate, gradient)
}

// orthogonalize moves the singular values of x near 1, by the Newton–Schulz iteration
// x ← a·x + x·(b·G + c·G²), where G = xᵀx.
func (o *Optimizer) orthogonalize(x kernel.Matrix) {
	const a, b, c, iterations = 3.4445, -4.7750, 2.0315, 5
	f32.Scale(x.Data, x.Data, float32(1/math.Sqrt(float64(f32.SumOfSquares(x.Data))+1e-30)))
	gram, polynomial := o.gram.Resize(x.Cols, x.Cols), o.polynomial.Resize(x.Cols, x.Cols)
	previous := o.previous.Resize(x.Rows, x.Cols)
	for range iterations {
		kernel.Multiply(gram, x.T(), x)
		f32.Scale(polynomial.Data, gram.Data, b)
		kernel.MultiplyAdd(polynomial, c, gram, gram)
		copy(previous.Data, x.Data)
		f32.Scale(x.Data, x.Data, a)
		kernel.MultiplyAdd(x, 1, previous, polynomial)
	}
}
