// Package storage gives a directory and an S3 prefix one interface.
package storage

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/internal/atomicfile"
	"github.com/earshot-audio/earshot/internal/files"
	"github.com/earshot-audio/earshot/internal/progress"
)

// A Store is a directory or an S3 prefix. A key is a slash-separated path relative to it.
// Errors match [fs.ErrNotExist] and [fs.ErrPermission] where those apply.
type Store interface {
	// String returns the store's absolute path or URL.
	String() string
	// Path returns the absolute path or URL of key.
	Path(key string) string
	// IsEmpty ignores hidden files.
	IsEmpty(ctx context.Context) (bool, error)
	Open(ctx context.Context, key string) (io.ReadCloser, error)
	// Put atomically replaces key with size bytes of content.
	Put(ctx context.Context, key string, content io.Reader, size int64) error
	Remove(ctx context.Context, key string) error

	// ListRecordings yields, in a fixed order, the recordings after the one named
	// startAfter, or all of them if it is empty. An error ends the listing.
	ListRecordings(ctx context.Context, startAfter string) iter.Seq2[Recording, error]
	// Fetch returns the path of a local file that holds the named recording until
	// release is called. A copy keeps the base name and the modification time.
	Fetch(ctx context.Context, name string) (path string, release func(), err error)
}

// A Recording is an entry of a listing.
type Recording struct {
	Name  string // an absolute path or a URL
	Bytes int64
}

// Open returns the store at a path or at s3://BUCKET/PREFIX. It need not exist yet.
func Open(location string) (Store, error) {
	scheme, bucketAndPrefix, isURL := strings.Cut(location, "://")
	switch {
	case isURL && strings.EqualFold(scheme, "s3"):
		return newS3Store(bucketAndPrefix)
	case isURL || location == "" || location == "-":
		return nil, fmt.Errorf("location is %q, expected a directory or s3://BUCKET/PREFIX", location)
	}
	path, err := filepath.Abs(location)
	return directory(path), err
}

// Read returns the content of key.
func Read(ctx context.Context, s Store, key string) ([]byte, error) {
	content, err := s.Open(ctx, key)
	if err != nil {
		return nil, err
	}
	defer content.Close()
	return io.ReadAll(progress.NewReader(ctx, content))
}

// Write atomically replaces key with content.
func Write(ctx context.Context, s Store, key string, content []byte) error {
	return s.Put(ctx, key, bytes.NewReader(content), int64(len(content)))
}

// Upload atomically replaces key with the local file at path.
func Upload(ctx context.Context, s Store, key, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	return s.Put(ctx, key, file, info.Size())
}

// Exists reports whether key exists.
func Exists(ctx context.Context, s Store, key string) (bool, error) {
	content, err := s.Open(ctx, key)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	return true, content.Close()
}

// ValidateSource returns an error unless s can be listed and has a recording.
func ValidateSource(ctx context.Context, s Store) error {
	for _, err := range s.ListRecordings(ctx, "") {
		return err
	}
	return fmt.Errorf("%s contains no recordings", s)
}

// A directory is the Store at an absolute path.
type directory string

func (d directory) String() string         { return string(d) }
func (d directory) Path(key string) string { return filepath.Join(string(d), filepath.FromSlash(key)) }

func (d directory) IsEmpty(context.Context) (bool, error) {
	entries, err := os.ReadDir(string(d))
	if errors.Is(err, fs.ErrNotExist) {
		return true, nil
	}
	return !slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return !files.IsHidden(e.Name()) }), err
}

func (d directory) Open(_ context.Context, key string) (io.ReadCloser, error) {
	return os.Open(d.Path(key))
}

func (d directory) Put(ctx context.Context, key string, content io.Reader, size int64) error {
	if err := os.MkdirAll(filepath.Dir(d.Path(key)), 0o777); err != nil {
		return err
	}
	return atomicfile.Write(d.Path(key), func(w io.Writer) error {
		_, err := io.CopyN(w, progress.NewReader(ctx, content), size)
		return err
	})
}

func (d directory) Remove(_ context.Context, key string) error { return os.Remove(d.Path(key)) }

// IsTransient reports whether err is a failure of a disk or a network, which may pass, and not of one file.
func IsTransient(err error) bool {
	errno, ok := errors.AsType[syscall.Errno](err)
	permanent := []syscall.Errno{syscall.ELOOP, syscall.EISDIR, syscall.ENOTDIR, syscall.ENAMETOOLONG, syscall.EINVAL}
	return ok && !errno.Is(fs.ErrNotExist) && !errno.Is(fs.ErrPermission) && !slices.Contains(permanent, errno)
}

// Restrict makes a local output no more readable than a local source. A bucket has its own policy.
func Restrict(output, source Store) {
	if _, isLocal := output.(directory); isLocal {
		files.Restrict(output.String(), source.String())
	}
}

// ListRecordings yields a permanently unreadable path as a recording, so that the error is reported when it is opened.
// It walks from the root even to resume, because whether a link is followed depends on the earlier entries.
func (d directory) ListRecordings(ctx context.Context, startAfter string) iter.Seq2[Recording, error] {
	splitPath := func(path string) []string { return strings.Split(path, string(filepath.Separator)) }
	return func(yield func(Recording, error) bool) {
		for path, err := range audio.Find(string(d)) {
			progress.Report(ctx)
			if ctx.Err() != nil || err != nil && (path == string(d) || IsTransient(err)) {
				yield(Recording{}, cmp.Or(ctx.Err(), err))
				return
			}
			if startAfter != "" && slices.Compare(splitPath(path), splitPath(startAfter)) <= 0 {
				continue
			}
			r := Recording{Name: path}
			if info, err := os.Stat(path); err == nil {
				r.Bytes = info.Size()
			}
			if !yield(r, nil) {
				return
			}
		}
	}
}

func (directory) Fetch(_ context.Context, name string) (string, func(), error) {
	return name, func() {}, nil
}
