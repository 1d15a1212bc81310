package cluster

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/testsuite"

	"github.com/earshot-audio/earshot/cmd/internal/storage"
	"github.com/earshot-audio/earshot/internal/progress"
	"github.com/earshot-audio/earshot/internal/testkit"
	"github.com/earshot-audio/earshot/warning"
)

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newExecution(t *testing.T, fileSizes map[string]int) *execution {
	e := &execution{Version: jobVersion, Source: t.TempDir(), Output: t.TempDir(), MaxBatchFiles: 2, MaxBatchBytes: 10}
	for name, size := range fileSizes {
		testkit.WriteFile(t, filepath.Join(e.Source, name), make([]byte, size))
	}
	if err := e.openStores(t.Context()); err == nil || !strings.Contains(err.Error(), "every worker must have") {
		t.Fatalf("error without %s is %v, expected it to be reported missing", jobKey, err)
	}
	requireNoError(t, writeJSON(t.Context(), e.output, jobKey, e.Job))
	requireNoError(t, e.openStores(t.Context()))
	return e
}

func TestListingResumesFromAnyCheckpoint(t *testing.T) {
	// A walk visits a/ before "a b/", although a space sorts before a slash.
	e := newExecution(t, map[string]int{
		"a/1.wav": 1, "a/2.wav": 1, "a/3.wav": 1, "a b/big.wav": 50, "a b/é %d.wav": 6, "c.wav": 6,
	})
	expected := [][]string{{"a/1.wav", "a/2.wav"}, {"a/3.wav"}, {"a b/big.wav"}, {"a b/é %d.wav"}, {"c.wav"}}
	total := Counts{Batches: 5, Files: 6, Bytes: 65}
	hasName := func(r storage.Recording, name string) bool { return r.Name == e.source.Path(name) }
	for _, start := range []Counts{{}, {Batches: 1, Files: 2, Bytes: 2}, {Batches: 2, Files: 3, Bytes: 3}, total} {
		e.checkpoint.Store(&start)
		if listed, err := e.writeBatches(t.Context()); err != nil || listed != total {
			t.Fatalf("from %+v, counts are %+v, %v, expected %+v", start, listed, err, total)
		}
		for i, names := range expected {
			if batch, err := readBatch(t.Context(), e.output, i); !slices.EqualFunc(batch, names, hasName) {
				t.Errorf("from %+v, batch %d is %v, %v, expected %q", start, i, batch, err, names)
			}
		}
	}
}

func TestMissingFileIsUnreadableUnlessSourceIsEmpty(t *testing.T) {
	e := newExecution(t, map[string]int{"existing.wav": 1})
	batch := []storage.Recording{{Name: e.source.Path("deleted.wav")}}
	process := func(string, string) ([]int, []warning.Warning, error) { return nil, nil, fs.ErrNotExist }
	if p, _, err := processBatch(t.Context(), e, batch, process); err != nil || p.Unreadable != 1 {
		t.Errorf("part is %+v, %v, expected 1 unreadable file", p, err)
	}
	requireNoError(t, os.Remove(e.source.Path("existing.wav")))
	if _, _, err := processBatch(t.Context(), e, batch, process); err == nil {
		t.Error("expected an error for an empty mount point")
	}
}

