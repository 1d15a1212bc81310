package index

import (
	"database/sql"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"sort"
	"sync"

	"github.com/earshot-audio/earshot/internal/sqlitefile"
)

var format = sqlitefile.Format{
	ApplicationID:   0x45617273, // "Ears"
	Schemas:         []string{schema, identityMigration},
	Pragmas:         []string{"busy_timeout(250)"},
	ErrWrongType:    ErrNotIndex,
	ErrNewerVersion: fmt.Errorf("%w: it was created by a newer earshot; upgrade to read it", ErrIncompatible),
	ErrCorrupt:      ErrDamaged,
}

// A recording's windows have consecutive IDs. A code's magnitudes are in windows.sizes.
// Its signs are stored separately, in large blocks, because every search reads all of them.
const schema = `
CREATE TABLE settings (
	transform TEXT NOT NULL,
	rate      INTEGER NOT NULL,
	channel   INTEGER NOT NULL
) STRICT;
CREATE TABLE files (
	id       INTEGER PRIMARY KEY,
	path     TEXT NOT NULL UNIQUE,
	mount    INTEGER NOT NULL, -- how many bytes of path name its drive
	size     INTEGER NOT NULL,
	modified INTEGER NOT NULL, -- nanoseconds since 1970
	seconds  REAL NOT NULL,
	first    INTEGER NOT NULL, -- its first window's id
	windows  INTEGER NOT NULL
) STRICT;
CREATE INDEX files_by_stamp ON files (size, modified);
CREATE TABLE windows (
	id     INTEGER PRIMARY KEY,
	file   INTEGER NOT NULL,
	start  INTEGER NOT NULL, -- samples at the settings' rate
	length INTEGER NOT NULL,
	sizes  BLOB NOT NULL
) STRICT;
CREATE TABLE blocks (
	revision INTEGER PRIMARY KEY AUTOINCREMENT, -- new whenever the block changes
	number   INTEGER NOT NULL UNIQUE,
	signs    BLOB NOT NULL
) STRICT;`

// identityMigration adds the rest of a [files.Identity], and lets recordings from several cards share a path.
const identityMigration = `
ALTER TABLE files RENAME TO old_files;
CREATE TABLE files (
	id       INTEGER PRIMARY KEY,
	path     TEXT NOT NULL,
	mount    INTEGER NOT NULL,
	size     INTEGER NOT NULL,
	modified INTEGER NOT NULL,
	seconds  REAL NOT NULL,
	first    INTEGER NOT NULL,
	windows  INTEGER NOT NULL,
	changed  INTEGER NOT NULL,
	sample   TEXT NOT NULL,
	content  TEXT NOT NULL,    -- empty until the first update after the migration
	offline  INTEGER NOT NULL, -- another card has taken its path
	UNIQUE (path, content)
) STRICT;
INSERT INTO files SELECT *, ` + migratedColumns + ` FROM old_files;
DROP TABLE old_files;
CREATE INDEX files_by_stamp ON files (size, modified);
CREATE INDEX files_by_content ON files (content);`

const migratedColumns = "0 AS changed, '' AS sample, '' AS content, 0 AS offline"

// selectFilesTable returns an expression for the table files as of the current version.
// Searches and merges use it, so that they need not migrate an index, which may be read-only.
func selectFilesTable(tx *sql.Tx) string {
	if version, _ := sqlitefile.ReadVersion(tx); version == 1 { // the query that follows reports any error
		return "(SELECT *, " + migratedColumns + " FROM files) AS files"
	}
	return "files"
}

const (
	windowsPerBlock = 2048
	entryBytes      = signBytes + 2 // a window's signs, then its ID modulo windowsPerBlock as a uint16
)

// A block has an entry for each window whose ID / windowsPerBlock is its number, in order of ID.
type block struct {
	number  int64
	entries []byte
}

func (b block) len() int { return len(b.entries) / entryBytes }

func (b block) signs(i int) *[signBytes]byte { return (*[signBytes]byte)(b.entries[i*entryBytes:]) }

func (b block) id(i int) int64 {
	return b.number*windowsPerBlock + int64(binary.LittleEndian.Uint16(b.entries[i*entryBytes+signBytes:]))
}

// add appends an entry, whose id must exceed all others in the block.
func (b *block) add(id int64, signs *[signBytes]byte) {
	b.entries = binary.LittleEndian.AppendUint16(append(b.entries, signs[:]...), uint16(id%windowsPerBlock))
}

// lowerBound returns the index of the first entry whose ID is at least id.
func (b block) lowerBound(id int64) int {
	return sort.Search(b.len(), func(i int) bool { return b.id(i) >= id })
}

func (b *block) deleteRange(startID, endID int64) {
	b.entries = slices.Delete(b.entries, b.lowerBound(startID)*entryBytes, b.lowerBound(endID)*entryBytes)
}

// readBlock returns an empty block if none has the number.
func readBlock(tx *sql.Tx, number int64) (block, error) {
	b := block{number: number}
	err := tx.QueryRow("SELECT signs FROM blocks WHERE number = ?", number).Scan((*blob)(&b.entries))
	switch {
	case errors.Is(err, sql.ErrNoRows):
		return b, nil
	case err == nil && len(b.entries)%entryBytes != 0:
		return b, ErrDamaged
	}
	return b, err
}

// A blob scans bytes without copying them, since the driver has already done so.
type blob []byte

func (b *blob) Scan(value any) error {
	*b, _ = value.([]byte)
	return nil
}

func (b block) write(tx *sql.Tx) error {
	_, err := tx.Exec("DELETE FROM blocks WHERE number = ?", b.number)
	if err == nil && b.len() > 0 {
		_, err = tx.Exec("INSERT INTO blocks (number, signs) VALUES (?, ?)", b.number, b.entries)
	}
	return err
}

// A blockCache keeps an index's blocks in memory.
type blockCache struct {
	mu         sync.Mutex
	byRevision map[int64]block
}

// load returns the blocks that tx sees, which the caller must not modify. It reads
// only those that have changed since the previous call.
func (c *blockCache) load(tx *sql.Tx) (blocks []block, err error) {
	const query = "SELECT revision, number FROM blocks ORDER BY number"
	c.mu.Lock()
	defer c.mu.Unlock()
	current := make(map[int64]block, len(c.byRevision))
	var revision, number int64
	err = sqlitefile.EachRow(tx, query, nil, []any{&revision, &number}, func() (err error) {
		b, isCached := c.byRevision[revision]
		if !isCached {
			b, err = readBlock(tx, number)
		}
		current[revision] = b
		blocks = append(blocks, b)
		return err
	})
	if err == nil {
		c.byRevision = current
	}
	return blocks, err
}
