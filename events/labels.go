package events

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/earshot-audio/earshot/internal/files"
	"github.com/earshot-audio/earshot/internal/table"
	"github.com/earshot-audio/earshot/warning"
)

// A labelCollector assigns lists to recordings.
type labelCollector struct {
	*recordingIndex                   // of those that were found below the root
	byPath          map[string]string // their paths as given, by absolute path
	own             map[string]*List  // the list that is named after a recording, by its path
	shared          map[string]*List  // a list of another name that covers it
	detected        map[string]*List  // such a list that has probabilities, which counts only if there are no others
	warnings        []warning.Warning
}

// ReadLabels reads the labels of the recordings at root, a directory or one recording. They
// are in a list that is named after the recording, such as night.txt for night.wav, or else in a
// table that names it. The result covers the labelled recordings alone, and each File is a path.
func (r *Reader) ReadLabels(ctx context.Context, root string, recordings []string) (*List, error) {
	c := newLabelCollector(recordings)
	paths, err := findLists(root)
	if err != nil {
		return nil, err
	}
	for _, path := range paths {
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		owners := c.keepFound(append(r.locator.FindByStem(trimSuffix(path)), trimSuffix(path)))
		l, err := r.ReadFile(ctx, path)
		switch {
		case err == nil:
			err = c.add(l, owners)
		case errors.Is(err, ErrNotList) && !errors.Is(err, table.ErrColumn): // notes
			err = nil
		case errors.Is(err, ErrNotList) || len(owners) == 0:
			c.warn("skipped %v", err)
			err = nil
		}
		if err != nil {
			return nil, err
		}
	}
	return c.merge(), nil
}

func newLabelCollector(paths []string) *labelCollector {
	c := &labelCollector{
		byPath: map[string]string{}, own: map[string]*List{}, shared: map[string]*List{}, detected: map[string]*List{},
	}
	var recordings []Recording
	for _, path := range paths {
		recordings = append(recordings, Recording{File: files.Absolute(path)})
		c.byPath[files.Absolute(path)] = path
	}
	c.recordingIndex = newRecordingIndex(recordings)
	return c
}

// findLists returns the text files below a directory, or those that are named after a recording.
func findLists(root string) (paths []string, err error) {
	if !files.IsDirectory(root) {
		entries, err := os.ReadDir(filepath.Dir(root))
		for _, entry := range entries {
			name, isList := filepath.Base(root), suffixPattern().MatchString(entry.Name())
			if stem := trimSuffix(entry.Name()); isList && (stem == name || stem == table.TrimAudioExtension(name)) {
				paths = append(paths, filepath.Join(filepath.Dir(root), entry.Name()))
			}
		}
		return paths, err
	}
	for path, err := range files.Walk(root, files.FollowLinks, suffixPattern().MatchString) {
		if err != nil && suffixPattern().MatchString(path) {
			return nil, err
		} else if err == nil {
			paths = append(paths, path)
		}
	}
	return paths, nil
}

func (c *labelCollector) warn(format string, args ...any) {
	c.warnings = append(c.warnings, warning.New(warning.SkippedInput, format, args...))
}

// keepFound returns the paths that are among the recordings, as those spell them.
func (c *labelCollector) keepFound(paths []string) (found []string) {
	for _, path := range paths {
		if spelled := c.byPath[files.Absolute(path)]; spelled != "" {
			found = append(found, spelled)
		}
	}
	return found
}

