package learn

import (
	"cmp"
	"math"
	"slices"

	"github.com/tphakala/simd/f32"
	"gonum.org/v1/gonum/floats"

	"github.com/earshot-audio/earshot/internal/num/kernel"
	"github.com/earshot-audio/earshot/internal/num/linear"
	"github.com/earshot-audio/earshot/internal/num/quantile"
)

// A RidgeModel is the classifier that [Ridge] fits. Its fields are exported for encoding.
type RidgeModel struct {
	Embedding          Embedding       `json:"embedding"`
	Tolerance          float64         `json:"tolerance"` // informational
	Gamma              float32         `json:"gamma"`
	Landmarks          quantizedMatrix `json:"landmarks"`
	Coefficients       packed[float32] `json:"coefficients"` // classes × landmarks
	Classes            classList       `json:"seen"`
	InverseTemperature float64         `json:"sharpness"`
	// MaxDistance bounds the standardised RMS distance of new rows of the known classes.
	MaxDistance float32 `json:"reach"`
	// ConformityQuantiles are evenly spaced quantiles of the held-out rows' conformity scores.
	ConformityQuantiles packed[float32] `json:"evidence"`
	// Lambda is omitted if it is 0, so that a stored model without it re-encodes to the same bytes.
	Lambda float32 `json:"lambda,omitzero"`
}

// Scores implements [Scorer].
func (m *RidgeModel) Scores(dst []float64, row []float32) {
	m.BatchScores([][]float64{dst}, [][]float32{row})
}

// BatchScores implements [Scorer].
func (m *RidgeModel) BatchScores(dst [][]float64, rows [][]float32) {
	s := scratchPool.Get().(*scratch)
	defer scratchPool.Put(s)
	m.scoreRows(dst, rows, s)
}

// scoreRows leaves the standardised rows in s.standardized.
func (m *RidgeModel) scoreRows(dst [][]float64, rows [][]float32, s *scratch) {
	if len(rows) == 0 {
		return
	}
	similarities := s.similarities.Resize(len(rows), m.Landmarks.rowCount())
	m.Landmarks.multiply(similarities, m.Embedding.embedRows(rows, s), s)
	for i := range rows {
		sphereKernel{m.Gamma}.apply(similarities.Row(i))
	}
	scores := m.weighSimilarities(similarities, s)
	for i, row := range dst {
		for class := range row {
			row[class] = float64(scores.At(i, class))
		}
		if !isFinite(floats.Sum(row)) {
			clear(row) // a stored model's finite weights can still overflow
		}
	}
}

// weighSimilarities returns each row's score for each class. A matrix product would pad a single row to a tile.
func (m *RidgeModel) weighSimilarities(similarities kernel.Matrix, s *scratch) kernel.Matrix {
	const blockRows = 4 // of coefficients, which serve every row while they are cached
	width := similarities.Cols
	scores := s.scores.Resize(similarities.Rows, len(m.Coefficients)/width)
	for first := 0; first < scores.Cols; first += blockRows {
		for i := range scores.Rows {
			f32.DotProductStrided(scores.Row(i)[first:], m.Coefficients[first*width:], similarities.Row(i),
				blockRows, width, width)
		}
	}
	return scores
}

func isFinite(x float64) bool { return !math.IsNaN(x) && !math.IsInf(x, 0) }

// scoreRow writes the scores to dst and returns row's standardised RMS distance.
func (m *RidgeModel) scoreRow(dst []float64, row []float32) (distance float32) {
	s := scratchPool.Get().(*scratch)
	defer scratchPool.Put(s)
	m.scoreRows([][]float64{dst}, [][]float32{row}, s)
	distance = m.Embedding.Normalizer.rmsDistance(s.standardized.Row(0))
	if !isFinite(float64(distance)) {
		return math.MaxFloat32
	}
	return distance
}

// Probabilities implements [Classifier].
func (m *RidgeModel) Probabilities(dst []float64, row []float32) { m.Familiarity(dst, row) }

// Familiarity implements [NoveltyScorer].
func (m *RidgeModel) Familiarity(dst []float64, row []float32) float64 {
	// The embedding keeps only a row's direction, so a row far beyond a class can score
	// as high as one inside it. Conformity therefore decays beyond MaxDistance.
	const decayExponent = 8
	distance := m.scoreRow(dst, row)
	decay := math.Pow(float64(m.MaxDistance/max(distance, m.MaxDistance)), decayExponent)
	conformity := computeConformity(dst) * float32(decay)
	for i, class := range m.Classes {
		dst[i] = m.InverseTemperature * dst[class]
	}
	decodeLogits(dst, m.Classes)
	return interpolateCDF(m.ConformityQuantiles, conformity)
}

// computeConformity measures how well a row fits the classes. The second score contributes,
// because a row between two classes is less novel than one near neither.
func computeConformity(scores []float64) float32 {
	const secondWeight = 0.3
	var best, second float64
	for _, score := range scores {
		second = max(second, min(best, score))
		best = max(best, score)
	}
	return float32(best + secondWeight*second)
}

// interpolateCDF returns the cumulative probability of x, given evenly spaced quantiles.
func interpolateCDF(quantiles []float32, x float32) float64 {
	above, _ := slices.BinarySearch(quantiles, x)
	if above == 0 || above == len(quantiles) {
		return float64(min(above, 1))
	}
	low, high := quantiles[above-1], quantiles[above]
	return (float64(above-1) + float64((x-low)/(high-low))) / float64(len(quantiles)-1)
}

