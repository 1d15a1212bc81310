package events

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

// A Diagnosis says how a sound differs from a model's normal sound.
type Diagnosis struct {
	// Novelty is 1 at the model's threshold, and has no upper bound.
	Novelty float64 `json:"novelty"`
	// Causes are the main differences of an abnormal sound, the most telling first.
	Causes []Cause `json:"causes,omitzero"`
	// Spectrum is set with the causes, and Modulation if the first is one of modulation.
	Spectrum   Profile `json:"-"`
	Modulation Profile `json:"-"`
}

// A Profile is a sound's level by frequency, beside that of the most similar normal sounds.
type Profile []ProfilePoint

// A ProfilePoint has a frequency in Hz, and levels in dB from an arbitrary reference.
type ProfilePoint struct{ Frequency, Level, NormalLow, NormalHigh float32 }

// Summary joins the causes' descriptions. It is empty for a nil diagnosis.
func (d *Diagnosis) Summary() string {
	var descriptions []string
	for i := 0; d != nil && i < len(d.Causes); i++ {
		descriptions = append(descriptions, d.Causes[i].Description)
	}
	return strings.Join(descriptions, "; ")
}

// A CauseKind is the physical quantity that has changed.
type CauseKind string

// The kinds of [Cause], and the fields that each sets.
const (
	CauseLevel         CauseKind = "level"         // Change
	CauseSpeed         CauseKind = "speed"         // SpeedRatio
	CauseTone          CauseKind = "tone"          // Change, Frequency, Low and High
	CauseSpectrum      CauseKind = "spectrum"      // the same, for a wider band
	CauseModulation    CauseKind = "modulation"    // Change, Rate, Low and High
	CauseImpulsiveness CauseKind = "impulsiveness" // Low and High
)

// A Cause is one difference from normal sound.
type Cause struct {
	Kind        CauseKind `json:"kind"`
	Description string    `json:"description"`
	Change      float64   `json:"change_db,omitzero"`
	Frequency   float64   `json:"frequency_hz,omitzero"`
	Low         float64   `json:"low_hz,omitzero"`
	High        float64   `json:"high_hz,omitzero"`
	Rate        float64   `json:"modulation_hz,omitzero"`
	SpeedRatio  float64   `json:"speed_ratio,omitzero"`
}

// Describe returns the cause with its values rounded, and with their Description.
func (c Cause) Describe() Cause {
	for _, value := range []*float64{&c.Change, &c.Frequency, &c.Low, &c.High, &c.Rate, &c.SpeedRatio} {
		*value = roundToDigits(*value, 3)
	}
	band := fmt.Sprintf("between %s and %s", formatFrequency(c.Low), formatFrequency(c.High))
	switch c.Kind {
	case CauseLevel:
		c.Description = fmt.Sprintf("level %+.0f dB", c.Change)
	case CauseSpeed:
		c.Description = fmt.Sprintf("speed %+.0f%%", 100*(c.SpeedRatio-1))
	case CauseTone, CauseSpectrum:
		c.Description = fmt.Sprintf("%+.0f dB at %s", c.Change, formatFrequency(c.Frequency))
	case CauseModulation:
		adjective := "new"
		if c.Change < 0 {
			adjective = "less"
		}
		c.Description = fmt.Sprintf("%s modulation at %s, %s", adjective, formatFrequency(c.Rate), band)
	case CauseImpulsiveness:
		c.Description = "more impacts " + band
	}
	return c
}

func formatFrequency(hz float64) string {
	if hz = roundToDigits(hz, 2); hz >= 1000 {
		return fmt.Sprint(hz/1000, " kHz")
	}
	return fmt.Sprint(hz, " Hz")
}

func roundToDigits(x float64, digitCount int) float64 {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(x, 'e', digitCount-1, 64), 64)
	return math.Copysign(rounded, x)
}
