// Search measures how often a search by example finds sounds of the example's class.
//
//	go run ./bench/search clips DATASET [SUBSET...]
//	go run ./bench/search events RECORDING
//	go run ./bench/search calls QUERY_DIRECTORY ARCHIVE_DIRECTORY
//
// All of a dataset is searched. Each subset of the queries, such as 'esc10=false fold=5',
// is also reported separately. A recording's labels are read from its sidecar file.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/earshot-audio/earshot/dataset"
	"github.com/earshot-audio/earshot/events"
	"github.com/earshot-audio/earshot/index"
	"github.com/earshot-audio/earshot/internal/files"
	"github.com/earshot-audio/earshot/internal/parallel"
)

func main() {
	if err := run(context.Background(), os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, args []string) error {
	directory, err := os.MkdirTemp("", "search")
	if err != nil {
		return err
	}
	defer os.RemoveAll(directory)
	ix, err := index.Create(ctx, filepath.Join(directory, "index"), index.Settings{})
	if err != nil {
		return err
	}
	defer ix.Close()
	switch {
	case len(args) >= 2 && args[0] == "clips":
		return searchClips(ctx, ix, files.Absolute(args[1]), args[2:])
	case len(args) == 2 && args[0] == "events":
		return searchEvents(ctx, ix, args[1])
	case len(args) == 3 && args[0] == "calls":
		return searchCalls(ctx, ix, args[1], args[2])
	}
	return errors.New("usage: search clips DATASET [SUBSET...] | events RECORDING | calls QUERIES ARCHIVE")
}

func buildIndex(ctx context.Context, ix *index.Index, paths ...string) error {
	if _, err := ix.Update(ctx, paths, index.UpdateOptions{}); err != nil {
		return err
	}
	d, err := ix.Describe(ctx)
	fmt.Printf("%d recordings, %.0f s, %d windows, %d bytes of file per window\n",
		d.Files, d.Seconds, d.Windows, d.Bytes/max(1, d.Windows))
	return err
}

func precisionAt(k int, hits []index.Hit, isRelevant func(index.Hit) bool) float64 {
	relevantCount := 0
	for _, hit := range hits[:min(k, len(hits))] {
		if isRelevant(hit) {
			relevantCount++
		}
	}
	return float64(relevantCount) / float64(k)
}

// searchClips takes each clip as the query. The clips of an example's source are
// excluded before ranking, so they cannot contribute even as neighbours.
func searchClips(ctx context.Context, ix *index.Index, path string, subsets []string) error {
	d, err := dataset.Open(ctx, path)
	if err != nil {
		return err
	}
	a, err := newArchive(ctx, ix, d.Items)
	if err != nil {
		return err
	}
	err = a.forEachClip(ctx, func(c *clip) (err error) {
		c.precisions, err = a.measurePrecisions(ctx, c)
		return err
	})
	if err != nil {
		return err
	}
	fmt.Printf("%-24s %7s %7s | after two hits are labelled: as it was, with --like, and --not\n",
		"precision at 5", "queries", "first")
	for _, subset := range append([]string{""}, subsets...) {
		d, err := openSubset(ctx, path, subset)
		if err != nil {
			return err
		}
		var percents [4]float64
		for _, item := range d.Items {
			floats.AddScaled(percents[:], 100/float64(len(d.Items)), a.clips[item.Path].precisions[:])
		}
		fmt.Printf("%-24s %7d %7.1f | %.1f\n", cmp.Or(subset, "all"), len(d.Items), percents[0], percents[1:])
	}
	return nil
}

func openSubset(ctx context.Context, path, subset string) (*dataset.Dataset, error) {
	var conditions []dataset.Condition
	for text := range strings.FieldsSeq(subset) {
		condition, err := dataset.ParseCondition(text)
		if err != nil {
			return nil, err
		}
		conditions = append(conditions, condition)
	}
	return dataset.Open(ctx, path, conditions...)
}

// An archive is an indexed dataset.
type archive struct {
	*index.Index
	clips  map[string]*clip        // by absolute path
	groups map[string][]index.Span // the clips of each source recording
}

type clip struct {
	dataset.Item
	example    index.Example
	precisions [4]float64
}

func newArchive(ctx context.Context, ix *index.Index, items []dataset.Item) (*archive, error) {
	a := &archive{ix, map[string]*clip{}, map[string][]index.Span{}}
	paths := make([]string, len(items))
	for i, item := range items {
		paths[i] = item.Path
		a.clips[item.Path] = &clip{Item: item}
		a.groups[item.Group] = append(a.groups[item.Group], index.Span{File: item.Path})
	}
	if err := buildIndex(ctx, ix, paths...); err != nil {
		return nil, err
	}
	return a, a.forEachClip(ctx, func(c *clip) (err error) {
		c.example, err = ix.Example(ctx, index.Span{File: c.Path})
		return err
	})
}

// forEachClip runs work concurrently, once per clip.
func (a *archive) forEachClip(ctx context.Context, work func(*clip) error) error {
	clips := slices.Collect(maps.Values(a.clips))
	return parallel.Try(ctx, len(clips), func(i int) error { return work(clips[i]) })
}

// measurePrecisions returns the precision at 5 of a clip's search, and of three more that simulate
// relevance feedback. Those exclude the first relevant and the first irrelevant hit, and add
// neither, the relevant one, or both as examples.
func (a *archive) measurePrecisions(ctx context.Context, c *clip) (precisions [4]float64, err error) {
	q := index.Query{Like: []index.Example{c.example}, Exclude: slices.Clone(a.groups[c.Group]), Top: 20}
	isRelevant := func(h index.Hit) bool { return a.clips[h.File].Label == c.Label }
	hits, err := a.Search(ctx, q)
	precisions[0] = precisionAt(5, hits, isRelevant)
	excludeFirst := func(relevant bool) []index.Example {
		i := slices.IndexFunc(hits, func(h index.Hit) bool { return isRelevant(h) == relevant })
		if i < 0 {
			return nil
		}
		first := a.clips[hits[i].File]
		q.Exclude = append(q.Exclude, a.groups[first.Group]...)
		return []index.Example{first.example}
	}
	like := slices.Concat(q.Like, excludeFirst(true))
	unlike := excludeFirst(false)
	for i, feedback := range []index.Query{{Like: q.Like}, {Like: like}, {Like: like, Unlike: unlike}} {
		if err == nil {
			q.Like, q.Unlike = feedback.Like, feedback.Unlike
			hits, err = a.Search(ctx, q)
			precisions[1+i] = precisionAt(5, hits, isRelevant)
		}
	}
	return precisions, err
}

// searchEvents takes each labelled event as the query. A hit is relevant if it overlaps
// an event of the query's class that no better hit has matched. The second column
// excludes the five seconds on either side, which may come from the same source.
func searchEvents(ctx context.Context, ix *index.Index, path string) error {
	const top = 10
	labelled, err := events.ReadFile(strings.TrimSuffix(path, filepath.Ext(path)) + ".txt")
	if err != nil {
		return err
	}
	if err := buildIndex(ctx, ix, path); err != nil {
		return err
	}
	table := map[string][4][]float64{} // by label: the precisions and their upper bounds, for each margin
	for _, query := range labelled {
		example, err := ix.Example(ctx, index.Span{File: path, Start: query.Start, End: query.End})
		if err != nil {
			return err
		}
		for i, margin := range []float64{0, 5} {
			excluded := index.Span{File: path, Start: query.Start - margin, End: query.End + margin}
			q := index.Query{
				Like: []index.Example{example}, Exclude: []index.Span{excluded}, Top: top,
				LocatesCalls: true,
			}
			hits, err := ix.Search(ctx, q)
			if err != nil {
				return err
			}
			unmatched := slices.DeleteFunc(slices.Clone(labelled), func(e events.Event) bool {
				return e.Label != query.Label || overlaps(e, excluded)
			})
			upperBound := float64(min(top, len(unmatched))) / top
			precision := precisionAt(top, hits, func(h index.Hit) bool {
				j := slices.IndexFunc(unmatched, func(e events.Event) bool { return overlaps(e, h.Span) })
				if j >= 0 {
					unmatched = slices.Delete(unmatched, j, j+1)
				}
				return j >= 0
			})
			for _, label := range []string{query.Label, "all"} {
				row := table[label]
				row[2*i] = append(row[2*i], precision)
				row[2*i+1] = append(row[2*i+1], upperBound)
				table[label] = row
			}
		}
	}
	fmt.Printf("%-18s %7s  %-22s %s\n", "precision at 10", "queries", "anywhere", "over 5 s away")
	for _, label := range slices.Sorted(maps.Keys(table)) {
		percent := func(column int) float64 { return 100 * stat.Mean(table[label][column], nil) }
		fmt.Printf("%-18s %7d  %4.1f%% of %3.0f%% possible %4.1f%% of %3.0f%% possible\n",
			label, len(table[label][0]), percent(0), percent(1), percent(2), percent(3))
	}
	return nil
}

func overlaps(e events.Event, s index.Span) bool { return e.Start < s.End && s.Start < e.End }
