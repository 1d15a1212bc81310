package stft

import (
	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot/internal/num/fft"
	"github.com/earshot-audio/earshot/internal/num/kernel"
)

// BatchFrames is the number of frames in a [Batch]: two for each of eight vector lanes.
const BatchFrames = 16

// A Batch computes the power spectra of consecutive frames in one vectorised FFT.
type Batch struct {
	// FFTLength is the frame length, rounded up to a fast size.
	FFTLength int
	// Gain is the expected output in every bin for white noise of unit variance.
	Gain float32

	hop     int
	window  []float32
	fft     fft.Transformer
	spectra fft.Complex
	power   kernel.Matrix
}

// NewBatch returns a batch of frames of frameLength samples that are hop samples apart.
func NewBatch(window Window, frameLength, hop int) *Batch {
	b := &Batch{FFTLength: fft.NextFast(frameLength), hop: hop, window: window.sample(frameLength)}
	b.Gain = 4 * f32.SumOfSquares(b.window)
	return b
}

// Power returns 4|X|² of the first [BatchFrames] frames of signal, with a column for
// each frame and a row for each bin from 1 to FFTLength/2. The next call reuses it.
func (b *Batch) Power(signal []float32) kernel.Matrix {
	// Half of the frames are the real parts of the input, and half the imaginary parts.
	const lanes = BatchFrames / 2
	z, length := b.spectra.Resize(b.FFTLength*lanes), len(b.window)
	frames := kernel.Matrix{Data: signal, Rows: BatchFrames, Cols: length, RowStride: b.hop, ColStride: 1}
	for i, part := range [...][]float32{z.Re, z.Im} {
		kernel.CopyScaled(kernel.Dense(part[:length*lanes], lanes), frames.RowRange(i*lanes, (i+1)*lanes).T(), b.window)
		clear(part[length*lanes:])
	}
	b.fft.Forward(z, lanes)
	power := b.power.Resize(b.FFTLength/2, BatchFrames)
	kernel.UnpackPowerSpectra(power.Data, z, lanes)
	return power
}
