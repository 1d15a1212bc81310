package main

// A tile's tileRows × tileVectors accumulators and its operands fill the 16 registers of AVX2.
const tileRows, tileVectors = 6, 2

func matrixRoutines() []routine {
	return []routine{
		{"transposeStrip", "dst, src", "dstStride, srcStride, width", func(p *program) { emitTranspose(p, false) }, 0},
		{
			"transposeScaled", "dst, src, gains", "dstStride, srcStride, width",
			func(p *program) { emitTranspose(p, true) }, 0,
		},
		{
			"tiles", "c, addend, a, b, scale",
			"cStride, addendStride, aRowStride, aColumnStride, bStride, depth, width, rows, count",
			func(p *program) { p.switchOn("rows", tileRows, func(rows int) { emitTiles(p, rows) }) }, tileVectors,
		},
	}
}

// emitTiles sets c to addend + scale·a·b, in count tiles below one another.
func emitTiles(p *program, rows int) {
	c, addend, a := p.loadArgument("c"), p.loadArgument("addend"), p.loadArgument("a")
	aRowStride := p.loadByteCount("aRowStride")
	aRow := p.newStridedAddresser(aRowStride, rows)
	p.loop(p.loadArgument("count"), 1, func() {
		sums := make([][tileVectors]vector, rows)
		for i := range sums {
			sums[i] = [...]vector{p.zero(), p.zero()}
		}
		p.scope(func() {
			aColumn, b := p.clone(a), p.loadArgument("b")
			aColumnStride, bStride := p.loadByteCount("aColumnStride"), p.loadByteCount("bStride")
			p.loop(p.loadArgument("depth"), 1, func() {
				left, right := p.load(at(b, 0)), p.load(at(b, p.isa.lanes))
				for i, sum := range sums {
					x := p.broadcast(aRow(aColumn, i))
					p.mulAdd(sum[0], x, left)
					p.mulAdd(sum[1], x, right)
				}
				p.addStride(aColumnStride, aColumn)
				p.addStride(bStride, b)
			})
		})
		cStride, addendStride := p.loadByteCount("cStride"), p.loadByteCount("addendStride")
		scale := p.broadcast(at(p.loadArgument("scale"), 0))
		for _, row := range sums {
			for j, sum := range row {
				p.store(at(c, j*p.isa.lanes), p.mulAdd(p.load(at(addend, j*p.isa.lanes)), scale, sum))
			}
			p.addStride(cStride, c)
			p.addStride(addendStride, addend)
			p.addStride(aRowStride, a)
		}
	})
}

// emitTranspose copies isa.lanes rows of src to columns of dst, and may scale each row of that.
func emitTranspose(p *program, isScaled bool) {
	var gains register
	if isScaled {
		gains = p.loadArgument("gains")
	}
	dst, src := p.loadArgument("dst"), p.loadArgument("src")
	dstStride, srcRow := p.loadByteCount("dstStride"), p.newStridedAddresser(p.loadByteCount("srcStride"), p.isa.lanes)
	p.loop(p.loadArgument("width"), p.isa.lanes, func() {
		for _, column := range p.isa.transpose(p, func(i, j int) address { return srcRow(src, i).add(j) }) {
			if isScaled {
				column = p.mul(column, p.broadcast(at(gains, 0)))
				p.advance(1, gains)
			}
			p.store(at(dst, 0), column)
			p.addStride(dstStride, dst)
		}
		p.advance(p.isa.lanes, src)
	})
}
