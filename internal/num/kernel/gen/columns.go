package main

import "math/bits"

// columnRoutines process each column in one lane, so the width must be a multiple of the lane count.
func columnRoutines() []routine {
	return []routine{
		{"scaleRows", "dst, src, gains", "rows, width", emitScaleRows, 1},
		{"addProducts", "sums, a, b, weights", "rows, width", emitAddProducts, 0},
		{"addMagnitudes", "sums, squares, re, im", "rows, width", emitAddMagnitudes, 1},
		{"addRectified", "sums, a, b, slope", "rows, width, stride", emitAddRectified, 1},
		{"subtractFloor", "dst, src, floor, gains, offsets", "rows, width", emitSubtractFloor, 1},
		{"fold", "dst, src", "rows, width", emitFold, 0},
		{"splitPowers", "dst, re, im, mirrorRe, mirrorIm", "rows, width", emitSplitPowers, 0},
		{"splitGains", "gains, sizes, one, table, steps", "count", emitSplitGains, 0},
	}
}

func emitScaleRows(p *program) {
	dst, src := p.loadArgument("dst"), p.loadArgument("src")
	gains, width := p.loadArgument("gains"), p.loadArgument("width")
	p.loop(p.loadArgument("rows"), 1, func() {
		gain := p.broadcast(at(gains, 0))
		p.repeat(width, p.isa.lanes, func() {
			p.store(at(dst, 0), p.mul(gain, p.load(at(src, 0))))
			p.advance(p.isa.lanes, dst, src)
		})
		p.advance(1, gains)
	})
}

// emitAddProducts keeps four vectors of sums in registers, to hide the latency of the multiply-add.
func emitAddProducts(p *program) {
	const unroll = 4
	sums, a, b, weights := p.loadArgument("sums"), p.loadArgument("a"), p.loadArgument("b"), p.loadArgument("weights")
	rows, stride := p.loadArgument("rows"), p.loadByteCount("width")
	p.loop(p.loadArgument("width"), unroll*p.isa.lanes, func() {
		var totals [unroll]vector
		for j := range totals {
			totals[j] = p.load(at(sums, j*p.isa.lanes))
		}
		x, y, w := p.clone(a), p.clone(b), p.clone(weights)
		p.repeat(rows, 1, func() {
			weight := p.broadcast(at(w, 0))
			for j, total := range totals {
				p.mulAdd(total, weight, p.mul(p.load(at(x, j*p.isa.lanes)), p.load(at(y, j*p.isa.lanes))))
			}
			p.addStride(stride, x, y)
			p.advance(1, w)
		})
		for j, total := range totals {
			p.store(at(sums, j*p.isa.lanes), total)
		}
		p.advance(unroll*p.isa.lanes, sums, a, b)
	})
}

func emitAddMagnitudes(p *program) {
	sums, squares := p.loadArgument("sums"), p.loadArgument("squares")
	re, im, rows, stride := p.loadArgument("re"), p.loadArgument("im"), p.loadArgument("rows"), p.loadByteCount("width")
	p.loop(p.loadArgument("width"), p.isa.lanes, func() {
		sum, square := p.load(at(sums, 0)), p.load(at(squares, 0))
		x, y := p.clone(re), p.clone(im)
		p.repeat(rows, 1, func() {
			power := p.absSquared(complexVector{p.load(at(x, 0)), p.load(at(y, 0))})
			p.accumulate(square, power)
			p.accumulate(sum, p.sqrt(power))
			p.addStride(stride, x, y)
		})
		p.store(at(sums, 0), sum)
		p.store(at(squares, 0), square)
		p.advance(p.isa.lanes, sums, squares, re, im)
	})
}

func emitAddRectified(p *program) {
	sums, a, b := p.loadArgument("sums"), p.loadArgument("a"), p.loadArgument("b")
	rows, stride := p.loadArgument("rows"), p.loadByteCount("stride")
	slope := p.broadcast(at(p.loadArgument("slope"), 0))
	p.loop(p.loadArgument("width"), p.isa.lanes, func() {
		sum, x, y := p.load(at(sums, 0)), p.clone(a), p.clone(b)
		p.repeat(rows, 1, func() {
			difference := p.emitValue(p.isa.vsub, p.load(at(x, 0)), p.loadOperand(at(y, 0)))
			p.accumulateMax(difference, p.mul(slope, difference))
			p.accumulate(sum, difference)
			p.addStride(stride, x, y)
		})
		p.store(at(sums, 0), sum)
		p.advance(p.isa.lanes, sums, a, b)
	})
}

