package listen

import (
	"time"

	"github.com/earshot-audio/earshot/audio"
)

// A clock relates seconds since a source's first audio, gaps included, to the time of day.
type clock struct {
	firstAudio, lastAudio time.Time // the start of the first audio, and the arrival of the latest

	// These are of the current stream.
	info           audio.Info
	streamStart    time.Time
	offset, length float64 // seconds
}

func (c *clock) beginStream(info audio.Info) {
	c.info, c.offset, c.length = info, c.offset+c.length, 0
}

// advance takes some seconds of audio that have arrived now, and returns their bounds.
func (c *clock) advance(seconds float64, now time.Time) (start, end float64) {
	if c.length == 0 {
		if c.streamStart = now.Add(-toDuration(seconds)); c.firstAudio.IsZero() {
			c.firstAudio = c.streamStart
		}
		c.offset = max(c.offset, c.streamStart.Sub(c.firstAudio).Round(time.Millisecond).Seconds())
	}
	start = c.offset + c.length
	c.lastAudio, c.length = now, c.length+seconds
	return start, c.offset + c.length
}

// getTime takes seconds within the current stream.
func (c *clock) getTime(seconds float64) audio.Clock {
	const maxLiveSpeed, maxBufferedSeconds = 1.5, 3
	if recorded := c.info.ClockAt(seconds - c.offset); !recorded.IsZero() {
		return recorded
	}
	// Counting back from the latest audio keeps the drift of a live source's clock from accumulating.
	t := c.lastAudio.Add(-toDuration(c.offset + c.length - seconds))
	if c.length > maxLiveSpeed*c.lastAudio.Sub(c.streamStart).Seconds()+maxBufferedSeconds {
		t = c.streamStart.Add(toDuration(seconds - c.offset))
	}
	return audio.Clock{Time: t.UTC(), ZoneKnown: true}
}

func toDuration(seconds float64) time.Duration { return time.Duration(seconds * float64(time.Second)) }
