package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/earshot-audio/earshot"
	"github.com/earshot-audio/earshot/cmd/internal/storage"
	"github.com/earshot-audio/earshot/internal/progress"
)

const (
	workflowName    = "earshot"
	progressMemoKey = "progress"

	// A run schedules all its batches at once, and each adds at most seven events to
	// its history. Temporal allows 2,000 pending activities, and warns at 10,240 events.
	batchesPerRun = 1000

	// With exponential backoff from 1 s to maxRetryInterval, the attempts span an outage of six minutes.
	maxAttempts      = 10
	maxRetryInterval = 2 * time.Minute
	activityTimeout  = 7 * 24 * time.Hour // heartbeats detect a dead worker or a hung read long before
)

// Progress is the state that a workflow run passes to the next. It is also the workflow's
// memo, which can be read while no worker is running.
type Progress struct {
	Listed         Counts `json:"listed"` // zero until the listing is complete
	Done           Counts `json:"done"`
	AbandonedCount int    `json:"given_up,omitzero"` // of batches that failed every attempt
	Error          string `json:"error,omitzero"`    // of the latest activity that failed
}

func (p Progress) nextBatchIndex() int { return p.Done.Batches + p.AbandonedCount }

// runJob is the workflow. It continues as new after every batchesPerRun batches.
func runJob(ctx workflow.Context, job Job, p Progress) error {
	ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		StartToCloseTimeout: activityTimeout,
		HeartbeatTimeout:    job.HeartbeatTimeout,
		RetryPolicy:         &temporal.RetryPolicy{MaximumAttempts: maxAttempts, MaximumInterval: maxRetryInterval},
	})
	var a *activities // only names its methods
	if p.Listed.Batches == 0 {
		if err := workflow.ExecuteActivity(ctx, a.List, job).Get(ctx, &p.Listed); err != nil {
			return err
		}
	}
	batchCount := min(batchesPerRun, p.Listed.Batches-p.nextBatchIndex())
	previouslyAbandoned := p.AbandonedCount
	if err := runBatches(ctx, job, &p, batchCount); err != nil {
		return err
	}
	isSystemicFailure := p.AbandonedCount-previouslyAbandoned > batchCount/2 // the remaining batches would fail too
	if p.nextBatchIndex() < p.Listed.Batches && !isSystemicFailure {
		return workflow.NewContinueAsNewError(ctx, workflowName, job, p)
	}
	if p.AbandonedCount > 0 {
		return fmt.Errorf("%d batches failed %d times each, the last with: %s", p.AbandonedCount, maxAttempts, p.Error)
	}
	return workflow.ExecuteActivity(ctx, a.Join, job, p.Listed).Get(ctx, nil)
}

