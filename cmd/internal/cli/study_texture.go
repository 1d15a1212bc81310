package cli

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/earshot-audio/earshot"
	"github.com/earshot-audio/earshot/cmd/internal/report"
	"github.com/earshot-audio/earshot/study"
)

func newTextureCommand(a *app) *cobra.Command {
	var options earshot.Options
	var reportPath string
	cmd := &cobra.Command{
		Use:   "texture DATASET",
		Short: "Compare the texture paper's learners and features",
		Long: `Repeat the experiments of Carotti-Sha, Penn and Villamizar: thirteen learners on
four subsets of texture statistics, learning curves, and each family of statistics
alone and left out. earshot's default model is added for comparison.

Windows are split in both of the paper's ways: with recordings kept apart, and at
random, which lets a recording leak from training into testing.

A learner's number is its trees, its depth or its C. 400 clips take a few minutes.`,
		Example: `  earshot study texture sounds/ --report texture.html
  earshot study texture esc50.csv --where esc10=true --format json`,
		Args: cobra.ExactArgs(1),
	}
	a.addWhereFlag(cmd)
	addSecondsFlag(cmd, &options.Features.Window, "window", "window length (default 7s, or 2s for clips under 14s)")
	a.addEvaluationFlags(cmd, &options.Folds, &reportPath)
	addSeedFlag(cmd, &options.Seed)

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := a.validateEvaluationFlags(options.Folds, reportPath); err != nil {
			return err
		}
		d, err := a.openDataset(cmd.Context(), args[0], false)
		if err != nil {
			return err
		}
		a.setCallbacks(&options.ReadOptions)
		result, err := study.Texture(cmd.Context(), d, options)
		a.endProgress()
		if err != nil {
			return fmt.Errorf("%s: %w", args[0], err)
		}
		a.reportWarnings(args[0], result.Split.Warnings)
		if reportPath != "" {
			err = a.saveReport(textureReport{result}.buildPage(args[0]), reportPath)
		}
		return errors.Join(err, a.printTextureReport(textureReport{result}))
	}
	return cmd
}

// A textureReport lays out the texture study's scores, in the order that the study gives them.
type textureReport struct{ *study.TextureResult }

var splitTitles = map[string]string{
	study.SplitRecordings: "recordings kept apart",
	study.SplitWindows:    "windows at random",
}

func (a *app) printTextureReport(r textureReport) error {
	if a.format != formatTable {
		return newPrinter(a, func(s study.TextureScore) []cell {
			return []cell{
				textCell("learner", s.Learner), textCell("features", s.Features), textCell("split", s.Split),
				numberCell("train", s.Train, 3), numberCell("test", s.Test, 3), numberCell("spread", s.Spread, 3),
			}
		}).printAll(r.Scores...)
	}
	if err := a.printProperties(nil, []property{{"data", r.formatData()}, {"split", r.Split.Method}}); err != nil {
		return err
	}
	var tables []report.Table
	for _, split := range study.TextureSplits() {
		tables = append(tables, r.buildAccuracyTable(split, false), r.buildAccuracyTable(split, true))
	}
	return a.printTables(append(tables, r.buildCurveTable(), r.buildFamilyTable(), buildClaimTable(r.Claims()))...)
}

func (r textureReport) formatData() string {
	return fmt.Sprintf("%d items of %d classes, in %d half-overlapping windows of up to %g s at %d Hz",
		r.Items, len(r.Classes), r.Windows, r.Settings.Window, r.Settings.Rate)
}

func (r textureReport) buildPage(datasetPath string) report.Page {
	const (
		accuracyText = "A random split leaves a test window's overlapping neighbours in the training set, so only " +
			"keeping recordings apart predicts accuracy on new recordings. " +
			"A learner's number is its trees, its depth or its C. " +
			"The default row is earshot's own learner and features, on windows of the same length that do not overlap."
		curveText     = "With all features. A test curve that still rises means that more recordings would help."
		familyText    = "A family can do well alone and yet be redundant, if others carry the same information."
		confusionText = "Test windows, with all features and recordings kept apart."
	)
	introduction := report.Text("These are the experiments of Carotti-Sha, Penn and Villamizar, “Sound Texture " +
		"Classification Using Statistics from an Auditory Model”, on this dataset. Split: " + r.Split.Method + ".")
	page := report.Page{Title: "Sound texture classification", Subtitle: datasetPath + ": " + r.formatData()}
	page.Add("", appendSplitWarnings([]report.Block{r.buildFigures(), introduction}, r.Split)...)
	page.Add("What agrees with the paper", buildClaimTable(r.Claims()))
	tables := []report.Block{report.Text(accuracyText)}
	for _, split := range study.TextureSplits() {
		tables = append(tables, r.buildAccuracyTable(split, true), r.buildAccuracyTable(split, false))
	}
	page.Add("Accuracy", tables...)
	page.Add("Learning curves", report.Text(curveText), r.buildCurveCharts())
	page.Add("Selection and ablation", report.Text(familyText), r.buildFamilyTable())
	page.Add("Confusion", append([]report.Block{report.Text(confusionText)}, r.buildConfusionMatrices()...)...)
	return page
}

