package study

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/earshot-audio/earshot"
	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/dataset"
	"github.com/earshot-audio/earshot/features"
	"github.com/earshot-audio/earshot/internal/seed"
	"github.com/earshot-audio/earshot/learn"
)

// The texture paper's two ways to split windows into training and test sets.
const (
	SplitRecordings = "recordings" // keeps each source recording in one set
	SplitWindows    = "windows"    // is random, so training windows overlap test windows
)

// Names in a [TextureScore], in addition to the paper's twelve models and three groups of families.
const (
	Ensemble    = "ensemble" // a learner
	Average     = "average"  // of the paper's thirteen learners
	Default     = "default"  // earshot's default learner, and its features
	AllFeatures = "all"
)

// TextureSplits lists the splits.
func TextureSplits() []string { return []string{SplitRecordings, SplitWindows} }

// TextureSubsets lists the paper's feature subsets, in the order of its tables.
func TextureSubsets() []string { return []string{"correlations", "moments", "modulated", AllFeatures} }

// A TextureScore is a learner's accuracy over windows, for one feature subset and one split.
type TextureScore struct {
	Learner  string  `json:"learner"`
	Features string  `json:"features"`
	Split    string  `json:"split"`
	Train    float64 `json:"train"`
	Test     float64 `json:"test"`

	// Spread is the standard deviation of Test among the folds, or 0 if only one was tested.
	Spread float64 `json:"spread"`
	// PaperTrain and PaperTest are the paper's own figures, on its own recordings, or 0 if it has none.
	PaperTrain float64 `json:"paper_train,omitzero"`
	PaperTest  float64 `json:"paper_test,omitzero"`

	// Only a few scores have these details.
	Confusion [][]int       `json:"confusion,omitempty"` // test windows by true class, then by predicted class
	Curve     []CurvePoint  `json:"curve,omitempty"`
	Families  []FamilyScore `json:"families,omitempty"`
}

// A CurvePoint is a point on a learning curve.
type CurvePoint struct {
	Windows int     `json:"windows"` // the mean training set size per fold
	Train   float64 `json:"train"`
	Test    float64 `json:"test"`
}

// A FamilyScore is an ablation: the test accuracy with only one family, and with all the others.
type FamilyScore struct {
	Family  string  `json:"family"`
	Columns int     `json:"columns"`
	Alone   float64 `json:"alone"`
	Without float64 `json:"without"`
}

// A TextureResult holds the paper's tables and the settings that produced them.
type TextureResult struct {
	Scores   []TextureScore // the tables in row-major order, for each split in turn
	Classes  []string
	Items    int
	Windows  int
	Settings features.Settings // of the paper's features
	Split    dataset.Split     // by recording
}

// The learners whose scores have details: those of the paper's figures, and its best.
var (
	curveLearners     = []string{"svm-0.5", "forest-20", ablationLearner}
	confusionLearners = []string{ablationLearner, "forest-50", Default}
)

const ablationLearner = "logistic-1"

// Texture reproduces the experiments of Carotti-Sha, Penn and Villamizar ("Sound
// texture classification using statistics from an auditory model"). It ignores the
// preset, families and learner in o. The default window is the paper's 7 s, or 2 s
// if most items are too short for several windows.
func Texture(ctx context.Context, d *dataset.Dataset, o earshot.Options) (*TextureResult, error) {
	const defaultFoldCount = 5
	o.Seed = cmp.Or(o.Seed, seed.Default)
	o.Learner = nil
	o.Features.Preset, o.Features.Families = features.Paper, nil
	if o.Features.Window == 0 {
		o.Features.Window = chooseWindowSeconds(ctx, d.Items)
	}
	corpus, err := earshot.Measure(ctx, d, o)
	if err != nil {
		return nil, err
	}
	itemSplit := corpus.Dataset.Split(cmp.Or(o.Folds, defaultFoldCount), o.Seed)
	paperData, paperSplits := splitCorpus(corpus, itemSplit, o.Seed)
	if len(paperSplits[0].testFolds) < 2 {
		return nil, errors.New("the study needs audio from at least two source recordings, to hold out a test set")
	}
	o.Features.Preset = features.Default
	o.Warn, o.Unreadable = nil, nil // already reported by the first pass
	defaultCorpus, err := earshot.Measure(ctx, corpus.Dataset, o)
	if err != nil {
		return nil, err
	}
	defaultData, defaultSplits := splitCorpus(defaultCorpus, itemSplit, o.Seed)

	var scores []*TextureScore
	var trials []*trial
	addScore := func(learner, subset string, base trial) {
		score := &TextureScore{Learner: learner, Features: subset, Split: base.split.name}
		scores = append(scores, score)
		trials = append(trials, planTrials(score, base)...)
	}
	families := corpus.Extractor.Families()
	learners := append(learn.PaperLearners(), learn.NamedLearner{Name: Ensemble, Learner: learn.Ensemble{}})
	for i, split := range paperSplits {
		for _, learner := range learners {
			for _, subset := range TextureSubsets() {
				base := trial{learner: learner, data: paperData, families: families, split: split}
				base.includesFamily = func(f int) bool { return subset == AllFeatures || families[f].Group == subset }
				addScore(learner.Name, subset, base)
			}
		}
		addScore(Default, Default, trial{learner: learn.Ridge{}, data: defaultData, split: defaultSplits[i]})
	}
	if err := runTrials(ctx, trials, o.Seed, o.Progress); err != nil {
		return nil, err
	}
	return &TextureResult{
		Scores: addPaperFigures(insertAverages(scores)), Classes: corpus.Dataset.Classes(), Items: len(corpus.Windows),
		Windows: len(paperData.Rows), Settings: corpus.Extractor.Settings(), Split: itemSplit,
	}, nil
}

