// Package clip exports parts of a recording as WAV files. Each names its source, which
// a dataset takes as its group; a clip of a clip names the original recording.
package clip

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"strings"

	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/internal/atomicfile"
	"github.com/earshot-audio/earshot/internal/files"
	"github.com/earshot-audio/earshot/internal/sliding"
)

// A Source is a recording that clips are cut from.
type Source struct {
	Path string
	files.Identity
}

// FileName returns a name for a clip. It has a checksum of the recording's content, since
// recorders give the same name to different files, and archives move.
func (s Source) FileName(suffix string) string {
	stem := strings.TrimLeft(strings.TrimSuffix(filepath.Base(s.Path), filepath.Ext(s.Path)), ".")
	return fmt.Sprintf("%.48s_%.8s_%s.wav", stem, s.Content, suffix)
}

// referenceSeparator is between a source's base name and its content's digest, in a clip's metadata.
const referenceSeparator = "#"

// ParseReference returns the [files.Identity] Content that a clip's [audio.Info] Source holds, if any.
func ParseReference(reference string) (content string, ok bool) {
	_, content, ok = strings.CutLast(reference, referenceSeparator)
	return content, ok && len(content) == len(files.HashBytes(nil)) && !filepath.IsAbs(reference)
}

// Save writes the part of the recording that options select, whose length need not be known.
func (s Source) Save(ctx context.Context, options audio.Options, path string) error {
	stream, err := audio.Open(ctx, s.Path, options)
	if err != nil {
		return err
	}
	defer stream.Close()
	samples, err := stream.ReadAll()
	if err != nil {
		return err
	}
	return s.writeFile(path, stream, int64(len(samples)), func(w *audio.WAVWriter) error { return w.Write(samples) })
}

func (s Source) writeFile(path string, stream *audio.Stream, length int64, write func(*audio.WAVWriter) error) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	reference := cmp.Or(stream.Info().Source, filepath.Base(s.Path)+referenceSeparator+s.Content)
	if filepath.IsAbs(reference) { // as in a clip of version 1
		reference = filepath.Base(reference) + referenceSeparator + files.HashBytes([]byte(reference))
	}
	return atomicfile.WriteDerived(path, s.Path, func(file io.Writer) error {
		w, err := audio.NewWAVWriter(file, length, stream.Rate(), reference)
		if err != nil {
			return err
		}
		return cmp.Or(write(w), w.Close())
	})
}

// A Clip is a part of a recording, and the file to write it to.
type Clip struct {
	Path       string
	Start, End float64 // seconds, within the recording
}

// SaveAll writes many clips of any length in constant memory, without seeking. It
// decodes the recording once if they are in order and do not overlap.
func (s Source) SaveAll(ctx context.Context, channel int, clips []Clip) error {
	for len(clips) > 0 {
		stream, err := audio.Open(ctx, s.Path, audio.Options{Channel: channel})
		if err != nil {
			return err
		}
		clips, err = s.savePass(stream, clips)
		if err := errors.Join(err, stream.Close()); err != nil {
			return err
		}
	}
	return nil
}

// savePass returns the clips that begin before an earlier one ends, for another pass.
func (s Source) savePass(stream *audio.Stream, clips []Clip) (deferred []Clip, err error) {
	window, rate := sliding.Window{Source: stream}, float64(stream.Rate())
	copyUntil := func(end int64, write func([]float32) error) error {
		const blockSamples = 1 << 16
		for ; window.Start < end; window.Advance(len(window.Samples)) {
			window.Fill(int(min(end-window.Start, blockSamples)))
			if len(window.Samples) == 0 {
				return cmp.Or(window.Err(), files.WrapError(stream.Name(), io.ErrUnexpectedEOF))
			}
			if err := write(window.Samples); err != nil {
				return err
			}
		}
		return nil
	}
	for _, c := range clips {
		start, end := int64(math.Round(c.Start*rate)), int64(math.Round(c.End*rate))
		if start < window.Start {
			deferred = append(deferred, c)
			continue
		}
		if err := copyUntil(start, func([]float32) error { return nil }); err != nil {
			return nil, err
		}
		write := func(w *audio.WAVWriter) error { return copyUntil(end, w.Write) }
		if err := s.writeFile(c.Path, stream, end-start, write); err != nil {
			return nil, err
		}
	}
	return deferred, nil
}
