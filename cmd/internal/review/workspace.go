// Package review stores a user's decisions about a directory of recordings, and
// retrains a model on them. It never writes to a recording.
package review

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/earshot-audio/earshot"
	"github.com/earshot-audio/earshot/dataset"
	"github.com/earshot-audio/earshot/internal/files"
	"github.com/earshot-audio/earshot/internal/parallel"
	"github.com/earshot-audio/earshot/internal/sqlitefile"
)

// The errors that a request can cause. Test for them with [errors.Is].
var (
	ErrNotFound = errors.New("not found")
	ErrInvalid  = errors.New("invalid request")
	ErrConflict = errors.New("it was decided elsewhere meanwhile")
	ErrBusy     = errors.New("a scan or retraining job is already running; wait for it or stop it")
)

func invalidf(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrInvalid, fmt.Sprintf(format, args...))
}

// Models holds the model for each task. Only the built-in ones differ from each other.
type Models struct{ Classifier, Detector *earshot.Model }

// Options configure a [Workspace].
type Options struct {
	Directory      string           // of recordings
	StateDirectory string           // the directory for the label store and models; by default Directory/.earshot
	Cache          string           // as in [earshot.Options]
	Models         Models           // the initial version
	Dataset        *dataset.Dataset // that Models were trained on, or nil
}

// A Workspace is a directory under review. It is safe for concurrent use.
type Workspace struct {
	root                           *os.Root // recordings are opened or checked through it
	stateDirectory, cacheDirectory string
	db                             *sqlitefile.DB
	directoryKey                   int64  // tells the directory from others that share the store
	sqlIsPresent                   string // the condition that a recording is in it
	refreshMu                      sync.Mutex
	nextRefresh                    atomic.Pointer[time.Time] // the earliest for Summary's next refresh
	datasetRejections              []dataset.Item
	datasetItems                   []dataset.Item // with absolute paths
	initial                        *loadedVersion
	active                         atomic.Pointer[loadedVersion]
	activateMu                     sync.Mutex // keeps active consistent with the table choices
	jobs                           jobRunner
}

// Open indexes the directory's recordings and opens or creates its label store. It
// reactivates the version that last replaced o.Models, if any.
func Open(ctx context.Context, o Options) (_ *Workspace, err error) {
	w := &Workspace{cacheDirectory: o.Cache}
	if w.initial, err = newLoadedVersion(o.Models, initialVersion); err != nil {
		return nil, err
	}
	w.active.Store(w.initial)
	directory, err := filepath.EvalSymlinks(files.Absolute(o.Directory))
	if err != nil {
		return nil, files.WrapError(o.Directory, files.Cause(files.Absolute(o.Directory), err))
	}
	if w.root, err = os.OpenRoot(directory); err != nil {
		return nil, err
	}
	w.setDirectoryKey(directory)
	if o.Dataset != nil {
		w.datasetItems = resolveItems(o.Dataset.Items, directory)
		w.datasetRejections = resolveItems(o.Dataset.Rejections, directory)
	}
	w.stateDirectory, err = filepath.Abs(cmp.Or(o.StateDirectory, filepath.Join(o.Directory, defaultStateName)))
	if err == nil {
		w.db, err = openStore(ctx, w.stateDirectory)
	}
	if err != nil {
		return nil, errors.Join(err, w.root.Close())
	}
	if err := cmp.Or(w.refreshRecordings(ctx), w.warnOfAbsentDecisions(ctx), w.restoreActiveVersion(ctx)); err != nil {
		return nil, errors.Join(err, w.Close())
	}
	return w, nil
}

func (w *Workspace) setDirectoryKey(directory string) {
	w.directoryKey = 1 + int64(xxhash.Sum64String(directory)/4) // positive
	w.sqlIsPresent = fmt.Sprintf("(directory = %d)", w.directoryKey)
}

// resolveItems returns a dataset's items with absolute paths. Those in directory are spelled as
// marks spell them, whichever links lead there.
func resolveItems(items []dataset.Item, directory string) []dataset.Item {
	items = slices.Clone(items)
	for i, item := range items {
		items[i].Path = files.Absolute(item.Path)
		if resolved := files.Resolve(item.Path); files.Contains(directory, resolved) {
			items[i].Path = resolved
		}
		if item.Group == item.Path {
			items[i].Group = items[i].Path
		}
		items[i].Fold = "" // since marks have none
	}
	return items
}

// Close stops any job, and closes the label store and the directory.
func (w *Workspace) Close() error {
	w.StopJob()
	return errors.Join(w.db.Close(), w.root.Close())
}

// Models returns the models of the active version.
func (w *Workspace) Models() Models { return w.active.Load().Models }

