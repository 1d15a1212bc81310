package learn

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/earshot-audio/earshot/internal/num/kernel"
	"github.com/earshot-audio/earshot/internal/parallel"
)

// A flatTree is a fitted tree, as parallel arrays of nodes. Node 0 is the root. A node is:
//
//   - a split (Column ≥ 0): go to Next when row[Column] ≤ Value, otherwise to Next+1;
//   - a score (Column < 0): add Value to class ^Column, then go to Next, or stop if Next is 0.
//
// A leaf is a linked list of scores, so it stores only the classes that it contains.
type flatTree struct {
	Column packed[int32]   `json:"column"`
	Value  packed[float32] `json:"value"`
	Next   packed[int32]   `json:"next"`
}

// addNode appends a zero node and returns its index.
func (t *flatTree) addNode() int {
	t.Column = append(t.Column, 0)
	t.Value = append(t.Value, 0)
	t.Next = append(t.Next, 0)
	return len(t.Next) - 1
}

// setSplit makes node a split between two adjacent values of a column, and returns its new children.
func (t *flatTree) setSplit(node, column int, below, above float32) (left, right int) {
	left = t.addNode()
	t.Column[node] = int32(column)
	t.Next[node] = int32(left)
	threshold := below/2 + above/2
	if threshold < below || threshold >= above { // by rounding
		threshold = below
	}
	t.Value[node] = threshold
	return left, t.addNode()
}

func (t *flatTree) setScore(node, class int, value float64) {
	t.Column[node] = ^int32(class)
	t.Value[node] = float32(value)
}

// addScores adds the scores of the leaf that row reaches.
func (t *flatTree) addScores(scores []float64, row []float32) {
	for node := int32(0); ; {
		column, value, next := t.Column[node], t.Value[node], t.Next[node]
		switch {
		case column < 0:
			scores[^column] += float64(value)
		case row[column] > value:
			next++
		}
		if next == 0 {
			return
		}
		node = next
	}
}

// validateTrees returns an error unless every traversal stays in bounds and terminates.
func validateTrees(trees []flatTree, columnCount, classCount int) error {
	return validateEach("Trees", trees, func(t flatTree) error {
		size := len(t.Next)
		for node, column := range t.Column[:min(size, len(t.Column))] {
			next := int(t.Next[node])
			isSplit := column >= 0 && int(column) < columnCount && node < next && next < size-1
			isScore := column < 0 && int(^column) < classCount && (next == 0 || node < next && next < size)
			if !isSplit && !isScore {
				return fmt.Errorf("node %d has Column %d and Next %d, invalid for %d columns, %d classes and %d nodes",
					node, column, next, columnCount, classCount, size)
			}
		}
		return cmp.Or(
			validateRange("len(Next)", size, 1, math.MaxInt32),
			validateLength("Column", t.Column, size),
			validateVector("Value", t.Value, size),
		)
	})
}

// A sortedColumn lists the rows by ascending value, so that a split search need not sort them.
type sortedColumn struct {
	index int // in the data
	steps []kernel.SortedEntry
}

// sortColumns sorts every column that is not constant.
func sortColumns(ctx context.Context, rows [][]float32) ([]sortedColumn, error) {
	const columnsPerCacheLine = 16
	n, columns := len(rows), make([]sortedColumn, len(rows[0]))
	err := parallel.TryBlocks(ctx, len(columns), columnsPerCacheLine, func(start, end int) {
		keys, buffer := make([]uint64, (end-start)*n), make([]uint64, n)
		for i, row := range rows {
			for j, x := range row[start:end] {
				keys[j*n+i] = makeSortKey(x, uint32(i))
			}
		}
		steps := make([]kernel.SortedEntry, len(keys))
		for j := range end - start {
			columns[start+j] = sortedColumn{start + j, sortSteps(steps[j*n:][:n], keys[j*n:][:n], buffer)}
		}
	})
	return slices.DeleteFunc(columns, func(c sortedColumn) bool { return c.steps == nil }), err
}

// makeSortKey returns an integer that sorts as x does, with row in its low 32 bits.
func makeSortKey(x float32, row uint32) uint64 {
	bits := math.Float32bits(x + 0) // adding 0 turns -0 into 0
	return uint64(bits^(uint32(int32(bits)>>31)|1<<31))<<32 | uint64(row)
}

// sortSteps fills steps from keys and returns it, or nil if the values are all equal.
func sortSteps(steps []kernel.SortedEntry, keys, buffer []uint64) []kernel.SortedEntry {
	sortKeys(keys, buffer)
	last := len(keys) - 1
	if keys[0]>>32 == keys[last]>>32 {
		return nil
	}
	for i, key := range keys {
		steps[i].Row = uint32(key)
		if i < last && keys[i+1]>>32 != key>>32 {
			steps[i].IsBoundary = 1
		}
	}
	return steps
}

// sortKeys orders keys by their high 32 bits. buffer must be as long as keys.
func sortKeys(keys, buffer []uint64) {
	const minRadixSortKeys = 64 // for longer inputs, a radix sort is several times as fast as slices.Sort
	if len(keys) < minRadixSortKeys {
		slices.Sort(keys)
		return
	}
	var histograms [4][256]uint32
	for _, key := range keys {
		histograms[0][uint8(key>>32)]++
		histograms[1][uint8(key>>40)]++
		histograms[2][uint8(key>>48)]++
		histograms[3][uint8(key>>56)]++
	}
	for digit := range histograms {
		offsets, total := &histograms[digit], uint32(0)
		for i := range offsets { // exclusive prefix sum
			offsets[i], total = total, total+offsets[i]
		}
		shift := (32 + 8*digit) & 63
		for _, key := range keys {
			bucket := uint8(key >> shift)
			buffer[offsets[bucket]] = key
			offsets[bucket]++
		}
		keys, buffer = buffer, keys
	}
}
