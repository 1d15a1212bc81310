package listen

import (
	"slices"
	"testing"
	"time"

	"github.com/earshot-audio/earshot"
	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/internal/testkit"
)

func TestOptionalCallbacksMayBeNil(t *testing.T) {
	const rate = 16000
	model, err := earshot.Load("../testdata/v1-detector.earshot")
	if err != nil {
		t.Fatal(err)
	}
	sound := slices.Concat(testkit.Silence(rate, 3), testkit.Chirps(rate, 2, 1200), testkit.Silence(rate, 4))
	stream, err := audio.FromSamples(sound, rate, model.Extractor().AudioOptions())
	if err != nil {
		t.Fatal(err)
	}
	var states []string
	l := Listener{Model: model, StallTimeout: time.Minute, Notify: func(n Notification) error {
		states = append(states, n.State)
		return nil
	}}
	err = l.Stream(t.Context(), "chirps", stream)
	l.reportOutage("stalled") // reaches Available and Log
	if expected := []string{Start, End}; err != nil || !slices.Equal(states, expected) {
		t.Errorf("states are %q, %v, expected %q", states, err, expected)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
