package learn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/bits"
	"math/rand/v2"
	"slices"

	"github.com/earshot-audio/earshot/internal/num/kernel"
	"github.com/earshot-audio/earshot/internal/parallel"
)

// Tree is a decision tree that splits by Gini impurity, like scikit-learn's
// DecisionTreeClassifier. The seed breaks ties between columns.
type Tree struct {
	Depth int `param:"depth" default:"unlimited"` // the maximum number of splits on a path; 0 sets no limit
}

// Forest is a random forest, like scikit-learn's RandomForestClassifier: each tree is fitted to a
// bootstrap sample, and each split considers √columns columns. Zero fields take their defaults.
type Forest struct {
	Trees int `param:"trees" default:"100"`
	Depth int `param:"depth" default:"unlimited"`
}

// A forestModel averages the class fractions in its trees' leaves.
type forestModel struct {
	Trees []flatTree `json:"trees"`
}

// A treeModel is a forest of one tree, stored as its own kind.
type treeModel struct{ forestModel }

// Fit implements [Learner].
func (t Tree) Fit(ctx context.Context, data Data, seed uint64) (Classifier, error) {
	if err := data.validate(); err != nil {
		return nil, err
	}
	builder := giniBuilder{Data: data, maxDepth: t.Depth, maxFeatures: len(data.Rows[0])}
	if err := builder.rankColumns(ctx, 1); err != nil {
		return nil, err
	}
	tree := builder.buildTree(ctx, slices.Repeat([]int{1}, len(data.Rows)), rand.New(rand.NewPCG(seed, 0)))
	return &treeModel{forestModel{[]flatTree{tree}}}, context.Cause(ctx)
}

// Fit implements [Learner].
func (f Forest) Fit(ctx context.Context, data Data, seed uint64) (Classifier, error) {
	const defaultTrees = 100
	if err := data.validate(); err != nil {
		return nil, err
	}
	m := &forestModel{make([]flatTree, cmp.Or(f.Trees, defaultTrees))}
	builder := giniBuilder{Data: data, maxDepth: f.Depth, maxFeatures: int(math.Sqrt(float64(len(data.Rows[0]))))}
	if err := builder.rankColumns(ctx, len(m.Trees)); err != nil {
		return nil, err
	}
	return m, parallel.Try(ctx, len(m.Trees), func(i int) error {
		random := rand.New(rand.NewPCG(seed, uint64(i)))
		weights := make([]int, len(data.Rows))
		for range weights {
			weights[random.IntN(len(weights))]++
		}
		m.Trees[i] = builder.buildTree(ctx, weights, random)
		return nil
	})
}

func (m *forestModel) Probabilities(dst []float64, row []float32) {
	clear(dst)
	for i := range m.Trees {
		m.Trees[i].addScores(dst, row)
	}
	total := 0.0
	for _, score := range dst {
		total += score
	}
	for class := range dst {
		dst[class] /= total
	}
}

func (m *forestModel) Validate(columnCount, classCount int) error {
	if len(m.Trees) == 0 {
		return errors.New("len(Trees) is 0, expected at least 1")
	}
	if err := validateTrees(m.Trees, columnCount, classCount); err != nil {
		return err
	}
	return validateEach("Trees", m.Trees, func(tree flatTree) error {
		for node, column := range tree.Column {
			if column < 0 && tree.Value[node] <= 0 {
				return fmt.Errorf("node %d has Value %g, expected a positive class fraction", node, tree.Value[node])
			}
		}
		return nil
	})
}

// A giniBuilder builds classification trees that minimise Gini impurity.
type giniBuilder struct {
	Data
	maxDepth    int // 0 sets no limit
	maxFeatures int // the number of columns that a split considers
	columns     []rankedColumn

	// The remaining fields belong to one call of buildTree.
	tree                     flatTree
	weights                  []int // by row
	random                   *rand.Rand
	candidates               []int    // the column indices, in the order last drawn
	rankBitmap               []uint64 // zero between uses
	keys                     []uint64
	sortedRows               []uint32
	nodeWeights, leftWeights []int // by class
}

// A rankedColumn that has no ranks is sorted in each node.
type rankedColumn struct {
	sortedColumn
	ranks []uint32 // each row's index in steps
}

// rankColumns sets b.columns. It presorts them only if treeCount trees amortise the cost.
func (b *giniBuilder) rankColumns(ctx context.Context, treeCount int) error {
	b.columns = make([]rankedColumn, len(b.Rows[0]))
	for j := range b.columns {
		b.columns[j].index = j
	}
	if treeCount*b.maxFeatures*4 < len(b.columns) { // each level visits under a quarter of the columns
		return nil
	}
	sorted, err := sortColumns(ctx, b.Rows)
	parallel.For(len(sorted), func(j int) {
		ranks := make([]uint32, len(b.Rows))
		for rank, step := range sorted[j].steps {
			ranks[step.Row] = uint32(rank)
		}
		b.columns[sorted[j].index] = rankedColumn{sorted[j], ranks}
	})
	return err
}

// buildTree works on a copy of b, so calls may be concurrent. It stops splitting if ctx ends.
func (b giniBuilder) buildTree(ctx context.Context, weights []int, random *rand.Rand) flatTree {
	b.weights, b.random = weights, random
	b.candidates = random.Perm(len(b.columns))
	b.rankBitmap = make([]uint64, (len(weights)+63)/64)
	b.sortedRows = make([]uint32, len(weights))
	b.nodeWeights, b.leftWeights = make([]int, b.Classes), make([]int, b.Classes)
	var rows []uint32
	for row, weight := range weights {
		if weight > 0 {
			rows = append(rows, uint32(row))
		}
	}
	b.buildNode(ctx, b.tree.addNode(), rows, 0)
	return b.tree
}

