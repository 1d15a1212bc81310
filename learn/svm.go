package learn

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/tphakala/simd/f32"
	"gonum.org/v1/gonum/floats"

	"github.com/earshot-audio/earshot/internal/num/kernel"
	"github.com/earshot-audio/earshot/internal/parallel"
)

// SVM is a support vector machine with the kernel exp(−Gamma·‖a−b‖²) on standardised
// columns. Like scikit-learn's SVC it is one-vs-one. Zero fields take their defaults.
//
// A class's score is its minimum margin against any other, so one that wins all of its
// pairs ranks first, as it does by voting. The probabilities are a softmax of the
// scores, whose inverse temperature is fitted to held-out groups.
type SVM struct {
	C float64 `param:"c" default:"1"`
	// Gamma defaults to 1 over the number of non-constant columns: scikit-learn's "scale".
	Gamma float64 `param:"gamma" default:"1/columns"`
}

// maxSVMRows bounds the Gram matrix at 1.6 GB.
const maxSVMRows = 20_000

type svmModel struct {
	Classes            classList       `json:"seen"`
	Scaler             scaler          `json:"scaler"`
	Gamma              float32         `json:"gamma"`
	SupportVectors     packed[float32] `json:"vectors"` // standardised rows
	Machines           []binarySVM     `json:"machines"`
	InverseTemperature float32         `json:"sharpness"`
}

// A binarySVM has a margin that is positive for class A and negative for class B.
type binarySVM struct {
	A         int             `json:"a"`
	B         int             `json:"b"`
	Support   packed[int32]   `json:"support"` // indices of support vectors
	Beta      packed[float32] `json:"beta"`    // their dual coefficients
	Intercept float32         `json:"intercept"`
}

// Fit implements [Learner].
func (s SVM) Fit(ctx context.Context, data Data, seed uint64) (Classifier, error) {
	if err := data.validate(); err != nil {
		return nil, err
	}
	if len(data.Rows) > maxSVMRows {
		return nil, fmt.Errorf("svm: %d rows, expected at most %d: try logistic or forest", len(data.Rows), maxSVMRows)
	}
	classes, labels := encodeLabels(data.Labels)
	m := &svmModel{Classes: classes, Scaler: fitScaler(data)}
	nonZeroScales := slices.DeleteFunc(slices.Clone(m.Scaler.Scale), func(scale float32) bool { return scale == 0 })
	m.Gamma = float32(cmp.Or(s.Gamma, 1/float64(max(len(nonZeroScales), 1))))
	x := m.Scaler.standardizeRows(data.Rows)
	gram, err := computeRBFGram(ctx, x, m.Gamma)
	if err != nil {
		return nil, err
	}
	problem := svmProblem{gram, labels, len(classes), cmp.Or(s.C, 1)}
	if m.InverseTemperature, err = problem.calibrate(ctx, data.Groups, seed); err != nil {
		return nil, err
	}
	if m.Machines, err = problem.fitMachines(ctx, func(int) bool { return true }); err != nil {
		return nil, err
	}
	m.storeSupportVectors(x)
	return m, nil
}

// computeRBFGram returns the kernel between every two rows of x.
func computeRBFGram(ctx context.Context, x kernel.Matrix, gamma float32) (kernel.Matrix, error) {
	const columnsPerBlock = 96
	gram, squaredNorms := kernel.NewMatrix(x.Rows, x.Rows), make([]float32, x.Rows)
	for i := range squaredNorms {
		squaredNorms[i] = f32.SumOfSquares(x.Row(i))
	}
	return gram, parallel.TryBlocks(ctx, x.Rows, columnsPerBlock, func(start, end int) {
		lower := gram.Block(start, start, x.Rows-start, end-start) // from the diagonal down; mirrored last
		kernel.MultiplyAdd(lower, -2, x.RowRange(start, x.Rows), x.RowRange(start, end).T())
		for i := range lower.Rows {
			row := lower.Row(i)
			f32.Add(row, row, squaredNorms[start:end])
			f32.AddScalar(row, row, squaredNorms[start+i])
			applyRBF(row, gamma)
		}
		kernel.Copy(gram.Block(start, end, end-start, x.Rows-end), lower.RowRange(end-start, lower.Rows).T())
	})
}

// applyRBF replaces squared distances with kernel values.
func applyRBF(distances []float32, gamma float32) {
	const minExponent = -60 // avoids subnormal numbers
	f32.Scale(distances, distances, -gamma)
	f32.Clamp(distances, distances, minExponent, 0)
	f32.ExpInPlace(distances)
}

type svmProblem struct {
	gram       kernel.Matrix
	labels     []int
	classCount int
	c          float64
}

