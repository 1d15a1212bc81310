// Earshot-cluster runs earshot's detect, classify and index on many machines, over
// a shared directory or an S3 prefix. Run "earshot-cluster help" for its commands.
package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/earshot-audio/earshot"
	"github.com/earshot-audio/earshot/cmd/internal/cli"
	"github.com/earshot-audio/earshot/cmd/internal/cluster"
)

func main() { os.Exit(cli.Run(newRootCommand)) }

// app holds the flag values of all the commands.
type app struct {
	cli.Program
	address, queue string
	wait           bool
	job            cluster.Job
	batchSize      string
}

func newRootCommand(program cli.Program) *cobra.Command {
	a := &app{Program: program}
	root := &cobra.Command{
		Use:   "earshot-cluster",
		Short: "Run detect, classify and index on many machines",
		Long: `earshot-cluster runs earshot's detect, classify and index on many machines, over a
shared directory or an S3 prefix. A Temporal server distributes the work.

Temporal's namespace, TLS and API key come from the same TEMPORAL_* variables and
profiles as for the temporal command. The S3 endpoint comes from AWS_ENDPOINT_URL, and
its keys from AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY or ~/.aws/credentials.`,
	}
	flags := root.PersistentFlags()
	flags.StringVar(&a.address, "address", "", "Temporal's `HOST:PORT` (default $TEMPORAL_ADDRESS, or localhost:7233)")
	flags.StringVar(&a.queue, "queue", "earshot", "the `NAME` of the task queue that jobs and workers share")
	root.AddCommand(a.newWorkerCommand(), a.newSubmitCommand(), a.newStatusCommand())
	return root
}

// withClient connects to Temporal for the duration of use.
func (a *app) withClient(ctx context.Context, use func(*cluster.Client) error) error {
	logger := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
	c, err := cluster.Dial(ctx, a.address, a.queue, logger)
	if err != nil {
		return err
	}
	defer c.Close()
	return use(c)
}

func (a *app) newWorkerCommand() *cobra.Command {
	var slotCount int
	cmd := &cobra.Command{
		Use:   "worker",
		Short: "Process batches of recordings until stopped",
		Long: `Process batches of recordings until stopped. Run one worker on each machine; it uses
all the cores. Workers may start and stop during a job. Each must have the source
and the output at the paths that were submitted. Downloads go to $TMPDIR.`,
		Example: `  earshot-cluster worker --address temporal.example.org:7233`,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if slotCount < 0 {
				return cli.Usagef("--slots is %d, expected 1 or more", slotCount)
			}
			return a.withClient(cmd.Context(), func(c *cluster.Client) error {
				a.Logf("waiting for work on the queue %s", a.queue)
				return c.RunWorker(cmd.Context(), slotCount, a.Logf)
			})
		},
	}
	cmd.Flags().IntVar(&slotCount, "slots", 0, "process `N` batches at once (default one per four cores, at least two)")
	return cmd
}

func (a *app) newSubmitCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "submit",
		Short: "Start a job",
		Long: `Start a job. SOURCE and OUTPUT are each a directory that all the workers share, or
s3://BUCKET/PREFIX. OUTPUT must be new or empty, and identifies the job. Submitting
a stopped job again keeps its completed batches.`,
	}
	flags := cmd.PersistentFlags()
	flags.StringVarP(&a.job.Output, "output", "o", "", "the directory or S3 prefix, `OUTPUT`, for the results")
	cobra.CheckErr(cmd.MarkPersistentFlagRequired("output"))
	flags.IntVar(&a.job.MaxBatchFiles, "batch-files", 1000, "put at most `N` recordings in a batch")
	flags.StringVar(&a.batchSize, "batch-size", "256MB",
		"put at most this `SIZE` in a batch; a larger recording is a batch of its own")
	flags.DurationVar(&a.job.HeartbeatTimeout, "patience", time.Minute,
		"reassign a batch to another worker after this `TIME` without a heartbeat")
	a.addWaitFlag(cmd)
	cmd.AddCommand(a.newDetectCommand(), a.newClassifyCommand(), a.newIndexCommand())
	return cmd
}

func (a *app) addWaitFlag(cmd *cobra.Command) {
	cmd.PersistentFlags().BoolVar(&a.wait, "wait", false, "wait until the job ends; Ctrl-C does not stop the job")
}

func newTaskCommand(task cluster.Task, short, exampleArgs string) *cobra.Command {
	return &cobra.Command{
		Use: string(task) + " SOURCE -o OUTPUT", Short: short, Args: cobra.ExactArgs(1),
		Example: fmt.Sprintf("  earshot-cluster submit %s %s", task, exampleArgs),
	}
}

func (a *app) newDetectCommand() *cobra.Command {
	cmd := newTaskCommand(cluster.Detect, "Detect events, and write OUTPUT/events.jsonl and counts.csv",
		"-m owls.earshot s3://archive/2026 -o s3://results/owls --wait")
	var options earshot.DetectOptions
	loadModel := cli.AddDetectorFlags(cmd, &options)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		a.job.Classes, a.job.Threshold, a.job.Thresholds = options.Classes, options.Threshold, options.Thresholds
		if options.Zone != nil {
			a.job.Zone = options.Zone.String()
		}
		return a.submitJob(cmd.Context(), cluster.Detect, args[0], loadModel)
	}
	return cmd
}

