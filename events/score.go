package events

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/earshot-audio/earshot/internal/table"
	"github.com/earshot-audio/earshot/warning"
)

// Settings are the parameters of the scores. Start from [DefaultSettings].
type Settings struct {
	Segment     float64 // the segment length, in seconds
	Collar      float64 // the tolerance on a matching event's start and end, in seconds
	EndFraction float64 // the tolerance on its end as a fraction of the reference's length, if that exceeds Collar
	MinOverlap  float64 // the intersection over union from which two calls match
	Duration    float64 // of all the scored recordings together, in seconds; if 0, the lists give it
}

// DefaultSettings returns the defaults of sed_eval, and of the DCASE few-shot bioacoustic task.
func DefaultSettings() Settings {
	return Settings{Segment: 1, Collar: 0.2, EndFraction: 0.5, MinOverlap: 0.3}
}

// Validate returns an error if a setting is out of range.
func (s Settings) Validate() error {
	const minSegment = 0.001
	if !(s.MinOverlap >= 0 && s.MinOverlap <= 1) {
		return fmt.Errorf("the minimum overlap is %g, expected 0 to 1", s.MinOverlap)
	}
	isNonNegative := min(s.Collar, s.EndFraction, s.Duration) >= 0
	if s.Segment >= minSegment && isNonNegative && max(s.Segment, s.Collar, s.EndFraction) <= maxSeconds {
		return nil
	}
	return fmt.Errorf("settings are %+v, expected values from 0 to %g and Segment >= %g s", s, maxSeconds, minSegment)
}

// Counts counts segments or events. A ratio whose denominator is 0 is 0.
type Counts struct {
	Reference, Estimate int64
	Correct             int64 // in both
}

// Precision is the fraction of the estimate that is correct.
func (c Counts) Precision() float64 { return divideCounts(c.Correct, c.Estimate) }

// Recall is the fraction of the reference that was detected.
func (c Counts) Recall() float64 { return divideCounts(c.Correct, c.Reference) }

// F1 is the harmonic mean of precision and recall.
func (c Counts) F1() float64 { return divideCounts(2*c.Correct, c.Reference+c.Estimate) }

func divideCounts(count, total int64) float64 { return float64(count) / float64(max(total, 1)) }

// Add returns the sums of the counts.
func (c Counts) Add(other Counts) Counts {
	return Counts{c.Reference + other.Reference, c.Estimate + other.Estimate, c.Correct + other.Correct}
}

// A Score compares the events of one class, or of all.
type Score struct {
	Segments, Events Counts
	// Calls matches events by their overlap, whatever their length.
	Calls Counts
	// FalseAlarms counts the estimated events that intersect no reference event of
	// their class. A timing error alone is not a false alarm.
	FalseAlarms int
}

func (s Score) add(other Score) Score {
	return Score{
		s.Segments.Add(other.Segments), s.Events.Add(other.Events), s.Calls.Add(other.Calls),
		s.FalseAlarms + other.FalseAlarms,
	}
}

// Scores is the result of [Compare].
type Scores struct {
	Score                     // summed over the classes, so micro-averaged
	Classes  []string         // of either list, sorted
	PerClass map[string]Score // by label
	Duration float64          // of the scored recordings; 0 if that of any is unknown
	// UnlabelledCount counts the estimate's recordings that the reference does not cover, which are left out.
	UnlabelledCount int
	Warnings        []warning.Warning
}

// PerHour converts a count, such as of false alarms, to an hourly rate. It is 0 if the duration is unknown.
func (s Scores) PerHour(count int) float64 {
	const secondsPerHour = 3600
	if s.Duration == 0 {
		return 0
	}
	return float64(count) * secondsPerHour / s.Duration
}

// A trackKey identifies a track: the events of one class in one recording.
type trackKey struct {
	recording int // of the reference
	label     string
}

// An interval is a time range, in seconds or in segments.
type interval struct{ start, end float64 }

// Compare is [CompareLists] for lists that cover only their events' recordings.
func Compare(reference, estimate []Event, settings Settings) (Scores, error) {
	return CompareLists(NewList(reference), NewList(estimate), settings)
}

