package dataset

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"sync"

	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/internal/parallel"
	"github.com/earshot-audio/earshot/internal/silence"
)

// A Summary holds a dataset's summary statistics and problems.
type Summary struct {
	Totals
	Classes  []ClassTotals `json:"per_class"` // sorted
	Problems []Problem     `json:"problems"`  // by kind, then in item order
}

// Totals summarises a set of items. Unreadable ones count only in Items and Recordings.
type Totals struct {
	Items      int         `json:"items"`
	Recordings int         `json:"recordings"` // distinct groups
	Seconds    float64     `json:"seconds"`
	Shortest   float64     `json:"shortest"`
	Longest    float64     `json:"longest"`
	Rates      map[int]int `json:"rates"` // item counts by sample rate in Hz
}

// ClassTotals summarises one class.
type ClassTotals struct {
	Label string `json:"label"`
	Totals
}

// A Problem is a defect in one item.
type Problem struct {
	Kind   Kind   `json:"kind"`
	File   string `json:"file"`
	Detail string `json:"detail"` // for an unreadable item, the error, which names the file
}

// A Kind classifies a [Problem].
type Kind string

// The kinds of problem, in decreasing severity.
const (
	Unreadable Kind = "unreadable"
	Damaged    Kind = "damaged" // but decodable
	Silent     Kind = "silent"
	Duplicate  Kind = "duplicate"
	LowRate    Kind = "low rate" // below the dataset's most common sample rate
	Clipped    Kind = "clipped"
)

// Inspect decodes every item in parallel. It calls progress, if not nil, serially
// after each item. It fails only if ctx is done.
func (d *Dataset) Inspect(ctx context.Context, progress func(done, total int)) (Summary, error) {
	results := make([]inspection, 0, len(d.Items))
	work := func(item Item) inspection { return inspectItem(ctx, item) }
	err := parallel.Ordered(ctx, slices.Values(d.Items), work, func(result inspection) error {
		results = append(results, result)
		if progress != nil {
			progress(len(results), len(d.Items))
		}
		return nil
	})
	if err = cmp.Or(err, context.Cause(ctx)); err != nil {
		return Summary{}, err
	}

	s := Summary{Totals: computeTotals(results), Problems: append([]Problem{}, d.duplicates...)}
	byClass := map[string][]inspection{}
	modalRate := findModalRate(s.Rates)
	for _, r := range results {
		if r.rate != 0 && r.rate < modalRate {
			r.addProblem(LowRate, "%d Hz, below the most common rate of %d Hz", r.rate, modalRate)
		}
		byClass[r.Label] = append(byClass[r.Label], r)
		s.Problems = append(s.Problems, r.problems...)
	}
	for _, label := range d.Classes() {
		s.Classes = append(s.Classes, ClassTotals{label, computeTotals(byClass[label])})
	}
	rank := map[Kind]int{Unreadable: 0, Damaged: 1, Silent: 2, Duplicate: 3, LowRate: 4, Clipped: 5}
	slices.SortStableFunc(s.Problems, func(a, b Problem) int { return rank[a.Kind] - rank[b.Kind] })
	return s, nil
}

func computeTotals(results []inspection) Totals {
	t := Totals{Items: len(results), Rates: map[int]int{}}
	groups := map[string]bool{}
	for _, r := range results {
		groups[r.groupKey()] = true
		if r.rate != 0 {
			t.Rates[r.rate]++
			t.Seconds += r.seconds
			t.Shortest = min(cmp.Or(t.Shortest, r.seconds), r.seconds)
			t.Longest = max(t.Longest, r.seconds)
		}
	}
	t.Recordings = len(groups)
	return t
}

// findModalRate returns the rate with the largest count. A tie goes to the higher rate.
func findModalRate(counts map[int]int) (mode int) {
	for _, rate := range slices.Sorted(maps.Keys(counts)) {
		if counts[rate] >= counts[mode] {
			mode = rate
		}
	}
	return mode
}

// An inspection is the result of decoding an item.
type inspection struct {
	Item
	rate     int // 0 if the item is unreadable
	seconds  float64
	problems []Problem
}

func (r *inspection) addProblem(kind Kind, format string, args ...any) {
	r.problems = append(r.problems, Problem{kind, r.Path, fmt.Sprintf(format, args...)})
}

func inspectItem(ctx context.Context, item Item) inspection {
	const endToleranceSeconds = 0.05 // for rounded times and encoder padding
	const minClippedFraction = 0.001
	r := inspection{Item: item}
	m, stream, err := measureItem(ctx, item)
	if err != nil {
		r.addProblem(Unreadable, "%v", err)
		return r
	}
	r.rate = stream.Rate()
	r.seconds = float64(m.sampleCount) / float64(r.rate)
	for _, w := range stream.Warnings() {
		r.addProblem(Damaged, "%s", w.Message)
	}
	if end := item.Start + r.seconds; item.End > end+endToleranceSeconds {
		r.addProblem(Damaged, "ends at %.2f s, before the manifest's end of %v s", end, item.End)
	}
	if silence.IsRange(m.minimum, m.maximum) {
		r.addProblem(Silent, "%.2f s from %v s", r.seconds, item.Start)
	} else if fraction := float64(m.clippedCount) / float64(m.sampleCount); fraction >= minClippedFraction {
		r.addProblem(Clipped, "%.1f%% of its samples", 100*fraction)
	}
	return r
}

type sampleBlock [1 << 14]float32

var blockPool = sync.Pool{New: func() any { return new(sampleBlock) }}

// measureItem meters an item mixed to mono, as training decodes it. The returned stream is closed.
func measureItem(ctx context.Context, item Item) (levelMeter, *audio.Stream, error) {
	m := levelMeter{minimum: math.MaxFloat32, maximum: -math.MaxFloat32}
	stream, err := audio.Open(ctx, item.Path, audio.Options{Start: item.Start, End: item.End})
	if err != nil {
		return m, nil, err
	}
	defer stream.Close()
	block := blockPool.Get().(*sampleBlock)
	defer blockPool.Put(block)
	for {
		n, err := stream.Read(block[:])
		if errors.Is(err, io.EOF) {
			return m, stream, nil
		} else if err != nil {
			return m, nil, err
		}
		m.addBlock(block[:n])
	}
}

// A levelMeter tracks a signal's range and counts its clipped samples. A sample is clipped
// if it is near full scale and equals the previous two, which a merely loud signal does not do.
type levelMeter struct {
	sampleCount, clippedCount int64
	minimum, maximum          float32
	previous                  [2]float32 // the latest first
}

func (m *levelMeter) addBlock(block []float32) {
	const nearFullScale = 0.99 // 8-bit audio reaches only 127/128
	low, high := f32.Min(block), f32.Max(block)
	m.minimum, m.maximum = min(m.minimum, low), max(m.maximum, high)
	m.sampleCount += int64(len(block))
	if max(high, -low) < nearFullScale {
		clear(m.previous[:])
		return
	}
	for _, x := range block {
		if x == m.previous[0] && m.previous[0] == m.previous[1] && max(x, -x) >= nearFullScale {
			m.clippedCount++
		}
		m.previous = [2]float32{x, m.previous[0]}
	}
}
