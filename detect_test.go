package earshot_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/google/go-cmp/cmp"

	"github.com/earshot-audio/earshot"
	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/dataset"
	"github.com/earshot-audio/earshot/events"
	"github.com/earshot-audio/earshot/internal/testkit"
	"github.com/earshot-audio/earshot/learn"
)

const sceneRate = 16000

// loadDetector returns a model of format version 1.
func loadDetector() *earshot.Model { return must(earshot.Load("testdata/v1-detector.earshot")) }

func TestStoredDetectorOpens(t *testing.T) {
	m := loadDetector()
	if !m.IsDetector() || !slices.Equal(m.Classes(), []string{"background", "chirps", "clicks", "hum"}) {
		t.Errorf("the model is %+v", m.Describe())
	}
}

func event(label string, start, end float64) events.Event {
	return events.Event{Label: label, Start: start, End: end}
}

func synthesizeEvent(label string, seconds, pitch float64, seed uint64) []float32 {
	switch label {
	case "chirps":
		return testkit.Chirps(sceneRate, seconds, 1200*pitch)
	case "clicks":
		return testkit.Gain(testkit.Clicks(sceneRate, seconds, 12*pitch, seed), 2.5)
	}
	tone := func(hz float64) []float32 { return testkit.Tone(sceneRate, seconds, hz*pitch) }
	return testkit.Gain(testkit.Mix(tone(200), tone(400), tone(600), testkit.Noise(sceneRate, seconds, seed)), 0.3)
}

// soundscape sets the events' sounds in faint noise.
func soundscape(seconds float64, list ...events.Event) []float32 {
	all := testkit.Gain(testkit.Noise(sceneRate, seconds, 99), 0.03)
	for i, e := range list {
		sound := testkit.Gain(synthesizeEvent(e.Label, e.End-e.Start, 1+0.02*float64(i%3), uint64(i)), 0.4)
		all = testkit.Mix(all, append(testkit.Silence(sceneRate, e.Start), sound...))
	}
	return all
}

var threeEvents = []events.Event{event("chirps", 3.1, 5.1), event("clicks", 8.5, 10), event("chirps", 13, 14)}

func detectSamples(tb testing.TB, m *earshot.Model, samples []float32, o earshot.DetectOptions) []events.Event {
	stream := must(audio.FromSamples(samples, sceneRate, m.Extractor().AudioOptions()))
	defer stream.Close()
	return must(m.DetectStream(tb.Context(), stream, "", o)).Events
}

func detectReader(tb testing.TB, m *earshot.Model, r io.Reader) (earshot.Detection, error) {
	stream := must(audio.NewStream(tb.Context(), r, m.Extractor().AudioOptions()))
	defer stream.Close()
	return m.DetectStream(tb.Context(), stream, "", earshot.DetectOptions{})
}

// checkEvents compares events in order of their start.
func checkEvents(t *testing.T, actual, expected []events.Event, tolerance float64) {
	t.Helper()
	if !slices.EqualFunc(actual, expected, func(a, b events.Event) bool {
		return a.Label == b.Label && math.Abs(a.Start-b.Start) <= tolerance && math.Abs(a.End-b.End) <= tolerance
	}) {
		t.Errorf("found %v\nexpected %v, within %g s", actual, expected, tolerance)
	}
}

func trainDetector(t *testing.T, directory string, o earshot.Options) *earshot.Model {
	return must(earshot.TrainDetector(t.Context(), must(dataset.OpenEvents(t.Context(), directory)), o))
}

func TestDetectorOfOneClipAndNoBackground(t *testing.T) {
	testkit.Slow(t)
	var warnings []string
	directory := t.TempDir()
	writeWAV(t, filepath.Join(directory, "chirps", "0.wav"), sceneRate, synthesizeEvent("chirps", 2, 0.96, 0))
	m := trainDetector(t, directory, earshot.Options{Warn: collectWarnings(&warnings)})
	scene := soundscape(17, threeEvents...)
	found := detectSamples(t, m, scene, earshot.DetectOptions{})
	checkEvents(t, found, []events.Event{threeEvents[0], threeEvents[2]}, 0.35)
	if len(warnings) != 1 || !strings.Contains(warnings[0], "too few recordings") {
		t.Errorf("warnings are %q", warnings)
	}

	loaded := must(earshot.Parse(encodeModel(t, m)))
	if diff := cmp.Diff(found, detectSamples(t, loaded, scene, earshot.DetectOptions{})); diff != "" {
		t.Errorf("saving and loading changed the events:\n%s", diff)
	}
}

