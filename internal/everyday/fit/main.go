// Fit measures the everyday sounds. From the repository's root:
//
//	go run ./internal/everyday/fit -o internal/everyday/fitted.gob.gz
//
// It reads only sounds whose licences allow any use.
package main

import (
	"cmp"
	"compress/gzip"
	"context"
	"encoding/gob"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"

	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/auditory"
	"github.com/earshot-audio/earshot/dataset"
	"github.com/earshot-audio/earshot/features"
	"github.com/earshot-audio/earshot/internal/atomicfile"
	"github.com/earshot-audio/earshot/internal/augment"
	"github.com/earshot-audio/earshot/internal/detector/training"
	"github.com/earshot-audio/earshot/internal/everyday"
	"github.com/earshot-audio/earshot/internal/parallel"
	"github.com/earshot-audio/earshot/internal/silence"
	"github.com/earshot-audio/earshot/learn"
	"github.com/earshot-audio/earshot/warning"
)

// The rows at each rate, and their principal components. Twice as many of either gained nothing.
const (
	windowCount, windowRank         = 1000, 128
	foregroundCount, foregroundRank = 3000, 192
)

const seed = 1

func main() {
	data := flag.String("data", "../shared/data", "the `directory` that holds esc50, ambient and everyday")
	sounds := flag.String("sounds", "", "a `directory` to read in place of everyday/train")
	output := flag.String("o", "fitted.gob.gz", "the output `file`")
	flag.Parse()
	err := run(context.Background(), *data, cmp.Or(*sounds, filepath.Join(*data, "everyday", "train")), *output)
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, data, sounds, output string) error {
	d, err := listSounds(ctx, data, sounds)
	if err != nil {
		return err
	}
	directory, err := os.MkdirTemp("", "everyday")
	if err != nil {
		return err
	}
	defer os.RemoveAll(directory)
	if err := addTones(d, directory); err != nil {
		return err
	}
	return fit(ctx, d, output)
}

// addTones writes synthetic bells and beeps to a directory. Without them, a class of such sounds resembles music.
func addTones(d *dataset.Dataset, directory string) error {
	const count, rate, seconds = 160, 32000, 5
	for i := range count {
		random, label := augment.NewRandom(seed, uint64(i)), "bell"
		sound := augment.Bells(random, seconds*rate, rate)
		if i%2 == 1 {
			sound, label = augment.Bursts(random, auditory.MelSettings{Rate: rate, Low: 100, High: 7000}), "beep"
		}
		f32.Scale(sound, sound, 0.5/f32.MaxAbs(sound))
		path := filepath.Join(directory, fmt.Sprint(i, ".wav"))
		write := func(w io.Writer) error { return audio.WriteWAV(w, sound, rate, "") }
		if err := atomicfile.Write(path, write); err != nil {
			return err
		}
		d.Items = append(d.Items, dataset.Item{Path: path, Label: label, Group: fmt.Sprint(label, i)})
	}
	return nil
}

// listSounds excludes ESC-10's fifth fold and five of the ambiences, of which the soundscape is made.
func listSounds(ctx context.Context, data, sounds string) (*dataset.Dataset, error) {
	d, err := dataset.Open(ctx, sounds)
	if err != nil {
		return nil, err
	}
	esc10, err := dataset.Open(ctx, filepath.Join(data, "esc50", "esc50.csv"),
		dataset.Condition{Column: "esc10", Values: []string{"true"}},
		dataset.Condition{Column: "fold", Values: []string{"5"}, Not: true})
	if err != nil {
		return nil, err
	}
	d.Items = append(d.Items, esc10.Items...)
	for name, label := range map[string]string{
		"fireplace": "crackling_fire", "storm": "rain", "waves": "sea_waves", "coffee-shop": "crowd",
	} {
		path := filepath.Join(data, "ambient", name+".mp3")
		d.Items = append(d.Items, dataset.Item{Path: path, Label: label, Group: name})
	}
	slices.SortFunc(d.Items, func(a, b dataset.Item) int { return cmp.Compare(a.Path, b.Path) })
	return d, nil
}

