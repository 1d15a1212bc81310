package features

import (
	"cmp"
	"fmt"
	"iter"
	"math"

	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot/internal/silence"
	"github.com/earshot-audio/earshot/internal/sliding"
)

// A Source supplies mono samples, as an [audio.Stream] does.
type Source interface {
	Read(dst []float32) (int, error)
	Rate() int // Hz
}

// A Window is a part of a recording.
type Window struct {
	Start, End float64 // seconds from the start of the stream
	Samples    []float32
	IsSilent   bool // which only [Extractor.Grid] gives
}

// Weight is the window's weight when it is averaged with others: its duration times its standard deviation.
func (w Window) Weight() float64 {
	const maxDeviation = 1e15 // where huge samples overflow
	deviation := float64(f32.StdDev(w.Samples))
	if math.IsNaN(deviation) || deviation > maxDeviation {
		deviation = maxDeviation
	}
	return (w.End - w.Start) * deviation
}

const (
	// A shorter run of zeros is part of the sound, not padding.
	minPaddingSeconds = 0.01
	// A shorter remainder, as a fraction of a window, gets no window of its own.
	minRemainderFraction = 0.02
)

// Windows segments a stream, which must be at the settings' rate. Zero padding before,
// after or between sounds is skipped and does not shift the windows. A sound shorter
// than a window is one window, and the last window of a longer sound ends with it.
// A window's samples are valid until the next iteration.
func (e *Extractor) Windows(stream Source) iter.Seq2[Window, error] {
	return func(yield func(Window, error) bool) {
		if err := e.ValidateSource(stream); err != nil {
			yield(Window{}, err)
			return
		}
		s := e.newSegmenter(stream)
		defer s.release()
		next := s.nextWindow
		if e.measuresWholeStream() {
			next = s.readWholeStream
		}
		for start, end := next(); start < end; start, end = next() {
			if w := s.newWindow(start, end); !silence.Is(w.Samples) && !yield(w, nil) {
				return
			}
		}
		if err := s.findError(); err != nil {
			yield(Window{}, err)
		}
	}
}

func (e *Extractor) countWindowSamples() int {
	return int(math.Round(e.settings.Window * float64(e.settings.Rate)))
}

func (e *Extractor) measuresWholeStream() bool {
	return math.IsInf(e.preset.window, 1) && e.countWindowSamples() >= MaxWindowSamples
}

// newSegmenter returns a segmenter, which must be released.
func (e *Extractor) newSegmenter(stream Source) *segmenter {
	rate, length, buffer := float64(e.settings.Rate), e.countWindowSamples(), e.buffers.Get().(*[]float32)
	s := &segmenter{
		Source: stream, Samples: (*buffer)[:0], rate: rate,
		length: length, hop: length / e.preset.overlap, minPadding: max(1, int(minPaddingSeconds*rate)),
		coversRemainder: e.preset.isApproximate,
	}
	s.release = func() {
		*buffer = s.Samples
		e.buffers.Put(buffer)
	}
	return s
}

// A segmenter holds the part of a stream that windows may still need. Its methods
// return a range of Samples, which is empty at the end of the stream or after an error.
type segmenter struct {
	sliding.Window
	length, hop, minPadding int // in samples
	coversRemainder         bool
	rate                    float64
	release                 func()

	// Both index Samples. previousEnd is 0 at the start of a sound.
	nextStart, previousEnd int
	errTooLong             error
}

func (s *segmenter) newWindow(start, end int) Window {
	toSeconds := func(index int) float64 { return float64(s.Start+int64(index)) / s.rate }
	return Window{Start: toSeconds(start), End: toSeconds(end), Samples: s.Samples[start:end]}
}

func (s *segmenter) findError() error { return cmp.Or(s.Err(), s.errTooLong) }

func (s *segmenter) discard(count int) {
	s.Advance(count)
	s.nextStart = max(0, s.nextStart-count)
	s.previousEnd = max(0, s.previousEnd-count)
}

func (s *segmenter) nextWindow() (start, end int) {
	for {
		s.discard(max(0, s.nextStart-s.hop)) // a last window extends back by less than a hop
		s.Fill(s.nextStart + s.length)
		if s.nextStart >= len(s.Samples) || s.Err() != nil {
			return 0, 0
		}
		start, end = s.nextStart, len(s.Samples)
		leadingZeros, soundEnd := silence.Bounds(s.Samples[start:], silence.PaddingPeak)
		if leadingZeros >= min(s.minPadding, end-start) {
			if start+leadingZeros >= s.previousEnd { // a new sound begins
				s.discard(start + leadingZeros)
			} else {
				s.nextStart += leadingZeros
			}
			continue
		}
		if end-start-soundEnd >= s.minPadding {
			end = start + soundEnd
		}
		s.nextStart += s.hop
		if s.previousEnd > 0 {
			hasRemainder := s.coversRemainder && float64(end-s.previousEnd) >= minRemainderFraction*float64(s.length)
			if end-start < s.length && !hasRemainder {
				continue
			}
			start = max(0, end-s.length)
		}
		s.previousEnd = end
		return start, end
	}
}

func (s *segmenter) readWholeStream() (start, end int) {
	s.Fill(s.length + 1)
	if len(s.Samples) > s.length {
		name := "the recording"
		if file, ok := s.Source.(interface{ Name() string }); ok {
			name = cmp.Or(file.Name(), name)
		}
		s.errTooLong = fmt.Errorf("%s is too long: this preset measures it as one window of at most %d samples; "+
			"shorten it, or set a window", name, s.length)
	}
	if s.errTooLong != nil || s.Err() != nil {
		return 0, 0
	}
	start = s.previousEnd
	s.previousEnd = len(s.Samples)
	return start, s.previousEnd
}
