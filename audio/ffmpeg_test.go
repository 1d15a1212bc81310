package audio

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/earshot-audio/earshot/internal/testkit"
)

const blankVideo = "color=size=16x16:duration=1"

func TestOtherFormatsAreDecodedByFFmpeg(t *testing.T) {
	expected := testkit.Chirps(16000, 1, 500)
	cases := []struct{ name, options, format string }{
		{"index-last.m4a", "", "aac"},
		{"a.ogg", "", "vorbis"},
		{"a.aiff", "", "aiff"},
		{"adpcm.wav", "-c:a adpcm_ms", "adpcm_ms"},
		{"flac.oga", "", "flac"},
		{"a.caf", "-c:a alac", "alac"},
		{"video.mkv", "-map 1 -map 0 -c:v ffv1 -c:a flac", "flac"},
	}
	if testing.Short() {
		cases = cases[:1]
	}
	t.Chdir(t.TempDir())
	source := writeTempFile(t, "source.wav", testkit.WAV(16000, expected))
	arguments := []string{"-i", source, "-f", "lavfi", "-i", blankVideo}
	for _, c := range cases {
		if !strings.Contains(c.options, "-map") {
			arguments = append(arguments, "-map", "0")
		}
		arguments = append(append(arguments, strings.Fields(c.options)...), c.name)
	}
	runFFmpeg(t, arguments...)
	tempDirectory := t.TempDir()
	t.Setenv("TMPDIR", tempDirectory)
	for _, c := range cases {
		content := must(os.ReadFile(c.name))
		s := must(Open(t.Context(), c.name, Options{}))
		if info := s.Info(); info.Format != c.format || !info.Estimated || math.Abs(info.Seconds()-1) > 0.1 {
			t.Errorf("%s: before reading: %+v", c.name, info)
		}
		r := readResult(s, nil)
		if snr := measureSNR(r.samples, expected); !(snr > 15) || math.Abs(r.info.Seconds()-1) > 0.1 {
			t.Errorf("%s: %+v has an SNR of %.1f dB: %v", c.name, r.info, snr, r.err)
		}
		readAsPipe(t, content, Options{}).assertEqual(t, r.samples, 0)
	}
	if entries := must(os.ReadDir(tempDirectory)); len(entries) > 0 {
		t.Errorf("temporary files remain: %v", entries)
	}
}

func TestFFmpegSeekIsSampleAccurate(t *testing.T) {
	testkit.Slow(t)
	signal := quantize16(testkit.Noise(1000, 60, 1))
	aiff := transcode(t, testkit.WAV(1000, signal), "a.aiff")
	readAsFile(t, aiff, Options{Start: 45.5, End: 47}).assertEqual(t, signal[45500:47000], 0)
	// The timestamps of this track do not start at 0.
	delayed := transcode(t, aiff, "a.mov", "-f", "lavfi", "-i", blankVideo, "-af", "asetpts=PTS+500",
		"-c:v", "mpeg4", "-c:a", "pcm_s16le")
	readAsFile(t, delayed, Options{Start: 45.5, End: 47}).assertEqual(t, signal[45000:46500], 0)
	gapped := transcode(t, aiff, "a.mka", "-af", "asetpts='PTS+gte(T,20)*5000'", "-c:a", "pcm_s16le")
	readAsFile(t, gapped, Options{Start: 45.5, End: 47}).assertEqual(t, signal[40500:42000], 0)
}

func TestSegmentAfterAVideosAudioGivesItsLength(t *testing.T) {
	testkit.Slow(t)
	video := transcode(t, testkit.WAV(1000, testkit.Noise(1000, 35, 1)), "a.mov",
		"-f", "lavfi", "-i", "color=s=16x16:r=1:d=90", "-c:v", "mpeg4", "-c:a", "pcm_s16le")
	if err := readAsFile(t, video, Options{Start: 80}).err; err == nil ||
		!strings.Contains(err.Error(), "at 35.000 s") {
		t.Errorf("the error is %v, expected one that gives 35 s", err)
	}
}

func TestFFmpegSegmentEqualsThatOfTheWhole(t *testing.T) {
	testkit.Slow(t)
	const rate = 16000
	wav := testkit.WAV(rate, testkit.Noise(rate, 42, 1))
	for name, codec := range map[string]string{"a.m4a": "aac", "a.wav": "adpcm_ima_wav", "a.w64": "adpcm_ms"} {
		content := transcode(t, wav, name, "-c:a", codec)
		whole, segment := readAsFile(t, content, Options{}), readAsFile(t, content, Options{Start: 40, End: 41})
		if snr := measureSNR(segment.samples, whole.samples[40*rate:41*rate]); !(snr > 10) {
			t.Errorf("%s: the SNR is %.1f dB: %v", name, snr, segment.err)
		}
	}
}

func TestDamagedMP3KeepsLaterTimes(t *testing.T) {
	testkit.Slow(t)
	const rate = 44100
	content := transcode(t, testkit.WAV(rate, testkit.Noise(rate, 4, 1)), "a.mp3", "-b:a", "64k")
	intact := readAsFile(t, content, Options{})
	clear(content[5000:12345])
	damaged := readAsFile(t, content, Options{})
	if len(damaged.samples) != len(intact.samples) || len(damaged.warnings) != 1 {
		t.Fatalf("there are %d samples and warnings %v, expected %d and one",
			len(damaged.samples), damaged.warnings, len(intact.samples))
	}
	if snr := measureSNR(damaged.samples[3*rate:], intact.samples[3*rate:]); !(snr > 60) {
		t.Errorf("the SNR after the damage is %.1f dB", snr)
	}
}

