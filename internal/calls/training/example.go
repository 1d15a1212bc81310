package training

import (
	"math"
	"slices"
	"sort"

	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot/internal/augment"
	"github.com/earshot-audio/earshot/internal/calls"
	"github.com/earshot-audio/earshot/internal/num/kernel"
)

const (
	bands        = calls.Bands
	windowFrames = calls.WindowFrames
)

// A target is what the network should predict for a frame.
type target struct {
	heat                float32 // a Gaussian around the nearest call's centre
	logDuration, offset float32
	class               int
	weight              float32
}

// An example is an augmented window and its targets.
type example struct {
	calls.Workspace
	snr, interferer, excess [windowFrames * bands]float32
	targets                 [windowFrames]target
}

// differentiateLoss replaces the output by the gradient of the loss: the cross-entropy of the
// centre probability and, near a centre, that of the class plus the absolute errors of the bounds.
func (e *example) differentiateLoss(output kernel.Matrix, classCount int) {
	const minHeat, labelSmoothing = 0.3, 0.05
	for frame, t := range e.targets {
		row := output.Row(frame)
		row[calls.CenterColumn] = t.weight * (calls.Sigmoid(row[calls.CenterColumn]) - t.heat)
		if t.heat <= minHeat {
			clear(row[calls.CenterColumn+1:])
			continue
		}
		weight, classes := t.weight*t.heat, row[calls.ClassColumn:][:classCount]
		row[calls.DurationColumn] = copySign(weight, row[calls.DurationColumn]+calls.DurationBias-t.logDuration)
		row[calls.OffsetColumn] = copySign(weight, row[calls.OffsetColumn]-t.offset)
		calls.Softmax(classes)
		classes[t.class] -= 1 - labelSmoothing
		f32.Affine(classes, classes, weight, -weight*labelSmoothing/float32(classCount))
		clear(row[calls.ClassColumn+classCount:])
	}
}

func copySign(magnitude, sign float32) float32 {
	return float32(math.Copysign(float64(magnitude), float64(sign)))
}

// A sampler draws examples. It is safe for concurrent use.
type sampler struct {
	*spectrogram
	cumulativeWeights []float64 // by label; a class's total is the square root of its count
}

func newSampler(data *spectrogram) sampler {
	s, counts, total := sampler{spectrogram: data}, data.countLabels(), 0.0
	for _, l := range data.labels {
		total += 1 / math.Sqrt(float64(counts[l.class]))
		s.cumulativeWeights = append(s.cumulativeWeights, total)
	}
	return s
}

// noiseCeiling is the SNR that noise seldom exceeds. Augmentation scales only what is above it.
const noiseCeiling = 6

func (s sampler) drawCenter(random augment.Random, nearProbability float64) float64 {
	if !random.Bernoulli(nearProbability) {
		return random.Uniform(0, float64(s.frameCount()))
	}
	i, _ := slices.BinarySearch(s.cumulativeWeights, random.Uniform(0, s.cumulativeWeights[len(s.labels)-1]))
	return s.labels[i].center + random.Uniform(-0.4, 0.4)*windowFrames
}

func (s sampler) draw(e *example, random augment.Random) {
	const nearProbability, mixProbability, cutProbability, maskProbability = 0.6, 0.5, 0.3, 0.8
	for frame := range e.targets {
		e.targets[frame] = target{weight: 1}
	}
	s.drawWindow(e, e.snr[:], random, s.drawCenter(random, nearProbability), true)
	f32.Clamp(e.snr[:], e.snr[:], 0, noiseCeiling)
	f32.Add(e.snr[:], e.snr[:], e.excess[:])
	// Add other sounds, unless they are labelled: overlapping calls made the network worse.
	center := s.drawCenter(random, 0)
	if random.Bernoulli(mixProbability) && len(s.labelsNear(center, windowFrames*0.6)) == 0 {
		s.drawWindow(e, e.interferer[:], random, center, false)
		f32.Add(e.snr[:], e.snr[:], e.excess[:])
	}
	if random.Bernoulli(cutProbability) {
		e.cutEdge(random)
	}
	if random.Bernoulli(maskProbability) {
		e.maskBands(random)
	}
}

