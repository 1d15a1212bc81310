package audio

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/earshot-audio/earshot/internal/testkit"
)

// collectPaths returns the output of Find, with "!" before each path that has an error.
func collectPaths(t *testing.T, paths ...string) (results []string) {
	for path, err := range Find(paths...) {
		if err != nil {
			if strings.Count(err.Error(), path) != 1 {
				t.Errorf("%q does not name %s once", err, path)
			}
			path = "!" + path
		}
		results = append(results, filepath.ToSlash(path))
	}
	return results
}

func TestFindFiltersAndSortsPaths(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, name := range []string{
		"b.WAV", "-a:1 é.flac", "鸟/c.mp4", "z.mp3", "notes.txt", "Thumbs.db", "wav",
		"._b.WAV", ".DS_Store", ".Trashes/d.wav", "__MACOSX/e.wav",
	} {
		testkit.WriteFile(t, filepath.Join("card", name), []byte("anything"))
	}
	testkit.WriteFile(t, "card/unnamed", testkit.WAV(8000, nil))
	testkit.WriteFile(t, "card/loading.wav.part", testkit.WAV(8000, nil))

	expected := []string{"card/notes.txt", "-", "!absent"}
	expected = append(expected, "card/-a:1 é.flac", "card/b.WAV", "card/unnamed", "card/z.mp3", "card/鸟/c.mp4")
	if actual := collectPaths(t, "card/notes.txt", "-", "absent", "card"); !slices.Equal(actual, expected) {
		t.Errorf("paths are %q, expected %q", actual, expected)
	}
	for _, err := range Find("card", "card") {
		must(0, err)
		break // the runtime panics if the walk continues
	}
}

func TestFindFollowsSymlinksWithoutCycles(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, name := range []string{"card/day/a.wav", "elsewhere/b.wav", "outside.wav"} {
		testkit.WriteFile(t, name, nil)
	}
	for link, target := range map[string]string{
		"card/day/self": ".", "card/day/up": "..", "card/top": "..", "card/cycle": "cycle",
		"card/gone.wav": "nowhere", "card/gone.txt": "nowhere",
		"card/linked": "../elsewhere", "card/linked twice": "../elsewhere", "card/one.wav": "../outside.wav",
	} {
		if err := os.Symlink(target, link); err != nil {
			testkit.Missing(t, "symbolic links")
		}
	}
	expected := []string{"!card/cycle", "card/day/a.wav", "!card/gone.wav", "card/linked/b.wav", "card/one.wav"}
	if actual := collectPaths(t, "card"); !slices.Equal(actual, expected) {
		t.Errorf("paths are %q, expected %q", actual, expected)
	}
}
