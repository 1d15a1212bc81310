// Package learn implements classifiers, embeddings and metrics over plain matrices.
//
// A [Learner] holds hyperparameters, and its Fit method returns a [Classifier]. All
// scaling, model selection and calibration use only the [Data] passed to Fit.
package learn

import (
	"context"

	"github.com/earshot-audio/earshot/internal/parallel"
)

// Data is a training set. Learners never modify it, so sets may share rows.
type Data struct {
	Rows    [][]float32
	Labels  []int // one per row, from 0 to Classes-1; a class may have no rows
	Classes int
	// Groups identifies each row's source. Cross-validation never splits a
	// group. If it is nil, every row is its own group.
	Groups []int
	// ColumnWeights are the columns' relative weights in the squared distance between
	// two rows. If it is nil, they are equal. Only a [Normalizer] uses them.
	ColumnWeights []float64

	// The remaining fields may be nil, and only [Ridge] and its [Embedding] learn from them.

	// Variants holds each row's label-preserving augmentations.
	Variants [][][]float32
	// NegativeRows belong to no class, and have targets of 0. They come in clusters;
	// one that is about as close to a labelled row as to its cluster is ignored.
	NegativeRows [][]float32
	// Targets holds each row's target score per class, for multi-label data.
	// Labels still define the within-class covariance.
	Targets [][]float32
	// IsCompressed says that all rows and variants are from [Compress], which halves their
	// memory. It needs ColumnWeights, and only [Ridge] accepts it.
	IsCompressed bool
}

// Subset returns the given rows of d, sharing their storage.
func (d Data) Subset(rows []int) Data {
	d.Rows = gather(d.Rows, rows)
	d.Labels = gather(d.Labels, rows)
	d.Groups = gather(d.Groups, rows)
	d.Variants = gather(d.Variants, rows)
	d.Targets = gather(d.Targets, rows)
	return d
}

// hasManyNegatives reports whether the negative rows represent other sounds in general. A score
// then has an absolute meaning.
func (d Data) hasManyNegatives() bool { return len(d.NegativeRows) >= 100 }

// Append adds the rows of other, which must set the same fields as d does.
func (d *Data) Append(other Data) {
	d.Rows = append(d.Rows, other.Rows...)
	d.Labels = append(d.Labels, other.Labels...)
	d.Groups = append(d.Groups, other.Groups...)
	d.Variants = append(d.Variants, other.Variants...)
	d.Targets = append(d.Targets, other.Targets...)
}

// A Learner fits classifiers. The same data and seed give the same classifier on any number of cores.
type Learner interface {
	Fit(ctx context.Context, data Data, seed uint64) (Classifier, error)
}

// An AugmentedLearner also uses [Data.Variants] and [Data.NegativeRows], which
// need not be computed for any other learner.
type AugmentedLearner interface {
	Learner
	// ValidateClassCount lets a caller reject a dataset before it computes any rows.
	ValidateClassCount(classCount int) error
}

// A Classifier is immutable and safe for concurrent use.
type Classifier interface {
	// Probabilities writes each class's probability for row to dst. They sum
	// to 1, and are equal if the scores overflow.
	Probabilities(dst []float64, row []float32)
	// Validate returns an error unless a decoded classifier is consistent and has
	// this shape. A valid classifier cannot panic in Probabilities.
	Validate(columnCount, classCount int) error
}

// A Scorer is a classifier whose classes have independent scores.
type Scorer interface {
	Classifier
	// Scores writes each class's finite score to dst: near 1 if row belongs to it, otherwise near 0.
	Scores(dst []float64, row []float32)
	// BatchScores gives the same scores for several rows. A dozen take about half the time each.
	BatchScores(dst [][]float64, rows [][]float32)
}

// A NoveltyScorer is a classifier that detects rows that belong to none of its classes.
type NoveltyScorer interface {
	Classifier
	// Familiarity writes the probabilities to dst, and returns the estimated
	// fraction of new rows of the known classes that are more novel than row.
	Familiarity(dst []float64, row []float32) float64
}

// An Unlearner is a classifier that can be corrected without its training data.
type Unlearner interface {
	Classifier
	// Unlearn returns a classifier that gives each counterexample a score near 0 for its class.
	Unlearn(counterexamples []Counterexample) Classifier
}

// A Counterexample is a row that does not belong to Class. Its true class is unknown.
type Counterexample struct {
	Row   []float32
	Class int
}

// Predict returns the probabilities for each of data's rows, using all cores.
func Predict(classifier Classifier, data Data) [][]float64 {
	probabilities := make([][]float64, len(data.Rows))
	parallel.For(len(data.Rows), func(i int) {
		probabilities[i] = make([]float64, data.Classes)
		classifier.Probabilities(probabilities[i], data.Rows[i])
	})
	return probabilities
}

// gather returns the values at the given indices, or nil if values is nil.
func gather[T any](values []T, indices []int) []T {
	if values == nil {
		return nil
	}
	gathered := make([]T, len(indices))
	for i, index := range indices {
		gathered[i] = values[index]
	}
	return gathered
}
