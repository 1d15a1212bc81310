package foreground

import (
	"math"
	"slices"
	"testing"

	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot/internal/testkit"
)

const rate = 16000

func TestStationarySoundsHaveNoEvents(t *testing.T) {
	for name, sound := range map[string][]float32{
		"noise": testkit.Noise(rate, 20, 1), "tone": testkit.Tone(rate, 8, 440),
		"silence": testkit.Silence(rate, 8), "one sample": {1},
	} {
		var s Separator
		s.Separate(sound)
		if events := s.FindEvents(0, len(sound), 5*rate); len(events) > 0 {
			t.Errorf("%s: events are %v, expected none", name, events)
		}
	}
}

func TestEventIsSeparatedFromNoise(t *testing.T) {
	const start, end, tolerance = 5*rate + 100, 6*rate + 100, 0.05 * rate
	call := testkit.Chirps(rate, 1, 1000)
	call = testkit.Gain(call, 0.1/float64(f32.StdDev(call))) // an SNR of 0 dB, so a correlation of 0.71 with the mix
	sound := testkit.Mix(testkit.Noise(rate, 12, 1), slices.Concat(make([]float32, start), call))
	var s Separator
	s.Separate(sound)
	events := s.FindEvents(0, len(sound), 5*rate)
	isNear := func(a, b int) bool { return math.Abs(float64(a-b)) <= tolerance }
	if len(events) != 1 || !isNear(events[0].Start, start) || !isNear(events[0].End, end) {
		t.Fatalf("events are %v, expected one from %d to %d", events, start, end)
	}
	separated, energyFraction := s.Resynthesize(Event{start, end})
	f32.Normalize(separated, separated)
	f32.Normalize(call, call)
	if correlation := f32.DotProduct(separated, call); correlation < 0.96 || math.Abs(energyFraction-0.5) > 0.1 {
		t.Errorf("correlation is %.3f and energyFraction %.2f, expected about 1 and 0.5", correlation, energyFraction)
	}
}

func TestLongEventsAreSplit(t *testing.T) {
	calls := slices.Concat(testkit.Silence(rate, 8), testkit.Chirps(rate, 4, 1000))
	sound := testkit.Mix(testkit.Gain(testkit.Noise(rate, 20, 1), 0.1), calls)
	var s Separator
	s.Separate(sound)
	var coveredSamples, previousEnd int
	for _, e := range s.FindEvents(0, len(sound), rate) {
		if e.Start < previousEnd || e.End-e.Start > rate {
			t.Errorf("event %v is too long or overlaps the previous one", e)
		}
		coveredSamples += e.End - e.Start
		previousEnd = e.End
	}
	if coveredSamples < 2*rate {
		t.Errorf("events cover %d samples, expected at least %d", coveredSamples, 2*rate)
	}
}
