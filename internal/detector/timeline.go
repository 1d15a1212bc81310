package detector

import (
	"slices"
	"sync"

	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot/internal/num/kernel"
	"github.com/earshot-audio/earshot/internal/parallel"
	"github.com/earshot-audio/earshot/learn"
)

// A Step is the unit of time in which a detector decides.
type Step struct {
	samples []float32 // its own, then the overlap with the next step
	length  int       // of its own samples; only the last step is short
	energy  float64   // the sum of their squares
	power   []float32 // by frame, then by band
	mean    Spectrum

	// [Timeline.FinishStep] sets these.
	floor, gains         Spectrum // see [Spectrum.suppressionGains]
	prominence           float32
	framePowers          []float32 // above the floor
	foregroundPower      float32   // its mean power above the floor
	startFrame, endFrame int       // the frames that hold most of that

	scores            []float64 // of the window around it; empty unless it is prominent
	longProbabilities []float64 // of a long window that ends here, or empty
}

var stepPool = sync.Pool{New: func() any { return new(Step) }}

// NewStep returns a step that has only a spectrogram.
func NewStep(power []float32) *Step { return &Step{power: power, mean: meanSpectrum(power)} }

// IsProminent reports whether the step exceeds the floor by more than stationary noise does, about 3 dB.
func (s *Step) IsProminent() bool {
	const minProminenceDB = 4
	return s.prominence >= minProminenceDB
}

// A Timeline holds a stream's most recent steps.
type Timeline struct {
	Floor NoiseFloor

	steps  []*Step
	offset int  // the index of steps[0]
	empty  Step // stands for any step outside the stream
}

// NewTimeline returns a timeline without steps.
func NewTimeline() *Timeline { return &Timeline{Floor: NewNoiseFloor()} }

// Len returns the number of steps that were appended.
func (t *Timeline) Len() int { return t.offset + len(t.steps) }

// At returns step i, or an empty step if the timeline does not hold it.
func (t *Timeline) At(i int) *Step {
	if i < t.offset || i >= t.Len() {
		return &t.empty
	}
	return t.steps[i-t.offset]
}

// slice returns those of the steps from start up to end that the timeline holds.
func (t *Timeline) slice(start, end int) []*Step {
	return t.steps[max(0, start-t.offset):min(len(t.steps), end-t.offset)]
}

// Append adds each step to the floor, finishes the previous one, and appends it.
func (t *Timeline) Append(steps ...*Step) {
	first := max(0, len(t.steps)-1)
	for _, s := range steps {
		if len(s.power) > 0 {
			t.Floor.estimator.Add(s.mean[:])
		}
		if len(t.steps) > 0 {
			t.steps[len(t.steps)-1].floor = t.Floor.Spectrum()
		}
		t.steps = append(t.steps, s)
	}
	parallel.For(len(t.steps)-1-first, func(i int) { t.steps[first+i].compareWithFloor() })
}

// FinishStep measures the last step against the floor. Call it at the end of a stream.
func (t *Timeline) FinishStep() {
	if len(t.steps) > 0 {
		s := t.steps[len(t.steps)-1]
		s.floor = t.Floor.Spectrum()
		s.compareWithFloor()
	}
}

func (s *Step) compareWithFloor() {
	const minRelativePower = 0.1 // a frame 10 dB below the step's loudest is outside the sound
	s.gains = s.floor.suppressionGains(&s.mean)
	s.prominence = s.floor.Prominence(s.power)
	powers := kernel.Resize(&s.framePowers, len(s.power)/Bands)
	if len(powers) == 0 {
		return
	}
	f := GetFeaturizer()
	defer f.Release()
	foreground := kernel.Dense(kernel.Resize(&f.buffer, len(s.power)), Bands)
	s.subtractFloor(foreground.Data, s.power, &Spectrum{})
	for frame := range powers {
		powers[frame] = f32.Mean(foreground.Row(frame))
	}
	s.foregroundPower = f32.Mean(powers)
	s.startFrame, s.endFrame = LoudRange(powers, minRelativePower)
}

// ScoreBatchSteps is the number of steps that share one pass over a scorer's weights.
const ScoreBatchSteps = 16

// Score scores the foreground windows around the prominent steps from start up to end.
func (t *Timeline) Score(start, end int, scorer learn.Scorer, classCount, stepFrames int) {
	f := GetFeaturizer()
	defer f.Release()
	vectors := f.batch.Resize(ScoreBatchSteps, foregroundSize())
	for ; start < end; start += ScoreBatchSteps {
		f.rows, f.scores = f.rows[:0], f.scores[:0]
		for i := start; i < min(end, start+ScoreBatchSteps); i++ {
			if s := t.At(i); s.IsProminent() {
				vector := vectors.Row(len(f.rows))
				copy(vector, f.MeasureForeground(t, i, stepFrames))
				f.rows = append(f.rows, vector)
				f.scores = append(f.scores, kernel.Resize(&s.scores, classCount))
			}
		}
		scorer.BatchScores(f.scores, f.rows)
	}
}

// LoudRange returns the bounds of the powers that reach a fraction of the highest.
func LoudRange(powers []float32, fraction float32) (start, end int) {
	threshold := fraction * slices.Max(powers)
	for end = len(powers); powers[end-1] < threshold; {
		end--
	}
	return slices.IndexFunc(powers, func(power float32) bool { return power >= threshold }), end
}

// discard recycles all but the last keep steps.
func (t *Timeline) discard(keep int) {
	count := max(0, len(t.steps)-keep)
	for _, s := range t.steps[:count] {
		stepPool.Put(s)
	}
	t.steps = slices.Delete(t.steps, 0, count)
	t.offset += count
}
