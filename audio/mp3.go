package audio

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math"
)

const mp3HeaderBytes, mp3MaxFrameLength = 4, 1152 // the length is in samples per channel

// An mp3Reader finds frames for go-mp3 to decode. That library's own stream reader stops after the
// first of several concatenated files, and misreads a change in the channel count.
type mp3Reader struct {
	in        *input
	recording *recording
	mp3State
}

type mp3State struct {
	isInSync               bool   // the next byte follows a frame
	skippedBytes           int64  // that were invalid, since the previous frame
	lostFrames             int64  // that they replaced, and that are still to be returned as silence
	frameCount, frameBytes int64  // of the valid frames so far
	tag                    mp3Tag // the most recent
	position               int64  // samples since that tag
}

func (r *recording) openMP3(in *input) error {
	const (
		maxPaddingBytes = 1 << 20
		maxTrailerBytes = 1024 // of other tags, which the MP3 tag does not count
	)
	m := &mp3Reader{in: in, recording: r}
	h, frame, err := m.peekFrame(maxPaddingBytes)
	if err != nil {
		return errNeedsFFmpeg
	}
	m.skippedBytes = 0
	r.info = Info{Format: "mp3", Rate: h.rate, Channels: h.channelCount, Frames: -1}
	tag, _ := parseMP3Tag(h, frame)
	if tag.length > 0 {
		r.info.Frames = max(0, tag.length-tag.delay-tag.padding)
	}
	if in.file != nil {
		isTruncated := tag.size > in.remainingBytes()
		isConcatenated := tag.size > 0 && tag.size+maxTrailerBytes < in.remainingBytes()
		if tag.length == 0 || isTruncated || isConcatenated {
			r.info.Frames = estimateMP3Length(in)
			r.info.Estimated = true
		}
	}
	r.setPacketDecoder(in, m, r.newMP3Codec())
	return nil
}

func (m *mp3Reader) getState() any { return m.mp3State }

func (m *mp3Reader) setState(state any) { m.mp3State = state.(mp3State) }

// estimateMP3Length extrapolates the bit rate at evenly spaced offsets to the whole file.
func estimateMP3Length(in *input) int64 {
	const probeCount = 16
	start, size := in.offset(), in.remainingBytes()
	defer in.seek(start)
	probeBytes := min(size/probeCount, bufferBytes/2)
	var sampleCount, byteCount int64
	for i := range int64(probeCount) {
		in.seek(start + size*i/probeCount)
		probe := mp3Reader{in: in}
		h, _, err := probe.peekFrame(probeBytes + bufferBytes/2)
		if err != nil && in.remainingBytes() > bufferBytes {
			byteCount += probeBytes // of a tag, or of preallocated space
		}
		for limit := byteCount + probeBytes; err == nil && byteCount <= limit; {
			sampleCount += int64(h.length)
			byteCount += int64(h.size)
			_, _ = in.Discard(h.size)
			h, _, err = probe.peekFrame(bufferBytes)
		}
	}
	return int64(float64(size) * float64(sampleCount) / float64(max(1, byteCount)))
}

// peekFrame moves to the next complete frame and returns it. It returns io.EOF after skipping about
// maxSkippedBytes that are neither frames nor tags.
func (m *mp3Reader) peekFrame(maxSkippedBytes int64) (mp3Header, []byte, error) {
	const id3v1Bytes, syncByte = 128, 0xff
	for maxSkippedBytes > 0 {
		head, err := m.in.Peek(mp3HeaderBytes)
		if err != nil {
			return mp3Header{}, nil, err
		}
		switch h := parseMP3Header(head); {
		case h.isFrame() && (m.isInSync || m.isFollowedByFrames(h)):
			m.isInSync = true
			frame, err := m.in.Peek(h.size)
			return h, frame, err
		case m.isInSync && string(head[:3]) == "TAG":
			_, _ = m.in.Discard(id3v1Bytes) // the next Peek reports the error
			continue
		case m.isInSync && m.in.skipID3():
			continue
		}
		m.isInSync = false
		buffered, _ := m.in.Peek(m.in.Buffered())
		invalid, _, _ := bytes.Cut(buffered[1:], []byte{syncByte})
		_, _ = m.in.Discard(1 + len(invalid))
		m.skippedBytes += int64(1 + len(invalid))
		maxSkippedBytes -= int64(1 + len(invalid))
	}
	return mp3Header{}, nil, io.EOF
}

// isFollowedByFrames reports whether two more frames follow h, which rules out a false sync word.
func (m *mp3Reader) isFollowedByFrames(h mp3Header) bool {
	offset := h.size
	for range 2 {
		data, err := m.in.Peek(offset + mp3HeaderBytes)
		if err != nil {
			return false
		}
		next := parseMP3Header(data[offset:])
		if next.rate != h.rate {
			return false
		}
		offset += next.size
	}
	return true
}

