package learn

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/earshot-audio/earshot/internal/num/kernel"
	"github.com/earshot-audio/earshot/internal/parallel"
)

// Boosting is gradient boosting on the log loss, like scikit-learn's GradientBoostingClassifier:
// each round fits a regression tree to every class's residuals, by exact splits, and takes a Newton
// step in each leaf. The seed breaks ties between columns. Zero fields take their defaults.
type Boosting struct {
	Rounds int     `param:"rounds" default:"100"`
	Depth  int     `param:"depth" default:"3"`
	Rate   float64 `param:"rate" default:"0.1"` // the learning rate
}

type boostingModel struct {
	Classes   classList       `json:"seen"`
	LogPriors packed[float32] `json:"prior"` // one per element of Classes
	Trees     []flatTree      `json:"trees"`
}

// Fit implements [Learner].
func (b Boosting) Fit(ctx context.Context, data Data, seed uint64) (Classifier, error) {
	const defaultRounds, defaultDepth, defaultRate = 100, 3, 0.1
	if err := data.validate(); err != nil {
		return nil, err
	}
	columns, err := sortColumns(ctx, data.Rows)
	if err != nil {
		return nil, err
	}
	classes, labels := encodeLabels(data.Labels)
	m := &boostingModel{Classes: classes}
	for _, count := range countLabels(labels, len(classes)) {
		m.LogPriors = append(m.LogPriors, float32(math.Log(float64(count)/float64(len(labels)))))
	}
	logits := make([][]float64, len(labels))
	for row := range logits {
		logits[row] = make([]float64, len(classes))
		m.computeLogits(logits[row], data.Rows[row])
	}
	// Of two classes only the second needs trees. K > 2 classes take (K-1)/K of
	// a Newton step (Friedman 2001, equation 32).
	firstClass, shrinkage := 1, cmp.Or(b.Rate, defaultRate)
	if len(classes) > 2 {
		firstClass = 0
		shrinkage = shrinkage * float64(len(classes)-1) / float64(len(classes))
	}
	random := rand.New(rand.NewPCG(seed, 0))
	maxDepth := cmp.Or(b.Depth, defaultDepth)
	builder := regressionBuilder{rows: data.Rows, columns: columns, maxDepth: maxDepth, shrinkage: shrinkage}
	for range cmp.Or(b.Rounds, defaultRounds) {
		random.Shuffle(len(columns), func(i, j int) { columns[i], columns[j] = columns[j], columns[i] })
		trees, err := builder.buildTrees(ctx, computeResiduals(logits, labels)[firstClass:])
		if err != nil {
			return nil, err
		}
		for i := range trees {
			for row, values := range data.Rows {
				trees[i].addScores(logits[row], values)
			}
		}
		m.Trees = append(m.Trees, trees...)
	}
	return m, nil
}

// classResiduals holds y − p for one class, by row.
type classResiduals struct {
	class     int
	residuals []float64
}

func computeResiduals(logits [][]float64, labels []int) []classResiduals {
	byClass := make([]classResiduals, len(logits[0]))
	for class := range byClass {
		byClass[class] = classResiduals{class, make([]float64, len(labels))}
	}
	for row, label := range labels {
		gradient := slices.Clone(logits[row])
		softmax(gradient)
		gradient[label]--
		for class := range gradient {
			byClass[class].residuals[row] = -gradient[class]
		}
	}
	return byClass
}

func (m *boostingModel) computeLogits(dst []float64, row []float32) {
	for class, logPrior := range m.LogPriors {
		dst[class] = float64(logPrior)
	}
	for i := range m.Trees {
		m.Trees[i].addScores(dst, row)
	}
}

func (m *boostingModel) Probabilities(dst []float64, row []float32) {
	m.computeLogits(dst, row)
	decodeLogits(dst, m.Classes)
}

func (m *boostingModel) Validate(columnCount, classCount int) error {
	return cmp.Or(
		validateClasses(m.Classes, classCount),
		validateVector("LogPriors", m.LogPriors, len(m.Classes)),
		validateTrees(m.Trees, columnCount, len(m.Classes)),
	)
}

// A regressionBuilder builds one round's trees together, breadth first. A level's nodes, from
// all trees, occupy SIMD lanes, so one scan of a sorted column evaluates splits for several.
type regressionBuilder struct {
	rows      [][]float32
	columns   []sortedColumn
	maxDepth  int
	shrinkage float64 // the factor on each leaf's Newton step
	tables    []kernel.SplitTable
}

// A pendingNode has yet to become a split or a leaf.
type pendingNode struct {
	classResiduals
	tree  *flatTree
	index int // in tree
	rows  []uint32
}

