// Package kernel provides the float32 inner loops that no library offers: FFT
// passes, matrix products, fast logarithms, and reductions over the columns of a matrix.
//
// ./gen generates their AVX2+FMA, AVX-512 and NEON implementations from one description. AVX2 and
// AVX-512 give the same bits. A plain Go version is the fallback and the tests' reference.
// The purego build tag excludes the assembly.
//
// Independent signals are stored one per column, so no operation crosses vector lanes.
package kernel

import "math"

//go:generate go run ./gen

// The functions in this file take dense matrices as row-major slices.
// They are fastest when a row's width is a multiple of 8, or of 32 for AddProducts.

// ScaleRows sets row i of dst to gains[i] times row i of src.
func ScaleRows(dst, src, gains []float32, width int) {
	n := len(gains) * width
	dst, src = dst[:n], src[:n]
	if vectorized && n > 0 && width%lanes == 0 {
		scaleRows(&dst[0], &src[0], &gains[0], len(gains), width)
		return
	}
	for i, gain := range gains {
		for j := i * width; j < (i+1)*width; j++ {
			dst[j] = gain * src[j]
		}
	}
}

// AddProducts adds Σ_i weights[i]·a[i][j]·b[i][j] to sums[j].
func AddProducts(sums, a, b, weights []float32) {
	width := len(sums)
	a, b = a[:len(weights)*width], b[:len(weights)*width]
	if vectorized && len(a) > 0 && width%(4*lanes) == 0 { // the assembly is unrolled 4 times
		addProducts(&sums[0], &a[0], &b[0], &weights[0], len(weights), width)
		return
	}
	for i, weight := range weights {
		for j := range sums {
			sums[j] += weight * (a[i*width+j] * b[i*width+j])
		}
	}
}

// AddMagnitudes adds Σ_i |z[i][j]| to sums[j] and Σ_i |z[i][j]|² to squares[j].
func AddMagnitudes(sums, squares []float32, z Complex) {
	width, rows := len(sums), len(z.Re)/len(sums)
	squares, z = squares[:width], z.Slice(0, rows*width)
	if vectorized && rows > 0 && width%lanes == 0 {
		addMagnitudes(&sums[0], &squares[0], &z.Re[0], &z.Im[0], rows, width)
		return
	}
	for i := range rows {
		for j := range sums {
			re, im := z.Re[i*width+j], z.Im[i*width+j]
			sums[j] += float32(math.Sqrt(float64(re*re + im*im)))
			squares[j] = squares[j] + re*re + im*im
		}
	}
}

// AddRectified adds Σ_i max(d, slope·d) to sums[j], for d = a[i][j] − b[i][j]. A slope of 0 keeps
// the increases, and −1 the magnitudes. a and b have the same shape, and are not transposed.
func AddRectified(sums []float32, a, b Matrix, slope float32) {
	sums, a, b = sums[:a.Cols], a.RowRange(0, a.Rows), b.Block(0, 0, a.Rows, a.Cols)
	if vectorized && len(a.Data) > 0 && a.Cols%lanes == 0 && a.RowStride == b.RowStride {
		addRectified(&sums[0], &a.Data[0], &b.Data[0], &slope, a.Rows, a.Cols, a.RowStride)
		return
	}
	for i := range a.Rows {
		for j := range sums {
			d := a.At(i, j) - b.At(i, j)
			sums[j] += max(d, slope*d)
		}
	}
}

// SubtractFloor sets dst[i][j] to gains[j]·max(0, src[i][j] − floor[j]) + offsets[j].
func SubtractFloor(dst, src, floor, gains, offsets []float32) {
	width, rows := len(floor), len(src)/len(floor)
	dst, gains, offsets = dst[:rows*width], gains[:width], offsets[:width]
	if vectorized && rows > 0 && width%lanes == 0 {
		subtractFloor(&dst[0], &src[0], &floor[0], &gains[0], &offsets[0], rows, width)
		return
	}
	for row := 0; row < len(dst); row += width {
		for j, level := range floor {
			dst[row+j] = gains[j]*max(0, src[row+j]-level) + offsets[j]
		}
	}
}

// Fold writes the even part of each row x, x[j] + x[width−1−j] for j < width/2, then the odd
// part, x[j] − x[width−1−j]. width is even, and dst does not overlap src.
func Fold(dst, src []float32, width int) {
	half, rows := width/2, len(src)/width
	dst = dst[:rows*width]
	if vectorized && rows > 0 && half%lanes == 0 {
		fold(&dst[0], &src[0], rows, half)
		return
	}
	for row := 0; row < len(dst); row += width {
		for j := range half {
			x, y := src[row+j], src[row+width-1-j]
			dst[row+j], dst[row+half+j] = x+y, x-y
		}
	}
}

// UnpackPowerSpectra takes the transform z of a + ib, where the columns of a and b are
// real signals, and writes bins 1, 2, … of their power spectra until dst is full.
// A row of dst is 4|A|² followed by 4|B|², so twice as wide as a row of z.
func UnpackPowerSpectra(dst []float32, z Complex, width int) {
	rows, lastRow := len(dst)/(2*width), len(z.Re)-width
	if rows == 0 {
		return
	}
	bins, mirror := z.Slice(width, (rows+1)*width), z.Slice(lastRow, lastRow+width)
	if vectorized && width%lanes == 0 {
		splitPowers(&dst[0], &bins.Re[0], &bins.Im[0], &mirror.Re[0], &mirror.Im[0], rows, width)
		return
	}
	for i := range rows {
		for j := range width {
			re, im := bins.Re[i*width+j], bins.Im[i*width+j]
			mirrorRe, mirrorIm := z.Re[lastRow-i*width+j], z.Im[lastRow-i*width+j]
			dst[2*i*width+j] = (re+mirrorRe)*(re+mirrorRe) + (im-mirrorIm)*(im-mirrorIm)
			dst[(2*i+1)*width+j] = (re-mirrorRe)*(re-mirrorRe) + (im+mirrorIm)*(im+mirrorIm)
		}
	}
}
