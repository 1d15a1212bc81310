// Package cache stores recomputable results in a directory of bounded size, which several processes
// may use at once. It returns no errors: a missing, corrupt or unwritable entry is a cache miss.
package cache

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/gob"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"github.com/earshot-audio/earshot/internal/storedfile"
)

// A Cache is safe for concurrent use.
type Cache struct {
	directory    string
	maxBytes     int64
	writtenBytes atomic.Int64
}

// New returns a cache of at most maxBytes in directory.
func New(directory string, maxBytes int64) *Cache {
	return &Cache{directory: directory, maxBytes: maxBytes}
}

// Only files with this suffix are ever removed, since the directory is the user's choice.
const suffix = ".earshot-cache"

var format = storedfile.Format{
	Magic: "earshot cache\n", Version: 1, Order: binary.BigEndian,
	ErrWrongMagic: fs.ErrInvalid, ErrNewerVersion: fs.ErrInvalid, ErrCorrupt: fs.ErrInvalid,
}

func (c *Cache) entryPath(key string) string {
	return filepath.Join(c.directory, fmt.Sprintf("%x%s", sha256.Sum256([]byte(key)), suffix))
}

// Get decodes the entry for key into value, and reports whether there was one.
func (c *Cache) Get(key string, value any) bool {
	path := c.entryPath(key)
	content, _ := os.ReadFile(path) // after an error, Decode fails
	body, err := format.Decode(content)
	if err != nil {
		return false
	}
	_ = os.Chtimes(path, time.Time{}, time.Now()) // Trim evicts by modification time
	return gob.NewDecoder(bytes.NewReader(body)).Decode(value) == nil
}

// Put stores value under key, unless this Cache has already written its size limit.
func (c *Cache) Put(key string, value any) {
	var content bytes.Buffer
	if c.writtenBytes.Load() > c.maxBytes || gob.NewEncoder(&content).Encode(value) != nil {
		return
	}
	writtenBytes := c.writtenBytes.Add(int64(content.Len()))
	if writtenBytes <= c.maxBytes && os.MkdirAll(c.directory, 0o700) == nil {
		_ = os.WriteFile(c.entryPath(key), format.Encode(content.Bytes()), 0o600)
	}
}

// Trim evicts the least recently used entries, down to the size limit.
func (c *Cache) Trim() {
	entries, _ := os.ReadDir(c.directory)
	var files []fs.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && filepath.Ext(info.Name()) == suffix {
			files = append(files, info)
		}
	}
	slices.SortFunc(files, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	var size int64
	for _, file := range files {
		size += file.Size()
		if size > c.maxBytes {
			_ = os.Remove(filepath.Join(c.directory, file.Name()))
		}
	}
}
