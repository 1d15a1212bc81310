package training

import (
	"math"
	"slices"

	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot/internal/augment"
	"github.com/earshot-audio/earshot/internal/detector"
)

// A mixer makes scenes from the clips of one fold.
type mixer struct {
	detector.Grid
	background                        int       // the class
	phases                            []float32 // see [trainer.measurePhases]
	backgrounds, interferers, maskers []*clip

	streamStartProbability float64 // that a target has no lead
	maskerProbability      float64
}

func (m *mixer) add(c *clip) {
	switch {
	case c.isMasker:
		m.maskers = append(m.maskers, c)
	case c.isMark:
	case c.isStationary && !c.isExcerpt, c.class == m.background && c.frameCount() > clipSteps*m.StepFrames/2:
		m.backgrounds = append(m.backgrounds, c)
	case !c.isExcerpt:
		m.interferers = append(m.interferers, c)
	}
}

// A scene is a target clip mixed with others.
type scene struct {
	*detector.Timeline
	mixer              *mixer
	power              []float32
	segments           []segment
	phases             []float32 // the mixer's, from a random frame on
	startStep, endStep int       // of the target
}

// The difficulty of a scene.
type difficulty bool

const (
	clean difficulty = false // the target is well above the background
	noisy difficulty = true  // the background may be as loud, and there may be an interferer
)

// newScene mixes a clip, perturbed with a strength, into one or two backgrounds.
func (m *mixer) newScene(random augment.Random, target *clip, strength float64, d difficulty) *scene {
	const (
		leadSteps, trailSteps    = 8, 2
		minMaskerDB, maxMaskerDB = -14, -2
		interfererProbability    = 0.3
		backgroundStrength       = 1.5
		maxBackgroundJitterDB    = 4
		maxLeadRepeats           = 6 // which fill the floor's history
	)
	variant := m.perturb(random, target, strength)
	offset := leadSteps*m.StepFrames + random.IntN(m.StepFrames)
	if target.isExcerpt || random.Bernoulli(m.streamStartProbability) {
		offset = 0
	}
	stepCount := m.countSteps(offset + variant.frameCount())
	s := &scene{Timeline: detector.NewTimeline(), mixer: m, startStep: offset / m.StepFrames, endStep: stepCount}
	s.phases = m.phases[random.IntN(len(m.phases)/bands/2)*bands:]
	if !target.isExcerpt {
		stepCount += trailSteps
	}
	s.power = make([]float32, stepCount*m.StepFrames*bands)
	s.mix(variant, offset, 0)
	s.focusOn(variant)

	snr := drawSNR(random, target, d)
	for range 1 + random.IntN(2) {
		background := m.perturb(random, m.backgrounds[random.IntN(len(m.backgrounds))], backgroundStrength)
		s.mixLooped(random, background, -snr-random.Uniform(0, maxBackgroundJitterDB))
	}
	if len(m.maskers) > 0 && random.Bernoulli(m.maskerProbability*min(1, strength)) {
		masker := m.perturb(random, m.maskers[random.IntN(len(m.maskers))], 1)
		s.mixLooped(random, masker, random.Uniform(minMaskerDB, maxMaskerDB))
	}
	if d == noisy && len(m.interferers) > 0 && random.Bernoulli(interfererProbability) {
		s.mixInterferer(random, offset, variant.frameCount(), snr)
	}

	if target.isExcerpt {
		s.Floor.Add(s.power, m.StepFrames)
	}
	for range random.IntN(maxLeadRepeats + 1) {
		s.Floor.Add(s.power[:s.startStep*m.StepFrames*bands], m.StepFrames)
	}
	for power := range slices.Chunk(s.power, m.StepFrames*bands) {
		s.Append(detector.NewStep(power))
	}
	s.FinishStep()
	return s
}

// mixLooped adds a clip throughout the scene, without its labels: the floor absorbs it, or it is background.
func (s *scene) mixLooped(random augment.Random, c *clip, levelDB float64) {
	c.segments = nil
	for start := -random.IntN(c.frameCount()); start < len(s.power)/bands; start += c.frameCount() {
		s.mix(c, start, levelDB)
	}
}

// drawSNR returns the ratio of a target to its background, in dB. An excerpt has noise already.
func drawSNR(random augment.Random, target *clip, d difficulty) float64 {
	const quietProbability, quietExcerptProbability = 0.12, 0.5
	noisySNR := random.Uniform(0, 22)
	switch {
	case random.Bernoulli(quietProbability) || target.isExcerpt && random.Bernoulli(quietExcerptProbability):
		return random.Uniform(30, 70)
	case d == clean || target.isExcerpt:
		return random.Uniform(8, 30)
	}
	return noisySNR
}

