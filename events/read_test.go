package events_test

import (
	"bytes"
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/earshot-audio/earshot/events"
	"github.com/earshot-audio/earshot/internal/testkit"
)

type list = []events.Event

func expandTabs(text string) string { return strings.ReplaceAll(text, "|", "\t") }

func assertEqual(t *testing.T, expected, actual any) {
	t.Helper()
	if diff := cmp.Diff(expected, actual); diff != "" {
		t.Errorf("-expected +actual:\n%s", diff)
	}
}

const dcaseHeader = "filename|onset|offset|event_label\n"

const ravenHeader = "Selection|View|Channel|Begin Time (s)|End Time (s)|"

var (
	withoutFiles = list{{Start: 1.5, End: 2.25, Label: "dog"}, {Start: 0, End: 1, Label: "café"}}
	withFiles    = list{{File: "a.wav", Start: 1.5, End: 2.25, Label: "dog"}, {File: "b.wav", End: 1, Label: "café"}}
)

var validInputs = map[string]struct {
	text     string
	expected list
}{
	"empty":                   {" \n", nil},
	"audacity":                {"1.5|2.25|dog\n0|1|café\n", withoutFiles},
	"title, padding and CRLF": {"\ufeffMy labels\r\n\r\n 1.5 | 2.25 | dog ||\r\n||\r\n0|1|cafe\u0301", withoutFiles},
	"decimal commas":          {"1,5|2,25|dog\n0|1|café", withoutFiles},
	"semicolons":              {"1,5;2,25;dog\n0;1;café", withoutFiles},
	"commas":                  {"1.5, 2.25, \"dog\"\n0,1,café", withoutFiles},
	"bands, points and no label": {
		"1|1\n\\|-1|-1\n2|3|5\" pipe\n\\|100.5|200\n",
		list{{Start: 1, End: 1}, {Start: 2, End: 3, Label: `5" pipe`, Low: 100.5, High: 200}},
	},
	"quoted tab":           {"start|note|end|label\n1|\"a|5\"|2|dog\n", list{{Start: 1, End: 2, Label: "dog"}}},
	"numbered labels":      {"1|2|7\n", list{{Start: 1, End: 2, Label: "7"}}},
	"dcase":                {dcaseHeader + "a.wav|1.5|2.25|dog\nquiet.wav|||\nb.wav|0|1|café\n", withFiles},
	"dcase without header": {"quiet.wav\na.wav|1.5|2.25|dog\nstill.wav\nb.wav|0|1|café\n", withFiles},
	"dcase without files":  {"onset|offset|event_label\n1.5|2.25|dog\n0|1|café\n", withoutFiles},
	"dcase with scenes":    {"a.wav|street|1.5|2.25|dog|mixture\nb.wav|street|0|1|café|mixture\n", withFiles},
	"durations":            {"Label,Start,Duration\ndog,1.5,0.75\ncafé,0,1\n", withoutFiles},
	"raven with two views": {
		ravenHeader + "Annotation|Species|Notes\n1|Waveform 1|1|1.5|2.25||dog\n1|Spectrogram 1|1|1.5|2.25||dog\n" +
			"2|Waveform 1|1|0|1||café|faint\n", withoutFiles,
	},
	"raven with a custom column": {
		ravenHeader + "Peak Freq (Hz)|Who\n1|S|1|1.5|2.25|800|dog\n2|S|1|0|1|900|café\n", withoutFiles,
	},
	"raven across files": {
		ravenHeader + "Begin Path|File Offset (s)|Species\n" +
			"1|S|1|1.5|2.25|a.wav|1.5|dog\n2|S|1|63.1|64.1|b.wav|0|café\n", withFiles,
	},
	"milliseconds": {"start_ms,end_ms,label\n1500,2250,dog\n0,1000,café\n", withoutFiles},
	"samples": {
		"onset_sample,offset_sample,sample_rate,label\n12000,18000,8000,dog\n0,100,100,café\n", withoutFiles,
	},
	"species before class": {"file,start,duration,class,species\na.wav,1.5,0.75,M,dog\nb.wav,0,1,M,café\n", withFiles},
	"negative times":       {"-3|-1|early\n\\|1|2\n1.5|2.25|dog\n-0.5|1|café\n", withoutFiles},
	"crowsetta": {
		"label,onset_s,offset_s,onset_sample,offset_sample,notated_path,annot_path,sequence,annotation\n" +
			"dog,1.5,2.25,48000,72000,a.wav,a.xml,0,0\ncafé,0,1,0,32000,b.wav,b.xml,0,1\n", withFiles,
	},
	"directories": {
		"folder,file,start,end,class,Species Name\nnorth,a.wav,1,2,Aves,owl\n",
		list{{File: "north/a.wav", Start: 1, End: 2, Label: "owl"}},
	},
	"pandas index": {",name,start_seconds,stop_seconds\n0,dog,1.5,2.25\n1,café,0,1\n", withoutFiles},
	"kaleidoscope": {
		"INDIR,FOLDER,IN FILE,CHANNEL,OFFSET,DURATION,DATE,TIME,AUTO ID*,MANUAL ID\n" +
			"C:\\card,pond,a.wav,0,3,2,2025-06-01,21:00:00,MYOLUC,EPTFUS\nC:\\card,,b.wav,0,0,1,,,LASCIN,\n",
		list{
			{File: `C:\card/pond/a.wav`, Start: 3, End: 5, Label: "EPTFUS"},
			{File: `C:\card/b.wav`, End: 1, Label: "LASCIN"},
		},
	},
	"warbleR": {
		`"","sound.files","channel","selec","start","end","bottom.freq","top.freq"` + "\n" +
			`"1","a.wav",1,1,1,2,2.5,NA`,
		list{{File: "a.wav", Start: 1, End: 2, Low: 2500}},
	},
	"birdnet": {
		ravenHeader + "Common Name|Species Code|Confidence|Begin Path|File Offset (s)\n" +
			"1|S|1|0|3|nocall|nocall|1.0|/a.wav|0\n2|S|1|63|66|Wren|winwre4|0.5|/b.wav|3\n",
		list{{File: "/b.wav", Start: 3, End: 6, Label: "Wren", Probability: 0.5}},
	},
	"dcase few-shot": {
		"Audiofilename,Starttime,Endtime,dog,café\na.wav,1.5,2.25,POS,NEG\na.wav,4,5,UNK,UNK\nb.wav,0,1,NEG,POS\n",
		withFiles,
	},
	"json": {
		`{"state":"start","start":1.5,"label":"dog"}
{"state":"end","start":1.5,"end":2.25,"label":"dog"}

{"start":0,"end":1,"label":"café"}`, withoutFiles,
	},
	"csv": {
		"file,start,end,label,probability,level_dbfs\n'-a.wav,1,2,'=1+1,0.9,-20\n",
		list{{File: "-a.wav", Start: 1, End: 2, Label: "=1+1", Probability: 0.9, Level: -20}},
	},
}

