package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/earshot-audio/earshot"
	"github.com/earshot-audio/earshot/cmd/internal/review"
	"github.com/earshot-audio/earshot/index"
	"github.com/earshot-audio/earshot/internal/testkit"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func runEarshot(tb testing.TB, args ...string) string {
	tb.Helper()
	var stderr bytes.Buffer
	command := exec.CommandContext(tb.Context(), "earshot", args...)
	command.Stderr = &stderr
	output, err := command.Output()
	if err != nil {
		tb.Fatalf("earshot %q: %v\n%s", args, err, &stderr)
	}
	return string(output)
}

// writeScheduledSound writes one of many sounds that all have the same size and modification time.
func writeScheduledSound(tb testing.TB, path string, sound int) {
	chirps := append(testkit.Silence(16000, 1+float64(sound%5)/5), testkit.Chirps(16000, 1.5, 1150+float64(sound))...)
	noise := testkit.Gain(testkit.Noise(16000, 4, uint64(sound)), 0.03)
	testkit.WriteFile(tb, path, testkit.WAV(16000, testkit.Mix(noise, chirps)))
	must(0, os.Chtimes(path, time.Time{}, time.Unix(1.7e9, 0)))
}

// readTree returns the content of each file below directory but the journal, by relative path.
func readTree(directory string) map[string]string {
	contents := map[string]string{}
	must(0, fs.WalkDir(os.DirFS(directory), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && name != ".earshot-detect" {
			contents[name] = string(must(os.ReadFile(filepath.Join(directory, name))))
		}
		return err
	}))
	return contents
}

// An archiveModel is an archive, the results that are kept about it, and what they must be.
type archiveModel struct {
	t                         *testing.T
	random                    *rand.Rand
	root, lists, index, state string
	detector                  *earshot.Model
	soundByName               map[string]int
	isLabelled                map[int]bool // by sound
	replacedSounds            []int
	soundCount                int
}

func (m *archiveModel) drawFreeName() string {
	for {
		name := fmt.Sprintf("site%d/%d.wav", m.random.IntN(2), m.random.IntN(6))
		if _, exists := m.soundByName[name]; !exists {
			return name
		}
	}
}

func (m *archiveModel) putSound(name string, sound int) {
	m.soundByName[name] = sound
	writeScheduledSound(m.t, filepath.Join(m.root, name), sound)
}

func (m *archiveModel) renameRecording(name, newName string) {
	must(0, os.MkdirAll(filepath.Dir(filepath.Join(m.root, newName)), 0o777))
	must(0, os.Rename(filepath.Join(m.root, name), filepath.Join(m.root, newName)))
	m.soundByName[newName] = m.soundByName[name]
	delete(m.soundByName, name)
}

func (m *archiveModel) applyOperation(operation int) {
	names := slices.Sorted(maps.Keys(m.soundByName))
	m.random.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
	switch operation {
	case 0:
		m.renameRecording(names[0], m.drawFreeName())
	case 1: // swap
		m.renameRecording(names[0], "temporary.wav")
		m.renameRecording(names[1], names[0])
		m.renameRecording("temporary.wav", names[1])
	case 2: // move the archive
		newRoot := filepath.Join(m.t.TempDir(), "archive")
		must(0, os.Rename(m.root, newRoot))
		m.root = newRoot
	case 3: // replace
		m.replacedSounds = append(m.replacedSounds, m.soundByName[names[0]])
		m.soundCount++
		m.putSound(names[0], m.soundCount)
	case 4: // restore a replaced sound
		if len(m.replacedSounds) > 0 {
			m.putSound(m.drawFreeName(), m.replacedSounds[0])
			m.replacedSounds = m.replacedSounds[1:]
		}
	}
}

func (m *archiveModel) listCommands(lists, indexPath string) [][]string {
	return [][]string{
		{"detect", "-m", storedDetector, m.root, "-o", lists, "--overwrite"}, {"index", m.root, "-i", indexPath},
	}
}

// checkResults kills each command once, runs it again, and compares its results with a fresh run's.
func (m *archiveModel) checkResults() {
	freshLists, freshIndex := m.t.TempDir(), filepath.Join(m.t.TempDir(), "index")
	freshCommands := m.listCommands(freshLists, freshIndex)
	for i, args := range m.listCommands(m.lists, m.index) {
		start := time.Now()
		runEarshot(m.t, freshCommands[i]...)
		delay := time.Duration(m.random.Float64() * float64(time.Since(start)))
		p := startProcess(m.t, "earshot", args...)
		time.Sleep(delay)
		_ = p.terminate(os.Kill)
		runEarshot(m.t, args...)
	}
	if diff := cmp.Diff(readTree(freshLists), readTree(m.lists)); diff != "" {
		m.t.Fatalf("the lists differ from a fresh run's:\n%s", diff)
	}
	if diff := cmp.Diff(m.searchAll(freshIndex), m.searchAll(m.index)); diff != "" {
		m.t.Fatalf("the hits differ from a fresh index's:\n%s", diff)
	}
}

