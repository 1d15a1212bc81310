package study

import (
	"cmp"
	"fmt"
	"math"
	"slices"
)

// A Claim is one of a paper's findings, beside what a study measured.
type Claim struct {
	Statement, Evidence string
	Holds               bool
}

// paperAccuracies are the texture paper's Tables I and II, in percent, by [TextureSubsets].
var paperAccuracies = map[string]struct{ train, test [4]float64 }{
	"forest-4":     {[4]float64{96, 99, 98, 99}, [4]float64{25, 45, 46, 45}},
	"forest-20":    {[4]float64{100, 100, 100, 100}, [4]float64{30, 52, 49, 47}},
	"forest-50":    {[4]float64{100, 100, 100, 100}, [4]float64{33, 49, 49, 49}},
	"tree-3":       {[4]float64{50, 60, 58, 59}, [4]float64{17, 27, 35, 32}},
	"tree-2":       {[4]float64{41, 47, 48, 47}, [4]float64{15, 28, 28, 27}},
	"tree":         {[4]float64{100, 100, 100, 100}, [4]float64{25, 42, 40, 43}},
	"logistic-0.1": {[4]float64{80, 83, 100, 100}, [4]float64{25, 41, 51, 51}},
	"logistic-0.7": {[4]float64{83, 90, 100, 100}, [4]float64{25, 43, 51, 51}},
	"logistic-1":   {[4]float64{83, 91, 100, 100}, [4]float64{24, 43, 51, 51}},
	"svm-0.5":      {[4]float64{71, 79, 95, 95}, [4]float64{28, 43, 48, 47}},
	"svm-1":        {[4]float64{90, 86, 98, 99}, [4]float64{28, 45, 49, 50}},
	"boosting":     {[4]float64{94, 91, 99, 100}, [4]float64{26, 38, 41, 42}},
	Ensemble:       {[4]float64{98, 100, 100, 100}, [4]float64{11, 29, 32, 32}},
	Average:        {[4]float64{84, 87, 92, 92}, [4]float64{24, 40, 44, 44}},
}

// addPaperFigures sets them for the split that the paper's tables use.
func addPaperFigures(scores []TextureScore) []TextureScore {
	for i, s := range scores {
		if subset := slices.Index(TextureSubsets(), s.Features); subset >= 0 && s.Split == SplitRecordings {
			paper := paperAccuracies[s.Learner]
			scores[i].PaperTrain, scores[i].PaperTest = paper.train[subset]/100, paper.test[subset]/100
		}
	}
	return scores
}

// Score returns one of the Scores. It panics if there is none such.
func (r *TextureResult) Score(learner, subset, split string) TextureScore {
	return r.Scores[slices.IndexFunc(r.Scores, func(s TextureScore) bool {
		return s.Learner == learner && s.Features == subset && s.Split == split
	})]
}

// tolerance is the difference in accuracy that a claim takes for none.
const tolerance = 0.03

// Claims tests the paper's conclusions, with recordings kept apart.
func (r *TextureResult) Claims() []Claim {
	getTest := func(learner, subset string) float64 { return r.Score(learner, subset, SplitRecordings).Test }
	average, chance := r.Score(Average, AllFeatures, SplitRecordings), 1/float64(len(r.Classes))
	correlations, moments := getTest(Average, "correlations"), getTest(Average, "moments")
	modulated, ensemble := getTest(Average, "modulated"), getTest(Ensemble, AllFeatures)
	weakPenalty, strongPenalty := getTest("logistic-1", AllFeatures), getTest("logistic-0.1", AllFeatures)
	best := slices.MaxFunc(slices.DeleteFunc(slices.Clone(r.Scores), func(s TextureScore) bool {
		return s.Features != AllFeatures || s.Split != SplitRecordings || s.Learner == Ensemble || s.Learner == Average
	}), func(a, b TextureScore) int { return cmp.Compare(a.Test, b.Test) })
	logistic := max(weakPenalty, strongPenalty, getTest("logistic-0.7", AllFeatures))
	return []Claim{
		newClaim(average.Test > chance+(1-chance)/4, "Accuracy is well above chance", "%s against %s", average.Test,
			chance),
		newClaim(average.Train > average.Test+tolerance, "The learners overfit",
			"%s in training, %s in testing", average.Train, average.Test),
		newClaim(logistic >= best.Test, "Logistic regression does best",
			"%s; the best is "+best.Learner+", %s", logistic, best.Test),
		newClaim(math.Abs(weakPenalty-strongPenalty) <= tolerance, "Regularisation matters little",
			"%s at C = 1, %s at 0.1", weakPenalty, strongPenalty),
		newClaim(correlations < min(moments, modulated), "Correlations are the weakest subset",
			"%s; moments %s, modulated %s", correlations, moments, modulated),
		newClaim(modulated >= average.Test-tolerance, "Modulated statistics alone suffice",
			"%s against %s for all", modulated, average.Test),
		newClaim(ensemble <= best.Test, "Blending brings no gain", "%s against %s for the best", ensemble, best.Test),
	}
}

// newClaim formats each accuracy as a percentage, for a %s.
func newClaim(holds bool, statement, format string, accuracies ...float64) Claim {
	var args []any
	for _, accuracy := range accuracies {
		args = append(args, fmt.Sprintf("%.1f%%", 100*accuracy))
	}
	return Claim{statement, fmt.Sprintf(format, args...), holds}
}
