package learn

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/earshot-audio/earshot/internal/num/kernel"
	"github.com/earshot-audio/earshot/internal/num/linear"
)

// An innerFold is one cross-validation split of the training rows. It has its own
// scaler, because centring the test rows with the training rows would leak their labels.
type innerFold struct {
	training   *subspace
	test       []HeldOut // without scores
	testPoints kernel.Matrix
	metrics    map[float64]kernel.Matrix // cached, by tolerance
}

// newInnerFolds returns folds until they test minTestRows rows. A row is tested
// only if its class has training rows in the fold.
func newInnerFolds(ctx context.Context, data Data, subspaceSize int, seed uint64) (folds []innerFold) {
	const foldCount, minTestRows, maxFoldTestRows, maxTrainingRows = 5, 3000, 6000, 24000
	foldOf := StratifiedGroupFolds(data.Labels, data.Groups, foldCount, seed)
	order := rand.New(rand.NewPCG(seed, 1)).Perm(len(data.Rows))
	for k, testCount := 0, 0; k < foldCount && testCount < minTestRows && ctx.Err() == nil; k++ {
		training, _ := FoldRows(foldOf, k)
		counts := countLabels(gather(data.Labels, training), data.Classes)
		var test []int
		for _, row := range order {
			if foldOf[row] == k && counts[data.Labels[row]] > 0 && len(test) < maxFoldTestRows {
				test = append(test, row)
			}
		}
		if len(test) == 0 {
			continue
		}
		if len(training) > maxTrainingRows { // a sample tunes as well, and calibrates slightly conservatively
			shuffled := slices.DeleteFunc(slices.Clone(order), func(row int) bool { return foldOf[row] == k })
			training = data.interleaveClasses(shuffled)[:maxTrainingRows]
		}
		s := newSubspace(ctx, data.Subset(training), subspaceSize, seed)
		fold := innerFold{training: s, metrics: map[float64]kernel.Matrix{}}
		fold.testPoints = s.projectRows(ctx, gather(data.Rows, test))
		var buffer []float32
		for _, row := range test {
			fold.test = append(fold.test,
				HeldOut{Row: row, distance: s.normalizer.measureDistance(&data, row, &buffer)})
		}
		folds = append(folds, fold)
		testCount += len(test)
	}
	return folds
}

// crossValidate returns the held-out scores of r, which must have no zero field.
func (r Ridge) crossValidate(ctx context.Context, folds []innerFold) (heldOut []HeldOut) {
	for _, fold := range folds {
		if ctx.Err() != nil {
			return nil
		}
		if fold.metrics[r.Tolerance].Data == nil {
			fold.metrics[r.Tolerance] = fold.training.fitMetric(r.Tolerance, r.Dimensions)
		}
		metric := fold.metrics[r.Tolerance]
		fitted := r.fitRegression(ctx, fold.training, embedPoints(fold.training.points, metric))
		cosines := linear.Product(embedPoints(fold.testPoints, metric), fitted.landmarks.T())
		scores := linear.Product(sphereKernel{float32(r.Gamma)}.applyRows(cosines), fitted.coefficients)
		for i, h := range fold.test {
			for _, score := range scores.Row(i) {
				h.Scores = append(h.Scores, float64(score))
			}
			heldOut = append(heldOut, h)
		}
	}
	return heldOut
}

// tune chooses Tolerance and Gamma, if they are zero, by coordinate search: it scales
// each in turn for as long as the held-out loss falls significantly.
func (r Ridge) tune(ctx context.Context, data Data, seed uint64) (Ridge, []HeldOut) {
	const initialTolerance, initialGamma = 4, 1 // these suit most data
	folds := newInnerFolds(ctx, data, r.Subspace, seed)
	best := r
	best.Tolerance = cmp.Or(r.Tolerance, initialTolerance)
	best.Gamma = cmp.Or(r.Gamma, initialGamma)
	heldOut := best.crossValidate(ctx, folds)
	searchParameter := func(parameter *float64, factors ...float64) (improved bool) {
		for _, factor := range factors {
			previous := *parameter
			*parameter *= factor
			candidate := best.crossValidate(ctx, folds)
			if !isSignificantlyLower(computeLogLosses(candidate, data.Labels), computeLogLosses(heldOut, data.Labels)) {
				*parameter = previous
				break
			}
			heldOut = candidate
			improved = true
		}
		return improved
	}
	if r.Tolerance == 0 && !searchParameter(&best.Tolerance, 0.25, 0.25, 0.25) {
		searchParameter(&best.Tolerance, 4, 4)
	}
	if r.Gamma == 0 {
		searchParameter(&best.Gamma, 2.5, 2, 2)
	}
	return best, heldOut
}

// computeLogLosses returns each row's log loss after temperature scaling.
func computeLogLosses(heldOut []HeldOut, labels []int) []float64 {
	inverseTemperature := fitHeldOutInverseTemperature(heldOut, labels)
	losses := make([]float64, len(heldOut))
	for i, h := range heldOut {
		logits := floats.ScaleTo(make([]float64, len(h.Scores)), inverseTemperature, h.Scores)
		trueLogit := logits[labels[h.Row]]
		losses[i] = softmax(logits) - trueLogit
	}
	return losses
}

func fitHeldOutInverseTemperature(heldOut []HeldOut, labels []int) float64 {
	const defaultInverseTemperature = 5 // of two classes, scores of 1 and 0 give a probability of 0.99
	if len(heldOut) == 0 {
		return defaultInverseTemperature
	}
	scores, heldOutLabels := make([][]float64, len(heldOut)), make([]int, len(heldOut))
	for i, h := range heldOut {
		scores[i] = h.Scores
		heldOutLabels[i] = labels[h.Row]
	}
	return fitInverseTemperature(scores, heldOutLabels)
}

// isSignificantlyLower reports whether the mean of a is below that of the paired
// sample b by more than a standard error, so that sampling noise changes no parameter.
func isSignificantlyLower(a, b []float64) bool {
	const minMeanDifference = 1e-3
	if len(a) != len(b) {
		return false
	}
	var sum, squares float64
	for i := range a {
		sum += b[i] - a[i]
		squares += (b[i] - a[i]) * (b[i] - a[i])
	}
	return sum > math.Sqrt(squares)+minMeanDifference*float64(len(a))
}
