package sliding

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/earshot-audio/earshot/internal/parallel"
)

// Tee runs each consumer concurrently on its own copy of a stream, and returns the first of their
// errors. A read error reaches every consumer. If one fails, the others see the stream end.
func Tee(ctx context.Context, source Reader, consumers ...func(Reader) error) error {
	group, ctx := errgroup.WithContext(ctx)
	pipes := make([]*Pipe, len(consumers))
	for i, consume := range consumers {
		pipes[i] = NewPipe()
		group.Go(func() error { return parallel.Catch(func() error { return consume(pipes[i]) }) })
	}
	var err error
	for buffer := make([]float32, 1<<14); err == nil && ctx.Err() == nil; {
		var count int
		count, err = source.Read(buffer)
		chunk := slices.Clone(buffer[:count])
		for _, p := range pipes {
			p.Write(ctx, chunk)
		}
	}
	for _, p := range pipes {
		p.Close(err)
	}
	return group.Wait()
}