// CompareLists scores an estimate on the recordings that a reference covers, one at a time. A recording's extension
// and leading directories may differ between the lists, and File may be empty if there is only one.
func CompareLists(reference, estimate *List, settings Settings) (Scores, error) {
	if err := settings.Validate(); err != nil {
		return Scores{}, err
	}
	switch {
	case reference.isBlank() && !estimate.isBlank():
		reference = &List{Recordings: estimate.Recordings}
	case estimate.isBlank() && len(reference.Recordings) != 1:
		estimate = new(List)
	}
	scores := Scores{PerClass: map[string]Score{}}
	pairs, err := scores.matchRecordings(reference.Recordings, estimate.Recordings)
	if err != nil {
		return Scores{}, err
	}
	indexes := [2]map[string]int{{}, {}}
	for i, recording := range reference.Recordings {
		indexes[0][recording.File] = i
	}
	for j, i := range pairs {
		indexes[1][estimate.Recordings[j].File] = i
	}
	tracks, lastEnds := map[trackKey][2][]interval{}, make([]float64, len(reference.Recordings))
	spellings := table.UnifySpellings(slices.Concat(listLabels(reference.Events), listLabels(estimate.Events)))
	for side, list := range [][]Event{reference.Events, estimate.Events} {
		for _, e := range list {
			if err := e.validate(); err != nil {
				return Scores{}, err
			}
			if recording, isScored := indexes[side][e.File]; isScored {
				key := trackKey{recording, spellings[e.Label]}
				track := tracks[key]
				track[side] = append(track[side], interval{e.Start, e.End})
				tracks[key] = track
				lastEnds[recording] = max(lastEnds[recording], e.End)
			}
		}
	}
	for key, track := range tracks {
		score, err := settings.scoreTrack(track[0], track[1])
		if err != nil {
			return Scores{}, fmt.Errorf("%q: %w", key.label, err)
		}
		scores.Score = scores.add(score)
		scores.PerClass[key.label] = scores.PerClass[key.label].add(score)
	}
	scores.Classes = slices.Sorted(maps.Keys(scores.PerClass))
	duration := cmp.Or(settings.Duration, sumDurations(reference.Recordings, estimate.Recordings, pairs))
	scores.setDuration(duration, lastEnds)
	scores.warnOfLabelMismatch()
	return scores, nil
}

// listLabels returns the distinct labels, sorted.
func listLabels(list []Event) []string {
	labels := map[string]bool{}
	for _, e := range list {
		labels[e.Label] = true
	}
	return slices.Sorted(maps.Keys(labels))
}

// matchRecordings maps the estimate's recordings to the reference's. It allows for a list that names none.
func (s *Scores) matchRecordings(reference, estimate []Recording) (map[int]int, error) {
	isUnnamed := func(r Recording) bool { return r.File == "" }
	hasUnnamed := slices.ContainsFunc(reference, isUnnamed) || slices.ContainsFunc(estimate, isUnnamed)
	if hasUnnamed && len(reference) == 1 && len(estimate) == 1 &&
		!newRecordingName(reference[0]).isNamesake(newRecordingName(estimate[0])) {
		return map[int]int{0: 0}, nil
	}
	pairs, err := newRecordingIndex(reference).pair(estimate)
	if count := max(len(reference), len(estimate)); err == nil && hasUnnamed && len(pairs) == 0 && count > 1 {
		err = fmt.Errorf("one list covers %d recordings, but some events have no file; "+
			"add a file column to both lists, or compare one recording at a time", count)
	}
	var unlabelled []string
	for j, recording := range estimate {
		if _, found := pairs[j]; !found {
			unlabelled = append(unlabelled, cmp.Or(recording.File, recording.Path, recording.Source))
		}
	}
	if s.UnlabelledCount = len(unlabelled); len(unlabelled) > 0 {
		s.addWarning("left out %d of the estimate's %d recordings, such as %s, which the reference does not cover; "+
			"its own are named like %s", len(unlabelled), len(estimate), unlabelled[0],
			cmp.Or(reference[0].File, reference[0].Path, reference[0].Source))
	}
	return pairs, err
}

