//go:build cluster

package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/minio/minio-go/v7"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/history/v1"

	"github.com/earshot-audio/earshot/cmd/internal/cluster"
	"github.com/earshot-audio/earshot/cmd/internal/storage"
	"github.com/earshot-audio/earshot/internal/testkit"
)

const (
	rate           = 16000
	intactCount    = 40
	recordingCount = intactCount + 2 // with the two below
	corruptFile    = "site 1/corrupt.wav"
	truncatedFile  = "site 1/truncated & é.wav"
	bucketURL      = "s3://" + bucket
)

// A fixture is an archive, in a directory and in S3, and a model trained on its sounds.
type fixture struct {
	servers
	directory, prefix, model string
}

func TestCluster(t *testing.T) {
	f := fixture{startServers(t), t.TempDir(), bucketURL + "/card", trainModel(t)}
	for name, content := range generateArchive() {
		testkit.WriteFile(t, filepath.Join(f.directory, name), content)
		f.uploadObject(t, "card/"+name, content)
	}
	f.uploadObject(t, "cardboard/other.wav", nil) // starts with "card", but is outside card/

	// These mostly wait for Temporal's timers, so they run concurrently regardless of -parallel.
	var subtests sync.WaitGroup
	for name, test := range map[string]func(*testing.T){
		"detect on disk": f.newTaskTest(f.directory, t.TempDir(), "detect", "-m", f.model, "--time-zone",
			"Asia/Kolkata"),
		"detect in S3":    f.newTaskTest(f.prefix, bucketURL+"/events", "detect", "-m", f.model, "--only", "chirps"),
		"classify in S3":  f.newTaskTest(f.prefix, t.TempDir(), "classify", "-m", f.model, "--top", "2"),
		"index on disk":   f.newIndexTest(f.directory, t.TempDir()),
		"index in S3":     f.newIndexTest(f.prefix, bucketURL+"/index"),
		"stop and resume": f.testStopAndResume,
		"invalid input":   f.testInvalidInput,
	} {
		subtests.Go(func() { t.Run(name, test) })
	}
	subtests.Wait()
	t.Run("pagination and continue-as-new", f.testManyBatches)
}

func trainModel(t *testing.T) string {
	dataset, model := t.TempDir(), filepath.Join(t.TempDir(), "model.earshot")
	for i := range uint64(4) {
		for class, sound := range map[string][]float32{
			"chirps":     testkit.Chirps(rate, 2, 1100+50*float64(i)),
			"clicks":     testkit.Clicks(rate, 2, 10+float64(i), i),
			"background": generateNoise(4, i),
		} {
			testkit.WriteFile(t, filepath.Join(dataset, class, fmt.Sprint(i, ".wav")), testkit.WAV(rate, sound))
		}
	}
	runProgram(t, 0, "earshot", "train", "--events", "--no-everyday", dataset, "-o", model)
	return model
}

func generateNoise(seconds float64, seed uint64) []float32 {
	return testkit.Gain(testkit.Noise(rate, seconds, seed), 0.03)
}

// generateArchive returns file contents by name. The names hold timestamps, as a recorder's do.
func generateArchive() map[string][]byte {
	generateRecording := func(i int) []byte {
		calls := slices.Concat(testkit.Silence(rate, 2+float64(i)/10), testkit.Chirps(rate, 2, 1200),
			testkit.Silence(rate, 3), testkit.Clicks(rate, 2, 12, 1))
		return testkit.WAV(rate, testkit.Mix(generateNoise(20, uint64(i)), calls))
	}
	files := map[string][]byte{
		corruptFile: []byte("RIFF\x00\x00\x00\x00WAVEnothing"), truncatedFile: generateRecording(intactCount)[:300_000],
		"notes.txt": []byte("Text."), ".trash/old.wav": generateRecording(0), "site 0/._fork.wav": []byte("Text."),
	}
	for i := range intactCount {
		files[fmt.Sprintf("site %d/20260501_05%02d00.wav", i%3, i)] = generateRecording(i)
	}
	return files
}

func (f fixture) uploadObject(t testing.TB, key string, content []byte) {
	reader := bytes.NewReader(content)
	_, err := f.s3.PutObject(t.Context(), bucket, key, reader, reader.Size(), minio.PutObjectOptions{})
	requireNoError(t, err)
}

// runForStatus runs a command that prints a job's status. Each test has its own queue.
func runForStatus(t testing.TB, exitCode int, args ...string) (status cluster.Status) {
	t.Helper()
	out, _ := runProgram(t, exitCode, "earshot-cluster", append(args, "--queue", t.Name(), "--format", "json")...)
	requireNoError(t, json.Unmarshal([]byte(out), &status))
	return status
}

