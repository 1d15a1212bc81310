package study

import (
	"fmt"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/earshot-audio/earshot/sketch"
)

// Claims tests those of the paper's conclusions that the results of [Compressed.Run] cover.
func (c Compressed) Claims(results []CompressedResult) (claims []Claim) {
	// average is NaN unless there is a result of the method that accept takes.
	average := func(method sketch.Method, accept func(CompressedResult) bool) float64 {
		var accuracies []float64
		for _, r := range results {
			if r.Method == method && accept(r) {
				accuracies = append(accuracies, r.Accuracy)
			}
		}
		return computeMean(accuracies)
	}
	add := func(holds bool, statement, format string, accuracies ...float64) {
		if !floats.HasNaN(accuracies) {
			claims = append(claims, newClaim(holds, statement, format, accuracies...))
		}
	}
	if c.Exemplars {
		isClearest := func(r CompressedResult) bool {
			return r.Size == slices.Max(c.Sizes) &&
				r.Ratio == slices.Max(c.Ratios)
		}
		waveform, statistics := average(sketch.CS, isClearest), average(Statistics, isClearest)
		setting := fmt.Sprintf("at M = %d and %g dB", slices.Max(c.Sizes), slices.Max(c.Ratios))
		add(waveform > 0.5, "CS may extend to many exemplars (a conjecture)", setting+", %s; statistics %s", waveform,
			statistics)
		return claims
	}
	const nearPerfect = 0.9
	headline := average(sketch.CS, func(r CompressedResult) bool { return r.Size == 128 && r.Ratio == -20 })
	add(headline >= nearPerfect, "CS is near perfect at -20 dB with M = 128", "%s", headline)
	isSmall := func(r CompressedResult) bool { return r.Size < 8 }
	cs, maxf := average(sketch.CS, isSmall), average(sketch.MaxF, isSmall)
	add(cs < maxf, "CS is poorer than MAXF below M = 8", "%s against %s, on average", cs, maxf)
	isLarge := func(r CompressedResult) bool { return r.Size >= 16 }
	cs, maxf = average(sketch.CS, isLarge), average(sketch.MaxF, isLarge)
	add(cs >= maxf, "CS matches or beats MAXF from M = 16", "%s against %s, on average", cs, maxf)
	isAny := func(CompressedResult) bool { return true }
	cs, maxf = average(sketch.CS, isAny), average(sketch.MaxF, isAny)
	randf := average(sketch.RandF, isAny)
	add(randf < min(cs, maxf), "RANDF is the poorest overall", "%s; CS %s, MAXF %s", randf, cs, maxf)
	return claims
}
