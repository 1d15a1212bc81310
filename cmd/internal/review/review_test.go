package review

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/earshot-audio/earshot"
	"github.com/earshot-audio/earshot/dataset"
	"github.com/earshot-audio/earshot/events"
	"github.com/earshot-audio/earshot/internal/parallel"
	"github.com/earshot-audio/earshot/internal/testkit"
)

func loadDetector(t *testing.T) *earshot.Model {
	detector, err := earshot.Load("../../../testdata/v1-detector.earshot")
	if err != nil {
		t.Fatal(err)
	}
	return detector
}

// openStoreCopy opens a copy of the version 1 store, after executing statement on it, beside its one recording.
func openStoreCopy(t *testing.T, statement string) (*Workspace, error) {
	o := Options{Directory: t.TempDir(), StateDirectory: filepath.Join(t.TempDir(), "a ?#%b")}
	path := testkit.WriteFile(t, filepath.Join(o.StateDirectory, storeFileName),
		must(os.ReadFile("testdata/version1.sqlite")))
	db := must(storeFormat.Open(t.Context(), path))
	var size, modified int64
	var stamp string
	must(0, db.QueryRow("SELECT stamp FROM recordings").Scan(&stamp))
	must(fmt.Sscan(stamp, &size, &modified))
	recording := testkit.WriteFile(t, filepath.Join(o.Directory, "night", "a.wav"), make([]byte, size))
	must(0, os.Chtimes(recording, time.Time{}, time.Unix(modified, 0)))
	must(db.Exec(statement))
	must(0, db.Close())
	return openWorkspace(t, o)
}

func openWorkspace(t *testing.T, o Options) (*Workspace, error) {
	model := loadDetector(t)
	o.Models = Models{model, model}
	w, err := Open(t.Context(), o)
	if err == nil {
		t.Cleanup(func() { _ = w.Close() })
	}
	return w, err
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestVersion1StoreIsReadable(t *testing.T) {
	w, err := openStoreCopy(t, "SELECT 1")
	if err != nil {
		t.Fatal(err)
	}
	expected := []Mark{
		{1, "night/a.wav", Span{1, 0.5, 2, "wren", 0, 0}, originDetection, "hum", 0.75, Accepted},
		{2, "night/a.wav", Span{1, 3, 4, "owl", 0, 0}, originSearch, "owl", 0.5, Rejected},
	}
	marks, err := w.ListMarks(t.Context(), Filter{})
	if diff := cmp.Diff(expected, marks.Items); diff != "" || err != nil {
		t.Errorf("ListMarks: %v %s", err, diff)
	}
	trainingMarks, err := w.getTrainingMarks(t.Context(), 1)
	if diff := cmp.Diff(expected, trainingMarks); diff != "" || err != nil {
		t.Errorf("getTrainingMarks: %v %s", err, diff)
	}
	versions, err := w.ListVersions()
	if err != nil || string(versions.Items[0].Comparison.All) != `{"items":4,"old":2,"new":3}` {
		t.Errorf("ListVersions = %+v, %v", versions, err)
	}
	if m, err := w.UndoAction(t.Context()); err != nil || m.ID != 2 || m.Status != Pending {
		t.Errorf("UndoAction = %+v, %v; expected mark 2, pending", m, err)
	}
}

func TestIncompatibleStoresAreRejected(t *testing.T) {
	for statement, expected := range map[string]string{
		"PRAGMA user_version = 3": "newer earshot", "PRAGMA application_id = 7": "not an earshot label store",
	} {
		if _, err := openStoreCopy(t, statement); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("after %s: error is %v, expected %q", statement, err, expected)
		}
	}
}

func TestSystemDirectoriesAreNotListed(t *testing.T) {
	directory, model := t.TempDir(), loadDetector(t)
	for _, name := range []string{"site/a.wav", "$RECYCLE.BIN/deleted.wav"} {
		testkit.WriteFile(t, filepath.Join(directory, name), nil)
	}
	w, err := Open(t.Context(), Options{Directory: directory, Models: Models{model, model}})
	if err != nil {
		t.Fatal(err)
	}
	defer w.Close()
	if page, err := w.ListRecordings("", 10); err != nil || page.Total != 1 {
		t.Errorf("ListRecordings = %+v, %v; expected 1 recording", page, err)
	}
}

func TestCountDetectionsPartitionsThem(t *testing.T) {
	newMark := func(start float64, label string, status Status) Mark {
		return Mark{RecordingID: 7, Start: start, End: start + 1, Label: label, Status: status}
	}
	marks := []Mark{newMark(0, "dog", Accepted), newMark(10, "dog", Rejected), newMark(20, "cat", Accepted)}
	detections := []events.Event{
		{Start: 0, End: 1, Label: "dog"},
		{Start: 0.95, End: 5, Label: "dog"},
		{Start: 10, End: 11, Label: "cat"}, // a rejected sound under another label
		{Start: 20, End: 21, Label: "dog"},
		{Start: 30, End: 31, Label: "cat"},
	}
	expected := map[string]DetectionCounts{"dog": {Found: 1, Misaligned: 1, False: 1}, "cat": {False: 1, Unjudged: 1}}
	counts, unjudged, err := countDetections(detections, marks)
	if diff := cmp.Diff(expected, counts); diff != "" || err != nil {
		t.Errorf("countDetections: %v %s", err, diff)
	}
	if len(unjudged) != 1 || unjudged[0].Span != newMark(30, "cat", Pending).Span {
		t.Errorf("the unjudged detections are %+v, expected the last", unjudged)
	}
}

