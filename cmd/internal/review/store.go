package review

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/earshot-audio/earshot/internal/sqlitefile"
)

// The entries of the state directory.
const storeFileName, modelsDirectoryName = "labels.sqlite", "models"

var storeFormat = sqlitefile.Format{
	ApplicationID: 0x4561724c, // "EarL"
	Schemas:       []string{schema, version2Migration},
	// With a rollback journal, only "extra" makes a commit survive a power failure.
	Pragmas:         []string{"busy_timeout(30000)", "synchronous(extra)", "foreign_keys(on)"},
	ErrWrongType:    errors.New("not an earshot label store; choose another directory with --state"),
	ErrNewerVersion: errors.New("the label store was written by a newer earshot; upgrade to read it"),
	ErrCorrupt:      errors.New("the label store is corrupt"),
}

const schema = `
CREATE TABLE recordings (
	id      INTEGER PRIMARY KEY,
	file    TEXT NOT NULL UNIQUE,    -- relative to the directory, with slashes
	present INTEGER NOT NULL,
	stamp   TEXT NOT NULL,           -- size and modification time
	scanned TEXT NOT NULL DEFAULT '' -- the model's digest and the stamp, at the last scan
) STRICT;
CREATE TABLE marks (
	id        INTEGER PRIMARY KEY AUTOINCREMENT, -- never reused, so a stale client cannot modify another mark
	recording INTEGER NOT NULL REFERENCES recordings,
	start     REAL NOT NULL, -- seconds
	end       REAL NOT NULL,
	origin    TEXT NOT NULL, -- detection, search or drawn
	proposed  TEXT NOT NULL, -- empty if drawn
	score     REAL NOT NULL,
	status    TEXT NOT NULL, -- pending, accepted or rejected
	label     TEXT NOT NULL
) STRICT;
CREATE INDEX marks_by_place ON marks (recording, end);
CREATE INDEX marks_by_status ON marks (status, score);
CREATE TABLE history ( -- the values that each decision overwrote
	id     INTEGER PRIMARY KEY,
	mark   INTEGER NOT NULL REFERENCES marks ON DELETE CASCADE,
	status TEXT NOT NULL,
	label  TEXT NOT NULL
) STRICT;
CREATE INDEX history_by_mark ON history (mark);
CREATE TABLE versions (
	id      INTEGER PRIMARY KEY AUTOINCREMENT,
	file    TEXT NOT NULL, -- in models/
	summary TEXT NOT NULL, -- JSON
	marks   TEXT NOT NULL  -- JSON: the marks that it was trained on
) STRICT;
CREATE TABLE choices (
	digest  TEXT PRIMARY KEY, -- of an initial model
	version INTEGER NOT NULL  -- that replaces it
) STRICT;`

// version2Migration gives recordings a [files.Identity], lets several share a name, and adds some columns.
const version2Migration = `
PRAGMA defer_foreign_keys = on;
CREATE TABLE old_recordings AS SELECT * FROM recordings;
DROP TABLE recordings;
CREATE TABLE recordings (
	id        INTEGER PRIMARY KEY,
	file      TEXT NOT NULL,
	directory INTEGER NOT NULL,
	size      INTEGER NOT NULL,
	modified  INTEGER NOT NULL,
	changed   INTEGER NOT NULL,
	sample    TEXT NOT NULL,
	content   TEXT NOT NULL,
	scanned   TEXT NOT NULL DEFAULT '' -- the model's digest at the last scan
) STRICT;
CREATE INDEX recordings_by_file ON recordings (file);
INSERT INTO recordings SELECT id, file, 0, CAST(stamp AS INTEGER), -- a stamp is " SIZE SECONDS"
	1000000000 * CAST(substr(stamp, instr(ltrim(stamp), ' ') + 1) AS INTEGER), 0, '', '', replace(scanned, stamp, '')
	FROM old_recordings;
DROP TABLE old_recordings;
ALTER TABLE marks ADD COLUMN low REAL NOT NULL DEFAULT 0; -- Hz
ALTER TABLE marks ADD COLUMN high REAL NOT NULL DEFAULT 0;
ALTER TABLE history ADD COLUMN action INTEGER NOT NULL DEFAULT 0; -- rows with the same one are undone together
UPDATE history SET action = id;
CREATE INDEX history_by_action ON history (action);
ALTER TABLE versions ADD COLUMN unjudged TEXT NOT NULL DEFAULT '[]'; -- JSON: marks from its comparison
`

func openStore(ctx context.Context, directory string) (*sqlitefile.DB, error) {
	if err := os.MkdirAll(filepath.Join(directory, modelsDirectoryName), 0o777); err != nil {
		return nil, fmt.Errorf("cannot store labels in %s; choose another directory with --state: %w", directory, err)
	}
	db, err := storeFormat.Create(ctx, filepath.Join(directory, storeFileName), nil)
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(1)
	if err := db.Migrate(ctx); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return db, nil
}

// translateNoRows converts [sql.ErrNoRows] to [ErrNotFound].
func translateNoRows(err error, entity string, id int64) error {
	if errors.Is(err, sql.ErrNoRows) {
		return fmt.Errorf("%w: there is no %s %d", ErrNotFound, entity, id)
	}
	return err
}
