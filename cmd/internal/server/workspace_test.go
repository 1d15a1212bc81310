package server

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/earshot-audio/earshot"
	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/cmd/internal/review"
	"github.com/earshot-audio/earshot/dataset"
	"github.com/earshot-audio/earshot/internal/testkit"
)

func TestDecisionsAndUndo(t *testing.T) {
	d := writeMislabelledDataset(t)
	testkit.WriteFile(t, filepath.Join(getDirectory(d), "empty.wav"), nil)
	s := startReviewServer(t, d, Options{})
	if job := s.runJob("scan"); len(job.Warnings) != 1 || !strings.HasPrefix(job.Warnings[0], "empty.wav: ") {
		t.Errorf("the scan job is %+v, expected a warning about empty.wav", job)
	}
	marks := s.listMarks("order=uncertain")
	compareScores := func(a, b review.Mark) int { return cmp.Compare(a.Score, b.Score) }
	if len(marks) != len(d.Items) || !slices.IsSortedFunc(marks, compareScores) {
		t.Fatalf("marks are %+v, expected one per item, sorted by score", marks)
	}
	s.decideMark(marks[0], review.Accepted, "")
	relabelled := s.decideMark(marks[1], review.Accepted, " wren ")
	rejected := s.decideMark(marks[1], review.Rejected, "")
	if relabelled.Label != "wren" || rejected.Label != marks[1].ProposedLabel {
		t.Errorf("relabelled as %+v, then rejected as %+v", relabelled, rejected)
	}
	drawn := s.drawMark(review.Span{RecordingID: marks[2].RecordingID, Start: 1.5, End: 9, Label: "owl"})
	listed := s.listMarks(fmt.Sprintf("recording=%d&start=1.6&origin=drawn", drawn.RecordingID))
	if drawn.End != 2 || !slices.Equal(listed, []review.Mark{drawn}) {
		t.Errorf("drew %+v, and listed %+v", drawn, listed)
	}
	s.assertRequest("GET", "/v1/status", nil, 200, `"unscanned":1,"pending":10,"accepted":2,"rejected":1`)

	drawn.Status = review.Pending
	for _, expected := range []review.Mark{drawn, relabelled, marks[1], marks[0]} {
		if actual := fetchJSON[review.Mark](s, "POST", "/v1/undo", nil); actual != expected {
			t.Errorf("undo returned %+v, expected %+v", actual, expected)
		}
	}
	s.assertRequest("POST", "/v1/undo", nil, 404, "nothing to undo")
	if actual := s.listMarks("order=uncertain"); !slices.Equal(actual, marks) {
		t.Errorf("after undoing all decisions, marks are %+v", actual)
	}

	s.assertRequest("PUT", "/v1/marks/999", review.Decision{Status: review.Accepted}, 404, "no mark 999")
	s.assertRequest("PUT", "/v1/marks/1", review.Decision{Status: "maybe"}, 400, "status is")
	s.assertRequest("PUT", "/v1/marks/1", []byte("{"), 400, "JSON")
	pastEnd := review.Span{RecordingID: drawn.RecordingID, Start: 5, End: 6, Label: "owl"}
	s.assertRequest("POST", "/v1/marks", pastEnd, 400, "within the recording")
}

func TestUndoRestoresADecisionThatWasClearedBeforeAScan(t *testing.T) {
	testkit.Slow(t)
	s := startReviewServer(t, writeMislabelledDataset(t), Options{})
	s.runJob("scan")
	marks := s.listMarks("")
	s.decideMark(marks[0], review.Accepted, "")
	rejected := s.decideMark(marks[1], review.Rejected, "")
	s.decideMark(marks[1], review.Pending, "")
	s.runJob("retrain")
	s.assertRequest("POST", "/v1/models/1/use", nil, 200, "")
	s.runJob("scan")
	if actual := fetchJSON[review.Mark](s, "POST", "/v1/undo", nil); actual != rejected {
		t.Errorf("undo returned %+v, expected %+v", actual, rejected)
	}
}

