package table

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/earshot-audio/earshot/audio"
)

// A Role is what a column means.
type Role string

// The roles that manifests, event lists and sketch tables share.
const (
	File        Role = "file"
	Label       Role = "label"
	Start       Role = "start"
	End         Role = "end"
	Duration    Role = "duration"
	Group       Role = "group"
	Fold        Role = "fold"
	Probability Role = "probability"
	Low         Role = "low"
	High        Role = "high"
)

// aliases are each role's names, as [ColumnKey] gives them and without a unit, in order of priority.
var aliases = map[Role][]string{
	File: {
		"beginpath", "beginfile", "file", "path", "filepath", "filename", "fname", "audiofile", "audiofilename",
		"audiopath", "slicefilename", "notatedpath", "soundfiles", "soundfile", "infile", "wavfile", "recording",
	},
	Label: {
		"label", "eventlabel", manualID, "species", "commonname", "speciescode", "scientificname", otherSpecies,
		autoID, "top1match", "class", "category", "annotation", "labels",
		"classname", "calltype", "tag", "tags", "cluster",
	},
	Start: {
		"begintime", "start", "starttime", "onset", "eventonset", "onsettime", "begin", "tstart", "timestart",
		"tmin", "mint", "from",
	},
	End: {
		"endtime", "end", "eventoffset", "offsettime", "stop", "stoptime", "tend", "timeend", "tmax", "maxt", "to",
	},
	Duration:    {"deltatime", "duration", "dur"},
	Group:       {"group", "srcfile", "fsid"},
	Fold:        {"fold"},
	Probability: {"probability", "confidence"},
	Low:         {"lowfreq", "low", "bottomfreq", "fmin", "minf"},
	High:        {"highfreq", "high", "topfreq", "fmax", "maxf"},
}

// Kaleidoscope's labels: a person's, and its classifier's for the rows that lack one.
const manualID, autoID = "manualid", "autoid"

// otherSpecies stands for any other name that has the word species.
const otherSpecies = "speciesname"

// offset is an end beside a start, as in DCASE, and otherwise a start, as in Kaleidoscope.
const offset = "offset"

// A unit is a suffix of a column's name.
type unit struct {
	suffixes []string
	scale    float64 // to seconds or Hz; 0 for samples
}

// The units, the preferred one first.
var (
	timeUnits = []unit{
		{[]string{"s", "sec", "secs", "second", "seconds", "inseconds"}, 1},
		{[]string{""}, 1},
		{[]string{"ms", "msec", "millis", "milliseconds"}, 1e-3},
		{[]string{"min", "minutes"}, 60},
		{[]string{"sample", "samples", "samplesamples", "ind", "index", "hz"}, 0}, // crowsetta has used three of these
	}
	frequencyUnits = []unit{{[]string{"hz"}, 1}, {[]string{"khz"}, 1e3}, {[]string{""}, 1}}
)

// findUnit returns the index in units of a column's unit, or −1 unless its key is one of the stems and a unit.
func findUnit(key string, stems []string, units []unit) int {
	return slices.IndexFunc(units, func(u unit) bool {
		return slices.ContainsFunc(u.suffixes, func(suffix string) bool {
			stem, hasSuffix := strings.CutSuffix(key, suffix)
			return hasSuffix && slices.Contains(stems, stem)
		})
	})
}

// Columns name the column of some roles, in place of the usual names. An empty name means that a role has none.
type Columns map[Role]string

// Set parses ROLE=NAME.
func (c *Columns) Set(text string) error {
	key, name, found := strings.Cut(text, "=")
	role := Role(ColumnKey(key))
	if !found || aliases[role] == nil {
		return fmt.Errorf("%.40q is not ROLE=NAME, with a role from %v", text, slices.Sorted(maps.Keys(aliases)))
	}
	if *c == nil {
		*c = Columns{}
	}
	(*c)[role] = name
	return nil
}

// countRoles returns the number of a row's cells that name a file, a label or a time.
func (c Columns) countRoles(row Row) (count int) {
	stems := slices.Concat(aliases[Start], aliases[End], aliases[Duration], []string{offset})
	for _, cell := range row.Cells {
		key := ColumnKey(cell)
		isNamed := slices.ContainsFunc(slices.Collect(maps.Values(c)), func(name string) bool {
			return key != "" && ColumnKey(name) == key
		})
		if isNamed || slices.Contains(aliases[File], key) || slices.Contains(aliases[Label], key) ||
			findUnit(key, stems, timeUnits) >= 0 {
			count++
		}
	}
	return count
}

// HasStart reports whether a header may have a column of start times.
func (c Columns) HasStart(header Row) bool {
	stems := append(slices.Clip(aliases[Start]), offset, "fileoffset")
	return slices.ContainsFunc(header.Cells, func(cell string) bool {
		key := ColumnKey(cell)
		return findUnit(key, stems, timeUnits) >= 0 || key != "" && key == ColumnKey(c[Start])
	})
}

// IsFileHeader reports whether a row is the header of a single column of files.
func (c Columns) IsFileHeader(row Row) bool {
	if len(row.Cells) != 1 {
		return false
	}
	key := ColumnKey(row.Cells[0])
	return slices.Contains(aliases[File], key) || key != "" && key == ColumnKey(c[File])
}

// FindHeader returns the table below the first row that names two roles, or else one.
func FindHeader(text string, c Columns) (Table, bool) {
	for _, minCount := range []int{2, 1} {
		t, found := FindTable(text, func(row Row) bool {
			isValue := func(cell string) bool { return IsNumber(cell) || audio.HasExtension(cell) }
			isData := slices.ContainsFunc(row.Cells, isValue)
			return len(row.Cells) > 1 && !isData && c.countRoles(row) >= minCount
		})
		if found {
			return t, true
		}
	}
	return Table{}, false
}
