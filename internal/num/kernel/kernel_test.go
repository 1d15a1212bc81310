package kernel

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

const guardLength = 16

// An arena allocates random slices with guard values around them.
type arena struct {
	random *rand.Rand
	blocks [][]float32
}

func newArena() *arena { return &arena{random: rand.New(rand.NewPCG(1, 2))} }

func (a *arena) slice(n int) []float32 {
	block := make([]float32, n+2*guardLength)
	for i := range block {
		block[i] = float32(a.random.NormFloat64())
	}
	a.blocks = append(a.blocks, block)
	return block[guardLength : guardLength+n : guardLength+n]
}

func (a *arena) complex(n int) Complex { return Complex{a.slice(n), a.slice(n)} }

func (a *arena) matrix(rows, cols int, transposed bool) Matrix {
	if transposed {
		return a.matrix(cols, rows, false).T()
	}
	return Dense(a.slice(rows*(cols+3)), cols+3).ColRange(0, cols)
}

// runPlain calls run with the assembly disabled.
func runPlain(run func()) {
	defer func(original bool) { vectorized = original }(vectorized)
	vectorized = false
	run()
}

// assertArenasMatch compares all memory: results, inputs and guards.
func assertArenasMatch(t *testing.T, name string, actual, expected *arena, tolerance float64) {
	t.Helper()
	for b, block := range actual.blocks {
		for i, x := range block {
			if y := expected.blocks[b][i]; !(math.Abs(float64(x-y)) <= tolerance) {
				t.Fatalf("%s: slice %d, element %d is %g; expected %g", name, b, i-guardLength, x, y)
			}
		}
	}
}

// forEachKernel passes each kernel, for many shapes.
func forEachKernel(use func(name string, run func(*arena))) {
	var rows, width, n int
	kernels := map[string]func(*arena){
		"ScaleRows":          func(a *arena) { ScaleRows(a.slice(n), a.slice(n), a.slice(rows), width) },
		"AddProducts":        func(a *arena) { AddProducts(a.slice(width), a.slice(n), a.slice(n), a.slice(rows)) },
		"AddMagnitudes":      func(a *arena) { AddMagnitudes(a.slice(width), a.slice(width), a.complex(n)) },
		"UnpackPowerSpectra": func(a *arena) { UnpackPowerSpectra(a.slice(2*n), a.complex(2*n), width) },
		"Copy":               func(a *arena) { Copy(a.matrix(rows+7, width, false), a.matrix(rows+7, width, true)) },
		"Fold":               func(a *arena) { Fold(a.slice(2*n), a.slice(2*n), 2*width) },
		"Log":                func(a *arena) { Log(a.slice(n), a.slice(n), 6) },
		"Pow":                func(a *arena) { Pow(a.slice(n), a.slice(n), 6, 0.15) },
		"SubtractFloor": func(a *arena) {
			SubtractFloor(a.slice(n), a.slice(n), a.slice(width), a.slice(width), a.slice(width))
		},
		"CopyScaled": func(a *arena) {
			CopyScaled(Dense(a.slice(8*n), 8*rows), a.matrix(width, 8*rows, true), a.slice(width))
		},
		"AddRectified": func(a *arena) {
			AddRectified(a.slice(width), a.matrix(rows, width, false), a.matrix(rows, width, false), -0.5)
		},
		"TransformEightRows": func(a *arena) {
			twiddles := a.complex(8 * width)
			for i := range twiddles.Re {
				sin, cos := math.Sincos(float64(i / width * (i % width)))
				twiddles.Re[i], twiddles.Im[i] = float32(cos), float32(sin)
			}
			TransformEightRows(a.complex(8*width), a.complex(8*width), twiddles)
		},
		"Multiply": func(a *arena) {
			Multiply(a.matrix(2*rows, width, false), a.matrix(2*rows, 9, rows == 2), a.matrix(9, width, width%3 == 0))
		},
		"MultiplyAdd": func(a *arena) {
			x, y := a.matrix(rows+4, 9, false), a.matrix(9, width, width%3 == 1)
			MultiplyAdd(a.matrix(rows+4, width, false), -2, x, y)
		},
	}
	for _, radix := range []int{2, 3, 4, 5, 8} {
		kernels[fmt.Sprint("Pass", radix)] = func(a *arena) {
			new(NewPass(radix, rows)).Run(a.complex(radix*n), a.complex(radix*n))
		}
	}
	for width = 1; width <= 65; width++ {
		for _, rows = range []int{1, 2, 5} {
			n = rows * width
			for name, run := range kernels {
				use(fmt.Sprintf("%s %d×%d", name, rows, width), run)
			}
		}
	}
}

func TestAssemblyMatchesPlainGo(t *testing.T) {
	forEachKernel(func(name string, run func(*arena)) {
		assembly, plain := newArena(), newArena()
		run(assembly)
		runPlain(func() { run(plain) })
		assertArenasMatch(t, name, assembly, plain, 2e-4)
	})
}

func TestLogAndPowHaveSixDigits(t *testing.T) {
	var x []float32
	for exponent := -36.0; exponent < 36; exponent += 0.0137 {
		x = append(x, float32(math.Pow(10, exponent)))
	}
	logs, roots, reciprocals := make([]float32, len(x)), make([]float32, len(x)), make([]float32, len(x))
	Log(logs, x, 0)
	Pow(roots, x, 0, 0.125)
	Pow(reciprocals, x, 0, -0.25)
	for i := range x {
		exact := math.Log(float64(x[i]))
		errors := []float64{
			(float64(logs[i]) - exact) / max(1, math.Abs(exact)),
			float64(roots[i])/math.Exp(exact/8) - 1, float64(reciprocals[i])/math.Exp(-exact/4) - 1,
		}
		if !(max(slices.Max(errors), -slices.Min(errors)) < 2e-6) {
			t.Fatalf("at %g, the errors of Log and Pow are %.2g", x[i], errors)
		}
	}
}

