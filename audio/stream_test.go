package audio

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/earshot-audio/earshot/internal/testkit"
)

// newStreamFiles returns the native files and one whose channels change polarity.
func newStreamFiles() map[string][]byte {
	files := newNativeFiles()
	a, b := testkit.Noise(22050, 2, 1), testkit.Noise(22050, 2, 2)
	files["drifting phase"] = newFloatWAV(22050, slices.Concat(a, a),
		slices.Concat(testkit.Mix(testkit.Gain(a, -1), b), a), slices.Concat(b, testkit.Gain(a, -1)))
	return files
}

func TestSamplesAreIndependentOfChunking(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for name, file := range newStreamFiles() {
		for _, o := range []Options{{End: 1.5}, {Rate: 6000, End: 2.5}, {Rate: 17001, Channel: 2, Start: 3}} {
			t.Run(fmt.Sprint(name, o), func(t *testing.T) {
				maxLength := []int{30, 500, 50000}[random.IntN(3)]
				source := iotest.DataErrReader(shortReader{bytes.NewReader(file), random, maxLength})
				s := must(NewStream(t.Context(), source, o))
				defer s.Close()
				var actual []float32
				buffer := make([]float32, maxLength)
				for err := error(nil); err == nil; {
					var n int
					n, err = s.Read(buffer[:1+random.IntN(maxLength)])
					actual = append(actual, buffer[:n]...)
				}
				readAsFile(t, file, o).assertEqual(t, actual, 0)
			})
		}
	}
}

func TestSegmentEqualsSliceOfFullDecode(t *testing.T) {
	testkit.Slow(t)
	random := rand.New(rand.NewPCG(3, 4))
	for name, file := range newStreamFiles() {
		for _, rate := range []int{16000, 7001} {
			t.Run(fmt.Sprint(name, rate), func(t *testing.T) {
				full := readAsFile(t, file, Options{Rate: rate}).samples
				for _, start := range []float64{0.001, 1 + random.Float64(), 3.5 + random.Float64()/3} {
					o := Options{Rate: rate, Start: start, End: start + 0.5}
					expected := full[toSampleIndex(o.Start, rate):min(int64(len(full)), toSampleIndex(o.End, rate))]
					if r := readAsFile(t, file, o); name == "opus" { // its decoder state never converges exactly
						r.assertSimilar(t, fmt.Sprint(o), expected, 60)
					} else {
						r.assertEqual(t, expected, 0)
					}
				}
				readAsFile(t, file, Options{Rate: rate, Start: 60}).assertError(t, ErrEmpty, "ends at 4.000 s")
			})
		}
	}
}

// assertWellFormed fails on an unclassified error or a sample that is not finite.
func assertWellFormed(t *testing.T, r result) {
	t.Helper()
	isClassified := errors.Is(r.err, ErrMalformed) || errors.Is(r.err, ErrUnsupported) || errors.Is(r.err, ErrEmpty)
	if r.err != nil && !isClassified {
		t.Fatalf("unclassified error: %v", r.err)
	}
	if slices.ContainsFunc(r.samples, func(x float32) bool { return !(math.Abs(float64(x)) < 1e12) }) {
		t.Fatal("a sample is not finite")
	}
}

func TestTruncationAtAnyOffsetIsHandled(t *testing.T) {
	testkit.Slow(t)
	hideFFmpeg(t)
	path := writeTempFile(t, "input.bin", nil)
	for _, file := range newNativeFiles() {
		for size := 0; size < 2500; size += 1 + size/200*7 {
			must(0, os.WriteFile(path, file[:size], 0o666))
			assertWellFormed(t, readPath(t, path, Options{Rate: 8000, Start: float64(size%2) / 100}))
			assertWellFormed(t, readAsPipe(t, file[:size], Options{}))
		}
	}
}

