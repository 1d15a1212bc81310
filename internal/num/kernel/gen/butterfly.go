package main

import "fmt"

type complexVector struct{ re, im vector }

func (p *program) addSub(a, b complexVector) (sum, difference complexVector) {
	sumRe, differenceRe := p.add(a.re, b.re), p.sub(a.re, b.re)
	return complexVector{sumRe, p.add(a.im, b.im)}, complexVector{differenceRe, p.sub(a.im, b.im)}
}

// addScaled returns a + c·b, in the registers of a.
func (p *program) addScaled(a complexVector, c vector, b complexVector) complexVector {
	return complexVector{p.mulAdd(a.re, c, b.re), p.mulAdd(a.im, c, b.im)}
}

func (p *program) scaleComplex(c vector, a complexVector) complexVector {
	return complexVector{p.mul(c, a.re), p.mul(c, a.im)}
}

func (p *program) mulComplex(a, w complexVector) complexVector {
	return complexVector{p.mulSub(p.mul(a.re, w.re), a.im, w.im), p.mulAdd(p.mul(a.re, w.im), a.im, w.re)}
}

// A butterfly is a small DFT: it reads the address in(j, part), where part 0 is real and 1 imaginary,
// and writes out(k, ·). root(k) is cos(2πk/radix) and root(-k) is sin(2πk/radix).
type butterfly struct {
	*program
	radix int
	in    func(j, part int) address
	out   func(k int, z complexVector)
	root  func(k int) vector
}

// combineInputs returns the result of each binary instruction on inputs i and j.
func (b butterfly) combineInputs(i, j int, templates ...string) []complexVector {
	parts := make([][2]vector, len(templates))
	for part := range 2 {
		x := b.load(b.in(i, part))
		y := b.loadOperand(b.in(j, part))
		for k, template := range templates {
			parts[k][part] = b.emitValue(template, x, y)
		}
	}
	var results []complexVector
	for _, z := range parts {
		results = append(results, complexVector{z[0], z[1]})
	}
	return results
}

func (b butterfly) addSubInputs(i, j int) (sum, difference complexVector) {
	results := b.combineInputs(i, j, b.isa.vadd, b.isa.vsub)
	return results[0], results[1]
}

// writeMirrored writes a − iz to output k and a + iz to output radix − k.
func (b butterfly) writeMirrored(k int, a, z complexVector) {
	b.out(k, complexVector{b.add(a.re, z.im), b.sub(a.im, z.re)})
	b.out(b.radix-k, complexVector{b.sub(a.re, z.im), b.add(a.im, z.re)})
}

func (b butterfly) emitRadix2() {
	sum, difference := b.addSubInputs(0, 1)
	b.out(0, sum)
	b.out(1, difference)
}

// emitRadix4 takes the sum and difference of inputs j and j+2 from addSubPair, and writes every step-th output.
func (b butterfly) emitRadix4(step int, addSubPair func(j int) (sum, difference complexVector)) {
	evenSum, evenDifference := addSubPair(0)
	oddSum, oddDifference := addSubPair(1)
	sum, difference := b.addSub(evenSum, oddSum)
	b.out(0, sum)
	b.out(2*step, difference)
	b.writeMirrored(step, evenDifference, oddDifference)
}

// emitRadix8 computes the even outputs, then the odd ones. It reads the inputs twice,
// because they do not fit in AVX2's registers, so it cannot run in place.
func (b butterfly) emitRadix8() {
	addHalves := func(j int) complexVector { return b.combineInputs(j, j+4, b.isa.vadd)[0] }
	b.emitRadix4(2, func(j int) (sum, difference complexVector) { return b.addSub(addHalves(j), addHalves(j+2)) })

	// With d for these differences, output 1 is d₀ + (d₁ − d₃)/√2 − i·(d₂ + (d₁ + d₃)/√2).
	subtractHalves := func(j int) complexVector { return b.combineInputs(j, j+4, b.isa.vsub)[0] }
	sum, difference := b.addSub(subtractHalves(1), subtractHalves(3))
	root := b.root(1)
	difference, sum = b.scaleComplex(root, difference), b.scaleComplex(root, sum)
	cosine1, cosine3 := b.addSub(subtractHalves(0), difference)
	sine1, sine3 := b.addSub(sum, subtractHalves(2))
	b.writeMirrored(1, cosine1, sine1)
	b.writeMirrored(3, cosine3, sine3)
}

// emitOddRadix pairs input j with input radix − j, whose roots are conjugate.
func (b butterfly) emitOddRadix() {
	half := b.radix / 2
	first := complexVector{b.load(b.in(0, 0)), b.load(b.in(0, 1))}
	sums, differences := make([]complexVector, half+1), make([]complexVector, half+1)
	total := first
	for j := 1; j <= half; j++ {
		sums[j], differences[j] = b.addSubInputs(j, b.radix-j)
		total = complexVector{b.add(total.re, sums[j].re), b.add(total.im, sums[j].im)}
	}
	b.out(0, total)
	cosines := make([]complexVector, half+1)
	for k := 1; k <= half; k++ {
		cosines[k] = complexVector{b.copy(first.re), b.copy(first.im)}
		for j := 1; j <= half; j++ {
			cosines[k] = b.addScaled(cosines[k], b.root(j*k%b.radix), sums[j])
		}
	}
	for k := 1; k <= half; k++ {
		sine := b.scaleComplex(b.root(-k), differences[1])
		for j := 2; j <= half; j++ {
			sine = b.addScaled(sine, b.root(-(j * k % b.radix)), differences[j])
		}
		b.writeMirrored(k, cosines[k], sine)
	}
}

