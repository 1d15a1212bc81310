package audio

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/earshot-audio/earshot/internal/testkit"
)

// patchDataSize returns a copy of a file with a 44-byte header that declares another data size.
func patchDataSize(file []byte, size uint32) []byte {
	file = slices.Clone(file)
	le.PutUint32(file[40:], size)
	return file
}

// newRF64 returns a file whose ds64 chunk declares dataSize.
func newRF64(format []byte, dataSize uint64, data []byte) []byte {
	const unknown = uint32(math.MaxUint32)
	ds64 := newChunk("ds64", packBytes(le, uint64(0), dataSize, uint64(0), uint32(0)))
	return packBytes(le, "RF64", unknown, "WAVE", ds64, format, "data", unknown, data)
}

func TestWAVLayoutsAreDecoded(t *testing.T) {
	signal := quantize16(testkit.Noise(8000, 1, 1))
	plain := testkit.WAV(8000, signal)
	format, data := plain[12:36], plain[36:]
	integers := make([]int16, len(signal))
	must(binary.Decode(data[8:], le, integers))
	id3 := packBytes(le, "ID3\x04\x00\x00\x00\x00\x01\x00", make([]byte, 128))
	for name, c := range map[string]struct {
		file                       []byte
		fileWarnings, pipeWarnings int
	}{
		"plain": {file: plain},
		"big-endian": {file: packBytes(binary.BigEndian, "RIFX", uint32(0), "WAVEfmt ", uint32(16),
			[]uint16{1, 1}, []uint32{8000, 16000}, []uint16{2, 16}, "data", uint32(2*len(signal)), integers)},
		"extensible": {file: newRIFF(newChunk("fmt ", packBytes(le, newFormatChunk(0xfffe, 1, 8000, 16)[8:],
			uint16(22), uint16(16), uint32(4), uint32(1), "\x00\x00\x10\x00\x80\x00\x00\xaa\x00\x38\x9b\x71")), data)},
		"RF64":                {file: append(newRF64(format, 16000, data[8:]), newChunk("LIST", []byte("INFO"))...)},
		"leading ID3":         {file: slices.Concat(id3, id3, plain)},
		"trailing ID3":        {file: slices.Concat(plain, id3, packBytes(le, signal))},
		"trailing zeros":      {file: slices.Concat(plain, make([]byte, 10000))},
		"long trailing chunk": {file: newRIFF(format, data, newChunk("PICT", packBytes(le, signal)))},
		"long leading chunk":  {file: newRIFF(newChunk("JUNK", make([]byte, 3*bufferBytes)), format, data)},
		"odd chunk":           {file: newRIFF(format, newChunk("note", []byte("odd")), data)},
		"unpadded odd chunk":  {file: newRIFF(format, []byte("note\x03\x00\x00\x00odd"), data)},
		"ffmpeg placeholder":  {file: patchDataSize(plain, math.MaxUint32)},
		"sox placeholder":     {file: patchDataSize(plain, 0x7ffff000)},
		"arecord placeholder": {file: patchDataSize(plain, 1<<31)},
		"size is zero":        {patchDataSize(plain, 0), 1, 0},
		"RF64 size is zero":   {newRF64(format, 0, data[8:]), 1, 0},
		"size is too large":   {patchDataSize(plain, 1e8), 1, 1},
		"partial sample":      {append(patchDataSize(plain, 1e8), 7), 1, 1},
		"size is too small":   {patchDataSize(plain, 4000), 1, 1},
	} {
		t.Run(name, func(t *testing.T) {
			readAsFile(t, c.file, Options{}).assertEqual(t, signal, c.fileWarnings)
			readAsPipe(t, c.file, Options{}).assertEqual(t, signal, c.pipeWarnings)
			info := must(Probe(t.Context(), writeTempFile(t, "a.wav", c.file)))
			if info.Frames != 8000 || info.Seconds() != 1 {
				t.Errorf("probed %+v", info)
			}
		})
	}
}

