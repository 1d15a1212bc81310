package main

import (
	"fmt"
	"math/bits"
	"strings"
)

// An isa holds one instruction set's templates for the abstract machine's instructions.
// {i} is operand i of the program method that emits the instruction; {0} is the destination.
type isa struct {
	lanes             int
	vectorCount       int
	vectorFormat      string // formats a vector register's number as its name
	registers         []string
	hasMemoryOperands bool

	argument, move, add, subtract, addConstant, shiftLeft, loadIndex string
	countDown, ret                                                   string

	load, store, broadcast, zero, copy                 string
	vadd, vsub, vmul, vdiv, vmax, sqrt, mulAdd, mulSub string
	reverse                                            string // the lanes
	// These take each lane as an int32.
	addInt, subInt, shiftIntLeft, shiftIntRight, intToFloat string

	// offset sets {0} to {1} + 4·{2}.
	offset  string
	indexed func(p *program, base, index register, scale int) address
	// transpose loads a square of lanes × lanes elements, and returns its columns. row(i, j) addresses an element.
	transpose func(p *program, row func(i, j int) address) []vector
}

var avx2 = &isa{
	lanes: 8, vectorCount: 16, vectorFormat: "Y%d", hasMemoryOperands: true,
	registers: strings.Fields("AX BX CX DX SI DI R8 R9 R10 R11 R12 R13 R14 R15"),

	argument:    "MOVQ {1}, {0}",
	move:        "MOVQ {1}, {0}",
	add:         "ADDQ {1}, {0}",
	subtract:    "SUBQ {1}, {0}",
	addConstant: "ADDQ ${1}, {0}",
	shiftLeft:   "SHLQ ${1}, {0}",
	loadIndex:   "MOVL {1}, {0}",
	countDown:   "SUBQ ${1}, {0}\n\tJGT {2}",
	ret:         "VZEROUPPER\n\tRET",

	load:      "VMOVUPS {1}, {0}",
	store:     "VMOVUPS {1}, {0}",
	broadcast: "VBROADCASTSS {1}, {0}",
	zero:      "VXORPS {0}, {0}, {0}",
	copy:      "VMOVAPS {1}, {0}",
	vadd:      "VADDPS {2}, {1}, {0}",
	vsub:      "VSUBPS {2}, {1}, {0}",
	vmul:      "VMULPS {2}, {1}, {0}",
	vdiv:      "VDIVPS {2}, {1}, {0}",
	vmax:      "VMAXPS {2}, {1}, {0}",
	sqrt:      "VSQRTPS {1}, {0}",
	mulAdd:    "VFMADD231PS {2}, {1}, {0}",
	mulSub:    "VFNMADD231PS {2}, {1}, {0}",

	reverse: "VPERMILPS $0x1b, {1}, {0}\n\tVPERMPD $0x4e, {0}, {0}",

	addInt:        "VPADDD {2}, {1}, {0}",
	subInt:        "VPSUBD {2}, {1}, {0}",
	shiftIntLeft:  "VPSLLD ${2}, {1}, {0}",
	shiftIntRight: "VPSRAD ${2}, {1}, {0}",
	intToFloat:    "VCVTDQ2PS {1}, {0}",

	offset: "LEAQ ({1})({2}*4), {0}",
	indexed: func(_ *program, base, index register, scale int) address {
		return address(fmt.Sprintf("(%s)(%s*%d)", base, index, scale))
	},
	transpose: func(p *program, row func(i, j int) address) []vector {
		rows := make([]vector, 8)
		for i := range rows { // loading by halves saves a round of shuffles
			rows[i] = p.emitValue("VBROADCASTF128 {1}, {0}", row(i%4, i/4*4))
			p.emit("VINSERTF128 $1, {1}, {0}, {0}", rows[i], row(i%4+4, i/4*4))
		}
		rows = p.interleave(rows, 1, "VUNPCKLPS {2}, {1}, {0}", "VUNPCKHPS {2}, {1}, {0}")
		rows = p.interleave(rows, 2, "VUNPCKLPD {2}, {1}, {0}", "VUNPCKHPD {2}, {1}, {0}")
		return []vector{rows[0], rows[2], rows[1], rows[3], rows[4], rows[6], rows[5], rows[7]}
	},
}

