package cli

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/earshot-audio/earshot/internal/testkit"
)

func TestRowsAreEqualAloneAndInAnyBatch(t *testing.T) {
	random, directory := rand.New(rand.NewPCG(1, 1)), t.TempDir()
	var paths []string
	for i, rate := range []int{8000, 8000, 8000, 16000, 44100, 96000} {
		sound := slices.Concat(testkit.Silence(rate, random.Float64()),
			testkit.Noise(rate, 0.05+float64(i*i)/4*random.Float64(), uint64(i)))
		paths = append(paths, testkit.WriteFile(t, filepath.Join(directory, fmt.Sprint(i, ".wav")),
			testkit.WAV(rate, sound)))
	}
	for _, flags := range []string{
		"", "--preset paper", "--band 100-3000 --window 1 --hop 0.7",
		"--search-vectors --per-file",
	} {
		export := func(paths ...string) string {
			return runEarshot(t, slices.Concat([]string{"features", "--format=json"}, strings.Fields(flags), paths)...)
		}
		rowsByPath := map[string]string{}
		for _, path := range paths {
			rowsByPath[path] = export(path)
		}
		for range 3 {
			random.Shuffle(len(paths), func(i, j int) { paths[i], paths[j] = paths[j], paths[i] })
			batch, expected := paths[:2+random.IntN(len(paths)-1)], ""
			for _, path := range batch {
				expected += rowsByPath[path]
			}
			if expected == "" || export(batch...) != expected {
				t.Errorf("with the flags %q, the rows of %v differ from each file's own", flags, batch)
			}
		}
	}
}
