// Package audio decodes recordings to mono float32 samples at a chosen rate.
//
// WAV, FLAC, MP3 and Opus are decoded in process, and other formats by ffmpeg, if it is installed.
// The format is detected from the content, never from the file name. Recordings of any length are
// streamed in constant memory, and the samples do not depend on how input or output is chunked.
//
// Full scale is ±1. Floating-point recordings may exceed it and are not clipped.
package audio

import (
	"errors"
	"fmt"
	"math"
)

// Limits on the input. Exceeding one is an [ErrUnsupported].
const (
	MinRate     = 100       // Hz
	MaxRate     = 2_000_000 // Hz
	MaxChannels = 256
	MaxLoad     = 1 << 28 // samples from [Load]: 1 GiB, or 4.6 hours at 16 kHz; a [Stream] has no limit
)

// The kinds of decoding error. Test for them with [errors.Is].
var (
	ErrMalformed   = errors.New("malformed audio")   // the data violates a known format
	ErrUnsupported = errors.New("unsupported audio") // the format is unknown, needs ffmpeg or exceeds a limit
	ErrEmpty       = errors.New("no audio")          // there are no samples to read
)

var errOnlyHeader = newError(ErrEmpty, "there is a header but no samples")

// newError returns an error that wraps only kind, since a decoder's own error may match [io.EOF].
func newError(kind error, format string, args ...any) error {
	return fmt.Errorf("%w: %s", kind, fmt.Sprintf(format, args...))
}

// Options select what is read. The zero value is the whole recording, in mono, at its own rate.
type Options struct {
	// Rate is the rate to resample to, in Hz; 0 keeps the recording's.
	Rate int
	// Channel counts from 1. With 0 the channels are averaged, after inverting any that would cancel.
	Channel int
	// Start and End are in seconds, rounded to the nearest sample. An End of 0 reads to the end.
	Start, End float64
	// KeepZeros suppresses the resampler's ringing in digital silence, so that the ends of a sound
	// are the same with and without zero padding.
	KeepZeros bool
}

func (o Options) validate() error {
	switch {
	case o.Channel < 0:
		return fmt.Errorf("there is no channel %d: channels count from 1", o.Channel)
	case !(o.Start >= 0) || !(o.End == 0 || o.End > o.Start): // NaN fails too
		return fmt.Errorf("start is %g s and end is %g s, expected 0 <= start < end", o.Start, o.End)
	case o.Rate != 0:
		return validateFormat(o.Rate, 1)
	}
	return nil
}

func validateFormat(rate, channelCount int) error {
	switch {
	case channelCount < 1 || channelCount > MaxChannels:
		return newError(ErrUnsupported, "the channel count is %d, expected 1 to %d", channelCount, MaxChannels)
	case rate < MinRate || rate > MaxRate:
		return newError(ErrUnsupported, "the sample rate is %d Hz, expected %d to %d Hz", rate, MinRate, MaxRate)
	}
	return nil
}

// toSampleIndex returns the index of the sample nearest to a time.
func toSampleIndex(seconds float64, rate int) int64 {
	const maxSeconds = 1e9 // 31 years, which does not overflow at any rate
	return int64(math.Round(min(seconds, maxSeconds) * float64(rate)))
}
