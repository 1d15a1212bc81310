package cli

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/earshot-audio/earshot/dataset"
)

// An input is a recording or a part of one, with its label if it has one.
type input struct {
	dataset.Item
	name     string // as on the command line
	isListed bool   // in a manifest or an event list
}

// expandInputs expands arguments, each a recording, a directory, FILE@FROM-TO, a manifest or an
// event list. The first two take the times of defaults. It reports and skips what it cannot read.
func (a *app) expandInputs(ctx context.Context, args []string, defaults dataset.Item) (inputs []input) {
	for _, arg := range args {
		if isTable(arg, readHeader(arg)) {
			inputs = append(inputs, a.readListedInputs(ctx, arg)...)
			continue
		}
		item, hasTimes := parseSegment(arg)
		if !hasTimes {
			item = defaults
			item.Path = arg
		}
		timeSuffix := arg[len(item.Path):]
		for item.Path = range a.findRecordings(shard{}, item.Path) {
			inputs = append(inputs, input{Item: item, name: item.Path + timeSuffix})
		}
	}
	return inputs
}

func (a *app) readListedInputs(ctx context.Context, path string) (inputs []input) {
	d, err := a.datasets.OpenList(ctx, path)
	if err != nil {
		a.isIncomplete.Store(true)
		a.reportError(err)
		return nil
	}
	a.reportWarnings(path, d.Warnings)
	for _, item := range d.Items {
		inputs = append(inputs, input{Item: item, name: path, isListed: true})
	}
	return inputs
}

// validateListFlags rejects the flags that only a list takes, unless one was named.
func (a *app) validateListFlags(cmd *cobra.Command, inputs []input) error {
	if a.hasFailed.Load() || slices.ContainsFunc(inputs, func(in input) bool { return in.isListed }) {
		return nil
	}
	return rejectFlags(cmd, "no path is a manifest or an event list", "where", "column")
}

// parseSegment parses FILE@FROM-TO, unless a file has that name.
func parseSegment(arg string) (item dataset.Item, ok bool) {
	file, times, hasTimes := strings.CutLast(arg, "@")
	if _, err := os.Lstat(arg); err == nil || !hasTimes {
		return item, false
	}
	startText, endText, _ := strings.Cut(times, "-")
	var start, end seconds
	err := errors.Join(start.Set(startText), end.Set(endText))
	return dataset.Item{Path: file, Start: float64(start), End: float64(end)}, err == nil && end > 0
}
