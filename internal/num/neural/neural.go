// Package neural trains and runs small convolutional networks over time. A signal is
// a flat slice, by frame, then by position, then by channel. Every layer is a matrix product.
package neural

import (
	"math"
	"math/rand/v2"

	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot/internal/num/kernel"
)

// A Layer is a convolution with zero padding, over a signal viewed as rows of Stride values:
//
//	y[r] = b + Σ_k x[r+Taps[k] …]·W_k, where x[r …] is Width values from row r on.
//
// With several rows per frame it is two-dimensional, and strided along the second axis.
type Layer struct {
	Stride, Width int   // Width is a multiple of Stride
	Taps          []int // in rows
	Outputs       int   // fastest if it is a multiple of 16
	Kind          Kind
}

// A Kind is what a layer does besides its convolution.
type Kind int

// The kinds of layer. The last two have as many outputs as inputs.
const (
	Linear   Kind = iota // y
	ReLU                 // max(0, y)
	Residual             // x + max(0, y)
	Context              // x + max(0, y), where y is of the mean row of x
)

func (l Layer) fanIn() int { return len(l.Taps) * l.Width }

// A Network is an architecture. Its weights are a slice that holds a matrix for each
// layer, of a row for each input and a last row of biases.
type Network []Layer

// Size returns the number of weights.
func (n Network) Size() (size int) {
	for _, l := range n {
		size += (l.fanIn() + 1) * l.Outputs
	}
	return size
}

// Matrices returns each layer's view of the weights.
func (n Network) Matrices(weights []float32) []kernel.Matrix {
	matrices := make([]kernel.Matrix, len(n))
	for i, l := range n {
		size := (l.fanIn() + 1) * l.Outputs
		matrices[i] = kernel.Dense(weights[:size], l.Outputs)
		weights = weights[size:]
	}
	return matrices
}

// NewWeights returns random weights that preserve a signal's variance (He et al., 2015).
// Residual branches start small, so that the network needs no normalisation layers.
func (n Network) NewWeights(random *rand.Rand) []float32 {
	gains := map[Kind]float64{Linear: 0.3, ReLU: 2, Residual: 0.2, Context: 0.2}
	weights := make([]float32, n.Size())
	for i, m := range n.Matrices(weights) {
		deviation := math.Sqrt(gains[n[i].Kind] / float64(n[i].fanIn()))
		for j := range m.Data[:n[i].fanIn()*m.Cols] {
			m.Data[j] = float32(deviation * random.NormFloat64())
		}
	}
	return weights
}

// A Workspace holds the activations of one signal. It is not safe for concurrent use.
type Workspace struct {
	layers          []activations
	gradients       [2][]float32
	ones, mask      []float32
	transposed, row kernel.Matrix
}

type activations struct {
	input  []float32     // of the convolution: the layer's own, or its mean row
	branch kernel.Matrix // y, after any rectification
	output []float32     // of a layer that adds its branch to its input
	mean   []float32
}

// Forward returns the network's output for a signal. It is valid until the next call.
func (w *Workspace) Forward(n Network, weights, x []float32) []float32 {
	w.layers = append(w.layers, make([]activations, max(0, len(n)-len(w.layers)))...)
	for i, m := range n.Matrices(weights) {
		l, a := n[i], &w.layers[i]
		a.input = x
		if l.Kind == Context {
			clear(kernel.Resize(&a.mean, l.Stride))
			rows := kernel.Dense(x, l.Stride)
			w.addColumnSums(kernel.Dense(a.mean, l.Stride), 1/float32(rows.Rows), rows)
			a.input = a.mean
		}
		y := a.branch.Resize(len(a.input)/l.Stride, l.Outputs)
		tile(y.Data, m.Row(l.fanIn()))
		for k := range l.Taps {
			windows, start, end := l.windows(a.input, k)
			kernel.MultiplyAdd(y.RowRange(start, end), 1, windows, m.RowRange(k*l.Width, (k+1)*l.Width))
		}
		if l.Kind != Linear {
			f32.ReLUInPlace(y.Data)
		}
		if l.Kind < Residual {
			x = y.Data
			continue
		}
		tile(kernel.Resize(&a.output, len(x)), y.Data)
		f32.Add(a.output, a.output, x)
		x = a.output
	}
	return x
}

