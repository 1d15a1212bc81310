package audio

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/earshot-audio/earshot/internal/testkit"
)

func TestRealFilesMatchLibsndfile(t *testing.T) {
	hideFFmpeg(t)
	for expected := range strings.Lines(string(readTestdata("libsndfile.txt"))) {
		name, _, _ := strings.Cut(expected, " ")
		content := must(os.ReadFile(testkit.Data(t, name)))
		for inputKind, read := range readersByInput {
			var r result
			digest := sha256.New()
			for channel := 1; channel <= max(1, r.info.Channels); channel++ {
				r = read(t, content, Options{Channel: channel})
				digest.Write(packBytes(le, r.samples))
			}
			info := r.info
			actual := fmt.Sprintf("%s %d %d %d %.8x\n", name, info.Rate, info.Channels, info.Frames, digest.Sum(nil))
			if actual != expected {
				t.Errorf("%s: summary is %q (%v), expected %q", inputKind, actual, r.err, expected)
			}
			if isTruncated := strings.Contains(name, "early-eof"); isTruncated != (len(r.warnings) == 1) {
				t.Errorf("%s, %s: warnings %q", name, inputKind, r.warnings)
			}
		}
	}
}

func TestRealFilesMatchReferenceValues(t *testing.T) {
	hideFFmpeg(t)
	readFile := func(name string) result { return readPath(t, testkit.Data(t, name), Options{Channel: 1}) }
	for _, bits := range []int{36, 45, 53, 64} { // libsndfile rejects these; SciPy's tests give the values
		name := fmt.Sprintf("formats/test-8000Hz-le-3ch-5S-%dbit.wav", bits)
		readFile(name).assertEqual(t, []float32{-1, -0.5, 0, 0.5, 1}, 0)
	}
	readFile("field/empty_2c.wav").assertError(t, ErrEmpty, "header")
	readFile("formats/test-44100Hz-le-1ch-4bytes-early-eof-no-data.wav").assertError(t, ErrMalformed, "truncated")
	readFile("formats/test-44100Hz-le-1ch-4bytes-incomplete-chunk.wav").assertError(t, ErrMalformed, "truncated")
	// MP3 decoders round differently.
	mp3 := readFile("field/silence_10s.mp3").samples
	if len(mp3) != 441000 {
		t.Fatalf("the MP3 has %d samples", len(mp3))
	}
	reference := map[int]float64{0: 1.006952e-06, 1000: 2.833682e-05, 220500: -1.424570e-04, 440999: -4.103060e-05}
	for i, expected := range reference {
		if math.Abs(float64(mp3[i])-expected) > 1e-9 {
			t.Errorf("MP3 sample %d is %g; libsndfile gives %g", i, mp3[i], expected)
		}
	}
}

func TestNativeFormatsDecodeWithoutDelay(t *testing.T) {
	hideFFmpeg(t)
	_, expected := newFixtureSignal()
	id3 := packBytes(le, "ID3\x03\x00\x00\x00\x08\x00\x00", make([]byte, 8<<14))
	for format, file := range newNativeFiles() {
		for inputKind, read := range readersByInput {
			for _, content := range [][]byte{file, slices.Concat(id3, file)} {
				r := read(t, content, Options{Rate: fixtureRate, Channel: 2})
				r.assertSimilar(t, format+" "+inputKind, expected, 15)
				if r.info.Format != format {
					t.Errorf("%s, %s: info is %+v", format, inputKind, r.info)
				}
			}
		}
		info := must(Probe(t.Context(), writeTempFile(t, "a", file)))
		if info.Seconds() != 4 || info.Channels != 2 || info.Estimated {
			t.Errorf("%s: probed %+v", format, info)
		}
	}
	readAsFile(t, newFixtureFLAC(), Options{Channel: 2}).assertEqual(t, expected, 0)
}

func TestNativeFormatsMatchFFmpeg(t *testing.T) {
	testkit.Slow(t)
	source := newFloatWAV(48000, testkit.Chirps(48000, 0.6, 700), testkit.Noise(48000, 0.6, 1))
	cases := []string{
		"24bit.flac -sample_fmt s32", "mpeg1.mp3 -q:a 4", "mpeg25.mp3 -ar 8000 -ac 1 -b:a 8k",
		"untagged.mp3 -write_xing 0", "celt.opus -frame_duration 120",
		"silk.opus -b:a 8k -ac 1 -application voip -frame_duration 60", "hybrid.opus -b:a 32k -application voip",
	}
	t.Chdir(t.TempDir())
	encode := []string{"-i", writeTempFile(t, "source.wav", source)}
	var decode, outputs []string
	for i, c := range cases {
		name, options, _ := strings.Cut(c, " ")
		encode = append(append(encode, strings.Fields(options)...), name)
		if strings.HasSuffix(name, "opus") {
			decode = append(decode, "-c:a", "libopus", "-request_sample_fmt", "flt")
		}
		decode = append(decode, "-i", name)
		outputs = append(outputs, "-map", fmt.Sprint(i), "-c:a", "pcm_f32le", name+".wav")
	}
	runFFmpeg(t, encode...)
	runFFmpeg(t, append(decode, outputs...)...)
	hideFFmpeg(t)
	for _, c := range cases {
		name, _, _ := strings.Cut(c, " ")
		readPath(t, name, Options{}).assertSimilar(t, name, readPath(t, name+".wav", Options{}).samples, 90)
	}
}

