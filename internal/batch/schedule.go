// Package batch runs a job over many recordings, on all cores, and can resume it.
package batch

import (
	"context"
	"errors"
	"iter"
	"os"

	"github.com/earshot-audio/earshot/internal/parallel"
)

// IsLarge reports whether a file of this size has enough audio to occupy every core.
func IsLarge(size int64) bool { return size > 4<<20 }

// IsLargeFile is [IsLarge] for a path. A pipe counts as large, since it may never end.
func IsLargeFile(path string) bool {
	info, err := os.Stat(path)
	return err != nil || path == "-" || !info.Mode().IsRegular() || IsLarge(info.Size())
}

// A Job turns each input into any number of results.
type Job[Input, Result any] struct {
	// Work runs concurrently for small inputs, whose results are buffered. For a
	// large input it runs once the earlier ones are consumed, and is not buffered.
	Work    func(input Input, emit func(...Result) error) error
	IsLarge func(Input) bool
	// Consume receives the results in order, one call at a time. Its error ends the run.
	Consume func(...Result) error
	// Fail receives Work's errors, likewise. The run continues unless it returns an error.
	Fail func(error) error
}

// Run runs the job on every input.
func (j Job[Input, Result]) Run(ctx context.Context, inputs iter.Seq[Input]) error {
	finish := func(workErr, consumeErr error) error {
		if workErr != nil && consumeErr == nil && ctx.Err() == nil {
			return j.Fail(workErr)
		}
		return errors.Join(consumeErr, context.Cause(ctx))
	}
	// start returns the part of an input's work that must run in order.
	start := func(input Input) func() error {
		if j.IsLarge(input) {
			return func() error {
				var consumeErr error
				workErr := j.Work(input, func(results ...Result) error {
					consumeErr = j.Consume(results...)
					return consumeErr
				})
				return finish(workErr, consumeErr)
			}
		}
		var buffered []Result
		workErr := j.Work(input, func(results ...Result) error {
			buffered = append(buffered, results...)
			return nil
		})
		return func() error { return finish(workErr, j.Consume(buffered...)) }
	}
	return parallel.Ordered(ctx, inputs, start, func(rest func() error) error { return rest() })
}
