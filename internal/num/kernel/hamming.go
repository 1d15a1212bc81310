package kernel

import (
	"encoding/binary"
	"math/bits"
)

// CodeBytes is the length of the codes that [Hamming] compares.
const CodeBytes = 64

// Hamming sets dst[i] to the number of bits in which query differs from the code
// at codes[i*stride].
func Hamming(dst []uint16, codes []byte, stride int, query *[CodeBytes]byte) {
	if len(dst) > 0 {
		hamming(dst, codes[:(len(dst)-1)*stride+CodeBytes], stride, query)
	}
}

func hammingPlain(dst []uint16, codes []byte, stride int, query *[CodeBytes]byte) {
	word := binary.LittleEndian.Uint64
	for i := range dst {
		code := (*[CodeBytes]byte)(codes[i*stride:])
		countBits := func(offset int) int { return bits.OnesCount64(word(code[offset:]) ^ word(query[offset:])) }
		dst[i] = uint16(countBits(0) + countBits(8) + countBits(16) + countBits(24) +
			countBits(32) + countBits(40) + countBits(48) + countBits(56))
	}
}