func (m *archiveModel) searchAll(indexPath string) map[index.Hit]int {
	counts := map[index.Hit]int{}
	output := runEarshot(m.t, "search", "-i", indexPath, "../../../features/testdata/made.wav", "--top=99",
		"--format=json")
	for line := range strings.Lines(output) {
		var hit index.Hit
		must(0, json.Unmarshal([]byte(line), &hit))
		counts[hit]++
	}
	if len(counts) < len(m.soundByName) {
		m.t.Fatalf("%d hits, expected one or more for each of %d recordings", len(counts), len(m.soundByName))
	}
	return counts
}

// checkLabels checks that each labelled sound has its label under its current name, and then labels the others.
func (m *archiveModel) checkLabels() {
	ctx := m.t.Context()
	models := review.Models{Classifier: m.detector, Detector: m.detector}
	w := must(review.Open(ctx, review.Options{Directory: m.root, StateDirectory: m.state, Models: models}))
	defer w.Close()
	var expected, actual []string
	for _, mark := range must(w.ListMarks(ctx, review.Filter{})).Items {
		actual = append(actual, mark.File+" "+mark.Label)
	}
	for _, r := range must(w.ListRecordings("", 99)).Items {
		sound := m.soundByName[r.File]
		if m.isLabelled[sound] {
			expected = append(expected, fmt.Sprint(r.File, " ", sound))
			continue
		}
		must(w.DrawMark(ctx, review.Span{RecordingID: r.ID, End: 1, Label: fmt.Sprint(sound)}))
		m.isLabelled[sound] = true
	}
	if diff := cmp.Diff(expected, actual); diff != "" {
		m.t.Fatalf("the labels differ:\n%s", diff)
	}
}

func TestResultsFollowTheAudioLong(t *testing.T) {
	testkit.Long(t)
	t.Parallel()
	const operationCount, roundCount = 5, 3
	m := archiveModel{
		t: t, random: rand.New(rand.NewPCG(1, 0)), detector: must(earshot.Load(storedDetector)),
		root: filepath.Join(t.TempDir(), "archive"), lists: t.TempDir(), state: t.TempDir(),
		index: filepath.Join(t.TempDir(), "index"), soundByName: map[string]int{}, isLabelled: map[int]bool{},
	}
	for m.soundCount < 4 {
		m.soundCount++
		m.putSound(m.drawFreeName(), m.soundCount)
	}
	for range roundCount {
		for _, operation := range m.random.Perm(operationCount) {
			m.checkResults()
			m.checkLabels()
			t.Log("operation", operation)
			m.applyOperation(operation)
		}
	}
}

func TestConcurrentRunsKeepTheListsOfBothCards(t *testing.T) {
	t.Parallel()
	const recordingCount = 6
	root, lists := t.TempDir(), t.TempDir()
	var processes []*process
	for card := range 2 {
		for i := range recordingCount {
			writeScheduledSound(t, filepath.Join(root, fmt.Sprint("card", card), fmt.Sprint(i, ".wav")), 10*card+i)
		}
	}
	for card := range 2 {
		processes = append(processes, startDetect(t, filepath.Join(root, fmt.Sprint("card", card)), lists))
	}
	for _, p := range processes {
		if err := p.Wait(); err != nil {
			t.Fatal(err, p.output())
		}
	}
	expectedDirectory := t.TempDir()
	runEarshot(t, "detect", "-m", storedDetector, root, "-o", expectedDirectory)
	sortContents := func(directory string) []string { return slices.Sorted(maps.Values(readTree(directory))) }
	if diff := cmp.Diff(sortContents(expectedDirectory), sortContents(lists)); diff != "" {
		t.Error(diff)
	}
	for card := range 2 {
		startDetect(t, filepath.Join(root, fmt.Sprint("card", card)), lists).waitForOutput(`\(6 done before\)`)
	}
}

// BenchmarkSecondRun reports the time of a run over an unchanged archive, as a percentage of the first's.
func BenchmarkSecondRun(b *testing.B) {
	const recordingCount = 10_000
	root := b.TempDir()
	for i := range recordingCount {
		writeScheduledSound(b, filepath.Join(root, fmt.Sprint(i/100), fmt.Sprint(i, ".wav")), i)
	}
	for _, command := range [][]string{{"detect", "-o"}, {"index", "-i"}} {
		b.Run(command[0], func(b *testing.B) {
			args := []string{command[0], root, command[1], filepath.Join(b.TempDir(), "results")}
			start := time.Now()
			runEarshot(b, args...)
			firstSeconds := time.Since(start).Seconds()
			for b.Loop() {
				runEarshot(b, args...)
			}
			b.ReportMetric(firstSeconds, "first-s")
			b.ReportMetric(100*b.Elapsed().Seconds()/float64(b.N)/firstSeconds, "%")
		})
	}
}
