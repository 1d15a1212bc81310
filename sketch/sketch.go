// Package sketch reduces a sound to a few coefficients, from which a known sound
// can be identified under interference.
//
// It implements the three classifiers of Arora and Lutfi, "An efficient code for environmental
// sound classification" (JASA 126, 2009), whose equation numbers the comments use, and a whitened
// variant that tolerates far more interference. A sensor and a server share only the [Settings]:
// the sensor runs an [Encoder] and sends the [Sketch], and the server runs a [Classifier] on it.
//
// A sketch describes one waveform, sample by sample, so the sound must be aligned
// with its target. Package match finds sounds at unknown offsets.
package sketch

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/earshot-audio/earshot/internal/num/projection"
	"github.com/earshot-audio/earshot/internal/storedfile"
)

// A Method selects a sketch's coefficients.
type Method string

// The paper's three methods, and the whitened one.
const (
	// CS projects the waveform on a Gaussian random basis.
	CS Method = "cs"
	// MaxF keeps the sound's own largest Fourier coefficients.
	MaxF Method = "maxf"
	// RandF keeps the same random Fourier coefficients of every sound.
	RandF Method = "randf"
	// Whitened is CS after spectrogram whitening, so that a loud interferer
	// corrupts only the time-frequency cells that it covers.
	Whitened Method = "whitened"
)

// Methods lists every method. A stored sketch records its method as an index into this list.
func Methods() []Method { return []Method{CS, MaxF, RandF, Whitened} }

func (m Method) isFourier() bool { return m == MaxF || m == RandF }

// Limits on [Settings].
const (
	MaxRate    = 2_000_000
	MaxLength  = 1 << 24
	MaxWeights = projection.MaxWeights // Length × Size, for CS and Whitened: a basis of 1 GiB
)

// Settings are all that an encoder and a classifier must agree on.
type Settings struct {
	Method Method
	Size   int // the paper's M: real projections, or complex Fourier coefficients
	Rate   int // Hz
	Length int // the paper's N: an even number of samples, to which sounds are truncated or zero-padded
	Seed   uint64
}

// Validate returns an error that names the first invalid field.
func (s Settings) Validate() error {
	switch {
	case !slices.Contains(Methods(), s.Method):
		return fmt.Errorf("unknown method %q; choose from %v", s.Method, Methods())
	case s.Rate < 1 || s.Rate > MaxRate:
		return fmt.Errorf("rate is %d Hz, expected 1 to %d", s.Rate, MaxRate)
	case s.Length < 2 || s.Length > MaxLength || s.Length%2 != 0:
		return fmt.Errorf("length is %d samples, expected an even number from 2 to %d", s.Length, MaxLength)
	case s.Size < 1 || s.Size > s.maxSize():
		return fmt.Errorf("size is %d, expected a size from 1 to %d for %s on %d samples",
			s.Size, s.maxSize(), s.Method, s.Length)
	}
	return nil
}

func (s Settings) maxSize() int {
	if s.Method.isFourier() {
		return s.spectrumBins()
	}
	return min(s.Length, MaxWeights/s.Length)
}

func (s Settings) spectrumBins() int { return s.Length/2 + 1 }

// shape returns the lengths of a sketch's Values and Bins.
func (s Settings) shape() (valueCount, binCount int) {
	switch s.Method {
	case MaxF:
		return 2 * s.Size, s.Size
	case RandF:
		return 2 * s.Size, 0
	default:
		return s.Size, 0
	}
}

// A Sketch is the compressed representation of a sound.
type Sketch struct {
	Settings
	Target bool      // whether the sound is a clean, known one, for [NewClassifier]
	Values []float32 // projections, or interleaved real and imaginary parts
	Bins   []int32   // for MaxF: the coefficients' indices, by descending magnitude
}

// Truncate returns the sketch that a smaller Size would have given. It shares storage with s.
func (s Sketch) Truncate(size int) Sketch {
	s.Size = min(size, s.Size)
	valueCount, binCount := s.shape()
	s.Values, s.Bins = s.Values[:valueCount], s.Bins[:binCount]
	return s
}