// calibrate sets InverseTemperature, ConformityQuantiles and MaxDistance.
func (m *RidgeModel) calibrate(heldOut []HeldOut, data Data) {
	const (
		quantileSteps      = 100
		distanceQuantile   = 0.995
		defaultMaxDistance = 3 // without held-out rows
	)
	m.InverseTemperature = fitHeldOutInverseTemperature(heldOut, data.Labels)
	conformities, distances := []float32{0}, []float32{}
	for _, h := range heldOut {
		conformities = append(conformities, computeConformity(h.Scores))
		distances = append(distances, h.distance)
	}
	slices.Sort(conformities)
	for i := range quantileSteps + 1 {
		m.ConformityQuantiles = append(m.ConformityQuantiles, quantile.Interpolate(conformities, i, quantileSteps))
	}
	if data.hasManyNegatives() {
		boundConformities(m.ConformityQuantiles)
	}
	m.MaxDistance = defaultMaxDistance
	if len(distances) > 0 {
		m.MaxDistance = max(1, quantile.Of(distances, distanceQuantile))
	}
	m.coverClasses(data)
}

// coverClasses raises MaxDistance to cover each class's median row. A rare class has too few
// held-out rows to affect its quantile, and may lie far from the common classes.
func (m *RidgeModel) coverClasses(data Data) {
	const distanceMargin = 1.1 // the scaler was not fitted to new rows, so they lie further out
	normalizer, byClass := m.Embedding.Normalizer, map[int][]float32{}
	var buffer []float32
	for i, label := range data.Labels {
		byClass[label] = append(byClass[label], normalizer.measureDistance(&data, i, &buffer))
	}
	for _, distances := range byClass {
		m.MaxDistance = max(m.MaxDistance, distanceMargin*quantile.Of(distances, quantile.LowerMedian))
	}
}

// boundConformities bounds the lowest percentiles, which a few rows estimate badly: one outlier
// would make the model accept anything, and near copies would make it reject its own class.
func boundConformities(percentiles []float32) {
	const (
		minConformity, maxMedianFraction = 0.13, 0.3
		maxLowest, maxRise               = 0.3, 0.025 // the latter for each percentile
	)
	floor := min(minConformity, maxMedianFraction*percentiles[len(percentiles)/2])
	if floor == 0 { // no row was held out
		floor = minConformity
	}
	for i, conformity := range percentiles {
		percentiles[i] = min(max(conformity, floor), maxLowest+maxRise*float32(i))
	}
}

// Validate implements [Classifier].
func (m *RidgeModel) Validate(columnCount, classCount int) error {
	return cmp.Or(
		m.Embedding.Validate(columnCount),
		m.Landmarks.validate("Landmarks", m.Embedding.Size()),
		validateClasses(m.Classes, classCount),
		validateVector("Coefficients", m.Coefficients, classCount*m.Landmarks.rowCount()),
		validateFinite("ConformityQuantiles", m.ConformityQuantiles...),
		validateFinite("InverseTemperature", float32(m.InverseTemperature)),
		validateRange("Gamma", m.Gamma, math.SmallestNonzeroFloat32, maxGamma),
		validateRange("MaxDistance", m.MaxDistance, 1, 2*clipLimit),
		validateRange("Lambda", m.Lambda, 0, math.MaxFloat32),
	)
}

// Unlearn implements [Unlearner]. Every other class's scores stay exactly the same, for
// any row. Of more than 2,048 counterexamples it uses an evenly spaced sample.
//
// Each class is fitted as if its own counterexamples R had been training rows with a target
// of 0, beside the landmarks L. With K the kernel matrix plus the penalty, the change δ in
// its coefficients solves K·δ = (0 on L, −score on R), through the Schur complement of K_LL.
func (m *RidgeModel) Unlearn(counterexamples []Counterexample) Classifier {
	if len(counterexamples) == 0 {
		return m
	}
	lambda, landmarkCount := cmp.Or(m.Lambda, defaultLambda), m.Landmarks.rowCount()
	classCount := len(m.Coefficients) / landmarkCount
	added, classSizes, scores := m.embedCounterexamples(counterexamples, classCount)
	updated, coupling, schur := m.addLandmarks(added)
	coefficients := kernel.NewMatrix(classCount, landmarkCount+added.Rows)
	kernel.Copy(coefficients.ColRange(0, landmarkCount), kernel.Dense(m.Coefficients, landmarkCount))
	start := 0
	for class, size := range classSizes {
		if size == 0 {
			continue
		}
		block := linear.Clone(schur.Block(start, start, size, size))
		correction := linear.Solve(block, lambda, kernel.Dense(scores[start:start+size], 1)) // −δ on R
		shift := linear.Product(coupling.ColRange(start, start+size), correction)            // δ on L
		row := coefficients.Row(class)
		f32.AccumulateAdd(row, shift.Data, 0)
		for i := range size {
			row[landmarkCount+start+i] = -correction.At(i, 0)
		}
		start += size
	}
	updated.Coefficients = coefficients.Data
	return updated
}

// embedCounterexamples returns the embeddings, sorted by class, their number per
// class, and the positive part of each one's score for its class.
func (m *RidgeModel) embedCounterexamples(all []Counterexample, classCount int) (kernel.Matrix, []int, []float32) {
	all = slices.SortedStableFunc(slices.Values(all), func(a, b Counterexample) int { return a.Class - b.Class })
	points := kernel.NewMatrix(min(len(all), maxAddedRows), m.Embedding.Size())
	classSizes, classScores := make([]int, classCount), make([]float64, classCount)
	scores := make([]float32, points.Rows)
	for i := range points.Rows {
		c := all[i*len(all)/points.Rows]
		m.Embedding.Embed(points.Row(i), c.Row)
		m.Scores(classScores, c.Row)
		scores[i] = float32(max(0, classScores[c.Class]))
		classSizes[c.Class]++
	}
	return points, classSizes, scores
}
