package audio

import "testing"

func TestParseNameTime(t *testing.T) {
	for name, expected := range map[string]string{
		"S4A01234_20240501_053000.wav":     "2024-05-01T05:30:00",
		"SM3__0__20240501$053000_250.wav":  "2024-05-01T05:30:00.25",
		"20240501053000.wav":               "2024-05-01T05:30:00",
		"20240501-0530.wav":                "2024-05-01T05:30:00",
		"2024-05-01 05.30.00.m4a":          "2024-05-01T05:30:00",
		"2024_05_01_05_30_00.wav":          "2024-05-01T05:30:00",
		"2024-05-01-birdnet-05:30:00.wav":  "2024-05-01T05:30:00",
		"Audio 2024-05-01 at 05.30.00.ogg": "2024-05-01T05:30:00",
		"20240501T053000Z.flac":            "2024-05-01T05:30:00Z",
		"20240501T053000+1000_REC.flac":    "2024-05-01T05:30:00+10:00",
		"20240501T053000-0330.wav":         "2024-05-01T05:30:00-03:30",
		"Swift_20240501_053000(-0400).wav": "2024-05-01T05:30:00-04:00",
		"20240501_053000_UTC+2.wav":        "2024-05-01T05:30:00+02:00",
		"20240501_0530-0600.wav":           "2024-05-01T05:30:00",
		"20240501_053000_Zambia.wav":       "2024-05-01T05:30:00",
		"2024-05-01 7.30.00 PM.m4a":        "2024-05-01T19:30:00",
		"Swift_20240501_053000_-0500.wav":  "2024-05-01T05:30:00-05:00",
		"20240501T053000.5+10.wav":         "2024-05-01T05:30:00.5+10:00",
		"20240501_053000-01.wav":           "2024-05-01T05:30:00",
		"20240501_0001.wav":                "",
		"202405010530.wav":                 "",
		"20240231_053000.wav":              "",
		"20240501_take3.wav":               "",
		"20240501_clip_0012.wav":           "",
		"120240501_053000.wav":             "",
	} {
		if actual := parseNameTime(name).String(); actual != expected {
			t.Errorf("%s gives %q, expected %q", name, actual, expected)
		}
	}
}

func TestClockInZone(t *testing.T) {
	for text, expected := range map[string]string{
		"Europe/Dublin": "+01:00", "UTC": "Z", "-05:00": "-05:00",
		"+0545": "+05:45", "UTC-3": "-03:00", "+10": "+10:00",
	} {
		zone, err := ParseZone(text)
		if actual := parseNameTime("20240701_120000").InZone(zone).String(); actual != "2024-07-01T12:00:00"+expected {
			t.Errorf("%s gives %s and error %v, expected the offset %s", text, actual, err, expected)
		}
	}
	for _, text := range []string{"", "+15", "Mars/Olympus"} {
		if _, err := ParseZone(text); err == nil {
			t.Errorf("%q is accepted", text)
		}
	}
}
