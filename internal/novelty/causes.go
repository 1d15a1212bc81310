package novelty

import (
	"cmp"
	"math"
	"slices"

	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot/auditory"
	"github.com/earshot-audio/earshot/events"
)

// A candidate is the largest change in one family.
type candidate struct {
	events.Cause
	strength float64 // the family's calibrated score, over the model's threshold
}

// findCauses returns up to three.
func (m Model) findCauses(w comparedWindow) (causes []events.Cause) {
	const (
		minLevelChange = 5   // dB, which no added sound below the machine's own can make
		stoppedChange  = -20 // dB, below which what remains is another sound
	)
	levelChange, candidates := m.describeLevel(w, nil), m.listCandidates(w)
	isSpectral := max(candidates[spectrumIndex].strength, candidates[tonesIndex].strength,
		candidates[linesIndex].strength) >= minTellingStrength
	if isSpectral && levelChange.Change > stoppedChange {
		if ratio, reference := m.estimateSpeed(w.vector); ratio != 1 {
			causes = append(causes, events.Cause{Kind: events.CauseSpeed, SpeedRatio: ratio})
			levelChange.Change = float64(level.of(w.vector)[0] - level.of(reference)[0])
		}
	}
	isExplained := len(causes) > 0 || levelChange.Change <= stoppedChange // either moves all other statistics
	if math.Abs(levelChange.Change) >= minLevelChange && (isExplained || candidates[0].strength >= 1) {
		causes, candidates = append(causes, levelChange), candidates[1:]
	}
	if !isExplained {
		causes = appendStrongest(causes, candidates)
	}
	for i, c := range causes {
		causes[i] = m.restoreTimeScale(c).Describe()
	}
	return causes
}

// The indices of some of testedFamilies.
const spectrumIndex, tonesIndex, modulationIndex, rhythmIndex, linesIndex = 1, 2, 3, 5, 6

// minLineChange is in dB. A tone lowers the skew by more than minSkewChange.
const minLineChange, minSkewChange = 6, -0.15

// minTellingStrength is that of a change that is nearly abnormal by itself.
const minTellingStrength = 0.7

// listCandidates returns one for each of testedFamilies.
func (m Model) listCandidates(w comparedWindow) (candidates []candidate) {
	calibrated := m.scoreWindows(w)
	for i, describe := range [len(testedFamilies)]func(comparedWindow, []float32) events.Cause{
		m.describeLevel, m.describeSpectrum, m.describeTone, m.describeModulation, m.describeImpacts, m.describeRhythm,
		m.describeLine,
	} {
		deviations, _ := m.standardize(i, w.residual)
		strength := slices.Max(calibrated[i*testsPerFamily:][:testsPerFamily]) / m.Threshold
		candidates = append(candidates, candidate{describe(w, deviations), strength})
	}
	// One fault moves several families, and the most specific comes first. A tone changes the spectrum, and
	// beats with its neighbours. Knocks make a tone of their resonance, but unlike beats they skew the envelope.
	strongest, hasTone := slices.MaxFunc(candidates, compareStrengths).strength, false
	for _, tone := range []*candidate{&candidates[tonesIndex], &candidates[linesIndex]} {
		if tone.Change > 0 && tone.strength > max(minTellingStrength, strongest/5) {
			tone.strength, hasTone = strongest*1.01, true
		}
	}
	knocks, modulated := &candidates[rhythmIndex], &candidates[modulationIndex]
	region, changes := m.findRegion((knocks.Low+knocks.High)/2), modulation.of(w.residual)
	skew := impulsiveness.of(w.residual)[region]
	isBeating := skew < minSkewChange || skew < 0 && isOneLine(changes, region)
	switch {
	case modulated.strength >= minTellingStrength && modulated.Change >= minLineChange && isTremolo(changes):
		modulated.strength, knocks.strength = strongest*1.02, 0
	case knocks.Rate == 0:
		knocks.strength = 0
	case knocks.strength > minTellingStrength && (!hasTone || !isBeating):
		knocks.strength = strongest * 1.02
	}
	return candidates
}

// isOneLine reports whether a region's modulation has risen much, and in few channels. Knocks have many harmonics.
func isOneLine(changes []float32, region int) bool {
	const maxChannels = 3
	channels := slices.Clone(changes[region*channelCount:][:channelCount])
	peak := f32.Max(channels)
	risen := slices.DeleteFunc(channels, func(change float32) bool { return change < peak/3 })
	return peak >= minLineChange && len(risen) <= maxChannels
}

// isTremolo reports whether the largest change in modulation is one line in several regions. Beats are in one.
func isTremolo(changes []float32) bool {
	const minRegions = 3
	peak, regions := f32.MaxIdx(changes), 0
	for i := peak % channelCount; i < len(changes); i += channelCount {
		if changes[i] > max(minLineChange, changes[peak]/2) {
			regions++
		}
	}
	return isOneLine(changes, peak/channelCount) && regions >= minRegions
}

