// Package training fits a detector to synthetic scenes: labelled spectrograms that
// are perturbed, and mixed with backgrounds and with each other.
package training

import (
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"sync/atomic"

	"gonum.org/v1/gonum/floats"

	"github.com/earshot-audio/earshot/dataset"
	"github.com/earshot-audio/earshot/features"
	"github.com/earshot-audio/earshot/internal/augment"
	"github.com/earshot-audio/earshot/internal/detector"
	"github.com/earshot-audio/earshot/internal/everyday"
	"github.com/earshot-audio/earshot/learn"
	"github.com/earshot-audio/earshot/warning"
)

// A Config says what to learn. Its functions must be set.
type Config struct {
	Extractor     *features.Extractor // supplies the rate, the band and the decoding options
	WindowSeconds float64             // of the foreground stage; 0 for the default
	Classes       []string            // with [dataset.Background]; any other label is background too
	Everyday      *everyday.Set       // more background, or nil
	Base          *Base               // to extend, or nil
	Seed          uint64

	// Report receives the outcome of reading each recording. Its error ends the training.
	Report   func(ctx context.Context, path string, warnings []warning.Warning, err error) error
	Progress func(stage string, done, total int)
}

// A Result is a trained detector.
type Result struct {
	Parameters   detector.Parameters
	Classifier   learn.Classifier // of long windows
	WindowCount  int
	SourceCounts []int // of the source recordings in each class
	// PartCounts exceeds SourceCounts for a class that was validated on parts of a recording.
	PartCounts []int
	IsSampled  bool // the audio exceeded the memory limit, so a random sample was used
}

type trainer struct {
	isSampled atomic.Bool
	Config
	*detector.Analyzer
	background int  // the class
	dimensions int  // of the learners' embeddings
	isSmall    bool // most of the background is everyday sounds
}

// The random streams. Calibration has one for each fold.
const (
	sharedStream = iota // index 0 samples the clips, and 1 measures phases
	synthesisStream
	foregroundStream
	longStream
	maskerStream
	calibrationStream
)

// newRandom returns the generator for one index of a stream.
func (t *trainer) newRandom(stream, index int) augment.Random {
	const streamStride = 1_000_003 // more than there are examples
	return augment.NewRandom(t.Seed, uint64(stream*streamStride+index))
}

// newTrainer reads a dataset's clips.
func newTrainer(ctx context.Context, d *dataset.Dataset, config Config) (*trainer, []*clip, error) {
	grid, err := detector.NewGrid(config.Extractor.Settings(), config.WindowSeconds)
	if err != nil {
		return nil, nil, err
	}
	t := &trainer{Config: config, Analyzer: detector.NewAnalyzer(grid)}
	t.background = slices.Index(t.Classes, dataset.Background)
	clips, err := t.readClips(ctx, d)
	return t, clips, err
}

// Train fits a detector to a dataset.
func Train(ctx context.Context, d *dataset.Dataset, config Config) (*Result, error) {
	t, clips, err := newTrainer(ctx, d, config)
	if err != nil {
		return nil, err
	}
	if t.Base == nil && !slices.ContainsFunc(clips, func(c *clip) bool { return c.class != t.background }) {
		return nil, errors.New("there is no sound to learn from, other than background")
	}
	const dimensionsPerClip, minDimensions, maxDimensions = 3, 24, 256 // few clips would overfit more
	const everydayDimensions = 128
	t.dimensions = min(max(dimensionsPerClip*len(clips), minDimensions), maxDimensions)
	if t.Everyday != nil {
		// Rejections are chosen for being hard, so they would bias a calibrator.
		t.isSmall = len(slices.DeleteFunc(slices.Clone(clips),
			func(c *clip) bool { return c.isRejection })) < minCalibrationClips
		t.dimensions = max(t.dimensions, everydayDimensions)
	}

	result := &Result{SourceCounts: t.countSources(clips), IsSampled: t.isSampled.Load()}
	divideOnlySources(clips, result.SourceCounts)
	result.PartCounts = t.countSources(clips)
	examples := t.assignFolds(append(clips, t.fixPitches(clips)...), result.PartCounts)
	if t.Base != nil {
		return result, t.extendBase(ctx, examples, result)
	}
	data, err := t.measureForeground(ctx, examples)
	if err != nil {
		return nil, err
	}
	result.WindowCount = len(data.Rows)
	t.addEveryday(&data, t.Everyday.Foreground(math.MaxInt), func(int) int { return -1 })
	p := &result.Parameters
	p.StepFrames = t.StepFrames
	if t.Everyday != nil {
		p.InitialThreshold = initialThreshold
	}
	if t.isSmall {
		p.Thresholds = fixedThresholds(result.SourceCounts)
	} else if p.Calibrator.Classifier, p.Thresholds, err = t.fitCalibrator(ctx, data, examples); err != nil {
		return nil, err
	}
	t.Progress("learning", 0, 2)
	if p.Scorer.Classifier, err = t.fitScorer(ctx, data); err != nil {
		return nil, err
	}
	t.Progress("learning", 1, 2)
	result.Classifier, p.StationaryThresholds, err = t.fitLong(ctx, examples)
	t.Progress("learning", 2, 2)
	return result, err
}

