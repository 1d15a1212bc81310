package index

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/earshot-audio/earshot/internal/files"
	"github.com/earshot-audio/earshot/internal/sqlitefile"
)

// An entry is what an index stores about a file, apart from its audio.
type entry struct {
	path        string // absolute
	mountLength int    // of the prefix of path that is its mount point
	files.Identity
	isOffline bool // another card has taken its path
}

const entryColumns = "path, mount, size, modified, changed, sample, content, offline"

// listFields returns pointers to the fields, in the order of entryColumns.
func (e *entry) listFields() []any {
	return []any{&e.path, &e.mountLength, &e.Size, &e.Modified, &e.Changed, &e.Sample, &e.Content, &e.isOffline}
}

// readEntries returns the entries that satisfy an SQL condition.
func (ix *Index) readEntries(ctx context.Context, condition string, args ...any) (entries []entry, err error) {
	err = ix.db.Read(ctx, func(tx *sql.Tx) error {
		query := "SELECT " + entryColumns + " FROM " + selectFilesTable(tx) + " WHERE " + condition
		entries, err = sqlitefile.Query(tx, (*entry).listFields, query, args...)
		return err
	})
	return entries, err
}

// readEntriesBelow returns the entries at or below an absolute path.
func (ix *Index) readEntriesBelow(ctx context.Context, root string) ([]entry, error) {
	prefix := strings.TrimSuffix(root, string(filepath.Separator))
	return ix.readEntries(ctx, "path = ? OR path >= ? AND path < ?",
		root, prefix+string(filepath.Separator), prefix+string(filepath.Separator+1))
}

// A recording is all that an index stores about one file.
type recording struct {
	entry
	seconds float64
	windows []window
}

// A window is an interval of a recording, in samples, and its code.
type window struct {
	start, length int64
	code
}

// store removes some entries and adds some recordings, atomically. A recording replaces
// the same one at its path and, unless either is offline, any other.
func (ix *Index) store(ctx context.Context, removed []entry, added []recording) error {
	if len(removed)+len(added) == 0 {
		return nil
	}
	if err := ix.db.Migrate(ctx); err != nil {
		return err
	}
	return ix.db.Write(ctx, func(tx *sql.Tx) error {
		w, err := newWriter(tx)
		if err != nil {
			return err
		}
		for _, e := range removed {
			if err := w.remove(e, false); err != nil {
				return err
			}
		}
		for _, r := range added {
			if err := cmp.Or(w.remove(r.entry, !r.isOffline), w.add(r)); err != nil {
				return err
			}
		}
		for _, number := range slices.Sorted(maps.Keys(w.dirtyBlocks)) {
			if err := w.dirtyBlocks[number].write(tx); err != nil {
				return err
			}
		}
		return nil
	})
}

// A writer is the state of one write transaction.
type writer struct {
	tx                                   *sql.Tx
	deleteFile, insertFile, insertWindow *sql.Stmt
	nextID                               int64            // of a window
	dirtyBlocks                          map[int64]*block // by number
}

func newWriter(tx *sql.Tx) (*writer, error) {
	w := &writer{tx: tx, dirtyBlocks: map[int64]*block{}}
	err := tx.QueryRow("SELECT coalesce(max(id), 0) + 1 FROM windows").Scan(&w.nextID)
	prepare := func(query string) (statement *sql.Stmt) {
		if err == nil {
			statement, err = tx.Prepare(query)
		}
		return statement
	}
	w.deleteFile = prepare(`DELETE FROM files WHERE id =
		(SELECT id FROM files WHERE path = ? AND (content = ? OR ? AND NOT offline)) RETURNING first, first + windows`)
	w.insertFile = prepare(`INSERT INTO files (` + entryColumns + `, seconds, first, windows)
		VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`)
	w.insertWindow = prepare("INSERT INTO windows VALUES (?, ?, ?, ?, ?)")
	return w, err
}

