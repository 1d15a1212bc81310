package cli

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/internal/activity"
	"github.com/earshot-audio/earshot/internal/testkit"
)

// saveSeasonReport saves the report of 100,000 recordings of a minute, at 100 sites over 170 days, with 50 classes.
func saveSeasonReport(tb testing.TB) (path string) {
	random, s := rand.New(rand.NewPCG(1, 0)), surveyReport{counts: activity.NewCounts()}
	for i := range 100_000 {
		start := time.Date(2026, 3, 1, 0, random.IntN(170*24*60), 0, 0, time.UTC)
		r := activity.Recording{
			Path:  fmt.Sprintf("season/site %d/%s.wav", i%100, start.Format("20060102_150405")),
			Start: audio.Clock{Time: start}, Seconds: 60,
		}
		for second := range random.IntN(10) {
			label := fmt.Sprint("class ", random.IntN(50))
			r.Events = append(r.Events, activity.Event{Label: label, Start: float64(second), End: float64(second + 1)})
		}
		s.recordings = append(s.recordings, r)
		s.counts.Add(r)
	}
	path = filepath.Join(tb.TempDir(), "report.html")
	must(0, s.buildPage().Save(path))
	return path
}

func TestReportOfASeasonIsSmall(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	if size := must(os.Stat(saveSeasonReport(t))).Size(); size >= 5e6 {
		t.Errorf("the report has %d bytes, expected under 5 MB", size)
	}
}

// BenchmarkOpenReport starts a browser and takes a screenshot. A blank page shows how long that alone takes.
func BenchmarkOpenReport(b *testing.B) {
	browser := testkit.Program(b, "chromium")
	blankPath := testkit.WriteFile(b, filepath.Join(b.TempDir(), "blank.html"), nil)
	for name, path := range map[string]string{"blank": blankPath, "season": saveSeasonReport(b)} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				must(exec.CommandContext(b.Context(), browser, "--headless", "--no-sandbox", "--disable-gpu",
					"--disable-background-networking", "--window-size=1280,900", "--screenshot="+path+".png",
					path).Output())
			}
			b.ReportMetric(float64(must(os.Stat(path)).Size())/1e6, "MB")
		})
	}
}