// windows returns the inputs of tap k, and the range of output rows for which they lie within x.
func (l Layer) windows(x []float32, k int) (windows kernel.Matrix, start, end int) {
	rowCount, offset := len(x)/l.Stride, l.Taps[k]
	windowCount := rowCount + 1 - l.Width/l.Stride
	all := kernel.Matrix{Data: x, Rows: windowCount, Cols: l.Width, RowStride: l.Stride, ColStride: 1}
	start = max(0, -offset)
	end = max(start, min(rowCount, all.Rows-offset))
	return all.RowRange(start+offset, end+offset), start, end
}

// tile fills dst with copies of pattern.
func tile(dst, pattern []float32) {
	for filled := copy(dst, pattern); filled < len(dst); {
		filled += copy(dst[filled:], dst[:filled])
	}
}

func (w *Workspace) addColumnSums(dst kernel.Matrix, scale float32, m kernel.Matrix) {
	for len(w.ones) < m.Rows {
		w.ones = append(w.ones, 1)
	}
	kernel.MultiplyAdd(dst, scale, kernel.Dense(w.ones[:m.Rows], m.Rows), m)
}

// Backward adds to dst the gradient of a loss with respect to the weights, given its
// gradient with respect to the output of the last Forward, which it overwrites.
func (w *Workspace) Backward(dst []float32, n Network, weights, gradient []float32) {
	matrices, weightGradients, spare := n.Matrices(weights), n.Matrices(dst), 0
	for i := len(n) - 1; i >= 0; i-- {
		l, a := n[i], &w.layers[i]
		dy := w.branchGradient(l, a, gradient)
		w.addColumnSums(weightGradients[i].RowRange(l.fanIn(), l.fanIn()+1), 1, dy)
		for k := range l.Taps {
			windows, start, end := l.windows(a.input, k)
			tapGradient := weightGradients[i].RowRange(k*l.Width, (k+1)*l.Width)
			kernel.MultiplyAdd(tapGradient, 1, windows.T(), dy.RowRange(start, end))
		}
		if i == 0 {
			return
		}
		if l.Kind == Residual {
			w.addInputGradient(gradient, l, matrices[i], dy)
			continue
		}
		dx := kernel.Resize(&w.gradients[spare], len(a.input))
		clear(dx)
		w.addInputGradient(dx, l, matrices[i], dy)
		if l.Kind == Context {
			tile(kernel.Resize(&w.mask, len(gradient)), dx)
			f32.AddScaled(gradient, float32(l.Stride)/float32(len(gradient)), w.mask)
			continue
		}
		gradient, spare = dx, 1-spare
	}
}

// branchGradient returns the gradient with respect to a layer's y.
func (w *Workspace) branchGradient(l Layer, a *activations, gradient []float32) kernel.Matrix {
	if l.Kind == Linear {
		return kernel.Dense(gradient, l.Outputs)
	}
	if l.Kind == Context {
		w.row.Resize(1, l.Outputs).Clear()
		w.addColumnSums(w.row, 1, kernel.Dense(gradient, l.Outputs))
		gradient = w.row.Data
	}
	const epsilon = 0x1p-60 // scaled by its inverse, any positive activation becomes 1
	mask := kernel.Resize(&w.mask, len(gradient))
	f32.ClampScale(mask, a.branch.Data, 0, epsilon, 1/epsilon)
	f32.Mul(mask, mask, gradient)
	return kernel.Dense(mask, l.Outputs)
}

// addInputGradient takes each window a row at a time, since the windows overlap.
func (w *Workspace) addInputGradient(dx []float32, l Layer, weights, dy kernel.Matrix) {
	transposed := w.transposed.Resize(l.Outputs, l.fanIn())
	kernel.Copy(transposed, weights.RowRange(0, l.fanIn()).T())
	for k := range l.Taps {
		windows, start, end := l.windows(dx, k)
		for j := 0; j < l.Width; j += l.Stride {
			column := k*l.Width + j
			kernel.MultiplyAdd(windows.ColRange(j, j+l.Stride), 1, dy.RowRange(start, end),
				transposed.ColRange(column, column+l.Stride))
		}
	}
}
