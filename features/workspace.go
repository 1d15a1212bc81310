package features

import (
	"math"

	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot/auditory"
	"github.com/earshot-audio/earshot/internal/num/kernel"
	"github.com/earshot-audio/earshot/internal/silence"
)

// A workspace measures one window at a time. Each stage is computed on first use, so
// omitted families cost nothing.
type workspace struct {
	preset *preset
	rate   float64 // Hz, divided by the time scale

	padded, sound []float32 // with and without half of the longest frame of zeros at each end
	scratch       []float32

	texture                    *auditory.Texture
	mel, fineMel               lazyMel
	spectrogram                SpectrogramExtractor
	hasTexture, hasSpectrogram bool
	flutter, partials          lazyRipple
}

func newWorkspace(s Settings, p *preset) *workspace {
	mel := s.Spectrogram()
	fine := mel
	fine.Bands = partialRipples.Bands
	fine.Frame, fine.Hop = int(mel.Rate*fineFrameSeconds), int(mel.Rate/fineFrameRate)
	return &workspace{
		preset: p, rate: mel.Rate, mel: lazyMel{settings: mel}, fineMel: lazyMel{settings: fine},
		texture: auditory.NewTexture(auditory.TextureSettings{
			Rate: mel.Rate, Low: mel.Low, High: mel.High,
			ModulationBands: p.modulationBands, Approximate: p.isApproximate, Floor: p.floor,
		}),
	}
}

// setWindow normalises and pads samples, and invalidates the stages.
func (w *workspace) setWindow(samples []float32) {
	const minTrimmedSeconds, fadeSeconds = 0.5, 0.002
	w.hasTexture, w.hasSpectrogram = false, false
	trimmed, peak := silence.Trim(samples)
	minSeconds := auditory.MinSeconds
	if w.preset.isApproximate {
		samples, minSeconds = trimmed, minTrimmedSeconds
	}
	length, margin := max(len(samples), int(math.Ceil(minSeconds*w.rate))), w.fineMel.settings.Frame/2
	w.sound = kernel.Resize(&w.padded, length+2*margin)[margin : margin+length]
	x := w.sound[:len(samples)]
	clear(w.padded[:margin])
	clear(w.padded[margin+len(x):])
	f32.Scale(x, samples, 1/peak)
	if w.preset.isApproximate && len(x) > 0 {
		subtractMean(x)
		fadeEnds(x, min(int(fadeSeconds*w.rate), len(x)/8))
	}
}

// fadeEnds applies a smoothstep to length samples at each end, so that truncation adds no click.
func fadeEnds(x []float32, length int) {
	for i := range length {
		u := (float32(i) + 0.5) / float32(length)
		gain := u * u * (3 - 2*u)
		x[i] *= gain
		x[len(x)-1-i] *= gain
	}
}

func (w *workspace) getTexture() *auditory.Texture {
	if !w.hasTexture {
		w.texture.Analyze(w.sound)
		w.hasTexture = true
	}
	return w.texture
}

func (w *workspace) getSpectrogramExtractor() *SpectrogramExtractor {
	if !w.hasSpectrogram {
		w.spectrogram.setPower(w.computePower(&w.mel))
		w.hasSpectrogram = true
	}
	return &w.spectrogram
}

// A lazyMel is an [auditory.Mel] that is constructed on first use, and its output.
type lazyMel struct {
	*auditory.Mel
	settings auditory.MelSettings
	output   []float32
}

// computePower returns the sound's power spectrogram, whose first frame is centred on its start.
func (w *workspace) computePower(m *lazyMel) []float32 {
	if m.Mel == nil {
		m.Mel = auditory.NewMel(m.settings)
	}
	excess := (len(w.padded)-len(w.sound))/2 - m.settings.Frame/2
	samples := w.padded[excess : len(w.padded)-excess]
	m.Power(kernel.Resize(&m.output, m.FrameCount(len(samples))*m.settings.Bands), samples)
	return m.output
}

// A lazyRipple is an [auditory.Ripple] that is constructed on first use.
type lazyRipple struct{ *auditory.Ripple }

// analyzeLog measures a spectrogram, and replaces Mean and RMS by their logarithms.
func (r *lazyRipple) analyzeLog(settings auditory.RippleSettings, spectrogram []float32, floor float32) {
	if r.Ripple == nil {
		r.Ripple = auditory.NewRipple(settings)
	}
	r.Analyze(spectrogram)
	kernel.Log(r.Mean, r.Mean, floor)
	kernel.Log(r.RMS, r.RMS, floor)
}

const fineFrameRate, fineFrameSeconds = 25, 0.128

// These complement [melRipples] with a finer resolution in time and in frequency.
var (
	// The cochlear envelopes resolve flutter and roughness, from 12.5 to 200 Hz.
	flutterRipples = auditory.RippleSettings{
		Bands: bands, Regions: 4, Density: 0.7, OmitsMean: true,
		Scales: listOctaves(0.05, 4), Rates: listOctaves(12.5/auditory.EnvelopeRate, 5),
	}
	// The fine mel spectrogram resolves closely spaced partials.
	partialRipples = auditory.RippleSettings{
		Bands: 256, Regions: 8, Density: 0.35, OmitsMean: true, Scales: listOctaves(0.025, 5),
		Rates: listOctaves(0.75/fineFrameRate, 5),
	}

	flutter = Family{Name: "flutter", Group: "modulated", Shape: new(flutterRipples.Shape())[:], measure: writeFlutter}.
		withAxes(rippleUnit, listRippleAxes(flutterRipples, auditory.EnvelopeRate,
			cochlearRegionAxis(flutterRipples.Regions))...).
		withScaling(centredLogScaling, logFloor)
	partials = Family{Name: "partials", Group: "tonal", Shape: new(partialRipples.Shape())[:], measure: writePartials}.
			withAxes(rippleUnit, listRippleAxes(partialRipples, fineFrameRate,
			melRegionAxis(partialRipples.Bands, partialRipples.Regions))...).
		withScaling(centredLogScaling, loudnessLogFloor)
)

func listOctaves(lowest float64, count int) (frequencies []float64) {
	for i := range count {
		frequencies = append(frequencies, math.Ldexp(lowest, i))
	}
	return frequencies
}

func writeFlutter(w *workspace, dst []float32) {
	w.flutter.analyzeLog(flutterRipples, w.getTexture().Cochleagram(), logFloor)
	subtractRegionMeans(dst, w.flutter.RMS, flutterRipples.Regions)
}

func writePartials(w *workspace, dst []float32) {
	spectrogram := w.computePower(&w.fineMel)
	normalizePower(spectrogram, spectrogram)
	kernel.Pow(spectrogram, spectrogram, 0, loudnessExponent)
	w.partials.analyzeLog(partialRipples, spectrogram, loudnessLogFloor)
	subtractRegionMeans(dst, w.partials.RMS, partialRipples.Regions)
}

// subtractRegionMeans writes ripple statistics minus each region's mean over rates and scales.
func subtractRegionMeans(dst, x []float32, regions int) {
	for region := range regions {
		var sum float32
		for i := region; i < len(x); i += regions {
			sum += x[i]
		}
		for i := region; i < len(x); i += regions {
			dst[i] = x[i] - sum*float32(regions)/float32(len(x))
		}
	}
}
