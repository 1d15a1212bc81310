package audio

import (
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	"github.com/earshot-audio/earshot/internal/augment"
	"github.com/earshot-audio/earshot/internal/testkit"
)

// encodeLongRecordings returns recordings of over two parts, some of them joined or damaged.
func encodeLongRecordings(t *testing.T) map[string][]byte {
	t.Helper()
	noise := testkit.WAV(8000, testkit.Noise(8000, 95, 1))
	speech := testkit.WAV(8000, augment.Speech(augment.NewRandom(1, 0), 95*8000, 8000))
	damage := func(content []byte) []byte {
		content = slices.Clone(content)
		clear(content[len(content)*3/4:][:2000])
		return content
	}
	mp3 := transcode(t, noise, "a.mp3", "-t", "45", "-ar", "44100", "-ac", "2", "-q:a", "7")
	flac := transcode(t, noise, "a.flac", "-ar", "48000", "-compression_level", "0")
	paused := testkit.Noise(8000, 95, 1)
	clear(paused[40*8000 : 48*8000]) // where two parts meet
	gapped := transcode(t, testkit.WAV(8000, paused), "a.flac", "-ar", "48000", "-bsf:a",
		"noise=drop='between(n,100,109)'")
	music := transcode(t, noise, "a.opus", "-ar", "48000", "-compression_level", "0")
	voice := transcode(t, speech, "a.opus", "-b:a", "10k", "-application", "voip", "-compression_level", "0")
	return map[string][]byte{
		"gapped.flac": gapped, "truncated.mp3": mp3[:len(mp3)*9/10],
		"joined.mp3":   damage(slices.Concat(mp3, mp3)),
		"low-rate.mp3": transcode(t, noise, "a.mp3", "-ar", "24000", "-b:a", "8k"),
		"music.opus":   music, "speech.opus": voice, "damaged.opus": damage(music),
		"switching.opus": slices.Concat(voice, music, voice),
		"whole.flac":     flac, "damaged.flac": damage(flac), "truncated.flac": flac[:len(flac)*2/3],
	}
}

func TestDecodingDependsOnNeitherCoresNorEarlierSeeksLong(t *testing.T) {
	testkit.Long(t)
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	for name, content := range encodeLongRecordings(t) {
		path := testkit.WriteFile(t, filepath.Join(t.TempDir(), name), content)
		runtime.GOMAXPROCS(1)
		expected, expectedHead := readPath(t, path, Options{}), readPath(t, path, Options{End: 30})
		for _, coreCount := range []int{2, 3} {
			runtime.GOMAXPROCS(coreCount)
			if !readPath(t, path, Options{End: 30}).isEqual(expectedHead) {
				t.Errorf("%s: %d cores give another first 30 s", name, coreCount)
			}
			if actual := readPath(t, path, Options{}); !actual.isEqual(expected) {
				t.Errorf("%s: %d cores give %d samples and %v; one gives %d and %v",
					name, coreCount, len(actual.samples), actual.err, len(expected.samples), expected.err)
			}
		}
		for _, start := range []float64{60, 31.5, 85, 7} {
			segment := Options{Start: start, End: start + 1}
			if !readPath(t, path, segment).isEqual(readAsFile(t, content, segment)) {
				t.Errorf("%s: the segment at %g s differs from that of a new copy", name, start)
			}
		}
	}
}

func TestSeekIndexIsOfOneVersionOfAFile(t *testing.T) {
	testkit.Slow(t)
	path, segment := filepath.Join(t.TempDir(), "a.mp3"), Options{Start: 18, End: 19}
	for _, bitRate := range []string{"16k", "32k"} {
		content := transcode(t, testkit.WAV(8000, testkit.Noise(8000, 20, 1)), "a.mp3", "-b:a", bitRate)
		testkit.WriteFile(t, path, content)
		if !readPath(t, path, segment).isEqual(readAsFile(t, content, segment)) {
			t.Errorf("at %s, the segment differs from that of a new copy", bitRate)
		}
	}
}

func (r result) isEqual(other result) bool {
	return slices.Equal(r.samples, other.samples) && slices.Equal(r.warnings, other.warnings) &&
		(r.err == nil) == (other.err == nil) &&
		fmt.Sprint(errors.Unwrap(r.err)) == fmt.Sprint(errors.Unwrap(other.err))
}

func TestWarningsAreOnlyOfAudioThatWasReadLong(t *testing.T) {
	testkit.Long(t)
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(4))
	content := transcode(t, testkit.WAV(8000, testkit.Noise(8000, 95, 1)), "a.opus", "-compression_level", "0")
	s := must(Open(t.Context(), writeTempFile(t, "a.opus", content[:len(content)*9/10]), Options{}))
	defer s.Close()
	for remaining := 30 * opusRate; remaining > 0; {
		remaining -= must(s.Read(make([]float32, opusRate)))
	}
	if warnings := s.Warnings(); len(warnings) > 0 {
		t.Errorf("warnings after 30 s are %v, expected none", warnings)
	}
	if _, err := s.ReadAll(); err != nil || len(s.Warnings()) != 1 {
		t.Errorf("error is %v and warnings are %v, expected one of truncation", err, s.Warnings())
	}
}
