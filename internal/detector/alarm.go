package detector

import (
	"math"
	"slices"
)

// An alarmPattern is a group of pulses that repeats, in frames of 10 ms.
type alarmPattern struct {
	pulseCount, pulseFrames int     // the gap between pulses is as long as one
	periodFrames            int     // of the groups
	quietFrames             int     // before a group, in which another beeper's would go on
	minGapDepth             float32 // dB; a room's echo fills short gaps
}

// Smoke alarms sound three pulses (ISO 8201), and carbon monoxide alarms four (UL 2034).
var alarmPatterns = [...]alarmPattern{{3, 50, 400, 115, 5}, {4, 10, 570, 200, 1.5}}

// alarmPitches are those of piezoelectric sounders, and of alarms for bedrooms, in Hz.
var alarmPitches = [...][2]float64{{2850, 3600}, {490, 560}}

const (
	alarmHistoryFrames = 450
	minAlarmProminence = 7 // dB
)

// An alarmTrack is the recent history of one band.
type alarmTrack struct {
	band int
	// Both are cumulative sums by frame, in dB. A level is that of a tone in the band, or else of its neighbours.
	levels, prominences []float64
	groups              [len(alarmPatterns)][]alarmGroup // the recent ones
}

// An alarmGroup is a range of frames.
type alarmGroup struct{ start, end int }

// An alarmRecognizer finds the standard patterns of alarms, and passes on a detector's other events.
// It withholds those of the classes that a beep is mistaken for, until it knows that they are no alarm.
type alarmRecognizer struct {
	Alarms
	observer   Observer
	grid       Grid
	tracks     []alarmTrack
	frameCount int
	energies   []float64 // the mean square of each recent step

	event                Event
	isOpen               bool
	expiry, suspectUntil int // frames
	withheld             []withheldEvent
	isDropped            map[int]bool // by class: its open event was an alarm
}

type withheldEvent struct {
	Event
	isEnd bool
}

// Alarms make a detector recognise the standard patterns of smoke and carbon monoxide alarms.
type Alarms struct {
	Class        int // of their events; it is none of the detector's own
	IsConfusable func(class int) bool
}

func newAlarmRecognizer(a Alarms, grid Grid, o Observer) *alarmRecognizer {
	const neighbourDistance = 4
	r := &alarmRecognizer{Alarms: a, observer: o, grid: grid, isDropped: map[int]bool{}}
	for band := neighbourDistance; band < Bands-neighbourDistance; band++ {
		hz := grid.Mel.Centre(float64(band))
		if slices.ContainsFunc(alarmPitches[:],
			func(pitch [2]float64) bool { return hz >= pitch[0] && hz <= pitch[1] }) {
			const unknown = -120 // dB, before the stream
			track := alarmTrack{band: band, prominences: make([]float64, alarmHistoryFrames)}
			for frame := range alarmHistoryFrames {
				track.levels = append(track.levels, unknown*float64(frame))
			}
			r.tracks = append(r.tracks, track)
		}
	}
	return r
}

// filter returns the observer to give the detector's events to.
func (r *alarmRecognizer) filter() Observer {
	forward := func(isEnd bool) func(Event) error {
		return func(e Event) error {
			r.withheld = append(r.withheld, withheldEvent{e, isEnd})
			return r.release()
		}
	}
	extended := func(e Event) error {
		if r.isDropped[e.Class] || slices.ContainsFunc(r.withheld,
			func(w withheldEvent) bool { return w.Class == e.Class }) {
			return nil
		}
		return r.observer.Extended(e)
	}
	return Observer{Begun: forward(false), Extended: extended, Ended: forward(true), Progress: r.observer.Progress}
}

func (r *alarmRecognizer) release() (err error) {
	isWaiting := map[int]bool{}
	r.withheld = slices.DeleteFunc(r.withheld, func(e withheldEvent) bool {
		mayBeAlarm := !e.isEnd && r.IsConfusable(e.Class) && r.frameCount < r.suspectUntil
		switch {
		case mayBeAlarm && r.isOpen && e.End > r.event.Start-1:
			r.isDropped[e.Class] = true
		case err != nil || isWaiting[e.Class] || mayBeAlarm && !r.isOpen &&
			r.getSeconds(r.frameCount)-e.Start < maxWithheldSeconds:
			isWaiting[e.Class] = true
			return false
		case e.isEnd && r.isDropped[e.Class]:
			r.isDropped[e.Class] = false
		case e.isEnd:
			err = r.observer.Ended(e.Event)
		default:
			err = r.observer.Begun(e.Event)
		}
		return true
	})
	return err
}

// maxWithheldSeconds is a little more than two groups take.
const maxWithheldSeconds = 9

func (r *alarmRecognizer) getSeconds(frame int) float64 {
	return float64(frame) * r.grid.FrameSeconds()
}

func (r *alarmRecognizer) addStep(s *Step) error {
	const maxSteps = 32
	r.energies = append(r.energies[max(0, len(r.energies)-maxSteps):], s.energy/float64(s.length))
	for frame := range slices.Chunk(s.power, Bands) {
		r.frameCount++
		for i := range r.tracks {
			r.tracks[i].addFrame(frame)
			if err := r.searchTrack(&r.tracks[i]); err != nil {
				return err
			}
		}
	}
	if r.isOpen && r.frameCount > r.expiry {
		return r.flush()
	}
	return r.release()
}

