package review

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/internal/files"
	"github.com/earshot-audio/earshot/internal/parallel"
	"github.com/earshot-audio/earshot/internal/sqlitefile"
)

// A recordingRow stands for one recording's audio, wherever it goes. Its Content is computed only
// once the recording is used, so that a large directory opens quickly.
type recordingRow struct {
	id        int64
	name      string // relative to the directory, with slashes
	directory int64  // the key of the one that it is in, or 0 if it is absent
	files.Identity
}

const (
	recordingColumns = "id, file, directory, size, modified, changed, sample, content"
	// sqlSaveRecording inserts a row whose ID is 0, and updates any other.
	sqlSaveRecording = "INSERT INTO recordings (" + recordingColumns + `)
		VALUES (nullif(?1, 0), ?2, ?3, ?4, ?5, ?6, ?7, ?8) ON CONFLICT DO UPDATE
		SET (file, directory, size, modified, changed, sample, content) = (?2, ?3, ?4, ?5, ?6, ?7, ?8)`
)

// listFields returns pointers to the fields, in the order of recordingColumns.
func (r *recordingRow) listFields() []any {
	return []any{&r.id, &r.name, &r.directory, &r.Size, &r.Modified, &r.Changed, &r.Sample, &r.Content}
}

func queryRecordings(db sqlitefile.Querier, clauses string, args ...any) ([]recordingRow, error) {
	query := "SELECT " + recordingColumns + " FROM recordings WHERE " + clauses
	return sqlitefile.Query(db, (*recordingRow).listFields, query, args...)
}

// describes reports whether a stored row is of a file that was found under its name.
func (w *Workspace) describes(r, file recordingRow) bool {
	switch {
	case r.Content != "":
		return r.Content == file.Content
	case r.Sample != "":
		return r.Sample == file.Sample // it has no marks
	}
	// The row is from version 1. A store inside the directory is not shared, but may have been copied with it,
	// to new times.
	return file.Matches(r.Identity) || r.Size == file.Size &&
		files.Contains(w.root.Name(), files.Resolve(w.stateDirectory))
}

// refreshRecordings synchronises the table recordings with the directory. An absent
// recording keeps its marks, which return with its audio, under any name.
func (w *Workspace) refreshRecordings(ctx context.Context) error {
	w.refreshMu.Lock()
	defer w.refreshMu.Unlock()
	// Polling may take a twentieth of the time.
	const minInterval, intervalFactor = 2 * time.Second, 20
	defer func(start time.Time) {
		w.nextRefresh.Store(new(time.Now().Add(max(minInterval, intervalFactor*time.Since(start)))))
	}(time.Now())
	stored, err := queryRecordings(w.db, "true ORDER BY directory != ?, id", w.directoryKey)
	if err != nil {
		return err
	}
	found, err := w.findRecordings(ctx, stored)
	if err != nil {
		return err
	}
	isStored := map[recordingRow]bool{}
	for _, r := range stored {
		isStored[r] = true
	}
	absent := w.matchRecordings(found, stored)
	changed := slices.DeleteFunc(slices.Clone(found), func(r recordingRow) bool { return isStored[r] })
	for _, r := range changed {
		for _, name := range []string{storeFileName, modelsDirectoryName} {
			files.Restrict(filepath.Join(w.stateDirectory, name), w.absolutePath(r.name))
		}
	}
	for _, r := range absent {
		if r.directory == w.directoryKey {
			r.directory = 0
			changed = append(changed, r)
		}
	}
	if len(changed) == 0 {
		return nil
	}
	return w.db.Write(ctx, func(tx *sql.Tx) error {
		save, err := tx.Prepare(sqlSaveRecording)
		for i := 0; i < len(changed) && err == nil; i++ {
			_, err = save.Exec(changed[i].listFields()...)
		}
		if err != nil {
			return err
		}
		return w.mergeCopies(tx, absent, found)
	})
}

