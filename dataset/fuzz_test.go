package dataset

import (
	"strings"
	"testing"
)

// FuzzManifest checks that parsed items are valid and survive a round trip through WriteCSV.
func FuzzManifest(f *testing.F) {
	f.Add("file,label,group,fold,start,end\na.wav,\"dog, big\",g,1,0.5,1\nb.wav,'=1,,2,,\n")
	f.Add("title\r\nFile;Label;Start\r\n;;\r\nx\\a.wav;dog;1,5\r\n")
	f.Add("slice_file_name\tfsID\tstart\tend\tfold\tclass\na.wav\t7\t1\t2\t1\t\"dog\"\n")
	parseText := func(text string) (*Dataset, error) {
		d := &Dataset{}
		_, err := d.parseManifest(strings.NewReader(text), Reader{}, nil)
		return d, err
	}
	f.Fuzz(func(t *testing.T, text string) {
		d, err := parseText(text)
		if err != nil {
			return
		}
		var written strings.Builder
		if err := d.WriteCSV(&written, "."); err != nil {
			t.Fatal(err)
		}
		reparsed, err := parseText(written.String())
		if err != nil || len(reparsed.Items) != len(d.Items) {
			t.Fatalf("round trip changed the item count or failed: %v, in %q", err, written.String())
		}
		split := d.Split(3, 1)
		for i, item := range d.Items {
			actual := reparsed.Items[i]
			hasInvalidTimes := item.Start < 0 || item.End != 0 && item.End <= item.Start
			if item.Label == "" || hasInvalidTimes || split.Folds[i] >= split.Count {
				t.Fatalf("invalid item %+v", item)
			}
			actual.Path, actual.Group = item.Path, item.Group // WriteCSV may rewrite these
			if actual != item {
				t.Fatalf("round trip gave %+v, expected %+v", actual, item)
			}
		}
	})
}
