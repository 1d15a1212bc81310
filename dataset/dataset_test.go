package dataset_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/dataset"
	"github.com/earshot-audio/earshot/internal/testkit"
	"github.com/earshot-audio/earshot/warning"
)

type items = []dataset.Item

// enterTempDirectory changes to a new directory, and creates a distinct WAV file for each name.
func enterTempDirectory(t *testing.T, names ...string) {
	t.Helper()
	t.Chdir(t.TempDir())
	for _, name := range names {
		writeFile(t, name, makeWAV(name))
	}
}

// makeWAV returns a valid WAV file, because any other content would be passed to ffmpeg.
func makeWAV(suffix string) string {
	return string(testkit.WAV(8000, make([]float32, 25_000))) + suffix
}

func writeFile(t *testing.T, name, content string) string {
	t.Helper()
	return testkit.WriteFile(t, name, []byte(content))
}

func parseConditions(t *testing.T, texts []string) (where []dataset.Condition) {
	t.Helper()
	for _, text := range texts {
		condition, err := dataset.ParseCondition(text)
		if err != nil {
			t.Fatal(err)
		}
		where = append(where, condition)
	}
	return where
}

func openDataset(t *testing.T, path string, where ...string) *dataset.Dataset {
	t.Helper()
	d, err := dataset.Open(t.Context(), path, parseConditions(t, where)...)
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func assertEqual(t *testing.T, expected, actual any) {
	t.Helper()
	if diff := cmp.Diff(expected, actual, cmp.Transformer("slashes", filepath.ToSlash)); diff != "" {
		t.Errorf("-expected +actual:\n%s", diff)
	}
}

func assertWarnings(t *testing.T, actual []warning.Warning, substrings ...string) {
	t.Helper()
	contains := func(w warning.Warning, substring string) bool { return strings.Contains(w.Message, substring) }
	if !slices.EqualFunc(actual, substrings, contains) {
		t.Errorf("warnings are %q, expected to contain %q", actual, substrings)
	}
}

func assertContains(t *testing.T, actual any, substring string) {
	t.Helper()
	if !strings.Contains(fmt.Sprint(actual), substring) {
		t.Errorf("text is %q, expected to contain %q", actual, substring)
	}
}

func TestOpenDirectory(t *testing.T) {
	enterTempDirectory(t, "d/dog/-a b.WAV", "d/dog/night/狗.mp3", "d/cafe\u0301/x.flac", "d/=1+1/x.wav",
		"d/root.wav", "d/dog/._a.wav", "d/.git/x.wav", "d/__MACOSX/x.wav")
	writeFile(t, "d/dog/Thumbs.db", "pictures")
	writeFile(t, "d/notes/x.txt", "words")
	d := openDataset(t, "d/")
	assertEqual(t, []string{"=1+1", "café", "dog"}, d.Classes())
	assertEqual(t, []int{0, 1, 2, 2}, d.Labels())
	assertEqual(t, []int{0, 1, 2, 3}, d.Groups())
	assertWarnings(t, d.Warnings, "class directories: root.wav")
	assertEqual(t, []int{1, 0}, d.Subset([]int{3, 1}).Labels())
	assertEqual(t, []string{"=1+1", "café"}, openDataset(t, "d", "label!=DOG").Classes())
	assertEqual(t, []string{"=1+1"}, openDataset(t, "d", "label==1+1").Classes())

	if _, err := dataset.Open(t.Context(), "d/dog/night"); !errors.Is(err, dataset.ErrNoClasses) {
		t.Errorf("error is %v, expected ErrNoClasses", err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := dataset.Open(ctx, "d"); !errors.Is(err, context.Canceled) {
		t.Errorf("error is %v, expected context.Canceled", err)
	}
}

func TestOpenAcceptsManifestVariants(t *testing.T) {
	enterTempDirectory(t, "d/x/a.wav", "d/b c.wav")
	expected := items{
		{Path: "d/x/a.wav", Label: "café", Group: "g", Start: 0.5, End: 1.25},
		{Path: "d/b c.wav", Label: "dog, big", Group: "d/b c.wav"},
	}
	const clean = "file,label,group,start,end\nx/a.wav,café,g,0.5,1.25\nb c.wav,\"dog, big\",,,\n"
	utf16, _ := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(clean)
	for name, text := range map[string]string{
		"clean":           clean,
		"BOM and CRLF":    "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"UTF-16":          utf16,
		"title":           "My \"sounds\", 2026,,\n,,,\n" + clean + ",,,,\n\n",
		"backslashes":     strings.ReplaceAll(clean, "x/", `.\x\`),
		"decomposed":      strings.ReplaceAll(clean, "é", "e\u0301"),
		"repeated header": strings.Replace(clean, "\nb c", "\nfile,label,group,start,end\nb c", 1),
		"semicolons":      "sep=;\nfile;label;group;start;end\nx/a.wav;café;g;0,5;1,25\nb c.wav;dog, big\n",
		"tabs":            "file\tlabel\tgroup\tstart\tend\nx/a.wav\tcafé\tg\t0.5\t1.25\nb c.wav\t\"dog, big\"\n",
		"padding": " FILE , Label ,Group,Start,End,,\n x/a.wav , café , g , 0.5 , 1.25 ,,\n" +
			"b c.wav, \"dog, big\"",
		"other names": ",End (s),Start (s),Class,File name,Group\n" +
			"0,1.25,0.5,café,x/a.wav,g\n1,,,\"dog, big\",b c.wav\n",
	} {
		writeFile(t, "d/m.csv", text)
		t.Run(name, func(t *testing.T) { assertEqual(t, expected, openDataset(t, "d/m.csv").Items) })
	}
}

func TestOpenReportsManifestErrors(t *testing.T) {
	enterTempDirectory(t, "a.wav")
	var manyClasses strings.Builder
	for i := range dataset.MaxClasses + 1 {
		fmt.Fprintf(&manyClasses, "a.wav,%d\n", i)
	}
	for expected, text := range map[string]string{
		"no header with":                       "a.wav,dog\n",
		"no rows":                              "file,label\n",
		"any could be the label":               "file,label,Label\na.wav,x,y\n",
		"line 2 has 3 cells":                   "file,label\na.wav,dog, big\n",
		"line 3 has a stray":                   "title\nfile,label,notes\na.wav,dog,\"open\na.wav,cat,\n",
		`line 4: "a.wav" has no label`:         "file,label\n\na.wav,dog\na.wav,\n",
		"line 2: the file column is empty":     "file,label\n,dog\n",
		`line 2: start: "1:30" is not a time`:  "file,label,start\na.wav,dog,1:30\n",
		"line 2: end is 1, expected at least":  "file,label,start,end\na.wav,dog,2,1\n",
		`line 3: fold is "", but "1"`:          "file,label,fold\na.wav,dog,1\na.wav,dog,\n",
		"could mark decimals or thousands":     "file;label;start\na.wav;dog;1,500\n",
		`"caf\xe9" is not UTF-8`:               "file,label\na.wav,caf\xe9\n",
		"no listed file exists, such as b.wav": "file,label\nb.wav,dog\n",
		"20001, expected at most 20000":        "file,label\n" + manyClasses.String(),
	} {
		_, err := dataset.Open(t.Context(), writeFile(t, "m.csv", text))
		if err == nil || !strings.HasPrefix(err.Error(), "m.csv: ") || !strings.Contains(err.Error(), expected) {
			t.Errorf("error is %v, expected to contain %q", err, expected)
		}
	}
}

func TestPublishedLayouts(t *testing.T) {
	enterTempDirectory(t, "esc/audio/1-7-A-0.wav", "us/audio/fold10/7-3-0-0.wav")
	d := openDataset(t, writeFile(t, "esc/meta/esc50.csv",
		"filename,fold,target,category,esc10,src_file,take\n1-7-A-0.wav,1,0,dog,True,7,A\n"))
	assertEqual(t, items{{Path: "esc/audio/1-7-A-0.wav", Label: "dog", Group: "7", Fold: "1"}}, d.Items)
	d = openDataset(t, writeFile(t, "us/metadata/UrbanSound8K.csv",
		"slice_file_name,fsID,start,end,salience,fold,classID,class\n7-3-0-0.wav,7,58.5,62.5,1,10,3,dog_bark\n"))
	assertEqual(t, items{{Path: "us/audio/fold10/7-3-0-0.wav", Label: "dog_bark", Group: "7", Fold: "10"}}, d.Items)
	assertWarnings(t, openDataset(t, "esc").Warnings, "esc50.csv, specify that file instead")
}

func TestConditions(t *testing.T) {
	enterTempDirectory(t, "a.wav", "b.wav", "c.wav")
	writeFile(t, "m.csv", "file,category,fold,Checked\na.wav,a,1,TRUE\nb.wav,\"b,b\",2,true\nc.wav,c,3,\nd.wav,,3,no\n")
	for where, expected := range map[string][]string{
		"checked=True":          {"a", "b,b"},
		"checked=":              {"c"},
		"fold=2,3 checked!=no":  {"b,b", "c"},
		`label="b,b",a fold!=1`: {"b,b"},
	} {
		assertEqual(t, expected, openDataset(t, "m.csv", strings.Fields(where)...).Classes())
	}
	for where, expected := range map[string]string{
		"site=x": `no column "site"`, "fold=1,9": `no item has "9"`, "fold=1 fold=2": "no item meets",
	} {
		_, err := dataset.Open(t.Context(), "m.csv", parseConditions(t, strings.Fields(where))...)
		assertContains(t, err, expected)
	}
}

func TestGroups(t *testing.T) {
	enterTempDirectory(t, "long.wav", "divided.wav", "x.wav", "y.wav")
	writeFile(t, "a.wav", makeWAV("a"))
	writeFile(t, "b.wav", makeWAV("b")) // differs only outside the sampled blocks
	writeFile(t, "copy.wav", makeWAV("a"))
	writeFile(t, "empty1.wav", "")
	writeFile(t, "empty2.wav", "")
	d := openDataset(t, writeFile(t, "m.csv", `file,label,group,start,end
long.wav,dog,,0,1
./long.wav,cat,,1,2
divided.wav,dog,early,0,1
divided.wav,dog,late,60,61
a.wav,dog,one
b.wav,DOG
copy.wav,d-o-g,two
x.wav,cat,two
y.wav,cat
empty1.wav,cat
empty2.wav,cat
missing.wav,cat
`))
	assertEqual(t, []int{0, 0, 1, 2, 3, 4, 3, 3, 5, 6, 7, 8}, d.Groups())
	assertWarnings(t, d.Warnings, `"DOG" as "dog"`, `are separate classes: "d-o-g" and "dog"`,
		"different labels: copy.wav (d-o-g) is a.wav (dog)")
}

func TestClipsAreGroupedBySource(t *testing.T) {
	enterTempDirectory(t, "dog/whole.wav")
	whole, _ := filepath.Abs("dog/whole.wav")
	for i, clip := range []struct{ name, source string }{
		{"cat/1.wav", "night"}, {"cat/2.wav", whole}, {"cat/3.wav", ""}, {"dog/1.wav", "night"},
	} {
		var file bytes.Buffer
		if err := audio.WriteWAV(&file, testkit.Noise(8000, 0.01, uint64(i)), 8000, clip.source); err != nil {
			t.Fatal(err)
		}
		writeFile(t, clip.name, file.String())
	}
	assertEqual(t, []int{0, 1, 2, 0, 1}, openDataset(t, ".").Groups())
}

func TestPredefinedFolds(t *testing.T) {
	enterTempDirectory(t, "a.wav", "b.wav", "c.wav", "d.wav")
	writeFile(t, "copy.wav", makeWAV("a.wav"))
	d := openDataset(t, writeFile(t, "m.csv",
		"file,label,fold,group\na.wav,dog,10\nb.wav,dog,9,g\nc.wav,dog,10,g\nd.wav,owl,9\ncopy.wav,dog,9\n"))
	assertWarnings(t, d.Warnings, "copy.wav (to fold 10)")
	split := d.Split(5, 1)
	assertEqual(t, []int{1, 0, 1, 0, 1}, split.Folds)
	assertEqual(t, []string{"9", "10"}, split.Names)
	assertEqual(t, []string{"owl"}, split.Unvalidated)
	assertWarnings(t, split.Warnings, "when it is tested: g", "owl")
	train, test := split.Items(0)
	assertEqual(t, [][]int{{0, 4}, {1, 3}}, [][]int{train, test})

	assertContains(t, openDataset(t, "m.csv", "fold=9").Split(5, 1).Method, "3 stratified folds")
}

func TestStratifiedFolds(t *testing.T) {
	d := &dataset.Dataset{Items: items{{Label: "rare", Group: "r"}, {Label: "rare", Group: "r"}}}
	for i := range 200 {
		d.Items = append(d.Items, dataset.Item{Label: fmt.Sprint(i % 2), Group: fmt.Sprint(i % 50)})
	}
	split := d.Split(5, 1)
	assertEqual(t, 5, split.Count)
	assertEqual(t, []string{"rare"}, split.Unvalidated)
	for i, fold := range split.Folds[2:152] {
		assertEqual(t, fold, split.Folds[2+i+50])
	}
	if slices.Equal(split.Folds, d.Split(5, 2).Folds) {
		t.Error("folds are equal for seeds 1 and 2")
	}
	assertEqual(t, 1, d.Subset([]int{0, 1}).Split(5, 1).Count)
}

func TestSaveRoundTrip(t *testing.T) {
	enterTempDirectory(t, "-a.wav", "x/b.wav", "c.wav")
	d := &dataset.Dataset{Items: items{
		{Path: "-a.wav", Label: "=1+1", Group: "@g", Fold: "1", Start: 0.1, End: 1.0 / 3},
		{Path: "x/b.wav", Label: `'+a,"b";c`, Group: "x/b.wav", Fold: "2", Start: 5},
		{Path: "c.wav", Label: "<script>", Group: "@g", Fold: "1"},
	}}
	for _, path := range []string{"m.csv", "x/m.csv"} {
		if err := d.Save(path); err != nil {
			t.Fatal(err)
		}
		assertEqual(t, d.Items, openDataset(t, path).Items)
	}
	text, _ := os.ReadFile("m.csv")
	assertContains(t, string(text), "\n'-a.wav,'=1+1,'@g,")
}

func TestSurvey(t *testing.T) {
	enterTempDirectory(t)
	loud := testkit.Gain(testkit.Tone(16000, 1, 440), 1/0.3) // reaches full scale, unclipped
	for name, file := range map[string][]byte{
		"a/broken.wav":    nil,
		"a/loud.wav":      testkit.WAV(16000, loud),
		"a/same.wav":      testkit.WAV(16000, loud),
		"a/clipped.wav":   testkit.WAV(16000, testkit.Gain(loud, 2)),
		"b/truncated.wav": testkit.WAV(16000, loud)[:44+16000],
		"b/narrow.wav":    testkit.WAV(8000, testkit.Gain(testkit.Noise(8000, 2, 1), 0.01)),
		"b/offset.wav":    testkit.WAV(16000, slices.Repeat([]float32{0.1}, 16000)),
	} {
		testkit.WriteFile(t, name, file)
	}
	doneCount := 0
	survey, err := openDataset(t, ".").Inspect(t.Context(), func(done, _ int) { doneCount = done })
	if err != nil {
		t.Fatal(err)
	}
	assertEqual(t, 7, doneCount)
	mixedRates := map[int]int{8000: 1, 16000: 2}
	assertEqual(t, []dataset.ClassTotals{
		{Label: "a", Items: 4, Recordings: 3, Seconds: 3, Shortest: 1, Longest: 1, Rates: map[int]int{16000: 3}},
		{Label: "b", Items: 3, Recordings: 3, Seconds: 3.5, Shortest: 0.5, Longest: 2, Rates: mixedRates},
	}, survey.Classes)
	var problems []string
	for _, p := range survey.Problems {
		problems = append(problems, string(p.Kind)+" "+p.File)
	}
	assertEqual(t, []string{
		"unreadable a/broken.wav", "damaged b/truncated.wav", "silent b/offset.wav", "duplicate a/same.wav",
		"low rate b/narrow.wav", "clipped a/clipped.wav",
	}, problems)
}

func TestOpenEventsReadsSidecars(t *testing.T) {
	t.Chdir(t.TempDir())
	for name, content := range map[string]string{
		"set/a.wav": "", "set/a.txt": "1\t2\towl\n5\t5\n7\t8\tfox\n",
		"set/site/background.wav": "", "set/site/background.txt": "",
		"set/site/unlabelled.wav": "",
		"set/owl/clip.wav":        "",
	} {
		writeFile(t, name, content)
	}
	d, err := dataset.OpenEvents(t.Context(), "set", parseConditions(t, []string{"label!=fox"})...)
	if err != nil {
		t.Fatal(err)
	}
	newItem := func(path, label string, start, end float64) dataset.Item {
		path = filepath.Join("set", path)
		return dataset.Item{Path: path, Group: path, Label: label, Start: start, End: end}
	}
	assertEqual(t, items{
		newItem("a.wav", "background", 0, 0), newItem("site/background.wav", "background", 0, 0),
		newItem("a.wav", "owl", 1, 2), newItem("a.wav", "event", 4.75, 5.25), newItem("owl/clip.wav", "owl", 0, 0),
	}, d.Items)
	if len(d.Warnings) != 1 || !strings.HasSuffix(d.Warnings[0].Message, "unlabelled.wav") {
		t.Errorf("warnings are %q, expected one that ends in unlabelled.wav", d.Warnings)
	}
}

func TestESC50(t *testing.T) {
	path := testkit.Data(t, "esc50", "esc50.csv")
	d := openDataset(t, path)
	split := d.Split(10, 1)
	assertEqual(t, []int{2000, 50, 5}, []int{len(d.Items), len(d.Classes()), split.Count})
	for i, item := range d.Items {
		if official := int(filepath.Base(item.Path)[0] - '1'); split.Folds[i] != official {
			t.Errorf("%s has fold index %d, expected %d", item.Path, split.Folds[i], official)
		}
	}
	if len(split.Warnings) != 1 || strings.Count(strings.SplitN(split.Warnings[0].Message, ":", 2)[1], ",") != 3 {
		t.Errorf("warnings are %q, expected one that names four recordings", split.Warnings)
	}

	d = openDataset(t, path, "esc10=true")
	if len(d.Items) != 400 || len(d.Classes()) != 10 || !slices.Contains(d.Classes(), "chainsaw") {
		t.Errorf("ESC-10 has %d items of %v, expected 400 of 10 classes", len(d.Items), d.Classes())
	}
}

// BenchmarkOpenAndSplit reads segments of 1000 recordings of equal size.
func BenchmarkOpenAndSplit(b *testing.B) {
	const recordingCount = 1000
	directory := b.TempDir()
	for i := range recordingCount {
		wav := testkit.WAV(8000, testkit.Noise(8000, 1, uint64(i)))
		testkit.WriteFile(b, filepath.Join(directory, fmt.Sprint(i, ".wav")), wav)
	}
	for _, rowCount := range []int{100_000, 1_000_000} {
		var text strings.Builder
		text.WriteString("file,label,start,end\n")
		for i := range rowCount {
			fmt.Fprintf(&text, "%d.wav,class %d,%d,%d\n", i%recordingCount, i%47, i, i+1)
		}
		path := testkit.WriteFile(b, filepath.Join(directory, "manifest.csv"), []byte(text.String()))
		b.Run(fmt.Sprint(rowCount), func(b *testing.B) {
			for b.Loop() {
				d, err := dataset.Open(b.Context(), path)
				if err != nil {
					b.Fatal(err)
				}
				d.Split(5, 1)
			}
		})
	}
}
