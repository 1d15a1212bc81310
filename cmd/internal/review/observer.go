package review

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/earshot-audio/earshot"
)

// defaultStateName is the state directory within that of the recordings.
const defaultStateName = ".earshot"

// queryStore scans one row of a directory's label store, if it has one, from outside a [Workspace].
func queryStore(ctx context.Context, directory string, field any, query string, args ...any) error {
	path := filepath.Join(directory, defaultStateName, storeFileName)
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	db, err := storeFormat.Open(ctx, path)
	if err != nil {
		return err
	}
	if err = db.QueryRowContext(ctx, query, args...).Scan(field); errors.Is(err, sql.ErrNoRows) {
		err = nil
	}
	return cmp.Or(err, db.Close())
}

// HasDecision reports whether someone has judged or drawn a mark in a directory's recording.
func HasDecision(ctx context.Context, directory, name string) (hasDecision bool, err error) {
	const query = "SELECT EXISTS (SELECT 1" + sqlFromMarks + " WHERE file = ? AND status != 'pending')"
	err = queryStore(ctx, directory, &hasDecision, query, name)
	return hasDecision, err
}

// WatchChoice returns a function that gives the path of the model that a
// directory's review has put in place of initial, or "" if there is none.
func WatchChoice(directory string, initial *earshot.Model) func(context.Context) (string, error) {
	getVersion := sync.OnceValues(func() (*loadedVersion,
		error,
	) {
		return newLoadedVersion(Models{initial, initial}, initialVersion)
	})
	return func(ctx context.Context) (name string, err error) {
		const query = "SELECT file FROM choices JOIN versions ON id = version WHERE digest = ?"
		version, err := getVersion()
		if err == nil {
			err = queryStore(ctx, directory, &name, query, version.digest)
		}
		if err != nil || name == "" {
			return "", err
		}
		return filepath.Join(directory, defaultStateName, modelsDirectoryName, filepath.Base(name)), nil
	}
}
