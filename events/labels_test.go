package events_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/earshot-audio/earshot/events"
	"github.com/earshot-audio/earshot/internal/testkit"
)

// writeTree writes some files in a new working directory. A recording's text is its content.
func writeTree(t *testing.T, texts map[string]string) (recordings []string) {
	t.Chdir(t.TempDir())
	for name, text := range texts {
		testkit.WriteFile(t, name, []byte(expandTabs(text)))
		if strings.EqualFold(filepath.Ext(name), ".wav") {
			recordings = append(recordings, name)
		}
	}
	return recordings
}

func TestReadLabels(t *testing.T) {
	texts := map[string]string{
		"gps.WAV": "", "gps.txt": "1|2|gps", "gps.CSV": "PPS_NUMBER,AUDIOMOTH_TIME,SAMPLES\n0,2024-05-28T10:00:00,0\n",
		"CONFIG.TXT": "Sample rate (Hz) : 48000\n", "unlabelled.wav": "", "unlabelled.txt": "notes on the weather",
		"empty.wav": "", "empty.wav.txt": "",
		"a.wav": "", "b.wav": "",
		"a.Table.7.selections.txt": ravenHeader + "Begin Path|File Offset (s)|Species\n" +
			`1|S|1|1|2|D:\card\a.wav|1|a` + "\n" + `2|S|1|61|62|D:\card\b.wav|1|b`,
		"json.wav": "", "json.json": `{"file":"elsewhere/renamed.wav","start":1,"end":2,"label":"json"}`,
		"audio/c.wav": "", "tables/all.csv": "file,start,end,label\nc.wav,1,2,c\n",
		"results.csv": "file,start,end,label,probability\nunlabelled.wav,1,2,guess,0.6\n",
	}
	l, err := new(events.Reader).ReadLabels(t.Context(), ".", writeTree(t, texts))
	if err != nil {
		t.Fatal(err)
	}
	var expected list
	for _, file := range []string{"a.wav", "audio/c.wav", "b.wav", "gps.WAV", "json.wav"} {
		label, _, _ := strings.Cut(filepath.Base(file), ".")
		expected = append(expected, events.Event{File: file, Start: 1, End: 2, Label: label})
	}
	assertEqual(t, expected, l.Events)
	assertEqual(t, len(expected)+1, len(l.Recordings))

	if err := os.WriteFile("gps.tsv", []byte("3\t4\tother\n"), 0o666); err != nil {
		t.Fatal(err)
	}
	if _, err := new(events.Reader).ReadLabels(t.Context(), "gps.WAV", []string{"gps.WAV"}); err == nil {
		t.Error("error is nil, expected one for two lists")
	}
}

func TestReadDirectoryCountsARepeatedEventOnce(t *testing.T) {
	writeTree(t, map[string]string{
		"a.txt": "1|2|owl", "a.csv": "file,start,end,label\ncard/a.wav,1,2,owl\n", "b.txt": "",
		"all.csv": "file,start,end,label\n/card/a.wav,1,2,owl\n/card/c.wav,3,4,owl\n",
	})
	l, err := new(events.Reader).ReadDirectory(t.Context(), ".")
	if err != nil || len(l.Events) != 2 || len(l.Recordings) != 3 {
		t.Errorf("the list is %+v and error is %v, expected 2 events in 3 recordings", l, err)
	}
}

func TestTimesInSamplesTakeTheRecordingsRate(t *testing.T) {
	writeTree(t, map[string]string{"a.csv": "onset_sample,offset_sample,label\n4000,12000,dog\n"})
	testkit.WriteFile(t, "a.wav", testkit.WAV(8000, testkit.Silence(8000, 2)))
	actual, err := events.ReadFile("a.csv")
	assertEqual(t, []any{list{{Start: 0.5, End: 1.5, Label: "dog"}}, nil}, []any{actual, err})
}

func TestColumnsOverrideNames(t *testing.T) {
	r := events.Reader{Columns: events.Columns{"start": "t0 (ms)", "end": "t1 (ms)", "label": "who"}}
	l, err := r.Read(strings.NewReader("t0 (ms),t1 (ms),who,label,notes\n1500,2250,dog,x,12 \xb0C\n0,1000,café,y,\n"))
	if err != nil {
		t.Fatal(err)
	}
	assertEqual(t, withoutFiles, l.Events)
}

func TestRecordingsPairOnlyIfTheirDirectoriesAgree(t *testing.T) {
	for names, isExpected := range map[[2]string]bool{
		{"siteA/0500.wav", "siteB/0500.wav"}:               false,
		{"/data/A/2024/0500.wav", "/data/B/2024/0500.wav"}: false,
		{`C:\field\a.WAV`, "/data/a.flac"}:                 false,
		{`C:\field\north\a.WAV`, "/data/north/a.flac"}:     true,
		{"siteA/0500", "/card/siteA/0500.wav"}:             true,
		{"0500.wav", "../card/0500.flac"}:                  true,
	} {
		reference := list{{File: names[0], End: 1, Label: "owl"}}
		estimate := list{{File: names[1], End: 1, Label: "Owl"}}
		scores, err := events.Compare(reference, estimate, events.DefaultSettings())
		if err != nil || scores.Events.F1() == 1 != isExpected || scores.UnlabelledCount == 0 != isExpected {
			t.Errorf("%q: scores are %+v and error is %v", names, scores, err)
		}
	}
	estimate := list{{File: "A/0500.wav"}, {File: "B/0500.wav"}}
	if _, err := events.Compare(list{{File: "0500.wav"}}, estimate, events.DefaultSettings()); err == nil {
		t.Error("error is nil, expected one for a name that fits two recordings")
	}
}
