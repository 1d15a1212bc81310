//go:build accuracy

package server

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/earshot-audio/earshot"
	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/cmd/internal/review"
	"github.com/earshot-audio/earshot/dataset"
	"github.com/earshot-audio/earshot/events"
	"github.com/earshot-audio/earshot/internal/testkit"
)

// A reviewer decides marks through the API, from the true events.
type reviewer struct {
	testServer
	directory string
	truth     []events.Event // whose File is a base name
}

func newReviewer(tb testing.TB, o review.Options, truth []events.Event) reviewer {
	o.StateDirectory = tb.TempDir()
	workspace := must(review.Open(tb.Context(), o))
	tb.Cleanup(func() { _ = workspace.Close() })
	return reviewer{listenOnLoopback(tb, Options{Workspace: workspace}), o.Directory, truth}
}

// judgeMarks accepts a mark that overlaps a true event of its label, relabels one that overlaps another, and
// rejects the rest.
func (r reviewer) judgeMarks(maxCount int) (count int) {
	r.runJob("scan")
	marks := r.listMarks(fmt.Sprint("status=pending&order=uncertain&limit=", maxCount))
	for _, m := range marks {
		status, label := review.Rejected, ""
		for _, e := range r.truth {
			if e.File == m.File && e.Start < m.End && m.Start < e.End && label != m.Label {
				status, label = review.Accepted, e.Label
			}
		}
		r.decideMark(m, status, label)
	}
	return len(marks)
}

// retrainModel activates a new model, and returns how long its job took.
func (r reviewer) retrainModel() time.Duration {
	start := time.Now()
	if job := r.runJob("retrain"); job.Error != "" {
		r.t.Fatal(job.Error)
	}
	elapsed := time.Since(start)
	v := fetchJSON[review.Page[review.Version]](r.testServer, "GET", "/v1/models", nil).Items[0]
	if v.Comparison != nil {
		r.checkComparison(v.Comparison)
	}
	r.assertRequest("POST", fmt.Sprintf("/v1/models/%d/use", v.ID), nil, 200, "")
	return elapsed
}

// checkComparison scores both models' detections against the accepted marks, as the command score does.
func (r reviewer) checkComparison(c *review.Comparison) {
	var accepted []events.Event
	for _, m := range r.listMarks("status=accepted&limit=5000") {
		if slices.Contains(c.Files, m.File) {
			accepted = append(accepted, events.Event{File: m.File, Start: m.Start, End: m.End, Label: m.Label})
		}
	}
	for i, model := range []*earshot.Model{r.Workspace.Models().Detector, must(earshot.Load(c.NewModel))} {
		var detected []events.Event
		for _, name := range c.Files {
			detection := must(model.DetectFile(r.t.Context(), filepath.Join(r.directory, name),
				earshot.DetectOptions{}))
			detected = append(detected, withFile(detection.Events, name)...)
		}
		scores := scoreEvents(accepted, detected, c.Files)
		for _, class := range append(c.Classes, c.Total) {
			n, expected := []review.DetectionCounts{class.Old, class.New}[i], scores.Score
			if class.Label != "" {
				expected = scores.PerClass[class.Label]
			}
			estimateCount := n.Found + n.Misaligned + n.False + n.Unjudged
			calls := events.Counts{
				Reference: int64(class.AcceptedCount), Estimate: int64(estimateCount),
				Correct: int64(n.Found),
			}
			if calls != expected.Calls || n.False+n.Unjudged != expected.FalseAlarms {
				r.t.Errorf("model %d has %+v for %q, expected %+v", i, n, class.Label, expected)
			}
		}
	}
}

// scoreEvents also counts the detections in those of the files that have no reference event.
func scoreEvents(reference, estimate []events.Event, files []string) events.Scores {
	list := events.NewList(reference)
	list.Recordings = nil
	for _, name := range files {
		list.Recordings = append(list.Recordings, events.Recording{File: name})
	}
	return must(events.CompareLists(list, events.NewList(estimate), events.DefaultSettings()))
}

func withFile(list []events.Event, path string) []events.Event {
	for i := range list {
		list[i].File = filepath.Base(path)
	}
	return list
}

func (r reviewer) detectEvents(paths ...string) (detected []events.Event) {
	for _, path := range paths {
		response := fetchJSON[struct{ Events []events.Event }](r.testServer, "POST", "/v1/detect",
			must(os.ReadFile(path)))
		detected = append(detected, withFile(response.Events, path)...)
	}
	return detected
}

// countFound counts the true events that a detection of their label overlaps.
func countFound(truth, detected []events.Event, path string) int {
	truth = slices.DeleteFunc(slices.Clone(truth), func(e events.Event) bool { return e.File != filepath.Base(path) })
	return len(truth) - scoreEvents(detected, truth, []string{filepath.Base(path)}).FalseAlarms
}

// sampleClasses returns five clips, from different recordings, of each of four random classes.
func sampleClasses(d *dataset.Dataset, seed uint64) *dataset.Dataset {
	const classCount, clipCount = 4, 5
	random := rand.New(rand.NewPCG(seed, 0))
	classes := slices.DeleteFunc(d.Classes(), dataset.IsBackground)
	var indices []int
	for _, class := range random.Perm(len(classes))[:classCount] {
		isUsed := map[string]bool{}
		for _, i := range random.Perm(len(d.Items)) {
			if item := d.Items[i]; item.Label == classes[class] && len(isUsed) < clipCount && !isUsed[item.Group] {
				isUsed[item.Group] = true
				indices = append(indices, i)
			}
		}
	}
	return d.Subset(indices)
}

