package cli

import (
	"context"
	"errors"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/earshot-audio/earshot/dataset"
	"github.com/earshot-audio/earshot/events"
	"github.com/earshot-audio/earshot/index"
	"github.com/earshot-audio/earshot/internal/files"
	"github.com/earshot-audio/earshot/internal/parallel"
	"github.com/earshot-audio/earshot/internal/sampling"
)

type searchCommand struct {
	*app
	indexPath, clipDirectory string
	likeArgs, unlikeArgs     []string
	outputDirectory          string
	querySpan                dataset.Item // --from and --to
	baseQuery                index.Query  // what every query shares
	index                    *index.Index
}

func newSearchCommand(a *app) *cobra.Command {
	c := &searchCommand{app: a, baseQuery: index.Query{LocatesCalls: true}}
	cmd := &cobra.Command{
		Use:   "search -i INDEX QUERY...",
		Short: "Find more sounds like an example in an indexed archive",
		Long: `List the parts of an indexed archive that sound most like each query, best first. A
query is a recording, or a part of one: give --from and --to, or write FILE@FROM-TO,
which --like and --not also take. The examples themselves are left out.

A manifest or an event list gives a query for each label, with all of its examples.

Mark a short sound closely. If it is louder than the background around it, it is
found against other backgrounds too. If it lasts at most half a second, the hits
are single calls. Scores run from 0 to 1.`,
		Example: `  earshot search -i archive.index bark.wav
  earshot search -i archive.index night.flac --from 1m32s --to 1m33.5s --top 50
  earshot search -i archive.index owl.wav --like night.flac@61-63 --not dove.wav --clips sounds/owl
  earshot search -i archive.index night.txt --top 200 --format raven > hits.txt`,
		Args: cobra.MinimumNArgs(1),
		RunE: c.run,
	}
	addIndexFlag(cmd, &c.indexPath)
	a.addWhereFlag(cmd)
	a.addFormatFlag(cmd, string(events.Audacity), string(events.Raven), string(events.DCASE))
	a.addOverwriteFlag(cmd, "output")
	addSecondsFlag(cmd, &c.querySpan.Start, "from", "take each query from this time on")
	addSecondsFlag(cmd, &c.querySpan.End, "to", "take each query up to this time")
	const exampleUsage = ": a `FILE`, a part, a directory or a list; may be repeated"
	flags := cmd.Flags()
	flags.IntVar(&c.baseQuery.Top, "top", 10, "give the `K` best hits for each query")
	flags.StringArrayVar(&c.likeArgs, "like", nil, "another example of the sound"+exampleUsage)
	flags.StringArrayVar(&c.unlikeArgs, "not", nil, "an example of what to avoid"+exampleUsage)
	flags.StringVar(&c.clipDirectory, "clips", "",
		"save the hits as WAV files in `DIR`, ready for train; a list's labels get subdirectories")
	flags.StringVarP(&c.outputDirectory, "output", "o", "",
		"write the hits as an event list for each recording into this `DIR`; CSV unless --format says otherwise")
	return cmd
}

func (c *searchCommand) run(cmd *cobra.Command, queryArgs []string) (err error) {
	switch {
	case c.baseQuery.Top < 1 || c.baseQuery.Top > index.MaxTop:
		return Usagef("--top is %d; give from 1 to %d", c.baseQuery.Top, index.MaxTop)
	case cmd.Flags().Changed("to") && c.querySpan.End <= c.querySpan.Start:
		return Usagef("--to is %g s; it must be later than --from, %g s", c.querySpan.End, c.querySpan.Start)
	}
	ctx := cmd.Context()
	if c.index, err = index.Open(ctx, c.indexPath); err != nil {
		return err
	}
	defer c.index.Close()
	where := c.datasets.Where
	c.datasets.Where = nil // it selects only the queries
	like, unlike := c.expandInputs(ctx, c.likeArgs, dataset.Item{}), c.expandInputs(ctx, c.unlikeArgs, dataset.Item{})
	if c.hasFailed.Load() { // the hits would be those of another query
		return errors.New("nothing was searched, as an example is missing")
	}
	c.datasets.Where = where
	inputs := c.expandInputs(ctx, queryArgs, c.querySpan)
	if err := c.validateQueries(cmd, inputs, slices.Concat(like, unlike)); err != nil {
		return err
	}
	queries := groupQueries(inputs)
	if len(inputs) > 0 && len(queries) == 0 {
		return errors.New("every query is labelled background, so there is nothing to search for")
	}
	if c.baseQuery.Like, err = c.loadExamples(ctx, like, &c.baseQuery); err != nil {
		return err
	}
	if c.baseQuery.Unlike, err = c.loadExamples(ctx, unlike, &c.baseQuery); err != nil {
		return err
	}
	write, finish := c.newHitWriter(ctx)
	search := func(examples []input) searchResult { return c.searchIndex(ctx, examples) }
	err = parallel.Ordered(ctx, slices.Values(queries), search, func(result searchResult) error {
		if result.err != nil && ctx.Err() == nil {
			c.reportError(result.err)
		}
		return errors.Join(write(c.buildRecords(ctx, result)...), context.Cause(ctx))
	})
	return errors.Join(err, finish(err == nil))
}

