package match

import (
	"math"
	"math/cmplx"
	"slices"

	"gonum.org/v1/gonum/cmplxs"

	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot/internal/num/fft"
	"github.com/earshot-audio/earshot/internal/num/kernel"
	"github.com/earshot-audio/earshot/internal/num/quantile"
	"github.com/earshot-audio/earshot/internal/num/stft"
)

// The score assumes noise. A chime or a beep is only a few tones, and music holds such tones
// often, so a peak of a tonal reference is verified in a finer spectrogram of those tones.

const (
	toneHopSeconds, hopsPerToneFrame = 0.016, 4
	// historyHops before a peak show how well the recording matches by chance: 3 s.
	historyHops = 188
)

// A toneVerifier holds the tones of a tonal reference.
type toneVerifier struct {
	hop    int
	basis  kernel.Matrix  // a frame's samples × the cosine and the sine of each tone, then of each probe, windowed
	tracks [][]complex128 // the reference's, by tone, from one frame before it to one after
}

// newToneVerifier returns nil unless a few narrow peaks are most of a sound's spectrum.
func newToneVerifier(samples []float32, rate int) *toneVerifier {
	v := &toneVerifier{hop: fft.NextFast(int(toneHopSeconds * float64(rate)))}
	length := v.frameLength()
	padded := slices.Concat(make([]float32, length), samples, make([]float32, length))
	bins := findTones(padded, length, v.hop)
	if len(bins) == 0 {
		return nil
	}
	toneCount := len(bins)
	bins = append(bins, listProbes(bins, length/2)...)
	v.basis = kernel.NewMatrix(length, 2*len(bins))
	for i := range length {
		window := stft.Hann(math.Sin(math.Pi * float64(i) / float64(length)))
		for k, bin := range bins {
			z := cmplx.Rect(window, -2*math.Pi*float64(bin*i%length)/float64(length))
			v.basis.Row(i)[2*k], v.basis.Row(i)[2*k+1] = float32(real(z)), float32(imag(z))
		}
	}
	v.tracks = v.measureTracks(padded)[:toneCount]
	return v
}

// listProbes returns bins a few semitones from the lowest tone, at which only other sounds have tones.
func listProbes(toneBins []int, binCount int) (probes []int) {
	const maxSemitones, minDistance = 12, 3
	for semitones := -maxSemitones; semitones <= maxSemitones; semitones++ {
		bin := int(math.Round(float64(toneBins[0]) * math.Exp2(float64(semitones)/12)))
		isNear := func(tone int) bool { return max(tone-bin, bin-tone) < minDistance }
		if bin > 0 && bin < binCount && !slices.ContainsFunc(toneBins, isNear) {
			probes = append(probes, bin)
		}
	}
	return slices.Compact(probes)
}

// isNoise reports whether the phases of some tracks advance as irregularly as those of noise do.
func isNoise(tracks [][]complex128) bool {
	const maxCoherence = 4 // of |Σ z[t+frame]·z*[t]|² / n, which is under 2 for noise and tens for music
	var sum float64
	for _, track := range tracks {
		phases, n := reduceToPhases(track), len(track)-hopsPerToneFrame
		sum += math.Pow(cmplx.Abs(cmplxs.Dot(phases[:n], phases[hopsPerToneFrame:])), 2) / float64(n)
	}
	return sum <= maxCoherence*float64(len(tracks))
}

func (v *toneVerifier) frameLength() int { return hopsPerToneFrame * v.hop }

// contextLength is the number of samples that verification reads before a reference's start.
func (v *toneVerifier) contextLength() int { return v.frameLength() + historyHops*v.hop }

// findTones returns the bins of the mean magnitude spectrum's main peaks, if they are few and hold most of its power.
func findTones(samples []float32, frameLength, hop int) (bins []int) {
	const minRelativeMagnitude, maxTones, lobeRadius, minPowerFraction = 0.25, 8, 2, 0.85
	transform, z := stft.New(stft.Hann, frameLength), new(fft.Complex).Resize(frameLength/2+1)
	sums, magnitudes := make([]float32, len(z.Re)), make([]float32, len(z.Re))
	for start := 0; start+frameLength <= len(samples); start += hop {
		transform.Forward(z, samples, start)
		f32.AbsSqComplex(magnitudes, z.Re, z.Im)
		f32.Sqrt(magnitudes, magnitudes)
		f32.Add(sums, sums, magnitudes)
	}
	minSum, remainder := minRelativeMagnitude*f32.Max(sums), slices.Clone(sums)
	for bin := 1; bin < len(sums)-1; bin++ {
		if sums[bin] > max(minSum, sums[bin-1]) && sums[bin] >= sums[bin+1] {
			bins = append(bins, bin)
			clear(remainder[max(0, bin-lobeRadius):min(len(sums), bin+lobeRadius+1)])
		}
	}
	if len(bins) > maxTones || f32.SumOfSquares(remainder) > (1-minPowerFraction)*f32.SumOfSquares(sums) {
		return nil
	}
	return bins
}

