package cli

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/earshot-audio/earshot/features"
)

// exportSettings are all that an export's values depend on, besides the audio.
type exportSettings struct {
	Vector string `json:"vector"`
	Model  string `json:"model,omitzero"`
	features.Settings
	// Without --hop, the default preset also covers a recording's remainder.
	Hop     float64 `json:"hop"`
	Regular bool    `json:"regular"`
	PerFile bool    `json:"per_file"`
}

// String omits the families, which the columns show.
func (s exportSettings) String() string {
	text := fmt.Sprintf("vector=%s preset=%s rate=%d band=%g-%g window=%g hop=%g regular=%t channel=%d per_file=%t",
		s.Vector, s.Preset, s.Rate, s.Low, s.High, s.Window, s.Hop, s.Regular, s.Channel, s.PerFile)
	if s.Model != "" {
		text += " model=" + s.Model
	}
	return text
}

// An exportDescription says how an export was made, and what its values mean.
type exportDescription struct {
	Settings exportSettings    `json:"settings"`
	Families []features.Family `json:"families"`
}

const descriptionPattern = `^\{"settings":\{"vector":`

func (c *featuresCommand) describe() exportDescription {
	hop := cmp.Or(c.hop, c.extractor.Hop())
	settings := exportSettings{c.kind, c.model, c.extractor.Settings(), hop, c.hop > 0, c.isPerFile}
	return exportDescription{settings, c.families}
}

// A valueColumn is one of a family's values.
type valueColumn struct {
	family features.Family
	index  int
}

func (v valueColumn) String() string { return fmt.Sprint(v.family.Name, "_", v.index) }

func (c *featuresCommand) listColumns() (columns []valueColumn) {
	for _, f := range c.families {
		for i := range f.Size() {
			columns = append(columns, valueColumn{f, i})
		}
	}
	return columns
}

// printDescription implements --describe. CSV has a row for each column, and a column for each axis.
func (c *featuresCommand) printDescription(cmd *cobra.Command) error {
	err := rejectFlags(cmd, "--describe prints, and reads no audio", "output", "plot", "shard", "where", "column")
	if err != nil {
		return err
	}
	switch c.format {
	case formatJSON:
		return newPrinter[exportDescription](c.app, nil).print(c.describe())
	case formatTable:
		return c.writeFamilyTable(c.stdout)
	}
	var axisNames []string
	for _, f := range c.families {
		for _, axis := range f.Axes {
			if !slices.Contains(axisNames, axis.Name) {
				axisNames = append(axisNames, axis.Name)
			}
		}
	}
	return newPrinter(c.app, func(v valueColumn) []cell {
		cells := []cell{
			textCell("column", v.String()), textCell("family", v.family.Name),
			textCell("unit", v.family.Unit), textCell("scaling", v.family.Scaling),
		}
		for _, name := range axisNames {
			cells = append(cells, v.coordinateCell(name))
		}
		return cells
	}).printAll(c.listColumns()...)
}

func (v valueColumn) coordinateCell(axisName string) cell {
	i := slices.IndexFunc(v.family.Axes, func(a features.Axis) bool { return a.Name == axisName })
	if i < 0 {
		return textCell(axisName, "")
	}
	axis := v.family.Axes[i]
	value := axis.Values[axis.Index(v.family, v.index)]
	if axis.Labels != nil {
		return textCell(axisName, axis.Labels[int(value)])
	}
	return numberCell(axisName, value, 0)
}

// writeFamilyTable writes the settings, and a line for each family.
func (c *featuresCommand) writeFamilyTable(w io.Writer) error {
	if _, err := fmt.Fprintf(w, "%s\n\n", escapeControls(c.describe().Settings.String())); err != nil {
		return err
	}
	return newPrinterTo(w, formatTable, func(f features.Family) []cell {
		var axes []string
		for _, axis := range f.Axes {
			text := fmt.Sprint(f.Shape[axis.Dimension], " ", axis.Name)
			if axis.Labels == nil {
				text += fmt.Sprintf(" (%.4g to %.5g)", slices.Min(axis.Values), slices.Max(axis.Values))
			}
			axes = append(axes, text)
		}
		return []cell{
			textCell("family", f.Name), numberCell("values", f.Size(), 0), textCell("unit", f.Unit),
			textCell("scaling", f.Scaling), textCell("axes", strings.Join(axes, ", ")),
		}
	}).printAll(c.families...)
}
