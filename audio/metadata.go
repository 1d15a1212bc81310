package audio

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/xml"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// Info describes a whole recording as it is stored, regardless of the [Options].
type Info struct {
	Format   string `json:"format"` // "wav", "flac", "mp3", "opus", "raw", or an ffmpeg name such as "aac" or "aiff"
	Rate     int    `json:"rate"`   // Hz
	Channels int    `json:"channels"`
	Frames   int64  `json:"frames"` // samples per channel; -1 if unknown
	// Estimated is set if Frames comes from a bit rate or a rounded duration.
	Estimated bool `json:"estimated,omitzero"`
	// Recorded is the time of the first sample, if the recorder stored it. It is zero for triggered
	// recordings, which omit their quiet intervals.
	Recorded Clock `json:"recorded,omitzero"`
	// TimeExpansion is the factor by which the recorder slowed the sound, or 0. Rate is the slowed rate.
	TimeExpansion float64 `json:"time_expansion,omitzero"`
	// Recorder and Serial are the recorder's model and serial number, if it stored them.
	Recorder string `json:"recorder,omitzero"`
	Serial   string `json:"serial,omitzero"`
	// Source names the recording that this one was extracted from; see [WriteWAV].
	Source string `json:"source,omitzero"`
}

// Seconds returns the duration, or -1 if it is unknown.
func (i Info) Seconds() float64 {
	if i.Frames < 0 || i.Rate == 0 {
		return -1
	}
	return float64(i.Frames) / float64(i.Rate)
}

// ClockAt returns the wall-clock time at an offset, corrected for time expansion, or zero if Recorded is.
func (i Info) ClockAt(seconds float64) Clock {
	if i.Recorded.IsZero() {
		return Clock{}
	}
	if i.TimeExpansion > 0 {
		seconds /= i.TimeExpansion
	}
	elapsed := time.Duration(seconds * float64(time.Second)).Round(time.Microsecond)
	return Clock{i.Recorded.Time.Add(elapsed), i.Recorded.ZoneKnown}
}

// InZone returns the info with [Clock.InZone] applied to Recorded.
func (i Info) InZone(zone *time.Location) Info {
	i.Recorded = i.Recorded.InZone(zone)
	return i
}

// metadata is what recorders and [WriteWAV] store beside the samples. Invalid values are ignored.
type metadata struct {
	guanoTime, wamdTime, commentTime Clock
	recorder, serial                 string
	timeExpansion                    float64
	isTriggered                      bool
	source                           string
}

func (r *recording) setMetadata(m metadata) {
	r.isTriggered = m.isTriggered
	r.info.TimeExpansion = m.timeExpansion
	r.info.Source = m.source
	r.info.Recorder, r.info.Serial = m.recorder, m.serial
	clocks := []Clock{m.guanoTime, m.wamdTime, m.commentTime}
	var start Clock
	if i := slices.IndexFunc(clocks, func(c Clock) bool { return c.ZoneKnown }); i >= 0 {
		start = clocks[i]
	}
	if start = cmp.Or(start, m.guanoTime, m.wamdTime); m.isTriggered {
		r.triggeredStart = start
	} else {
		r.info.Recorded = start
	}
}

func compileLazily(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

var (
	shortOffsetPattern     = compileLazily(`([+-])(\d:\d\d)$`)
	audioMothSerialPattern = compileLazily(` by AudioMoth ([0-9A-F]{16})`)
	audioMothPattern       = compileLazily(
		`Recorded at (\d\d:\d\d:\d\d(?:\.\d+)? \d\d/\d\d/\d{4}) \((UTC[^)]*)\)`)
)

const maxTimeExpansion = 1000

// parseTimestamp allows for Wildlife Acoustics' recorders, which write a space for the T, and may write -7:00.
func parseTimestamp(text string) (c Clock) {
	text = shortOffsetPattern().ReplaceAllString(strings.Replace(text, " ", "T", 1), "${1}0$2")
	_ = c.UnmarshalText([]byte(text)) // which leaves it zero
	return c
}

func trimValue(text string) string { return strings.ToValidUTF8(strings.Trim(text, " \t\r\n\x00"), "") }

// parseWAMD parses a Song Meter's fields. Each is a 16-bit identifier, a 32-bit length and a value.
func (m *metadata) parseWAMD(body []byte) {
	const headerBytes, modelID, serialID, timestampID, timeExpansionID = 6, 1, 2, 5, 15
	for len(body) >= headerBytes {
		id, length := binary.LittleEndian.Uint16(body), int64(binary.LittleEndian.Uint32(body[2:]))
		if length > int64(len(body)-headerBytes) {
			return
		}
		value := body[headerBytes:][:length]
		body = body[headerBytes+length:]
		switch id {
		case modelID:
			m.recorder = trimValue(string(value))
		case serialID:
			m.serial = trimValue(string(value))
		case timestampID:
			m.wamdTime = parseTimestamp(trimValue(string(value)))
		case timeExpansionID:
			if len(value) >= 2 {
				m.setTimeExpansion(float64(binary.LittleEndian.Uint16(value)))
			}
		}
	}
}

func (m *metadata) setTimeExpansion(factor float64) {
	if factor > 1 && factor <= maxTimeExpansion {
		m.timeExpansion = factor
	}
}

// parseGUANO parses the "key: value" lines that bat recorders write.
func (m *metadata) parseGUANO(body []byte) {
	for line := range strings.Lines(string(body)) {
		key, value, _ := strings.Cut(line, ":")
		value = trimValue(value)
		switch strings.TrimSpace(key) {
		case "Timestamp":
			m.guanoTime = parseTimestamp(value)
		case "TE":
			factor, _ := strconv.ParseFloat(value, 64) // 0 if it is invalid
			m.setTimeExpansion(factor)
		case "Model":
			m.recorder = value
		case "Serial":
			m.serial = value
		case "Original Filename":
			m.isTriggered = m.isTriggered || isTriggeredName(value)
		}
	}
}

// parseComment finds and parses AudioMoth's comment in a list of tags.
func (m *metadata) parseComment(body []byte) {
	if !bytes.Contains(body, []byte("Recorded at ")) {
		return
	}
	match := audioMothPattern().FindStringSubmatch(string(body))
	if match == nil {
		return
	}
	m.recorder = cmp.Or(m.recorder, "AudioMoth")
	if serial := audioMothSerialPattern().FindSubmatch(body); serial != nil {
		m.serial = string(serial[1])
	}
	zone, err := ParseZone(match[2])
	if err != nil {
		return
	}
	if t, err := time.ParseInLocation("15:04:05 02/01/2006", match[1], zone); err == nil {
		m.commentTime = Clock{Time: t, ZoneKnown: true}
	}
	// The comment identifies a triggered recording even after it is renamed.
	m.isTriggered = m.isTriggered || bytes.Contains(body, []byte("Amplitude threshold was")) ||
		bytes.Contains(body, []byte("Frequency trigger"))
}

// An ixmlDocument is the chunk in which a clip names its source.
type ixmlDocument struct {
	XMLName xml.Name `xml:"BWFXML"`
	Earshot struct {
		Version int    `xml:"VERSION"`
		Source  string `xml:"SOURCE"`
	} `xml:"EARSHOT"`
}

func (m *metadata) parseIXML(body []byte) {
	var document ixmlDocument
	if bytes.Contains(body, []byte("<EARSHOT>")) && xml.Unmarshal(body, &document) == nil {
		m.source = document.Earshot.Source
	}
}
