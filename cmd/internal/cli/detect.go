package cli

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"os"
	"slices"
	"sync/atomic"

	"github.com/spf13/cobra"

	"github.com/earshot-audio/earshot"
	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/builtin"
	"github.com/earshot-audio/earshot/events"
	"github.com/earshot-audio/earshot/internal/batch"
	"github.com/earshot-audio/earshot/internal/files"
)

type detectCommand struct {
	*app
	model                          *earshot.Model
	options                        earshot.DetectOptions
	outputDirectory, clipDirectory string
	countsPath, reportPath         string
	shard                          shard

	outputs                  *batch.Outputs // nil without -o
	survey                   survey
	recordingCount           int
	resumedCount, eventCount atomic.Int64
}

func newDetectCommand(a *app) *cobra.Command {
	c := &detectCommand{app: a}
	cmd := &cobra.Command{
		Use:   "detect [-m MODEL] PATH...",
		Short: "Find events in recordings of any length",
		Long: `Find when each of a model's sounds occurs, in recordings of any length. Directories
are searched, and - is standard input. An event has a start and an end in seconds,
a label, a probability, a level in dBFS and, if the recorder stored it, a clock time.

With -o, each recording gets a list of its own, and running the same command again
resumes where it was interrupted. --counts and --report cover those lists too.

The built-in model finds speech, music and 50 other sounds, and is for non-commercial
use: see 'earshot info builtin-detector'. Train your own with 'earshot train --events'.`,
		Example: `  earshot detect night.wav --only dog,rain
  earshot detect -m owls.earshot card/ -o results/ --format raven
  earshot detect -m owls.earshot card/ --counts owls.csv --report owls.html`,
		Args: cobra.MinimumNArgs(1),
	}
	load := AddDetectorFlags(cmd, &c.options)
	a.addFormatFlag(cmd, string(events.Audacity), string(events.Raven), string(events.DCASE))
	addShardFlag(cmd, &c.shard)
	a.addOverwriteFlag(cmd, "output", "report", "counts")
	flags := cmd.Flags()
	flags.Lookup("overwrite").Usage = "replace lists from another recording, model or setting, " +
		"and any file at --counts or --report"
	flags.Lookup("time-zone").Usage += "; --counts and --report convert other clocks to it"
	flags.StringVarP(&c.outputDirectory, "output", "o", "",
		"write a list for each recording into this `DIR`; CSV unless --format says otherwise")
	flags.StringVar(&c.clipDirectory, "clips", "", "save each event's audio in this `DIR`, in a subdirectory per label")
	flags.StringVar(&c.reportPath, "report", "", "draw what was active, where and when, in this HTML `FILE`")
	flags.StringVar(&c.countsPath, "counts", "",
		"write the events and minutes recorded by directory, hour and class to this CSV `FILE`")

	cmd.RunE = func(cmd *cobra.Command, paths []string) (err error) {
		if slices.Contains(paths, stdioPath) && (c.outputDirectory != "" || c.clipDirectory != "") {
			return Usagef("-o and --clips need files, not standard input")
		}
		if c.model, err = load(); err != nil {
			return err
		}
		return c.run(cmd.Context(), paths)
	}
	return cmd
}

// AddDetectorFlags adds -m, --channel, --only, --threshold and --time-zone. Call load after they are parsed.
func AddDetectorFlags(cmd *cobra.Command, o *earshot.DetectOptions) (load func() (*earshot.Model, error)) {
	var path string
	addModelFlag(cmd, &path, "the `MODEL` file (default the built-in detector)")
	addEventFlags(cmd, o)
	addZoneFlag(cmd, &o.Zone)
	applyChannel := addChannelFlag(cmd)
	return func() (*earshot.Model, error) {
		model, err := applyChannel(loadModel(path, builtin.Detector))
		if err != nil {
			return nil, err
		}
		if _, err := model.ReportedClasses(*o); err != nil {
			return nil, usageError{err}
		}
		return model, nil
	}
}

func addEventFlags(cmd *cobra.Command, o *earshot.DetectOptions) {
	cmd.Flags().StringSliceVar(&o.Classes, "only", nil, "report only these `CLASSES`")
	cmd.Flags().Func("threshold", "begin an event at probability `P`, or set one class's with CLASS=P; "+
		"may be repeated (default each class's own)", o.SetThreshold)
}

