package audio

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/earshot-audio/earshot/internal/testkit"
)

// BenchmarkClip reads five seconds at 16 kHz, from opening the file to closing it.
func BenchmarkClip(b *testing.B) {
	newSignal := func(rate int, seed uint64) []float32 {
		return testkit.Mix(testkit.Chirps(rate, 5, 800), testkit.Gain(testkit.Noise(rate, 5, seed), 0.1))
	}
	mono := testkit.WAV(16000, newSignal(16000, 1))
	stereo := newFloatWAV(44100, newSignal(44100, 1), newSignal(44100, 2))
	for _, clip := range []struct {
		name    string
		source  []byte
		options []string
	}{
		{"16k-mono.wav", mono, nil},
		{"44k-stereo.wav", stereo, nil},
		{"44k-stereo-24bit.wav", stereo, []string{"-c:a", "pcm_s24le"}},
		{"16k-mono.flac", mono, nil},
		{"44k-stereo.flac", stereo, []string{"-sample_fmt", "s16"}},
		{"16k-mono.mp3", mono, nil},
		{"44k-stereo.mp3", stereo, nil},
		{"48k-stereo.opus", stereo, nil},
		{"44k-stereo.m4a", stereo, nil},
	} {
		b.Run(clip.name, func(b *testing.B) {
			path := writeTempFile(b, clip.name, transcode(b, clip.source, clip.name, clip.options...))
			samples := make([]float32, 80000)
			b.ReportAllocs()
			for b.Loop() {
				s := must(Open(b.Context(), path, Options{Rate: 16000}))
				for err := error(nil); err == nil; {
					_, err = s.Read(samples)
				}
				s.Close()
			}
		})
	}
}

// BenchmarkResample converts five seconds.
func BenchmarkResample(b *testing.B) {
	for _, pair := range [][2]int{{44100, 16000}, {48000, 16000}, {8000, 16000}, {44101, 16000}, {384000, 8000}} {
		b.Run(fmt.Sprintf("%d-%d", pair[0], pair[1]), func(b *testing.B) {
			signal := testkit.Noise(pair[0], 5, 1)
			for b.Loop() {
				Resample(signal, pair[0], pair[1])
			}
		})
	}
}

// BenchmarkFilterDesign measures a miss in the filter cache.
func BenchmarkFilterDesign(b *testing.B) {
	for _, from := range []int{44100, 22050} {
		b.Run(fmt.Sprint(from), func(b *testing.B) {
			for b.Loop() {
				clear(filterCache)
				Resample(nil, from, 16000)
			}
		})
	}
}

func BenchmarkWriteWAV(b *testing.B) {
	signal := testkit.Noise(16000, 5, 1)
	var file bytes.Buffer
	for b.Loop() {
		file.Reset()
		must(0, WriteWAV(&file, signal, 16000, "source.wav"))
	}
}
