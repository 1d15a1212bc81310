// Package sliding reads a stream of samples through a sliding window.
package sliding

import (
	"errors"
	"io"
	"slices"
)

// A Reader supplies mono samples, as an audio.Stream does.
type Reader interface {
	Read(dst []float32) (int, error)
}

// A Window holds consecutive samples of a stream. As with [bufio.Scanner], a read
// error ends the stream, and [Window.Err] reports it afterwards.
type Window struct {
	Source Reader
	// Samples is overwritten by Advance. It may be preset, to reuse storage or to
	// prepend samples to the stream.
	Samples []float32
	// Start is the index of Samples[0] in the stream.
	Start int64

	err error
}

// Fill reads until the window holds length samples or the stream ends. It never
// reads further, so it adds no latency to a live stream.
func (w *Window) Fill(length int) {
	const maxRead = 1 << 17 // so that a long window on a short stream allocates little
	for len(w.Samples) < length && w.err == nil {
		filled := len(w.Samples)
		count := min(length-filled, maxRead)
		w.Samples = slices.Grow(w.Samples, count)
		count, w.err = w.Source.Read(w.Samples[filled : filled+count])
		w.Samples = w.Samples[:filled+count]
	}
}

// Advance discards the first count samples, or all if there are fewer.
func (w *Window) Advance(count int) {
	count = min(count, len(w.Samples))
	w.Samples = w.Samples[:copy(w.Samples, w.Samples[count:])]
	w.Start += int64(count)
}

// Detach is Advance into new storage. It returns the old Samples, for the caller to keep.
func (w *Window) Detach(count int) []float32 {
	old := w.Samples
	count = min(count, len(old))
	w.Samples = append(make([]float32, 0, len(old)), old[count:]...)
	w.Start += int64(count)
	return old
}

// Ended reports whether Fill has reached the end of the stream, or an error.
func (w *Window) Ended() bool { return w.err != nil }

// Err returns the read error, unless it was [io.EOF].
func (w *Window) Err() error {
	if errors.Is(w.err, io.EOF) {
		return nil
	}
	return w.err
}
