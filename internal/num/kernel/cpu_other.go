//go:build !amd64 || purego

package kernel

// hamming needs no assembly on arm64, where bits.OnesCount64 compiles to NEON.
func hamming(dst []uint16, codes []byte, stride int, query *[CodeBytes]byte) {
	hammingPlain(dst, codes, stride, query)
}

// multiplyInt8 needs none either: the library uses NEON's dot product instruction.
func multiplyInt8(dst []int32, stride int, matrix, vectors []int8, width int) {
	multiplyInt8Portable(dst, stride, matrix, vectors, width)
}