// readPacket consumes the next audio frame, and any tag frames before it.
func (m *mp3Reader) readPacket() (packet, error) {
	for {
		h, frame, err := m.peekFrame(math.MaxInt64)
		if errors.Is(err, io.EOF) && (h.isFrame() || m.position+2*mp3MaxFrameLength <= m.tag.length) {
			m.recording.addWarning(truncationWarning)
		}
		if err != nil {
			return packet{}, err
		}
		if rate := m.recording.info.Rate; h.rate != rate {
			const message = "the MP3 changes from %d to %d Hz mid-stream; convert it to one rate with ffmpeg"
			return packet{}, newError(ErrUnsupported, message, rate, h.rate)
		}
		if tag, isTag := parseMP3Tag(h, frame); isTag {
			_, _ = m.in.Discard(h.size)
			m.tag, m.position, m.skippedBytes = tag, 0, 0
			continue
		}
		if m.skippedBytes > 0 {
			m.estimateLostFrames(h)
		}
		if m.lostFrames > 0 {
			m.lostFrames--
			frame = frame[:mp3HeaderBytes] // which decodes to silence
		} else {
			_, _ = m.in.Discard(h.size)
			m.frameCount++
			m.frameBytes += int64(h.size)
		}
		length := int64(h.length)
		start, end := min(length, max(0, m.tag.delay-m.position)), length
		if m.position < m.tag.length {
			end = min(length, max(start, m.tag.length-m.tag.padding-m.position))
		}
		m.position += length
		return packet{data: frame, start: start, end: end, isFirst: m.position == length, isEntryPoint: true}, nil
	}
}

// estimateLostFrames converts skipped bytes to frames at the mean bit rate, which is exact if the rate is constant.
func (m *mp3Reader) estimateLostFrames(next mp3Header) {
	isAfterEnd := m.tag.length > 0 && m.position >= m.tag.length // so the bytes lie between two joined files
	if !isAfterEnd {
		meanBytes := float64(m.frameBytes+int64(next.size)) / float64(m.frameCount+1)
		m.lostFrames = int64(math.Round(float64(m.skippedBytes) / meanBytes))
		m.recording.addWarning("corrupt MP3 frames were read as silence, of a length that follows from the bit rate")
	}
	m.skippedBytes = 0
}

// An mp3Header describes an MPEG audio Layer III frame.
type mp3Header struct {
	rate, channelCount int
	length             int // samples per channel
	size               int // bytes, including the header
	sideInfoBytes      int
}

func (h mp3Header) isFrame() bool { return h.size > 0 }

// parseMP3Header returns the zero value for other data, and for free-format frames, which have no size.
func parseMP3Header(b []byte) mp3Header {
	const mpeg25, reserved, mpeg2, mpeg1 = 0, 1, 2, 3
	if len(b) < mp3HeaderBytes || b[0] != 0xff || b[1]&0xe6 != 0xe2 { // the sync word and Layer III
		return mp3Header{}
	}
	version := b[1] >> 3 & 3
	bitRateIndex, rateIndex := b[2]>>4, b[2]>>2&3
	if version == reserved || bitRateIndex == 0 || bitRateIndex == 15 || rateIndex == 3 {
		return mp3Header{}
	}
	h := mp3Header{channelCount: [...]int{2, 2, 2, 1}[b[3]>>6]} // by channel mode
	h.rate = [...]int{44100, 48000, 32000}[rateIndex] / [...]int{mpeg1: 1, mpeg2: 2, mpeg25: 4}[version]
	var kilobitRate int
	if version == mpeg1 {
		kilobitRate = [...]int{1: 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320}[bitRateIndex]
		h.length = mp3MaxFrameLength
		h.sideInfoBytes = [...]int{1: 17, 32}[h.channelCount]
	} else {
		kilobitRate = [...]int{1: 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160}[bitRateIndex]
		h.length = mp3MaxFrameLength / 2
		h.sideInfoBytes = [...]int{1: 9, 17}[h.channelCount]
	}
	paddingBytes := int(b[2] >> 1 & 1)
	h.size = h.length*kilobitRate*(1000/8)/h.rate + paddingBytes
	return h
}

// An mp3Tag is an encoder's summary, in a silent first frame, of the following frames. Zero is unknown.
type mp3Tag struct {
	size           int64 // bytes
	length         int64 // samples per channel, including delay and padding
	delay, padding int64 // samples that the codec added at the start and at the end
}

// parseMP3Tag parses a Xing or Info frame with its LAME extension, or a VBRI frame.
func parseMP3Tag(h mp3Header, frame []byte) (tag mp3Tag, ok bool) {
	const vbriOffset, decoderDelay = 36, 529
	order := binary.BigEndian
	if len(frame) >= vbriOffset+18 && string(frame[vbriOffset:vbriOffset+4]) == "VBRI" {
		tag.size = int64(order.Uint32(frame[vbriOffset+10:]))
		tag.length = int64(order.Uint32(frame[vbriOffset+14:])) * int64(h.length)
		return tag, true
	}
	rest := frame[min(mp3HeaderBytes+h.sideInfoBytes, len(frame)):]
	if len(rest) < 8 || !hasMagic(string(rest[:4]), 0, "Xing", "Info") {
		return tag, false
	}
	flags, rest := rest[7], rest[8:]
	var fields [4]int64 // frame count, byte count, seek table and quality, each present if its flag is set
	for i, size := range [...]int{4, 4, 100, 4} {
		if flags>>i&1 != 0 && len(rest) >= size {
			fields[i] = int64(order.Uint32(rest))
			rest = rest[size:]
		}
	}
	tag = mp3Tag{length: fields[0] * int64(h.length), size: fields[1]}
	if len(rest) >= 24 && hasMagic(string(rest[:4]), 0, "LAME", "Lavf", "Lavc") {
		delayAndPadding := int64(order.Uint32(rest[20:])) // 12 bits each
		tag.delay = delayAndPadding>>12&0xfff + decoderDelay
		tag.padding = max(0, delayAndPadding&0xfff-decoderDelay)
	}
	return tag, true
}
