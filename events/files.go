package events

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"regexp"
	"sync"

	"github.com/earshot-audio/earshot/internal/files"
)

// ReadFile returns the events of the list at path.
func ReadFile(path string) ([]Event, error) {
	l, err := new(Reader).ReadFile(context.Background(), path)
	if err != nil {
		return nil, err
	}
	return l.Events, nil
}

// suffixPattern matches what a list's file name appends to its recording's.
var suffixPattern = sync.OnceValue(func() *regexp.Regexp {
	const infix = `[._]labels|\.annot|(\.table\.\d+|\.band)?\.selections|\.birdnet\.(results(\.\w+)?|selection\.table)`
	return regexp.MustCompile(`(?i)(` + infix + `)?\.(txt|tsv|csv|jsonl?)$`)
})

// trimSuffix returns the path of the recording that a list is named after, perhaps without its extension.
func trimSuffix(listPath string) string { return suffixPattern().ReplaceAllString(listPath, "") }

// ReadFile reads the list at path, and looks for its recordings. One that names none covers one, whose File is empty.
func (r *Reader) ReadFile(ctx context.Context, path string) (_ *List, err error) {
	defer func() { err = files.WrapError(path, err) }()
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	directory, ownName := filepath.Dir(path), filepath.Base(trimSuffix(path))
	l, err := r.read(file, func(name string) (int, error) {
		return r.locator.ProbeRate(ctx, directory, cmp.Or(name, ownName))
	})
	if err != nil {
		return nil, err
	}
	if len(l.Recordings) == 0 {
		l.addRecording("")
	}
	for i := range l.Recordings {
		recording := &l.Recordings[i]
		recording.Source = path
		if recording.File != "" || suffixPattern().MatchString(path) {
			recording.Path = r.locator.Find(directory, cmp.Or(recording.File, ownName))
		}
		if recording.Path == "" && filepath.Base(recording.File) != recording.File && files.IsRegular(recording.File) {
			recording.Path = recording.File // relative to where detect ran
		}
	}
	for i, w := range l.Warnings {
		l.Warnings[i] = w.WithPath(path)
	}
	return l, nil
}
