// Package testkit provides synthetic signals and skip conditions for the tests of several packages.
package testkit

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
)

// Data returns the path of a file or directory in ../shared/data, the third-party recordings beside
// the checkout. It skips the test if the path is absent, and under -short.
func Data(tb testing.TB, path ...string) string {
	tb.Helper()
	Slow(tb)
	_, thisFile, _, _ := runtime.Caller(0)
	fullPath := filepath.Join(filepath.Dir(thisFile), "../../../shared/data", filepath.Join(path...))
	if _, err := os.Stat(fullPath); err != nil {
		Missing(tb, fullPath)
	}
	return fullPath
}

// Program returns the path of an installed program, or skips the test.
func Program(tb testing.TB, name string) string {
	tb.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(tb, name+" on PATH")
	}
	return path
}

// Missing skips a test that lacks a prerequisite, or fails it if EARSHOT_NO_SKIP is set, as in CI.
func Missing(tb testing.TB, prerequisite string) {
	tb.Helper()
	if os.Getenv("EARSHOT_NO_SKIP") != "" {
		tb.Fatalf("needs %s", prerequisite)
	}
	tb.Skipf("needs %s", prerequisite)
}

// Slow skips a test under -short.
func Slow(tb testing.TB) {
	tb.Helper()
	if testing.Short() {
		tb.Skip("slow tests are skipped under -short")
	}
}

// CheckFloor logs a measured fraction, and fails the test if it is below floor.
func CheckFloor(tb testing.TB, metric string, measured, floor float64) {
	tb.Helper()
	tb.Logf("%s is %.2f%%; the floor is %.2f%%", metric, 100*measured, 100*floor)
	if !(measured >= floor) {
		tb.Fail()
	}
}

// amplitude is the approximate peak of the mono signals below, so that two or three mix without clipping.
const amplitude = 0.3

// Silence returns zeros.
func Silence(rate int, seconds float64) []float32 {
	return make([]float32, int(math.Round(seconds*float64(rate))))
}

// sampleSignal evaluates a function of time in seconds.
func sampleSignal(rate int, seconds float64, signal func(t float64) float64) []float32 {
	samples := Silence(rate, seconds)
	for i := range samples {
		samples[i] = float32(amplitude * signal(float64(i)/float64(rate)))
	}
	return samples
}

// Tone returns a sine wave.
func Tone(rate int, seconds, hz float64) []float32 {
	return sampleSignal(rate, seconds, func(t float64) float64 { return math.Sin(2 * math.Pi * hz * t) })
}

// Noise returns white Gaussian noise at -20 dBFS RMS.
func Noise(rate int, seconds float64, seed uint64) []float32 {
	random := rand.New(rand.NewPCG(seed, 0))
	return sampleSignal(rate, seconds, func(float64) float64 { return random.NormFloat64() / 3 })
}

// Clicks returns evenly spaced bursts of noise that decay within a few milliseconds.
func Clicks(rate int, seconds, perSecond float64, seed uint64) []float32 {
	const decaySeconds = 0.003
	random := rand.New(rand.NewPCG(seed, 1))
	return sampleSignal(rate, seconds, func(t float64) float64 {
		return (2*random.Float64() - 1) * math.Exp(-math.Mod(t, 1/perSecond)/decaySeconds)
	})
}

// Chirps returns four linear sweeps per second, each rising an octave from hz.
func Chirps(rate int, seconds, hz float64) []float32 {
	const period = 0.25 // seconds
	return sampleSignal(rate, seconds, func(t float64) float64 {
		t = math.Mod(t, period)
		return math.Sin(math.Pi*t/period) * math.Sin(2*math.Pi*hz*(t+t*t/(2*period)))
	})
}

// Gain returns a sound multiplied by a factor.
func Gain(sound []float32, factor float64) []float32 {
	scaled := slices.Clone(sound)
	for i := range scaled {
		scaled[i] *= float32(factor)
	}
	return scaled
}

// Mix returns the sum of sounds that start together. It is as long as the longest.
func Mix(sounds ...[]float32) []float32 {
	var sum []float32
	for _, sound := range sounds {
		sum = append(sum, make([]float32, max(0, len(sound)-len(sum)))...)
		for i, x := range sound {
			sum[i] += x
		}
	}
	return sum
}

// WAV returns a mono sound as a 16-bit WAV file, clipped at full scale.
func WAV(rate int, sound []float32) []byte {
	order := binary.LittleEndian
	size := uint32(2 * len(sound))
	file := order.AppendUint32([]byte("RIFF"), 36+size)                // 36 more bytes of header follow
	file = append(file, "WAVEfmt \x10\x00\x00\x00\x01\x00\x01\x00"...) // 16 bytes: PCM, one channel
	file = order.AppendUint32(order.AppendUint32(file, uint32(rate)), uint32(2*rate))
	file = append(file, "\x02\x00\x10\x00data"...) // 2 bytes per frame, 16 bits
	file = order.AppendUint32(file, size)
	for _, x := range sound {
		file = order.AppendUint16(file, uint16(int16(max(-32768, min(32767, math.Round(float64(x)*32768))))))
	}
	return file
}

// WriteFile writes a file, creates its parent directories and returns its path.
func WriteFile(tb testing.TB, path string, content []byte) string {
	tb.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		tb.Fatal(err)
	}
	if err := os.WriteFile(path, content, 0o666); err != nil {
		tb.Fatal(err)
	}
	return path
}

// Long skips a test unless EARSHOT_LONG is set, so that the usual run stays quick. The
// test's name must end in Long, by which continuous integration selects it.
func Long(tb testing.TB) {
	tb.Helper()
	if !strings.HasSuffix(tb.Name(), "Long") {
		tb.Fatalf("the test's name is %s, expected the suffix Long", tb.Name())
	}
	if os.Getenv("EARSHOT_LONG") == "" {
		tb.Skip("EARSHOT_LONG is not set")
	}
}
