package cli

import (
	"context"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/cmd/internal/report"
	"github.com/earshot-audio/earshot/events"
	"github.com/earshot-audio/earshot/internal/activity"
	"github.com/earshot-audio/earshot/internal/sampling"
)

// resemblesCard reports whether a directory holds a recorder's files, rather than a dataset from a phone. Most have a
// clock time, are no clips of others, and name their recorder or are as long as another. None has labels.
func resemblesCard(ctx context.Context, directory string) bool {
	const maxProbes = 25
	var paths []string
	for path, err := range audio.Find(directory) {
		if err == nil {
			paths = append(paths, path)
		}
	}
	var sample []audio.Info
	countBySeconds := map[float64]int{}
	for _, path := range sampling.Evenly(paths, maxProbes) {
		info, _ := audio.Probe(ctx, path)
		sample = append(sample, info)
		countBySeconds[math.Round(10*info.Seconds())]++
	}
	sampleSize := len(sample)
	sample = slices.DeleteFunc(sample, func(info audio.Info) bool {
		isScheduled := countBySeconds[math.Round(10*info.Seconds())] > 1
		return info.Recorded.IsZero() || info.Source != "" || info.Recorder == "" && !isScheduled
	})
	if 2*len(sample) < max(1, sampleSize) {
		return false
	}
	labels, err := new(events.Reader).ReadLabels(ctx, directory, paths)
	return err == nil && len(labels.Recordings) == 0
}

// describeCard lists the recordings too if they are all in the directory itself, unless --card is given.
func (c *infoCommand) describeCard(ctx context.Context, directory string) error {
	c.hasRecording = true
	var records []recordingRecord
	err := c.readRecordings(ctx, directory, func(r recordingRecord) error {
		records = append(records, r)
		return nil
	})
	recordings := mapSlice(records, func(r recordingRecord) activity.Recording {
		return activity.NewRecording(r.File, r.Info, r.Duration, nil, c.zone)
	})
	isNested := func(r activity.Recording) bool { return r.Directory() != filepath.Clean(directory) }
	isFlat := !c.isCard && !slices.ContainsFunc(recordings, isNested)
	for i := 0; i < len(records) && isFlat && err == nil; i++ {
		err = c.printRecording(records[i])
	}
	if err := errors.Join(err, c.flushRecordings()); err != nil || isFlat && c.format != formatTable {
		return err
	}
	if isFlat {
		fmt.Fprintln(c.stdout)
	}
	if !isFlat && !c.isCard {
		defer c.logf("%s was taken for a recorder's files. If its subdirectories are labels, add --dataset.", directory)
	}
	sites := activity.DescribeSites(recordings)
	if err := newPrinter(c.app, c.coverageCells).printAll(sites...); err != nil || c.format != formatTable {
		return err
	}
	return c.printTables(buildGapTable(sites))
}

func (c *infoCommand) coverageCells(site activity.Coverage) []cell {
	format := audio.Clock.String
	if c.format == formatTable {
		format = formatClockMinutes
	}
	return []cell{
		textCell("site", site.Site), numberCell("recordings", site.RecordingCount, 0),
		numberCell("audio_hours", site.Seconds/time.Hour.Seconds(), 2),
		textCell("first", format(site.First)), textCell("last", format(site.Last)),
		numberCell("days", site.DayCount, 0),
		textCell("hours_of_day", formatHourRanges(site.HoursOfDay)), numberCell("gaps", len(site.Gaps), 0),
		numberCell("without_clock", site.ClocklessCount, 0),
	}
}

func formatClockMinutes(c audio.Clock) string {
	switch {
	case c.IsZero():
		return ""
	case c.ZoneKnown:
		return c.Time.Format("2006-01-02 15:04 -07:00")
	}
	return c.Time.Format("2006-01-02 15:04")
}

// formatHourRanges takes sorted hours of the day, and gives runs such as "04:00-07:00, 20:00-24:00".
func formatHourRanges(hours []int) string {
	var ranges []string
	if last := len(hours) - 1; last > 0 && last < 23 && hours[0] == 0 &&
		hours[last] == 23 { // join the run over midnight
		first := 0
		for hours[first] == first {
			first++
		}
		hours = slices.Concat(hours[first:], hours[:first])
	}
	for first, i := 0, 0; i < len(hours); i++ {
		if i+1 == len(hours) || hours[i+1] != (hours[i]+1)%24 {
			ranges, first = append(ranges, fmt.Sprintf("%02d:00-%02d:00", hours[first], hours[i]+1)), i+1
		}
	}
	return strings.Join(ranges, ", ")
}

func buildGapTable(sites []activity.Coverage) report.Table {
	const maxGapsPerSite = 5
	table := newTable(fmt.Sprintf("Gaps in the schedule: at most each site's %d longest", maxGapsPerSite), "site",
		"from", "to", "length")
	getSeconds := func(g activity.Gap) int { return int(g.End.Time.Sub(g.Start.Time).Seconds()) }
	for _, site := range sites {
		gaps, _ := keepLargest(site.Gaps, maxGapsPerSite, getSeconds)
		for _, g := range gaps {
			table.Add(report.Label(site.Site), report.Label(formatClockMinutes(g.Start)),
				report.Label(formatClockMinutes(g.End)),
				report.Cell{Text: formatEffort(float64(getSeconds(g))), Numeric: true})
		}
	}
	return table
}
