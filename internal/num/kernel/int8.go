package kernel

import "github.com/tphakala/simd/i8"

// MultiplyInt8 sets dst[j*stride+i] to the dot product of row i of matrix and row j of vectors.
// Both are dense, with rows of width elements from −127 to 127.
func MultiplyInt8(dst []int32, stride int, matrix, vectors []int8, width int) {
	if rows, count := len(matrix)/width, len(vectors)/width; rows > 0 && count > 0 {
		multiplyInt8(dst[:(count-1)*stride+rows], stride, matrix, vectors, width)
	}
}

func multiplyInt8Portable(dst []int32, stride int, matrix, vectors []int8, width int) {
	var rows [16][]int8
	for first := 0; len(matrix) >= width; first += len(rows) {
		count := min(len(matrix)/width, len(rows))
		for i := range count {
			rows[i], matrix = matrix[:width], matrix[width:]
		}
		for j := range len(vectors) / width {
			i8.DotProductBatch(dst[j*stride+first:][:count], rows[:count], vectors[j*width:][:width])
		}
	}
}
