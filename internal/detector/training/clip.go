package training

import (
	"slices"

	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot/internal/augment"
	"github.com/earshot-audio/earshot/internal/detector"
	"github.com/earshot-audio/earshot/internal/num/quantile"
	"github.com/earshot-audio/earshot/internal/parallel"
)

const bands = detector.Bands

// A clip is a labelled spectrogram.
type clip struct {
	power         []float32
	segments      []segment
	class, group  int  // the class is that of the first segment, or the background
	part          int  // of its recording, which may become a group of its own
	isStationary  bool // a noise floor would absorb nearly all of it
	isMasker      bool // it is synthetic speech or music
	hasFixedPitch bool // so perturbation hardly shifts it
	isTransposed  bool // it is a class's fixed tone at a wrong pitch
	isExcerpt     bool // it is part of a labelled recording, and has that recording's noise
	isMark        bool // it is an excerpt of which only the first segment is known
	isRejection   bool // it is background that was mistaken for a class
}

// A segment is a range of frames in which a class is present.
type segment struct{ class, start, end int }

func (c *clip) frameCount() int { return len(c.power) / bands }

func (c *clip) isSynthetic() bool { return c.group < 0 }

// rowWeight returns a clip's share of its class's training rows, relative to other clips.
func (t *trainer) rowWeight(c *clip) float64 {
	switch {
	case c.isRejection: // few, and the hardest background to reject
		return 8
	case c.isTransposed: // likewise
		return 6
	case c.isSynthetic() && t.Base != nil: // which has learned them
		return 0.1
	}
	return 1
}

// activePower returns the mean power within the segments, or overall if there are none.
func (c *clip) activePower() float32 {
	var sum, count float32
	for _, s := range c.segments {
		part := c.power[min(s.start, c.frameCount()-1)*bands : min(s.end, c.frameCount())*bands]
		sum += f32.Sum(part)
		count += float32(len(part))
	}
	if count == 0 {
		sum, count = f32.Sum(c.power), float32(len(c.power))
	}
	return sum/count + 1e-20
}

// newClip takes a spectrogram of one class, and finds where in it the class is present.
func (t *trainer) newClip(power []float32, class, group int) *clip {
	const paddingPower = 1e-7 // relative to the loudest frame
	start, end := detector.LoudRange(framePowers(power, new(detector.Spectrum)), paddingPower)
	if (end-start)*bands < len(power) {
		power = slices.Clone(power[start*bands : end*bands]) // which frees the padding
	}
	floor, isStationary := t.estimateFloor(power)
	if isStationary {
		floor = detector.Spectrum{}
	}
	segments := findSegments(framePowers(power, &floor), class)
	return &clip{power: power, segments: segments, class: class, group: group, isStationary: isStationary}
}

// estimateFloor returns a spectrogram's noise floor, which is zero if it is too short to have one.
func (t *trainer) estimateFloor(power []float32) (floor detector.Spectrum, isStationary bool) {
	const minSteps, stationaryQuantile, maxStationaryDB = 5, 0.9, 9
	if len(power) < minSteps*t.StepFrames*bands {
		return floor, false
	}
	noise := detector.NewNoiseFloor()
	noise.Add(power, t.StepFrames)
	floor = noise.Spectrum()
	var prominences []float32
	for step := range slices.Chunk(power, t.StepFrames*bands) {
		prominences = append(prominences, floor.Prominence(step))
	}
	return floor, quantile.Of(prominences, stationaryQuantile) < maxStationaryDB
}

// framePowers returns each frame's mean power above a floor.
func framePowers(power []float32, floor *detector.Spectrum) (powers []float32) {
	var foreground detector.Spectrum
	for frame := range slices.Chunk(power, bands) {
		floor.SubtractFrom(foreground[:], frame)
		powers = append(powers, f32.Mean(foreground[:]))
	}
	return powers
}

// findSegments covers the frames within 20 dB of the loudest 100 ms, and the gaps of up to 250 ms between them.
func findSegments(powers []float32, class int) (segments []segment) {
	const minRelativePower, smoothingFrames, maxGapFrames = 0.01, 10, 25
	var peak float32
	for i := range powers {
		peak = max(peak, f32.Sum(powers[i:min(len(powers), i+smoothingFrames)])/smoothingFrames)
	}
	for i, power := range powers {
		switch last := len(segments) - 1; {
		case power < minRelativePower*peak:
		case last >= 0 && i-segments[last].end <= maxGapFrames:
			segments[last].end = i + 1
		default:
			segments = append(segments, segment{class, i, i + 1})
		}
	}
	return segments
}

// One in stationaryInterval of the synthetic negatives is stationary noise.
const stationaryInterval = 4

// synthesizeNegatives returns background clips of noise, knocks, beeps and whistles. They
// teach that not every prominent sound is of a class, even if the dataset has no background.
func (t *trainer) synthesizeNegatives(count int) []*clip {
	const (
		minNoiseSeconds, minNoiseSteps = 3, 6 // long enough to have a floor
		maxTiltDB, maxDeviationDB      = 40, 10
	)
	clips := make([]*clip, count)
	parallel.For(count, func(i int) {
		random, tiltDB := t.newRandom(synthesisStream, i), 0.0
		var samples []float32
		if i%stationaryInterval == 0 {
			samples = augment.WhiteNoise(random, max(int(minNoiseSeconds*t.Mel.Rate), minNoiseSteps*t.StepSamples()))
			tiltDB = random.Uniform(0, maxTiltDB)
		} else {
			samples = augment.Bursts(random, t.Mel)
		}
		power := t.Spectrogram(nil, samples)
		if i > 0 { // the first is plain white noise
			augment.EqualizeSpectrogram(random, power, bands, tiltDB, random.Uniform(0, maxDeviationDB))
		}
		f32.Scale(power, power, 1/f32.Mean(power))
		clips[i] = t.newClip(power, t.background, -1-i)
	})
	return clips
}
