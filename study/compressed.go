// Package study reproduces the experiments of the two papers that earshot is based
// on, with any dataset, and returns their results as plain data.
package study

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/dataset"
	"github.com/earshot-audio/earshot/internal/seed"
	"github.com/earshot-audio/earshot/learn"
	"github.com/earshot-audio/earshot/sketch"
)

// Compressed is the experiment of Arora and Lutfi (JASA 126, 2009): every target
// is mixed with every interferer, and classified from M coefficients.
type Compressed struct {
	Targets, Interferers int
	Seconds              float64 // clips are truncated or zero-padded to this duration
	Rate                 int     // Hz
	Methods              []sketch.Method
	Sizes                []int     // the values of M
	Ratios               []float64 // of target to interference, in dB
	// Exemplars selects the "much stronger test" that the paper proposes. A target
	// is then a class, and the test clips are held-out recordings of it, under
	// each kind of [Interference]. Methods may then include [Statistics].
	Exemplars  bool
	Draws      int // the number of repetitions, each with new random clips and a new basis
	Seed       uint64
	Progress   func(done, total int) // may be nil
	Unreadable func(error)           // called once per unreadable file; may be nil
}

// PaperCompressed returns the paper's settings.
func PaperCompressed() Compressed {
	return Compressed{
		Targets: 25, Interferers: 25, Seconds: 3.6, Rate: 4000, Methods: sketch.Methods(),
		Sizes: []int{1, 2, 4, 8, 16, 32, 64, 128, 256}, Ratios: []float64{-20, -10, 0, 10, 20},
		Draws: 8, Seed: seed.Default,
	}
}

// An Interference is a kind of interferer in the test with exemplars. The paper's theory
// requires sparse signals, and names broadband noise as the exception.
type Interference string

// The kinds of interference.
const (
	Sparse Interference = "sparse" // the sparsest third of a sample of clips from the other classes
	Noise  Interference = "noise"  // white and Gaussian
)

// Interferences lists the kinds that the results distinguish. The paper's test has one, which is unnamed.
func (c Compressed) Interferences() []Interference {
	if c.Exemplars {
		return []Interference{Sparse, Noise}
	}
	return []Interference{""}
}

// A CompressedResult is one point of the paper's Figure 1.
type CompressedResult struct {
	Method       sketch.Method `json:"method"`
	Size         int           `json:"m"`
	Interference Interference  `json:"interference,omitzero"` // with Exemplars
	Ratio        float64       `json:"tir_db"`
	Accuracy     float64       `json:"accuracy"`
	Error        float64       `json:"standard_error"` // of Accuracy over the draws; 0 for one draw
}

// Limits on a [Compressed] study.
const (
	maxDraws   = 10_000
	maxRatioDB = 120     // beyond this, a float32 sum loses the weaker signal
	maxSamples = 1 << 27 // in the clips of one draw
)