// A Summary is a snapshot of a workspace.
type Summary struct {
	Directory        string   `json:"folder"`
	StateDirectory   string   `json:"state"` // see [Options]
	RecordingCount   int      `json:"recordings"`
	UnscannedCount   int      `json:"unscanned"` // by the active version
	PendingCount     int      `json:"pending"`
	AcceptedCount    int      `json:"accepted"`
	RejectedCount    int      `json:"rejected"`
	DatasetItemCount int      `json:"dataset_items"`
	Labels           []string `json:"labels"` // of the model and of accepted marks, sorted
	ActiveVersion    int64    `json:"in_use"` // the active version's ID
	Job              Job      `json:"job"`
	Revision         int64    `json:"revision"`          // changes with any mark or recording
	CallHop          float64  `json:"call_hop,omitzero"` // of the active detector; see [earshot.Description]
}

// Summary returns the workspace's current state. Every few seconds, it first looks for changed recordings.
func (w *Workspace) Summary(ctx context.Context) (Summary, error) {
	if next := w.nextRefresh.Load(); time.Now().After(*next) && !w.jobs.snapshot().Running &&
		w.nextRefresh.CompareAndSwap(next, new(time.Now().Add(time.Hour))) {
		if err := w.refreshRecordings(ctx); err != nil && ctx.Err() == nil {
			w.jobs.addWarning(err.Error())
		}
	}
	countsQuery := `SELECT total_changes(), * FROM
		(SELECT count(*), count(*) FILTER (WHERE scanned != ?) FROM recordings WHERE ` + w.sqlIsPresent + `),
		(SELECT count(*) FILTER (WHERE status = 'pending' AND ` + sqlIsNotDeleted + `),
			count(*) FILTER (WHERE status = 'accepted'),
			count(*) FILTER (WHERE status = 'rejected')` + sqlFromMarks + " WHERE " + w.sqlIsPresent + ")"
	active := w.active.Load()
	s := Summary{
		Directory: w.root.Name(), StateDirectory: w.stateDirectory, DatasetItemCount: len(w.datasetItems),
		ActiveVersion: active.id, Job: w.jobs.snapshot(), CallHop: active.Detector.Describe().CallHop,
	}
	row := w.db.QueryRowContext(ctx, countsQuery, active.digest)
	err := row.Scan(&s.Revision, &s.RecordingCount, &s.UnscannedCount, &s.PendingCount, &s.AcceptedCount,
		&s.RejectedCount)
	if err != nil {
		return s, err
	}
	fields := func(label *string) []any { return []any{label} }
	labels, err := sqlitefile.Query(w.db, fields,
		"SELECT DISTINCT label"+sqlFromMarks+" WHERE status = 'accepted' AND "+w.sqlIsPresent)
	s.Labels = slices.Compact(slices.Sorted(slices.Values(append(labels, active.Detector.Classes()...))))
	return s, err
}

// A Job is the state of the latest scan or retraining.
type Job struct {
	Kind     string   `json:"kind"` // scan or retrain; empty before the first job
	Running  bool     `json:"running"`
	Stage    string   `json:"stage"`
	Progress float64  `json:"done"` // the completed fraction of Stage
	Error    string   `json:"error,omitzero"`
	Warnings []string `json:"warnings,omitzero"`
}

// A jobRunner runs one job at a time, in the background.
type jobRunner struct {
	mu   sync.Mutex
	job  Job
	stop func() // cancels the job and waits for it
}

func (r *jobRunner) start(kind string, run func(context.Context) error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.job.Running {
		return ErrBusy
	}
	r.job = Job{Kind: kind, Running: true, Stage: "starting"}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		defer cancel()
		err := parallel.Catch(func() error { return run(ctx) })
		r.mu.Lock()
		defer r.mu.Unlock()
		r.job.Running = false
		if err != nil && ctx.Err() == nil {
			r.job.Error = err.Error()
		}
	})
	r.stop = func() {
		cancel()
		running.Wait()
	}
	return nil
}

func (r *jobRunner) snapshot() Job {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.job
}

func (r *jobRunner) setProgress(stage string, fraction float64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.job.Stage, r.job.Progress = stage, fraction
}

func (r *jobRunner) addWarning(message string) {
	const maxWarnings = 100
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.job.Warnings) > maxWarnings || slices.Contains(r.job.Warnings, message) {
		return
	}
	if len(r.job.Warnings) == maxWarnings {
		message = fmt.Sprintf("warnings after the first %d are omitted", maxWarnings)
	}
	r.job.Warnings = append(r.job.Warnings, message)
}

// StopJob cancels any scan or retraining, and waits for it to end.
func (w *Workspace) StopJob() {
	w.jobs.mu.Lock()
	stop := w.jobs.stop
	w.jobs.mu.Unlock()
	if stop != nil {
		stop()
	}
}
