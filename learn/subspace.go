package learn

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot/internal/num/kernel"
	"github.com/earshot-audio/earshot/internal/num/linear"
	"github.com/earshot-audio/earshot/internal/parallel"
)

// A subspace holds a training set in at most maxSubspaceSize dimensions, where
// covariances are cheap, and derives embeddings from it.
type subspace struct {
	// Data's rows are shuffled and interleaved by class, so a prefix samples every class.
	Data
	normalizer Normalizer
	basis      kernel.Matrix // orthonormal rows; empty if there are no more columns than dimensions

	points        kernel.Matrix // negativeCount negative rows, then the labelled rows
	negativeCount int
	classMeans    kernel.Matrix // of the classes that have rows
	// nuisanceCovariance is that of the differences that preserve a row's class.
	// Its mean variance is 1, or 0 if there are no such differences.
	nuisanceCovariance kernel.Matrix
}

const (
	maxSubspaceSize   = 1024
	maxCovarianceRows = 8192 // the sample size for a covariance in the subspace
	rowsPerComponent  = 4    // the sample size for the principal components
	maxFullWidthRows  = 4096 // the sample size for work on unprojected rows
	blockRows         = 960  // large matrices are computed in blocks of this many rows
)

// newSubspace returns an incomplete result if ctx ends.
func newSubspace(ctx context.Context, data Data, size int, seed uint64) *subspace {
	random := rand.New(rand.NewPCG(seed, 0))
	order := data.interleaveClasses(random.Perm(len(data.Rows)))
	s := &subspace{Data: data.Subset(order)}
	if data.hasManyNegatives() { // a few similar rows alone would make every other sound an outlier
		const scalingNegatives = 32
		data.Rows = slices.Concat(data.Rows, data.NegativeRows[len(data.NegativeRows)-scalingNegatives:])
	}
	s.normalizer = FitNormalizer(data)
	variants, negatives := slices.Concat(s.Variants...), s.filterNegatives()
	rows := slices.Concat(negatives, s.Rows)
	switch {
	case s.columnCount() <= size:
	case len(rows) <= rowsPerComponent*size: // the span of a large fraction of the rows is as good as PCA
		sample := slices.Concat(rows, gather(variants, random.Perm(len(variants))))
		s.basis = linear.Orthonormalize(s.normalizeRows(sample[:min(len(sample), size)]))
	default:
		x := s.normalizeRows(rows[:rowsPerComponent*size])
		s.basis = linear.PrincipalComponents(x, x.RowRange(0, size), 1)
	}
	s.points = s.projectRows(ctx, rows)
	s.negativeCount = len(negatives)
	s.fitNuisanceCovariance(s.projectRows(ctx, variants))
	return s
}

// interleaveClasses orders rows round-robin: every class's first row precedes any class's second.
func (d Data) interleaveClasses(rows []int) []int {
	rankInClass, counts := make([]int, len(d.Labels)), make([]int, d.Classes)
	for _, row := range rows {
		rankInClass[row] = counts[d.Labels[row]]
		counts[d.Labels[row]]++
	}
	return slices.SortedStableFunc(slices.Values(rows), func(a, b int) int { return rankInClass[a] - rankInClass[b] })
}

// filterNegatives returns the negative rows that are clearly closer to another negative than to any labelled row.
func (s *subspace) filterNegatives() (kept [][]float32) {
	const minDistanceRatio = 2 // of squared distances, which are 2 − 2·cosine
	if len(s.NegativeRows) == 0 {
		return nil
	}
	negatives := s.normalizeRows(s.NegativeRows)
	negativeCosines := linear.Gram(negatives)
	labelledCosines := linear.Product(negatives, s.normalizeRows(s.Rows[:min(len(s.Rows), maxFullWidthRows)]).T())
	for i, row := range s.NegativeRows {
		negativeCosines.Row(i)[i] = -1 // excludes the row itself
		if 1-f32.Max(labelledCosines.Row(i)) > minDistanceRatio*(1-f32.Max(negativeCosines.Row(i))) {
			kept = append(kept, row)
		}
	}
	return kept
}

func (s *subspace) normalizeRows(rows [][]float32) kernel.Matrix {
	return s.normalizeInto(new(kernel.Matrix), rows)
}

func (s *subspace) normalizeInto(buffer *kernel.Matrix, rows [][]float32) kernel.Matrix {
	x := buffer.Resize(len(rows), len(s.normalizer.Weights))
	parallel.For(len(rows), func(i int) { s.normalizer.Apply(x.Row(i), s.expand(new(x.Row(i)), rows[i])) })
	return x
}

