package calls

import (
	"iter"
	"math"
	"slices"

	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot/auditory"
	"github.com/earshot-audio/earshot/internal/noisefloor"
	"github.com/earshot-audio/earshot/internal/num/quantile"
	"github.com/earshot-audio/earshot/internal/silence"
	"github.com/earshot-audio/earshot/internal/sliding"
)

// BlockFrames is the length of a [Block]. It is also the noise floor's look-ahead.
const BlockFrames = 64

// A Block is a part of a spectrogram. Frame i of a stream is centred on sample i·Hop.
type Block struct {
	FrameCount int       // that the stream has; any more are zeros
	SNR        []float32 // by frame, then by band: the power over twice the floor
	Floor      []float32 // by band
	Powers     []float32 // by frame: the variance of its Hop samples
}

// ReadBlocks yields the spectrogram of a stream. Afterwards window.Err reports any read error.
func ReadBlocks(window *sliding.Window, mel auditory.MelSettings) iter.Seq[*Block] {
	return func(yield func(*Block) bool) {
		const floorStride, floorCapacity = 4, 192 // the floor's history is 768 frames
		analyzer, floor := auditory.NewMel(mel), noisefloor.New(Bands, floorCapacity)
		lead, length := mel.Frame/2, (BlockFrames-1)*mel.Hop+mel.Frame
		window.Samples, window.Start = make([]float32, lead), -int64(lead)
		samples := make([]float32, length)
		var previous *Block
		for window.Fill(length); len(window.Samples) > lead; window.Fill(length) {
			b := &Block{SNR: make([]float32, BlockFrames*Bands), Powers: make([]float32, BlockFrames)}
			b.FrameCount = min(BlockFrames, (len(window.Samples)-lead+mel.Hop-1)/mel.Hop)
			centerSamples(samples, window.Samples, int(max(0, -window.Start)))
			analyzer.Power(b.SNR, samples)
			for frame := range b.FrameCount {
				b.Powers[frame] = f32.Variance(samples[frame*mel.Hop+lead-mel.Hop/2:][:mel.Hop])
				if silence.Is(samples[frame*mel.Hop:][:mel.Frame]) { // which must not become the floor
					clear(b.SNR[frame*Bands:][:Bands])
				} else if frame%floorStride == 0 {
					floor.Add(b.SNR[frame*Bands:][:Bands])
				}
			}
			clear(b.SNR[b.FrameCount*Bands:])
			if previous != nil && !yield(previous.normalize(floor)) {
				return
			}
			previous = b
			window.Advance(BlockFrames * mel.Hop)
		}
		if previous != nil {
			yield(previous.normalize(floor))
		}
	}
}

// centerSamples copies samples[start:] without their DC offset, and zeroes the rest of dst.
func centerSamples(dst, samples []float32, start int) {
	const maxAmplitude = 1e6 // keeps sums of squares within float32
	clear(dst)
	own := dst[start:len(samples)]
	f32.Clamp(own, samples[start:], -maxAmplitude, maxAmplitude)
	f32.AddScalar(own, own, -f32.Mean(own))
}

func (b *Block) normalize(floor *noisefloor.Estimator) *Block {
	const (
		floorQuantile = 0.25
		maxDepth      = 100   // below the median band, since a codec leaves some bands empty
		minPower      = 1e-11 // about the quantisation noise of 16-bit audio, at that quantile
	)
	b.Floor = make([]float32, Bands)
	floor.Quantile(b.Floor, floorQuantile)
	lowest := max(minPower, quantile.Of(slices.Clone(b.Floor), 0.5)/maxDepth)
	for band, power := range b.Floor {
		b.Floor[band] = 2 * max(power, lowest)
	}
	for frame := range slices.Chunk(b.SNR, Bands) {
		f32.Div(frame, frame, b.Floor)
	}
	return b
}

// MeasureBand returns the frequency bounds of the sound in some frames, or zeros for silence.
// They enclose the most salient band and the run of salient ones around it.
//
// A band's salience is SNR·√floor, the geometric mean of its relative and absolute power.
// By the first alone a codec's empty bands would stand out, and by the second, wind.
func MeasureBand(snr, floor []float32, mel auditory.MelSettings) (low, high float64) {
	const (
		noiseSNR            = 3    // noise has a mean of about 1.5
		minRelativeSalience = 0.02 // −17 dB
		maxGapBands         = 6    // between harmonics
	)
	salience := make([]float32, Bands)
	for frame := range slices.Chunk(snr, Bands) {
		f32.AddScaled(salience, Bands/float32(len(snr)), frame)
	}
	noise := min(noiseSNR, f32.Max(salience)*0.75)
	for band, ratio := range salience {
		salience[band] = (ratio - noise) * float32(math.Sqrt(float64(floor[band])))
	}
	peak := f32.MaxIdx(salience)
	if !(salience[peak] > 0) {
		return 0, 0
	}
	findEdge := func(step int) float64 {
		edge := peak
		for band := peak; band >= 0 && band < Bands && (band-edge)*step <= maxGapBands; band += step {
			if salience[band] >= minRelativeSalience*salience[peak] {
				edge = band
			}
		}
		return mel.Centre(float64(edge) + float64(step)/2)
	}
	return findEdge(-1), findEdge(1)
}
