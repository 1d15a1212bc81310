// Package detector finds sound events in a stream. Package training fits its [Parameters].
//
// A stream is divided into steps of about a third of a second, and its mel
// spectrogram is computed once. Two stages share it:
//
//   - The foreground stage subtracts the noise floor and scores the second around
//     each step. A calibrator turns the nearby scores and levels into a probability.
//   - The noise floor absorbs a stationary sound, so the long-window stage scores the
//     last few seconds without subtraction. A plain classifier has only this stage.
//
// Each stage activates classes in ranges of steps, and a tracker joins the
// activations into events. The look-ahead is three steps, for files and live
// streams alike, so both give the same events.
package detector

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/earshot-audio/earshot/internal/parallel"
	"github.com/earshot-audio/earshot/internal/sliding"
)

// A Detector is immutable and safe for concurrent use.
type Detector struct {
	*Analyzer
	foreground *foregroundStage // nil for a plain classifier
	long       longStage
}

// A Threshold is the probability at which a class's event begins, in each stage.
type Threshold struct{ Foreground, Long float64 }

// Disabled is the threshold of a class that is not reported.
var Disabled = Threshold{math.Inf(1), math.Inf(1)}

// DefaultThreshold returns the threshold that training chose for a class.
func (d *Detector) DefaultThreshold(class int) Threshold {
	if d.foreground == nil {
		return Threshold{Long: d.long.threshold}
	}
	return Threshold{d.foreground.Thresholds[class], d.long.threshold}
}

// WindowSeconds returns the duration of the foreground window.
func (d *Detector) WindowSeconds() float64 { return windowSteps * d.stepSeconds() }

// A run is the state of detection in one stream.
type run struct {
	*Detector
	thresholds            []Threshold
	timeline              *Timeline
	inputs                *CalibratorInputs
	tracker               tracker
	alarms                *alarmRecognizer // or nil
	smoothedProbabilities []float64        // of the long-window stage, by class
}

// Detect reads a stream to its end, on all cores, with a threshold for each class.
// If reading fails, the open events end there. A trained detector may be given alarms.
func (d *Detector) Detect(
	ctx context.Context, source sliding.Reader, thresholds []Threshold, alarms *Alarms, o Observer,
) error {
	classCount, timeline := len(thresholds), NewTimeline()
	history := max(lookbackSteps+lookaheadSteps+1, d.long.windowSteps, d.long.hangoverSteps)
	r := &run{
		Detector: d, thresholds: thresholds, timeline: timeline,
		inputs:                NewCalibratorInputs(timeline, classCount),
		tracker:               tracker{o, d.Grid, timeline, history, make([]track, classCount)},
		smoothedProbabilities: make([]float64, classCount),
	}
	if alarms != nil {
		r.alarms = newAlarmRecognizer(*alarms, d.Grid, o)
		r.tracker.Observer = r.alarms.filter()
	}

	const readAheadSamples = 1 << 20
	steps := make(chan *Step, max(2, readAheadSamples/d.StepSamples()))
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var readErr, err error
	go func() {
		defer close(steps)
		readErr = parallel.Catch(func() error { return d.readSteps(ctx, source, func(s *Step) { steps <- s }) })
	}()
	for batch := receiveBatch(nil, steps); len(batch) > 0; batch = receiveBatch(batch[:0], steps) {
		if err == nil {
			err = r.processBatch(batch)
		}
		if err != nil {
			cancel() // the loop still drains the channel
		}
	}
	if err != nil {
		return err
	}
	if err = r.flush(); err == nil && r.alarms != nil {
		err = r.alarms.flush()
	}
	return errors.Join(readErr, err)
}

// receiveBatch appends the next step, and those that follow soon: none from a live stream, and many from a file.
func receiveBatch(batch []*Step, steps <-chan *Step) []*Step {
	const maxDelay = 30 * time.Millisecond
	var timeout <-chan time.Time
	for len(batch) < cap(steps) {
		select {
		case step, isOpen := <-steps:
			if !isOpen {
				return batch
			}
			if timeout == nil {
				timeout = time.After(maxDelay)
			}
			batch = append(batch, step)
		case <-timeout:
			for range min(len(steps), cap(steps)-len(batch)) {
				batch = append(batch, <-steps)
			}
			return batch
		}
	}
	return batch
}

func (r *run) processBatch(batch []*Step) error {
	first := r.timeline.Len()
	parallel.For(len(batch), func(i int) { r.measureStep(batch[i], r.foreground != nil) })
	r.timeline.Append(batch...)
	r.scoreSteps(first, first+len(batch))
	for i, step := range batch {
		now := first + i
		r.tracker.Progress(r.seconds(now, step.length), LevelDBFS(step.energy, step.length))
		if r.alarms != nil {
			if err := r.alarms.addStep(step); err != nil {
				return err
			}
		}
		if err := errors.Join(r.activateForeground(now), r.activateLong(now), r.tracker.closeExpired(now)); err != nil {
			return err
		}
	}
	r.timeline.discard(r.tracker.historySteps)
	return nil
}

// scoreSteps scores the windows that the steps from start up to end complete.
func (r *run) scoreSteps(start, end int) {
	blockCount := (end - start + ScoreBatchSteps - 1) / ScoreBatchSteps
	// The long windows are smaller jobs, and follow the blocks so that the cores finish together.
	parallel.For(blockCount+end-start, func(job int) {
		if job < blockCount {
			first := start + job*ScoreBatchSteps
			r.scoreForeground(first-1, min(end, first+ScoreBatchSteps)-1)
		} else if last := start + job - blockCount; (last+1)%r.long.hopSteps == 0 {
			r.scoreLongWindow(last)
		}
	})
}

// flush decides the last steps, whose look-ahead is beyond the stream.
func (r *run) flush() (err error) {
	end := r.timeline.Len()
	defer r.timeline.discard(0)
	if end == 0 {
		return nil
	}
	r.timeline.FinishStep()
	r.scoreForeground(end-1, end)
	if end%r.long.hopSteps != 0 {
		r.scoreLongWindow(end - 1)
		err = r.activateLong(end - 1)
	}
	for now := end; now <= end+lookaheadSteps && err == nil; now++ {
		err = errors.Join(r.activateForeground(now), r.tracker.closeExpired(now))
	}
	if err != nil {
		return err
	}
	return r.tracker.closeExpired(math.MaxInt)
}

// MeasureRange returns the vectors that each stage of a trained detector scores from
// start to end, in seconds, of a short stream. The audio before gives the noise floor.
func (d *Detector) MeasureRange(
	ctx context.Context, source sliding.Reader, start, end float64,
) (foreground, long [][]float32, err error) {
	t := NewTimeline()
	defer t.discard(0)
	err = d.readSteps(ctx, source, func(s *Step) {
		d.measureStep(s, true)
		t.Append(s)
	})
	t.FinishStep()
	f := GetFeaturizer()
	defer f.Release()
	first, last := int(start/d.stepSeconds()), min(t.Len()-1, int(end/d.stepSeconds()))
	for i := first; i <= last; i++ {
		if t.At(i).IsProminent() {
			foreground = append(foreground, slices.Clone(f.MeasureForeground(t, i, d.StepFrames)))
		}
		window := t.slice(max(first, i+1-LongWindowSteps), i+1)
		isDue := i == last || len(window) == LongWindowSteps && i%d.long.hopSteps == 0
		if isDue && len(window[0].power) > 0 {
			long = append(long, slices.Clone(f.measureSteps(window)))
		}
	}
	return foreground, long, err
}
