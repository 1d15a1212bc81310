package cli

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/features"
	"github.com/earshot-audio/earshot/internal/atomicfile"
	"github.com/earshot-audio/earshot/internal/files"
	"github.com/earshot-audio/earshot/synth"
)

type synthCommand struct {
	*app
	options               synth.Options
	audioOptions          audio.Options
	outputPath, blendPath string
	blendFraction         float64
	hasRecording          bool // among the inputs that have been loaded
}

func newSynthCommand(a *app) *cobra.Command {
	c := &synthCommand{app: a}
	c.options.Seconds = synth.DefaultSeconds
	cmd := &cobra.Command{
		Use:   "synth FILE -o OUT.wav",
		Short: "Make a new sound with a texture's statistics",
		Long: `Shape noise until it has the statistics of a texture, such as rain, fire or insects,
and print how closely each family of them agrees. 20 dB is the usual minimum.

FILE is a recording, or the JSON that "features --preset mcdermott" prints for one.
The families are ` + strings.Join(synth.Families(), ", ") + ".",
		Example: `  earshot synth rain.wav -o more-rain.wav
  earshot synth fire.wav -o endless.wav --duration 2m --loop
  earshot synth rain.wav -o spectrum-only.wav --families band_var
  earshot synth rain.wav --blend fire.wav --share 0.3 -o between.wav`,
		Args: cobra.ExactArgs(1),
		RunE: c.run,
	}
	addSeedFlag(cmd, &c.options.Seed)
	addSecondsFlag(cmd, &c.options.Seconds, "duration", "how long the sound is")
	addSecondsFlag(cmd, &c.audioOptions.Start, "from", "measure recordings from this time")
	addSecondsFlag(cmd, &c.audioOptions.End, "to", "measure recordings up to this time")
	addRateFlag(cmd, &c.audioOptions.Rate,
		"measure and make the sound at this sample rate (default an export's, or 20k)")
	flags := cmd.Flags()
	flags.StringVarP(&c.outputPath, "output", "o", "", "write this WAV `FILE`; - is standard output")
	flags.BoolVar(&c.options.Loop, "loop", false, "make the end continuous with the start")
	flags.StringSliceVar(&c.options.Families, "families", nil,
		"impose these `NAMES`, or all (default all but band_kurt and env_autocorr)")
	flags.StringVar(&c.blendPath, "blend", "", "blend the texture with this `FILE`'s")
	flags.Float64Var(&c.blendFraction, "share", 0.5, "the second texture's `FRACTION` of the blend, from 0 to 1")
	flags.Float64Var(&c.options.Level, "level", 0, "the RMS in `DBFS`, such as -20 (default the recording's)")
	flags.IntVar(&c.options.Steps, "steps", synth.DefaultSteps, "take at most `N` steps of descent per block of sound")
	cobra.CheckErr(cmd.MarkFlagRequired("output"))
	a.addOverwriteFlag(cmd, "output")
	return cmd
}

func (c *synthCommand) validateFlags(cmd *cobra.Command, inputPath string) error {
	switch err := cmp.Or(c.options.Validate(), synth.ValidateRate(cmp.Or(c.audioOptions.Rate, synth.DefaultRate))); {
	case err != nil:
		return usageError{err}
	case c.options.Seconds == 0 || c.options.Steps == 0:
		return Usagef("--duration is %g s and --steps is %d; both must be above 0", c.options.Seconds, c.options.Steps)
	case c.options.Level == 0 && cmd.Flags().Changed("level"):
		return Usagef("--level is 0; give a level below 0")
	case c.blendPath == "" && cmd.Flags().Changed("share"):
		return Usagef("--share needs --blend FILE")
	case !(c.blendFraction >= 0 && c.blendFraction <= 1):
		return Usagef("--share is %g; give from 0 to 1", c.blendFraction)
	case c.audioOptions.End != 0 && c.audioOptions.End <= c.audioOptions.Start:
		return Usagef("--to is %g s; it must be later than --from, %g s", c.audioOptions.End, c.audioOptions.Start)
	case c.outputPath == stdioPath && c.stdoutIsTerminal:
		return Usagef("-o - would write a WAV file to the terminal; pipe it to a program")
	case c.outputPath == stdioPath:
		return nil
	case audio.HasExtension(c.outputPath) && !strings.EqualFold(filepath.Ext(c.outputPath), ".wav"):
		return Usagef("the sound is a WAV file; end -o %s with .wav", c.outputPath)
	case files.IsSame(c.outputPath, inputPath) || files.IsSame(c.outputPath, c.blendPath):
		return Usagef("-o %s would replace the file that is measured", c.outputPath)
	}
	const ownPattern = `(?s)^(RIFF|RF64).{0,200}<EARSHOT><VERSION>\d+</VERSION><SOURCE></SOURCE>` // a clip has a source
	return c.validateOutput(c.outputPath, ownPattern)
}

