package listen

import (
	"testing"
	"time"
)

func TestClockTimesAfterAWeek(t *testing.T) {
	const weekSeconds = 7 * 24 * 3600
	start := time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
	for name, test := range map[string]struct{ speed, expectedSeconds float64 }{
		"a source whose clock is fast": {1.0001, weekSeconds / 1.0001},
		"one whose clock is slow":      {0.9999, weekSeconds / 0.9999},
		"a fast pipe":                  {500, weekSeconds},
	} {
		var c clock
		for seconds := 1.0; seconds <= weekSeconds; seconds++ {
			c.advance(1, start.Add(toDuration(seconds/test.speed)))
		}
		actual := c.getTime(weekSeconds).Time
		if actual.Sub(start.Add(toDuration(test.expectedSeconds))).Abs() > time.Second {
			t.Errorf("%s ends at %v", name, actual)
		}
	}
}
