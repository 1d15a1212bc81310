// Package silence defines silence, for every command alike.
package silence

import "github.com/tphakala/simd/f32"

const (
	// Peak is the largest amplitude of silence, −82 dBFS. It lies just above the
	// dither of 16-bit audio, whose peaks double when it is resampled.
	Peak = 2.5 / 32768
	// LevelDBFS is the RMS level of Gaussian noise whose peaks reach Peak.
	LevelDBFS = -94
	// PaddingPeak is the largest amplitude of zero padding after a codec or a resampler.
	PaddingPeak = 1e-6
)

// Is reports whether samples stay within [Peak] of a constant offset. The ends may
// deviate further, because a resampler rings where an offset starts and stops.
func Is(samples []float32) bool {
	const (
		ringingLength = 128  // samples
		maxOvershoot  = 1.25 // relative to the offset
	)
	if len(samples) < 4*ringingLength {
		return len(samples) == 0 || IsRange(f32.Min(samples), f32.Max(samples))
	}
	middle := samples[ringingLength : len(samples)-ringingLength]
	return IsRange(f32.Min(middle), f32.Max(middle)) && f32.MaxAbs(samples) <= maxOvershoot*f32.MaxAbs(middle)+Peak
}

// IsRange is [Is] for a signal that was not resampled, given its extremes.
func IsRange(minimum, maximum float32) bool { return maximum-minimum <= 2*Peak }

// Bounds returns the range of samples that remains once those of magnitude threshold
// or less are trimmed from both ends. If none remains, both indices are len(samples).
func Bounds(samples []float32, threshold float32) (start, end int) {
	end = len(samples)
	for _, stride := range [...]int{256, 1} { // whole vectors first
		for start+stride <= end && f32.MaxAbs(samples[start:start+stride]) <= threshold {
			start += stride
		}
	}
	for _, stride := range [...]int{256, 1} {
		for end-stride >= start && f32.MaxAbs(samples[end-stride:end]) <= threshold {
			end -= stride
		}
	}
	return start, end
}

// Trim removes the ends that are 60 dB below the peak, which includes dithered
// padding. It also returns that peak, which is at least [PaddingPeak].
func Trim(samples []float32) (trimmed []float32, peak float32) {
	const relativeThreshold = 1e-3
	peak = max(f32.MaxAbs(samples), PaddingPeak)
	start, end := Bounds(samples, relativeThreshold*peak)
	return samples[start:end], peak
}