func startWorker(t testing.TB, flags ...string) *process {
	args := append([]string{"worker", "--queue", t.Name(), "--threads", "1"}, flags...)
	p := startProcess(t, "earshot-cluster", args...)
	p.waitForOutput(t, "waiting for work")
	return p
}

func readFile(t testing.TB, location string) string {
	t.Helper()
	directory, key, _ := strings.CutLast(filepath.ToSlash(location), "/")
	store, err := storage.Open(directory)
	requireNoError(t, err)
	content, err := storage.Read(t.Context(), store, key)
	requireNoError(t, err)
	return string(content)
}

// fetchHistory returns the events of a workflow's latest run.
func (f fixture) fetchHistory(t *testing.T, id string) (all []*history.HistoryEvent) {
	events := f.temporal.GetWorkflowHistory(t.Context(), id, "", false, enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT)
	for events.HasNext() {
		event, err := events.Next()
		requireNoError(t, err)
		all = append(all, event)
	}
	return all
}

// runJobWithWorkerCrash runs a job on two workers, and kills one while it is processing batches.
func (f fixture) runJobWithWorkerCrash(t *testing.T, source, output string, task ...string) cluster.Status {
	killed := startWorker(t, "--slots", "4")
	submit := startProcess(t, "earshot-cluster", slices.Concat([]string{"submit"}, task,
		[]string{source, "-o", output, "--queue", t.Name(), "--batch-files", "2", "--patience", "5s"})...)
	killed.waitForOutput(t, "is done")
	survivor := startProcess(t, "earshot-cluster", "worker", "--queue", t.Name(), "--threads", "1")
	requireNoError(t, killed.Process.Kill())
	submit.waitForOutput(t, "workflow")

	status := runForStatus(t, 1, "status", output, "--wait") // exit status 1, for corruptFile
	expected := cluster.Counts{Batches: recordingCount / 2, Files: recordingCount, Unreadable: 1, Warnings: 1}
	expected.Bytes = status.Listed.Bytes
	if status.State != cluster.Done || status.Done != expected {
		t.Fatalf("the status is %+v, expected %+v done", status, expected)
	}
	survivor.waitForOutput(t, "is done")
	if !slices.ContainsFunc(f.fetchHistory(t, status.WorkflowID), func(e *history.HistoryEvent) bool {
		return e.GetActivityTaskStartedEventAttributes().GetLastFailure().GetTimeoutFailureInfo() != nil
	}) {
		t.Error("no activity timed out, expected at least one from the killed worker")
	}
	problems := strings.Split(readFile(t, status.ProblemsPath), "\n")
	prefix := `{"file":"` + source + "/"
	if len(problems) != 3 || !strings.HasPrefix(problems[0], prefix+corruptFile+`","error":"malformed audio`) ||
		!strings.HasPrefix(problems[1], prefix+truncatedFile+`","warning":"the recording is truncated`) {
		t.Errorf("problems are %q, expected one error and one warning", problems)
	}
	return status
}

func (f fixture) assertMatchesLocal(t *testing.T, local, actual, source string) {
	t.Helper()
	if strings.Count(local, "\n") < intactCount {
		t.Fatalf("local output has fewer than %d lines:\n%s", intactCount, local)
	}
	if diff := cmp.Diff(strings.ReplaceAll(local, `"file":"`+f.directory, `"file":"`+source), actual); diff != "" {
		t.Errorf("-local +cluster:\n%s", diff)
	}
}

func (f fixture) newTaskTest(source, output string, task ...string) func(*testing.T) {
	return func(t *testing.T) {
		status := f.runJobWithWorkerCrash(t, source, output, task...)
		args := slices.Concat(task, []string{f.directory, "--format", "json"})
		countsPath := filepath.Join(t.TempDir(), "counts.csv")
		if task[0] == "detect" {
			args = append(args, "--counts", countsPath)
		}
		local, _ := runProgram(t, 1, "earshot", args...)
		f.assertMatchesLocal(t, local, readFile(t, status.ResultsPath), source)
		if task[0] != "detect" {
			return
		}
		localCounts := strings.ReplaceAll(readFile(t, countsPath), f.directory, source)
		if diff := cmp.Diff(localCounts, readFile(t, output+"/counts.csv")); diff != "" {
			t.Errorf("-local +cluster counts:\n%s", diff)
		}
	}
}