// findRegion returns the one that holds a frequency, in scaled time.
func (m Model) findRegion(hz float64) int {
	centres := auditory.Centres(m.mel.Low, m.mel.High)
	band, _ := slices.BinarySearch(centres[:auditory.Bands-1], hz)
	return band / bandsPerRegion
}

// appendStrongest adds the candidates that are abnormal by themselves and say something new, or else the strongest.
func appendStrongest(causes []events.Cause, candidates []candidate) []events.Cause {
	const maxCount, minFraction = 3, 0.4
	slices.SortStableFunc(candidates, func(a, b candidate) int { return compareStrengths(b, a) })
	for _, c := range candidates {
		repeats := func(other events.Cause) bool {
			return c.Low < other.High && other.Low < c.High ||
				c.Kind == other.Kind
		}
		isStrong := c.strength >= max(1, minFraction*candidates[0].strength) || len(causes) == 0
		isDescribed := c.Change > 0 && c.Kind != events.CauseLevel || c.Kind != events.CauseImpulsiveness &&
			math.Abs(c.Change) >= 0.5
		if isStrong && isDescribed && len(causes) < maxCount && !slices.ContainsFunc(causes, repeats) {
			causes = append(causes, c.Cause)
		}
	}
	if len(causes) == 0 {
		return []events.Cause{candidates[0].Cause}
	}
	return causes
}

func compareStrengths(a, b candidate) int { return cmp.Compare(a.strength, b.strength) }

func (m Model) restoreTimeScale(c events.Cause) events.Cause {
	for _, hz := range []*float64{&c.Frequency, &c.Low, &c.High, &c.Rate} {
		*hz *= m.settings.TimeScale()
	}
	if c.Kind == events.CauseImpulsiveness {
		c.Change = 0 // it is not in dB
	}
	return c
}

// findLargest returns the index of the deviation of most magnitude. It prefers an
// increase, since one value that rises makes its neighbours lower than expected.
func findLargest(deviations []float32) int {
	const increaseWeight = 1.5
	highest, lowest := f32.MaxIdx(deviations), f32.MinIdx(deviations)
	if increaseWeight*deviations[highest] < -deviations[lowest] {
		return lowest
	}
	return f32.MaxIdx(deviations)
}

// getBandEdges returns the frequencies between which some cochlear bands lie.
func (m Model) getBandEdges(first, last int) (low, high float64) {
	hz := auditory.Centres(m.mel.Low, m.mel.High)
	return (hz[max(0, first-1)] + hz[first]) / 2, (hz[last] + hz[min(auditory.Bands-1, last+1)]) / 2
}

func (Model) describeLevel(w comparedWindow, _ []float32) events.Cause {
	return events.Cause{Kind: events.CauseLevel, Change: float64(level.of(w.residual)[0])}
}

func (m Model) describeSpectrum(w comparedWindow, deviations []float32) events.Cause {
	changes := slices.Clone(spectrum.of(w.residual))
	f32.AddScalar(changes, changes, -slices.Sorted(slices.Values(changes))[len(changes)/2])
	for band := range deviations { // a band that has not changed may deviate from what its neighbours predict
		deviations[band] = max(0, deviations[band]*changes[band]) * float32(math.Copysign(1, float64(changes[band])))
	}
	band := findLargest(deviations)
	c := events.Cause{Kind: events.CauseSpectrum, Change: float64(changes[band])}
	c.Frequency = auditory.Centres(m.mel.Low, m.mel.High)[band]
	c.Low, c.High = m.getBandEdges(max(0, band-1), min(auditory.Bands-1, band+1))
	return c
}

func (m Model) describeTone(w comparedWindow, deviations []float32) events.Cause {
	band := findLargest(deviations)
	return events.Cause{
		Kind: events.CauseTone, Change: float64(tones.of(w.residual)[band]),
		Frequency: m.mel.Centre(float64(band)), Low: m.mel.Centre(float64(band) - 1),
		High: m.mel.Centre(float64(band) + 1),
	}
}

func (m Model) describeLine(w comparedWindow, deviations []float32) events.Cause {
	band := findLargest(deviations)
	return events.Cause{
		Kind: events.CauseTone, Change: float64(lines.of(w.residual)[band]),
		Frequency: m.getLineFrequency(float64(band) + 0.5),
		Low:       m.getLineFrequency(float64(band)), High: m.getLineFrequency(float64(band) + 1),
	}
}

