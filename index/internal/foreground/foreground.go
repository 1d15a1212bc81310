// Package foreground separates events from a recording's stationary background, by
// spectral subtraction. Otherwise the statistics of a bark in rain are mostly the rain's.
package foreground

import (
	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot/internal/noisefloor"
	"github.com/earshot-audio/earshot/internal/num/fft"
	"github.com/earshot-audio/earshot/internal/num/kernel"
	"github.com/earshot-audio/earshot/internal/num/stft"
)

const (
	hop      = 256 // samples: 16 ms at 16 kHz
	binCount = hop + 1

	// The background is a quantile of the mean power spectra of nearby blocks of frames.
	blockFrames        = 32
	updateBlocks       = 10 // between estimates
	radiusBlocks       = 15
	backgroundQuantile = 0.45

	maxGapFrames = 24 // a longer step between salient frames ends an event
)

// A Separator holds one sound's foreground. The zero value is ready to use. It is
// not safe for concurrent use.
type Separator struct {
	stft *stft.Transform

	frameCount int         // frame i is centred on sample i·hop
	spectra    fft.Complex // one row per frame; the foreground's, after Separate
	power      []float32   // one row per frame
	blockPower []float32   // one row per block
	salience   []float32   // per frame: the ratio of foreground to background power
	samples    []float32
}

// Separate computes the foreground of samples, which should be several times as
// long as any event in them.
func (s *Separator) Separate(samples []float32) {
	s.analyze(samples)
	kernel.Resize(&s.salience, s.frameCount)
	var background [binCount]float32
	floor := noisefloor.New(binCount, 2*radiusBlocks)
	for frame := range s.frameCount {
		if frame%(updateBlocks*blockFrames) == 0 {
			s.estimateBackground(background[:], floor, frame/blockFrames+updateBlocks/2)
		}
		s.subtractBackground(frame, background[:])
	}
	clear(s.salience[:min(2, s.frameCount)]) // truncation at either end resembles a click
	clear(s.salience[max(0, len(samples)/hop-1):])
}

func (s *Separator) spectrum(frame int) fft.Complex {
	return s.spectra.Slice(frame*binCount, (frame+1)*binCount)
}

func row(matrix []float32, i int) []float32 { return matrix[i*binCount:][:binCount] }

// analyze computes the STFT of samples, scaled to a peak of 1.
func (s *Separator) analyze(samples []float32) {
	if s.stft == nil {
		s.stft = stft.New(stft.Sine, 2*hop)
	}
	s.frameCount = (len(samples)+hop-1)/hop + 1
	s.spectra.Resize(s.frameCount * binCount)
	kernel.Resize(&s.power, s.frameCount*binCount)
	clear(kernel.Resize(&s.blockPower, max(1, s.frameCount/blockFrames)*binCount))
	f32.Scale(kernel.Resize(&s.samples, len(samples)), samples, 1/max(f32.MaxAbs(samples), 1e-10))
	for frame := range s.frameCount {
		z, power := s.spectrum(frame), row(s.power, frame)
		s.stft.Forward(z, s.samples, (frame-1)*hop)
		z.Re[0], z.Re[1], z.Im[1] = 0, 0, 0 // the main lobe of a DC offset
		f32.AbsSqComplex(power, z.Re, z.Im)
		if block := frame / blockFrames; block < len(s.blockPower)/binCount {
			f32.AddScaled(row(s.blockPower, block), 1.0/blockFrames, power)
		}
	}
}

// estimateBackground writes to dst the background's power spectrum around centerBlock.
func (s *Separator) estimateBackground(dst []float32, floor *noisefloor.Estimator, centerBlock int) {
	const minRelativePower, minPower = 1e-3, 1e-5 // bins that a codec or a low rate has emptied hold only artefacts
	for floor.Count() < min(len(s.blockPower)/binCount, max(centerBlock, radiusBlocks)+radiusBlocks) {
		floor.Add(row(s.blockPower, floor.Count()))
	}
	floor.Quantile(dst, backgroundQuantile)
	smoothBins(dst)
	f32.AddScalar(dst, dst, minRelativePower*f32.Mean(dst)+minPower)
}

// smoothBins convolves a power spectrum with [¼ ½ ¼].
func smoothBins(power []float32) {
	var padded [binCount + 2]float32
	f32.Scale(padded[1:binCount+1], power, 0.25)
	f32.Add(power, padded[:binCount], padded[2:])
	f32.AddScaled(power, 2, padded[1:binCount+1])
}

