//go:build !nobuiltin

package builtin_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/earshot-audio/earshot"
	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/builtin"
	"github.com/earshot-audio/earshot/dataset"
	"github.com/earshot-audio/earshot/events"
	"github.com/earshot-audio/earshot/internal/testkit"
)

const rate = 16000

// detectInRoom plays a sound after 6 s of noise.
func detectInRoom(t *testing.T, sound []float32, decaySeconds float64, seed uint64) []events.Event {
	m := must(builtin.Detector())
	scene := slices.Concat(testkit.Silence(rate, 6), testkit.Reverberate(rate, sound, decaySeconds, seed),
		testkit.Silence(rate, 3))
	scene = testkit.Mix(testkit.Gain(scene, 0.3),
		testkit.Gain(testkit.Noise(rate, float64(len(scene))/rate, seed), 0.02))
	stream := must(audio.FromSamples(scene, rate, m.Extractor().AudioOptions()))
	return must(m.DetectStream(t.Context(), stream, "", earshot.DetectOptions{})).Events
}

func TestAlarmIsOneEventThroughEcho(t *testing.T) {
	testkit.Slow(t)
	for i, hz := range []float64{520, 2950, 3100, 3200, 3400} {
		for j, decaySeconds := range []float64{0.05, 0.4, 0.8} {
			tempo := 0.94 + 0.03*float64((i+j)%5)
			for name, sound := range map[string][]float32{
				"three": testkit.Beeps(rate, 20, hz, 3, 0.5*tempo, 4*tempo),
				"four":  testkit.Beeps(rate, 20, hz, 4, 0.1*tempo, 5.7*tempo),
			} {
				found := detectInRoom(t, sound, decaySeconds, uint64(3*i+j))
				if len(found) != 1 || found[0].Label != earshot.SmokeAlarm || found[0].Start > 6.5 ||
					found[0].End < 20 {
					t.Errorf("%s pulses at %g Hz, with an echo of %g s, give %v", name, hz, decaySeconds, found)
				}
			}
		}
	}
}

func TestLabelledAlarmsLeaveTheRule(t *testing.T) {
	base := must(builtin.Detector())
	d := &dataset.Dataset{Items: []dataset.Item{{Path: "alarm.wav", Label: earshot.SmokeAlarm}}}
	if m := must(earshot.TrainDetector(t.Context(), d, earshot.Options{Base: base})); m != base {
		t.Errorf("the classes are %v, expected the base unchanged", m.Classes())
	}
}

func TestOtherBeepsAreNoAlarm(t *testing.T) {
	testkit.Slow(t)
	for name, sound := range map[string][]float32{
		"a microwave's three":  testkit.Beeps(rate, 3, 3100, 3, 0.5, 4),
		"a microwave's five":   testkit.Beeps(rate, 20, 3100, 5, 0.5, 8),
		"a lower pitch":        testkit.Beeps(rate, 20, 2400, 3, 0.5, 4),
		"a higher pitch":       testkit.Beeps(rate, 20, 4100, 3, 0.5, 4),
		"a reversing lorry":    testkit.Beeps(rate, 20, 3100, 1, 0.5, 1),
		"an alarm clock":       testkit.Beeps(rate, 20, 3100, 4, 0.1, 1.2),
		"a continuous whistle": testkit.Tone(rate, 20, 3100),
	} {
		found := detectInRoom(t, sound, 0.4, 1)
		if slices.ContainsFunc(found, func(e events.Event) bool { return e.Label == earshot.SmokeAlarm }) {
			t.Error(fmt.Sprint(name, " gives ", found))
		}
	}
}
