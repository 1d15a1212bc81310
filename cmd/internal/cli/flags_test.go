package cli

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/cobra"

	"github.com/earshot-audio/earshot/internal/testkit"
)

func TestSecondsFlag(t *testing.T) {
	var actual float64
	cmd := &cobra.Command{}
	addSecondsFlag(cmd, &actual, "window", "")
	for text, expected := range map[string]float64{"5": 5, "2.5": 2.5, "5s": 5, "500ms": 0.5, "1h30m": 5400} {
		if err := cmd.Flags().Set("window", text); err != nil || actual != expected {
			t.Errorf("%q gives %v, %v; expected %v", text, actual, err, expected)
		}
	}
	for _, text := range []string{"", "-1", "-1s", "NaN", "inf", "5 furlongs"} {
		if cmd.Flags().Set("window", text) == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func TestShardsPartitionFiles(t *testing.T) {
	const fileCount, shardCount = 2000, 4
	var s shard
	cmd := &cobra.Command{}
	addShardFlag(cmd, &s)
	shardCountByFile := make([]int, fileCount)
	for index := range shardCount {
		if err := cmd.Flags().Set("shard", fmt.Sprintf("%d/%d", index, shardCount)); err != nil {
			t.Fatal(err)
		}
		size := 0
		for i := range fileCount {
			if path := fmt.Sprintf("card/%04d.wav", i); s.contains(path) && s.contains("./"+path) {
				shardCountByFile[i]++
				size++
			}
		}
		if size < 400 || size > 600 {
			t.Errorf("shard %d has %d of %d files", index, size, fileCount)
		}
	}
	if i := slices.IndexFunc(shardCountByFile, func(count int) bool { return count != 1 }); i >= 0 {
		t.Fatalf("file %d is in %d shards, expected 1", i, shardCountByFile[i])
	}
	for _, text := range []string{"4/4", "0/0", "-1/4", "1", "a/b"} {
		if cmd.Flags().Set("shard", text) == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func TestUnionOfShardsEqualsUnshardedRun(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	const rate, shardCount, filesPerClass = 16000, 3, 6
	directory := t.TempDir()
	call := testkit.Chirps(rate, 1, 1200)
	testkit.WriteFile(t, filepath.Join(directory, "call.wav"), testkit.WAV(rate, call))
	for i := range uint64(filesPerClass) {
		noise := testkit.Gain(testkit.Noise(rate, 2, i), 0.1)
		for class, sound := range map[string][]float32{"chirps": call, "clicks": testkit.Clicks(rate, 2, 12, i)} {
			path := filepath.Join(directory, "card", class, fmt.Sprint(i, ".wav"))
			testkit.WriteFile(t, path, testkit.WAV(rate, testkit.Mix(noise, sound)))
		}
	}
	runSorted(t, directory, "train card -o model")

	for _, command := range []string{"classify -m model", "detect -m model", "features", "match -r call.wav"} {
		t.Run(strings.Fields(command)[0], func(t *testing.T) {
			expected := runSorted(t, directory, command+" card")
			var union []string
			for i := range shardCount {
				results := runSorted(t, directory, fmt.Sprintf("%s card --shard %d/%d", command, i, shardCount))
				if len(results) == len(expected) {
					t.Errorf("shard %d has all %d results", i, len(expected))
				}
				union = append(union, results...)
			}
			if diff := cmp.Diff(expected, slices.Sorted(slices.Values(union))); diff != "" {
				t.Errorf("-unsharded +shards:\n%s", diff)
			}
		})
	}
	t.Run("index", func(t *testing.T) {
		expectedChanges := runSorted(t, directory, "index card -i unsharded")
		mergeCommand := "index -i merged"
		for i := range shardCount {
			changes := runSorted(t, directory, fmt.Sprintf("index card -i part%d --shard %[1]d/%d", i, shardCount))
			if slices.Equal(changes, expectedChanges) {
				t.Errorf("shard %d has all the recordings", i)
			}
			mergeCommand += fmt.Sprint(" --merge part", i)
		}
		if changes := runSorted(t, directory, mergeCommand); !slices.Equal(changes, expectedChanges) {
			t.Errorf("merging gives %s, expected %s", changes, expectedChanges)
		}
		expected := runSorted(t, directory, "search -i unsharded --top 100 call.wav")
		actual := runSorted(t, directory, "search -i merged --top 100 call.wav")
		if len(expected) < filesPerClass || !slices.Equal(expected, actual) {
			t.Errorf("%d hits; -unsharded +merged:\n%s", len(expected), cmp.Diff(expected, actual))
		}
	})
}

// runSorted runs an earshot command in directory, and returns its lines of JSON, sorted.
func runSorted(t *testing.T, directory, command string) []string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.Command("earshot", append(strings.Fields(command), "--format", "json")...)
	cmd.Dir, cmd.Stderr = directory, &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", command, err, &stderr)
	}
	return slices.Sorted(strings.Lines(string(out)))
}
