package linear

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/tphakala/simd/f32"
	"gonum.org/v1/gonum/mat"

	"github.com/earshot-audio/earshot/internal/num/kernel"
)

func newNoise(rows, cols int) Matrix {
	random, m := rand.New(rand.NewPCG(uint64(rows), uint64(cols))), kernel.NewMatrix(rows, cols)
	for i := range m.Data {
		m.Data[i] = float32(random.NormFloat64())
	}
	return m
}

func toDense(m Matrix) *mat.Dense {
	d := mat.NewDense(m.Rows, m.Cols, nil)
	d.Apply(func(i, j int, _ float64) float64 { return float64(m.At(i, j)) }, d)
	return d
}

func TestSolveMatchesGonum(t *testing.T) {
	for _, n := range []int{1, 5, 16, 17, 100, 270} {
		x, b := newNoise(n, n/2+1), newNoise(n, 3)
		var a, expected mat.Dense
		a.Mul(toDense(x), toDense(x).T())
		for i := range n {
			a.Set(i, i, a.At(i, i)+2)
		}
		if err := expected.Solve(&a, toDense(b)); err != nil {
			t.Fatal(err)
		}
		if actual := toDense(Solve(Gram(x), 2, b)); !mat.EqualApprox(actual, &expected, 1e-3) {
			t.Errorf("order %d: the solution differs from gonum's", n)
		}
	}
}

func TestPrincipalSpansHighVarianceColumns(t *testing.T) {
	const rank = 5
	x := newNoise(300, 40)
	for i := range x.Rows {
		f32.Scale(x.Row(i)[:rank], x.Row(i)[:rank], 8)
	}
	basis := PrincipalComponents(x, x.RowRange(0, rank), 2)
	for i := range rank {
		if energy := f32.SumOfSquares(basis.Row(i)[:rank]); !(math.Abs(float64(energy)-1) < 0.02) {
			t.Errorf("row %d has energy %.3f in the high-variance columns, expected 1", i, energy)
		}
	}
}
