package audio

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"
)

func isWAV(magic string) bool {
	return hasMagic(magic, 0, "RIFF", "RIFX", "RF64", "BW64") && hasMagic(magic, 8, "WAVE")
}

const (
	chunkHeaderBytes = 8
	overrunWarning   = "the header declares less audio than is present, as after a power loss; all of it was read"
)

// A wavParser parses the chunks of a WAV file. go-wav's reader is no substitute: it hides the chunks
// that hold the recording time, and rejects big-endian files.
type wavParser struct {
	in        *input
	recording *recording
	order     binary.ByteOrder
	encoding  encoding
	ds64Size  int64 // of the data, from an RF64 file's ds64 chunk; otherwise -1
	metadata  metadata
}

func (r *recording) openWAV(in *input) error {
	r.info = Info{Format: "wav", Frames: -1}
	p := wavParser{in: in, recording: r, order: binary.LittleEndian, ds64Size: -1}
	if magic, _ := in.Peek(4); string(magic) == "RIFX" {
		p.order = binary.BigEndian
	}
	_, _ = in.Discard(magicBytes) // already buffered for isWAV
	size, err := p.findData()
	if err != nil {
		return err
	}
	if r.info.Channels == 0 {
		return errNeedsFFmpeg // the format chunk may follow the data
	}
	frameBytes := int64(r.info.Channels * p.encoding.width)
	if in.file != nil {
		dataOffset := in.offset()
		size = p.measureData(size)
		if size < frameBytes {
			return errOnlyHeader
		}
		if in.remainingBytes() >= size+chunkHeaderBytes {
			p.skipChunkBody(size)
			_, _ = p.findData() // trailing metadata is optional
			in.seek(dataOffset)
		}
		r.seek = func(frame int64) (int64, error) {
			frame = min(frame, r.info.Frames)
			in.seek(dataOffset + frame*frameBytes)
			return frame, nil
		}
	} else if size == 0 && !p.hasMoreSamples(0) {
		return errOnlyHeader
	}
	if size > 0 {
		r.info.Frames = size / frameBytes
	}
	r.setMetadata(p.metadata)
	r.decode = r.newPCMReader(in.Reader, p.encoding)
	if in.file == nil && size > 0 && size%frameBytes == 0 {
		r.decode = p.newOverrunReader(r.decode, size)
	}
	return nil
}

// newOverrunReader is measureData for a pipe: it continues if samples follow the declared size.
func (p *wavParser) newOverrunReader(read readFunc, declaredSize int64) readFunc {
	return func(dst []float32) (int, error) {
		if r := p.recording; r.position == r.info.Frames && p.hasMoreSamples(declaredSize) {
			r.addWarning(overrunWarning)
			r.info.Frames = -1
			read = r.newPCMReader(p.in.Reader, p.encoding)
		}
		return read(dst)
	}
}

// findData parses chunks up to the samples, and returns their declared size in bytes, or -1 if unknown.
func (p *wavParser) findData() (int64, error) {
	for {
		header, err := p.in.Peek(chunkHeaderBytes)
		if err != nil || !isChunkID(header[:4]) {
			return 0, newError(ErrMalformed, "the WAV header is truncated or corrupt before the data chunk")
		}
		id, size := string(header[:4]), int64(p.order.Uint32(header[4:]))
		_, _ = p.in.Discard(chunkHeaderBytes)
		if id == "data" {
			return p.resolveDataSize(size), nil
		}
		if err := p.parseChunk(id, size); err != nil {
			return 0, err
		}
		p.skipChunkBody(size)
	}
}

func (p *wavParser) resolveDataSize(size int64) int64 {
	// Programs that write to a pipe declare a size near 2 or 4 GiB. sox rounds down to whole frames.
	const soxPlaceholder, maxFrameBytes = 0x7ffff000, 8 * MaxChannels
	isPlaceholder := size >= math.MaxUint32-64 || size > soxPlaceholder-maxFrameBytes && size <= 1<<31
	switch {
	case size == math.MaxUint32:
		return p.ds64Size
	case isPlaceholder && (p.in.file == nil || size > p.in.remainingBytes()):
		return -1
	}
	return size
}

// parseChunk parses a chunk's body without consuming it.
func (p *wavParser) parseChunk(id string, size int64) error {
	if !slices.Contains([]string{"fmt ", "ds64", "LIST", "guan", "wamd", "iXML"}, id) {
		return nil
	}
	body, _ := p.in.Peek(int(min(size, bufferBytes))) // each parser checks the length
	switch {
	case id == "fmt " && p.recording.info.Channels == 0:
		return p.parseFormat(body)
	case id == "ds64" && len(body) >= 16:
		p.ds64Size = int64(min(p.order.Uint64(body[8:]), 1<<62))
	case id == "LIST":
		p.metadata.parseComment(body)
	case id == "guan":
		p.metadata.parseGUANO(body)
	case id == "wamd":
		p.metadata.parseWAMD(body)
	case id == "iXML":
		p.metadata.parseIXML(body)
	}
	return nil
}

