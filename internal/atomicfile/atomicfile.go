// Package atomicfile writes files so that readers never see partial content.
package atomicfile

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/earshot-audio/earshot/internal/files"
	"github.com/earshot-audio/earshot/internal/tempfile"
)

// Write replaces the file at path with the buffered output of write. When it returns nil the new
// content is on disk. After an error, a full disk or a crash, the old file is intact.
//
// A new file gets the default permissions and an existing one keeps its own. A read-only file is
// never replaced. A symbolic link is followed. A device or pipe is written directly.
func Write(path string, write func(io.Writer) error) error { return WriteDerived(path, "", write) }

// WriteDerived is [Write] for a file that must be no more readable than the one at source.
func WriteDerived(path, source string, write func(io.Writer) error) (err error) {
	if old, statErr := os.Stat(path); statErr == nil && !old.Mode().IsRegular() {
		err = writeInPlace(path, write)
	} else if err = ValidateWritable(path); err == nil {
		err = replaceFile(files.Resolve(path), source, old, write)
	}
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", path, files.Cause(path, err))
	}
	return nil
}

// ValidateWritable fails if path is a read-only file, which a rename would replace regardless.
func ValidateWritable(path string) error {
	const writeBits = 0o222 // which do not bind the superuser's open
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return nil
	}
	if info.Mode()&writeBits == 0 {
		return errors.New("it is read-only")
	}
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	return file.Close()
}

func writeInPlace(path string, write func(io.Writer) error) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	return writeBuffered(file, write)
}

// replaceFile writes a temporary file and renames it to path. For a new file, old is nil.
func replaceFile(path, source string, old fs.FileInfo, write func(io.Writer) error) (err error) {
	file, err := tempfile.CreateIn(filepath.Dir(path), 0o666)
	if err != nil {
		return files.Cause(filepath.Dir(path), err)
	}
	defer file.Remove()
	defer func() { err = files.Cause(file.Name(), err) }() // the name would mean nothing to the user
	// A recorder's FAT card has no permissions to set.
	if old != nil {
		_ = file.Chmod(old.Mode().Perm())
	}
	if info, err := file.Stat(); err == nil && source != "" {
		_ = file.Chmod(files.RestrictMode(info, path, source))
	}
	if err := writeBuffered(file, write); err != nil {
		return err
	}
	if err := file.Sync(); err != nil {
		return err
	}
	if err := file.Replace(path); err != nil {
		return err
	}
	if directory, err := os.Open(filepath.Dir(path)); err == nil {
		defer directory.Close()
		_ = directory.Sync() // makes the rename durable; fails on Windows, whose rename is write-through
	}
	return nil
}

func writeBuffered(w io.Writer, write func(io.Writer) error) error {
	const bufferBytes = 64 << 10
	buffer := bufio.NewWriterSize(w, bufferBytes)
	if err := write(buffer); err != nil {
		return err
	}
	return buffer.Flush()
}
