package table

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/internal/files"
)

// SplitPath returns the elements of a path from any system, and whether it is absolute there.
func SplitPath(name string) (elements []string, isAbsolute bool) {
	name = path.Clean(strings.ReplaceAll(name, `\`, "/"))
	elements = strings.Split(strings.TrimPrefix(name, "/"), "/")
	return elements, strings.HasPrefix(name, "/") || len(elements) > 1 && strings.HasSuffix(elements[0], ":")
}

// TrimAudioExtension returns a recording's name without its format.
func TrimAudioExtension(name string) string {
	if audio.HasExtension(name) {
		return strings.TrimSuffix(name, filepath.Ext(name))
	}
	return name
}

// A Locator finds the recordings that tables name. The zero value is ready to use.
type Locator struct {
	byStem  map[string]map[string][]string // the recordings in a directory
	sources map[string]string              // from a recording to the foreign path that it was taken for
	rates   map[string]int
}

func (l *Locator) initialize() {
	if l.byStem == nil {
		l.byStem, l.sources, l.rates = map[string]map[string][]string{}, map[string]string{}, map[string]int{}
	}
}

// Find returns the path of the recording that a table in directory names, or "". The name may lack
// its extension, or be an absolute path on another machine, whose last elements are then tried.
func (l *Locator) Find(directory, name string) string {
	l.initialize()
	elements, isAbsolute := SplitPath(name)
	candidates := []string{filepath.Join(directory, filepath.Join(elements...)), filepath.Join(directory, name)}
	if isAbsolute {
		candidates = []string{filepath.Clean(name)}
	}
	for _, candidate := range candidates {
		if found := l.findStem(candidate); found != "" {
			return found
		}
	}
	for i := 1; isAbsolute && i < len(elements); i++ {
		found := l.findStem(filepath.Join(directory, filepath.Join(elements[i:]...)))
		if source := cmp.Or(l.sources[directory+found], name); found != "" && source == name {
			l.sources[directory+found] = name // so that no two recordings are taken for one
			return found
		}
	}
	return ""
}

// findStem returns path if it exists, or else the first recording that has it as its stem.
func (l *Locator) findStem(path string) string {
	if files.IsRegular(path) {
		return path
	}
	return append(l.FindByStem(path), "")[0]
}

// FindByStem returns the recordings whose paths are stem and an audio extension. It lists each directory once.
func (l *Locator) FindByStem(stem string) []string {
	l.initialize()
	directory := filepath.Dir(stem)
	if l.byStem[directory] == nil {
		l.byStem[directory] = map[string][]string{}
		entries, _ := os.ReadDir(directory) // an unreadable one has no recordings
		for _, entry := range entries {
			if name := entry.Name(); audio.HasExtension(name) {
				key := Normalize(TrimAudioExtension(name))
				l.byStem[directory][key] = append(l.byStem[directory][key], filepath.Join(directory, name))
			}
		}
	}
	return slices.Clip(l.byStem[directory][Normalize(filepath.Base(stem))])
}

// ProbeRate returns the sample rate of the recording that Find finds.
func (l *Locator) ProbeRate(ctx context.Context, directory, name string) (int, error) {
	key := directory + "\x00" + name
	if l.rates[key] == 0 {
		path := l.Find(directory, name)
		if path == "" {
			return 0, fmt.Errorf("%.80q is not in %s", name, directory)
		}
		info, err := audio.Probe(ctx, path)
		if err != nil {
			return 0, err
		}
		l.rates[key] = info.Rate
	}
	return l.rates[key], nil
}
