package main

import (
	"fmt"
	"slices"
	"strings"
)

const floatBytes, argumentBytes = 4, 8

type (
	register string // a general register
	address  string // a memory operand
	vector   int    // a virtual vector register
)

type instruction struct {
	template string
	operands []any
}

// A program is one routine under construction for one instruction set.
type program struct {
	isa                *isa
	parameters         []string
	code               []instruction
	registerCount      int   // general registers allocated
	liveStart, liveEnd []int // the indexes of each vector's first and last instruction
	labelCount         int
	offsetBase         register // the strided addressers' scratch
}

func (p *program) emit(template string, operands ...any) {
	for _, operand := range operands {
		if v, ok := operand.(vector); ok {
			p.liveEnd[v] = len(p.code)
		}
	}
	p.code = append(p.code, instruction{template, operands})
}

// emitValue emits an instruction whose destination is a new vector.
func (p *program) emitValue(template string, operands ...any) vector {
	v := vector(len(p.liveStart))
	p.liveStart = append(p.liveStart, len(p.code))
	p.liveEnd = append(p.liveEnd, len(p.code))
	p.emit(template, append([]any{v}, operands...)...)
	return v
}

func (p *program) newRegister() register {
	p.registerCount++
	return register(p.isa.registers[p.registerCount-1])
}

func (p *program) loadArgument(name string) register {
	r := p.newRegister()
	p.emit(p.isa.argument, r, formatArgument(p.parameters, name))
	return r
}

func formatArgument(parameters []string, name string) string {
	return fmt.Sprintf("%s+%d(FP)", name, argumentBytes*slices.Index(parameters, name))
}

// scope frees the general registers that body allocates.
func (p *program) scope(body func()) {
	registerCount, offsetBase := p.registerCount, p.offsetBase
	body()
	p.registerCount, p.offsetBase = registerCount, offsetBase
}

// loadByteCount loads an argument that counts float32s, and converts it to bytes.
func (p *program) loadByteCount(name string) register {
	r := p.loadArgument(name)
	p.emit(p.isa.shiftLeft, r, 2) // log2(floatBytes)
	return r
}

func (p *program) clone(from register) register {
	r := p.newRegister()
	p.emit(p.isa.move, r, from)
	return r
}

func (p *program) addStride(stride register, pointers ...register) {
	for _, r := range pointers {
		p.emit(p.isa.add, r, stride)
	}
}

func (p *program) subtractStride(stride register, pointers ...register) {
	for _, r := range pointers {
		p.emit(p.isa.subtract, r, stride)
	}
}

func (p *program) advance(elements int, pointers ...register) {
	for _, r := range pointers {
		p.emit(p.isa.addConstant, r, floatBytes*elements)
	}
}

// at returns the address of base[element].
func at(base register, element int) address {
	return address(fmt.Sprintf("%d(%s)", floatBytes*element, base))
}

// add returns the address of a later element.
func (a address) add(elements int) address {
	if elements == 0 {
		return a
	}
	return address(fmt.Sprint(floatBytes*elements, strings.TrimPrefix(string(a), "0")))
}

// newStridedAddresser returns a function for the addresses base + k·stride, for k < n ≤ 8.
// Each call invalidates the previous address.
func (p *program) newStridedAddresser(stride register, n int) func(base register, k int) address {
	var triple register
	if n > 3 {
		triple = p.clone(stride)
		p.addStride(stride, triple, triple)
	}
	if n > 5 && p.offsetBase == "" {
		p.offsetBase = p.newRegister()
	}
	return func(base register, k int) address {
		if k == 5 || k == 7 {
			p.emit(p.isa.offset, p.offsetBase, base, stride)
			base, k = p.offsetBase, k-4
		}
		switch k {
		case 0:
			return at(base, 0)
		case 3, 6:
			return p.isa.indexed(p, base, triple, k/3)
		}
		return p.isa.indexed(p, base, stride, k)
	}
}

// loop emits do { body; count -= step } while count > 0.
func (p *program) loop(count register, step int, body func()) {
	label, start := p.newLabel(), len(p.code)
	p.emit(label + ":")
	body()
	for v := range p.liveStart {
		if p.liveStart[v] < start && p.liveEnd[v] > start {
			p.liveEnd[v] = len(p.code) // live in the next iteration
		}
	}
	p.emit(p.isa.countDown, count, step, label)
}

