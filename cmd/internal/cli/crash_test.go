package cli

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/earshot-audio/earshot/internal/testkit"
)

func TestKillingDetectLeavesOnlyCompleteLists(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	const recordingCount = 24
	input, uninterrupted, killed := t.TempDir(), t.TempDir(), t.TempDir()
	for i := range recordingCount {
		sound := slices.Repeat(append(testkit.Silence(16000, 2), testkit.Chirps(16000, 1, 1200)...), 1+i%3)
		testkit.WriteFile(t, filepath.Join(input, fmt.Sprint(i, ".wav")), testkit.WAV(16000, sound))
	}
	err := startDetect(t, input, uninterrupted).Wait()
	expected := readLists(uninterrupted)
	if err != nil || len(expected) != recordingCount {
		t.Fatalf("%d lists, expected %d; error: %v", len(expected), recordingCount, err)
	}

	random := rand.New(rand.NewPCG(1, 0))
	for listCount := 0; listCount < recordingCount; listCount = len(readLists(killed)) {
		p := startDetect(t, input, killed)
		p.waitUntil(fmt.Sprint("list ", listCount+1), func() bool { return len(readLists(killed)) != listCount })
		time.Sleep(time.Duration(random.IntN(4000)) * time.Microsecond)
		_ = p.terminate(os.Kill)
		for name, content := range readLists(killed) {
			if content != expected[name] {
				t.Fatalf("%s contains %q, expected %q", name, content, expected[name])
			}
		}
	}
	startDetect(t, input, killed).waitForOutput(fmt.Sprintf(`\(%d done before\)`, recordingCount))
	if !maps.Equal(readLists(killed), expected) {
		t.Error("resuming changed the lists")
	}
}

func startDetect(t *testing.T, input, outputDirectory string) *process {
	return startProcess(t, "earshot", "detect", "-m", storedDetector, input, "-o", outputDirectory)
}

// readLists returns the content of each file in directory that is not hidden, by name.
func readLists(directory string) map[string]string {
	contents := map[string]string{}
	paths, _ := filepath.Glob(filepath.Join(directory, "[^.]*"))
	for _, path := range paths {
		content, _ := os.ReadFile(path)
		contents[filepath.Base(path)] = string(content)
	}
	return contents
}

// The journal holds a hash of the re-encoded model, so this also pins that encoding.
func TestVersion1JournalResumes(t *testing.T) {
	directory := t.TempDir()
	output, recording := filepath.Join(directory, "out"), filepath.Join(directory, "night.wav")
	content, readErr := os.ReadFile("../../../features/testdata/made.wav")
	testkit.WriteFile(t, recording, content)
	modified := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	copyErr := os.CopyFS(output, os.DirFS("testdata/v1-results"))
	if err := errors.Join(readErr, copyErr, os.Chtimes(recording, modified, modified)); err != nil {
		t.Fatal(err)
	}
	startDetect(t, recording, output).waitForOutput(`\(1 done before\)`)
}

// A signal seldom arrives during the write, so the model is also polled throughout:
// any state that a reader can observe, a kill could have left.
func TestKillingTrainLeavesOldOrNewModelLong(t *testing.T) {
	testkit.Long(t)
	t.Parallel()
	input, cache, modelPath := t.TempDir(), filepath.Join(t.TempDir(), "cache"), filepath.Join(t.TempDir(), "model")
	for i := range 4 {
		sound := testkit.Chirps(8000, 0.5, float64(500+300*i))
		testkit.WriteFile(t, filepath.Join(input, fmt.Sprint(i%2), fmt.Sprint(i, ".wav")), testkit.WAV(8000, sound))
	}
	startTrain := func(seed int) *process {
		return startProcess(t, "earshot", "train", input, "-o", modelPath, "--seed", fmt.Sprint(seed),
			"--families", "ripple", "--cache", cache)
	}
	var modelBySeed [2][]byte
	var trainingTime time.Duration
	for seed := range modelBySeed {
		start := time.Now()
		p := startTrain(seed)
		if err := p.Wait(); err != nil {
			t.Fatal(err, p.output())
		}
		trainingTime = time.Since(start)
		modelBySeed[seed], _ = os.ReadFile(modelPath)
	}
	isComplete := func() bool {
		content, _ := os.ReadFile(modelPath)
		return len(content) > 0 && (slices.Equal(content, modelBySeed[0]) || slices.Equal(content, modelBySeed[1]))
	}
	random := rand.New(rand.NewPCG(1, 0))
	for round := range 20 {
		_ = os.RemoveAll(cache) // so that writing the cache can be interrupted too
		p := startTrain(round % 2)
		var hasExited atomic.Bool
		time.AfterFunc(time.Duration(1.3*random.Float64()*float64(trainingTime)), func() {
			_ = p.terminate([]os.Signal{os.Kill, os.Kill, os.Interrupt}[round%3])
			hasExited.Store(true)
		})
		for isLastPoll := false; !isLastPoll; time.Sleep(200 * time.Microsecond) {
			isLastPoll = hasExited.Load()
			if !isComplete() {
				t.Fatalf("round %d: the model is neither the old nor the new", round)
			}
		}
	}
	if err := startTrain(0).Wait(); err != nil || !isComplete() {
		t.Errorf("training after the kills: %v", err)
	}
}
