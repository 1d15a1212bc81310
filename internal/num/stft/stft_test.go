package stft

import (
	"math"
	"math/cmplx"
	"testing"

	"github.com/earshot-audio/earshot/internal/num/fft"
	"github.com/earshot-audio/earshot/internal/testkit"
)

func TestBatchPowerMatchesTheDefinition(t *testing.T) {
	const frameLength, hop = 60, 25
	signal, batch := testkit.Noise(1000, 1, 1), NewBatch(Hann, frameLength, hop)
	power := batch.Power(signal)
	for frame := range BatchFrames {
		for bin := 1; bin <= batch.FFTLength/2; bin++ {
			var sum complex128
			for k, x := range signal[frame*hop:][:frameLength] {
				hann := 0.5 - 0.5*math.Cos(2*math.Pi*(float64(k)+0.5)/frameLength)
				sum += cmplx.Rect(hann*float64(x), -2*math.Pi*float64(bin*k)/float64(batch.FFTLength))
			}
			actual, expected := float64(power.At(bin-1, frame)), 4*math.Pow(cmplx.Abs(sum), 2)
			if math.Abs(actual-expected) > 1e-4 {
				t.Fatalf("bin %d of frame %d is %g, expected %g", bin, frame, actual, expected)
			}
		}
	}
}

func TestOverlapAddReconstructsTheSignal(t *testing.T) {
	const hop = 32
	signal, spectrum := testkit.Noise(1000, 1, 1), new(fft.Complex).Resize(hop+1)
	for _, window := range []Window{Sine, Vorbis} {
		transform, output := New(window, 2*hop), make([]float32, len(signal))
		for start := -hop; start < len(signal); start += hop {
			transform.Forward(spectrum, signal, start)
			transform.OverlapAdd(output, start, spectrum)
		}
		for i, expected := range signal {
			if actual := output[i] / (2 * hop); math.Abs(float64(actual-expected)) > 1e-5 {
				t.Fatalf("sample %d is %g, expected %g", i, actual, expected)
			}
		}
	}
}
