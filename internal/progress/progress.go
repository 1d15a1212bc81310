// Package progress lets a watchdog tell slow work from a hung read.
package progress

import (
	"context"
	"io"
	"sync/atomic"
)

type counterKey struct{}

// WithCounter returns a context under which [Report] increments counter.
func WithCounter(ctx context.Context, counter *atomic.Int64) context.Context {
	return context.WithValue(ctx, counterKey{}, counter)
}

// Report records that the work under ctx has advanced.
func Report(ctx context.Context) {
	if counter, ok := ctx.Value(counterKey{}).(*atomic.Int64); ok {
		counter.Add(1)
	}
}

// NewReader returns a reader that reports each read of source, and fails once ctx has ended.
func NewReader(ctx context.Context, source io.Reader) io.Reader { return reader{ctx, source} }

type reader struct {
	ctx    context.Context
	source io.Reader
}

func (r reader) Read(p []byte) (int, error) {
	if r.ctx.Err() != nil {
		return 0, context.Cause(r.ctx)
	}
	Report(r.ctx)
	return r.source.Read(p)
}
