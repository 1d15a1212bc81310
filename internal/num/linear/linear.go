// Package linear provides parallel float32 linear algebra, built on package
// kernel's matrix product. No result depends on the number of cores.
package linear

import (
	"math"

	"github.com/earshot-audio/earshot/internal/num/kernel"
	"github.com/earshot-audio/earshot/internal/parallel"
)

// Matrix is a view of float32s.
type Matrix = kernel.Matrix

// stripRows is the unit of parallel work: one cache block of the matrix product.
const stripRows = 240

// Product returns a·b.
func Product(a, b Matrix) Matrix {
	product := kernel.NewMatrix(a.Rows, b.Cols)
	AddProduct(product, 1, a, b)
	return product
}

// AddProduct adds scale·a·b to dst.
func AddProduct(dst Matrix, scale float32, a, b Matrix) {
	parallel.Blocks(dst.Rows, stripRows, func(from, to int) {
		kernel.MultiplyAdd(dst.RowRange(from, to), scale, a.RowRange(from, to), b)
	})
}

// AddLowerProduct is [AddProduct] for a lower triangular a, in half the time.
func AddLowerProduct(dst Matrix, scale float32, a, b Matrix) {
	parallel.Blocks(dst.Rows, stripRows, func(from, to int) {
		from, to = dst.Rows-to, dst.Rows-from // the longest strips first
		kernel.MultiplyAdd(dst.RowRange(from, to), scale, a.Block(from, 0, to-from, to), b.RowRange(0, to))
	})
}

// addProductWithUpper is [AddProduct] for an upper triangular b, in half the time.
func addProductWithUpper(dst, a, b Matrix) {
	const stripCols = 256
	parallel.Blocks(dst.Rows, stripRows, func(from, to int) {
		for start := 0; start < dst.Cols; start += stripCols {
			end := min(dst.Cols, start+stripCols)
			block := dst.Block(from, start, to-from, end-start)
			kernel.MultiplyAdd(block, 1, a.Block(from, 0, to-from, end), b.Block(0, start, end, end-start))
		}
	})
}

// Gram returns a·aᵀ.
func Gram(a Matrix) Matrix {
	gram := kernel.NewMatrix(a.Rows, a.Rows)
	AddGram(gram, 1, a)
	return gram
}

// AddGram adds scale·a·aᵀ to the symmetric dst, in half the time of a product.
func AddGram(dst Matrix, scale float32, a Matrix) {
	parallel.Blocks(dst.Rows, stripRows, func(from, to int) {
		from, to = dst.Rows-to, dst.Rows-from // the longest strips first
		kernel.MultiplyAdd(dst.Block(from, 0, to-from, to), scale, a.RowRange(from, to), a.RowRange(0, to).T())
		kernel.Copy(dst.Block(0, from, from, to-from), dst.Block(from, 0, to-from, from).T())
	})
}

// Clone returns a dense copy of a.
func Clone(a Matrix) Matrix {
	clone := kernel.NewMatrix(a.Rows, a.Cols)
	kernel.Copy(clone, a)
	return clone
}

// baseSize is the largest order that [Whiten] factorises without recursion.
const baseSize = 16

// Whiten replaces the symmetric, positive semi-definite a by the lower triangular
// w for which w·(a + ridge·I)·wᵀ = I: the inverse of the Cholesky factor. The
// inverse of a + ridge·I is then wᵀ·w. ridge must be positive.
func Whiten(a Matrix, ridge float32) Matrix {
	if a.Rows <= baseSize {
		whitenUnblocked(a, float64(ridge))
		return a
	}
	head := (a.Rows/2 + baseSize - 1) / baseSize * baseSize
	tail := a.Rows - head
	a11, a21, a22 := a.Block(0, 0, head, head), a.Block(head, 0, tail, head), a.Block(head, head, tail, tail)
	factor := kernel.NewMatrix(tail, head)
	addProductWithUpper(factor, a21, Whiten(a11, ridge).T())
	AddGram(a22, -1, factor)
	Whiten(a22, ridge)
	a21.Clear()
	AddLowerProduct(a21, -1, a22, Product(factor, a11))
	a.Block(0, head, head, tail).Clear()
	return a
}

func whitenUnblocked(a Matrix, ridge float64) {
	var factor, inverse [baseSize][baseSize]float64
	for i := range a.Rows {
		for j := range i + 1 {
			sum := float64(a.At(i, j))
			for k := range j {
				sum -= factor[i][k] * factor[j][k]
			}
			if j < i {
				factor[i][j] = sum / factor[j][j]
			} else {
				factor[i][i] = math.Sqrt(math.Abs(sum) + ridge) // only rounding makes sum negative
			}
		}
		inverse[i][i] = 1
		for j := range a.Cols {
			for k := j; k < i; k++ {
				inverse[i][j] -= factor[i][k] * inverse[k][j]
			}
			inverse[i][j] /= factor[i][i]
			a.Row(i)[j] = float32(inverse[i][j])
		}
	}
}

// Solve returns (a + ridge·I)⁻¹·b, overwriting a as [Whiten] does.
func Solve(a Matrix, ridge float32, b Matrix) Matrix {
	w := Whiten(a, ridge)
	return Product(w.T(), Product(w, b))
}

// Orthonormalize returns orthonormal rows that span those of a, as Gram–Schmidt
// does. A row that depends linearly on the preceding ones becomes nearly zero.
func Orthonormalize(a Matrix) Matrix {
	const relativeRidge, minRidge = 1e-4, 1e-20
	gram := Gram(a)
	var trace float32
	for i := range gram.Rows {
		trace += gram.At(i, i)
	}
	return Product(Whiten(gram, relativeRidge*trace/float32(a.Rows)+minRidge), a)
}

// PrincipalComponents returns orthonormal rows that span nearly the same space as the
// leading principal components of x's rows. It refines the rows of basis by
// subspace iteration.
func PrincipalComponents(x, basis Matrix, iterations int) Matrix {
	for range iterations {
		basis = Product(Orthonormalize(Product(basis, x.T())), x)
	}
	return Orthonormalize(basis)
}