func (f fixture) newIndexTest(source, output string) func(*testing.T) {
	return func(t *testing.T) {
		status := f.runJobWithWorkerCrash(t, source, output, "index")
		local, actual, query := t.TempDir()+"/local", t.TempDir()+"/actual", t.TempDir()+"/query.wav"
		testkit.WriteFile(t, query, testkit.WAV(rate, testkit.Chirps(rate, 2, 1200)))
		testkit.WriteFile(t, actual, []byte(readFile(t, status.ResultsPath)))
		added, _ := runProgram(t, 1, "earshot", "index", f.directory, "-i", local, "--format", "json")
		merged, _ := runProgram(t, 0, "earshot", "index", "--merge", actual, "-i", actual+"2", "--format", "json")
		if merged != added {
			t.Errorf("index totals are %s, expected %s", merged, added)
		}
		localHits, _ := runProgram(t, 0, "earshot", "search", "-i", local, "--top", "200", query, "--format", "json")
		actualHits, _ := runProgram(t, 0, "earshot", "search", "-i", actual, "--top", "200", query, "--format", "json")
		f.assertMatchesLocal(t, localHits, actualHits, source)
	}
}

func (f fixture) testStopAndResume(t *testing.T) {
	output := t.TempDir()
	submit := []string{"submit", "detect", "-m", f.model, f.directory, "-o", output, "--batch-files", "1"}
	status := runForStatus(t, 0, submit...)
	if status.State != cluster.Listing || !status.NoWorkers {
		t.Errorf("status is %+v, expected listing with no workers", status)
	}
	runForStatus(t, 0, submit...) // submitting is idempotent
	assertFails(t, "another source, model or options", append(submit, "--only", "clicks")...)

	first := startWorker(t)
	first.waitForOutput(t, "is done")
	requireNoError(t, first.Process.Signal(os.Interrupt))
	requireNoError(t, first.Wait())
	requireNoError(t, f.temporal.TerminateWorkflow(t.Context(), status.WorkflowID, "", "testing"))
	if status := runForStatus(t, 1, "status", output); status.State != cluster.Stopped {
		t.Errorf("status after termination is %+v, expected stopped", status)
	}
	parts, err := fs.Glob(os.DirFS(output), "work/parts/0*")
	requireNoError(t, err)

	second := startWorker(t)
	status = runForStatus(t, 1, append(submit, "--wait")...)
	resumedCount := strings.Count(second.output(), "is done")
	repeatedCount := strings.Count(first.output(), " 1 unreadable")
	if len(parts) == 0 || resumedCount == 0 || len(parts)+resumedCount-repeatedCount != recordingCount {
		t.Errorf("%d batches ran before the stop and %d after, expected %d", len(parts), resumedCount, recordingCount)
	}
	local, _ := runProgram(t, 1, "earshot", "detect", "-m", f.model, f.directory, "--format", "json")
	f.assertMatchesLocal(t, local, readFile(t, status.ResultsPath), f.directory)
	assertFails(t, "holds a finished job", append(submit, "--only", "clicks")...)
	runForStatus(t, 1, append(submit, "--wait")...)
	if count := strings.Count(second.output(), "is done") - resumedCount; count != 1 {
		t.Errorf("submitting again ran %d batches, expected the one with an unreadable recording", count)
	}
}

func assertFails(t *testing.T, message string, args ...string) {
	t.Helper()
	_, stderr := runProgram(t, 1, "earshot-cluster", append(args, "--queue", t.Name())...)
	if !strings.Contains(stderr, message) {
		t.Errorf("stderr of %q is %q, expected %q", args, stderr, message)
	}
}

func (f fixture) testInvalidInput(t *testing.T) {
	empty := t.TempDir()
	assertFails(t, "contains no recordings", "submit", "index", empty, "-o", empty)
	assertFails(t, "contains no recordings", "submit", "index", f.prefix+"/nowhere", "-o", empty)
	assertFails(t, "no such file", "submit", "index", filepath.Join(empty, "nowhere"), "-o", empty)
	assertFails(t, "bucket does not exist", "submit", "index", "s3://nowhere", "-o", empty)
	assertFails(t, "is not empty", "submit", "index", f.directory, "-o", f.directory)
	assertFails(t, "is not empty", "submit", "index", f.directory, "-o", f.prefix)
	assertFails(t, "no job has this output", "status", empty)
	_, stderr := runProgram(t, 1, "env", "AWS_SECRET_ACCESS_KEY=mistyped", "earshot-cluster", "status", f.prefix)
	if !strings.Contains(stderr, "signature") {
		t.Errorf("stderr with a wrong key is %q, expected a signature error", stderr)
	}

	output := filepath.Join(empty, "deleted")
	runForStatus(t, 0, "submit", "index", f.directory, "-o", output)
	requireNoError(t, os.RemoveAll(output))
	assertFails(t, "an earlier job is still running", "submit", "index", f.prefix, "-o", output)
}

