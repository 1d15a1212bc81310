package listen

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/earshot-audio/earshot/internal/testkit"
)

func TestClipStoreDeletesOnlyItsOwnOldestClips(t *testing.T) {
	const rate, budget = 8000, 3.5 * 4 * 8000 // for three clips
	directory := t.TempDir()
	getPath := func(name string) string { return filepath.Join(directory, "dog", name+".wav") }
	testkit.WriteFile(t, getPath("own recording"), testkit.WAV(rate, testkit.Noise(rate, 9, 1)))
	for i := range 6 {
		s := must(OpenClipStore(t.Context(), directory, budget)) // as after a restart
		must(0, s.save(getPath(fmt.Sprint(i)), testkit.Noise(rate, 1, 1), rate))
		must(0, os.Chtimes(getPath(fmt.Sprint(i)), time.Time{}, time.Unix(int64(i+1), 0)))
		if i == 0 {
			must(0, os.Rename(getPath("0"), getPath("kept")))
		}
	}
	expected := []string{getPath("3"), getPath("4"), getPath("5"), getPath("kept"), getPath("own recording")}
	if actual := must(filepath.Glob(getPath("*"))); !slices.Equal(actual, expected) {
		t.Errorf("the files are %q, expected %q", actual, expected)
	}
}
