package audio

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"slices"
	"sync"

	flac "github.com/tphakala/go-flac"
	flacpcm "github.com/tphakala/go-flac/pcm"

	"github.com/earshot-audio/earshot/internal/parallel"
)

var flacPool sync.Pool

func (r *recording) openFLAC(in *input) error {
	e := encoding{kind: signed, width: peekFLACWidth(in)}
	f := &flacReader{recording: r, in: in, options: []flacpcm.DecoderOption{
		flacpcm.SkipMD5Verification(), flacpcm.WithConvertTo(8 * e.width), // each frame's CRC is still verified
	}}
	if err := f.addDecoder(); errors.Is(err, flac.ErrUnsupported) {
		return errNeedsFFmpeg
	} else if err != nil {
		return newError(ErrMalformed, "the FLAC header is truncated or corrupt (%v)", err)
	}
	decoder := f.decoders[0]
	header := decoder.Info()
	frameCount := cmp.Or(int64(header.TotalSamples), -1)
	r.info = Info{Format: "flac", Rate: header.SampleRate, Channels: header.Channels, Frames: frameCount}
	f.frameBytes = header.Channels * e.width
	var m metadata
	for _, tag := range decoder.Tags() {
		m.parseComment([]byte(tag.Value)) // converters preserve the recorder's comment
	}
	r.setMetadata(m)
	r.decode = r.newPCMReader(r.acquireReader(f), e)
	if in.file != nil {
		r.seek = func(frame int64) (position int64, err error) {
			if f.startFrame, err = decoder.SeekToSample(frame); err == nil {
				return f.startFrame, nil
			}
			f.startFrame = 0
			return 0, decoder.Reset(in.newSectionReader(), f.options...) // decoding from the start locates the error
		}
	}
	return nil
}

// peekFLACWidth returns the bytes that hold a sample: 2, which are faster, or 4.
func peekFLACWidth(in *input) int {
	const depthOffset = 20 // in STREAMINFO, which is the first block (RFC 9639, section 8.2)
	if head, err := in.Peek(depthOffset + 2); err == nil && head[depthOffset]&1 == 0 {
		return 2 // the depth minus 1 has five bits, and this is the highest
	}
	return 4
}

// A flacReader reads PCM. It decodes a long file on several cores, each of which seeks to its part.
type flacReader struct {
	recording  *recording
	in         *input
	options    []flacpcm.DecoderOption
	decoders   []*flacpcm.Decoder // the first is at the end of the block
	frameBytes int

	startFrame, byteCount int64 // where decoding began, and its output since
	block, unread         []byte
	wait                  func() // unless nil, the background owns decoders and the fields below
	nextBlock             []byte
	isSerial              bool // permanently: a part has failed, or has reached the end
	err                   error
}

func (f *flacReader) addDecoder() error {
	var source io.Reader = f.in.Reader
	if f.in.file != nil {
		source = f.in.newSectionReader()
	}
	decoder := acquirePooled[flacpcm.Decoder](&f.recording.resources, &flacPool)
	f.decoders = append(f.decoders, decoder)
	return decoder.Reset(source, f.options...)
}

func (f *flacReader) Read(dst []byte) (n int, err error) {
	isAtFrame := f.byteCount%int64(f.frameBytes) == 0
	if len(f.unread) == 0 && f.wait == nil && isAtFrame && f.byteCount > serialFrames*int64(f.frameBytes) {
		f.startBlock()
	}
	if len(f.unread) == 0 && f.wait != nil {
		f.wait()
		f.block, f.nextBlock = f.nextBlock, f.block
		f.unread, f.wait = f.block, nil
		f.startBlock()
	}
	switch {
	case len(f.unread) > 0:
		n = copy(dst, f.unread)
		f.unread = f.unread[n:]
	case f.err != nil:
		err = f.err
	default:
		n, err = f.decoders[0].Read(dst)
	}
	f.byteCount += int64(n)
	return n, f.recording.translateError("FLAC", f.recording.position, err, flac.ErrTruncatedStream)
}

// startBlock starts decoding what follows the unread bytes, unless decoding must be serial.
func (f *flacReader) startBlock() {
	partCount := f.recording.countDecoders()
	for len(f.decoders) < partCount && !f.isSerial {
		f.isSerial = f.addDecoder() != nil
	}
	if f.isSerial = f.isSerial || partCount == 1; f.isSerial {
		return
	}
	firstFrame := f.startFrame + (f.byteCount+int64(len(f.unread)))/int64(f.frameBytes)
	length := len(f.decoders) * partFrames * f.frameBytes
	block := slices.Grow(f.nextBlock[:0], length)[:length]
	f.wait = f.recording.startTask(func() { f.nextBlock = f.decodeParts(block, firstFrame) })
}

// decodeParts keeps the parts that are whole and that continue the one before, as they do unless frames
// are missing. A constant lead shows nothing, so its part is left for the next call.
func (f *flacReader) decodeParts(block []byte, firstFrame int64) []byte {
	const leadFrames = 4096
	partCount, partBytes := len(f.decoders), partFrames*f.frameBytes
	length, leads := 0, make([][]byte, partCount)
	parallel.For(partCount, func(i int) {
		part := block[i*partBytes:][:partBytes]
		if i == 0 {
			length, f.err = readUntilError(f.decoders[0], part)
		} else {
			leads[i] = readFLACPart(f.decoders[i], part, firstFrame+int64(i)*partFrames-leadFrames,
				leadFrames*f.frameBytes)
		}
	})
	f.isSerial = f.err != nil
	for i := 1; i < partCount && !f.isSerial; i++ {
		f.isSerial = leads[i] == nil || !bytes.HasSuffix(block[:length], leads[i])
		if f.isSerial || bytes.HasPrefix(leads[i], leads[i][f.frameBytes:]) {
			break
		}
		f.decoders[0], f.decoders[i] = f.decoders[i], f.decoders[0]
		length += partBytes
	}
	return block[:length]
}

// readFLACPart reads leadBytes from a frame on, then fills part. It returns the former, or nil after any error.
func readFLACPart(decoder *flacpcm.Decoder, part []byte, frame int64, leadBytes int) []byte {
	lead := make([]byte, leadBytes)
	if _, err := decoder.SeekToSample(frame); err != nil {
		return nil
	}
	for _, dst := range [...][]byte{lead, part} {
		if _, err := io.ReadFull(decoder, dst); err != nil {
			return nil
		}
	}
	return lead
}

// readUntilError is [io.ReadFull], but returns the reader's own error.
func readUntilError(r io.Reader, dst []byte) (length int, err error) {
	for n := 0; length < len(dst) && err == nil; length += n {
		n, err = r.Read(dst[length:])
	}
	return length, err
}
