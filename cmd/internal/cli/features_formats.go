package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot/features"
	"github.com/earshot-audio/earshot/internal/npy"
)

// buildExportPattern returns a pattern for the start of what writeRows writes, in any format.
func buildExportPattern() string {
	family := "(" + strings.Join(append(features.FamilyNames(), embeddingFamily), "|") + ")"
	return "^(" + strings.Join([]string{
		npy.OwnHeaderPattern,
		`PK(?s:.{1,28})description\.npy` + npy.OwnHeaderPattern,
		`\{"file":".*","start":[^,]+,"end":[^,]+,("weight":[^,]+,"basis":|"` + family + `":(\[|null))`,
		`file,start,end,(weight,basis,sketch|` + family + `)_0,`,
		`file +start +end +(weight +basis|mean ` + family + `)\b`,
	}, "|") + ")"
}

func (c *featuresCommand) writeRows(ctx context.Context, w io.Writer) error {
	switch c.format {
	case formatJSON:
		return c.writeJSON(ctx, w)
	case formatCSV:
		p := newPrinterTo(w, formatCSV, c.newValueCellsFunc())
		return errors.Join(c.measureInputs(ctx, p.print), p.flush())
	case formatTable:
		p := newPrinterTo(w, formatTable, c.familyMeanCells)
		if err := errors.Join(c.measureInputs(ctx, p.print), p.flush()); err != nil || !c.hasRows.Load() {
			return err
		}
		fmt.Fprintln(w)
		return c.writeFamilyTable(w)
	case formatNPY:
		p := newPrinterTo(c.stdout, formatCSV,
			func(r featureRow) []cell { return append(c.leadingCells(r), c.trailingCells(r)...) })
		return errors.Join(c.collectMatrix(ctx, p.print, func(m *npy.Matrix) error { return m.Encode(w) }), p.flush())
	}
	var rows []featureRow
	keepRows := func(batch ...featureRow) error {
		for _, row := range batch {
			row.vector = nil // the matrix has it
			rows = append(rows, row)
		}
		return nil
	}
	return c.collectMatrix(ctx, keepRows, func(m *npy.Matrix) error { return c.writeArchive(w, m, rows) })
}

func (c *featuresCommand) measureInputs(ctx context.Context, consume func(...featureRow) error) error {
	return processInputs(ctx, c.app, slices.Values(c.inputs), func(in input) string { return in.Path }, c.measureInput,
		func(rows ...featureRow) error {
			c.hasRows.Store(true)
			return consume(rows...)
		})
}

// getValues returns a row's vector, or NaN in each column of a silent one.
func (c *featuresCommand) getValues(r featureRow) []float32 {
	if r.vector != nil {
		return r.vector
	}
	size := 0
	for _, f := range c.families {
		size += f.Size()
	}
	return slices.Repeat([]float32{float32(math.NaN())}, size)
}

// collectMatrix passes each row to consume, and then all of their values to finish.
func (c *featuresCommand) collectMatrix(
	ctx context.Context, consume func(...featureRow) error, finish func(*npy.Matrix) error,
) error {
	matrix, err := npy.NewMatrix(len(c.listColumns()))
	if err != nil {
		return err
	}
	defer matrix.Close()
	err = c.measureInputs(ctx, func(rows ...featureRow) error {
		for _, r := range rows {
			if err := matrix.AppendRow(c.getValues(r)); err != nil {
				return err
			}
		}
		return consume(rows...)
	})
	if err != nil {
		return err
	}
	return finish(matrix)
}

func (c *featuresCommand) writeArchive(w io.Writer, values *npy.Matrix, rows []featureRow) error {
	description, err := json.Marshal(c.describe())
	if err != nil {
		return err
	}
	archive, columns := npy.NewArchive(w), c.listColumns()
	archive.AddString("description", string(description))
	archive.AddMatrix("values", values)
	archive.AddStrings("names", mapSlice(columns, valueColumn.String))
	archive.AddStrings("families", mapSlice(columns, func(v valueColumn) string { return v.family.Name }))
	archive.AddStrings("files", mapSlice(rows, func(r featureRow) string { return r.Path }))
	archive.AddFloats("start", mapSlice(rows, func(r featureRow) float64 { return r.start }))
	archive.AddFloats("end", mapSlice(rows, func(r featureRow) float64 { return r.end }))
	archive.AddBools("silent", mapSlice(rows, func(r featureRow) bool { return r.isSilent }))
	archive.AddStrings("labels", mapSlice(rows, func(r featureRow) string { return r.Label }))
	archive.AddStrings("groups", mapSlice(rows, func(r featureRow) string { return r.Group }))
	archive.AddStrings("folds", mapSlice(rows, func(r featureRow) string { return r.Fold }))
	for _, f := range c.families {
		for _, axis := range f.Axes {
			if name := f.Name + "." + axis.Name; axis.Labels != nil {
				archive.AddStrings(name, mapSlice(axis.Values, func(i float64) string { return axis.Labels[int(i)] }))
			} else {
				archive.AddFloats(name, axis.Values)
			}
		}
	}
	return archive.Close()
}

