package earshot

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/earshot-audio/earshot/dataset"
	"github.com/earshot-audio/earshot/features"
	"github.com/earshot-audio/earshot/internal/testkit"
)

func TestTheCacheFollowsContentAndChangesNothing(t *testing.T) {
	directory, cache, d := t.TempDir(), t.TempDir(), new(dataset.Dataset)
	write := func(i int, hz float64) string {
		content := testkit.WAV(8000, testkit.Chirps(8000, 0.5, hz))
		return testkit.WriteFile(t, filepath.Join(directory, fmt.Sprint(i, ".wav")), content)
	}
	d.Items = []dataset.Item{{Path: write(0, 500), Label: "low"}, {Path: write(1, 900), Label: "high"}}
	e, err := features.New(features.Settings{Rate: 8000})
	if err != nil {
		t.Fatal(err)
	}
	check := func(when string, variants float64, expectedEntries int) {
		t.Helper()
		var windows [2][][]MeasuredWindow
		for i, directory := range []string{"", cache} {
			m := measurer{extractor: e, variantsPerWindow: variants}
			c, err := m.measureCorpus(t.Context(), d, ReadOptions{Cache: directory})
			if err != nil {
				t.Fatal(err)
			}
			windows[i] = c.Windows
		}
		entries, _ := os.ReadDir(cache)
		if len(entries) != expectedEntries || !cmp.Equal(windows[0], windows[1], cmpopts.EquateEmpty()) {
			t.Errorf("%s: the cache has %d entries, or changed the measurements", when, len(entries))
		}
	}
	check("when empty", 2, 2)
	check("with fewer variants", 1, 2)
	check("with more variants", 3, 2)
	write(1, 700)
	check("after a file changed", 3, 3)
}
