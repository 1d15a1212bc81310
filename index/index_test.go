package index

import (
	"bytes"
	"database/sql"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/internal/testkit"
)

const rate = 16000

func must[T any](value T, err error) T {
	panicOnError(err)
	return value
}

func panicOnError(err error) {
	if err != nil {
		panic(err)
	}
}

func newIndex(tb testing.TB) *Index {
	ix := must(Create(tb.Context(), filepath.Join(tb.TempDir(), "a b#?%é.index"), Settings{}))
	tb.Cleanup(func() { panicOnError(ix.Close()) })
	return ix
}

func writeSound(tb testing.TB, sound []float32, path ...string) string {
	return testkit.WriteFile(tb, filepath.Join(path...), testkit.WAV(rate, sound))
}

func updateIndex(tb testing.TB, ix *Index, o UpdateOptions, paths ...string) Changes {
	return must(ix.Update(tb.Context(), paths, o))
}

func searchSpan(tb testing.TB, ix *Index, span Span, top int) []Hit {
	return must(ix.Search(tb.Context(), Query{Like: []Example{must(ix.Example(tb.Context(), span))}, Top: top}))
}

func measureSound(ix *Index, sound []float32, rate int) (Example, error) {
	return ix.ExampleFrom(must(audio.FromSamples(sound, rate, ix.AudioOptions())))
}

// drawVector returns a random vector, at about a cosine from center unless that is nil.
func drawVector(random *rand.Rand, center *vector, cosine float32) (v vector) {
	for i := range v {
		v[i] = float32(random.NormFloat64())
	}
	v.normalize()
	if center != nil {
		v.addScaled(cosine/float32(math.Sqrt(float64(1-cosine*cosine))), center)
		v.normalize()
	}
	return v
}

// storeVectors stores a recording that has no file, with a window for each vector.
func storeVectors(tb testing.TB, ix *Index, path string, vectors ...vector) {
	r := recording{path: path, seconds: 5 * float64(len(vectors))}
	for i := range vectors {
		r.windows = append(r.windows, window{int64(i) * 5 * rate, 5 * rate, vectors[i].quantize()})
	}
	panicOnError(ix.store(tb.Context(), nil, []recording{r}))
}

func TestInvalidFilesAreRejectedAndUnmodified(t *testing.T) {
	alterIndex := func(statement string) []byte {
		ix := newIndex(t)
		must(ix.db.Exec(statement))
		return must(os.ReadFile(ix.db.Path))
	}
	for name, test := range map[string]struct {
		content  []byte
		expected error
	}{
		"a recording":       {testkit.WAV(rate, testkit.Tone(rate, 1, 440)), ErrNotIndex},
		"one byte":          {[]byte("x"), ErrNotIndex},
		"another database":  {alterIndex("PRAGMA application_id = 0"), ErrNotIndex},
		"a newer format":    {alterIndex("PRAGMA user_version = 3"), ErrIncompatible},
		"another transform": {alterIndex("UPDATE settings SET transform = 'other'"), ErrIncompatible},
		"no settings":       {alterIndex("DELETE FROM settings"), ErrDamaged},
		"truncated":         {alterIndex("SELECT 1")[:3*4096], ErrDamaged},
	} {
		path := testkit.WriteFile(t, filepath.Join(t.TempDir(), "file"), test.content)
		_, openErr := Open(t.Context(), path)
		_, createErr := Create(t.Context(), path, Settings{})
		isExpected := errors.Is(openErr, test.expected) && errors.Is(createErr, test.expected)
		if !isExpected || !strings.HasPrefix(openErr.Error(), path) {
			t.Errorf("%s: errors are %v and %v, expected %v", name, openErr, createErr, test.expected)
		}
		if !bytes.Equal(must(os.ReadFile(path)), test.content) {
			t.Errorf("%s: the file was modified", name)
		}
	}
	if _, err := Open(t.Context(), filepath.Join(t.TempDir(), "none")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing file gives %v, expected fs.ErrNotExist", err)
	}
}

func TestSettingsPersistAndMustMatch(t *testing.T) {
	path, expected := filepath.Join(t.TempDir(), "index"), Settings{Rate: 48000, Channel: 2}
	panicOnError(must(Create(t.Context(), path, expected)).Close())
	ix := must(Create(t.Context(), path, Settings{}))
	defer ix.Close()
	if ix.Settings() != expected {
		t.Errorf("settings are %v, expected %v", ix.Settings(), expected)
	}
	_, createErr := Create(t.Context(), path, Settings{Channel: 1})
	_, mergeErr := newIndex(t).Merge(t.Context(), path)
	if !errors.Is(createErr, ErrIncompatible) || !errors.Is(mergeErr, ErrIncompatible) {
		t.Errorf("other settings give %v and %v, expected ErrIncompatible", createErr, mergeErr)
	}
}

