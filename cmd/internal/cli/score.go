package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/earshot-audio/earshot/events"
	"github.com/earshot-audio/earshot/internal/batch"
	"github.com/earshot-audio/earshot/internal/files"
	"github.com/earshot-audio/earshot/internal/parallel"
)

func newScoreCommand(a *app) *cobra.Command {
	settings := events.DefaultSettings()
	cmd := &cobra.Command{
		Use:   "score REFERENCE ESTIMATE",
		Short: "Compare two event lists",
		Long: `Compare an estimated list of events with the true one, as sed_eval does.

Segment-based scores measure whether each second has the right labels. Event-based
scores also require each event to start and end on time. Call scores match events
by their overlap, so they suit sounds of any length. A false alarm is an estimated
event that overlaps no true event of its class.

Each list may be Audacity labels, a Raven table, a DCASE list, detect's CSV or
JSON, a directory of those, or - for standard input.`,
		Example: `  earshot score truth.txt found.txt --duration 20m
  earshot detect night.wav --format json | earshot score night.txt -
  earshot score labels/ results/ --collar 1s`,
		Args: cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, paths []string) error {
			return a.compareEventLists(cmd.Context(), paths[0], paths[1], settings)
		},
	}
	a.addColumnFlag(cmd)
	addSecondsFlag(cmd, &settings.Duration, "duration",
		"length of the scored recordings together, for false alarms per hour (default from the recordings)")
	addSecondsFlag(cmd, &settings.Segment, "segment", "length of a segment")
	addSecondsFlag(cmd, &settings.Collar, "collar", "how far an event's start or end may be off")
	cmd.Flags().Float64Var(&settings.EndFraction, "end-share", settings.EndFraction,
		"or, for its end, this `FRACTION` of the true length if that is more")
	addMinOverlapFlag(cmd, &settings.MinOverlap)
	return cmd
}

func addMinOverlapFlag(cmd *cobra.Command, value *float64) {
	cmd.Flags().Float64Var(value, "min-overlap", events.DefaultSettings().MinOverlap,
		"two calls match from this intersection over union, a `FRACTION`")
}

func (a *app) compareEventLists(
	ctx context.Context, referencePath, estimatePath string, settings events.Settings,
) error {
	if err := settings.Validate(); err != nil {
		return usageError{err}
	}
	if referencePath == stdioPath && estimatePath == stdioPath {
		return Usagef("only one list can come from standard input")
	}
	reader := &events.Reader{Columns: a.datasets.Columns} // one, so that it takes no file for two recordings
	reference, err := a.readEvents(ctx, reader, referencePath, settings)
	if err != nil {
		return err
	}
	estimate, err := a.readEvents(ctx, reader, estimatePath, settings)
	if err != nil {
		return err
	}
	scores, err := events.CompareLists(reference, estimate, settings)
	if err != nil {
		return fmt.Errorf("%s and %s: %w", referencePath, estimatePath, err)
	}
	a.reportWarnings("", scores.Warnings)
	return a.printScores(scores, settings)
}

// readEvents reads a list, and finds its recordings' durations unless the settings have the total.
func (a *app) readEvents(
	ctx context.Context, reader *events.Reader, path string, settings events.Settings,
) (list *events.List, err error) {
	var durations map[string]float64 // by list
	switch {
	case path == stdioPath:
		list, err = reader.Read(a.stdin)
		err = files.WrapError("standard input", err)
	case files.IsDirectory(path):
		list, err = reader.ReadDirectory(ctx, path)
		durations = batch.ReadDurations(path)
	default:
		list, err = reader.ReadFile(ctx, path)
		durations = batch.ReadDurations(filepath.Dir(path))
	}
	if err != nil {
		return nil, err
	}
	for _, w := range list.Warnings {
		a.reportWarning(w)
	}
	return list, parallel.Try(ctx, len(list.Recordings), func(i int) error {
		r := &list.Recordings[i]
		r.Seconds = cmp.Or(r.Seconds, durations[filepath.Clean(r.Source)])
		if audioPath := cmp.Or(r.Path, r.File); r.Seconds == 0 && settings.Duration == 0 && files.IsRegular(audioPath) {
			r.Seconds = readRecordingRecord(ctx, audioPath, false).Duration // 0 if it is unreadable
		}
		return nil
	})
}

// A scoreRow holds the scores of one class, or of all.
type scoreRow struct {
	Label              *string  `json:"label,omitempty"` // nil for all classes
	SegmentF1          float64  `json:"segment_f1"`
	SegmentPrecision   float64  `json:"segment_precision"`
	SegmentRecall      float64  `json:"segment_recall"`
	EventF1            float64  `json:"event_f1"`
	EventPrecision     float64  `json:"event_precision"`
	EventRecall        float64  `json:"event_recall"`
	ReferenceEvents    int64    `json:"reference_events"`
	EstimatedEvents    int64    `json:"estimated_events"`
	FalseAlarms        int      `json:"false_alarms"`
	FalseAlarmsPerHour *float64 `json:"false_alarms_per_hour"` // nil if the duration is unknown
	CallF1             float64  `json:"call_f1"`
	CallPrecision      float64  `json:"call_precision"`
	CallRecall         float64  `json:"call_recall"`
}

