package training

import (
	"math"
	"slices"
	"testing"

	"github.com/earshot-audio/earshot/dataset"
)

// newItems returns a label each second in one recording.
func newItems(path, label string, durations ...float64) (items []dataset.Item) {
	for i, duration := range durations {
		items = append(items, dataset.Item{Path: path, Label: label, Start: float64(i), End: float64(i) + duration})
	}
	return items
}

func TestRareShortClassSetsTheHop(t *testing.T) {
	d := &dataset.Dataset{Items: slices.Concat(
		newItems("a", "pulse", 0.003),
		newItems("a", "syllable", slices.Repeat([]float64{0.08}, 20)...),
		newItems("a", "hoot", 0.8),
		newItems("a", "engine", 4, 5),
		[]dataset.Item{{Path: "b", Label: "rain"}, {Path: "a", Label: dataset.Background, End: 0.1}},
	)}
	selected, excluded := SelectCallClasses(d)
	if !slices.Equal(selected, []string{"pulse", "syllable"}) || !slices.Equal(excluded, []string{"hoot"}) {
		t.Errorf("selected is %q and excluded is %q", selected, excluded)
	}
	if hop := hopSeconds(d.Items, selected); math.Abs(hop-0.001) > 1e-9 {
		t.Errorf("the hop is %g s, expected 0.001", hop)
	}
}

func TestBoutWeightSeparatesSpeciesFromSyllables(t *testing.T) {
	durations, classes := slices.Repeat([]float64{0.1}, 31), []string{"a", "b"}
	// Each recording has 30 adjacent pairs, and chance agreement is 1/2: κ = (60 − 30)/(60 + 20)/(1 − 1/2).
	species := slices.Concat(newItems("1", "a", durations...), newItems("2", "b", durations...))
	if weight := estimateBoutWeight(species, classes, 1.5); weight != 0.75 {
		t.Errorf("the weight for species is %g, expected 0.75", weight)
	}
	syllables := slices.Concat(newItems("1", "a", durations...), newItems("1", "b", durations...))
	if weight := estimateBoutWeight(syllables, classes, 1.5); weight != 0 {
		t.Errorf("the weight for syllables is %g, expected 0", weight)
	}
}
