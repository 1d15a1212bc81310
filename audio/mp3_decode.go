package audio

import (
	"sync"

	mp3 "github.com/tphakala/go-mp3"
)

var mp3Pool = sync.Pool{New: func() any { return mp3.NewDecoder() }}

type mp3Decoder struct {
	decoder      *mp3.Decoder
	samples      []float32
	channelCount int // of the recording's first frame
}

func (r *recording) newMP3Codec() codec {
	const preRollPackets = 32 // at the lowest bit rates the bit reservoir spans dozens
	return codec{preRollFrames: preRollPackets * mp3MaxFrameLength, newDecoder: func() packetDecoder {
		decoder := acquirePooled[mp3.Decoder](&r.resources, &mp3Pool)
		decoder.Reset()
		return &mp3Decoder{decoder, r.acquireSamples(2 * mp3MaxFrameLength), r.info.Channels}
	}}
}

func (d *mp3Decoder) reset() { d.decoder.Reset() }

// decodePacket also converts the frame's channel count.
func (d *mp3Decoder) decodePacket(p packet) (samples []float32, isValid bool) {
	if p.isFirst || len(p.data) == mp3HeaderBytes { // nothing before a lost frame may outlast the pre-roll
		d.reset()
	}
	h := parseMP3Header(p.data)
	n, _, err := d.decoder.DecodeFrame(p.data, d.samples)
	isValid = err == nil && n == h.length
	switch {
	case !isValid:
		clear(d.samples) // a frame that depends on missing ones is silent, which preserves timing
	case h.channelCount < d.channelCount:
		for i := h.length - 1; i >= 0; i-- {
			d.samples[2*i], d.samples[2*i+1] = d.samples[i], d.samples[i]
		}
	case h.channelCount > d.channelCount:
		for i := range h.length {
			d.samples[i] = (d.samples[2*i] + d.samples[2*i+1]) / 2
		}
	}
	return d.samples[int(p.start)*d.channelCount : int(p.end)*d.channelCount], isValid
}
