package learn

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"math"
	"sync"
	"unsafe"

	"github.com/tphakala/simd/f32"
	"github.com/tphakala/simd/i8"

	"github.com/earshot-audio/earshot/internal/num/kernel"
)

// An Embedding maps rows to low-dimensional unit vectors, for cosine similarity. It whitens
// the nuisance covariance: that of the differences within a class, and between a row and
// its variants. It is immutable and safe for concurrent use.
type Embedding struct {
	Normalizer Normalizer      `json:"balance"`
	Projection quantizedMatrix `json:"projection"` // of standardised rows; includes Normalizer.Weights
}

// FitEmbedding fits an embedding of at most size dimensions. tolerance regularises the nuisance
// covariance: a smaller value suppresses nuisance directions more, and 4 suits most data.
func FitEmbedding(ctx context.Context, data Data, size int, tolerance float64, seed uint64) (Embedding, error) {
	if err := data.validate(); err != nil {
		return Embedding{}, err
	}
	s := newSubspace(ctx, data, maxSubspaceSize, seed)
	if ctx.Err() != nil {
		return Embedding{}, context.Cause(ctx)
	}
	return s.newEmbedding(s.fitMetric(tolerance, size)), nil
}

// Size returns the number of dimensions.
func (e Embedding) Size() int { return e.Projection.rowCount() }

// Embed writes row's vector to dst.
func (e Embedding) Embed(dst, row []float32) {
	s := scratchPool.Get().(*scratch)
	defer scratchPool.Put(s)
	copy(dst, e.embedRows([][]float32{row}, s).Data)
}

// embedRows returns a vector for each row, in s. It leaves the standardised rows in s.standardized.
func (e Embedding) embedRows(rows [][]float32, s *scratch) kernel.Matrix {
	standardized, embedded := s.standardized.Resize(len(rows), len(rows[0])), s.embedded.Resize(len(rows), e.Size())
	for i, row := range rows {
		e.Normalizer.standardize(standardized.Row(i), row)
	}
	e.Projection.multiply(embedded, standardized, s)
	for i := range rows {
		f32.Normalize(embedded.Row(i), embedded.Row(i))
	}
	return embedded
}

// Validate returns an error unless e is consistent and accepts rows of columnCount values.
func (e Embedding) Validate(columnCount int) error {
	return cmp.Or(e.Normalizer.validate(columnCount), e.Projection.validate("Projection", columnCount))
}

// scratch holds the buffers for one batch of predictions.
type scratch struct {
	quantized                                    []int8
	scales                                       []float32
	products                                     []int32
	standardized, embedded, similarities, scores kernel.Matrix
}

var scratchPool = sync.Pool{New: func() any { return new(scratch) }}

// A quantizedMatrix has int8 elements. It is a quarter of the size of a float32
// matrix, and its products, which are memory-bound, are several times as fast.
type quantizedMatrix struct {
	Values []byte          `json:"values"` // int8, row-major
	Scales packed[float32] `json:"steps"`  // the quantisation step of each row
}

// quantizeMatrix also rounds m in place, to the values that the result represents.
func quantizeMatrix(m kernel.Matrix) quantizedMatrix {
	q := quantizedMatrix{make([]byte, m.Rows*m.Cols), make([]float32, m.Rows)}
	for i := range m.Rows {
		q.Scales[i] = quantizeVector(q.row(i, m.Cols), m.Row(i))
	}
	q.dequantize(m)
	return q
}

// quantizeVector writes x/scale to dst.
func quantizeVector(dst []int8, x []float32) (scale float32) {
	const minScale = 1e-20 // avoids division by zero
	scale = max(f32.MaxAbs(x)/math.MaxInt8, minScale)
	i8.Quantize(dst, x, scale, 0)
	return scale
}

func (q quantizedMatrix) dequantize(dst kernel.Matrix) {
	for i, scale := range q.Scales {
		i8.Dequantize(dst.Row(i), q.row(i, dst.Cols), scale, 0)
	}
}

func (q quantizedMatrix) rowCount() int { return len(q.Scales) }

func (q quantizedMatrix) row(i, columnCount int) []int8 { return q.rowRange(i, i+1, columnCount) }

func (q quantizedMatrix) rowRange(start, end, columnCount int) []int8 {
	values := q.Values[start*columnCount : end*columnCount]
	return unsafe.Slice((*int8)(unsafe.Pointer(&values[0])), len(values))
}

// multiply sets each row of dst to q times that row of x. A block of q serves every row while it is cached.
func (q quantizedMatrix) multiply(dst, x kernel.Matrix, s *scratch) {
	const blockBytes, minBlockRows = 16 << 10, 4
	quantized, scales := kernel.Resize(&s.quantized, x.Rows*x.Cols), kernel.Resize(&s.scales, x.Rows)
	for i := range scales {
		scales[i] = quantizeVector(quantized[i*x.Cols:][:x.Cols], x.Row(i))
	}
	products, blockRows := kernel.Resize(&s.products, dst.Rows*dst.Cols),
		minBlockRows*(1+blockBytes/minBlockRows/x.Cols)
	for start := 0; start < dst.Cols; start += blockRows {
		block := q.rowRange(start, min(start+blockRows, dst.Cols), x.Cols)
		kernel.MultiplyInt8(products[start:], dst.Cols, block, quantized, x.Cols)
	}
	for i, scale := range scales {
		f32.Int32ToFloat32Scale(dst.Row(i), products[i*dst.Cols:][:dst.Cols], scale)
		f32.Mul(dst.Row(i), dst.Row(i), q.Scales)
	}
}

func (q quantizedMatrix) validate(name string, columnCount int) error {
	if q.rowCount() < 1 || columnCount < 1 {
		return fmt.Errorf("%s is %d×%d, expected at least 1×1", name, q.rowCount(), columnCount)
	}
	if i := bytes.IndexByte(q.Values, 0x80); i >= 0 {
		return fmt.Errorf("%s.Values[%d] is -128, expected -127 to 127", name, i)
	}
	return cmp.Or(
		validateLength(name+".Values", q.Values, q.rowCount()*columnCount),
		validateFinite(name+".Scales", q.Scales...),
	)
}
