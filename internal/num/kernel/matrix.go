package kernel

import "fmt"

// A Matrix is a view of float32s: element (i, j) is Data[i*RowStride+j*ColStride].
// One of the strides is 1. Rows may overlap, as the frames of a signal do.
type Matrix struct {
	Data                 []float32
	Rows, Cols           int
	RowStride, ColStride int
}

// NewMatrix returns a dense matrix of zeros.
func NewMatrix(rows, cols int) Matrix {
	return Matrix{make([]float32, rows*cols), rows, cols, cols, 1}
}

// Dense returns a row-major view of data.
func Dense(data []float32, cols int) Matrix {
	return Matrix{data, len(data) / cols, cols, cols, 1}
}

// Resize makes m dense, with this shape and unspecified contents, reusing its storage if possible.
func (m *Matrix) Resize(rows, cols int) Matrix {
	*m = Matrix{Resize(&m.Data, rows*cols), rows, cols, cols, 1}
	return *m
}

// Resize sets len(*buffer) to n, with unspecified contents, reusing its storage if possible.
func Resize[T any](buffer *[]T, n int) []T {
	if cap(*buffer) < n {
		*buffer = make([]T, n, max(n, growCapacity(cap(*buffer))))
	}
	*buffer = (*buffer)[:n]
	return *buffer
}

// growCapacity keeps a buffer from being reallocated for each of many slightly longer inputs.
func growCapacity(capacity int) int { return capacity + capacity/4 }

// At returns element (i, j).
func (m Matrix) At(i, j int) float32 { return m.Data[i*m.RowStride+j*m.ColStride] }

// Row returns row i of a matrix that is not transposed.
func (m Matrix) Row(i int) []float32 { return m.Data[i*m.RowStride:][:m.Cols] }

// T returns a transposed view.
func (m Matrix) T() Matrix { return Matrix{m.Data, m.Cols, m.Rows, m.ColStride, m.RowStride} }

// Block returns a view of rows by cols elements, starting at (i, j).
func (m Matrix) Block(i, j, rows, cols int) Matrix {
	m.Rows, m.Cols = rows, cols
	if rows == 0 || cols == 0 {
		m.Data = nil
		return m
	}
	m.Data = m.Data[i*m.RowStride+j*m.ColStride:][:(rows-1)*m.RowStride+(cols-1)*m.ColStride+1]
	return m
}

// RowRange returns a view of rows i to j-1.
func (m Matrix) RowRange(i, j int) Matrix { return m.Block(i, 0, j-i, m.Cols) }

// ColRange returns a view of columns i to j-1.
func (m Matrix) ColRange(i, j int) Matrix { return m.Block(0, i, m.Rows, j-i) }

// Clear sets every element of a matrix that is not transposed to zero.
func (m Matrix) Clear() {
	if m.RowStride == m.Cols {
		clear(m.Data[:m.Rows*m.Cols])
		return
	}
	for i := range m.Rows {
		clear(m.Row(i))
	}
}

// checkBounds panics unless Data holds the last element, as the assembly assumes. m is not empty.
func (m *Matrix) checkBounds() { _ = m.Data[(m.Rows-1)*m.RowStride+(m.Cols-1)*m.ColStride] }

func (m Matrix) formatShape() string {
	return fmt.Sprintf("%d×%d with ColStride %d", m.Rows, m.Cols, m.ColStride)
}

// Copy sets dst, which is not transposed, to src, which may be.
func Copy(dst, src Matrix) {
	if dst.Rows != src.Rows || dst.Cols != src.Cols || dst.ColStride != 1 {
		panic(fmt.Sprintf("kernel: cannot copy src (%s) to dst (%s)", src.formatShape(), dst.formatShape()))
	}
	switch {
	case dst.Rows == 0 || dst.Cols == 0:
	case src.ColStride == 1:
		for i := range dst.Rows {
			copy(dst.Row(i), src.Row(i))
		}
	case vectorized && src.RowStride == 1 && min(dst.Rows, dst.Cols) >= lanes:
		transpose(&dst, &src)
	default:
		for j := range dst.Cols {
			to, from := dst.Data[j:], src.Data[j*src.ColStride:]
			for i := range dst.Rows {
				to[i*dst.RowStride] = from[i*src.RowStride]
			}
		}
	}
}

// CopyScaled sets row i of the dense dst to gains[i] times row i of src, which is transposed.
func CopyScaled(dst, src Matrix, gains []float32) {
	gains = gains[:dst.Rows]
	if !vectorized || src.RowStride != 1 || dst.Rows == 0 || dst.Rows%lanes != 0 || dst.Cols%lanes != 0 {
		Copy(dst, src)
		ScaleRows(dst.Data, dst.Data, gains, dst.Cols)
		return
	}
	src = src.Block(0, 0, dst.Rows, dst.Cols)
	dst.checkBounds()
	for j := 0; j < dst.Cols; j += lanes {
		transposeScaled(&dst.Data[j], &src.Data[j*src.ColStride], &gains[0], dst.RowStride, src.ColStride, dst.Rows)
	}
}

// transpose copies blocks of lanes × lanes elements. A partial block overlaps its neighbour.
func transpose(dst, src *Matrix) {
	dst.checkBounds()
	src.checkBounds()
	alignedRows, last := dst.Rows&^(lanes-1), dst.Rows-lanes
	for column := 0; column < dst.Cols; column += lanes {
		j := min(column, dst.Cols-lanes)
		to, from := dst.Data[j:], src.Data[j*src.ColStride:]
		transposeStrip(&to[0], &from[0], dst.RowStride, src.ColStride, alignedRows)
		if alignedRows < dst.Rows {
			transposeStrip(&to[last*dst.RowStride], &from[last], dst.RowStride, src.ColStride, lanes)
		}
	}
}
