package events

import (
	"fmt"
	"math"
	"slices"
	"sort"
)

// maxCandidatePairs limits the pairs of events in one track that start near enough to match.
const maxCandidatePairs = 50_000_000

// A matchRule says which estimates can match a reference.
type matchRule struct {
	maxStartDistance func(reference interval) float64
	accepts          func(reference, estimate interval) bool // of those that start within that distance
}

func (s Settings) collarRule() matchRule {
	return matchRule{
		func(interval) float64 { return s.Collar },
		func(r, e interval) bool { return math.Abs(r.end-e.end) <= max(s.Collar, s.EndFraction*(r.end-r.start)) },
	}
}

func (s Settings) overlapRule() matchRule {
	const smallestOverlap = 0.001 // so that 0 needs some overlap, and bounds the search
	minOverlap := max(s.MinOverlap, smallestOverlap)
	return matchRule{
		func(r interval) float64 { return (r.end - r.start) / minOverlap },
		func(r, e interval) bool {
			return Event{Start: r.start, End: r.end}.Overlap(Event{Start: e.start, End: e.end}) >= minOverlap
		},
	}
}

// Overlap returns the intersection over union of two events' times. It is 1 for equal points.
func (e Event) Overlap(other Event) float64 {
	const rounding = 1e-9 // seconds, so that a ratio that is exact in decimal is reached
	intersection := min(e.End, other.End) - max(e.Start, other.Start)
	return max(0, intersection+rounding) / (max(e.End, other.End) - min(e.Start, other.Start) + rounding)
}

// A matcher finds a maximum bipartite matching between reference and estimated events.
// It searches for augmenting paths in phases, as in Pothen and Fan,
// "Computing the block triangular form of a sparse matrix", 1990.
type matcher struct {
	matchRule
	reference, estimate []interval

	candidates   [][2]int // by reference: the range of estimates that start near it
	matches      []int    // by estimate: its reference, or -1
	visitedPhase []int    // by estimate: the last phase that visited it
	phase        int
}

// countMatches counts two sorted lists, and a maximum matching between them.
func countMatches(reference, estimate []interval, rule matchRule) (Counts, error) {
	m := matcher{
		matchRule: rule, reference: reference, estimate: estimate,
		candidates:   make([][2]int, len(reference)),
		matches:      slices.Repeat([]int{-1}, len(estimate)),
		visitedPhase: make([]int, len(estimate)),
	}
	unmatched := make([]int, len(reference))
	var pairCount int64
	for i, r := range reference {
		distance := rule.maxStartDistance(r)
		from := sort.Search(len(estimate), func(e int) bool { return r.start-estimate[e].start <= distance })
		to := sort.Search(len(estimate), func(e int) bool { return estimate[e].start-r.start > distance })
		m.candidates[i] = [2]int{from, to}
		unmatched[i] = i
		pairCount += int64(to - from)
	}
	if pairCount > maxCandidatePairs {
		return Counts{}, fmt.Errorf("%d pairs of events start near each other, expected at most %d; "+
			"if they come from several recordings, add a file column to the lists", pairCount, maxCandidatePairs)
	}
	for m.phase = 1; ; m.phase++ {
		remaining := unmatched[:0]
		for _, r := range unmatched {
			if !m.augment(r) {
				remaining = append(remaining, r)
			}
		}
		if len(remaining) == len(unmatched) {
			return Counts{int64(len(reference)), int64(len(estimate)), int64(len(reference) - len(unmatched))}, nil
		}
		unmatched = remaining
	}
}

// augment matches reference r along an augmenting path, and reports whether it found one.
func (m *matcher) augment(r int) bool {
	from, to := m.candidates[r][0], m.candidates[r][1]
	for e := from; e < to; e++ {
		if m.matches[e] < 0 && m.accepts(m.reference[r], m.estimate[e]) {
			m.matches[e] = r
			return true
		}
	}
	for step := range to - from {
		e := from + step
		if m.phase%2 == 0 { // alternate the scan direction, so that neither end is starved
			e = to - 1 - step
		}
		if m.visitedPhase[e] != m.phase && m.accepts(m.reference[r], m.estimate[e]) {
			m.visitedPhase[e] = m.phase
			if m.augment(m.matches[e]) {
				m.matches[e] = r
				return true
			}
		}
	}
	return false
}
