//go:build !purego

package kernel

import "github.com/tphakala/simd/cpu"

const lanes = 8

var (
	vectorized = cpu.HasAVX2() && cpu.HasFMA()
	hasAVX512  = vectorized && cpu.HasAVX512VL() // the assembly reads it too
)

// hamming uses assembly because bits.OnesCount64 tests for POPCNT support on every call.
func hamming(dst []uint16, codes []byte, stride int, query *[CodeBytes]byte) {
	if vectorized {
		hammingPOPCNT(&dst[0], &codes[0], query, stride, len(dst))
	} else {
		hammingPlain(dst, codes, stride, query)
	}
}

//go:noescape
func hammingPOPCNT(dst *uint16, codes *byte, query *[CodeBytes]byte, stride, count int)

// multiplyInt8 is about twice as fast as the library, which widens both factors first.
func multiplyInt8(dst []int32, stride int, matrix, vectors []int8, width int) {
	const rowsPerIteration, registerBytes = 4, 32
	rows := 0
	if vectorized && width > registerBytes {
		rows = len(matrix) / width &^ (rowsPerIteration - 1)
	}
	// The last register of a row overlaps the one before it. The tails have zeros where it does.
	var tails [2][registerBytes]int8
	tailLength := 1 + (width-1)%registerBytes
	for j, total := 0, len(vectors)/width; j < total && rows > 0; j += len(tails) {
		count := min(len(tails), total-j)
		for k := range count {
			copy(tails[k][registerBytes-tailLength:], vectors[(j+k+1)*width-tailLength:])
		}
		multiplyInt8AVX2(&dst[j*stride], &matrix[0], &vectors[j*width], &tails[0][0], stride, rows, width, count)
	}
	if rows*width < len(matrix) {
		multiplyInt8Portable(dst[rows:], stride, matrix[rows*width:], vectors, width)
	}
}

//go:noescape
func multiplyInt8AVX2(dst *int32, matrix, vectors, tails *int8, stride, rows, width, count int)
