package synth

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot/auditory"
	"github.com/earshot-audio/earshot/features"
	"github.com/earshot-audio/earshot/internal/silence"
	"github.com/earshot-audio/earshot/internal/table"
)

// Sample rates, in Hz.
const (
	DefaultRate = 20000 // as in the 2011 paper
	MinRate     = 8000
	MaxRate     = 48000
)

// totalVariance is the sum of the band variances of any measured sound with no DC offset.
const totalVariance = auditory.TargetRMS * auditory.TargetRMS

// Statistics are a texture's features in the mcdermott preset. They are immutable and safe for concurrent use.
type Statistics struct {
	rate   int
	level  float64              // RMS, in dBFS
	values map[string][]float32 // by family name
}

// Rate returns the sample rate in Hz of the measurement, and so of sounds synthesised from it.
func (s *Statistics) Rate() int { return s.rate }

// ValidateRate returns an error if rate is outside [MinRate] to [MaxRate].
func ValidateRate(rate int) error {
	if rate < MinRate || rate > MaxRate {
		return fmt.Errorf("rate is %d Hz, expected %d to %d", rate, MinRate, MaxRate)
	}
	return nil
}

// ValidateFamilies returns an error if s lacks a named family, as only statistics from [Read] can.
func (s *Statistics) ValidateFamilies(names []string) error {
	for _, name := range names {
		if name != allFamilies && s.values[name] == nil {
			return fmt.Errorf("the statistics lack %s: export them again with every family", name)
		}
	}
	return nil
}

// selectFamilies returns the named families that s has, in table order. The default is those of the 2011 paper.
func (s *Statistics) selectFamilies(names []string) (selected []family) {
	for _, f := range families {
		isNamed := slices.Contains(names, f.name) || slices.Contains(names, allFamilies)
		if (isNamed || len(names) == 0 && !f.isOptional) && s.values[f.name] != nil {
			selected = append(selected, f)
		}
	}
	return selected
}

// Measure returns the statistics of a mono sound of at least [MinSeconds] and at
// most [features.MaxWindowSamples]. It first removes any DC offset, which is inaudible.
func Measure(samples []float32, rate int) (*Statistics, error) {
	if err := ValidateRate(rate); err != nil {
		return nil, err
	}
	centered := make([]float32, len(samples))
	f32.AddScalar(centered, samples, -f32.Mean(samples))
	power := float64(f32.SumOfSquares(centered)) / float64(len(samples))
	switch seconds, maxSeconds := float64(len(samples))/float64(rate), features.MaxWindowSamples/rate; {
	case len(samples) < int(MinSeconds*float64(rate)):
		return nil, fmt.Errorf("duration is %.3g s, expected at least %g s", seconds, MinSeconds)
	case len(samples) > features.MaxWindowSamples:
		return nil, fmt.Errorf("duration is %.1f s, expected at most %d s; select a segment", seconds, maxSeconds)
	case math.IsNaN(power) || math.IsInf(power, 0):
		return nil, fmt.Errorf("mean power is %g, expected finite samples", power)
	case silence.Is(samples):
		return nil, errors.New("it is silent, so it has no statistics")
	}
	s, err := extractStatistics(centered, rate)
	if err == nil {
		s.level = 10 * math.Log10(power)
	}
	return s, err
}

func extractStatistics(samples []float32, rate int) (*Statistics, error) {
	extractor, err := features.New(features.Settings{Preset: features.McDermott, Rate: rate, Families: Families()})
	if err != nil {
		return nil, err
	}
	vector := make([]float32, extractor.Size())
	extractor.Measure(vector, samples)
	s := &Statistics{rate: rate, values: map[string][]float32{}}
	for _, f := range extractor.Families() {
		s.values[f.Name], vector = vector[:f.Size()], vector[f.Size():]
	}
	return s, nil
}

// ErrNotStatistics means that the input to [Read] is not exported statistics.
var ErrNotStatistics = errors.New("not statistics of the mcdermott preset in JSON")

