// Package synth synthesises new sounds that have a texture's statistics.
//
// McDermott and Simoncelli ("Sound texture perception via statistics of the
// auditory periphery", Neuron, 2011) found that noise with the statistics of rain,
// fire or insects sounds like them. [Measure] or [Read] gives the statistics,
// [Blend] interpolates two sets, and [Sound] or [Stream] imposes them on noise by
// gradient descent through package auditory's model.
package synth

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot/internal/num/lbfgs"
	"github.com/earshot-audio/earshot/internal/seed"
)

// The defaults and limits of [Options].
const (
	DefaultSeconds = 5
	DefaultSteps   = 300
	MinSeconds     = 0.5 // also for [Measure]; a shorter sound cannot resolve the slow modulation bands
	MaxSeconds     = 7 * 24 * 3600
	MaxSteps       = 100_000
	minLevelDBFS   = -120
)

// The durations of the blocks that a long sound is built from.
const (
	maxFirstBlockSeconds = 30   // the first block takes the remainder
	blockSeconds         = 20   // of each later block; a fast FFT length
	overlapSeconds       = 0.5  // of each later block, fixed to the end of the previous one
	crossfadeSeconds     = 0.05 // on each side of the overlap
)

// Options configure synthesis. The zero value gives five seconds with the statistics of the 2011 paper.
type Options struct {
	Seconds  float64  // from [MinSeconds] to [MaxSeconds]
	Seed     uint64   // the same seed gives the same sound, on any number of cores
	Families []string // names from [Families], or "all"; the default omits band_kurt and env_autocorr
	Loop     bool     // makes the end continuous with the start, as it always is up to 30 s
	Level    float64  // the RMS in dBFS, below 0; the default is the target's, or less if peaks need headroom
	Steps    int      // the maximum number of descent steps per block of up to 30 s

	Progress func(done, total int) // may be nil
}

// Validate returns an error if an option is out of range.
func (o Options) Validate() error {
	switch {
	case o.Seconds != 0 && !(o.Seconds >= MinSeconds && o.Seconds <= MaxSeconds):
		return fmt.Errorf("duration is %g s, expected %g to %d s (one week)", o.Seconds, MinSeconds, MaxSeconds)
	case !(o.Level <= 0 && o.Level >= minLevelDBFS):
		return fmt.Errorf("level is %g dBFS, expected %d to 0", o.Level, minLevelDBFS)
	case o.Steps < 0 || o.Steps > MaxSteps:
		return fmt.Errorf("steps is %d, expected 1 to %d", o.Steps, MaxSteps)
	}
	for _, name := range o.Families {
		if name != allFamilies && !slices.Contains(Families(), name) {
			choices := strings.Join(Families(), ", ")
			return fmt.Errorf("unknown family %q; choose from %s, or %s", name, choices, allFamilies)
		}
	}
	return nil
}

// Samples returns the sound's length at a sample rate. It is always even.
func (o Options) Samples(rate int) int64 {
	return 2 * int64(math.Round(cmp.Or(o.Seconds, DefaultSeconds)*float64(rate)/2))
}

// A Report describes a synthesised sound.
type Report struct {
	Agreements []Agreement // measured on the output, up to its first [ReportedSeconds]
	Peak       float64     // 1 is full scale
}

// ReportedSeconds is the maximum duration that is measured for a [Report].
const ReportedSeconds = maxFirstBlockSeconds + blockSeconds

// Sound returns a new mono sound with the target's statistics, at the target's rate.
func Sound(ctx context.Context, target *Statistics, o Options) ([]float32, Report, error) {
	var sound []float32
	report, err := Stream(ctx, target, o, func(chunk []float32) error {
		sound = append(sound, chunk...)
		return nil
	})
	return sound, report, err
}

// Stream is [Sound] in bounded memory. Each chunk that it passes to write is valid until write returns.
func Stream(ctx context.Context, target *Statistics, o Options, write func([]float32) error) (Report, error) {
	if err := cmp.Or(o.Validate(), target.ValidateFamilies(o.Families)); err != nil {
		return Report{}, err
	}
	s := newSynthesizer(target, o)
	var prefix []float32
	var gain, peak float32
	err := s.generateBlocks(ctx, func(chunk []float32) error {
		if prefix == nil {
			gain = s.chooseGain(chunk)
		}
		if len(prefix)+len(chunk) <= ReportedSeconds*target.rate {
			prefix = append(prefix, chunk...)
		}
		scaled := make([]float32, len(chunk))
		f32.Scale(scaled, chunk, gain)
		peak = max(peak, f32.MaxAbs(scaled))
		return write(scaled)
	})
	if err != nil {
		return Report{}, err
	}
	actual, err := extractStatistics(prefix, target.rate)
	if err != nil {
		return Report{}, err
	}
	return Report{Agreements: computeAgreements(s.families, target, actual), Peak: float64(peak)}, nil
}

