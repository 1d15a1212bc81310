package audio

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"slices"

	"github.com/earshot-audio/earshot/internal/files"
	"github.com/earshot-audio/earshot/internal/progress"
	"github.com/earshot-audio/earshot/warning"
)

// A Stream reads a recording as mono samples. It is not safe for concurrent use: to stop it from
// another goroutine, cancel its context.
type Stream struct {
	recording
	options          Options
	readSamples      readFunc
	remainingSamples int64 // until Options.End
	hasStarted       bool  // a sample has been returned
	err              error
}

// Open opens a file, or standard input if path is "-". Its errors, and those of Read, begin with
// path. It seeks to o.Start if the format allows.
func Open(ctx context.Context, path string, o Options) (*Stream, error) {
	return openStream(ctx, path, o, func(r *recording) error {
		file, err := r.acquireFile(path)
		switch {
		case err != nil:
			return err
		case path == "-":
			return r.openPipe(file)
		}
		return r.openFile(file)
	})
}

// OpenFile is [Open] for an open file, with name as its path. Closing the stream leaves file open.
func OpenFile(ctx context.Context, file *os.File, name string, o Options) (*Stream, error) {
	return openStream(ctx, name, o, func(r *recording) error { return r.openFile(file) })
}

// NewStream decodes any format from a source such as a pipe or a request body, and returns samples
// as they arrive. Closing the stream leaves source open. Cancelling ctx interrupts a blocked read
// only if source is an [os.File].
func NewStream(ctx context.Context, source io.Reader, o Options) (*Stream, error) {
	return openStream(ctx, "", o, func(r *recording) error { return r.openPipe(source) })
}

// NewRawStream reads interleaved samples that have no header. Encodings are named as in ffmpeg:
// u8, s8, mulaw, alaw, and s16, s24, s32, f32 or f64 followed by le or be.
func NewRawStream(source io.Reader, encoding string, rate, channels int, o Options) (*Stream, error) {
	open := func(r *recording) error { return r.openRaw(source, encoding, rate, channels) }
	return openStream(context.Background(), "", o, open)
}

// OpenRaw is [NewRawStream] for a file, or standard input if path is "-".
func OpenRaw(ctx context.Context, path, encoding string, rate, channels int, o Options) (*Stream, error) {
	return openStream(ctx, path, o, func(r *recording) error {
		file, err := r.acquireFile(path)
		if err != nil {
			return err
		}
		return r.openRaw(r.newCancellableReader(file), encoding, rate, channels)
	})
}

// FromSamples reads mono samples from memory. It neither copies nor modifies them.
func FromSamples(samples []float32, rate int, o Options) (*Stream, error) {
	return openStream(context.Background(), "", o, func(r *recording) error {
		unread := sliceReader(samples)
		r.info = Info{Format: "raw", Rate: rate, Channels: 1, Frames: int64(len(samples))}
		r.decode = r.newFiniteReader(unread.read)
		r.seek = func(frame int64) (int64, error) {
			frame = min(frame, r.info.Frames)
			unread = unread[frame:]
			return frame, nil
		}
		return nil
	})
}

// FromReader reads mono samples from a function that works as [Stream.Read] does.
func FromReader(read func(dst []float32) (int, error), rate int, o Options) (*Stream, error) {
	return openStream(context.Background(), "", o, func(r *recording) error {
		r.info, r.decode = Info{Format: "raw", Rate: rate, Channels: 1, Frames: -1}, read
		return nil
	})
}

func openStream(ctx context.Context, name string, o Options, open func(*recording) error) (*Stream, error) {
	s := &Stream{ctx: ctx, name: name, hasEnd: o.End > 0, options: o, remainingSamples: math.MaxInt64}
	err := errors.Join(ctx.Err(), o.validate())
	if err == nil {
		err = open(&s.recording)
	}
	if err == nil {
		err = s.buildPipeline()
	}
	if err != nil {
		defer s.release()
		return nil, files.WrapError(name, s.findCause(err))
	}
	return s, nil
}

// buildPipeline connects the decoder, the mixer and the resampler. Each starts as early as the next
// requires, so that a segment equals that slice of the whole, provided that the decoder's does.
func (s *Stream) buildPipeline() error {
	o, info := s.options, s.info
	if err := validateFormat(info.Rate, info.Channels); err != nil {
		return err
	}
	if o.Channel > info.Channels {
		return fmt.Errorf("there is no channel %d: the recording has %d", o.Channel, info.Channels)
	}
	start := toSampleIndex(o.Start, s.Rate())
	if o.End > 0 {
		s.remainingSamples = toSampleIndex(o.End, s.Rate()) - start
	}

	var rateConverter *resampler
	if s.Rate() != info.Rate {
		rateConverter = newResampler(&s.resources, info.Rate, s.Rate(), start)
		start = rateConverter.inputIndex
	}
	switch {
	case info.Channels == 1:
		s.readSamples = s.readFrames
	case o.Channel > 0:
		s.readSamples = s.newChannelReader(o.Channel - 1)
	default:
		s.readSamples, start = s.newMixReader(start)
	}
	if rateConverter != nil {
		rateConverter.readInput = s.readSamples
		if s.file != nil { // latency is irrelevant, and large blocks are resampled faster
			rateConverter.readInput = newFullReader(s.readSamples)
		}
		if o.KeepZeros {
			rateConverter.gate = newSilenceGate(rateConverter)
		}
		s.readSamples = rateConverter.read
	}
	err := s.skipToFrame(start)
	if s.isAtEnd {
		s.remainingSamples = 0
	}
	return err
}

