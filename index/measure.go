package index

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"sync"

	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/index/internal/foreground"
	"github.com/earshot-audio/earshot/index/internal/transform"
	"github.com/earshot-audio/earshot/internal/files"
	"github.com/earshot-audio/earshot/internal/parallel"
	"github.com/earshot-audio/earshot/internal/silence"
	"github.com/earshot-audio/earshot/internal/sliding"
	"github.com/earshot-audio/earshot/warning"
)

const (
	segmentSamples = 12 * transform.WindowSamples
	contextSamples = 2 * transform.WindowSamples // on each side of a segment, to estimate its background
	endOfStream    = math.MaxInt64
)

// A segment is a part of a stream that one core measures.
type segment struct {
	samples    []float32 // with the context
	offset     int64     // of samples in the stream
	start, end int       // in samples, without the context
}

// readSegments divides the samples [start, end) of a stream into segments. The last
// may be longer than the others, so that it is never short.
func readSegments(w *sliding.Window, start int, end int64) iter.Seq[segment] {
	return func(yield func(segment) bool) {
		for ; ; start = contextSamples {
			w.Fill(start + segmentSamples + contextSamples)
			s := segment{w.Samples, w.Start, start, int(min(int64(len(w.Samples)), end-w.Start))}
			isLast := w.Ended() || s.end < len(s.samples)
			if !isLast {
				s.end = start + segmentSamples
				w.Detach(s.end - contextSamples)
			}
			if w.Err() != nil || s.start >= s.end || !yield(s) || isLast {
				return
			}
		}
	}
}

// A measurement is the vector of one window.
type measurement struct {
	vector
	start          int64     // the index of samples[0] in the stream
	samples        []float32 // with their background
	energyFraction float64   // of samples, that the vector describes
}

// measureWindows measures the segment's consecutive windows, with their background.
func (s segment) measureWindows(t *transform.Transform, use func(*measurement)) {
	stream, _ := audio.FromSamples(s.samples[s.start:s.end], transform.Rate, audio.Options{}) // the options are valid
	defer stream.Close()
	m := measurement{energyFraction: 1}
	for w := range t.Extractor.Windows(stream) { //nolint:errcheck // reading from memory cannot fail
		m.start = s.offset + int64(s.start) + int64(w.Start*transform.Rate+0.5)
		m.samples = w.Samples
		t.Apply((*[transform.Size]float32)(&m.vector), w.Samples)
		use(&m)
	}
}

var separators = sync.Pool{New: func() any { return new(foreground.Separator) }}

// measureEvents measures each event that starts in the segment, without its background.
// With truncate, events are cut at the segment's ends, so they cover exactly its foreground.
func (s segment) measureEvents(t *transform.Transform, truncate bool, use func(*measurement)) {
	const minSamples = transform.WindowSamples * 6 / 5 // one window is too short to estimate a background
	if len(s.samples) < minSamples {
		return
	}
	separator := separators.Get().(*foreground.Separator)
	defer separators.Put(separator)
	separator.Separate(s.samples)
	start, end := 0, len(s.samples)
	if truncate {
		start, end = s.start, s.end
	}
	var m measurement
	for _, e := range separator.FindEvents(start, end, transform.WindowSamples) {
		m.start = s.offset + int64(e.Start)
		m.samples = s.samples[e.Start:e.End]
		if e.Start < s.start || e.Start >= s.end || silence.Is(m.samples) {
			continue
		}
		var separated []float32
		separated, m.energyFraction = separator.Resynthesize(e)
		t.Apply((*[transform.Size]float32)(&m.vector), separated)
		use(&m)
	}
}

// encodeFile sets the windows and the duration of r from the file at path.
func (ix *Index) encodeFile(ctx context.Context, r *recording, path string) ([]warning.Warning, error) {
	stream, err := audio.Open(ctx, path, ix.AudioOptions())
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	encode := func(s segment) (windows []window) {
		add := func(m *measurement) { windows = append(windows, window{m.start, int64(len(m.samples)), m.quantize()}) }
		s.measureWindows(ix.transform, add)
		s.measureEvents(ix.transform, false, add)
		return windows
	}
	buffer := sliding.Window{Source: stream}
	err = parallel.Ordered(ctx, readSegments(&buffer, 0, endOfStream), encode, func(windows []window) error {
		r.windows = append(r.windows, windows...)
		return nil
	})
	r.seconds = stream.Info().Seconds()
	return stream.Warnings(), cmp.Or(err, buffer.Err())
}

// ErrSilent means that an example is silent.
var ErrSilent = errors.New("it is silent, so there is nothing to search for")

