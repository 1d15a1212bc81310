package audio

import (
	"slices"

	"github.com/earshot-audio/earshot/warning"
)

// A part is a run of packets that is decoded in the background.
type part struct {
	packets  []packet
	warnings []warning.Warning // of the demuxer
	wait     func()            // for the fields below

	decoder packetDecoder
	samples []float32
	isValid bool
}

// decodeAfter rebuilds the decoder's state from preRoll, the last packets of previous, and decodes without waiting.
// If there are none, or they do not reproduce the end of previous, it continues that part's decoder instead.
func (p *part) decodeAfter(previous *part, preRoll []packet) {
	lead := p.decodePreRoll(preRoll)
	if len(lead) > 0 {
		p.decodePackets()
	}
	previous.wait()
	if len(lead) == 0 || !slices.Equal(lead, previous.samples[len(previous.samples)-len(lead):]) {
		p.decoder, previous.decoder = previous.decoder, p.decoder
		p.decodePackets()
	}
}

// decodePreRoll returns the samples of the last eighth of packets, or nil if any of those is not valid.
func (p *part) decodePreRoll(packets []packet) (lead []float32) {
	p.decoder.reset()
	for i, packet := range packets {
		samples, isValid := p.decoder.decodePacket(packet)
		switch {
		case i < len(packets)*7/8:
		case isValid:
			lead = append(lead, samples...)
		default:
			return nil
		}
	}
	return lead
}

func (p *part) decodePackets() {
	p.samples, p.isValid = p.samples[:0], true
	for _, packet := range p.packets {
		samples, isValid := p.decoder.decodePacket(packet)
		p.samples = append(p.samples, samples...)
		p.isValid = p.isValid && isValid
	}
}
