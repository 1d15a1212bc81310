package cli

import (
	"fmt"

	"github.com/earshot-audio/earshot/cmd/internal/report"
	"github.com/earshot-audio/earshot/dataset"
	"github.com/earshot-audio/earshot/study"
)

func formatPercent(fraction float64) string { return report.Percent(fraction).Text }

func newPercentAxis(label string) report.Axis {
	return report.Axis{Label: label, Max: 1, Percent: true}
}

func newTable(caption string, header ...string) report.Table {
	return report.Table{Caption: caption, Header: header}
}

// newAccuracyCell gives percentages without the sign, and omits a spread of 0.
func newAccuracyCell(accuracy, spread float64) report.Cell {
	cell := report.Number(100*accuracy, 1)
	cell.Shade = accuracy
	if spread > 0 {
		cell.Text += fmt.Sprintf(" ±%4.1f", 100*spread)
	}
	return cell
}

func buildClaimTable(claims []study.Claim) report.Table {
	table := newTable("The paper's claims, on this dataset", "verdict", "claim", "measured")
	for _, c := range claims {
		verdict := report.Cell{Text: "differs", Strong: true}
		if c.Holds {
			verdict = report.Label("agrees")
		}
		table.Add(verdict, report.Label(c.Statement), report.Label(c.Evidence))
	}
	return table
}

func addPoint(s *report.Series, x, y float64) {
	s.X = append(s.X, x)
	s.Y = append(s.Y, y)
}

// appendSplitWarnings appends the warnings that name, among other things, the classes that cannot be validated.
func appendSplitWarnings(blocks []report.Block, split dataset.Split) []report.Block {
	for _, w := range split.Warnings {
		blocks = append(blocks, report.Warning(w.String()))
	}
	return blocks
}

// layOutConfusion puts blocks side by side if a confusion matrix of classCount classes fits half a page.
func layOutConfusion(classCount int, blocks ...report.Block) []report.Block {
	const maxClassCount = 20
	if classCount <= maxClassCount {
		return []report.Block{report.Row(blocks)}
	}
	return blocks
}
