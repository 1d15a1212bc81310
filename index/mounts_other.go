//go:build !unix

package index

// isSameDevice is true of any directory and its parent, since a drive is a path's prefix or a link's target.
func isSameDevice(_, _ string) bool { return true }
