package files

import (
	"io/fs"
	"os"
	"path/filepath"
)

// The permission bits of a file's group and of all other users, and those within them.
const (
	groupBits, otherBits   fs.FileMode = 0o070, 0o007
	readBits, traverseBits fs.FileMode = 0o044, 0o011
)

// Restrict removes the permissions of output, which is derived from source, for users
// who cannot read source. It does nothing on a file system without permissions.
func Restrict(output, source string) {
	if info, err := os.Stat(output); err == nil {
		if mode := RestrictMode(info, Resolve(output), source); mode != info.Mode() {
			_ = os.Chmod(output, mode)
		}
	}
}

// RestrictMode returns the mode that [Restrict] gives to a file at a resolved path.
func RestrictMode(output fs.FileInfo, outputPath, source string) fs.FileMode {
	mode, requiredBits := output.Mode(), readBits
	// A directory that contains both protects both.
	for path := Resolve(source); path != filepath.Dir(path) && !Contains(path, outputPath); path = filepath.Dir(path) {
		info, err := os.Stat(path)
		if err != nil {
			break
		}
		granted := info.Mode() & requiredBits
		if granted&otherBits == 0 {
			mode &^= otherBits
		}
		applicableBits := otherBits // to the members of output's group
		if getGroup(info) == getGroup(output) {
			applicableBits = groupBits
		}
		if granted&applicableBits == 0 {
			mode &^= groupBits
		}
		requiredBits = traverseBits
	}
	return mode
}