// Validate returns an error if a setting is out of range.
func (c Compressed) Validate() error {
	switch clipCount := float64(c.Targets) + float64(c.Interferers); {
	case c.Targets < 2 || c.Interferers < 1:
		return fmt.Errorf("targets is %d and interferers is %d, expected at least 2 and 1", c.Targets, c.Interferers)
	case c.Draws < 1 || c.Draws > maxDraws:
		return fmt.Errorf("draws is %d, expected 1 to %d", c.Draws, maxDraws)
	case len(c.Methods) == 0 || len(c.Sizes) == 0 || len(c.Ratios) == 0:
		return fmt.Errorf("methods is %v, sizes %v and ratios %v, expected none empty", c.Methods, c.Sizes, c.Ratios)
	case slices.ContainsFunc(c.Ratios, func(db float64) bool { return !(math.Abs(db) <= maxRatioDB) }):
		return fmt.Errorf("ratios is %v, expected values within ±%d dB", c.Ratios, maxRatioDB)
	case !(clipCount*c.Seconds*float64(c.Rate) <= maxSamples):
		return fmt.Errorf("%g clips of %g s at %d Hz exceed %d samples", clipCount, c.Seconds, c.Rate, maxSamples)
	case c.Rate < audio.MinRate:
		return fmt.Errorf("rate is %d Hz, expected at least %d", c.Rate, audio.MinRate)
	}
	for _, method := range c.Methods {
		for _, size := range c.Sizes {
			if err := c.validateMethod(method, size); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c Compressed) validateMethod(method sketch.Method, size int) error {
	switch {
	case method != Statistics:
		return c.sketchSettings(method, size, 0).Validate()
	case !c.Exemplars:
		return fmt.Errorf("method %s requires the test with exemplars", method)
	case size < 1 || size > learn.MaxSketchSize:
		return fmt.Errorf("size is %d, expected 1 to %d for method %s", size, learn.MaxSketchSize, method)
	}
	_, err := c.newExtractor()
	return errors.Join(err, c.sketchSettings(sketch.CS, 1, 0).Validate())
}

// clipLength is the paper's N, rounded to an even number of samples.
func (c Compressed) clipLength() int { return 2 * int(math.Round(c.Seconds*float64(c.Rate)/2)) }

func (c Compressed) sketchSettings(method sketch.Method, size int, seed uint64) sketch.Settings {
	return sketch.Settings{Method: method, Size: size, Rate: c.Rate, Length: c.clipLength(), Seed: seed}
}

// Run returns a result for each method, size, kind of interference and ratio, the last varying fastest.
func (c Compressed) Run(ctx context.Context, d *dataset.Dataset) ([]CompressedResult, error) {
	if err := c.Validate(); err != nil {
		return nil, err
	}
	var results []CompressedResult
	for _, method := range c.Methods {
		for _, size := range c.Sizes {
			for _, kind := range c.Interferences() {
				for _, ratio := range c.Ratios {
					result := CompressedResult{Method: method, Size: size, Interference: kind, Ratio: ratio}
					results = append(results, result)
				}
			}
		}
	}
	sampler := &clipSampler{Compressed: c, dataset: d, reportedPaths: map[string]bool{}}
	byResult := make([][]float64, len(results))
	for draw := range c.Draws {
		accuracies, err := c.runDraw(ctx, sampler, draw)
		if err != nil {
			return nil, err
		}
		for i, accuracy := range accuracies {
			byResult[i] = append(byResult[i], accuracy)
		}
	}
	for i, accuracies := range byResult {
		results[i].Accuracy = roundToMillionths(computeMean(accuracies))
		results[i].Error = roundToMillionths(computeDeviation(accuracies) / math.Sqrt(float64(c.Draws)))
	}
	return results, nil
}

func roundToMillionths(x float64) float64 { return math.Round(x*1e6) / 1e6 }

// runDraw returns accuracies in the order of Run's results.
func (c Compressed) runDraw(ctx context.Context, sampler *clipSampler, draw int) (all []float64, err error) {
	sampler.random = rand.New(rand.NewPCG(cmp.Or(c.Seed, seed.Default), uint64(draw)))
	sampleData := sampler.samplePaperData
	if c.Exemplars {
		sampleData = sampler.sampleExemplarData
	}
	data, err := sampleData(ctx)
	if err != nil {
		return nil, err
	}
	basisSeed := sampler.random.Uint64()
	for i, method := range c.Methods {
		var accuracies []float64
		if method == Statistics {
			accuracies, err = c.scoreStatistics(ctx, data, basisSeed)
		} else {
			accuracies, err = c.scoreWaveforms(ctx, data, c.sketchSettings(method, slices.Max(c.Sizes), basisSeed))
		}
		if err != nil {
			return nil, err
		}
		all = append(all, accuracies...)
		if c.Progress != nil {
			c.Progress(draw*len(c.Methods)+i+1, c.Draws*len(c.Methods))
		}
	}
	return all, nil
}
