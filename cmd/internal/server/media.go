package server

import (
	"bytes"
	"context"
	"image"
	"image/color"
	"image/png"
	"math"
	"net/http"
	"slices"

	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/auditory"
	"github.com/earshot-audio/earshot/features"
	"github.com/earshot-audio/earshot/internal/num/quantile"
)

// A segment is an interval of a recording, decoded as the model's input.
type segment struct {
	samples  []float32
	settings features.Settings
	start    float64    // seconds
	info     audio.Info // of the whole recording
}

// maxSegmentSeconds returns the longest duration that one request renders or plays.
func (s *Server) maxSegmentSeconds() float64 {
	const maxSamples = 4_000_000
	return maxSamples / float64(s.activeModels().Detector.Extractor().Settings().Rate)
}

// readSegment decodes only the interval between the parameters start and end.
func (s *Server) readSegment(ctx context.Context, a *audioRequest) (segment, error) {
	const minSeconds = 1e-3
	extractor := s.activeModels().Detector.Extractor()
	o := extractor.AudioOptions()
	o.Start = a.parseFloat("start", 0, 0, maxTime)
	o.End = o.Start + s.maxSegmentSeconds()
	if a.parseFloat("end", 0, 0, maxTime) != 0 {
		o.End = min(o.End, a.parseFloat("end", maxTime, o.Start+minSeconds, maxTime))
	}
	stream, err := a.openStream(ctx, o)
	if err != nil {
		return segment{}, err
	}
	defer stream.Close()
	samples, err := stream.ReadAll()
	return segment{samples, extractor.Settings(), o.Start, stream.Info()}, err
}

// serveSound writes a segment as an audible WAV file: peak-normalised, and with
// the model's time scale, which slows down ultrasound.
func (s *Server) serveSound(ctx context.Context, w http.ResponseWriter, a *audioRequest) error {
	const targetPeak, maxGain = 0.7, 30
	const minRate, maxRate = 8000, 96000 // Hz, the range that every browser plays
	seg, err := s.readSegment(ctx, a)
	if err != nil {
		return err
	}
	f32.Scale(seg.samples, seg.samples, min(maxGain, targetPeak/f32.MaxAbs(seg.samples)))
	scaledRate := int(math.Round(float64(seg.settings.Rate) / seg.settings.TimeScale()))
	rate := min(max(scaledRate, minRate), maxRate)
	w.Header().Set("Content-Type", "audio/wav")
	_ = audio.WriteWAV(w, audio.Resample(seg.samples, scaledRate, rate), rate, "") // the client may have disconnected
	return nil
}

func (s *Server) serveSpectrogram(ctx context.Context, w http.ResponseWriter, a *audioRequest) error {
	const defaultWidth, maxWidth = 1000, 4096 // pixels
	width := a.parseCount("width", defaultWidth, maxWidth)
	seg, err := s.readSegment(ctx, a)
	if err != nil {
		return err
	}
	return writeResult(w)(renderSpectrogram(seg, width))
}

// A spectrogram is an image and its axes.
type spectrogram struct {
	PNG              []byte  `json:"png"`
	Start            float64 `json:"start"`
	End              float64 `json:"end"`
	RecordingSeconds float64 `json:"seconds"` // -1 if unknown
	Ticks            []tick  `json:"ticks"`
	// Frequencies are those at evenly spaced heights, from the bottom to the top, in Hz.
	Frequencies []float64 `json:"frequencies"`
}

type tick struct {
	Hz     float64 `json:"hz"`
	Height float64 `json:"height"` // from 0 at the bottom to 1
}