// switchOn emits a body for each value of a parameter from 1 to maximum, which takes any higher value too.
// Each ends the routine.
func (p *program) switchOn(parameter string, maximum int, body func(value int)) {
	var remaining register
	p.scope(func() { remaining = p.loadArgument(parameter) }) // no body returns, so each may reuse it
	for value := 1; value < maximum; value++ {
		next := p.newLabel()
		p.emit(p.isa.countDown, remaining, 1, next)
		p.scope(func() { body(value) })
		p.emit(p.isa.ret)
		p.emit(next + ":")
	}
	body(maximum)
}

func (p *program) newLabel() string {
	p.labelCount++
	return fmt.Sprintf("label%dx%d", p.labelCount, p.isa.lanes)
}

// repeat emits a loop that preserves count.
func (p *program) repeat(count register, step int, body func()) {
	p.loop(p.clone(count), step, body)
}

func (p *program) load(from address) vector      { return p.emitValue(p.isa.load, from) }
func (p *program) broadcast(from address) vector { return p.emitValue(p.isa.broadcast, from) }
func (p *program) store(to address, v vector)    { p.emit(p.isa.store, to, v) }
func (p *program) zero() vector                  { return p.emitValue(p.isa.zero) }
func (p *program) copy(a vector) vector          { return p.emitValue(p.isa.copy, a) }
func (p *program) add(a, b vector) vector        { return p.emitValue(p.isa.vadd, a, b) }
func (p *program) sub(a, b vector) vector        { return p.emitValue(p.isa.vsub, a, b) }
func (p *program) mul(a, b vector) vector        { return p.emitValue(p.isa.vmul, a, b) }
func (p *program) sqrt(a vector) vector          { return p.emitValue(p.isa.sqrt, a) }

// loadOperand returns the second operand of an arithmetic instruction, without a load if the ISA allows.
func (p *program) loadOperand(from address) any {
	if p.isa.hasMemoryOperands {
		return from
	}
	return p.load(from)
}

// accumulate, accumulateMax, mulAdd and mulSub overwrite their first operand.
func (p *program) accumulate(sum, a vector)     { p.emit(p.isa.vadd, sum, sum, a) }
func (p *program) accumulateMax(peak, a vector) { p.emit(p.isa.vmax, peak, peak, a) }

func (p *program) mulAdd(sum, a, b vector) vector {
	p.emit(p.isa.mulAdd, sum, a, b)
	return sum
}

func (p *program) mulSub(sum, a, b vector) vector {
	p.emit(p.isa.mulSub, sum, a, b)
	return sum
}

// interleave emits one round of a transposition, on the pairs of rows that are span apart.
func (p *program) interleave(rows []vector, span int, low, high string) []vector {
	interleaved := make([]vector, len(rows))
	for i := range rows {
		if i&span == 0 {
			interleaved[i] = p.emitValue(low, rows[i], rows[i+span])
			interleaved[i+span] = p.emitValue(high, rows[i], rows[i+span])
		}
	}
	return interleaved
}

// format returns the assembly source of the routine's body.
func (p *program) format(name string) string {
	var text strings.Builder
	numbers := p.allocateRegisters(name)
	for _, in := range p.code {
		line := in.template
		for i, operand := range in.operands {
			if v, ok := operand.(vector); ok {
				operand = fmt.Sprintf(p.isa.vectorFormat, numbers[v])
			}
			line = strings.ReplaceAll(line, fmt.Sprintf("{%d}", i), fmt.Sprint(operand))
		}
		if !strings.HasSuffix(line, ":") {
			text.WriteByte('\t')
		}
		text.WriteString(line + "\n")
	}
	return text.String()
}

// allocateRegisters assigns each vector the lowest register that is free at the start of its live range.
func (p *program) allocateRegisters(name string) []int {
	busyUntil, numbers := make([]int, p.isa.vectorCount), make([]int, len(p.liveStart))
	for v, start := range p.liveStart {
		numbers[v] = slices.IndexFunc(busyUntil, func(until int) bool { return until <= start })
		if numbers[v] < 0 {
			panic(fmt.Sprintf("%s needs more than %d vector registers", name, p.isa.vectorCount))
		}
		busyUntil[numbers[v]] = p.liveEnd[v]
	}
	return numbers
}
