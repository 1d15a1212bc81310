package events_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/earshot-audio/earshot/events"
)

func compareLists(tb testing.TB, reference, estimate list) events.Scores {
	tb.Helper()
	scores, err := events.Compare(reference, estimate, events.DefaultSettings())
	if err != nil {
		tb.Fatal(err)
	}
	return scores
}

func newCounts(reference, estimate, correct int) events.Counts {
	return events.Counts{Reference: int64(reference), Estimate: int64(estimate), Correct: int64(correct)}
}

func TestCompareKnownExample(t *testing.T) {
	scores := compareLists(t, list{
		{Start: 0.5, End: 2, Label: "dog"}, // segments 0 and 1
		{Start: 10, End: 14, Label: "dog"},
		{Start: 20, End: 20.5, Label: "cat"},
	}, list{
		{Start: 0.6, End: 2.5, Label: "dog"}, // ends within half the length
		{Start: 11, End: 14, Label: "dog"},   // starts late
		{Start: 20, End: 20.5, Label: "dog"}, // the wrong class
		{Start: 35, End: 36, Label: "owl"},
	})
	assertEqual(t, events.Score{
		Segments: newCounts(7, 8, 5), Events: newCounts(3, 4, 1), Calls: newCounts(3, 4, 2), FalseAlarms: 2,
	}, scores.Score)
	assertEqual(t, events.Score{
		Segments: newCounts(6, 7, 5), Events: newCounts(2, 3, 1), Calls: newCounts(2, 3, 2), FalseAlarms: 1,
	}, scores.PerClass["dog"])
	assertEqual(t, []string{"cat", "dog", "owl"}, scores.Classes)
	assertEqual(t, []float64{5. / 8, 5. / 7, 10. / 15},
		[]float64{scores.Segments.Precision(), scores.Segments.Recall(), scores.Segments.F1()})
	assertEqual(t, 0.0, scores.PerHour(scores.FalseAlarms))
	scores.Duration = 36
	assertEqual(t, 200.0, scores.PerHour(scores.FalseAlarms))
}

// scoreByBruteForce enumerates every segment and every possible matching.
func scoreByBruteForce(reference, estimate list) (score events.Score) {
	type segmentKey struct {
		file, label string
		segment     float64
	}
	masks := map[segmentKey]int{} // bit 0 is the reference, and bit 1 the estimate
	for side, all := range []list{reference, estimate} {
		for _, e := range all {
			for s := math.Floor(e.Start); s < math.Ceil(e.End); s++ {
				masks[segmentKey{e.File, e.Label, s}] |= 1 << side
			}
		}
	}
	for _, mask := range masks {
		score.Segments.Reference += int64(mask & 1)
		score.Segments.Estimate += int64(mask >> 1)
		score.Segments.Correct += int64(mask / 3)
	}
	isSameTrack := func(r, e events.Event) bool { return r.File == e.File && r.Label == e.Label }
	var isMatch func(r, e events.Event) bool
	var countMatches func(next int, usedMask uint) int
	countMatches = func(next int, usedMask uint) int {
		if next == len(reference) {
			return 0
		}
		r, maxCount := reference[next], countMatches(next+1, usedMask)
		for i, e := range estimate {
			if usedMask&(1<<i) == 0 && isSameTrack(r, e) && isMatch(r, e) {
				maxCount = max(maxCount, 1+countMatches(next+1, usedMask|1<<i))
			}
		}
		return maxCount
	}
	isMatch = func(r, e events.Event) bool {
		return math.Abs(r.Start-e.Start) <= 0.2 && math.Abs(r.End-e.End) <= max(0.2, 0.5*(r.End-r.Start))
	}
	score.Events = newCounts(len(reference), len(estimate), countMatches(0, 0))
	isMatch = func(r, e events.Event) bool { // in tenths of a second, which are exact
		intersection := math.Round(10 * (min(r.End, e.End) - max(r.Start, e.Start)))
		return 10*intersection >= 3*math.Round(10*(max(r.End, e.End)-min(r.Start, e.Start)))
	}
	score.Calls = newCounts(len(reference), len(estimate), countMatches(0, 0))
	for _, e := range estimate {
		intersects := func(r events.Event) bool { return isSameTrack(r, e) && r.Start <= e.End && e.Start <= r.End }
		if !slices.ContainsFunc(reference, intersects) {
			score.FalseAlarms++
		}
	}
	return score
}

