package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/spf13/cobra"

	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/dataset"
	"github.com/earshot-audio/earshot/features"
	"github.com/earshot-audio/earshot/internal/atomicfile"
	"github.com/earshot-audio/earshot/internal/files"
	"github.com/earshot-audio/earshot/internal/table"
)

const formatNPY, formatNPZ = "npy", "npz"

type featuresCommand struct {
	*app
	settings                               features.Settings
	hop                                    float64
	modelPath, outputPath, plotPath        string
	isEmbedding, isSearchVector, isPerFile bool
	onlyDescribes                          bool
	shard                                  shard

	vectorSpace
	inputs              []input // of the shard
	hasLabels, hasFolds bool    // in any input
	hasRows             atomic.Bool
	ultrasoundWarning   sync.Once
}

func newFeaturesCommand(a *app) *cobra.Command {
	c := &featuresCommand{app: a}
	cmd := &cobra.Command{
		Use:   "features PATH...",
		Short: "Export vectors to compare, interpret and plot",
		Long: `Export a vector for each window of some recordings. A PATH is a recording, a directory,
FILE@START-END, a manifest or an event list. Labels, groups and folds are carried through.
A file's values depend on that file and the flags alone.

The format follows the extension of -o. An .npz holds everything: values, names, axes,
files, times, labels and settings. JSON has an array for each family, and CSV a column for
each value. An .npy holds the values, and standard output lists its rows. --describe says
what each column means.

Presets: default is what train uses; mcdermott is McDermott and Simoncelli's toolbox,
on the whole recording; paper is the texture paper's, in 7 s windows.

With a model from 'train --sketch M', each window gives only its M numbers, as JSON
unless another format is asked for. classify takes them in place of the audio.`,
		Example: `  earshot features sounds/ -o sounds.npz
  earshot features night.wav --window 2 --hop 0.5 -o night.csv
  earshot features clips.csv --embedding -m sounds.earshot --per-file -o clips.npz
  earshot features --describe --families mod_power --format csv
  earshot features rain.wav fire.wav --plot both.html`,
		Args: func(cmd *cobra.Command, args []string) error {
			if c.onlyDescribes {
				return cobra.NoArgs(cmd, args)
			}
			return cobra.MinimumNArgs(1)(cmd, args)
		},
		RunE: c.run,
	}
	a.addFormatFlag(cmd, formatNPY, formatNPZ)
	addFeatureFlags(cmd, &c.settings)
	addSecondsFlag(cmd, &c.hop, "hop", "start a window at every multiple of this time (default the preset's)")
	addModelFlag(cmd, &c.modelPath, "measure as this `MODEL` does")
	a.addWhereFlag(cmd)
	addShardFlag(cmd, &c.shard)
	a.addOverwriteFlag(cmd, "output", "plot")
	flags := cmd.Flags()
	flags.Lookup("rate").Usage = "analyse at this sample rate (default the preset's: 16k, 20k or 44.1k)"
	flags.Lookup("window").Usage = "the length of a window (default the preset's)"
	flags.BoolVar(&c.isEmbedding, "embedding", false,
		"export the vectors that the model compares (default the built-in one)")
	flags.BoolVar(&c.isSearchVector, "search-vectors", false, "export the vectors that search compares")
	flags.BoolVar(&c.isPerFile, "per-file", false, "average the windows of each file or segment, weighted by amplitude")
	flags.BoolVar(&c.onlyDescribes, "describe", false,
		"give the axes, units and scaling of the columns, and read no audio")
	flags.StringVarP(&c.outputPath, "output", "o", "", "write to this `FILE`: .npz, .npy, .csv or .json")
	flags.StringVar(&c.plotPath, "plot", "",
		"draw the first window of one or two recordings or segments in this `FILE`, .html or .svg")
	return cmd
}

func (c *featuresCommand) run(cmd *cobra.Command, args []string) error {
	if err := c.selectVectorSpace(cmd); err != nil {
		return err
	}
	if err := c.selectFormat(cmd); err != nil {
		return err
	}
	if c.onlyDescribes {
		return c.printDescription(cmd)
	}
	if err := c.listInputs(cmd, args); err != nil {
		return err
	}
	switch {
	case c.plotPath != "":
		return c.plotTextures(cmd)
	case c.outputPath != "":
		return c.saveRows(cmd.Context())
	}
	return c.writeRows(cmd.Context(), c.stdout)
}

