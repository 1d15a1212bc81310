package training

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/dataset"
	"github.com/earshot-audio/earshot/internal/silence"
	"github.com/earshot-audio/earshot/warning"
)

// A mark is an item that is a short segment of a recording, of which the rest is unknown. It is read with
// the audio around it, so that it is learned against its site's own background, as it will be heard.

// isMark reports whether an input is a segment that fits in a clip.
func (t *trainer) isMark(in input) bool {
	return in.End > 0 && (in.End-in.Start)*t.Rate <= float64(clipSteps*t.StepSamples())
}

// readMark returns an excerpt whose focus is the input's segment.
func (t *trainer) readMark(ctx context.Context, in input) ([]*clip, []warning.Warning, error) {
	const leadSteps, trailSteps = 16, 3
	stepSeconds, options := float64(t.StepSamples())/t.Rate, t.Extractor.AudioOptions()
	options.Start, options.End = max(0, in.Start-leadSteps*stepSeconds), in.End+trailSteps*stepSeconds
	stream, err := audio.Open(ctx, in.Path, options)
	if err != nil {
		return nil, nil, err
	}
	defer stream.Close()
	samples, err := stream.ReadAll()
	if err != nil {
		return nil, nil, err
	}
	end := options.Start + float64(len(samples))/t.Rate
	if in.Start >= end {
		return nil, nil, fmt.Errorf("%s: a segment starts at %g s, after the recording ends", in.Path, in.Start)
	}
	if silence.Is(samples[int((in.Start-options.Start)*t.Rate):min(len(samples),
		int(math.Ceil((in.End-options.Start)*t.Rate)))]) {
		return nil, []warning.Warning{warning.Silent}, nil
	}
	samples = append(samples, make([]float32, max(0, t.Mel.Frame-len(samples)))...)
	in.events = append([]dataset.Item{in.Item}, in.events...)
	c := t.newExcerpt(t.Spectrogram(nil, samples), in, int(in.Start/stepSeconds)/clipSteps, options.Start, end)
	c.isMark, c.isRejection = true, in.isRejection
	return []*clip{c}, t.Extractor.Warnings(stream), nil
}

// listRejections returns the inputs of the rejections that overlap no item. The others are taught by that item.
func (t *trainer) listRejections(d *dataset.Dataset) (inputs []input) {
	groupByPath, segmentsByPath := map[string]int{}, map[string][]dataset.Item{}
	for i, group := range d.Groups() {
		item := d.Items[i]
		groupByPath[item.Path] = group
		if t.classOf(item) != t.background {
			segmentsByPath[item.Path] = append(segmentsByPath[item.Path], item)
		}
	}
	for _, item := range d.Rejections {
		if _, isGrouped := groupByPath[item.Path]; !isGrouped {
			groupByPath[item.Path] = len(d.Items) + len(inputs)
		}
		if !slices.ContainsFunc(segmentsByPath[item.Path], item.Overlaps) {
			item.Label = dataset.Background
			inputs = append(inputs, input{
				Item: item, class: t.background, group: groupByPath[item.Path],
				isRejection: true,
			})
		}
	}
	return inputs
}