// findRecordings returns the directory's files, without IDs. Those that may have marks have their Content.
func (w *Workspace) findRecordings(ctx context.Context, stored []recordingRow) (found []recordingRow, err error) {
	// A linked directory would give its recordings a second name, or be outside the root.
	for path, err := range files.Walk(w.root.Name(), files.SkipLinks, audio.HasExtension) {
		if ctx.Err() != nil || err != nil && path == w.root.Name() {
			return nil, cmp.Or(context.Cause(ctx), err)
		}
		name, _ := filepath.Rel(w.root.Name(), path)
		if err := w.validateFile(name); err == nil {
			found = append(found, recordingRow{name: filepath.ToSlash(name), directory: w.directoryKey})
		}
	}
	isKnownSample, identityByStamp := map[string]bool{}, map[files.Identity]files.Identity{}
	for _, r := range stored {
		if stamp := r.Identity; r.Content != "" {
			stamp.Content = ""
			isKnownSample[r.Sample], identityByStamp[stamp] = true, r.Identity
		}
	}
	// Version 1 knew recordings by name alone.
	isLegacyName := map[string]bool{}
	legacy, err := queryRecordings(w.db, "sample = '' AND id IN (SELECT recording FROM marks)")
	for _, r := range legacy {
		isLegacyName[r.name] = true
	}
	if err != nil {
		return nil, err
	}
	err = parallel.Try(ctx, len(found), func(i int) error {
		r, path := &found[i], w.absolutePath(found[i].name)
		identity, err := files.Inspect(path)
		if err == nil && (isKnownSample[identity.Sample] || isLegacyName[r.name]) {
			identity, err = files.Identify(ctx, path, identityByStamp[identity])
		}
		if err != nil {
			w.jobs.addWarning(err.Error())
			return nil
		}
		r.Identity = identity
		return nil
	})
	found = slices.DeleteFunc(found, func(r recordingRow) bool { return r.Sample == "" })
	return found, cmp.Or(err, context.Cause(ctx))
}

// matchRecordings gives each found file the ID of the stored row with its name and content, or else
// of any with its content. It returns the rows that are left.
func (w *Workspace) matchRecordings(found, stored []recordingRow) (absent []recordingRow) {
	isMatched := map[int64]bool{}
	for _, getKey := range []func(recordingRow) string{
		func(r recordingRow) string { return r.name },
		func(r recordingRow) string { return r.Content },
	} {
		rowsByKey := map[string][]recordingRow{}
		for _, r := range stored {
			if key := getKey(r); key != "" && !isMatched[r.id] {
				rowsByKey[key] = append(rowsByKey[key], r)
			}
		}
		for i, file := range found {
			rows := rowsByKey[getKey(file)]
			match := slices.IndexFunc(rows, func(r recordingRow) bool { return w.describes(r, file) })
			if file.id == 0 && match >= 0 {
				found[i].id, isMatched[rows[match].id] = rows[match].id, true
				rowsByKey[getKey(file)] = slices.Delete(rows, match, match+1)
			}
		}
	}
	return slices.DeleteFunc(stored, func(r recordingRow) bool { return isMatched[r.id] })
}

// mergeCopies moves the decisions of each absent recording to a copy that is present. The copy is scanned again.
func (w *Workspace) mergeCopies(tx *sql.Tx, absent, found []recordingRow) error {
	idByContent := map[string]int64{}
	for _, r := range found {
		idByContent[r.Content] = r.id
	}
	for _, r := range absent {
		id := idByContent[r.Content]
		if r.Content == "" || id == 0 || r.directory != 0 && r.directory != w.directoryKey {
			continue
		}
		result, err := tx.Exec("UPDATE marks SET recording = ? WHERE recording = ? AND status != 'pending'", id, r.id)
		if err != nil {
			return err
		}
		if count, _ := result.RowsAffected(); count > 0 {
			if _, err := tx.Exec("UPDATE recordings SET scanned = '' WHERE id = ?", id); err != nil {
				return err
			}
		}
	}
	return nil
}

// warnOfAbsentDecisions says how many decisions are kept for audio that is not in the directory.
func (w *Workspace) warnOfAbsentDecisions(ctx context.Context) error {
	query := "SELECT count(*), coalesce(min(file), '')" + sqlFromMarks + " WHERE status != 'pending' AND NOT " +
		w.sqlIsPresent
	var count int
	var name string
	err := w.db.QueryRowContext(ctx, query).Scan(&count, &name)
	if count > 0 {
		w.jobs.addWarning(fmt.Sprintf("%d decisions are about audio that is no longer in the directory, such as %s; "+
			"they are kept, and apply again when it is back", count, name))
	}
	return err
}