func FuzzDecoding(f *testing.F) {
	for _, file := range newNativeFiles() {
		f.Add(file[:2000], uint8(0))
		f.Add(file[:2000], uint8(3))
	}
	f.Add(readTestdata("clip-v1.wav"), uint8(1))
	f.Add(newAnnotatedWAV(newAudioMothChunk("10:00:00 28/05/2024 (UTC+1)"), newGUANOChunk("TE: 10")), uint8(2))
	hideFFmpeg(f)
	path := writeTempFile(f, "fuzzed", nil)
	f.Fuzz(func(t *testing.T, file []byte, start uint8) {
		o := Options{Rate: 8000, Start: float64(start) / 50, End: 6}
		must(0, os.WriteFile(path, file, 0o666))
		assertWellFormed(t, readPath(t, path, o))
		assertWellFormed(t, readAsPipe(t, file, o))
	})
}

func TestSamplesAreReturnedBeforeEOF(t *testing.T) {
	for name, file := range newStreamFiles() {
		// Reading past the available bytes fails here, where a real pipe would block.
		source := io.MultiReader(bytes.NewReader(file[:len(file)/2]), iotest.ErrReader(os.ErrDeadlineExceeded))
		s := must(NewStream(t.Context(), source, Options{Rate: 8000}))
		sampleCount, err := 0, error(nil)
		for err == nil && s.pipe.readError.Load() == nil {
			var n int
			n, err = s.Read(make([]float32, 1<<16))
			if s.pipe.readError.Load() == nil {
				sampleCount += n
			}
		}
		s.Close()
		if seconds := float64(sampleCount) / 8000; seconds < 1.7 {
			t.Errorf("%s: half of 4 s yielded %.2f s without blocking", name, seconds)
		}
	}
}

func TestReadErrorIsNotReportedAsTruncation(t *testing.T) {
	for _, file := range newNativeFiles() {
		for _, size := range []int{0, 20, len(file) / 2} {
			source := io.MultiReader(bytes.NewReader(file[:size]), iotest.ErrReader(io.ErrUnexpectedEOF))
			readResult(NewStream(t.Context(), source, Options{})).assertError(t, io.ErrUnexpectedEOF, "")
		}
	}
}

func TestCancellationInterruptsBlockedRead(t *testing.T) {
	reader, writer, err := os.Pipe()
	must(0, err)
	defer reader.Close()
	defer writer.Close()
	must(writer.Write(testkit.WAV(8000, testkit.Noise(8000, 1, 1))[:1000]))
	ctx, cancel := context.WithCancel(t.Context())
	s := must(NewStream(ctx, reader, Options{}))
	time.AfterFunc(10*time.Millisecond, cancel)
	readResult(s, nil).assertError(t, context.Canceled, "")
}