func passRoutines() (routines []routine) {
	for _, radix := range []int{2, 3, 4, 5, 8} {
		routines = append(routines, routine{
			name:     fmt.Sprint("pass", radix),
			pointers: "dstRe, dstIm, srcRe, srcIm, twiddles, roots",
			ints:     "groups, width, stride, srcStride",
			body:     func(p *program) { p.switchOn("groups", 2, func(groups int) { emitPass(p, radix, groups > 1) }) },

			wideVectors: 1,
		})
	}
	return append(routines, routine{
		"twiddledPass8", "dstRe, dstIm, srcRe, srcIm, twiddlesRe, twiddlesIm, roots", "width", emitTwiddledPass8, 1,
	})
}

// emitTwiddledPass8 emits kernel.TransformEightRows.
func emitTwiddledPass8(p *program) {
	dstRe, dstIm := p.loadArgument("dstRe"), p.loadArgument("dstIm")
	srcRe, srcIm := p.loadArgument("srcRe"), p.loadArgument("srcIm")
	twiddlesRe, twiddlesIm := p.loadArgument("twiddlesRe"), p.loadArgument("twiddlesIm")
	b, row := p.newButterfly(8), p.newStridedAddresser(p.loadByteCount("width"), 8)
	b.in = func(j, part int) address { return row([...]register{srcRe, srcIm}[part], j) }
	b.out = func(k int, z complexVector) {
		for bit := 1; bit <= k; bit *= 2 { // a product is faster than a row that is not cached
			if k&bit != 0 {
				z = p.mulComplex(z, complexVector{p.load(row(twiddlesRe, bit)), p.load(row(twiddlesIm, bit))})
			}
		}
		p.store(row(dstRe, k), z.re)
		p.store(row(dstIm, k), z.im)
	}
	p.loop(p.loadArgument("width"), p.isa.lanes, func() {
		b.emitRadix8()
		p.advance(p.isa.lanes, dstRe, dstIm, srcRe, srcIm, twiddlesRe, twiddlesIm)
	})
}

// newButterfly returns one without in and out.
func (p *program) newButterfly(radix int) butterfly {
	roots := p.loadArgument("roots")
	return butterfly{program: p, radix: radix, root: func(k int) vector {
		if k < 0 {
			return p.broadcast(at(roots, -2*k+1))
		}
		return p.broadcast(at(roots, 2*k))
	}}
}

// emitPass emits kernel.Pass.Run for the first width elements of each row. The twiddles of a single group are 1.
func emitPass(p *program, radix int, hasTwiddles bool) {
	dstRe, dstIm := p.loadArgument("dstRe"), p.loadArgument("dstIm")
	srcRe, srcIm := p.loadArgument("srcRe"), p.loadArgument("srcIm")
	twiddles, b := p.loadArgument("twiddles"), p.newButterfly(radix)
	stride, width := p.loadByteCount("stride"), p.loadByteCount("width")
	dst, src := p.newStridedAddresser(stride, radix), p.newStridedAddresser(p.loadByteCount("srcStride"), radix)
	b.in = func(j, part int) address { return src([...]register{srcRe, srcIm}[part], j) }
	b.out = func(k int, z complexVector) {
		if k > 0 && hasTwiddles {
			z = p.mulComplex(z, complexVector{p.broadcast(at(twiddles, 2*k-2)), p.broadcast(at(twiddles, 2*k-1))})
		}
		p.store(dst(dstRe, k), z.re)
		p.store(dst(dstIm, k), z.im)
	}
	p.loop(p.loadArgument("groups"), 1, func() {
		p.repeat(width, floatBytes*p.isa.lanes, func() {
			switch radix {
			case 2:
				b.emitRadix2()
			case 4:
				b.emitRadix4(1, func(j int) (sum, difference complexVector) { return b.addSubInputs(j, j+2) })
			case 8:
				b.emitRadix8()
			default:
				b.emitOddRadix()
			}
			p.advance(p.isa.lanes, dstRe, dstIm, srcRe, srcIm)
		})
		p.subtractStride(width, dstRe, dstIm, srcRe, srcIm)
		p.addStride(stride, srcRe, srcIm)
		for range radix / 4 {
			p.emit(p.isa.offset, dstRe, dstRe, stride)
			p.emit(p.isa.offset, dstIm, dstIm, stride)
		}
		for range radix % 4 {
			p.addStride(stride, dstRe, dstIm)
		}
		p.advance(2*(radix-1), twiddles)
	})
}
