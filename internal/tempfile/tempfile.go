// Package tempfile creates temporary files. On Linux they are in no directory, so even a
// killed process leaves none behind.
package tempfile

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/natefinch/atomic"
)

// A File is temporary. Its Name is a path by which child processes can open it too.
type File struct {
	*os.File
	isAnonymous bool
}

// Create returns a private file in the system's temporary directory. Call Remove afterwards.
func Create() (*File, error) { return CreateIn(os.TempDir(), 0o600) }

// CreateIn returns a file on directory's file system, with mode less the umask. Call Remove afterwards.
func CreateIn(directory string, mode fs.FileMode) (*File, error) {
	if file := createAnonymous(directory, mode); file != nil {
		return &File{file, true}, nil
	}
	file, err := os.OpenFile(newPath(directory), os.O_RDWR|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return nil, &fs.PathError{Op: "create a file in", Path: directory, Err: errors.Unwrap(err)}
	}
	return &File{File: file}, nil
}

// newPath returns a hidden path, so that a file left by a crash is not mistaken for a result.
func newPath(directory string) string {
	return filepath.Join(directory, ".earshot-"+rand.Text()+".tmp")
}

// Replace closes the file and atomically moves it to path, on the same file system.
func (f *File) Replace(path string) error {
	name := f.Name()
	if f.isAnonymous {
		if link(name, path) == nil { // which fails if path exists
			return f.Close()
		}
		name = newPath(filepath.Dir(path))
		if err := link(f.Name(), name); err != nil {
			return err
		}
		defer os.Remove(name)
	}
	if err := f.Close(); err != nil {
		return err
	}
	return atomic.ReplaceFile(name, path)
}

// Remove closes and deletes the file, unless Replace has moved it.
func (f *File) Remove() {
	_ = f.Close()
	if !f.isAnonymous {
		_ = os.Remove(f.Name())
	}
}
