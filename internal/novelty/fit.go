package novelty

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot/internal/num/kernel"
	"github.com/earshot-audio/earshot/internal/num/linear"
	"github.com/earshot-audio/earshot/internal/num/quantile"
	"github.com/earshot-audio/earshot/internal/parallel"
	"github.com/earshot-audio/earshot/internal/sliding"
)

const (
	// spanWindows consecutive windows are a span, of 10 s by default, which is what the threshold applies to.
	spanWindows = 4
	// MinSpans are needed for a threshold.
	MinSpans = 5
	// MaxSpans bounds the size of a model, and its time for a window.
	MaxSpans = 400
	// minGroups recordings are needed to hold out whole ones. Fewer are likely to be one for each operating state.
	minGroups = 10
	foldCount = 5
)

// A Span is the vectors of consecutive windows. It shares no audio with another.
type Span struct {
	Group    int // of the spans that have one source
	vectors  [][]float32
	fraction float64 // of a whole span's duration
}

// EachSpan divides a stream into spans, without its silent or partial windows.
func (a *Analyzer) EachSpan(
	ctx context.Context, source sliding.Reader, use func(Span),
) (silentSeconds float64, err error) {
	var span Span
	var previousEnd, start, end float64
	spanCount := 0
	err = a.EachWindow(ctx, source, func(w Window) error {
		if w.IsSilent {
			silentSeconds += a.settings.Window / 2
		} else if !a.isPartial(w) && w.Start >= previousEnd-w.Start*1e-9 {
			if len(span.vectors) == 0 {
				start = w.Start
			}
			span.vectors, end = append(span.vectors, w.vector), w.End
			span.fraction = (end - start) / a.SpanSeconds()
		}
		if len(span.vectors) == spanWindows {
			use(span)
			span, previousEnd = Span{}, end
			spanCount++
		}
		return nil
	})
	if len(span.vectors) > 1 || len(span.vectors) == 1 && spanCount == 0 {
		use(span)
	}
	return silentSeconds, err
}

// WindowCount returns the number of windows that the model keeps.
func (p *Parameters) WindowCount() int { return len(p.References) / vectorSize }

// Fit learns normal spans, and reports whether it could hold out whole groups. It may change their Group.
func Fit(ctx context.Context, spans []Span, falseAlarmRate float64) (p *Parameters, isByGroup bool, err error) {
	if len(spans) < MinSpans {
		return nil, false, fmt.Errorf("there are %d spans of sound, expected at least %d", len(spans), MinSpans)
	}
	indexByGroup := map[int]int{}
	for i, span := range spans {
		if _, ok := indexByGroup[span.Group]; !ok {
			indexByGroup[span.Group] = len(indexByGroup)
		}
		spans[i].Group = indexByGroup[span.Group]
	}
	if isByGroup = len(indexByGroup) >= minGroups; !isByGroup {
		for i := range spans {
			spans[i].Group = i
		}
	}
	heldOut := make([]scores, len(spans))
	err = parallel.Try(ctx, foldCount+1, func(fold int) error {
		isHeldOut := func(span Span) bool { return span.Group%foldCount == fold }
		fitted := fitReferences(slices.DeleteFunc(slices.Clone(spans), isHeldOut))
		if fold == foldCount { // which holds out nothing
			p = fitted
		}
		for i, span := range spans {
			if isHeldOut(span) {
				var residuals [][]float32
				for _, vector := range span.vectors {
					residuals = append(residuals, fitted.computeResidual(vector, nil))
				}
				heldOut[i] = fitted.scoreSpan(residuals, span.fraction)
			}
		}
		return nil
	})
	if err == nil {
		p.fitThreshold(heldOut, falseAlarmRate)
	}
	return p, isByGroup, err
}

// fitReferences sets the references and the precisions.
func fitReferences(spans []Span) *Parameters {
	p := new(Parameters)
	var groups []int
	for _, span := range spans {
		p.References = append(p.References, slices.Concat(span.vectors...)...)
		groups = append(groups, slices.Repeat([]int{span.Group}, len(span.vectors))...)
	}
	references, residuals := kernel.Dense(p.References, vectorSize), kernel.NewMatrix(len(groups), vectorSize)
	for i, group := range groups {
		copy(residuals.Row(i), p.computeResidual(references.Row(i), func(j int) bool { return groups[j] == group }))
	}
	for _, f := range testedFamilies {
		rows := residuals.ColRange(f.start, f.start+f.size)
		whitening := computeWhitening(linear.Gram(rows.T()), rows.Rows, selectShrinkage(rows, groups, f), f)
		p.Precisions = append(p.Precisions, linear.Gram(whitening.T()).Data)
	}
	return p
}

