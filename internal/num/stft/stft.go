// Package stft computes short-time Fourier transforms. Its types hold scratch
// space, so they are not safe for concurrent use.
package stft

import (
	"math"

	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot/internal/num/fft"
)

// A Window is a window function of s = sin(π·(k+½)/N), for sample k of N.
type Window func(s float64) float64

// Sine is w = s. At 50% overlap its squares sum to 1.
func Sine(s float64) float64 { return s }

// Hann is w = s².
func Hann(s float64) float64 { return s * s }

// Vorbis is w = sin(π/2·s²). Its squares sum like [Sine]'s, and its far sidelobes are lower.
func Vorbis(s float64) float64 { return math.Sin(math.Pi / 2 * s * s) }

func (w Window) sample(length int) []float32 {
	values := make([]float32, length)
	for k := range values {
		values[k] = float32(w(math.Sin(math.Pi * (float64(k) + 0.5) / float64(length))))
	}
	return values
}

// A Transform analyses and resynthesises one frame at a time.
type Transform struct {
	window, frame []float32
	fft           fft.Transformer
}

// New returns a transform of frames of frameLength samples.
func New(window Window, frameLength int) *Transform {
	return &Transform{window: window.sample(frameLength), frame: make([]float32, frameLength)}
}

// Forward writes to dst the frameLength/2+1 bins of the frame that begins at
// signal[start]. The frame must overlap the signal, and is zero beyond its ends.
func (t *Transform) Forward(dst fft.Complex, signal []float32, start int) {
	samples, frame, window := t.intersect(signal, start)
	if len(frame) < len(t.frame) {
		clear(t.frame)
	}
	f32.Mul(frame, samples, window)
	t.fft.ForwardReal(dst, t.frame)
}

// OverlapAdd inverts a spectrum, windows it again and adds it to signal from start
// on. It is not normalised: the output is frameLength times the input of Forward.
func (t *Transform) OverlapAdd(signal []float32, start int, spectrum fft.Complex) {
	t.fft.InverseReal(t.frame, spectrum)
	f32.MulAdd(t.intersect(signal, start))
}

// intersect returns the parts of the signal, the frame and the window that coincide.
func (t *Transform) intersect(signal []float32, start int) (samples, frame, window []float32) {
	from, to := max(start, 0), min(start+len(t.frame), len(signal))
	return signal[from:to], t.frame[from-start : to-start], t.window[from-start : to-start]
}
