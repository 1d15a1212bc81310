// Package novelty learns a steady sound, scores how much another differs from it, and says how.
//
// A window's statistics are compared with the mean of the normal windows whose spectrum is
// nearest, so each operating state is its own reference. Each family of statistics is tested
// apart, against the covariance of that difference in normal sound. The tests are calibrated
// on held-out normal sound, and combined.
package novelty

import (
	"context"
	"math"
	"slices"
	"sync"

	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot/auditory"
	"github.com/earshot-audio/earshot/features"
	"github.com/earshot-audio/earshot/internal/num/fft"
	"github.com/earshot-audio/earshot/internal/num/kernel"
	"github.com/earshot-audio/earshot/internal/num/stft"
	"github.com/earshot-audio/earshot/internal/parallel"
	"github.com/earshot-audio/earshot/internal/silence"
	"github.com/earshot-audio/earshot/internal/sliding"
)

// Durations are in seconds, at a time scale of 1.
const (
	MaxWindowSeconds = 4 // by default
	MinWindowSeconds = 0.5
	frameSeconds     = 0.256 // which resolves tones 8 Hz apart
)

const (
	fineBands      = 256
	lineBands      = fineBands / 4
	regionCount    = 16 // of cochlear bands whose envelopes are summed
	bandsPerRegion = auditory.Bands / regionCount
	channelCount   = 16   // of modulation, each half an octave wide
	lowestRate     = 0.75 // Hz, where the first begins
	// Rhythm has the channels from 1.5 to 48 Hz. A slower one repeats too seldom in a window.
	firstRhythmChannel, rhythmChannelCount = 2, 10
)

// floorFraction of the power, 70 dB down, hides what lossy coding does to empty bands.
const floorFraction = 1e-7

// A family is a range of a vector.
type family struct {
	start, size int
	// minDeviation keeps a very steady recording from making a trivial change abnormal.
	minDeviation float32
}

func (f family) of(vector []float32) []float32 { return vector[f.start:][:f.size] }

func (f family) next(size int, minDeviation float32) family {
	return family{f.start + f.size, size, minDeviation}
}

// The families are in dB, but for the last two. Only the level depends on the gain.
var (
	fineSpectrum  = family{size: fineBands} // selects the reference, and is not tested
	level         = fineSpectrum.next(1, 0.7)
	spectrum      = level.next(auditory.Bands, 0.3)
	tones         = spectrum.next(fineBands, 0.3) // the fine spectrum above its local median
	lines         = tones.next(lineBands, 0.7)    // the most prominent bin of about 1 Hz in each band
	modulation    = lines.next(regionCount*channelCount, 0.5)
	impulsiveness = modulation.next(regionCount, 0.05)                      // the skew of each region's envelope
	rhythm        = impulsiveness.next(regionCount*rhythmChannelCount, 0.3) // the peak of its cepstrum in each channel

	testedFamilies = [...]family{level, spectrum, tones, modulation, impulsiveness, rhythm, lines}
	vectorSize     = rhythm.start + rhythm.size
)

// A Window is the statistics of an interval of a stream.
type Window struct {
	Start, End float64 // seconds
	IsSilent   bool
	vector     []float32
	// cepstra has a row for each region, by lag in envelope samples. A repeating knock gives a peak at its period.
	cepstra kernel.Matrix
}

// Level returns the RMS level, in dBFS.
func (w Window) Level() float64 { return float64(level.of(w.vector)[0]) }

// An Analyzer measures windows. It is safe for concurrent use.
type Analyzer struct {
	settings   features.Settings
	mel        auditory.MelSettings // in scaled time, as all but the results are
	lineFrame  int                  // samples
	workspaces sync.Pool
}

// NewAnalyzer returns an analyzer with the rate, band and window of some settings.
func NewAnalyzer(s features.Settings) *Analyzer {
	a := &Analyzer{settings: s, mel: s.Spectrogram()}
	a.mel.Bands, a.mel.Frame = fineBands, int(frameSeconds*a.mel.Rate)
	a.mel.Hop = a.mel.Frame / 2
	a.lineFrame = fft.NextFast(int(s.Window*float64(s.Rate)/8)) * 2
	a.workspaces.New = func() any {
		texture := auditory.NewTexture(auditory.TextureSettings{
			Rate: a.mel.Rate, Low: a.mel.Low, High: a.mel.High, ModulationBands: channelCount, Approximate: true,
			Floor: floorFraction,
		})
		return &workspace{
			mel: auditory.NewMel(a.mel), texture: texture,
			lineTransform: stft.New(stft.Hann, a.lineFrame),
		}
	}
	return a
}

// SpanSeconds returns the duration that the threshold applies to.
func (a *Analyzer) SpanSeconds() float64 { return a.settings.Window * (spanWindows + 1) / 2 }

// isPartial reports whether a window is of a recording that is much shorter than the others.
func (a *Analyzer) isPartial(w Window) bool { return w.End-w.Start < 0.8*a.settings.Window }

