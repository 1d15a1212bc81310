package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/earshot-audio/earshot"
	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/builtin"
	"github.com/earshot-audio/earshot/dataset"
	"github.com/earshot-audio/earshot/index"
	"github.com/earshot-audio/earshot/internal/parallel"
	"github.com/earshot-audio/earshot/warning"
)

type infoCommand struct {
	*app
	listFiles, verify        bool
	isCard, isDataset        bool // whatever a directory holds
	hasDataset, hasRecording bool // among the paths so far
	zone                     *time.Location
	recordingPrinter         *printer[recordingRecord] // nil until it has a row, so that no lone header is printed
}

func newInfoCommand(a *app) *cobra.Command {
	c := &infoCommand{app: a}
	cmd := &cobra.Command{
		Use:   "info PATH...",
		Short: "Describe recordings, a card, a dataset, a model or an index",
		Long: `Describe recordings, a card, a dataset, a model or an index, each recognised by its
content. The words builtin and builtin-detector name the built-in models.

A directory of unlabelled recordings with clock times is a card. Each of its sites
gets its dates, its hours of the day and the gaps in its schedule.

A CSV manifest, or another directory with recordings in subdirectories, is a dataset. So
is a directory of recordings with event lists beside them. All of it is decoded,
to show what is wrong before you train: mixed rates, classes that cannot be
validated, and unreadable, damaged, silent, duplicate and clipped files.`,
		Example: `  earshot info night.wav
  earshot info sounds/
  earshot info builtin
  earshot info esc50.csv --where esc10=true
  earshot info --files --verify card/ --format csv`,
		Args: cobra.MinimumNArgs(1),
		RunE: c.run,
	}
	a.addWhereFlag(cmd)
	addZoneFlag(cmd, &c.zone)
	cmd.Flags().BoolVar(&c.listFiles, "files", false, "describe each recording in a directory, even in a dataset")
	cmd.Flags().BoolVar(&c.verify, "verify", false, "decode each recording to its end, to find damage")
	cmd.Flags().BoolVar(&c.isCard, "card", false, "take each directory for a card")
	cmd.Flags().BoolVar(&c.isDataset, "dataset", false, "take each directory for a dataset")
	cmd.MarkFlagsMutuallyExclusive("files", "card", "dataset")
	return cmd
}

func (c *infoCommand) run(cmd *cobra.Command, paths []string) error {
	ctx := cmd.Context()
	for _, path := range paths {
		err := c.describePath(ctx, path)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		} else if err != nil {
			c.reportError(err)
		}
	}
	err := c.flushRecordings()
	if !c.hasDataset && !c.hasFailed.Load() {
		err = cmp.Or(err, rejectFlags(cmd, "no path is a dataset", "where", "column"))
	}
	if !c.hasDataset && !c.hasRecording && !c.hasFailed.Load() {
		err = cmp.Or(err, rejectFlags(cmd, "no path is a recording", "files", "verify", "time-zone"))
	}
	return err
}

func (c *infoCommand) describePath(ctx context.Context, path string) error {
	switch header := readHeader(path); {
	case path == builtinName || path == builtinDetectorName || strings.HasPrefix(header, earshot.ModelMagic):
		flushErr := c.flushRecordings()
		model, err := loadModel(path, builtin.Classifier)
		if err == nil {
			err = c.describeModel(path, model)
		}
		return errors.Join(flushErr, err)
	case strings.HasPrefix(header, index.Magic):
		return errors.Join(c.flushRecordings(), c.describeIndex(ctx, path))
	case isDirectory(path) && (c.isCard || !c.listFiles && !c.isDataset && c.datasets.Where == nil &&
		resemblesCard(ctx, path)):
		return c.describeCard(ctx, path)
	case isTable(path, header) || isDirectory(path) && !c.listFiles:
		if err := c.describeDataset(ctx, path); !errors.Is(err, dataset.ErrNoClasses) {
			c.hasDataset = true
			return err
		}
	}
	c.hasRecording = true
	return c.readRecordings(ctx, path, c.printRecording)
}

// readRecordings passes on the readable recordings at path, and reports the others.
func (c *infoCommand) readRecordings(ctx context.Context, path string, use func(recordingRecord) error) error {
	read := func(file string) recordingRecord { return readRecordingRecord(ctx, file, c.verify) }
	return parallel.Ordered(ctx, c.findRecordings(shard{}, path), read, func(r recordingRecord) error {
		if r.err != nil {
			c.reportError(r.err)
			return nil
		}
		c.reportWarnings(r.File, r.warnings)
		r.Info = r.InZone(c.zone)
		return use(r)
	})
}

// isTable uses the extension where the content is ambiguous, so that a corrupt
// file gets the error of its intended type.
func isTable(path, header string) bool {
	if strings.EqualFold(filepath.Ext(path), ".csv") {
		return !strings.HasPrefix(http.DetectContentType([]byte(header)), "audio/")
	}
	return isText(header) && !audio.HasExtension(path)
}