func TestMultiplyInt8IsExact(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	generate := func(n int) []int8 {
		values := make([]int8, n)
		for i := range values {
			values[i] = int8(min(127, max(-127, random.IntN(601)-300))) // mostly extremes, which could saturate
		}
		return values
	}
	for _, rows := range []int{1, 4, 7, 40} {
		for cols := 1; cols <= 130; cols++ {
			count, stride := 1+cols%3, rows+1
			matrix, vectors := generate(rows*cols), generate(count*cols)
			actual, expected := make([]int32, count*stride), make([]int32, count*stride)
			for j := range count {
				for i, weight := range matrix {
					expected[j*stride+i/cols] += int32(weight) * int32(vectors[j*cols+i%cols])
				}
			}
			MultiplyInt8(actual, stride, matrix, vectors, cols)
			if !slices.Equal(actual, expected) {
				t.Fatalf("%d×%d: products are %v, expected %v", rows, cols, actual, expected)
			}
		}
	}
}

func TestMultiplyMatchesDefinition(t *testing.T) {
	a := newArena()
	for _, shape := range [][3]int{{1, 1, 1}, {5, 300, 17}, {250, 7, 33}, {32, 40, 600}, {13, 513, 16}, {6, 8, 8}} {
		for layout := range 4 {
			x, y := a.matrix(shape[0], shape[1], layout&1 != 0), a.matrix(shape[1], shape[2], layout&2 != 0)
			product := a.matrix(shape[0], shape[2], false)
			Multiply(product, x, y)
			for cell := range product.Rows * product.Cols {
				row, col, expected := cell/product.Cols, cell%product.Cols, 0.0
				for k := range x.Cols {
					expected += float64(x.At(row, k)) * float64(y.At(k, col))
				}
				if actual := product.At(row, col); !(math.Abs(float64(actual)-expected) < 1e-3) {
					t.Fatalf("%v, layout %d: (%d, %d) is %g, expected %g", shape, layout, row, col, actual, expected)
				}
			}
		}
	}
}

func BenchmarkMultiply(b *testing.B) {
	a := newArena()
	for _, s := range [][3]int{{500, 96, 208}, {1000, 3000, 1000}} {
		for _, transposed := range []bool{false, true} {
			dst, x, y := NewMatrix(s[0], s[2]), a.matrix(s[0], s[1], false), a.matrix(s[1], s[2], transposed)
			b.Run(fmt.Sprint(s, transposed), func(b *testing.B) {
				for b.Loop() {
					Multiply(dst, x, y)
				}
				b.ReportMetric(2*float64(s[0]*s[1]*s[2])*float64(b.N)/float64(b.Elapsed()), "GFLOP/s")
			})
		}
	}
}

func TestHammingCountsDifferingBits(t *testing.T) {
	const stride, sentinel = CodeBytes + 3, 9999
	random := rand.NewChaCha8([32]byte{})
	for count := range 5 {
		var query [CodeBytes]byte
		codes, expected := make([]byte, count*stride), make([]uint16, count+1)
		expected[count] = sentinel
		_, _ = random.Read(query[:])
		_, _ = random.Read(codes)
		for i := range count {
			for bit := range 8 * CodeBytes {
				expected[i] += uint16((codes[i*stride+bit/8] ^ query[bit/8]) >> (bit % 8) & 1)
			}
		}
		for _, compare := range []func([]uint16, []byte, int, *[CodeBytes]byte){Hamming, hammingPlain} {
			actual := slices.Repeat([]uint16{sentinel}, count+1)
			compare(actual[:count], codes, stride, &query)
			if !slices.Equal(actual, expected) {
				t.Errorf("distances are %v, expected %v", actual, expected)
			}
		}
	}
}

func TestGainsMaximizeOverGaps(t *testing.T) {
	var table SplitTable
	table.Reset(5)
	for row, value := range map[uint32]float32{4: -3, 0: -1, 3: 2, 1: 2} {
		table.Add(1, row, value)
	}
	actual, expected := make([]float32, SplitLanes), make([]float32, SplitLanes)
	steps := []SortedEntry{{1, 4}, {1, 2}, {1, 0}, {1, 3}, {0, 1}}
	for gap, gain := range map[float32]float32{1: 4 * 4 / (2 * 2), 0: 3 * 3 / (1 * 3)} {
		steps[2].IsBoundary = gap
		expected[1] = gain
		table.Gains(actual, steps)
		if !slices.Equal(actual, expected) {
			t.Errorf("steps[2].IsBoundary %g: gains are %v, expected %v", gap, actual, expected)
		}
	}
}

func TestGainsMatchPlainGo(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var table SplitTable
	for rows := range 40 {
		table.Reset(rows)
		var steps []SortedEntry
		for _, row := range random.Perm(rows) {
			steps = append(steps, SortedEntry{float32(min(random.IntN(4), 1)), uint32(row)})
			for _, lane := range random.Perm(SplitLanes)[:3] {
				table.Add(lane, uint32(row), float32(random.NormFloat64()))
			}
		}
		actual, expected := make([]float32, SplitLanes+1), make([]float32, SplitLanes+1)
		table.Gains(actual, steps)
		runPlain(func() { table.Gains(expected, steps) })
		if !slices.Equal(actual, expected) {
			t.Fatalf("%d rows: gains are %v, expected %v", rows, actual, expected)
		}
	}
}
