package match

import (
	"math"
	"slices"

	"github.com/earshot-audio/earshot/internal/sliding"
)

// A Tracker searches live audio, and reports each match about a second after the sound's end. That costs several
// times as much as [Matcher.Scan]. It cannot wait for a longer reference that might explain a match, so it may
// take part of one reference for another. It is not safe for concurrent use.
type Tracker struct {
	threshold  float64
	suppressor peakSuppressor
	banks      []*bank // one for each template, so that none waits for a longer one
	recent     sliding.Window
	stepLength int // samples between searches
	unsearched int // samples
}

// NewTracker returns a tracker of audio at rate Hz.
func (m *Matcher) NewTracker(rate int) (*Tracker, error) {
	const stepsPerSecond = 2
	all, err := m.loadBank(rate)
	if err != nil {
		return nil, err
	}
	t := &Tracker{threshold: m.threshold, suppressor: peakSuppressor{bank: all, threshold: m.threshold}}
	t.stepLength = rate / stepsPerSecond &^ 1
	for _, template := range all.templates {
		if template != nil {
			b := &bank{rate: rate, cellLags: all.cellLags}
			b.workspaces.New = all.workspaces.New
			b.addToGroup(template)
			b.maxTemplateLength, b.margin = len(template.whitened), max(b.margin, template.hop+2*sincRadius)
			t.banks = append(t.banks, b)
		}
	}
	t.recent.Samples = make([]float32, all.history+2*all.margin+all.maxTemplateLength) // zeros before the audio
	t.recent.Start = -int64(len(t.recent.Samples))
	return t, nil
}

// Write takes the next samples, and returns the matches that they make final.
func (t *Tracker) Write(samples []float32) (matches []Match) {
	// The wait is for echoes, and for the true peak after a sidelobe.
	const waitSeconds = 0.5
	t.recent.Samples = append(t.recent.Samples, samples...)
	for t.unsearched += len(samples); t.unsearched >= t.stepLength; t.unsearched -= t.stepLength {
		end := len(t.recent.Samples) - t.unsearched + t.stepLength
		var peaks []peak
		for _, b := range t.banks {
			startLag := end - b.margin - b.maxTemplateLength - t.stepLength
			s := span{
				t.recent.Samples[startLag-b.history-b.margin : end], t.recent.Start + int64(startLag),
				t.stepLength,
			}
			peaks = append(peaks, b.searchSpan(s, t.threshold)...)
		}
		matches = append(matches, t.settle(peaks,
			t.recent.Start+int64(end)-int64(waitSeconds*float64(t.suppressor.rate)))...)
		t.recent.Advance(t.stepLength)
	}
	return matches
}

// Flush returns the matches that remain at the end of the audio.
func (t *Tracker) Flush() []Match {
	silence := make([]float32, t.stepLength+t.suppressor.margin)
	return slices.Concat(t.Write(silence), t.settle(nil, math.MaxInt64))
}

// settle makes final the peaks whose sound ends before end.
func (t *Tracker) settle(peaks []peak, end int64) (matches []Match) {
	isFinal := func(p peak) bool { return p.start+int64(p.offset+len(p.whitened)) < end }
	for _, p := range t.suppressor.settlePeaks(peaks, isFinal,
		end-3*int64(t.suppressor.maxReferenceLength+t.stepLength)) {
		matches = append(matches, newMatch(p, t.suppressor.rate))
	}
	return matches
}