func mapSlice[T, U any](values []T, convert func(T) U) []U {
	converted := make([]U, len(values))
	for i, value := range values {
		converted[i] = convert(value)
	}
	return converted
}

// leadingCells returns the cells that precede a row's values.
func (c *featuresCommand) leadingCells(r featureRow) []cell {
	cells := []cell{textCell("file", r.Path), numberCell("start", r.start, 2), numberCell("end", r.end, 2)}
	if c.sketchModel != nil {
		cells = append(cells, numberCell("weight", r.weight, 3), textCell("basis", r.basis))
	}
	return cells
}

// trailingCells returns those that follow them.
func (c *featuresCommand) trailingCells(r featureRow) []cell {
	cells := []cell{textCell("silent", strconv.FormatBool(r.isSilent))}
	if c.hasLabels {
		cells = append(cells, textCell("label", r.Label), textCell("group", r.Group))
	}
	if c.hasFolds {
		cells = append(cells, textCell("fold", r.Fold))
	}
	if c.format != formatTable {
		cells = append(cells, textCell("settings", c.describe().Settings.String()))
	}
	return cells
}

func (c *featuresCommand) familyMeanCells(r featureRow) []cell {
	cells, values := c.leadingCells(r), c.getValues(r)
	for _, f := range c.families {
		cells = append(cells, numberCell("mean "+f.Name, f32.Mean(values[:f.Size()]), 3))
		values = values[f.Size():]
	}
	return append(cells, c.trailingCells(r)...)
}

// newValueCellsFunc returns a function that gives a cell for every value. There are thousands, so it reuses them.
func (c *featuresCommand) newValueCellsFunc() func(featureRow) []cell {
	valueCells := mapSlice(c.listColumns(), func(v valueColumn) cell { return numberCell(v.String(), float32(0), 0) })
	cells := slices.Concat(c.leadingCells(featureRow{}), valueCells, c.trailingCells(featureRow{}))
	return func(r featureRow) []cell {
		offset := copy(cells, c.leadingCells(r))
		for i, value := range c.getValues(r) {
			cells[offset+i].number = float64(value)
		}
		copy(cells[offset+len(valueCells):], c.trailingCells(r))
		return cells
	}
}

// writeJSON writes an object per line, with an array of each family's shape. Each line describes itself.
func (c *featuresCommand) writeJSON(ctx context.Context, w io.Writer) error {
	type head struct {
		File   string  `json:"file"`
		Start  float64 `json:"start"`
		End    float64 `json:"end"`
		Weight float64 `json:"weight,omitzero"`
		Basis  string  `json:"basis,omitzero"`
	}
	type tail struct {
		Silent bool   `json:"silent"`
		Label  string `json:"label,omitzero"`
		Group  string `json:"group,omitzero"`
		Fold   string `json:"fold,omitzero"`
	}
	description := append([]byte{','}, marshalMembers(c.describe())...)
	if c.sketchModel != nil {
		description = nil // a sketch must be small, and its basis identifies the model
	}
	return c.measureInputs(ctx, func(rows ...featureRow) error {
		for _, r := range rows {
			h, t := head{File: r.Path, Start: r.start, End: r.end}, tail{Silent: r.isSilent}
			if c.sketchModel != nil {
				h.Weight, h.Basis = r.weight, r.basis
			}
			if c.hasLabels {
				t.Label, t.Group, t.Fold = r.Label, r.Group, r.Fold
			}
			values := appendFamilies(nil, c.families, r.vector)
			_, err := fmt.Fprintf(w, "{%s%s,%s%s}\n", marshalMembers(h), values, marshalMembers(t), description)
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// marshalMembers returns a struct's JSON without the braces. Its numbers must be finite.
func marshalMembers(v any) []byte {
	object, _ := json.Marshal(v)
	return object[1 : len(object)-1]
}

// appendFamilies appends a member for each family, after a comma. Those of a nil vector are null.
func appendFamilies(text []byte, families []features.Family, vector []float32) []byte {
	for _, f := range families {
		text = fmt.Appendf(text, ",%q:", f.Name)
		if vector == nil {
			text = append(text, "null"...)
			continue
		}
		text, vector = appendJSONArray(text, vector[:f.Size()], f.Shape), vector[f.Size():]
	}
	return text
}

func appendJSONArray(text []byte, values []float32, shape []int) []byte {
	if len(shape) == 0 {
		return strconv.AppendFloat(text, float64(values[0]), 'g', -1, 32)
	}
	separator := byte('[')
	for element := range slices.Chunk(values, len(values)/shape[0]) {
		text = appendJSONArray(append(text, separator), element, shape[1:])
		separator = ','
	}
	return append(text, ']')
}