func (a *app) describeModel(path string, model *earshot.Model) error {
	d := model.Describe()
	kind, channel, sketch := "classifier", "all, mixed", ""
	if d.Detector {
		kind = "detector"
	}
	if d.Channel > 0 {
		channel = strconv.Itoa(d.Channel)
	}
	if d.Sketch > 0 {
		sketch = fmt.Sprintf("%d random projections", d.Sketch)
	}
	statistics := fmt.Sprintf("%s: %s", d.Preset, strings.Join(d.Families, ", "))
	window := fmt.Sprintf("%g s", d.Window)
	if len(d.CallClasses) > 0 && len(d.CallClasses) == len(d.Thresholds) { // calls use neither
		statistics, window = "", ""
	}
	falseAlarms := ""
	if model.ScoresNovelty() {
		kind, statistics = "normal sound", ""
		falseAlarms = fmt.Sprintf("set for %g%% of normal sound", 100*d.FalseAlarmRate)
	}
	type modelRecord struct {
		File string `json:"file"`
		earshot.Description
	}
	return a.printProperties(modelRecord{path, d}, []property{
		{"model", path},
		{"kind", kind},
		{"classes", fmt.Sprintf("%d: %s", len(d.Classes), strings.Join(d.Classes, ", "))},
		{"thresholds", formatThresholds(d.Thresholds)},
		{"false alarms", falseAlarms},
		{"calls", formatCallClasses(d)},
		{"trained on", fmt.Sprintf("%d items, %d windows", d.Items, d.Windows)},
		{"learner", d.Learner},
		{"sketch", sketch},
		{"features", statistics},
		{"rate", fmt.Sprintf("%d Hz", d.Rate)},
		{"band", fmt.Sprintf("%.6g to %.6g Hz", d.Low, d.High)},
		{"window", window},
		{"channel", channel},
		{"seed", strconv.FormatUint(d.Seed, 10)},
		{"credit", d.Credit},
	})
}

func formatThresholds(thresholds map[string]float64) string {
	var pairs []string
	for _, class := range slices.Sorted(maps.Keys(thresholds)) {
		pairs = append(pairs, fmt.Sprintf("%s=%.2f", class, thresholds[class]))
	}
	return strings.Join(pairs, ", ")
}

func formatCallClasses(d earshot.Description) string {
	if len(d.CallClasses) == 0 {
		return ""
	}
	return fmt.Sprintf("in steps of %.2g ms: %s", 1000*d.CallHop, strings.Join(d.CallClasses, ", "))
}

func (a *app) describeIndex(ctx context.Context, path string) error {
	ix, err := index.Open(ctx, path)
	if err != nil {
		return err
	}
	defer ix.Close()
	d, err := ix.Describe(ctx)
	if err != nil {
		return err
	}
	type indexRecord struct {
		File string `json:"file"`
		index.Description
	}
	return a.printProperties(indexRecord{path, d}, []property{
		{"index", path},
		{"recordings", strconv.Itoa(d.Files)},
		{"duration", toDuration(d.Seconds).Round(time.Second).String()},
		{"windows", strconv.FormatInt(d.Windows, 10)},
		{"size", fmt.Sprintf("%.1f MB", float64(d.Bytes)/1e6)},
		{"hears", ix.Settings().String()},
		{"transform", d.Transform},
	})
}

type recordingRecord struct {
	File string `json:"file"`
	audio.Info
	Duration float64 `json:"seconds"`

	warnings []warning.Warning
	err      error
}

// readRecordingRecord decodes the audio only if verify is set or the header has no exact length.
func readRecordingRecord(ctx context.Context, path string, verify bool) recordingRecord {
	const blockSamples = 1 << 14
	stream, err := audio.Open(ctx, path, audio.Options{Channel: 1})
	if err != nil {
		return recordingRecord{err: err}
	}
	defer stream.Close()
	if info := stream.Info(); verify || info.Estimated || info.Frames <= 0 {
		block := make([]float32, blockSamples)
		for err == nil {
			_, err = stream.Read(block)
		}
		if !errors.Is(err, io.EOF) {
			return recordingRecord{err: err}
		}
	}
	info := stream.Info()
	return recordingRecord{File: path, Info: info, Duration: info.Seconds(), warnings: stream.Warnings()}
}

func (r recordingRecord) cells() []cell {
	var notes string
	if r.Source != "" {
		notes = "cut from " + r.Source
	} else if r.TimeExpansion != 0 {
		notes = fmt.Sprintf("slowed %v times", r.TimeExpansion)
	}
	return []cell{
		textCell("file", r.File), textCell("format", r.Format), numberCell("rate", r.Rate, 0),
		numberCell("channels", r.Channels, 0), numberCell("frames", r.Frames, 0), numberCell("seconds", r.Duration, 3),
		textCell("recorded", r.Recorded.String()), textCell("notes", notes),
		textCell("recorder", r.Recorder), textCell("serial", r.Serial),
	}
}

func (c *infoCommand) printRecording(r recordingRecord) error {
	if c.recordingPrinter == nil {
		c.recordingPrinter = newPrinter(c.app, recordingRecord.cells)
	}
	return c.recordingPrinter.print(r)
}

func (c *infoCommand) flushRecordings() error {
	if c.recordingPrinter == nil {
		return nil
	}
	return c.recordingPrinter.flush()
}
