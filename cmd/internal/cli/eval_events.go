package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/earshot-audio/earshot"
	"github.com/earshot-audio/earshot/cmd/internal/report"
	"github.com/earshot-audio/earshot/dataset"
	"github.com/earshot-audio/earshot/events"
)

// A detectorEvaluation is what eval --events prints and reports.
type detectorEvaluation struct {
	F1              float64               `json:"call_f1"`
	Precision       float64               `json:"call_precision"`
	Recall          float64               `json:"call_recall"`
	MinOverlap      float64               `json:"min_overlap"`
	TargetPrecision float64               `json:"target_precision"`
	Seconds         float64               `json:"seconds"`
	Split           string                `json:"split"`
	PerClass        []detectedClassRecord `json:"per_class"`
}

type detectedClassRecord struct {
	Label            string  `json:"label"`
	Precision        float64 `json:"precision"`
	Recall           float64 `json:"recall"`
	F1               float64 `json:"f1"`
	AveragePrecision float64 `json:"average_precision"`
	Support          int64   `json:"support"`
	// Threshold gives the target precision. It is 0 if none does.
	Threshold         float64 `json:"threshold,omitzero"`
	RecallAtThreshold float64 `json:"recall_at_threshold"`

	curve events.Curve
}

func (c detectedClassRecord) cells() []cell {
	threshold := numberCell("threshold", c.Threshold, 2)
	if c.Threshold == 0 {
		threshold.text = ""
	}
	return []cell{
		textCell("label", c.Label), numberCell("precision", c.Precision, 3), numberCell("recall", c.Recall, 3),
		numberCell("f1", c.F1, 3), numberCell("average_precision", c.AveragePrecision, 3),
		numberCell("support", c.Support, 0), threshold, numberCell("recall_at_threshold", c.RecallAtThreshold, 3),
	}
}

// evaluateDetector tests model, or cross-validates if that is nil.
func (c *evalCommand) evaluateDetector(ctx context.Context, model *earshot.Model, d *dataset.Dataset) (err error) {
	var result *earshot.DetectorEvaluation
	if model != nil {
		result, err = model.EvaluateDetector(ctx, d, c.options.ReadOptions, c.settings)
	} else {
		result, err = earshot.EvaluateDetector(ctx, d, c.options, c.settings)
	}
	c.endProgress()
	if err != nil {
		return err
	}
	e := detectorEvaluation{
		F1: result.Total.F1(), Precision: result.Total.Precision(), Recall: result.Total.Recall(),
		MinOverlap: c.settings.MinOverlap, TargetPrecision: c.targetPrecision, Seconds: result.Seconds,
		Split:    cmp.Or(result.Split.Method, "none: every recording tests the model "+c.modelPath),
		PerClass: []detectedClassRecord{},
	}
	for _, label := range slices.Sorted(maps.Keys(result.PerClass)) {
		class := result.PerClass[label]
		point, _ := class.Curve.AtPrecision(c.targetPrecision)
		e.PerClass = append(e.PerClass, detectedClassRecord{
			label, class.Precision(), class.Recall(), class.F1(), class.Curve.AveragePrecision(), class.Reference,
			point.Threshold, point.Recall(), class.Curve,
		})
	}
	if c.reportPath != "" {
		err = c.saveReport(e.buildPage(c.datasetPath, result.Split), c.reportPath)
	}
	return errors.Join(err, c.printDetectorEvaluation(e))
}

func (a *app) printDetectorEvaluation(e detectorEvaluation) error {
	if a.format == formatCSV {
		return newPrinter(a, detectedClassRecord.cells).printAll(e.PerClass...)
	}
	err := a.printProperties(e, []property{
		{"F1", fmt.Sprintf("%.3f, at an overlap of %v or more", e.F1, e.MinOverlap)},
		{"precision", formatPercent(e.Precision)},
		{"recall", formatPercent(e.Recall)},
		{"audio", toDuration(e.Seconds).Round(time.Second).String()},
		{"split", e.Split},
	})
	if err != nil || a.format == formatJSON {
		return err
	}
	return a.printTables(e.buildClassTable())
}

func (e detectorEvaluation) buildClassTable() report.Table {
	table := newTable("By class", "class", "precision", "recall", "F1", "AP", "labels",
		"threshold for "+formatPercent(e.TargetPrecision), "recall there")
	for _, c := range e.PerClass {
		threshold := report.Number(c.Threshold, 2)
		if c.Threshold == 0 {
			threshold.Text = "none"
		}
		table.Add(report.Label(c.Label), report.Percent(c.Precision), report.Percent(c.Recall), report.Bar(c.F1),
			report.Percent(c.AveragePrecision), report.Number(int(c.Support), 0), threshold,
			report.Percent(c.RecallAtThreshold))
	}
	return table
}

func (e detectorEvaluation) buildPage(datasetPath string, split dataset.Split) report.Page {
	const classText = "Precision is the share of detections that match a label, and recall the share of labels that " +
		"are found, both at the default threshold. AP is the average precision over all thresholds."
	page := report.Page{Title: "Detector evaluation", Subtitle: datasetPath}
	figures := report.Figures{
		{Label: "F1", Value: formatPercent(e.F1), Note: fmt.Sprintf("at an overlap of %v or more", e.MinOverlap)},
		{Label: "Precision", Value: formatPercent(e.Precision)},
		{Label: "Recall", Value: formatPercent(e.Recall)},
	}
	page.Add("", appendSplitWarnings([]report.Block{figures, report.Text("Split: " + e.Split + ".")}, split)...)
	page.Add("Classes", report.Text(classText), e.buildClassTable())
	percent := newPercentAxis
	byRecall := report.LineChart{Title: "Precision and recall", X: percent("Recall"), Y: percent("Precision")}
	byThreshold := report.LineChart{Title: "F1 by threshold", X: report.Axis{Label: "Threshold"}, Y: percent("F1")}
	for _, c := range e.PerClass {
		if c.Support == 0 { // it has no recall
			continue
		}
		precisions, scores := report.Series{Name: c.Label}, report.Series{Name: c.Label}
		for _, point := range c.curve {
			if point.Estimate > 0 {
				addPoint(&precisions, point.Recall(), point.Precision())
			}
			addPoint(&scores, point.Threshold, point.F1())
		}
		byRecall.Series = append(byRecall.Series, precisions)
		byThreshold.Series = append(byThreshold.Series, scores)
	}
	page.Add("Curves", report.Row{byRecall, byThreshold})
	return page
}
