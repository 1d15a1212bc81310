package audio

import (
	"math"
	"slices"

	"github.com/tphakala/simd/f32"
)

// newChannelReader returns a reader of one channel, counted from 0.
func (r *recording) newChannelReader(channel int) readFunc {
	channelCount, frames := r.info.Channels, r.acquireSamples(blockLength)
	return func(dst []float32) (int, error) {
		n, err := r.readFrames(frames[:min(len(dst), len(frames)/channelCount)*channelCount])
		for i := range n / channelCount {
			dst[i] = frames[i*channelCount+channel]
		}
		return n / channelCount, err
	}
}

const mixBlocksPerSecond, mixHistoryBlocks = 40, 20 // correlation is measured over half a second

// A mixer averages channels without phase cancellation. It adds each in turn, weighted by its recent
// correlation with the partial sum: 1 for ordinary recordings, ramping to -1 for inverted polarity.
// Blocks are aligned to the recording and the history is finite, so the output depends neither on
// chunking nor on the start position.
type mixer struct {
	readFrames readFunc
	frames     []float32      // one block, interleaved
	channels   [][]float32    // the same block, deinterleaved
	states     []channelState // of each channel but the first
	blockIndex int64
	skipCount  int // samples of pre-roll, which only fill the history
}

// A channelState tracks one channel's correlation with the sum of the preceding channels.
type channelState struct {
	history   [mixHistoryBlocks]moments
	weight    float32
	hasSignal bool // in both the channel and the sum, in the previous block
}

// moments are sums of squares and products about a block's means, so that DC offsets do not correlate.
type moments struct{ sumEnergy, channelEnergy, crossProduct float64 }

// newMixReader returns the mix from frame start on, and the frame at which r must be positioned.
func (r *recording) newMixReader(start int64) (readFunc, int64) {
	const (
		minBlockFrames, maxBlockSamples = 16, 16 * blockLength
		maxPreRollHistories             = 7 // each inverted channel adds one history to the later channels' pre-roll
	)
	channelCount := r.info.Channels
	blockFrames := min(max(r.info.Rate/mixBlocksPerSecond, minBlockFrames), maxBlockSamples/channelCount)
	preRollBlocks := int64(mixHistoryBlocks * min(channelCount-1, maxPreRollHistories))
	m := &mixer{
		readFrames: newFullReader(r.readFrames),
		frames:     r.acquireSamples(blockFrames * channelCount),
		channels:   slices.Collect(slices.Chunk(r.acquireSamples(blockFrames*channelCount), blockFrames)),
		states:     make([]channelState, channelCount-1),
		blockIndex: max(0, start/int64(blockFrames)-preRollBlocks),
	}
	inputStart := m.blockIndex * int64(blockFrames)
	m.skipCount = int(start - inputStart)
	return newBlockReader(m.readBlock), inputStart
}

func (m *mixer) readBlock() ([]float32, error) {
	n, err := m.readFrames(m.frames)
	if err != nil {
		return nil, err
	}
	f32.DeinterleaveN(m.channels, m.frames[:n])
	sum := m.channels[0][:n/len(m.channels)]
	for i := range m.states {
		m.states[i].addBlock(sum, m.channels[i+1][:len(sum)], m.blockIndex)
	}
	f32.Scale(sum, sum, 1/float32(len(m.channels)))
	m.blockIndex++
	skipped := min(m.skipCount, len(sum))
	m.skipCount -= skipped
	return sum[skipped:], nil
}

// addBlock adds a block of the channel to sum, ramping from the previous weight to the current one.
func (c *channelState) addBlock(sum, channel []float32, blockIndex int64) {
	n := float64(len(sum))
	a, b := float64(f32.Sum(sum)), float64(f32.Sum(channel))
	current := moments{
		sumEnergy:     float64(f32.DotProduct(sum, sum)) - a*a/n,
		channelEnergy: float64(f32.DotProduct(channel, channel)) - b*b/n,
		crossProduct:  float64(f32.DotProduct(sum, channel)) - a*b/n,
	}
	c.history[blockIndex%mixHistoryBlocks] = current
	previousWeight, wasSilent := c.weight, !c.hasSignal
	c.weight = c.computeWeight()
	c.hasSignal = current.sumEnergy > 0 && current.channelEnergy > 0
	if c.weight == previousWeight || wasSilent { // after silence there is no weight to ramp from
		f32.AddScaled(sum, c.weight, channel)
		return
	}
	slope := (c.weight - previousWeight) / float32(len(sum))
	for i, x := range channel {
		sum[i] += (previousWeight + slope*float32(i+1)) * x
	}
}

func (c *channelState) computeWeight() float32 {
	const upper, lower = -0.5, -0.9 // the weight falls from 1 to -1 between these correlations
	var total moments
	for _, m := range &c.history {
		total.sumEnergy += m.sumEnergy
		total.channelEnergy += m.channelEnergy
		total.crossProduct += m.crossProduct
	}
	if total.sumEnergy <= 0 || total.channelEnergy <= 0 {
		return 1
	}
	correlation := total.crossProduct / math.Sqrt(total.sumEnergy*total.channelEnergy)
	return float32(max(-1, min(1, 2*(correlation-lower)/(upper-lower)-1)))
}
