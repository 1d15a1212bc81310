package index

import (
	"cmp"
	"context"
	"math"
	"os"
	"slices"

	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/index/internal/transform"
	"github.com/earshot-audio/earshot/internal/parallel"
)

// An index has no window for each of many calls in a row. So the windows that a search finds
// are read again, and the calls in them are located by the examples' spectrograms.

// searchCalls is [Index.Search] for examples that are calls.
func (ix *Index) searchCalls(ctx context.Context, q Query) ([]Hit, error) {
	windows, err := ix.findCallWindows(ctx, q)
	if err != nil {
		return nil, err
	}
	t, regions := newTemplates(listCalls(q.Like), listCalls(q.Unlike)), ix.groupWindows(windows)
	found := make([][]Hit, len(regions))
	err = parallel.Try(ctx, len(regions), func(i int) error {
		found[i] = ix.searchRegion(ctx, t, regions[i])
		return nil
	})
	calls := slices.Concat(found...)
	slices.SortFunc(calls, compareHits)
	unlocated := slices.DeleteFunc(slices.Clone(calls), func(h Hit) bool { return !h.Unlocated })
	calls = slices.DeleteFunc(calls, func(h Hit) bool { return h.Unlocated })
	hits, occupied, findSpans := []Hit{}, map[string][]Span{}, q.newSpanFinder()
	for _, c := range slices.Concat(calls, unlocated) {
		if _, isKnown := occupied[c.File]; !isKnown {
			occupied[c.File] = findSpans(c.File)
		}
		if len(hits) < q.Top && !slices.ContainsFunc(occupied[c.File], c.trimEnds().overlaps) {
			c.Score = roundScore(c.Score)
			hits, occupied[c.File] = append(hits, c), append(occupied[c.File], c.Span)
		}
	}
	return hits, err
}

// trimEnds removes the parts of a call that may overlap its neighbours.
func (s Span) trimEnds() Span {
	margin := (s.End - s.Start) / 5
	return Span{s.File, s.Start + margin, s.End - margin}
}

// newSpanFinder returns a function that lists the query's spans in a file, under any path that links to it.
func (q Query) newSpanFinder() func(path string) []Span {
	spans, infoByPath := q.listSpans(), map[string]os.FileInfo{}
	for _, s := range spans {
		if _, isKnown := infoByPath[s.File]; !isKnown {
			infoByPath[s.File], _ = os.Stat(s.File) // nil is the same as no file
		}
	}
	return func(path string) []Span {
		info, _ := os.Stat(path)
		return slices.DeleteFunc(slices.Clone(spans),
			func(s Span) bool { return !os.SameFile(info, infoByPath[s.File]) })
	}
}

// findCallWindows returns the best windows. They include those of the examples, which may hold more calls.
func (ix *Index) findCallWindows(ctx context.Context, q Query) (windows []Hit, err error) {
	const minWindows, contextWeight = 64, 0.8 // a window is more like a call's surroundings than like the call
	windowQuery := Query{Top: q.Top}
	for _, e := range q.Like {
		if e.call != nil {
			e.vector.interpolate(&e.call.context, contextWeight)
			e.vector.normalize()
		}
		windowQuery.Like = append(windowQuery.Like, Example{vector: e.vector})
	}
	for _, e := range q.Unlike {
		if e.call == nil { // a call may share a window with the examples, so only its template counts
			windowQuery.Unlike = append(windowQuery.Unlike, Example{vector: e.vector})
		}
	}
	results, err := ix.rankWindows(ctx, windowQuery)
	for _, r := range results[:min(len(results), minWindows+q.Top)] {
		windows = append(windows, r.Hit)
	}
	return windows, err
}

// A region is some nearby windows of a recording, whose audio is read once.
type region struct {
	Hit
	windows []Hit
}

func (ix *Index) groupWindows(windows []Hit) (regions []region) {
	const maxSamples = 4 * transform.WindowSamples
	rate := float64(ix.settings.Rate)
	slices.SortFunc(windows, func(a, b Hit) int {
		return cmp.Or(cmp.Compare(a.File, b.File),
			cmp.Compare(a.Start, b.Start))
	})
	for _, w := range windows {
		isNear := func(r region) bool {
			return r.File == w.File && r.Offline == w.Offline &&
				w.Start <= r.End+floorSamples/rate && w.Start <= r.Start+maxSamples/rate
		}
		if len(regions) == 0 || !isNear(regions[len(regions)-1]) {
			regions = append(regions, region{Hit: w})
		}
		last := &regions[len(regions)-1]
		last.End, last.windows = max(last.End, w.End), append(last.windows, w)
	}
	return regions
}

// searchRegion returns the calls in a region, or its windows if its audio is gone.
func (ix *Index) searchRegion(ctx context.Context, t *templates, r region) (hits []Hit) {
	options, rate := ix.AudioOptions(), float64(ix.settings.Rate)
	options.Start, options.End = max(0, r.Start-floorSamples/rate), r.End+floorSamples/rate
	samples, _, err := audio.Load(ctx, r.File, options)
	if cmp.Or(err, ix.ValidateHit(ctx, r.Hit)) != nil {
		for i := range r.windows {
			r.windows[i].Unlocated = true
		}
		return r.windows
	}
	toSeconds := func(sample int) float64 { return math.Round((options.Start+float64(sample)/rate)*1e5) / 1e5 }
	for _, m := range t.findMatches(samples) {
		span, windowScore := Span{r.File, toSeconds(m.start), toSeconds(m.end)}, 0.0
		for _, w := range r.windows {
			if w.overlaps(span) {
				windowScore = max(windowScore, w.Score)
			}
		}
		if windowScore > 0 {
			const windowWeight = 0.7 // the surroundings tell species apart better than one call does
			score := math.Pow(windowScore, windowWeight) * math.Pow(float64(m.correlation), 1-windowWeight)
			hits = append(hits, Hit{Span: span, Score: score})
		}
	}
	return hits
}
