package cli

import (
	"cmp"
	"errors"

	"github.com/earshot-audio/earshot"
	"github.com/earshot-audio/earshot/internal/activity"
	"github.com/earshot-audio/earshot/internal/atomicfile"
	"github.com/earshot-audio/earshot/internal/files"
)

// A detectedRecording is a recording's events, whether new or from its list.
type detectedRecording struct {
	earshot.Detection
	path string
}

// A survey collects what --counts and --report need.
type survey struct {
	counts         *activity.Counts
	recordingCount int
	recordings     []activity.Recording // for the report of a detector
	detections     []earshot.Detection  // for that of a model of normal sound
}

func (c *detectCommand) hasSurvey() bool { return c.countsPath != "" || c.reportPath != "" }

// beginSurvey validates the paths before any work is done.
func (c *detectCommand) beginSurvey() error {
	classes, _ := c.model.ReportedClasses(c.options) // AddDetectorFlags has validated the options
	c.survey.counts = activity.NewCounts(classes...)
	switch {
	case c.countsPath == "":
		return c.validateReportPath(c.reportPath)
	case c.countsPath == stdioPath || files.Absolute(c.countsPath) == files.Absolute(c.reportPath):
		return Usagef("--counts is %s; give it a file of its own", c.countsPath)
	case c.shard.count > 1:
		c.warnf("%s will count this shard alone; add up the shards' rows, "+
			"or give them all one -o and then run once without --shard", c.countsPath)
	}
	return cmp.Or(c.validateOutput(c.countsPath, "^"+activity.CSVHeader+"\n"), c.validateReportPath(c.reportPath))
}

func (c *detectCommand) addToSurvey(d detectedRecording) {
	if !c.hasSurvey() {
		return
	}
	r := activity.NewRecording(d.path, d.Info, d.Seconds, d.Events, c.options.Zone)
	c.survey.counts.Add(r)
	c.survey.recordingCount++
	switch {
	case c.reportPath == "":
	case c.model.ScoresNovelty():
		c.survey.detections = append(c.survey.detections, d.Detection)
	default:
		c.survey.recordings = append(c.survey.recordings, r)
	}
}

func (c *detectCommand) saveSurvey() error {
	save := func(path string, write func() error) error {
		if path == "" {
			return nil
		}
		if err := c.validateResult(path, c.survey.recordingCount == 0); err != nil {
			return err
		}
		return write()
	}
	countsErr := save(c.countsPath, func() error { return atomicfile.Write(c.countsPath, c.survey.counts.WriteCSV) })
	return errors.Join(countsErr, save(c.reportPath, func() error {
		if c.model.ScoresNovelty() {
			return c.saveReport(buildNoveltyPage(c.survey.detections), c.reportPath)
		}
		return c.saveReport(surveyReport{c.survey.recordings, c.survey.counts, c.options.Zone}.buildPage(),
			c.reportPath)
	}))
}
