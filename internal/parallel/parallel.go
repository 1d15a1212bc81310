// Package parallel distributes work over GOMAXPROCS workers, with results independent of their count.
package parallel

import (
	"cmp"
	"context"
	"iter"
	"runtime"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

// For calls work(i) for each i from 0 to n-1 and returns when all are done.
func For(n int, work func(i int)) {
	var next atomic.Int64
	runWorker := func() error {
		return Catch(func() error {
			for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
				work(i)
			}
			return nil
		})
	}
	var workers errgroup.Group
	for range min(n, runtime.GOMAXPROCS(0)) - 1 {
		workers.Go(runWorker)
	}
	_ = repanic(cmp.Or(runWorker(), workers.Wait())) // there is no other error
}

// Try is [For] for work that can fail. After the first error or cancellation, no more work starts.
func Try(ctx context.Context, n int, work func(i int) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	For(n, func(i int) {
		if ctx.Err() != nil {
			return
		}
		if err := work(i); err != nil {
			cancel(err)
		}
	})
	return context.Cause(ctx)
}

// Ordered applies work to the inputs concurrently, and passes each result to emit, serially and in
// input order, as soon as it can. It reads only a few inputs per worker ahead of emit, so memory is
// bounded. An error from emit, or cancellation, stops it.
func Ordered[In, Out any](ctx context.Context, inputs iter.Seq[In], work func(In) Out, emit func(Out) error) error {
	type job struct {
		input  In
		result chan Out
	}
	const jobsPerWorker = 4
	workerCount := runtime.GOMAXPROCS(0)
	jobs := make(chan job, jobsPerWorker*workerCount)
	pending := make(chan job, cap(jobs)) // the same jobs, for emit
	group, ctx := errgroup.WithContext(ctx)
	start := func(work func() error) { group.Go(func() error { return Catch(work) }) }
	for range workerCount {
		start(func() error {
			for j := range jobs {
				if ctx.Err() == nil {
					j.result <- work(j.input)
				}
			}
			return nil
		})
	}
	start(func() error {
		defer close(jobs)
		defer close(pending)
		for input := range inputs {
			j := job{input, make(chan Out, 1)}
			select {
			case pending <- j:
			case <-ctx.Done():
				return context.Cause(ctx)
			}
			select {
			case jobs <- j:
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		}
		return nil
	})
	start(func() error {
		for j := range pending {
			select {
			case result := <-j.result:
				if err := emit(result); err != nil {
					return err
				}
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		}
		return nil
	})
	return repanic(group.Wait())
}

// Range yields 0 to n-1, as inputs for [Ordered].
func Range(n int) iter.Seq[int] {
	return func(yield func(int) bool) {
		for i := 0; i < n && yield(i); {
			i++
		}
	}
}

// Blocks is [For] over consecutive blocks of the indices 0 to n-1.
func Blocks(n, blockSize int, work func(start, end int)) {
	For((n+blockSize-1)/blockSize, func(i int) { work(i*blockSize, min((i+1)*blockSize, n)) })
}

// TryBlocks is [Blocks], but skips the blocks that remain when ctx ends.
func TryBlocks(ctx context.Context, n, blockSize int, work func(start, end int)) error {
	Blocks(n, blockSize, func(start, end int) {
		if ctx.Err() == nil {
			work(start, end)
		}
	})
	return context.Cause(ctx)
}
