package novelty

import (
	"github.com/earshot-audio/earshot/events"
)

// computeProfiles compares a window with the normal ones that are most like it. The modulation is that of the
// first cause's band.
func (m Model) computeProfiles(w comparedWindow, causes []events.Cause) (spectral, modulated events.Profile) {
	const referenceCount = 32
	references := m.findNeighbours(w.vector, referenceCount, nil)
	addPoint := func(p *events.Profile, hz float64, measure func(vector []float32) float32) {
		low, high := measure(references[0]), measure(references[0])
		for _, reference := range references {
			low, high = min(low, measure(reference)), max(high, measure(reference))
		}
		*p = append(*p, events.ProfilePoint{
			Frequency: float32(hz * m.settings.TimeScale()), Level: measure(w.vector), NormalLow: low, NormalHigh: high,
		})
	}
	for band := range fineBands {
		addPoint(&spectral, m.mel.Centre(float64(band)),
			func(v []float32) float32 { return fineSpectrum.of(v)[band] + level.of(v)[0] })
	}
	region := m.findRegion((causes[0].Low + causes[0].High) / 2 / m.settings.TimeScale())
	for channel := 0; channel < channelCount && causes[0].Kind == events.CauseModulation; channel++ {
		addPoint(&modulated, getChannelRate(float64(channel)+0.5),
			func(v []float32) float32 { return modulation.of(v)[region*channelCount+channel] })
	}
	return spectral, modulated
}