func TestVersion1OutputIsReadable(t *testing.T) {
	e := newExecution(t, nil)
	requireNoError(t, os.RemoveAll(e.Output))
	requireNoError(t, os.CopyFS(e.Output, os.DirFS("testdata/v1")))
	requireNoError(t, readJSON(t.Context(), e.output, jobKey, &e.Job))
	expected := []storage.Recording{{Name: "/card/a.wav", Bytes: 44100}, {Name: "/card/latin-1 \xe9.wav", Bytes: 7}}
	if batch, err := readBatch(t.Context(), e.output, 0); err != nil || !slices.Equal(batch, expected) {
		t.Errorf("batch is %#v, %v, expected %#v", batch, err, expected)
	}
	directory := t.TempDir()
	done, keys, err := e.joinParts(t.Context(), directory, 1)
	if slices.Contains(keys, countsKey) {
		t.Errorf("keys are %q, expected no counts from parts that hold none", keys)
	}
	if expected := (Counts{Batches: 1, Files: 2, Bytes: 44107, Unreadable: 1}); err != nil || done != expected {
		t.Fatalf("counts are %+v, %v, expected %+v", done, err, expected)
	}
	const expectedEvents = `{"file":"/card/a.wav","start":0,"end":1,"label":"owl"}` + "\n"
	if events, _ := os.ReadFile(filepath.Join(directory, "events.jsonl")); string(events) != expectedEvents {
		t.Errorf("events are %q, expected %q", events, expectedEvents)
	}

	stored, _ := os.ReadFile(e.output.Path(partKey(0)))
	requireNoError(t, storage.Write(t.Context(), e.output, partKey(0), stored[:len(stored)-1]))
	if _, _, err := e.joinParts(t.Context(), directory, 1); err == nil || !strings.Contains(err.Error(), "is corrupt") {
		t.Errorf("error for a truncated part is %v, expected it to be reported corrupt", err)
	}
}

// The SDK's test environment skips the retry intervals.
func TestFailingBatchStopsJobAfterOtherBatches(t *testing.T) {
	for failureCount, expectJoin := range map[int32]bool{maxAttempts - 1: true, maxAttempts: false} {
		var suite testsuite.WorkflowTestSuite
		var attempts [3]atomic.Int32 // by batch
		isJoined := false
		suite.SetLogger(slog.New(slog.DiscardHandler))
		env := suite.NewTestWorkflowEnvironment()
		for name, stub := range map[string]any{
			"List": func(context.Context, Job) (Counts, error) { return Counts{Batches: len(attempts)}, nil },
			"Batch": func(_ context.Context, _ Job, batchIndex int) (Counts, error) {
				if attempt := attempts[batchIndex].Add(1); attempt <= failureCount && batchIndex == 0 {
					return Counts{}, errors.New("the disk is full")
				}
				return Counts{Batches: 1}, nil
			},
			"Join": func(context.Context, Job, Counts) error {
				isJoined = true
				return nil
			},
		} {
			env.RegisterActivityWithOptions(stub, activity.RegisterOptions{Name: name})
		}
		env.ExecuteWorkflow(runJob, Job{HeartbeatTimeout: time.Minute}, Progress{})
		err := env.GetWorkflowError()
		actual := [3]int32{attempts[0].Load(), attempts[1].Load(), attempts[2].Load()}
		if actual != [3]int32{maxAttempts, 1, 1} || isJoined != expectJoin || (err == nil) != expectJoin {
			t.Fatalf("%d failures: attempts %v, isJoined %v, error %v", failureCount, actual, isJoined, err)
		}
		if err != nil && !strings.HasSuffix(describeFailure(err), "the last with: the disk is full") {
			t.Errorf("failure is %q, expected the batch's error", describeFailure(err))
		}
	}
}

func TestWatchdogEndsOnlyWorkWithoutProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for pause, isHung := range map[time.Duration]bool{90 * time.Second: false, 3 * time.Minute: true} {
			heartbeatCount := 0
			_, err := runWithWatchdog(t.Context(), time.Minute, func() { heartbeatCount++ },
				func(ctx context.Context) (Counts, error) {
					for range 5 {
						time.Sleep(pause)
						progress.Report(ctx)
					}
					return Counts{}, nil
				})
			if (err != nil) != isHung || heartbeatCount < 20 {
				t.Errorf("pauses of %v give %v after %d heartbeats", pause, err, heartbeatCount)
			}
		}
		time.Sleep(time.Hour) // for the abandoned work to end
	})
}

func TestIOErrorIsRetriedUntilTheLastAttempt(t *testing.T) {
	e := newExecution(t, map[string]int{"a.wav": 1})
	batch := []storage.Recording{{Name: e.source.Path("a.wav")}}
	process := func(string, string) ([]int, []warning.Warning, error) { return nil, nil, syscall.EIO }
	for e.attempt = 1; e.attempt <= maxAttempts; e.attempt++ {
		if p, _, err := processBatch(t.Context(), e, batch, process); (err == nil) != (e.attempt == maxAttempts) {
			t.Errorf("attempt %d gives %+v, %v", e.attempt, p, err)
		}
	}
}