func TestRF64BeyondFourGiBOpensAtAnyOffset(t *testing.T) {
	const rate, seconds = 48000, 13 * 3600
	signal := quantize16(testkit.Noise(rate, 1, 1))
	header := newRF64(newFormatChunk(1, 1, rate, 16), 2*rate*seconds, nil)
	path := writeTempFile(t, "long.wav", header)
	file := must(os.OpenFile(path, os.O_WRONLY, 0))
	must(file.WriteAt(testkit.WAV(rate, signal)[44:], int64(len(header))+2*rate*(seconds-1))) // a sparse file
	must(0, file.Close())

	readPath(t, path, Options{Start: seconds - 1}).assertEqual(t, signal, 0)
	if _, _, err := Load(t.Context(), path, Options{}); !errors.Is(err, ErrUnsupported) {
		t.Errorf("loading 13 hours: %v", err)
	}
}

func TestEncodingsMatchFFmpeg(t *testing.T) {
	var allBytes []byte
	for b := range 256 {
		allBytes = append(allBytes, byte(b), byte(b*7), byte(255-b))
	}
	names := strings.Fields("u8 s8 mulaw alaw s16le s16be s24le s24be s32le s32be f32le f32be f64le f64be")
	noise := testkit.Noise(8000, 0.01, 1)
	var doubles []float64
	for _, x := range noise {
		doubles = append(doubles, float64(x))
	}
	sources := map[string][]byte{
		"f32le": packBytes(le, noise), "f32be": packBytes(binary.BigEndian, noise),
		"f64le": packBytes(le, doubles), "f64be": packBytes(binary.BigEndian, doubles),
	}
	var arguments []string
	directory := t.TempDir()
	for _, name := range names {
		if sources[name] == nil {
			sources[name] = allBytes
		}
		arguments = append(arguments, "-f", name, "-i", writeTempFile(t, name, sources[name]))
	}
	for i, name := range names {
		arguments = append(arguments, "-map", strconv.Itoa(i), "-f", "f32le", filepath.Join(directory, name))
	}
	runFFmpeg(t, arguments...)
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			expected := castBytes[float32](must(os.ReadFile(filepath.Join(directory, name))))
			source := bytes.NewReader(sources[name])
			readResult(NewRawStream(source, name, 8000, 1, Options{})).assertEqual(t, expected, 0)
			if tag, ok := map[string]int{"u8": 1, "s24le": 1, "s32le": 1, "f64le": 3, "alaw": 6, "mulaw": 7}[name]; ok {
				format := newFormatChunk(tag, 1, 8000, 8*encodingsByName[name].width)
				readAsFile(t, newRIFF(format, newChunk("data", sources[name])), Options{}).assertEqual(t, expected, 0)
			}
		})
	}
}

func TestFloatsAreFiniteAndNotClipped(t *testing.T) {
	nan, inf := float32(math.NaN()), float32(math.Inf(1))
	stored := []float32{0.5, nan, 3, inf, -inf, 1e30, -32768, 1e-20}
	expected := []float32{0.5, 0, 3, 0, 0, 0, -32768, 1e-20}
	readAsFile(t, newFloatWAV(8000, stored), Options{}).assertEqual(t, expected, 1)
	resampled := Resample(expected, 8000, 16000)
	readAsFile(t, newFloatWAV(8000, stored, stored), Options{Rate: 16000}).assertEqual(t, resampled, 1)
	readResult(FromSamples(stored, 8000, Options{})).assertEqual(t, expected, 1)
	if stored[3] != inf {
		t.Error("FromSamples changed its argument")
	}
}