// runBatches runs the next count batches concurrently, and updates p and the memo as they finish.
func runBatches(ctx workflow.Context, job Job, p *Progress, count int) error {
	var a *activities
	selector := workflow.NewSelector(ctx)
	for i := range count {
		selector.AddFuture(workflow.ExecuteActivity(ctx, a.Batch, job, p.nextBatchIndex()+i), func(f workflow.Future) {
			count--
			var done Counts
			if err := f.Get(ctx, &done); err != nil {
				p.AbandonedCount++
				p.Error = describeFailure(err)
			}
			p.Done.add(done)
		})
	}
	for {
		if err := workflow.UpsertMemo(ctx, map[string]any{progressMemoKey: *p}); err != nil || count == 0 {
			return err
		}
		selector.Select(ctx)
		for count > 0 && selector.HasPending() { // one memo update covers all the batches that have finished
			selector.Select(ctx)
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
	}
}

// describeFailure returns the message of err without Temporal's wrappers.
func describeFailure(err error) string {
	if timeout, ok := errors.AsType[*temporal.TimeoutError](err); ok {
		return "a worker stopped responding (" + timeout.Message() + ")"
	}
	if cause, ok := errors.AsType[*temporal.ApplicationError](err); ok {
		return cause.Message()
	}
	return err.Error()
}

// RunWorker executes up to slotCount of the queue's activities concurrently, until ctx ends.
// A slotCount of 0 selects enough to saturate the cores. Each completed batch is logged with logf.
func (c *Client) RunWorker(ctx context.Context, slotCount int, logf func(format string, args ...any)) error {
	const minDefaultSlots, coresPerSlot = 2, 4
	fatalErrors := make(chan error, 1)
	w := worker.New(c.temporal, c.queue, worker.Options{
		MaxConcurrentActivityExecutionSize: cmp.Or(slotCount, max(minDefaultSlots, runtime.GOMAXPROCS(0)/coresPerSlot)),
		DeadlockDetectionTimeout:           time.Minute, // the workflow competes with the batches for CPU time
		DisableEagerActivities:             true,        // they would favour the worker that runs the workflow
		// By default, heartbeats are delayed for 0.8 of their timeout, so a short pause would lose a batch.
		MaxHeartbeatThrottleInterval: 100 * time.Millisecond,
		OnFatalError:                 func(err error) { fatalErrors <- err },
	})
	a := &activities{logf: logf}
	w.RegisterWorkflowWithOptions(runJob, workflow.RegisterOptions{Name: workflowName})
	w.RegisterActivity(a)
	if err := w.Start(); err != nil {
		return err
	}
	defer a.running.Lock() // waits for the activities to remove their temporary files
	defer w.Stop()
	select {
	case <-ctx.Done():
		return nil
	case err := <-fatalErrors:
		return err
	}
}

// activities is a worker's state. Temporal registers its exported methods under their names.
type activities struct {
	logf    func(format string, args ...any)
	running sync.RWMutex // read-locked by each execution

	cacheMutex sync.Mutex
	model      *earshot.Model // the most recently used
	modelHash  string
}

// An execution is one attempt at an activity.
type execution struct {
	Job
	source, output storage.Store
	attempt        int32                  // counts from 1
	checkpoint     atomic.Pointer[Counts] // sent with each heartbeat, for the next attempt to resume from
}

// execute opens the job's stores and calls work, while it sends heartbeats. It adds the host name to an error.
func (a *activities) execute(
	ctx context.Context, job Job, work func(context.Context, *execution) (Counts, error),
) (Counts, error) {
	a.running.RLock()
	defer a.running.RUnlock()
	e := &execution{Job: job, attempt: activity.GetInfo(ctx).Attempt}
	e.checkpoint.Store(new(Counts))
	_ = activity.GetHeartbeatDetails(ctx, e.checkpoint.Load()) // a first attempt has none
	sendHeartbeat := func() { activity.RecordHeartbeat(ctx, *e.checkpoint.Load()) }
	counts, err := runWithWatchdog(ctx, job.HeartbeatTimeout, sendHeartbeat, func(ctx context.Context) (Counts, error) {
		if err := e.openStores(ctx); err != nil {
			return Counts{}, err
		}
		return work(ctx, e)
	})
	if err != nil {
		host, _ := os.Hostname()
		return Counts{}, fmt.Errorf("on %s: %w", host, err)
	}
	return counts, nil
}

// runWithWatchdog calls work, and sendHeartbeat several times per timeout. If work reports no progress
// for two timeouts, it returns an error without waiting, since a hung read cannot be interrupted.
func runWithWatchdog(
	ctx context.Context, timeout time.Duration, sendHeartbeat func(), work func(context.Context) (Counts, error),
) (Counts, error) {
	// Ticks are counted instead of time, which also passes while the whole process is paused.
	const ticksPerTimeout, maxIdleTicks = 10, 20
	var progressCount atomic.Int64
	ctx, cancel := context.WithCancel(progress.WithCounter(ctx, &progressCount))
	defer cancel()
	var counts Counts
	done := make(chan error, 1)
	go func() {
		var err error
		counts, err = work(ctx)
		done <- err
	}()
	ticks := time.Tick(timeout / ticksPerTimeout)
	for idleTicks := 0; idleTicks < maxIdleTicks; idleTicks++ {
		select {
		case err := <-done:
			return counts, err
		case <-ticks:
			sendHeartbeat()
		}
		if progressCount.Swap(0) > 0 {
			idleTicks = 0
		}
	}
	return Counts{}, fmt.Errorf("no progress for %v, so the storage may have hung",
		timeout*maxIdleTicks/ticksPerTimeout)
}

// openStores fails on a machine that has not mounted the shared output, and would write to its local disk.
func (e *execution) openStores(ctx context.Context) (err error) {
	if e.Version != jobVersion && e.Version != extendedJobVersion {
		const format = "job version is %d, expected %d or %d; run one version on all machines"
		return fmt.Errorf(format, e.Version, jobVersion, extendedJobVersion)
	}
	if e.source, err = storage.Open(e.Source); err != nil {
		return err
	}
	if e.output, err = storage.Open(e.Output); err != nil {
		return err
	}
	if exists, err := storage.Exists(ctx, e.output, jobKey); err != nil || exists {
		return err
	}
	return fmt.Errorf("%s is missing; every worker must have the output at that path", e.output.Path(jobKey))
}

func (a *activities) loadModel(ctx context.Context, e *execution) (*earshot.Model, error) {
	a.cacheMutex.Lock()
	defer a.cacheMutex.Unlock()
	if a.modelHash != e.ModelHash {
		content, err := storage.Read(ctx, e.output, e.modelKey())
		if err != nil {
			return nil, err
		}
		model, err := earshot.Parse(content)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", e.output.Path(e.modelKey()), err)
		}
		a.model, a.modelHash = model, e.ModelHash
	}
	return a.model, nil
}