func (t *trainer) countSources(clips []*clip) []int {
	counts, seen := make([]int, len(t.Classes)), map[[2]int]bool{}
	for _, c := range clips {
		for _, s := range c.segments {
			if key := [2]int{s.class, c.group}; !seen[key] {
				seen[key] = true
				counts[s.class]++
			}
		}
	}
	return counts
}

// divideOnlySources regroups, by part, each recording that is a class's only one, so that the class can be validated.
func divideOnlySources(clips []*clip, sourceCounts []int) {
	isOnlySource := map[int]bool{}
	for _, c := range clips {
		if slices.ContainsFunc(c.segments, func(s segment) bool { return sourceCounts[s.class] == 1 }) {
			isOnlySource[c.group] = true
		}
	}
	for _, c := range clips {
		if isOnlySource[c.group] {
			c.group += c.part * dataset.MaxItems
		}
	}
}

// foldCount is the number of folds. A scene takes all its clips from one, so that a fold can be held out.
const foldCount = 4

// An example is a clip and its part in training.
type example struct {
	*clip
	fold         int
	mixer        *mixer  // its fold's
	rowFraction  float64 // of the training rows that are made from it
	isOnlySource bool    // of its class, so it is never held out
}

// divideRows returns each class's fraction of the training rows. The background has half, and the
// others share the rest equally. Speech and music are so varied that they may take some of the background's.
func (t *trainer) divideRows(clipCounts []float64) []float64 {
	minFractions := map[string]float64{everyday.Speech: 0.06, everyday.Music: 0.18}
	fractions := make([]float64, len(t.Classes))
	classCount, classFraction := len(t.Classes)-1, 0.5
	if t.Base != nil { // whose other classes need no rows
		if len(t.Base.ClassIndices) == len(t.Classes) {
			classFraction = 0.15 // more would raise the classes' scores everywhere, and with them the false alarms
		}
		classCount = len(slices.DeleteFunc(slices.Clone(clipCounts),
			func(count float64) bool { return count == 0 })) - 1
	}
	for class, label := range t.Classes {
		if class != t.background && (t.Base == nil || clipCounts[class] > 0) {
			fractions[class] = max(classFraction/float64(classCount), minFractions[strings.ToLower(label)])
		}
	}
	fractions[t.background] = 1 - floats.Sum(fractions)
	return fractions
}

// maxNegatives limits the synthetic clips of noise, knocks and tones.
const maxNegatives = 160

// assignFolds also adds synthetic negatives, which give every fold a background.
func (t *trainer) assignFolds(clips []*clip, sourceCounts []int) []example {
	const minNegatives, negativesPerClip = 32, 4
	labels, groups := make([]int, len(clips)), make([]int, len(clips))
	for i, c := range clips {
		labels[i], groups[i] = c.class, c.group
	}
	folds := learn.StratifiedGroupFolds(labels, groups, foldCount, t.Seed)
	for i, c := range t.synthesizeNegatives(min(maxNegatives, minNegatives+negativesPerClip*len(clips))) {
		clips = append(clips, c)
		folds = append(folds, i/stationaryInterval%foldCount)
	}
	for i, c := range t.synthesizeMaskers() {
		clips = append(clips, c)
		folds = append(folds, i%foldCount)
	}
	clipCounts := make([]float64, len(t.Classes))
	for _, c := range clips {
		clipCounts[c.class] += t.rowWeight(c)
	}
	m := mixer{Grid: t.Grid, background: t.background, phases: t.measurePhases()}
	m.streamStartProbability, m.maskerProbability = 0.05, 0.15
	if t.isSmall { // so its own clips show few ways to be heard
		m.streamStartProbability, m.maskerProbability = 0.25, 0.45
	}
	mixers := slices.Repeat([]mixer{m}, foldCount)
	examples, fractions := make([]example, len(clips)), t.divideRows(clipCounts)
	for i, c := range clips {
		fraction := fractions[c.class] * t.rowWeight(c) / clipCounts[c.class]
		isOnlySource := c.class != t.background && sourceCounts[c.class] < 2
		examples[i] = example{c, folds[i], &mixers[folds[i]], fraction, isOnlySource}
		examples[i].mixer.add(c)
	}
	return examples
}
