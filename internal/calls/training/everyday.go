package training

import (
	"errors"
	"math"
	"slices"

	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/auditory"
	"github.com/earshot-audio/earshot/internal/augment"
	"github.com/earshot-audio/earshot/internal/calls"
	"github.com/earshot-audio/earshot/internal/parallel"
	"github.com/earshot-audio/earshot/internal/sliding"
)

// addEveryday appends synthetic speech and music as background, if the band holds them.
func (s *spectrogram) addEveryday(config Config, mel auditory.MelSettings) error {
	const (
		maxLowHz, maxHighHz    = 4000, 24000
		clipFrames, maxSeconds = 2 * windowFrames, 4
		frameFraction          = 0.2 // of the recordings' own
		minClips, maxClips     = 48, 96
	)
	synthesizers := config.Everyday.Synthesizers()
	if len(synthesizers) == 0 || mel.Low > maxLowHz || mel.High > maxHighHz {
		return nil
	}
	clips := make([]spectrogram, min(max(int(frameFraction*float64(s.frameCount())/clipFrames), minClips), maxClips))
	errs := make([]error, len(clips))
	parallel.For(len(clips), func(i int) {
		random := augment.NewRandom(config.Seed, math.MaxUint32+uint64(i))
		sound := synthesizers[i%len(synthesizers)](random, min(clipFrames*mel.Hop, int(maxSeconds*mel.Rate)), mel.Rate)
		augment.PerturbWaveform(sound, mel, random.Uint64(), func(variant []float32) { sound = slices.Clone(variant) })
		f32.Scale(sound, sound, 1/f32.MaxAbs(sound))
		f32.AddScaled(sound, float32(random.LogUniform(0.0003, 0.1)), augment.WhiteNoise(random, len(sound)))
		errs[i] = clips[i].appendBackground(sound, mel)
	})
	for i := range clips {
		s.append(&clips[i])
	}
	return errors.Join(errs...)
}

func (s *spectrogram) appendBackground(sound []float32, mel auditory.MelSettings) error {
	stream, err := audio.FromSamples(sound, int(mel.Rate), audio.Options{})
	if err != nil {
		return err
	}
	defer stream.Close()
	for b := range calls.ReadBlocks(&sliding.Window{Source: stream}, mel) {
		s.isContinuation = append(s.isContinuation, len(s.blocks) > 0)
		s.blocks = append(s.blocks, b)
		s.weights = append(s.weights, slices.Repeat([]float32{1}, blockFrames)...)
	}
	return nil
}
