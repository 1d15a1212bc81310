package detector

import (
	"math"
)

const (
	// The calibrator's inputs cover this many steps before and after a step.
	lookbackSteps, lookaheadSteps = 12, 2
	// A class whose scores around a step are all lower is not considered.
	minCandidateScore = 0.12
	// CalibratorInputSize is the length of a [CalibratorInputs.Row].
	CalibratorInputSize = 14
)

// CalibratorInputs computes the calibrator's features at one step. They are all
// relative to the class in question, so that one calibrator serves every class.
type CalibratorInputs struct {
	timeline *Timeline
	step     int
	// Each class's mean score over a short and a long context, weighted by amplitude.
	shortMeans, longMeans []float64
	peakPower             float32 // the highest foreground power nearby
	row                   []float32
}

// NewCalibratorInputs returns the inputs of a timeline's steps.
func NewCalibratorInputs(t *Timeline, classCount int) *CalibratorInputs {
	means := make([]float64, 2*classCount)
	return &CalibratorInputs{timeline: t, shortMeans: means[:classCount], longMeans: means[classCount:]}
}

// Seek moves to a step, and reports whether it has scores.
func (c *CalibratorInputs) Seek(step int) bool {
	c.step = step
	if len(c.timeline.At(step).scores) == 0 {
		return false
	}
	c.averageScores(c.shortMeans, lookaheadSteps)
	c.averageScores(c.longMeans, lookbackSteps)
	c.peakPower = MinPower
	for _, s := range c.timeline.slice(step-lookbackSteps/2, step+lookaheadSteps+1) {
		c.peakPower = max(c.peakPower, s.foregroundPower)
	}
	return true
}

func (c *CalibratorInputs) averageScores(dst []float64, lookback int) {
	clear(dst)
	total := 0.0
	for i := c.step - lookback; i <= c.step+lookaheadSteps; i++ {
		s := c.timeline.At(i)
		if len(s.scores) == 0 {
			continue
		}
		weight := math.Sqrt(float64(s.foregroundPower)+MinPower) / (1 + math.Abs(float64(i-c.step))/float64(lookback))
		total += weight
		for class, score := range s.scores {
			dst[class] += weight * score
		}
	}
	for class := range dst {
		dst[class] /= total
	}
}

// The columns of a [CalibratorInputs.Row] that the fixed calibrator reads.
const ownColumn, sumColumn, levelColumn, prominenceColumn = 0, 3, 10, 12

// Row returns a class's features, or nil if its scores are too low. The next call reuses it.
func (c *CalibratorInputs) Row(class int) []float32 {
	step := c.timeline.At(c.step)
	own, short, long := step.scores[class], c.shortMeans[class], c.longMeans[class]
	if max(own, short, long) < minCandidateScore {
		return nil
	}
	score := func(offset int) float32 {
		if s := c.timeline.At(c.step + offset); len(s.scores) > 0 {
			return float32(s.scores[class])
		}
		return 0
	}
	level := func(offset int) float32 {
		const minRatio = 1e-4
		return decibels(c.timeline.At(c.step+offset).foregroundPower/c.peakPower + minRatio)
	}
	ownMargin := margin(step.scores, class)
	shortMargin, longMargin := margin(c.shortMeans, class), margin(c.longMeans, class)
	c.row = append(c.row[:0],
		float32(own), float32(short), float32(long), float32(own+short+long),
		ownMargin, shortMargin, longMargin, ownMargin+shortMargin+longMargin,
		score(-1), score(1), level(0), min(level(-1), level(1)),
		step.prominence, float32(step.endFrame-step.startFrame))
	return c.row
}

// calibrate returns the probability that a class is present, given its [CalibratorInputs.Row].
func (p *Parameters) calibrate(row []float32) float64 {
	if p.Calibrator.Classifier != nil {
		var probabilities [2]float64
		p.Calibrator.Probabilities(probabilities[:], row)
		return probabilities[1]
	}
	// The context must not carry an event into a step that scores much lower, or is much quieter.
	const maxContextGain, minLevelDB, penaltyPerDB = 0.1, -10, 0.02
	score := min(row[sumColumn]/3, row[ownColumn]+maxContextGain) - penaltyPerDB*max(0, minLevelDB-row[levelColumn])
	const minProminenceDB, prominencePenaltyPerDB = 16, 0.012 // most false alarms in music barely exceed its floor
	score -= prominencePenaltyPerDB * max(0, minProminenceDB-row[prominenceColumn])
	return FixedProbability(float64(score))
}

// FixedProbability maps a mean score to a probability, for a detector without a fitted calibrator.
func FixedProbability(score float64) float64 {
	const slope, midpoint = 9, 0.36
	return 1 / (1 + math.Exp(slope*(midpoint-score)))
}

// margin returns a class's score minus the highest of the others.
func margin(scores []float64, class int) float32 {
	highest := math.Inf(-1)
	for other, score := range scores {
		if other != class {
			highest = max(highest, score)
		}
	}
	return float32(scores[class] - highest)
}