func TestRead(t *testing.T) {
	encoder := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder()
	for name, test := range validInputs {
		t.Run(name, func(t *testing.T) {
			text := expandTabs(test.text)
			utf16, _ := encoder.String(strings.TrimPrefix(text, "\ufeff"))
			for _, encoded := range []string{text, utf16} {
				assertEqual(t, test.expected, decodeList(t, encoded))
			}
		})
	}
}

var invalidInputs = map[string]string{
	"some notes\n":                  "not an event list",
	"1|2|dog\n3|x|cat\n":            `line 2: end: "x" is not a time`,
	"1o|2|dog\n3|4|cat\n":           `line 1: start: "1o" is not a time`,
	"1.0 2.0 dog\n3|4|cat\n":        `line 1: start: "1.0 2.0 dog" is not a time`,
	"1|2|dog\n4|3|cat\n":            "line 2: end is 3, expected at least start (4)",
	"1|NaN|dog\n":                   "line 1",
	"1,5,2,5,dog\n":                 "line 1: 5 cells, expected at most 4",
	"1,500|2,500|dog\n":             "decimals or thousands",
	"\\|100|200\n":                  "line 1: frequency range with no preceding label",
	"start|label\n1|dog\n":          "no column named end",
	"1|2|caf\xe9\n":                 `line 1: the label "caf\xe9" is not UTF-8`,
	`{"start":1,"label":"dog"}`:     "line 1: start is 1 and end is NaN",
	"a.wav|1|2|dog\nb.wav 1 2 dog":  "line 2",
	"start,end,label\n1,2,\"dog\n3": "line 2 has a stray quotation mark",

	ravenHeader + "Who|What\n1|S|1|1|2|dog|bark\n": `has ["Who" "What"], and any could be the label`,

	"t0,t1,who\n1,2,dog\n":                                                       `the header "t0,t1,who" has no`,
	"sample_rate,48000\ngain,2\n":                                                "not an event list",
	"start,onset,end,label\n1,2,3,dog\n":                                         "any could be the start",
	"start,end,class,category\n1,2,a,b\n":                                        "any could be the label",
	"start,end,species,annotation\n1,2,owl,x\n3,4,,wren\n":                       "any could be the label",
	"start,end,label,file_id\n1,2,dog,17\n":                                      `"file_id", which may be the file`,
	"start_sample,end_sample,label\n1,2,dog\n":                                   "need a column sample_rate",
	ravenHeader + "Begin File|Species\n1|S|1|1|2|a.wav|x\n2|S|1|61|62|b.wav|x\n": "add the measurement File Offset",
}

func TestReadErrors(t *testing.T) {
	for text, expected := range invalidInputs {
		_, err := events.Read(strings.NewReader(expandTabs(text)))
		if err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%q: error is %v, expected to contain %q", text, err, expected)
		}
	}
}

