//go:build unix

package atomicfile_test

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/earshot-audio/earshot/internal/atomicfile"
)

func newWriteFunc(s string) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := io.WriteString(w, s)
		return err
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func assertFile(t *testing.T, path, content string, mode os.FileMode) {
	t.Helper()
	actual, err := os.ReadFile(path)
	must(t, err)
	info, err := os.Stat(path)
	must(t, err)
	if string(actual) != content || info.Mode() != mode {
		t.Errorf("file contains %q with mode %v, expected %q with %v", actual, info.Mode(), content, mode)
	}
}

func TestNewFileFollowsUmask(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o022))
	path := filepath.Join(t.TempDir(), "model")
	must(t, atomicfile.Write(path, newWriteFunc("new")))
	assertFile(t, path, "new", 0o644)
}

func TestWritePreservesPermissionsAndSymlinks(t *testing.T) {
	path, link := filepath.Join(t.TempDir(), "model"), filepath.Join(t.TempDir(), "latest")
	must(t, os.WriteFile(path, []byte("old"), 0o600))
	must(t, os.Symlink(path, link))
	must(t, atomicfile.Write(link, newWriteFunc("new")))
	assertFile(t, path, "new", 0o600)
}

func TestFailedWriteLeavesOldFileIntact(t *testing.T) {
	path := filepath.Join(t.TempDir(), "model")
	must(t, os.WriteFile(path, []byte("old"), 0o600))

	// A limit on file size fails a write midway, as a full disk does.
	var original syscall.Rlimit
	must(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &original))
	must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 1 << 20, Max: original.Max}))
	err := atomicfile.Write(path, newWriteFunc(strings.Repeat("x", 2<<20)))
	must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &original))

	if !errors.Is(err, syscall.EFBIG) || strings.Contains(err.Error(), ".tmp") {
		t.Errorf("error is %v, expected the cause and the destination path", err)
	}
	assertFile(t, path, "old", 0o600)
	if entries, _ := os.ReadDir(filepath.Dir(path)); len(entries) != 1 {
		t.Errorf("directory contains %v, expected only the old file", entries)
	}
}

func TestPipeIsWrittenDirectly(t *testing.T) {
	path := filepath.Join(t.TempDir(), "pipe")
	must(t, syscall.Mkfifo(path, 0o600))
	reader, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	must(t, err)
	defer reader.Close()
	must(t, atomicfile.Write(path, newWriteFunc("through")))
	if actual, _ := io.ReadAll(reader); string(actual) != "through" {
		t.Errorf("pipe contains %q", actual)
	}
}