// A synthesizer builds a sound from blocks. Each block after the first starts with the
// end of the previous one, held fixed, so that the boundaries also have the statistics.
type synthesizer struct {
	target   *Statistics
	families []family
	options  Options
	random   *rand.Rand

	laterBlockCount                 int
	firstLength, overlap, crossfade int // samples
}

func newSynthesizer(target *Statistics, o Options) synthesizer {
	o.Steps = cmp.Or(o.Steps, DefaultSteps)
	s := synthesizer{target: target, families: target.selectFamilies(o.Families), options: o}
	s.random = rand.New(rand.NewPCG(cmp.Or(o.Seed, seed.Default), 0))
	s.overlap = 2 * int(overlapSeconds*float64(target.rate)/2)
	s.crossfade = int(crossfadeSeconds * float64(target.rate))
	total, hop := o.Samples(target.rate), int64(blockSeconds*target.rate-s.overlap)
	s.laterBlockCount = int((max(0, total-int64(maxFirstBlockSeconds*target.rate)) + hop - 1) / hop)
	s.firstLength = int(total - int64(s.laterBlockCount)*hop)
	return s
}

// chooseGain returns the gain for the whole sound, given its first chunk.
func (s synthesizer) chooseGain(chunk []float32) float32 {
	const maxPeak = 0.5 // leaves headroom for later chunks
	gain := math.Pow(10, cmp.Or(s.options.Level, s.target.level)/20) / float64(f32.StdDev(chunk))
	if s.options.Level == 0 {
		gain = min(gain, maxPeak/float64(f32.MaxAbs(chunk)))
	}
	return float32(gain)
}

// generateBlocks passes the sound to emit one block at a time, at an RMS of about 1.
func (s synthesizer) generateBlocks(ctx context.Context, emit func([]float32) error) error {
	uniformLoss := newLoss(s.target, s.families, true)
	first, err := s.generateFirstBlock(ctx, uniformLoss)
	if err != nil {
		return err
	}
	if err := emit(first); err != nil || s.laterBlockCount == 0 {
		return err
	}
	b, previous := newBlock(s.target, blockSeconds*s.target.rate), first
	for i := 1; i <= s.laterBlockCount; i++ {
		s.initializeBlock(b)
		b.fixPrefix(previous, len(previous)-s.overlap, s.overlap, s.crossfade)
		if i == s.laterBlockCount && s.options.Loop {
			b.fixPrefix(first, 0, s.overlap/2, s.crossfade) // the block is circular, so its end leads into this
		}
		if err := s.optimizeBlock(ctx, b, uniformLoss, i*s.options.Steps, s.options.Steps); err != nil {
			return err
		}
		if err := emit(b.sound[s.overlap:]); err != nil {
			return err
		}
		previous = b.sound
	}
	return nil
}

// generateFirstBlock also matches the tapered measurement of a file, if the block is the whole sound.
// The tapered loss alone would leave the ends as noise, so it only refines a uniform solution.
func (s synthesizer) generateFirstBlock(ctx context.Context, uniformLoss *loss) ([]float32, error) {
	b, taperedSteps := newBlock(s.target, s.firstLength), 0
	if s.laterBlockCount == 0 {
		taperedSteps = s.options.Steps / 2
	}
	uniformSteps := s.options.Steps - taperedSteps
	s.initializeBlock(b)
	err := s.optimizeBlock(ctx, b, uniformLoss, 0, uniformSteps)
	if err == nil && taperedSteps > 0 {
		err = s.optimizeBlock(ctx, b, newLoss(s.target, s.families, false), uniformSteps, taperedSteps)
	}
	return b.sound, err
}

func (s synthesizer) initializeBlock(b *block) {
	seconds := float64(len(b.sound)) / float64(s.target.rate)
	b.resetToNoise(s.random)
	b.addClicks(int(seconds*estimateClickRate(s.target, s.families)), s.random)
}

// optimizeBlock minimises l for up to maxSteps. It reports progress from doneSteps on.
func (s synthesizer) optimizeBlock(ctx context.Context, b *block, l *loss, doneSteps, maxSteps int) error {
	const convergedLoss = 1e-3 // the families then agree to about 35 dB
	b.loss = l
	err := lbfgs.Minimise(ctx, b, b.parameters, func(step int, _ []float32) bool {
		if s.options.Progress != nil {
			s.options.Progress(doneSteps+step, (1+s.laterBlockCount)*s.options.Steps)
		}
		return step == maxSteps || b.lastValue < convergedLoss
	})
	b.renderSound(b.parameters)
	return err
}