// editBlock returns the block of a window ID, and marks it dirty.
func (w *writer) editBlock(id int64) (*block, error) {
	number := id / windowsPerBlock
	if w.dirtyBlocks[number] == nil {
		b, err := readBlock(w.tx, number)
		if err != nil {
			return nil, err
		}
		w.dirtyBlocks[number] = &b
	}
	return w.dirtyBlocks[number], nil
}

// remove deletes an entry's recording and, if isExclusive, any other that is online at its path.
func (w *writer) remove(e entry, isExclusive bool) error {
	for {
		var startID, endID int64
		err := w.deleteFile.QueryRow(e.path, e.Content, isExclusive).Scan(&startID, &endID)
		if errors.Is(err, sql.ErrNoRows) {
			return nil
		}
		if err := cmp.Or(err, w.removeWindows(startID, endID)); err != nil {
			return err
		}
	}
}

func (w *writer) removeWindows(startID, endID int64) error {
	if startID < 0 || endID < startID || endID > max(startID, w.nextID) {
		return ErrDamaged
	}
	for id := startID; id < endID; id += windowsPerBlock - id%windowsPerBlock {
		b, err := w.editBlock(id)
		if err != nil {
			return err
		}
		b.deleteRange(startID, endID)
	}
	_, err := w.tx.Exec("DELETE FROM windows WHERE id >= ? AND id < ?", startID, endID)
	return err
}

func (w *writer) add(r recording) error {
	result, err := w.insertFile.Exec(append(r.listFields(), r.seconds, w.nextID, len(r.windows))...)
	if err != nil {
		return err
	}
	fileID, err := result.LastInsertId()
	if err != nil {
		return err
	}
	for i := range r.windows {
		window := &r.windows[i]
		b, err := w.editBlock(w.nextID)
		if err != nil {
			return err
		}
		b.add(w.nextID, &window.signs)
		_, err = w.insertWindow.Exec(w.nextID, fileID, window.start, window.length, window.magnitudes[:])
		if err != nil {
			return err
		}
		w.nextID++
	}
	return nil
}

var errBatchFull = errors.New("the batch is full")

// readRecordings returns the first batch of the recordings that satisfy an SQL condition, and the last one's ID.
func readRecordings(tx *sql.Tx, condition string, args ...any) (batch []recording, lastID int64, err error) {
	const batchRows = 1 << 15 // which keeps a transaction short
	query := "SELECT " + entryColumns + ", id, seconds, first, windows FROM " + selectFilesTable(tx) + " WHERE " +
		condition
	var r recording
	var firstWindowID, windowCount, rowCount int64
	var cached block
	fields := append(r.listFields(), &lastID, &r.seconds, &firstWindowID, &windowCount)
	err = sqlitefile.EachRow(tx, query, args, fields, func() (err error) {
		r.windows, err = readWindows(tx, firstWindowID, windowCount, &cached)
		batch = append(batch, r)
		rowCount += 1 + windowCount
		if err == nil && rowCount >= batchRows {
			return errBatchFull
		}
		return err
	})
	if errors.Is(err, errBatchFull) {
		err = nil
	}
	return batch, lastID, err
}

// readWindows joins windows with their signs. It keeps the most recently used block in cached.
func readWindows(tx *sql.Tx, firstID, count int64, cached *block) (windows []window, err error) {
	const query = "SELECT id, start, length, sizes FROM windows WHERE id >= ? AND id < ? ORDER BY id"
	var id int64
	var w window
	fields := []any{&id, &w.start, &w.length, &w.code}
	err = sqlitefile.EachRow(tx, query, []any{firstID, firstID + count}, fields, func() (err error) {
		if cached.entries == nil || cached.number != id/windowsPerBlock {
			if *cached, err = readBlock(tx, id/windowsPerBlock); err != nil {
				return err
			}
		}
		i := cached.lowerBound(id)
		if i == cached.len() || cached.id(i) != id {
			return ErrDamaged
		}
		w.signs = *cached.signs(i)
		windows = append(windows, w)
		return nil
	})
	if err == nil && int64(len(windows)) != count {
		err = ErrDamaged
	}
	return windows, err
}
