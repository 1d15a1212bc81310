package cli

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

// A countKey identifies a row of detect --counts.
type countKey struct{ Directory, Hour, Label string }

type countRow struct {
	EventCount int
	Minutes    float64
}

func readCounts(path string) map[countKey]countRow {
	rows := map[countKey]countRow{}
	for _, r := range must(csv.NewReader(strings.NewReader(string(must(os.ReadFile(path))))).ReadAll())[1:] {
		rows[countKey{r[0], r[1], r[2]}] = countRow{must(strconv.Atoi(r[3])), must(strconv.ParseFloat(r[4], 64))}
	}
	return rows
}

// truncateClockText takes a time in RFC 3339 with an offset, or none.
func truncateClockText(clock string) string {
	if clock == "" {
		return ""
	}
	return clock[:len("2006-01-02T15")] + ":00:00" + clock[len(clock)-len("+07:00"):]
}

// writeSurvey writes recordings of 4 s around the hour at which summer time starts in
// Berlin, and returns their effort, which it adds up second by second.
func writeSurvey(t *testing.T, root string, zone *time.Location, random *rand.Rand) map[countKey]countRow {
	rows, labels := map[countKey]countRow{}, []string{"chirps", "clicks", "hum"}
	for i := range 12 {
		directory, name := filepath.Join(root, fmt.Sprint("site", i%3)), fmt.Sprint("clockless", i)
		start := time.Date(2026, 3, 29, i/3-1, 0, -random.IntN(6), 0, time.UTC).In(zone)
		hasClock := random.IntN(4) > 0
		if hasClock {
			name = start.Format("20060102_150405")
		}
		writeScheduledSound(t, filepath.Join(directory, name+".wav"), i)
		for second := range time.Duration(4) {
			for _, label := range labels {
				key := countKey{directory, "", label}
				if hasClock {
					key.Hour = truncateClockText(start.Add(second * time.Second).Format(time.RFC3339))
				}
				rows[key] = countRow{Minutes: rows[key].Minutes + 1.0/60}
			}
		}
	}
	return rows
}

func TestCountsEqualTheEventLists(t *testing.T) {
	t.Parallel()
	for seed, zoneName := range []string{"Europe/Berlin", "Asia/Kathmandu", "America/Sao_Paulo"} {
		root, lists, countsPath := t.TempDir(), t.TempDir(), filepath.Join(t.TempDir(), "counts.csv")
		expected := writeSurvey(t, root, must(time.LoadLocation(zoneName)), rand.New(rand.NewPCG(uint64(seed), 0)))
		detect := func(args ...string) string {
			return runEarshot(t, append([]string{"detect", "-m", storedDetector, root, "--time-zone", zoneName},
				args...)...)
		}
		check := func(run string, actual map[countKey]countRow) {
			if diff := cmp.Diff(expected, actual, cmpopts.EquateApprox(0, 1e-5)); diff != "" {
				t.Errorf("%s, %s: counts differ from the events:\n%s", zoneName, run, diff)
			}
		}
		output := detect("--format", "json", "--counts", countsPath)
		for line := range strings.Lines(output) {
			var e struct{ File, Time, Label string }
			must(0, json.Unmarshal([]byte(line), &e))
			key := countKey{filepath.Dir(e.File), truncateClockText(e.Time), e.Label}
			expected[key] = countRow{expected[key].EventCount + 1, expected[key].Minutes}
		}
		if eventCount := strings.Count(output, "\n"); eventCount < 6 {
			t.Fatalf("%d events, expected 6 or more", eventCount)
		}
		check("one run", readCounts(countsPath))

		sums := map[countKey]countRow{}
		for _, shard := range []string{"0/2", "1/2"} {
			detect("-o", lists, "--shard", shard, "--counts", countsPath)
			for key, row := range readCounts(countsPath) {
				sums[key] = countRow{sums[key].EventCount + row.EventCount, sums[key].Minutes + row.Minutes}
			}
		}
		check("the sum of shards", sums)

		must(0, os.RemoveAll(filepath.Join(lists, "site1")))
		detect("-o", lists, "--counts", countsPath)
		check("a resumed run", readCounts(countsPath))
	}
}
