// Package sqlitefile opens versioned SQLite files, and runs transactions on them.
package sqlitefile

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"modernc.org/sqlite"

	"github.com/earshot-audio/earshot/internal/files"
)

// A Format is one type of database. It uses SQLite's rollback journal, which keeps
// a database in one file and works on network and read-only drives.
type Format struct {
	ApplicationID int
	Schemas       []string // the first creates version 1, and each other migrates to the next version
	Pragmas       []string // for each connection

	ErrWrongType, ErrNewerVersion, ErrCorrupt error
}

// Version returns the version that is written, which is the highest that is read.
func (f *Format) Version() int { return len(f.Schemas) }

// A DB is safe for concurrent use. SQLite's errors come back with its path in front.
type DB struct {
	*sql.DB
	Path   string
	format *Format
}

// Open opens an existing database, of any version up to the current one.
func (f *Format) Open(ctx context.Context, path string) (*DB, error) {
	return f.open(ctx, path, "rw", nil)
}

// Create opens a database. If the file is missing or empty, it first creates the
// schema and, in the same transaction, calls initialize, which may be nil.
func (f *Format) Create(ctx context.Context, path string, initialize func(*sql.Tx) error) (*DB, error) {
	return f.open(ctx, path, "rwc", func(tx *sql.Tx) error {
		if empty, err := isEmpty(tx); err != nil || !empty { // another process may have created it
			return err
		}
		if err := f.applySchemas(tx, 0); err != nil || initialize == nil {
			return err
		}
		return initialize(tx)
	})
}

func (f *Format) open(ctx context.Context, path, mode string, create func(*sql.Tx) error) (*DB, error) {
	// SQLite would take a file of one byte for an empty database.
	if info, err := os.Stat(path); err == nil && (!info.Mode().IsRegular() || info.Size() == 1) {
		return nil, files.WrapError(path, f.ErrWrongType)
	}
	// POSIX locks are lost when the process closes any descriptor of the file, as a directory walk does.
	_, _ = sqlite.OFDLocking(true)
	// On macOS, only fullfsync makes the drive flush its cache.
	pragmas := append([]string{"fullfsync(on)"}, f.Pragmas...)
	address := url.URL{
		Scheme:   "file",
		Path:     "/" + strings.TrimPrefix(filepath.ToSlash(files.Absolute(path)), "/"),
		RawQuery: url.Values{"mode": {mode}, "_txlock": {"exclusive"}, "_pragma": pragmas}.Encode(),
	}
	pool, err := sql.Open("sqlite", address.String())
	if err != nil {
		return nil, files.WrapError(path, err)
	}
	db := &DB{pool, path, f}
	if err := db.prepare(ctx, create); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return db, nil
}

// prepare takes the write lock only to create the schema, so a read-only file opens.
func (db *DB) prepare(ctx context.Context, create func(*sql.Tx) error) error {
	var empty bool
	err := db.Read(ctx, func(tx *sql.Tx) (err error) {
		empty, err = isEmpty(tx)
		return err
	})
	if err == nil && empty && create != nil {
		err = db.Write(ctx, create)
	}
	if err != nil {
		return err
	}
	return db.Read(ctx, func(tx *sql.Tx) error {
		var id, version int
		err := tx.QueryRow("SELECT * FROM pragma_application_id, pragma_user_version").Scan(&id, &version)
		switch {
		case err != nil:
			return err
		case id != db.format.ApplicationID:
			return files.WrapError(db.Path, db.format.ErrWrongType)
		case version > db.format.Version():
			return files.WrapError(db.Path, db.format.ErrNewerVersion)
		case version < 1:
			return db.format.ErrCorrupt
		}
		return nil
	})
}

func isEmpty(tx *sql.Tx) (empty bool, err error) {
	err = tx.QueryRow("SELECT count(*) = 0 FROM sqlite_schema").Scan(&empty)
	return empty, err
}

// ReadVersion returns the version of a database's format.
func ReadVersion(tx *sql.Tx) (version int, err error) {
	err = tx.QueryRow("PRAGMA user_version").Scan(&version)
	return version, err
}

// Migrate brings the database to its format's current version, atomically. If it is there, nothing is written.
func (db *DB) Migrate(ctx context.Context) error {
	var version int
	readVersion := func(tx *sql.Tx) (err error) {
		version, err = ReadVersion(tx)
		return err
	}
	if err := db.Read(ctx, readVersion); err != nil || version == db.format.Version() {
		return err
	}
	return db.Write(ctx, func(tx *sql.Tx) error {
		if err := readVersion(tx); err != nil { // another process may have migrated it
			return err
		}
		return db.format.applySchemas(tx, version)
	})
}

func (f *Format) applySchemas(tx *sql.Tx, version int) error {
	const pragmas = "PRAGMA application_id = %d; PRAGMA user_version = %d;"
	_, err := tx.Exec(strings.Join(f.Schemas[version:], "\n") + fmt.Sprintf(pragmas, f.ApplicationID, f.Version()))
	return err
}
