package audio

import (
	"errors"
	"fmt"
	"io"
	"slices"
)

// Resample converts samples to another rate, with no delay, and returns ⌈len(samples)·to/from⌉.
// The response is flat to 0.1 dB up to 95% of the lower Nyquist frequency, and at least 90 dB down
// above that frequency. It panics unless both rates are positive.
func Resample(samples []float32, from, to int) []float32 {
	if from <= 0 || to <= 0 {
		panic(fmt.Sprintf("audio: from is %d and to is %d, expected positive rates", from, to))
	}
	if from == to {
		return slices.Clone(samples)
	}
	var buffers resources
	defer buffers.release()
	r := newResampler(&buffers, from, to, 0)
	r.readInput = (*sliceReader)(&samples).read
	resampled := make([]float32, scaleCeil(int64(len(samples)), r.to, r.from))
	_, _ = newFullReader(r.read)(resampled) // a sliceReader cannot fail
	return resampled
}

// planStages returns the filter cascade for a rate change. A steep filter's cost is proportional to
// its input rate, so decimation by 2 or more first goes to 5/4 of the output rate through a short
// filter, whose aliases fall in the steep one's stopband.
func planStages(from, to int64) []filterSpec {
	const passFraction = 0.943 // of the Nyquist frequency; the response reaches -0.1 dB at 0.95
	nyquist := float64(min(from, to)) / float64(from) / 2
	if from < 2*to {
		return []filterSpec{{up: to, down: from, passEdge: passFraction * nyquist, stopEdge: nyquist}}
	}
	return []filterSpec{
		{up: 5 * to, down: 4 * from, passEdge: passFraction * nyquist, stopEdge: 1.5 * nyquist},
		{up: 4, down: 5, passEdge: passFraction * 0.4, stopEdge: 0.4},
	}
}

// A resampler runs a cascade of stages on endlessly zero-padded input, and truncates their output.
type resampler struct {
	from, to                int64    // Hz
	readInput               readFunc // set by the caller, and positioned at inputIndex
	readLastStage           readFunc
	inputIndex, outputIndex int64 // of the next samples
	isInputAtEnd            bool
	gate                    *silenceGate // or nil
}

// newResampler returns a resampler whose first output has the index start.
func newResampler(buffers *resources, from, to int, start int64) *resampler {
	r := &resampler{from: int64(from), to: int64(to), outputIndex: start}
	consumer := &r.readLastStage
	for _, spec := range slices.Backward(planStages(r.from, r.to)) {
		s := newStage(buffers, getFilter(spec), start)
		*consumer = newBlockReader(s.readBlock)
		consumer = &s.readInput
		start = max(0, s.inputStart)
	}
	*consumer = r.readPaddedInput
	r.inputIndex = start
	return r
}

func (r *resampler) read(dst []float32) (int, error) {
	n, err := r.readLastStage(dst)
	if r.isInputAtEnd && err == nil {
		n = int(min(int64(n), scaleCeil(r.inputIndex, r.to, r.from)-r.outputIndex))
		if n <= 0 {
			return 0, io.EOF
		}
	}
	if r.gate != nil {
		r.gate.clearOutputs(dst[:n], r.outputIndex, r.inputIndex)
	}
	r.outputIndex += int64(n)
	return n, err
}

func (r *resampler) readPaddedInput(dst []float32) (int, error) {
	const maxPadding = 512 // zeros per call, since only a filter's tail needs them
	if !r.isInputAtEnd {
		n, err := r.readInput(dst)
		if r.gate != nil {
			r.gate.scanInputs(dst[:n], r.inputIndex)
		}
		r.inputIndex += int64(n)
		r.isInputAtEnd = errors.Is(err, io.EOF)
		if !r.isInputAtEnd {
			return n, err
		}
	}
	n := min(len(dst), maxPadding)
	clear(dst[:n])
	return n, nil
}

// A stage applies one filter to a stream.
type stage struct {
	*filter
	readInput       readFunc
	inputs, outputs []float32
	inputStart      int64 // the index of inputs[0]
	nextTile        int64
	skipCount       int64 // outputs of nextTile that precede the start
}