func (s *subspace) projectRows(ctx context.Context, rows [][]float32) kernel.Matrix {
	if s.basis.Data == nil {
		return s.normalizeRows(rows)
	}
	points := kernel.NewMatrix(len(rows), s.basis.Rows)
	var block kernel.Matrix
	for start := 0; start < len(rows) && ctx.Err() == nil; start += blockRows {
		end := min(len(rows), start+blockRows)
		linear.AddProduct(points.RowRange(start, end), 1, s.normalizeInto(&block, rows[start:end]), s.basis.T())
	}
	return points
}

// fitNuisanceCovariance also sets classMeans. It overwrites variants.
func (s *subspace) fitNuisanceCovariance(variants kernel.Matrix) {
	const withinClassWeight, variantWeight, minSumOfSquares = 0.4, 0.6, 1e-6
	rows, size := s.points.RowRange(s.negativeCount, s.points.Rows), s.points.Cols
	classes, labels := encodeLabels(s.Labels)
	s.classMeans = kernel.NewMatrix(len(classes), size)
	for i, label := range labels {
		f32.AccumulateAdd(s.classMeans.Row(label), rows.Row(i), 0)
	}
	for class, count := range countLabels(labels, len(classes)) {
		f32.Scale(s.classMeans.Row(class), s.classMeans.Row(class), 1/count)
	}
	withinClass := kernel.NewMatrix(min(rows.Rows, maxCovarianceRows), size)
	for i := range withinClass.Rows {
		f32.Sub(withinClass.Row(i), rows.Row(i), s.classMeans.Row(labels[i]))
	}
	next := 0
	for row := range s.Variants {
		for range s.Variants[row] {
			f32.Sub(variants.Row(next), variants.Row(next), rows.Row(row))
			next++
		}
	}

	s.nuisanceCovariance = kernel.NewMatrix(size, size)
	addScatter := func(differences kernel.Matrix, weight float32) {
		if total := f32.SumOfSquares(differences.Data); total > minSumOfSquares {
			linear.AddGram(s.nuisanceCovariance, weight*float32(size)/total, differences.T())
		}
	}
	addScatter(withinClass, withinClassWeight)
	addScatter(variants, variantWeight)
}

// fitMetric returns a linear map with at most size rows. It whitens the nuisance
// covariance, then keeps the span of the class means and the principal components.
func (s *subspace) fitMetric(tolerance float64, size int) kernel.Matrix {
	// A smaller subspace has the same variance in fewer directions, so it is regularised less.
	ridge := tolerance * math.Sqrt(float64(s.nuisanceCovariance.Rows)/maxSubspaceSize)
	whitening := linear.Whiten(linear.Clone(s.nuisanceCovariance), float32(ridge))
	if whitening.Rows <= size {
		return whitening
	}
	x := linear.Product(s.points.RowRange(0, min(s.points.Rows, maxCovarianceRows)), whitening.T())
	if x.Rows <= size {
		return linear.Product(linear.Orthonormalize(x), whitening)
	}
	meanCount := min(s.classMeans.Rows, size/2)
	directions := kernel.NewMatrix(size, x.Cols)
	linear.AddProduct(directions.RowRange(0, meanCount), 1, s.classMeans.RowRange(0, meanCount), whitening.T())
	kernel.Copy(directions.RowRange(meanCount, size), linear.PrincipalComponents(x, x.RowRange(0, size-meanCount), 1))
	return linear.Product(linear.Orthonormalize(directions), whitening)
}

// embedPoints maps points through metric and scales them to unit length.
func embedPoints(points, metric kernel.Matrix) kernel.Matrix {
	x := linear.Product(points, metric.T())
	for i := range x.Rows {
		f32.Normalize(x.Row(i), x.Row(i))
	}
	return x
}

// newEmbedding composes the column weights, the basis and metric into one projection.
func (s *subspace) newEmbedding(metric kernel.Matrix) Embedding {
	var projection kernel.Matrix
	if s.basis.Data == nil {
		projection = linear.Clone(metric)
	} else {
		projection = linear.Product(metric, s.basis)
	}
	for i := range projection.Rows {
		f32.Mul(projection.Row(i), projection.Row(i), s.normalizer.Weights)
	}
	return Embedding{s.normalizer, quantizeMatrix(projection)}
}
