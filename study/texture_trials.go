package study

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/earshot-audio/earshot/features"
	"github.com/earshot-audio/earshot/internal/parallel"
	"github.com/earshot-audio/earshot/learn"
)

// A split assigns windows to folds.
type split struct {
	name      string
	folds     []int // by window
	testFolds []int // those that are held out in turn
}

func newRecordingSplit(folds []int) split {
	return split{SplitRecordings, folds, slices.Compact(slices.Sorted(slices.Values(folds)))}
}

// newWindowSplit tests only as many folds as it takes to show this split's large leakage.
func newWindowSplit(labels []int, foldCount int, seed uint64) split {
	const minTestWindows = 250
	s := split{name: SplitWindows, folds: learn.StratifiedGroupFolds(labels, nil, foldCount, seed)}
	for fold := 0; fold < min(foldCount, len(labels)) && fold*len(labels)/foldCount < minTestWindows; fold++ {
		s.testFolds = append(s.testFolds, fold)
	}
	return s
}

// A trial cross-validates one learner.
type trial struct {
	learner         learn.Learner
	data            learn.Data
	families        []features.Family     // of data; nil selects every column
	includesFamily  func(family int) bool // by index in families
	split           split
	trainingEighths int // the fraction of the training set to use; 0 is all
	onResult        func(trialResult)
}

type trialResult struct {
	trainingCount    int // mean windows per fold
	trainingAccuracy float64
	test             learn.Metrics
	spread           float64 // the standard deviation of the folds' test accuracies
}

type foldResult struct {
	trainingCount, correctCount int // of training windows
	testLabels                  []int
	testProbabilities           [][]float64
}

// runTrials fits every fold in parallel, then calls each trial's onResult in order.
func runTrials(ctx context.Context, trials []*trial, seed uint64, progress func(stage string, done, total int)) error {
	type job struct {
		*trial
		fold   int
		result *foldResult
	}
	var jobs []job
	results := make([][]foldResult, len(trials))
	for i, t := range trials {
		results[i] = make([]foldResult, len(t.split.testFolds))
		for j, fold := range t.split.testFolds {
			jobs = append(jobs, job{t, fold, &results[i][j]})
		}
	}
	// Interleaving fast and slow fits makes the rate of progress uniform.
	rand.New(rand.NewPCG(0, 0)).Shuffle(len(jobs), func(i, j int) { jobs[i], jobs[j] = jobs[j], jobs[i] })
	var mu sync.Mutex
	doneCount := 0
	err := parallel.Try(ctx, len(jobs), func(i int) (err error) {
		*jobs[i].result, err = jobs[i].runFold(ctx, jobs[i].fold, seed)
		mu.Lock()
		defer mu.Unlock()
		doneCount++
		if progress != nil {
			progress("learning", doneCount, len(jobs))
		}
		return err
	})
	if err != nil {
		return err
	}
	for i, t := range trials {
		t.onResult(poolFolds(results[i]))
	}
	return nil
}

func (t *trial) runFold(ctx context.Context, fold int, seed uint64) (foldResult, error) {
	data := selectFamilies(t.data, t.families, t.includesFamily)
	if t.split.name == SplitWindows {
		data.Groups = nil // so that a learner's inner validation also splits by window
	}
	trainingRows, testRows := learn.FoldRows(t.split.folds, fold)
	training, test := data.Subset(trainingRows), data.Subset(testRows)
	if t.trainingEighths > 0 {
		var rows []int
		for row, eighth := range learn.StratifiedGroupFolds(training.Labels, training.Groups, 8, seed) {
			if eighth < t.trainingEighths {
				rows = append(rows, row)
			}
		}
		training = training.Subset(rows)
	}
	classifier, err := t.learner.Fit(ctx, training, seed)
	if err != nil {
		return foldResult{}, err
	}
	correctCount := 0
	for row, probabilities := range learn.Predict(classifier, training) {
		if learn.ArgMax(probabilities) == training.Labels[row] {
			correctCount++
		}
	}
	return foldResult{len(training.Rows), correctCount, test.Labels, learn.Predict(classifier, test)}, nil
}

// selectFamilies returns data with only the columns of the included families.
func selectFamilies(data learn.Data, families []features.Family, isIncluded func(family int) bool) learn.Data {
	var included []features.Family
	for i, family := range families {
		if isIncluded(i) {
			included = append(included, family)
		}
	}
	if len(included) == len(families) {
		return data
	}
	selected := data
	selected.ColumnWeights = features.ColumnWeights(included)
	selected.Rows = make([][]float32, len(data.Rows))
	for row, values := range data.Rows {
		selected.Rows[row] = make([]float32, 0, len(selected.ColumnWeights))
		for i, family := range families {
			if isIncluded(i) {
				selected.Rows[row] = append(selected.Rows[row], values[:family.Size()]...)
			}
			values = values[family.Size():]
		}
	}
	return selected
}

func poolFolds(folds []foldResult) trialResult {
	var all foldResult
	var accuracies []float64
	for _, f := range folds {
		if len(f.testLabels) > 0 {
			accuracies = append(accuracies, learn.ComputeMetrics(f.testLabels, nil, f.testProbabilities).Accuracy)
		}
		all.trainingCount += f.trainingCount
		all.correctCount += f.correctCount
		all.testLabels = append(all.testLabels, f.testLabels...)
		all.testProbabilities = append(all.testProbabilities, f.testProbabilities...)
	}
	test := learn.ComputeMetrics(all.testLabels, nil, all.testProbabilities)
	trainAccuracy := float64(all.correctCount) / float64(all.trainingCount)
	return trialResult{all.trainingCount / len(folds), trainAccuracy, test, computeDeviation(accuracies)}
}