// renderSpectrogram renders at least width columns, if there are that many samples.
func renderSpectrogram(seg segment, width int) (spectrogram, error) {
	const bandCount, frameSeconds = 192, 0.024
	timeScale, rate := seg.settings.TimeScale(), float64(seg.settings.Rate)
	// The mel scale suits the audible band, so it is applied to the time-scaled signal.
	low, high := seg.settings.Low/timeScale, seg.settings.High/timeScale
	mel := auditory.MelSettings{Rate: rate / timeScale, Low: low, High: high, Bands: bandCount}
	// A short segment gets shorter frames, which show a call's sweep.
	const minFrameSeconds, framesPerSegment = 0.006, 40
	mel.Frame = int(min(frameSeconds*mel.Rate,
		max(minFrameSeconds*mel.Rate, float64(len(seg.samples))/framesPerSegment)))
	// Frames always overlap, and a column is the maximum of its frames, so no transient is lost.
	framesPerColumn := 1 + len(seg.samples)/width/(mel.Frame/2)
	mel.Hop = max(1, len(seg.samples)/width/framesPerColumn)
	analyzer, padding := auditory.NewMel(mel), make([]float32, (mel.Frame-mel.Hop+1)/2)
	padded := slices.Concat(padding, seg.samples, padding)
	frameCount := analyzer.FrameCount(len(padded))
	powers := make([]float32, frameCount*bandCount)
	analyzer.Power(powers, padded)

	columnCount := (frameCount + framesPerColumn - 1) / framesPerColumn
	pixelPowers := make([]float32, columnCount*bandCount)
	for i, power := range powers {
		pixel := (bandCount-1-i%bandCount)*columnCount + i/bandCount/framesPerColumn
		pixelPowers[pixel] = max(pixelPowers[pixel], power)
	}
	canvas := image.NewPaletted(image.Rect(0, 0, columnCount, bandCount), newPalette())
	quantizePowers(canvas.Pix, pixelPowers)
	var encoded bytes.Buffer
	err := (&png.Encoder{CompressionLevel: png.BestSpeed}).Encode(&encoded, canvas)
	end := seg.start + float64(len(seg.samples))/rate
	const bandsPerFrequency = 8
	var frequencies []float64
	for band := 0.0; band <= bandCount; band += bandsPerFrequency {
		frequencies = append(frequencies, mel.Centre(band-0.5)*timeScale)
	}
	ticks := computeTicks(mel, timeScale)
	return spectrogram{encoded.Bytes(), seg.start, end, seg.info.Seconds(), ticks, frequencies}, err
}

const paletteSize = 64

// quantizePowers writes palette indexes to pixels, linear in decibels from the noise floor to the peak.
func quantizePowers(pixels []byte, powers []float32) {
	const minPower, minRangeDB, maxRangeDB = 1e-14, 40, 75
	const floorQuantile, subsampleSize = 0.2, 4096 // for estimating the noise floor
	toDB := func(power float32) float64 { return 10 * math.Log10(float64(min(power, math.MaxFloat32))+minPower) }
	var subsample []float32
	for i := 0; i < len(powers); i += len(powers)/subsampleSize | 1 {
		subsample = append(subsample, powers[i])
	}
	peakDB := toDB(slices.Max(powers))
	floorDB := max(toDB(quantile.Of(subsample, floorQuantile)), peakDB-maxRangeDB)
	rangeDB := max(peakDB-floorDB, minRangeDB)
	for i, power := range powers {
		if level := (toDB(power) - floorDB) / rangeDB; level > 0 {
			pixels[i] = byte(min(level, 1) * (paletteSize - 1))
		}
	}
}

// newPalette returns a gradient of increasing lightness, from dark blue through teal to cream.
func newPalette() color.Palette {
	stops := [][3]float64{{11, 17, 32}, {24, 46, 92}, {20, 110, 138}, {52, 182, 160}, {196, 226, 120}, {255, 250, 222}}
	palette := make(color.Palette, paletteSize)
	for i := range palette {
		stop, fraction := math.Modf(float64(i) / paletteSize * float64(len(stops)-1))
		lerp := func(c int) uint8 { return uint8(stops[int(stop)][c]*(1-fraction) + stops[int(stop)+1][c]*fraction) }
		palette[i] = color.RGBA{lerp(0), lerp(1), lerp(2), 255}
	}
	return palette
}

// computeTicks returns frequencies from the 1-2-5 series or, in a band of under a decade, of one digit.
func computeTicks(mel auditory.MelSettings, timeScale float64) []tick {
	const minSpacing = 0.1 // of the image's height
	ticks := []tick{}
	band, previousHeight := 0, 0.0
	digits := []float64{1, 2, 5}
	if mel.High < 10*mel.Low {
		digits = []float64{1, 2, 3, 4, 5, 6, 7, 8, 9}
	}
	for decade := 1.0; decade < mel.High*timeScale; decade *= 10 {
		for _, digit := range digits {
			hz := digit * decade
			for band < mel.Bands && mel.Centre(float64(band)+0.5)*timeScale < hz {
				band++
			}
			height := (float64(band) + 0.5) / float64(mel.Bands)
			if height-previousHeight > minSpacing && height < 1-minSpacing/2 {
				ticks = append(ticks, tick{hz, height})
				previousHeight = height
			}
		}
	}
	return ticks
}
