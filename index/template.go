package index

import (
	"math"
	"slices"

	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/auditory"
	"github.com/earshot-audio/earshot/features"
	"github.com/earshot-audio/earshot/index/internal/transform"
	"github.com/earshot-audio/earshot/internal/calls"
	"github.com/earshot-audio/earshot/internal/num/kernel"
	"github.com/earshot-audio/earshot/internal/num/quantile"
	"github.com/earshot-audio/earshot/internal/parallel"
	"github.com/earshot-audio/earshot/internal/sampling"
	"github.com/earshot-audio/earshot/internal/sliding"
)

const (
	maxCallSamples = transform.Rate / 2
	floorSamples   = transform.WindowSamples / 2 // on either side of a call or a window, for its noise floor
)

// A call is a short example, with the audio around it.
type call struct {
	samples    []float32
	start, end int    // in samples
	context    vector // of all the samples
}

// newCall returns nil unless the segment is short.
func (s segment) newCall(t *transform.Transform) *call {
	if s.end-s.start > maxCallSamples {
		return nil
	}
	first := max(0, s.start-floorSamples)
	c := &call{samples: slices.Clone(s.samples[first:min(len(s.samples), s.end+floorSamples)])}
	c.start, c.end = s.start-first, s.end-first
	t.Apply((*[transform.Size]float32)(&c.context), c.samples)
	return c
}

func listCalls(examples []Example) (list []*call) {
	for _, e := range examples {
		if e.call != nil {
			list = append(list, e.call)
		}
	}
	return list
}

// templates are the spectrograms of some calls, in their band and at a resolution that suits their length.
type templates struct {
	mel          auditory.MelSettings
	frameCount   int
	like, unlike kernel.Matrix
	lengths      []int // in samples, of the calls that are the rows of like
}

func newTemplates(like, unlike []*call) *templates {
	const (
		maxCount                     = 32
		hopsPerCall, marginFrames    = 12, 4
		minHop, maxHop, hopsPerFrame = 16, 160, 3.2 // 1 to 10 ms
	)
	t := &templates{}
	like, unlike = sampling.Evenly(like, maxCount), sampling.Evenly(unlike, maxCount)
	for _, c := range like {
		t.lengths = append(t.lengths, c.end-c.start)
	}
	length := quantile.Of(slices.Clone(t.lengths), 0.5)
	hop := min(max(minHop, length/hopsPerCall), maxHop)
	t.frameCount = length/hop + marginFrames
	t.mel = auditory.MelSettings{
		Rate: transform.Rate, Low: auditory.LowestHz, High: features.UsableBandwidth * transform.Rate / 2,
		Bands: calls.Bands, Hop: hop, Frame: int(hopsPerFrame * float64(hop)),
	}
	t.narrowBand(like)
	t.like, t.unlike = t.measureCalls(like), t.measureCalls(unlike)
	return t
}

// narrowBand keeps the calls' frequencies, with a margin, so that other sounds at the same time matter less.
func (t *templates) narrowBand(examples []*call) {
	const margin = 1.15
	low, high := math.Inf(1), 0.0
	for _, c := range examples {
		snr, floor := t.measureSNR(c.samples[:c.end])
		callLow, callHigh := calls.MeasureBand(snr[c.start/t.mel.Hop*calls.Bands:], floor, t.mel)
		if callHigh > 0 {
			low, high = min(low, callLow), max(high, callHigh)
		}
	}
	if high > 0 {
		t.mel.Low, t.mel.High = max(t.mel.Low, low/margin), min(t.mel.High, high*margin)
	}
}

func (t *templates) measureCalls(examples []*call) kernel.Matrix {
	rows := kernel.NewMatrix(len(examples), t.frameCount*calls.Bands)
	parallel.For(len(examples), func(i int) {
		c := examples[i]
		copy(rows.Row(i), t.measureLevels(c.samples)[(c.start+c.end)/2/t.mel.Hop*calls.Bands:])
		calls.NormalizeTemplate(rows.Row(i))
	})
	return rows
}

// measureSNR returns a row for each frame, and the last noise floor.
func (t *templates) measureSNR(samples []float32) (snr, floor []float32) {
	stream, _ := audio.FromSamples(samples, transform.Rate, audio.Options{}) // the options are valid
	defer stream.Close()
	for block := range calls.ReadBlocks(&sliding.Window{Source: stream}, t.mel) {
		snr, floor = append(snr, block.SNR[:block.FrameCount*calls.Bands]...), block.Floor
	}
	return snr, floor
}

// measureLevels returns ln(1 + SNR), padded so that a template that starts at frame i is centred on sample i·Hop.
func (t *templates) measureLevels(samples []float32) []float32 {
	snr, _ := t.measureSNR(samples)
	padding := make([]float32, t.frameCount/2*calls.Bands)
	levels := slices.Concat(padding, snr, padding)
	kernel.Log(levels, levels, 1)
	return levels
}

// A match is a peak of the correlation, less what a negative example exceeds it by.
type match struct {
	start, end  int // in samples
	correlation float32
}

func (t *templates) findMatches(samples []float32) (matches []match) {
	const minCorrelation = 0.3
	levels := t.measureLevels(samples)
	correlations, best := calls.Correlate(levels, t.like)
	negatives := make([]float32, len(correlations))
	if t.unlike.Rows > 0 {
		negatives, _ = calls.Correlate(levels, t.unlike)
	}
	for i, r := range correlations {
		isPeak := (i == 0 || r > correlations[i-1]) && (i+1 == len(correlations) || r >= correlations[i+1])
		r -= max(0, negatives[i]-r)
		if center, half := i*t.mel.Hop, t.lengths[best[i]]/2; isPeak && r >= minCorrelation {
			matches = append(matches, match{max(0, center-half), min(len(samples), center+half+1), r})
		}
	}
	return matches
}