func TestCompareMatchesBruteForce(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for trial := range 3000 {
		gridSize := 1 + random.IntN(1+trial%50) // differences on a 0.1 s grid often equal a tolerance
		nameCount := 1 + trial%2
		drawList := func() list {
			all := make(list, random.IntN(8))
			for i := range all {
				start := random.IntN(gridSize)
				all[i] = events.Event{
					File: fmt.Sprint(random.IntN(nameCount)), Label: fmt.Sprint(random.IntN(nameCount)),
					Start: float64(start) / 10, End: float64(start+random.IntN(15)) / 10,
				}
			}
			return all
		}
		reference, estimate := drawList(), drawList()
		actual := compareLists(t, reference, estimate).Score
		expected := scoreByBruteForce(reference, slices.DeleteFunc(estimate, func(e events.Event) bool {
			isSameFile := func(r events.Event) bool { return r.File == e.File }
			return len(reference) > 0 && !slices.ContainsFunc(reference, isSameFile)
		}))
		if actual != expected {
			t.Fatalf("score is %+v, expected %+v for\n%v\n%v", actual, expected, reference, estimate)
		}
	}
}

func TestCompareMatchesRecordingsByPathSuffix(t *testing.T) {
	newList := func(files string) (all list) {
		for file := range strings.SplitSeq(files, " ") {
			all = append(all, events.Event{File: file, End: 1, Label: "dog"})
		}
		return all
	}
	for _, test := range []struct {
		reference, estimate string
		correct             int64
		hasWarning          bool
	}{
		{"", "a.wav", 1, false},
		{`C:\field\a.WAV C:\field\b.WAV`, "/data/field/a.flac /data/field/b.flac", 2, false},
		{"a b", "./a.wav c.wav", 1, true},
		{"x/north/a.wav x/south/a.wav x/north/b.wav", "south/a.wav south/b.wav", 1, true},
		{"north/a.wav north/b.wav", "north/a.wav south/b.wav", 1, true},
		{"a.wav a.flac", "a.flac", 1, false},
	} {
		scores := compareLists(t, newList(test.reference), newList(test.estimate))
		if scores.Events.Correct != test.correct || (len(scores.Warnings) > 0) != test.hasWarning {
			t.Errorf("%+v: %d correct, warnings %q", test, scores.Events.Correct, scores.Warnings)
		}
	}
	if _, err := events.Compare(newList(""), newList("a.wav b.wav"), events.DefaultSettings()); err == nil {
		t.Error("error is nil, expected one for an unnamed recording against two")
	}
}

func TestCompareWarnsOfLabelMismatch(t *testing.T) {
	scores := compareLists(t, list{{Label: "cat"}, {Label: "dog_bark"}}, list{{Label: "cat"}, {Label: "Dog bark"}})
	const expected = `["Dog bark" and "dog_bark" are spelled differently, and so are separate classes]`
	assertEqual(t, expected, fmt.Sprint(scores.Warnings))
	assertEqual(t, 1, len(compareLists(t, list{{Label: "cat"}}, list{{}}).Warnings))
}

func TestCompareRejectsInvalidInput(t *testing.T) {
	simultaneous := make(list, 10_000)
	_, err := events.Compare(simultaneous, simultaneous, events.DefaultSettings())
	if err == nil || !strings.Contains(err.Error(), "start near each other") {
		t.Errorf("error is %v, expected too many candidate pairs", err)
	}
	for _, settings := range []events.Settings{{}, {Segment: 1, Collar: -1}, {Segment: 1, EndFraction: math.NaN()}} {
		if _, err := events.Compare(withoutFiles, withoutFiles, settings); err == nil {
			t.Errorf("error is nil for invalid settings %+v", settings)
		}
	}
}

func BenchmarkCompare(b *testing.B) {
	for _, size := range []struct{ events, perSecond int }{
		{100_000, 1}, {1_000_000, 1}, {100_000, 50}, {1_000_000, 50},
	} {
		b.Run(fmt.Sprintf("%d events, %d per second", size.events, size.perSecond), func(b *testing.B) {
			random := rand.New(rand.NewPCG(1, 2))
			var lists [2]list
			for i := range 2 * size.events {
				start := random.Float64() * float64(size.events/size.perSecond)
				lists[i%2] = append(lists[i%2], events.Event{Start: start, End: start + random.Float64(), Label: "bat"})
			}
			for b.Loop() {
				compareLists(b, lists[0], lists[1])
			}
		})
	}
}
