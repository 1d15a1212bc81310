package index

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/internal/files"
	"github.com/earshot-audio/earshot/internal/parallel"
	"github.com/earshot-audio/earshot/warning"
)

// A scan is one of an update's paths, and what the index held there before.
type scan struct {
	path          string // as given
	entries       []entry
	hasRecordings bool
}

// planJobs compares the stamps of the files at paths with the index, and queues a job for each that differs.
func (u *updater) planJobs(ctx context.Context, paths []string) error {
	for _, path := range paths {
		if err := u.scanPath(ctx, path); err != nil {
			return err
		}
	}
	if err := u.markReplacedCards(ctx); err != nil {
		return err
	}
	return u.db.Read(ctx, func(tx *sql.Tx) error {
		return tx.QueryRow("SELECT coalesce(max(id), 0) FROM files").Scan(&u.lastFileID)
	})
}

func (u *updater) scanPath(ctx context.Context, path string) (err error) {
	if path == "-" {
		return u.reportUnreadable(errors.New("cannot index standard input, since hits need a path; save it to a file"))
	}
	s := scan{path: path}
	if s.entries, err = u.readEntriesBelow(ctx, files.Absolute(path)); err != nil {
		return err
	}
	onlineEntries := map[string]entry{}
	for _, e := range s.entries {
		if !e.isOffline {
			onlineEntries[e.path] = e
		}
	}
	var found []job
	hasErrors := false
	for foundPath, err := range audio.Find(path) {
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case err == nil:
			s.hasRecordings = true
			if u.Include == nil || u.Include(foundPath) {
				found = append(found, job{foundPath: foundPath})
			} else {
				u.isPartial = true
			}
		case !u.Prune || len(s.entries) == 0 || !files.IsMissing(foundPath):
			hasErrors = true
			if err := u.reportUnreadable(err); err != nil {
				return err
			}
		}
	}
	if !s.hasRecordings && !hasErrors && len(s.entries) == 0 {
		return u.reportUnreadable(fmt.Errorf("%s: no recordings in this directory", path))
	}
	u.scans = append(u.scans, s)
	err = parallel.Try(ctx, len(found), func(i int) error {
		j := &found[i]
		j.path = files.Absolute(j.foundPath)
		j.Identity, j.err = files.Inspect(j.foundPath)
		j.previous = onlineEntries[j.path]
		return nil
	})
	for i := 0; i < len(found) && err == nil; i++ {
		err = u.queueIfChanged(found[i])
	}
	return err
}

func (u *updater) queueIfChanged(j job) error {
	if _, isFound := u.contentByPath[j.path]; isFound {
		return nil
	}
	switch {
	case j.err != nil:
		return u.reportUnreadable(j.err)
	case j.Sample == "":
		const format = "%s: only regular files can be indexed, since a hit must be readable again"
		return u.reportUnreadable(fmt.Errorf(format, j.foundPath))
	case j.HasStampOf(j.previous.Identity):
		u.contentByPath[j.path] = j.previous.Content
		u.changes.Unchanged++
	default:
		u.contentByPath[j.path] = ""
		j.entry = newEntry(j.path, j.Identity, u.mounts)
		u.jobs = append(u.jobs, j)
	}
	return nil
}

func newEntry(path string, identity files.Identity, mounts mountCache) entry {
	return entry{path: path, mountLength: len(mounts.findMountPoint(filepath.Dir(path))), Identity: identity}
}

