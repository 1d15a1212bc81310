// Package whiten flattens a signal's short-time magnitudes and preserves its phases, so
// that loud frames and frequencies do not dominate an inner product.
package whiten

import (
	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot/internal/num/fft"
	"github.com/earshot-audio/earshot/internal/num/kernel"
	"github.com/earshot-audio/earshot/internal/num/stft"
)

// A Filter divides each short-time Fourier bin X by (|X|² + floor)^(Exponent/2).
// It holds scratch space, so it is not safe for concurrent use.
type Filter struct {
	// Hop is the step between frames, in samples. A frame is twice as long.
	Hop int
	// Exponent ranges from 0, which changes nothing, to 1, which keeps only phases.
	Exponent float32
	// Floor is the mean square of the white noise below which the gain stops rising.
	Floor float32

	stft     *stft.Transform
	gains    []float32
	spectrum fft.Complex
}

// Apply writes src, whitened, to dst, treating it as zero beyond its ends.
// An output sample depends on its own hop and the two adjacent ones, so a stream
// can be whitened in blocks with one hop of context on each side.
func (f *Filter) Apply(dst, src []float32) {
	if len(f.gains) != f.Hop+1 {
		f.stft = stft.New(stft.Vorbis, 2*f.Hop)
		kernel.Resize(&f.gains, f.Hop+1)
	}
	z := f.spectrum.Resize(f.Hop + 1)
	dst = dst[:len(src)]
	clear(dst)
	for start := -f.Hop; start < len(src); start += f.Hop {
		f.stft.Forward(z, src, start)
		f.flattenSpectrum(z)
		f.stft.OverlapAdd(dst, start, z)
	}
}

func (f *Filter) flattenSpectrum(z fft.Complex) {
	const (
		relativeFloor = 1e-7  // of the frame's mean power; weaker bins are leakage and rounding error
		epsilon       = 1e-30 // prevents division by zero in silence
	)
	f32.AbsSqComplex(f.gains, z.Re, z.Im)
	// The squares of the window sum to Hop.
	kernel.Pow(f.gains, f.gains, relativeFloor*f32.Mean(f.gains)+f.Floor*float32(f.Hop)+epsilon, -f.Exponent/2)
	f32.Scale(f.gains, f.gains, 1/float32(2*f.Hop))
	f32.Mul(z.Re, z.Re, f.gains)
	f32.Mul(z.Im, z.Im, f.gains)
}
