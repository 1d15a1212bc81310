package study

import (
	"context"
	"math"
	"slices"
	"sync/atomic"

	"github.com/tphakala/simd/f32"
	"gonum.org/v1/gonum/floats"

	"github.com/earshot-audio/earshot/features"
	"github.com/earshot-audio/earshot/internal/parallel"
	"github.com/earshot-audio/earshot/learn"
	"github.com/earshot-audio/earshot/sketch"
)

// Statistics is the method that projects the default auditory statistics instead of
// the waveform. It trains [learn.Ridge] on clean exemplars.
const Statistics sketch.Method = "statistics"

// An accuracyCounter counts one method's predictions by size, kind of interference and
// ratio, the last varying fastest. It is safe for concurrent use.
type accuracyCounter struct {
	kindCount, ratioCount int
	total, correct        []atomic.Int64
}

func (c Compressed) newAccuracyCounter() accuracyCounter {
	kindCount := len(c.Interferences())
	n := len(c.Sizes) * kindCount * len(c.Ratios)
	return accuracyCounter{kindCount, len(c.Ratios), make([]atomic.Int64, n), make([]atomic.Int64, n)}
}

func (a accuracyCounter) addPrediction(sizeIndex, kindIndex, ratioIndex int, isCorrect bool) {
	i := (sizeIndex*a.kindCount+kindIndex)*a.ratioCount + ratioIndex
	a.total[i].Add(1)
	if isCorrect {
		a.correct[i].Add(1)
	}
}

func (a accuracyCounter) accuracies() (accuracies []float64) {
	for i := range a.total {
		accuracies = append(accuracies, float64(a.correct[i].Load())/float64(a.total[i].Load()))
	}
	return accuracies
}

// interfererGains returns equation 2's α = 10^(−ratio/20) for each ratio, as all clips have unit RMS.
func (c Compressed) interfererGains() (gains []float32) {
	for _, db := range c.Ratios {
		gains = append(gains, float32(math.Pow(10, -db/20)))
	}
	return gains
}

// scoreWaveforms returns one method's accuracies, in the order of an accuracyCounter. The
// equations are the paper's for [sketch.CS], where R is the M×N Gaussian basis.
func (c Compressed) scoreWaveforms(ctx context.Context, data *drawData, settings sketch.Settings) ([]float64, error) {
	codec, err := sketch.NewCodec(settings)
	if err != nil {
		return nil, err
	}
	classifiers, err := c.newSketchClassifiers(codec, data.training)
	if err != nil {
		return nil, err
	}
	counter, encodeMixtures := c.newAccuracyCounter(), c.newMixtureEncoder(codec, data)
	err = parallel.Try(ctx, len(data.test), func(i int) error {
		mixtures, interfererCount := encodeMixtures(i), len(data.interferers[i])
		for sizeIndex, size := range c.Sizes {
			for j, mixture := range mixtures {
				// Equation 3: î = argmax_i ⟨a_i, b_j⟩.
				best, _, err := classifiers[sizeIndex].Classify(mixture.Truncate(size))
				if err != nil {
					return err
				}
				isCorrect := data.training[best].class == data.test[i].class
				counter.addPrediction(sizeIndex, j%interfererCount%counter.kindCount, j/interfererCount, isCorrect)
			}
		}
		return nil
	})
	return counter.accuracies(), err
}

// newSketchClassifiers returns one classifier per size. Each size's sketch is a prefix of the largest.
func (c Compressed) newSketchClassifiers(codec *sketch.Codec, training []exemplar) ([]*sketch.Classifier, error) {
	full, truncated := make([]sketch.Sketch, len(training)), make([]sketch.Sketch, len(training))
	// Equation 1: a_i = R·x_i, for each target waveform x_i.
	parallel.For(len(training), func(i int) { full[i] = codec.EncodeTarget(training[i].samples) })
	var classifiers []*sketch.Classifier
	for _, size := range c.Sizes {
		for i := range full {
			truncated[i] = full[i].Truncate(size)
		}
		classifier, err := sketch.NewClassifier(truncated)
		if err != nil {
			return nil, err
		}
		classifiers = append(classifiers, classifier)
	}
	return classifiers, nil
}

