package match

import (
	"cmp"
	"math"
	"slices"

	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot/internal/num/fft"
)

// A peakSuppressor discards the peaks that stronger ones explain. One occurrence causes
// many: at the sidelobes of its autocorrelation, in similar references and at each echo.
type peakSuppressor struct {
	*bank
	threshold float64
	pending   []peak // undecided
	recent    []peak // accepted, and near enough to explain a pending one
}

// addPeaks takes all the new peaks before endLag. It returns those whose acceptance
// is now final, in order of time.
func (s *peakSuppressor) addPeaks(peaks []peak, endLag int64) []peak {
	// A peak depends on those that overlap it and on those that overlap them, which
	// may start one reference length before their lags.
	length := int64(s.maxReferenceLength)
	finalEnd := endLag - 3*length
	return s.settlePeaks(peaks, func(p peak) bool { return p.start < finalEnd }, finalEnd-length)
}

// settlePeaks decides the pending peaks for which isFinal holds, and forgets the accepted ones that start
// before minStart.
func (s *peakSuppressor) settlePeaks(peaks []peak, isFinal func(peak) bool, minStart int64) (final []peak) {
	accepted := slices.Clone(s.recent)
	s.pending = append(s.pending, peaks...)
	slices.SortStableFunc(s.pending, func(a, b peak) int { return cmp.Compare(b.score, a.score) })
	for _, p := range s.pending {
		if s.isIndependent(p, accepted) {
			accepted = append(accepted, p)
			if isFinal(p) {
				final = append(final, p)
			}
		}
	}
	s.pending = slices.DeleteFunc(s.pending, isFinal)
	s.recent = slices.DeleteFunc(append(s.recent, final...), func(p peak) bool { return p.start < minStart })
	slices.SortStableFunc(final, func(a, b peak) int { return cmp.Compare(a.start, b.start) })
	return final
}

// isIndependent reports whether p reaches the threshold without the contributions of the accepted peaks.
func (s *peakSuppressor) isIndependent(p peak, accepted []peak) bool {
	const (
		crossMargin = 1.5 // interference may mask all but the similar parts of two references
		selfMargin  = 4   // also, clock drift lowers a periodic sound's main peak more than its sidelobes
	)
	residual := p.score
	for _, source := range accepted {
		lag := p.start - source.start
		if lag <= -int64(len(p.samples)) || lag >= int64(len(source.samples)) {
			continue
		}
		margin := crossMargin
		if p.template == source.template {
			if s.isEcho(p, source) {
				return false
			}
			margin = selfMargin
		}
		residual -= margin * source.score * s.similarity(source.template, p.template, int(lag))
		if residual < s.threshold {
			return false
		}
	}
	return true
}

// isEcho reports whether p overlaps source, and is either close to it or much weaker.
func (s *peakSuppressor) isEcho(p, source peak) bool {
	const maxDelaySeconds, maxScoreRatio = 0.1, 0.4
	delay := int(max(p.start-source.start, source.start-p.start))
	overlaps := delay < len(p.whitened)-s.cellLags // the lags of adjacent occurrences may be a cell off
	return overlaps && (delay < int(maxDelaySeconds*float64(s.rate)) || p.score < maxScoreRatio*source.score)
}

// similarity is the fraction of its own score that source contributes to a target
// that starts about lag samples later.
func (b *bank) similarity(source, target *template, lag int) float64 {
	pair := [2]*template{source, target}
	cells, ok := b.similarities.Load(pair)
	if !ok {
		cells = b.measureSimilarities(source, target)
		b.similarities.Store(pair, cells)
	}
	return float64(cells.([]float32)[(lag+len(target.samples))/b.cellLags])
}

// measureSimilarities returns the maximum similarity in and near each cell of lags,
// from the lag at which target ends as source starts.
func (b *bank) measureSimilarities(source, target *template) []float32 {
	w := b.workspaces.Get().(*workspace)
	defer b.workspaces.Put(w)
	cells := make([]float32, (len(target.samples)+len(source.samples))/b.cellLags+1)
	n := fft.NextFast(len(cells) * b.cellLags)
	pattern := w.transform(new(fft.Complex), append(make([]float32, target.offset), target.whitened...), n)
	recording := make([]float32, n)
	// Without noise all of source contributes; under interference, only its strong parts.
	for _, relativeNoise := range [...]float32{0, 0.1, 3} {
		scale := 2 / float64(n) / source.simulateRecording(recording[len(target.samples):], relativeNoise)
		w.correlate(w.transform(&w.spectrum, recording, n), pattern)
		for i := range cells {
			powers := w.powers[max(0, i*b.cellLags/2-sincRadius):min((i+1)*b.cellLags/2+sincRadius, n/2)]
			cells[i] = max(cells[i], float32(scale*math.Sqrt(float64(f32.Max(powers)))))
		}
	}
	return cells
}