// Read blocks until samples are available, stores up to len(dst) and returns their count. They are
// mono, finite and at [Stream.Rate]. It returns either samples or an error: [io.EOF] at the end, or
// [ErrEmpty] if the end precedes the first sample.
func (s *Stream) Read(dst []float32) (int, error) {
	if s.err != nil || len(dst) == 0 {
		return 0, s.err
	}
	n, err := 0, io.EOF
	if s.remainingSamples > 0 {
		n, err = s.readSamples(dst[:min(int64(len(dst)), s.remainingSamples)])
	}
	if err != nil {
		s.err = s.wrapReadError(s.findCause(err))
		return 0, s.err
	}
	s.remainingSamples -= int64(n)
	s.hasStarted = true
	progress.Report(s.ctx)
	return n, nil
}

// wrapReadError prefixes err with the name, and maps an io.EOF before the first sample to ErrEmpty.
func (s *Stream) wrapReadError(err error) error {
	switch o := s.options; {
	case !errors.Is(err, io.EOF):
	case s.hasStarted:
		return io.EOF
	case !s.isAtEnd:
		err = fmt.Errorf("%w between %g s and %g s", ErrEmpty, o.Start, o.End)
	case s.position > 0:
		err = fmt.Errorf("%w from %g s on: the recording ends at %.3f s", ErrEmpty, o.Start, s.Info().Seconds())
	case s.info.Format == "raw":
		err = ErrEmpty
	default:
		err = errOnlyHeader
	}
	return files.WrapError(s.name, err)
}

// Name returns the path that prefixes errors, or "" if there is none.
func (s *Stream) Name() string { return s.name }

// Rate returns the rate of the samples that Read returns, in Hz.
func (s *Stream) Rate() int { return cmp.Or(s.options.Rate, s.info.Rate) }

// Info describes the recording. Once its end has been read, Frames is exact.
func (s *Stream) Info() Info {
	info := s.info
	if s.isAtEnd {
		info.Frames = s.position
		info.Estimated = false
	}
	return info
}

// Warnings lists the distinct recoverable errors so far, such as truncation, without the file's name.
func (s *Stream) Warnings() []warning.Warning { return slices.Clone(s.warnings) }

// Close releases the file, the buffers and any ffmpeg process. It is idempotent, and Info and
// Warnings remain valid.
func (s *Stream) Close() error {
	s.release()
	s.err = files.WrapError(s.name, fs.ErrClosed)
	return nil
}

// ReadAll returns the remaining samples, or [ErrUnsupported] if there are more than [MaxLoad].
func (s *Stream) ReadAll() ([]float32, error) { return s.readAll(MaxLoad) }

func (s *Stream) readAll(maxSamples int) ([]float32, error) {
	newLengthError := func() error {
		const message = "more than %.0f s at %d Hz is too long to hold in memory; select a segment"
		maxSeconds := float64(maxSamples) / float64(s.Rate())
		return files.WrapError(s.name, newError(ErrUnsupported, message, maxSeconds, s.Rate()))
	}
	const maxPreallocation = 1 << 22 // samples, since the header's length may be false
	expectedCount := min(float64(s.remainingSamples), (s.info.Seconds()-s.options.Start)*float64(s.Rate()))
	if expectedCount > float64(maxSamples) && !s.hasStarted && s.file != nil {
		return nil, newLengthError()
	}
	samples := make([]float32, 0, int(max(0, min(expectedCount, maxPreallocation)))+2)
	for {
		n, err := s.Read(samples[len(samples):cap(samples)])
		samples = samples[:len(samples)+n]
		switch {
		case errors.Is(err, io.EOF):
			return samples, nil
		case err != nil:
			return nil, err
		case len(samples) > maxSamples:
			return nil, newLengthError()
		case len(samples) == cap(samples):
			samples = slices.Grow(samples, min(max(blockLength, len(samples)), maxSamples+1-len(samples)))
		}
	}
}

// Load reads up to [MaxLoad] samples of a file. For warnings too, use [Open] and [Stream.ReadAll].
func Load(ctx context.Context, path string, o Options) ([]float32, Info, error) {
	s, err := Open(ctx, path, o)
	if err != nil {
		return nil, Info{}, err
	}
	defer s.Close()
	samples, err := s.ReadAll()
	return samples, s.Info(), err
}

// Probe describes a file without decoding it.
func Probe(ctx context.Context, path string) (Info, error) {
	s, err := Open(ctx, path, Options{Channel: 1})
	if err != nil {
		return Info{}, err
	}
	return s.Info(), s.Close()
}
