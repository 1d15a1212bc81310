package kernel

import (
	"fmt"
	"sync"
)

// The product is accumulated in register tiles. A panel of b stays in the L1 cache
// while it is multiplied by a block of a from the L2 cache.
const (
	tileRows     = 6
	tileCols     = 2 * lanes
	wideTileCols = 2 * tileCols // with AVX-512
	blockDepth   = 256
	blockRows    = 40 * tileRows
)

// Multiply sets dst to a·b. Either factor may be transposed; dst may not be.
// Each element's value depends only on its own row of a and column of b, so a
// product can be split among cores without changing it.
func Multiply(dst, a, b Matrix) {
	if a.Cols == 0 {
		dst.Clear()
	}
	multiply(&dst, &a, &b, 1, true)
}

// MultiplyAdd adds scale·a·b to dst.
func MultiplyAdd(dst Matrix, scale float32, a, b Matrix) { multiply(&dst, &a, &b, scale, false) }

// A product is scale·a·b, which replaces dst or is added to it.
type product struct {
	dst, a, b *Matrix // pointers, since copying them is much of the cost of a small product
	scale     float32
	replaces  bool
}

func multiply(dst, a, b *Matrix, scale float32, replaces bool) {
	if a.Cols != b.Rows || dst.Rows != a.Rows || dst.Cols != b.Cols || dst.ColStride != 1 {
		panic(fmt.Sprintf("kernel: cannot multiply a (%s) by b (%s) into dst (%s)",
			a.formatShape(), b.formatShape(), dst.formatShape()))
	}
	if a.Rows == 0 || a.Cols == 0 || b.Cols == 0 {
		return
	}
	dst.checkBounds()
	a.checkBounds()
	b.checkBounds()
	if a.Rows <= blockRows && a.Cols <= blockDepth {
		(&product{dst, a, b, scale, replaces}).multiplyBlock()
		return
	}
	for k := 0; k < a.Cols; k += blockDepth {
		depth := min(blockDepth, a.Cols-k)
		for i := 0; i < a.Rows; i += blockRows {
			rows := min(blockRows, a.Rows-i)
			c, x, y := dst.RowRange(i, i+rows), a.Block(i, k, rows, depth), b.RowRange(k, k+depth)
			(&product{&c, &x, &y, scale, replaces && k == 0}).multiplyBlock()
		}
	}
}

func (p *product) multiplyBlock() {
	// Packing a panel is faster only if it has a large stride and is read for many rows of a.
	const minPackedStride, maxUnpackedRows = 512, 4 * tileRows
	needsPacking := p.b.ColStride != 1 || p.b.RowStride >= minPackedStride && p.a.Rows > maxUnpackedRows
	for j, width := 0, 0; j < p.b.Cols; j += width {
		width = tileCols
		if hasAVX512 && p.b.Cols-j > tileCols && p.b.Cols >= wideTileCols {
			width = wideTileCols
		}
		if p.replaces && p.b.Cols >= width { // a last, partial panel can overlap its neighbour
			j = min(j, p.b.Cols-width)
		}
		if needsPacking || j+width > p.b.Cols {
			p.multiplyPacked(j, width)
		} else {
			p.multiplyPanel(panel{p.dst.Data[j:], p.dst.RowStride}, panel{p.b.Data[j:], p.b.RowStride}, width)
		}
	}
}

// A panel is the rows of a matrix from some column on, as wide as a tile.
type panel struct {
	data   []float32
	stride int
}

type packingBuffers struct {
	b   [blockDepth * wideTileCols]float32
	dst [blockRows * wideTileCols]float32
}

var packingPool = sync.Pool{New: func() any { return new(packingBuffers) }}

// multiplyPacked copies the panel of b at column j. If that is narrower than a tile, it pads dst too.
func (p *product) multiplyPacked(j, width int) {
	buffers := packingPool.Get().(*packingBuffers)
	defer packingPool.Put(buffers)
	cols := min(width, p.b.Cols-j)
	b := Dense(buffers.b[:p.b.Rows*width], width)
	if cols < width {
		b.Clear()
	}
	Copy(b.ColRange(0, cols), p.b.ColRange(j, j+cols))
	if cols == width {
		p.multiplyPanel(panel{p.dst.Data[j:], p.dst.RowStride}, panel{b.Data, width}, width)
		return
	}
	dst, padded := p.dst.ColRange(j, j+cols), Dense(buffers.dst[:p.dst.Rows*width], width)
	Copy(padded.ColRange(0, cols), dst)
	p.multiplyPanel(panel{padded.Data, width}, panel{b.Data, width}, width)
	Copy(dst, padded.ColRange(0, cols))
}

var zeroRow [wideTileCols]float32

func (p *product) multiplyPanel(dst, b panel, width int) {
	addend, a := dst, p.a
	if p.replaces {
		addend = panel{zeroRow[:], 0}
	}
	if !vectorized {
		p.multiplyPanelPlain(dst, addend, b, width)
		return
	}
	for i := 0; i < a.Rows; {
		rows, count := tileRows, (a.Rows-i)/tileRows
		if count == 0 {
			rows, count = a.Rows-i, 1
		}
		tiles(&dst.data[i*dst.stride], &addend.data[i*addend.stride], &a.Data[i*a.RowStride], &b.data[0], &p.scale,
			dst.stride, addend.stride, a.RowStride, a.ColStride, b.stride, a.Cols, width, rows, count)
		i += rows * count
	}
}

func (p *product) multiplyPanelPlain(dst, addend, b panel, width int) {
	for i := range p.a.Rows {
		for j := 0; j < width; j += 4 {
			var s0, s1, s2, s3 float32
			for k := range p.a.Cols {
				x, y := p.a.At(i, k), b.data[k*b.stride+j:][:4]
				s0, s1, s2, s3 = s0+x*y[0], s1+x*y[1], s2+x*y[2], s3+x*y[3]
			}
			c, d := dst.data[i*dst.stride+j:][:4], addend.data[i*addend.stride+j:][:4]
			c[0], c[1], c[2], c[3] = d[0]+p.scale*s0, d[1]+p.scale*s1, d[2]+p.scale*s2, d[3]+p.scale*s3
		}
	}
}