// cutEdge empties one end of the window, as at a stream's start or end.
func (e *example) cutEdge(random augment.Random) {
	start, length := 0, random.IntN(windowFrames/2)
	if random.Bernoulli(0.5) {
		start = windowFrames - length
	}
	clear(e.snr[start*bands:][:length*bands])
	clear(e.targets[start:][:length])
}

// maskBands lowers some adjacent bands to the level of noise.
func (e *example) maskBands(random augment.Random) {
	const maxWidth, maxSNR = 10, 2
	width := 1 + random.IntN(maxWidth)
	start := random.IntN(bands - width)
	for frame := range slices.Chunk(e.snr[:], bands) {
		f32.Clamp(frame[start:][:width], frame[start:][:width], 0, maxSNR)
	}
}

// labelsNear returns the labels whose centres are within a distance of a frame.
func (s *spectrogram) labelsNear(frame, distance float64) []label {
	search := func(x float64) int {
		return sort.Search(len(s.labels), func(i int) bool { return s.labels[i].center >= x })
	}
	return s.labels[search(frame-distance):search(frame+distance)]
}

// drawWindow writes a window around a frame to dst, stretched in time and shifted in frequency,
// and its excess over the noise, with a random gain and tilt, to e.excess. It merges its targets into e's.
func (s sampler) drawWindow(e *example, dst []float32, random augment.Random, center float64, isMain bool) {
	const (
		maxLogStretch, maxShiftBands    = 0.25, 5 // other individuals differ by this much
		minGainDB, maxGainDB, maxTiltDB = -12, 8, 5
	)
	stretch := math.Exp(random.Uniform(-maxLogStretch, maxLogStretch))
	shift := random.Uniform(-maxShiftBands, maxShiftBands)
	gainDB, tiltDB := random.Uniform(minGainDB, maxGainDB), random.Uniform(-maxTiltDB, maxTiltDB)
	var gains [bands]float32
	for band := range gains {
		gains[band] = augment.PowerRatio(gainDB + tiltDB*(2*float64(band)/bands-1))
	}
	const pad = maxShiftBands + 1
	var padded [bands + 2*pad]float32
	whole, fraction := pad+int(math.Floor(shift)), float32(shift-math.Floor(shift))
	for frame := range e.targets {
		source := int(math.Round(center + float64(frame-windowFrames/2)*stretch))
		row, excess := dst[frame*bands:][:bands], e.excess[frame*bands:][:bands]
		if source < 0 || source >= s.frameCount() {
			clear(row)
			clear(excess)
			continue
		}
		copy(padded[pad:], s.frame(source))
		f32.Scale(row, padded[whole:][:bands], 1-fraction)
		f32.AddScaled(row, fraction, padded[whole+1:][:bands])
		f32.ClampScale(excess, row, noiseCeiling, math.MaxFloat32, 1)
		f32.Mul(excess, excess, gains[:])
		if isMain || s.weights[source] == 0 {
			e.targets[frame].weight = s.weights[source]
		}
	}
	for _, l := range s.labelsNear(center, windowFrames) {
		if l.class < s.classCount {
			e.addLabel((l.center-center)/stretch+windowFrames/2, max(1, l.duration/stretch), l.class)
		}
	}
}

// addLabel sets the targets of the frames for which a call is the nearest.
func (e *example) addLabel(center, duration float64, class int) {
	deviation := max(1, duration/5)
	for frame := max(0, int(center-3*deviation)); frame < min(windowFrames, int(center+3*deviation)+1); frame++ {
		distance := center - float64(frame)
		heat := float32(math.Exp(-0.5 * distance * distance / (deviation * deviation)))
		if heat > e.targets[frame].heat {
			e.targets[frame] = target{heat, float32(math.Log(duration)), float32(distance / duration), class, 1}
		}
	}
}
