package audio

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strings"
	"time"
)

var (
	// A date from the year to the day, a time to the minute or further, and perhaps AM or PM, and a zone.
	fileNameTimePattern = compileLazily(`(?:^|\D)((?:19|20)\d\d)[-_.]?([01]\d)[-_.]?([0-3]\d)` +
		`(T|[-_ $.]{0,3}|[-_ ][A-Za-z]{2,8}[-_ ])([0-2]\d|\d[.:])[-_.:h]?([0-5]\d)` +
		`(?:[-_.:m]?([0-5]\d)s?(\.\d+|_\d{3})?)?(?:[_\pZ]?([AaPp])[Mm])?` +
		`(?:[ _(]{0,2}(Z|(?:UTC|GMT)(?:[+-]\d\d?(?::?[0-5]\d)?)?|[+-](?:0\d|1[0-4])(?::?(?:00|30|45))?)` +
		`(?:[^\dA-Za-z]|$)|\D|$)`)
	triggeredNamePattern = compileLazily(`(?i)(?:^|\D)\d{6}T\.\w+$`)
	// AudioMoth's expander restores the quiet intervals, and names each output after its own start.
	expandedNamePattern = compileLazily(`(?i)(?:^|_)\d{8}_\d{6}(?:_\d{3})?\.\w+$`)
)

func isTriggeredName(name string) bool {
	return strings.Contains(name, "T.") && triggeredNamePattern().MatchString(name)
}

// parseFileName takes the time from a name such as 20240903_193130.WAV if the metadata has none.
// Clips are excluded: one may be named after its source, but starts later.
func (r *recording) parseFileName(path string) {
	switch name, start := filepath.Base(path), r.triggeredStart; {
	case r.isTriggered && expandedNamePattern().MatchString(name):
		r.info.Recorded = parseNameTime(name)
		if start.ZoneKnown {
			r.info.Recorded = r.info.Recorded.InZone(start.Time.Location())
		}
	case r.isTriggered || isTriggeredName(name):
		r.info.Recorded = Clock{}
	case r.info.Recorded.IsZero() && r.info.Source == "":
		r.info.Recorded = parseNameTime(name)
	}
}

// parseNameTime returns the time in a file's name, or zero.
func parseNameTime(name string) Clock {
	if !strings.Contains(name, "19") && !strings.Contains(name, "20") { // which spares compiling the pattern
		return Clock{}
	}
	match := fileNameTimePattern().FindStringSubmatch(name)
	if match == nil {
		return Clock{}
	}
	separator, hour := match[4], strings.TrimRight(match[5], ".:")
	seconds, fraction, meridiem := match[7], match[8], match[9]
	const maxSymbols = 3
	if seconds == "" && separator != "T" && (separator == "" || len(separator) > maxSymbols || hour == "00") {
		return Clock{} // four digits may be an index
	}
	text := fmt.Sprintf("%s%s%s %s:%s:%s", match[1], match[2], match[3], hour, match[6], cmp.Or(seconds, "00"))
	text, layout := text+strings.Replace(fraction, "_", ".", 1), "20060102 15:04:05"
	if meridiem != "" {
		text, layout = text+strings.ToUpper(meridiem)+"M", "20060102 3:04:05PM"
	}
	t, _ := time.Parse(layout, text) // zero for an invalid date
	zoneText := match[10]
	if strings.HasPrefix(zoneText, "-") && separator != "T" && (seconds == "" || len(zoneText) == len("-05")) {
		return Clock{Time: t} // 0530-0600 is a range, and 053000-01 an index
	}
	zone, _ := ParseZone(zoneText) // nil if there is none
	return Clock{Time: t}.InZone(zone)
}