// mixInterferer adds a clip that overlaps the target, at a level between the background's and the target's.
func (s *scene) mixInterferer(random augment.Random, targetOffset, targetFrames int, snr float64) {
	const maxLabelledAttenuationDB = 6 // a clip of a class must be loud enough to be detected
	m := s.mixer
	c := m.perturb(random, m.interferers[random.IntN(len(m.interferers))], 1)
	levelDB := random.Uniform(-snr, 0)
	if c.class != m.background {
		levelDB = random.Uniform(-min(snr, maxLabelledAttenuationDB), 0)
	}
	s.mix(c, targetOffset+random.IntN(targetFrames+c.frameCount())-c.frameCount(), levelDB)
}

// newUnmixedScene returns a clip unchanged, without a timeline.
func (m *mixer) newUnmixedScene(c *clip) *scene {
	s := &scene{mixer: m, power: c.power, segments: c.segments, endStep: m.countSteps(c.frameCount())}
	s.focusOn(c)
	return s
}

// focusOn narrows the target's steps to what is known of a mark.
func (s *scene) focusOn(c *clip) {
	if c.isMark {
		s.endStep = min(s.endStep, s.mixer.countSteps(c.segments[0].end))
		s.startStep = min(s.endStep-1, c.segments[0].start/s.mixer.StepFrames)
	}
}

func (m *mixer) countSteps(frameCount int) int { return (frameCount + m.StepFrames - 1) / m.StepFrames }

func (m *mixer) perturb(random augment.Random, c *clip, strength float64) *clip {
	variant := *c
	var stretch float64
	pitchStrength := strength
	if c.hasFixedPitch {
		pitchStrength = min(strength, 0.12) // up to 4%, as between devices of one type
	}
	variant.power, stretch = augment.PerturbSpectrogram(random, c.power, m.Mel, strength, pitchStrength)
	variant.segments = make([]segment, len(c.segments))
	for i, s := range c.segments {
		start, end := float64(s.start)*stretch, float64(s.end)*stretch
		variant.segments[i] = segment{s.class, int(start), int(math.Ceil(end))}
	}
	return &variant
}

// mix adds a clip at an offset in frames. Powers a and b sum to a + b + 2√(ab)·cos φ.
func (s *scene) mix(c *clip, offset int, levelDB float64) {
	start, end := max(0, -offset), min(c.frameCount(), len(s.power)/bands-offset)
	if start >= end {
		return
	}
	gain := augment.PowerRatio(levelDB) / c.activePower()
	var cross detector.Spectrum
	for frame := start; frame < end; frame++ {
		sum, added := s.power[(offset+frame)*bands:][:bands], c.power[frame*bands:][:bands]
		f32.Mul(cross[:], sum, added)
		f32.AddScaled(sum, gain, added)
		f32.Sqrt(cross[:], cross[:])
		f32.Mul(cross[:], cross[:], s.phases[frame*bands%len(s.phases):][:bands])
		f32.AddScaled(sum, 2*float32(math.Sqrt(float64(gain))), cross[:])
	}
	for _, g := range c.segments {
		s.segments = append(s.segments, segment{g.class, g.start + offset, g.end + offset})
	}
}

// measurePhases returns the cos φ of [scene.mix] in each cell of the spectrogram of two independent noises.
func (t *trainer) measurePhases() []float32 {
	const frameCount, maxCosine = 2048, 0.98 // so that a sum stays positive
	random := t.newRandom(sharedStream, 1)
	a := augment.WhiteNoise(random, frameCount*t.Mel.Hop)
	b := augment.WhiteNoise(random, frameCount*t.Mel.Hop)
	powerA, powerB := t.Spectrogram(nil, a), t.Spectrogram(nil, b)
	f32.Add(a, a, b)
	cosines := t.Spectrogram(nil, a)
	for i, sum := range cosines {
		cosine := float64(sum-powerA[i]-powerB[i]) / (2*math.Sqrt(float64(powerA[i]*powerB[i])) + detector.MinPower)
		cosines[i] = float32(min(max(cosine, -maxCosine), maxCosine))
	}
	return cosines
}

// presence writes to dst whether each class but the background is present (1) or absent (0)
// in a range of steps. It returns the class that is present longest, or else the background.
func (s *scene) presence(dst []float32, startStep, endStep int) (class int) {
	clear(dst)
	start, end := startStep*s.mixer.StepFrames, endStep*s.mixer.StepFrames
	for _, g := range s.segments {
		dst[g.class] += float32(max(0, min(g.end, end)-max(g.start, start)))
	}
	dst[s.mixer.background] = 0
	if f32.Max(dst) == 0 {
		return s.mixer.background
	}
	class = f32.MaxIdx(dst)
	f32.Clamp(dst, dst, 0, 1)
	return class
}