func TestReadFieldSamples(t *testing.T) {
	newRavenEvent := func(label string) events.Event {
		return events.Event{Start: 1.897648165999982, End: 4.110570810999974, Label: label, Low: 1326.3, High: 3266.5}
	}
	spinetail := events.Event{Start: 0.101385, End: 0.36752, Label: "SP", Low: 6441.064453, High: 12296.577148}
	for name, expected := range map[string]struct {
		count int
		first events.Event
	}{
		"EmptyExample.Table.1.selections.txt":                  {},
		"MSD-0003_20180427_2minstart00.Table.1.selections.txt": {10, newRavenEvent("WOTH")},
		"raven_with_Annotation_col.txt":                        {1, newRavenEvent("CSWA")},
		"spinetail.txt":                                        {18, spinetail},
	} {
		actual, err := events.ReadFile(testkit.Data(t, "field", name))
		if err != nil || len(actual) != expected.count {
			t.Fatalf("%s: %d events and error %v, expected %d events", name, len(actual), err, expected.count)
		}
		if expected.count > 0 {
			assertEqual(t, expected.first, actual[0])
		}
	}
}

func encodeList(t *testing.T, format events.Format, all list) string {
	t.Helper()
	var text bytes.Buffer
	w := events.NewWriter(&text, format)
	for _, e := range all {
		if err := w.Write(e); err != nil {
			t.Fatal(err)
		}
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return text.String()
}

func decodeList(t *testing.T, text string) list {
	t.Helper()
	decoded, err := events.Read(strings.NewReader(text))
	if err != nil {
		t.Fatalf("%v, in %q", err, text)
	}
	return decoded
}

var formats = []events.Format{events.Audacity, events.Raven, events.DCASE}

func TestLabelsRoundTripWithFormulasEscaped(t *testing.T) {
	for _, format := range formats {
		for label, expected := range map[string]string{
			"": "", "=1+1": "=1+1", `"=1"`: `"=1"`, "a\tb\nc": "a b c", "7": "7", "a,b;c": "a,b;c", "start": "start",
		} {
			text := encodeList(t, format, list{{Start: 1, End: 2.5, Label: label}})
			if strings.Contains(text, "\t=") || strings.Contains(text, "\t\"=") {
				t.Errorf("%s: unescaped formula in %q", format, text)
			}
			assertEqual(t, list{{Start: 1, End: 2.5, Label: expected}}, decodeList(t, text))
		}
		assertEqual(t, 0, len(decodeList(t, encodeList(t, format, nil))))
	}
}

func TestCSVAndJSONRoundTripDetectionFields(t *testing.T) {
	expected := list{{File: "=a,b.wav", Start: 1.25, End: 2.5, Label: `=1+"1"`, Probability: 0.875, Level: -20.5}}
	if err := expected[0].Time.UnmarshalText([]byte("2024-05-01T05:30:01.25Z")); err != nil {
		t.Fatal(err)
	}
	for _, format := range []events.Format{events.CSV, events.JSON} {
		assertEqual(t, expected, decodeList(t, encodeList(t, format, expected)))
	}
	if text := encodeList(t, events.CSV, expected); strings.Count(text, `"'=`) != 2 {
		t.Errorf("unescaped formula in %q", text)
	}
}

func TestWriteSeveralRecordings(t *testing.T) {
	var text bytes.Buffer
	w := events.NewWriter(&text, events.Raven)
	w.BeginRecording(60)
	firstErr := w.Write(withFiles[0])
	w.BeginRecording(5)
	if err := errors.Join(firstErr, w.Write(withFiles[1]), w.Close()); err != nil {
		t.Fatal(err)
	}
	if !strings.Contains(text.String(), expandTabs("\n2|Spectrogram 1|1|60.000000|61.000000|")) {
		t.Errorf("times are not cumulative in %q", &text)
	}
	assertEqual(t, withFiles, decodeList(t, text.String()))
	assertEqual(t, withFiles, decodeList(t, encodeList(t, events.DCASE, withFiles)))

	w = events.NewWriter(&text, events.Audacity)
	if w.Write(withFiles[0]) != nil || w.Write(withFiles[1]) == nil {
		t.Error("expected Audacity format to accept one recording and reject a second")
	}
}

// FuzzRead checks that parsed events can be scored, and survive a round trip.
func FuzzRead(f *testing.F) {
	for _, test := range validInputs {
		f.Add(expandTabs(test.text))
	}
	for text := range invalidInputs {
		f.Add(expandTabs(text))
	}
	f.Fuzz(func(t *testing.T, text string) {
		parsed, err := events.Read(strings.NewReader(text))
		if err != nil {
			return
		}
		for i := range parsed {
			parsed[i].File = "a.wav"
		}
		scores, err := events.Compare(parsed, parsed, events.DefaultSettings())
		if err != nil || scores.Events.Correct != int64(len(parsed)) || scores.FalseAlarms != 0 {
			t.Fatalf("self-comparison gave %+v and error %v, expected a perfect score", scores, err)
		}
		for _, format := range formats {
			assertEqual(t, len(parsed), len(decodeList(t, encodeList(t, format, parsed))))
		}
	})
}
