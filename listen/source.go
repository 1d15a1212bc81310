package listen

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"time"

	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/internal/detector"
	"github.com/earshot-audio/earshot/internal/sliding"
)

// ErrUntrusted means that a stream's certificate could not be verified.
var ErrUntrusted = errors.New("the server is not trusted")

const blocksPerSecond = 8

// Stream listens to a stream that cannot be reopened, such as a pipe, so a stall is only reported. The stream must have
// the [Listener.AudioOptions], and the caller closes it. Stream returns nil when the stream or ctx ends,
// and otherwise the error from reading, detecting or Notify.
func (l *Listener) Stream(ctx context.Context, name string, stream *audio.Stream) error {
	if err := l.prepare(name); err != nil {
		return err
	}
	watchdog := time.AfterFunc(l.StallTimeout, func() { l.reportOutage(l.newStallError().Error()) })
	defer watchdog.Stop()
	err := l.readStream(ctx, stream, watchdog)
	if ctx.Err() != nil {
		return l.notifyErr
	}
	return err
}

// Live listens to source, and reopens it with exponential backoff whenever it fails, stalls or ends.
// It returns nil when ctx ends, the first error from Notify, or [ErrUntrusted] before the first audio.
func (l *Listener) Live(ctx context.Context, source *audio.Live) error {
	const minBackoff, maxBackoff = 200 * time.Millisecond, 3 * time.Second
	if err := l.prepare(source.String()); err != nil {
		return err
	}
	for backoff := minBackoff; ; backoff = min(2*backoff, maxBackoff) {
		attemptStart := time.Now()
		err := l.runConnection(ctx, source)
		if l.notifyErr != nil || ctx.Err() != nil {
			return l.notifyErr
		}
		if l.clock.lastAudio.Sub(attemptStart) > maxBackoff { // the connection was stable
			backoff = minBackoff
		}
		reason := source.RedactError(err)
		if _, isUntrusted := errors.AsType[*tls.CertificateVerificationError](err); isUntrusted &&
			l.clock.firstAudio.IsZero() {
			return fmt.Errorf("%s: %w: %s", source, ErrUntrusted, reason)
		}
		l.reportOutage(reason + "; trying again")
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(backoff):
		}
	}
}

func (l *Listener) newStallError() error { return fmt.Errorf("no audio for %v", l.StallTimeout) }

// runConnection opens source once, and returns the reason that the connection ended, which is never nil.
func (l *Listener) runConnection(ctx context.Context, source *audio.Live) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(l.StallTimeout, func() { cancel(l.newStallError()) })
	defer watchdog.Stop()
	stream, err := source.Open(ctx, l.AudioOptions())
	if err == nil {
		defer stream.Close()
		err = l.readStream(ctx, stream, watchdog)
	}
	return cmp.Or(context.Cause(ctx), err, errors.New("the stream ended"))
}

// readStream passes each block to an analysis, which it restarts after a pause and for a new model.
func (l *Listener) readStream(ctx context.Context, stream *audio.Stream, watchdog *time.Timer) (err error) {
	l.beginStream(stream)
	var a *analysis
	window := sliding.Window{Source: stream}
	for err == nil {
		if window.Fill(stream.Rate() / blocksPerSecond); len(window.Samples) == 0 {
			break
		}
		b := block{samples: window.Detach(len(window.Samples))}
		b.level = detector.LevelDBFS(float64(f32.Variance(b.samples)), 1)
		if ctx.Err() == nil { // after a stall, this is buffered audio from before the gap
			watchdog.Reset(l.StallTimeout)
		}
		isPaused := l.isPaused.Load()
		l.recordBlock(ctx, &b, stream.Rate(), isPaused)
		if a != nil && (isPaused || a.model != l.getModel()) {
			a, err = nil, a.close()
		}
		if a == nil && err == nil && !isPaused {
			a, err = l.startAnalysis(ctx, b.start, stream.Rate())
		}
		if a != nil {
			err = a.write(b)
		}
	}
	if a != nil {
		err = cmp.Or(a.close(), err)
	}
	return cmp.Or(err, window.Err())
}

func (l *Listener) beginStream(stream *audio.Stream) {
	l.mu.Lock() // the watchdog is running
	defer l.mu.Unlock()
	if l.clock.firstAudio.IsZero() && l.Model != nil {
		for _, warning := range l.Model.Extractor().Warnings(stream) {
			l.logf("%s", warning.Message)
		}
	}
	l.clock.beginStream(stream.Info().InZone(l.Options.Zone))
}

// recordBlock sets a block's times, and reports the state of the source.
func (l *Listener) recordBlock(ctx context.Context, b *block, rate int, isPaused bool) {
	const mutedSeconds, maxConstantRange = 10, 1e-6
	l.mu.Lock()
	defer l.mu.Unlock()
	seconds, previous := float64(len(b.samples))/float64(rate), l.clock.lastAudio
	b.start, b.end = l.clock.advance(seconds, time.Now())
	if ctx.Err() != nil {
		l.clock.lastAudio = previous
		return
	}
	if previous.IsZero() && l.outageReason != "" {
		l.logf("receiving audio")
	} else if !previous.IsZero() && !l.isAvailable {
		gapSeconds := max(0, l.clock.lastAudio.Sub(previous).Seconds()-seconds)
		l.logf("audio is back after a gap of %.1f s, from %s", gapSeconds, previous.Format(time.RFC3339))
	}
	l.outageReason = ""
	l.setAvailable(true)
	wasMuted := l.mutedSeconds >= mutedSeconds
	if l.mutedSeconds += seconds; f32.Max(b.samples)-f32.Min(b.samples) > maxConstantRange {
		l.mutedSeconds = 0
	}
	if isMuted := l.mutedSeconds >= mutedSeconds; isMuted != wasMuted {
		l.logf("%s", map[bool]string{
			true:  "the audio is only zeros; is the microphone muted?",
			false: "there is sound again",
		}[isMuted])
		callIfSet(l.Muted, isMuted)
	}
	if !isPaused {
		callIfSet(l.Level, b.level)
	}
}

func (l *Listener) setAvailable(isAvailable bool) {
	if isAvailable != l.isAvailable {
		callIfSet(l.Available, isAvailable)
	}
	l.isAvailable = isAvailable
}

// reportOutage marks the source unavailable, and logs reason unless it repeats the previous one.
func (l *Listener) reportOutage(reason string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.setAvailable(false)
	if reason != l.outageReason {
		l.logf("%s", reason)
	}
	l.outageReason = reason
}