// sumDurations returns that of the reference's recordings, or 0 unless either list states each.
func sumDurations(reference, estimate []Recording, pairs map[int]int) float64 {
	durations := make([]float64, len(reference))
	for j, i := range pairs {
		durations[i] = estimate[j].Seconds
	}
	for i, recording := range reference {
		if durations[i] = cmp.Or(recording.Seconds, durations[i]); durations[i] <= 0 {
			return 0
		}
	}
	return floats.Sum(durations)
}

func (s *Scores) setDuration(duration float64, lastEnds []float64) {
	minDuration := floats.Sum(lastEnds)
	s.Duration = duration
	if duration > 0 && duration < math.Floor(minDuration) {
		const format = "the events span %.0f s, more than the duration of %v s; specify the total for all recordings"
		s.addWarning(format, minDuration, duration)
	}
}

func (s *Scores) warnOfLabelMismatch() {
	for _, pair := range table.FindNearDuplicates(s.Classes) {
		s.addWarning("%s are spelled differently, and so are separate classes", pair)
	}
	isInBoth := func(score Score) bool { return score.Events.Reference > 0 && score.Events.Estimate > 0 }
	if isInBoth(s.Score) && !slices.ContainsFunc(slices.Collect(maps.Values(s.PerClass)), isInBoth) {
		s.addWarning("the lists have no label in common; labels must match in all but letter case")
	}
}

func (s *Scores) addWarning(format string, args ...any) {
	s.Warnings = append(s.Warnings, warning.New(warning.InconsistentInput, format, args...))
}

// scoreTrack sorts and compares the reference and estimated events of one track.
func (s Settings) scoreTrack(reference, estimate []interval) (Score, error) {
	slices.SortFunc(reference, compareIntervals)
	slices.SortFunc(estimate, compareIntervals)
	eventCounts, err := countMatches(reference, estimate, s.collarRule())
	callCounts, callErr := countMatches(reference, estimate, s.overlapRule())
	a, b := s.findActiveSegments(reference), s.findActiveSegments(estimate)
	return Score{
		Segments:    Counts{countSegments(a), countSegments(b), countCommonSegments(a, b)},
		Events:      eventCounts,
		Calls:       callCounts,
		FalseAlarms: countDisjoint(estimate, mergeIntervals(reference)),
	}, cmp.Or(err, callErr)
}

func compareIntervals(a, b interval) int {
	return cmp.Or(cmp.Compare(a.start, b.start), cmp.Compare(a.end, b.end))
}

// findActiveSegments returns the merged runs of segments that sorted events overlap.
func (s Settings) findActiveSegments(events []interval) []interval {
	runs := make([]interval, len(events))
	for i, e := range events {
		runs[i] = interval{math.Floor(e.start / s.Segment), math.Ceil(e.end / s.Segment)}
	}
	return mergeIntervals(runs)
}

// mergeIntervals merges the sorted intervals that overlap or abut.
func mergeIntervals(sorted []interval) (merged []interval) {
	for _, next := range sorted {
		if last := len(merged) - 1; last >= 0 && next.start <= merged[last].end {
			merged[last].end = max(merged[last].end, next.end)
		} else {
			merged = append(merged, next)
		}
	}
	return merged
}

func countSegments(runs []interval) (count int64) {
	for _, run := range runs {
		count += int64(run.end - run.start)
	}
	return count
}

// countCommonSegments returns the length of the intersection of two lists of merged runs.
func countCommonSegments(a, b []interval) (count int64) {
	for len(a) > 0 && len(b) > 0 {
		count += int64(max(0, min(a[0].end, b[0].end)-max(a[0].start, b[0].start)))
		if a[0].end < b[0].end {
			a = a[1:]
		} else {
			b = b[1:]
		}
	}
	return count
}

// countDisjoint counts the sorted events that intersect none of the merged intervals.
func countDisjoint(events, merged []interval) (count int) {
	for _, e := range events {
		for len(merged) > 0 && merged[0].end < e.start {
			merged = merged[1:]
		}
		if len(merged) == 0 || merged[0].start > e.end {
			count++
		}
	}
	return count
}
