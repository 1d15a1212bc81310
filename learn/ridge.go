package learn

import (
	"cmp"
	"context"
	"fmt"
	"math"

	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot/internal/num/kernel"
	"github.com/earshot-audio/earshot/internal/num/linear"
	"github.com/earshot-audio/earshot/internal/parallel"
)

// Ridge is the default learner: an [Embedding], then kernel ridge regression on one-hot
// targets. Inner cross-validation tunes Tolerance and Gamma if they are zero, and calibrates
// the probabilities and the familiarity. Other zero fields take their defaults.
type Ridge struct {
	Tolerance float64 `param:"tolerance" default:"tuned"` // the shrinkage of the whitening in [FitEmbedding]
	Gamma     float64 `param:"gamma" default:"tuned"`     // the kernel's rate of decay with distance
	Lambda    float64 `param:"lambda" default:"0.02"`     // the L2 penalty
	// Dimensions and Landmarks bound the classifier's size and its time per row.
	Dimensions int `param:"dimensions" default:"384"`
	Landmarks  int `param:"landmarks" default:"4096"`
	// Subspace is the number of principal components in which the embedding is fitted. Fewer train faster.
	Subspace int `param:"subspace" default:"1024"`
}

const (
	defaultLambda     = 0.02 // must not change: stored models that omit Lambda imply it
	defaultDimensions = 384
	defaultLandmarks  = 4096

	maxRidgeClasses = 2000
	maxLandmarks    = 16384
	maxGamma        = 40
)

// A HeldOut holds a training row's scores from a model that was fitted without the row's group.
type HeldOut struct {
	Row      int
	Scores   []float64 // as from [RidgeModel.Scores]
	distance float32   // see [Normalizer.rmsDistance]
}

// ValidateClassCount implements [AugmentedLearner].
func (Ridge) ValidateClassCount(classCount int) error {
	if classCount > maxRidgeClasses {
		return fmt.Errorf("the dataset has %d classes, expected at most %d", classCount, maxRidgeClasses)
	}
	return nil
}

// Fit implements [Learner].
func (r Ridge) Fit(ctx context.Context, data Data, seed uint64) (Classifier, error) {
	model, _, err := r.FitScores(ctx, data, seed)
	if err != nil {
		return nil, err
	}
	return model, nil
}

// FitScores is like Fit, and also returns the cross-validated scores of up to
// several thousand rows, from which a caller can choose thresholds.
func (r Ridge) FitScores(ctx context.Context, data Data, seed uint64) (*RidgeModel, []HeldOut, error) {
	r.Lambda = cmp.Or(r.Lambda, defaultLambda)
	r.Dimensions = cmp.Or(r.Dimensions, defaultDimensions)
	r.Landmarks = cmp.Or(r.Landmarks, defaultLandmarks)
	r.Subspace = min(cmp.Or(r.Subspace, maxSubspaceSize), maxSubspaceSize)
	if err := cmp.Or(data.validateRows(), r.ValidateClassCount(data.Classes)); err != nil {
		return nil, nil, err
	}
	if r.Landmarks > maxLandmarks || r.Gamma > maxGamma {
		return nil, nil, fmt.Errorf("ridge: landmarks is %d and gamma is %g, expected at most %d and %d",
			r.Landmarks, r.Gamma, maxLandmarks, maxGamma)
	}
	r, heldOut := r.tune(ctx, data, seed)
	s := newSubspace(ctx, data, r.Subspace, seed)
	metric := s.fitMetric(r.Tolerance, r.Dimensions)
	x := embedPoints(s.points, metric)
	s.points = kernel.Matrix{} // which frees them before the peak of memory
	fitted := r.fitRegression(ctx, s, x)
	if ctx.Err() != nil {
		return nil, nil, context.Cause(ctx)
	}
	model := &RidgeModel{
		Embedding: s.newEmbedding(metric), Tolerance: r.Tolerance, Gamma: float32(r.Gamma), Lambda: float32(r.Lambda),
		Landmarks: fitted.quantizedLandmarks, Coefficients: linear.Clone(fitted.coefficients.T()).Data,
	}
	model.Classes, _ = encodeLabels(data.Labels)
	model.calibrate(heldOut, data)
	return model, heldOut, nil
}