func (c *detectCommand) run(ctx context.Context, paths []string) (err error) {
	for _, directory := range []string{c.outputDirectory, c.clipDirectory} { // which may hold the counts or the report
		if err := os.MkdirAll(cmp.Or(directory, "."), 0o777); err != nil {
			return err
		}
	}
	if err := c.beginSurvey(); err != nil {
		return err
	}
	recordings := c.findRecordings(c.shard, paths...)
	if c.hasSurvey() {
		recordings = files.SkipRepeats(recordings)
	}
	if c.clipDirectory != "" {
		recordings = skipClips(ctx, c.clipDirectory, recordings)
	}
	consume, finish := c.newEventPrinter()
	if c.outputDirectory != "" {
		if c.outputs, err = c.openOutputs(paths); err != nil {
			return err
		}
		recordings = c.outputs.Assign(ctx, recordings)
		consume, finish = c.countEvents, c.finishOutputs
	}
	err = processRecordings(ctx, c.app, recordings, c.scanRecording, func(results ...detectedRecording) error {
		for _, result := range results {
			c.addToSurvey(result)
			if err := consume(result.Detection); err != nil {
				return err
			}
		}
		return nil
	})
	if err = errors.Join(err, finish()); err != nil {
		return err
	}
	return c.saveSurvey()
}

// skipClips omits the clips that were saved in clipDirectory, which may be among the recordings.
func skipClips(ctx context.Context, clipDirectory string, recordings iter.Seq[string]) iter.Seq[string] {
	return func(yield func(string) bool) {
		for path := range recordings {
			if files.IsRegular(path) && files.Contains(clipDirectory, path) {
				if info, _ := audio.Probe(ctx, path); info.Source != "" {
					continue
				}
			}
			if !yield(path) {
				return
			}
		}
	}
}

// newEventPrinter returns the functions that write events to standard output.
func (c *detectCommand) newEventPrinter() (write func(earshot.Detection) error, flush func() error) {
	if c.format != formatTable {
		w := events.NewWriter(c.stdout, events.Format(c.format))
		return func(result earshot.Detection) error { return result.AppendTo(w) }, w.Close
	}
	p := newPrinter(c.app, func(e events.Event) []cell {
		cells := slices.Concat([]cell{textCell("file", e.File)}, eventCells(e),
			[]cell{textCell("time", e.Time.String())})
		return appendDiagnosis(cells, c.model, e.Diagnosis)
	})
	return func(result earshot.Detection) error { return p.print(result.Events...) }, p.flush
}

func eventCells(e events.Event) []cell {
	decimals := 2
	if e.High > 0 { // a call, which may last a millisecond
		decimals = 4
	}
	return []cell{
		numberCell("start", e.Start, decimals), numberCell("end", e.End, decimals), textCell("label", e.Label),
		numberCell("probability", e.Probability, 2), numberCell("level_dbfs", e.Level, 1),
	}
}

// scanRecording emits a recording's events. Without -o, it also emits those that precede an error.
func (c *detectCommand) scanRecording(ctx context.Context, path string, emit func(...detectedRecording) error) error {
	detect := c.detectEvents
	if c.outputs != nil {
		detect = c.detectOrResume
	}
	result, err := detect(ctx, path)
	if err != nil && (c.outputs != nil || result.Seconds == 0 || ctx.Err() != nil) {
		return err
	}
	return errors.Join(emit(detectedRecording{result, path}), err)
}

// detectEvents detects a recording's events, and saves their clips.
func (c *detectCommand) detectEvents(ctx context.Context, path string) (earshot.Detection, error) {
	const minProgressBytes = 16 << 20 // only one file of this size is processed at a time
	options := c.options
	if stat, err := os.Stat(path); err == nil && c.stderrIsTerminal && stat.Size() >= minProgressBytes {
		info, _ := audio.Probe(ctx, path) // DetectFile returns any error
		update := c.startProgress(path)
		defer c.endProgress()
		options.Progress = func(seconds, _ float64) { update(int(seconds), int(info.Seconds())) }
	}
	result, err := c.model.DetectFile(ctx, path, options)
	c.reportWarnings(path, result.Warnings)
	if err == nil && c.clipDirectory != "" {
		err = c.model.SaveClips(ctx, result, c.clipDirectory)
	}
	return result, err
}
