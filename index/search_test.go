package index

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/internal/sliding"
	"github.com/earshot-audio/earshot/internal/testkit"
)

func TestQuantizationPreservesCosines(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 200 {
		v := drawVector(random, nil, 0)
		w, c := drawVector(random, &v, 0.9*random.Float32()), v.quantize()
		var dequantized vector
		c.dequantize(&dequantized)
		if actual, expected := w.dot(&dequantized), w.dot(&v); math.Abs(float64(actual-expected)) > 0.025 {
			t.Fatalf("the cosine is %g, expected %g", actual, expected)
		}
	}
}

func TestCandidatesAreNearestByHammingDistance(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	query := new(drawVector(random, nil, 0)).quantize().signs
	distances, excluded := map[int64]int{}, map[int64]bool{}
	var blocks []block
	for number := range int64(140) {
		b := block{number: number}
		for id := number * windowsPerBlock; id < number*windowsPerBlock+number%9; id++ {
			signs := new(drawVector(random, nil, 0)).quantize().signs
			b.add(id, &signs)
			for bit := range 8 * signBytes {
				distances[id] += int((signs[bit/8] ^ query[bit/8]) >> (bit % 8) & 1)
			}
			if id%5 == 0 {
				excluded[id] = true
				delete(distances, id)
			}
		}
		blocks = append(blocks, b)
	}
	candidates, maxDistance := selectCandidates(blocks, &query, 40, excluded), 0
	for _, c := range candidates {
		if excluded[c.id] {
			t.Errorf("window %d is a candidate, but was excluded", c.id)
		}
		maxDistance = max(maxDistance, distances[c.id])
		delete(distances, c.id)
	}
	if len(candidates) < 40 || len(distances) == 0 {
		t.Errorf("there are %d candidates, expected at least 40 but not all windows", len(candidates))
	}
	for id, distance := range distances {
		if distance <= maxDistance {
			t.Errorf("window %d at distance %d is missing, but a candidate is at %d", id, distance, maxDistance)
		}
	}
}

func TestPositiveAndNegativeExamplesRefineSearch(t *testing.T) {
	ix, random, centers := newIndex(t), rand.New(rand.NewPCG(1, 1)), map[string]*vector{}
	drawExample := func(class string) Example { return Example{vector: drawVector(random, centers[class], 0.7)} }
	for _, class := range []string{"owl", "dove", "rain", "wind"} {
		centers[class] = new(drawVector(random, nil, 0))
		for i := range 20 {
			storeVectors(t, ix, fmt.Sprint("/", class, i), drawExample(class).vector)
		}
	}
	var ambiguous Example
	ambiguous.vector.addScaled(0.67, centers["owl"])
	ambiguous.vector.addScaled(0.74, centers["dove"])
	for prefix, q := range map[string]Query{
		"/dove": {Like: []Example{ambiguous}, Top: 3},
		"/ow":   {Like: []Example{ambiguous, drawExample("owl")}},
		"/owl":  {Like: []Example{ambiguous}, Unlike: []Example{drawExample("dove")}},
	} {
		hits := must(ix.Search(t.Context(), q))
		if len(hits) == 0 || slices.ContainsFunc(hits, func(h Hit) bool { return !strings.HasPrefix(h.File, prefix) }) {
			t.Errorf("hits are %v, expected only %s*", hits, prefix)
		}
	}
}

func TestOverlappingHitsAreMerged(t *testing.T) {
	results := []result{
		{Span: Span{"a", 6, 7}, Score: 0.9},
		{Span: Span{"a", 5, 10}, Score: 0.89}, // much longer
		{Span: Span{"b", 0, 5}, Score: 0.8},
		{Span: Span{"b", 2, 7}, Score: 0.79},
		{Span: Span{"b", 7, 12}, Score: 0.7}, // adjacent
		{Span: Span{"b", 6, 8}, Score: 0.69}, // overlaps two
		{Span: Span{"b", 9, 14}, Score: 0.3}, // much worse
		{Span: Span{"c", 0, 1}, Score: -0.1},
		{Span: Span{"d", 0, 1}, Score: -0.2},
	}
	for i, r := range results {
		results[i].fileID = int64(r.File[0])
	}
	expected := []Hit{
		{Span: Span{"a", 6, 7}, Score: 0.9},
		{Span: Span{"b", 0, 7}, Score: 0.8},
		{Span: Span{"b", 7, 12}, Score: 0.7},
		{Span: Span{"c", 0, 1}},
	}
	if actual := mergeHits(results, 4); !slices.Equal(actual, expected) {
		t.Errorf("hits are %v, expected %v", actual, expected)
	}
}

