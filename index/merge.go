package index

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/earshot-audio/earshot/internal/files"
)

// Merge copies the recordings of another index into this one, without reading any audio. Of
// two versions of one path, it keeps the one that was modified later; if neither was, they are
// from two cards, and the other's becomes offline. It is idempotent, so it can be repeated.
func (ix *Index) Merge(ctx context.Context, path string) (changes Changes, err error) {
	other, err := Open(ctx, path)
	if err != nil {
		return changes, err
	}
	defer other.Close()
	if other.settings != ix.settings {
		return changes, fmt.Errorf("%s: %w: it uses %v, but %s uses %v",
			path, ErrIncompatible, other.settings, ix.db.Path, ix.settings)
	}
	files.Restrict(ix.db.Path, path)
	for lastID := int64(0); ; {
		var batch []recording
		err := other.db.Read(ctx, func(tx *sql.Tx) (err error) {
			batch, lastID, err = readRecordings(tx, "id > ? ORDER BY id", lastID)
			return err
		})
		if err != nil || len(batch) == 0 {
			return changes, err
		}
		if batch, err = ix.selectNewer(ctx, batch, &changes); err != nil {
			return changes, err
		}
		if err := ix.store(ctx, nil, batch); err != nil {
			return changes, err
		}
	}
}

// selectNewer returns the recordings that the index lacks or has an older version of.
func (ix *Index) selectNewer(ctx context.Context, batch []recording, changes *Changes) (newer []recording, err error) {
	err = ix.db.Read(ctx, func(tx *sql.Tx) error {
		// The first row is the same recording if there is one, and otherwise the one that is online.
		selectEntry, err := tx.Prepare("SELECT " + entryColumns + " FROM " + selectFilesTable(tx) +
			" WHERE path = ?1 AND (content = ?2 OR NOT offline) ORDER BY content != ?2")
		if err != nil {
			return err
		}
		for _, r := range batch {
			var stored entry
			err := selectEntry.QueryRow(r.path, r.Content).Scan(stored.listFields()...)
			if err != nil && !errors.Is(err, sql.ErrNoRows) {
				return err
			}
			order := cmp.Or(cmp.Compare(r.Modified, stored.Modified), cmp.Compare(r.Size, stored.Size))
			areIdentified := r.Content != "" && stored.Content != ""
			switch {
			case err != nil:
				changes.countStored(r, false)
			case areIdentified && r.Content != stored.Content && (r.isOffline || order == 0):
				r.isOffline = true
				changes.countStored(r, false)
			case areIdentified && r.Content == stored.Content, order <= 0:
				changes.Unchanged++
				continue
			default:
				changes.countStored(r, true)
			}
			newer = append(newer, r)
		}
		return nil
	})
	return newer, err
}
