package audio

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	flacpcm "github.com/tphakala/go-flac/pcm"

	"github.com/earshot-audio/earshot/internal/testkit"
	"github.com/earshot-audio/earshot/warning"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A result is the outcome of reading a stream to its end.
type result struct {
	samples  []float32
	info     Info
	warnings []warning.Warning
	err      error
}

func readResult(s *Stream, err error) result {
	if err != nil {
		return result{err: err}
	}
	defer s.Close()
	samples, err := s.ReadAll()
	return result{samples, s.Info(), s.Warnings(), err}
}

func writeTempFile(tb testing.TB, name string, content []byte) string {
	tb.Helper()
	return testkit.WriteFile(tb, filepath.Join(tb.TempDir(), name), content)
}

// readAsFile reads from a file whose name does not indicate the format.
func readAsFile(tb testing.TB, content []byte, o Options) result {
	tb.Helper()
	return readPath(tb, writeTempFile(tb, "input.bin", content), o)
}

// readPath also asserts that any error names the file exactly once.
func readPath(tb testing.TB, path string, o Options) result {
	r := readResult(Open(tb.Context(), path, o))
	if r.err != nil && strings.Count(r.err.Error(), filepath.Base(path)) != 1 {
		tb.Errorf("%q does not name %s once", r.err, path)
	}
	return r
}

func readAsPipe(tb testing.TB, content []byte, o Options) result {
	return readResult(NewStream(tb.Context(), bytes.NewReader(content), o))
}

var readersByInput = map[string]func(testing.TB, []byte, Options) result{"file": readAsFile, "pipe": readAsPipe}

// assertEqual compares the samples exactly, and the warning count.
func (r result) assertEqual(tb testing.TB, expected []float32, warningCount int) {
	tb.Helper()
	if r.err != nil || !slices.Equal(r.samples, expected) || len(r.warnings) != warningCount {
		tb.Errorf("%d/%d samples, SNR %.1f dB, error %v, warnings %q; expected exact samples and %d warnings",
			len(r.samples), len(expected), measureSNR(r.samples, expected), r.err, r.warnings, warningCount)
	}
}

// assertSimilar is assertEqual, without warnings, for samples whose SNR must exceed minSNR dB.
func (r result) assertSimilar(tb testing.TB, name string, expected []float32, minSNR float64) {
	tb.Helper()
	snr := measureSNR(r.samples, expected)
	if r.err != nil || r.warnings != nil || len(r.samples) != len(expected) || !(snr > minSNR) {
		tb.Errorf("%s: %d/%d samples, SNR %.1f dB: %v %q", name, len(r.samples), len(expected), snr, r.err, r.warnings)
	}
}

// assertError requires an error that matches kind and contains message.
func (r result) assertError(tb testing.TB, kind error, message string) {
	tb.Helper()
	if !errors.Is(r.err, kind) || !strings.Contains(r.err.Error(), message) {
		tb.Fatalf("error is %v, expected %v and %q", r.err, kind, message)
	}
}

// measureSNR returns the ratio of signal to difference over the common length, in dB.
func measureSNR(actual, expected []float32) float64 {
	var signal, difference float64
	for i := range min(len(actual), len(expected)) {
		signal += float64(expected[i]) * float64(expected[i])
		difference += float64(actual[i]-expected[i]) * float64(actual[i]-expected[i])
	}
	return 10 * math.Log10(signal/difference)
}

// quantize16 rounds a signal to 16 bits, in place.
func quantize16(signal []float32) []float32 {
	for i, x := range signal {
		signal[i] = float32(math.Round(float64(x)*32768) / 32768)
	}
	return signal
}

func interleave(channels ...[]float32) (frames []float32) {
	for i := range channels[0] {
		for _, channel := range channels {
			frames = append(frames, channel[i])
		}
	}
	return frames
}

func packBytes(order binary.ByteOrder, values ...any) (packed []byte) {
	for _, value := range values {
		if text, ok := value.(string); ok {
			value = []byte(text)
		}
		packed = must(binary.Append(packed, order, value))
	}
	return packed
}

var le = binary.LittleEndian

func newChunk(name string, body []byte) []byte {
	return packBytes(le, name, uint32(len(body)), body, make([]byte, len(body)%2))
}

func newFormatChunk(tag, channels, rate, bits int) []byte {
	frameBytes := channels * ((bits + 7) / 8)
	return newChunk("fmt ", packBytes(le, uint16(tag), uint16(channels), uint32(rate), uint32(rate*frameBytes),
		uint16(frameBytes), uint16(bits)))
}

func newRIFF(chunks ...[]byte) []byte {
	return newChunk("RIFF", packBytes(le, "WAVE", slices.Concat(chunks...)))
}

func newFloatWAV(rate int, channels ...[]float32) []byte {
	return newRIFF(newFormatChunk(3, len(channels), rate, 32), newChunk("data", packBytes(le, interleave(channels...))))
}

func runFFmpeg(tb testing.TB, arguments ...string) {
	tb.Helper()
	command := exec.CommandContext(tb.Context(), testkit.Program(tb, "ffmpeg"), "-v", "error")
	command.Args = append(command.Args, arguments...)
	if output, err := command.CombinedOutput(); err != nil {
		tb.Fatalf("ffmpeg: %v: %s", err, output)
	}
}

// transcode converts content with ffmpeg to the format that name's extension and options select.
func transcode(tb testing.TB, content []byte, name string, options ...string) []byte {
	tb.Helper()
	path := filepath.Join(tb.TempDir(), name)
	runFFmpeg(tb, slices.Concat([]string{"-i", writeTempFile(tb, "input", content)}, options, []string{path})...)
	return must(os.ReadFile(path))
}

// A shortReader limits each read to a random length.
type shortReader struct {
	source    io.Reader
	random    *rand.Rand
	maxLength int
}

func (s shortReader) Read(dst []byte) (int, error) {
	return s.source.Read(dst[:min(len(dst), 1+s.random.IntN(s.maxLength))])
}

func readTestdata(name string) []byte { return must(os.ReadFile(filepath.Join("testdata", name))) }

const fixtureRate = 16000

// newFixtureSignal returns the two channels that made.mp3 and made.opus were encoded from.
func newFixtureSignal() (left, right []float32) {
	chirps := testkit.Chirps(fixtureRate, 4, 500)
	mixture := testkit.Mix(testkit.Gain(chirps, 0.5), testkit.Tone(fixtureRate, 4, 330))
	return quantize16(chirps), quantize16(mixture)
}

func newFixtureFLAC() []byte {
	var integers []int16
	for _, x := range interleave(newFixtureSignal()) {
		integers = append(integers, int16(x*32768))
	}
	var file bytes.Buffer
	config := flacpcm.Config{SampleRate: fixtureRate, Channels: 2, BitDepth: 16}
	must(0, flacpcm.EncodeInterleaved(&file, config, packBytes(le, integers)))
	return file.Bytes()
}

// newNativeFiles returns the fixture signal in each format that needs no ffmpeg.
func newNativeFiles() map[string][]byte {
	left, right := newFixtureSignal()
	return map[string][]byte{
		"wav": newFloatWAV(fixtureRate, left, right), "flac": newFixtureFLAC(),
		"mp3": readTestdata("made.mp3"), "opus": readTestdata("made.opus"),
	}
}

func hideFFmpeg(tb testing.TB) { tb.Setenv("PATH", "") }