// A sphereKernel is a Gaussian kernel on unit vectors, offset and scaled so that orthogonal
// vectors give 0 and equal ones 1: k(a, b) = (exp(γ·a·b) − 1) / (exp(γ) − 1).
type sphereKernel struct{ gamma float32 }

// apply replaces cosines with kernel values.
func (k sphereKernel) apply(cosines []float32) {
	scale := float32(1 / math.Expm1(float64(k.gamma)))
	f32.Scale(cosines, cosines, k.gamma)
	f32.ExpInPlace(cosines)
	f32.Affine(cosines, cosines, scale, -scale)
}

// applyRows is apply for a matrix, which it returns.
func (k sphereKernel) applyRows(cosines kernel.Matrix) kernel.Matrix {
	parallel.For(cosines.Rows, func(i int) { k.apply(cosines.Row(i)) })
	return cosines
}

// A kernelRegression scores a unit vector by its kernel values with the landmarks.
type kernelRegression struct {
	landmarks          kernel.Matrix // rounded to the values of quantizedLandmarks
	quantizedLandmarks quantizedMatrix
	coefficients       kernel.Matrix // landmarks × classes
}

// fitRegression fits kernel ridge regression to x, the embedded points of s. The first r.Landmarks
// are the landmarks. If there are more, it uses the Nyström approximation, whose time is linear in the points.
func (r Ridge) fitRegression(ctx context.Context, s *subspace, x kernel.Matrix) (fitted kernelRegression) {
	k, lambda := sphereKernel{float32(r.Gamma)}, float32(r.Lambda)
	classWeights := computeClassWeights(s.Data)
	fitted.landmarks = linear.Clone(x.RowRange(0, min(x.Rows, r.Landmarks)))
	fitted.quantizedLandmarks = quantizeMatrix(fitted.landmarks)
	gram := k.applyRows(linear.Gram(fitted.landmarks))
	if x.Rows <= r.Landmarks {
		fitted.coefficients = linear.Solve(gram, lambda, s.buildTargets(0, x.Rows, classWeights))
		return fitted
	}
	// Whitening by the landmarks' Gram matrix conditions the normal equations for float32.
	const jitter = 0.01
	whitening := linear.Whiten(gram, jitter)
	normal, moments := kernel.NewMatrix(r.Landmarks, r.Landmarks), kernel.NewMatrix(r.Landmarks, s.Classes)
	var cosines, features kernel.Matrix
	for start := 0; start < x.Rows && ctx.Err() == nil; start += blockRows {
		end := min(x.Rows, start+blockRows)
		cosines.Resize(r.Landmarks, end-start).Clear()
		linear.AddProduct(cosines, 1, fitted.landmarks, x.RowRange(start, end).T())
		features.Resize(r.Landmarks, end-start).Clear()
		linear.AddLowerProduct(features, 1, whitening, k.applyRows(cosines))
		linear.AddGram(normal, 1, features)
		linear.AddProduct(moments, 1, features, s.buildTargets(start, end, classWeights))
	}
	penalty := lambda * float32(x.Rows) / float32(r.Landmarks)
	fitted.coefficients = linear.Product(whitening.T(), linear.Solve(normal, penalty, moments))
	return fitted
}

// buildTargets returns the regression targets of points start to end-1. Those of negative rows are 0.
func (s *subspace) buildTargets(start, end int, classWeights []float32) kernel.Matrix {
	targets := kernel.NewMatrix(end-start, s.Classes)
	for point := max(start, s.negativeCount); point < end; point++ {
		dst, row := targets.Row(point-start), point-s.negativeCount
		if s.Targets != nil {
			copy(dst, s.Targets[row])
		} else {
			dst[s.Labels[row]] = classWeights[s.Labels[row]]
		}
	}
	return targets
}

// computeClassWeights returns each class's target value. It is above 1 for a rare
// class, whose few rows would otherwise score too low to be predicted.
func computeClassWeights(data Data) []float32 {
	const imbalanceExponent = 0.2
	weights := countLabels(data.Labels, data.Classes)
	maxCount := f32.Max(weights)
	for class, count := range weights {
		weights[class] = float32(math.Pow(float64(maxCount/max(count, 1)), imbalanceExponent))
	}
	return weights
}