// Read parses one recording's output from "earshot features --preset mcdermott --format json".
// A rate of 0 is the one that it records, or else [DefaultRate]. Of the families, only band_var is required.
func Read(r io.Reader, rate int) (*Statistics, error) {
	const maxBytes = 16 << 20
	const defaultLevelDBFS = -26 // exported statistics omit the level
	text, err := table.Read(r, maxBytes)
	if err != nil {
		return nil, err
	}
	var object map[string]any
	decoder := json.NewDecoder(strings.NewReader(text))
	if err := decoder.Decode(&object); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNotStatistics, err)
	}
	settings, _ := object["settings"].(map[string]any)
	exportRate, hasRate := settings["rate"].(float64)
	rate = cmp.Or(rate, int(exportRate), DefaultRate)
	if hasRate && rate != int(exportRate) {
		return nil, fmt.Errorf("the statistics were measured at %g Hz, but the rate is %d Hz", exportRate, rate)
	}
	if err := ValidateRate(rate); err != nil {
		return nil, err
	}
	s := &Statistics{rate: rate, level: defaultLevelDBFS, values: map[string][]float32{}}
	for _, f := range families {
		if nested, found := object[f.name]; found || f.name == bandVariance {
			s.values[f.name] = appendFlattened(nil, nested)
			if err := f.validateValues(s.values[f.name]); err != nil {
				return nil, fmt.Errorf("%w: %w", ErrNotStatistics, err)
			}
		}
	}
	if decoder.More() {
		return nil, errors.New("found statistics of several recordings or windows, expected one; keep one line")
	}
	s.normalizeLevel()
	return s, nil
}

// appendFlattened appends the numbers in nested JSON arrays.
func appendFlattened(values []float32, nested any) []float32 {
	switch v := nested.(type) {
	case float64:
		return append(values, float32(v))
	case []any:
		for _, element := range v {
			values = appendFlattened(values, element)
		}
	}
	return values
}

func (f family) validateValues(values []float32) error {
	const maxMagnitude = 1e7 // no kurtosis exceeds the number of samples
	const minPeakVariance = 1e-9 * totalVariance
	switch {
	case len(values) != f.valueCount():
		return fmt.Errorf("%s has %d values, expected %d", f.name, len(values), f.valueCount())
	case f.transform != linear && f32.Min(values) < 0, f32.MaxAbs(values) > maxMagnitude,
		f.name == bandVariance && f32.Max(values) < minPeakVariance:
		return fmt.Errorf("%s is out of range, with values from %g to %g", f.name, f32.Min(values), f32.Max(values))
	}
	return nil
}

// Blend interpolates between a, at fraction 0, and b, at 1. The result is one new
// texture, not a mixture of the two, and has the families that both have.
func Blend(a, b *Statistics, fraction float64) (*Statistics, error) {
	switch {
	case !(fraction >= 0 && fraction <= 1):
		return nil, fmt.Errorf("blend fraction is %g, expected 0 to 1", fraction)
	case a.rate != b.rate:
		return nil, fmt.Errorf("cannot blend textures measured at %d and %d Hz", a.rate, b.rate)
	}
	s := &Statistics{rate: a.rate, level: a.level + fraction*(b.level-a.level), values: map[string][]float32{}}
	for name, from := range a.values {
		for i, to := range b.values[name] {
			x, y := float64(from[i]), float64(to)
			value := x + fraction*(y-x)
			if name == bandVariance || name == envelopeMean { // levels are interpolated in decibels
				value = math.Pow(x, 1-fraction) * math.Pow(y, fraction)
			}
			s.values[name] = append(s.values[name], float32(value))
		}
	}
	s.normalizeLevel()
	return s, nil
}

// normalizeLevel scales the bands so that their variances sum to totalVariance.
func (s *Statistics) normalizeLevel() {
	variances, means := s.values[bandVariance], s.values[envelopeMean]
	gain := totalVariance / f32.Sum(variances)
	f32.Scale(variances, variances, gain)
	f32.Scale(means, means, float32(math.Pow(float64(gain), auditory.Compression/2)))
}

// computeAttenuationsDB returns each band's attenuation relative to the strongest.
func (s *Statistics) computeAttenuationsDB() (attenuations []float64) {
	maxVariance := slices.Max(s.values[bandVariance])
	for _, variance := range s.values[bandVariance] {
		attenuations = append(attenuations, 10*math.Log10(float64(maxVariance/variance)))
	}
	return attenuations
}