func TestDecidedSoundIsNotProposedAgainWithWiderBounds(t *testing.T) {
	s := startReviewServer(t, writeMislabelledDataset(t), Options{})
	hum := fetchJSON[review.Page[review.Recording]](s, "GET", "/v1/recordings?name=hum-0", nil).Items[0]
	s.drawMark(review.Span{RecordingID: hum.ID, Start: 1, End: 1.2, Label: "hum"})
	s.runJob("scan")
	s.assertMarkCount(fmt.Sprint("recording=", hum.ID), 1)
}

func TestBatchOfDecisionsIsAtomic(t *testing.T) {
	s := startReviewServer(t, writeMislabelledDataset(t), Options{})
	s.runJob("scan")
	decisions := []review.Decision{
		{ID: 1, Status: review.Accepted},
		{ID: 2, Status: review.Accepted, Expected: review.Rejected},
	}
	s.assertRequest("PUT", "/v1/marks", decisions, 409, "mark 2 is pending")
	s.assertMarkCount("status=pending&id=1&id=2", 2)
}

func TestUnjudgedDetectionsCanBeReviewedLong(t *testing.T) {
	testkit.Long(t)
	s := startReviewServer(t, writeMislabelledDataset(t), Options{})
	for _, r := range fetchJSON[review.Page[review.Recording]](s, "GET", "/v1/recordings?name=rattle-", nil).Items {
		scene := slices.Concat(testkit.Clicks(rate, 2, 9, uint64(r.ID)), testkit.Silence(rate, 3),
			testkit.Tone(rate, 2, 300))
		scene = testkit.Mix(scene, testkit.Gain(testkit.Noise(rate, 7, uint64(r.ID)), 0.05))
		testkit.WriteFile(t, filepath.Join(must(s.Workspace.Summary(t.Context())).Directory,
			fmt.Sprint("scene", r.ID, ".wav")), testkit.WAV(rate, scene))
	}
	s.assertRequest("GET", "/v1/labels.csv", nil, 200, "") // which looks for new recordings
	for _, r := range fetchJSON[review.Page[review.Recording]](s, "GET", "/v1/recordings?name=scene", nil).Items {
		s.drawMark(review.Span{RecordingID: r.ID, End: 2, Label: "rattle"})
	}
	s.runJob("retrain")
	total := fetchJSON[review.Page[review.Version]](s, "GET", "/v1/models", nil).Items[0].Comparison.Total
	s.assertRequest("POST", "/v1/models/1/unjudged", nil, 200, `"label":"hum"`)
	s.assertMarkCount("status=pending&origin=comparison", total.New.Unjudged)
}

func TestSimilarProposesEachHitOnce(t *testing.T) {
	d := writeMislabelledDataset(t)
	s := startReviewServer(t, d, Options{Index: buildIndex(t, getDirectory(d))})
	wren := fetchJSON[review.Page[review.Recording]](s, "GET", "/v1/recordings?name=WREN-0", nil).Items[0]
	drawn := s.drawMark(review.Span{RecordingID: wren.ID, End: 2, Label: "wren"})
	similarPath := fmt.Sprintf("/v1/marks/%d/similar", drawn.ID)
	hits := fetchJSON[review.Page[review.Mark]](s, "POST", similarPath, nil).Items
	for _, hit := range hits[:variantCount-1] {
		isOtherWren := strings.Contains(hit.File, "wren") && hit.File != wren.File
		if !isOtherWren || hit.Label != "wren" || hit.Status != review.Pending {
			t.Errorf("a top hit is %+v, expected a pending mark on another wren", hit)
		}
	}
	s.assertRequest("POST", similarPath, nil, 200, `"items":[]`)
}

