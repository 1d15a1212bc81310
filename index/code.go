package index

import (
	"fmt"
	"math"

	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot/index/internal/transform"
)

// A vector is the transform of a sound. It has unit length.
type vector [transform.Size]float32

func (v *vector) dot(w *vector) float32 { return f32.DotProduct(v[:], w[:]) }

func (v *vector) addScaled(weight float32, w *vector) { f32.AddScaled(v[:], weight, w[:]) }

// interpolate sets v = (1 − fraction)·v + fraction·w.
func (v *vector) interpolate(w *vector, fraction float64) {
	f32.Scale(v[:], v[:], float32(1-fraction))
	v.addScaled(float32(fraction), w)
}

func (v *vector) normalize() { f32.Normalize(v[:], v[:]) }

const signBytes, magnitudeBytes = transform.Size / 8, 3 * transform.Size / 8

// A code is a vector quantised to four bits per element.
type code struct {
	signs      [signBytes]byte      // one bit per element, set if it is negative
	magnitudes [magnitudeBytes]byte // three bits per element
}

func (v *vector) quantize() (c code) {
	const stepsPerDeviation = 3 // nearly optimal for a Gaussian and 16 uniform levels
	scale := stepsPerDeviation * math.Sqrt(transform.Size)
	for i := range c.signs {
		var packed uint32
		for k, x := range v[8*i:][:8] {
			c.signs[i] |= byte(math.Float32bits(x)>>31) << k
			packed |= uint32(min(7, math.Abs(float64(x))*scale)) << (3 * k)
		}
		c.magnitudes[3*i], c.magnitudes[3*i+1], c.magnitudes[3*i+2] = byte(packed), byte(packed>>8), byte(packed>>16)
	}
	return c
}

// levels are the reconstruction values in steps, indexed by sign<<3 | magnitude.
var levels = [16]float32{0.5, 1.5, 2.5, 3.5, 4.5, 5.5, 6.5, 7.5, -0.5, -1.5, -2.5, -3.5, -4.5, -5.5, -6.5, -7.5}

func (c *code) dequantize(dst *vector) {
	for i, signs := range c.signs {
		packed := uint32(c.magnitudes[3*i]) | uint32(c.magnitudes[3*i+1])<<8 | uint32(c.magnitudes[3*i+2])<<16
		elements := dst[8*i:][:8]
		for k := range elements {
			elements[k] = levels[uint32(signs&1)<<3|packed&7]
			signs, packed = signs>>1, packed>>3
		}
	}
	dst.normalize()
}

// Scan implements sql.Scanner. It sets only the magnitudes.
func (c *code) Scan(value any) error {
	magnitudes, _ := value.([]byte)
	if len(magnitudes) != magnitudeBytes {
		return fmt.Errorf("a code has %d bytes of magnitudes, expected %d", len(magnitudes), magnitudeBytes)
	}
	c.magnitudes = [magnitudeBytes]byte(magnitudes)
	return nil
}
