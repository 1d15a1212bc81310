package learn

import (
	"cmp"
	"math/rand/v2"
	"slices"
)

// StratifiedGroupFolds assigns each row a fold from 0 to k-1, for k ≥ 1. All rows of a group
// share a fold, and each class is spread over the folds as evenly as its groups allow. If groups
// is nil, every row is its own group. With fewer than k groups, the last folds are empty.
//
// The result depends on the seed and on the order of the rows, but not on which
// numbers identify the classes and groups.
func StratifiedGroupFolds(labels, groups []int, k int, seed uint64) []int {
	members := groupRows(len(labels), groups)
	rand.New(rand.NewPCG(seed, 0)).Shuffle(len(members), func(i, j int) {
		members[i], members[j] = members[j], members[i]
	})
	// Large groups go first, so that small ones can correct the imbalance.
	slices.SortStableFunc(members, func(a, b []int) int { return cmp.Compare(len(b), len(a)) })

	classSizes := map[int]float64{}
	assigned := map[int][]float64{} // row counts by class, then by fold
	for _, label := range labels {
		classSizes[label]++
	}
	for label := range classSizes {
		assigned[label] = make([]float64, k)
	}
	folds, foldSizes, costs := make([]int, len(labels)), make([]int, k), make([]float64, k)
	for _, rows := range members {
		// Choose the fold where rows add least to Σ (assigned / class size)². Ties go to the smallest.
		clear(costs)
		for _, row := range rows {
			classSize := classSizes[labels[row]]
			for fold, count := range assigned[labels[row]] {
				costs[fold] += count / (classSize * classSize)
			}
		}
		best := 0
		for fold, cost := range costs {
			if cost < costs[best] || cost == costs[best] && foldSizes[fold] < foldSizes[best] {
				best = fold
			}
		}
		for _, row := range rows {
			folds[row] = best
			assigned[labels[row]][best]++
		}
		foldSizes[best] += len(rows)
	}
	return folds
}

// groupRows lists each group's rows, in order of first appearance.
func groupRows(rowCount int, groups []int) (members [][]int) {
	indices := map[int]int{} // in members, by group
	for row := range rowCount {
		if groups == nil {
			members = append(members, []int{row})
		} else if i, ok := indices[groups[row]]; ok {
			members[i] = append(members[i], row)
		} else {
			indices[groups[row]] = len(members)
			members = append(members, []int{row})
		}
	}
	return members
}

// FoldRows returns the rows outside a fold and the rows in it.
func FoldRows(folds []int, fold int) (training, test []int) {
	for row, f := range folds {
		if f == fold {
			test = append(test, row)
		} else {
			training = append(training, row)
		}
	}
	return training, test
}
