package training

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync/atomic"

	"gonum.org/v1/gonum/floats"

	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/auditory"
	"github.com/earshot-audio/earshot/dataset"
	"github.com/earshot-audio/earshot/internal/augment"
	"github.com/earshot-audio/earshot/internal/calls"
	"github.com/earshot-audio/earshot/internal/files"
	"github.com/earshot-audio/earshot/internal/parallel"
	"github.com/earshot-audio/earshot/internal/sliding"
	"github.com/earshot-audio/earshot/warning"
)

const (
	blockFrames = calls.BlockFrames
	// Every label is kept with its context, up to maxFrames in all (640 MB). Of the
	// remaining audio, training keeps a random sample of about maxBackgroundFrames.
	maxFrames, maxBackgroundFrames = 2_500_000, 400_000
	// sampleBlocks consecutive blocks are kept or dropped together.
	sampleBlocks = 12
)

// The weights of audio that may hold unlabelled calls, as an example of background. Near
// a label, another sound is likely to be one of them.
const unlabelledWeight, boutWeight = 0.9, 0.03

// A label is a call, in frames.
type label struct {
	center, duration float64
	class            int  // an index into [Config.CallClasses], or their count for a sound marked as background
	isUncertain      bool // it is only a loose match to another label
}

// A spectrogram is the concatenation of the blocks that training keeps.
type spectrogram struct {
	blocks         []*calls.Block
	isContinuation []bool    // by block: it follows the previous one in its recording
	weights        []float32 // by frame: the confidence that it is background, unless it is labelled
	labels         []label   // in order of center
	classCount     int
	isSampled      bool // some blocks that are far from any label were dropped
}

func (s *spectrogram) frameCount() int { return len(s.weights) }

func (s *spectrogram) frame(i int) []float32 {
	return s.blocks[i/blockFrames].SNR[i%blockFrames*bands:][:bands]
}

func (s *spectrogram) countLabels() []int {
	counts := make([]int, s.classCount+1)
	for _, l := range s.labels {
		counts[l.class]++
	}
	return counts
}

func (s *spectrogram) sortLabels() {
	slices.SortStableFunc(s.labels, func(a, b label) int { return cmp.Compare(a.center, b.center) })
}

func (s *spectrogram) append(other *spectrogram) {
	for _, l := range other.labels {
		l.center += float64(s.frameCount())
		s.labels = append(s.labels, l)
	}
	s.blocks = append(s.blocks, other.blocks...)
	s.isContinuation = append(s.isContinuation, other.isContinuation...)
	s.weights = append(s.weights, other.weights...)
}

// A recording is a file to read.
type recording struct {
	path       string
	calls      []dataset.Item
	background []dataset.Item // the parts that hold no other calls
	ignored    []dataset.Item // calls too long to learn
}

// hasFewLabels reports whether labels are so few that they cannot be all the calls of their recordings.
func hasFewLabels(labelCount, classCount int) bool {
	const maxExamplesPerClass = 10
	return labelCount <= maxExamplesPerClass*classCount
}

// convertRejections returns the rejected calls as background items, unless a call's label overlaps them.
func convertRejections(d *dataset.Dataset, callClasses []string) (items []dataset.Item) {
	callsByPath := map[string][]dataset.Item{}
	for _, item := range d.Items {
		if slices.Contains(callClasses, item.Label) {
			callsByPath[item.Path] = append(callsByPath[item.Path], item)
		}
	}
	for _, item := range d.Rejections {
		if slices.Contains(callClasses, item.Label) && !slices.ContainsFunc(callsByPath[item.Path], item.Overlaps) {
			item.Label = dataset.Background
			items = append(items, item)
		}
	}
	return items
}

// listRecordings names each file once, however it is spelled.
func listRecordings(items []dataset.Item, config Config) (recordings []*recording) {
	byPath := map[string]*recording{}
	find := func(path string) *recording {
		key := files.Absolute(path)
		if byPath[key] == nil {
			byPath[key] = &recording{path: path}
			recordings = append(recordings, byPath[key])
		}
		return byPath[key]
	}
	callCount := 0
	for _, item := range items {
		if r := find(item.Path); slices.Contains(config.CallClasses, item.Label) {
			r.calls = append(r.calls, item)
			callCount++
		} else {
			r.background = append(r.background, item)
		}
	}
	for _, r := range recordings {
		if len(r.calls) > 0 && hasFewLabels(callCount, len(config.CallClasses)) {
			r.background = slices.DeleteFunc(r.background, func(item dataset.Item) bool { return item.End == 0 })
		}
	}
	for _, path := range config.Unlabelled {
		find(path)
	}
	return recordings
}

