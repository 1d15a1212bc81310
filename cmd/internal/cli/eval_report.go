package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/earshot-audio/earshot"
	"github.com/earshot-audio/earshot/cmd/internal/report"
)

func (e evaluation) buildPage(datasetPath, trainingFlags string) report.Page {
	const (
		maxConfusions, maxMistakes = 12, 25

		classText = "Precision is how often the class is right when it is named. " +
			"Recall is how much of it is found. F1 combines the two."
		calibrationText = "On the dashed line, a probability equals the accuracy. Below it, the model is overconfident."
		mistakeText     = "Listen to these first. When the model is confident and disagrees, the label is often wrong."
	)
	page := report.Page{Title: "Evaluation", Subtitle: datasetPath + ": " + trainingFlags}
	if e.modelPath != "" {
		page.Subtitle = datasetPath + ": model " + e.modelPath
	}
	page.Add("", e.buildSummary()...)
	matrix := e.buildConfusionMatrix()
	page.Add("Confusion", layOutConfusion(len(matrix.Classes), matrix, e.buildConfusionTable(maxConfusions))...)
	page.Add("Classes", report.Text(classText), e.buildClassTable())
	page.Add("Calibration", report.Text(calibrationText), e.buildCalibrationRow())
	page.Add("Unknown sounds", e.buildRejectionSection()...)
	if mistakes := e.buildMistakeTable(maxMistakes); len(mistakes.Rows) > 0 {
		page.Add("Labels to check", report.Text(mistakeText), mistakes)
	}
	return page
}

// buildConfusionMatrix omits the model's classes that were neither tested nor predicted.
func (e evaluation) buildConfusionMatrix() report.Confusion {
	var classes []int
	for class := range e.Classes {
		if e.PerClass[class].Support > 0 ||
			slices.ContainsFunc(e.Confusion, func(row []int) bool { return row[class] > 0 }) {
			classes = append(classes, class)
		}
	}
	return report.Confusion{
		Classes: mapSlice(classes, func(class int) string { return e.Classes[class] }),
		Counts: mapSlice(classes, func(actual int) []int {
			return mapSlice(classes, func(predicted int) int { return e.Confusion[actual][predicted] })
		}),
	}
}

func (e evaluation) buildSummary() []report.Block {
	splitText := "Split: " + e.formatSplit() + "."
	if e.Split.Count > 0 {
		splitText += " Each fold tested a model trained on the others, and they scored " + e.formatFoldAccuracy() + "."
	}
	classCount := len(e.buildClassTable().Rows)
	figures := report.Figures{
		{Label: "Accuracy", Value: formatPercent(e.Accuracy), Note: e.formatInterval()},
		{Label: "Balanced accuracy", Value: formatPercent(e.BalancedAccuracy), Note: "every class counts equally"},
		{Label: "Calibration error", Value: formatPercent(e.CalibrationError), Note: "probability against accuracy"},
		{Label: "Items", Value: fmt.Sprint(e.countScored()), Note: fmt.Sprintf("in %d classes", classCount)},
	}
	blocks := appendSplitWarnings([]report.Block{figures, report.Text(splitText)}, e.Split)
	if e.countScored() < len(e.Items) {
		blocks = append(blocks, report.Text("Items: "+e.formatItemCount()+"."))
	}
	if e.OverlapCount > 0 {
		const format = "The model was trained on %d of these items, so they are left out."
		blocks = append(blocks, report.Warning(fmt.Sprintf(format, e.OverlapCount)))
	}
	return blocks
}

func (e evaluation) buildClassTable() report.Table {
	table := newTable("By class", "class", "precision", "recall", "F1", "items")
	for class, m := range e.PerClass {
		if m.Support > 0 {
			table.Add(report.Label(e.Classes[class]), report.Percent(m.Precision), report.Percent(m.Recall),
				report.Bar(m.F1), report.Number(m.Support, 0))
		}
	}
	return table
}

// buildConfusionTable lists the largest off-diagonal cells of the confusion matrix.
func (e evaluation) buildConfusionTable(maxRows int) report.Table {
	type confusion struct{ class, predicted, count int }
	var confusions []confusion
	for class, row := range e.Confusion {
		for predicted, count := range row {
			if predicted != class && count > 0 {
				confusions = append(confusions, confusion{class, predicted, count})
			}
		}
	}
	slices.SortStableFunc(confusions, func(a, b confusion) int { return b.count - a.count })
	table := newTable("Commonest confusions", "class", "taken for", "items", "of the class")
	for _, c := range confusions[:min(maxRows, len(confusions))] {
		table.Add(report.Label(e.Classes[c.class]), report.Label(e.Classes[c.predicted]), report.Number(c.count, 0),
			report.Bar(float64(c.count)/float64(e.PerClass[c.class].Support)))
	}
	return table
}