func TestPanicInAJobIsItsError(t *testing.T) {
	var jobs jobRunner
	must(0, jobs.start("retrain", func(ctx context.Context) error {
		return parallel.Ordered(ctx, parallel.Range(4), func(int) int { panic("out of range") },
			func(int) error { return nil })
	}))
	for jobs.snapshot().Running {
		time.Sleep(time.Millisecond)
	}
	if job := jobs.snapshot(); !strings.Contains(job.Error, "out of range") {
		t.Errorf("the job is %+v, expected the panic as its error", job)
	}
}

func TestHeldOutPathsKeepGroupsTogether(t *testing.T) {
	clipPath := func(i int) string { return fmt.Sprint("/clip", i) }
	var set trainingSet
	for i := range 16 { // two clips per group, of which one has a mark
		if i%2 == 1 {
			set.accepted = append(set.accepted, dataset.Item{Path: clipPath(i), Label: "hum", Start: 1, End: 2})
		}
		set.original = append(set.original, dataset.Item{Path: clipPath(i), Label: "hum", Group: fmt.Sprint(i / 2)})
	}
	heldOut, err := selectHeldOutPaths(t.Context(), set)
	if err != nil || len(heldOut) != 4 {
		t.Fatalf("selectHeldOutPaths = %v, %v; expected 4 paths", heldOut, err)
	}
	for i := range 16 {
		if heldOut[clipPath(i)] != heldOut[clipPath(i^1)] {
			t.Errorf("group %d is split by %v", i/2, heldOut)
		}
	}
	if _, err := selectHeldOutPaths(t.Context(), trainingSet{accepted: set.accepted[:1]}); err == nil {
		t.Error("the only recording was held out, expected an error")
	}
}

// drawFirstMark labels the first recording of a workspace.
func drawFirstMark(t *testing.T, w *Workspace, label string) Mark {
	id := must(w.ListRecordings("", 1)).Items[0].ID
	return must(w.DrawMark(t.Context(), Span{RecordingID: id, End: 1, Label: label}))
}

func exportLabels(t *testing.T, w *Workspace) string {
	var manifest strings.Builder
	must(0, w.ExportLabels(t.Context(), &manifest, true))
	return manifest.String()
}

func writeNoise(t *testing.T, seed uint64, path ...string) string {
	return testkit.WriteFile(t, filepath.Join(path...), testkit.WAV(8000, testkit.Noise(8000, 1, seed)))
}

func TestDirectoriesThatShareAStateShareNoLabels(t *testing.T) {
	state := t.TempDir()
	var workspaces []*Workspace
	for i := range uint64(2) {
		o := Options{Directory: filepath.Dir(writeNoise(t, i, t.TempDir(), "a.wav")), StateDirectory: state}
		workspaces = append(workspaces, must(openWorkspace(t, o)))
		drawFirstMark(t, workspaces[i], fmt.Sprint("label", i))
	}
	for i, w := range workspaces {
		manifest := exportLabels(t, w)
		if strings.Count(manifest, ".wav") != strings.Count(manifest, fmt.Sprint("label", i)) {
			t.Errorf("directory %d exports %s", i, manifest)
		}
		if m := must(w.UndoAction(t.Context())); m.Label != fmt.Sprint("label", i) {
			t.Errorf("directory %d undid %+v", i, m)
		}
	}
}

func TestLabelsLeaveReplacedAudioAndReturnWithIt(t *testing.T) {
	path := writeNoise(t, 1, t.TempDir(), "a.wav")
	w := must(openWorkspace(t, Options{Directory: filepath.Dir(path)}))
	m := drawFirstMark(t, w, "wren")
	writeNoise(t, 2, path)
	if _, _, err := w.OpenRecording(t.Context(), m.RecordingID); !errors.Is(err, ErrNotFound) {
		t.Errorf("the error is %v, expected ErrNotFound", err)
	}
	if manifest := exportLabels(t, w); strings.Contains(manifest, "wren") {
		t.Errorf("other audio has the label: %s", manifest)
	}
	writeNoise(t, 1, filepath.Dir(path), "b.wav")
	if manifest := exportLabels(t, w); !strings.Contains(manifest, "b.wav,wren") {
		t.Errorf("the audio lacks its label: %s", manifest)
	}
}

func TestCorrectionAppliesToADatasetBehindALink(t *testing.T) {
	directory, link := t.TempDir(), filepath.Join(t.TempDir(), "link")
	writeNoise(t, 1, directory, "hum", "a.wav")
	must(0, os.Symlink(directory, link))
	w := must(openWorkspace(t, Options{Directory: directory, Dataset: must(dataset.Open(t.Context(), link))}))
	must(w.DecideMark(t.Context(), drawFirstMark(t, w, "hum").ID, Decision{Status: Rejected}))
	if manifest := exportLabels(t, w); strings.Contains(manifest, "a.wav,hum") {
		t.Errorf("the rejected item is exported as an example: %s", manifest)
	}
}
