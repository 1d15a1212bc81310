package audio

import (
	"bufio"
	"io"
	"slices"
	"sync"

	"github.com/tphakala/simd/f32"
)

const (
	// blockLength is the number of samples per call: it amortises the overhead and fits the L2 cache.
	blockLength = 1 << 14
	bufferBytes = 1 << 16
)

// A readFunc is one step of the pipeline from a decoder to a [Stream]. It may return fewer samples
// than fit. It returns either samples or an error, and is not called after an error.
// Channels are interleaved, and len(dst) and the result are whole frames.
type readFunc func(dst []float32) (int, error)

// A sliceReader reads samples from memory.
type sliceReader []float32

func (s *sliceReader) read(dst []float32) (int, error) {
	if len(*s) == 0 {
		return 0, io.EOF
	}
	n := copy(dst, *s)
	*s = (*s)[n:]
	return n, nil
}

// newFullReader returns a reader that fills dst unless its source ends first.
func newFullReader(read readFunc) readFunc {
	var err error
	return func(dst []float32) (int, error) {
		var filled, n int
		for filled < len(dst) && err == nil {
			n, err = read(dst[filled:])
			filled += n
		}
		if filled == 0 {
			return 0, err
		}
		return filled, nil
	}
}

// newBlockReader adapts a producer of blocks, each possibly empty and valid until the next call.
func newBlockReader(readBlock func() ([]float32, error)) readFunc {
	var pending sliceReader
	return func(dst []float32) (n int, err error) {
		for len(pending) == 0 && err == nil {
			pending, err = readBlock()
		}
		if err != nil {
			return 0, err
		}
		return pending.read(dst)
	}
}

// newFiniteReader returns a reader that zeroes the samples that are NaN, infinite or out of range.
func (r *recording) newFiniteReader(read readFunc) readFunc {
	const maxMagnitude = 0x1p32 // some programs store floats at the scale of 32-bit integers
	return func(dst []float32) (int, error) {
		n, err := read(dst)
		if f32.SumOfSquares(dst[:n]) < maxMagnitude*maxMagnitude {
			return n, err
		}
		for i, x := range dst[:n] {
			if !(x >= -maxMagnitude && x <= maxMagnitude) {
				dst[i] = 0
				r.addWarning("some samples are NaN, infinite or beyond ±2^32; they were read as silence")
			}
		}
		return n, err
	}
}

// resources is a stack of the cleanup functions that run when a stream is closed.
type resources struct {
	cleanups   []func()
	background sync.WaitGroup // of the goroutines that use them
}

func (r *resources) addCleanup(cleanup func()) { r.cleanups = append(r.cleanups, cleanup) }

func (r *resources) release() {
	r.background.Wait()
	for _, cleanup := range slices.Backward(r.cleanups) {
		cleanup()
	}
	r.cleanups = nil
}

// acquirePooled takes a value from a pool of *T, or allocates one, until r is released.
func acquirePooled[T any](r *resources, pool *sync.Pool) *T {
	value, ok := pool.Get().(*T)
	if !ok {
		value = new(T)
	}
	r.addCleanup(func() { pool.Put(value) })
	return value
}

var (
	samplePool sync.Pool
	readerPool = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, bufferBytes) }}
)

// acquireSamples returns a pooled buffer of n uninitialised samples.
func (r *resources) acquireSamples(n int) []float32 {
	buffer := acquirePooled[[]float32](r, &samplePool)
	if len(*buffer) < n {
		*buffer = make([]float32, max(n, 2*blockLength))
	}
	return (*buffer)[:n]
}

// acquireReader returns a pooled, buffered reader of source.
func (r *resources) acquireReader(source io.Reader) *bufio.Reader {
	reader := acquirePooled[bufio.Reader](r, &readerPool)
	reader.Reset(source)
	r.addCleanup(func() { reader.Reset(nil) })
	return reader
}