func (m Model) describeImpacts(w comparedWindow, _ []float32) events.Cause {
	changes := impulsiveness.of(w.residual)
	region := findLargest(changes)
	c := events.Cause{Kind: events.CauseImpulsiveness, Change: float64(changes[region])}
	c.Low, c.High = m.getRegionEdges(changes, region)
	return c
}

// getRegionEdges returns the band of the consecutive regions around a peak that have half its change.
func (m Model) getRegionEdges(changes []float32, peak int) (low, high float64) {
	first, last := peak, peak
	for first > 0 && changes[first-1]/changes[peak] > 0.5 {
		first--
	}
	for last < regionCount-1 && changes[last+1]/changes[peak] > 0.5 {
		last++
	}
	return m.getBandEdges(first*bandsPerRegion, (last+1)*bandsPerRegion-1)
}

func (m Model) describeModulation(w comparedWindow, deviations []float32) events.Cause {
	changes := modulation.of(w.residual)
	f32.Abs(deviations, deviations)
	f32.Mul(deviations, deviations, changes)
	peak := findLargest(deviations)
	region, channel := peak/channelCount, peak%channelCount
	c := events.Cause{
		Kind: events.CauseModulation, Change: float64(changes[peak]),
		Rate: getChannelRate(float64(channel) + 0.5),
	}
	byRegion := make([]float32, regionCount)
	for i := range byRegion {
		byRegion[i] = changes[i*channelCount+channel]
	}
	c.Low, c.High = m.getRegionEdges(byRegion, region)
	return c
}

// describeRhythm leaves the rate at 0 unless there is a new rhythm.
func (m Model) describeRhythm(w comparedWindow, deviations []float32) events.Cause {
	const minChange, harmonicFraction = 1.5, 0.5
	changes, peak := rhythm.of(w.residual), f32.MaxIdx(deviations)
	region, c := peak/rhythmChannelCount, events.Cause{Kind: events.CauseModulation}
	if changes[peak] < minChange {
		return c
	}
	byRegion := make([]float32, regionCount)
	for i := range byRegion {
		byRegion[i] = changes[i*rhythmChannelCount+peak%rhythmChannelCount]
	}
	c.Low, c.High = m.getRegionEdges(byRegion, region)
	// Multiples of the period have peaks too, so it is in the fastest channel that has gained much.
	byChannel, fastest := changes[region*rhythmChannelCount:][:rhythmChannelCount], rhythmChannelCount-1
	for byChannel[fastest] < harmonicFraction*f32.Max(byChannel) {
		fastest--
	}
	channel := firstRhythmChannel + fastest
	lag := getLag(channel+1) + f32.MaxIdx(w.cepstra.Row(region)[getLag(channel+1):getLag(channel)])
	c.Rate = auditory.EnvelopeRate / float64(lag)
	c.Change = max(0.1, float64(f32.Max(modulation.of(w.residual)[region*channelCount+channel:][:3])))
	return c
}

// estimateSpeed returns the ratio by which a fine spectrum is a normal one stretched, or 1 if none fits much
// better than that. It also returns that normal vector.
func (m Model) estimateSpeed(vector []float32) (ratio float64, reference []float32) {
	const step, stepCount, minSteps = 0.005, 110, 3 // in ln(ratio)
	const maxErrorRatio = 0.75
	centres := make([]float64, fineBands)
	for band := range centres {
		centres[band] = m.mel.Centre(float64(band))
	}
	fine, candidate := fineSpectrum.of(vector), slices.Clone(vector)
	stretched := fineSpectrum.of(candidate)
	// measureError undoes a stretch, sets reference, and returns the deviation from it in the bands that remain.
	measureError := func(ratio float64) float64 {
		first, end := 0, fineBands
		for band, hz := range centres {
			above, _ := slices.BinarySearch(centres, hz*ratio)
			switch above {
			case 0:
				first = band + 1
			case fineBands:
				end = min(end, band)
			}
			above = min(max(above, 1), fineBands-1)
			weight := min(max((hz*ratio-centres[above-1])/(centres[above]-centres[above-1]), 0), 1)
			stretched[band] = fine[above-1] + float32(weight)*(fine[above]-fine[above-1])
		}
		f32.AddScalar(stretched, stretched, -f32.Mean(stretched))
		reference = m.computeReference(candidate, nil)
		f32.Sub(stretched, stretched, fineSpectrum.of(reference))
		return float64(f32.StdDev(stretched[first:end]))
	}
	best, bestError := 0, maxErrorRatio*measureError(1)
	for i := -stepCount; i <= stepCount; i++ {
		if e := measureError(math.Exp(float64(i) * step)); e < bestError {
			best, bestError = i, e
		}
	}
	if steps := max(best, -best); steps < minSteps || steps == stepCount {
		return 1, nil
	}
	ratio = math.Exp(float64(best) * step)
	measureError(ratio)
	return ratio, reference
}
