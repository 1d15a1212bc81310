package kernel

// SplitLanes is the number of sets in a [SplitTable].
const SplitLanes = lanes

// A SortedEntry is one element of a sorted feature column.
type SortedEntry struct {
	IsBoundary float32 // 1 if the next value is greater, otherwise 0
	Row        uint32
}

// A SplitTable holds one set of rows per vector lane, with a value for each member,
// to evaluate a regression tree's splits of all the sets at once.
type SplitTable struct {
	rows  []splitRow
	sizes [lanes]float32
}

type splitRow struct{ values, members [lanes]float32 }

// Reset empties the sets, whose members will be row indexes below rowCount.
func (t *SplitTable) Reset(rowCount int) {
	clear(Resize(&t.rows, rowCount))
	clear(t.sizes[:])
}

// Add inserts a row into a lane's set. The values of the complete set must sum to zero.
func (t *SplitTable) Add(lane int, row uint32, value float32) {
	t.rows[row].values[lane] = value
	t.rows[row].members[lane] = 1
	t.sizes[lane]++
}

// Gains writes each lane's maximum of (Σ left values)² / (left count · right count)
// over the gaps in steps, which must be a permutation of the table's rows. That
// is the variance reduction of the best split.
func (t *SplitTable) Gains(dst []float32, steps []SortedEntry) {
	dst, steps = dst[:lanes], steps[:len(t.rows)]
	if vectorized && len(steps) > 0 {
		one := float32(1)
		splitGains(&dst[0], &t.sizes[0], &one, &t.rows[0].values[0], &steps[0].IsBoundary, len(steps))
		return
	}
	clear(dst)
	for lane, size := range t.sizes {
		if size == 0 {
			continue
		}
		var sum, leftCount, best float32
		for _, step := range steps {
			row := &t.rows[step.Row]
			sum += row.values[lane]
			leftCount += row.members[lane]
			pairCount := leftCount * (size - leftCount)
			if pairCount == 0 {
				pairCount = 1
			}
			if gain := sum * sum * step.IsBoundary / pairCount; gain > best {
				best = gain
			}
		}
		dst[lane] = best
	}
}
