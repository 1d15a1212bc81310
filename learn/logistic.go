package learn

import (
	"cmp"
	"context"
	"math"

	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot/internal/num/kernel"
	"github.com/earshot-audio/earshot/internal/num/lbfgs"
	"github.com/earshot-audio/earshot/internal/parallel"
)

// Logistic is logistic regression on standardised columns. Like scikit-learn's
// LogisticRegression it minimises C·Σ loss + ½‖weights‖² by L-BFGS, and leaves
// the intercepts unpenalised. Zero fields take their defaults.
type Logistic struct {
	C         float64 `param:"c" default:"1"`
	OneVsRest bool    `param:"ovr" default:"false"` // a binary model per class instead of one softmax
}

type logisticModel struct {
	Classes    classList       `json:"seen"`
	Scaler     scaler          `json:"scaler"`
	Weights    packed[float32] `json:"weights"` // len(Classes) × columns
	Intercepts packed[float32] `json:"intercepts"`
	OneVsRest  bool            `json:"one_vs_rest"`
}

// Fit implements [Learner].
func (l Logistic) Fit(ctx context.Context, data Data, _ uint64) (Classifier, error) {
	const tolerance, maxIterations = 1e-4, 1000 // the tolerance is scikit-learn's
	if err := data.validate(); err != nil {
		return nil, err
	}
	classes, labels := encodeLabels(data.Labels)
	// A softmax over two classes would halve the standard binary model's penalty.
	m := &logisticModel{Classes: classes, Scaler: fitScaler(data), OneVsRest: l.OneVsRest || len(classes) == 2}
	loss := &logisticLoss{
		x: m.Scaler.standardizeRows(data.Rows), labels: labels, oneVsRest: m.OneVsRest, penalty: 1 / cmp.Or(l.C, 1),
		interceptScaling: float32(math.Sqrt(1 + float64(len(data.Rows[0]))/10)),
		residuals:        kernel.NewMatrix(len(labels), len(classes)),
	}
	parameters := make([]float32, len(classes)*(loss.x.Cols+1))
	err := lbfgs.Minimise(ctx, loss, parameters, func(iteration int, gradient []float32) bool {
		return iteration == maxIterations || !(f32.MaxAbs(gradient) > tolerance)
	})
	weights, intercepts := loss.splitParameters(parameters)
	f32.Scale(intercepts, intercepts, loss.interceptScaling)
	m.Weights, m.Intercepts = weights.Data, intercepts
	return m, err
}

// logisticLoss is the objective divided by C and by the number of rows.
type logisticLoss struct {
	x         kernel.Matrix
	labels    []int
	oneVsRest bool
	penalty   float64
	// interceptScaling preconditions the intercepts, which would otherwise
	// converge far more slowly than the many weights together.
	interceptScaling float32
	residuals        kernel.Matrix // ∂loss/∂logit, rows × classes
}

func (l *logisticLoss) splitParameters(parameters []float32) (weights kernel.Matrix, intercepts []float32) {
	size := l.residuals.Cols * l.x.Cols
	return kernel.Dense(parameters[:size], l.x.Cols), parameters[size:]
}

func (l *logisticLoss) Value(parameters []float32) float64 {
	const rowsPerBlock = 240
	weights, intercepts := l.splitParameters(parameters)
	losses := make([]float64, (l.x.Rows+rowsPerBlock-1)/rowsPerBlock)
	parallel.Blocks(l.x.Rows, rowsPerBlock, func(start, end int) {
		kernel.Multiply(l.residuals.RowRange(start, end), l.x.RowRange(start, end), weights.T())
		logits := make([]float64, weights.Rows)
		for row := start; row < end; row++ {
			residuals := l.residuals.Row(row)
			for class, product := range residuals {
				logits[class] = float64(product + l.interceptScaling*intercepts[class])
			}
			losses[start/rowsPerBlock] += l.computeRowLoss(residuals, logits, l.labels[row])
		}
	})
	total := l.penalty / 2 * float64(f32.SumOfSquares(weights.Data))
	for _, loss := range losses {
		total += loss
	}
	return total / float64(l.x.Rows)
}

// computeRowLoss returns one row's loss and writes its residuals. It overwrites logits.
func (l *logisticLoss) computeRowLoss(residuals []float32, logits []float64, label int) float64 {
	const minResidual = 1e-20 // subnormal numbers would slow the gradient's matrix product
	loss := -logits[label]
	if l.oneVsRest {
		loss += applySigmoid(logits)
	} else {
		loss += softmax(logits)
	}
	logits[label]--
	for class, residual := range logits {
		if math.Abs(residual) < minResidual {
			residual = 0
		}
		residuals[class] = float32(residual)
	}
	return loss
}

func (l *logisticLoss) Gradient(dst, parameters []float32) {
	const columnsPerBlock = 256
	weights, _ := l.splitParameters(parameters)
	weightGradient, interceptGradient := l.splitParameters(dst)
	rowWeight := 1 / float32(l.x.Rows)
	f32.Scale(weightGradient.Data, weights.Data, float32(l.penalty)*rowWeight)
	parallel.Blocks(l.x.Cols, columnsPerBlock, func(start, end int) {
		kernel.MultiplyAdd(weightGradient.ColRange(start, end), rowWeight, l.residuals.T(), l.x.ColRange(start, end))
	})
	clear(interceptGradient)
	for row := range l.x.Rows {
		f32.AddScaled(interceptGradient, l.interceptScaling*rowWeight, l.residuals.Row(row))
	}
}

// applySigmoid replaces each logit with its sigmoid, and returns Σ softplus(logit).
func applySigmoid(logits []float64) (sum float64) {
	const maxProduct = 1e100 // far below overflow
	product := 1.0           // one logarithm of a product replaces one per logit
	for i, logit := range logits {
		e := math.Exp(-math.Abs(logit))
		logits[i] = e / (1 + e)
		if logit > 0 {
			logits[i] = 1 - logits[i]
			sum += logit
		}
		product *= 1 + e
		if product > maxProduct {
			sum += math.Log(product)
			product = 1
		}
	}
	return sum + math.Log(product)
}

// softplus returns log(1 + exp(x)).
func softplus(x float64) float64 { return max(x, 0) + math.Log1p(math.Exp(-math.Abs(x))) }

func (m *logisticModel) Probabilities(dst []float64, row []float32) {
	x := m.Scaler.standardize(make([]float32, len(m.Scaler.Mean)), row)
	for class, intercept := range m.Intercepts {
		dst[class] = float64(f32.DotProduct(m.Weights[class*len(x):][:len(x)], x)) + float64(intercept)
		if m.OneVsRest {
			dst[class] = -softplus(-dst[class]) // the logarithm of the sigmoid
		}
	}
	decodeLogits(dst, m.Classes)
}

func (m *logisticModel) Validate(columnCount, classCount int) error {
	return cmp.Or(
		validateClasses(m.Classes, classCount),
		m.Scaler.validate(columnCount),
		validateVector("Weights", m.Weights, len(m.Classes)*columnCount),
		validateVector("Intercepts", m.Intercepts, len(m.Classes)),
	)
}
