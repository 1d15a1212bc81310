// Package match finds exact sounds, such as an alarm or a jingle, in recordings
// of any length: at unknown times and levels, and under louder interference.
//
// The recording's spectrogram is reduced to its phases, so that interference of any
// level corrupts only the time-frequency bins that it covers. The result is
// cross-correlated with each reference. The score is the envelope of the correlation,
// in standard deviations of its value for noise; see [FalseAlarmsPerHour].
//
// It matches waveforms, so it finds a recording or an electronic sound that is
// played again, and not another bark of the same dog.
package match

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/internal/files"
	"github.com/earshot-audio/earshot/internal/parallel"
	"github.com/earshot-audio/earshot/internal/silence"
	"github.com/earshot-audio/earshot/internal/sliding"
	"github.com/earshot-audio/earshot/warning"
)

const (
	// DefaultThreshold is a score that noise reaches once in 200,000 years, for each
	// reference at 16 kHz. The margin is for real sounds, which have more structure.
	DefaultThreshold = 9
	// MinThreshold is a score that noise reaches several times per second.
	MinThreshold = 4
)

// FalseAlarmsPerHour returns how often noise of any level and colour reaches a score,
// for one reference that fills the band up to rate/2. A narrower band gives fewer.
//
// In noise the score s is the envelope of a Gaussian process of unit variance, so this is
// Rice's rate of upward crossings, √(2π)·σ·s·exp(−s²/2), where σ is the RMS bandwidth in Hz.
func FalseAlarmsPerHour(score float64, rate int) float64 {
	bandwidth := float64(rate) / 2 / math.Sqrt(12)
	return 3600 * math.Sqrt(2*math.Pi) * bandwidth * score * math.Exp(-score*score/2)
}

// Limits on references, which take about 30 bytes per sample.
const (
	MaxSeconds = 60      // of each
	MaxSamples = 1 << 25 // in total, at the rate of the search: 35 minutes at 16 kHz
)

// A Reference is one recording of a sound to be found.
type Reference struct {
	Name    string
	Samples []float32 // mono
	Rate    int       // Hz
}

// ReadReference decodes a file, and names the reference by its path.
func ReadReference(ctx context.Context, path string) (Reference, []warning.Warning, error) {
	stream, err := audio.Open(ctx, path, audio.Options{End: MaxSeconds + 1})
	if err != nil {
		return Reference{}, nil, err
	}
	defer stream.Close()
	r := Reference{Name: path, Rate: stream.Rate()}
	if r.Samples, err = stream.ReadAll(); err == nil {
		err = r.validate()
	}
	return r, stream.Warnings(), err
}

func (r Reference) seconds() float64 { return float64(len(r.Samples)) / float64(r.Rate) }

func (r Reference) validate() error {
	switch {
	case r.Rate < audio.MinRate || r.Rate > audio.MaxRate:
		return fmt.Errorf("%s: Rate is %d Hz, expected %d to %d", r.Name, r.Rate, audio.MinRate, audio.MaxRate)
	case r.seconds() > MaxSeconds:
		return fmt.Errorf("%s: the reference is longer than %d s; trim it to the sound itself", r.Name, MaxSeconds)
	case silence.Is(r.Samples):
		return fmt.Errorf("%s: the reference is silent", r.Name)
	}
	return nil
}

// A Match is one occurrence of a reference.
type Match struct {
	Reference string `json:"reference"`
	// Start and End are the times of the reference's own ends, in seconds. They lie
	// outside the recording if it contains only a part of the sound.
	Start float64 `json:"start"`
	End   float64 `json:"end"`
	Score float64 `json:"score"`
}

// newMatch rounds times to a microsecond and the score to a hundredth.
func newMatch(p peak, rate int) Match {
	round := func(x, scale float64) float64 { return math.Round(x*scale) / scale }
	start := float64(p.start) / float64(rate)
	return Match{p.reference.Name, round(start, 1e6), round(start+p.reference.seconds(), 1e6), round(p.score, 100)}
}

