package learn

import (
	"cmp"
	"math"
	"slices"
	"sync"

	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot/internal/num/kernel"
	"github.com/earshot-audio/earshot/internal/num/projection"
	"github.com/earshot-audio/earshot/internal/parallel"
)

// A scaler gives each column zero mean and unit variance. A constant column becomes zero.
type scaler struct {
	Mean  packed[float32] `json:"mean"`
	Scale packed[float32] `json:"scale"` // 1 / standard deviation
}

func fitScaler(data Data) scaler {
	// Sums are taken about the first row, so a constant column has a variance of exactly 0.
	var buffer []float32
	rows, origin := data.Rows, data.expand(new([]float32), data.Rows[0])
	sums, squares := make([]float64, len(origin)), make([]float64, len(origin))
	for _, row := range rows {
		for j, x := range data.expand(&buffer, row) {
			d := float64(x) - float64(origin[j])
			sums[j] += d
			squares[j] += d * d
		}
	}
	const minVariance = 1e-60 // keeps Scale within float32
	n := float64(len(rows))
	s := scaler{make([]float32, len(origin)), make([]float32, len(origin))}
	for j := range origin {
		shift := sums[j] / n
		s.Mean[j] = float32(float64(origin[j]) + shift)
		if variance := squares[j]/n - shift*shift; variance > minVariance {
			s.Scale[j] = float32(1 / math.Sqrt(variance))
		}
	}
	return s
}

// standardize writes the standardised row to dst and returns dst.
func (s scaler) standardize(dst, row []float32) []float32 {
	const limit = 1e6 // standard deviations; keeps sums of squares finite
	f32.Sub(dst, row, s.Mean)
	f32.Mul(dst, dst, s.Scale)
	f32.Clamp(dst, dst, -limit, limit)
	return dst
}

func (s scaler) standardizeRows(rows [][]float32) kernel.Matrix {
	x := kernel.NewMatrix(len(rows), len(s.Mean))
	for i, row := range rows {
		s.standardize(x.Row(i), row)
	}
	return x
}

func (s scaler) validate(columnCount int) error {
	return cmp.Or(validateVector("Mean", s.Mean, columnCount), validateVector("Scale", s.Scale, columnCount))
}

// A Normalizer standardises each column, clips outliers, applies
// [Data.ColumnWeights] and scales the row to unit length.
type Normalizer struct {
	Scaler  scaler          `json:"scaler"`
	Weights packed[float32] `json:"weights"` // per column; their squares sum to 1
}

const clipLimit = 4 // standard deviations

// FitNormalizer fits a normalizer to rows that are finite and of equal length.
func FitNormalizer(data Data) Normalizer {
	weights := data.ColumnWeights
	if weights == nil {
		weights = slices.Repeat([]float64{1 / float64(len(data.Rows[0]))}, len(data.Rows[0]))
	}
	n := Normalizer{Scaler: fitScaler(data)}
	for _, weight := range weights {
		n.Weights = append(n.Weights, float32(math.Sqrt(weight)))
	}
	f32.Normalize(n.Weights, n.Weights)
	return n
}

// Apply writes the normalised row to dst.
func (n Normalizer) Apply(dst, row []float32) {
	f32.Mul(dst, n.standardize(dst, row), n.Weights)
	f32.Normalize(dst, dst)
}

// standardize writes the standardised and clipped row to dst and returns dst.
func (n Normalizer) standardize(dst, row []float32) []float32 {
	f32.Clamp(dst, n.Scaler.standardize(dst, row), -clipLimit, clipLimit)
	return dst
}

// rmsDistance returns a standardised row's weighted RMS distance from the training
// mean: about 1 for a training row, and at most clipLimit. It overwrites the row.
func (n Normalizer) rmsDistance(standardized []float32) float32 {
	f32.Mul(standardized, standardized, n.Weights)
	return float32(math.Sqrt(float64(f32.SumOfSquares(standardized))))
}

// measureDistance returns the [Normalizer.rmsDistance] of one of data's rows.
func (n Normalizer) measureDistance(data *Data, row int, buffer *[]float32) float32 {
	return n.rmsDistance(n.standardize(kernel.Resize(buffer, len(n.Weights)), data.expand(buffer, data.Rows[row])))
}

func (n Normalizer) validate(columnCount int) error {
	return cmp.Or(n.Scaler.validate(columnCount), validateVector("Normalizer.Weights", n.Weights, columnCount))
}

// MaxSketchSize is the maximum [Sketcher.Size].
const MaxSketchSize = 4096

// A Sketcher reduces a normalised row to Gaussian random projections. They are independent
// of the labels, and only their seed is stored. It is safe for concurrent use.
type Sketcher struct {
	Normalizer Normalizer `json:"balance"`
	Size       int        `json:"size"` // the number of projections, from 1 to [MaxSketchSize]
	Seed       uint64     `json:"seed"`

	basisOnce sync.Once
	basis     projection.Basis
}

// Apply returns the projections of a row, each with a variance of about 1.
func (s *Sketcher) Apply(row []float32) []float32 { return s.projectRows([][]float32{row})[0] }

func (s *Sketcher) projectRows(rows [][]float32) [][]float32 {
	const rowsPerBatch = 48
	columnCount := len(s.Normalizer.Weights)
	s.basisOnce.Do(func() { s.basis = projection.NewBasis(columnCount, s.Size, s.Seed) })
	batches := slices.Collect(slices.Chunk(rows, rowsPerBatch))
	sketches := make([]float32, len(rows)*s.Size)
	parallel.For(len(batches), func(batch int) {
		normalized := kernel.NewMatrix(len(batches[batch]), columnCount)
		for i, row := range batches[batch] {
			s.Normalizer.Apply(normalized.Row(i), row)
		}
		s.basis.Project(sketches[batch*rowsPerBatch*s.Size:][:normalized.Rows*s.Size], normalized.Data)
	})
	return slices.Collect(slices.Chunk(sketches, s.Size))
}

// ProjectData returns a training set whose rows, variants and negative rows are the sketches of data's.
func (s *Sketcher) ProjectData(data Data) Data {
	data.Rows = s.projectRows(data.Rows)
	data.NegativeRows = s.projectRows(data.NegativeRows)
	data.ColumnWeights = nil
	sketches := s.projectRows(slices.Concat(data.Variants...))
	data.Variants = slices.Clone(data.Variants)
	for i, variants := range data.Variants {
		data.Variants[i], sketches = sketches[:len(variants)], sketches[len(variants):]
	}
	return data
}

// Validate returns an error unless s is consistent and accepts rows of columnCount values.
func (s *Sketcher) Validate(columnCount int) error {
	maxSize := min(MaxSketchSize, projection.MaxWeights/max(1, columnCount))
	return cmp.Or(validateRange("sketch size", s.Size, 1, maxSize), s.Normalizer.validate(columnCount))
}