// chooseWindowSeconds decides from the median duration of a sample of the items.
func chooseWindowSeconds(ctx context.Context, items []dataset.Item) float64 {
	const paperSeconds, shortSeconds, maxProbes = 7, 2, 25
	longCount, probeCount := 0, min(maxProbes, len(items))
	for i := range probeCount {
		item := items[i*len(items)/probeCount]
		if item.End == 0 {
			info, _ := audio.Probe(ctx, item.Path) // feature extraction reports any error
			item.End = info.Seconds()
		}
		if item.End-item.Start >= 2*paperSeconds {
			longCount++
		}
	}
	if 2*longCount < probeCount {
		return shortSeconds
	}
	return paperSeconds
}

// splitCorpus returns a corpus's windows, and their splits in the order of [TextureSplits].
func splitCorpus(c *earshot.Corpus, itemSplit dataset.Split, seed uint64) (learn.Data, []split) {
	data := c.Data(c.All())
	var folds []int
	for item, windows := range c.Windows {
		folds = append(folds, slices.Repeat(itemSplit.Folds[item:item+1], len(windows))...)
	}
	return data, []split{newRecordingSplit(folds), newWindowSplit(data.Labels, itemSplit.Count, seed)}
}

// planTrials returns the variants of base whose results fill in score.
func planTrials(score *TextureScore, base trial) (trials []*trial) {
	addTrial := func(t trial, onResult func(trialResult)) {
		t.onResult = onResult
		trials = append(trials, &t)
	}
	hasDetails := score.Features == AllFeatures || score.Features == Default
	if hasDetails && slices.Contains(curveLearners, score.Learner) {
		for _, eighths := range []int{1, 2, 4, 6} {
			partial := base
			partial.trainingEighths = eighths
			addTrial(partial, score.addCurvePoint)
		}
	}
	addTrial(base, func(r trialResult) {
		score.Train, score.Test = r.trainingAccuracy, r.test.Accuracy
		score.Spread = r.spread
		if hasDetails && slices.Contains(confusionLearners, score.Learner) {
			score.Confusion = r.test.Confusion
		}
		if score.Curve != nil { // the full training set is the last point
			score.addCurvePoint(r)
		}
	})
	if hasDetails && score.Learner == ablationLearner && score.Split == SplitRecordings {
		for i, family := range base.families {
			score.Families = append(score.Families, FamilyScore{Family: family.Name, Columns: family.Size()})
			ablation := base
			ablation.includesFamily = func(f int) bool { return f == i }
			addTrial(ablation, func(r trialResult) { score.Families[i].Alone = r.test.Accuracy })
			ablation.includesFamily = func(f int) bool { return f != i }
			addTrial(ablation, func(r trialResult) { score.Families[i].Without = r.test.Accuracy })
		}
	}
	return trials
}

func (s *TextureScore) addCurvePoint(r trialResult) {
	s.Curve = append(s.Curve, CurvePoint{r.trainingCount, r.trainingAccuracy, r.test.Accuracy})
}

// insertAverages inserts a row of averages before each row for the default model.
func insertAverages(scores []*TextureScore) (all []TextureScore) {
	for _, score := range scores {
		if score.Learner == Default {
			for _, subset := range TextureSubsets() {
				all = append(all, averageScores(scores, subset, score.Split))
			}
		}
		all = append(all, *score)
	}
	return all
}

func averageScores(scores []*TextureScore, subset, split string) TextureScore {
	var train, test, spreads []float64
	for _, score := range scores {
		if score.Features == subset && score.Split == split {
			train, test, spreads = append(train, score.Train), append(test, score.Test), append(spreads, score.Spread)
		}
	}
	return TextureScore{
		Learner: Average, Features: subset, Split: split,
		Train: computeMean(train), Test: computeMean(test), Spread: computeMean(spreads),
	}
}
