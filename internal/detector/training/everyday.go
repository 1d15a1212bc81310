package training

import (
	"context"
	"slices"

	"github.com/earshot-audio/earshot/dataset"
	"github.com/earshot-audio/earshot/internal/detector"
	"github.com/earshot-audio/earshot/internal/parallel"
	"github.com/earshot-audio/earshot/learn"
)

// addEveryday appends everyday rows to data, as background.
func (t *trainer) addEveryday(data *learn.Data, rows learn.Data, groupOf func(source int) int) {
	targets := make([]float32, len(t.Classes))
	targets[t.background] = 1
	for i, row := range rows.Rows {
		if data.IsCompressed {
			row = learn.Compress(row)
		}
		data.Append(learn.Data{
			Rows: [][]float32{row}, Labels: []int{t.background}, Groups: []int{groupOf(rows.Groups[i])},
			Targets: [][]float32{targets}, Variants: [][][]float32{nil},
		})
	}
}

// synthesizeMaskers returns background clips of speech and music. The everyday vectors cannot be
// mixed, so these teach that a class is still present while someone talks.
func (t *trainer) synthesizeMaskers() []*clip {
	const clipsPerKind, seconds = 3 * foldCount, 6
	kinds := t.Everyday.Synthesizers()
	clips := make([]*clip, clipsPerKind*len(kinds))
	parallel.For(len(clips), func(i int) {
		samples := kinds[i/clipsPerKind](t.newRandom(maskerStream, i), int(seconds*t.Mel.Rate), t.Mel.Rate)
		clips[i] = t.newClip(t.Spectrogram(nil, samples), t.background, -maxNegatives-1-i)
		clips[i].isMasker, clips[i].isStationary = true, false
	})
	return clips
}

// MeasureForeground returns about rowCount foreground vectors of each class but the
// background, in scenes like those of training. No other class is present in them.
func MeasureForeground(
	ctx context.Context, d *dataset.Dataset, config Config, rowCount func(class string) int,
) (learn.Data, error) {
	t, clips, err := newTrainer(ctx, d, config)
	if err != nil {
		return learn.Data{}, err
	}
	t.isSmall = true // like the datasets that depend on these vectors
	clipCounts := make([]float64, len(t.Classes))
	for _, c := range clips {
		clipCounts[c.class]++
	}
	examples := t.assignFolds(clips, t.countSources(clips))[:len(clips)]
	for _, e := range examples {
		e.mixer.interferers = nil
	}
	data, err := t.buildRows(ctx, "mixing", examples, foregroundStream, func(b *rowBuilder) {
		const rowsPerScene, maxAttempts, maxStrength = 2, 4, 2
		e := b.example
		count := b.random.Round(float64(rowCount(t.Classes[e.class])) / clipCounts[e.class])
		for attempt := 0; attempt < maxAttempts*count && len(b.Rows) < count; attempt++ {
			strength := b.random.Uniform(0, maxStrength)
			s := e.mixer.newScene(b.random, e.clip, strength, difficulty(b.random.Bernoulli(0.5)))
			steps := slices.DeleteFunc(b.random.Perm(s.endStep), func(i int) bool {
				return !s.At(i).IsProminent() || s.presence(make([]float32, len(t.Classes)), i, i+1) != e.class
			})
			for _, i := range steps[:min(len(steps), rowsPerScene, count-len(b.Rows))] {
				b.add(b.MeasureForeground(s.Timeline, i, t.StepFrames), nil, e.class, e.group)
			}
		}
	})
	data.ColumnWeights = detector.ForegroundWeights()
	return data, err
}