// subtractBackground scales a frame's bins by max(minGain, 1 − oversubtraction·background/power).
// The power is smoothed over time and frequency, since random peaks would otherwise resemble chirps.
func (s *Separator) subtractBackground(frame int, background []float32) {
	const oversubtraction, minGain = 1.5, 0.1
	const peakBinWeight = 1.0 / 12 // so that a tone in one bin is salient too
	var powerBuffer, gainBuffer [binCount]float32
	power, gain := powerBuffer[:], gainBuffer[:]
	f32.Add(power, row(s.power, max(0, frame-1)), row(s.power, min(s.frameCount-1, frame+1)))
	f32.Add(power, power, row(s.power, frame))
	f32.Affine(power, power, 1.0/3, 1e-20)
	smoothBins(power)

	f32.Div(gain, background, power)
	f32.Affine(gain, gain, -oversubtraction, 1)
	f32.ReLUInPlace(gain)
	f32.Div(power, power, background)
	f32.Mul(power, power, gain)
	f32.Mul(power, power, gain)
	s.salience[frame] = max(f32.Mean(power), peakBinWeight*f32.Max(power))

	f32.Clamp(gain, gain, minGain, 1)
	z := s.spectrum(frame)
	f32.Mul(z.Re, z.Re, gain)
	f32.Mul(z.Im, z.Im, gain)
}

// An Event is an interval of samples in which the foreground is salient.
type Event struct{ Start, End int }

// FindEvents returns the events in the samples [start, end), in order. None is longer than maxSamples.
func (s *Separator) FindEvents(start, end, maxSamples int) (events []Event) {
	const minPeakSalience = 3
	// split takes the event around the most salient frame, and then searches both sides of it.
	var split func(startFrame, endFrame int)
	split = func(startFrame, endFrame int) {
		for startFrame < endFrame {
			peak := startFrame + f32.MaxIdx(s.salience[startFrame:endFrame])
			if s.salience[peak] < minPeakSalience {
				return
			}
			first, last := s.growEvent(peak, startFrame, endFrame, maxSamples/hop-2)
			split(startFrame, first-maxGapFrames)
			events = append(events, Event{max(start, (first-1)*hop), min(end, (last+1)*hop)})
			startFrame = last + maxGapFrames
		}
	}
	split((start+hop-1)/hop, end/hop+1)
	return events
}

// growEvent returns the first and last frame of the event around a peak. The event grows
// towards its more salient side, until both sides reach a gap or it spans maxFrames.
func (s *Separator) growEvent(peak, startFrame, endFrame, maxFrames int) (first, last int) {
	const minSalience, minPeakFraction = 0.6, 0.01
	threshold := max(minSalience, minPeakFraction*s.salience[peak])
	findNext := func(frame, direction int) (int, float32) {
		for i := 1; i <= maxGapFrames && last-first+i <= maxFrames; i++ {
			if f := frame + i*direction; f >= startFrame && f < endFrame && s.salience[f] >= threshold {
				return f, s.salience[f]
			}
		}
		return frame, 0
	}
	for first, last = peak, peak; ; {
		earlier, earlierSalience := findNext(first, -1)
		later, laterSalience := findNext(last, 1)
		switch {
		case earlierSalience > laterSalience:
			first = earlier
		case laterSalience > 0:
			last = later
		default:
			return first, last
		}
	}
}

// Resynthesize returns an event's foreground, at an arbitrary level, and its fraction
// of the energy in that interval. The next call reuses the storage of samples.
func (s *Separator) Resynthesize(e Event) (samples []float32, energyFraction float64) {
	first, last := e.Start/hop, (e.End+hop-1)/hop
	clear(kernel.Resize(&s.samples, (last-first+2)*hop))
	var foregroundEnergy, totalEnergy float64
	for frame := first; frame <= last; frame++ {
		z := s.spectrum(frame)
		foregroundEnergy += float64(z.Energy())
		totalEnergy += float64(f32.Sum(row(s.power, frame)))
		s.stft.OverlapAdd(s.samples, (frame-first)*hop, z)
	}
	return s.samples[e.Start-(first-1)*hop:][:e.End-e.Start], foregroundEnergy / max(totalEnergy, 1e-30)
}
