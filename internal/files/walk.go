package files

import (
	"errors"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// A LinkPolicy says whether [Walk] follows symbolic links to directories below its root.
type LinkPolicy bool

// The link policies.
const (
	FollowLinks LinkPolicy = true
	SkipLinks   LinkPolicy = false
)

var systemDirectories = []string{"__MACOSX", "$RECYCLE.BIN", "System Volume Information", "lost+found", "@eaDir"}

// IsHidden reports whether [Walk] skips a file or directory of this name.
func IsHidden(name string) bool {
	return strings.HasPrefix(name, ".") || slices.Contains(systemDirectories, name)
}

// Walk yields the regular files below root that match accepts, in order of name. It
// enters no directory twice. An unreadable directory, or a broken link that may stand for a
// directory or an accepted file, is yielded with an error that names it, and the walk continues.
func Walk(root string, links LinkPolicy, match func(path string) bool) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		w := walker{links: links, match: match, yield: yield, visited: map[string]bool{}}
		w.visitDirectory(root, nil)
	}
}

// A walker's methods return false once the consumer has stopped.
type walker struct {
	links   LinkPolicy
	match   func(path string) bool
	yield   func(string, error) bool
	visited map[string]bool // by resolved path
}

// visitDirectory takes the resolved paths of the directories that led to path.
func (w *walker) visitDirectory(path string, ancestors []string) bool {
	resolved, err := filepath.EvalSymlinks(Absolute(path))
	if err != nil {
		return w.yield(path, WrapError(path, err))
	}
	// A link to a parent is a cycle even if the walk began below that parent.
	isBelow := func(ancestor string) bool { return Contains(resolved, ancestor) }
	if w.visited[resolved] || slices.ContainsFunc(ancestors, isBelow) {
		return true
	}
	w.visited[resolved] = true
	ancestors = append(ancestors, resolved)
	entries, err := os.ReadDir(path)
	if err != nil && !w.yield(path, WrapError(path, err)) {
		return false
	}
	for _, entry := range entries {
		if !IsHidden(entry.Name()) && !w.visitEntry(filepath.Join(path, entry.Name()), entry.Type(), ancestors) {
			return false
		}
	}
	return true
}

// documentExtensions tell a file that lies beside recordings from a directory such as B.bubo.
var documentExtensions = strings.Fields(`.csv .db .gpx .html .jpeg .jpg .json .log
	.md .npy .pdf .png .tsv .txt .xlsx .xml .zip`)

func isDocument(path string) bool {
	return slices.Contains(documentExtensions, strings.ToLower(filepath.Ext(path)))
}

func (w *walker) visitEntry(path string, mode fs.FileMode, ancestors []string) bool {
	if !mode.IsDir() && !mode.IsRegular() {
		target, err := os.Stat(path)
		if errors.Is(err, fs.ErrNotExist) {
			err = errors.New("the link's target is missing")
		}
		if err != nil && (w.match(path) || w.links == FollowLinks && !isDocument(path)) {
			return w.yield(path, WrapError(path, err))
		}
		if err != nil || target.IsDir() && w.links == SkipLinks {
			return true
		}
		mode = target.Mode()
	}
	if mode.IsDir() {
		return w.visitDirectory(path, ancestors)
	}
	return !mode.IsRegular() || !w.match(path) || w.yield(path, nil)
}