// markReplacedCards marks a directory's recordings offline if it had several, and now has
// only others. This comes before any job, so that an interrupted update decides the same.
func (u *updater) markReplacedCards(ctx context.Context) error {
	const minRecordings = 2
	isFound := map[string]bool{} // by Sample
	for _, j := range u.jobs {
		isFound[j.Sample] = true
	}
	mayBePresent := func(e *entry) bool { return e.Sample == "" || isFound[e.Sample] || !e.IsAbsentFrom(e.path) }
	var replaced []entry
	isReplaced := map[string]bool{}            // by path
	onlineByDirectory := map[string][]*entry{} // the files that a shell pattern names count together
	for _, s := range u.scans {
		directory := s.path
		if files.IsRegular(s.path) {
			directory = filepath.Dir(s.path)
		}
		for i, e := range s.entries {
			if s.hasRecordings && !e.isOffline {
				onlineByDirectory[directory] = append(onlineByDirectory[directory], &s.entries[i])
			}
		}
	}
	for _, online := range onlineByDirectory {
		if u.Prune || len(online) < minRecordings || slices.ContainsFunc(online, mayBePresent) {
			continue
		}
		for _, e := range online {
			e.isOffline, isReplaced[e.path] = true, true
			replaced = append(replaced, *e)
		}
	}
	if len(replaced) == 0 {
		return nil
	}
	for i, j := range u.jobs {
		if isReplaced[j.path] {
			u.jobs[i].previous = entry{}
		}
	}
	return u.db.Write(ctx, func(tx *sql.Tx) error {
		update, err := tx.Prepare("UPDATE files SET offline = 1 WHERE path = ? AND content = ?")
		for i := 0; i < len(replaced) && err == nil; i++ {
			_, err = update.Exec(replaced[i].path, replaced[i].Content)
		}
		return err
	})
}

// queueRemovals removes the entries of the recordings that have moved or were deleted.
// It comes after the jobs, which reuse the codes of the former.
func (u *updater) queueRemovals(ctx context.Context) error {
	moved, err := u.findMovedEntries(ctx)
	if err != nil {
		return err
	}
	isDecided := map[[2]string]bool{} // by path and content
	// decide reports whether an entry stays although its recording is absent.
	decide := func(e entry, isObsolete bool) bool {
		key := [2]string{e.path, e.Content}
		wasDecided := isDecided[key]
		isDecided[key] = true
		if isObsolete && !wasDecided {
			u.queueRemoval(e)
		}
		return !isObsolete && !wasDecided
	}
	for _, e := range moved {
		decide(e, true)
	}
	for _, s := range u.scans {
		keptCount := 0
		for _, e := range s.entries {
			if !u.isVacated(e) || !e.isOffline && !files.IsMissing(e.path) {
				continue
			}
			// A directory without recordings is assumed to be an empty mount point.
			isDeleted := !e.isOffline && s.hasRecordings && u.mounts.isReachable(e.path, e.mountLength)
			if decide(e, u.Prune || isDeleted) {
				keptCount++
			}
		}
		if keptCount > 0 {
			const message = "%d missing recordings stay in the index, as their drive or card may be unmounted"
			u.Warn(warning.New(warning.MissingRecordings, message, keptCount).WithPath(s.path))
		}
	}
	return nil
}

// isVacated reports whether the update neither found an entry's recording at its path, nor replaced the entry.
func (u *updater) isVacated(e entry) bool {
	content, isFound := u.contentByPath[e.path]
	return !isFound || e.isOffline && content != e.Content
}

// findMovedEntries returns the former entries of the recordings that were found at other paths.
// If most of a directory has moved and it is gone, the rest was deleted, and is included.
func (u *updater) findMovedEntries(ctx context.Context) ([]entry, error) {
	contents, _ := json.Marshal(slices.Collect(maps.Values(u.contentByPath))) // strings cannot fail
	moved, err := u.readEntries(ctx, "content != '' AND content IN (SELECT value FROM json_each(?))", string(contents))
	moved = slices.DeleteFunc(moved, func(e entry) bool {
		return !u.isVacated(e) || !e.isOffline && !e.IsAbsentFrom(e.path)
	})
	movedCounts := map[string]int{} // by missing directory
	for _, e := range moved {
		top := ""
		for path := filepath.Dir(e.path); path != top && files.IsMissing(path); path = filepath.Dir(path) {
			top = path
		}
		if top != "" && filepath.IsAbs(top) && u.mounts.isReachable(e.path, e.mountLength) {
			movedCounts[top]++
		}
	}
	for directory, movedCount := range movedCounts {
		rest, readErr := u.readEntriesBelow(ctx, directory)
		err = cmp.Or(err, readErr)
		for _, e := range rest {
			if 2*movedCount > len(rest) && !u.isPartial && !e.isOffline && u.mounts.isReachable(e.path, e.mountLength) {
				moved = append(moved, e)
			}
		}
	}
	return moved, err
}