func emitSubtractFloor(p *program) {
	dst, src, floor := p.loadArgument("dst"), p.loadArgument("src"), p.loadArgument("floor")
	gains, offsets := p.loadArgument("gains"), p.loadArgument("offsets")
	rows, stride, zero := p.loadArgument("rows"), p.loadByteCount("width"), p.zero()
	p.loop(p.loadArgument("width"), p.isa.lanes, func() {
		level, gain, offset := p.load(at(floor, 0)), p.load(at(gains, 0)), p.load(at(offsets, 0))
		to, from := p.clone(dst), p.clone(src)
		p.repeat(rows, 1, func() {
			excess := p.sub(p.load(at(from, 0)), level)
			p.accumulateMax(excess, zero)
			p.store(at(to, 0), p.mulAdd(p.copy(offset), excess, gain))
			p.addStride(stride, to, from)
		})
		p.advance(p.isa.lanes, dst, src, floor, gains, offsets)
	})
}

// emitFold emits kernel.Fold, for rows of 2·width.
func emitFold(p *program) {
	dst, src, width := p.loadArgument("dst"), p.loadArgument("src"), p.loadByteCount("width")
	dstHalf := p.newStridedAddresser(width, 2)
	p.loop(p.loadArgument("rows"), 1, func() {
		mirror := p.clone(src)
		p.addStride(width, mirror, mirror)
		p.repeat(width, floatBytes*p.isa.lanes, func() {
			p.advance(-p.isa.lanes, mirror)
			x, y := p.load(at(src, 0)), p.emitValue(p.isa.reverse, p.load(at(mirror, 0)))
			sum, difference := p.add(x, y), p.sub(x, y)
			p.store(dstHalf(dst, 0), sum)
			p.store(dstHalf(dst, 1), difference)
			p.advance(p.isa.lanes, dst, src)
		})
		p.addStride(width, dst, src)
	})
}

func (p *program) absSquared(z complexVector) vector {
	return p.mulAdd(p.mul(z.re, z.re), z.im, z.im)
}

func emitSplitPowers(p *program) {
	dst, re, im := p.loadArgument("dst"), p.loadArgument("re"), p.loadArgument("im")
	mirrorRe, mirrorIm, width := p.loadArgument("mirrorRe"), p.loadArgument("mirrorIm"), p.loadByteCount("width")
	dstHalf := p.newStridedAddresser(width, 2)
	p.loop(p.loadArgument("rows"), 1, func() {
		p.repeat(width, floatBytes*p.isa.lanes, func() {
			sum, difference := p.addSub(
				complexVector{p.load(at(re, 0)), p.load(at(im, 0))},
				complexVector{p.load(at(mirrorRe, 0)), p.load(at(mirrorIm, 0))})
			p.store(dstHalf(dst, 0), p.absSquared(complexVector{sum.re, difference.im}))
			p.store(dstHalf(dst, 1), p.absSquared(complexVector{difference.re, sum.im}))
			p.advance(p.isa.lanes, dst, re, im, mirrorRe, mirrorIm)
		})
		p.addStride(width, dst)
		p.subtractStride(width, mirrorRe, mirrorIm, mirrorRe, mirrorIm)
	})
}

// emitSplitGains emits kernel.SplitTable.Gains. An entry is two elements: IsBoundary, then Row.
func emitSplitGains(p *program) {
	steps, table, row := p.loadArgument("steps"), p.loadArgument("table"), p.newRegister()
	size, one := p.load(at(p.loadArgument("sizes"), 0)), p.broadcast(at(p.loadArgument("one"), 0))
	sum, leftCount, best := p.zero(), p.zero(), p.zero()
	p.loop(p.loadArgument("count"), 1, func() {
		p.emit(p.isa.loadIndex, row, at(steps, 1))
		p.emit(p.isa.shiftLeft, row, bits.TrailingZeros(uint(2*floatBytes*p.isa.lanes)))
		p.addStride(table, row)
		p.accumulate(sum, p.load(at(row, 0)))
		p.accumulate(leftCount, p.load(at(row, p.isa.lanes)))
		pairCount := p.mul(leftCount, p.sub(size, leftCount))
		p.accumulateMax(pairCount, one)
		square := p.mul(p.mul(sum, sum), p.broadcast(at(steps, 0)))
		p.accumulateMax(best, p.emitValue(p.isa.vdiv, square, pairCount))
		p.advance(2, steps)
	})
	p.store(at(p.loadArgument("gains"), 0), best)
}