// Validate returns an error that names the first invalid field.
func (s Sketch) Validate() error {
	if err := s.Settings.Validate(); err != nil {
		return err
	}
	if valueCount, binCount := s.shape(); len(s.Values) != valueCount || len(s.Bins) != binCount {
		return fmt.Errorf("len(Values) is %d and len(Bins) is %d, expected %d and %d",
			len(s.Values), len(s.Bins), valueCount, binCount)
	}
	isNonFinite := func(v float32) bool { return !(math.Abs(float64(v)) <= math.MaxFloat32) }
	if i := slices.IndexFunc(s.Values, isNonFinite); i >= 0 {
		return fmt.Errorf("value %d is %g, expected a finite number", i, s.Values[i])
	}
	if i := slices.IndexFunc(s.Bins, func(bin int32) bool { return bin < 0 || int(bin) >= s.spectrumBins() }); i >= 0 {
		return fmt.Errorf("bin %d is %d, expected 0 to %d", i, s.Bins[i], s.spectrumBins()-1)
	}
	return nil
}

// Errors from [Sketch.UnmarshalBinary]. Test for them with [errors.Is].
var (
	ErrMalformed   = errors.New("malformed sketch")
	ErrUnsupported = errors.New("unsupported sketch")
)

// The body of a stored sketch is a header, the values and the bins.
var format = storedfile.Format{
	Magic: "ESKT", Version: 1, Order: binary.LittleEndian,
	ErrWrongMagic:   fmt.Errorf("%w: it does not begin with ESKT", ErrMalformed),
	ErrNewerVersion: fmt.Errorf("%w: its version needs a newer earshot", ErrUnsupported),
	ErrCorrupt:      fmt.Errorf("%w: it is truncated or corrupt", ErrMalformed),
}

type header struct {
	Method             uint8
	Target             bool
	Size, Rate, Length int32
	Seed               uint64
}

// MarshalBinary returns the stored form: 32 bytes, plus 4 per value and per bin.
func (s Sketch) MarshalBinary() (data []byte, err error) {
	if err := s.Validate(); err != nil {
		return nil, err
	}
	method := uint8(slices.Index(Methods(), s.Method))
	h := header{method, s.Target, int32(s.Size), int32(s.Rate), int32(s.Length), s.Seed}
	for _, part := range []any{h, s.Values, s.Bins} {
		if data, err = binary.Append(data, binary.LittleEndian, part); err != nil {
			return nil, err
		}
	}
	return format.Encode(data), nil
}

// UnmarshalBinary decodes what [Sketch.MarshalBinary] encoded, in this release or an earlier one.
func (s *Sketch) UnmarshalBinary(data []byte) error {
	body, err := format.Decode(data)
	if err != nil {
		return err
	}
	var h header
	headerSize, err := binary.Decode(body, binary.LittleEndian, &h)
	switch {
	case err != nil:
		return format.ErrCorrupt
	case int(h.Method) >= len(Methods()):
		return fmt.Errorf("%w: method %d needs a newer earshot", ErrUnsupported, h.Method)
	}
	settings := Settings{Methods()[h.Method], int(h.Size), int(h.Rate), int(h.Length), h.Seed}
	decoded := Sketch{Settings: settings, Target: h.Target}
	if err := decoded.decodePayload(body[headerSize:]); err != nil {
		return fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	*s = decoded
	return nil
}

func (s *Sketch) decodePayload(payload []byte) error {
	if err := s.Settings.Validate(); err != nil {
		return err
	}
	valueCount, binCount := s.shape()
	if expected := 4 * (valueCount + binCount); len(payload) != expected {
		return fmt.Errorf("the payload is %d bytes, expected %d for %+v", len(payload), expected, s.Settings)
	}
	s.Values, s.Bins = make([]float32, valueCount), make([]int32, binCount)
	_, valuesErr := binary.Decode(payload, binary.LittleEndian, s.Values)
	_, binsErr := binary.Decode(payload[4*valueCount:], binary.LittleEndian, s.Bins)
	return errors.Join(valuesErr, binsErr, s.Validate())
}