// measureTracks returns each tone's complex amplitude in each frame.
func (v *toneVerifier) measureTracks(samples []float32) [][]complex128 {
	frames := kernel.Matrix{
		Data: samples, Rows: (len(samples)-v.frameLength())/v.hop + 1,
		Cols: v.frameLength(), RowStride: v.hop, ColStride: 1,
	}
	products := kernel.NewMatrix(frames.Rows, v.basis.Cols)
	kernel.Multiply(products, frames, v.basis)
	tracks := make([][]complex128, v.basis.Cols/2)
	for k := range tracks {
		for frame := range frames.Rows {
			tracks[k] = append(tracks[k], complex(float64(products.At(frame, 2*k)), float64(products.At(frame, 2*k+1))))
		}
	}
	return tracks
}

// accepts reports whether a peak is the reference, which starts at samples[start], rather than music.
// The score is scaled to the default threshold.
func (v *toneVerifier) accepts(samples []float32, start int, score float64) bool {
	// A logistic regression, fitted to 13 chimes and beeps in everyday/train's music and under ESC-50's folds 1 and 2.
	const (
		logScoreWeight, chanceWeight, balanceWeight, logLeakageWeight, intercept = 6.4, -13.9, 2.9, -1.5, -15.6
		maxChance, minLeakage                                                    = 0.5, 0.1 // an alarm repeats itself
	)
	excerpt, first := make([]float32, (historyHops+len(v.tracks[0])-1)*v.hop+v.frameLength()), start-v.contextLength()
	copy(excerpt[max(0, -first):], samples[max(0, first):])
	tracks := v.measureTracks(excerpt)
	tracks, probes := tracks[:len(v.tracks)], tracks[len(v.tracks):]
	if isNoise(probes) { // for which the score is calibrated already
		return true
	}
	gains, leakages := make([]float64, len(tracks)), make([]float64, len(tracks))
	for k, track := range tracks {
		gains[k], leakages[k] = fitTrack(track[historyHops:], v.tracks[k])
	}
	return intercept+logScoreWeight*math.Log(score)+
		chanceWeight*min(v.measureChance(tracks), maxChance)+
		balanceWeight*slices.Min(gains)/slices.Max(gains)+ // each tone is present
		logLeakageWeight*math.Log(slices.Min(leakages)+minLeakage) > 0 // and stops when the reference's does
}

// The bounds of a tone's active and silent frames, as fractions of its highest magnitude.
const minActiveMagnitude, maxSilentMagnitude = 0.1, 0.05

// weighPhases returns the phases of a reference's active frames, weighted by the root of their magnitudes.
func weighPhases(reference []complex128) []complex128 {
	weights, peak := make([]complex128, len(reference)), peakMagnitude(reference)
	for i, z := range reference {
		if magnitude := cmplx.Abs(z); magnitude > minActiveMagnitude*peak {
			weights[i] = z / complex(math.Sqrt(magnitude), 0)
		}
	}
	return weights
}

func peakMagnitude(track []complex128) float64 { return cmplxs.Norm(track, math.Inf(1)) }

// reduceToPhases returns a track whose magnitudes are 1, or 0 in silence.
func reduceToPhases(track []complex128) []complex128 {
	phases := make([]complex128, len(track))
	for i, z := range track {
		phases[i] = z / complex(cmplx.Abs(z)+epsilon, 0)
	}
	return phases
}

const epsilon = 1e-30 // prevents division by zero in silence

// fitTrack returns the gain of a reference's tone in a recording, by a median that interference hardly
// moves. Its leakage is the recording's level where the tone is silent, relative to that where it is active.
func fitTrack(recording, reference []complex128) (gain, leakage float64) {
	phase := cmplx.Phase(cmplxs.Dot(weighPhases(reference), reduceToPhases(recording)))
	var ratios, active, silent []float64
	peak := peakMagnitude(reference)
	for i, z := range reference {
		if magnitude := cmplx.Abs(z); magnitude > minActiveMagnitude*peak {
			ratios = append(ratios, real(recording[i]/z*cmplx.Rect(1, -phase)))
			active = append(active, magnitude)
		} else if magnitude < maxSilentMagnitude*peak { // as the first frame always is
			silent = append(silent, cmplx.Abs(recording[i]))
		}
	}
	gain = math.Abs(quantile.Of(ratios, 0.5)) + epsilon
	return gain, quantile.Of(silent, 0.5) / (gain * quantile.Of(active, 0.5))
}

// measureChance returns the RMS of the phase correlation at earlier lags, relative to that at the peak.
func (v *toneVerifier) measureChance(tracks [][]complex128) float64 {
	const lobeHops = 20 // before the peak, which belong to it
	correlations := make([]complex128, historyHops+1)
	for k, track := range tracks {
		phases, weights := reduceToPhases(track), weighPhases(v.tracks[k])
		for lag := range correlations {
			correlations[lag] += cmplxs.Dot(weights, phases[lag:][:len(weights)])
		}
	}
	earlier := correlations[:historyHops-lobeHops]
	return cmplxs.Norm(earlier, 2) / math.Sqrt(float64(len(earlier))) / (cmplx.Abs(correlations[historyHops]) + epsilon)
}
