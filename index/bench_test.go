package index

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/earshot-audio/earshot/internal/testkit"
)

var (
	totalWindows   = flag.Int("windows", 1_000_000, "windows in BenchmarkSearch's index")
	windowsPerFile = flag.Int("per-file", 100, "windows in each of its recordings")
)

// BenchmarkSearch searches random codes, among which ten targets lie at a cosine of 0.4
// from the query, as a clip's nearest neighbours do in ESC-50. It fails if any is missed.
func BenchmarkSearch(b *testing.B) {
	const targetCount, batchWindows = 10, 50_000
	ix, directory := newIndex(b), b.TempDir()
	queryPath := writeSound(b, testkit.Chirps(rate, 5, 900), directory, "query.wav")
	q := Query{Like: []Example{must(ix.Example(b.Context(), Span{File: queryPath}))}, Top: targetCount}
	random, randomBytes := rand.New(rand.NewPCG(1, 1)), rand.NewChaCha8([32]byte{})
	var batch []recording
	for file, fileCount := 0, *totalWindows / *windowsPerFile; file < fileCount; file++ {
		r := recording{path: fmt.Sprintf("/archive/%09d.wav", file), windows: make([]window, *windowsPerFile)}
		for i := range r.windows {
			r.windows[i] = window{start: int64(i) * 5 * rate, length: 5 * rate}
			must(randomBytes.Read(r.windows[i].signs[:]))
			must(randomBytes.Read(r.windows[i].magnitudes[:]))
		}
		if file%(fileCount/targetCount) == 0 {
			r.path += ".target"
			r.windows[0].code = new(drawVector(random, &q.Like[0].vector, 0.4)).quantize()
		}
		batch = append(batch, r)
		if len(batch)*len(r.windows) >= batchWindows || file == fileCount-1 {
			panicOnError(ix.store(b.Context(), nil, batch))
			batch = nil
		}
	}
	b.Run("loaded", func(b *testing.B) {
		must(ix.Search(b.Context(), q)) // fills the cache
		for b.Loop() {
			if hits := must(ix.Search(b.Context(), q)); strings.Count(fmt.Sprint(hits), ".target") != targetCount {
				b.Fatalf("hits are %v", hits)
			}
		}
		b.ReportMetric(float64(must(ix.Describe(b.Context())).Bytes)/float64(*totalWindows), "file-B/window")
	})
	program := filepath.Join(directory, "earshot.exe")
	panicOnError(exec.Command("go", "build", "-o", program, "../cmd/earshot").Run())
	b.Run("command", func(b *testing.B) {
		var cpuSeconds float64
		for b.Loop() {
			command := exec.Command(program, "search", "-i", ix.db.Path, queryPath)
			if output := must(command.Output()); strings.Count(string(output), ".target") != targetCount {
				b.Fatalf("hits are\n%s", output)
			}
			cpuSeconds += (command.ProcessState.UserTime() + command.ProcessState.SystemTime()).Seconds()
		}
		b.ReportMetric(1e3*cpuSeconds/float64(b.N), "cpu-ms/op")
	})
}

// BenchmarkUpdate indexes 2,000 MP3 clips, and one long FLAC file with many events.
func BenchmarkUpdate(b *testing.B) {
	for _, name := range []string{"esc50", "soundscape"} {
		b.Run(name, func(b *testing.B) {
			var ix *Index
			directory := testkit.Data(b, name)
			for b.Loop() {
				ix = newIndex(b)
				updateIndex(b, ix, UpdateOptions{}, directory)
			}
			d, start := must(ix.Describe(b.Context())), time.Now()
			updateIndex(b, ix, UpdateOptions{}, directory)
			b.ReportMetric(1e3*time.Since(start).Seconds(), "again-ms")
			b.ReportMetric(d.Seconds*float64(b.N)/b.Elapsed().Seconds(), "x-real-time")
			b.ReportMetric(float64(d.Bytes)/float64(d.Windows), "file-B/window")
		})
	}
}
