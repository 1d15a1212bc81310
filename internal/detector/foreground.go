package detector

import "github.com/earshot-audio/earshot/learn"

// foregroundHangoverSteps lets a foreground event bridge a gap of one step.
const foregroundHangoverSteps = 2

type foregroundStage struct {
	*Parameters
	scorer learn.Scorer
}

func (r *run) scoreForeground(start, end int) {
	if r.foreground != nil {
		r.timeline.Score(start, end, r.foreground.scorer, len(r.thresholds), r.StepFrames)
	}
}

// activateForeground decides the step whose look-ahead ends at step now.
func (r *run) activateForeground(now int) error {
	step := now - 1 - lookaheadSteps
	if !r.inputs.Seek(step) {
		return nil
	}
	for class, threshold := range r.thresholds {
		if threshold == Disabled {
			continue
		}
		row := r.inputs.Row(class)
		if row == nil {
			continue
		}
		a := activation{class, step, step, r.foreground.calibrate(row), true, foregroundHangoverSteps}
		track := &r.tracker.tracks[class]
		if r.foreground.StationaryThresholds[class] > 0 && track.isOpen && !track.isTransient() {
			a.hangoverSteps = r.long.hangoverSteps // the long-window stage may continue the event
		}
		if err := r.tracker.activate(a, threshold.Foreground, now); err != nil {
			return err
		}
	}
	return nil
}
