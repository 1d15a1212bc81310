package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
)

// These charts are laid out by the browser, so their text keeps its size on a narrow screen.
// In both, NaN is time that was not recorded, and is hatched.

// Strips are bar charts on one horizontal axis, each scaled to its own maximum.
type Strips struct {
	Ticks []Tick // At is a fraction of the width
	Rows  []Strip
}

// A Strip is a row of [Strips].
type Strip struct {
	Label, Value, Note string
	Bars               []float64
	Underlines         []bool // by bar, or nil
}

// Paths returns SVG paths in units of bars by 100: of the recorded time, the bars, the highest ones and the underlines.
func (s Strip) Paths() (paths struct{ Recorded, Bars, Peak, Underlines string }) {
	const minHeight, maxHeight = 12, 86 // the lowest bar is still visible
	peak := IndexOfMaximum(s.Bars)
	for i, value := range s.Bars {
		if !math.IsNaN(value) {
			paths.Recorded += fmt.Sprintf("M%d.5 0v100", i)
		}
		if value > 0 {
			bar := fmt.Sprintf("M%d.5 92v-%.0f", i, max(minHeight, maxHeight*value/s.Bars[peak]))
			paths.Bars += bar
			if IsPeak(value, s.Bars[peak]) {
				paths.Peak += bar
			}
		}
		if s.Underlines != nil && s.Underlines[i] {
			paths.Underlines += fmt.Sprintf("M%d.5 92v8", i)
		}
	}
	return paths
}

// IsPeak reports whether a value equals the maximum, but for rounding.
func IsPeak(value, maximum float64) bool { return value >= maximum*(1-1e-6) }

// IndexOfMaximum returns the first index of the highest value that is not NaN.
func IndexOfMaximum(values []float64) int {
	return slices.Index(values, slices.MaxFunc(values, cmp.Compare))
}

// A DayGrid shades a cell for each day and hour.
type DayGrid struct {
	Title, Note string
	Ticks       []Tick      // of the days; At is a fraction of the width
	Values      [][]float64 // by day, then by hour
	Unit        string
}

// A GridLevel is the cells of one shade.
type GridLevel struct{ Path, Legend string }

// Levels returns that of 0, then those of equal ranges up to the maximum.
func (g DayGrid) Levels() []GridLevel {
	const shadeCount = 4
	maximum := slices.MaxFunc(slices.Concat(g.Values...), cmp.Compare)
	var paths [1 + shadeCount]strings.Builder
	for day, values := range g.Values {
		for hour, value := range values {
			if !math.IsNaN(value) {
				level := int(math.Ceil(shadeCount * value / max(maximum, math.SmallestNonzeroFloat64)))
				fmt.Fprintf(&paths[min(level, shadeCount)], "M%d %dv1", day, hour)
			}
		}
	}
	levels := []GridLevel{{paths[0].String(), "quiet"}}
	for level := 1; level <= shadeCount && maximum > 0; level++ {
		limit := maximum * float64(level) / shadeCount
		levels = append(levels, GridLevel{paths[level].String(), "≤ " + Number(limit, decimalsFor(maximum)).Text})
	}
	return levels
}

// decimalsFor gives small rates a decimal.
func decimalsFor(rate float64) int {
	if rate < 20 {
		return 1
	}
	return 0
}

// OffsetPercent returns a tick's position, for a style attribute.
func (t Tick) OffsetPercent() string { return fmt.Sprintf("%.2f%%", 100*t.At) }