func readSpectrogram(
	ctx context.Context, d *dataset.Dataset, config Config, mel auditory.MelSettings,
) (*spectrogram, error) {
	recordings := listRecordings(slices.Concat(d.Items, convertRejections(d, config.CallClasses)), config)
	seconds := make([]float64, len(recordings))
	parallel.For(len(recordings), func(i int) {
		info, _ := audio.Probe(ctx, recordings[i].path) // reading reports any error
		seconds[i] = max(0, info.Seconds())
	})
	keepProbability := maxBackgroundFrames * float64(mel.Hop) / mel.Rate / floats.Sum(seconds)
	type result struct {
		*spectrogram
		warnings []warning.Warning
		err      error
	}
	var keptFrames atomic.Int64
	all, done := &spectrogram{classCount: len(config.CallClasses), isSampled: keepProbability < 1}, 0
	err := parallel.Ordered(ctx, parallel.Range(len(recordings)), func(i int) (r result) {
		random := augment.NewRandom(config.Seed, math.MaxUint64-uint64(i))
		keep := func() bool { return random.Bernoulli(keepProbability) }
		r.spectrogram, r.warnings, r.err = recordings[i].read(ctx, config, mel, keep, &keptFrames)
		return r
	}, func(r result) error {
		done++
		config.Progress("reading", done, len(recordings))
		if r.err == nil {
			all.append(r.spectrogram)
		}
		if keptFrames.Load() > maxFrames {
			const format = "the labels and the audio around them last more than the limit of %.0f s; use fewer labels"
			return fmt.Errorf(format, maxFrames*float64(mel.Hop)/mel.Rate)
		}
		return config.Report(ctx, recordings[done-1].path, r.warnings, r.err)
	})
	if err == nil && all.countLabels()[all.classCount] == len(all.labels) {
		err = errors.New("there is no call to learn from")
	}
	return all, err
}

// convertLabels returns the recording's single sounds, in frames. It sets r.ignored.
func (r *recording) convertLabels(callClasses []string, frameRate, seconds float64) *spectrogram {
	const maxLabelFrames = 2 * windowFrames
	s := new(spectrogram)
	for _, item := range slices.Concat(r.calls, r.background) {
		end, class := cmp.Or(item.End, seconds), slices.Index(callClasses, item.Label)
		l := label{center: (item.Start + end) / 2 * frameRate, duration: (end - item.Start) * frameRate, class: class}
		switch isShort := l.duration > 0 && l.duration <= maxLabelFrames; {
		case class >= 0 && isShort:
			s.labels = append(s.labels, l)
		case class >= 0:
			r.ignored = append(r.ignored, item)
		case isShort && item.End > 0:
			l.class = len(callClasses)
			s.labels = append(s.labels, l)
		}
	}
	s.sortLabels()
	return s
}

// read keeps the blocks near labels, and those of the others for which keep returns true.
// It adds their length to keptFrames, and stops if that exceeds maxFrames.
func (r *recording) read(
	ctx context.Context, config Config, mel auditory.MelSettings, keep func() bool, keptFrames *atomic.Int64,
) (*spectrogram, []warning.Warning, error) {
	stream, err := audio.Open(ctx, r.path, config.Extractor.AudioOptions())
	if err != nil {
		return nil, nil, err
	}
	defer stream.Close()
	frameRate := mel.Rate / float64(mel.Hop)
	source := r.convertLabels(config.CallClasses, frameRate, stream.Info().Seconds())
	s, window, start := new(spectrogram), sliding.Window{Source: stream}, 0.0
	var isSampled, wasKept bool
	for b := range calls.ReadBlocks(&window, mel) {
		if int(start)%(sampleBlocks*blockFrames) == 0 {
			isSampled = keep()
		}
		isInBout := len(source.labelsNear(start+blockFrames/2, calls.BoutFrames)) > 0
		isKept := isSampled || len(source.labelsNear(start+blockFrames/2, (calls.ContextBlocks+0.5)*blockFrames)) > 0
		if isKept {
			for _, l := range source.labelsNear(start+blockFrames/2, blockFrames/2) {
				l.center += float64(s.frameCount()) - start
				s.labels = append(s.labels, l)
			}
			keptFrames.Add(blockFrames)
			s.blocks = append(s.blocks, b)
			s.isContinuation = append(s.isContinuation, wasKept)
			for frame := range blockFrames {
				s.weights = append(s.weights, r.weightAt((start+float64(frame))/frameRate, isInBout))
			}
		}
		if keptFrames.Load() > maxFrames {
			break
		}
		start += blockFrames
		wasKept = isKept
	}
	if err := window.Err(); err != nil {
		return nil, nil, err
	}
	warnings := config.Extractor.Warnings(stream)
	seconds := stream.Info().Seconds()
	if slices.ContainsFunc(r.calls, func(item dataset.Item) bool { return item.Start > seconds }) {
		return nil, nil, errors.New(r.path + ": some of its labels start after it ends; are they another recording's?")
	}
	if missing := len(source.labels) - len(s.labels); missing > 0 {
		const format = "skipped %d labels that lie mostly after its end"
		warnings = append(warnings, warning.New(warning.SkippedInput, format, missing))
	}
	if len(r.ignored) > 0 {
		const format = "skipped %d labels that are too long beside the other calls, such as %s at %g s"
		first := r.ignored[0]
		warnings = append(warnings, warning.New(warning.SkippedInput, format, len(r.ignored), first.Label, first.Start))
	}
	return s, warnings, nil
}

func (r *recording) weightAt(seconds float64, isInBout bool) float32 {
	covers := func(item dataset.Item) bool { return seconds >= item.Start && (item.End == 0 || seconds < item.End) }
	if slices.ContainsFunc(r.ignored, covers) {
		return 0
	}
	if slices.ContainsFunc(r.background, covers) {
		return 1
	}
	if isInBout {
		return boutWeight
	}
	return unlabelledWeight
}
