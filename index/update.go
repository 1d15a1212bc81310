package index

import (
	"cmp"
	"context"
	"database/sql"
	"path/filepath"
	"slices"
	"time"

	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/internal/batch"
	"github.com/earshot-audio/earshot/internal/files"
	"github.com/earshot-audio/earshot/warning"
)

// UpdateOptions are all optional. The callbacks are never called concurrently.
type UpdateOptions struct {
	// Include filters the recordings, by their paths as found.
	Include func(path string) bool
	// Prune removes every missing recording, even if its drive appears to be unmounted.
	Prune bool
	// Progress reports how many of the new and changed recordings are done.
	Progress func(done, total int)
	// Warn receives each warning.
	Warn func(warning.Warning)
	// Unreadable receives the error of each path that cannot be read, and the update
	// continues. If it is nil, the first such error ends the update.
	Unreadable func(error)
}

// Changes counts recordings by outcome.
type Changes struct {
	Added     int `json:"added"`
	Changed   int `json:"changed"`
	Unchanged int `json:"unchanged"`
	Removed   int `json:"removed"`
	Windows   int `json:"windows"` // of those added and changed
}

// Add adds other's counts to c's.
func (c *Changes) Add(other Changes) {
	c.Added += other.Added
	c.Changed += other.Changed
	c.Unchanged += other.Unchanged
	c.Removed += other.Removed
	c.Windows += other.Windows
}

func (c *Changes) countStored(r recording, wasIndexed bool) {
	c.Windows += len(r.windows)
	if wasIndexed {
		c.Changed++
	} else {
		c.Added++
	}
}

// Update synchronises the index with the recordings at paths, which are files or
// directories. It encodes those whose content is new, follows those that have moved, and
// removes those that were deleted. If a directory holds none of its former recordings, it is
// taken for another card, and they stay as [Hit.Offline]. The index's file becomes no more
// readable than the recordings.
//
// It commits whole recordings about once per second, so after an error or a crash
// the next call resumes from there.
func (ix *Index) Update(ctx context.Context, paths []string, o UpdateOptions) (Changes, error) {
	if o.Progress == nil {
		o.Progress = func(int, int) {}
	}
	if o.Warn == nil {
		o.Warn = func(warning.Warning) {}
	}
	u := updater{Index: ix, UpdateOptions: o, contentByPath: map[string]string{}, mounts: mountCache{}}
	if err := u.planJobs(ctx, paths); err != nil {
		return u.changes, err
	}
	u.lastCommit = time.Now()
	err := batch.Job[job, job]{
		Work: func(j job, emit func(...job) error) error {
			if batch.IsLarge(j.Size) { // it is slow, so commit the finished jobs first
				if err := u.commit(ctx); err != nil {
					return err
				}
			}
			j.warnings, j.err = u.runJob(ctx, &j)
			return emit(j)
		},
		IsLarge: func(j job) bool { return batch.IsLarge(j.Size) },
		Consume: func(jobs ...job) error { return u.finishJob(ctx, jobs[0]) },
		Fail:    func(err error) error { return err },
	}.Run(ctx, slices.Values(u.jobs))
	if err == nil {
		err = u.queueRemovals(ctx)
	}
	// Finished work is committed after a cancellation too, unless the index is locked.
	const gracePeriod = 2 * time.Second
	commitCtx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(gracePeriod, cancel) })()
	err = cmp.Or(err, u.commit(commitCtx))
	return u.changes, err
}

// An updater is the state of one call of [Index.Update].
type updater struct {
	*Index
	UpdateOptions
	contentByPath map[string]string // of the files found, by absolute path; empty until it is known
	mounts        mountCache
	scans         []scan
	jobs          []job
	lastFileID    int64 // before the update
	isPartial     bool  // Include has excluded a recording
	doneCount     int
	changes       Changes

	lastCommit time.Time
	removed    []entry     // since lastCommit
	added      []recording // likewise
}

// A job is a file whose path or stamp is new.
type job struct {
	recording
	foundPath string // may be relative
	previous  entry  // at its path; zero if there is none
	migrated  entry  // of version 1, at any path, whose codes it has taken
	warnings  []warning.Warning
	err       error
}

// isUnchanged reports whether only the stamp is new.
func (j *job) isUnchanged() bool { return j.migrated.path == j.path || j.previous.Content == j.Content }

func (u *updater) reportUnreadable(err error) error {
	if u.Unreadable == nil {
		return err
	}
	u.Unreadable(err)
	return nil
}

