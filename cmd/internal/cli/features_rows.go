package cli

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"math"
	"path/filepath"

	"github.com/spf13/cobra"
	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot"
	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/features"
	"github.com/earshot-audio/earshot/index"
)

// A vectorSpace is what the features command exports for each window.
type vectorSpace struct {
	kind        string // statistics, sketch, embedding or search
	model       string // its name and a hash, or empty
	extractor   *features.Extractor
	families    []features.Family                             // the layout of an exported vector
	embed       func(statistics []float32) ([]float32, error) // or nil
	sketchModel *earshot.Model                                // or nil
}

const embeddingFamily = "embedding"

func (c *featuresCommand) selectVectorSpace(cmd *cobra.Command) (err error) {
	if c.isEmbedding {
		c.modelPath = cmp.Or(c.modelPath, builtinName)
	}
	switch {
	case c.isSearchVector:
		err = c.selectSearchVectors(cmd)
	case c.modelPath != "":
		err = c.selectModelVectors(cmd)
	default:
		// Without recordings nothing is inferred from them, so no file's values depend on another.
		if c.extractor, err = earshot.NewExtractor(cmd.Context(), nil, c.settings); err != nil {
			return usageError{err}
		}
		c.kind, c.families = "statistics", c.extractor.Families()
	}
	if err != nil {
		return err
	}
	if err := c.extractor.ValidateHop(c.hop); err != nil || c.hop == 0 && cmd.Flags().Changed("hop") {
		return Usagef("--hop is %g s; give at least one sample, %.2g s", c.hop, 1/float64(c.extractor.Settings().Rate))
	}
	return nil
}

func (c *featuresCommand) selectSearchVectors(cmd *cobra.Command) error {
	err := rejectFlags(cmd, "search has its own settings", "embedding", "model", "preset", "families", "rate", "band")
	if err != nil {
		return err
	}
	embedder, err := index.NewEmbedder()
	if err != nil {
		return err
	}
	settings := embedder.Extractor().Settings()
	settings.Window, settings.Channel = cmp.Or(c.settings.Window, settings.Window), c.settings.Channel
	if c.extractor, err = features.New(settings); err != nil {
		return usageError{err}
	}
	c.kind, c.families = "search", describeEmbedding(index.VectorSize)
	c.embed = func(statistics []float32) ([]float32, error) { return embedder.Embed(statistics), nil }
	return nil
}

func (c *featuresCommand) selectModelVectors(cmd *cobra.Command) error {
	model, err := loadModelOrValidateFeatures(cmd, c.modelPath, c.settings)
	if err != nil {
		return err
	}
	digest := sha256.New()
	if err := model.Write(digest); err != nil {
		return err
	}
	c.model = fmt.Sprintf("%s@%.6x", filepath.Base(c.modelPath), digest.Sum(nil))
	c.kind, c.extractor, c.families = "statistics", model.Extractor(), model.Extractor().Families()
	switch {
	case c.isEmbedding && model.EmbeddingSize() == 0:
		return Usagef("%s: %w", c.modelPath, earshot.ErrNoEmbedding)
	case c.isEmbedding:
		c.kind, c.families, c.embed = embeddingFamily, describeEmbedding(model.EmbeddingSize()), model.Embed
	case model.SketchSize() > 0:
		c.kind, c.sketchModel = "sketch", model
		c.families = []features.Family{
			{
				Name: c.kind, Shape: []int{model.SketchSize()}, Unit: "random projection, of variance about 1",
				Scaling: "x",
			},
		}
		return rejectFlags(cmd, "sketches keep the windows that classify uses", "hop", "per-file")
	}
	return nil
}

func describeEmbedding(size int) []features.Family {
	return []features.Family{{
		Name: embeddingFamily, Shape: []int{size}, Unit: "coordinate of a unit vector",
		Scaling: "x",
	}}
}

// A featureRow is a window, or a whole input.
type featureRow struct {
	input
	start, end float64   // seconds in the file
	vector     []float32 // nil if isSilent
	isSilent   bool
	weight     float64 // when windows are averaged
	basis      string  // of a sketch
}

// measureInput emits the rows of an input.
func (c *featuresCommand) measureInput(ctx context.Context, in input, emit func(...featureRow) error) error {
	stream, err := c.openStream(ctx, in)
	if err != nil {
		return err
	}
	defer stream.Close()
	windows := c.extractor.Grid(stream, c.hop)
	if c.sketchModel != nil {
		windows = c.extractor.Windows(stream)
	}
	mean, rowCount := featureRow{input: in, start: in.Start, isSilent: true}, 0
	err = c.extractor.MeasureWindows(ctx, windows, func(w features.Window, statistics []float32) error {
		row, err := c.newRow(in, w, statistics)
		if err != nil {
			return err
		}
		rowCount++
		if c.isPerFile {
			mean.addToMean(row)
			return nil
		}
		return emit(row)
	})
	c.reportWarnings(in.Path, c.extractor.Warnings(stream))
	switch {
	case err != nil:
	case rowCount == 0:
		c.warnf("%s: it is silent, so it has no sketch", in.Path)
	case c.isPerFile:
		if c.embed != nil && rowCount > 1 {
			f32.Normalize(mean.vector, mean.vector)
		}
		return emit(mean)
	}
	return err
}

func (c *featuresCommand) openStream(ctx context.Context, in input) (*audio.Stream, error) {
	options := c.extractor.AudioOptions()
	options.Start, options.End = in.Start, in.End
	stream, err := audio.Open(ctx, in.Path, options)
	if err == nil {
		c.warnOfUltrasound(in.Path, stream.Info().Rate)
	}
	return stream, err
}

// warnOfUltrasound warns once, since the default rate leaves out what such a recorder is for.
func (c *featuresCommand) warnOfUltrasound(path string, rate int) {
	const minUltrasonicRate = 192000
	if rate >= minUltrasonicRate && c.model == "" && c.settings.Rate == 0 && c.settings.High == 0 {
		c.ultrasoundWarning.Do(func() {
			c.warnf("%s: its rate is %d Hz, but the band ends at %g Hz; for ultrasound, set --band or use a model",
				path, rate, c.extractor.Settings().High)
		})
	}
}

func (c *featuresCommand) newRow(in input, w features.Window, statistics []float32) (row featureRow, err error) {
	toFileTime := func(seconds float64) float64 { return math.Round((in.Start+seconds)*1e9) / 1e9 }
	row = featureRow{input: in, start: toFileTime(w.Start), end: toFileTime(w.End), vector: statistics}
	row.isSilent, row.weight = w.IsSilent, w.Weight()
	switch {
	case w.IsSilent:
	case c.embed != nil:
		row.vector, err = c.embed(statistics)
	case c.sketchModel != nil:
		var s earshot.Sketch
		s, err = c.sketchModel.Sketch(w, statistics)
		row.vector, row.basis = s.Values, s.Basis
	}
	return row, err
}

// addToMean updates a running weighted mean.
func (mean *featureRow) addToMean(row featureRow) {
	mean.end = row.end
	if row.isSilent {
		return
	}
	mean.weight += row.weight
	if mean.isSilent {
		mean.vector, mean.isSilent = row.vector, false
		return
	}
	f32.Sub(row.vector, row.vector, mean.vector)
	f32.AddScaled(mean.vector, float32(row.weight/mean.weight), row.vector)
}
