package earshot_test

import (
	"math"
	"path/filepath"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/earshot-audio/earshot"
	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/events"
	"github.com/earshot-audio/earshot/internal/testkit"
)

// loadEveryday returns 5 s of each of some recordings of a category of everyday/train.
func loadEveryday(t *testing.T, category string, first, count int) (sounds [][]float32) {
	for _, path := range must(filepath.Glob(testkit.Data(t, "everyday", "train", category) + "/*"))[first:][:count] {
		sound, _, err := audio.Load(t.Context(), path, audio.Options{Rate: sceneRate, Start: 1, End: 6})
		sounds = append(sounds, must(sound, err))
	}
	return sounds
}

func synthesizeAlarm(hz float64, seed uint64) []float32 {
	beep := slices.Concat(testkit.Tone(sceneRate, 0.5, hz), testkit.Silence(sceneRate, 0.5))
	beeps := slices.Concat(testkit.Silence(sceneRate, 2), beep, beep, beep)
	return testkit.Mix(beeps, testkit.Gain(testkit.Noise(sceneRate, 6, seed), 0.03))
}

func TestDetectorOfAnAlarmIgnoresOtherPitches(t *testing.T) {
	testkit.Slow(t)
	directory := newTestDirectory(t)
	directory.add("alarm", sceneRate, synthesizeAlarm(3150, 1))
	m := trainDetector(t, directory.directory, earshot.Options{})
	for semitones, isExpected := range map[float64]bool{0: true, 0.3: true, -3: false, 3: false} {
		found := detectSamples(t, m, synthesizeAlarm(3150*math.Exp2(semitones/12), 2), earshot.DetectOptions{})
		if len(found) > 0 != isExpected {
			t.Errorf("%g semitones away, the events are %v", semitones, found)
		}
	}
}

func TestClassifierRejectsEverydaySoundsThatAreNotItsOwn(t *testing.T) {
	testkit.Slow(t)
	directory := newTestDirectory(t)
	for i, sound := range loadEveryday(t, "speech", 0, 4) {
		directory.add("talk", sceneRate, sound)
		directory.add("knocks", sceneRate, synthesize("knocks", sceneRate, 5, uint64(i)))
	}
	m := must(earshot.Train(t.Context(), directory.open(), earshot.Options{}))
	for category, expected := range map[string]string{"speech": "talk", "music": earshot.Unknown} {
		for _, sound := range loadEveryday(t, category, 8, 5) {
			if result := classify(t, m, sound, sceneRate); result.Label != expected {
				t.Errorf("%s gives %+v, expected %s", category, result, expected)
			}
		}
	}
}

func TestSelectingClassesOnlyFiltersEvents(t *testing.T) {
	m := loadDetector()
	scene := soundscape(60,
		event("hum", 0, 60), event("chirps", 20, 24), event("clicks", 27, 31), event("chirps", 34, 38))
	all := detectSamples(t, m, scene, earshot.DetectOptions{})
	for _, class := range []string{"hum", "chirps", "clicks"} {
		expected := slices.DeleteFunc(slices.Clone(all), func(e events.Event) bool { return e.Label != class })
		actual := detectSamples(t, m, scene, earshot.DetectOptions{Classes: []string{class}})
		if diff := cmp.Diff(expected, actual); diff != "" || len(actual) == 0 {
			t.Errorf("%s has %d events:\n%s", class, len(actual), diff)
		}
	}
}
