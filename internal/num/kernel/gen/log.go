package main

// The routines process this many vectors at once, to overlap their long chains of dependent instructions.
const logUnroll = 4

// The indexes of the fields of kernel.logConstants.
const (
	offsetIndex = iota
	factorIndex
	oneIndex
	rootHalfIndex
	rounderIndex
	logIndex
	logDegree = 7
	expIndex  = logIndex + logDegree
	expDegree = 5
)

const fractionBits = 23 // of a float32

func logRoutines() []routine {
	return []routine{
		{"log", "dst, src, constants", "width", func(p *program) { emitLog(p, false) }, logUnroll},
		{"pow", "dst, src, constants", "width", func(p *program) { emitLog(p, true) }, logUnroll},
	}
}

// A bundle is logUnroll vectors that undergo the same instructions.
type bundle [logUnroll]vector

func newBundle(compute func(i int) vector) (b bundle) {
	for i := range b {
		b[i] = compute(i)
	}
	return b
}

// apply emits an instruction on each vector, with any further operands.
func (p *program) apply(template string, x bundle, operands ...any) bundle {
	return newBundle(func(i int) vector { return p.emitValue(template, append([]any{x[i]}, operands...)...) })
}

// evaluatePolynomial returns Σ coefficient(k)·x^k for k < count, by Horner's rule.
func (p *program) evaluatePolynomial(x bundle, count int, coefficient func(k int) vector) bundle {
	leading := coefficient(count - 1)
	sum := bundle{leading, leading, leading, leading}
	for k := count - 2; k >= 0; k-- {
		c := coefficient(k)
		sum = newBundle(func(i int) vector { return p.mulAdd(p.copy(c), sum[i], x[i]) })
	}
	return sum
}

// emitLog emits y = factor·log₂(src + offset), and stores y or 2^y.
func emitLog(p *program, isPower bool) {
	dst, src, constants := p.loadArgument("dst"), p.loadArgument("src"), p.loadArgument("constants")
	constant := func(index int) vector { return p.broadcast(at(constants, index)) }
	p.loop(p.loadArgument("width"), logUnroll*p.isa.lanes, func() {
		x := newBundle(func(i int) vector { return p.load(at(src, i*p.isa.lanes)) })
		y := p.computeLog2(p.apply(p.isa.vadd, x, constant(offsetIndex)), constant)
		y = p.apply(p.isa.vmul, y, constant(factorIndex))
		if isPower {
			y = p.computeExp2(y, constant)
		}
		for i, v := range y {
			p.store(at(dst, i*p.isa.lanes), v)
		}
		p.advance(logUnroll*p.isa.lanes, dst, src)
	})
}

// computeLog2 splits x into 2^e·(1 + u), with √½ ≤ 1 + u < √2, and returns e + u·P(u).
func (p *program) computeLog2(x bundle, constant func(int) vector) bundle {
	e := p.apply(p.isa.shiftIntRight, p.apply(p.isa.subInt, x, constant(rootHalfIndex)), fractionBits)
	u := newBundle(func(i int) vector {
		return p.emitValue(p.isa.subInt, x[i], p.emitValue(p.isa.shiftIntLeft, e[i], fractionBits))
	})
	u, e = p.apply(p.isa.vsub, u, constant(oneIndex)), p.apply(p.isa.intToFloat, e)
	sum := p.evaluatePolynomial(u, logDegree, func(k int) vector { return constant(logIndex + k) })
	return newBundle(func(i int) vector { return p.mulAdd(e[i], sum[i], u[i]) })
}

// computeExp2 splits y into n + f, with |f| ≤ ½, and returns 2^n·Q(f).
func (p *program) computeExp2(y bundle, constant func(int) vector) bundle {
	rounder := constant(rounderIndex)
	n := p.apply(p.isa.vadd, y, rounder) // which leaves the integer in the low bits
	f := newBundle(func(i int) vector { return p.sub(y[i], p.sub(n[i], rounder)) })
	sum := p.evaluatePolynomial(f, expDegree+1, func(k int) vector { return constant(expIndex + k) })
	return newBundle(func(i int) vector {
		return p.emitValue(p.isa.addInt, sum[i], p.emitValue(p.isa.shiftIntLeft, n[i], fractionBits))
	})
}
