package earshot

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/auditory"
	"github.com/earshot-audio/earshot/dataset"
	"github.com/earshot-audio/earshot/features"
	"github.com/earshot-audio/earshot/internal/files"
	"github.com/earshot-audio/earshot/internal/num/kernel"
	"github.com/earshot-audio/earshot/internal/num/linear"
	"github.com/earshot-audio/earshot/internal/num/quantile"
	"github.com/earshot-audio/earshot/internal/parallel"
	"github.com/earshot-audio/earshot/internal/sampling"
)

// An itemHeader is an item with the rate and the duration that its file's header gives.
type itemHeader struct {
	dataset.Item
	rate    int
	seconds float64
}

// readHeaders skips unreadable items, whose errors are reported when they are decoded.
func readHeaders(ctx context.Context, items []dataset.Item) (headers []itemHeader, err error) {
	var paths []string
	for _, item := range items {
		paths = append(paths, item.Path)
	}
	paths = slices.Compact(slices.Sorted(slices.Values(paths)))
	infos := make([]audio.Info, len(paths))
	err = parallel.Try(ctx, len(paths), func(i int) error {
		if files.IsRegular(paths[i]) {
			infos[i], _ = audio.Probe(ctx, paths[i])
		}
		return nil
	})
	for _, item := range items {
		i, _ := slices.BinarySearch(paths, item.Path)
		end := infos[i].Seconds()
		if item.End > 0 && (end < 0 || item.End < end) {
			end = item.End
		}
		if infos[i].Rate > 0 {
			headers = append(headers, itemHeader{item, infos[i].Rate, max(0, end-item.Start)})
		}
	}
	return headers, err
}

// NewExtractor returns an extractor for these items. It infers the rate and the
// window from the recordings, where the settings leave them at zero.
func NewExtractor(ctx context.Context, items []dataset.Item, settings features.Settings) (*features.Extractor, error) {
	headers, err := readHeaders(ctx, items)
	if err != nil {
		return nil, err
	}
	return inferExtractor(ctx, headers, settings)
}

func inferExtractor(ctx context.Context, headers []itemHeader, s features.Settings) (*features.Extractor, error) {
	const paperRate, minWindowSeconds = 44100, 0.5
	isDefault := cmp.Or(s.Preset, features.Default) == features.Default
	switch {
	case s.Rate > 0:
	case s.High > 0:
		s.Rate = rateCovering(s.High)
		if len(headers) > 0 {
			s.Rate = min(s.Rate, commonRate(headers))
		}
		if nyquist := float64(s.Rate) / 2; nyquist < s.High {
			return nil, fmt.Errorf("the band reaches %g Hz, but recordings at %d Hz hold nothing above %g Hz: "+
				"lower it, or leave them out", s.High, s.Rate, nyquist)
		}
	case len(headers) == 0:
	case s.Preset == features.Paper:
		s.Rate = min(commonRate(headers), paperRate)
	case isDefault:
		s.Rate = inferRate(ctx, headers, s)
	}
	e, err := features.New(s)
	if err != nil || s.Window > 0 || !isDefault || len(headers) == 0 {
		return e, err
	}
	// The window holds nearly every item whole, rounded up to 0.1 s.
	seconds := math.Ceil(10*headerQuantile(headers, func(h itemHeader) float64 { return h.seconds }, 0.95)) / 10
	s = e.Settings()
	s.Window = min(s.Window, max(seconds, minWindowSeconds/s.TimeScale()))
	return features.New(s)
}

// rateCovering returns the lowest rate of two significant digits whose usable band includes hz.
func rateCovering(hz float64) int {
	rate := min(max(2*hz/features.UsableBandwidth, audio.MinRate), audio.MaxRate)
	unit := math.Pow(10, math.Floor(math.Log10(rate))-1)
	return int(math.Ceil(rate/unit) * unit)
}

func groupByLabel(headers []itemHeader) map[string][]itemHeader {
	classes := map[string][]itemHeader{}
	for _, h := range headers {
		classes[h.Label] = append(classes[h.Label], h)
	}
	return classes
}

// headerQuantile takes the rank ⌊q(n−1) + ¼⌋, so that q = 0.95 ignores one outlier among as few as seven items.
func headerQuantile(headers []itemHeader, value func(itemHeader) float64, q float64) float64 {
	values, n := make([]float64, len(headers)), float64(len(headers))
	for i, h := range headers {
		values[i] = value(h)
	}
	return quantile.Of(values, (math.Floor(q*(n-1)+0.25)+0.5)/n)
}

