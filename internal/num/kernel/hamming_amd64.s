//go:build !purego

#include "textflag.h"

#define COUNT(offset) \
	MOVQ    offset(SI), R8; \
	XORQ    offset(DX), R8; \
	POPCNTQ R8, R8;         \
	ADDQ    R8, AX

// func hammingPOPCNT(dst *uint16, codes *byte, query *[64]byte, stride, count int)
TEXT ·hammingPOPCNT(SB), NOSPLIT, $0-40
	MOVQ dst+0(FP), DI
	MOVQ codes+8(FP), SI
	MOVQ query+16(FP), DX
	MOVQ stride+24(FP), BX
	MOVQ count+32(FP), CX

loop:
	PREFETCHT0 2048(SI)
	XORQ AX, AX
	COUNT(0)
	COUNT(8)
	COUNT(16)
	COUNT(24)
	COUNT(32)
	COUNT(40)
	COUNT(48)
	COUNT(56)
	MOVW AX, (DI)
	ADDQ BX, SI
	ADDQ $2, DI
	DECQ CX
	JNZ  loop
	RET
