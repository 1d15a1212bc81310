package detector

import (
	"context"
	"fmt"
	"math"
	"sync"

	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot/auditory"
	"github.com/earshot-audio/earshot/features"
	"github.com/earshot-audio/earshot/internal/num/kernel"
	"github.com/earshot-audio/earshot/internal/sliding"
)

const (
	// Bands is the number of values in a frame of a spectrogram.
	Bands = features.MelBands

	// A step is a whole number of blocks, so that its frames do not depend on its position.
	blockFrames       = auditory.MelBlock
	defaultStepFrames = 2 * blockFrames
	maxStepFrames     = 10 * blockFrames

	// A foreground window is a step and its two neighbours. Its context ends with it.
	windowSteps, contextSteps = 3, 6
)

// A Grid divides a stream into frames and steps.
type Grid struct {
	Mel        auditory.MelSettings
	Rate       float64 // Hz
	StepFrames int
}

// NewGrid returns the grid whose foreground window lasts about windowSeconds, or the default one for 0.
func NewGrid(s features.Settings, windowSeconds float64) (Grid, error) {
	g := newGrid(s, windowSeconds)
	if g.StepFrames > maxStepFrames {
		return g, fmt.Errorf("a detector's window is at most %.3g s in this band; longer events are followed "+
			"from window to window", windowSteps*maxStepFrames*g.FrameSeconds())
	}
	return g, nil
}

func newGrid(s features.Settings, windowSeconds float64) Grid {
	g := Grid{s.Spectrogram(), float64(s.Rate), defaultStepFrames}
	if windowSeconds > 0 {
		blocks := windowSeconds / windowSteps / (blockFrames * g.FrameSeconds())
		g.StepFrames = blockFrames * max(1, int(math.Round(blocks)))
	}
	return g
}

// FrameSeconds is the hop between frames.
func (g Grid) FrameSeconds() float64 { return float64(g.Mel.Hop) / g.Rate }

// StepSamples is the hop between steps.
func (g Grid) StepSamples() int { return g.StepFrames * g.Mel.Hop }

// WindowSamples is the length of a foreground window.
func (g Grid) WindowSamples() int { return windowSteps * g.StepSamples() }

func (g Grid) stepSeconds() float64 { return float64(g.StepFrames) * g.FrameSeconds() }

// overlapSamples is how far a step's last frame extends into the next step.
func (g Grid) overlapSamples() int { return g.Mel.Frame - g.Mel.Hop }

// seconds returns the time of a sample within a step.
func (g Grid) seconds(step, sample int) float64 {
	return (float64(step)*float64(g.StepSamples()) + float64(sample)) / g.Rate
}

// An Analyzer computes spectrograms on a grid. It is safe for concurrent use.
type Analyzer struct {
	Grid
	mels sync.Pool
}

// NewAnalyzer returns the analyzer of a grid.
func NewAnalyzer(g Grid) *Analyzer {
	a := &Analyzer{Grid: g}
	a.mels.New = func() any { return auditory.NewMel(g.Mel) }
	return a
}

// Spectrogram returns the mel power of each whole frame, in buffer's storage if it
// suffices. It first removes the DC offset from samples, in place.
func (a *Analyzer) Spectrogram(buffer, samples []float32) []float32 {
	const maxAmplitude = 1e6 // keeps sums of squares within float32
	f32.Clamp(samples, samples, -maxAmplitude, maxAmplitude)
	f32.AddScalar(samples, samples, -f32.Mean(samples))
	mel := a.mels.Get().(*auditory.Mel)
	defer a.mels.Put(mel)
	mel.Power(kernel.Resize(&buffer, mel.FrameCount(len(samples))*Bands), samples)
	return buffer
}

// readSteps passes on each step as soon as it has been read, also those before an error.
func (a *Analyzer) readSteps(ctx context.Context, source sliding.Reader, use func(*Step)) error {
	for window := (sliding.Window{Source: source}); ctx.Err() == nil; window.Advance(a.StepSamples()) {
		window.Fill(a.StepSamples() + a.overlapSamples())
		if len(window.Samples) == 0 {
			return window.Err()
		}
		s := stepPool.Get().(*Step)
		*s = Step{
			samples: append(s.samples[:0], window.Samples...), length: min(a.StepSamples(), len(window.Samples)),
			power: s.power[:0], framePowers: s.framePowers, scores: s.scores[:0],
			longProbabilities: s.longProbabilities[:0],
		}
		use(s)
	}
	return context.Cause(ctx)
}

// measureStep sets a step's energy and, optionally, its spectrogram.
func (a *Analyzer) measureStep(s *Step, withSpectrogram bool) {
	const maxEnergy = 1e30 // where huge samples overflow
	if withSpectrogram {
		s.power = a.Spectrogram(s.power, s.samples)
		s.mean = meanSpectrum(s.power)
	}
	s.energy = float64(f32.Variance(s.samples[:s.length])) * float64(s.length)
	if !(s.energy < maxEnergy) {
		s.energy = maxEnergy
	}
}
