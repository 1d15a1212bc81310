package activity

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/events"
)

var may1 = time.Date(2026, 5, 1, 0, 0, 0, 0, time.UTC)

func newTimedRecording(path string, start time.Time, seconds float64, found ...Event) Recording {
	return Recording{path, audio.Clock{Time: start, ZoneKnown: true}, seconds, found}
}

func formatCounts(t *testing.T, c *Counts) string {
	var text strings.Builder
	if err := c.WriteCSV(&text); err != nil {
		t.Fatal(err)
	}
	return strings.TrimPrefix(text.String(), CSVHeader+"\n")
}

func TestTheHourThatSummerTimeRepeatsIsTwoRows(t *testing.T) {
	berlin, err := time.LoadLocation("Europe/Berlin")
	if err != nil {
		t.Fatal(err)
	}
	info := audio.Info{Recorded: audio.Clock{Time: time.Date(2026, 10, 25, 0, 30, 0, 0, time.UTC), ZoneKnown: true}}
	counts := NewCounts("=owl")
	r := NewRecording("a/1.wav", info, 7200, []events.Event{{Label: "=owl", Start: 1800}}, berlin)
	counts.Add(r)
	p := NewClockProfile([]Recording{r})
	if first, last := p.Bins[0].RecordedSeconds, p.Bins[len(p.Bins)-1].RecordedSeconds; first != 120 || last != 120 ||
		p.Bins[20].RecordedSeconds != 240 || p.Classes["=owl"].Counts[0] != 1 {
		t.Errorf("bins are %v, expected 02:00 to 03:30, with 02:30 to 03:00 recorded twice", p.Bins)
	}
	const expected = `a,2026-10-25T02:00:00+02:00,'=owl,0,30
a,2026-10-25T02:00:00+01:00,'=owl,1,60
a,2026-10-25T03:00:00+01:00,'=owl,0,30
`
	if diff := cmp.Diff(expected, formatCounts(t, counts)); diff != "" {
		t.Error(diff)
	}
}

func TestTimeExpansionShortensTheEffort(t *testing.T) {
	info := audio.Info{Recorded: audio.Clock{Time: may1.Add(59 * time.Minute)}, TimeExpansion: 10}
	counts := NewCounts()
	counts.Add(NewRecording("a/1.wav", info, 600, []events.Event{{Label: "bat", Start: 590}}, nil))
	if actual, expected := formatCounts(t, counts), "a,2026-05-01T00:00:00,bat,1,1\n"; actual != expected {
		t.Errorf("counts are %q, expected %q", actual, expected)
	}
}

func TestProfilesKeepEveryEventAndSecond(t *testing.T) {
	for seed := range uint64(50) {
		random := rand.New(rand.NewPCG(seed, 0))
		spanSeconds, counts := math.Pow(10, 1+8*random.Float64()), NewCounts()
		var recordings []Recording
		var totalSeconds float64
		for i := range 1 + random.IntN(150) {
			start, seconds := time.Duration(random.Float64()*spanSeconds)*time.Second, 1+random.Float64()*5000
			event := Event{"owl", random.Float64() * seconds, seconds}
			recordings = append(recordings, newTimedRecording(fmt.Sprint(i), may1.Add(start), seconds, event))
			counts.Add(recordings[i])
			totalSeconds += seconds
		}
		for name, p := range map[string]*Profile{
			"clock": NewClockProfile(recordings), "sequence": NewSequenceProfile(recordings),
			"daily": NewDailyProfile(counts.Hours()),
		} {
			var seconds float64
			for _, bin := range p.Bins {
				seconds += bin.RecordedSeconds
			}
			eventCount := p.Classes["owl"].Total()
			if len(p.Bins) > maxBins || eventCount != len(recordings) || math.Abs(seconds-totalSeconds) > 0.01 {
				t.Errorf("seed %d, %s: %d bins hold %d events in %g s, expected %d in %g s",
					seed, name, len(p.Bins), eventCount, seconds, len(recordings), totalSeconds)
			}
		}
	}
}

func TestCalendarSeparatesUnrecordedFromQuiet(t *testing.T) {
	counts := NewCounts()
	counts.Add(newTimedRecording("1", may1.Add(5*time.Hour), 600, Event{"owl", 1, 2}))
	counts.Add(newTimedRecording("2", may1.Add(53*time.Hour), 600))
	rates := NewCalendar(counts.Hours()).Rates(counts.Hours())
	if len(rates) != 3 || rates[0][5] != 6 || !math.IsNaN(rates[1][5]) || rates[2][5] != 0 {
		t.Errorf("rates are %v, expected 6, NaN and 0 at 05:00 on three days", rates)
	}
}

func TestOnlyPausesOutsideTheScheduleAreGaps(t *testing.T) {
	isDawn := func(at time.Duration) bool {
		return at%(24*time.Hour) >= 4*time.Hour && at%(24*time.Hour) < 7*time.Hour
	}
	for name, test := range map[string]struct {
		length     time.Duration
		isRecorded func(at time.Duration) bool
		expected   []string
	}{
		"continuous": {72 * time.Hour, func(time.Duration) bool { return true }, nil},
		"dawn":       {120 * time.Hour, isDawn, nil},
		"dawn without a day": {120 * time.Hour, func(at time.Duration) bool {
			return isDawn(at) && at.Truncate(24*time.Hour) != 48*time.Hour
		}, []string{"2 06:51 to 4 04:00"}},
		"dawn without an hour": {120 * time.Hour, func(at time.Duration) bool {
			return isDawn(at) && at.Truncate(time.Hour) != 53*time.Hour
		}, []string{"3 04:51 to 3 06:00"}},
		"a night without an hour": {8 * time.Hour, func(at time.Duration) bool {
			return at.Truncate(time.Hour) != 3*time.Hour
		}, []string{"1 02:51 to 1 04:00"}},
	} {
		var recordings []Recording
		for at := time.Duration(0); at < test.length; at += 10 * time.Minute {
			if start := may1.Add(at); test.isRecorded(at) {
				recordings = append(recordings, newTimedRecording(start.Format("20060102/1504.wav"), start, 60))
			}
		}
		var actual []string
		sites := DescribeSites(recordings)
		for _, gap := range sites[0].Gaps {
			actual = append(actual, gap.Start.Time.Format("2 15:04")+" to "+gap.End.Time.Format("2 15:04"))
		}
		if len(sites) != 1 || !slices.Equal(actual, test.expected) {
			t.Errorf("%s: %d sites with gaps %q, expected one with %q", name, len(sites), actual, test.expected)
		}
	}
}
