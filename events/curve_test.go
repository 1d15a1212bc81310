package events_test

import (
	"math"
	"testing"

	"github.com/earshot-audio/earshot/events"
)

func TestCurveMatchesClosedForm(t *testing.T) {
	at := func(start, probability float64) events.Event {
		return events.Event{Start: start, End: start + 1, Probability: probability}
	}
	reference := []events.Event{at(0, 0), at(2, 0), at(4, 0), at(6, 0)}
	// The fourth overlaps a reference by only 0.25.
	estimate := []events.Event{at(0, 0.9), at(10, 0.7), at(2.3, 0.5), at(4.6, 0.3), at(6, 0.1)}
	var curve events.Curve
	for range 2 {
		if err := curve.Add(reference, estimate, events.DefaultSettings()); err != nil {
			t.Fatal(err)
		}
	}
	if actual, expected := curve.AveragePrecision(), (1+2.0/3+3.0/5)/4; math.Abs(actual-expected) > 1e-12 {
		t.Errorf("the average precision is %v, expected %v", actual, expected)
	}
	if point, ok := curve.AtPrecision(0.65); !ok || point.Threshold != 0.41 || point.Recall() != 0.5 {
		t.Errorf("at a precision of 0.65, the point is %+v, expected a threshold of 0.41", point)
	}
	if point, ok := curve[:70].AtPrecision(0.9); ok {
		t.Errorf("a precision of 0.9 is reached at %+v", point)
	}
}
