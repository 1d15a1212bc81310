// Package features segments audio into windows and computes a vector for each. Training,
// files, streams and the server all use it.
package features

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/auditory"
)

// Settings configure an [Extractor]. A zero field takes the preset's value.
type Settings struct {
	Preset string `json:"preset"` // one of [Presets]
	Rate   int    `json:"rate"`   // Hz; audio is resampled to it
	// Low and High bound the band that is analysed, in Hz.
	Low  float64 `json:"low"`
	High float64 `json:"high"`
	// Window is the maximum duration that one vector describes, in seconds.
	Window float64 `json:"window"`
	// Channel counts from 1; 0 mixes the channels.
	Channel int `json:"channel"`
	// Families are names from the preset, or the names of groups of them.
	Families []string `json:"families"`
}

// MaxWindowSamples limits Window times Rate. It is five minutes at 20 kHz.
const MaxWindowSamples = 6_000_000

// UsableBandwidth is the fraction of the Nyquist frequency that resamplers and recorders
// pass unattenuated. The default preset's band ends there, so that a file's sample rate
// does not leak its class.
const UsableBandwidth = 0.95

// resolve fills in the preset's values and validates the result.
func (s Settings) resolve() (Settings, error) {
	s.Preset = cmp.Or(s.Preset, Default)
	p := presets[s.Preset]
	if p == nil {
		return s, fmt.Errorf("unknown preset %q: choose from %s", s.Preset, strings.Join(Presets(), ", "))
	}
	s.Rate = cmp.Or(s.Rate, p.rate)
	nyquist := float64(s.Rate) / 2
	if s.High == 0 && p.isApproximate {
		s.High = UsableBandwidth * nyquist
	}
	s.High = cmp.Or(s.High, nyquist)
	s.Low = max(s.Low, auditory.LowestHz*s.TimeScale())
	s.Window = cmp.Or(s.Window, min(p.window/min(1, s.TimeScale()), MaxWindowSamples/float64(s.Rate)))
	var err error
	s.Families, err = p.selectFamilies(s.Families)
	return s, cmp.Or(s.validateRanges(), err)
}

// validateRanges negates its floating-point comparisons so that NaN fails them.
func (s Settings) validateRanges() error {
	const minBandRatio, maxOversampling = 1.1, 64
	nyquist, minWindow := float64(s.Rate)/2, auditory.MinSeconds/s.TimeScale()
	switch {
	case s.Rate < audio.MinRate || s.Rate > audio.MaxRate:
		return fmt.Errorf("rate is %d Hz, expected %d to %d", s.Rate, audio.MinRate, audio.MaxRate)
	case !(s.High <= nyquist):
		return fmt.Errorf("band's upper edge is %g Hz, expected at most %g Hz at rate %d Hz", s.High, nyquist, s.Rate)
	case !(s.High >= minBandRatio*s.Low) || s.High <= 0:
		return fmt.Errorf("band %g to %g Hz is too narrow, expected an upper edge of at least %g times the lower",
			s.Low, s.High, minBandRatio)
	case s.High < nyquist/maxOversampling:
		return fmt.Errorf("rate is %d Hz, expected at most %g Hz for a band that ends at %g Hz",
			s.Rate, 2*maxOversampling*s.High, s.High)
	case !(s.Window >= minWindow && math.Round(s.Window*float64(s.Rate)) <= MaxWindowSamples):
		return fmt.Errorf("window is %g s, expected %.3g to %.4g s at this rate and band",
			s.Window, minWindow, MaxWindowSamples/float64(s.Rate))
	case s.Channel < 0 || s.Channel > audio.MaxChannels:
		return fmt.Errorf("there is no channel %d: expected 1 to %d, or 0 to mix them", s.Channel, audio.MaxChannels)
	}
	return nil
}

// TimeScale is the factor by which a sound is slowed down for analysis. The auditory
// model suits the audible band, so ultrasound is time-expanded into it, as by a bat
// detector, and infrasound is time-compressed.
func (s Settings) TimeScale() float64 {
	const minHigh, maxHigh = 2000, 24000 // Hz
	return s.High / min(max(s.High, minHigh), maxHigh)
}

// selectFamilies expands names of groups, and returns names of families in the preset's order.
func (p *preset) selectFamilies(names []string) ([]string, error) {
	var families, groups, selected []string
	selectsAll := len(names) == 0 || slices.Contains(names, "all")
	for _, f := range p.families {
		families = append(families, f.Name)
		if !slices.Contains(groups, f.Group) {
			groups = append(groups, f.Group)
		}
		if selectsAll || slices.Contains(names, f.Name) || slices.Contains(names, f.Group) {
			selected = append(selected, f.Name)
		}
	}
	for _, name := range names {
		if !slices.Contains(families, name) && !slices.Contains(groups, name) && name != "all" {
			return nil, fmt.Errorf("this preset has no family %q: choose from %s, or the groups %s",
				name, strings.Join(families, ", "), strings.Join(groups, ", "))
		}
	}
	return selected, nil
}