// The recording is longer than a segment, and one call crosses the boundary.
func TestEventsAreFoundInOtherBackgrounds(t *testing.T) {
	testkit.Slow(t)
	sound := slices.Concat(testkit.Gain(testkit.Noise(rate, 40, 1), 0.5),
		testkit.Mix(testkit.Gain(testkit.Noise(rate, 40, 2), 0.3), testkit.Tone(rate, 40, 200)))
	mixEvent := func(event []float32, starts ...float64) {
		for _, start := range starts {
			copy(sound[int(start*rate):], testkit.Mix(sound[int(start*rate):][:len(event)], event))
		}
	}
	callStarts := []float64{8.2, 24.8, 59.7, 74}
	mixEvent(testkit.Chirps(rate, 0.75, 1500), callStarts...)
	mixEvent(testkit.Clicks(rate, 0.75, 20, 1), 3, 14, 52, 66)
	ix, directory := newIndex(t), t.TempDir()
	path, link := writeSound(t, sound, directory, "night.wav"), filepath.Join(directory, "link.wav")
	updateIndex(t, ix, UpdateOptions{}, path)
	panicOnError(os.Link(path, link))

	for query, expectedStarts := range map[Span][]float64{
		{File: writeSound(t, testkit.Chirps(rate, 0.75, 1550), directory, "clean.wav")}: callStarts,
		{link, 8.1, 9}: callStarts[1:],
	} {
		hits := searchSpan(t, ix, query, len(expectedStarts))
		for _, start := range expectedStarts {
			isCall := func(h Hit) bool { return math.Abs(h.Start-start) < 0.1 && math.Abs(h.End-start-0.75) < 0.1 }
			if !slices.ContainsFunc(hits, isCall) {
				t.Errorf("%v: the call at %g s is not in %v", query, start, hits)
			}
		}
	}
	background := Span{path, 30, 34}
	if hit := searchSpan(t, ix, background, 1)[0]; hit.End > 40 || hit.End-hit.Start < 5 || hit.overlaps(background) {
		t.Errorf("the best hit is %v, expected another window of the first background", hit)
	}
}

func TestSearchIsInvariantToGainAndRate(t *testing.T) {
	ix, directory := newIndex(t), writeArchive(t)
	updateIndex(t, ix, UpdateOptions{}, directory)
	sound := audio.Resample(testkit.Clicks(rate, 1, 8, 0), rate, 44100)
	for _, gain := range []float64{0.01, 1e4} {
		q := Query{Like: []Example{must(measureSound(ix, testkit.Gain(sound, gain), 44100))}}
		hit := must(ix.Search(t.Context(), q))[0]
		if expected := filepath.Join(directory, "clicks", "0.wav"); hit.File != expected || hit.Score < 0.9 {
			t.Errorf("gain %g: the best hit is %v, expected %s", gain, hit, expected)
		}
	}
	if _, err := measureSound(ix, testkit.Silence(rate, 8), rate); !errors.Is(err, ErrSilent) {
		t.Errorf("silence gives %v, expected ErrSilent", err)
	}
}

func TestSegmentsPartitionTheRange(t *testing.T) {
	const full, unbounded = segmentSamples + contextSamples, 1 << 30
	sound := make([]float32, full+segmentSamples+7)
	for i := range sound {
		sound[i] = float32(i)
	}
	for _, test := range []struct{ length, start, end int }{
		{1, 0, unbounded},
		{full, 0, unbounded},
		{full + 1, 0, full},
		{len(sound), 0, unbounded},
		{len(sound), 9, 20},
		{len(sound), 9, full + 20},
	} {
		next := test.start
		window := &sliding.Window{Source: must(audio.FromSamples(sound[:test.length], rate, audio.Options{}))}
		for s := range readSegments(window, test.start, int64(test.end)) {
			if int(s.offset)+s.start != next || !slices.Equal(s.samples, sound[s.offset:][:len(s.samples)]) {
				t.Fatalf("%+v: a segment starts at %d+%d, expected %d", test, s.offset, s.start, next)
			}
			next = int(s.offset) + s.end
		}
		if next != min(test.length, test.end) {
			t.Errorf("%+v: the last segment ends at %d", test, next)
		}
	}
}

// A hit's end may round to beyond the recording, whose header need not state its length.
func TestSaveClipStopsAtTheEndOfARecordingOfUnknownLength(t *testing.T) {
	const rate, seconds = 384000, 3
	var content bytes.Buffer
	w := must(audio.NewWAVWriter(&content, 0, rate, ""))
	if err := errors.Join(w.Write(testkit.Noise(rate, seconds, 1)), w.Close()); err != nil {
		t.Fatal(err)
	}
	path := testkit.WriteFile(t, filepath.Join(t.TempDir(), "a.wav"), content.Bytes())
	ix := must(Create(t.Context(), path+".index", Settings{}))
	defer ix.Close()
	for _, end := range []float64{0, seconds + 0.001} {
		info := must(audio.Probe(t.Context(), must(ix.SaveClip(t.Context(), Span{path, 0, end}, t.TempDir()))))
		if info.Frames != rate*seconds {
			t.Errorf("with End %g the clip has %d frames, expected %d", end, info.Frames, rate*seconds)
		}
	}
	if _, err := ix.SaveClip(t.Context(), Span{path, 2, 1}, t.TempDir()); err == nil {
		t.Error("a span that ends before its start was saved")
	}
}