func (c *searchCommand) validateQueries(cmd *cobra.Command, queries, examples []input) error {
	if slices.ContainsFunc(queries, func(in input) bool { return in.isListed }) {
		return rejectFlags(cmd, "a list gives its own times", "from", "to")
	}
	err := c.validateListFlags(cmd, examples)
	if err == nil && !c.hasFailed.Load() {
		err = rejectFlags(cmd, "no query is a manifest or an event list", "where")
	}
	return err
}

// groupQueries returns each query's examples: those of one label in any list, or else a single one.
func groupQueries(inputs []input) (queries [][]input) {
	indexByLabel := map[string]int{}
	for _, in := range inputs {
		if dataset.IsBackground(in.Label) {
			continue
		}
		if in.Label != "" {
			in.name = in.Label
		}
		if _, isKnown := indexByLabel[in.name]; !isKnown || !in.isListed {
			indexByLabel[in.name] = len(queries)
			queries = append(queries, nil)
		}
		queries[indexByLabel[in.name]] = append(queries[indexByLabel[in.name]], in)
	}
	return queries
}

// loadExamples measures a sample of the inputs, and excludes all of them from a query's hits.
// It skips a list's rows that are silent or unreadable, unless all are.
func (c *searchCommand) loadExamples(ctx context.Context, inputs []input, q *index.Query) ([]index.Example, error) {
	const maxExamples = 256 // more would hardly move their mean
	toSpan := func(in input) index.Span { return index.Span{File: in.Path, Start: in.Start, End: in.End} }
	if len(inputs) > maxExamples {
		q.Exclude = slices.Concat(q.Exclude, mapSlice(inputs, toSpan))
		inputs = sampling.Evenly(inputs, maxExamples)
	}
	measured, errs := make([]index.Example, len(inputs)), make([]error, len(inputs))
	parallel.For(len(inputs), func(i int) { measured[i], errs[i] = c.index.Example(ctx, toSpan(inputs[i])) })
	var examples []index.Example
	for i, err := range errs {
		c.reportWarnings(inputs[i].Path, measured[i].Warnings)
		switch {
		case err == nil:
			examples = append(examples, measured[i])
		case !inputs[i].isListed || !slices.Contains(errs, nil) || ctx.Err() != nil:
			return nil, err
		case errors.Is(err, index.ErrSilent):
			c.warnf("%v", err)
		default:
			c.reportError(err)
		}
	}
	return examples, nil
}

type searchResult struct {
	queryName string
	label     string // of a query from a list
	hits      []index.Hit
	err       error
}

func (c *searchCommand) searchIndex(ctx context.Context, inputs []input) searchResult {
	query := c.baseQuery
	examples, err := c.loadExamples(ctx, inputs, &query)
	if err != nil {
		return searchResult{err: err}
	}
	query.Like = slices.Concat(query.Like, examples)
	hits, err := c.index.Search(ctx, query)
	for _, hit := range hits {
		if hit.Offline {
			c.warnf("%s: the hit at %.2f s is on an earlier card than the one now at this path", hit.File, hit.Start)
		} else if hit.Unlocated {
			c.warnf("%s: it is missing or has changed, so the hit at %.2f s is a window, not a call", hit.File,
				hit.Start)
		}
	}
	return searchResult{inputs[0].name, inputs[0].Label, hits, err}
}

type hitRecord struct {
	Query string `json:"query"`
	index.Hit
	Clip string `json:"clip,omitzero"`
}

// buildRecords returns a record for each hit and, with --clips, saves the hit's audio.
func (c *searchCommand) buildRecords(ctx context.Context, result searchResult) []hitRecord {
	records, clipDirectory := make([]hitRecord, len(result.hits)), c.clipDirectory
	if result.label != "" {
		clipDirectory = filepath.Join(clipDirectory, files.EscapeName(result.label))
	}
	parallel.For(len(records), func(i int) {
		records[i] = hitRecord{Query: result.queryName, Hit: result.hits[i]}
		if c.clipDirectory == "" || records[i].Offline {
			return
		}
		if clipPath, err := c.index.SaveClip(ctx, records[i].Span, clipDirectory); err == nil {
			records[i].Clip = clipPath
		} else if ctx.Err() == nil {
			c.reportError(err)
		}
	})
	return records
}

func (c *searchCommand) hitCells(r hitRecord) []cell {
	cells := []cell{
		textCell("query", r.Query), textCell("file", r.File),
		numberCell("start", r.Start, 2), numberCell("end", r.End, 2), numberCell("score", r.Score, 2),
	}
	if c.clipDirectory != "" {
		cells = append(cells, textCell("clip", r.Clip))
	}
	return cells
}
