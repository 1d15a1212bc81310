package match

import (
	"math"
	"slices"
	"testing"

	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/internal/testkit"
)

func TestChimeIsFoundInMusicThatHasItsNotes(t *testing.T) {
	strike := func(hz float64) []float32 {
		note := testkit.Mix(testkit.Tone(rate, 1.5, hz), testkit.Gain(testkit.Tone(rate, 1.5, 2*hz), 0.4))
		for i := range note {
			note[i] *= float32(math.Exp(-2 * float64(i) / rate))
		}
		return note
	}
	chime := Reference{"chime", testkit.Mix(strike(659.26), delaySound(0.5, strike(523.25))), rate}
	var music []float32
	for path, err := range audio.Find(testkit.Data(t, "everyday", "train", "music")) {
		sound, _, err := audio.Load(t.Context(), must(path, err), audio.Options{Rate: rate, End: 20})
		music = append(music, must(sound, err)...)
	}
	recording := testkit.Mix(music, delaySound(30, testkit.Gain(chime.Samples, 0.5)))
	matches := findMatches(t, recording, chime) // without verification, there are over ten
	if len(matches) > 2 || !slices.ContainsFunc(matches, func(m Match) bool { return math.Abs(m.Start-30) < 0.01 }) {
		t.Errorf("matches are %v, expected one at 30 s and at most one other", matches)
	}
}

func TestOnlyTonalReferencesAreVerified(t *testing.T) {
	if newToneVerifier(testkit.Noise(rate, 1, 1), rate) != nil ||
		newToneVerifier(testkit.Chirps(rate, 1, 900), rate) != nil {
		t.Error("noise or a sweep is taken for tones")
	}
	chord := testkit.Mix(testkit.Tone(rate, 1, 440), testkit.Tone(rate, 1, 660))
	if v := newToneVerifier(chord, rate); len(v.tracks) != 2 {
		t.Errorf("a chord has %d tones, expected 2", len(v.tracks))
	}
}

func TestRepeatedBeepsAreFoundInNoise(t *testing.T) {
	const count = 20
	beep := Reference{"beep", testkit.Tone(rate, 0.2, 2000), rate}
	beeps := slices.Repeat(append(testkit.Gain(beep.Samples, 0.25), testkit.Silence(rate, 0.1)...), count)
	matches := findMatches(t, testkit.Mix(testkit.Noise(rate, 10, 1), delaySound(2, beeps)), beep)
	if len(matches) != count {
		t.Errorf("there are %d matches, expected %d: %v", len(matches), count, matches)
	}
}
