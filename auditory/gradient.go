package auditory

import (
	"runtime"
	"slices"

	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot/internal/num/fft"
	"github.com/earshot-audio/earshot/internal/num/kernel"
	"github.com/earshot-audio/earshot/internal/parallel"
)

// A Statistic is one of a [Texture]'s, together with its derivative.
type Statistic struct {
	measure func(t *Texture, dst []float32)
	// backprop adds to s the gradients that follow from upstream, the gradient of values.
	backprop func(t *Texture, s *stageGradients, values, upstream []float32)
}

// The statistics that a [Gradient] can differentiate.
var (
	BandVariance            = Statistic{(*Texture).BandVariance, (*Texture).backpropBandVariance}
	BandKurtosis            = Statistic{(*Texture).BandKurtosis, (*Texture).backpropBandKurtosis}
	EnvelopeMean            = Statistic{(*Texture).EnvelopeMean, (*Texture).backpropEnvelopeMean}
	EnvelopeCV              = Statistic{(*Texture).EnvelopeCV, (*Texture).backpropEnvelopeVariation}
	EnvelopeSkew            = Statistic{(*Texture).EnvelopeSkew, (*Texture).backpropEnvelopeSkew}
	EnvelopeKurtosis        = Statistic{(*Texture).EnvelopeKurtosis, (*Texture).backpropEnvelopeKurtosis}
	EnvelopeCorrelation     = Statistic{(*Texture).EnvelopeCorrelation, (*Texture).backpropEnvelopeCorrelation}
	EnvelopeAutocorrelation = Statistic{(*Texture).EnvelopeAutocorrelation, (*Texture).backpropAutocorrelation}
	ModulationPower         = Statistic{(*Texture).ModulationPower, (*Texture).backpropModulationPower}
	ModulationC1            = Statistic{(*Texture).ModulationC1, (*Texture).backpropModulationC1}
	ModulationC2            = Statistic{(*Texture).ModulationC2, (*Texture).backpropModulationC2}
)

// A Term is a statistic that a loss function depends on.
type Term struct {
	Statistic Statistic
	// Values are laid out as by the [Texture] method of the same name. Gradients are
	// the loss's derivatives with respect to them.
	Values, Gradients []float32
}

// A Gradient differentiates a loss function of a sound's texture statistics with respect
// to the samples. Call [Gradient.Measure], fill in each term's Gradients, and call
// [Gradient.Gradients]. Both run in parallel; results do not depend on the core count.
type Gradient struct {
	shared      *Texture      // holds the analysis
	idleWorkers chan *Texture // read it, with their own scratch space
	sound       []float32

	rawEnvelopes  [Bands][]float32   // before downsampling
	bandGradients [Bands]fft.Complex // of each band's filtered bins
	termGradients []stageGradients
	rowGradients  fft.Complex // of analysis.rowSpectra
}

// stageGradients are the loss's gradients with respect to the stages of an [analysis].
type stageGradients struct {
	variance, kurtosis [Bands]float32 // of the bands
	moments            [Bands]cubic   // times its time weight, the gradient of an envelope sample
	modulation         fft.Complex    // empty if all zero

	scratchA, scratchB []float32
	complexScratch     fft.Complex
}

// NewGradient returns a Gradient for sounds at rate Hz, with bands from [LowestHz] to rate/2.
func NewGradient(rate float64, modulationBands int) *Gradient {
	const maxWorkers = 8 // each needs memory, and more would only wait for the top band
	settings := TextureSettings{Rate: rate, Low: LowestHz, High: rate / 2, ModulationBands: modulationBands}
	workers := make(chan *Texture, min(runtime.GOMAXPROCS(0), maxWorkers))
	for range cap(workers) {
		workers <- NewTexture(settings)
	}
	return &Gradient{shared: NewTexture(settings), idleWorkers: workers}
}

// Measure writes the terms' Values for a sound of even length, which must not change
// before [Gradient.Gradients]. They equal a [Texture]'s exactly unless loop is set,
// which selects uniform time weights, as for a periodic sound.
func (g *Gradient) Measure(terms []Term, sound []float32, loop bool) {
	t := g.shared
	g.sound = sound
	t.beginAnalysis(sound)
	t.precomputeWeights(loop)
	var moments [Bands]moments
	g.runParallel(Bands, func(worker *Texture, band int) {
		g.rawEnvelopes[band] = append(g.rawEnvelopes[band][:0], worker.computeEnvelope(band)...)
		worker.storeEnvelope(band, g.rawEnvelopes[band])
		moments[band] = worker.moments[band]
	})
	t.moments = moments
	t.finishAnalysis()
	g.runParallel(len(terms), func(worker *Texture, i int) { terms[i].Statistic.measure(worker, terms[i].Values) })
}