// avx512 spells its instructions as avx2 does. It keeps to 16 registers, since VZEROUPPER clears no others.
var avx512 = func() *isa {
	set := *avx2
	set.lanes, set.vectorFormat = 16, "Z%d"
	set.zero = "VPXORD {0}, {0}, {0}"    // VXORPS would need AVX-512DQ
	set.reverse, set.transpose = "", nil // their routines have no AVX-512 form
	return &set
}()

var neon = &isa{
	lanes: 4, vectorCount: 32, vectorFormat: "%d",
	// R18 is reserved by the platform, and R21 by indexed.
	registers: strings.Fields("R0 R1 R2 R3 R4 R5 R6 R7 R8 R9 R10 R11 R12 R13 R14 R15 R16 R17 R19 R20"),

	argument:    "MOVD {1}, {0}",
	move:        "MOVD {1}, {0}",
	add:         "ADD {1}, {0}",
	subtract:    "SUB {1}, {0}",
	addConstant: "ADD ${1}, {0}",
	shiftLeft:   "LSL ${1}, {0}",
	loadIndex:   "MOVWU {1}, {0}",
	countDown:   "SUBS ${1}, {0}\n\tBGT {2}",
	ret:         "RET",

	load:      "FMOVQ {1}, F{0}",
	store:     "FMOVQ F{1}, {0}",
	broadcast: "FMOVS {1}, F{0}\n\tVDUP V{0}.S[0], V{0}.S4",
	zero:      "VEOR V{0}.B16, V{0}.B16, V{0}.B16",
	copy:      "VMOV V{1}.B16, V{0}.B16",
	vadd:      "VFADD V{2}.S4, V{1}.S4, V{0}.S4",
	vsub:      "VFSUB V{2}.S4, V{1}.S4, V{0}.S4",
	vmul:      "VFMUL V{2}.S4, V{1}.S4, V{0}.S4",
	vdiv:      "VFDIV V{2}.S4, V{1}.S4, V{0}.S4",
	vmax:      "VFMAX V{2}.S4, V{1}.S4, V{0}.S4",
	sqrt:      "VFSQRT V{1}.S4, V{0}.S4",
	mulAdd:    "VFMLA V{2}.S4, V{1}.S4, V{0}.S4",
	mulSub:    "VFMLS V{2}.S4, V{1}.S4, V{0}.S4",

	reverse: "VREV64 V{1}.S4, V{0}.S4\n\tVEXT $8, V{0}.B16, V{0}.B16, V{0}.B16",

	addInt:        "VADD V{2}.S4, V{1}.S4, V{0}.S4",
	subInt:        "VSUB V{2}.S4, V{1}.S4, V{0}.S4",
	shiftIntLeft:  "VSHL ${2}, V{1}.S4, V{0}.S4",
	shiftIntRight: "VSSHR ${2}, V{1}.S4, V{0}.S4",
	intToFloat:    "VSCVTF V{1}.S4, V{0}.S4",

	offset: "ADD {2}<<2, {1}, {0}",
	// Go's assembler has no indexed form of FMOVQ.
	indexed: func(p *program, base, index register, scale int) address {
		p.emit("ADD {1}<<{2}, {0}, R21", base, index, bits.TrailingZeros(uint(scale)))
		return "(R21)"
	},
	transpose: func(p *program, row func(i, j int) address) []vector {
		rows := make([]vector, 4)
		for i := range rows {
			rows[i] = p.load(row(i, 0))
		}
		rows = p.interleave(rows, 1, "VTRN1 V{2}.S4, V{1}.S4, V{0}.S4", "VTRN2 V{2}.S4, V{1}.S4, V{0}.S4")
		return p.interleave(rows, 2, "VTRN1 V{2}.D2, V{1}.D2, V{0}.D2", "VTRN2 V{2}.D2, V{1}.D2, V{0}.D2")
	},
}