func TestInvalidFilesAreRejected(t *testing.T) {
	format, data := newFormatChunk(1, 1, 8000, 16), newChunk("data", make([]byte, 64))
	noData := newChunk("data", nil)
	padded := newFormatChunk(1, 1, 8000, 24)
	padded[20] = 4
	for name, c := range map[string]struct {
		file    []byte
		kind    error
		message string
	}{
		"empty":             {nil, ErrEmpty, "empty"},
		"only a header":     {newRIFF(format, noData), ErrEmpty, "header"},
		"header and tags":   {newRIFF(format, noData, newChunk("LIST", []byte("INFO"))), ErrEmpty, "header"},
		"only a large size": {patchDataSize(newRIFF(format, noData), 1e6), ErrEmpty, "header"},
		"only ID3":          {[]byte("ID3\x03\x00\x00\x00\x00\x00\x02ab"), ErrEmpty, "header"},
		"no data":           {newRIFF(format), ErrMalformed, "truncated"},
		"no channels":       {newRIFF(newFormatChunk(1, 0, 8000, 16), data), ErrMalformed, "0 channels"},
		"no bits":           {newRIFF(newFormatChunk(1, 1, 8000, 0), data), ErrMalformed, "0 bits"},
		"only FLAC magic":   {[]byte("fLaC"), ErrMalformed, "FLAC"},
		"many channels":     {newRIFF(newFormatChunk(1, 65535, 8000, 16), data), ErrUnsupported, "256"},
		"high rate":         {newRIFF(newFormatChunk(1, 1, 2e9, 8), data), ErrUnsupported, "2000000 Hz"},
		"low rate":          {newRIFF(newFormatChunk(1, 1, 1, 16), data), ErrUnsupported, "100 to"},
		"ambiguous padding": {newRIFF(padded, data), ErrUnsupported, "32-bit slots"},
	} {
		for inputKind, read := range readersByInput {
			t.Run(name+" "+inputKind, func(t *testing.T) {
				read(t, c.file, Options{Rate: 16000}).assertError(t, c.kind, c.message)
			})
		}
	}
}

func TestWriteWAVRoundTrip(t *testing.T) {
	signal := slices.Concat(testkit.Gain(testkit.Noise(8000, 2, 1), 50), testkit.Gain(testkit.Noise(8000, 1, 2), 1e-7))
	for _, source := range []string{"", "odd", `C:\沼泽\<a> & "é"` + "\n.wav"} {
		var file bytes.Buffer
		must(0, WriteWAV(&file, signal, 8000, source))
		for inputKind, read := range readersByInput {
			r := read(t, file.Bytes(), Options{})
			r.assertEqual(t, signal, 0)
			if r.info.Source != source || r.info.Rate != 8000 {
				t.Errorf("%s: info is %+v, expected source %q", inputKind, r.info, source)
			}
		}
	}
}

func TestFFmpegDecodesWrittenWAV(t *testing.T) {
	testkit.Slow(t)
	signal := testkit.Noise(8000, 0.1, 1)
	var file bytes.Buffer
	must(0, WriteWAV(&file, signal, 8000, "odd"))
	if !bytes.Equal(transcode(t, file.Bytes(), "raw", "-f", "f32le"), packBytes(le, signal)) {
		t.Error("ffmpeg decodes different samples")
	}
}

func TestVersion1ClipIsDecoded(t *testing.T) {
	// The time in a clip's name is its source's, so it is ignored.
	r := readPath(t, writeTempFile(t, "20240903_193130_15s.wav", readTestdata("clip-v1.wav")), Options{})
	r.assertEqual(t, []float32{0.25, -2, 1e-9}, 0)
	if r.info.Source != "marsh/dawn & dusk.wav" || !r.info.Recorded.IsZero() {
		t.Errorf("info is %+v", r.info)
	}
}

func TestWAVWriterWithUnknownLength(t *testing.T) {
	signal := testkit.Noise(8000, 1, 1)
	write := func(file *os.File) {
		writer := must(NewWAVWriter(file, 0, 8000, "source"))
		for block := range slices.Chunk(signal, 777) {
			must(0, writer.Write(block))
		}
		must(0, writer.Close())
		must(0, file.Close())
	}
	path := writeTempFile(t, "a.wav", nil)
	write(must(os.Create(path)))
	readPath(t, path, Options{}).assertEqual(t, signal, 0)

	reader, writer, err := os.Pipe()
	must(0, err)
	defer reader.Close()
	go write(writer)
	readResult(NewStream(t.Context(), reader, Options{})).assertEqual(t, signal, 0)
}