func (b *giniBuilder) buildNode(ctx context.Context, node int, rows []uint32, depth int) {
	totalWeight := 0
	clear(b.nodeWeights)
	for _, row := range rows {
		b.nodeWeights[b.Labels[row]] += b.weights[row]
		totalWeight += b.weights[row]
	}
	var column *rankedColumn
	var cut int
	if slices.Max(b.nodeWeights) < totalWeight && (b.maxDepth == 0 || depth < b.maxDepth) && ctx.Err() == nil {
		column, cut = b.findBestSplit(rows, totalWeight)
	}
	if column == nil {
		b.setLeaf(node, totalWeight)
		return
	}
	copy(rows, b.sortRows(rows, column))
	below, above := b.Rows[rows[cut-1]][column.index], b.Rows[rows[cut]][column.index]
	left, right := b.tree.setSplit(node, column.index, below, above)
	b.buildNode(ctx, left, rows[:cut], depth+1)
	b.buildNode(ctx, right, rows[cut:], depth+1)
}

func (b *giniBuilder) setLeaf(node, totalWeight int) {
	remaining := totalWeight
	for class, weight := range b.nodeWeights {
		if weight == 0 {
			continue
		}
		b.tree.setScore(node, class, float64(weight)/float64(totalWeight))
		remaining -= weight
		if remaining > 0 {
			next := b.tree.addNode()
			b.tree.Next[node] = int32(next)
			node = next
		}
	}
}

// findBestSplit draws columns until maxFeatures of them vary over rows. It returns the
// best, or nil, and its cut: the number of rows in the left child.
func (b *giniBuilder) findBestSplit(rows []uint32, totalWeight int) (best *rankedColumn, bestCut int) {
	bestPurity, varyingCount := 0.0, 0
	for i := 0; i < len(b.candidates) && varyingCount < b.maxFeatures; i++ {
		j := i + b.random.IntN(len(b.candidates)-i)
		b.candidates[i], b.candidates[j] = b.candidates[j], b.candidates[i]
		column := &b.columns[b.candidates[i]]
		sorted := b.sortRows(rows, column)
		if !b.isLess(column, sorted[0], sorted[len(rows)-1]) {
			continue
		}
		varyingCount++
		if purity, cut := b.findBestCut(sorted, column, totalWeight, bestPurity); cut > 0 {
			best, bestPurity, bestCut = column, purity, cut
		}
	}
	return best, bestCut
}

func (b *giniBuilder) isLess(column *rankedColumn, row, other uint32) bool {
	return b.Rows[row][column.index] < b.Rows[other][column.index]
}

// sortRows returns rows by ascending value in column, in a slice that the next call reuses.
func (b *giniBuilder) sortRows(rows []uint32, column *rankedColumn) []uint32 {
	const maxWordsPerRow = 16 // beyond this, sorting is faster than scanning the bitmap
	sorted, bitmap := b.sortedRows[:len(rows)], b.rankBitmap
	ranks, steps := column.ranks, column.steps
	if ranks == nil || len(bitmap) > maxWordsPerRow*len(rows) {
		keys := kernel.Resize(&b.keys, 2*len(rows))[:len(rows)]
		for i, row := range rows {
			keys[i] = makeSortKey(b.Rows[row][column.index], row)
		}
		sortKeys(keys, b.keys[len(rows):])
		for i, key := range keys {
			sorted[i] = uint32(key)
		}
		return sorted
	}
	// Ranks are distinct, so setting their bits sorts them.
	for _, row := range rows {
		bitmap[ranks[row]/64] |= 1 << (ranks[row] % 64)
	}
	next := 0
	for i, word := range bitmap {
		for ; word != 0; word &= word - 1 {
			sorted[next] = steps[64*i+bits.TrailingZeros64(word)].Row
			next++
		}
	}
	clear(bitmap)
	return sorted
}

// findBestCut returns the highest purity above bestPurity and its cut, which is 0 if there is none. Purity
// is Σ (class weight)² / weight, summed over both children; raising it lowers their weighted Gini impurity.
func (b *giniBuilder) findBestCut(rows []uint32, column *rankedColumn, total int, bestPurity float64) (float64, int) {
	leftWeights, nodeWeights, labels, weights := b.leftWeights, b.nodeWeights, b.Labels, b.weights
	clear(leftWeights)
	var cut, leftTotal, leftSquares, rightSquares int
	for _, weight := range nodeWeights {
		rightSquares += weight * weight
	}
	for i, row := range rows[:len(rows)-1] {
		class, weight := labels[row], weights[row]
		change := weight * (2*leftWeights[class] + weight)
		leftSquares += change
		rightSquares += change - 2*weight*nodeWeights[class]
		leftWeights[class] += weight
		leftTotal += weight
		left, right := float64(leftTotal), float64(total-leftTotal)
		purity := (float64(leftSquares)*right + float64(rightSquares)*left) / (left * right)
		if purity > bestPurity && b.isLess(column, row, rows[i+1]) {
			bestPurity, cut = purity, i+1
		}
	}
	return bestPurity, cut
}
