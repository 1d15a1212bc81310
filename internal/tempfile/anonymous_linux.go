package tempfile

import (
	"fmt"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// createAnonymous returns nil if the file system lacks O_TMPFILE, or /proc is not mounted.
func createAnonymous(directory string, mode fs.FileMode) *os.File {
	pid, err := os.Readlink("/proc/self") // which differs from Getpid if /proc is another namespace's
	if err != nil {
		return nil
	}
	descriptor, err := unix.Open(directory, unix.O_TMPFILE|unix.O_RDWR|unix.O_CLOEXEC, uint32(mode))
	if err != nil {
		return nil
	}
	return os.NewFile(uintptr(descriptor), fmt.Sprintf("/proc/%s/fd/%d", pid, descriptor))
}

func link(name, path string) error {
	return unix.Linkat(unix.AT_FDCWD, name, unix.AT_FDCWD, path, unix.AT_SYMLINK_FOLLOW)
}