// A Matcher searches recordings for a set of references. It is safe for concurrent use.
type Matcher struct {
	references   []Reference
	threshold    float64
	maxRate      int     // of the references
	totalSeconds float64 // likewise

	mu    sync.Mutex
	banks map[int]*bank // by rate
}

// New returns a matcher that reports scores of threshold or more; see
// [DefaultThreshold]. The references' samples must not be modified afterwards.
func New(references []Reference, threshold float64) (*Matcher, error) {
	if len(references) == 0 {
		return nil, errors.New("there are no references, expected at least one")
	}
	if !(threshold >= MinThreshold) {
		return nil, fmt.Errorf("threshold is %g, which any noise reaches; expected %d or more", threshold, MinThreshold)
	}
	m := &Matcher{references: slices.Clone(references), threshold: threshold, banks: map[int]*bank{}}
	for _, r := range references {
		if err := r.validate(); err != nil {
			return nil, err
		}
		m.maxRate = max(m.maxRate, r.Rate)
		m.totalSeconds += r.seconds()
	}
	return m, m.validateSize(m.maxRate)
}

func (m *Matcher) validateSize(rate int) error {
	if limit := MaxSamples / float64(rate); m.totalSeconds > limit {
		return fmt.Errorf("the references total %.0f s, expected at most %.0f s at %d Hz; search for fewer at a time",
			m.totalSeconds, limit, rate)
	}
	return nil
}

func (m *Matcher) loadBank(rate int) (*bank, error) {
	if err := m.validateSize(rate); err != nil {
		return nil, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.banks[rate] == nil {
		m.banks[rate] = newBank(m.references, rate)
	}
	return m.banks[rate], nil
}

// Open opens a recording, as [audio.Open] does, at the rate that makes [Matcher.Scan]
// fastest: the lower of its own and the references' highest.
func (m *Matcher) Open(ctx context.Context, path string, channel int) (*audio.Stream, error) {
	stream, err := audio.Open(ctx, path, audio.Options{Channel: channel})
	if err != nil || stream.Rate() <= m.maxRate || !files.IsRegular(path) {
		return stream, err
	}
	stream.Close()
	return audio.Open(ctx, path, audio.Options{Channel: channel, Rate: m.maxRate})
}

// Warnings returns one warning for each reference that cannot be found in a stream at rate.
func (m *Matcher) Warnings(rate int) (warnings []warning.Warning) {
	b, err := m.loadBank(rate)
	if err != nil {
		return nil // Scan reports it
	}
	for i, t := range b.templates {
		switch name := m.references[i].Name; {
		case t == nil:
			warnings = append(warnings, warning.New(warning.LowSampleRate,
				"%s cannot be found in recordings at %d Hz: it lies above their band", name, rate))
		case t.maxScore < m.threshold:
			warnings = append(warnings, warning.New(warning.InsufficientData,
				"%s cannot be found: a perfect copy scores %.1f, below the threshold of %g; use a longer reference",
				name, t.maxScore, m.threshold))
		}
	}
	return warnings
}

// Scan reads a stream to its end, on all cores and in constant memory, and passes
// each match to emit, in order of time. An error from emit stops it. If the stream
// fails, the matches up to that point are still emitted.
func (m *Matcher) Scan(ctx context.Context, stream *audio.Stream, emit func(Match) error) error {
	b, err := m.loadBank(stream.Rate())
	if err != nil {
		return err
	}
	type result struct {
		peaks  []peak
		endLag int64
	}
	search := func(s span) result { return result{b.searchSpan(s, m.threshold), s.startLag + int64(s.lagCount)} }
	suppressor := peakSuppressor{bank: b, threshold: m.threshold}
	report := func(r result) error {
		for _, p := range suppressor.addPeaks(r.peaks, r.endLag) {
			if err := emit(newMatch(p, b.rate)); err != nil {
				return err
			}
		}
		return nil
	}
	window := sliding.Window{Source: stream}
	if err := parallel.Ordered(ctx, b.readSpans(&window), search, report); err != nil {
		return err
	}
	return cmp.Or(report(result{endLag: math.MaxInt64}), window.Err())
}
