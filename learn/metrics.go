package learn

import (
	"math"
	"slices"
)

// Metrics measures how well predicted probabilities agree with the true labels.
// A row's prediction is its most probable class.
type Metrics struct {
	Accuracy float64
	// Interval is the 95% confidence interval of Accuracy.
	Interval [2]float64
	// BalancedAccuracy is the mean recall of the classes that have rows.
	BalancedAccuracy float64
	// Confusion counts rows by true class, then by predicted class.
	Confusion [][]int
	PerClass  []ClassMetrics
	// Calibration bins rows by their top probability, at equal widths.
	Calibration []CalibrationBin
	// CalibrationError is the expected calibration error: the gap between
	// confidence and accuracy in a row's bin, averaged over the rows.
	CalibrationError float64
}

// ClassMetrics scores one class against the rest. A ratio with a denominator of 0 is 0.
type ClassMetrics struct {
	Precision float64 `json:"precision"`
	Recall    float64 `json:"recall"`
	F1        float64 `json:"f1"`
	Support   int     `json:"support"` // rows that belong to the class
}

// A CalibrationBin describes the rows whose top probability is in (From, To].
type CalibrationBin struct {
	From       float64 `json:"from"`
	To         float64 `json:"to"`
	Count      int     `json:"count"`
	Confidence float64 `json:"confidence"` // mean top probability
	Accuracy   float64 `json:"accuracy"`
}

const calibrationBins = 10

// ComputeMetrics scores probabilities, one slice per row, against labels. groups is as
// in [Data]: errors within a group are correlated, which widens the interval.
func ComputeMetrics(labels, groups []int, probabilities [][]float64) Metrics {
	if len(labels) == 0 {
		return Metrics{Interval: [2]float64{0, 1}}
	}
	m := Metrics{Confusion: make([][]int, len(probabilities[0]))}
	for class := range m.Confusion {
		m.Confusion[class] = make([]int, len(m.Confusion))
	}
	correct, confidence := make([]float64, len(labels)), make([]float64, len(labels))
	for row, label := range labels {
		predicted := ArgMax(probabilities[row])
		m.Confusion[label][predicted]++
		confidence[row] = probabilities[row][predicted]
		if predicted == label {
			correct[row] = 1
			m.Accuracy++
		}
	}
	m.Accuracy /= float64(len(labels))
	m.Interval = computeWilsonInterval(m.Accuracy, estimateEffectiveRows(correct, groups, m.Accuracy))
	m.PerClass, m.BalancedAccuracy = scoreClasses(m.Confusion)
	m.Calibration, m.CalibrationError = binByConfidence(correct, confidence)
	return m
}

// ArgMax returns the class with the highest score, the first in a tie.
func ArgMax(scores []float64) int { return max(0, slices.Index(scores, slices.Max(scores))) }

func scoreClasses(confusion [][]int) (perClass []ClassMetrics, meanRecall float64) {
	presentCount := 0
	for class, row := range confusion {
		support, predicted := 0, 0
		for other := range confusion {
			support += row[other]
			predicted += confusion[other][class]
		}
		truePositives := float64(row[class])
		perClass = append(perClass, ClassMetrics{
			Precision: truePositives / float64(max(predicted, 1)),
			Recall:    truePositives / float64(max(support, 1)),
			F1:        2 * truePositives / float64(max(support+predicted, 1)),
			Support:   support,
		})
		meanRecall += perClass[class].Recall
		presentCount += min(support, 1)
	}
	return perClass, meanRecall / float64(presentCount)
}

func binByConfidence(correct, confidence []float64) (bins []CalibrationBin, expectedError float64) {
	bins = make([]CalibrationBin, calibrationBins)
	for row, p := range confidence {
		bin := &bins[min(max(int(math.Ceil(p*calibrationBins))-1, 0), calibrationBins-1)]
		bin.Count++
		bin.Confidence += p
		bin.Accuracy += correct[row]
	}
	for i := range bins {
		bin := &bins[i]
		expectedError += math.Abs(bin.Confidence-bin.Accuracy) / float64(len(correct))
		bin.From, bin.To = float64(i)/calibrationBins, float64(i+1)/calibrationBins
		bin.Confidence /= float64(max(bin.Count, 1))
		bin.Accuracy /= float64(max(bin.Count, 1))
	}
	return bins, expectedError
}

// estimateEffectiveRows returns the number of independent rows that would estimate
// accuracy as precisely as these: p(1-p) over the cluster-robust variance of p.
func estimateEffectiveRows(correct []float64, groups []int, accuracy float64) float64 {
	n := float64(len(correct))
	if groups == nil {
		return n
	}
	members := groupRows(len(groups), groups)
	var squaredSizes, squaredResiduals float64
	for _, rows := range members {
		residual := 0.0
		for _, row := range rows {
			residual += correct[row] - accuracy
		}
		squaredSizes += float64(len(rows)) * float64(len(rows))
		squaredResiduals += residual * residual
	}
	if accuracy == 0 || accuracy == 1 || len(members) == 1 {
		// The correlation within a group cannot be estimated, so assume that it is 1.
		return n * n / squaredSizes
	}
	return min(n, accuracy*(1-accuracy)*n*n/squaredResiduals)
}

// computeWilsonInterval returns the 95% Wilson score interval of a proportion p of n trials.
func computeWilsonInterval(p, n float64) [2]float64 {
	const z = 1.959964 // the standard normal 0.975 quantile
	denominator := 1 + z*z/n
	centre := (p + z*z/(2*n)) / denominator
	halfWidth := z * math.Sqrt(p*(1-p)/n+z*z/(4*n*n)) / denominator
	return [2]float64{max(0, min(p, centre-halfWidth)), min(1, max(p, centre+halfWidth))}
}
