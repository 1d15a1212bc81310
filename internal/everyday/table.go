package everyday

import (
	"math"

	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot/internal/num/kernel"
	"github.com/earshot-audio/earshot/internal/num/linear"
	"github.com/earshot-audio/earshot/learn"
)

// A Table holds compressed vectors: each is Mean + Scale·(coefficients·Basis).
type Table struct {
	Mean, Scale []float32
	Basis       Quantized // rank × columns
	Parts       [len(Rates)]Part
}

// A Part holds the vectors of one rate, in a random order.
type Part struct {
	Coefficients Quantized // rank × rows
	Labels       []int     // the category of each row
	Groups       []int     // and its source recording
}

// A Quantized matrix has 8-bit values, and a step for each row.
type Quantized struct {
	Values []byte
	Steps  []float32
}

func quantize(m kernel.Matrix) (q Quantized) {
	for i := range m.Rows {
		step := max(f32.MaxAbs(m.Row(i))/math.MaxInt8, math.SmallestNonzeroFloat32)
		q.Steps = append(q.Steps, step)
		for _, x := range m.Row(i) {
			q.Values = append(q.Values, byte(int8(math.Round(float64(x/step)))))
		}
	}
	return q
}

func (q Quantized) expand() kernel.Matrix {
	m := kernel.NewMatrix(len(q.Steps), len(q.Values)/len(q.Steps))
	for i, value := range q.Values {
		m.Data[i] = float32(int8(value)) * q.Steps[i/m.Cols]
	}
	return m
}

// Compress returns a table of the rows of each rate, with rank principal components.
func Compress(parts [len(Rates)]learn.Data, rank int) Table {
	const iterations = 3
	all := learn.Data{ColumnWeights: parts[0].ColumnWeights}
	for _, part := range parts {
		all.Rows = append(all.Rows, part.Rows...)
	}
	n := learn.FitNormalizer(all)
	t := Table{Mean: n.Scaler.Mean, Scale: make([]float32, len(n.Weights))}
	f32.Mul(n.Weights, n.Weights, n.Scaler.Scale)
	for j, weight := range n.Weights {
		if weight > 0 {
			t.Scale[j] = 1 / weight
		}
	}
	x := kernel.NewMatrix(len(all.Rows), len(t.Mean))
	for i, row := range all.Rows {
		f32.Sub(x.Row(i), row, t.Mean)
		f32.Mul(x.Row(i), x.Row(i), n.Weights)
	}
	t.Basis = quantize(linear.PrincipalComponents(x, x.RowRange(0, rank), iterations))
	start := 0
	for i, part := range parts {
		coefficients := linear.Product(t.Basis.expand(), x.RowRange(start, start+len(part.Rows)).T())
		t.Parts[i] = Part{quantize(coefficients), part.Labels, part.Groups}
		start += len(part.Rows)
	}
	return t
}

// decode returns the first count rows of a rate whose labels satisfy keep.
func (t Table) decode(rateIndex, count int, keep func(label int) bool) (data learn.Data) {
	part := t.Parts[rateIndex]
	coefficients := linear.Clone(part.Coefficients.expand().T())
	for i, label := range part.Labels {
		if keep(label) && len(data.Labels) < count {
			copy(coefficients.Row(len(data.Labels)), coefficients.Row(i))
			data.Labels = append(data.Labels, label)
			data.Groups = append(data.Groups, part.Groups[i])
		}
	}
	x := linear.Product(coefficients.RowRange(0, len(data.Labels)), t.Basis.expand())
	for i := range x.Rows {
		f32.FMA(x.Row(i), x.Row(i), t.Scale, t.Mean)
		data.Rows = append(data.Rows, x.Row(i))
	}
	return data
}