func (r textureReport) buildFigures() report.Figures {
	byRecording := r.Score(study.Average, study.AllFeatures, study.SplitRecordings).Test
	byWindow := r.Score(study.Average, study.AllFeatures, study.SplitWindows).Test
	defaultModel := r.Score(study.Default, study.Default, study.SplitRecordings).Test
	leakage := fmt.Sprintf("%+.1f", 100*(byWindow-byRecording))
	return report.Figures{
		{Label: "Recordings kept apart", Value: formatPercent(byRecording), Note: "the paper's 13 learners, averaged"},
		{Label: "Windows at random", Value: formatPercent(byWindow), Note: "the same learners and features"},
		{Label: "Leakage", Value: leakage, Note: "points from training on the same recording"},
		{Label: "earshot's default model", Value: formatPercent(defaultModel), Note: "recordings kept apart"},
	}
}

// buildAccuracyTable has a row for each learner, and a column for each feature subset.
func (r textureReport) buildAccuracyTable(split string, isTest bool) report.Table {
	windows, paperTable, notes := "Training", "I", ""
	if isTest {
		windows, paperTable = "Test", "II"
	}
	if isTest && split == study.SplitRecordings {
		notes = " ± its deviation among the folds"
	}
	if split == study.SplitRecordings {
		notes += fmt.Sprintf(", and in brackets the paper's Table %s, on its own recordings", paperTable)
	}
	subsets := study.TextureSubsets()
	caption := fmt.Sprintf("%s accuracy, %s. Percent of windows%s. %s", windows, splitTitles[split], notes,
		r.formatChance())
	table := newTable(caption, append([]string{"learner"}, subsets...)...)
	for _, s := range r.Scores {
		if s.Split != split {
			continue
		}
		if s.Features == subsets[0] || s.Features == study.Default {
			table.Add(report.Cell{Text: s.Learner, Strong: s.Learner == study.Average || s.Learner == study.Default})
		}
		row := &table.Rows[len(table.Rows)-1]
		if s.Features == study.Default { // it has no subsets, so it goes in the last column
			*row = append(*row, make([]report.Cell, len(subsets)-1)...)
		}
		cell, paperAccuracy := newAccuracyCell(s.Train, 0), s.PaperTrain
		if isTest {
			cell, paperAccuracy = newAccuracyCell(s.Test, s.Spread), s.PaperTest
		}
		if paperAccuracy > 0 {
			cell.Text += fmt.Sprintf(" (%3.0f)", 100*paperAccuracy)
		}
		*row = append(*row, cell)
	}
	return table
}

func (r textureReport) formatChance() string {
	return fmt.Sprintf("Chance is %s.", formatPercent(1/float64(len(r.Classes))))
}

func (r textureReport) buildFamilyTable() report.Table {
	score := r.Scores[slices.IndexFunc(r.Scores, func(s study.TextureScore) bool { return s.Families != nil })]
	caption := fmt.Sprintf("Test accuracy by family: %s, %s. With all it is %s, ± %.1f among the folds. %s",
		score.Learner, splitTitles[score.Split], formatPercent(score.Test), 100*score.Spread, r.formatChance())
	table := newTable(caption, "family", "columns", "alone", "without it", "points lost")
	for _, f := range score.Families {
		table.Add(report.Label(f.Family), report.Number(f.Columns, 0), report.Bar(f.Alone), report.Bar(f.Without),
			report.Number(100*(score.Test-f.Without), 1))
	}
	return table
}

func (r textureReport) buildCurveTable() report.Table {
	caption := "Learning curves: accuracy by the number of training windows, with all features. " + r.formatChance()
	table := newTable(caption, "learner", "split", "windows", "train", "test")
	for _, score := range r.Scores {
		for _, point := range score.Curve {
			table.Add(report.Label(score.Learner), report.Label(score.Split), report.Number(point.Windows, 0),
				report.Percent(point.Train), report.Percent(point.Test))
		}
	}
	return table
}

// buildCurveCharts puts each learner's two splits side by side.
func (r textureReport) buildCurveCharts() (row report.Row) {
	for _, score := range r.Scores {
		if score.Curve == nil || score.Split != study.SplitRecordings {
			continue
		}
		for _, split := range study.TextureSplits() {
			train, test := report.Series{Name: "train"}, report.Series{Name: "test"}
			for _, point := range r.Score(score.Learner, score.Features, split).Curve {
				addPoint(&train, float64(point.Windows), point.Train)
				addPoint(&test, float64(point.Windows), point.Test)
			}
			row = append(row, report.LineChart{
				Title: score.Learner + ", " + splitTitles[split], Series: []report.Series{test, train},
				X: report.Axis{Label: "Training windows"}, Y: newPercentAxis("Accuracy"),
			})
		}
	}
	return row
}

func (r textureReport) buildConfusionMatrices() []report.Block {
	var matrices []report.Block
	for _, s := range r.Scores {
		if s.Confusion != nil && s.Split == study.SplitRecordings {
			matrices = append(matrices, report.Confusion{Title: s.Learner, Classes: r.Classes, Counts: s.Confusion})
		}
	}
	return layOutConfusion(len(r.Classes), matrices...)
}
