package training

import (
	"context"
	"slices"

	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot/internal/calls"
	"github.com/earshot-audio/earshot/internal/parallel"
	"github.com/earshot-audio/earshot/internal/sampling"
	"github.com/earshot-audio/earshot/learn"
)

// presenceWeight returns [calls.Parameters.PresenceWeight]. The fewer the labels, the more the network overfits.
func presenceWeight(labelCount, classCount int) float32 {
	if hasFewLabels(labelCount, classCount) {
		return 0.7
	}
	return 0.3
}

// fitTexture returns the texture stage's scorer, whose last class is the background. It
// returns nil if there is too little background to learn.
func (s *spectrogram) fitTexture(ctx context.Context, seed uint64) (learn.Classifier, error) {
	const maxLabels, minNegatives, maxNegatives, rowsPerTask = 3000, 30, 1500, 32
	examples := sampling.Evenly(s.findNegatives(), maxNegatives)
	if len(examples) < minNegatives {
		return nil, nil //nolint:nilnil // the stage is optional
	}
	for class := range s.classCount + 1 {
		isOther := func(l label) bool { return l.class != class || l.isUncertain }
		labels := slices.DeleteFunc(slices.Clone(s.labels), isOther)
		examples = append(examples, sampling.Evenly(labels, 1+maxLabels/s.classCount)...)
	}
	data := learn.Data{Classes: s.classCount + 1, ColumnWeights: calls.TextureWeights()}
	data.Rows = make([][]float32, len(examples))
	data.Groups = make([]int, len(examples)) // with one group the learner skips its cross-validation
	for _, l := range examples {
		data.Labels = append(data.Labels, l.class)
	}
	err := parallel.TryBlocks(ctx, len(examples), rowsPerTask, func(start, end int) {
		var f calls.Featurizer
		for i := start; i < end; i++ {
			frame := int(examples[i].center)
			blocks, index := s.getContextBlocks(frame / blockFrames)
			data.Rows[i] = slices.Clone(f.Measure(blocks, index, frame%blockFrames))
		}
	})
	if err != nil {
		return nil, err
	}
	return learn.Ridge{Tolerance: 3, Gamma: 1.4, Dimensions: 128, Landmarks: 2048}.Fit(ctx, data, seed)
}

// findNegatives returns the loudest frame of each block, unless it may be part of a call.
func (s *spectrogram) findNegatives() (negatives []label) {
	const marginFrames = 16
	for i, b := range s.blocks {
		if blocks, _ := s.getContextBlocks(i); s.isSampled && len(blocks) <= 2*calls.ContextBlocks {
			continue // a shortened context would be a cue to the background
		}
		l := label{center: float64(i*blockFrames + f32.MaxIdx(b.SNR)/bands), class: s.classCount}
		overlaps := func(other label) bool {
			return max(other.center-l.center, l.center-other.center) < other.duration/2+marginFrames
		}
		if s.weights[int(l.center)] > boutWeight &&
			!slices.ContainsFunc(s.labelsNear(l.center, windowFrames), overlaps) {
			negatives = append(negatives, l)
		}
	}
	return negatives
}

// getContextBlocks returns the blocks around block i that are consecutive in its recording, and its index among them.
func (s *spectrogram) getContextBlocks(i int) (blocks []*calls.Block, index int) {
	start, end := i, i+1
	for start > i-calls.ContextBlocks && s.isContinuation[start] {
		start--
	}
	for end <= i+calls.ContextBlocks && end < len(s.blocks) && s.isContinuation[end] {
		end++
	}
	return s.blocks[start:end], i - start
}
