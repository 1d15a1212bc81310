package cli

import (
	"cmp"
	"errors"
	"fmt"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"

	"github.com/earshot-audio/earshot"
	"github.com/earshot-audio/earshot/events"
	"github.com/earshot-audio/earshot/learn"
)

const defaultFoldCount = 5

type evalCommand struct {
	*app
	options                            earshot.Options
	datasetPath, modelPath, reportPath string

	isDetector      bool
	settings        events.Settings
	targetPrecision float64
}

func newEvalCommand(a *app) *cobra.Command {
	c := &evalCommand{app: a, settings: events.DefaultSettings()}
	cmd := &cobra.Command{
		Use:   "eval [-m MODEL] DATASET",
		Short: "Cross-validate on a dataset, or test a model",
		Long: `Estimate how well a model will do on recordings that it was not trained on. The
dataset is split into folds that keep each source recording whole, or into its own
folds, and each is tested with a model trained on the others.

With -m, that model is tested instead. Classes that it lacks show how often it
answers "unknown" to sounds that it never learned. A model from 'train --normal' is
tested on the class normal against all the others.

With --events, a detector is tested on recordings in which every event is labelled.
Each class gets its precision and recall, and the threshold for a chosen precision.

JSON has every figure and the confusion matrix; CSV has a row for each class.`,
		Example: `  earshot eval sounds/ --report sounds.html
  earshot eval sounds/ --preset paper --learner svm:c=0.5
  earshot eval -m sounds.earshot new-sounds/
  earshot eval --events labelled/ --precision 0.95`,
		Args: cobra.ExactArgs(1),
		RunE: c.run,
	}
	a.addWhereFlag(cmd)
	addTrainingFlags(cmd, &c.options)
	addModelFlag(cmd, &c.modelPath, "test this `MODEL` instead of cross-validating")
	a.addEvaluationFlags(cmd, &c.options.Folds, &c.reportPath)
	cmd.Flags().BoolVar(&c.isDetector, "events", false, "evaluate a detector, event by event")
	cmd.Flags().Float64Var(&c.targetPrecision, "precision", 0.9, "with --events, find thresholds for this `FRACTION`")
	addMinOverlapFlag(cmd, &c.settings.MinOverlap)
	addUnlabelledFlag(cmd, &c.options)
	return cmd
}

func (c *evalCommand) validateFlags(cmd *cobra.Command) error {
	if err := c.validateEvaluationFlags(c.options.Folds, c.reportPath); err != nil {
		return err
	}
	if !c.isDetector {
		return rejectFlags(cmd, "it requires --events", "precision", "min-overlap", "unlabelled")
	}
	if !(c.targetPrecision > 0 && c.targetPrecision <= 1) {
		return Usagef("--precision is %g; give a fraction above 0, up to 1", c.targetPrecision)
	}
	if err := c.settings.Validate(); err != nil {
		return usageError{err}
	}
	return cmp.Or(rejectClassifierFlags(cmd), expandUnlabelled(&c.options, true))
}

func (c *evalCommand) run(cmd *cobra.Command, args []string) error {
	if err := c.validateFlags(cmd); err != nil {
		return err
	}
	ctx := cmd.Context()
	model, err := loadModelOrValidateFeatures(cmd, c.modelPath, c.options.Features,
		"learner", "folds", "unlabelled", "sketch", "no-everyday", "seed")
	if err != nil {
		return err
	}
	c.datasetPath = args[0]
	d, err := c.openDataset(ctx, c.datasetPath, c.isDetector)
	if err != nil {
		return err
	}
	debug.SetGCPercent(trainingGCPercent)
	c.setCallbacks(&c.options.ReadOptions)
	if c.isDetector {
		return c.evaluateDetector(ctx, model, d)
	}
	if model != nil && model.ScoresNovelty() {
		return c.evaluateNovelty(ctx, model, d)
	}
	e := evaluation{modelPath: c.modelPath}
	if model != nil {
		e.Evaluation, err = model.Evaluate(ctx, d, c.options.ReadOptions)
	} else {
		e.Evaluation, err = earshot.Evaluate(ctx, d, c.options)
	}
	c.endProgress()
	if err != nil {
		return err
	}
	if c.reportPath != "" {
		err = c.saveReport(e.buildPage(c.datasetPath, formatTrainingFlags(cmd, c.options)), c.reportPath)
	}
	return errors.Join(err, c.printEvaluation(e))
}

// addEvaluationFlags adds --folds and --report.
func (a *app) addEvaluationFlags(cmd *cobra.Command, foldCount *int, reportPath *string) {
	cmd.Flags().IntVar(foldCount, "folds", defaultFoldCount, "make `N` folds, if the dataset has none of its own")
	a.addReportFlag(cmd, reportPath)
}

func (a *app) addReportFlag(cmd *cobra.Command, path *string) {
	cmd.Flags().StringVar(path, "report", "", "also write the tables and figures to `FILE.html`")
	a.addOverwriteFlag(cmd, "report")
}

func (a *app) validateEvaluationFlags(foldCount int, reportPath string) error {
	const maxFoldCount = 100_000
	if foldCount < 2 || foldCount > maxFoldCount {
		return Usagef("--folds is %d; give from 2 to %d", foldCount, maxFoldCount)
	}
	return a.validateReportPath(reportPath)
}

