package sliding

import (
	"cmp"
	"context"
	"io"
)

// A Pipe is a [Reader] of the samples that another goroutine writes.
type Pipe struct {
	chunks chan []float32
	rest   []float32
	err    error // set before chunks is closed
}

// NewPipe returns a pipe that holds a few chunks.
func NewPipe() *Pipe { return &Pipe{chunks: make(chan []float32, 4)} }

// Write waits until there is room for a chunk, which must not change afterwards, or until ctx ends.
func (p *Pipe) Write(ctx context.Context, chunk []float32) {
	select {
	case p.chunks <- chunk:
	case <-ctx.Done():
	}
}

// Close makes Read return err, or else io.EOF, after the last chunk.
func (p *Pipe) Close(err error) {
	p.err = cmp.Or(err, io.EOF)
	close(p.chunks)
}

func (p *Pipe) Read(dst []float32) (int, error) {
	for len(p.rest) == 0 {
		chunk, isOpen := <-p.chunks
		if !isOpen {
			return 0, p.err
		}
		p.rest = chunk
	}
	count := copy(dst, p.rest)
	p.rest = p.rest[count:]
	return count, nil
}
