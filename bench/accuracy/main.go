// Accuracy measures the default learner beyond plain cross-validation: with five
// clips per class, on unseen classes, and with an interfering clip.
//
//	go run ./bench/accuracy ../shared/data/esc50/esc50.csv
package main

import (
	"context"
	"fmt"
	"log"
	"math"
	"math/rand/v2"
	"os"
	"slices"

	"github.com/tphakala/simd/f32"
	"gonum.org/v1/gonum/floats"

	"github.com/earshot-audio/earshot"
	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/dataset"
	"github.com/earshot-audio/earshot/internal/num/quantile"
	"github.com/earshot-audio/earshot/internal/parallel"
	"github.com/earshot-audio/earshot/learn"
)

// A trial tests on one fold.
type trial struct {
	*earshot.Corpus
	train, test []int
	random      *rand.Rand
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: accuracy DATASET")
	}
	ctx := context.Background()
	corpus := must(earshot.Measure(ctx, must(dataset.Open(ctx, os.Args[1])), earshot.Options{}))
	split := corpus.Dataset.Split(5, 1)
	names := []string{
		"five clips a class", "unknown rejected, 90% kept", "unknown rejected by default", "known kept by default",
		"another clip at 10 dB", "another clip at 0 dB",
	}
	means := make([]float64, len(names))
	for fold := range split.Count {
		t := trial{Corpus: corpus, random: rand.New(rand.NewPCG(1, uint64(fold)))}
		t.train, t.test = split.Items(fold)
		const drawCount = 4 // one choice of clips or classes moves a figure by several points
		figures := make([]float64, 4)
		for range drawCount {
			floats.AddScaled(figures, 1.0/drawCount, append([]float64{t.testFewShot(ctx, 5)}, t.testOpenSet(ctx)...))
		}
		figures = append(figures, t.testMixtures(ctx, 10, 0)...)
		log.Printf("fold %d: %.3f", fold+1, figures)
		floats.AddScaled(means, 1/float64(split.Count), figures)
	}
	for i, name := range names {
		fmt.Printf("%-28s %.1f%%\n", name, 100*means[i])
	}
}

func (t trial) label(item int) string { return t.Dataset.Items[item].Label }

func fractionWhere[T any](all []T, condition func(T) bool) float64 {
	return 1 - float64(len(slices.DeleteFunc(slices.Clone(all), condition)))/float64(len(all))
}

// testFewShot returns the accuracy after training on a few random items of each class.
// They have only the whole dataset's few variants, where Train would make more.
func (t trial) testFewShot(ctx context.Context, itemsPerClass int) float64 {
	var train []int
	counts := map[string]int{}
	for _, i := range t.random.Perm(len(t.train)) {
		if label := t.label(t.train[i]); counts[label] < itemsPerClass {
			counts[label]++
			train = append(train, t.train[i])
		}
	}
	model := must(t.Train(ctx, train, earshot.FitOptions{}))
	return fractionWhere(t.test, func(item int) bool {
		return model.Classes()[learn.ArgMax(model.Predict(t.Windows[item]).Probabilities)] == t.label(item)
	})
}

// testOpenSet trains on a random half of the classes. It returns the fraction of the other half's
// items that is rejected at the threshold that keeps 90% of the known items, the same at the
// default threshold, and the fraction of known items that the default keeps.
func (t trial) testOpenSet(ctx context.Context) []float64 {
	classes := t.Dataset.Classes()
	t.random.Shuffle(len(classes), func(i, j int) { classes[i], classes[j] = classes[j], classes[i] })
	isUnseen := func(item int) bool { return slices.Contains(classes[len(classes)/2:], t.label(item)) }
	model := must(t.Train(ctx, slices.DeleteFunc(slices.Clone(t.train), isUnseen), earshot.FitOptions{}))
	var known, unseen []float64
	for _, item := range t.test {
		if familiarity := model.Predict(t.Windows[item]).Familiarity; isUnseen(item) {
			unseen = append(unseen, familiarity)
		} else {
			known = append(known, familiarity)
		}
	}
	rejected := func(familiarities []float64, threshold float64) float64 {
		return fractionWhere(familiarities, func(x float64) bool { return x < threshold })
	}
	const byDefault = earshot.MinFamiliarity
	threshold := quantile.Of(known, 0.1)
	return []float64{rejected(unseen, threshold), rejected(unseen, byDefault), 1 - rejected(known, byDefault)}
}

// testMixtures returns the accuracy with a test item of another class added, at each ratio of energies.
func (t trial) testMixtures(ctx context.Context, ratiosDB ...float64) (accuracies []float64) {
	model, rate := must(t.Train(ctx, t.train, earshot.FitOptions{})), t.Extractor.Settings().Rate
	sounds, interferers := make([][]float32, len(t.test)), make([]int, len(t.test))
	parallel.For(len(t.test), func(i int) {
		samples, _, err := audio.Load(ctx, t.Dataset.Items[t.test[i]].Path, audio.Options{Rate: rate})
		sounds[i] = must(samples, err)
		f32.Normalize(sounds[i], sounds[i])
	})
	for i := range interferers {
		for interferers[i] = i; t.label(t.test[interferers[i]]) == t.label(t.test[i]); {
			interferers[i] = t.random.IntN(len(t.test))
		}
	}
	for _, ratioDB := range ratiosDB {
		isCorrect := make([]bool, len(t.test))
		parallel.For(len(t.test), func(i int) {
			mixture := slices.Clone(sounds[i])
			f32.AddScaled(mixture, float32(math.Pow(10, -ratioDB/20)), sounds[interferers[i]])
			top := must(model.Classify(ctx, mixture, rate)).Top
			isCorrect[i] = len(top) > 0 && top[0].Label == t.label(t.test[i])
		})
		accuracies = append(accuracies, fractionWhere(isCorrect, func(correct bool) bool { return correct }))
	}
	return accuracies
}
