//go:build !linux

package tempfile

import (
	"errors"
	"io/fs"
	"os"
)

func createAnonymous(string, fs.FileMode) *os.File { return nil }

func link(string, string) error { return errors.ErrUnsupported }