func TestDetectorOfALabelledRecording(t *testing.T) {
	testkit.Slow(t)
	var sounds []events.Event
	var labels strings.Builder
	for i := range 10 {
		e := events.Event{Start: 2 + 4*float64(i), End: 3.5 + 4*float64(i), Label: []string{"clicks", "chirps"}[i%2]}
		sounds = append(sounds, e)
		if e.Label == "clicks" { // so chirps are background
			fmt.Fprintf(&labels, "%g\t%g\t%s\n", e.Start, e.End, e.Label)
		}
	}
	directory := t.TempDir()
	testkit.WriteFile(t, filepath.Join(directory, "night.wav"), testkit.WAV(sceneRate, soundscape(42, sounds...)))
	testkit.WriteFile(t, filepath.Join(directory, "night.txt"), []byte(labels.String()))
	m := trainDetector(t, directory, earshot.Options{})
	checkEvents(t, detectSamples(t, m, soundscape(17, threeEvents...), earshot.DetectOptions{}), threeEvents[1:2], 0.35)
}

func TestDetect(t *testing.T) {
	m := loadDetector()
	for name, expected := range map[string][]events.Event{
		"nothing":                  nil,
		"one after another":        threeEvents,
		"at both ends":             {event("chirps", 0, 1.5), event("clicks", 38.5, 40)},
		"two at once":              {event("hum", 0, 40), event("chirps", 21, 24)},
		"steady from the start":    {event("hum", 0, 40)},
		"absorbed by the floor":    {event("hum", 4, 35)},
		"longer than the floor is": {event("chirps", 3, 38)},
	} {
		t.Run(name, func(t *testing.T) {
			checkEvents(t, detectSamples(t, m, soundscape(40, expected...), earshot.DetectOptions{}), expected, 0.5)
		})
	}
}

func TestDetectIgnoresNoiseAndSilence(t *testing.T) {
	m, hiss := loadDetector(), testkit.Noise(sceneRate, 10, 5)
	offset := slices.Repeat([]float32{0.5}, 5*sceneRate)
	sound := slices.Concat(hiss, testkit.Silence(sceneRate, 20), hiss, offset, testkit.Gain(hiss, 1e30))
	checkEvents(t, detectSamples(t, m, sound, earshot.DetectOptions{Classes: []string{"chirps", "hum"}}), nil, 0)
	for _, length := range []int{1, 700, 5120, 5121} {
		checkEvents(t, detectSamples(t, m, hiss[:length], earshot.DetectOptions{}), nil, 0)
	}
}

func TestDetectMeasuresLevel(t *testing.T) {
	sound := soundscape(8, threeEvents[0])
	var squares float64
	for _, x := range sound[int(3.1*sceneRate):int(5.1*sceneRate)] {
		squares += float64(x * x)
	}
	m := loadDetector()
	for _, gain := range []float64{1, 0.05} {
		found := detectSamples(t, m, testkit.Gain(sound, gain), earshot.DetectOptions{})
		expected := 10 * math.Log10(gain*gain*squares/(2*sceneRate))
		if len(found) != 1 || math.Abs(found[0].Level-expected) > 1 {
			t.Errorf("at a gain of %g found %v, expected one event at %.1f dBFS", gain, found, expected)
		}
	}
}

// A chunkedReader returns chunks of random length, and yields the processor between them.
type chunkedReader struct {
	io.Reader
	random *rand.Rand
}

func (d chunkedReader) Read(p []byte) (int, error) {
	runtime.Gosched()
	return d.Reader.Read(p[:min(len(p), 1+d.random.IntN(9000))])
}

func TestDetectDependsOnNeitherChunksNorThreads(t *testing.T) {
	m := loadDetector()
	file := testkit.WAV(sceneRate, soundscape(45, append(threeEvents, event("hum", 17, 41))...))
	path := testkit.WriteFile(t, filepath.Join(t.TempDir(), "a.wav"), file)
	whole, err := m.DetectFile(t.Context(), path, earshot.DetectOptions{})
	if err != nil || len(whole.Events) != 4 {
		t.Fatal(whole.Events, err)
	}
	for i := range whole.Events {
		whole.Events[i].File = ""
	}
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	for _, threads := range []int{1, 5} {
		runtime.GOMAXPROCS(threads)
		random := rand.New(rand.NewPCG(uint64(threads), 0))
		chunked := must(detectReader(t, m, chunkedReader{bytes.NewReader(file), random}))
		if diff := cmp.Diff(whole.Events, chunked.Events); diff != "" {
			t.Errorf("on %d threads:\n%s", threads, diff)
		}
	}
}

func TestEventsBeginWithinTwoSeconds(t *testing.T) {
	var now float64
	var delays []float64
	detectSamples(t, loadDetector(), soundscape(17, threeEvents...), earshot.DetectOptions{
		Progress: func(seconds, _ float64) { now = seconds },
		Begun: func(events.Event) error {
			delays = append(delays, now-threeEvents[len(delays)].Start)
			return nil
		},
	})
	if len(delays) != len(threeEvents) || slices.Max(delays) > 1.9 {
		t.Errorf("the delays are %.2f s", delays)
	}
}