func (c *synthCommand) run(cmd *cobra.Command, args []string) error {
	ctx, inputPath := cmd.Context(), args[0]
	if err := c.validateFlags(cmd, inputPath); err != nil {
		return err
	}
	load, targetName := c.loadStatistics, inputPath
	if c.blendPath != "" {
		load, targetName = c.loadBlend, inputPath+" and "+c.blendPath
	}
	target, err := load(ctx, inputPath)
	if err != nil {
		return err
	}
	if err := target.ValidateFamilies(c.options.Families); err != nil {
		return fmt.Errorf("%s: %w", targetName, err)
	}
	if !c.hasRecording && (c.audioOptions.Start != 0 || c.audioOptions.End != 0) {
		return rejectFlags(cmd, "the input holds statistics, not a recording", "from", "to")
	}
	var report synth.Report
	writeWAV := func(w io.Writer) error {
		wav, err := audio.NewWAVWriter(w, c.options.Samples(target.Rate()), target.Rate(), "")
		if err != nil {
			return err
		}
		c.options.Progress = c.startProgress("synthesising")
		defer c.endProgress()
		if report, err = synth.Stream(ctx, target, c.options, wav.Write); err != nil {
			return err
		}
		return wav.Close()
	}
	reportWriter := c.stdout
	if c.outputPath == stdioPath {
		reportWriter = c.stderr
		err = writeWAV(c.stdout)
	} else {
		err = atomicfile.Write(c.outputPath, writeWAV)
	}
	if err != nil {
		return err
	}
	return c.printReport(reportWriter, report)
}

// hasExportExtension is true for the files that features writes. [synth.Read] accepts only
// JSON, and its error for the others says so.
func hasExportExtension(path string) bool {
	return formatsByExtension[strings.ToLower(filepath.Ext(path))] != ""
}

// loadBlend reads an export before it measures a recording, which takes the export's rate.
func (c *synthCommand) loadBlend(ctx context.Context, inputPath string) (*synth.Statistics, error) {
	paths, order := [...]string{inputPath, c.blendPath}, []int{0, 1}
	if hasExportExtension(c.blendPath) {
		slices.Reverse(order)
	}
	var textures [len(paths)]*synth.Statistics
	for _, i := range order {
		var err error
		if textures[i], err = c.loadStatistics(ctx, paths[i]); err != nil {
			return nil, err
		}
	}
	return synth.Blend(textures[0], textures[1], c.blendFraction)
}

// loadStatistics measures a recording or reads exported statistics.
func (c *synthCommand) loadStatistics(ctx context.Context, path string) (*synth.Statistics, error) {
	input, err := c.openInput(path)
	if err != nil {
		return nil, err
	}
	defer input.Close()
	reader, name := bufio.NewReader(input), path
	if path == stdioPath {
		name = "standard input"
	}
	firstByte, _ := reader.Peek(1)
	if string(firstByte) == "{" || hasExportExtension(path) {
		statistics, err := synth.Read(reader, c.audioOptions.Rate)
		if err == nil {
			c.audioOptions.Rate = statistics.Rate() // for a recording to blend with
		}
		return statistics, files.WrapError(name, err)
	}
	c.hasRecording, c.audioOptions.Rate = true, cmp.Or(c.audioOptions.Rate, synth.DefaultRate)
	samples, err := c.readSamples(ctx, path, reader)
	if err != nil {
		return nil, err
	}
	statistics, err := synth.Measure(samples, c.audioOptions.Rate)
	return statistics, files.WrapError(name, err)
}

// readSamples stops 1 s past the maximum length, which is enough for [synth.Measure] to reject the recording.
func (c *synthCommand) readSamples(ctx context.Context, path string, pipe io.Reader) (samples []float32, err error) {
	o := c.audioOptions
	if maxEnd := o.Start + features.MaxWindowSamples/float64(o.Rate) + 1; o.End == 0 || o.End > maxEnd {
		o.End = maxEnd
	}
	var stream *audio.Stream
	if files.IsRegular(path) || isDirectory(path) {
		stream, err = audio.Open(ctx, path, o)
	} else {
		stream, err = audio.NewStream(ctx, pipe, o)
	}
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	samples, err = stream.ReadAll()
	c.reportWarnings(path, stream.Warnings())
	return samples, err
}

func (c *synthCommand) printReport(w io.Writer, report synth.Report) error {
	p := newPrinterTo(w, c.format, func(a synth.Agreement) []cell {
		return []cell{textCell("family", a.Family), numberCell("agreement_db", a.DB, 1)}
	})
	if err := p.printAll(report.Agreements...); err != nil {
		return err
	}
	var unconverged []string
	for _, a := range report.Agreements {
		if a.DB < synth.PassMark {
			unconverged = append(unconverged, a.Family)
		}
	}
	if len(unconverged) > 0 {
		c.warnf("agreement is under %d dB in %s: more --steps may help, or a longer and steadier recording",
			synth.PassMark, strings.Join(unconverged, ", "))
	}
	if report.Peak > 1 {
		c.warnf("peaks exceed full scale by %.1f dB; the file keeps them, but a player may clip them: lower --level",
			20*math.Log10(report.Peak))
	}
	return nil
}
