package detector

import (
	"math"
	"slices"

	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot/internal/noisefloor"
	"github.com/earshot-audio/earshot/internal/num/quantile"
)

const (
	floorSteps      = 48 // the noise floor's history: about 15 s
	floorQuantile   = 0.3
	overSubtraction = 1.2 // the mean power of stationary noise, over that quantile
	// MinPower is −100 dBFS, about the quantisation noise of 16-bit audio.
	MinPower = 1e-10
	// regionCount is the number of equal groups of bands in which the SNR is measured.
	regionCount = 12
)

// A Spectrum holds a power for each band.
type Spectrum [Bands]float32

// meanSpectrum averages the frames of a spectrogram.
func meanSpectrum(power []float32) (mean Spectrum) {
	for frame := range slices.Chunk(power, Bands) {
		f32.Add(mean[:], mean[:], frame)
	}
	f32.Scale(mean[:], mean[:], Bands/float32(max(Bands, len(power))))
	return mean
}

// A NoiseFloor is a running quantile of the steps' mean spectra.
type NoiseFloor struct{ estimator *noisefloor.Estimator }

// NewNoiseFloor returns a floor without history.
func NewNoiseFloor() NoiseFloor { return NoiseFloor{noisefloor.New(Bands, floorSteps)} }

// Add adds a spectrogram to the history, in steps of stepFrames.
func (f NoiseFloor) Add(power []float32, stepFrames int) {
	for step := range slices.Chunk(power, stepFrames*Bands) {
		mean := meanSpectrum(step)
		f.estimator.Add(mean[:])
	}
}

// Spectrum returns the current floor, which is at least [MinPower].
func (f NoiseFloor) Spectrum() (floor Spectrum) {
	f.estimator.Quantile(floor[:], floorQuantile)
	f32.Clamp(floor[:], floor[:], MinPower, math.MaxFloat32)
	return floor
}

// SubtractFrom writes max(0, frame − overSubtraction·floor) to dst.
func (floor *Spectrum) SubtractFrom(dst, frame []float32) {
	copy(dst, frame[:Bands])
	f32.AddScaled(dst[:Bands], -overSubtraction, floor[:])
	f32.ReLUInPlace(dst[:Bands])
}

// suppressionGains attenuate the bands in which the floor far exceeds both its median and
// the signal, as rumble and hum do. The residual of subtraction there would mask the signal.
func (floor *Spectrum) suppressionGains(signal *Spectrum) (gains Spectrum) {
	const maxRatio = 10
	limit := func(ceiling float32) {
		for band, power := range floor {
			gains[band] = min(1, ceiling/power)
		}
	}
	scratch := *floor
	ceiling := maxRatio * quantile.Of(scratch[:], 0.5)
	limit(ceiling)
	floor.SubtractFrom(scratch[:], signal[:])
	limit(ceiling + maxRatio*f32.DotProduct(scratch[:], gains[:])/Bands)
	return gains
}

// regionSNR returns a spectrum's mean ratio to the floor in each region.
func (floor *Spectrum) regionSNR(s Spectrum) (ratios [regionCount]float32) {
	const width = Bands / regionCount
	f32.Div(s[:], s[:], floor[:])
	for region := range ratios {
		ratios[region] = f32.Mean(s[region*width:][:width])
	}
	return ratios
}

// Prominence returns a spectrogram's highest SNR in any block and region, in dB.
func (floor *Spectrum) Prominence(power []float32) float32 {
	highest := float32(1)
	for block := range slices.Chunk(power, blockFrames*Bands) {
		ratios := floor.regionSNR(meanSpectrum(block))
		highest = max(highest, slices.Max(ratios[:]))
	}
	return decibels(highest)
}

func decibels(ratio float32) float32 { return float32(10 * math.Log10(float64(ratio))) }
