package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/earshot-audio/earshot/cmd/internal/report"
	"github.com/earshot-audio/earshot/sketch"
	"github.com/earshot-audio/earshot/study"
)

type compressedCommand struct {
	*app
	study.Compressed
	methodNames []string
	reportPath  string
}

func newCompressedCommand(a *app) *cobra.Command {
	c := &compressedCommand{app: a, Compressed: study.PaperCompressed()}
	for _, method := range c.Methods {
		c.methodNames = append(c.methodNames, string(method))
	}
	cmd := &cobra.Command{
		Use:   "compressed DATASET",
		Short: "Name known sounds under interference from a few random projections",
		Long: `Repeat the experiment of Arora and Lutfi (2009). Every target is mixed with every
interferer, at several target-to-interference ratios, and named from M numbers:

  cs        projections on Gaussian noises
  maxf      the sound's own largest Fourier coefficients
  randf     the same random Fourier coefficients for every sound
  whitened  cs after the spectrogram has been whitened (not in the paper)

Each draw takes a new basis and new sounds, one from each class while classes last.

--exemplars runs the much stronger test that the paper asks for. A target is then a
class, and new recordings of it are named under sparse sounds and under white noise.
It adds the method statistics, which projects auditory statistics, not the waveform.`,
		Example: `  earshot study compressed esc50.csv --report compressed.html
  earshot study compressed sounds/ --targets 5 --interferers 5 --sizes 128,2048 --ratios=-20
  earshot study compressed esc50.csv --exemplars --rate 16000 --report exemplars.html`,
		Args: cobra.ExactArgs(1),
		RunE: c.run,
	}
	a.addWhereFlag(cmd)
	addSeedFlag(cmd, &c.Seed)
	addSecondsFlag(cmd, &c.Seconds, "duration", "cut or pad the sounds to this length")
	flags := cmd.Flags()
	flags.IntVar(&c.Targets, "targets", c.Targets, "choose among `N` known sounds")
	flags.IntVar(&c.Interferers, "interferers", c.Interferers, "mix each with `N` other sounds")
	flags.IntVar(&c.Rate, "rate", c.Rate, "resample the sounds to `HZ`")
	flags.StringSliceVar(&c.methodNames, "methods", c.methodNames, "the `LIST` of methods")
	flags.IntSliceVar(&c.Sizes, "sizes", c.Sizes, "the `LIST` of values of M")
	flags.Float64SliceVar(&c.Ratios, "ratios", c.Ratios, "the `LIST` of target-to-interference ratios, in dB")
	flags.Lookup("ratios").DefValue = strings.ReplaceAll(fmt.Sprint(c.Ratios), " ", ",") // without trailing zeros
	flags.IntVar(&c.Draws, "draws", c.Draws, "average over `N` draws; 1 with --exemplars, unless given")
	flags.BoolVar(&c.Exemplars, "exemplars", false, "name new recordings of each class, not the known sounds")
	a.addReportFlag(cmd, &c.reportPath)
	return cmd
}

// applyFlags sets the defaults that depend on --exemplars, and normalises the lists.
func (c *compressedCommand) applyFlags(cmd *cobra.Command) {
	if c.Exemplars && !cmd.Flags().Changed("methods") {
		c.methodNames = append(c.methodNames, string(study.Statistics))
	}
	if c.Exemplars && !cmd.Flags().Changed("draws") {
		c.Draws = 1
	}
	c.Methods = nil
	for _, name := range c.methodNames {
		if method := sketch.Method(strings.ToLower(strings.TrimSpace(name))); !slices.Contains(c.Methods, method) {
			c.Methods = append(c.Methods, method)
		}
	}
	c.Sizes = slices.Compact(slices.Sorted(slices.Values(c.Sizes)))
	c.Ratios = slices.Compact(slices.Sorted(slices.Values(c.Ratios)))
}

func (c *compressedCommand) run(cmd *cobra.Command, args []string) error {
	c.applyFlags(cmd)
	if err := c.Validate(); err != nil {
		return usageError{err}
	}
	if err := c.validateReportPath(c.reportPath); err != nil {
		return err
	}
	d, err := c.openDataset(cmd.Context(), args[0], false)
	if err != nil {
		return err
	}
	c.Unreadable = c.reportError
	c.Progress = c.startProgress("mixing")
	results, err := c.Run(cmd.Context(), d)
	c.endProgress()
	if err != nil {
		return fmt.Errorf("%s: %w", args[0], err)
	}
	if err := c.printResults(results); err != nil || c.reportPath == "" {
		return err
	}
	return c.saveReport(c.buildPage(args[0], results), c.reportPath)
}

