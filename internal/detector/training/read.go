package training

import (
	"context"
	"errors"
	"math"
	"slices"
	"sync/atomic"

	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/dataset"
	"github.com/earshot-audio/earshot/internal/augment"
	"github.com/earshot-audio/earshot/internal/parallel"
	"github.com/earshot-audio/earshot/internal/silence"
	"github.com/earshot-audio/earshot/internal/sliding"
	"github.com/earshot-audio/earshot/warning"
)

const (
	clipSteps = 32        // a longer recording is split into clips of about 10 s
	maxFrames = 1_250_000 // that training holds in memory: 3.5 hours, or 480 MB
)

// An input is an item to read, and the labelled events within it, if any.
type input struct {
	dataset.Item
	class, group int
	events       []dataset.Item
	isRejection  bool
}

// listInputs takes the items of a file that is also listed whole, as background, for its events.
func (t *trainer) listInputs(d *dataset.Dataset) (inputs []input) {
	isWhole := func(item dataset.Item) bool { return item.Start == 0 && item.End == 0 }
	recordings, groups := map[string]int{}, d.Groups()
	for i, item := range d.Items {
		if t.classOf(item) == t.background && isWhole(item) {
			recordings[item.Path] = len(inputs)
			inputs = append(inputs, input{Item: item, class: t.background, group: groups[i]})
		}
	}
	for i, item := range d.Items {
		recording, isListedWhole := recordings[item.Path]
		switch class := t.classOf(item); {
		case !isListedWhole || isWhole(item) && class != t.background:
			inputs = append(inputs, input{Item: item, class: class, group: groups[i]})
		case class != t.background:
			inputs[recording].events = append(inputs[recording].events, item)
		}
	}
	return append(inputs, t.listRejections(d)...)
}

func (t *trainer) classOf(item dataset.Item) int {
	if class := slices.Index(t.Classes, item.Label); class >= 0 {
		return class
	}
	return t.background
}

func (t *trainer) readClips(ctx context.Context, d *dataset.Dataset) ([]*clip, error) {
	type result struct {
		path     string
		clips    []*clip
		warnings []warning.Warning
		err      error
	}
	inputs, done, sample := t.listInputs(d), 0, t.newReservoir()
	err := parallel.Ordered(ctx, slices.Values(inputs), func(in input) result {
		clips, warnings, err := t.readInput(ctx, in)
		return result{in.Path, clips, warnings, err}
	}, func(r result) error {
		done++
		t.Progress("reading", done, len(inputs))
		for _, c := range r.clips {
			sample.add(c)
		}
		return t.Report(ctx, r.path, r.warnings, r.err)
	})
	return slices.Concat(sample.byClass...), err
}

func (t *trainer) readInput(ctx context.Context, in input) ([]*clip, []warning.Warning, error) {
	if t.isMark(in) {
		return t.readMark(ctx, in)
	}
	options := t.Extractor.AudioOptions()
	options.Start, options.End = in.Start, in.End
	stream, err := audio.Open(ctx, in.Path, options)
	if err != nil {
		return nil, nil, err
	}
	defer stream.Close()
	window, sample := sliding.Window{Source: stream}, t.newReservoir()
	clipSamples := clipSteps * t.StepSamples()
	for index := 0; !window.Ended() || len(window.Samples) > 0; index++ {
		window.Fill(clipSamples + t.WindowSamples())
		length := len(window.Samples)
		if length >= clipSamples+t.WindowSamples() { // a shorter remainder stays with this clip
			length = clipSamples
		}
		if samples := window.Samples[:length:length]; !silence.Is(samples) {
			samples = append(samples, make([]float32, max(0, t.Mel.Frame-len(samples)))...)
			if power := t.Spectrogram(nil, samples); len(in.events) > 0 {
				start := float64(window.Start) / t.Rate
				sample.add(t.newExcerpt(power, in, index, start, start+float64(length)/t.Rate))
			} else {
				c := t.newClip(power, in.class, in.group)
				c.isRejection = in.isRejection
				sample.add(c)
			}
		}
		window.Advance(length)
	}
	if err := window.Err(); err != nil {
		return nil, nil, err
	}
	if slices.ContainsFunc(in.events, func(e dataset.Item) bool { return e.Start > stream.Info().Seconds() }) {
		return nil, nil, errors.New(in.Path + ": some of its labels start after it ends; are they another recording's?")
	}
	warnings := t.Extractor.Warnings(stream)
	if sample.frameCount == 0 {
		warnings = append(warnings, warning.Silent)
	}
	return slices.Concat(sample.byClass...), warnings, nil
}

// newExcerpt returns the clip of a labelled recording that has an index and a range.
func (t *trainer) newExcerpt(power []float32, in input, index int, startSeconds, endSeconds float64) *clip {
	const clipsPerPart = 3
	c := &clip{power: power, class: t.background, group: in.group, part: index / clipsPerPart, isExcerpt: true}
	_, c.isStationary = t.estimateFloor(power)
	for _, e := range in.events {
		start := int(math.Floor((e.Start - startSeconds) / t.FrameSeconds()))
		end := int(math.Ceil((e.End - startSeconds) / t.FrameSeconds()))
		if e.End == 0 {
			end = c.frameCount()
		}
		if e.Start < endSeconds && end > 0 { // the last samples have no frame of their own
			start = min(max(0, start), c.frameCount()-1)
			c.segments = append(c.segments, segment{t.classOf(e), start, min(end, c.frameCount())})
		}
	}
	if len(c.segments) > 0 {
		c.class = c.segments[0].class
	}
	return c
}

// A reservoir is a random sample of clips within maxFrames. It evicts from the largest class.
type reservoir struct {
	byClass    [][]*clip
	seenCounts []int // by class
	frameCount int
	random     augment.Random
	hasEvicted *atomic.Bool
}

func (t *trainer) newReservoir() *reservoir {
	n := len(t.Classes)
	return &reservoir{make([][]*clip, n), make([]int, n), 0, t.newRandom(sharedStream, 0), &t.isSampled}
}

func (r *reservoir) add(c *clip) {
	r.seenCounts[c.class]++
	if held := len(r.byClass[c.class]); held > 0 && r.random.IntN(r.seenCounts[c.class]) > held {
		return // so that every clip of the class is equally likely to be kept
	}
	r.byClass[c.class] = append(r.byClass[c.class], c)
	r.frameCount += c.frameCount()
	for r.frameCount > maxFrames {
		largest := slices.MaxFunc(r.byClass, func(a, b []*clip) int { return len(a) - len(b) })
		i := r.random.IntN(len(largest))
		class := largest[i].class
		r.hasEvicted.Store(true)
		r.frameCount -= largest[i].frameCount()
		r.byClass[class] = slices.Delete(largest, i, i+1)
	}
}
