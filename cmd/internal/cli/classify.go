package cli

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/earshot-audio/earshot"
	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/builtin"
	"github.com/earshot-audio/earshot/dataset"
	"github.com/earshot-audio/earshot/internal/files"
	"github.com/earshot-audio/earshot/internal/npy"
	"github.com/earshot-audio/earshot/internal/table"
	"github.com/earshot-audio/earshot/learn"
)

// sniffBytes is the number of bytes that http.DetectContentType examines.
const sniffBytes = 512

type classifyCommand struct {
	*app
	model           *earshot.Model
	topCount        int
	listsAllClasses bool
	shard           shard
}

func newClassifyCommand(a *app) *cobra.Command {
	c := &classifyCommand{app: a}
	cmd := &cobra.Command{
		Use:   "classify [-m MODEL] PATH...",
		Short: "Name each recording",
		Long: `Name each recording, with the most probable classes. Directories are searched, and
- is standard input. A sound like none of the model's classes is labelled unknown,
and one that never exceeds -82 dBFS is labelled silence. A model from 'train --sketch'
also takes what 'features -m MODEL' wrote, in place of audio.

The built-in model knows speech, music and 50 other sounds, and is for non-commercial
use: see 'earshot info builtin'.`,
		Example: `  earshot classify clip.wav
  earshot classify -m birds.earshot card/ --format csv > birds.csv`,
		Args: cobra.MinimumNArgs(1),
	}
	load := AddClassifierFlags(cmd, &c.topCount)
	addShardFlag(cmd, &c.shard)
	cmd.Flags().BoolVar(&c.listsAllClasses, "all-classes", false,
		"give every class's probability, in a column of its own")
	cmd.MarkFlagsMutuallyExclusive("top", "all-classes")

	cmd.RunE = func(cmd *cobra.Command, paths []string) (err error) {
		if c.model, err = load(); err != nil {
			return err
		}
		if c.listsAllClasses || c.topCount > len(c.model.Classes()) {
			c.topCount = len(c.model.Classes())
		}
		if c.model.ScoresNovelty() {
			if err := rejectFlags(cmd, "a model of normal sound gives a novelty", "all-classes"); err != nil {
				return err
			}
		}
		p := newPrinter(a, c.resultCells)
		err = processRecordings(cmd.Context(), a, a.findRecordings(c.shard, paths...), c.classifyPath, p.print)
		return errors.Join(err, p.flush())
	}
	return cmd
}

// AddClassifierFlags adds -m and --top. Call load after they are parsed.
func AddClassifierFlags(cmd *cobra.Command, topCount *int) (load func() (*earshot.Model, error)) {
	var path string
	addModelFlag(cmd, &path, "the `MODEL` file (default the built-in one)")
	applyChannel := addChannelFlag(cmd)
	cmd.Flags().IntVar(topCount, "top", 3, "give the `N` most probable classes")
	return func() (*earshot.Model, error) {
		if *topCount < 1 {
			return nil, Usagef("--top is %d; give 1 or more", *topCount)
		}
		return applyChannel(loadModel(path, builtin.Classifier))
	}
}

// A resultFunc receives the classification of the named recording.
type resultFunc func(name string, result earshot.Result) error

// classifyPath classifies the recording at path or, with a sketch model, each recording whose sketches are there.
func (c *classifyCommand) classifyPath(ctx context.Context, path string, emit func(...earshot.FileResult) error) error {
	emitResult := func(name string, result earshot.Result) error {
		c.reportWarnings(path, result.Warnings)
		return emit(result.ForFile(name, c.topCount))
	}
	if c.model.SketchSize() > 0 && (!files.IsRegular(path) || isSketchFile(path, readHeader(path))) {
		return files.WrapError(path, c.classifySequentially(ctx, path, emitResult))
	}
	result, err := c.model.ClassifyFile(ctx, path)
	if err != nil {
		return err
	}
	return emitResult(path, result)
}

// classifySequentially reads sketches or audio in one pass, because path may be a pipe.
func (c *classifyCommand) classifySequentially(ctx context.Context, path string, emit resultFunc) error {
	input, err := c.openInput(path)
	if err != nil {
		return err
	}
	defer input.Close()
	reader := bufio.NewReader(input)
	if header, _ := reader.Peek(sniffBytes); isSketchFile(path, string(header)) {
		return classifySketches(c.model, path, reader, emit)
	}
	stream, err := audio.NewStream(ctx, reader, c.model.Extractor().AudioOptions())
	if err != nil {
		return err
	}
	defer stream.Close()
	result, err := c.model.ClassifyStream(ctx, stream)
	if err != nil {
		return err
	}
	return emit(path, result)
}

func (c *classifyCommand) resultCells(r earshot.FileResult) []cell {
	cells := []cell{textCell("file", r.File), textCell("label", r.Label)}
	if c.model.ScoresNovelty() {
		return appendDiagnosis(cells, c.model, r.Diagnosis)
	}
	if c.format != formatCSV && !c.listsAllClasses {
		var top []string
		for _, class := range r.Top {
			top = append(top, fmt.Sprintf("%s %.2f", class.Label, class.Probability))
		}
		return append(cells, textCell("top", strings.Join(top, ", ")))
	}
	cells = append(cells,
		textCell("rejected", strconv.FormatBool(r.Rejected)), numberCell("familiarity", r.Familiarity, 2))
	if c.listsAllClasses {
		return append(cells, c.classCells(r.Top)...)
	}
	for i := range c.topCount {
		class, rank := earshot.ClassProbability{Probability: math.NaN()}, strconv.Itoa(i+1)
		if i < len(r.Top) {
			class = r.Top[i]
		}
		cells = append(cells, textCell("label_"+rank, class.Label))
		cells = append(cells, numberCell("probability_"+rank, class.Probability, 2))
	}
	return cells
}

