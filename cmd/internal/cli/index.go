package cli

import (
	"cmp"
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/earshot-audio/earshot/index"
)

type indexCommand struct {
	*app
	indexPath  string
	mergePaths []string
	settings   index.Settings
	prune      bool
	shard      shard
}

func newIndexCommand(a *app) *cobra.Command {
	c := &indexCommand{app: a}
	cmd := &cobra.Command{
		Use:   "index PATH... -i INDEX [--merge OTHER]",
		Short: "Sketch an archive, so that it can be searched by example",
		Long: `Encode the recordings at some paths into one file, which search reads. No labels or
model are needed.

Run it again at any time: new and changed recordings are sketched, moved ones are
followed, deleted ones are dropped, and those on a drive or card that is not mounted
are kept. It can be interrupted, and the index can be searched meanwhile. Indexes
built separately can be merged.`,
		Example: `  earshot index recordings/ -i archive.index
  earshot index /mnt/archive -i part0.index --shard 0/2
  earshot index -i archive.index --merge part0.index --merge part1.index
  earshot index bats/ -i bats.index --rate 256k`,
		RunE: c.run,
	}
	addIndexFlag(cmd, &c.indexPath)
	AddIndexSettingsFlags(cmd, &c.settings)
	addShardFlag(cmd, &c.shard)
	cmd.Flags().StringArrayVar(&c.mergePaths, "merge", nil, "copy in an `OTHER` index's recordings; may be repeated")
	cmd.Flags().BoolVar(&c.prune, "prune", false, "drop missing recordings even if their drive seems to be unmounted")
	return cmd
}

// AddIndexSettingsFlags adds --rate and --channel, which configure a new index.
func AddIndexSettingsFlags(cmd *cobra.Command, s *index.Settings) {
	addRateFlag(cmd, &s.Rate, "for a new index: analyse at this sample rate, up to nearly half of it (default 16k)")
	cmd.Flags().IntVar(&s.Channel, "channel", 0,
		"for a new index: analyse only channel `N`, counting from 1 (default all, mixed)")
}

// addIndexFlag adds -i, which is required.
func addIndexFlag(cmd *cobra.Command, path *string) {
	cmd.Flags().StringVarP(path, "index", "i", "", "the `INDEX` file")
	cobra.CheckErr(cmd.MarkFlagRequired("index"))
}

func (c *indexCommand) run(cmd *cobra.Command, paths []string) error {
	switch {
	case len(paths)+len(c.mergePaths) == 0:
		return Usagef("name the recordings to index, or an index to --merge")
	case len(paths) == 0 && (c.prune || c.shard != shard{}):
		return rejectFlags(cmd, "it requires recordings to index", "prune", "shard")
	case c.settings.Channel < 0:
		return Usagef("--channel is %d; channels count from 1", c.settings.Channel)
	}
	ix, err := c.createIndex(cmd.Context())
	if err != nil {
		return err
	}
	return errors.Join(c.updateIndex(cmd.Context(), ix, paths), ix.Close())
}

// createIndex opens or creates the index. A new one defaults to the settings of the first index to merge.
func (c *indexCommand) createIndex(ctx context.Context) (*index.Index, error) {
	if readHeader(c.indexPath) == "" && len(c.mergePaths) > 0 {
		first, err := index.Open(ctx, c.mergePaths[0])
		if err != nil {
			return nil, err
		}
		defer first.Close()
		c.settings = cmp.Or(c.settings, first.Settings())
	}
	return index.Create(ctx, c.indexPath, c.settings)
}

func (c *indexCommand) updateIndex(ctx context.Context, ix *index.Index, paths []string) error {
	var total index.Changes
	for _, mergePath := range c.mergePaths {
		changes, err := ix.Merge(ctx, mergePath)
		total.Add(changes)
		if ctx.Err() != nil {
			return err
		} else if err != nil {
			c.reportError(err)
		}
	}
	changes, err := ix.Update(ctx, paths, index.UpdateOptions{
		Include: c.shard.contains, Prune: c.prune,
		Progress: c.startProgress("indexing"), Unreadable: c.reportError, Warn: c.reportWarning,
	})
	c.endProgress()
	if err != nil {
		return err
	}
	total.Add(changes)
	return newPrinter(c.app, changesCells).printAll(total)
}

func changesCells(c index.Changes) []cell {
	return []cell{
		numberCell("added", c.Added, 0), numberCell("changed", c.Changed, 0), numberCell("unchanged", c.Unchanged, 0),
		numberCell("removed", c.Removed, 0), numberCell("windows", c.Windows, 0),
	}
}