// EachWindow measures half-overlapping windows on all cores, and passes them to use in order.
// The last ends with the stream. Silence is measured too, since it is what a stopped machine gives.
func (a *Analyzer) EachWindow(ctx context.Context, source sliding.Reader, use func(Window) error) error {
	type segment struct {
		start   int64
		samples []float32
	}
	length, stream := int(a.settings.Window*float64(a.settings.Rate)), sliding.Window{Source: source}
	// A round hop would give mains hum the same phase in each window, which the sampled envelopes depend on.
	hop := length/2 + int(a.mel.Rate/1300)
	segments := func(yield func(segment) bool) {
		for stream.Fill(length); len(stream.Samples) >= a.mel.Frame; {
			if !yield(segment{stream.Start, slices.Clone(stream.Samples)}) {
				return
			}
			stream.Fill(length + hop)
			step := len(stream.Samples) - length
			if step < length/16 {
				return
			}
			stream.Advance(step)
		}
	}
	err := parallel.Ordered(ctx, segments, func(s segment) Window {
		w := a.measureWindow(s.samples)
		w.Start = float64(s.start) / float64(a.settings.Rate)
		w.End = w.Start + float64(len(s.samples))/float64(a.settings.Rate)
		return w
	}, use)
	if err != nil {
		return err
	}
	return stream.Err()
}

type workspace struct {
	mel              *auditory.Mel
	texture          *auditory.Texture
	transformer      fft.Transformer
	lineTransform    *stft.Transform
	powers, envelope []float32
	taper, sums      []float32
	spectrum         fft.Complex
}

// measureWindow overwrites the samples.
func (a *Analyzer) measureWindow(samples []float32) Window {
	const maxSample, minRMS = 1e6, 1e-5
	s := a.workspaces.Get().(*workspace)
	defer a.workspaces.Put(s)
	w := Window{IsSilent: silence.Is(samples), vector: make([]float32, vectorSize)}
	f32.Clamp(samples, samples, -maxSample, maxSample)
	f32.AddScalar(samples, samples, -f32.Mean(samples))
	rms := max(f32.StdDev(samples), minRMS)
	f32.Scale(samples, samples, 1/rms)
	level.of(w.vector)[0] = 20 * float32(math.Log10(float64(rms)))
	s.measureTones(w.vector, samples)
	a.measureLines(s, w.vector, samples)
	s.texture.Analyze(samples)
	s.texture.EnvelopeMean(spectrum.of(w.vector))
	convertToDecibels(spectrum.of(w.vector), 20/auditory.Compression)
	s.measureEnvelopes(&w)
	return w
}

func convertToDecibels(values []float32, perDecade float32) {
	const floor = 1e-12
	f32.AddScalar(values, values, floor)
	f32.Log10(values, values)
	f32.Scale(values, values, perDecade)
}

func (s *workspace) measureTones(vector, samples []float32) {
	const medianRadius = 8
	frameCount := s.mel.FrameCount(len(samples))
	powers := kernel.Resize(&s.powers, frameCount*fineBands)
	s.mel.Power(powers, samples)
	f32.AddScalar(powers, powers, floorFraction*f32.Mean(powers))
	convertToDecibels(powers, 10) // before the mean, which a passing noise then hardly moves
	fine := fineSpectrum.of(vector)
	for frame := range slices.Chunk(powers, fineBands) {
		f32.AddScaled(fine, 1/float32(frameCount), frame)
	}
	f32.AddScalar(fine, fine, -f32.Mean(fine))
	var neighbours []float32
	for band, value := range fine {
		radius := min(medianRadius, band, fineBands-1-band)
		neighbours = append(neighbours[:0], fine[band-radius:band+radius+1]...)
		slices.Sort(neighbours)
		tones.of(vector)[band] = value - neighbours[radius]
	}
}

// measureLines finds a steady tone among a machine's own, which wander and so are wider.
func (a *Analyzer) measureLines(s *workspace, vector, samples []float32) {
	const radius = 8 // bins
	binCount, hop := a.lineFrame/2+1, a.lineFrame/2
	z, powers, levels := s.spectrum.Resize(binCount), kernel.Resize(&s.powers, binCount),
		kernel.Resize(&s.envelope, binCount)
	clear(levels)
	frameCount := max(1, len(samples)/hop-1)
	for frame := range frameCount {
		s.lineTransform.Forward(z, samples, frame*hop)
		f32.AbsSqComplex(powers, z.Re, z.Im)
		f32.AddScalar(powers, powers, floorFraction*float32(a.lineFrame))
		convertToDecibels(powers, 10)
		f32.AddScaled(levels, 1/float32(frameCount), powers)
	}
	f32.AddScalar(levels, levels, -f32.Mean(levels))
	sums := kernel.Resize(&s.sums, binCount)
	f32.CumulativeSum(sums, levels)
	prominences := powers[:binCount-2*radius] // of the bins from radius on
	f32.Sub(prominences, sums[:len(prominences)], sums[2*radius:])
	f32.Scale(prominences, prominences, 1.0/(2*radius))
	f32.Add(prominences, prominences, levels[radius:][:len(prominences)])
	getIndex := func(band int) int {
		bin := int(a.getLineFrequency(float64(band)) / a.mel.Rate * float64(a.lineFrame))
		return min(max(bin-radius, 0), len(prominences)-1)
	}
	for band := range lineBands {
		lines.of(vector)[band] = f32.Max(prominences[getIndex(band) : getIndex(band+1)+1])
	}
}

