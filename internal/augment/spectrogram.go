package augment

import (
	"math"
	"slices"

	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot/auditory"
)

// PerturbSpectrogram returns a random variant of a mel power spectrogram: shifted in
// pitch, stretched in time, equalised and perhaps reverberant. A strength of 1 is a
// plausible recording of the same source, and 0 is a copy. pitchStrength is that of the shift alone.
func PerturbSpectrogram(
	random Random, power []float32, mel auditory.MelSettings, strength, pitchStrength float64,
) (variant []float32, stretch float64) {
	const (
		maxLogFactor         = 0.36 // of pitch and of duration: six semitones
		equalizerDeviationDB = 2
		reverbProbability    = 0.12
	)
	stretch = math.Exp(strength * random.Triangular(maxLogFactor))
	variant = WarpSpectrogram(power, mel, math.Exp(pitchStrength*random.Triangular(maxLogFactor)), stretch)
	EqualizeSpectrogram(random, variant, mel.Bands, 0, strength*equalizerDeviationDB)
	if random.Bernoulli(strength * reverbProbability) {
		reverberateSpectrogram(random, variant, mel.Bands)
	}
	return variant, stretch
}

// WarpSpectrogram returns a spectrogram whose frequencies and times are multiplied by factors. It
// resamples by nearest neighbour. Interpolation would smooth away the variance that real spectrograms have.
func WarpSpectrogram(power []float32, mel auditory.MelSettings, pitchFactor, stretch float64) []float32 {
	sourceBands, frameCount := shiftBands(mel, pitchFactor), len(power)/mel.Bands
	warped := make([]float32, max(1, int(float64(frameCount)*stretch))*mel.Bands)
	for frame := range len(warped) / mel.Bands {
		src := power[min(int(float64(frame)/stretch), frameCount-1)*mel.Bands:][:mel.Bands]
		dst := warped[frame*mel.Bands:][:len(sourceBands)]
		for band, source := range sourceBands {
			dst[band] = src[source]
		}
	}
	return warped
}

// shiftBands returns the band that each band's power comes from when frequencies are multiplied by factor.
func shiftBands(mel auditory.MelSettings, factor float64) []int {
	sources, source := make([]int, mel.Bands), 0
	for band := range sources {
		hz := mel.Centre(float64(band)) / factor
		for source < mel.Bands-1 && mel.Centre(float64(source)+0.5) < hz {
			source++
		}
		sources[band] = source
	}
	return sources
}

// EqualizeSpectrogram applies a random response, in place, that also falls by tiltDB across the bands.
func EqualizeSpectrogram(random Random, power []float32, bandCount int, tiltDB, deviationDB float64) {
	e, gains := newEqualizer(random, deviationDB), make([]float32, bandCount)
	for band := range gains {
		x := float64(band) / float64(bandCount)
		gains[band] = PowerRatio(e.gainDB(x, -tiltDB*math.Sqrt(x)))
	}
	for frame := range slices.Chunk(power, bandCount) {
		f32.Mul(frame, frame, gains)
	}
}

// reverberateSpectrogram adds tail[t] = decay·tail[t−1] + (1−decay)·gain·power[t].
func reverberateSpectrogram(random Random, power []float32, bandCount int) {
	const (
		minDecay, maxDecay = 0.7, 0.92 // an RT60 of 0.4 to 1.7 s, at 100 frames a second
		minGain, maxGain   = 0.1, 0.8
	)
	decay := float32(random.Uniform(minDecay, maxDecay))
	gain := float32(random.Uniform(minGain, maxGain))
	tail := make([]float32, bandCount)
	for frame := range slices.Chunk(power, bandCount) {
		f32.Scale(tail, tail, decay)
		f32.AddScaled(tail, (1-decay)*gain, frame)
		f32.Add(frame, frame, tail)
	}
}
