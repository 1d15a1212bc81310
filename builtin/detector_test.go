//go:build !nobuiltin

package builtin_test

import (
	"path/filepath"
	"slices"
	"testing"

	"github.com/earshot-audio/earshot"
	"github.com/earshot-audio/earshot/builtin"
	"github.com/earshot-audio/earshot/internal/testkit"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func detectFile(t *testing.T, path string) earshot.Detection {
	t.Helper()
	m, err := builtin.Detector()
	if err != nil {
		t.Fatal(err)
	}
	detection, err := m.DetectFile(t.Context(), path, earshot.DetectOptions{})
	if err != nil {
		t.Fatal(err)
	}
	return detection
}

func TestDetectorDetectsStationaryRain(t *testing.T) {
	detection := detectFile(t, testkit.Data(t, "ambient", "rain.mp3"))
	var rainSeconds float64
	for _, e := range detection.Events {
		if e.Label == "rain" {
			rainSeconds += e.End - e.Start
		}
	}
	if rainSeconds < 0.9*detection.Info.Seconds() {
		t.Errorf("rain covers %g of %g s: %v", rainSeconds, detection.Info.Seconds(), detection.Events)
	}
}

func TestDetectorIgnoresNoiseAndSilence(t *testing.T) {
	sound := testkit.WAV(16000, slices.Concat(testkit.Noise(16000, 20, 1), testkit.Silence(16000, 20)))
	path := testkit.WriteFile(t, filepath.Join(t.TempDir(), "noise.wav"), sound)
	if detection := detectFile(t, path); len(detection.Events) > 0 {
		t.Error(detection.Events)
	}
}
