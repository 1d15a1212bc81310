// Package files walks directories, identifies files and names them in errors.
package files

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"syscall"

	"github.com/earshot-audio/earshot/internal/redact"
)

// Cause strips the operation and the path from an error about the file at path.
func Cause(path string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok && pathErr.Path == path {
		return pathErr.Err
	}
	return err
}

// WrapError returns err in the form "path: cause", or unchanged if it is nil or path is empty.
// The path may be a URL that was given by mistake, so any password is masked.
func WrapError(path string, err error) error {
	if err == nil || path == "" {
		return err
	}
	return fmt.Errorf("%s: %w", redact.Passwords(path), Cause(path, err))
}

// IsRegular reports whether path names a regular file, which unlike a pipe or
// standard input ("-") can be read more than once.
func IsRegular(path string) bool {
	info, err := os.Stat(path)
	return err == nil && path != "-" && info.Mode().IsRegular()
}

// IsDirectory reports whether path names a directory.
func IsDirectory(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// IsSame reports whether two paths lead to one existing file.
func IsSame(a, b string) bool {
	first, firstErr := os.Stat(a)
	second, secondErr := os.Stat(b)
	return firstErr == nil && secondErr == nil && os.SameFile(first, second)
}

// IsMissing reports whether nothing is at path, as opposed to something that cannot be examined.
func IsMissing(path string) bool {
	_, err := os.Stat(path)
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// Resolve returns an absolute path without symbolic links, as far as they can be followed.
func Resolve(path string) string {
	path = Absolute(path)
	resolved, err := filepath.EvalSymlinks(path)
	if parent := filepath.Dir(path); err != nil && parent != path {
		return filepath.Join(Resolve(parent), filepath.Base(path))
	}
	return cmp.Or(resolved, path)
}

// Contains reports whether path is lexically equal to or below directory.
func Contains(directory, path string) bool {
	relative, err := filepath.Rel(Absolute(directory), Absolute(path))
	return err == nil && filepath.IsLocal(relative)
}

// Absolute is [filepath.Abs], but returns path if the working directory is unknown.
func Absolute(path string) string {
	if absolute, err := filepath.Abs(path); err == nil {
		return absolute
	}
	return path
}

// SkipRepeats yields each absolute path once, as it was first spelled.
func SkipRepeats(paths iter.Seq[string]) iter.Seq[string] {
	return func(yield func(string) bool) {
		isSeen := map[string]bool{}
		for path := range paths {
			absolute := Absolute(path)
			if !isSeen[absolute] && !yield(path) {
				return
			}
			isSeen[absolute] = true
		}
	}
}

// FindCommonDirectory returns the deepest directory that contains all the paths.
func FindCommonDirectory(paths []string) (common string) {
	for i, path := range paths {
		path = Absolute(path)
		if !IsDirectory(path) {
			path = filepath.Dir(path)
		}
		if i == 0 {
			common = path
		}
		for !Contains(common, path) && common != filepath.Dir(common) {
			common = filepath.Dir(common)
		}
	}
	return common
}
