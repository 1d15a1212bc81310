// Package calls detects short sounds, such as bird syllables and bat pulses, one by one.
// Package training fits its [Parameters].
//
// A small network predicts, for each frame of a spectrogram, the probability that a call
// is centred there, and that call's duration, offset and class. The peaks are the calls, so
// two that almost touch stay separate. All lengths are in frames, whose hop follows from
// the labels.
package calls

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot/auditory"
	"github.com/earshot-audio/earshot/internal/num/kernel"
	"github.com/earshot-audio/earshot/internal/num/neural"
	"github.com/earshot-audio/earshot/learn"
)

const (
	// Bands is the number of values in a frame.
	Bands = 64
	// WindowFrames is the length of the network's input.
	WindowFrames = 256
)

// The bounds of [Parameters.Hop].
const (
	MinHop = 8
	MaxHop = 1 << 16
)

// Parameters are a trained call detector. Their keys and their order are part of the model file's format.
type Parameters struct {
	Hop int `json:"hop"` // samples between frames
	// Low and High bound the band, in Hz.
	Low  float64 `json:"low"`
	High float64 `json:"high"`
	// Classes are the model's classes that the network has outputs for, ascending.
	Classes     []int     `json:"classes"`
	Thresholds  []float64 `json:"thresholds"`   // for each of those
	LabelCounts []int     `json:"label_counts"` // that each was trained on
	// BoutWeight, from 0 to 1, is the influence of the calls within [BoutFrames] on a call's class.
	BoutWeight float32 `json:"bout_weight"`
	// Weights holds those of one or more networks, whose outputs are averaged.
	Weights []float32 `json:"weights"`
	// Texture, if set, is a [learn.Scorer] of a [Featurizer]'s vectors, for Classes and then the background.
	Texture learn.Stored `json:"texture,omitzero"`
	// PresenceWeight, from 0 to 1, is its influence on the probability that a candidate is a call.
	PresenceWeight float32 `json:"presence_weight,omitzero"`
}

// Validate reports parameters that are inconsistent, or that do not suit a model's rate and class count.
func (p *Parameters) Validate(rate, classCount int) error {
	isInvalid := func(class int) bool { return class < 0 || class >= classCount }
	switch {
	case len(p.LabelCounts) != len(p.Classes):
		return fmt.Errorf("there are %d label counts, expected %d", len(p.LabelCounts), len(p.Classes))
	case p.Hop < MinHop || p.Hop > MaxHop:
		return fmt.Errorf("calls: Hop is %d, expected %d to %d", p.Hop, MinHop, MaxHop)
	case !(p.Low >= 0 && p.Low < p.High && p.High <= float64(rate)/2):
		return fmt.Errorf("calls: the band is %g to %g Hz, expected one within 0 to %d Hz", p.Low, p.High, rate/2)
	case len(p.Classes) == 0 || slices.ContainsFunc(p.Classes, isInvalid) || len(p.Thresholds) != len(p.Classes):
		return fmt.Errorf("calls: Classes are %v with %d thresholds, expected one each, and classes below %d",
			p.Classes, len(p.Thresholds), classCount)
	case !(min(p.BoutWeight, p.PresenceWeight) >= 0 && max(p.BoutWeight, p.PresenceWeight) <= 1):
		return fmt.Errorf("calls: BoutWeight is %g and PresenceWeight is %g, expected 0 to 1",
			p.BoutWeight, p.PresenceWeight)
	case len(p.Weights) == 0 || len(p.Weights)%p.Network().Size() != 0:
		return fmt.Errorf("calls: len(Weights) is %d, expected a multiple of %d", len(p.Weights), p.Network().Size())
	case !(f32.SumOfSquares(p.Weights) <= math.MaxFloat32):
		return errors.New("calls: Weights are not finite")
	case p.Texture.Classifier != nil:
		if _, ok := p.Texture.Classifier.(learn.Scorer); !ok {
			return fmt.Errorf("calls: Texture is a %T, expected a learn.Scorer", p.Texture.Classifier)
		}
		return p.Texture.Validate(len(TextureWeights()), len(p.Classes)+1)
	}
	return nil
}

// Mel returns the settings of the spectrogram at a sample rate.
func (p *Parameters) Mel(rate int) auditory.MelSettings {
	const hopsPerFrame = 3.2 // a frame is 0.4 of a short call, which is 8 hops
	return auditory.MelSettings{
		Rate: float64(rate), Low: p.Low, High: p.High, Bands: Bands,
		Hop: p.Hop, Frame: int(hopsPerFrame * float64(p.Hop)),
	}
}

// The columns of the network's output for a frame.
const (
	CenterColumn   = iota // the logit that a call is centred here
	DurationColumn        // ln(frames) − DurationBias
	OffsetColumn          // from here to the centre, in durations
	ClassColumn           // the first of the classes' logits

	// DurationBias makes an output of 0 a call of 12 frames.
	DurationBias = 2.5
)