func TestCorruptRowsReturnErrDamaged(t *testing.T) {
	v := drawVector(rand.New(rand.NewPCG(1, 1)), nil, 0)
	for _, statement := range []string{
		"UPDATE blocks SET signs = x'0102'",
		"UPDATE windows SET sizes = x'01'",
		"UPDATE windows SET id = id + 7",
		"UPDATE blocks SET number = 5",
	} {
		ix := newIndex(t)
		storeVectors(t, ix, "/a", v, v)
		must(ix.db.Exec(statement))
		_, searchErr := ix.Search(t.Context(), Query{Like: []Example{{vector: v}}})
		_, mergeErr := newIndex(t).Merge(t.Context(), ix.db.Path)
		if !errors.Is(searchErr, ErrDamaged) || !errors.Is(mergeErr, ErrDamaged) {
			t.Errorf("%s: errors are %v and %v, expected ErrDamaged", statement, searchErr, mergeErr)
		}
	}
}

// Recordings cross block boundaries, and IDs are freed and reused.
func TestStoreMatchesMapModel(t *testing.T) {
	testkit.Slow(t)
	ix, model, random := newIndex(t), map[string]recording{}, rand.New(rand.NewPCG(1, 1))
	reader := must(Open(t.Context(), ix.db.Path))
	defer reader.Close()
	drawPath := func() string { return fmt.Sprint("/\xff", random.IntN(5)) }
	differsFromModel := func(r recording) bool { return !reflect.DeepEqual(r, model[r.path]) }
	for range 20 {
		r, removed := recording{path: drawPath()}, drawPath()
		for i := range random.IntN(3) * random.IntN(windowsPerBlock/4) {
			w := window{start: int64(i), length: 1}
			w.signs[0], w.magnitudes[9] = byte(random.Int()), byte(random.Int())
			r.windows = append(r.windows, w)
		}
		panicOnError(ix.store(t.Context(), []entry{{path: removed}}, []recording{r}))
		delete(model, removed)
		model[r.path] = r

		var expected, actual [256]int // histograms of the first sign byte
		for _, r := range model {
			for _, w := range r.windows {
				expected[w.signs[0]]++
			}
		}
		panicOnError(reader.db.Read(t.Context(), func(tx *sql.Tx) error {
			for _, b := range must(reader.cache.load(tx)) {
				for i := range b.len() {
					actual[b.signs(i)[0]]++
				}
			}
			stored, _, err := readRecordings(tx, "true")
			if len(stored) != len(model) || slices.ContainsFunc(stored, differsFromModel) {
				t.Error("the stored recordings differ from the model")
			}
			return err
		}))
		if actual != expected {
			t.Fatal("the cached signs differ from the model")
		}
	}
}

var rewrite = flag.Bool("rewrite", false, "regenerate testdata/v1.index, for a new transform")

// If this fails after a change to the features, stored codes are no longer comparable
// with new ones: increase the transform's version, refit it and use -rewrite.
func TestVersion1IndexIsCompatible(t *testing.T) {
	const path = "testdata/v1.index"
	noise := testkit.Gain(testkit.Noise(rate, 2, 2), 0.1)
	sounds := map[string][]float32{
		"/chirps.wav": testkit.Mix(noise, testkit.Chirps(rate, 2, 900)),
		"/clicks.wav": testkit.Mix(noise, testkit.Clicks(rate, 2, 8, 1)),
		"/noise.wav":  testkit.Noise(rate, 5, 1),
	}
	if *rewrite {
		ix := newIndex(t)
		for name, sound := range sounds {
			storeVectors(t, ix, name, must(measureSound(ix, sound, rate)).vector)
		}
		testkit.WriteFile(t, path, must(os.ReadFile(ix.db.Path)))
	}
	ix := must(Open(t.Context(), filepath.FromSlash(path)))
	defer ix.Close()
	for name, sound := range sounds {
		hits := must(ix.Search(t.Context(), Query{Like: []Example{must(measureSound(ix, sound, rate))}}))
		if len(hits) != 3 || hits[0].Span != (Span{name, 0, 5}) || hits[0].Score < 0.985 {
			t.Errorf("hits are %v, expected 3, the first %s with a score near 1", hits, name)
		}
	}
}
