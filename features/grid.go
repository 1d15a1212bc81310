package features

import (
	"cmp"
	"fmt"
	"iter"
	"math"

	"github.com/earshot-audio/earshot/internal/silence"
	"github.com/earshot-audio/earshot/internal/sliding"
)

// maxEdgeSamples of a neighbouring sound may reach into a silent window, after resampling.
const maxEdgeSamples = 2

// Hop returns the preset's step between windows, in seconds.
func (e *Extractor) Hop() float64 { return e.settings.Window / float64(e.preset.overlap) }

// ValidateHop returns an error unless [Extractor.Grid] takes hop.
func (e *Extractor) ValidateHop(hop float64) error {
	const maxSeconds = 1e9
	if minimum := 1 / float64(e.settings.Rate); hop != 0 && !(hop >= minimum && hop <= maxSeconds) {
		return fmt.Errorf("hop is %g s, expected %.2g to %g s", hop, minimum, maxSeconds)
	}
	return nil
}

// Grid is [Extractor.Windows] for a time series: windows start at multiples of hop seconds, and the
// silent ones are included. All are whole, unless the stream is shorter than one. A hop of 0 is the
// preset's; the default preset then covers any remainder with one more window, which ends with the stream.
func (e *Extractor) Grid(stream Source, hop float64) iter.Seq2[Window, error] {
	return func(yield func(Window, error) bool) {
		if err := cmp.Or(e.ValidateSource(stream), e.ValidateHop(hop)); err != nil {
			yield(Window{}, err)
			return
		}
		s, rate := e.newSegmenter(stream), float64(e.settings.Rate)
		defer s.release()
		next := s.newGridIterator(cmp.Or(hop, e.Hop())*rate, hop == 0 && s.coversRemainder)
		if hop == 0 && e.measuresWholeStream() {
			next = s.readWholeStream
		}
		for start, end := next(); start < end; start, end = next() {
			w := s.newWindow(start, end)
			margin := min(maxEdgeSamples, len(w.Samples)/4)
			w.IsSilent = silence.Is(w.Samples[margin : len(w.Samples)-margin])
			if !yield(w, nil) {
				return
			}
		}
		if err := s.findError(); err != nil {
			yield(Window{}, err)
		}
	}
}

// newGridIterator returns a counterpart of [segmenter.nextWindow]. hop is in samples.
func (s *segmenter) newGridIterator(hop float64, coversRemainder bool) func() (start, end int) {
	var count, previousEnd int64
	return func() (start, end int) {
		first := int64(math.Round(float64(count) * hop))
		count++
		skipTo(&s.Window, first-int64(s.length)) // a last window extends back
		s.Fill(int(first-s.Start) + s.length)
		start = int(first - s.Start)
		end = min(len(s.Samples), start+s.length)
		remainder := s.Start + int64(end) - previousEnd
		previousEnd += remainder
		switch {
		case s.Err() != nil:
		case first == 0 || end-start == s.length:
			return start, end
		case coversRemainder && float64(remainder) >= minRemainderFraction*float64(s.length):
			return end - s.length, end
		}
		return 0, 0
	}
}

// skipTo discards the samples before an index of the stream, in bounded memory.
func skipTo(w *sliding.Window, index int64) {
	const maxSamples = 1 << 16
	for w.Start < index && (len(w.Samples) > 0 || !w.Ended()) {
		w.Fill(int(min(index-w.Start, maxSamples)))
		w.Advance(int(min(index-w.Start, int64(len(w.Samples)))))
	}
}
