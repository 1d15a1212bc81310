// Package noisefloor estimates stationary noise as a running quantile of each
// frequency bin's power (Stahl, Fischer and Bippus, ICASSP 2000).
package noisefloor

import (
	"github.com/earshot-audio/earshot/internal/num/quantile"
)

// An Estimator holds the most recent power spectra. It is not safe for concurrent use.
type Estimator struct {
	binCount, capacity int
	count              int       // of the spectra added so far
	history            []float32 // a ring of capacity spectra
	sorted             []float32 // a row of capacity for each bin: its history, ascending
}

// New returns an estimator over the last capacity spectra of binCount bins.
func New(binCount, capacity int) *Estimator {
	size := binCount * capacity
	return &Estimator{binCount, capacity, 0, make([]float32, size), make([]float32, size)}
}

// Count returns the number of spectra added so far.
func (e *Estimator) Count() int { return e.count }

// Add appends a spectrum, which replaces the oldest once the estimator is full.
func (e *Estimator) Add(power []float32) {
	oldest := e.history[e.count%e.capacity*e.binCount:][:e.binCount]
	for bin := range oldest {
		sorted := e.sortedBin(bin)
		free, target := len(sorted), countBelow(sorted, power[bin])
		if free == e.capacity {
			free = countBelow(sorted, oldest[bin])
		}
		sorted = sorted[:cap(sorted)]
		if target > free {
			target--
			copy(sorted[free:target], sorted[free+1:])
		} else {
			copy(sorted[target+1:], sorted[target:free])
		}
		sorted[target] = power[bin]
	}
	copy(oldest, power)
	e.count++
}

// countBelow is a binary search without branches, which noise would mispredict half of the time.
func countBelow(sorted []float32, value float32) (count int) {
	for length := len(sorted); length > 0; length /= 2 {
		isBelow := 0
		if sorted[count+length/2] < value {
			isBelow = 1
		}
		count += isBelow * (length - length/2)
	}
	return count
}

// Quantile writes each bin's quantile q to dst, or zeros if no spectrum was added.
func (e *Estimator) Quantile(dst []float32, q float64) {
	clear(dst)
	for bin := 0; bin < e.binCount && e.count > 0; bin++ {
		dst[bin] = quantile.OfSorted(e.sortedBin(bin), q)
	}
}

func (e *Estimator) sortedBin(bin int) []float32 {
	return e.sorted[bin*e.capacity:][:min(e.count, e.capacity)]
}
