// Package training fits a call detector to labelled recordings.
package training

import (
	"context"
	"math"
	"slices"
	"sync"

	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot/dataset"
	"github.com/earshot-audio/earshot/features"
	"github.com/earshot-audio/earshot/internal/augment"
	"github.com/earshot-audio/earshot/internal/calls"
	"github.com/earshot-audio/earshot/internal/everyday"
	"github.com/earshot-audio/earshot/internal/num/neural"
	"github.com/earshot-audio/earshot/internal/parallel"
	"github.com/earshot-audio/earshot/warning"
)

// A Config says what to learn. Its functions must be set.
type Config struct {
	// Extractor supplies the rate and the decoding options.
	Extractor *features.Extractor
	Low, High float64  // the calls' band, in Hz
	Classes   []string // of the model, sorted
	// CallClasses are the labels to learn. Items of other labels are background.
	CallClasses []string
	// Unlabelled lists recordings that may hold calls too.
	Unlabelled []string
	Everyday   *everyday.Set // more background, or nil
	StepCount  int           // of all networks together; if not positive, it follows from the amount of audio
	Seed       uint64

	// Report receives the outcome of reading each recording. Its error ends the training.
	Report   func(ctx context.Context, path string, warnings []warning.Warning, err error) error
	Progress func(stage string, done, total int)
}

// A Result is a trained call detector.
type Result struct {
	Parameters calls.Parameters

	WindowCount int
}

// defaultThreshold returns one that is near the best for call F1, wherever the labels are complete.
func defaultThreshold(classCount int) float64 {
	if classCount == 1 {
		return 0.25
	}
	return 0.3
}

// Train fits a call detector to a dataset.
func Train(ctx context.Context, d *dataset.Dataset, config Config) (*Result, error) {
	rate := config.Extractor.Settings().Rate
	p := calls.Parameters{Low: config.Low, High: config.High}
	p.Hop = min(max(int(hopSeconds(d.Items, config.CallClasses)*float64(rate)), calls.MinHop), calls.MaxHop)
	for _, label := range config.CallClasses {
		p.Classes = append(p.Classes, slices.Index(config.Classes, label))
	}
	p.BoutWeight = estimateBoutWeight(d.Items, config.CallClasses, float64(calls.BoutFrames*p.Hop)/float64(rate))
	data, err := readSpectrogram(ctx, d, config, p.Mel(rate))
	if err != nil {
		return nil, err
	}
	labelCounts := data.countLabels()
	labelCount := len(data.labels) - labelCounts[data.classCount]
	if err := data.labelByTemplates(ctx, config.Progress); err != nil {
		return nil, err
	}
	frameCount := data.frameCount()
	if err := data.addEveryday(config, p.Mel(rate)); err != nil {
		return nil, err
	}
	p.Thresholds = slices.Repeat([]float64{defaultThreshold(len(p.Classes))}, len(p.Classes))
	if p.BoutWeight > 0 || len(p.Classes) == 1 { // the context tells nothing about the syllables of one song
		if p.Texture.Classifier, err = data.fitTexture(ctx, config.Seed); err != nil {
			return nil, err
		}
		p.PresenceWeight = presenceWeight(labelCount, len(p.Classes))
	}
	networkCount, stepCount := planSteps(config.StepCount, frameCount, len(data.labels))
	for i := range networkCount {
		progress := func(step int) { config.Progress("learning calls", i*stepCount+step, networkCount*stepCount) }
		seed := augment.NewRandom(config.Seed, uint64(i)).Uint64()
		weights, err := fit(ctx, p.Network(), data, stepCount, seed, progress)
		if err != nil {
			return nil, err
		}
		p.Weights = append(p.Weights, weights...)
	}
	p.LabelCounts = labelCounts[:data.classCount]
	return &Result{p, frameCount / calls.WindowFrames}, nil
}

// planSteps divides the steps among the networks of an ensemble. By default they show each
// frame about a hundred times, within limits on the time. Few labels are soon learned.
func planSteps(totalSteps, frameCount, labelCount int) (networkCount, stepCount int) {
	const (
		framesPerStep, stepsPerLabel    = 40, 7
		minSteps, maxSteps              = 400, 2400
		minStepsPerNetwork, maxNetworks = 400, 3 // beyond that, another network helps more than more steps
	)
	if totalSteps <= 0 {
		totalSteps = max(min(frameCount/framesPerStep, labelCount*stepsPerLabel, maxSteps), minSteps)
	}
	networkCount = min(max(totalSteps/minStepsPerNetwork, 1), maxNetworks)
	return networkCount, totalSteps / networkCount
}

// A batch has batchSize windows. Its gradient is summed in shardCount parts, on any number of cores.
const batchSize, shardCount = 16, 8

func fit(
	ctx context.Context, network neural.Network, data *spectrogram, stepCount int, seed uint64,
	progress func(step int),
) ([]float32, error) {
	const peakRate, warmupFraction, weightDecay = 0.02, 0.05, 0.05
	weights := network.NewWeights(augment.NewRandom(seed, 0).Rand)
	head := network.Matrices(weights)[len(network)-1]
	head.Row(head.Rows - 1)[calls.CenterColumn] = -3 // few frames are near a centre
	optimizer := neural.Optimizer{Network: network, WeightDecay: weightDecay}
	sampler := newSampler(data)
	gradients := slices.Collect(slices.Chunk(make([]float32, shardCount*len(weights)), len(weights)))
	examples := sync.Pool{New: func() any { return new(example) }}
	for step := range stepCount {
		err := parallel.Try(ctx, shardCount, func(shard int) error {
			e, random := examples.Get().(*example), augment.NewRandom(seed, uint64(1+step*shardCount+shard))
			defer examples.Put(e)
			clear(gradients[shard])
			for range batchSize / shardCount {
				sampler.draw(e, random)
				output := e.Predict(network, weights, e.snr[:])
				e.differentiateLoss(output, data.classCount)
				e.Backward(gradients[shard], network, weights, output.Data)
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
		for _, gradient := range gradients[1:] {
			f32.Add(gradients[0], gradients[0], gradient)
		}
		// The learning rate rises and then falls, both linearly.
		x := (float64(step) + 0.5) / float64(stepCount)
		optimizer.Step(weights, gradients[0], float32(peakRate*math.Min(x/warmupFraction, (1-x)/(1-warmupFraction))))
		progress(step + 1)
	}
	return weights, nil
}
