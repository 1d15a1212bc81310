package listen

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/internal/atomicfile"
	"github.com/earshot-audio/earshot/internal/files"
)

// A clip has this much audio before its event and after it, in seconds, and the start of a longer event.
const clipLeadSeconds, clipTailSeconds, maxClipSeconds = 3, 2, 20

// saveClip writes an alert's audio so far. A failure is logged, since the alert matters more.
func (a *analysis) saveClip(open *alert, isFinal bool) {
	if a.Clips == nil || open.isClipFinal {
		return
	}
	open.isClipFinal = isFinal
	end := open.Start + maxClipSeconds
	if !open.isActive || !isFinal {
		end = min(end, open.End+clipTailSeconds)
	}
	var samples []float32
	for _, b := range a.selectBlocks(open.Start-clipLeadSeconds, end) {
		samples = append(samples, b.samples...)
	}
	if len(samples) == 0 {
		return
	}
	// The time's separators keep it from being read as a recorder's clock, which would be that of the clip's start.
	name := fmt.Sprintf("%s_%s_%d.wav", files.EscapeName(a.ClipPrefix), open.Time.Time.Format("2006-01-02_15h04m05s"),
		open.ID)
	path := cmp.Or(open.Clip, a.Clips.findUnusedPath(filepath.Join(files.EscapeName(open.Label), name)))
	if err := a.Clips.save(path, samples, a.rate); err != nil {
		a.logf("a clip was not saved: %v", err)
		return
	}
	open.Clip = path
}

// A ClipStore is a directory with a subdirectory of clips for each label. It is safe for concurrent use.
//
// It keeps its clips within a budget by deleting the oldest. It knows them by their metadata, which holds
// their path, so it never deletes another file, or a clip that has been moved or renamed.
type ClipStore struct {
	// IsProtected, if set, reports whether to keep a clip, outside the budget. It takes a path within the directory.
	IsProtected func(name string) bool

	directory string
	maxBytes  int64

	mu         sync.Mutex
	clips      []storedClip // oldest first
	totalBytes int64
}

type storedClip struct {
	path     string
	bytes    int64
	modified time.Time
}

// OpenClipStore creates a directory if it is missing, and counts the clips that it holds.
func OpenClipStore(ctx context.Context, directory string, maxBytes int64) (*ClipStore, error) {
	s := &ClipStore{directory: files.Absolute(directory), maxBytes: maxBytes}
	if err := os.MkdirAll(directory, 0o750); err != nil {
		return nil, err
	}
	names, _ := fs.Glob(os.DirFS(s.directory), "*/*.wav") // the pattern is valid
	for _, name := range names {
		path := filepath.Join(s.directory, name)
		if stat, err := os.Lstat(path); err == nil && stat.Mode().IsRegular() && s.isOwnClip(ctx, path) {
			s.clips = append(s.clips, storedClip{path, stat.Size(), stat.ModTime()})
			s.totalBytes += stat.Size()
		}
	}
	slices.SortStableFunc(s.clips, func(a, b storedClip) int { return a.modified.Compare(b.modified) })
	return s, context.Cause(ctx)
}

func (s *ClipStore) getName(path string) string {
	name, _ := filepath.Rel(s.directory, path) // both are absolute
	return filepath.ToSlash(name)
}

func (s *ClipStore) getTag(path string) string { return "live:" + s.getName(path) }

func (s *ClipStore) isOwnClip(ctx context.Context, path string) bool {
	info, _ := audio.Probe(ctx, path)
	return info.Source == s.getTag(path)
}

// findUnusedPath returns the absolute path of name or, if a file has that, of a numbered variant.
func (s *ClipStore) findUnusedPath(name string) string {
	path := filepath.Join(s.directory, name)
	for number := 2; files.IsRegular(path); number++ {
		path = filepath.Join(s.directory, fmt.Sprintf("%s-%d.wav", name[:len(name)-len(".wav")], number))
	}
	return path
}

// save first makes room, so that it can recover from a full disk.
func (s *ClipStore) save(path string, samples []float32, rate int) error {
	const maxHeaderBytes = 1024
	s.mu.Lock()
	defer s.mu.Unlock()
	clip := storedClip{path: path, bytes: int64(4*len(samples) + maxHeaderBytes)}
	if clip.bytes > s.maxBytes {
		return fmt.Errorf("it takes %d bytes, and the budget is %d", clip.bytes, s.maxBytes)
	}
	if i := slices.IndexFunc(s.clips, func(c storedClip) bool { return c.path == path }); i >= 0 {
		s.totalBytes -= s.clips[i].bytes
		s.clips = slices.Delete(s.clips, i, i+1)
	}
	for len(s.clips) > 0 && s.totalBytes+clip.bytes > s.maxBytes {
		oldest := s.clips[0]
		s.clips, s.totalBytes = s.clips[1:], s.totalBytes-oldest.bytes
		if err := s.removeClip(oldest.path); err != nil {
			return err
		}
	}
	s.clips, s.totalBytes = append(s.clips, clip), s.totalBytes+clip.bytes
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return err
	}
	return atomicfile.Write(path, func(w io.Writer) error { return audio.WriteWAV(w, samples, rate, s.getTag(path)) })
}

func (s *ClipStore) removeClip(path string) error {
	if !s.isOwnClip(context.Background(), path) || s.IsProtected != nil && s.IsProtected(s.getName(path)) {
		return nil
	}
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
