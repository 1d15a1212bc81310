package cluster

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"reflect"
	"slices"
	"time"
	"unicode/utf8"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/contrib/envconfig"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/log"

	"github.com/earshot-audio/earshot"
	"github.com/earshot-audio/earshot/cmd/internal/storage"
)

// A Client is a connection to a Temporal task queue.
type Client struct {
	temporal client.Client
	queue    string
}

// Dial uses the temporal command's environment variables and profiles. A non-empty address overrides theirs.
func Dial(ctx context.Context, address, queue string, logger *slog.Logger) (*Client, error) {
	options, err := envconfig.LoadDefaultClientOptions()
	if err != nil {
		return nil, fmt.Errorf("cannot load the Temporal configuration: %w", err)
	}
	options.HostPort = cmp.Or(address, options.HostPort, client.DefaultHostPort)
	options.Logger = log.NewStructuredLogger(logger)
	temporal, err := client.DialContext(ctx, options)
	if err != nil {
		return nil, fmt.Errorf("cannot reach Temporal at %s; start it, or set the address: %w", options.HostPort, err)
	}
	return &Client{temporal, queue}, nil
}

// Close closes the connection. Jobs keep running.
func (c *Client) Close() { c.temporal.Close() }

// Submit starts a job, or resumes it if its output already holds the same job. The model is nil for [Index].
func (c *Client) Submit(ctx context.Context, job Job, model *earshot.Model) (resumed bool, err error) {
	source, sourceErr := storage.Open(job.Source)
	output, outputErr := storage.Open(job.Output)
	if err := cmp.Or(sourceErr, outputErr); err != nil {
		return false, err
	}
	job.Version = jobVersion
	if len(job.Thresholds) > 0 || job.Zone != "" {
		job.Version = extendedJobVersion
	}
	job.Source, job.Output = source.String(), output.String()
	if !utf8.ValidString(job.Source + job.Output) {
		return false, fmt.Errorf("source %q and output %q must be UTF-8; use a symbolic link", source, output)
	}
	if err := storage.ValidateSource(ctx, source); err != nil {
		return false, err
	}
	var modelFile bytes.Buffer
	if model != nil {
		if err := model.Write(&modelFile); err != nil {
			return false, err
		}
		job.ModelHash = fmt.Sprintf("%x", sha256.Sum256(modelFile.Bytes()))
	}
	if resumed, err = c.reserveOutput(ctx, output, job); err != nil {
		return false, err
	}
	storage.Restrict(output, source)
	if model != nil {
		if err := storage.Write(ctx, output, job.modelKey(), modelFile.Bytes()); err != nil {
			return false, err
		}
	}
	_, err = c.temporal.ExecuteWorkflow(ctx, client.StartWorkflowOptions{
		ID: workflowID(output), TaskQueue: c.queue, WorkflowExecutionErrorWhenAlreadyStarted: !resumed,
	}, workflowName, job, Progress{})
	return resumed, err
}

// reserveOutput stores job in an empty output, or reports that output already holds an equivalent job.
func (c *Client) reserveOutput(ctx context.Context, output storage.Store, job Job) (resumed bool, err error) {
	var summary Status
	if err := readJSON(ctx, output, summaryKey, &summary); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return false, err
	}
	var stored Job
	switch err := readJSON(ctx, output, jobKey, &stored); {
	case summary.Done.Unreadable > 0 && err == nil && isEquivalent(stored, job):
		return true, output.Remove(ctx, summaryKey) // to try the unreadable recordings again
	case summary.State == Done:
		return false, fmt.Errorf("%s holds a finished job; choose another output", output)
	case err == nil && isEquivalent(stored, job):
		return true, nil
	case err == nil:
		return false, fmt.Errorf("%s has another source, model or options; choose another output", output.Path(jobKey))
	case !errors.Is(err, fs.ErrNotExist):
		return false, err
	}
	if isEmpty, err := output.IsEmpty(ctx); err != nil || !isEmpty {
		return false, cmp.Or(err, fmt.Errorf("%s is not empty; choose another output", output))
	}
	id := workflowID(output)
	run, err := c.temporal.DescribeWorkflowExecution(ctx, id, "")
	if err == nil && run.GetWorkflowExecutionInfo().GetStatus() == enums.WORKFLOW_EXECUTION_STATUS_RUNNING {
		return false, fmt.Errorf(
			"an earlier job is still running with output %s; run 'temporal workflow terminate -w %s'", output, id)
	}
	return false, writeJSON(ctx, output, jobKey, job)
}

// isEquivalent ignores the differences that do not affect a job's results.
func isEquivalent(a, b Job) bool {
	for _, job := range []*Job{&a, &b} {
		job.HeartbeatTimeout = 0
		job.Classes = slices.Sorted(slices.Values(job.Classes))
	}
	return reflect.DeepEqual(a, b)
}

// A State is a phase of a job.
type State string