// An Example is a positive or negative example for a [Query].
type Example struct {
	Span     Span              // its source, which a search excludes; may be zero
	Warnings []warning.Warning // from decoding it

	vector vector
	call   *call // nil unless it is short
}

// Example measures a span of a recording, which need not be in the index. The example
// describes the span's foreground if it has one, and otherwise the whole sound.
func (ix *Index) Example(ctx context.Context, span Span) (Example, error) {
	if !(span.Start >= 0 && (span.End == 0 || span.End > span.Start)) { // NaN fails too
		return Example{}, fmt.Errorf("%s: the span is %g to %g s, expected 0 <= start < end",
			span.File, span.Start, span.End)
	}
	options, rate := ix.AudioOptions(), float64(ix.settings.Rate)
	if options.Channel > 0 && span.File != "-" {
		if info, err := audio.Probe(ctx, span.File); err == nil && info.Channels == 1 {
			options.Channel = 0 // a clip of the channel that was indexed
		}
	}
	options.Start = max(0, span.Start-contextSamples/rate)
	start, end := int(math.Round((span.Start-options.Start)*rate)), int64(endOfStream)
	if span.End > 0 {
		const maxEnd = 1 << 62 // so that the conversion cannot overflow
		options.End = span.End + contextSamples/rate
		end = max(int64(start)+1, int64(min(maxEnd, math.Round((span.End-options.Start)*rate))))
	}
	stream, err := audio.Open(ctx, span.File, options)
	if err != nil {
		return Example{}, err
	}
	defer stream.Close()
	e, err := ix.measureExample(ctx, stream, start, end)
	if seconds := stream.Info().Seconds(); err != nil && seconds > 0 && span.Start >= seconds {
		err = fmt.Errorf("%s: it ends at %.6g s, but the span starts at %g s", span.File, seconds, span.Start)
	} else if errors.Is(err, ErrSilent) {
		err = files.WrapError(span.describe(), err)
	}
	if span.File != "-" {
		e.Span = span
	}
	return e, err
}

// ExampleFrom measures all of a stream that was opened with [Index.AudioOptions].
func (ix *Index) ExampleFrom(stream *audio.Stream) (Example, error) {
	if stream.Rate() != ix.settings.Rate {
		return Example{}, fmt.Errorf("the stream's rate is %d Hz, expected %d", stream.Rate(), ix.settings.Rate)
	}
	return ix.measureExample(context.Background(), stream, 0, endOfStream) // the stream has its own context
}

// A weightedMean averages the vectors of windows, weighted by length times RMS.
type weightedMean struct {
	vector
	weight, sampleCount, energy float64
}

func (m *weightedMean) add(w *measurement) {
	n, rms := float64(len(w.samples)), float64(f32.StdDev(w.samples))*math.Sqrt(w.energyFraction)
	m.merge(weightedMean{w.vector, n * rms, n, n * rms * rms})
}

func (m *weightedMean) merge(other weightedMean) {
	if other.weight > 0 {
		m.weight += other.weight
		m.sampleCount += other.sampleCount
		m.energy += other.energy
		m.interpolate(&other.vector, other.weight/m.weight)
	}
}

// measureExample interpolates between the means of the windows and of the events in [start, end).
func (ix *Index) measureExample(ctx context.Context, stream *audio.Stream, start int, end int64) (Example, error) {
	type means struct {
		windows, events weightedMean
		call            *call
	}
	measure := func(s segment) (m means) {
		m.call = s.newCall(ix.transform) // of several segments, none is short
		s.measureWindows(ix.transform, m.windows.add)
		s.measureEvents(ix.transform, true, m.events.add)
		return m
	}
	var windows, events weightedMean
	var e Example
	buffer := sliding.Window{Source: stream}
	err := parallel.Ordered(ctx, readSegments(&buffer, start, end), measure, func(m means) error {
		e.call = m.call
		windows.merge(m.windows)
		events.merge(m.events)
		return nil
	})
	e.Warnings = stream.Warnings()
	if err := cmp.Or(err, buffer.Err()); err != nil {
		return e, err
	}
	if windows.sampleCount == 0 {
		return e, ErrSilent
	}
	eventWeight := events.energy / windows.energy
	if start > 0 || end != endOfStream { // a user who selects a span means its foreground, even under a louder rumble
		eventWeight = 2 * max(eventWeight, events.sampleCount/windows.sampleCount)
	}
	windows.normalize()
	events.normalize()
	e.vector = windows.vector
	e.vector.interpolate(&events.vector, min(1, eventWeight*eventWeight))
	e.vector.normalize()
	return e, nil
}
