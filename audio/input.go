package audio

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"slices"
	"sync/atomic"
)

// An input is the buffered bytes of a recording, from a regular file or from a pipe.
type input struct {
	*bufio.Reader
	file *io.SectionReader // nil for a pipe
	path string            // of the file
	stat fs.FileInfo       // of the file
	pipe *pipeReader       // nil for a file
}

// skipBytes discards n bytes. Only a pipe reports that there were too few.
func (in *input) skipBytes(n int64) error {
	if in.file != nil && n > int64(in.Buffered()) {
		in.seek(in.offset() + n)
		return nil
	}
	_, err := io.CopyN(io.Discard, in, n)
	return err
}

// offset returns the read position in a file.
func (in *input) offset() int64 {
	fileOffset, _ := in.file.Seek(0, io.SeekCurrent) // a SectionReader's Seek does no I/O
	return fileOffset - int64(in.Buffered())
}

func (in *input) remainingBytes() int64 { return in.file.Size() - in.offset() }

// newSectionReader returns an independent reader of the rest of a file.
func (in *input) newSectionReader() *io.SectionReader {
	return io.NewSectionReader(in.file, in.offset(), in.remainingBytes())
}

// seek moves to offset in a file, or to its end.
func (in *input) seek(offset int64) {
	_, _ = in.file.Seek(min(offset, in.file.Size()), io.SeekStart)
	in.Reset(in.file)
}

// rewind returns to the first byte, and reports whether that was still possible.
func (in *input) rewind() bool {
	switch {
	case in.file != nil:
		in.seek(0)
	case in.pipe.history != nil:
		in.pipe.source = io.MultiReader(in.pipe.history, in.pipe.source)
		in.pipe.history = nil
		in.Reset(in.pipe)
	default:
		return false
	}
	return true
}

// skipID3 skips any ID3v2 tags and reports whether there were some.
func (in *input) skipID3() (found bool) {
	const headerBytes, footerFlag = 10, 0x10
	for {
		header, err := in.Peek(headerBytes)
		if err != nil || string(header[:3]) != "ID3" || slices.Max(header[6:]) > 0x7f {
			return found
		}
		var size int64
		for _, sevenBits := range header[6:] {
			size = size<<7 | int64(sevenBits)
		}
		if header[5]&footerFlag != 0 {
			size += headerBytes
		}
		_ = in.skipBytes(headerBytes + size) // the next read reports the error
		found = true
	}
}

// A pipeReader reads a source that cannot seek.
type pipeReader struct {
	ctx    context.Context
	source io.Reader
	// history holds the bytes read so far, to replay to ffmpeg if a decoder rejects them, or is nil.
	history *bytes.Buffer
	// readError distinguishes a broken connection from a corrupt recording, whatever the decoder reports.
	readError atomic.Pointer[error]
}

func (p *pipeReader) Read(dst []byte) (int, error) {
	const maxHistoryBytes = 32 << 20
	if err := p.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := p.source.Read(dst)
	if p.history != nil && p.history.Len() <= maxHistoryBytes {
		p.history.Write(dst[:n])
	} else {
		p.history = nil
	}
	if err != nil && !errors.Is(err, io.EOF) {
		p.readError.Store(new(err))
	}
	return n, err
}
