package calls

import (
	"math"
	"slices"
	"sync"

	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot/features"
	"github.com/earshot-audio/earshot/internal/num/kernel"
)

// From few labels, the network locates calls better than it classifies them. The texture
// stage scores the statistics of a candidate and of its context, and the two are combined.

const (
	// ContextBlocks on each side of a candidate's own block are its context: 3 s in all, for birds.
	ContextBlocks = 3
	// callFrames on each side of its centre are the candidate itself.
	callFrames = 32
)

// textureFamilies omits frame_cov, whose matrix root would take half the time.
var textureFamilies = slices.DeleteFunc(features.SpectrogramFamilies(),
	func(f features.Family) bool { return f.Name == "frame_cov" })

// TextureWeights returns the column weights of a [Featurizer]'s vector.
var TextureWeights = sync.OnceValue(func() []float64 {
	return features.ColumnWeights(slices.Repeat(textureFamilies, 2))
})

// A Featurizer computes the texture stage's vectors. It is not safe for concurrent use.
type Featurizer struct {
	extractor     features.SpectrogramExtractor
	power, vector []float32
	resampled     kernel.Matrix
	contextOwner  *Block // whose context the vector holds
}

// Measure returns the vector of a frame of blocks[index]. The blocks are consecutive, and
// include its whole context that the stream has. The next call reuses the vector.
func (f *Featurizer) Measure(blocks []*Block, index, frame int) []float32 {
	size := len(TextureWeights()) / 2
	kernel.Resize(&f.vector, 2*size)
	if start := index * BlockFrames; f.contextOwner != blocks[index] {
		const pooledFrames = 2 // which halves the cost, and shows slower rhythms
		margin := ContextBlocks * BlockFrames
		f.measureRange(f.vector[:size], blocks, start-margin, start+BlockFrames+margin, pooledFrames)
		f.contextOwner = blocks[index]
	}
	center := index*BlockFrames + frame
	f.measureRange(f.vector[size:], blocks, center-callFrames, center+callFrames, 1)
	return f.vector
}

// measureRange measures power. Statistics of the SNR added nothing to the network's accuracy.
func (f *Featurizer) measureRange(dst []float32, blocks []*Block, start, end, pooledFrames int) {
	last := len(blocks) - 1
	start, end = max(0, start), min(end, last*BlockFrames+blocks[last].FrameCount)
	frameCount := max(features.MinSpectrogramFrames, (end-start)/pooledFrames)
	power := kernel.Dense(kernel.Resize(&f.power, frameCount*Bands), Bands)
	power.Clear()
	for frame := start; frame < min(end, start+frameCount*pooledFrames); frame++ {
		b, row := blocks[frame/BlockFrames], power.Row((frame-start)/pooledFrames)
		f32.FMA(row, b.SNR[frame%BlockFrames*Bands:][:Bands], b.Floor, row)
	}
	kernel.Multiply(f.resampled.Resize(frameCount, features.MelBands), power, bandInterpolation())
	f.extractor.MeasureFamilies(dst, f.resampled.Data, textureFamilies)
}

// bandInterpolation maps a frame linearly to the bands that the extractor measures.
var bandInterpolation = sync.OnceValue(func() kernel.Matrix {
	m := kernel.NewMatrix(Bands, features.MelBands)
	for source := range Bands {
		for band := range features.MelBands {
			distance := math.Abs(float64(band)*(Bands-1)/(features.MelBands-1) - float64(source))
			m.Row(source)[band] = float32(max(0, 1-distance))
		}
	}
	return m
})

// combine updates a candidate and its class logits with the texture stage's scores: one for each
// class, then the background's. Probabilities are combined by weighted geometric means.
func (c *candidate) combine(classLogits []float32, scores []float64, presenceWeight float32) {
	const networkClassWeight, classScoreScale, presenceScoreScale = 0.5, 8, 5
	presence := make([]float32, len(scores))
	for class, score := range scores {
		presence[class] = presenceScoreScale * float32(score)
	}
	Softmax(presence)
	ratio := (1 - presence[len(scores)-1]) / c.centerProbability
	c.probability = c.centerProbability * float32(math.Pow(float64(ratio), float64(presenceWeight)))
	for class, logit := range classLogits {
		classLogits[class] = networkClassWeight*logit + classScoreScale*float32(scores[class])
	}
}
