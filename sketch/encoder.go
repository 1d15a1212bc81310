package sketch

import (
	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot/internal/num/fft"
	"github.com/earshot-audio/earshot/internal/num/projection"
	"github.com/earshot-audio/earshot/internal/num/whiten"
)

// An Encoder sketches a sound incrementally. CS and Whitened buffer at most a second
// of it; the Fourier methods buffer all of it. The result does not
// depend on how the sound was divided among calls to Write.
type Encoder struct {
	codec    *Codec
	isTarget bool
	filter   *whiten.Filter // for Whitened

	// buffer holds the current block, with margin samples of context on each side.
	buffer, scratch    []float32
	margin, buffered   int
	written, projected int // samples of the sound

	raw, whitened accumulator
}

type accumulator struct {
	values []float32
	energy float32 // of the samples added
}

// add accumulates one block's term of R·x (equations 1 and 2). offset is the block's index in x.
func (a *accumulator) add(basis projection.Basis, samples []float32, offset int) {
	basis.Accumulate(a.values, samples, offset)
	a.energy += f32.SumOfSquares(samples)
}

// NewEncoder starts the sketch of a sound to be classified.
func (c *Codec) NewEncoder() *Encoder { return c.newEncoder(false) }

func (c *Codec) newEncoder(isTarget bool) *Encoder {
	const minBlockSamples, hopsPerBlock = 4096, 16
	e := &Encoder{codec: c, isTarget: isTarget}
	blockSize := minBlockSamples
	switch c.settings.Method {
	case MaxF, RandF:
		blockSize = c.settings.Length
	case Whitened:
		e.filter = c.newWhiteningFilter(isTarget)
		e.margin = e.filter.Hop
		blockSize = hopsPerBlock * e.filter.Hop
		e.scratch = make([]float32, blockSize+2*e.margin)
	}
	e.buffer = make([]float32, blockSize+2*e.margin)
	e.buffered = e.margin
	e.raw.values, e.whitened.values = make([]float32, c.settings.Size), make([]float32, c.settings.Size)
	return e
}

// Write appends samples to the sound, up to its Length, and returns the number consumed.
func (e *Encoder) Write(samples []float32) int {
	samples = samples[:min(len(samples), e.codec.settings.Length-e.written)]
	e.written += len(samples)
	for remaining := samples; len(remaining) > 0; {
		if e.buffered == len(e.buffer) {
			e.projectBlock()
		}
		n := copy(e.buffer[e.buffered:], remaining)
		e.buffered += n
		remaining = remaining[n:]
	}
	return len(samples)
}

// projectBlock zero-pads the buffer, projects its block and advances to the next.
func (e *Encoder) projectBlock() {
	blockSize := len(e.buffer) - 2*e.margin
	start, end := e.margin, e.margin+min(blockSize, e.codec.settings.Length-e.projected)
	clear(e.buffer[e.buffered:])
	if e.filter == nil || !e.isTarget {
		e.raw.add(e.codec.basis, e.buffer[start:end], e.projected)
	}
	if e.filter != nil {
		e.filter.Apply(e.scratch, e.buffer)
		e.whitened.add(e.codec.basis, e.scratch[start:end], e.projected)
	}
	e.buffered = copy(e.buffer, e.buffer[blockSize:])
	e.projected += end - start
}

// Finish zero-pads the sound and returns its sketch. The encoder must not be used again.
func (e *Encoder) Finish() Sketch {
	settings := e.codec.settings
	s := Sketch{Settings: settings, Target: e.isTarget}
	if settings.Method.isFourier() {
		s.Values, s.Bins = e.codec.selectCoefficients(computeSpectrum(new(fft.Transformer), e.buffer))
		return s
	}
	for e.projected < settings.Length {
		e.projectBlock()
	}
	s.Values = e.raw.values
	if settings.Method == Whitened {
		s.Values = e.whitened.values
		if !e.isTarget {
			blendRaw(s.Values, e.raw.values, e.whitened.energy, e.raw.energy)
		}
	}
	return s
}