func (r *alarmRecognizer) flush() error {
	r.suspectUntil = 0
	if err := r.release(); err != nil || !r.isOpen {
		return err
	}
	r.isOpen = false
	return r.observer.Ended(r.event)
}

func (t *alarmTrack) addFrame(power []float32) {
	const minPower = 1e-12
	// The quieter side counts, so that speech or music on the other hides nothing.
	p := power[t.band-4:][:9]
	neighbours := min(p[0]+p[1]+p[2], p[6]+p[7]+p[8])/3 + minPower
	level := estimateDecibels(max(p[4]-neighbours, neighbours))
	widest := max(p[1], p[7])/4 + neighbours // but an edge of a wide band is no tone
	t.levels = append(t.levels[1:], t.levels[len(t.levels)-1]+level)
	t.prominences = append(t.prominences[1:], t.prominences[len(t.prominences)-1]+level-estimateDecibels(widest))
}

// estimateDecibels is within 0.3 dB of 10·log₁₀(power), since a float's bits are linear between powers of two.
func estimateDecibels(power float32) float64 {
	return (float64(math.Float32bits(power))/(1<<23) - 127) * (10 * math.Ln2 / math.Ln10)
}

// averageRecent returns the mean of the frames from start to end before the present, given their cumulative sums.
func averageRecent(sums []float64, start, end float64) float32 {
	last := len(sums) - 1
	first, stop := last-int(start+0.5), last-int(end+0.5)
	return float32((sums[stop] - sums[first]) / float64(stop-first))
}

// matches reports whether a group has just ended, at a tempo that makes each pulse some frames long.
func (t *alarmTrack) matches(p alarmPattern, frames float64) bool {
	const minQuietDepth, maxPulseDifference = 6, 12 // dB
	weakest, strongest, loudestGap := float32(math.Inf(1)), float32(math.Inf(-1)), float32(math.Inf(-1))
	for i := range p.pulseCount {
		// Echo delays both edges, so only the later part of each pulse and gap counts.
		end := 2 * float64(i) * frames
		if averageRecent(t.prominences, end+0.7*frames, end+0.1*frames) < minAlarmProminence {
			return false
		}
		level := averageRecent(t.levels, end+0.7*frames, end+0.1*frames)
		weakest, strongest = min(weakest, level), max(strongest, level)
		if i > 0 {
			loudestGap = max(loudestGap, averageRecent(t.levels, end-0.45*frames, end-0.85*frames))
		}
	}
	start := (2*float64(p.pulseCount) - 1) * frames
	const chunkFrames = 10
	for before := start + 0.4*frames; before+chunkFrames <= start+float64(p.quietFrames); before += chunkFrames / 2 {
		if averageRecent(t.levels, before+chunkFrames, before) > weakest-minQuietDepth {
			return false
		}
	}
	return weakest-loudestGap >= p.minGapDepth && strongest-weakest <= maxPulseDifference
}

// searchTrack opens an event at the second group of a pattern, since other beepers sound one.
func (r *alarmRecognizer) searchTrack(t *alarmTrack) error {
	const tolerance, shortestPulse = 0.15, 6
	if averageRecent(t.prominences, shortestPulse+1, 1) < minAlarmProminence {
		return nil
	}
	r.suspectUntil = r.frameCount + alarmPatterns[1].periodFrames + 50
	for i, p := range alarmPatterns {
		for _, tempo := range [...]float64{1, 0.95, 1.05, 0.9, 1.1} {
			frames := tempo * float64(p.pulseFrames)
			if !t.matches(p, frames) {
				continue
			}
			group := alarmGroup{r.frameCount - int(float64(2*p.pulseCount-1)*frames), r.frameCount}
			getPeriods := func(g alarmGroup) float64 { return float64(group.end-g.end) / float64(p.periodFrames) }
			t.groups[i] = slices.DeleteFunc(t.groups[i], func(g alarmGroup) bool { return getPeriods(g) > 1+tolerance })
			t.groups[i] = append(t.groups[i], group)
			if previous := t.groups[i][0]; r.isOpen || getPeriods(previous) > 1-tolerance {
				return r.extendEvent(previous.start, p)
			}
			break
		}
	}
	return nil
}

func (r *alarmRecognizer) extendEvent(startFrame int, p alarmPattern) error {
	const expiryPeriods = 2.3 // so that one group may be masked
	wasOpen := r.isOpen
	if !wasOpen {
		r.event = Event{
			Class: r.Class, Start: max(r.getSeconds(startFrame), r.event.End), Probability: 1,
			Level: math.Inf(-1),
		}
	}
	recent := r.energies[max(0, len(r.energies)-3):]
	r.event.End, r.event.Level = r.getSeconds(r.frameCount), max(r.event.Level, LevelDBFS(slices.Max(recent), 1))
	r.isOpen, r.expiry = true, r.frameCount+int(expiryPeriods*float64(p.periodFrames))
	if wasOpen {
		return r.observer.Extended(r.event)
	}
	return r.observer.Begun(r.event)
}