func newStage(buffers *resources, f *filter, start int64) *stage {
	s := &stage{filter: f, nextTile: start / tileLength, skipCount: start % tileLength}
	s.outputs = buffers.acquireSamples(blockLength)
	s.inputStart = f.firstInput(s.nextTile)
	s.inputs = slices.Clip(buffers.acquireSamples(2*f.tileSpan + blockLength))[:max(0, -s.inputStart)]
	clear(s.inputs)
	return s
}

// countReadyTiles returns the number of tiles whose inputs are all buffered.
func (s *stage) countReadyTiles() int {
	lastSpanStart := s.inputStart + int64(len(s.inputs)-s.tileSpan)
	if lastSpanStart < s.firstInput(s.nextTile) {
		return 0
	}
	outputCount := scaleCeil(lastSpanStart+int64(s.radius), s.up, s.down)
	return int((outputCount+tileLength-1)/tileLength - s.nextTile)
}

func (s *stage) readBlock() ([]float32, error) {
	first := s.firstInput(s.nextTile)
	if s.countReadyTiles() == 0 {
		s.inputs = append(s.inputs[:0], s.inputs[first-s.inputStart:]...)
		s.inputStart = first
	}
	for s.countReadyTiles() == 0 {
		n, err := s.readInput(s.inputs[len(s.inputs):cap(s.inputs)])
		if err != nil {
			return nil, err
		}
		s.inputs = s.inputs[:len(s.inputs)+n]
	}
	tileCount := min(s.countReadyTiles(), blockLength/tileLength)
	s.computeTiles(s.outputs[:tileCount*tileLength], s.inputs[first-s.inputStart:], s.nextTile)
	outputs := s.outputs[s.skipCount : tileCount*tileLength]
	s.nextTile += int64(tileCount)
	s.skipCount = 0
	return outputs, nil
}

// A silenceGate finds runs of zeros in a resampler's input, and clears the outputs inside them.
type silenceGate struct {
	from, to     int64 // Hz
	minRunLength int   // in inputs
	runs         []outputRange
	zerosStart   int64 // the index after the last nonzero input
}

type outputRange struct{ start, end int64 }

func newSilenceGate(r *resampler) *silenceGate {
	// The filters' look-ahead is longer, so a run is detected in time however the input is chunked.
	const minRunAtLowerRate = 64
	minRunLength := int(scaleCeil(minRunAtLowerRate, r.from, min(r.from, r.to)))
	return &silenceGate{from: r.from, to: r.to, minRunLength: minRunLength, zerosStart: r.inputIndex}
}

// scanInputs records the runs that end in inputs, whose first has the index offset.
func (g *silenceGate) scanInputs(inputs []float32, offset int64) {
	for i := 0; i < len(inputs); i += g.minRunLength { // no run fits between nonzero samples of one block
		start, end := i, min(i+g.minRunLength, len(inputs))
		for start < end && inputs[start] == 0 {
			start++
		}
		if start == end {
			continue
		}
		for inputs[end-1] == 0 {
			end--
		}
		if zerosEnd := offset + int64(start); zerosEnd-g.zerosStart >= int64(g.minRunLength) {
			g.runs = append(g.runs, outputRange{g.firstSilentOutput(), scaleFloor(zerosEnd, g.to, g.from)})
		}
		g.zerosStart = offset + int64(end)
	}
}

// firstSilentOutput has a margin of one output, so that a single-sample impulse is not erased.
func (g *silenceGate) firstSilentOutput() int64 { return scaleCeil(g.zerosStart, g.to, g.from) + 1 }

// clearOutputs gates outputs, whose first has the index offset, given the inputs before scannedEnd.
func (g *silenceGate) clearOutputs(outputs []float32, offset, scannedEnd int64) {
	clampIndex := func(index int64) int64 { return min(max(index-offset, 0), int64(len(outputs))) }
	for _, run := range g.runs {
		clear(outputs[clampIndex(run.start):clampIndex(run.end)])
	}
	g.runs = slices.DeleteFunc(g.runs, func(run outputRange) bool { return run.end <= offset+int64(len(outputs)) })
	if scannedEnd-g.zerosStart >= int64(g.minRunLength) {
		clear(outputs[clampIndex(g.firstSilentOutput()):])
	}
}
