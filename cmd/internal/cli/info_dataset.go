package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/earshot-audio/earshot/dataset"
	"github.com/earshot-audio/earshot/internal/seed"
)

type datasetRecord struct {
	File string `json:"file"`
	dataset.Summary
	Labels      []string `json:"classes"`
	FoldCount   int      `json:"folds"`
	Unvalidated []string `json:"unvalidated"`
}

func (c *infoCommand) describeDataset(ctx context.Context, path string) error {
	if err := c.flushRecordings(); err != nil {
		return err
	}
	d, err := c.openDataset(ctx, path, true)
	if err != nil {
		return err
	}
	summary, err := d.Inspect(ctx, c.startProgress("reading"))
	c.endProgress()
	if err != nil {
		return err
	}
	split := d.Split(defaultFoldCount, seed.Default)
	c.reportWarnings(path, split.Warnings)
	for _, problem := range summary.Problems {
		if problem.Kind == dataset.Unreadable {
			c.reportError(errors.New(problem.Detail))
		} else if c.format == formatCSV { // CSV has rows only for the classes
			c.warnf("%s: %s: %s", problem.File, problem.Kind, problem.Detail)
		}
	}
	classPrinter := newPrinter(c.app, classTotalsCells)
	if c.format == formatCSV {
		return classPrinter.printAll(summary.Classes...)
	}
	record := datasetRecord{path, summary, d.Classes(), split.Count, append([]string{}, split.Unvalidated...)}
	err = c.printProperties(record, []property{
		{"dataset", path},
		{"classes", strconv.Itoa(len(summary.Classes))},
		{"items", fmt.Sprintf("%d, from %d recordings", summary.Items, summary.Recordings)},
		{"duration", toDuration(summary.Seconds).Round(100 * time.Millisecond).String()},
		{"rates", formatRateCounts(summary.Rates)},
		{"validation", split.Method},
		{"problems", formatProblemCounts(summary.Problems)},
	})
	if c.format == formatJSON {
		return err
	}
	fmt.Fprintln(c.stdout)
	return errors.Join(err, classPrinter.printAll(summary.Classes...), c.printProblems(summary.Problems))
}

func classTotalsCells(c dataset.ClassTotals) []cell {
	var rates []string
	for _, rate := range slices.Sorted(maps.Keys(c.Rates)) {
		rates = append(rates, strconv.Itoa(rate))
	}
	return []cell{
		textCell("label", c.Label), numberCell("items", c.Items, 0), numberCell("recordings", c.Recordings, 0),
		numberCell("seconds", c.Seconds, 1), numberCell("shortest", c.Shortest, 2), numberCell("longest", c.Longest, 2),
		textCell("rates", strings.Join(rates, ", ")),
	}
}

// printProblems lists the first problems of each kind, except unreadable files, which are reported as errors.
func (a *app) printProblems(problems []dataset.Problem) error {
	const maxRowsPerKind = 10
	var rows []dataset.Problem
	counts := map[dataset.Kind]int{}
	for _, p := range problems {
		counts[p.Kind]++
		switch {
		case p.Kind == dataset.Unreadable:
		case counts[p.Kind] <= maxRowsPerKind:
			rows = append(rows, p)
		case counts[p.Kind] == maxRowsPerKind+1:
			rows = append(rows, dataset.Problem{Kind: p.Kind, File: "...", Detail: "--format json lists them all"})
		}
	}
	if len(rows) == 0 {
		return nil
	}
	fmt.Fprintln(a.stdout)
	return newPrinter(a, func(p dataset.Problem) []cell {
		return []cell{textCell("problem", string(p.Kind)), textCell("file", p.File), textCell("detail", p.Detail)}
	}).printAll(rows...)
}

// formatProblemCounts requires problems to be grouped by kind.
func formatProblemCounts(problems []dataset.Problem) string {
	var counts []string
	groupStart := 0
	for i, problem := range problems {
		if i+1 == len(problems) || problems[i+1].Kind != problem.Kind {
			counts = append(counts, fmt.Sprintf("%d %s", i+1-groupStart, problem.Kind))
			groupStart = i + 1
		}
	}
	return cmp.Or(strings.Join(counts, ", "), "none")
}

func formatRateCounts(countByRate map[int]int) string {
	var counts []string
	for _, rate := range slices.Sorted(maps.Keys(countByRate)) {
		counts = append(counts, fmt.Sprintf("%d at %d Hz", countByRate[rate], rate))
	}
	if len(counts) > 1 {
		return "mixed: " + strings.Join(counts, ", ")
	}
	return strings.Join(counts, ", ")
}
