package study

import (
	"fmt"
	"math"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/earshot-audio/earshot/dataset"
	"github.com/earshot-audio/earshot/internal/testkit"
	"github.com/earshot-audio/earshot/sketch"
)

// newNoiseDataset returns a dataset with a different second of white noise in each file.
func newNoiseDataset(t *testing.T, classCount, itemsPerClass int) *dataset.Dataset {
	d, directory := &dataset.Dataset{}, t.TempDir()
	for i := range classCount * itemsPerClass {
		wav := testkit.WAV(4000, testkit.Noise(4000, 1, uint64(i)))
		path := testkit.WriteFile(t, filepath.Join(directory, fmt.Sprint(i, ".wav")), wav)
		d.Items = append(d.Items, dataset.Item{Path: path, Label: fmt.Sprint(i % classCount)})
	}
	return d
}

func runCompressed(tb testing.TB, c Compressed, d *dataset.Dataset) []CompressedResult {
	tb.Helper()
	results, err := c.Run(tb.Context(), d)
	if err != nil {
		tb.Fatal(err)
	}
	return results
}

// With independent clips, the target's score is √(M/(1+α²)) standard
// deviations above the others, which determines the accuracy.
func TestCSAccuracyMatchesTheory(t *testing.T) {
	c := PaperCompressed()
	c.Methods, c.Sizes, c.Ratios = []sketch.Method{sketch.CS}, []int{128}, []float64{-20}
	c.Seconds, c.Draws = 1, 4
	results := runCompressed(t, c, newNoiseDataset(t, 50, 1))
	const step = 0.01
	expected, margin := 0.0, math.Sqrt(128.0/101)
	for z := -6.0; z < 6; z += step {
		expected += step * math.Exp(-z*z/2) / math.Sqrt(2*math.Pi) * math.Pow(math.Erfc(-(z+margin)/math.Sqrt2)/2, 24)
	}
	if actual := results[0].Accuracy; math.Abs(actual-expected) > 0.03 {
		t.Errorf("accuracy is %.3f, expected %.3f", actual, expected)
	}
}

func TestCompressedDependsOnSeedNotCoreCount(t *testing.T) {
	c, d := PaperCompressed(), newNoiseDataset(t, 2, 4)
	c.Targets, c.Interferers = 4, 3
	c.Seconds, c.Sizes, c.Draws = 0.5, []int{4, 16}, 2
	runWith := func(coreCount int, seed uint64) []CompressedResult {
		defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(coreCount))
		c.Seed = seed
		return runCompressed(t, c, d)
	}
	if baseline := runWith(1, 1); !slices.Equal(baseline, runWith(4, 1)) || slices.Equal(baseline, runWith(1, 2)) {
		t.Error("results depend on GOMAXPROCS, or do not depend on the seed")
	}
}

func TestCompressedSkipsSilentAndUnreadableFiles(t *testing.T) {
	c, d, unreadableCount := PaperCompressed(), newNoiseDataset(t, 2, 3), 0
	c.Targets, c.Interferers = 2, 2
	c.Seconds, c.Sizes = 0.5, []int{4}
	c.Unreadable = func(error) { unreadableCount++ }
	testkit.WriteFile(t, d.Items[0].Path, nil)
	testkit.WriteFile(t, d.Items[1].Path, testkit.WAV(4000, testkit.Silence(4000, 1)))
	if _, err := c.Run(t.Context(), d); err != nil || unreadableCount != 1 {
		t.Errorf("%d files were unreadable and error is %v, expected 1 and nil", unreadableCount, err)
	}
	c.Targets++
	if _, err := c.Run(t.Context(), d); err == nil || !strings.Contains(err.Error(), "there are 4") {
		t.Errorf("error is %v, expected too few recordings", err)
	}
}

func openESC50(tb testing.TB) *dataset.Dataset {
	d, err := dataset.Open(tb.Context(), testkit.Data(tb, "esc50", "esc50.csv"))
	if err != nil {
		tb.Fatal(err)
	}
	return d
}

// The expected values come from a separate implementation in NumPy, with other
// draws, and the tolerance is the spread between seeds.
func TestCompressedOnESC50(t *testing.T) {
	c := PaperCompressed()
	c.Sizes, c.Ratios, c.Interferers = []int{128}, []float64{-20}, 10
	results := runCompressed(t, c, openESC50(t))
	for i, expected := range []float64{0.22, 0.20, 0.31, 0.69} {
		if r := results[i]; math.Abs(r.Accuracy-expected) > 0.06 {
			t.Errorf("%s: accuracy is %.3f, expected %.2f", r.Method, r.Accuracy, expected)
		}
	}
}

func BenchmarkPaperCompressed(b *testing.B) {
	d := openESC50(b)
	for b.Loop() {
		runCompressed(b, PaperCompressed(), d)
	}
}
