package learn

import (
	"unsafe"

	"github.com/tphakala/simd/f16"

	"github.com/earshot-audio/earshot/internal/num/kernel"
)

// Compress returns a row in half precision, two values to an element. See [Data.IsCompressed].
// Values keep three digits, and must be within ±65,504.
func Compress(row []float32) []float32 {
	compressed := make([]float32, (len(row)+1)/2)
	f16.FromFloat32Slice(castToHalves(compressed)[:len(row)], row)
	return compressed
}

func castToHalves(x []float32) []f16.Float16 {
	return unsafe.Slice((*f16.Float16)(unsafe.Pointer(unsafe.SliceData(x))), 2*len(x))
}

func (d *Data) columnCount() int {
	if d.IsCompressed {
		return len(d.ColumnWeights)
	}
	return len(d.Rows[0])
}

// expand returns the values of one of d's rows. It uses buffer if the row is compressed.
func (d *Data) expand(buffer *[]float32, row []float32) []float32 {
	if !d.IsCompressed {
		return row
	}
	halves := castToHalves(row)
	halves = halves[:min(len(halves), d.columnCount())]
	f16.ToFloat32Slice(kernel.Resize(buffer, len(halves)), halves)
	return *buffer
}
