package training

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/dataset"
	"github.com/earshot-audio/earshot/internal/calls"
	"github.com/earshot-audio/earshot/internal/num/quantile"
	"github.com/earshot-audio/earshot/internal/parallel"
	"github.com/earshot-audio/earshot/internal/sampling"
	"github.com/earshot-audio/earshot/internal/sliding"
)

// listDurations returns the durations of the items of some labels. A whole file's is infinite.
func listDurations(items []dataset.Item, labels []string) (durations []float64) {
	for _, item := range items {
		if slices.Contains(labels, item.Label) {
			durations = append(durations, cmp.Or(item.End, math.Inf(1))-item.Start)
		}
	}
	return durations
}

// hopSeconds returns the hop that gives a short call 8 frames, and a typical one of each class at least 3.
func hopSeconds(items []dataset.Item, labels []string) float64 {
	const framesPerCall, minFramesPerCall, minSeconds, maxSeconds = 8, 3, 0.00025, 0.02
	hop := min(quantile.Of(listDurations(items, labels), 0.25)/framesPerCall, maxSeconds)
	for _, label := range labels {
		hop = min(hop, quantile.Of(listDurations(items, []string{label}), 0.5)/minFramesPerCall)
	}
	return max(hop, minSeconds)
}

// SelectCallClasses selects the classes whose labels are calls: half last under a second, or
// a quarter under 0.25 s, as when syllables and whole songs share a label. It excludes those
// beyond the network's field of view at the hop that the shortest calls need.
func SelectCallClasses(d *dataset.Dataset) (selected, excluded []string) {
	const maxMedian, maxQuartile, maxFrames = 0.999, 0.25, 160
	quartiles := map[string]float64{}
	classes := slices.DeleteFunc(d.Classes(), func(class string) bool {
		durations := listDurations(d.Items, []string{class})
		median := quantile.Of(durations, quantile.LowerMedian)
		quartiles[class] = quantile.Of(durations, 0.25)
		return dataset.IsBackground(class) || median > maxMedian && quartiles[class] > maxQuartile
	})
	if len(classes) == 0 {
		return nil, nil
	}
	hop := hopSeconds(d.Items, classes)
	for _, class := range classes {
		if quartiles[class] <= maxFrames*hop {
			selected = append(selected, class)
		} else {
			excluded = append(excluded, class)
		}
	}
	return selected, excluded
}

// MeasureMedianSeconds returns the median duration of a class's items.
func MeasureMedianSeconds(items []dataset.Item, class string) float64 {
	return quantile.Of(listDurations(items, []string{class}), quantile.LowerMedian)
}

// estimateBoutWeight returns how much more often than by chance two calls that are near
// each other have one class, as Cohen's κ. It is high for species, and 0 for a song's syllables.
func estimateBoutWeight(items []dataset.Item, callClasses []string, boutSeconds float64) float32 {
	const (
		minWeight  = 0.3 // a lower one would not repay the latency
		maxWeight  = 0.85
		priorPairs = 20 // at chance, so that a few labels show nothing
	)
	items = slices.DeleteFunc(slices.Clone(items), func(item dataset.Item) bool {
		return !slices.Contains(callClasses, item.Label)
	})
	slices.SortFunc(items, func(a, b dataset.Item) int {
		return cmp.Or(cmp.Compare(a.Path, b.Path), cmp.Compare(a.Start, b.Start))
	})
	counts := map[string]float64{}
	var pairCount, equalCount, chance float64
	for i, a := range items {
		counts[a.Label]++
		for _, b := range items[i+1:] {
			if b.Path != a.Path || b.Start-a.Start > boutSeconds {
				break
			}
			pairCount++
			if a.Label == b.Label {
				equalCount++
			}
		}
	}
	for _, class := range callClasses {
		chance += math.Pow(counts[class]/float64(len(items)), 2)
	}
	kappa := (equalCount - chance*pairCount) / (pairCount + priorPairs) / (1 - chance)
	if len(counts) < 2 || kappa < minWeight {
		return 0
	}
	return float32(min(kappa, maxWeight))
}

// InferBand returns the band that holds the calls, in Hz. It takes the labels' frequency
// bounds if they have any, and otherwise measures a sample from every class and recording.
func InferBand(ctx context.Context, d *dataset.Dataset, callClasses []string, channel int) (low, high float64) {
	const (
		labelsPerClass        = 40
		outlierFraction       = 0.3      // of a class's bounds, which other sounds often widen
		lowMargin, highMargin = 1.5, 1.3 // harmonics and other sounds just outside help to tell calls apart
	)
	var sample []dataset.Item
	for _, class := range callClasses {
		items := slices.DeleteFunc(slices.Clone(d.Items), func(item dataset.Item) bool { return item.Label != class })
		sample = append(sample, sampling.Evenly(items, labelsPerClass)...)
	}
	hop := hopSeconds(d.Items, callClasses)
	parallel.For(len(sample), func(i int) {
		if sample[i].High <= sample[i].Low {
			sample[i].Low, sample[i].High = measureBand(ctx, sample[i], hop, channel)
		}
	})
	low = math.Inf(1)
	for _, class := range callClasses {
		var lows, highs []float64
		for _, item := range sample {
			if item.Label == class && item.High > 0 {
				lows = append(lows, item.Low)
				highs = append(highs, item.High)
			}
		}
		if len(lows) > 0 {
			low = min(low, quantile.Of(lows, outlierFraction)/lowMargin)
			high = max(high, quantile.Of(highs, 1-outlierFraction)*highMargin)
		}
	}

	return min(low, high), high
}

// measureBand returns the frequency bounds of a call at its recording's own rate, or zeros.
func measureBand(ctx context.Context, item dataset.Item, hopSeconds float64, channel int) (low, high float64) {
	const leadFrames = 2 * blockFrames // for the floor
	start := max(0, item.Start-leadFrames*hopSeconds)
	end := min(cmp.Or(item.End, math.Inf(1)), item.Start+blockFrames*hopSeconds)
	options := audio.Options{Channel: channel, Start: start, End: end + blockFrames*hopSeconds}
	stream, err := audio.Open(ctx, item.Path, options)
	if err != nil {
		return 0, 0
	}
	defer stream.Close()
	rate := float64(stream.Rate())
	p := calls.Parameters{Hop: max(calls.MinHop, int(hopSeconds*rate)), High: rate / 2}
	p.Low = min(2*rate/float64(p.Mel(stream.Rate()).Frame), p.High/4) // above the leakage of DC
	mel := p.Mel(stream.Rate())
	from, to := int((item.Start-start)*rate)/p.Hop, int((end-start)*rate)/p.Hop+1
	var snr, floor []float32
	for b := range calls.ReadBlocks(&sliding.Window{Source: stream}, mel) {
		if len(snr) <= from*bands {
			floor = b.Floor
		}
		snr = append(snr, b.SNR...)
	}
	if len(snr) < to*bands {
		return 0, 0
	}
	return calls.MeasureBand(snr[from*bands:to*bands], floor, mel)
}