// formatTrainingFlags lists the learner, the preset and any other training flags that were given.
func formatTrainingFlags(cmd *cobra.Command, o earshot.Options) string {
	var text strings.Builder
	fmt.Fprintf(&text, "learner %s, preset %s", cmd.Flag("learner").Value, o.Features.Preset)
	for _, name := range []string{"families", "rate", "window", "channel", "sketch"} {
		if flag := cmd.Flag(name); flag.Changed {
			fmt.Fprintf(&text, ", %s %s", name, flag.Value)
		}
	}
	if o.Features.High > 0 {
		fmt.Fprintf(&text, ", band %g to %g Hz", o.Features.Low, o.Features.High)
	}
	return text.String()
}

// An evaluation is what eval prints and reports.
type evaluation struct {
	*earshot.Evaluation
	modelPath string // empty after cross-validation
}

type evalRecord struct {
	Accuracy         float64                `json:"accuracy"`
	Interval         [2]float64             `json:"interval"`
	BalancedAccuracy float64                `json:"balanced_accuracy"`
	ItemCount        int                    `json:"items"`
	Split            string                 `json:"split"`
	FoldAccuracy     []float64              `json:"fold_accuracy,omitempty"`
	Unvalidated      []string               `json:"unvalidated,omitempty"`
	Classes          []string               `json:"classes"`
	Confusion        [][]int                `json:"confusion"`
	PerClass         []classRecord          `json:"per_class"`
	CalibrationError float64                `json:"calibration_error"`
	Calibration      []learn.CalibrationBin `json:"calibration"`
	Rejection        earshot.Rejection      `json:"unknown"`
	UnseenClasses    []string               `json:"stranger_classes,omitempty"`
	Mistakes         []mistakeRecord        `json:"mistakes"`
}

type classRecord struct {
	Label string `json:"label"`
	learn.ClassMetrics
}

func (c classRecord) cells() []cell {
	return []cell{
		textCell("label", c.Label), numberCell("precision", c.Precision, 3), numberCell("recall", c.Recall, 3),
		numberCell("f1", c.F1, 3), numberCell("support", c.Support, 0),
	}
}

type mistakeRecord struct {
	File        string  `json:"file"`
	Start       float64 `json:"start,omitzero"`
	End         float64 `json:"end,omitzero"`
	Label       string  `json:"label"`
	Predicted   string  `json:"predicted"`
	Probability float64 `json:"probability"`
}

func (e evaluation) buildRecord() evalRecord {
	r := evalRecord{
		Accuracy: e.Accuracy, Interval: e.Interval, BalancedAccuracy: e.BalancedAccuracy, ItemCount: e.countScored(),
		Split: e.formatSplit(), FoldAccuracy: e.FoldAccuracy, Unvalidated: e.Split.Unvalidated,
		Classes: e.Classes, Confusion: e.Confusion, CalibrationError: e.CalibrationError, Calibration: e.Calibration,
		Rejection: e.Rejection(earshot.MinFamiliarity), UnseenClasses: e.UnseenClasses, Mistakes: []mistakeRecord{},
	}
	for class, metrics := range e.PerClass {
		r.PerClass = append(r.PerClass, classRecord{e.Classes[class], metrics})
	}
	for _, m := range e.Mistakes() {
		r.Mistakes = append(r.Mistakes, mistakeRecord{m.Path, m.Start, m.End, m.Label, m.Predicted, m.Probability})
	}
	return r
}

func (a *app) printEvaluation(e evaluation) error {
	const maxRows = 5
	record := e.buildRecord()
	if a.format == formatCSV {
		return newPrinter(a, classRecord.cells).printAll(record.PerClass...)
	}
	err := a.printProperties(record, []property{
		{"accuracy", fmt.Sprintf("%s (%s)", formatPercent(e.Accuracy), e.formatInterval())},
		{"balanced accuracy", formatPercent(e.BalancedAccuracy)},
		{"calibration error", formatPercent(e.CalibrationError)},
		{"items", e.formatItemCount()},
		{"split", e.formatSplit()},
		{"folds", e.formatFoldAccuracy()},
		{"not validated", strings.Join(e.Split.Unvalidated, ", ")},
	})
	if err != nil || a.format == formatJSON {
		return err
	}
	return a.printTables(
		e.buildClassTable(), e.buildConfusionTable(maxRows), e.buildRejectionTable(), e.buildMistakeTable(maxRows))
}

// countScored returns the number of items that the metrics include.
func (e evaluation) countScored() (count int) {
	for _, class := range e.PerClass {
		count += class.Support
	}
	return count
}

func (e evaluation) formatItemCount() string {
	if excludedCount := len(e.Items) - e.countScored(); excludedCount > 0 {
		return fmt.Sprintf("%d, without %d that are silent, trained on or of unlearned classes",
			e.countScored(), excludedCount)
	}
	return fmt.Sprint(e.countScored())
}

func (e evaluation) formatInterval() string {
	return fmt.Sprintf("95%% interval %s to %s", formatPercent(e.Interval[0]), formatPercent(e.Interval[1]))
}

func (e evaluation) formatSplit() string {
	return cmp.Or(e.Split.Method, "none: every item tests the model "+e.modelPath)
}

func (e evaluation) formatFoldAccuracy() string {
	var percentages []string
	for _, accuracy := range e.FoldAccuracy {
		percentages = append(percentages, formatPercent(accuracy))
	}
	return strings.Join(percentages, ", ")
}
