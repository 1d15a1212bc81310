// Package fft computes float32 discrete Fourier transforms of any length, with
// package kernel's vectorised passes. Lengths from [NextFast] are the fastest.
//
// Nothing is normalised: a forward and an inverse transform of n points
// multiply a signal by n.
package fft

import (
	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot/internal/num/kernel"
)

// Complex is a sequence of complex numbers, with the real and imaginary parts in separate slices.
type Complex = kernel.Complex

// A Transformer holds scratch space, so it allocates only on the first use of
// a length. The zero value is ready to use. It is not safe for concurrent use.
type Transformer struct {
	scratch, intermediate, packed, padded Complex
}

// Forward transforms each column of z in place. z has rows of width elements;
// a width of 1 makes it one signal. Widths of 1 and multiples of 8 are fastest.
func (t *Transformer) Forward(z Complex, width int) {
	n := len(z.Re) / width
	if n <= 1 {
		return
	}
	switch p := getPlan(n); {
	case !p.isSmooth:
		t.runBluestein(p, z, width)
	case width == 1 && p.height > 0:
		t.runFourStep(p, z)
	default:
		t.runPasses(p, z, z)
	}
}

// Inverse is [Transformer.Forward] with the sign of the exponent changed.
func (t *Transformer) Inverse(z Complex, width int) {
	t.Forward(Complex{Re: z.Im, Im: z.Re}, width)
}

// runPasses transforms the columns of src into dst, which may be src. src is overwritten.
func (t *Transformer) runPasses(p *plan, dst, src Complex) {
	passes := p.passes()
	last, buffer := len(passes)-1, dst
	if &dst.Re[0] == &src.Re[0] {
		buffer = t.scratch.Resize(len(src.Re))
	}
	for i := range last {
		passes[i].Run(buffer, src)
		src, buffer = buffer, src
	}
	passes[last].Run(dst, src)
}

// runFourStep reshapes one signal into a matrix, so that it fills the vector lanes:
// transform the columns, twiddle, transpose, and transform the columns again.
func (t *Transformer) runFourStep(p *plan, z Complex) {
	width, twiddles := p.n/p.height, p.fourStepTwiddles()
	intermediate := t.intermediate.Resize(p.n)
	if p.height == 8 {
		kernel.TransformEightRows(intermediate, z, twiddles)
	} else {
		t.runPasses(getPlan(p.height), intermediate, z)
		f32.MulComplex(intermediate.Re, intermediate.Im, intermediate.Re, intermediate.Im, twiddles.Re, twiddles.Im)
	}
	kernel.Copy(kernel.Dense(z.Re, p.height), kernel.Dense(intermediate.Re, width).T())
	kernel.Copy(kernel.Dense(z.Im, p.height), kernel.Dense(intermediate.Im, width).T())
	t.runPasses(getPlan(width), z, z)
}

// runBluestein computes a transform of any length as a convolution with a chirp,
// using jk = (j² + k² − (k−j)²)/2.
func (t *Transformer) runBluestein(p *plan, z Complex, width int) {
	chirp, chirpSpectrum := p.chirp()
	padded := t.padded.Resize(len(chirpSpectrum.Re) * width)
	padded.Slice(len(z.Re), len(padded.Re)).Clear()
	multiplyRows(padded, z, chirp, width)
	t.Forward(padded, width)
	multiplyRows(padded, padded, chirpSpectrum, width)
	t.Inverse(padded, width)
	multiplyRows(z, padded, chirp, width)
}

// multiplyRows sets row i of dst to factors[i] times row i of src.
func multiplyRows(dst, src, factors Complex, width int) {
	if n := len(factors.Re); width == 1 {
		f32.MulComplex(dst.Re[:n], dst.Im[:n], src.Re[:n], src.Im[:n], factors.Re, factors.Im)
		return
	}
	for i, cos := range factors.Re {
		sin := factors.Im[i]
		from, to := src.Slice(i*width, (i+1)*width), dst.Slice(i*width, (i+1)*width)
		for j, re := range from.Re {
			im := from.Im[j]
			to.Re[j], to.Im[j] = re*cos-im*sin, re*sin+im*cos
		}
	}
}

// ForwardReal writes bins 0 to n/2 of the transform of x to spectrum. The length
// n of x must be even.
func (t *Transformer) ForwardReal(spectrum Complex, x []float32) {
	half := len(x) / 2
	z := t.packed.Resize(half)
	f32.Deinterleave2(z.Re, z.Im, x)
	t.Forward(z, 1)
	w := getPlan(half).realTwiddles()
	f32.RealFFTUnpack(spectrum.Re[:half], spectrum.Im[:half], z.Re, z.Im, w.Re, w.Im)
	spectrum.Re[0], spectrum.Re[half] = z.Re[0]+z.Im[0], z.Re[0]-z.Im[0]
	spectrum.Im[0], spectrum.Im[half] = 0, 0
}

// InverseReal writes to x, whose length n is even, the real signal whose bins 0
// to n/2 are spectrum. The imaginary parts of the first and last are ignored.
func (t *Transformer) InverseReal(x []float32, spectrum Complex) {
	half := len(x) / 2
	z := t.packed.Resize(half)
	// Packing is unpacking with each twiddle w replaced by −conj(w).
	p, bins := getPlan(half), spectrum.Slice(0, half)
	f32.RealFFTUnpack(z.Re, z.Im, bins.Re, bins.Im, p.negatedCosines(), p.realTwiddles().Im)
	z.Re[0], z.Im[0] = (spectrum.Re[0]+spectrum.Re[half])/2, (spectrum.Re[0]-spectrum.Re[half])/2
	t.Inverse(z, 1)
	f32.Interleave2(x, z.Re, z.Im)
	f32.Scale(x, x, 2)
}