// printResults gives the terminal tables, and the other formats a record for each result.
func (c *compressedCommand) printResults(results []study.CompressedResult) error {
	keyCells := func(r study.CompressedResult) []cell {
		cells := []cell{textCell("method", string(r.Method)), numberCell("m", r.Size, 0)}
		if c.Exemplars {
			cells = append(cells, textCell("interference", string(r.Interference)))
		}
		return cells
	}
	if c.format != formatTable {
		return newPrinter(c.app, func(r study.CompressedResult) []cell {
			return append(keyCells(r), numberCell("tir_db", r.Ratio, 0),
				numberCell("accuracy", r.Accuracy, 3), numberCell("standard_error", r.Error, 3))
		}).printAll(results...)
	}
	if _, err := fmt.Fprintln(c.stdout, c.formatProtocol()); err != nil {
		return err
	}
	var tables []report.Table
	for _, kind := range c.Interferences() {
		tables = append(tables, c.buildAccuracyTable(selectInterference(results, kind)))
	}
	return c.printTables(append(tables, buildClaimTable(c.Claims(results)))...)
}

func selectInterference(results []study.CompressedResult, kind study.Interference) []study.CompressedResult {
	return slices.DeleteFunc(slices.Clone(results),
		func(r study.CompressedResult) bool { return r.Interference != kind })
}

func formatDecibels(ratio float64) string { return fmt.Sprintf("%g dB", ratio) }

func (c *compressedCommand) formatProtocol() string {
	protocol := fmt.Sprintf("After Arora and Lutfi (2009). Each of %d targets is mixed with each of %d interferers "+
		"and named from M numbers.", c.Targets, c.Interferers)
	if c.Exemplars {
		protocol = fmt.Sprintf("The stronger test that Arora and Lutfi (2009) ask for. New recordings of %d classes "+
			"are mixed with an interferer and named from M numbers, by the nearest clean exemplar or, for statistics, "+
			"by kernel ridge regression.", c.Targets)
	}
	return protocol + fmt.Sprintf(" Sounds are %g s long at %d Hz and equal in RMS. Draws: %d, from seed %d. "+
		"Only cs, maxf and randf are in the paper, whose Figure 1 gives no numbers.", c.Seconds, c.Rate, c.Draws,
		c.Seed)
}

func (c *compressedCommand) buildPage(datasetPath string, results []study.CompressedResult) report.Page {
	page := report.Page{Title: "Compressed sensing", Subtitle: datasetPath}
	page.Add("", report.Text(c.formatProtocol()), buildClaimTable(c.Claims(results)))
	for _, kind := range c.Interferences() {
		selected := selectInterference(results, kind)
		title := "Figure 1, redrawn"
		if c.Exemplars {
			title = fmt.Sprintf("Against the ratio (interference: %s)", kind)
		}
		againstRatio, againstSize := c.buildCharts(selected)
		page.Add(title, againstRatio)
		page.Add("Against M", againstSize, c.buildAccuracyTable(selected))
	}
	return page
}

// buildCharts plots accuracy against the ratio for each size, and against the size for each ratio.
func (c *compressedCommand) buildCharts(results []study.CompressedResult) (againstRatio, againstSize report.Row) {
	ratioAxis, sizeAxis := report.Axis{Label: "Target-to-interference ratio (dB)"}, report.Axis{Label: "M", Log: true}
	for _, size := range c.Sizes {
		sizeAxis.Ticks = append(sizeAxis.Ticks, report.Tick{At: float64(size)})
		getX := func(r study.CompressedResult) (float64, bool) { return r.Ratio, r.Size == size }
		againstRatio = append(againstRatio, buildAccuracyChart(fmt.Sprint("M = ", size), ratioAxis, results, getX))
	}
	for _, ratio := range c.Ratios {
		getX := func(r study.CompressedResult) (float64, bool) { return float64(r.Size), r.Ratio == ratio }
		againstSize = append(againstSize, buildAccuracyChart(formatDecibels(ratio), sizeAxis, results, getX))
	}
	return againstRatio, againstSize
}

// buildAccuracyChart draws a line for each method, through the results that getX accepts.
func buildAccuracyChart(title string, xAxis report.Axis, results []study.CompressedResult,
	getX func(study.CompressedResult) (x float64, ok bool),
) report.LineChart {
	chart := report.LineChart{Title: title, X: xAxis, Y: newPercentAxis("Correct")}
	for i, r := range results {
		if i == 0 || r.Method != results[i-1].Method {
			chart.Series = append(chart.Series, report.Series{Name: string(r.Method)})
		}
		if x, ok := getX(r); ok {
			addPoint(&chart.Series[len(chart.Series)-1], x, r.Accuracy)
		}
	}
	return chart
}

func (c *compressedCommand) buildAccuracyTable(results []study.CompressedResult) report.Table {
	caption := "Percent correct, by target-to-interference ratio"
	if c.Exemplars {
		caption += fmt.Sprintf(" (interference: %s)", results[0].Interference)
	}
	if c.Draws > 1 {
		caption += ", ± the standard error over the draws"
	}
	table := newTable(fmt.Sprintf("%s. Chance is %s.", caption, formatPercent(1/float64(c.Targets))), "method", "M")
	for _, ratio := range c.Ratios {
		table.Header = append(table.Header, formatDecibels(ratio))
	}
	for row := range slices.Chunk(results, len(c.Ratios)) {
		cells := []report.Cell{report.Label(string(row[0].Method)), report.Number(row[0].Size, 0)}
		for _, r := range row {
			cells = append(cells, newAccuracyCell(r.Accuracy, r.Error))
		}
		table.Add(cells...)
	}
	return table
}