// Network returns the architecture. Three strided layers find spectro-temporal patterns
// at any frequency, and dilated ones relate them over ±39 frames. Two context layers add
// what the whole window holds, such as the rest of a song.
func (p *Parameters) Network() neural.Network {
	const width = 48
	taps := func(step int) []int { return []int{-step, 0, step} }
	pointwise := func(inputs, outputs int, kind neural.Kind) neural.Layer {
		return neural.Layer{Stride: inputs, Width: inputs, Taps: []int{0}, Outputs: outputs, Kind: kind}
	}
	dilated := func(frames int) neural.Layer {
		return neural.Layer{Stride: width, Width: width, Taps: taps(frames), Outputs: width, Kind: neural.Residual}
	}
	return neural.Network{
		{Stride: 8, Width: 16, Taps: []int{-32, -16, 0, 16, 32}, Outputs: 16, Kind: neural.ReLU}, // 16 rows per frame
		{Stride: 32, Width: 64, Taps: taps(2 * 8), Outputs: 16, Kind: neural.ReLU},               // 8
		{Stride: 32, Width: 64, Taps: taps(4 * 4), Outputs: 32, Kind: neural.ReLU},               // 4
		pointwise(4*32, width, neural.Linear),
		dilated(1), dilated(2), dilated(4),
		pointwise(width, width, neural.Context),
		dilated(8), dilated(16),
		pointwise(width, width, neural.Context),
		pointwise(width, (ClassColumn+len(p.Classes)+15)/16*16, neural.Linear),
	}
}

// A Workspace runs the network on one window at a time.
type Workspace struct {
	neural.Workspace
	levels, relative, gate, peaks, input, mean []float32
}

// Predict returns a row of outputs for each frame of a window of SNRs. The next call reuses it.
func (w *Workspace) Predict(network neural.Network, weights, snr []float32) kernel.Matrix {
	return kernel.Dense(w.Forward(network, weights, w.encode(snr)), network[len(network)-1].Outputs)
}

// predictMean is Predict for the concatenated weights of an ensemble. It stops at a
// network that leaves no centre of minProbability, which in most recordings is the first.
func (w *Workspace) predictMean(network neural.Network, ensemble, snr []float32, minProbability float32) kernel.Matrix {
	input, columns := w.encode(snr), network[len(network)-1].Outputs
	mean := kernel.Dense(kernel.Resize(&w.mean, len(snr)/Bands*columns), columns)
	mean.Clear()
	for i := range len(ensemble) / network.Size() {
		f32.Scale(w.mean, w.mean, float32(i)/float32(i+1))
		f32.AddScaled(w.mean, 1/float32(i+1), w.Forward(network, ensemble[i*network.Size():], input))
		peak := float32(math.Inf(-1))
		for frame := marginFrames; frame < WindowFrames-marginFrames; frame++ {
			peak = max(peak, mean.At(frame, CenterColumn))
		}
		if Sigmoid(peak) < minProbability {
			break
		}
	}
	return mean
}

// encode returns the network's input. It has two channels: the level above the floor, and
// the level relative to the loudest nearby, which does not depend on the caller's distance.
func (w *Workspace) encode(snr []float32) []float32 {
	const peakFrames, rangeNepers = 32, 3 // on each side; 13 dB
	frameCount := len(snr) / Bands
	levels, relative := kernel.Resize(&w.levels, len(snr)), kernel.Resize(&w.relative, len(snr))
	kernel.Log(levels, snr, 1)
	peaks := kernel.Resize(&w.peaks, frameCount)
	for frame := range peaks {
		peaks[frame] = f32.Max(levels[frame*Bands:][:Bands])
	}
	for frame := range peaks {
		peak := f32.Max(peaks[max(0, frame-peakFrames):min(frameCount, frame+peakFrames+1)])
		f32.Affine(relative[frame*Bands:][:Bands], levels[frame*Bands:][:Bands], 0.5, (rangeNepers-peak)/2)
	}
	f32.ReLUInPlace(relative)
	f32.ClampScale(kernel.Resize(&w.gate, len(snr)), levels, 1, 1.25, 4) // 0 for noise, and 1 above it
	f32.Mul(relative, relative, w.gate)
	f32.Scale(levels, levels, 1.0/rangeNepers)
	f32.Interleave2(kernel.Resize(&w.input, 2*len(snr)), levels, relative)
	return w.input
}

// Sigmoid returns 1/(1 + e⁻ˣ).
func Sigmoid(x float32) float32 { return float32(1 / (1 + math.Exp(-float64(x)))) }

// Softmax replaces logits by their probabilities.
func Softmax(logits []float32) {
	f32.AddScalar(logits, logits, -f32.Max(logits))
	f32.ExpInPlace(logits)
	f32.Scale(logits, logits, 1/f32.Sum(logits))
}
