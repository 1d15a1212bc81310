package learn

import (
	"fmt"
	"math"
	"slices"
)

// A classList holds the classes that had training rows, in ascending order. A
// classifier works with indices into it, and gives other classes a probability of 0.
type classList = packed[int32]

// encodeLabels returns the distinct labels, and each label's index among them.
func encodeLabels(labels []int) (classes classList, indices []int) {
	for _, label := range slices.Compact(slices.Sorted(slices.Values(labels))) {
		classes = append(classes, int32(label))
	}
	indices = make([]int, len(labels))
	for i, label := range labels {
		indices[i], _ = slices.BinarySearch(classes, int32(label))
	}
	return classes, indices
}

func countLabels(labels []int, classCount int) []float32 {
	counts := make([]float32, classCount)
	for _, label := range labels {
		counts[label]++
	}
	return counts
}

func validateClasses(classes classList, classCount int) error {
	isIncreasing := slices.IsSorted(classes) && len(slices.Compact(slices.Clone(classes))) == len(classes)
	if len(classes) == 0 || !isIncreasing || classes[0] < 0 || int(slices.Max(classes)) >= classCount {
		return fmt.Errorf("field Classes is %v, expected increasing values from 0 to %d", classes, classCount-1)
	}
	return nil
}

// decodeLogits replaces the logits in dst[:len(classes)] with a probability for every label.
func decodeLogits(dst []float64, classes classList) {
	softmax(dst[:len(classes)])
	clear(dst[len(classes):])
	for i, class := range slices.Backward(classes) {
		probability := dst[i]
		dst[i] = 0
		dst[class] = probability
	}
}

// softmax replaces logits with probabilities and returns log Σ exp(logit). A stored
// model's finite weights can still overflow; the probabilities are then equal.
func softmax(logits []float64) float64 {
	maxLogit, sum := slices.Max(logits), 0.0
	for i, logit := range logits {
		logits[i] = math.Exp(logit - maxLogit)
		sum += logits[i]
	}
	for i := range logits {
		logits[i] /= sum
		if math.IsNaN(sum) {
			logits[i] = 1 / float64(len(logits))
		}
	}
	return maxLogit + math.Log(sum)
}

// absentScore is the score of a class that a classifier was not trained on.
const absentScore = -1e9

// fitInverseTemperature returns the factor on scores that minimises the log loss of
// their softmax. The loss is convex in it, so this bisects on the derivative's sign.
func fitInverseTemperature(scores [][]float64, labels []int) float64 {
	if len(scores) == 0 {
		return 1
	}
	// Platt's label smoothing keeps a few correct rows from implying certainty.
	smoothing := 1 / float64(len(scores)+2)
	probabilities := make([]float64, len(scores[0]))
	low, high := 1e-2, 1e3
	for high > 1.01*low {
		middle, derivative := math.Sqrt(low*high), 0.0
		for row, rowScores := range scores {
			maxOtherScore := absentScore
			for class, score := range rowScores {
				probabilities[class] = middle * score
				if class != labels[row] {
					maxOtherScore = max(maxOtherScore, score)
				}
			}
			softmax(probabilities)
			for class, score := range rowScores {
				derivative += probabilities[class] * score
			}
			derivative -= (1-smoothing)*rowScores[labels[row]] + smoothing*maxOtherScore
		}
		if derivative < 0 {
			low = middle
		} else {
			high = middle
		}
	}
	return low
}
