package index

import (
	"os"
	"path/filepath"

	"github.com/earshot-audio/earshot/internal/files"
)

// A mountCache maps directories to their mount points.
type mountCache map[string]string

// findMountPoint returns directory or its highest ancestor on the same device.
// A symbolic link to another device counts as a mount point.
func (m mountCache) findMountPoint(directory string) string {
	if _, ok := m[directory]; !ok {
		m[directory] = directory
		if parent := filepath.Dir(directory); parent != directory && isSameDevice(directory, parent) {
			m[directory] = m.findMountPoint(parent)
		}
	}
	return m[directory]
}

// isReachable reports whether a missing file would be found if it existed: its
// mount point is still one, and no symbolic link in its path is dangling.
func (m mountCache) isReachable(path string, mountLength int) bool {
	mountPoint := path[:min(max(mountLength, 0), len(path))]
	if files.IsMissing(mountPoint) || m.findMountPoint(mountPoint) != mountPoint {
		return false
	}
	for ; len(path) > len(mountPoint) && files.IsMissing(path); path = filepath.Dir(path) {
		if _, err := os.Readlink(path); err == nil {
			return false
		}
	}
	return true
}
