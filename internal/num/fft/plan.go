package fft

import (
	"math"
	"math/bits"
	"math/cmplx"
	"sync"
	"sync/atomic"

	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot/internal/num/kernel"
)

// A plan holds the tables for one length. Each is computed on first use. It is safe for concurrent use.
type plan struct {
	n        int
	isSmooth bool
	height   int // rows of the four-step matrix; 0 if n is too small, or not smooth

	passes                         func() []kernel.Pass
	fourStepTwiddles, realTwiddles func() Complex
	negatedCosines                 func() []float32 // of realTwiddles
	chirp                          func() (chirp, spectrum Complex)
}

// The process shares its plans, since clips of many lengths would spend a tenth of their time on new ones.
var (
	plans         sync.Map     // by length
	plannedPoints atomic.Int64 // the sum of their lengths
)

func getPlan(n int) *plan {
	const maxPoints = 1 << 23 // at about 10 bytes each
	if p, ok := plans.Load(n); ok {
		return p.(*plan)
	}
	points := int64(n)
	if !isSmooth(n) {
		points *= 3 // for the chirp and its spectrum
	}
	if plannedPoints.Add(points) > max(maxPoints, 8*points) {
		plans.Clear()
		plannedPoints.Store(points)
	}
	p, _ := plans.LoadOrStore(n, newPlan(n))
	return p.(*plan)
}

func newPlan(n int) *plan {
	p := &plan{n: n, isSmooth: isSmooth(n)}
	if p.isSmooth {
		p.height = chooseHeight(n)
	}
	p.passes = sync.OnceValue(p.computePasses)
	p.fourStepTwiddles = sync.OnceValue(p.computeFourStepTwiddles)
	p.realTwiddles = sync.OnceValue(p.computeRealTwiddles)
	p.negatedCosines = sync.OnceValue(p.computeNegatedCosines)
	p.chirp = sync.OnceValues(p.computeChirp)
	return p
}

func (p *plan) computePasses() (passes []kernel.Pass) {
	for remaining := p.n; remaining > 1; {
		radix := chooseRadix(remaining)
		remaining /= radix
		passes = append(passes, kernel.NewPass(radix, remaining))
	}
	return passes
}

func chooseRadix(n int) int {
	// Radix 8 avoids a lone factor of 2, in the first pass: later ones would write eight rows to one cache set.
	// It cannot be the last pass, which may run in place.
	if twos := bits.TrailingZeros(uint(n)); n > 8 && twos >= 3 && twos%2 == 1 {
		return 8
	}
	for _, radix := range [...]int{4, 5, 3} {
		if n%radix == 0 {
			return radix
		}
	}
	return 2
}

// chooseHeight prefers a four-step matrix whose dimensions are both multiples of the lane count.
func chooseHeight(n int) int {
	const lanes = 8
	for height := lanes; height*lanes <= n; height++ {
		if n%height == 0 && (height%lanes == 0 || n%lanes != 0) {
			return height
		}
	}
	return 0
}

// isSmooth reports whether n has no prime factor above 5.
func isSmooth(n int) bool {
	for _, prime := range [...]int{2, 3, 5} {
		for n%prime == 0 {
			n /= prime
		}
	}
	return n == 1
}

// NextFast returns the smallest fast length ≥ n. A fast length is one
// with no prime factor above 5 that, if it is long, is a multiple of 128.
func NextFast(n int) int {
	step := chooseStep(n)
	count := max(1, (n+step-1)/step)
	for !isSmooth(count) {
		count++
	}
	return count * step
}

// PreviousFast returns the largest fast length ≤ n, for n ≥ 2.
func PreviousFast(n int) int {
	step := chooseStep(n)
	count := n / step
	for !isSmooth(count) {
		count--
	}
	return count * step
}

// chooseStep returns a divisor that keeps fast lengths near n even and at most a fifth apart.
func chooseStep(n int) int {
	step := 2
	for step < 128 && n >= 32*step {
		step *= 2
	}
	return step
}

// writePowers writes 1, w, w², … to dst, for w = e^(−2πi·cycles).
func writePowers(dst Complex, cycles float64) {
	w, z := cmplx.Rect(1, -2*math.Pi*cycles), complex(1, 0)
	for i := range dst.Re {
		dst.Re[i], dst.Im[i] = float32(real(z)), float32(imag(z))
		z *= w
	}
}

// computeFourStepTwiddles returns e^(−2πi·jk/n) at row j, column k of the four-step matrix.
func (p *plan) computeFourStepTwiddles() (twiddles Complex) {
	twiddles.Resize(p.n)
	for j, width := 0, p.n/p.height; j < p.height; j++ {
		writePowers(twiddles.Slice(j*width, (j+1)*width), float64(j)/float64(p.n))
	}
	return twiddles
}

// computeRealTwiddles returns e^(−πi·k/n) for k from 1 to n−1.
func (p *plan) computeRealTwiddles() (twiddles Complex) {
	writePowers(twiddles.Resize(p.n), 0.5/float64(p.n))
	return twiddles.Slice(1, p.n)
}

func (p *plan) computeNegatedCosines() []float32 {
	negated := make([]float32, p.n-1)
	f32.Neg(negated, p.realTwiddles().Re)
	return negated
}

// computeChirp returns e^(−πi·k²/n) and the spectrum of its conjugate, which
// includes the convolution's normalisation.
func (p *plan) computeChirp() (chirp, spectrum Complex) {
	length := NextFast(2*p.n - 1)
	chirp.Resize(p.n)
	spectrum.Resize(length)
	for k := range p.n {
		sin, cos := math.Sincos(math.Pi * float64(int64(k)*int64(k)%int64(2*p.n)) / float64(p.n))
		chirp.Re[k], chirp.Im[k] = float32(cos), float32(-sin)
		for _, i := range [...]int{k, (length - k) % length} {
			spectrum.Re[i], spectrum.Im[i] = float32(cos/float64(length)), float32(sin/float64(length))
		}
	}
	new(Transformer).Forward(spectrum, 1)
	return chirp, spectrum
}