func (e evaluation) buildMistakeTable(maxRows int) report.Table {
	table := newTable("Most confident mistakes", "label", "taken for", "probability", "file")
	mistakes := e.Mistakes()
	for _, m := range mistakes[:min(maxRows, len(mistakes))] {
		location := m.Path
		if m.End > 0 || m.Start > 0 {
			location += fmt.Sprintf(" from %g s", m.Start)
		}
		table.Add(report.Label(m.Label), report.Label(m.Predicted), report.Bar(m.Probability), report.Label(location))
	}
	return table
}

func (e evaluation) buildCalibrationRow() report.Row {
	const minBinCount = 5 // the accuracy of fewer items is mostly noise
	table := newTable("By the top class's probability", "probability", "items", "mean", "right")
	curve := report.Series{Name: fmt.Sprintf("ranges with at least %d items", minBinCount)}
	for _, bin := range e.Calibration {
		if bin.Count > 0 {
			table.Add(report.Label(fmt.Sprintf("%.0f to %.0f%%", 100*bin.From, 100*bin.To)),
				report.Number(bin.Count, 0), report.Percent(bin.Confidence), report.Bar(bin.Accuracy))
		}
		if bin.Count >= minBinCount {
			addPoint(&curve, bin.Confidence, bin.Accuracy)
		}
	}
	return report.Row{report.LineChart{
		Title: "Reliability", X: newPercentAxis("Probability of the top class"), Y: newPercentAxis("Right"),
		Series: []report.Series{{X: []float64{0, 1}, Y: []float64{0, 1}, Dashed: true}, curve},
	}, table}
}

// A rejectionGroup is a named field of an [earshot.Rejection].
type rejectionGroup struct {
	name string
	earshot.RejectionCount
}

// groupRejections returns the groups that have items, or none if the learner never rejects.
// Only their Rejected counts depend on threshold.
func (e evaluation) groupRejections(threshold float64) []rejectionGroup {
	r := e.Rejection(threshold)
	groups := []rejectionGroup{{"right answers", r.Correct}, {"mistakes", r.Incorrect}, {"unlearned sounds", r.Unseen}}
	return slices.DeleteFunc(groups, func(g rejectionGroup) bool { return !e.CanReject || g.Total == 0 })
}

func (e evaluation) buildRejectionTable() report.Table {
	table := newTable(`What becomes "unknown"`, "among", "items", "unknown", "share")
	for _, g := range e.groupRejections(earshot.MinFamiliarity) {
		table.Add(report.Label(g.name), report.Number(g.Total, 0), report.Number(g.Rejected, 0), report.Bar(g.Rate()))
	}
	return table
}

func (e evaluation) buildRejectionSection() []report.Block {
	const threshold, maxThreshold, stepCount = earshot.MinFamiliarity, 0.5, 50
	if !e.CanReject {
		return []report.Block{report.Text("This learner never answers “unknown”: " +
			"it gives every sound one of its classes. The default learner can reject a sound.")}
	}
	text := fmt.Sprintf("A sound whose familiarity is below %g, the dashed line, is called “unknown”. That rejects "+
		"mistakes and unlearned sounds, and also some right answers. The figures above use no rejection.", threshold)
	switch unseenClasses := strings.Join(e.UnseenClasses, ", "); {
	case len(e.UnseenPredictions) == 0:
	case e.modelPath == "":
		text += " For unlearned sounds, one more model was trained without " + unseenClasses + "."
	default:
		text += " The unlearned sounds are " + unseenClasses + "."
	}
	chart := report.LineChart{
		Title: "Rejection rates", X: report.Axis{Label: "Familiarity threshold"}, Y: newPercentAxis("Called unknown"),
		Series: []report.Series{{X: []float64{threshold, threshold}, Y: []float64{0, 1}, Dashed: true}},
	}
	for i, group := range e.groupRejections(threshold) {
		series := report.Series{Name: group.name}
		for step := range stepCount + 1 {
			x := maxThreshold * float64(step) / stepCount
			addPoint(&series, x, e.groupRejections(x)[i].Rate())
		}
		chart.Series = append(chart.Series, series)
	}
	return []report.Block{report.Text(text), report.Row{chart, e.buildRejectionTable()}}
}