// add assigns a list's events. Its owners are the recordings that it is named after.
func (c *labelCollector) add(l *List, owners []string) error {
	source := l.Recordings[0].Source
	isOurs := slices.ContainsFunc(l.Events, func(e Event) bool { return e.Level != 0 })
	if isOurs && len(owners) == 0 && len(c.recordings) > 0 {
		c.warn("skipped %s, which is detect's output and is named after no recording", source)
		return nil
	}
	c.warnings = append(c.warnings, l.Warnings...)
	parts, err := c.splitByRecording(l, owners)
	if err != nil {
		return fmt.Errorf("%s: %w", source, err)
	}
	hasProbabilities := l.hasProbabilities()
	for path, part := range parts {
		lists := c.shared
		if slices.Contains(owners, path) {
			lists = c.own
		} else if len(owners) == 0 && hasProbabilities {
			lists = c.detected
		}
		if lists[path], err = c.choose(lists[path], part); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	return nil
}

func (l *List) hasProbabilities() bool {
	return slices.ContainsFunc(l.Events, func(e Event) bool { return e.Probability > 0 })
}

func (l *List) hasSameEvents(other *List) bool {
	return slices.EqualFunc(l.Events, other.Events, func(a, b Event) bool {
		return a.Start == b.Start && a.End == b.End && a.Label == b.Label
	})
}

// choose returns the one of two lists of a recording that a person made. The first may be nil.
func (c *labelCollector) choose(first, second *List) (*List, error) {
	if first == nil || first.hasSameEvents(second) {
		return second, nil
	}
	if first.hasProbabilities() {
		first, second = second, first
	}
	sources := []any{second.Recordings[0].Source, first.Recordings[0].Source}
	if first.hasProbabilities() == second.hasProbabilities() {
		return nil, fmt.Errorf("found two event lists, %s and %s; merge them or move one", sources...)
	}
	c.warn("skipped %s, which has a detector's probabilities, for %s", sources...)
	return first, nil
}

// splitByRecording returns a list for each recording that l covers, by its path.
func (c *labelCollector) splitByRecording(l *List, owners []string) (map[string]*List, error) {
	targets, missing, err := c.locate(l, owners)
	if len(missing) > 0 && len(l.Events) > 0 {
		const format = "%s: found no audio for %d of its recordings, such as %s"
		c.warn(format, l.Recordings[0].Source, len(missing), missing[0])
	}
	parts := map[string]*List{}
	for _, recording := range l.Recordings {
		for _, path := range targets[recording.File] {
			parts[path] = &List{Recordings: []Recording{{File: path, Path: path, Source: recording.Source}}}
		}
	}
	for _, e := range l.Events {
		for _, e.File = range targets[e.File] {
			parts[e.File].Events = append(parts[e.File].Events, e)
		}
	}
	return parts, err
}

// locate maps each File of a list to the paths of its recordings.
func (c *labelCollector) locate(l *List, owners []string) (targets map[string][]string, missing []string, err error) {
	targets = map[string][]string{}
	only := l.Recordings[0]
	isElsewhere := only.File != "" && len(c.keepFound([]string{only.Path})) > 0
	if len(l.Recordings) == 1 && len(owners) > 0 && !isElsewhere { // even if the recording was renamed since
		targets[only.File] = owners
		return targets, nil, nil
	}
	var unresolved []Recording
	for _, recording := range l.Recordings {
		switch found := c.keepFound([]string{recording.Path}); {
		case len(found) > 0:
			targets[recording.File] = found
		case recording.Path != "" && len(c.recordings) == 0: // the root has lists alone
			targets[recording.File] = []string{recording.Path}
		case recording.File == "":
			missing = append(missing, trimSuffix(recording.Source))
		case recording.Path == "":
			unresolved = append(unresolved, recording)
		}
	}
	if len(unresolved) == 0 {
		return targets, missing, nil
	}
	pairs, err := c.pair(unresolved)
	for i, recording := range unresolved {
		if j, found := pairs[i]; found {
			targets[recording.File] = []string{c.byPath[c.recordings[j].File]}
		} else {
			missing = append(missing, recording.File)
		}
	}
	return targets, missing, err
}

// merge returns one list, in order of path. A recording's own list takes precedence.
func (c *labelCollector) merge() *List {
	for _, path := range slices.Sorted(maps.Keys(c.own)) {
		if other := c.shared[path]; other != nil && !other.hasSameEvents(c.own[path]) {
			c.warn("%s: skipped its rows in %s, since it has a list of its own", path, other.Recordings[0].Source)
		}
		c.shared[path] = c.own[path]
	}
	if len(c.detected) > 0 {
		source := c.detected[slices.Min(slices.Collect(maps.Keys(c.detected)))].Recordings[0].Source
		if len(c.shared) == 0 {
			c.shared = c.detected
			c.warn("took the labels from %s, which may be a detector's output", source)
		} else {
			c.warn("skipped %s, which has a detector's probabilities and is named after no recording", source)
		}
	}
	all := &List{Warnings: c.warnings}
	for _, path := range slices.Sorted(maps.Keys(c.shared)) {
		all.append(c.shared[path])
	}
	return all
}
