package learn_test

import (
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/earshot-audio/earshot/learn"
)

func ExampleStratifiedGroupFolds() {
	labels := []int{0, 0, 0, 0, 0, 1, 1, 1}
	groups := []int{7, 7, 7, 8, 8, 9, 9, 5}
	fmt.Println(learn.StratifiedGroupFolds(labels, groups, 2, 1))
	// Output: [0 0 0 1 1 1 1 0]
}

func TestFoldsNeverSplitGroups(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		labels := rapid.SliceOf(rapid.IntRange(0, 4)).Draw(t, "labels")
		groups := rapid.SliceOfN(rapid.IntRange(-3, 9), len(labels), len(labels)).Draw(t, "groups")
		k := rapid.IntRange(1, 6).Draw(t, "k")
		foldOf, used := map[int]int{}, map[int]bool{}
		for row, fold := range learn.StratifiedGroupFolds(labels, groups, k, rapid.Uint64().Draw(t, "seed")) {
			if earlier, ok := foldOf[groups[row]]; ok && earlier != fold {
				t.Fatalf("group %d is in folds %d and %d", groups[row], earlier, fold)
			}
			foldOf[groups[row]] = fold
			used[fold] = true
		}
		if expected := min(k, len(foldOf)); len(used) != expected {
			t.Fatalf("%d folds are used, expected %d", len(used), expected)
		}
	})
}

func TestFoldsAreStratified(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		labels := rapid.SliceOfN(rapid.IntRange(0, 3), 0, 200).Draw(t, "labels")
		var counts [4][5]int
		for row, fold := range learn.StratifiedGroupFolds(labels, nil, 5, rapid.Uint64().Draw(t, "seed")) {
			counts[labels[row]][fold]++
		}
		for class, byFold := range counts {
			if slices.Max(byFold[:])-slices.Min(byFold[:]) > 1 {
				t.Fatalf("class %d is distributed as %v", class, byFold)
			}
		}
	})
}

func TestFoldsDependOnSeed(t *testing.T) {
	assignFolds := func(seed uint64) []int { return learn.StratifiedGroupFolds(make([]int, 50), nil, 5, seed) }
	first := assignFolds(1)
	if !slices.Equal(first, assignFolds(1)) || slices.Equal(first, assignFolds(2)) {
		t.Error("expected the same folds from one seed and others from another")
	}
}