// A job passes through the first four states in order, unless it is stopped.
const (
	Listing State = "listing"
	Running State = "running"
	Joining State = "joining"
	Done    State = "done"
	Stopped State = "stopped" // failed or cancelled; it can be submitted again
)

// Status describes a job. The final status is stored as summary.json.
type Status struct {
	Version      int    `json:"version"`
	State        State  `json:"state"`
	Task         Task   `json:"task"`
	Source       string `json:"source"`
	ResultsPath  string `json:"results"`
	ProblemsPath string `json:"problems"`
	WorkflowID   string `json:"workflow"`
	Progress
	ActiveCount int  `json:"active"`              // of activities that are executing
	NoWorkers   bool `json:"unattended,omitzero"` // none has polled the queue in the last few minutes
}

func newStatus(job Job, output storage.Store) Status {
	return Status{
		Version: jobVersion, Task: job.Task, Source: job.Source, WorkflowID: workflowID(output),
		ResultsPath: output.Path(resultKeys[job.Task]), ProblemsPath: output.Path(problemsKey),
	}
}

// FetchStatus returns the status of the job whose output is at location.
func (c *Client) FetchStatus(ctx context.Context, location string) (s Status, err error) {
	output, err := storage.Open(location)
	if err != nil {
		return s, err
	}
	// Temporal is queried first, so that a workflow described as completed has written its summary.
	run, describeErr := c.temporal.DescribeWorkflowExecution(ctx, workflowID(output), "")
	if err := readJSON(ctx, output, summaryKey, &s); !errors.Is(err, fs.ErrNotExist) {
		return s, err
	}
	var job Job
	if err := readJSON(ctx, output, jobKey, &job); errors.Is(err, fs.ErrNotExist) {
		return s, fmt.Errorf("%s: no job has this output", output)
	} else if err != nil {
		return s, err
	}
	s = newStatus(job, output)
	if _, isNotFound := errors.AsType[*serviceerror.NotFound](describeErr); isNotFound {
		s.State, s.Error = Stopped, "this Temporal server has no workflow "+s.WorkflowID
		return s, nil
	} else if describeErr != nil {
		return s, describeErr
	}
	err = c.updateStatus(ctx, &s, run)
	return s, err
}

// updateStatus fills in the fields of s that only Temporal has while a job is unfinished.
func (c *Client) updateStatus(
	ctx context.Context, s *Status, run *workflowservice.DescribeWorkflowExecutionResponse,
) error {
	info := run.GetWorkflowExecutionInfo()
	memo := info.GetMemo().GetFields()[progressMemoKey]
	if err := converter.GetDefaultDataConverter().FromPayload(memo, &s.Progress); err != nil {
		return err
	}
	switch state := info.GetStatus(); {
	case state == enums.WORKFLOW_EXECUTION_STATUS_FAILED:
		failure := c.temporal.GetWorkflow(ctx, s.WorkflowID, info.GetExecution().GetRunId()).Get(ctx, nil)
		s.State, s.Error = Stopped, describeFailure(failure)
		return nil
	case state != enums.WORKFLOW_EXECUTION_STATUS_RUNNING && state != enums.WORKFLOW_EXECUTION_STATUS_CONTINUED_AS_NEW:
		s.State, s.Error = Stopped, "the workflow status is "+state.String()
		return nil
	case s.Listed.Batches == 0:
		s.State = Listing
	case s.nextBatchIndex() < s.Listed.Batches:
		s.State = Running
	default:
		s.State = Joining
	}
	for _, pending := range run.GetPendingActivities() {
		if pending.GetState() == enums.PENDING_ACTIVITY_STATE_STARTED {
			s.ActiveCount++
		}
		if failure := pending.GetLastFailure(); failure != nil {
			s.Error = failure.GetMessage()
		}
	}
	queue, err := c.temporal.DescribeTaskQueue(ctx, info.GetTaskQueue(), enums.TASK_QUEUE_TYPE_WORKFLOW)
	s.NoWorkers = s.ActiveCount == 0 && len(queue.GetPollers()) == 0
	return err
}

// Wait polls a job until it is done or stopped, and passes each earlier status to onPoll.
func (c *Client) Wait(ctx context.Context, location string, onPoll func(Status)) (Status, error) {
	const pollInterval = 3 * time.Second
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	workflowEnded := make(chan struct{}, 1)
	go func() { // only shortens the last interval
		if output, err := storage.Open(location); err == nil {
			_ = c.temporal.GetWorkflow(ctx, workflowID(output), "").Get(ctx, nil)
			workflowEnded <- struct{}{}
		}
	}()
	for {
		s, err := c.FetchStatus(ctx, location)
		if err != nil || s.State == Done || s.State == Stopped {
			return s, err
		}
		onPoll(s)
		select {
		case <-workflowEnded:
		case <-time.After(pollInterval):
		}
	}
}
