//go:build accuracy

package listen

import (
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/builtin"
	"github.com/earshot-audio/earshot/dataset"
	"github.com/earshot-audio/earshot/events"
	"github.com/earshot-audio/earshot/internal/testkit"
	"github.com/earshot-audio/earshot/match"
)

const homeRate = 16000

// synthesizeChime returns two struck notes.
func synthesizeChime() []float32 {
	chime := make([]float32, 2*homeRate)
	for i := range chime {
		for note, hz := range []float64{659, 523} {
			for partial, ratio := range []float64{1, 2.76, 5.4} {
				if t := float64(i)/homeRate - 0.6*float64(note); t > 0 {
					chime[i] += float32(math.Exp(-2.5*t*ratio) * math.Sin(2*math.Pi*hz*ratio*t) / float64(1+partial))
				}
			}
		}
	}
	return chime
}

// mixHome adds a sound to everyday/test every 25 s for ten minutes, 6 dB above it.
func mixHome(tb testing.TB) (mix []float32, truth []events.Event) {
	load := func(path string) []float32 {
		samples, _, err := audio.Load(tb.Context(), path, audio.Options{Rate: homeRate})
		return testkit.Gain(must(samples, err), 0.02/float64(f32.StdDev(samples)))
	}
	random := rand.New(rand.NewPCG(1, 2))
	everyday := must(dataset.Open(tb.Context(), testkit.Data(tb, "everyday", "test"))).Items
	for _, i := range random.Perm(len(everyday)) {
		sound := load(everyday[i].Path)
		mix = append(mix, sound[:min(len(sound), 40*homeRate)]...)
	}
	mix = mix[:600*homeRate]
	clips := must(dataset.Open(tb.Context(), testkit.Data(tb, "esc50", "esc50.csv"),
		must(dataset.ParseCondition("fold=5")))).Items
	for i := range 24 {
		e, sound := events.Event{
			Start: 8 + 25*float64(i),
			Label: []string{"chime", "dog", "smoke_alarm", "crying_baby"}[i%4],
		}, synthesizeChime()
		switch e.Label {
		case "smoke_alarm":
			sound = testkit.Reverberate(homeRate, testkit.Beeps(homeRate, 11, 3000+15*float64(i), 3, 0.5, 4), 0.5,
				uint64(i))
		case "dog", "crying_baby":
			sound = load(slices.DeleteFunc(slices.Clone(clips),
				func(item dataset.Item) bool { return item.Label != e.Label })[i/4].Path)
		}
		f32.AddScaled(mix[int(e.Start)*homeRate:][:len(sound)], 0.04/f32.StdDev(sound), sound)
		e.End = e.Start + float64(len(sound))/homeRate
		truth = append(truth, e)
	}
	return mix, truth
}

func newHomeListener() *Listener {
	l := &Listener{Model: must(builtin.Detector()), Controls: Controls{HoldSeconds: map[string]float64{"": 6}}}
	l.References = []match.Reference{{Name: "chime", Samples: synthesizeChime(), Rate: homeRate}}
	l.Options.Classes = []string{"dog", "crying_baby", "smoke_alarm"}
	return l
}

// The detector's events are timed by their provisional end, since it may lag behind so fast a stream.
func TestAccuracyFloorHome(t *testing.T) {
	const maxDetectorLatency = 1.4 // after an event's provisional end
	mix, truth := mixHome(t)
	l, counts, isOnTime, falseCount := newHomeListener(), make([]int, len(truth)), make([]bool, len(truth)), 0
	announced := map[int]float64{} // by ID
	l.Notify = func(n Notification) error {
		i := slices.IndexFunc(truth, func(e events.Event) bool {
			return e.Label == n.Label && e.Start < n.End &&
				n.Start < e.End
		})
		switch {
		case n.State == Start && n.Score > 0:
			announced[n.ID] = l.clock.length
		case n.State == Start:
			announced[n.ID] = n.End + maxDetectorLatency
		case i < 0:
			falseCount++
			t.Logf("a false alert: %+v", n)
		default:
			counts[i], isOnTime[i] = counts[i]+1, announced[n.ID] <= truth[i].End+2
		}
		return nil
	}
	must(0, l.Stream(t.Context(), "home", must(audio.FromSamples(mix, homeRate, l.AudioOptions()))))
	goodCount := 0.0
	for i, e := range truth {
		if counts[i] == 1 && isOnTime[i] {
			goodCount++
		} else {
			t.Logf("%s at %g s was announced %d times", e.Label, e.Start, counts[i])
		}
	}
	testkit.CheckFloor(t, "events announced once and on time", goodCount/float64(len(truth)), 0.9)
	if falseCount > 2 {
		t.Errorf("there were %d false alerts, expected at most 2", falseCount)
	}
}

// BenchmarkWeek prints what must stay bounded, after each day of the mix.
func BenchmarkWeek(b *testing.B) {
	const daySamples = 24 * 3600 * homeRate
	mix, _ := mixHome(b)
	l, directory, position := newHomeListener(), b.TempDir(), 0
	l.Clips = must(OpenClipStore(b.Context(), directory, 20<<20))
	l.Notify = func(Notification) error { return nil }
	read := func(dst []float32) (int, error) {
		if position%daySamples == 0 {
			var memory runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&memory)
			clipCount := len(must(filepath.Glob(filepath.Join(directory, "*", "*"))))
			fmt.Printf("day %d: %d MiB of heap, %d goroutines, %d clips\n", position/daySamples, memory.HeapAlloc>>20,
				runtime.NumGoroutine(), clipCount)
		}
		if position == 7*daySamples {
			return 0, io.EOF
		}
		count := copy(dst, mix[position%len(mix):])
		position += count
		return count, nil
	}
	must(0, l.Stream(b.Context(), "home", must(audio.FromReader(read, homeRate, l.AudioOptions()))))
}
