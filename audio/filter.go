package audio

import (
	"math"
	"sync"

	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot/internal/num/kernel"
)

const (
	tileLength    = 16 // outputs that are computed together
	attenuationDB = 96 // in the stopband; Kaiser's formulas achieve a few dB less
	kaiserBeta    = 0.1102 * (attenuationDB - 8.7)
)

// A filterSpec specifies the lowpass filter for a rate change by up/down.
type filterSpec struct {
	up, down           int64
	passEdge, stopEdge float64 // cycles per input sample
}

// A filter evaluates a Kaiser-windowed sinc at input time i·down/up for output i. It is immutable.
type filter struct {
	filterSpec
	radius   int // the impulse response is zero from this distance, in inputs
	tileSpan int // the number of inputs that a tile depends on

	// For most ratios the taps repeat after a few tiles, and the tiles that share a panel of
	// tileSpan × tileLength taps are one matrix product.
	panels []kernel.Matrix
	// Otherwise an output is interpolated between two rows of taps, at evenly spaced fractional delays.
	phases kernel.Matrix
}

const maxCachedFilters = 32

var (
	filterCache      = map[filterSpec]*filter{}
	filterCacheMutex sync.Mutex
)

// getFilter returns the cached filter for spec, and designs it on a miss.
func getFilter(spec filterSpec) *filter {
	divisor := gcd(spec.up, spec.down)
	spec.up, spec.down = spec.up/divisor, spec.down/divisor
	filterCacheMutex.Lock()
	defer filterCacheMutex.Unlock()
	if filterCache[spec] == nil {
		if len(filterCache) == maxCachedFilters {
			clear(filterCache)
		}
		filterCache[spec] = newFilter(spec)
	}
	return filterCache[spec]
}

func newFilter(spec filterSpec) *filter {
	const (
		maxPanelTaps   = 1 << 20
		phasesPerCycle = 1024 // the interpolation error, (2π/phasesPerCycle)²/8, is -106 dB
	)
	order := (attenuationDB - 7.95) / (2.285 * 2 * math.Pi * (spec.stopEdge - spec.passEdge)) // Kaiser's estimate
	f := &filter{filterSpec: spec, radius: int(math.Ceil(order / 2))}
	f.tileSpan = 2*f.radius + int(scaleCeil(tileLength-1, f.down, f.up))
	if period := f.up / gcd(f.up, tileLength); period*tileLength*int64(f.tileSpan) <= maxPanelTaps {
		for tile := range period {
			f.panels = append(f.panels, f.computePanel(tile))
		}
		return f
	}
	phaseCount := int(math.Ceil(phasesPerCycle * f.stopEdge))
	f.phases = kernel.NewMatrix(phaseCount+1, 2*f.radius)
	for phase := range phaseCount + 1 {
		for k := range f.phases.Cols {
			f.phases.Row(phase)[k] = f.computeTap(float64(k-f.radius+1) - float64(phase)/float64(phaseCount))
		}
	}
	return f
}

func (f *filter) computePanel(tile int64) kernel.Matrix {
	panel := kernel.NewMatrix(f.tileSpan, tileLength)
	for k := range f.tileSpan {
		for j := range int64(tileLength) {
			distance := (f.firstInput(tile)+int64(k))*f.up - (tile*tileLength+j)*f.down
			panel.Row(k)[j] = f.computeTap(float64(distance) / float64(f.up))
		}
	}
	return panel
}

// computeTap returns the impulse response at a distance in inputs.
func (f *filter) computeTap(distance float64) float32 {
	x := distance / float64(f.radius)
	if math.Abs(x) >= 1 {
		return 0
	}
	sinc := f.passEdge + f.stopEdge // twice the cutoff frequency
	if distance != 0 {
		sinc = math.Sin(math.Pi*sinc*distance) / (math.Pi * distance)
	}
	return float32(sinc * besselI0(kaiserBeta*math.Sqrt(1-x*x)) / kaiserPeak)
}

var kaiserPeak = besselI0(kaiserBeta)

// besselI0 sums the series Σ ((x/2)^k / k!)².
func besselI0(x float64) float64 {
	const tolerance = 1e-9
	sum, term := 1.0, 1.0
	for k := 1.0; term > tolerance*sum; k++ {
		term *= x * x / (4 * k * k)
		sum += term
	}
	return sum
}

// firstInput returns the index of the first input that a tile depends on.
func (f *filter) firstInput(tile int64) int64 {
	return scaleFloor(tile*tileLength, f.down, f.up) - int64(f.radius) + 1
}

// computeTiles fills dst with whole tiles, from firstTile on. src starts at firstInput(firstTile).
func (f *filter) computeTiles(dst, src []float32, firstTile int64) {
	if f.panels == nil {
		f.interpolateTiles(dst, src, firstTile)
		return
	}
	tileCount, period := len(dst)/tileLength, len(f.panels)
	dstStride := period * tileLength
	srcStride := int(int64(dstStride) * f.down / f.up)
	for i := range min(tileCount, period) {
		tile := firstTile + int64(i)
		rows := (tileCount - i + period - 1) / period
		offset := f.firstInput(tile) - f.firstInput(firstTile)
		kernel.Multiply(
			kernel.Matrix{Data: dst[i*tileLength:], Rows: rows, Cols: tileLength, RowStride: dstStride, ColStride: 1},
			kernel.Matrix{Data: src[offset:], Rows: rows, Cols: f.tileSpan, RowStride: srcStride, ColStride: 1},
			f.panels[tile%int64(period)],
		)
	}
}

func (f *filter) interpolateTiles(dst, src []float32, firstTile int64) {
	phaseCount := int64(f.phases.Rows - 1)
	time := firstTile * tileLength % f.up * f.down % f.up // in units of 1/up inputs
	for i := range dst {
		inputs := src[time/f.up:][:f.phases.Cols]
		phase := time % f.up * phaseCount
		before := f32.DotProduct(inputs, f.phases.Row(int(phase/f.up)))
		after := f32.DotProduct(inputs, f.phases.Row(int(phase/f.up)+1))
		dst[i] = before + (after-before)*float32(phase%f.up)/float32(f.up)
		time += f.down
	}
}

// scaleFloor returns ⌊n·a/b⌋ for n ≥ 0, even if n·a would overflow.
func scaleFloor(n, a, b int64) int64 { return n/b*a + n%b*a/b }

// scaleCeil returns ⌈n·a/b⌉ likewise.
func scaleCeil(n, a, b int64) int64 { return n/b*a + (n%b*a+b-1)/b }

func gcd(a, b int64) int64 {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}
