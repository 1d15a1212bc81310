package audio

import (
	"bytes"
	"encoding/binary"
	"io"
	"math"
	"sync"

	"github.com/pion/opus"
	"github.com/pion/opus/pkg/oggreader"
	"github.com/tphakala/simd/f32"
)

const opusRate, opusMaxPacketLength = 48000, 5760 // the length is 120 ms, in samples per channel

var opusPool sync.Pool

func (r *recording) openOpus(in *input) error {
	r.info = Info{Format: "opus", Rate: opusRate, Frames: -1}
	if in.file != nil {
		r.info.Frames = readOpusLength(in.newSectionReader())
	}
	demuxer, ok := newOpusDemuxer(in)
	if !ok {
		return errNeedsFFmpeg
	}
	r.info.Channels = demuxer.channelCount
	r.setPacketDecoder(in, &opusReader{opusDemuxer: demuxer, in: in, recording: r}, codec{
		preRollFrames: opusRate, invalidWarning: "some Opus packets cannot be decoded; they were read as silence",
		newDecoder: func() packetDecoder {
			decoder := acquirePooled[opus.Decoder](&r.resources, &opusPool)
			d := &opusDecoder{decoder, r.acquireSamples(opusMaxPacketLength * r.info.Channels), r.info.Channels}
			d.reset()
			return d
		},
	})
	return nil
}

type opusDecoder struct {
	decoder      *opus.Decoder
	samples      []float32
	channelCount int
}

func (d *opusDecoder) reset() { _ = d.decoder.Init(opusRate, d.channelCount) } // both are valid

func (d *opusDecoder) decodePacket(p packet) (samples []float32, isValid bool) {
	n, err := d.decoder.DecodeToFloat32(p.data, d.samples)
	samples = d.samples[int(p.start)*d.channelCount : int(p.end)*d.channelCount]
	if err != nil || int64(n) < p.end {
		clear(samples)
		return samples, false
	}
	if p.gain != 1 {
		f32.Scale(samples, samples, p.gain)
	}
	return samples, true
}

// An opusReader is the [demuxer] of a recording.
type opusReader struct {
	*opusDemuxer
	in        *input
	recording *recording
}

func (o *opusReader) getState() any { return o.opusLink }

func (o *opusReader) setState(state any) { o.opusLink = state.(opusLink) }

func (o *opusReader) readPacket() (packet, error) {
	const flagsOffset, continuesPacket = 5, 1 // of a page
	var offset int64
	var isBeforePacket bool // the next page starts with one
	if o.in.file != nil {
		head, err := o.in.Peek(flagsOffset + 1)
		offset, isBeforePacket = o.in.offset(), err == nil && head[flagsOffset]&continuesPacket == 0
	}
	p, err := o.opusDemuxer.readPacket()
	if err != nil && o.position-o.preSkip == o.recording.info.Frames { // a tag may follow the audio
		return p, io.EOF
	}
	p.isEntryPoint = isBeforePacket && o.in.offset() > offset
	return p, o.recording.translateError("Opus", o.countFrames(), err, io.ErrUnexpectedEOF)
}

// An opusDemuxer reads the packets of Ogg Opus (RFC 7845) and tracks their time, without decoding.
type opusDemuxer struct {
	opusLink
	ogg          *oggreader.OggReader
	channelCount int
}

// An opusLink is one logical stream of a chained file. Each has its own header.
type opusLink struct {
	gain       float32
	preSkip    int64 // samples that the encoder prepended
	position   int64 // samples since the start of the link
	firstFrame int64 // of the link, in the recording
	// A page's granule position is the position at its end, plus an origin that is nonzero if a
	// broadcast was joined mid-stream. The second page determines the origin.
	firstGranule, origin int64
	hasOrigin            bool
}

func newOpusLink(firstFrame int64, preSkip, outputGain uint16) opusLink {
	decibels := float64(int16(outputGain)) / 256 // Q7.8
	return opusLink{firstFrame: firstFrame, preSkip: int64(preSkip), gain: float32(math.Pow(10, decibels/20))}
}

// countFrames returns the frames of all packets that have been read.
func (l *opusLink) countFrames() int64 { return l.firstFrame + max(0, l.position-l.preSkip) }

