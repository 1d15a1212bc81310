package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"gonum.org/v1/gonum/stat"

	"github.com/earshot-audio/earshot/dataset"
	"github.com/earshot-audio/earshot/events"
	"github.com/earshot-audio/earshot/index"
	"github.com/earshot-audio/earshot/internal/files"
	"github.com/earshot-audio/earshot/internal/sampling"
)

// searchCalls takes some labelled calls of each class as queries, singly and together. A hit is
// relevant if it matches a call of that class as call F1 requires, and no better hit has.
func searchCalls(ctx context.Context, ix *index.Index, queryPath, archivePath string) error {
	const top, queriesPerClass = 10, 5
	queries, err := readCalls(ctx, queryPath)
	if err != nil {
		return err
	}
	labelled, err := readCalls(ctx, archivePath)
	if err != nil {
		return err
	}
	if err := buildIndex(ctx, ix, archivePath); err != nil {
		return err
	}
	var single, combined []float64
	for _, label := range queries.Classes() {
		isOther := func(item dataset.Item) bool { return item.Label != label }
		measure := func(precisions *[]float64, like ...index.Example) {
			hits, searchErr := ix.Search(ctx, index.Query{Like: like, Top: top, LocatesCalls: true})
			err = cmp.Or(err, searchErr)
			unmatched := slices.DeleteFunc(slices.Clone(labelled.Items), isOther)
			*precisions = append(*precisions,
				precisionAt(top, hits, func(h index.Hit) bool { return claimCall(&unmatched, h) }))
		}
		var examples []index.Example
		for _, item := range sampling.Evenly(slices.DeleteFunc(slices.Clone(queries.Items), isOther), queriesPerClass) {
			example, err := ix.Example(ctx, index.Span{File: item.Path, Start: item.Start, End: item.End})
			if err != nil {
				return err
			}
			examples = append(examples, example)
			measure(&single, example)
		}
		measure(&combined, examples...)
	}
	fmt.Printf("precision at %d: %.1f%% from one call, %.1f%% from %d\n",
		top, 100*stat.Mean(single, nil), 100*stat.Mean(combined, nil), queriesPerClass)
	return err
}

func readCalls(ctx context.Context, path string) (*dataset.Dataset, error) {
	d, err := dataset.OpenEvents(ctx, files.Absolute(path))
	if err == nil {
		d.Items = slices.DeleteFunc(d.Items, func(item dataset.Item) bool { return item.Label == dataset.Background })
	}
	return d, err
}

// claimCall removes the call that a hit matches, and reports whether there is one.
func claimCall(unmatched *[]dataset.Item, h index.Hit) bool {
	i := slices.IndexFunc(*unmatched, func(item dataset.Item) bool {
		overlap := events.Event{Start: item.Start, End: item.End}.Overlap(events.Event{Start: h.Start, End: h.End})
		return item.Path == h.File && overlap >= events.DefaultSettings().MinOverlap
	})
	if i >= 0 {
		*unmatched = slices.Delete(*unmatched, i, i+1)
	}
	return i >= 0
}