// commonRate returns the highest rate that nine in ten items reach, and more than half
// of each class. A few low rates then do not narrow the band for all, and bandwidth is
// no cue to any class.
func commonRate(headers []itemHeader) int {
	rate := func(h itemHeader) float64 { return float64(h.rate) }
	common := headerQuantile(headers, rate, 0.1)
	for _, class := range groupByLabel(headers) {
		common = min(common, headerQuantile(class, rate, 0.4))
	}
	return int(common)
}

// audibleRate covers the frequencies that distinguish most audible sounds.
const audibleRate = 32000

// inferRate returns the common rate, lowered to what the highest-pitched class needs.
func inferRate(ctx context.Context, headers []itemHeader, s features.Settings) int {
	const itemsPerClass, headroom = 5, 1.25
	common := commonRate(headers)
	if common <= audibleRate {
		return common
	}
	var sample []itemHeader
	for _, class := range groupByLabel(headers) {
		sample = append(sample, sampling.Evenly(class, itemsPerClass)...)
	}
	limits := make([]float64, len(sample))
	parallel.For(len(sample), func(i int) { limits[i] = measureUpperLimit(ctx, sample[i], s.Channel) })
	limitsByClass, highest := map[string][]float64{}, 2*s.Low
	for i, h := range sample {
		limitsByClass[h.Label] = append(limitsByClass[h.Label], limits[i])
	}
	for _, limits := range limitsByClass {
		highest = max(highest, quantile.Of(limits, quantile.LowerMedian))
	}
	return min(common, max(audibleRate, rateCovering(headroom*highest)))
}

// measureUpperLimit returns the highest significant frequency in an item's first seconds, or 0 if it is unreadable.
func measureUpperLimit(ctx context.Context, h itemHeader, channel int) float64 {
	const seconds, frameLength, lowHz, bandCount = 5, 1024, 500, 64
	options := audio.Options{Channel: channel, Start: h.Start, End: min(cmp.Or(h.End, math.Inf(1)), h.Start+seconds)}
	samples, _, _ := audio.Load(ctx, h.Path, options)
	if len(samples) < frameLength || h.rate <= audibleRate {
		return 0
	}
	mel := auditory.MelSettings{
		Rate: float64(h.rate), Low: lowHz, High: float64(h.rate) / 2,
		Bands: bandCount, Frame: frameLength, Hop: frameLength,
	}
	analyzer := auditory.NewMel(mel)
	power := kernel.NewMatrix(analyzer.FrameCount(len(samples)), mel.Bands)
	analyzer.Power(power.Data, samples)
	byBand := linear.Clone(power.T())
	return max(spectralRolloff(byBand, mel), ultrasonicLimit(byBand, mel))
}

// spectralRolloff returns the frequency below which 95% of the energy lies. Power has a row for each band.
func spectralRolloff(power kernel.Matrix, mel auditory.MelSettings) float64 {
	energy := make([]float32, mel.Bands)
	for band := range energy {
		energy[band] = f32.Sum(power.Row(band)) * float32(mel.Centre(float64(band+1))-mel.Centre(float64(band)))
	}
	f32.CumulativeSum(energy, energy)
	band, _ := slices.BinarySearch(energy, 0.95*energy[mel.Bands-1])
	return mel.Centre(float64(band))
}

// ultrasonicLimit returns the upper frequency of ultrasonic calls, or 0 if the most
// prominent band is audible. A bat's calls are so brief that they often hold less
// energy than the wind does.
func ultrasonicLimit(power kernel.Matrix, mel auditory.MelSettings) float64 {
	const ultrasoundHz, minContrast = 20000, 100 // the contrast is a band's peak over its median
	floor := 1e-6*f32.Max(power.Data) + 1e-20    // so that an empty band has no contrast
	contrasts := make([]float32, mel.Bands)
	for band := range contrasts {
		contrasts[band] = f32.Max(power.Row(band)) / (quantile.Of(slices.Clone(power.Row(band)), 0.5) + floor)
	}
	band := f32.MaxIdx(contrasts)
	if contrasts[band] < minContrast || mel.Centre(float64(band)) < ultrasoundHz {
		return 0
	}
	for band+1 < mel.Bands && contrasts[band+1] >= minContrast {
		band++
	}
	return mel.Centre(float64(band))
}
