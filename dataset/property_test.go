package dataset_test

import (
	"bytes"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/earshot-audio/earshot/dataset"
	"github.com/earshot-audio/earshot/events"
	"github.com/earshot-audio/earshot/internal/testkit"
)

func drawEvents(random *rand.Rand, files []string) (list []events.Event) {
	labels := []string{"owl", "=1+1", `"quoted"`, "a,b;c", "7", "start", "'", "鳥", "-", "NA", "x.wav", `5" pipe`}
	file := 0
	for range 1 + random.IntN(6) {
		file = min(file+random.IntN(2), len(files)-1)
		start := float64(random.IntN(1e6)) / 64 // which six decimals hold
		list = append(list, events.Event{
			File: files[file], Start: start, End: start + float64(random.IntN(4))/64,
			Label:       labels[random.IntN(len(labels))],
			Probability: float64(1+random.IntN(64)) / 64,
			Low:         float64(random.IntN(100)), High: float64(100 + random.IntN(1e5)),
		})
	}
	return list
}

func encodeEvents(t *testing.T, format events.Format, list []events.Event) []byte {
	var text bytes.Buffer
	w := events.NewWriter(&text, format)
	for i, e := range list {
		if i == 0 || e.File != list[i-1].File {
			w.BeginRecording(20000)
		}
		if err := w.Write(e); err != nil {
			t.Fatal(err)
		}
	}
	return text.Bytes()
}

func TestListsReadBackEqual(t *testing.T) {
	random := rand.New(rand.NewPCG(17, 0))
	for format, lostFields := range map[events.Format][]string{
		events.CSV: nil, events.JSON: nil, events.Raven: nil,
		events.DCASE: {"Probability", "Low", "High"}, events.Audacity: {"Probability", "File"},
	} {
		files := []string{"caf\xe9.wav", "=a, b.flac", `/"x"/夜.WAV`}
		if format == events.Audacity {
			files = files[:1]
		}
		for range 200 {
			expected := drawEvents(random, files)
			text := encodeEvents(t, format, expected)
			actual, err := events.Read(bytes.NewReader(text))
			if diff := cmp.Diff(expected, actual, cmpopts.IgnoreFields(events.Event{}, lostFields...)); diff != "" {
				t.Fatalf("%s: error %v, in %q:\n%s", format, err, text, diff)
			}
		}
	}
}

func TestManifestAndEventListMeanTheSame(t *testing.T) {
	random, files := rand.New(rand.NewPCG(17, 1)), []string{"a.wav", "=b, c.wav"}
	for trial := range 60 {
		directory, format := t.TempDir(), []events.Format{events.CSV, events.Raven, events.DCASE}[trial%3]
		for i, file := range files {
			sound := testkit.Noise(8000, 0.01, uint64(i))
			testkit.WriteFile(t, filepath.Join(directory, file), testkit.WAV(8000, sound))
		}
		text := encodeEvents(t, format, drawEvents(random, files))
		path := testkit.WriteFile(t, filepath.Join(directory, "a"+format.Suffix()), text)
		manifest, manifestErr := dataset.Open(t.Context(), path)
		labelled, err := dataset.OpenEvents(t.Context(), directory)
		if manifestErr != nil || err != nil {
			t.Fatalf("errors are %v and %v, in %q", manifestErr, err, text)
		}
		items := slices.DeleteFunc(labelled.Items, func(item dataset.Item) bool { return item.End == 0 })
		byStart := cmpopts.SortSlices(func(a, b dataset.Item) bool { return a.Start < b.Start })
		if diff := cmp.Diff(manifest.Items, items, byStart); diff != "" {
			t.Fatalf("in %q:\n%s", text, diff)
		}
	}
}