// buildTrees returns a tree for each element of targets.
func (b *regressionBuilder) buildTrees(ctx context.Context, targets []classResiduals) ([]flatTree, error) {
	const batchRows = 1 << 13 // so that a batch's tables fit in the L2 cache
	allRows := make([]uint32, len(b.rows))
	for row := range allRows {
		allRows[row] = uint32(row)
	}
	trees := make([]flatTree, len(targets))
	var level []pendingNode
	for i, target := range targets {
		level = append(level, pendingNode{target, &trees[i], trees[i].addNode(), allRows})
	}
	for depth := 0; len(level) > 0; depth++ {
		var splittable, children []pendingNode
		for _, node := range level {
			if depth == b.maxDepth || len(b.columns) == 0 || node.isPure() {
				b.setLeaf(node)
			} else {
				splittable = append(splittable, node)
			}
		}
		for batch := range slices.Chunk(splittable, kernel.SplitLanes*max(1, batchRows/len(b.rows))) {
			columns, err := b.findBestColumns(ctx, batch)
			if err != nil {
				return nil, err
			}
			for i, node := range batch {
				children = append(children, b.splitNode(node, columns[i])...)
			}
		}
		level = children
	}
	return trees, context.Cause(ctx)
}

func (n pendingNode) meanResidual() float64 {
	sum := 0.0
	for _, row := range n.rows {
		sum += n.residuals[row]
	}
	return sum / float64(len(n.rows))
}

// isPure reports whether the residuals' variance is within rounding error of 0.
func (n pendingNode) isPure() bool {
	const machineEpsilon = 0x1p-52
	mean, squares := n.meanResidual(), 0.0
	for _, row := range n.rows {
		squares += (n.residuals[row] - mean) * (n.residuals[row] - mean)
	}
	return squares <= machineEpsilon*float64(len(n.rows))
}

func (b *regressionBuilder) setLeaf(node pendingNode) {
	const minHessian = 1e-20 // keeps the step within float32
	var sum, hessian float64
	for _, row := range node.rows {
		p := math.Abs(node.residuals[row]) // the probability or its complement
		sum += node.residuals[row]
		hessian += p * (1 - p)
	}
	node.tree.setScore(node.index, node.class, b.shrinkage*sum/max(hessian, minHessian))
}

// findBestColumns returns the column on which each node splits best: the first, in a tie.
func (b *regressionBuilder) findBestColumns(ctx context.Context, nodes []pendingNode) ([]sortedColumn, error) {
	const lanes, columnsPerBlock = kernel.SplitLanes, 32
	tables := kernel.Resize(&b.tables, (len(nodes)+lanes-1)/lanes)
	for t := range tables {
		tables[t].Reset(len(b.rows))
	}
	for i, node := range nodes { // each lane holds one node's centred residuals
		mean := node.meanResidual()
		for _, row := range node.rows {
			tables[i/lanes].Add(i%lanes, row, float32(node.residuals[row]-mean))
		}
	}
	width := len(tables) * lanes
	gains := make([]float32, len(b.columns)*width)
	err := parallel.TryBlocks(ctx, len(b.columns), columnsPerBlock, func(start, end int) {
		for t := range tables {
			for j := start; j < end; j++ {
				tables[t].Gains(gains[j*width+t*lanes:], b.columns[j].steps)
			}
		}
	})
	best, bestGains := slices.Repeat(b.columns[:1], len(nodes)), gains[:len(nodes)]
	for j, column := range b.columns {
		for i, gain := range gains[j*width:][:len(nodes)] {
			if gain > bestGains[i] {
				best[i], bestGains[i] = column, gain
			}
		}
	}
	return best, err
}

// splitNode splits node where column lowers its squared error most, and returns the
// children. If column is constant over its rows, node becomes a leaf.
func (b *regressionBuilder) splitNode(node pendingNode, column sortedColumn) []pendingNode {
	isMember := make([]bool, len(b.rows))
	for _, row := range node.rows {
		isMember[row] = true
	}
	sorted := make([]uint32, 0, len(node.rows))
	mean, leftSum := node.meanResidual(), 0.0
	bestGain, cut := -1.0, 0
	for _, step := range column.steps {
		if isMember[step.Row] {
			sorted = append(sorted, step.Row)
			leftSum += node.residuals[step.Row] - mean
		}
		if pairCount := len(sorted) * (len(node.rows) - len(sorted)); pairCount > 0 && step.IsBoundary > 0 {
			if gain := leftSum * leftSum / float64(pairCount); gain > bestGain {
				bestGain, cut = gain, len(sorted)
			}
		}
	}
	if cut == 0 {
		b.setLeaf(node)
		return nil
	}
	below, above := b.rows[sorted[cut-1]][column.index], b.rows[sorted[cut]][column.index]
	left, right := node.tree.setSplit(node.index, column.index, below, above)
	return []pendingNode{
		{node.classResiduals, node.tree, left, sorted[:cut]},
		{node.classResiduals, node.tree, right, sorted[cut:]},
	}
}
