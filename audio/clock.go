package audio

import (
	"fmt"
	"strconv"
	"time"
)

// A Clock is a timestamp from a recorder's clock.
type Clock struct {
	Time      time.Time
	ZoneKnown bool // if false, Time holds the local time as if it were UTC
}

const localTimeLayout = "2006-01-02T15:04:05.999"

// IsZero reports whether the timestamp is absent.
func (c Clock) IsZero() bool { return c.Time.IsZero() }

// String returns ISO 8601 to the millisecond, with a zone only if it is known, or "" if c is zero.
func (c Clock) String() string {
	switch {
	case c.IsZero():
		return ""
	case c.ZoneKnown:
		return c.Time.Format(localTimeLayout + "Z07:00")
	}
	return c.Time.Format(localTimeLayout)
}

// MarshalText returns the same text as String.
func (c Clock) MarshalText() ([]byte, error) { return []byte(c.String()), nil }

// UnmarshalText parses ISO 8601, with or without a zone.
func (c *Clock) UnmarshalText(text []byte) (err error) {
	*c = Clock{}
	if len(text) == 0 {
		return nil
	}
	for _, zoneLayout := range []string{"", "Z07:00", "Z0700", "Z07"} {
		if c.Time, err = time.Parse(localTimeLayout+zoneLayout, string(text)); err == nil {
			c.ZoneKnown = zoneLayout != ""
			break
		}
	}
	return err
}

// InZone returns the clock as a time in zone, unless zone is nil or the clock is zero or has its own.
func (c Clock) InZone(zone *time.Location) Clock {
	if zone == nil || c.IsZero() || c.ZoneKnown {
		return c
	}
	year, month, day := c.Time.Date()
	hour, minute, second := c.Time.Clock()
	return Clock{time.Date(year, month, day, hour, minute, second, c.Time.Nanosecond(), zone), true}
}

var zonePattern = compileLazily(`^(?:Z|UTC|GMT|(?:UTC|GMT)?([+-])(\d\d??):?([0-5]\d)?)$`)

// ParseZone parses an offset, such as UTC, UTC+1 or -0530, or a name such as Europe/Dublin.
func ParseZone(text string) (*time.Location, error) {
	const maxOffsetHours = 14
	if match := zonePattern().FindStringSubmatch(text); match != nil {
		hours, _ := strconv.Atoi(match[1] + match[2]) // signed; 0 if absent
		minutes, _ := strconv.Atoi(match[1] + match[3])
		if max(hours, -hours) <= maxOffsetHours {
			return time.FixedZone(text, hours*3600+minutes*60), nil
		}
	} else if zone, err := time.LoadLocation(text); err == nil && text != "" {
		return zone, nil
	}
	return nil, fmt.Errorf("the time zone is %.40q, expected one such as Europe/Dublin or -05:00", text)
}
