package cli

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/earshot-audio/earshot"
	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/builtin"
	"github.com/earshot-audio/earshot/dataset"
	"github.com/earshot-audio/earshot/internal/batch"
	"github.com/earshot-audio/earshot/internal/files"
)

// These arguments are accepted in place of a path.
const (
	stdioPath           = "-"
	builtinName         = "builtin" // the command's default built-in model
	builtinDetectorName = "builtin-detector"
)

// A shard is one part of a partition of the input files. The zero shard contains all of them.
type shard struct{ index, count uint64 }

func addShardFlag(cmd *cobra.Command, s *shard) {
	const usage = "take only part `I/N` of the files, counting from 0; give every part the same paths"
	cmd.Flags().Func("shard", usage, func(text string) error {
		indexText, countText, _ := strings.Cut(text, "/")
		index, indexErr := strconv.ParseUint(indexText, 10, 64)
		count, countErr := strconv.ParseUint(countText, 10, 64)
		if indexErr != nil || countErr != nil || index >= count {
			return errors.New("give I/N with I from 0 to N-1, such as 0/4")
		}
		*s = shard{index, count}
		return nil
	})
}

// contains depends on path alone, so adding or removing a file between runs reassigns no other.
func (s shard) contains(path string) bool {
	if s.count == 0 {
		return true
	}
	sum := sha256.Sum256([]byte(filepath.ToSlash(filepath.Clean(path))))
	return binary.BigEndian.Uint64(sum[:])%s.count == s.index
}

// findRecordings yields the recordings at paths that s contains. It reports unreadable paths and empty directories.
func (a *app) findRecordings(s shard, paths ...string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, path := range paths {
			isEmpty := true
			for file, err := range audio.Find(path) {
				isEmpty = false
				if err != nil {
					a.reportError(err)
					if file == path {
						a.isIncomplete.Store(true)
					}
				} else if s.contains(file) && !yield(file) {
					return
				}
			}
			if isEmpty {
				a.isIncomplete.Store(true)
				a.reportError(fmt.Errorf("%s: no recordings in this directory", path))
			}
		}
	}
}

// processRecordings runs a [batch.Job] that reports each error from work and continues.
func processRecordings[T any](ctx context.Context, a *app, paths iter.Seq[string],
	work func(ctx context.Context, path string, emit func(...T) error) error, consume func(...T) error,
) error {
	return processInputs(ctx, a, paths, func(path string) string { return path }, work, consume)
}

// processInputs is processRecordings for inputs that have a path.
func processInputs[In, Out any](ctx context.Context, a *app, inputs iter.Seq[In], getPath func(In) string,
	work func(ctx context.Context, in In, emit func(...Out) error) error, consume func(...Out) error,
) error {
	return batch.Job[In, Out]{
		Work:    func(in In, emit func(...Out) error) error { return work(ctx, in, emit) },
		IsLarge: func(in In) bool { return batch.IsLargeFile(getPath(in)) },
		Consume: consume,
		Fail: func(err error) error {
			a.reportError(err)
			return nil
		},
	}.Run(ctx, inputs)
}

func (a *app) addColumnFlag(cmd *cobra.Command) {
	const usage = "a table's column for a role, as `ROLE=NAME`: file, label, start, end, duration, group, fold, " +
		"probability, low or high; may be repeated"
	cmd.Flags().Func("column", usage, a.datasets.Columns.Set)
}

// addWhereFlag adds --where and --column to a command that calls openDataset.
func (a *app) addWhereFlag(cmd *cobra.Command) {
	const usage = "keep only rows with `COLUMN=VALUE`, as in esc10=true, fold=1,2 or label!=dog; may be repeated"
	cmd.Flags().Func("where", usage, func(text string) error {
		condition, err := dataset.ParseCondition(text)
		a.datasets.Where = append(a.datasets.Where, condition)
		return err
	})
	a.addColumnFlag(cmd)
}

// openDataset opens a dataset, filtered by --where, and prints its warnings.
func (a *app) openDataset(ctx context.Context, path string, forDetector bool) (*dataset.Dataset, error) {
	open := a.datasets.Open
	if forDetector {
		open = a.datasets.OpenEvents
	}
	d, err := open(ctx, path)
	if err == nil {
		a.reportWarnings(path, d.Warnings)
	}
	return d, err
}

func addModelFlag(cmd *cobra.Command, path *string, usage string) {
	cmd.Flags().FuncP("model", "m", usage, func(text string) error {
		if text == "" { // a script's unset variable must not select the built-in model
			return errors.New("give a model's path, or " + builtinName)
		}
		*path = text
		return nil
	})
}

// loadModel loads the model that a value of -m names. An empty path means [builtinName].
func loadModel(path string, loadBuiltin func() (*earshot.Model, error)) (*earshot.Model, error) {
	if path == builtinDetectorName {
		loadBuiltin = builtin.Detector
	} else if path != "" && path != builtinName {
		return earshot.Load(path)
	}
	model, err := loadBuiltin()
	if errors.Is(err, builtin.ErrNotIncluded) {
		return nil, Usagef("%w; name one of your own with -m", err)
	}
	return model, err
}

// addChannelFlag adds --channel for a trained model. Call apply after it is parsed.
func addChannelFlag(cmd *cobra.Command) (apply func(*earshot.Model, error) (*earshot.Model, error)) {
	channel := cmd.Flags().Int("channel", 0,
		"analyse only channel `N`, counting from 1, or 0 for all (default the model's)")
	return func(model *earshot.Model, err error) (*earshot.Model, error) {
		if err != nil || !cmd.Flags().Changed("channel") {
			return model, err
		}
		if model, err = model.WithChannel(*channel); err != nil {
			return nil, usageError{err}
		}
		return model, nil
	}
}

// openInput opens a file or standard input.
func (a *app) openInput(path string) (io.ReadCloser, error) {
	if path == stdioPath {
		return io.NopCloser(a.stdin), nil
	}
	return os.Open(path)
}

func isDirectory(path string) bool { return path != stdioPath && files.IsDirectory(path) }