// fitMachines fits a machine to each pair of classes that have training rows.
func (p svmProblem) fitMachines(ctx context.Context, isTraining func(row int) bool) ([]binarySVM, error) {
	rowsByClass := make([][]int32, p.classCount)
	for row, label := range p.labels {
		if isTraining(row) {
			rowsByClass[label] = append(rowsByClass[label], int32(row))
		}
	}
	var machines []binarySVM
	for a := range rowsByClass {
		for b := range a {
			if rowsByClass[a] != nil && rowsByClass[b] != nil {
				machines = append(machines, binarySVM{A: a, B: b})
			}
		}
	}
	return machines, parallel.Try(ctx, len(machines), func(i int) error {
		m := &machines[i]
		rows := slices.Concat(rowsByClass[m.A], rowsByClass[m.B])
		beta, intercept := solveDual(p.gram, rows, len(rowsByClass[m.A]), p.c)
		m.Intercept = float32(intercept)
		for j, coefficient := range beta {
			if coefficient != 0 {
				m.Support = append(m.Support, rows[j])
				m.Beta = append(m.Beta, float32(coefficient))
			}
		}
		return nil
	})
}

// calibrate returns the inverse temperature that fits the machines' cross-validated scores.
func (p svmProblem) calibrate(ctx context.Context, groups []int, seed uint64) (float32, error) {
	const foldCount = 3
	folds := StratifiedGroupFolds(p.labels, groups, foldCount, seed)
	var scores [][]float64
	var labels []int
	for fold := range foldCount {
		machines, err := p.fitMachines(ctx, func(row int) bool { return folds[row] != fold })
		if err != nil {
			return 0, err
		}
		_, test := FoldRows(folds, fold)
		for _, row := range test {
			margins := make([]float64, p.classCount)
			computeMinMargins(margins, machines, p.gram.Row(row))
			if margins[p.labels[row]] > absentScore {
				scores = append(scores, margins)
				labels = append(labels, p.labels[row])
			}
		}
	}
	return float32(fitInverseTemperature(scores, labels)), nil
}

// computeMinMargins writes each class's score to dst, given a row's kernel values with the support vectors.
func computeMinMargins(dst []float64, machines []binarySVM, kernelValues []float32) {
	for class := range dst {
		dst[class] = math.Inf(1)
	}
	for _, m := range machines {
		margin := float64(m.Intercept)
		for i, vector := range m.Support {
			margin += float64(m.Beta[i]) * float64(kernelValues[vector])
		}
		dst[m.A] = min(dst[m.A], margin)
		dst[m.B] = min(dst[m.B], -margin)
	}
	for class, margin := range dst {
		if math.IsInf(margin, 1) {
			dst[class] = absentScore
		}
	}
}

// storeSupportVectors copies the rows of x that the machines use, and reindexes their Support.
func (m *svmModel) storeSupportVectors(x kernel.Matrix) {
	indices := map[int32]int32{}
	for _, machine := range m.Machines {
		for i, row := range machine.Support {
			if _, ok := indices[row]; !ok {
				indices[row] = int32(len(indices))
			}
			machine.Support[i] = indices[row]
		}
	}
	m.SupportVectors = make([]float32, len(indices)*x.Cols)
	for row, index := range indices {
		copy(m.SupportVectors[int(index)*x.Cols:], x.Row(int(row)))
	}
}

// computeScores writes a score for each element of m.Classes to dst.
func (m *svmModel) computeScores(dst []float64, row []float32) {
	x := m.Scaler.standardize(make([]float32, len(m.Scaler.Mean)), row)
	vectors := kernel.Dense(m.SupportVectors, len(x))
	kernelValues := make([]float32, vectors.Rows)
	for i := range kernelValues {
		distance := f32.EuclideanDistance(vectors.Row(i), x)
		kernelValues[i] = distance * distance
	}
	applyRBF(kernelValues, m.Gamma)
	computeMinMargins(dst, m.Machines, kernelValues)
}

func (m *svmModel) Probabilities(dst []float64, row []float32) {
	scores := dst[:len(m.Classes)]
	m.computeScores(scores, row)
	floats.Scale(float64(m.InverseTemperature), scores)
	decodeLogits(dst, m.Classes)
}

func (m *svmModel) Validate(columnCount, classCount int) error {
	vectorCount := len(m.SupportVectors) / max(1, columnCount)
	validateIndex := func(index int32) error { return validateRange("index", int(index), 0, vectorCount-1) }
	return cmp.Or(
		validateRange("columnCount", columnCount, 1, math.MaxInt32),
		validateClasses(m.Classes, classCount),
		m.Scaler.validate(columnCount),
		validateVector("SupportVectors", m.SupportVectors, vectorCount*columnCount),
		validateFinite("Gamma, InverseTemperature", m.Gamma, m.InverseTemperature),
		validateEach("Machines", m.Machines, func(machine binarySVM) error {
			return cmp.Or(
				validateRange("A", machine.A, 0, len(m.Classes)-1),
				validateRange("B", machine.B, 0, len(m.Classes)-1),
				validateEach("Support", machine.Support, validateIndex),
				validateVector("Beta", machine.Beta, len(machine.Support)),
				validateFinite("Intercept", machine.Intercept),
			)
		}),
	)
}