func TestMemoryDoesNotGrowWithLength(t *testing.T) {
	const minutes = 5
	oneSecond := packBytes(le, interleave(testkit.Noise(8000, 1, 1), testkit.Noise(8000, 1, 2)))
	parts := []io.Reader{bytes.NewReader(patchDataSize(newFloatWAV(8000, nil, nil), math.MaxUint32))}
	for range minutes * 60 {
		parts = append(parts, bytes.NewReader(oneSecond))
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	s := must(NewStream(t.Context(), io.MultiReader(parts...), Options{Rate: 1000}))
	defer s.Close()
	buffer := make([]float32, 1000)
	for err := error(nil); err == nil; {
		_, err = s.Read(buffer)
	}
	runtime.ReadMemStats(&after)
	allocated := after.TotalAlloc - before.TotalAlloc
	if s.Info().Seconds() != minutes*60 || allocated > 2<<20 {
		t.Errorf("%.0f s allocated %d bytes", s.Info().Seconds(), allocated)
	}
}

func TestReadAllIsBounded(t *testing.T) {
	for limit, expected := range map[int]error{50000: nil, 49999: ErrUnsupported} {
		s := must(NewRawStream(bytes.NewReader(make([]byte, 50000)), "u8", 8000, 1, Options{}))
		if _, err := s.readAll(limit); !errors.Is(err, expected) {
			t.Errorf("limit %d: error is %v, expected %v", limit, err, expected)
		}
		s.Close()
	}
}

func TestInvalidArgumentsAreRejected(t *testing.T) {
	file := testkit.WAV(8000, testkit.Tone(8000, 0.1, 440))
	readRaw := func(encoding string, rate, channels int) error {
		return readResult(NewRawStream(bytes.NewReader(file), encoding, rate, channels, Options{})).err
	}
	closed := must(FromSamples([]float32{1}, 8000, Options{}))
	must(0, errors.Join(closed.Close(), closed.Close()))
	for message, err := range map[string]error{
		"the recording has 1": readAsFile(t, file, Options{Channel: 2}).err,
		"count from 1":        readAsFile(t, file, Options{Channel: -1}).err,
		"2 s and end is 1 s":  readAsFile(t, file, Options{Start: 2, End: 1}).err,
		"start is NaN s":      readAsFile(t, file, Options{Start: math.NaN()}).err,
		"from +Inf s on":      readAsFile(t, file, Options{Start: math.Inf(1), Rate: 44101}).err,
		"between 0 s and":     readAsFile(t, file, Options{End: 1e-9}).err,
		"-5 Hz":               readAsFile(t, file, Options{Rate: -5}).err,
		"is a directory":      readPath(t, t.TempDir(), Options{}).err,
		`encoding is "pcm"`:   readRaw("pcm", 8000, 1),
		"channel count is 0":  readRaw("s16le", 8000, 0),
		"sample rate is 0":    readRaw("s16le", 0, 1),
		fs.ErrClosed.Error():  readResult(closed, nil).err,
	} {
		if err == nil || !strings.Contains(err.Error(), message) {
			t.Errorf("error is %v, expected %q", err, message)
		}
	}
	_, err := Probe(t.Context(), "absent.wav")
	if !errors.Is(err, fs.ErrNotExist) || strings.Count(err.Error(), "absent.wav") != 1 {
		t.Errorf("error is %v", err)
	}
}

func TestMixAvoidsPhaseCancellation(t *testing.T) {
	const rate = 16000
	a, b, silent := testkit.Noise(rate, 1, 1), testkit.Noise(rate, 1, 2), testkit.Silence(rate, 1)
	invert := func(signal []float32) []float32 { return testkit.Gain(signal, -1) }
	addOffset := func(signal []float32, offset float32) []float32 {
		return testkit.Mix(signal, slices.Repeat([]float32{offset}, len(signal)))
	}
	click := testkit.Clicks(rate, 0.05, 1, 1)
	delayed := slices.Concat(silent[:1234], click)
	quiet := testkit.Gain(a, 0.01)
	for name, c := range map[string]struct {
		channels [][]float32
		expected []float32
	}{
		"identical":            {[][]float32{a, a}, a},
		"uncorrelated":         {[][]float32{a, b}, testkit.Gain(testkit.Mix(a, b), 0.5)},
		"inverted":             {[][]float32{a, invert(a)}, a},
		"inverted click":       {[][]float32{click, invert(click)}, click},
		"inverted and delayed": {[][]float32{delayed, invert(delayed)}, delayed},
		"inverted offsets":     {[][]float32{addOffset(quiet, 0.05), addOffset(quiet, -0.05)}, quiet},
		"silent left":          {[][]float32{silent, a}, testkit.Gain(a, 0.5)},
		"silent right":         {[][]float32{a, silent}, testkit.Gain(a, 0.5)},
		"six channels":         {[][]float32{silent, a, invert(a), silent, invert(a), a}, testkit.Gain(a, 4.0/6)},
		"MaxChannels":          {slices.Repeat([][]float32{click, invert(click)}, MaxChannels/2), click},
	} {
		readAsFile(t, newFloatWAV(rate, c.channels...), Options{}).assertSimilar(t, name, c.expected, 90)
	}
}

func TestMixTracksPolarityChange(t *testing.T) {
	const rate = 8000
	a := testkit.Noise(rate, 2, 1)
	file := newFloatWAV(rate, slices.Concat(a, a), slices.Concat(a, testkit.Gain(a, -1)))
	actual := readAsFile(t, file, Options{}).samples
	if !slices.Equal(actual[:2*rate], a) || !slices.Equal(actual[3*rate:], a[rate:]) {
		t.Error("the mix differs from the signal before the change or from 1 s after it")
	}
}

func TestChannelOptionSelectsOneChannel(t *testing.T) {
	var channels [][]float32
	for seed := range uint64(6) {
		channels = append(channels, testkit.Noise(8000, 0.5, seed))
	}
	for c, expected := range channels {
		readAsFile(t, newFloatWAV(8000, channels...), Options{Channel: c + 1}).assertEqual(t, expected, 0)
	}
}
