package audio

import (
	"encoding/binary"
	"encoding/xml"
	"fmt"
	"io"
	"math"
	"slices"

	wav "github.com/tphakala/go-wav"
	wavpcm "github.com/tphakala/go-wav/pcm"
)

// WriteWAV writes mono samples as a WAV file of 32-bit floats, which neither clips nor quantises.
// A nonempty source names the recording that a clip comes from, and is read back as [Info.Source].
func WriteWAV(w io.Writer, samples []float32, rate int, source string) error {
	writer, err := NewWAVWriter(w, int64(len(samples)), rate, source)
	if err != nil {
		return err
	}
	if err := writer.Write(samples); err != nil {
		return err
	}
	return writer.Close()
}

// A WAVWriter writes the same file as [WriteWAV], incrementally. Past 4 GiB the file is RF64.
type WAVWriter struct {
	encoder *wavpcm.Encoder
	buffer  []byte
}

// NewWAVWriter writes the header for length samples. If length is 0, Close sets it, if w can seek.
func NewWAVWriter(w io.Writer, length int64, rate int, source string) (*WAVWriter, error) {
	const ixmlVersion = 1
	if err := validateFormat(rate, 1); err != nil {
		return nil, err
	}
	config := wavpcm.Config{
		SampleRate: rate, Channels: 1, BitDepth: 32, Format: wav.SampleFormatFloat, TotalFrames: uint64(max(0, length)),
	}
	// The chunk is written without a source too, since it marks the file as earshot's.
	var document ixmlDocument
	document.Earshot.Version = ixmlVersion
	document.Earshot.Source = source
	text, err := xml.Marshal(document)
	if err != nil {
		return nil, err
	}
	if len(text) > bufferBytes {
		return nil, fmt.Errorf("source takes %d bytes as iXML, expected at most %d", len(text), bufferBytes)
	}
	config.IXML = string(text)
	if seeker, ok := w.(io.Seeker); ok {
		// Standard output has a Seek method even when it is a pipe.
		if _, err := seeker.Seek(0, io.SeekCurrent); err != nil || length > 0 {
			w = struct{ io.Writer }{w}
		}
	}
	encoder, err := wavpcm.NewEncoder(w, config)
	if err != nil {
		return nil, err
	}
	return &WAVWriter{encoder: encoder}, nil
}

// Write appends samples.
func (w *WAVWriter) Write(samples []float32) error {
	for block := range slices.Chunk(samples, blockLength) {
		w.buffer = slices.Grow(w.buffer[:0], 4*len(block))
		for _, x := range block {
			w.buffer = binary.LittleEndian.AppendUint32(w.buffer, math.Float32bits(x))
		}
		if _, err := w.encoder.Write(w.buffer); err != nil {
			return err
		}
	}
	return nil
}

// Close completes the file. It does not close the underlying writer.
func (w *WAVWriter) Close() error { return w.encoder.Close() }