// classCells are empty for silence, and for a detector's background.
func (c *classifyCommand) classCells(top []earshot.ClassProbability) []cell {
	classes := c.model.Classes()
	if c.model.IsDetector() {
		classes = slices.DeleteFunc(classes, func(class string) bool { return class == dataset.Background })
	}
	cells := mapSlice(classes, func(class string) cell { return numberCell("probability_"+class, math.NaN(), 2) })
	for _, p := range top {
		cells[slices.Index(classes, p.Label)].number = p.Probability
	}
	return cells
}

// maxSketchFileBytes limits a text file of sketches, which is read into memory.
const maxSketchFileBytes = 256 << 20

// A sketchRecord is one window, as the features command writes it. File is empty if the format lacks it.
type sketchRecord struct {
	File  string  `json:"file"`
	Start float64 `json:"start"`
	earshot.Sketch
}

// isSketchFile distinguishes sketches from audio by a file's extension and first bytes.
func isSketchFile(path, header string) bool {
	return !audio.HasExtension(path) && (strings.HasPrefix(header, npy.Magic) || isText(header))
}

func isText(header string) bool {
	return header != "" && strings.HasPrefix(http.DetectContentType([]byte(header)), "text/")
}

// classifySketches pools the consecutive windows of each recording. A sketch without
// a File is classified alone, under the name path:row.
func classifySketches(model *earshot.Model, path string, r *bufio.Reader, emit resultFunc) error {
	var (
		pending  []earshot.Sketch
		previous sketchRecord
		rowCount int
	)
	classifyPending := func() error {
		if len(pending) == 0 {
			return nil
		}
		name := cmp.Or(previous.File, fmt.Sprint(path, ":", rowCount-1))
		result, err := model.ClassifySketches(pending...)
		pending = nil
		if err != nil {
			return files.WrapError(name, err)
		}
		return emit(name, result)
	}
	err := readSketches(r, func(s sketchRecord) error {
		if s.File == "" || s.File != previous.File || s.Start <= previous.Start {
			if err := classifyPending(); err != nil {
				return err
			}
		}
		pending = append(pending, s.Sketch)
		previous = s
		rowCount++
		return nil
	})
	if err == nil && rowCount == 0 {
		return errors.New("the file contains no sketches")
	}
	return errors.Join(classifyPending(), err)
}

// readSketches passes each record of a JSON, CSV or NumPy file to consume, until that fails.
func readSketches(r *bufio.Reader, consume func(sketchRecord) error) error {
	if magic, _ := r.Peek(len(npy.Magic)); string(magic) == npy.Magic {
		consumeRow := func(row []float32) error { return consume(sketchRecord{Values: row}) }
		return npy.ReadRows(r, learn.MaxSketchSize, consumeRow)
	}
	text, err := table.Read(r, maxSketchFileBytes)
	if err != nil {
		return err
	}
	if strings.HasPrefix(strings.TrimSpace(text), "{") {
		return parseSketchJSON(text, consume)
	}
	if t, found := table.FindTable(text, func(header table.Row) bool { return header.HasColumn("sketch0") }); found {
		return parseSketchTable(t, consume)
	}
	return errors.New("this is neither audio nor sketches; write those with 'earshot features -m MODEL' " +
		"as json, csv or npy")
}

func parseSketchJSON(text string, consume func(sketchRecord) error) error {
	decoder := json.NewDecoder(strings.NewReader(text))
	for number := 1; decoder.More(); number++ {
		var s sketchRecord
		if err := decoder.Decode(&s); err != nil {
			return fmt.Errorf("record %d: %w", number, err)
		}
		if err := consume(s); err != nil {
			return err
		}
	}
	return nil
}

// parseSketchTable consumes no record until the whole table is validated, since any row can
// make the decimal mark ambiguous.
func parseSketchTable(t table.Table, consume func(sketchRecord) error) error {
	schema, err := table.NewSchema(t, nil)
	if err != nil {
		return err
	}
	weightColumn, basisColumn := schema.Find("weight"), schema.Find("basis")
	valueColumns := findValueColumns(t.First)
	var records []sketchRecord
	for row, err := range t.Body() {
		if err != nil {
			return err
		}
		parseNumber := func(column int) (value float64) { // err keeps the row's first error
			if column >= 0 && err == nil {
				value, err = schema.Numbers.Parse(row.Cell(column))
			}
			return value
		}
		var record table.Record
		record, err = schema.Parse(row)
		s := sketchRecord{
			File: record.File, Start: record.Start, Basis: row.Cell(basisColumn),
			Weight: parseNumber(weightColumn),
		}
		for _, column := range valueColumns {
			s.Values = append(s.Values, float32(parseNumber(column)))
		}
		if err == nil && s.Basis == "" && basisColumn >= 0 {
			err = errors.New("the basis is missing")
		}
		if err != nil {
			return fmt.Errorf("line %d: %w", row.Line, err)
		}
		records = append(records, s)
	}
	err = cmp.Or(schema.Err(), schema.Numbers.Validate())
	for i := 0; i < len(records) && err == nil; i++ {
		err = consume(records[i])
	}
	return err
}

// findValueColumns returns the indices of sketch_0, sketch_1 and so on. [table.Schema.Find]
// would take quadratic time for thousands of columns.
func findValueColumns(header table.Row) (columns []int) {
	columnByKey := map[string]int{}
	for column, name := range header.Cells {
		columnByKey[table.ColumnKey(name)] = column
	}
	for {
		column, found := columnByKey[fmt.Sprint("sketch", len(columns))]
		if !found {
			return columns
		}
		columns = append(columns, column)
	}
}
