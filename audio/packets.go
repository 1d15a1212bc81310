package audio

import "slices"

// A packet is a unit of compressed audio, valid until the next one is read.
type packet struct {
	data       []byte
	start, end int64   // the range of its frames that is neither codec delay nor padding
	gain       float32 // for Opus
	isFirst    bool    // of one of several concatenated files
	// isEntryPoint is set if the demuxer could resume from the file offset and the state that it had before.
	isEntryPoint bool
	// hasLongState is set if it leaves the decoder in a state that no pre-roll rebuilds, as speech in Opus does.
	hasLongState bool
}

// A demuxer splits a format that has no seek index into packets.
type demuxer interface {
	readPacket() (packet, error)
	getState() any
	setState(state any)
}

// A packetDecoder turns consecutive packets into interleaved samples.
type packetDecoder interface {
	reset()
	// decodePacket's samples are valid until the next call. A packet that is not valid gives silence.
	decodePacket(p packet) (samples []float32, isValid bool)
}

// A codec describes how to decode a format's packets.
type codec struct {
	newDecoder func() packetDecoder
	// preRollFrames rebuild a decoder's state.
	preRollFrames int64
	// invalidWarning, unless empty, is the warning for a packet that is not valid.
	invalidWarning string
}

// A packetReader decodes a long file on several cores, to the same samples as on one.
type packetReader struct {
	codec
	recording    *recording
	demuxer      demuxer
	decoder      packetDecoder // while decoding is serial
	frameCount   int64         // decoded serially
	partCount    int           // decoded at once
	hasLongState bool          // of any packet so far; each later part continues the previous one's decoder

	parts []*part // in file order: the one that was returned last, then those in the background
	err   error   // that follows all parts
}

func (r *recording) setPacketDecoder(in *input, d demuxer, c codec) {
	reader := &packetReader{codec: c, recording: r, demuxer: d, decoder: c.newDecoder(), partCount: r.countDecoders()}
	r.decode = r.newFiniteReader(newBlockReader(reader.readBlock))
	r.seek = func(frame int64) (int64, error) { return r.skipPackets(in, d, frame-c.preRollFrames) }
}

func (r *packetReader) readBlock() ([]float32, error) {
	if r.frameCount > serialFrames && r.partCount > 1 {
		return r.readPart()
	}
	p, err := r.readPacket()
	if err != nil {
		return nil, err
	}
	r.frameCount += p.end - p.start
	samples, isValid := r.decoder.decodePacket(p)
	r.warnUnless(isValid)
	return samples, nil
}

func (r *packetReader) readPacket() (packet, error) {
	p, err := r.demuxer.readPacket()
	r.hasLongState = r.hasLongState || p.hasLongState
	return p, err
}

func (r *packetReader) warnUnless(isValid bool) {
	if !isValid && r.invalidWarning != "" {
		r.recording.addWarning(r.invalidWarning)
	}
}

// readPart returns the next part's samples, and keeps partCount more parts in the background.
func (r *packetReader) readPart() ([]float32, error) {
	if r.parts == nil {
		r.parts = []*part{{decoder: r.decoder, wait: func() {}}}
		for range r.partCount {
			r.startPart(&part{decoder: r.newDecoder()})
		}
	}
	consumed, next := r.parts[0], r.parts[1]
	next.wait()
	for _, w := range next.warnings {
		r.recording.addWarning(w.Message)
	}
	if len(next.packets) == 0 {
		return nil, r.err
	}
	r.parts = slices.Delete(r.parts, 0, 1)
	r.startPart(consumed)
	r.warnUnless(next.isValid)
	return next.samples, nil
}

// startPart fills p with the next packets. The demuxer's warnings are withheld until p is returned.
func (r *packetReader) startPart(p *part) {
	previous, published := r.parts[len(r.parts)-1], slices.Clip(r.recording.warnings)
	packets, frameCount := r.readPackets()
	p.packets, p.warnings = packets, slices.Clone(r.recording.warnings[len(published):])
	r.recording.warnings = published

	var preRoll []packet
	if !r.hasLongState {
		preRoll = selectLastPackets(previous.packets, r.preRollFrames)
	}
	p.samples = slices.Grow(p.samples[:0], int(frameCount)*r.recording.info.Channels)
	p.wait = r.recording.startTask(func() { p.decodeAfter(previous, preRoll) })
	r.parts = append(r.parts, p)
}

// readPackets returns those of one part, and leaves any error in r.err.
func (r *packetReader) readPackets() (packets []packet, frameCount int64) {
	const maxPackets = 1 << 14 // since a damaged file's packets may have no frames
	for frameCount < partFrames && len(packets) < maxPackets && r.err == nil {
		var p packet
		if p, r.err = r.readPacket(); r.err == nil {
			p.data = slices.Clone(p.data)
			packets = append(packets, p)
			frameCount += p.end - p.start
		}
	}
	return packets, frameCount
}

// selectLastPackets returns the shortest suffix of packets that has frameCount frames, or else all.
func selectLastPackets(packets []packet, frameCount int64) []packet {
	first := len(packets)
	for ; first > 0 && frameCount > 0; first-- {
		frameCount -= packets[first-1].end - packets[first-1].start
	}
	return packets[first:]
}
