package training

import (
	"math"
	"slices"

	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot/internal/augment"
	"github.com/earshot-audio/earshot/internal/num/quantile"
)

// Another dog barks at another pitch, but an alarm at another pitch is another device. So a
// class of steady tones at one pitch is not transposed, and its transpositions are background.

// pitchTolerance is the difference in log frequency within which two tones have one pitch.
const pitchTolerance = 0.05

// measurePitch returns the log frequency of a clip's strongest tone, if the clip consists of steady tones.
func (t *trainer) measurePitch(c *clip) (pitch float64, isSteady bool) {
	const (
		lagFrames, maxDriftBands = 4, 0.06 // about 0.2% in 40 ms; animals waver more
		minRelativePower         = 0.1     // of the clip's mean, for a frame to count
		minSteadyFraction        = 0.6     // of the frames, since a beep's ends are not steady
	)
	var steadyCount, frameCount float64
	var spectrum [bands]float32 // of the steady frames
	minPower := minRelativePower * c.activePower()
	for _, s := range c.segments {
		for frame := s.start + lagFrames; frame < min(s.end, c.frameCount()) && s.class == c.class; frame++ {
			current, earlier := c.power[frame*bands:][:bands], c.power[(frame-lagFrames)*bands:][:bands]
			if min(f32.Mean(current), f32.Mean(earlier)) < minPower {
				continue
			}
			frameCount++
			peak := f32.MaxIdx(current)
			if math.Abs(locateTone(current, peak)-locateTone(earlier, peak)) < maxDriftBands {
				steadyCount++
				f32.Add(spectrum[:], spectrum[:], current)
			}
		}
	}
	pitch = math.Log(t.Mel.Centre(locateTone(spectrum[:], f32.MaxIdx(spectrum[:]))))
	return pitch, steadyCount > minSteadyFraction*frameCount && !math.IsNaN(pitch)
}

// locateTone returns the centroid of the bands around a peak, or NaN unless they far exceed their neighbours.
func locateTone(spectrum []float32, peak int) float64 {
	const radius, neighborRadius, minFraction = 2, 5, 0.85
	var sum, moment float64
	for band := max(0, peak-radius); band < min(bands, peak+radius+1); band++ {
		sum += float64(spectrum[band])
		moment += float64(spectrum[band]) * float64(band)
	}
	if sum < minFraction*float64(f32.Sum(spectrum[max(0, peak-neighborRadius):min(bands, peak+neighborRadius+1)])) {
		return math.NaN()
	}
	return moment / sum
}

// fixPitches marks the clips of each class that has a fixed pitch, and returns their transpositions.
func (t *trainer) fixPitches(clips []*clip) (transposed []*clip) {
	const minAgreement = 0.7
	byClass, pitches := make([][]*clip, len(t.Classes)), make([][]float64, len(t.Classes))
	for _, c := range clips {
		if c.class == t.background {
			continue
		}
		byClass[c.class] = append(byClass[c.class], c)
		if pitch, isSteady := t.measurePitch(c); isSteady {
			pitches[c.class] = append(pitches[c.class], pitch)
		}
	}
	for class, members := range byClass {
		if len(pitches[class]) == 0 {
			continue
		}
		pitch := quantile.Of(pitches[class], quantile.LowerMedian)
		if countNear(pitches[class], pitch, pitchTolerance) < minAgreement*float64(len(members)) {
			continue
		}
		for _, c := range members {
			c.hasFixedPitch = true
		}
		for i, semitones := range slices.Repeat([]float64{-7, -4.5, -3, -2, 2, 3, 4.5, 7}, min(len(members), 2)) {
			shift := semitones / 12 * math.Ln2
			if countNear(slices.Concat(pitches...), pitch+shift, 1.5*pitchTolerance) == 0 { // it is no other class's
				transposed = append(transposed, t.transpose(members[i%len(members)], math.Exp(shift)))
			}
		}
	}
	return transposed
}

func countNear(values []float64, center, distance float64) (count float64) {
	for _, value := range values {
		if math.Abs(value-center) <= distance {
			count++
		}
	}
	return count
}

// transpose returns a background clip whose frequencies are those of c's class times factor.
func (t *trainer) transpose(c *clip, factor float64) *clip {
	power := c.power
	if c.isExcerpt { // which may hold other classes too
		power = power[c.segments[0].start*bands : min(c.frameCount(), c.segments[0].end)*bands]
	}
	transposed := t.newClip(augment.WarpSpectrogram(power, t.Mel, factor, 1), t.background, c.group)
	transposed.hasFixedPitch, transposed.isTransposed = true, true
	return transposed
}
