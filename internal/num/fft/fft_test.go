package fft

import (
	"fmt"
	"math"
	"math/cmplx"
	"math/rand/v2"
	"testing"

	"gonum.org/v1/gonum/dsp/fourier"
)

func newNoise(n int) Complex {
	random := rand.New(rand.NewPCG(uint64(n), 0))
	z := new(Complex).Resize(n)
	for i := range n {
		z.Re[i], z.Im[i] = float32(random.NormFloat64()), float32(random.NormFloat64())
	}
	return z
}

func getColumn(z Complex, j, width int) (values []complex128) {
	for i := j; i < len(z.Re); i += width {
		values = append(values, complex(float64(z.Re[i]), float64(z.Im[i])))
	}
	return values
}

func assertClose(t *testing.T, name string, actual, expected []complex128) {
	t.Helper()
	var errorNorm, norm float64
	for i := range expected {
		errorNorm = math.Hypot(errorNorm, cmplx.Abs(actual[i]-expected[i]))
		norm = math.Hypot(norm, cmplx.Abs(expected[i]))
	}
	if !(errorNorm <= 2e-6*norm) {
		t.Errorf("%s: relative error %.2g", name, errorNorm/norm)
	}
}

func listLengths() []int {
	all := []int{125, 128, 200, 243, 250, 640, 1000, 1009, 2000, 2800, 4096}
	for n := 1; n <= 100; n++ {
		all = append(all, n)
	}
	return all
}

func TestComplexMatchesGonum(t *testing.T) {
	var transformer Transformer
	for _, n := range listLengths() {
		reference := fourier.NewCmplxFFT(n)
		for _, width := range []int{1, 3, 8, 13} {
			z, j := newNoise(n*width), width-1
			expected := reference.Coefficients(nil, getColumn(z, j, width))
			transformer.Forward(z, width)
			assertClose(t, fmt.Sprintf("forward %d×%d", n, width), getColumn(z, j, width), expected)
			transformer.Inverse(z, width)
			expected = reference.Sequence(nil, expected)
			assertClose(t, fmt.Sprintf("inverse %d×%d", n, width), getColumn(z, j, width), expected)
		}
	}
}

func TestRealMatchesGonum(t *testing.T) {
	var transformer Transformer
	for _, half := range append(listLengths(), 40000) {
		n, x := 2*half, newNoise(2*half)
		clear(x.Im)
		reference := fourier.NewCmplxFFT(n)
		expected := reference.Coefficients(nil, getColumn(x, 0, 1))
		spectrum := new(Complex).Resize(half + 1)
		transformer.ForwardReal(spectrum, x.Re)
		assertClose(t, fmt.Sprint("forward ", n), getColumn(spectrum, 0, 1), expected[:half+1])
		transformer.InverseReal(x.Re, spectrum)
		assertClose(t, fmt.Sprint("inverse ", n), getColumn(x, 0, 1), reference.Sequence(nil, expected))
	}
}

func TestFastLengthsBracketArgument(t *testing.T) {
	isFast := func(n int) bool { return isSmooth(n) && n%2 == 0 }
	for n := 16; n < 200000; n += 1 + n/97 {
		below, above := PreviousFast(n), NextFast(n)
		if below > n || above < n || 4*above > 5*below || !isFast(below) || !isFast(above) {
			t.Fatalf("n %d: PreviousFast is %d, NextFast is %d", n, below, above)
		}
	}
}

func TestWarmTransformsDoNotAllocate(t *testing.T) {
	var transformer Transformer
	z, x := newNoise(1401), newNoise(2800).Re
	if n := testing.AllocsPerRun(3, func() { transformer.ForwardReal(z, x) }); n > 0 {
		t.Errorf("%v allocations, expected 0", n)
	}
}

func BenchmarkForward(b *testing.B) {
	for _, shape := range [][2]int{
		{640, 8}, {768, 8}, {800, 8}, {1024, 8}, {512, 104}, {2048, 1}, {4096, 1}, {8000, 1}, {16384, 1}, {40000, 1},
	} {
		b.Run(fmt.Sprintf("%dx%d", shape[0], shape[1]), func(b *testing.B) {
			var transformer Transformer
			z := new(Complex).Resize(shape[0] * shape[1])
			for b.Loop() {
				transformer.Forward(z, shape[1])
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*len(z.Re)), "ns/point")
		})
	}
}
