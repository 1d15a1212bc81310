package audio

import (
	"encoding/json"
	"errors"
	"testing"

	"github.com/earshot-audio/earshot/internal/testkit"
)

func newGUANOChunk(lines string) []byte {
	return newChunk("guan", []byte("GUANO|Version: 1.0\n"+lines))
}

func newAudioMothChunk(comment string) []byte {
	return newChunk("LIST", packBytes(le, "INFO", newChunk("ICMT", []byte("Recorded at "+comment+"\x00"))))
}

// newAnnotatedWAV returns a WAV file with chunks before and after its samples.
func newAnnotatedWAV(before, after []byte) []byte {
	return newRIFF(newFormatChunk(1, 1, 8000, 8), before, newChunk("data", make([]byte, 101)), after)
}

func TestRecordingTimeIsParsed(t *testing.T) {
	const triggeredGUANO = "Timestamp: 2024-09-03T19:31:30Z\nOriginal Filename:20240903_193130T.WAV"
	zonedComment := newAudioMothChunk("10:25:00 04/05/2020 (UTC+2)")
	for i, c := range []struct {
		name          string
		before, after []byte
		expected      string
	}{
		{"a.wav", nil, nil, ""},
		{"a.wav", newGUANOChunk("Timestamp: 2024-09-03T19:31:30+01:00\n"), nil, "2024-09-03T19:31:30+01:00"},
		{"a.wav", nil, newGUANOChunk("Timestamp:2024-09-03T19:31:30.250123Z\x00\x00"), "2024-09-03T19:31:30.25Z"},
		{"a.wav", nil, newGUANOChunk("Timestamp: 2024-09-03T19:31:30\r\nWA|Timestamp: 1\r\n"), "2024-09-03T19:31:30"},
		{"a.wav", nil, newGUANOChunk("Timestamp: 2024-09-03 19:31:30-7:00"), "2024-09-03T19:31:30-07:00"},
		{"a.wav", nil, newGUANOChunk("Timestamp: 2024-09-03T19:31:30+0530"), "2024-09-03T19:31:30+05:30"},
		{"a.wav", nil, newGUANOChunk("Timestamp: yesterday"), ""},
		{"a.wav", newAudioMothChunk("10:25:00 04/05/2020 (UTC) by AudioMoth"), nil, "2020-05-04T10:25:00Z"},
		{"a.wav", newAudioMothChunk("10:25:00 04/05/2020 (UTC+10)"), nil, "2020-05-04T10:25:00+10:00"},
		{"a.wav", newAudioMothChunk("10:25:00 04/05/2020 (UTC-3:30)"), nil, "2020-05-04T10:25:00-03:30"},
		{"a.wav", newAudioMothChunk("10:25:00 04/05/2020 (UTC-0:30)"), nil, "2020-05-04T10:25:00-00:30"},
		{"a.wav", newAudioMothChunk("10:25:00 04/13/2020 (UTC)"), nil, ""},
		{"a.wav", zonedComment, newGUANOChunk("Timestamp: 2020-05-04T10:25:00"), "2020-05-04T10:25:00+02:00"},
		{"SITE4_20180530_213516_x.WAV", nil, nil, "2018-05-30T21:35:16"},
		{"20180530_213516/a_b.wav", nil, nil, ""},
		{"20181330_213516.wav", nil, nil, ""},
		{"920180530_213516.wav", nil, nil, ""},
		{"20180530_213516.wav", nil, newGUANOChunk("Timestamp: 2024-09-03T19:31:30Z"), "2024-09-03T19:31:30Z"},
		// Triggered recordings, also after renaming.
		{"20240903_193130T.WAV", newAudioMothChunk("19:31:30 03/09/2024 (UTC)"), nil, ""},
		{"pond.WAV", nil, newGUANOChunk(triggeredGUANO), ""},
		// But not after expansion.
		{"20240903_193152_250.WAV", nil, newGUANOChunk(triggeredGUANO), "2024-09-03T19:31:52.25Z"},
		{
			"owl.wav", nil, newChunk("wamd", []byte("\x05\x00\x19\x00\x00\x002016-05-17 16:00:00+10:00")),
			"2016-05-17T16:00:00+10:00",
		},
		{"owl.wav", nil, newChunk("wamd", []byte("\x05\x00\xff\xff\xff\xff2016")), ""},
		{"a.wav", newAudioMothChunk("19:31:30 03/09/2024 (UTC). Amplitude threshold was 4%"), nil, ""},
	} {
		info := must(Probe(t.Context(), writeTempFile(t, c.name, newAnnotatedWAV(c.before, c.after))))
		if actual := info.Recorded.String(); actual != c.expected || info.Frames != 101 {
			t.Errorf("case %d: time is %q with %d frames, expected %q", i, actual, info.Frames, c.expected)
		}
	}
}