// testManyBatches exceeds both a page of an S3 listing and a run of the workflow.
func (f fixture) testManyBatches(t *testing.T) {
	const fileCount = 1010
	source, silence := bucketURL+"/many", testkit.WAV(rate, testkit.Silence(rate, 0.1))
	var uploaded, classified, remaining []string
	for i := range fileCount {
		f.uploadObject(t, fmt.Sprintf("many/%04d.wav", i), silence)
		uploaded = append(uploaded, fmt.Sprintf("%s/%04d.wav", source, i))
	}
	startWorker(t, "--slots", "16")
	status := runForStatus(t, 0, "submit", "classify", "-m", f.model, source, "-o", t.TempDir(),
		"--batch-files", "1", "--wait")
	for line := range strings.Lines(readFile(t, status.ResultsPath)) {
		var record struct{ File string }
		requireNoError(t, json.Unmarshal([]byte(line), &record))
		classified = append(classified, record.File)
	}
	if diff := cmp.Diff(uploaded, classified); diff != "" {
		t.Errorf("-uploaded +classified:\n%s", diff)
	}
	started := f.fetchHistory(t, status.WorkflowID)[0].GetWorkflowExecutionStartedEventAttributes()
	if started.GetContinuedExecutionRunId() == "" {
		t.Error("the workflow did not continue as new")
	}

	store, err := storage.Open(source)
	requireNoError(t, err)
	for r, err := range store.ListRecordings(t.Context(), uploaded[fileCount-2]) {
		requireNoError(t, err)
		remaining = append(remaining, r.Name)
	}
	if expected := uploaded[fileCount-1:]; !slices.Equal(remaining, expected) {
		t.Errorf("resumed listing is %q, expected %q", remaining, expected)
	}
}

// BenchmarkOverhead runs each task on four hours of 20-minute recordings: with
// earshot, and then with two workers that share this machine with both servers.
// Each recording is a batch, so that this short job divides evenly.
// Run it with -benchtime 1x. Wall time includes the servers, and CPU time excludes them.
func BenchmarkOverhead(b *testing.B) {
	const copies, hours = 12, 4
	recording, err := os.ReadFile(testkit.Data(b, "soundscape", "recording.flac"))
	requireNoError(b, err)
	f := fixture{servers: startServers(b), directory: b.TempDir(), prefix: bucketURL + "/card"}
	for i := range copies {
		name := fmt.Sprintf("%02d.flac", i)
		testkit.WriteFile(b, filepath.Join(f.directory, name), recording)
		f.uploadObject(b, "card/"+name, recording)
	}
	for _, task := range []string{"detect", "classify", "index"} {
		b.Run(task, func(b *testing.B) {
			args := []string{task, f.directory, "--format", "json"}
			if task == "index" {
				args = append(args, "-i", filepath.Join(b.TempDir(), "local"))
			}
			startTime := time.Now()
			localCPU := measureCPUTime(b, startProcess(b, "earshot", args...))
			localWall := time.Since(startTime)

			cases := map[string][2]string{"disk": {f.directory, b.TempDir()}, "S3": {f.prefix, bucketURL + "/" + task}}
			for name, paths := range cases {
				b.Run(name, func(b *testing.B) {
					wall, cpu := measureCluster(b, task, paths[0], paths[1])
					b.ReportMetric(0, "ns/op")
					b.ReportMetric(localWall.Seconds(), "local-s")
					b.ReportMetric(localCPU.Seconds()/hours, "local-cpu-s/hour")
					b.ReportMetric(100*(wall.Seconds()/localWall.Seconds()-1), "wall-overhead-%")
					b.ReportMetric(100*(cpu.Seconds()/localCPU.Seconds()-1), "cpu-overhead-%")
				})
			}
		})
	}
}

func measureCluster(b *testing.B, task, source, output string) (wall, cpu time.Duration) {
	threads := fmt.Sprint(max(1, runtime.NumCPU()/2))
	workers := []*process{startWorker(b, "--threads", threads), startWorker(b, "--threads", threads)}
	startTime := time.Now()
	submit := startProcess(b, "earshot-cluster", "submit", task, source, "-o", output,
		"--queue", b.Name(), "--batch-files", "1", "--wait")
	cpu = measureCPUTime(b, submit)
	wall = time.Since(startTime)
	for _, worker := range workers {
		requireNoError(b, worker.Process.Signal(os.Interrupt))
		cpu += measureCPUTime(b, worker)
		if !strings.Contains(worker.output(), "is done") {
			b.Error("a worker processed no batch")
		}
	}
	return wall, cpu
}

// measureCPUTime waits for p to succeed, and returns its user and system time.
func measureCPUTime(b *testing.B, p *process) time.Duration {
	requireNoError(b, p.Wait())
	return p.ProcessState.UserTime() + p.ProcessState.SystemTime()
}
