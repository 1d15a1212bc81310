package detector

import (
	"cmp"
	"math"
	"slices"

	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot/features"
	"github.com/earshot-audio/earshot/internal/silence"
	"github.com/earshot-audio/earshot/learn"
)

// A longStage classifies overlapping windows of a few seconds.
type longStage struct {
	windowSteps, hopSteps, hangoverSteps int
	// smoothing is the weight of the previous probabilities, once a window is full.
	smoothing float64
	threshold float64 // the default
	// classify writes each class's probability to dst, which is zeroed, or leaves it.
	classify func(dst []float64, window []*Step)
}

// LongWindowSteps is the length of a trained detector's long window: about 5 s, like a clip.
const LongWindowSteps = 15

// newStationaryStage returns the stage that detects what the noise floor has absorbed.
func newStationaryStage(scorer learn.Scorer, p *Parameters) longStage {
	const (
		hopSteps     = 4
		sigmoidSlope = 10 // a score 0.2 above the threshold has a probability of 0.88
	)
	// Whatever sounds as a stream starts becomes its floor. So until the first
	// window is full, any class can be detected.
	thresholds, initialThreshold := p.StationaryThresholds, cmp.Or(p.InitialThreshold, 0.55)
	hasStationaryClass := slices.Max(thresholds) > 0
	classify := func(dst []float64, window []*Step) {
		isFull := len(window) == LongWindowSteps
		if isFull && !hasStationaryClass || !isStationary(window) {
			return
		}
		f := GetFeaturizer()
		defer f.Release()
		scorer.Scores(dst, f.measureSteps(window))
		for class, threshold := range thresholds {
			if !isFull {
				threshold = max(threshold, initialThreshold)
			}
			dst[class] = 1 / (1 + math.Exp(sigmoidSlope*(threshold-dst[class])))
			if threshold == 0 {
				dst[class] = 0
			}
		}
	}
	return longStage{
		windowSteps: LongWindowSteps, hopSteps: hopSteps, hangoverSteps: 4 * hopSteps,
		smoothing: 0.6, threshold: 0.5, classify: classify,
	}
}

// isStationary reports whether the noise floor is a substantial part of a window's power.
func isStationary(window []*Step) bool {
	const minFloorFraction, minFloorPower = 0.2, 10 * MinPower // above the limit that floors are clamped to
	if len(window) < 2 {
		return false
	}
	var power float32
	for _, s := range window {
		power += f32.Mean(s.mean[:]) / float32(len(window))
	}
	return f32.Mean(window[len(window)-2].floor[:]) > max(minFloorPower, minFloorFraction*power)
}

// FromClassifier returns a detector that calls classify, concurrently, on windows that
// overlap by three quarters. It gets a zeroed dst, for each class's probability.
func FromClassifier(s features.Settings, classify func(dst []float64, samples []float32)) *Detector {
	grid := newGrid(s, s.Window)
	grid.StepFrames = min(grid.StepFrames, defaultStepFrames)
	// Without a calibrator or a background class, only a clear majority is an event.
	stage := longStage{windowSteps: max(1, int(math.Round(s.Window/grid.stepSeconds()))), threshold: 0.7}
	stage.hopSteps = max(1, stage.windowSteps/4)
	stage.hangoverSteps = 2 * stage.hopSteps
	stage.classify = func(dst []float64, window []*Step) {
		f := GetFeaturizer()
		defer f.Release()
		f.buffer = f.buffer[:0]
		for _, step := range window {
			f.buffer = append(f.buffer, step.samples[:step.length]...)
		}
		if !silence.Is(f.buffer) {
			classify(dst, f.buffer)
		}
	}
	return &Detector{Analyzer: NewAnalyzer(grid), long: stage}
}

func (r *run) longWindow(last int) []*Step {
	return r.timeline.slice(last+1-r.long.windowSteps, last+1)
}

func (r *run) scoreLongWindow(last int) {
	step := r.timeline.At(last)
	step.longProbabilities = append(step.longProbabilities[:0], make([]float64, len(r.thresholds))...)
	r.long.classify(step.longProbabilities, r.longWindow(last))
}

// activateLong activates the loud part of the long window that ends at step now, if one does.
func (r *run) activateLong(now int) error {
	const (
		minRelativePower = 0.06 // a step 12 dB below the window's loudest is outside the sound
		maxSmoothingGain = 3    // so that smoothing cannot prolong a class that the window contradicts
	)
	probabilities := r.timeline.At(now).longProbabilities
	if len(probabilities) == 0 {
		return nil
	}
	window := r.longWindow(now)
	powers := make([]float32, len(window))
	for i, step := range window {
		powers[i] = float32(step.energy / float64(step.length))
	}
	start, end := LoudRange(powers, minRelativePower)
	first, smoothing := now+1-len(window), r.long.smoothing
	if len(window) < r.long.windowSteps {
		smoothing = 0
	}
	isMasked := slices.ContainsFunc(r.tracker.tracks, func(t track) bool { return t.isTransientAfter(first) })
	for class, probability := range probabilities {
		track, smoothed := &r.tracker.tracks[class], &r.smoothedProbabilities[class]
		if track.isTransientAfter(first) { // the foreground stage has located it more precisely
			*smoothed = 0
			continue
		}
		if isMasked && track.isOpen && !track.isForeground { // it may continue under the transient
			track.expiry = now + r.long.hangoverSteps
		}
		*smoothed = smoothing**smoothed + (1-smoothing)*probability
		probability = min(*smoothed, maxSmoothingGain*probability)
		a := activation{class, first + start, first + end - 1, probability, false, r.long.hangoverSteps}
		if err := r.tracker.activate(a, r.thresholds[class].Long, now); err != nil {
			return err
		}
	}
	return nil
}
