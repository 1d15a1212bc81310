package parallel

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
)

var errStop = errors.New("stop")

func yieldIntegers(yield func(int) bool) {
	for i := 0; yield(i); {
		i++
	}
}

func TestForVisitsEachIndexOnce(t *testing.T) {
	visits := make([]int, 1000)
	For(len(visits), func(i int) { visits[i]++ })
	if slices.Min(visits) != 1 || slices.Max(visits) != 1 {
		t.Errorf("visits range from %d to %d, expected 1", slices.Min(visits), slices.Max(visits))
	}
}

func TestTryStopsAtAnError(t *testing.T) {
	const n = 100000
	var calls atomic.Int64
	err := Try(t.Context(), n, func(int) error {
		calls.Add(1)
		return errStop
	})
	if !errors.Is(err, errStop) || calls.Load() == n {
		t.Errorf("error is %v after %d calls", err, calls.Load())
	}
}

func TestOrderedPreservesOrderAndStopsOnError(t *testing.T) {
	next := 0
	err := Ordered(t.Context(), yieldIntegers, func(i int) int { return i * i }, func(square int) error {
		if square != next*next {
			t.Errorf("result %d is %d", next, square)
		}
		next++
		if next == 500 {
			return errStop
		}
		return nil
	})
	if !errors.Is(err, errStop) {
		t.Errorf("error is %v, expected emit's error", err)
	}
}

func TestOrderedStopsOnCancellation(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	err := Ordered(ctx, yieldIntegers, func(i int) int { return i }, func(int) error {
		cancel()
		return nil
	})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("error is %v, expected context.Canceled", err)
	}
}
