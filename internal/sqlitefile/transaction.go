package sqlitefile

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"modernc.org/sqlite"
	codes "modernc.org/sqlite/lib"

	"github.com/earshot-audio/earshot/internal/files"
)

// Read runs work on a snapshot of the database.
func (db *DB) Read(ctx context.Context, work func(*sql.Tx) error) error {
	return db.translateError(ctx, db.transact(ctx, &sql.TxOptions{ReadOnly: true}, work))
}

// Write commits all of work's changes, or none.
func (db *DB) Write(ctx context.Context, work func(*sql.Tx) error) error {
	return db.translateError(ctx, db.transact(ctx, nil, work))
}

func (db *DB) transact(ctx context.Context, options *sql.TxOptions, work func(*sql.Tx) error) error {
	tx, err := db.waitForLock(ctx, options)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // does nothing after Commit
	if err := work(tx); err != nil {
		return err
	}
	return tx.Commit()
}

type waitNoticeKey struct{}

// WithWaitNotice returns a context under which a long wait for a database's lock calls notify.
func WithWaitNotice(ctx context.Context, notify func(path string)) context.Context {
	return context.WithValue(ctx, waitNoticeKey{}, notify)
}

// waitForLock begins a transaction that holds all the locks that it needs. SQLite's own
// wait cannot be interrupted, so a format's busy_timeout should be short, and is repeated.
func (db *DB) waitForLock(ctx context.Context, options *sql.TxOptions) (*sql.Tx, error) {
	const noticeDelay, timeout, retryDelay = time.Second, 2 * time.Minute, 10 * time.Millisecond
	notify, _ := ctx.Value(waitNoticeKey{}).(func(string))
	for start := time.Now(); time.Since(start) < timeout; time.Sleep(retryDelay) {
		tx, err := db.BeginTx(ctx, options)
		if err == nil {
			if _, err = ReadVersion(tx); err == nil { // a reader takes its lock at its first statement
				return tx, nil
			}
			_ = tx.Rollback()
		}
		if getResultCode(err) != codes.SQLITE_BUSY {
			return nil, err
		}
		if notify != nil && time.Since(start) >= noticeDelay {
			notify(db.Path)
			notify = nil
		}
	}
	return nil, fmt.Errorf("%s: another process has held its lock for %v", db.Path, timeout)
}

// getResultCode returns the primary result code of an error from SQLite, and otherwise 0.
func getResultCode(err error) uint8 {
	if sqliteErr, ok := errors.AsType[*sqlite.Error](err); ok {
		return uint8(sqliteErr.Code())
	}
	return codes.SQLITE_OK
}

func (db *DB) translateError(ctx context.Context, err error) error {
	switch {
	case err != nil && ctx.Err() != nil:
		return context.Cause(ctx)
	case errors.Is(err, db.format.ErrCorrupt):
		return files.WrapError(db.Path, err)
	case errors.Is(err, errColumnType):
		return files.WrapError(db.Path, fmt.Errorf("%w (%w)", db.format.ErrCorrupt, err))
	}
	switch journalPath := db.Path + "-journal"; getResultCode(err) {
	case codes.SQLITE_OK:
		return err
	case codes.SQLITE_NOTADB:
		err = db.format.ErrWrongType
	case codes.SQLITE_CORRUPT:
		err = db.format.ErrCorrupt
	case codes.SQLITE_CANTOPEN, codes.SQLITE_READONLY:
		err = fmt.Errorf("%w for the file or its directory: %w", fs.ErrPermission, err)
		if files.IsRegular(journalPath) {
			err = fmt.Errorf("%w: an interrupted update must be rolled back, which needs write access; "+
				"copy the file and %s to a writable directory", fs.ErrPermission, journalPath)
		}
	}
	return files.WrapError(db.Path, err)
}
