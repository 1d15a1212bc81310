// Package index searches an archive of recordings by example.
//
// An [Index] is one SQLite file. [Index.Update] divides each recording into windows
// of two kinds: consecutive five-second windows, and one for each foreground event.
// It stores a code for each, which is a vector quantised to 256 bytes. [Index.Search]
// compares an [Example] with the 64 sign bytes of every code, and then with the
// whole codes of the nearest candidates.
//
// The vectors come from a fixed transform, so they depend on nothing else in the
// archive, and indexes that were built separately can be merged.
package index

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"

	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/index/internal/transform"
	"github.com/earshot-audio/earshot/internal/files"
	"github.com/earshot-audio/earshot/internal/sqlitefile"
)

// Magic is the prefix of an index file, as of any other SQLite file.
const Magic = "SQLite format 3\x00"

// The errors of an unusable index file. Test for them with [errors.Is].
var (
	ErrNotExist     = fmt.Errorf("the index %w", fs.ErrNotExist)
	ErrNotIndex     = errors.New("not an earshot index")
	ErrDamaged      = errors.New("the index is corrupt or truncated; copy it again, or remove and rebuild it")
	ErrIncompatible = errors.New("incompatible index")
)

// Settings specify how recordings are decoded. They are fixed when an index is created.
type Settings struct {
	// Rate is the rate that recordings are resampled to, in Hz; 0 means 16,000.
	// Doubling it doubles the analysed bandwidth and halves the duration of a window.
	Rate int `json:"rate"`
	// Channel counts from 1; 0 mixes the channels.
	Channel int `json:"channel"`
}

// Validate returns an error if a setting is out of range.
func (s Settings) Validate() error {
	switch {
	case s.Rate != 0 && (s.Rate < audio.MinRate || s.Rate > audio.MaxRate):
		return fmt.Errorf("the rate is %d Hz, expected %d to %d", s.Rate, audio.MinRate, audio.MaxRate)
	case s.Channel < 0 || s.Channel > audio.MaxChannels:
		return fmt.Errorf("there is no channel %d: expected 1 to %d, or 0 for all", s.Channel, audio.MaxChannels)
	}
	return nil
}

func (s Settings) String() string {
	if s.Channel == 0 {
		return fmt.Sprintf("all channels at %d Hz", s.Rate)
	}
	return fmt.Sprintf("channel %d at %d Hz", s.Channel, s.Rate)
}

// An Index is safe for concurrent use. Any number of processes may search and write
// one file at once, and each search sees all that was committed before it began.
type Index struct {
	db        *sqlitefile.DB
	settings  Settings
	transform *transform.Transform
	cache     blockCache
}

// Open opens an existing index. A read-only file can be searched.
func Open(ctx context.Context, path string) (*Index, error) {
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return nil, files.WrapError(path, ErrNotExist)
	}
	return open(ctx, path, nil)
}

// Create opens an index, and creates it if necessary. Each non-zero setting must
// equal that of an existing index.
func Create(ctx context.Context, path string, settings Settings) (*Index, error) {
	if err := settings.Validate(); err != nil {
		return nil, err
	}
	if _, err := os.Stat(filepath.Dir(path)); err != nil {
		return nil, fmt.Errorf("%s: cannot access its directory: %w", path, errors.Unwrap(err))
	}
	ix, err := open(ctx, path, &Settings{cmp.Or(settings.Rate, transform.Rate), settings.Channel})
	if err != nil {
		return nil, err
	}
	expected := Settings{cmp.Or(settings.Rate, ix.settings.Rate), cmp.Or(settings.Channel, ix.settings.Channel)}
	if ix.settings != expected {
		err := fmt.Errorf("%s: %w: it uses %v, not %v; create another", path, ErrIncompatible, ix.settings, expected)
		return nil, errors.Join(err, ix.Close())
	}
	return ix, nil
}

// open creates a missing index with the initial settings, unless they are nil.
func open(ctx context.Context, path string, initial *Settings) (*Index, error) {
	t, err := transform.Load()
	if err != nil {
		return nil, err
	}
	ix := &Index{transform: t}
	if initial == nil {
		ix.db, err = format.Open(ctx, path)
	} else {
		ix.db, err = format.Create(ctx, path, func(tx *sql.Tx) error {
			_, err := tx.Exec("INSERT INTO settings VALUES (?, ?, ?)", t.Name, initial.Rate, initial.Channel)
			return err
		})
	}
	if err != nil {
		return nil, err
	}
	ix.db.SetMaxIdleConns(runtime.GOMAXPROCS(0))
	if err := ix.db.Read(ctx, ix.readSettings); err != nil {
		return nil, errors.Join(err, ix.Close())
	}
	return ix, nil
}

func (ix *Index) readSettings(tx *sql.Tx) error {
	var name string
	s := &ix.settings
	err := tx.QueryRow("SELECT transform, rate, channel FROM settings").Scan(&name, &s.Rate, &s.Channel)
	switch {
	case err != nil || s.Rate == 0 || s.Validate() != nil:
		return ErrDamaged
	case name != ix.transform.Name:
		return fmt.Errorf("%s: %w: its transform is %q, expected %q; index the recordings again, into another file",
			ix.db.Path, ErrIncompatible, name, ix.transform.Name)
	}
	return nil
}

// Close releases the file.
func (ix *Index) Close() error { return files.WrapError(ix.db.Path, ix.db.Close()) }

// Settings returns those that the index was created with.
func (ix *Index) Settings() Settings { return ix.settings }

// AudioOptions returns the options that open a stream for [Index.ExampleFrom].
func (ix *Index) AudioOptions() audio.Options {
	return audio.Options{Rate: ix.settings.Rate, Channel: ix.settings.Channel}
}

// A Description summarises an index.
type Description struct {
	Version   int    `json:"version"`   // of the file format
	Transform string `json:"transform"` // its name
	Settings
	Files   int     `json:"files"`
	Windows int64   `json:"windows"`
	Seconds float64 `json:"seconds"` // of audio
	Bytes   int64   `json:"bytes"`
}

// FindRoot returns the deepest directory that contains every indexed recording.
func (ix *Index) FindRoot(ctx context.Context) (string, error) {
	const query = "SELECT coalesce(min(path), ''), coalesce(max(path), '') FROM files"
	var first, last string // all paths between them share their prefix
	err := ix.db.Read(ctx, func(tx *sql.Tx) error { return tx.QueryRow(query).Scan(&first, &last) })
	return files.FindCommonDirectory([]string{first, last}), err
}

// Describe summarises the current content of the index.
func (ix *Index) Describe(ctx context.Context) (Description, error) {
	const query = `SELECT count(*), coalesce(sum(windows), 0), total(seconds),
		(SELECT page_count * page_size FROM pragma_page_count, pragma_page_size),
		(SELECT * FROM pragma_user_version) FROM files`
	d := Description{Transform: ix.transform.Name, Settings: ix.settings}
	err := ix.db.Read(ctx, func(tx *sql.Tx) error {
		return tx.QueryRow(query).Scan(&d.Files, &d.Windows, &d.Seconds, &d.Bytes, &d.Version)
	})
	return d, err
}
