package kernel

import "math"

// logConstants are read by the assembly, in this order.
type logConstants struct {
	offset, factor         float32
	one, rootHalf, rounder float32
	log                    [7]float32 // P, for log₂(1 + u) ≈ u·P(u)
	exp                    [6]float32 // Q, for 2^f ≈ Q(f)
}

// newLogConstants returns least-squares fits at Chebyshev nodes, with errors below 4e-7.
func newLogConstants(offset, factor float32) logConstants {
	return logConstants{
		offset: offset, factor: factor, one: 1, rootHalf: math.Sqrt2 / 2, rounder: 0x1.8p23,
		log: [...]float32{1.44270101, -0.721368393, 0.480402376, -0.359203948, 0.298260398, -0.270926707, 0.165175347},
		exp: [...]float32{1, 0.693146856, 0.24022238, 0.0555089295, 0.00967169794, 0.00132186725},
	}
}

// Log sets dst[i] to ln(src[i] + offset), to six digits. Each sum must be positive and normal.
// It is several times as fast as a logarithm that handles every input. dst may be src.
func Log(dst, src []float32, offset float32) {
	if vectorized {
		runLog(dst, src, newLogConstants(offset, math.Ln2), false)
		return
	}
	for i, x := range src {
		dst[i] = float32(math.Log(float64(x + offset)))
	}
}

// Pow sets dst[i] to (src[i] + offset)^exponent, as [Log] does, for −1 < exponent < 1.
func Pow(dst, src []float32, offset, exponent float32) {
	if vectorized {
		runLog(dst, src, newLogConstants(offset, exponent), true)
		return
	}
	for i, x := range src {
		dst[i] = float32(math.Exp(float64(exponent) * math.Log(float64(x+offset))))
	}
}

// runLog pads the last block, so that a result does not depend on its index.
func runLog(dst, src []float32, c logConstants, isPower bool) {
	const blockLength = 64 // the assembly's widest iteration
	run := func(dst, src []float32) {
		if isPower {
			pow(&dst[0], &src[0], &c.offset, len(src))
		} else {
			log(&dst[0], &src[0], &c.offset, len(src))
		}
	}
	dst, aligned := dst[:len(src)], len(src)&^(blockLength-1)
	if aligned > 0 {
		run(dst, src[:aligned])
	}
	if aligned < len(src) {
		var block [blockLength]float32
		copy(block[:], src[aligned:])
		run(block[:], block[:])
		copy(dst[aligned:], block[:])
	}
}
