package calls

import (
	"cmp"
	"context"
	"iter"
	"math"
	"slices"
	"sync"

	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot/auditory"
	"github.com/earshot-audio/earshot/internal/detector"
	"github.com/earshot-audio/earshot/internal/parallel"
	"github.com/earshot-audio/earshot/internal/sliding"
	"github.com/earshot-audio/earshot/learn"
)

// Each window decides its central blocks, so that their frames have context on both sides.
const (
	ownBlocks    = 3
	marginFrames = (WindowFrames - ownBlocks*BlockFrames) / 2
)

// minCenterProbability returns the lowest peak that is a candidate. It does not depend on
// the thresholds, so a threshold only filters the calls.
func (p *Parameters) minCenterProbability() float32 {
	switch {
	case p.Texture.Classifier == nil:
		return 0.03
	case p.PresenceWeight > 0.5: // which can raise a faint peak to the threshold
		return 0.01
	}
	return 0.1 // scoring lower ones would take a third of the time
}

// A window is some consecutive blocks of a stream.
type window struct {
	blocks     []*Block
	firstBlock int   // the index of the first that it decides
	start      int64 // the stream's index of that block's first frame
}

// windowResult holds the candidates of a window's own frames.
type windowResult struct {
	candidates []candidate
	endFrame   int64
}

// A finder is the scratch space for one window.
type finder struct {
	Workspace
	Featurizer
	snr    [WindowFrames * Bands]float32
	powers [WindowFrames]float32
}

var finders = sync.Pool{New: func() any { return new(finder) }}

// Detect reads a stream to its end, on all cores, and reports each call whose probability
// reaches its class's threshold. It looks up to 7 blocks ahead, and [BoutFrames] more if
// there is a [Parameters.BoutWeight], for files and live streams alike.
func (p *Parameters) Detect(
	ctx context.Context, source sliding.Reader, rate int, thresholds []float64, o detector.Observer,
) error {
	o = o.Synchronized()
	mel := p.Mel(rate)
	samples := sliding.Window{Source: &meter{ctx: ctx, source: source, rate: rate, report: o.Progress}}
	d := decider{Parameters: p, thresholds: thresholds, observer: o}
	findCandidates := func(w window) windowResult {
		f := finders.Get().(*finder)
		defer finders.Put(f)
		return windowResult{f.findCandidates(p, w, mel), w.start + ownBlocks*BlockFrames}
	}
	marginBlocks := 1
	if p.Texture.Classifier != nil {
		marginBlocks = ContextBlocks
	}
	windows := slideWindows(ReadBlocks(&samples, mel), marginBlocks)
	// Cancellation ends the stream, and what has been read is still searched.
	err := parallel.Ordered(context.WithoutCancel(ctx), windows, findCandidates, func(r windowResult) error {
		d.candidates = append(d.candidates, r.candidates...)
		return d.decide(r.endFrame)
	})
	if err != nil {
		return err
	}
	return cmp.Or(d.decide(math.MaxInt64), samples.Err())
}

// slideWindows yields windows that have marginBlocks on each side of their own, where the stream has them.
func slideWindows(blocks iter.Seq[*Block], marginBlocks int) iter.Seq[window] {
	return func(yield func(window) bool) {
		var w window
		advance := func() bool {
			full, expired := w, max(0, w.firstBlock+ownBlocks-marginBlocks)
			w.blocks = w.blocks[min(expired, len(w.blocks)):]
			w.firstBlock += ownBlocks - expired
			w.start += ownBlocks * BlockFrames
			return yield(full)
		}
		for b := range blocks {
			w.blocks = append(w.blocks, b)
			if len(w.blocks) == w.firstBlock+ownBlocks+marginBlocks && !advance() {
				return
			}
		}
		for w.firstBlock < len(w.blocks) && advance() {
			continue
		}
	}
}

// load copies the network's input from a window, and returns the range of its frames that the stream has.
func (f *finder) load(w window) (first, end int) {
	clear(f.snr[:])
	first = WindowFrames
	for i, b := range w.blocks {
		offset := (i-w.firstBlock)*BlockFrames + marginFrames
		if from, to := max(0, -offset), min(b.FrameCount, WindowFrames-offset); from < to {
			copy(f.snr[(offset+from)*Bands:], b.SNR[from*Bands:to*Bands])
			copy(f.powers[offset+from:], b.Powers[from:to])
			first, end = min(first, offset+from), offset+to
		}
	}
	return first, end
}

func (f *finder) findCandidates(p *Parameters, w window, mel auditory.MelSettings) (candidates []candidate) {
	first, end := f.load(w)
	output := f.predictMean(p.Network(), p.Weights, f.snr[:], p.minCenterProbability())
	seconds := func(frame float64) float64 {
		return (float64(w.start-marginFrames) + frame) * float64(mel.Hop) / mel.Rate
	}
	for frame := marginFrames; frame < min(end, WindowFrames-marginFrames); frame++ {
		row := output.Row(frame)
		logit := row[CenterColumn]
		isPeak := logit > output.At(frame-1, CenterColumn) && logit >= output.At(frame+1, CenterColumn)
		if !isPeak || Sigmoid(logit) < p.minCenterProbability() || math.IsNaN(float64(f32.Sum(row))) {
			continue
		}
		duration := min(max(math.Exp(float64(row[DurationColumn])+DurationBias), 1), WindowFrames)
		center := float64(frame) + min(max(float64(row[OffsetColumn]), -0.4), 0.4)*duration
		start, stop := center-duration/2, center+duration/2
		if w.start == 0 {
			start = max(start, float64(first))
		}
		if last := len(w.blocks) - 1; end < WindowFrames || w.blocks[last].FrameCount < BlockFrames { // the stream ends
			stop = min(stop, float64(marginFrames+(last-w.firstBlock)*BlockFrames+w.blocks[last].FrameCount))
		}
		from, to, offset := max(first, int(start)), min(end, int(stop)+1), frame-marginFrames
		block := w.firstBlock + offset/BlockFrames
		c := candidate{frame: w.start + int64(offset), centerProbability: Sigmoid(logit), probability: Sigmoid(logit)}
		c.Low, c.High = MeasureBand(f.snr[from*Bands:to*Bands], w.blocks[block].Floor, mel)
		if c.High == 0 { // silence
			continue
		}
		c.Start, c.End = seconds(start), seconds(stop)
		c.Level = detector.LevelDBFS(float64(f32.Sum(f.powers[from:to])), to-from)
		classLogits := slices.Clone(row[ClassColumn:][:len(p.Classes)])
		if scorer, ok := p.Texture.Classifier.(learn.Scorer); ok {
			scores := make([]float64, len(p.Classes)+1)
			scorer.Scores(scores, f.Measure(w.blocks, block, offset%BlockFrames))
			c.combine(classLogits, scores, p.PresenceWeight)
		}
		Softmax(classLogits)
		c.classProbabilities = classLogits
		candidates = append(candidates, c)
	}
	return candidates
}
