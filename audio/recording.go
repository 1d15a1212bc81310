package audio

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/earshot-audio/earshot/warning"
)

// A recording is an open decoder, before any [Options] are applied.
type recording struct {
	resources
	ctx    context.Context
	name   string            // prefixes errors; may be empty
	pipe   *pipeReader       // nil unless the input is a pipe
	file   *io.SectionReader // nil unless the input is a regular file
	ffmpeg *ffmpegProcess    // nil unless it is the decoder
	hasEnd bool              // reading stops at [Options.End]

	info           Info
	triggeredStart Clock // of a recording that may omit quiet intervals
	isTriggered    bool
	decode         readFunc
	// seek, if not nil, is called at most once, before the first read. It moves to frame or to an
	// earlier one, and returns the new position, with io.EOF if that is the end.
	seek func(frame int64) (int64, error)

	position int64 // of the next frame
	isAtEnd  bool  // position is the exact length
	warnings []warning.Warning
}

const truncationWarning = "the recording is truncated; the audio that is present was read"

func (r *recording) addWarning(message string) {
	if w := warning.New(warning.DamagedAudio, "%s", message); !slices.Contains(r.warnings, w) {
		r.warnings = append(r.warnings, w)
	}
}

// readFrames calls the decoder and tracks the position.
func (r *recording) readFrames(dst []float32) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := r.decode(dst)
	r.position += int64(n / r.info.Channels)
	r.isAtEnd = errors.Is(err, io.EOF)
	return n, err
}

// skipToFrame moves to frame, or to the end, by seeking and then by decoding.
func (r *recording) skipToFrame(frame int64) (err error) {
	if frame == 0 {
		return nil
	}
	if r.seek != nil {
		r.position, err = r.seek(frame)
		r.isAtEnd = errors.Is(err, io.EOF)
	}
	channelCount, scratch := int64(r.info.Channels), r.acquireSamples(blockLength)
	for r.position < frame && err == nil {
		_, err = r.readFrames(scratch[:min(frame-r.position, blockLength/channelCount)*channelCount])
	}
	if r.isAtEnd {
		return nil
	}
	return err
}

// translateError maps a codec library's error, if any, to io.EOF, a file error or [ErrMalformed].
// errTruncated is the error with which that library reports truncation, and frame is where it stopped.
func (r *recording) translateError(format string, frame int64, err, errTruncated error) error {
	if _, isFileError := errors.AsType[*fs.PathError](err); err == nil || isFileError {
		return err
	}
	isTruncated := errors.Is(err, errTruncated)
	switch {
	case errors.Is(err, io.EOF) && !isTruncated:
		return io.EOF
	case isTruncated, r.hasZeroTail():
		r.addWarning(truncationWarning)
		return io.EOF
	}
	const message = "the %s data is corrupt after %.3f s (%v); converting it with ffmpeg may recover the rest"
	return newError(ErrMalformed, message, format, float64(frame)/float64(r.info.Rate), err)
}

// hasZeroTail reports whether the file ends in zeros, as a preallocated one does until it is filled.
func (r *recording) hasZeroTail() bool {
	if r.file == nil {
		return false
	}
	var tail, zeros [512]byte
	_, err := r.file.ReadAt(tail[:], r.file.Size()-int64(len(tail)))
	return err == nil && tail == zeros
}

// findCause returns the cancellation or pipe error that made the decoder stop, or else err.
func (r *recording) findCause(err error) error {
	if r.ctx.Err() != nil {
		return r.ctx.Err()
	}
	if r.pipe != nil && r.pipe.readError.Load() != nil {
		return *r.pipe.readError.Load()
	}
	return err
}

// acquireFile opens path until r is released. For "-" it returns standard input.
func (r *recording) acquireFile(path string) (*os.File, error) {
	if path == "-" {
		return os.Stdin, nil
	}
	file, err := os.Open(path)
	if err == nil {
		r.addCleanup(func() { _ = file.Close() })
	}
	return file, err
}

func (r *recording) openFile(file *os.File) error {
	defer r.parseFileName(r.name) // once the decoder has parsed the embedded metadata
	stat, err := file.Stat()
	switch {
	case err != nil:
		return err
	case stat.IsDir():
		return errors.New("is a directory, not a recording")
	case !stat.Mode().IsRegular():
		return r.openPipe(file)
	}
	r.file = io.NewSectionReader(file, 0, stat.Size())
	return r.openInput(&input{Reader: r.acquireReader(r.file), file: r.file, path: file.Name(), stat: stat})
}

func (r *recording) openPipe(source io.Reader) error {
	if file, ok := source.(*os.File); ok {
		source = r.newCancellableReader(file)
	}
	r.pipe = &pipeReader{ctx: r.ctx, source: source, history: new(bytes.Buffer)}
	return r.openInput(&input{Reader: r.acquireReader(r.pipe), pipe: r.pipe})
}

// newCancellableReader lets the context end a read that blocks on a terminal or a pipe.
func (r *recording) newCancellableReader(file *os.File) io.Reader {
	reader, writer := io.Pipe()
	go func() {
		_, err := io.Copy(writer, file)
		writer.CloseWithError(err)
	}()
	stop := context.AfterFunc(r.ctx, func() { writer.CloseWithError(r.ctx.Err()) })
	r.addCleanup(func() {
		stop()
		_ = reader.Close()
	})
	return reader
}

// errNeedsFFmpeg requests the fallback to ffmpeg. Callers see it only if the input cannot rewind.
var errNeedsFFmpeg = newError(ErrUnsupported,
	"the encoding needs ffmpeg, and its header is too long to read from a pipe; save it as a file")

// magicBytes is the length of the prefix that identifies a format.
const magicBytes = 12

// openInput detects the format and starts its decoder.
func (r *recording) openInput(in *input) error {
	if _, err := in.Peek(1); errors.Is(err, io.EOF) {
		return newError(ErrEmpty, "the file is empty")
	} else if err != nil {
		return err
	}
	hasID3 := in.skipID3()
	head, _ := in.Peek(magicBytes) // a shorter head matches nothing
	magic := string(head)
	err := errNeedsFFmpeg
	switch {
	case len(head) == 0:
		return errOnlyHeader
	case isWAV(magic):
		err = r.openWAV(in)
	case hasMagic(magic, 0, "fLaC"):
		err = r.openFLAC(in)
	case hasMagic(magic, 0, "OggS"):
		err = r.openOpus(in)
	case parseMP3Header(head).isFrame(), hasID3 && hasMagic(magic, 0, "\x00\x00\x00\x00"): // padding may follow a tag
		err = r.openMP3(in)
	}
	if errors.Is(err, errNeedsFFmpeg) && in.rewind() {
		return r.openWithFFmpeg(in)
	}
	if in.pipe != nil {
		in.pipe.history = nil
	}
	return err
}

// hasMagic reports whether one of the signatures occurs in s at offset.
func hasMagic(s string, offset int, signatures ...string) bool {
	s = s[min(offset, len(s)):]
	return slices.ContainsFunc(signatures, func(signature string) bool { return strings.HasPrefix(s, signature) })
}