func TestRetrainingLearnsRelabelledMarksLong(t *testing.T) {
	testkit.Long(t)
	d := writeMislabelledDataset(t)
	s := startReviewServer(t, d, Options{})
	s.runJob("scan")
	for _, m := range s.listMarks("") {
		if strings.Contains(m.File, "wren") {
			s.decideMark(m, review.Accepted, "wren")
		}
	}
	if job := s.runJob("retrain"); job.Error != "" || len(job.Warnings) > 0 {
		t.Fatalf("the retraining job is %+v, expected no error or warning", job)
	}
	v := fetchJSON[review.Page[review.Version]](s, "GET", "/v1/models", nil).Items[0]
	// One wren is held out, which the old model takes for a hum.
	expected := review.ClassComparison{
		AcceptedCount: 1, Old: review.DetectionCounts{False: 1},
		New: review.DetectionCounts{Found: 1},
	}
	if c := v.Comparison; c.Total != expected || c.RecordingCount != 1 || !c.IsInconclusive {
		t.Errorf("the comparison is %+v", c)
	}
	unseenWren := synthesizeWAV("wren", variantCount+1)
	assertWrenLabel := func(s testServer, expected string) {
		t.Helper()
		s.assertRequest("POST", "/v1/classify", unseenWren, 200, `"top":[{"label":"`+expected)
	}
	assertWrenLabel(s, "hum")
	s.assertRequest("POST", fmt.Sprintf("/v1/models/%d/use", v.ID), nil, 200, `"unscanned":12`)
	assertWrenLabel(s, "wren")
	assertWrenLabel(startReviewServer(t, d, Options{}), "wren") // as after a restart

	s.runJob("scan")
	all, accepted := s.listMarks(""), s.listMarks("status=accepted&label=wren")
	if len(all) != len(d.Items) || len(accepted) != variantCount {
		t.Errorf("after a second scan, marks are %+v", all)
	}
	for _, m := range accepted { // as if the name had been mistyped
		s.decideMark(m, review.Accepted, "robin")
	}
	s.runJob("retrain")
	s.assertRequest("GET", "/v1/models", nil, 200, `"classes":["hum","rattle","robin"]`)
	for _, m := range accepted {
		s.decideMark(m, review.Accepted, "wren")
	}
	s.assertRequest("POST", "/v1/models/0/use", nil, 200, "")
	assertWrenLabel(s, "hum")
	s.assertRequest("POST", "/v1/models/7/use", nil, 404, "no model 7")

	exported := s.assertRequest("GET", "/v1/labels.csv?dataset=true", nil, 200, "")
	corrected := openManifest(t, exported)
	classes := must(earshot.Train(t.Context(), corrected, earshot.Options{})).Classes()
	if len(corrected.Items) != len(d.Items) || !slices.Equal(classes, v.Classes) {
		t.Errorf("training gives the classes %v from\n%s", classes, exported)
	}
	for _, item := range d.Items {
		kind, variant, _ := strings.Cut(filepath.Base(item.Path), "-")
		if !bytes.Equal(must(os.ReadFile(item.Path)), synthesizeWAV(kind, int(variant[0]-'0'))) {
			t.Errorf("%s was modified", item.Path)
		}
	}
	must(earshot.Load(v.File))
}

func TestRejectionsAreNegativeExamples(t *testing.T) {
	testkit.Slow(t)
	s := startReviewServer(t, writeMislabelledDataset(t), Options{})
	s.runJob("scan")
	for _, m := range s.listMarks("") {
		if strings.Contains(m.File, "wren") {
			s.decideMark(m, review.Rejected, "")
		} else if strings.Contains(m.File, "rattle-0") { // only its bounds are wrong
			s.decideMark(m, review.Rejected, "")
			s.drawMark(review.Span{RecordingID: m.RecordingID, Start: 0.1, End: 2, Label: m.Label})
		}
	}
	s.assertRequest("POST", "/v1/classify", synthesizeWAV("wren", 1), 200, `"label":"hum","rejected":false`)
	s.runJob("retrain")
	s.assertRequest("GET", "/v1/models", nil, 200, `"classes":["hum","rattle"],"accepted":1,"rejected":5`)
	s.assertRequest("POST", "/v1/models/1/use", nil, 200, "")
	for kind, expected := range map[string]string{"wren": "unknown", "hum": "hum", "rattle": "rattle"} {
		s.assertRequest("POST", "/v1/classify", synthesizeWAV(kind, 1), 200, `"label":"`+expected+`","rejected"`)
	}
}

func TestJobsAreExclusiveAndCancellable(t *testing.T) {
	s := startReviewServer(t, writeLongRecording(t), Options{})
	s.assertRequest("POST", "/v1/scan", nil, 200, `"running":true`)
	s.assertRequest("POST", "/v1/retrain", nil, 409, "already running")
	body := s.assertRequest("DELETE", "/v1/job", nil, 200, `"running":false`)
	if bytes.Contains(body, []byte("error")) {
		t.Errorf("after cancellation, status is %s, expected no error", body)
	}
}