func TestFileNameIsNotParsedAsOptionOrProtocol(t *testing.T) {
	testkit.Slow(t)
	signal := quantize16(testkit.Noise(8000, 0.1, 1))
	aiff := transcode(t, testkit.WAV(8000, signal), "a.aiff")
	t.Chdir(t.TempDir())
	names := []string{"-version", "é 鸟 %d.m3u8"}
	if runtime.GOOS != "windows" {
		names = append(names, "concat:a|b")
	}
	for _, name := range names {
		readPath(t, testkit.WriteFile(t, name, aiff), Options{}).assertEqual(t, signal, 0)
	}
}

func TestPlaylistsAreRejected(t *testing.T) {
	testkit.Slow(t)
	testkit.Program(t, "ffmpeg")
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		t.Errorf("ffmpeg fetched %s", r.URL)
	}))
	defer server.Close()
	directory := t.TempDir()
	other := testkit.WriteFile(t, filepath.Join(directory, "other.mp3"), readTestdata("made.mp3"))
	newHLS := func(entry string) string {
		return "#EXTM3U\n#EXT-X-TARGETDURATION:4\n#EXT-X-MEDIA-SEQUENCE:0\n#EXTINF:4,\n" + entry + "\n#EXT-X-ENDLIST\n"
	}
	for name, list := range map[string]string{
		"file.m3u8": newHLS(other), "url.m3u8": newHLS(server.URL + "/a.mp3"),
		"list.wav": "ffconcat version 1.0\nfile other.mp3\n",
	} {
		path := testkit.WriteFile(t, filepath.Join(directory, name), []byte(list))
		readPath(t, path, Options{}).assertError(t, ErrUnsupported, "playlists")
		readAsPipe(t, []byte(list), Options{}).assertError(t, ErrUnsupported, "playlists")
	}
}

func TestFFmpegErrorsAreClassified(t *testing.T) {
	testkit.Slow(t)
	t.Chdir(t.TempDir())
	runFFmpeg(t, "-f", "lavfi", "-i", blankVideo, "-f", "lavfi", "-i", "sine=duration=1",
		"-map", "0", "-c:v", "ffv1", "mute.mkv", "-map", "1", "a.m4a")
	for message, c := range map[string]struct {
		file []byte
		kind error
	}{
		"no audio track":        {must(os.ReadFile("mute.mkv")), ErrEmpty},
		"no index":              {must(os.ReadFile("a.m4a"))[:3000], ErrMalformed},
		"cannot read the input": {[]byte("These are notes, not a recording.\n"), ErrUnsupported},
	} {
		readAsFile(t, c.file, Options{}).assertError(t, c.kind, message)
	}
}

func TestMissingFFmpegErrorHasInstallCommand(t *testing.T) {
	hideFFmpeg(t)
	readAsFile(t, []byte("FORM\x00\x00\x00\x04AIFF"), Options{}).assertError(t, ErrUnsupported, "apt install ffmpeg")
}

func TestFFmpegStreamsAndExitsOnClose(t *testing.T) {
	aac := transcode(t, readTestdata("made.mp3"), "a.aac")
	for _, shouldCancel := range []bool{false, true} {
		reader, writer := io.Pipe() // stays open
		go func() { _, _ = io.Copy(writer, bytes.NewReader(bytes.Repeat(aac, 2))) }()
		ctx, cancel := context.WithCancel(t.Context())
		s := must(NewStream(ctx, reader, Options{}))
		for sampleCount := 0; sampleCount < 7*fixtureRate; {
			sampleCount += must(s.Read(make([]float32, 1000)))
		}
		if shouldCancel {
			time.AfterFunc(10*time.Millisecond, cancel)
			readResult(s, nil).assertError(t, context.Canceled, "")
		}
		s.Close()
		if s.ffmpeg.command.ProcessState == nil {
			t.Error("ffmpeg is still running")
		}
		cancel()
		writer.Close()
	}
}

func TestLiveSourcesRedactCredentials(t *testing.T) {
	testkit.Program(t, "ffmpeg")
	for source, expected := range map[string]string{
		"rtsp://admin:secret@camera:554/stream":        "rtsp://camera:554",
		"RTSP://admin:sec@secret@camera":               "rtsp://camera",
		"http://camera/audio.cgi?user=a&pwd=secret":    "http://camera",
		"rtsp://camera/user=admin_password=secret.sdp": "rtsp://camera",
		"rtsp://admin:12/secret@camera/stream":         "%2F",
		"rtsp://admin:secret#1@camera":                 "%23",
		"rtsp://admin:secret%@camera":                  "%25",
		"rtsp:/admin:secret@camera":                    "not of the form",
		"admin:secret@camera":                          "not of the form",
		"ftp://admin:secret@camera":                    "must begin with",
	} {
		live, err := ParseLive(source)
		var output string
		if err != nil {
			output = err.Error()
		} else {
			output = live.String() + " " + live.RedactError(errors.New("cannot open "+source+" at all"))
		}
		if !strings.Contains(output, expected) || strings.Contains(output, "secret") {
			t.Errorf("%s: output is %q, expected %q and no secret", source, output, expected)
		}
	}
}

func TestParseLiveIgnoresPaths(t *testing.T) {
	for _, path := range []string{"-", "night.wav", `C:\night.wav`, "microphone.wav", "12:30.wav"} {
		if live, err := ParseLive(path); live != nil || err != nil {
			t.Errorf("ParseLive(%q) returned %v, %v", path, live, err)
		}
	}
}