// computeWhitening takes the sum of count residuals' outer products, and shrinks their correlations towards 0.
func computeWhitening(scatter kernel.Matrix, count int, shrinkage float32, f family) kernel.Matrix {
	covariance := kernel.NewMatrix(f.size, f.size)
	for i := range f.size {
		f32.Scale(covariance.Row(i), scatter.Row(i), (1-shrinkage)/float32(count))
		covariance.Row(i)[i] = scatter.At(i, i) / float32(count)
	}
	return linear.Whiten(covariance, f.minDeviation*f.minDeviation)
}

// selectShrinkage returns the one under which the residuals of held-out groups are most likely.
func selectShrinkage(residuals kernel.Matrix, groups []int, f family) float32 {
	const partCount = 3
	candidates := []float32{0.003, 0.02, 0.1, 0.3, 0.6, 0.9}
	losses, scatter := make([]float32, len(candidates)), linear.Gram(residuals.T())
	for part := range partCount {
		var values []float32
		for i, group := range groups {
			if group%partCount == part {
				values = append(values, residuals.Row(i)...)
			}
		}
		heldOut, rest := kernel.Dense(values, f.size), linear.Clone(scatter)
		if heldOut.Rows == 0 || heldOut.Rows == residuals.Rows {
			continue
		}
		linear.AddGram(rest, -1, heldOut.T())
		for c, shrinkage := range candidates {
			// −2·ln p(r) = |Wr|² − 2·ln det W, plus a constant
			whitening := computeWhitening(rest, residuals.Rows-heldOut.Rows, shrinkage, f)
			losses[c] += f32.SumOfSquares(linear.Product(heldOut, whitening.T()).Data)
			for i := range f.size {
				losses[c] -= float32(2 * float64(heldOut.Rows) * math.Log(float64(whitening.At(i, i))))
			}
		}
	}
	return candidates[f32.MinIdx(losses)]
}

// fitThreshold takes the scores of each span, from a model that had not learned it. No span calibrates its own either.
func (p *Parameters) fitThreshold(spans []scores, falseAlarmRate float64) {
	const maxPartCount = 20
	combined, partCount := make([]float64, len(spans)), min(len(spans), maxPartCount)
	for part := range partCount {
		start, end := part*len(spans)/partCount, (part+1)*len(spans)/partCount
		p.fitCalibration(slices.Concat(spans[:start], spans[end:]))
		for i := start; i < end; i++ {
			combined[i] = p.calibrate(spans[i]).combine()
		}
	}
	p.fitCalibration(spans)
	heldOutThreshold := estimateUpperQuantile(combined, falseAlarmRate)
	for i, span := range spans {
		combined[i] = p.calibrate(span).combine()
	}
	// Among a few spans, an outlier or two would raise that without limit, although the spreads now cover them.
	// A recording that hardly varies would lower it within the least spreads.
	expected := max(0.1, math.Log(0.5/falseAlarmRate)/math.Log(0.5/tailFraction))
	p.Threshold = max(min(max(heldOutThreshold, expected), 2*expected), estimateUpperQuantile(combined, falseAlarmRate))
	p.FalseAlarmRate = falseAlarmRate
}

// tailFraction of normal spans exceed each test's spread. So a test that outside noise often disturbs counts less.
const tailFraction = 0.02

func (p *Parameters) fitCalibration(spans []scores) {
	for test := range testCount {
		values := make([]float64, len(spans))
		for i, span := range spans {
			values[i] = span[test]
		}
		// Sampling noise alone stays within the least spread, although few spans underestimate some variances.
		minSpread := 1.25
		if test%testsPerFamily == broadTest {
			minSpread *= max(0.15, 1/math.Sqrt(float64(testedFamilies[test/testsPerFamily].size)))
		}
		minSpread *= 1 + 4/float64(len(spans))
		p.Medians[test] = quantile.Of(values, 0.5)
		upper := max(estimateUpperQuantile(values, tailFraction), quantile.OfSorted(values, 0.95))
		p.Spreads[test] = max(minSpread, upper-p.Medians[test])
	}
}

// estimateUpperQuantile returns the value that a fraction of a distribution exceeds. Where
// there are too few values to show that, it continues their tail exponentially.
func estimateUpperQuantile(values []float64, fraction float64) float64 {
	const minTailCount = 3
	slices.Sort(values)
	knownFraction := max(fraction, min(0.2, minTailCount/float64(len(values))))
	known := quantile.OfSorted(values, 1-knownFraction)
	if knownFraction == fraction {
		return known
	}
	scale := (known - quantile.OfSorted(values, quantile.LowerMedian)) / math.Log(0.5/knownFraction)
	return known + scale*math.Log(knownFraction/fraction)
}