type scoreRecord struct {
	scoreRow
	PerClass        []scoreRow `json:"per_class"`
	Segment         float64    `json:"segment"`
	Collar          float64    `json:"collar"`
	EndFraction     float64    `json:"end_share"`
	Duration        float64    `json:"duration"`
	DurationGiven   bool       `json:"duration_given"`
	MinOverlap      float64    `json:"min_overlap"`
	UnlabelledCount int        `json:"unlabelled_recordings"`
}

func (a *app) printScores(scores events.Scores, settings events.Settings) error {
	newRow := func(label *string, s events.Score) scoreRow {
		var perHour *float64
		if scores.Duration > 0 {
			perHour = new(scores.PerHour(s.FalseAlarms))
		}
		return scoreRow{
			label,
			s.Segments.F1(), s.Segments.Precision(), s.Segments.Recall(),
			s.Events.F1(), s.Events.Precision(), s.Events.Recall(),
			s.Events.Reference, s.Events.Estimate, s.FalseAlarms, perHour,
			s.Calls.F1(), s.Calls.Precision(), s.Calls.Recall(),
		}
	}
	r := scoreRecord{
		scoreRow: newRow(nil, scores.Score), PerClass: []scoreRow{}, Segment: settings.Segment, Collar: settings.Collar,
		EndFraction: settings.EndFraction, Duration: scores.Duration, DurationGiven: settings.Duration > 0,
		MinOverlap: settings.MinOverlap, UnlabelledCount: scores.UnlabelledCount,
	}
	for _, label := range scores.Classes {
		r.PerClass = append(r.PerClass, newRow(&label, scores.PerClass[label]))
	}
	p := newPrinter(a, a.scoreCells)
	if a.format == formatCSV {
		return p.printAll(append([]scoreRow{r.scoreRow}, r.PerClass...)...)
	}
	falseAlarms := fmt.Sprintf("%d; for a rate, give --duration", r.FalseAlarms)
	if r.FalseAlarmsPerHour != nil {
		falseAlarms = fmt.Sprintf("%.1f an hour: %d in %.0f s", *r.FalseAlarmsPerHour, r.FalseAlarms, r.Duration)
	}
	const metricsFormat = "F1 %.3f, precision %.3f, recall %.3f"
	const parametersFormat = "segments of %v s; starts within %v s; ends within %[2]v s or %.4g%% of the length"
	err := a.printProperties(r, []property{
		{"segments", fmt.Sprintf(metricsFormat, r.SegmentF1, r.SegmentPrecision, r.SegmentRecall)},
		{"events", fmt.Sprintf(metricsFormat, r.EventF1, r.EventPrecision, r.EventRecall)},
		{"calls", fmt.Sprintf(metricsFormat+"; overlap of %v or more",
			r.CallF1, r.CallPrecision, r.CallRecall, r.MinOverlap)},
		{"false alarms", falseAlarms},
		{"parameters", fmt.Sprintf(parametersFormat, r.Segment, r.Collar, 100*r.EndFraction)},
	})
	if a.format == formatJSON {
		return err
	}
	fmt.Fprintln(a.stdout)
	return errors.Join(err, p.printAll(r.PerClass...))
}

func (a *app) scoreCells(r scoreRow) []cell {
	chooseName := func(csvName, tableName string) string {
		if a.format == formatCSV {
			return csvName
		}
		return tableName
	}
	perHour := textCell(chooseName("false_alarms_per_hour", "false/h"), "")
	if r.FalseAlarmsPerHour != nil {
		perHour = numberCell(perHour.column, *r.FalseAlarmsPerHour, 1)
	}
	return []cell{
		textCell("label", *cmp.Or(r.Label, new("(all)"))),
		numberCell(chooseName("segment_f1", "segment F1"), r.SegmentF1, 3),
		numberCell(chooseName("segment_precision", "precision"), r.SegmentPrecision, 3),
		numberCell(chooseName("segment_recall", "recall"), r.SegmentRecall, 3),
		numberCell(chooseName("event_f1", "event F1"), r.EventF1, 3),
		numberCell(chooseName("event_precision", "precision"), r.EventPrecision, 3),
		numberCell(chooseName("event_recall", "recall"), r.EventRecall, 3),
		numberCell(chooseName("reference_events", "true"), r.ReferenceEvents, 0),
		numberCell(chooseName("estimated_events", "estimated"), r.EstimatedEvents, 0),
		perHour,
		numberCell(chooseName("call_f1", "call F1"), r.CallF1, 3),
		numberCell(chooseName("call_precision", "precision"), r.CallPrecision, 3),
		numberCell(chooseName("call_recall", "recall"), r.CallRecall, 3),
	}
}