// newOpusDemuxer accepts mono or stereo Opus that is not multiplexed with another stream.
func newOpusDemuxer(source io.Reader) (d *opusDemuxer, ok bool) {
	ogg, header, err := oggreader.NewWith(source)
	if err != nil || header.ChannelMap != 0 || header.Channels < 1 || header.Channels > 2 {
		return nil, false
	}
	tags, _, err := ogg.ParseNextPacket()
	d = &opusDemuxer{newOpusLink(0, header.PreSkip, header.OutputGain), ogg, int(header.Channels)}
	return d, err == nil && bytes.HasPrefix(tags, []byte("OpusTags"))
}

// readPacket returns the next audio packet.
func (d *opusDemuxer) readPacket() (packet, error) {
	const headerBytes, preSkipOffset, gainOffset = 19, 10, 16
	order := binary.LittleEndian
	for {
		data, page, err := d.ogg.ParseNextPacket()
		switch {
		case err != nil:
			return packet{}, err
		case bytes.HasPrefix(data, []byte("OpusHead")) && len(data) >= headerBytes:
			preSkip, gain := order.Uint16(data[preSkipOffset:]), order.Uint16(data[gainOffset:])
			d.opusLink = newOpusLink(d.countFrames(), preSkip, gain)
		case len(data) > 0 && !bytes.HasPrefix(data, []byte("OpusTags")):
			return d.trimPacket(data, int64(min(page.GranulePosition, 1<<62))), nil
		}
	}
}

// trimPacket excludes the pre-skip and the samples past the page's granule, and advances the position.
func (l *opusLink) trimPacket(data []byte, granule int64) packet {
	if l.position == 0 {
		l.firstGranule = granule
	} else if !l.hasOrigin && granule != l.firstGranule {
		l.origin = l.firstGranule - l.position
		l.hasOrigin = true
	}
	length := parseOpusPacketLength(data)
	start := min(length, max(0, l.preSkip-l.position))
	end := min(length, max(start, granule-l.origin-l.position))
	l.position += end
	return packet{data: data, start: start, end: end, gain: l.gain, hasLongState: data[0]>>3 < opusFirstCELTConfig}
}

// Lower configurations use SILK, the speech codec (RFC 6716, section 3.1).
const opusFirstCELTConfig = 16

// parseOpusPacketLength returns the samples per channel from the TOC byte (RFC 6716, section 3.1).
func parseOpusPacketLength(data []byte) (length int64) {
	switch config := data[0] >> 3; {
	case config < 12: // SILK
		length = [...]int64{480, 960, 1920, 2880}[config%4]
	case config < opusFirstCELTConfig: // hybrid
		length = 480 << (config % 2)
	default: // CELT
		length = 120 << (config % 4)
	}
	switch frameCountCode := data[0] & 3; {
	case frameCountCode == 1, frameCountCode == 2:
		length *= 2
	case frameCountCode == 3 && len(data) > 1:
		length *= int64(data[1] & 63)
	}
	return min(length, opusMaxPacketLength)
}

// readOpusLength returns the frame count that a file's last page declares, or -1 for a chained file.
func readOpusLength(file *io.SectionReader) int64 {
	const pageHeaderBytes, maxPageBytes, granuleOffset, serialOffset = 27, 1 << 16, 6, 14
	d, ok := newOpusDemuxer(file)
	if !ok {
		return -1
	}
	for err := error(nil); err == nil && !d.hasOrigin; {
		_, err = d.readPacket()
	}
	head, tail := make([]byte, pageHeaderBytes), make([]byte, min(maxPageBytes, file.Size()))
	_, _ = file.ReadAt(head, 0) // after an error, no page is found
	_, _ = file.ReadAt(tail, file.Size()-int64(len(tail)))
	lastPage := bytes.LastIndex(tail[:len(tail)-pageHeaderBytes], []byte("OggS\x00"))
	if lastPage < 0 || !bytes.Equal(tail[lastPage+serialOffset:][:4], head[serialOffset:][:4]) {
		return -1
	}
	return max(-1, int64(binary.LittleEndian.Uint64(tail[lastPage+granuleOffset:]))-d.origin-d.preSkip)
}