func TestLongRecordingsAreReadInSegments(t *testing.T) {
	s := startReviewServer(t, writeLongRecording(t), Options{})
	p := fetchJSON[spectrogram](s, "GET", "/v1/recordings/1/spectrogram?start=35990&end=36010", nil)
	if p.Start != 35990 || p.End != 36000 || p.RecordingSeconds != 36000 {
		t.Errorf("from %g to %g of %g s", p.Start, p.End, p.RecordingSeconds)
	}
	if body := s.assertRequest("GET", "/v1/recordings/1/sound", nil, 200, "RIFF"); len(body) > 20<<20 {
		t.Errorf("the segment has %d bytes, expected at most 20 MiB", len(body))
	}
}

// writeLongRecording writes ten hours of silence to a sparse file.
func writeLongRecording(t *testing.T) *dataset.Dataset {
	const sampleCount = 10 * 3600 * rate
	path := testkit.WriteFile(t, filepath.Join(t.TempDir(), "hum", "long.wav"), nil)
	file := must(os.Create(path))
	defer file.Close()
	must(audio.NewWAVWriter(file, sampleCount, rate, ""))
	must(0, file.Truncate(must(file.Stat()).Size()+4*sampleCount))
	return &dataset.Dataset{Items: []dataset.Item{{Path: path, Label: "hum"}}}
}

// TestMain runs a server instead of the tests if EARSHOT_TEST_DIRECTORY is set, so that a test can kill it.
func TestMain(m *testing.M) {
	directory := os.Getenv("EARSHOT_TEST_DIRECTORY")
	if directory == "" {
		os.Exit(m.Run())
	}
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin) // until the test ends
		cancel()
	}()
	model := must(earshot.Load(filepath.Join(directory, "model")))
	models := review.Models{Classifier: model, Detector: model}
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	workspace := must(review.Open(ctx, review.Options{Directory: directory, Models: models}))
	fmt.Println(listener.Addr())
	must(0, New(Options{Workspace: workspace}).Serve(ctx, listener))
}

func TestAcknowledgedMarksSurviveKill(t *testing.T) {
	const roundCount, clientCount, marksPerRound = 3, 4, 15
	d := writeMislabelledDataset(t)
	must(0, getModels(t).Classifier.Save(filepath.Join(getDirectory(d), "model")))
	acknowledged := make(chan review.Mark, 1<<16)
	for round := range roundCount {
		server := exec.Command(os.Args[0])
		server.Env = append(os.Environ(), "EARSHOT_TEST_DIRECTORY="+getDirectory(d))
		server.Stderr = os.Stderr
		must(server.StdinPipe())
		output := must(server.StdoutPipe())
		must(0, server.Start())
		var address string
		must(fmt.Fscan(output, &address))

		s := testServer{t: t, url: "http://" + address}
		var clients sync.WaitGroup
		for client := range clientCount {
			clients.Go(func() { drawMarksUntilError(s, fmt.Sprint(round, client), acknowledged) })
		}
		waitUntil(t, func() bool { return len(acknowledged) >= (round+1)*marksPerRound })
		must(0, server.Process.Kill())
		clients.Wait()
		_ = server.Wait()
	}
	close(acknowledged)
	stored := startReviewServer(t, d, Options{}).listMarks("limit=5000")
	for m := range acknowledged {
		if !slices.Contains(stored, m) {
			t.Errorf("acknowledged mark %+v was lost", m)
		}
	}
}

func drawMarksUntilError(s testServer, labelPrefix string, acknowledged chan<- review.Mark) {
	for i := 0; ; i++ {
		span := review.Span{RecordingID: 1, End: 1, Label: fmt.Sprint(labelPrefix, " ", i)}
		response, err := http.DefaultClient.Do(s.newRequest("POST", "/v1/marks", span))
		if err != nil {
			return
		}
		var m review.Mark
		err = json.NewDecoder(response.Body).Decode(&m)
		_ = response.Body.Close()
		if err != nil {
			return
		}
		acknowledged <- m
	}
}