// countRows returns a category's part of a total. Music is the most varied, and the most like other sounds.
func countRows(total int, category string, categories []string) int {
	const speechFraction, musicFraction = 0.2, 0.33
	fraction := (1 - speechFraction - musicFraction) / float64(len(categories)-2)
	switch category {
	case everyday.Speech:
		fraction = speechFraction
	case everyday.Music:
		fraction = musicFraction
	}
	return int(fraction * float64(total))
}

func fit(ctx context.Context, d *dataset.Dataset, output string) error {
	var windows, foreground [len(everyday.Rates)]learn.Data
	categories := d.Classes()
	for i, rate := range everyday.Rates {
		e, err := features.New(features.Settings{Rate: rate})
		if err != nil {
			return err
		}
		if windows[i], err = measureWindows(ctx, d, e); err != nil {
			return err
		}
		config := training.Config{
			Extractor: e, Classes: append(slices.Clone(categories), dataset.Background), Seed: seed + uint64(i),
			Report:   func(_ context.Context, _ string, _ []warning.Warning, err error) error { return err },
			Progress: func(string, int, int) {},
		}
		rowCount := func(category string) int { return countRows(foregroundCount, category, categories) }
		if foreground[i], err = training.MeasureForeground(ctx, d, config, rowCount); err != nil {
			return err
		}
		random := rand.New(rand.NewPCG(seed, 0))
		windows[i] = windows[i].Subset(random.Perm(len(windows[i].Rows)))
		foreground[i] = foreground[i].Subset(random.Perm(len(foreground[i].Rows)))
	}
	stored := everyday.Stored{
		Categories: categories,
		Windows:    everyday.Compress(windows, windowRank), Foreground: everyday.Compress(foreground, foregroundRank),
	}
	return atomicfile.Write(output, func(w io.Writer) error {
		compressed := gzip.NewWriter(w)
		return errors.Join(gob.NewEncoder(compressed).Encode(stored), compressed.Close())
	})
}

// measureWindows measures excerpts of random lengths, half of them perturbed.
func measureWindows(ctx context.Context, d *dataset.Dataset, e *features.Extractor) (learn.Data, error) {
	const minSeconds, maxSeconds = 0.6, 12 // a longer excerpt is cut to the window, or to its recording
	categories, labels, groups, settings := d.Classes(), d.Labels(), d.Groups(), e.Settings()
	itemCounts := make([]float64, len(categories))
	for _, label := range labels {
		itemCounts[label]++
	}
	parts := make([]learn.Data, len(d.Items))
	err := parallel.Try(ctx, len(d.Items), func(i int) error {
		sound, _, err := audio.Load(ctx, d.Items[i].Path, audio.Options{Rate: settings.Rate})
		random := augment.NewRandom(uint64(settings.Rate), uint64(i))
		sound, _ = silence.Trim(sound)
		for range random.Round(float64(countRows(windowCount, d.Items[i].Label, categories)) / itemCounts[labels[i]]) {
			seconds := min(random.LogUniform(minSeconds, maxSeconds), settings.Window)
			length := min(len(sound), int(seconds*float64(settings.Rate)))
			excerpt, row := sound[random.IntN(len(sound)-length+1):][:length], make([]float32, e.Size())
			switch {
			case silence.Is(excerpt):
				continue
			case random.Bernoulli(0.5):
				e.MeasureVariant(row, excerpt, random.Uint64())
			default:
				e.Measure(row, excerpt)
			}
			parts[i].Append(learn.Data{Rows: [][]float32{row}, Labels: labels[i : i+1], Groups: groups[i : i+1]})
		}
		return err
	})
	data := learn.Data{ColumnWeights: features.ColumnWeights(e.Families())}
	for _, part := range parts {
		data.Append(part)
	}
	return data, err
}