func TestRecordingTimeOfRealFiles(t *testing.T) {
	for name, expected := range map[string]string{
		"metadata.wav":                        "2020-04-04T10:25:00Z",
		"audiomoth_gps.wav":                   "2024-05-28T10:00:00Z",
		"20180530_213516-EPTSER-LR_0_0.5.wav": "2018-05-30T21:35:16",
		"AudiomothNoBatCalls.WAV":             "", // triggered
	} {
		if actual := must(Probe(t.Context(), testkit.Data(t, "field", name))).Recorded.String(); actual != expected {
			t.Errorf("%s: time is %q, expected %q", name, actual, expected)
		}
	}
}

func TestRecordingTimeIsParsedFromFLAC(t *testing.T) {
	testkit.Slow(t)
	flac := transcode(t, newAnnotatedWAV(newAudioMothChunk("10:25:00 04/05/2020 (UTC)"), nil), "a.flac")
	if actual := readAsFile(t, flac, Options{}).info.Recorded.String(); actual != "2020-05-04T10:25:00Z" {
		t.Errorf("time is %q", actual)
	}
}

func TestInfoTimeExpansionAndJSONRoundTrip(t *testing.T) {
	info := readAsFile(t, newAnnotatedWAV(nil, newGUANOChunk("TE: 10\nTimestamp: 2024-09-03T23:59:59")), Options{}).info
	if actual := info.ClockAt(15).String(); actual != "2024-09-04T00:00:00.5" {
		t.Errorf("15 s in, the clock is %q", actual)
	}
	const expected = `{"format":"wav","rate":8000,"channels":1,"frames":101,` +
		`"recorded":"2024-09-03T23:59:59","time_expansion":10}`
	var decoded Info
	actual := must(json.Marshal(info))
	if string(actual) != expected || json.Unmarshal(actual, &decoded) != nil || decoded != info {
		t.Errorf("JSON is %s, which decodes to %+v", actual, decoded)
	}
}

func FuzzMetadata(f *testing.F) {
	f.Add(newGUANOChunk("Timestamp: 2024-09-03 19:31:30-7:00\nTE: 10\nOriginal Filename: x")[8:], "a.wav")
	f.Add(newAudioMothChunk("10:25:00 04/05/2020 (UTC-3:30)"), "20240903_193130T.WAV")
	f.Add([]byte("<BWFXML><EARSHOT><SOURCE>a</SOURCE></EARSHOT></BWFXML>"), "x_20240903_193130.wav")
	f.Fuzz(func(t *testing.T, body []byte, name string) {
		var m metadata
		var r recording
		m.parseGUANO(body)
		m.parseComment(body)
		m.parseIXML(body)
		r.setMetadata(m)
		r.parseFileName(name)
		text, err := json.Marshal(r.info)
		var decoded Info
		err = errors.Join(err, json.Unmarshal(text, &decoded))
		if err != nil || decoded.Recorded.String() != r.info.Recorded.String() {
			t.Errorf("%+v became %s and %+v: %v", r.info, text, decoded, err)
		}
	})
}
