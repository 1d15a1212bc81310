package audio

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"slices"
	"unsafe"

	"github.com/tphakala/simd/f32"
	"golang.org/x/sys/cpu"
)

// An encoding is the storage format of one sample.
type encoding struct {
	kind        sampleKind
	width       int // bytes
	isBigEndian bool
}

type sampleKind int

const (
	signed sampleKind = iota
	unsigned
	float
	muLaw
	aLaw
)

var encodingsByName = map[string]encoding{
	"u8": {unsigned, 1, false}, "s8": {signed, 1, false},
	"mulaw": {muLaw, 1, false}, "alaw": {aLaw, 1, false},
	"s16le": {signed, 2, false}, "s16be": {signed, 2, true},
	"s24le": {signed, 3, false}, "s24be": {signed, 3, true},
	"s32le": {signed, 4, false}, "s32be": {signed, 4, true},
	"f32le": {float, 4, false}, "f32be": {float, 4, true},
	"f64le": {float, 8, false}, "f64be": {float, 8, true},
}

func (r *recording) openRaw(source io.Reader, encodingName string, rate, channelCount int) error {
	e, ok := encodingsByName[encodingName]
	if !ok {
		const expected = "u8, s8, mulaw, alaw, or s16, s24, s32, f32 or f64 followed by le or be"
		return newError(ErrUnsupported, "the encoding is %q, expected %s", encodingName, expected)
	}
	r.info = Info{Format: "raw", Rate: rate, Channels: channelCount, Frames: -1}
	r.pipe = &pipeReader{ctx: r.ctx, source: source}
	r.decode = r.newPCMReader(r.acquireReader(r.pipe), e)
	return nil
}

// newPCMReader decodes source, up to the length that r.info has now, if that is known.
func (r *recording) newPCMReader(source *bufio.Reader, e encoding) readFunc {
	channelCount, length := r.info.Channels, r.info.Frames
	frameBytes := channelCount * e.width
	read := func(dst []float32) (int, error) {
		frameCount := len(dst) / channelCount
		if length >= 0 {
			frameCount = int(min(int64(frameCount), length-r.position))
		}
		if frameCount <= 0 {
			return 0, io.EOF
		}
		if _, err := source.Peek(frameBytes); err != nil {
			if errors.Is(err, io.EOF) && length >= 0 {
				r.addWarning(truncationWarning)
			}
			return 0, err
		}
		frameCount = min(frameCount, source.Buffered()/frameBytes)
		src, _ := source.Peek(frameCount * frameBytes) // already buffered
		e.decode(dst[:frameCount*channelCount], src)
		_, _ = source.Discard(len(src))
		return frameCount * channelCount, nil
	}
	if e.kind == float {
		return r.newFiniteReader(read)
	}
	return read
}

// decode converts len(dst) samples. It may modify src.
func (e encoding) decode(dst []float32, src []byte) {
	if e.isBigEndian {
		for sample := range slices.Chunk(src, e.width) {
			slices.Reverse(sample)
		}
	}
	switch e.kind {
	case signed:
		decodeSigned(dst, src, e.width)
	case float:
		decodeFloat(dst, src, e.width)
	case unsigned:
		for i, b := range src {
			dst[i] = float32(int(b)-128) / 128
		}
	case muLaw:
		for i, b := range src {
			dst[i] = expandMuLaw(b)
		}
	case aLaw:
		for i, b := range src {
			dst[i] = expandALaw(b)
		}
	}
}

// castBytes reinterprets src as numbers in native byte order.
func castBytes[T int16 | int32 | float32](src []byte) []T {
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(src))), len(src)/int(unsafe.Sizeof(T(0))))
}

func decodeSigned(dst []float32, src []byte, width int) {
	decodedCount := len(dst)
	switch {
	case width == 2 && !cpu.IsBigEndian:
		f32.Int16ToFloat32Scale(dst, castBytes[int16](src), 0x1p-15)
	case width == 4 && !cpu.IsBigEndian:
		f32.Int32ToFloat32Scale(dst, castBytes[int32](src), 0x1p-31)
	case width == 3:
		decodedCount-- // a 4-byte load of the last sample would overrun src
		for i := range dst[:decodedCount] {
			dst[i] = float32(int32(binary.LittleEndian.Uint32(src[3*i:3*i+4])<<8)) * 0x1p-31
		}
	default:
		decodedCount = 0
	}
	for i := decodedCount; i < len(dst); i++ {
		var leftAligned uint64
		for _, b := range src[i*width:][:width] {
			leftAligned = leftAligned>>8 | uint64(b)<<56
		}
		dst[i] = float32(int64(leftAligned)) * 0x1p-63
	}
}

func decodeFloat(dst []float32, src []byte, width int) {
	switch {
	case width == 8:
		for i := range dst {
			dst[i] = float32(math.Float64frombits(binary.LittleEndian.Uint64(src[8*i:])))
		}
	case cpu.IsBigEndian:
		for i := range dst {
			dst[i] = math.Float32frombits(binary.LittleEndian.Uint32(src[4*i:]))
		}
	default:
		copy(dst, castBytes[float32](src))
	}
}

// expandMuLaw decodes ITU-T G.711: a sign, 3 bits of exponent and 4 of mantissa, all inverted.
func expandMuLaw(b byte) float32 {
	const bias = 132
	b = ^b
	magnitude := (int(b&15)<<3+bias)<<(b>>4&7) - bias
	return float32(magnitude*(1-2*int(b>>7))) * 0x1p-15
}

// expandALaw decodes the same fields, with the even bits inverted.
func expandALaw(b byte) float32 {
	b ^= 0x55
	magnitude := int(b&15)<<4 + 8
	if exponent := b >> 4 & 7; exponent > 0 {
		magnitude = (magnitude + 256) << (exponent - 1)
	}
	return float32(magnitude*(2*int(b>>7)-1)) * 0x1p-15
}