func TestTruncatedFilesDecodeToAPrefix(t *testing.T) {
	for format, file := range newNativeFiles() {
		complete := readAsFile(t, file, Options{Channel: 1}).samples
		for inputKind, read := range readersByInput {
			t.Run(format+" "+inputKind, func(t *testing.T) {
				r := read(t, file[:len(file)*3/4], Options{Channel: 1})
				r.assertEqual(t, complete[:len(r.samples)], 1)
				if len(r.samples) < len(complete)*6/10 || r.info.Frames != int64(len(r.samples)) {
					t.Errorf("read %d of %d samples, and %+v", len(r.samples), len(complete), r.info)
				}
			})
		}
	}
}

func TestCorruptionIsReported(t *testing.T) {
	files := newNativeFiles()
	delete(files, "wav") // has no checksum or sync word
	for format, file := range files {
		clear(file[len(file)/2:][:400])
		r := readAsFile(t, file, Options{})
		isRecovered := r.err == nil && len(r.warnings) > 0 && r.info.Seconds() >= 3.5
		if format == "mp3" && !isRecovered || format != "mp3" && !errors.Is(r.err, ErrMalformed) {
			t.Errorf("%s: %+v %v %q", format, r.info, r.err, r.warnings)
		}
		if r := readAsFile(t, file, Options{End: 1, Rate: 8000}); r.err != nil {
			t.Errorf("%s: before the corruption: %v", format, r.err)
		}
	}
}

func TestTrailingID3v1TagIsIgnored(t *testing.T) {
	for _, file := range newNativeFiles() {
		tagged := packBytes(le, file, "TAG", make([]byte, 125))
		readAsFile(t, tagged, Options{}).assertEqual(t, readAsFile(t, file, Options{}).samples, 0)
	}
}

func TestZeroFilledTailEndsTheStream(t *testing.T) {
	for format, file := range newNativeFiles() {
		clear(file[len(file)/2:])
		r := readAsFile(t, file, Options{})
		if r.err != nil || r.info.Seconds() < 1.7 || format != "wav" && len(r.warnings) != 1 {
			t.Errorf("%s: %+v %v %q", format, r.info, r.err, r.warnings)
		}
	}
}

func TestConcatenatedFilesAreFullyDecoded(t *testing.T) {
	mp3 := packBytes(le, readTestdata("made.mp3"), "TAG", make([]byte, 125))
	once := readAsFile(t, mp3, Options{}).samples
	readAsFile(t, slices.Concat(mp3, mp3), Options{}).assertEqual(t, slices.Concat(once, once), 0)

	opus := readTestdata("made.opus")
	once = readAsFile(t, opus, Options{}).samples
	twice := readAsFile(t, slices.Concat(opus, opus), Options{})
	if len(twice.samples) != 2*len(once) || measureSNR(twice.samples[len(once):], once) < 20 {
		t.Errorf("%d samples of Opus became %d: %v", len(once), len(twice.samples), twice.err)
	}
}

func TestMP3MayChangeChannelCountButNotRate(t *testing.T) {
	testkit.Slow(t)
	stereo := readTestdata("made.mp3")
	mono := transcode(t, stereo, "mono.mp3", "-ac", "1")
	stereoSamples, monoSamples := readAsFile(t, stereo, Options{}).samples, readAsFile(t, mono, Options{}).samples
	readAsFile(t, slices.Concat(stereo, mono), Options{}).assertEqual(t, slices.Concat(stereoSamples, monoSamples), 0)
	readAsFile(t, slices.Concat(mono, stereo), Options{}).assertEqual(t, slices.Concat(monoSamples, stereoSamples), 0)
	resampled := transcode(t, stereo, "resampled.mp3", "-ar", "22050")
	readAsFile(t, slices.Concat(stereo, resampled), Options{}).assertError(t, ErrUnsupported, "to 22050 Hz")
}

func TestMP3LengthIsEstimatedWithoutValidTag(t *testing.T) {
	file := readTestdata("made.mp3")
	frames := file[bytes.Index(file, []byte("Info"))+4:]
	for name, content := range map[string][]byte{
		"concatenated": bytes.Repeat(file, 3),
		"truncated":    file[:len(file)/2],
		"untagged":     packBytes(le, "ID3\x03\x00\x00\x00\x00\x00\x00", make([]byte, 100), frames),
		"zero tail":    slices.Concat(bytes.Repeat(file, 100), make([]byte, 100*len(file))),
	} {
		path := writeTempFile(t, "a.mp3", content)
		// Seeking past the end counts the frames.
		s := must(Open(t.Context(), path, Options{Start: 1e6}))
		s.Close()
		expected, actual := s.Info(), must(Probe(t.Context(), path))
		if !actual.Estimated || expected.Estimated || math.Abs(actual.Seconds()/expected.Seconds()-1) > 0.1 {
			t.Errorf("%s: estimated %+v, expected %+v", name, actual, expected)
		}
	}
}

func TestOpusLengthWithNonzeroGranuleOrigin(t *testing.T) {
	pages := bytes.SplitAfter(readTestdata("made.opus"), []byte("OggS"))
	file := bytes.Join(slices.Delete(pages, 3, 7), nil)
	r := readAsFile(t, file, Options{})
	probed := must(Probe(t.Context(), writeTempFile(t, "a", file)))
	if r.err != nil || probed.Frames != int64(len(r.samples)) || math.Abs(probed.Seconds()-3) > 0.1 {
		t.Errorf("read %d samples (%v), probed %+v", len(r.samples), r.err, probed)
	}
}