// Gradients writes the loss's derivative with respect to each sample of the last measured sound.
func (g *Gradient) Gradients(dst []float32, terms []Term) {
	t := g.shared
	kernel.Resize(&g.termGradients, len(terms))
	g.runParallel(len(terms), func(worker *Texture, i int) {
		g.termGradients[i].reset()
		terms[i].Statistic.backprop(worker, &g.termGradients[i], terms[i].Values, terms[i].Gradients)
	})
	total := &g.termGradients[0]
	for i := 1; i < len(terms); i++ {
		total.add(t, &g.termGradients[i])
	}
	binCount, modulation := t.envelopeLength/2+1, total.getModulation(t)
	rows := g.rowGradients.Resize(Bands * binCount)
	kernel.Copy(kernel.Dense(rows.Re, binCount), kernel.Dense(modulation.Re, Bands).T())
	kernel.Copy(kernel.Dense(rows.Im, binCount), kernel.Dense(modulation.Im, Bands).T())
	g.runParallel(Bands, func(worker *Texture, band int) {
		gradient := worker.backpropEnvelope(band, total.moments[band], rows.Slice(band*binCount, (band+1)*binCount))
		gradient = worker.backpropDownsampling(gradient, len(g.rawEnvelopes[band]))
		worker.backpropBand(&g.bandGradients[band], band, total, g.rawEnvelopes[band], gradient)
	})

	spectrum := t.complexB.Resize(t.soundLength/2 + 1)
	spectrum.Clear()
	for band, filter := range t.cochlear {
		f32.MulAdd(spectrum.Re[filter.FirstBin:filter.End()], g.bandGradients[band].Re, filter.Gains)
		f32.MulAdd(spectrum.Im[filter.FirstBin:filter.End()], g.bandGradients[band].Im, filter.Gains)
	}
	t.fft.InverseReal(dst, spectrum)
	// The statistics are gain-invariant, so the gradient is orthogonal to the sound.
	energy := f32.SumOfSquares(g.sound) + epsilon
	f32.Scale(dst, dst, TargetRMS/sqrt(energy*float32(t.soundLength)))
	f32.AddScaled(dst, -f32.DotProduct(dst, g.sound)/energy, g.sound)
}

// runParallel calls work for each i below n, with a worker that has the shared analysis.
// It starts at n−1, because the highest bands take longest.
func (g *Gradient) runParallel(n int, work func(worker *Texture, i int)) {
	parallel.For(n, func(i int) {
		worker := <-g.idleWorkers
		worker.analysis = g.shared.analysis
		work(worker, n-1-i)
		g.idleWorkers <- worker
	})
}

// precomputeWeights caches all the time weights that the statistics use, so that workers only read them.
func (t *Texture) precomputeWeights(isUniform bool) {
	if cached := t.tapers[t.envelopeLength]; cached != nil && isUniform == (cached[0] == cached[len(cached)/2]) {
		return
	}
	clear(t.tapers)
	precompute := func(n int) {
		weights := t.getWeights(n)
		if isUniform {
			copy(weights, t.getUniformWeights(n))
		}
	}
	precompute(t.envelopeLength)
	for _, filter := range slices.Concat(t.modulationFilters, t.octaves) {
		precompute(t.chooseLength(filter))
	}
}

func (s *stageGradients) reset() {
	s.variance, s.kurtosis, s.moments = [Bands]float32{}, [Bands]float32{}, [Bands]cubic{}
	s.modulation.Resize(0)
}

// getModulation returns the gradient of the modulation spectra, zeroed on first use.
func (s *stageGradients) getModulation(t *Texture) fft.Complex {
	if len(s.modulation.Re) == 0 {
		s.modulation.Resize(len(t.modulation.Re)).Clear()
	}
	return s.modulation
}

func (s *stageGradients) add(t *Texture, other *stageGradients) {
	for band := range Bands {
		s.variance[band] += other.variance[band]
		s.kurtosis[band] += other.kurtosis[band]
		f32.Add(s.moments[band][:], s.moments[band][:], other.moments[band][:])
	}
	if len(other.modulation.Re) > 0 {
		sum := s.getModulation(t)
		f32.Add(sum.Re, sum.Re, other.modulation.Re)
		f32.Add(sum.Im, sum.Im, other.modulation.Im)
	}
}