// reviewSoundscape sums, before and after one retraining, the false alarms and the true events found in an
// unseen quarter.
func reviewSoundscape(tb testing.TB, trialCount int) (falseAlarms, found [2]int) {
	const quarterSeconds, sampleRate = 300, 16000
	getPath := func(name string) string { return testkit.Data(tb, "soundscape", name) }
	samples, _, err := audio.Load(tb.Context(), getPath("recording.flac"), audio.Options{Rate: sampleRate})
	must(0, err)
	for trial := range trialCount {
		d := sampleClasses(must(dataset.Open(tb.Context(), getPath("train.csv"))), uint64(trial))
		directory := tb.TempDir()
		unseenPath := filepath.Join(tb.TempDir(), fmt.Sprint(trial%4, ".wav"))
		var truth []events.Event
		for quarter := range 4 {
			path, start := filepath.Join(directory, fmt.Sprint(quarter, ".wav")), quarter*quarterSeconds
			if quarter == trial%4 {
				path = unseenPath
			}
			testkit.WriteFile(tb, path, testkit.WAV(sampleRate, samples[start*sampleRate:][:quarterSeconds*sampleRate]))
			for _, e := range must(events.ReadFile(getPath("recording.txt"))) {
				e.File, e.Start, e.End = filepath.Base(path), max(0, e.Start-float64(start)), e.End-float64(start)
				if e.Start < min(e.End, quarterSeconds) && slices.Contains(d.Classes(), e.Label) {
					truth = append(truth, e)
				}
			}
		}
		model := must(earshot.TrainDetector(tb.Context(), d, earshot.Options{}))
		r := newReviewer(tb, review.Options{
			Directory: directory,
			Models:    review.Models{Classifier: model, Detector: model}, Dataset: d,
		}, truth)
		before, decisionCount, elapsed := r.detectEvents(unseenPath), r.judgeMarks(maxPageSize), r.retrainModel()
		for i, detected := range [][]events.Event{before, r.detectEvents(unseenPath)} {
			falseAlarms[i] += scoreEvents(truth, detected, []string{"0.wav", "1.wav", "2.wav", "3.wav"}).FalseAlarms
			found[i] += countFound(truth, detected, unseenPath)
		}
		tb.Logf("%v: %d decisions, retrained in %.1f s; in all, false alarms %v and found %v",
			d.Classes(), decisionCount, elapsed.Seconds(), falseAlarms, found)
	}
	return falseAlarms, found
}

func TestAccuracyFloorReview(t *testing.T) {
	falseAlarms, found := reviewSoundscape(t, 4)
	testkit.CheckFloor(t, "false alarms removed", 1-float64(falseAlarms[1])/float64(falseAlarms[0]), 0.55)
	testkit.CheckFloor(t, "true events kept", float64(found[1])/float64(found[0]), 0.88)
}

func BenchmarkReviewSoundscape(b *testing.B) { reviewSoundscape(b, 12) }

// BenchmarkReviewCalls gives each class of bird five labels, and then up to 100 decisions about the training
// recordings.
func BenchmarkReviewCalls(b *testing.B) {
	b.Run("five labels", func(b *testing.B) { reviewCalls(b, false) })
	b.Run("five labels and unlabelled", func(b *testing.B) { reviewCalls(b, true) })
}

func reviewCalls(b *testing.B, hasUnlabelled bool) {
	getPath := func(name string) string { return testkit.Data(b, "calls", "birds", name) }
	var totals [2]events.Counts
	for _, manifest := range must(filepath.Glob(filepath.Join(getPath("five"), "*.csv"))) {
		d := must(dataset.OpenEvents(b.Context(), manifest))
		readTruth := func(directory string) (truth []events.Event, paths, names []string) {
			paths = must(filepath.Glob(filepath.Join(directory, "*.mp3")))
			for _, path := range paths {
				names = append(names, filepath.Base(path))
				truth = append(truth, withFile(must(events.ReadFile(strings.TrimSuffix(path, "mp3")+"txt")), path)...)
			}
			return slices.DeleteFunc(truth,
				func(e events.Event) bool { return !slices.Contains(d.Classes(), e.Label) }), paths, names
		}
		trainingTruth, trainingPaths, _ := readTruth(getPath("train"))
		testTruth, testPaths, testNames := readTruth(getPath("test"))
		var o earshot.Options
		if hasUnlabelled {
			o.Unlabelled = trainingPaths
		}
		model := must(earshot.TrainDetector(b.Context(), d, o))
		r := newReviewer(b, review.Options{
			Directory: getPath("train"),
			Models:    review.Models{Classifier: model, Detector: model}, Dataset: d,
		}, trainingTruth)
		before, decisionCount, elapsed := r.detectEvents(testPaths...), r.judgeMarks(100), r.retrainModel()
		var counts [2]events.Counts
		for i, detected := range [][]events.Event{before, r.detectEvents(testPaths...)} {
			counts[i] = scoreEvents(testTruth, detected, testNames).Calls
			totals[i] = totals[i].Add(counts[i])
		}
		fmt.Printf("%v: %d decisions, retrained in %.0f s, call F1 from %.3f to %.3f %v\n",
			d.Classes(), decisionCount, elapsed.Seconds(), counts[0].F1(), counts[1].F1(), counts)
	}
	b.ReportMetric(totals[0].F1(), "F1-before")
	b.ReportMetric(totals[1].F1(), "F1-after")
}
