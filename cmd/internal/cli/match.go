package cli

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/spf13/cobra"

	"github.com/earshot-audio/earshot/internal/parallel"
	"github.com/earshot-audio/earshot/match"
	"github.com/earshot-audio/earshot/warning"
)

type matchCommand struct {
	*app
	referencePaths []string
	threshold      float64
	channel        int
	shard          shard

	matcher          *match.Matcher
	reportedWarnings sync.Map // the matcher's warnings, which many files may share
}

func newMatchCommand(a *app) *cobra.Command {
	c := &matchCommand{app: a}
	cmd := &cobra.Command{
		Use:   "match --references DIR PATH...",
		Short: "Find exact sounds, even under louder interference",
		Long: `List every time that some exact sounds occur: an alarm, a chime, a jingle, a sound
effect. One recording of each is enough. The recordings searched may be of any
length, and the sound at any level, far below the rest of the audio.

It compares waveforms, so it finds the same sound played again. For sounds that
differ each time, such as barks, use train and detect, or search.

A score is in units of what noise gives, whatever its level or spectrum. Against one
reference at 16 kHz, noise reaches 6 twice an hour, 7 once in 12 days and 8 once
in 50 years.`,
		Example: `  earshot match --references alarms/ night.wav
  earshot match -r jingle.flac -r chime.wav broadcasts/ --format csv`,
		Args: cobra.MinimumNArgs(1),
		RunE: c.run,
	}
	addShardFlag(cmd, &c.shard)
	flags := cmd.Flags()
	flags.StringArrayVarP(&c.referencePaths, "references", "r", nil,
		"the sounds to find: a `DIR` or one file; may be repeated")
	flags.Float64Var(&c.threshold, "threshold", match.DefaultThreshold, "report matches with at least this `SCORE`")
	flags.IntVar(&c.channel, "channel", 0, "search only channel `N`, counting from 1 (default all, mixed)")
	cobra.CheckErr(cmd.MarkFlagRequired("references"))
	return cmd
}

func (c *matchCommand) run(cmd *cobra.Command, paths []string) error {
	switch {
	case !(c.threshold >= match.MinThreshold):
		return Usagef("--threshold is %g, which any noise reaches; give %d or more", c.threshold, match.MinThreshold)
	case c.channel < 0:
		return Usagef("--channel is %d; channels count from 1", c.channel)
	}
	references, err := c.loadReferences(cmd.Context())
	if err != nil {
		return err
	}
	if c.matcher, err = match.New(references, c.threshold); err != nil {
		return err
	}
	p := newPrinter(c.app, matchRecord.cells)
	err = processRecordings(cmd.Context(), c.app, c.findRecordings(c.shard, paths...), c.scanRecording, p.print)
	return errors.Join(err, p.flush())
}

// loadReferences reports and skips each reference that is unusable.
func (c *matchCommand) loadReferences(ctx context.Context) (references []match.Reference, err error) {
	type result struct {
		match.Reference
		warnings []warning.Warning
		err      error
	}
	read := func(path string) (r result) {
		r.Reference, r.warnings, r.err = match.ReadReference(ctx, path)
		return r
	}
	sampleCount := 0
	err = parallel.Ordered(ctx, c.findRecordings(shard{}, c.referencePaths...), read, func(r result) error {
		if r.err != nil {
			c.reportError(r.err)
			return nil
		}
		c.reportWarnings(r.Name, r.warnings)
		references = append(references, r.Reference)
		sampleCount += len(r.Samples)
		if sampleCount > match.MaxSamples {
			return fmt.Errorf("the references exceed the limit of %d samples in all at %s; search for fewer at a time",
				match.MaxSamples, r.Name)
		}
		return nil
	})
	return references, err
}

func (c *matchCommand) scanRecording(ctx context.Context, path string, emit func(...matchRecord) error) error {
	stream, err := c.matcher.Open(ctx, path, c.channel)
	if err != nil {
		return err
	}
	defer stream.Close()
	for _, w := range c.matcher.Warnings(stream.Rate()) {
		if _, isDuplicate := c.reportedWarnings.LoadOrStore(w, true); !isDuplicate {
			c.reportWarning(w)
		}
	}
	err = c.matcher.Scan(ctx, stream, func(m match.Match) error { return emit(matchRecord{path, m}) })
	c.reportWarnings(path, stream.Warnings())
	return err
}

type matchRecord struct {
	File string `json:"file"`
	match.Match
}

func (m matchRecord) cells() []cell {
	return []cell{
		textCell("file", m.File), textCell("reference", m.Reference),
		numberCell("start", m.Start, 3), numberCell("end", m.End, 3), numberCell("score", m.Score, 1),
	}
}