func TestAFailingStreamEndsItsEvents(t *testing.T) {
	m, broken := loadDetector(), errors.New("broken")
	file := testkit.WAV(sceneRate, soundscape(10, events.Event{Start: 3, End: 10, Label: "chirps"}))
	d, err := detectReader(t, m, io.MultiReader(bytes.NewReader(file[:6*2*sceneRate]), iotest.ErrReader(broken)))
	if !errors.Is(err, broken) {
		t.Errorf("the error is %v", err)
	}
	checkEvents(t, d.Events, []events.Event{{Start: 3, End: 6, Label: "chirps"}}, 0.35)
}

func TestDetectorClassifies(t *testing.T) {
	m := loadDetector()
	clicks, noise := synthesizeEvent("clicks", 2, 1.01, 7), testkit.Noise(sceneRate, 3, 7)
	for expected, sound := range map[string][]float32{"clicks": clicks, earshot.Unknown: noise} {
		if result := classify(t, m, sound, sceneRate); result.Label != expected || len(result.Top) != 3 {
			t.Errorf("%s is classified as %+v", expected, result)
		}
	}
}

func TestSaveClipsCutsOverlappingEventsExactly(t *testing.T) {
	m, directory := loadDetector(), t.TempDir()
	path := testkit.WriteFile(t, filepath.Join(directory, "a.wav"), testkit.WAV(8000, testkit.Noise(8000, 5, 1)))
	whole, info, err := audio.Load(t.Context(), path, audio.Options{})
	d := earshot.Detection{Info: info, Events: []events.Event{event("../a", 0, 3), event("b", 1, 2), event("c", 4, 5)}}
	for i := range d.Events {
		d.Events[i].File = path
	}
	if err := errors.Join(err, m.SaveClips(t.Context(), d, directory)); err != nil {
		t.Fatal(err)
	}
	clips := map[string][]float32{"_._a_*": whole[:26000], "b": whole[6000:18000], "c": whole[30000:]}
	for class, expected := range clips {
		paths, _ := filepath.Glob(filepath.Join(directory, class, "a_*.wav"))
		if len(paths) != 1 {
			t.Fatalf("%s has the clips %q", class, paths)
		}
		actual, info, err := audio.Load(t.Context(), paths[0], audio.Options{})
		if err != nil || !slices.Equal(actual, expected) || !strings.HasPrefix(info.Source, "a.wav#") {
			t.Errorf("%s has %d samples of %q, expected %d; %v", class, len(actual), info.Source, len(expected), err)
		}
	}
}

func TestClipOfAClipNamesTheOriginalRecording(t *testing.T) {
	var content bytes.Buffer
	if err := audio.WriteWAV(&content, testkit.Noise(8000, 2, 1), 8000, "/card/original.wav"); err != nil {
		t.Fatal(err)
	}
	path, directory := testkit.WriteFile(t, filepath.Join(t.TempDir(), "a.wav"), content.Bytes()), t.TempDir()
	info, err := audio.Probe(t.Context(), path)
	d := earshot.Detection{Info: info, Events: []events.Event{{File: path, Start: 0.5, End: 1, Label: "a"}}}
	if err := errors.Join(err, loadDetector().SaveClips(t.Context(), d, directory)); err != nil {
		t.Fatal(err)
	}
	clips, err := dataset.Open(t.Context(), directory)
	if err != nil || !strings.HasPrefix(clips.Items[0].Group, "original.wav#") {
		t.Errorf("the clips are %+v, %v", clips, err)
	}
}

// A tree cannot reject, so only the silence rule keeps it from reporting an offset.
func TestConstantOffsetIsSilenceToClassifyAndDetect(t *testing.T) {
	m := newTestDirectory(t).addClips(3, "bird", "buzz").train(earshot.Options{Learner: learn.Tree{}})
	for _, rate := range []int{8000, 44100} {
		offset := slices.Repeat([]float32{0.25}, 3*rate)
		if result := classify(t, m, offset, rate); result.Label != earshot.Silence {
			t.Errorf("at %d Hz the label is %s", rate, result.Label)
		}
		path := testkit.WriteFile(t, filepath.Join(t.TempDir(), "offset.wav"), testkit.WAV(rate, offset))
		if d, err := m.DetectFile(t.Context(), path, earshot.DetectOptions{}); err != nil || len(d.Events) > 0 {
			t.Errorf("at %d Hz the events are %v, %v", rate, d.Events, err)
		}
	}
}

// BenchmarkDetect keeps a sound in the foreground throughout, which is the most work.
func BenchmarkDetect(b *testing.B) {
	const seconds = 120
	m, sound := loadDetector(), soundscape(seconds, events.Event{End: seconds, Label: "chirps"})
	for b.Loop() {
		detectSamples(b, m, sound, earshot.DetectOptions{})
	}
	b.ReportMetric(seconds*float64(b.N)/b.Elapsed().Seconds(), "x-real-time")
}
