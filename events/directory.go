package events

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/earshot-audio/earshot/internal/files"
	"github.com/earshot-audio/earshot/internal/table"
	"github.com/earshot-audio/earshot/warning"
)

// ReadDirectory reads every list below directory, and warns of the text files that are not lists. An
// event's File defaults to its list's name, and one without a directory gets the list's, relative to directory.
// An event that several lists hold counts once, as when a table combines the others.
func (r *Reader) ReadDirectory(ctx context.Context, directory string) (*List, error) {
	var own, shared []*List // those named after their one recording, and the others
	all, nameByStem := new(List), map[string]string{}
	for path, err := range files.Walk(directory, files.SkipLinks, suffixPattern().MatchString) {
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return nil, err
		}
		l, err := r.ReadFile(ctx, path)
		if errors.Is(err, ErrNotList) {
			all.Warnings = append(all.Warnings, warning.New(warning.SkippedInput, "skipped %v", err))
			continue
		} else if err != nil {
			return nil, err
		}
		stem, _ := filepath.Rel(directory, trimSuffix(path))
		isOwn := l.isNamedAfter(stem)
		l.rename(func(file string) string {
			if elements, _ := table.SplitPath(file); len(elements) == 1 {
				file = filepath.Join(filepath.Dir(stem), cmp.Or(file, filepath.Base(stem)))
			}
			if isOwn {
				nameByStem[stem] = cmp.Or(nameByStem[stem], file)
				return nameByStem[stem]
			}
			return file
		})
		if isOwn {
			own = append(own, l)
		} else {
			shared = append(shared, l)
		}
	}
	if len(own)+len(shared) == 0 {
		return nil, fmt.Errorf("%s: no event lists in this directory%s", directory, describeFirst(all.Warnings))
	}
	return all, all.merge(own, shared)
}

func describeFirst(warnings []warning.Warning) string {
	if len(warnings) == 0 {
		return ""
	}
	return "; " + warnings[0].String()
}

// isNamedAfter reports whether the list covers one recording, whose name is the last element of stem.
func (l *List) isNamedAfter(stem string) bool {
	elements := newRecordingName(l.Recordings[0]).elements
	return len(l.Recordings) == 1 && elements[len(elements)-1] == table.TrimAudioExtension(filepath.Base(stem))
}

// rename changes the File of each recording and its events. The list takes no more recordings afterwards.
func (l *List) rename(newName func(file string) string) {
	names := map[string]string{}
	for i, recording := range l.Recordings {
		names[recording.File] = newName(recording.File)
		l.Recordings[i].File = names[recording.File]
	}
	for i, e := range l.Events {
		l.Events[i].File = names[e.File]
	}
}

// merge appends lists. The shared ones take the others' names for the same recordings.
func (l *List) merge(own, shared []*List) error {
	sources := map[Event]*List{}
	add := func(other *List) {
		other.Events = slices.DeleteFunc(other.Events, func(e Event) bool {
			key := Event{File: e.File, Start: e.Start, End: e.End, Label: e.Label}
			sources[key] = cmp.Or(sources[key], other)
			return sources[key] != other
		})
		l.append(other)
	}
	for _, other := range own {
		add(other)
	}
	index := newRecordingIndex(slices.Clone(l.Recordings))
	for _, other := range shared {
		pairs, err := index.pair(other.Recordings)
		if err != nil {
			return err
		}
		names := map[string]string{}
		for i, j := range pairs {
			names[other.Recordings[i].File] = index.recordings[j].File
		}
		other.rename(func(file string) string { return cmp.Or(names[file], file) })
		add(other)
	}
	return nil
}

// append adds another list. It keeps what it knows of a recording that both cover.
func (l *List) append(other *List) {
	for _, recording := range other.Recordings {
		if known := l.addRecording(recording.File); known.Source == "" {
			*known = recording
		}
	}
	l.Events = append(l.Events, other.Events...)
	l.Warnings = append(l.Warnings, other.Warnings...)
}
