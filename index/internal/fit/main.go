// Fit refits the search transform. From the repository's root:
//
//	go run ./index/internal/fit DATA index/internal/transform/fitted.cbor
//
// DATA holds esc50/esc50.csv with its audio, and ambient/. Only sounds whose licences
// allow any use are read. A new transform makes every existing index unreadable.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"

	"github.com/fxamacker/cbor/v2"
	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/auditory"
	"github.com/earshot-audio/earshot/dataset"
	"github.com/earshot-audio/earshot/features"
	"github.com/earshot-audio/earshot/index/internal/foreground"
	"github.com/earshot-audio/earshot/index/internal/transform"
	"github.com/earshot-audio/earshot/internal/atomicfile"
	"github.com/earshot-audio/earshot/internal/augment"
	"github.com/earshot-audio/earshot/internal/parallel"
	"github.com/earshot-audio/earshot/learn"
)

const rate = transform.Rate

func main() {
	if err := run(context.Background(), os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, args []string) error {
	const tolerance, seed = 0.6, 1 // see learn.FitEmbedding
	if len(args) != 2 {
		return errors.New("usage: fit DATA OUTPUT")
	}
	extractor, err := features.New(features.Settings{Rate: rate, Window: transform.WindowSamples / rate})
	if err != nil {
		return err
	}
	c, err := loadCorpus(ctx, args[0])
	if err != nil {
		return err
	}
	embedding, err := learn.FitEmbedding(ctx, c.measure(extractor), transform.Size, tolerance, seed)
	if err != nil {
		return err
	}
	return atomicfile.Write(args[1], func(w io.Writer) error {
		return cbor.NewEncoder(w).Encode(transform.Stored{Features: extractor.Settings(), Embedding: embedding})
	})
}

// A corpus is the sounds that a transform is fitted to.
type corpus struct {
	generators  []func(*rand.Rand) []float32 // one per sound
	labels      []int                        // likewise
	classes     map[string]int
	backgrounds [][]float32
}

func (c *corpus) add(class string, generate func(*rand.Rand) []float32) {
	if _, ok := c.classes[class]; !ok {
		c.classes[class] = len(c.classes)
	}
	c.generators = append(c.generators, generate)
	c.labels = append(c.labels, c.classes[class])
}

// loadCorpus excludes ESC-10's fifth fold and five of the ambiences, because the
// soundscape that search is evaluated on is made of them.
func loadCorpus(ctx context.Context, directory string) (*corpus, error) {
	const excerptsPerAmbience = 8
	c := &corpus{classes: map[string]int{}}
	for _, name := range []string{"boat", "coffee-shop", "fireplace", "storm", "waves"} {
		sound, _, err := audio.Load(ctx, filepath.Join(directory, "ambient", name+".mp3"), audio.Options{Rate: rate})
		if err != nil {
			return nil, err
		}
		c.backgrounds = append(c.backgrounds, sound)
		for range excerptsPerAmbience {
			c.add(name, func(r *rand.Rand) []float32 { return drawExcerpt(r, sound, transform.WindowSamples) })
		}
	}
	c.addSynthetic()
	return c, c.addESC10(ctx, filepath.Join(directory, "esc50", "esc50.csv"))
}

// addSynthetic adds classes that are each the variants of one synthetic sound.
func (c *corpus) addSynthetic() {
	const classCount, variantCount = 100, 8
	mel := auditory.MelSettings{Rate: rate, Low: auditory.LowestHz, High: features.UsableBandwidth * rate / 2}
	perturb := func(sound []float32, seed uint64) (variant []float32) {
		augment.PerturbWaveform(sound, mel, seed, func(samples []float32) { variant = slices.Clone(samples) })
		return variant
	}
	for class := range uint64(classCount) {
		sound := perturb(augment.Bursts(augment.NewRandom(class, 0), mel), class)
		for range variantCount {
			c.add(fmt.Sprint("synthetic ", class), func(r *rand.Rand) []float32 { return perturb(sound, r.Uint64()) })
		}
	}
}

// addESC10 adds each class at three speeds, which differ enough to be separate classes.
func (c *corpus) addESC10(ctx context.Context, manifest string) error {
	d, err := dataset.Open(ctx, manifest,
		dataset.Condition{Column: "esc10", Values: []string{"true"}},
		dataset.Condition{Column: "fold", Values: []string{"5"}, Not: true})
	if err != nil {
		return err
	}
	for _, item := range d.Items {
		sound, _, err := audio.Load(ctx, item.Path, audio.Options{Rate: rate})
		if err != nil {
			return err
		}
		c.add(item.Label, func(*rand.Rand) []float32 { return sound })
		c.add("fast "+item.Label, func(*rand.Rand) []float32 { return audio.Resample(sound, 2, 1) })
		c.add("slow "+item.Label, func(r *rand.Rand) []float32 { return addNoise(r, audio.Resample(sound, 4, 7)) })
	}
	return nil
}

// addNoise fills the band that slowing a sound has emptied, but not its silences.
func addNoise(random *rand.Rand, sound []float32) []float32 {
	const relativeLevel, silencePeak = 0.003, 1e-5
	level := relativeLevel * f32.StdDev(sound)
	for i, x := range sound {
		if max(x, -x) > silencePeak {
			sound[i] += level * float32(random.NormFloat64())
		}
	}
	return sound
}

func drawExcerpt(random *rand.Rand, sound []float32, length int) []float32 {
	return sound[random.IntN(len(sound)-length):][:length]
}

// measure returns each sound's features, with those of the variants that should embed near it.
func (c *corpus) measure(e *features.Extractor) learn.Data {
	const perturbationCount = 2
	n := len(c.generators)
	data := learn.Data{
		Rows: make([][]float32, n), Variants: make([][][]float32, n),
		Labels: c.labels, Classes: len(c.classes), ColumnWeights: features.ColumnWeights(e.Families()),
	}
	parallel.For(n, func(i int) {
		random := rand.New(rand.NewPCG(1, uint64(i)))
		sound := c.generators[i](random)
		sound = sound[:min(len(sound), transform.WindowSamples)]
		addVariant := func() []float32 {
			data.Variants[i] = append(data.Variants[i], make([]float32, e.Size()))
			return data.Variants[i][len(data.Variants[i])-1]
		}
		data.Rows[i] = make([]float32, e.Size())
		e.Measure(data.Rows[i], sound)
		for range perturbationCount {
			e.MeasureVariant(addVariant(), sound, random.Uint64())
		}
		if event := c.mixAndSeparate(random, sound); event != nil {
			e.Measure(addVariant(), event)
		}
	})
	return data
}

// mixAndSeparate mixes a sound into a background and separates it again, as an index
// would. It returns the event that holds most of the sound's energy, or nil.
func (c *corpus) mixAndSeparate(random *rand.Rand, sound []float32) []float32 {
	const mixSeconds, maxSNRDB = 12, 12
	mix := slices.Clone(drawExcerpt(random, c.backgrounds[random.IntN(len(c.backgrounds))], mixSeconds*rate))
	gain := f32.StdDev(mix) / max(f32.StdDev(sound), 1e-10) * float32(math.Pow(10, random.Float64()*maxSNRDB/20))
	f32.AddScaled(mix[:len(sound)], gain, sound)
	var separator foreground.Separator
	separator.Separate(mix)
	var best foreground.Event
	for _, e := range separator.FindEvents(0, len(sound), transform.WindowSamples) {
		if f32.SumOfSquares(sound[e.Start:e.End]) > f32.SumOfSquares(sound[best.Start:best.End]) {
			best = e
		}
	}
	if best.End == 0 {
		return nil
	}
	event, _ := separator.Resynthesize(best)
	return event
}