// skipChunkBody moves to the next chunk. Some recorders omit the padding byte after an odd size.
func (p *wavParser) skipChunkBody(size int64) {
	if p.in.skipBytes(size) != nil || size%2 == 0 {
		return
	}
	if next, err := p.in.Peek(1); err == nil && (next[0] == ' ' || !isChunkID(next)) {
		_, _ = p.in.Discard(1)
	}
}

func isChunkID(id []byte) bool { return slices.Min(id) >= ' ' && slices.Max(id) <= '~' }

// measureData returns the actual size of a file's samples. A recorder that loses power leaves a
// declared size that is zero, too large or stale.
func (p *wavParser) measureData(declaredSize int64) int64 {
	dataOffset, availableSize := p.in.offset(), p.in.remainingBytes()
	switch {
	case declaredSize > availableSize:
		p.recording.addWarning(truncationWarning)
	case declaredSize >= 0 && declaredSize < availableSize:
		defer p.in.seek(dataOffset)
		p.in.seek(dataOffset + declaredSize)
		if !p.hasMoreSamples(declaredSize) {
			return declaredSize
		}
		p.recording.addWarning(overrunWarning)
	}
	return availableSize
}

// hasMoreSamples reports whether the next bytes, which follow declaredSize bytes of data, are audio
// rather than a chunk, an appended tag or constant padding.
func (p *wavParser) hasMoreSamples(declaredSize int64) bool {
	const minOverrunBytes, maxPipeChunkBytes = 4096, 1 << 26
	peekSize := minOverrunBytes
	if declaredSize == 0 {
		peekSize = chunkHeaderBytes
	}
	next, err := p.in.Peek(peekSize)
	if err != nil {
		return false
	}
	maxChunkBytes := int64(maxPipeChunkBytes)
	if p.in.file != nil {
		maxChunkBytes = p.in.remainingBytes()
	}
	for _, header := range [][]byte{next, next[declaredSize%2:]} { // without and with a padding byte
		isChunk := isChunkID(header[:4]) && int64(p.order.Uint32(header[4:])) <= maxChunkBytes
		if isChunk || hasMagic(string(header[:8]), 0, "ID3", "TAG", "APETAGEX", "RIFF", "LIST") {
			return false
		}
	}
	return declaredSize == 0 || bytes.Count(next, next[:1]) < len(next)
}

func (p *wavParser) parseFormat(body []byte) error {
	const tagPCM, tagFloat, tagALaw, tagMuLaw, tagExtensible = 1, 3, 6, 7, 0xfffe
	if len(body) < 16 {
		return newError(ErrMalformed, "the WAV format chunk is truncated to %d bytes, expected 16 or more", len(body))
	}
	tag, channelCount := p.order.Uint16(body), int(p.order.Uint16(body[2:]))
	rate := int(min(p.order.Uint32(body[4:]), math.MaxInt32))
	frameBytes, bitDepth := int(p.order.Uint16(body[12:])), int(p.order.Uint16(body[14:]))
	if tag == tagExtensible && len(body) >= 28 {
		tag = uint16(p.order.Uint32(body[24:])) // the first field of the subformat's GUID
	}
	if channelCount == 0 || rate == 0 {
		return newError(ErrMalformed, "the WAV header declares %d channels at %d Hz", channelCount, rate)
	}
	if err := validateFormat(rate, channelCount); err != nil {
		return err
	}
	e := encoding{kind: signed, width: (bitDepth + 7) / 8, isBigEndian: p.order == binary.BigEndian}
	switch {
	case tag == tagPCM && e.width == 1:
		e.kind = unsigned
	case tag == tagPCM && e.width == 3 && frameBytes == 4*channelCount:
		return newError(ErrUnsupported, "24-bit WAV in 32-bit slots has ambiguous padding; record as S24_3LE or S32_LE")
	case tag == tagPCM && e.width >= 2 && e.width <= 8:
	case tag == tagFloat && (bitDepth == 32 || bitDepth == 64):
		e.kind = float
	case tag == tagALaw && bitDepth == 8:
		e.kind = aLaw
	case tag == tagMuLaw && bitDepth == 8:
		e.kind = muLaw
	case tag == tagPCM:
		return newError(ErrMalformed, "the WAV header declares %d bits per sample, expected 1 to 64", bitDepth)
	case e.isBigEndian: // ffmpeg would misread it
		return newError(ErrUnsupported, "big-endian WAV with format tag %#x", tag)
	default:
		return errNeedsFFmpeg
	}
	p.encoding = e
	p.recording.info.Rate, p.recording.info.Channels = rate, channelCount
	return nil
}
