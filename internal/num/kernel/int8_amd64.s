//go:build !purego

#include "textflag.h"

// VPMADDUBSW takes one unsigned factor, so x's sign moves to the row. Y14 is the row, and Y15 ones.
#define ACCUMULATE(x, magnitude, sum) \
	VPSIGNB    x, Y14, Y13;         \
	VPMADDUBSW Y13, magnitude, Y13; \
	VPMADDWD   Y15, Y13, Y13;       \
	VPADDD     Y13, sum, sum

#define ROW1(row, sum, unused) \
	VMOVDQU row, Y14; \
	ACCUMULATE(Y8, Y9, sum)

#define ROW2(row, sum, otherSum) \
	ROW1(row, sum, sum); \
	ACCUMULATE(Y10, Y11, otherSum)

#define LOAD1(x, unused) \
	VMOVDQU x, Y8; \
	VPABSB  Y8, Y9

#define LOAD2(x, y) \
	LOAD1(x, x);    \
	VMOVDQU y, Y10; \
	VPABSB  Y10, Y11

// The hardware prefetcher does not follow four short, interleaved rows.
#define STEP(ROW) \
	PREFETCHT0 (R11);        \
	PREFETCHT0 64(R11);      \
	ADDQ       $128, R11;    \
	ROW((R8), Y0, Y4);       \
	ROW((R8)(BX*1), Y1, Y5); \
	ROW((R8)(BX*2), Y2, Y6); \
	ROW((R8)(R9*1), Y3, Y7)

#define STORE(a, b, c, d, lowHalf, to) \
	VPHADDD      b, a, a;               \
	VPHADDD      d, c, c;               \
	VPHADDD      c, a, a;               \
	VEXTRACTI128 $1, a, X13;            \
	VPADDD       X13, lowHalf, lowHalf; \
	VMOVDQU      lowHalf, to

// FOUR_ROWS accumulates four rows' products. Their last 32 elements, at AX, meet the tails.
#define FOUR_ROWS(LOAD, ROW, columns) \
	VPXOR Y0, Y0, Y0;          \
	VPXOR Y1, Y1, Y1;          \
	VPXOR Y2, Y2, Y2;          \
	VPXOR Y3, Y3, Y3;          \
	MOVQ  R13, DX;             \
	MOVQ  SI, R8;              \
	LEAQ  2048(SI)(BX*4), R11; \
	LEAQ  -32(SI)(BX*1), AX;   \
columns:                       \
	LOAD((DX), (DX)(BX*1));    \
	STEP(ROW);                 \
	ADDQ  $32, DX;             \
	ADDQ  $32, R8;             \
	CMPQ  R8, AX;              \
	JCS   columns;             \
	MOVQ  AX, R8;              \
	LOAD((R10), 32(R10));      \
	STEP(ROW);                 \
	LEAQ  (SI)(BX*4), SI;      \
	STORE(Y0, Y1, Y2, Y3, X0, (DI))

// func multiplyInt8AVX2(dst *int32, matrix, vectors, tails *int8, stride, rows, width, count int)
TEXT ·multiplyInt8AVX2(SB), NOSPLIT, $0-64
	MOVQ     dst+0(FP), DI
	MOVQ     matrix+8(FP), SI
	MOVQ     vectors+16(FP), R13
	MOVQ     tails+24(FP), R10
	MOVQ     stride+32(FP), R12
	MOVQ     rows+40(FP), CX
	MOVQ     width+48(FP), BX
	LEAQ     (BX)(BX*2), R9
	VPCMPEQW Y15, Y15, Y15
	VPABSW   Y15, Y15
	CMPQ     count+56(FP), $2
	JEQ      twoVectors

oneVector:
	FOUR_ROWS(LOAD1, ROW1, columns1)
	ADDQ $16, DI
	SUBQ $4, CX
	JGT  oneVector
	VZEROUPPER
	RET

twoVectors:
	VPXOR Y4, Y4, Y4
	VPXOR Y5, Y5, Y5
	VPXOR Y6, Y6, Y6
	VPXOR Y7, Y7, Y7
	FOUR_ROWS(LOAD2, ROW2, columns2)
	STORE(Y4, Y5, Y6, Y7, X4, (DI)(R12*4))
	ADDQ  $16, DI
	SUBQ  $4, CX
	JGT   twoVectors
	VZEROUPPER
	RET
