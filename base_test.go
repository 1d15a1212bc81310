package earshot_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/earshot-audio/earshot"
	"github.com/earshot-audio/earshot/dataset"
	"github.com/earshot-audio/earshot/events"
	"github.com/earshot-audio/earshot/internal/testkit"
)

func TestClassifierKeepsItsBaseClassesAndTerms(t *testing.T) {
	base := newTestDirectory(t).addClips(4, "buzz", "knocks").train(earshot.Options{Credit: "CC BY-NC."})
	m := must(earshot.Train(t.Context(), newTestDirectory(t).addClips(4, "bird").open(), earshot.Options{Base: base}))
	m = must(earshot.Parse(encodeModel(t, m)))
	for _, label := range soundLabels {
		if result := classify(t, m, synthesize(label, 8000, 0.6, 99), 8000); result.Label != label {
			t.Errorf("a %s is %+v", label, result)
		}
	}
	if credit := m.Describe().Credit; credit != "CC BY-NC." {
		t.Errorf("the credit is %q, expected the base's", credit)
	}
}

func TestClassifierStartsAfreshOnlyFromItsBasesOwnAudio(t *testing.T) {
	own := newTestDirectory(t).addClips(4, "buzz", "knocks")
	base, other := own.train(earshot.Options{}), newTestDirectory(t)
	other.count = 100
	for d, expected := range map[*dataset.Dataset]int{own.open(): 8, other.addClips(4, "buzz", "knocks").open(): 16} {
		count := must(earshot.Train(t.Context(), d, earshot.Options{Base: base})).Describe().Items
		if count != expected {
			t.Errorf("the model has learned %d items, expected %d", count, expected)
		}
	}
}

func TestDetectorLearnsCorrectionsOfItsBasesOwnItems(t *testing.T) {
	testkit.Slow(t)
	sounds := []events.Event{event("chirps", 3, 5), event("clicks", 8, 10)}
	scene := soundscape(13, sounds...)
	path := writeWAV(t, filepath.Join(t.TempDir(), "night.wav"), sceneRate, scene)
	extend := func(base *earshot.Model, items ...dataset.Item) *earshot.Model {
		return must(earshot.TrainDetector(t.Context(), &dataset.Dataset{Items: items}, earshot.Options{Base: base}))
	}
	chirps := dataset.Item{Path: path, Label: "chirps", Start: 3, End: 5}
	clicks := dataset.Item{Path: path, Label: "clicks", Start: 8, End: 10}
	base := extend(loadDetector(), chirps, clicks)
	clicks.Label = "hum"
	m := extend(base, dataset.Item{Path: path, Label: dataset.Background}, chirps, clicks)
	o := earshot.DetectOptions{Threshold: 0.9}
	checkEvents(t, detectSamples(t, base, scene, o), sounds, 0.35)
	checkEvents(t, detectSamples(t, m, scene, o), sounds[:1], 0.35)
}

func TestDetectorKeepsItsBaseClasses(t *testing.T) {
	testkit.Slow(t)
	synthesizeWhistle := func(seed uint64) []float32 { return testkit.Tone(sceneRate, 1.5, 2900+20*float64(seed)) }
	directory := t.TempDir()
	for seed := range uint64(3) {
		writeWAV(t, filepath.Join(directory, "alarm", fmt.Sprint(seed, ".wav")), sceneRate, synthesizeWhistle(seed))
	}
	m := must(earshot.Parse(encodeModel(t, trainDetector(t, directory, earshot.Options{Base: loadDetector()}))))
	alarm := slices.Concat(testkit.Silence(sceneRate, 17), testkit.Gain(synthesizeWhistle(1), 0.4))
	found := detectSamples(t, m, testkit.Mix(soundscape(22, threeEvents...), alarm), earshot.DetectOptions{})
	checkEvents(t, found, append(slices.Clone(threeEvents), event("alarm", 17, 18.5)), 0.35)
}

func TestRejectionsGeneraliseAndSurviveAManifest(t *testing.T) {
	testkit.Slow(t)
	// synthesizeScene has chirps at 3 s, and at 8 s lower ones that the detector takes for them.
	synthesizeScene := func(hz float64) []float32 {
		lower := slices.Concat(testkit.Silence(sceneRate, 8), testkit.Gain(testkit.Chirps(sceneRate, 2, hz), 0.4))
		return testkit.Mix(soundscape(13, event("chirps", 3, 5)), lower)
	}
	path := writeWAV(t, filepath.Join(t.TempDir(), "night.wav"), sceneRate, synthesizeScene(950))
	d := dataset.Dataset{
		Items:      []dataset.Item{{Path: path, Label: "chirps", Start: 3, End: 5}},
		Rejections: []dataset.Item{{Path: path, Label: "chirps", Start: 8, End: 10}},
	}
	var manifest strings.Builder
	must(0, d.WriteCSV(&manifest, ""))
	manifestPath := testkit.WriteFile(t, filepath.Join(t.TempDir(), "labels.csv"), []byte(manifest.String()))
	base := loadDetector()
	m := trainDetector(t, manifestPath, earshot.Options{Base: base})
	expected := []events.Event{event("chirps", 3, 5), event("chirps", 8, 10)}
	checkEvents(t, detectSamples(t, base, synthesizeScene(930), earshot.DetectOptions{}), expected, 0.35)
	checkEvents(t, detectSamples(t, m, synthesizeScene(930), earshot.DetectOptions{}), expected[:1], 0.35)
}
