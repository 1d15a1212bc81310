package review

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"os"
	"path/filepath"

	"github.com/earshot-audio/earshot/internal/files"
	"github.com/earshot-audio/earshot/internal/sqlitefile"
)

// validateFile fails unless name resolves to a regular file inside the directory.
func (w *Workspace) validateFile(name string) error {
	if info, err := w.root.Stat(filepath.FromSlash(name)); err != nil || !info.Mode().IsRegular() {
		return fmt.Errorf("%w: %s is no longer a file in the directory", ErrNotFound, name)
	}
	return nil
}

// absolutePath is for packages that open files by path, bypassing the root. Call validateFile first.
func (w *Workspace) absolutePath(name string) string {
	return filepath.Join(w.root.Name(), filepath.FromSlash(name))
}

// verifyRecording returns a recording's name, or fails if the file of that name now has other
// content. Call it before adding a mark: it stores the digest by which marks follow their audio.
func (w *Workspace) verifyRecording(ctx context.Context, id int64) (name string, err error) {
	rows, err := queryRecordings(w.db, "id = ? AND "+w.sqlIsPresent, id)
	if len(rows) == 0 {
		return "", translateNoRows(cmp.Or(err, sql.ErrNoRows), "recording", id)
	}
	stored, current := rows[0], rows[0]
	if err := w.validateFile(stored.name); err != nil { // opening a pipe would block
		return "", err
	}
	if current.Identity, err = files.Identify(ctx, w.absolutePath(stored.name), stored.Identity); err != nil {
		return "", err
	}
	switch {
	case !w.describes(stored, current):
		err = fmt.Errorf("%w: %s now holds other audio", ErrNotFound, stored.name)
		return "", cmp.Or(w.refreshRecordings(ctx), err)
	case current != stored:
		w.refreshMu.Lock() // or a refresh might store the row as it was
		defer w.refreshMu.Unlock()
		err = w.db.Write(ctx, func(tx *sql.Tx) error {
			_, err := tx.Exec(sqlSaveRecording, current.listFields()...)
			return err
		})
	}
	return stored.name, err
}

// OpenRecording opens a recording for reading, and returns its relative path.
func (w *Workspace) OpenRecording(ctx context.Context, id int64) (file *os.File, name string, err error) {
	if name, err = w.verifyRecording(ctx, id); err == nil {
		file, err = w.root.Open(filepath.FromSlash(name))
	}
	return file, name, err
}

// A Recording is an audio file in the directory.
type Recording struct {
	ID        int64  `json:"id"`
	File      string `json:"file"`
	MarkCount int    `json:"marks"`
}

// A Page holds the first Items of a list of Total.
type Page[T any] struct {
	Items []T `json:"items"`
	Total int `json:"total"`
}

// ListRecordings returns the recordings whose names contain substring, sorted by name.
func (w *Workspace) ListRecordings(substring string, limit int) (p Page[Recording], err error) {
	fields := func(r *Recording) []any { return []any{&r.ID, &r.File, &r.MarkCount, &p.Total} }
	p.Items, err = sqlitefile.Query(w.db, fields, `SELECT id, file,
		(SELECT count(*) FROM marks WHERE recording = recordings.id AND `+sqlIsNotDeleted+`), count(*) OVER ()
		FROM recordings WHERE `+w.sqlIsPresent+` AND instr(lower(file), lower(?)) ORDER BY file LIMIT ?`,
		substring, limit)
	return p, err
}
