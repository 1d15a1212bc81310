package novelty

import (
	"cmp"
	"errors"
	"math"
	"slices"

	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot/internal/num/kernel"
	"github.com/earshot-audio/earshot/internal/parallel"
)

// Each family has two tests: one for a small change in many values, and one for a large change in few.
const (
	broadTest, localTest = 0, 1
	testsPerFamily       = 2
	testCount            = len(testedFamilies) * testsPerFamily
)

// scores has a value for each test. It is higher for a more unusual sound.
type scores [testCount]float64

// Parameters are a stored model of normal sound.
type Parameters struct {
	References []float32   `json:"references"` // the vectors of normal windows
	Precisions [][]float32 `json:"precisions"` // by family: the inverse covariance of a window's residual
	// Medians and Spreads calibrate each test.
	Medians scores `json:"medians"`
	Spreads scores `json:"spreads"`
	// Threshold is the combined score that FalseAlarmRate of normal spans exceed.
	Threshold      float64 `json:"threshold"`
	FalseAlarmRate float64 `json:"false_alarm_rate"`
}

// Validate reports parameters that could not have been fitted.
func (p *Parameters) Validate() error {
	isValid := len(p.References) > 0 && len(p.References)%vectorSize == 0 && p.Threshold > 0 &&
		slices.Min(p.Spreads[:]) > 0 && len(p.Precisions) == len(testedFamilies)
	for i, f := range testedFamilies {
		isValid = isValid && len(p.Precisions[i]) == f.size*f.size
	}
	if !isValid {
		return errors.New("the model of normal sound is inconsistent")
	}
	return nil
}

// findNeighbours returns the references whose fine spectrum and level are nearest, among those that are not excluded.
func (p *Parameters) findNeighbours(
	vector []float32, count int, isExcluded func(index int) bool,
) (vectors [][]float32) {
	const levelWeight = 2 // in bands: enough to tell states that differ in nothing else
	references := kernel.Dense(p.References, vectorSize)
	distances := make([]float32, references.Rows)
	for i := range distances {
		spectral := f32.EuclideanDistance(fineSpectrum.of(references.Row(i)), fineSpectrum.of(vector))
		change := level.of(references.Row(i))[0] - level.of(vector)[0]
		distances[i] = spectral*spectral + levelWeight*change*change
	}
	indices := slices.Collect(parallel.Range(len(distances)))
	if isExcluded != nil {
		indices = slices.DeleteFunc(indices, isExcluded)
	}
	slices.SortFunc(indices, func(a, b int) int { return cmp.Compare(distances[a], distances[b]) })
	for _, i := range indices[:min(count, len(indices))] {
		vectors = append(vectors, references.Row(i))
	}
	return vectors
}

// computeReference returns the mean of the vectors that are nearest to one.
func (p *Parameters) computeReference(vector []float32, isExcluded func(index int) bool) []float32 {
	const neighbourCount = 8
	mean, vectors := make([]float32, vectorSize), p.findNeighbours(vector, neighbourCount, isExcluded)
	for _, neighbour := range vectors {
		f32.AddScaled(mean, 1/float32(len(vectors)), neighbour)
	}
	return mean
}

// computeResidual returns a vector minus the mean of its neighbours.
func (p *Parameters) computeResidual(vector []float32, isExcluded func(index int) bool) []float32 {
	residual := p.computeReference(vector, isExcluded)
	f32.Sub(residual, vector, residual)
	return residual
}

// standardize returns each value of a family's residual r in standard deviations from what the others predict,
// (Λr)ᵢ/√Λᵢᵢ for the precision Λ. It also returns the Mahalanobis distance per value.
func (p *Parameters) standardize(familyIndex int, residual []float32) (deviations []float32, distance float64) {
	f := testedFamilies[familyIndex]
	precision, r := kernel.Dense(p.Precisions[familyIndex], f.size), f.of(residual)
	deviations = make([]float32, f.size)
	for i := range deviations {
		product := f32.DotProduct(precision.Row(i), r)
		distance += float64(product * r[i])
		deviations[i] = product / float32(math.Sqrt(float64(precision.At(i, i))))
	}
	return deviations, math.Sqrt(max(0, distance) / float64(f.size))
}

// scoreSpan tests the mean of some windows' residuals, in which a lasting change stays and noise shrinks.
// They last a fraction of a whole span, and so may have more noise.
func (p *Parameters) scoreSpan(residuals [][]float32, fraction float64) (s scores) {
	mean := make([]float32, vectorSize)
	for _, residual := range residuals {
		f32.AddScaled(mean, float32(math.Sqrt(min(1, fraction)))/float32(len(residuals)), residual)
	}
	for i := range testedFamilies {
		deviations, distance := p.standardize(i, mean)
		s[i*testsPerFamily+broadTest], s[i*testsPerFamily+localTest] = distance, float64(f32.MaxAbs(deviations))
	}
	return s
}

// calibrate returns the scores on a scale that is 0 at each test's median, and 1 near its 98th percentile.
func (p *Parameters) calibrate(s scores) scores {
	const sharpness = 3 // of a softplus, which keeps the order of normal sounds
	for test := range s {
		x := (s[test] - p.Medians[test]) / p.Spreads[test]
		s[test] = max(0, x) + math.Log1p(math.Exp(-sharpness*math.Abs(x)))/sharpness
	}
	return s
}

// combine returns the 4-norm, so one high score counts almost as much as several.
func (s scores) combine() float64 {
	sum := 0.0
	for _, score := range s {
		sum += score * score * score * score
	}
	return math.Sqrt(math.Sqrt(sum))
}