// runJob identifies a file, and encodes it unless the index had its content before the update.
func (u *updater) runJob(ctx context.Context, j *job) (_ []warning.Warning, err error) {
	if j.Identity, err = files.Identify(ctx, j.foundPath, files.Identity{}); err != nil {
		return nil, err
	}
	var candidates []recording
	if u.lastFileID > 0 {
		err = u.db.Read(ctx, func(tx *sql.Tx) error {
			candidates, _, err = readRecordings(tx, "content = ? AND id <= ? LIMIT 1", j.Content, u.lastFileID)
			if err == nil && len(candidates) == 0 {
				const condition = "size = ? AND modified = ? AND +content = '' ORDER BY path != ? LIMIT 8"
				candidates, _, err = readRecordings(tx, condition, j.Size, j.Modified, j.path)
			}
			return err
		})
	}
	if err != nil {
		return nil, err
	}
	for _, r := range candidates {
		if r.Content == "" {
			if r.path != j.path && !files.IsMissing(r.path) || !u.hasCodesOf(ctx, r, j.foundPath) {
				continue
			}
			j.migrated = r.entry
		}
		j.seconds, j.windows = r.seconds, r.windows
		return nil, nil
	}
	return u.encodeFile(ctx, &j.recording, j.foundPath)
}

// hasCodesOf tests an entry of version 1, which has no digest, by encoding its longest window again.
func (ix *Index) hasCodesOf(ctx context.Context, r recording, path string) bool {
	const minCosine = 0.98 // quantisation alone leaves 0.985
	if len(r.windows) == 0 {
		return false
	}
	w := slices.MaxFunc(r.windows, func(a, b window) int { return cmp.Compare(a.length, b.length) })
	options, span := ix.AudioOptions(), ix.newSpan(path, w.start, w.length)
	options.Start, options.End = span.Start, span.End
	stream, err := audio.Open(ctx, path, options)
	if err != nil {
		return false
	}
	defer stream.Close()
	example, err := ix.ExampleFrom(stream)
	var stored vector
	w.dequantize(&stored)
	stored.normalize()
	return err == nil && stored.dot(&example.vector) >= minCosine
}

func (u *updater) queueRemoval(e entry) {
	u.removed = append(u.removed, e)
	u.changes.Removed++
}

func (u *updater) finishJob(ctx context.Context, j job) error {
	const commitInterval = time.Second
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	u.doneCount++
	u.Progress(u.doneCount, len(u.jobs))
	if j.err != nil {
		if j.previous.path != "" && j.Content != "" && !j.isUnchanged() {
			u.queueRemoval(j.previous) // its indexed audio no longer exists
		}
		return u.reportUnreadable(j.err)
	}
	for _, w := range j.warnings {
		u.Warn(w.WithPath(j.foundPath))
	}
	files.Restrict(u.db.Path, j.path)
	u.added = append(u.added, j.recording)
	u.contentByPath[j.path] = j.Content
	if j.migrated.path != "" && j.migrated.path != j.path {
		u.removed = append(u.removed, j.migrated)
	}
	if j.isUnchanged() {
		u.changes.Unchanged++
	} else {
		u.changes.countStored(j.recording, j.previous.path != "")
	}
	if time.Since(u.lastCommit) < commitInterval {
		return nil
	}
	return u.commit(ctx)
}

func (u *updater) commit(ctx context.Context) error {
	err := u.store(ctx, u.removed, u.added)
	if err == nil {
		u.removed, u.added = nil, nil
		u.lastCommit = time.Now()
	}
	return err
}

// An EncodedRecording holds the codes of a recording, ready for [Index.Add].
type EncodedRecording struct {
	// Name is the File of its hits. It is the absolute path, but may be changed, as for a downloaded copy.
	Name     string
	Warnings []warning.Warning // from decoding it

	recording recording
}

// Encode encodes one file without modifying the index. With [Index.Add], it serves
// programs that find or download recordings themselves; others call [Index.Update].
func (ix *Index) Encode(ctx context.Context, path string) (EncodedRecording, error) {
	absolutePath, err := filepath.Abs(path)
	if err != nil {
		return EncodedRecording{}, err
	}
	identity, err := files.Identify(ctx, path, files.Identity{})
	if err != nil {
		return EncodedRecording{}, err
	}
	r := recording{entry: newEntry(absolutePath, identity, mountCache{})}
	warnings, err := ix.encodeFile(ctx, &r, path)
	return EncodedRecording{absolutePath, warnings, r}, err
}

// Add atomically stores results of this index's [Index.Encode], replacing any recordings of the same names.
func (ix *Index) Add(ctx context.Context, recordings ...EncodedRecording) error {
	added := make([]recording, len(recordings))
	for i, s := range recordings {
		added[i] = s.recording
		files.Restrict(ix.db.Path, s.recording.path)
		if s.Name != s.recording.path {
			added[i].path, added[i].mountLength = s.Name, 0
		}
	}
	return ix.store(ctx, nil, added)
}
