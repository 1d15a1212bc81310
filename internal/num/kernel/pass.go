package kernel

import (
	"math"

	"github.com/tphakala/simd/f32"
)

// Complex is a sequence of complex numbers, with the real and imaginary parts in separate slices.
type Complex struct{ Re, Im []float32 }

// Slice returns elements i to j-1.
func (z Complex) Slice(i, j int) Complex { return Complex{z.Re[i:j], z.Im[i:j]} }

// Clear sets every element to zero.
func (z Complex) Clear() {
	clear(z.Re)
	clear(z.Im)
}

// Scale multiplies every element by a real factor.
func (z Complex) Scale(factor float32) {
	f32.Scale(z.Re, z.Re, factor)
	f32.Scale(z.Im, z.Im, factor)
}

// Energy returns Σ|z|².
func (z Complex) Energy() float32 { return f32.SumOfSquares(z.Re) + f32.SumOfSquares(z.Im) }

// Resize sets the length of z to n, with unspecified contents, reusing its storage if possible.
func (z *Complex) Resize(n int) Complex {
	if cap(z.Re) < n {
		// Parts a whole number of pages apart would compete for the same cache sets.
		const page, skew = 1024, 272 // elements: 4 KiB, and 17 cache lines
		capacity := max(n, growCapacity(cap(z.Re)))
		offset := (capacity+page-1)/page*page + skew
		buffer := make([]float32, offset+capacity)
		z.Re, z.Im = buffer[:capacity:capacity], buffer[offset:]
	}
	*z = z.Slice(0, n)
	return *z
}

const maxRadix = 8

// A Pass is one stage of a Stockham FFT: it splits a transform of radix·groups
// rows into radix transforms of groups rows.
type Pass struct {
	radix, groups int
	roots         []float32 // cos and sin of 2πk/radix
	twiddles      []float32 // e^(−2πi·gk/(radix·groups)) for each group g and k ≥ 1
}

// NewPass returns a stage with a radix of 2, 3, 4, 5 or 8.
func NewPass(radix, groups int) Pass {
	p := Pass{radix: radix, groups: groups, twiddles: make([]float32, 0, 2*(radix-1)*groups)}
	for k := range radix {
		sin, cos := math.Sincos(2 * math.Pi * float64(k) / float64(radix))
		p.roots = append(p.roots, float32(cos), float32(sin))
	}
	for g := range groups {
		sin, cos := math.Sincos(-2 * math.Pi * float64(g) / float64(radix*groups))
		w := complex(cos, sin)
		for range radix - 1 {
			p.twiddles = append(p.twiddles, float32(real(w)), float32(imag(w)))
			w *= complex(cos, sin)
		}
	}
	return p
}

var passes = [...]func(dstRe, dstIm, srcRe, srcIm, twiddles, roots *float32, groups, width, stride, srcStride int){
	2: pass2, 3: pass3, 4: pass4, 5: pass5, 8: pass8,
}

// Run computes row radix·g+k of dst from rows g+j·groups of src:
//
//	dst[radix·g+k] = twiddle(g, k) · Σ_j src[g+j·groups] · e^(−2πi·jk/radix)
//
// dst may be src only when there is one group, and the radix is not 8.
func (p *Pass) Run(dst, src Complex) {
	n := len(src.Re)
	dst, src = dst.Slice(0, n), src.Slice(0, n)
	width, vectorWidth := n/(p.radix*p.groups), 0
	if vectorized && width >= lanes {
		vectorWidth = width &^ (lanes - 1)
		passes[p.radix](&dst.Re[0], &dst.Im[0], &src.Re[0], &src.Im[0], &p.twiddles[0], &p.roots[0],
			p.groups, vectorWidth, width, width*p.groups)
	}
	if vectorWidth < width {
		p.runPlain(dst, src, vectorWidth, width)
	}
}

var eightPoints = NewPass(8, 1)

// TransformEightRows sets dst to the DFTs of the columns of src, which has eight rows, times
// twiddles, element by element. Row k of twiddles is row 1 to the power k, and dst is not src.
func TransformEightRows(dst, src, twiddles Complex) {
	n := len(src.Re)
	dst, src, twiddles = dst.Slice(0, n), src.Slice(0, n), twiddles.Slice(0, n)
	if vectorized && n > 0 && n%(8*lanes) == 0 {
		twiddledPass8(&dst.Re[0], &dst.Im[0], &src.Re[0], &src.Im[0], &twiddles.Re[0], &twiddles.Im[0],
			&eightPoints.roots[0], n/8)
		return
	}
	eightPoints.Run(dst, src)
	f32.MulComplex(dst.Re, dst.Im, dst.Re, dst.Im, twiddles.Re, twiddles.Im)
}

func (p *Pass) runPlain(dst, src Complex, firstColumn, width int) {
	var re, im [maxRadix]float32
	for g := range p.groups {
		twiddles := p.twiddles[2*(p.radix-1)*g:]
		for column := firstColumn; column < width; column++ {
			for j := range p.radix {
				i := (g+j*p.groups)*width + column
				re[j], im[j] = src.Re[i], src.Im[i]
			}
			p.applyButterfly(&re, &im)
			i := p.radix*g*width + column
			dst.Re[i], dst.Im[i] = re[0], im[0]
			for k := 1; k < p.radix; k++ {
				cos, sin := twiddles[2*k-2], twiddles[2*k-1]
				dst.Re[i+k*width], dst.Im[i+k*width] = re[k]*cos-im[k]*sin, re[k]*sin+im[k]*cos
			}
		}
	}
}

// applyButterfly computes a DFT of radix points, in place.
func (p *Pass) applyButterfly(re, im *[maxRadix]float32) {
	if p.radix == 4 {
		ar, ai, br, bi := re[0]+re[2], im[0]+im[2], re[0]-re[2], im[0]-im[2]
		cr, ci, dr, di := re[1]+re[3], im[1]+im[3], re[1]-re[3], im[1]-im[3]
		*re = [maxRadix]float32{ar + cr, br + di, ar - cr, br - di}
		*im = [maxRadix]float32{ai + ci, bi - dr, ai - ci, bi + dr}
		return
	}
	x, y := *re, *im
	for k := range p.radix {
		re[k], im[k] = x[0], y[0]
		for j, root := 1, k; j < p.radix; j, root = j+1, root+k {
			if root >= p.radix {
				root -= p.radix
			}
			cos, sin := p.roots[2*root], p.roots[2*root+1]
			re[k] += x[j]*cos + y[j]*sin
			im[k] += y[j]*cos - x[j]*sin
		}
	}
}
