package main

import (
	"context"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"

	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot"
	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/dataset"
	"github.com/earshot-audio/earshot/events"
	"github.com/earshot-audio/earshot/internal/parallel"
)

const rate = 16000

// A corpus is the test data.
type corpus struct {
	clips    *dataset.Dataset       // ESC-50
	esc10    []string               // the classes that every model has heard, which therefore are not unseen
	everyday map[string][][]float32 // by category
}

func loadCorpus(ctx context.Context, directory string) corpus {
	manifest := filepath.Join(directory, "esc50", "esc50.csv")
	c := corpus{
		clips:    must(dataset.Open(ctx, manifest)),
		esc10:    must(dataset.Open(ctx, manifest, must(dataset.ParseCondition("esc10=true")))).Classes(),
		everyday: map[string][][]float32{},
	}
	for _, item := range must(dataset.Open(ctx, filepath.Join(directory, "everyday", "test"))).Items {
		c.everyday[item.Label] = append(c.everyday[item.Label], loadSound(ctx, item.Path))
	}
	return c
}

func loadSound(ctx context.Context, path string) []float32 {
	sound, _, err := audio.Load(ctx, path, audio.Options{Rate: rate})
	return must(sound, err)
}

func detect(ctx context.Context, m *earshot.Model, sound []float32) []events.Event {
	stream := must(audio.FromSamples(sound, rate, m.Extractor().AudioOptions()))
	defer stream.Close()
	return must(m.DetectStream(ctx, stream, "", earshot.DetectOptions{})).Events
}

type result struct {
	alarmsPerHour        float64 // in the everyday sounds
	recall, maskedRecall float64 // of the classes' clips from other sources
	unseenFraction       float64 // of other classes' clips, that give an event
}

// split returns the indices of the clips to train on, of the classes' others, and of some of each unseen class.
func (c corpus) split(classes []string, random *rand.Rand) (training, known, unseen []int) {
	const trainingCount, unseenCount = 5, 6 // for each class
	order, counts, isTrained := random.Perm(len(c.clips.Items)), map[string]int{}, map[string]bool{}
	for _, i := range order {
		item := c.clips.Items[i]
		if slices.Contains(classes, item.Label) && counts[item.Label] < trainingCount && !isTrained[item.Group] {
			counts[item.Label]++
			isTrained[item.Group] = true
			training = append(training, i)
		}
	}
	for _, i := range order {
		switch item := c.clips.Items[i]; {
		case isTrained[item.Group]:
		case slices.Contains(classes, item.Label):
			known = append(known, i)
		case !slices.Contains(c.esc10, item.Label) && counts[item.Label] < unseenCount:
			counts[item.Label]++
			unseen = append(unseen, i)
		}
	}
	return training, known, unseen
}

func (c corpus) runTrial(ctx context.Context, classes []string, seed uint64) result {
	training, known, unseen := c.split(classes, rand.New(rand.NewPCG(seed, 0)))
	m := must(earshot.TrainDetector(ctx, c.clips.Subset(training), earshot.Options{}))
	measureFraction := func(clips []int, isMasked bool) float64 {
		hits := make([]float32, len(clips))
		parallel.For(len(clips), func(i int) {
			item := c.clips.Items[clips[i]]
			sound := loadSound(ctx, item.Path)
			if isMasked {
				c.addMasker(sound, []string{"speech", "music"}[i%2], rand.New(rand.NewPCG(seed, uint64(1+i))))
			}
			isHit := func(e events.Event) bool { return e.Label == item.Label || !slices.Contains(classes, item.Label) }
			if slices.ContainsFunc(detect(ctx, m, sound), isHit) {
				hits[i] = 1
			}
		})
		return float64(f32.Mean(hits))
	}
	return result{
		c.measureAlarmRate(ctx, m), measureFraction(known, false), measureFraction(known, true),
		measureFraction(unseen, false),
	}
}

// measureAlarmRate returns the events an hour in the everyday sounds, other than speech and music.
func (c corpus) measureAlarmRate(ctx context.Context, m *earshot.Model) float64 {
	var count, hours float64
	for _, sounds := range c.everyday {
		for _, sound := range sounds {
			hours += float64(len(sound)) / rate / 3600
			for _, e := range detect(ctx, m, sound) {
				if e.Label != "speech" && e.Label != "music" {
					count++
				}
			}
		}
	}
	return count / hours
}

// addMasker adds an excerpt of a category, 6 to 15 dB below the sound's loudest half second.
func (c corpus) addMasker(sound []float32, category string, random *rand.Rand) {
	const minDB, maxDB, peakLength = 6, 15, rate / 2
	isShort := func(x []float32) bool { return len(x) <= len(sound) }
	maskers := slices.DeleteFunc(slices.Clone(c.everyday[category]), isShort)
	masker := maskers[random.IntN(len(maskers))]
	masker = masker[random.IntN(len(masker)-len(sound)):][:len(sound)]
	var peak float32
	for start := 0; start+peakLength <= len(sound); start += peakLength / 10 {
		peak = max(peak, f32.StdDev(sound[start:start+peakLength]))
	}
	attenuation := math.Pow(10, -(minDB+(maxDB-minDB)*random.Float64())/20)
	f32.AddScaled(sound, float32(attenuation)*peak/max(f32.StdDev(masker), 1e-6), masker)
}