var formatsByExtension = map[string]string{
	".csv": formatCSV, ".json": formatJSON, ".jsonl": formatJSON, ".npy": formatNPY, ".npz": formatNPZ,
}

func (c *featuresCommand) selectFormat(cmd *cobra.Command) error {
	implied := formatsByExtension[strings.ToLower(filepath.Ext(c.outputPath))]
	switch {
	case cmd.Flags().Changed("format"):
	case implied != "":
		c.format = implied
	case c.sketchModel != nil:
		c.format = formatJSON // a table would show only the sketch's mean
	}
	if (c.format == formatNPY || c.format == formatNPZ) && c.outputPath == "" {
		return Usagef("--format %s needs -o FILE", c.format)
	}
	return nil
}

// listInputs labels a directory's recordings by their subdirectories, and groups them as a dataset does.
func (c *featuresCommand) listInputs(cmd *cobra.Command, args []string) error {
	for _, arg := range args {
		inputs := c.expandInputs(cmd.Context(), []string{arg}, dataset.Item{})
		if isDirectory(arg) {
			if err := labelBySubdirectory(cmd.Context(), arg, inputs); err != nil {
				return err
			}
		}
		c.inputs = append(c.inputs, inputs...)
	}
	for i, in := range c.inputs {
		c.inputs[i].Group = cmp.Or(in.Group, in.Path)
		c.hasLabels = c.hasLabels || in.isListed || in.Label != ""
		c.hasFolds = c.hasFolds || in.Fold != ""
	}
	err := c.validateListFlags(cmd, c.inputs)
	c.inputs = slices.DeleteFunc(c.inputs, func(in input) bool { return !c.shard.contains(in.Path) })
	return err
}

func labelBySubdirectory(ctx context.Context, directory string, inputs []input) error {
	items := make([]dataset.Item, len(inputs))
	for i, in := range inputs {
		items[i] = in.Item
	}
	d, err := dataset.New(ctx, items)
	if err != nil {
		return err
	}
	for i, item := range d.Items {
		inputs[i].Group = item.Group
		relativePath, _ := filepath.Rel(directory, item.Path) // it was found there
		if subdirectory, _, found := strings.Cut(relativePath, string(filepath.Separator)); found {
			inputs[i].Label = table.Normalize(subdirectory)
		}
	}
	return nil
}

// saveRows also saves the description beside a format that has no room for it.
func (c *featuresCommand) saveRows(ctx context.Context) error {
	isOutput := func(in input) bool { return files.IsSame(in.Path, c.outputPath) }
	if audio.HasExtension(c.outputPath) || hasContent(c.outputPath) && slices.ContainsFunc(c.inputs, isOutput) {
		return Usagef("-o %s names a recording", c.outputPath)
	}
	descriptionPath := c.outputPath + ".json"
	hasSidecar := (c.format == formatCSV || c.format == formatNPY) && c.outputPath != stdioPath &&
		(files.IsMissing(c.outputPath) || supportsSidecar(c.outputPath))
	err := cmp.Or(c.validateOutput(c.outputPath, buildExportPattern()), c.validateResult(c.outputPath, false))
	if err == nil && hasSidecar {
		err = c.validateOutput(descriptionPath, descriptionPattern)
	}
	if err != nil {
		return err
	}
	err = atomicfile.Write(c.outputPath, func(w io.Writer) error {
		if err := c.writeRows(ctx, w); err != nil || !c.hasFailed.Load() || c.hasRows.Load() {
			return err
		}
		return errors.New("no recording could be measured")
	})
	if err != nil || !hasSidecar {
		return err
	}
	return atomicfile.Write(descriptionPath, func(w io.Writer) error { return json.NewEncoder(w).Encode(c.describe()) })
}

// supportsSidecar is false for a device, and for a link such as /dev/stdout.
func supportsSidecar(path string) bool {
	return files.IsRegular(path) && !strings.HasPrefix(files.Absolute(path), "/dev/")
}
