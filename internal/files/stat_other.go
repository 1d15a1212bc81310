//go:build !linux && !darwin

package files

import "io/fs"

func getChangeTime(fs.FileInfo) int64 { return 0 }

func getGroup(fs.FileInfo) uint32 { return 0 }