// getLineFrequency returns the lower edge of a band of lines, in Hz.
func (a *Analyzer) getLineFrequency(band float64) float64 {
	return a.mel.Centre(band*fineBands/lineBands - 0.5)
}

// measureEnvelopes sums the envelopes of each region's bands, since a knock reaches them all at once.
func (s *workspace) measureEnvelopes(w *Window) {
	const minDeviation = 1e-4
	length := len(s.texture.Envelope(0)) &^ 1
	if len(s.taper) != length {
		for i := range kernel.Resize(&s.taper, length) {
			s.taper[i] = float32(stft.Sine(math.Sin(math.Pi * (float64(i) + 0.5) / float64(length))))
		}
	}
	w.cepstra = kernel.NewMatrix(regionCount, getLag(firstRhythmChannel))
	binWidth := auditory.EnvelopeRate / float64(length)
	for region := range regionCount {
		sum := kernel.Resize(&s.envelope, length)
		clear(sum)
		for band := region * bandsPerRegion; band < (region+1)*bandsPerRegion; band++ {
			compressed, envelope := s.texture.Envelope(band)[:length], kernel.Resize(&s.powers, length)
			f32.Mul(envelope, compressed, compressed) // nearer to the amplitude, in which a short knock stands out more
			f32.Mul(envelope, envelope, compressed)
			f32.AddScaled(sum, 1/(f32.Mean(envelope)+1e-12), envelope)
		}
		f32.AddScalar(sum, sum, -f32.Mean(sum))
		squares := kernel.Resize(&s.powers, length)
		f32.Mul(squares, sum, sum)
		deviation := f32.StdDev(sum) + minDeviation
		impulsiveness.of(w.vector)[region] = f32.DotProduct(squares,
			sum) / (float32(length) * deviation * deviation * deviation)

		f32.Mul(sum, sum, s.taper)
		z, powers := s.spectrum.Resize(length/2+1), kernel.Resize(&s.powers, length/2+1)
		s.transformer.ForwardReal(z, sum)
		f32.AbsSqComplex(powers, z.Re, z.Im)
		f32.Affine(powers, powers, 1/float32(length), minDeviation*minDeviation)
		for channel := range channelCount {
			first := max(1, int(math.Round(getChannelRate(float64(channel))/binWidth)))
			end := max(first+1, int(math.Round(getChannelRate(float64(channel+1))/binWidth)))
			modulation.of(w.vector)[region*channelCount+channel] = f32.Mean(powers[first:end])
		}
		cepstrum := w.cepstra.Row(region)
		s.computeCepstrum(cepstrum, powers)
		for i := range rhythmChannelCount {
			channel := firstRhythmChannel + i
			rhythm.of(w.vector)[region*rhythmChannelCount+i] = f32.Max(cepstrum[getLag(channel+1):getLag(channel)])
		}
	}
	convertToDecibels(modulation.of(w.vector), 10)
}

// computeCepstrum transforms the lines of an envelope's power spectrum, so that a knock's harmonics add up at
// its period. The result is in standard deviations for a random envelope, which outside noise hardly changes.
func (s *workspace) computeCepstrum(dst, powers []float32) {
	const minRadius, maxFraction = 10, 0.5 // bins; a knock's harmonics fade above half the envelope's band
	const deviation = 0.42                 // of ln(1 + x) for an exponential x
	z, sums := s.spectrum, kernel.Resize(&s.sums, len(powers))
	z.Clear()
	f32.Sqrt(powers, powers) // so that a line raises its local mean less
	f32.CumulativeSum(sums, powers)
	lines := z.Re[:int(maxFraction*float64(len(powers)))]
	for bin := range lines {
		radius := max(minRadius, bin/2)
		first, last := max(0, bin-radius), min(len(powers)-1, bin+radius)
		ratio := powers[bin] * float32(last-first) / (sums[last] - sums[first] + 1e-6)
		lines[bin] = 1 + math.Pi/4*ratio*ratio
	}
	f32.LogInPlace(lines)
	f32.AddScalar(lines, lines, -f32.Mean(lines))
	s.transformer.InverseReal(s.envelope, z)
	f32.Scale(dst, s.envelope[:min(len(dst), len(s.envelope)/2)],
		1/(deviation*float32(math.Sqrt(2*float64(len(lines))))))
}

// getLag returns the period at a modulation channel's lower edge, in envelope samples.
func getLag(channel int) int { return int(auditory.EnvelopeRate / getChannelRate(float64(channel))) }

// getChannelRate returns the lower edge of a modulation channel, in Hz.
func getChannelRate(channel float64) float64 { return lowestRate * math.Exp2(channel/2) }
