package cli

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/earshot-audio/earshot"
	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/events"
	"github.com/earshot-audio/earshot/internal/batch"
	"github.com/earshot-audio/earshot/internal/files"
)

// listFormat is the format of the event lists that -o writes.
func (a *app) listFormat() events.Format {
	if a.format == formatTable {
		return events.CSV
	}
	return events.Format(a.format)
}

func (c *detectCommand) openOutputs(inputs []string) (*batch.Outputs, error) {
	// Stored journals hold this digest, so its definition must not change.
	digest := sha256.New()
	classes, _ := c.model.ReportedClasses(c.options) // AddDetectorFlags has validated the options
	fmt.Fprintf(digest, "%q %v %q", classes, c.options.Threshold, c.clipDirectory)
	if len(c.options.Thresholds) > 0 {
		fmt.Fprintf(digest, " %#v", c.options.Thresholds)
	}
	if c.options.Zone != nil {
		fmt.Fprintf(digest, " %q", c.options.Zone)
	}
	if err := c.model.Write(digest); err != nil {
		return nil, err
	}
	return batch.OpenOutputs(batch.OutputOptions{
		Directory: c.outputDirectory, Inputs: inputs, Suffix: c.listFormat().Suffix(),
		Job: fmt.Sprintf("%.8x", digest.Sum(nil)), Overwrite: c.overwrite,
		ReadSource: func(path string) string {
			list, _ := readList(path) // resuming reports any error
			if len(list) == 0 {
				return ""
			}
			return list[0].File
		},
	})
}

// readList is [events.ReadFile] without its search for the recordings.
func readList(path string) ([]events.Event, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	list, err := events.Read(bytes.NewReader(content))
	return list, files.WrapError(path, err)
}

// detectOrResume reads a recording's event list if it has one. Otherwise it saves the
// list last, so that a recording with a list has its clips too.
func (c *detectCommand) detectOrResume(ctx context.Context, path string) (result earshot.Detection, err error) {
	task, err := c.outputs.Begin(ctx, path)
	if errors.Is(err, batch.ErrOutputExists) {
		c.isIncomplete.Store(true)
	}
	if err != nil {
		return result, err
	}
	// A stored list lacks the novelty over time, and reading it drops the causes.
	needsDiagnoses := c.model.ScoresNovelty() && task.IsUnedited && (c.reportPath != "" || task.State == batch.Moved)
	if task.State != batch.Outdated && !needsDiagnoses {
		return c.resumeList(ctx, task, path)
	}
	if result, err = c.detectEvents(ctx, path); err != nil {
		return result, err
	}
	totals := batch.Totals{Seconds: result.Seconds, RecordCount: len(result.Events)}
	return result, c.commitList(ctx, task, totals, result.AppendTo)
}

// resumeList returns no events unless they are needed, since parsing would take most of a resumed run's time.
func (c *detectCommand) resumeList(
	ctx context.Context, task *batch.Task, path string,
) (result earshot.Detection, err error) {
	if task.State == batch.Current && task.IsUnedited && !c.hasSurvey() {
		c.resumedCount.Add(1)
		c.eventCount.Add(int64(task.RecordCount))
		return result, nil
	}
	if result.Events, err = readList(task.Path); err != nil {
		return result, err
	}
	if task.State == batch.Moved {
		rewrite := func(w *events.Writer) error { return writeMovedEvents(w, result.Events, path, task.Seconds) }
		if err := c.commitList(ctx, task, task.Totals, rewrite); err != nil {
			return result, err
		}
	}
	if c.hasSurvey() {
		if result.Info, result.Seconds, err = probeRecording(ctx, path, task.Seconds); err != nil {
			return result, err
		}
	}
	c.resumedCount.Add(1)
	return result, nil
}

// probeRecording returns a recording's header and its exact length, which only a journal of version 1 lacks.
func probeRecording(ctx context.Context, path string, storedSeconds float64) (audio.Info, float64, error) {
	if storedSeconds > 0 {
		info, err := audio.Probe(ctx, path)
		return info, storedSeconds, err
	}
	r := readRecordingRecord(ctx, path, false)
	return r.Info, r.Duration, r.err
}

// writeMovedEvents writes a recording's events under its new path.
func writeMovedEvents(w *events.Writer, list []events.Event, path string, seconds float64) error {
	w.BeginRecording(seconds)
	if slices.ContainsFunc(list, func(e events.Event) bool { return e.High > 0 }) {
		w.IncludeBands()
	}
	if w.Format() == events.Raven {
		path = files.Absolute(path)
	}
	for _, e := range list {
		e.File = path
		if err := w.Write(e); err != nil {
			return err
		}
	}
	return nil
}

func (c *detectCommand) commitList(
	ctx context.Context, task *batch.Task, totals batch.Totals, write func(*events.Writer) error,
) error {
	var content bytes.Buffer
	w := events.NewWriter(&content, c.listFormat())
	if err := errors.Join(write(w), w.Close()); err != nil {
		return err
	}
	return c.outputs.Commit(ctx, task, content.Bytes(), totals)
}

func (c *detectCommand) countEvents(result earshot.Detection) error {
	c.recordingCount++
	c.eventCount.Add(int64(len(result.Events)))
	return nil
}

func (c *detectCommand) finishOutputs() error {
	c.logf("%s: recordings: %d (%d done before); events: %d",
		c.outputDirectory, c.recordingCount, c.resumedCount.Load(), c.eventCount.Load())
	return c.outputs.RemoveSuperseded()
}