// newMixtureEncoder returns a function that evaluates equation 2, b_j = R·(x_i + α·y_k),
// for test waveform x_i, each gain α and, varying fastest, each interferer y_k.
func (c Compressed) newMixtureEncoder(codec *sketch.Codec, data *drawData) func(i int) []sketch.Sketch {
	gains := c.interfererGains()
	var targets [][]float32
	for _, x := range data.test {
		targets = append(targets, x.samples)
	}
	if c.Exemplars {
		return func(i int) []sketch.Sketch {
			return codec.NewMixer(targets[i:i+1], data.interferers[i]).Mix(0, gains...)
		}
	}
	mixer := codec.NewMixer(targets, data.interferers[0]) // all targets have the same interferers
	return func(i int) []sketch.Sketch { return mixer.Mix(i, gains...) }
}

func (c Compressed) newExtractor() (*features.Extractor, error) {
	return features.New(features.Settings{Rate: c.Rate, Window: c.Seconds})
}

// scoreStatistics is [Compressed.scoreWaveforms] for [Statistics].
func (c Compressed) scoreStatistics(ctx context.Context, data *drawData, seed uint64) ([]float64, error) {
	extractor, err := c.newExtractor()
	if err != nil {
		return nil, err
	}
	extractFeatures := func(samples []float32) []float32 {
		vector := make([]float32, extractor.Size())
		extractor.Measure(vector, samples)
		return vector
	}
	n := len(data.training)
	training := learn.Data{
		Rows: make([][]float32, n), Labels: make([]int, n), Groups: make([]int, n),
		Classes: c.Targets, ColumnWeights: features.ColumnWeights(extractor.Families()),
	}
	err = parallel.Try(ctx, n, func(i int) error {
		x := data.training[i]
		training.Rows[i] = extractFeatures(x.samples)
		training.Labels[i], training.Groups[i] = x.class, x.group
		return nil
	})
	if err != nil {
		return nil, err
	}
	sketcher := &learn.Sketcher{Normalizer: learn.FitNormalizer(training), Size: slices.Max(c.Sizes), Seed: seed}
	classifiers, err := c.fitRidgeClassifiers(ctx, sketcher.ProjectData(training), seed)
	if err != nil {
		return nil, err
	}
	counter := c.newAccuracyCounter()
	err = parallel.Try(ctx, len(data.test), func(i int) error {
		probabilities := make([]float64, c.Targets)
		for ratioIndex, gain := range c.interfererGains() {
			for kindIndex, interferer := range data.interferers[i] {
				mixture := slices.Clone(data.test[i].samples)
				f32.AddScaled(mixture, gain, interferer)
				projections := sketcher.Apply(extractFeatures(mixture))
				for sizeIndex, size := range c.Sizes {
					classifiers[sizeIndex].Probabilities(probabilities, projections[:size])
					isCorrect := floats.MaxIdx(probabilities) == data.test[i].class
					counter.addPrediction(sizeIndex, kindIndex, ratioIndex, isCorrect)
				}
			}
		}
		return nil
	})
	return counter.accuracies(), err
}

// fitRidgeClassifiers fits one classifier per size, to that many leading columns of data.
func (c Compressed) fitRidgeClassifiers(ctx context.Context, data learn.Data, seed uint64) ([]learn.Classifier, error) {
	var classifiers []learn.Classifier
	for _, size := range c.Sizes {
		truncated := data
		truncated.Rows = nil
		for _, row := range data.Rows {
			truncated.Rows = append(truncated.Rows, row[:size])
		}
		classifier, err := learn.Ridge{}.Fit(ctx, truncated, seed)
		if err != nil {
			return nil, err
		}
		classifiers = append(classifiers, classifier)
	}
	return classifiers, nil
}