func (a *app) newClassifyCommand() *cobra.Command {
	cmd := newTaskCommand(cluster.Classify, "Classify each recording, and write OUTPUT/labels.jsonl",
		"-m birds.earshot /mnt/clips -o /mnt/results/birds")
	var top int // not a.job.Top, which would take the flag's default in the other tasks too
	loadModel := cli.AddClassifierFlags(cmd, &top)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		a.job.Top = top
		return a.submitJob(cmd.Context(), cluster.Classify, args[0], loadModel)
	}
	return cmd
}

func (a *app) newIndexCommand() *cobra.Command {
	cmd := newTaskCommand(cluster.Index, "Index an archive, and write OUTPUT/archive.index",
		"/mnt/archive -o /mnt/results/index")
	cli.AddIndexSettingsFlags(cmd, &a.job.Index)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return a.submitJob(cmd.Context(), cluster.Index, args[0], func() (*earshot.Model, error) {
			if err := a.job.Index.Validate(); err != nil {
				return nil, cli.Usagef("%v", err)
			}
			return nil, nil
		})
	}
	return cmd
}

// A modelLoader validates a task's own flags and returns its model, or nil if it needs none.
type modelLoader func() (*earshot.Model, error)

func (a *app) submitJob(ctx context.Context, task cluster.Task, source string, loadModel modelLoader) error {
	const (
		batchFilesLimit     = 100_000 // a batch's results are held in memory
		minHeartbeatTimeout = 2 * time.Second
	)
	job := a.job
	job.Task, job.Source = task, source
	batchBytes, err := humanize.ParseBytes(a.batchSize)
	job.MaxBatchBytes = int64(batchBytes)
	switch {
	case err != nil || job.MaxBatchBytes < 1:
		return cli.Usagef("--batch-size is %q, expected a size such as 256MB", a.batchSize)
	case job.MaxBatchFiles < 1 || job.MaxBatchFiles > batchFilesLimit:
		return cli.Usagef("--batch-files is %d, expected 1 to %d", job.MaxBatchFiles, batchFilesLimit)
	case job.HeartbeatTimeout < minHeartbeatTimeout:
		return cli.Usagef("--patience is %v, expected %v or more", job.HeartbeatTimeout, minHeartbeatTimeout)
	}
	model, err := loadModel()
	if err != nil {
		return err
	}
	return a.withClient(ctx, func(c *cluster.Client) error {
		resumed, err := c.Submit(ctx, job, model)
		if err != nil {
			return err
		}
		if resumed {
			a.Logf("%s already holds this job; it resumes with its original list of recordings", job.Output)
		}
		return a.printStatus(ctx, c, job.Output)
	})
}

func (a *app) newStatusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status OUTPUT",
		Short: "Show a job's progress",
		Long: `Show the progress and state of the job with this output: listing, running, joining,
done or stopped. The exit status is 1 if it has stopped, or is done but could not
read some recordings.`,
		Example: `  earshot-cluster status s3://results/owls
  earshot-cluster status /mnt/results/birds --wait --format json`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			return a.withClient(ctx, func(c *cluster.Client) error { return a.printStatus(ctx, c, args[0]) })
		},
	}
	a.addWaitFlag(cmd)
	return cmd
}

// printStatus prints a job's current status or, with --wait, its final one.
func (a *app) printStatus(ctx context.Context, c *cluster.Client, output string) error {
	s, err := c.FetchStatus(ctx, output)
	if err == nil && s.NoWorkers {
		a.Warnf("no worker is polling the queue; start one with 'earshot-cluster worker'")
	}
	if err == nil && a.wait {
		s, err = a.waitForJob(ctx, c, output)
	}
	if err == nil {
		err = a.PrintFields(s, formatStatus(s))
	}
	switch {
	case err != nil:
		return err
	case s.State == cluster.Stopped:
		return fmt.Errorf("the job has stopped: %s; submit it again to resume", s.Error)
	case s.State == cluster.Done && s.Done.Unreadable > 0:
		return fmt.Errorf("the job is done, but %d of %d recordings could not be read; see %s",
			s.Done.Unreadable, s.Done.Files, s.ProblemsPath)
	}
	return nil
}

func (a *app) waitForJob(ctx context.Context, c *cluster.Client, output string) (cluster.Status, error) {
	updateProgress, finishProgress := a.Progress("recordings")
	defer finishProgress()
	lastError := ""
	return c.Wait(ctx, output, func(s cluster.Status) {
		if s.Error != "" && s.Error != lastError {
			lastError = s.Error
			a.Warnf("an activity failed: %s", s.Error)
		}
		updateProgress(s.Done.Files, s.Listed.Files)
	})
}

// formatStatus returns the name and value of each line of the text output.
func formatStatus(s cluster.Status) [][2]string {
	var recordings, size, batches string // empty values are not printed
	if done, listed := s.Done, s.Listed; listed.Batches > 0 {
		recordings = fmt.Sprintf("%d of %d (%d unreadable, %d warnings)",
			done.Files, listed.Files, done.Unreadable, done.Warnings)
		size = humanize.Bytes(uint64(done.Bytes)) + " of " + humanize.Bytes(uint64(listed.Bytes))
		batches = fmt.Sprintf("%d of %d (%d active, %d abandoned)",
			done.Batches, listed.Batches, s.ActiveCount, s.AbandonedCount)
	}
	return [][2]string{
		{"state", string(s.State)},
		{"task", string(s.Task)},
		{"source", s.Source},
		{"recordings", recordings},
		{"size", size},
		{"batches", batches},
		{"last error", s.Error},
		{"results", s.ResultsPath},
		{"workflow", s.WorkflowID},
	}
}
