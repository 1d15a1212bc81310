package match

import (
	"cmp"
	"iter"
	"math/bits"
	"slices"
	"sync"

	"github.com/earshot-audio/earshot/internal/num/fft"
	"github.com/earshot-audio/earshot/internal/num/kernel"
	"github.com/earshot-audio/earshot/internal/num/whiten"
	"github.com/earshot-audio/earshot/internal/parallel"
	"github.com/earshot-audio/earshot/internal/sliding"
)

// A bank holds the templates for one rate. Lengths are in samples.
type bank struct {
	rate      int
	templates []*template // one per reference; nil if it lies above the band
	groups    []group     // in order of hop

	maxTemplateLength  int
	maxReferenceLength int // with silent ends
	spanLags, margin   int // of a [span]
	history            int // that a span has before its first margin
	cellLags           int // an even number of lags, in which a template has at most one peak

	workspaces   sync.Pool // of *workspace
	similarities sync.Map  // from [2]*template to []float32
}

// A group is the templates that have the same hop and FFT length, so that a long
// reference does not make the short ones expensive.
type group struct {
	hop, fftLength, maxTemplateLength int
	templates                         []*template
}

// blockLags is the number of lags that one FFT yields, by overlap-save.
func (g group) blockLags() int { return (g.fftLength - g.maxTemplateLength - 4*sincRadius) &^ 1 }

// fftLength keeps the overlap at two fifths or less.
func (t *template) fftLength() int {
	const minLength = 1 << 14
	return max(minLength, 1<<bits.Len(uint(5*len(t.whitened)/2)))
}

func newBank(references []Reference, rate int) *bank {
	const minSpanLags, cellsPerSecond = 1 << 16, 64
	b := &bank{rate: rate, templates: make([]*template, len(references)), spanLags: minSpanLags}
	b.cellLags = 2 * (1 + rate/(2*cellsPerSecond))
	b.workspaces.New = func() any { return new(workspace) }
	parallel.For(len(references), func(i int) {
		if t := newTemplate(&references[i], rate); t != nil {
			w := b.workspaces.Get().(*workspace)
			defer b.workspaces.Put(w)
			t.spectrum = w.transform(new(fft.Complex), t.whitened, t.fftLength())
			t.spectrum.Scale(float32(t.scoreScale() / float64(len(t.spectrum.Re))))
			b.templates[i] = t
		}
	})
	for _, t := range b.templates {
		if t != nil {
			b.addToGroup(t)
		}
	}
	slices.SortStableFunc(b.groups, func(x, y group) int { return cmp.Compare(x.hop, y.hop) })
	for _, g := range b.groups {
		b.maxTemplateLength = max(b.maxTemplateLength, g.maxTemplateLength)
		b.spanLags = max(b.spanLags, g.blockLags())
		b.margin = max(b.margin, g.hop+2*sincRadius)
	}
	return b
}

func (b *bank) addToGroup(t *template) {
	i := slices.IndexFunc(b.groups, func(g group) bool { return g.hop == t.hop && g.fftLength == t.fftLength() })
	if i < 0 {
		i = len(b.groups)
		b.groups = append(b.groups, group{hop: t.hop, fftLength: t.fftLength()})
	}
	if t.tones != nil {
		b.history = t.tones.contextLength()
		b.margin = t.tones.frameLength()
	}
	g := &b.groups[i]
	g.templates = append(g.templates, t)
	g.maxTemplateLength = max(g.maxTemplateLength, len(t.whitened))
	b.maxReferenceLength = max(b.maxReferenceLength, len(t.samples))
}

// A span is a part of a recording that one core searches independently.
type span struct {
	samples  []float32 // with the history, and a margin of context at each end
	startLag int64
	lagCount int
}

// readSpans covers every lag at which a template overlaps the recording.
func (b *bank) readSpans(w *sliding.Window) iter.Seq[span] {
	return func(yield func(span) bool) {
		lead := b.history + b.margin
		w.Samples = make([]float32, lead+b.maxTemplateLength) // zeros before the recording
		w.Start = -int64(len(w.Samples))
		for !w.Ended() || len(w.Samples) > lead {
			w.Fill(lead + b.spanLags + b.maxTemplateLength + b.margin)
			s := span{startLag: w.Start + int64(lead), lagCount: min(b.spanLags, len(w.Samples)-lead)}
			s.samples = w.Detach(b.spanLags)
			if !yield(s) {
				return
			}
		}
	}
}

// A workspace is scratch space for searching one span.
type workspace struct {
	correlator
	filter                whiten.Filter
	whitened              []float32
	spectrum, rawSpectrum fft.Complex
}

// A peak is a lag at which a template reaches the threshold.
type peak struct {
	*template
	start int64 // the index in the recording of the reference's first sample
	score float64
}

// A block is the part of a span that one FFT covers.
type block struct {
	whitened, raw []float32
	start         int64 // their index in the recording
	lagCount      int
}

// searchSpan returns the highest peak of each template in each cell of a span's lags.
func (b *bank) searchSpan(s span, threshold float64) (peaks []peak) {
	w := b.workspaces.Get().(*workspace)
	defer b.workspaces.Put(w)
	samples := s.samples[b.history:]
	whitened := kernel.Resize(&w.whitened, len(samples))
	for i, g := range b.groups {
		if i == 0 || g.hop != b.groups[i-1].hop {
			w.filter.Hop, w.filter.Exponent = g.hop, 1
			w.filter.Apply(whitened, samples)
		}
		for lag := 0; lag < s.lagCount; lag += g.blockLags() {
			offset, lagCount := lag-2*sincRadius, min(g.blockLags(), s.lagCount-lag)
			k := block{whitened[b.margin+offset:], samples[b.margin+offset:], s.startLag + int64(offset), lagCount}
			peaks = append(peaks, b.searchBlock(w, g, k, threshold)...)
		}
	}
	return slices.DeleteFunc(peaks, func(p peak) bool {
		start := int(p.start-s.startLag) + p.offset + b.history + b.margin
		return p.tones != nil && !p.tones.accepts(s.samples, start, p.score*DefaultThreshold/threshold)
	})
}

func (b *bank) searchBlock(w *workspace, g group, k block, threshold float64) (peaks []peak) {
	spectrum := w.transform(&w.spectrum, k.whitened, g.fftLength)
	rawSpectrum := sync.OnceValue(func() fft.Complex { return w.transform(&w.rawSpectrum, k.raw, g.fftLength) })
	for _, t := range g.templates {
		w.correlate(spectrum, t.spectrum)
		maxima := w.findMaxima((k.lagCount+1)/2, b.cellLags/2, threshold)
		rawPowers := sync.OnceValue(func() []float32 {
			w.correlate(rawSpectrum(), t.spectrum)
			return w.powers
		})
		for i, m := range maxima {
			plateau := findPlateau(maxima, i, b.cellLags, len(t.whitened)-b.cellLags)
			if plateau == nil {
				continue
			}
			if len(plateau) > 1 { // unlike the phases, the raw signal has the sound's decay
				m.lag = findStrongestLag(rawPowers(), plateau, b.cellLags)
			}
			peaks = append(peaks, peak{t, k.start + int64(m.lag-t.offset), m.magnitude})
		}
	}
	return peaks
}
