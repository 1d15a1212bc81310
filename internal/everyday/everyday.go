// Package everyday holds feature vectors of speech, music and other common sounds. Training
// uses them as negative examples, so that a model knows sounds that its dataset lacks.
//
// The vectors are statistics of whole windows, reduced to their principal components. No
// audio or spectrogram can be recovered from them. NOTICE has the sources' credits.
package everyday

import (
	"bytes"
	"compress/gzip"
	"context"
	_ "embed" // for fitted.gob.gz
	"encoding/gob"
	"math"
	"slices"
	"strings"
	"sync"

	"gonum.org/v1/gonum/floats"

	"github.com/earshot-audio/earshot/features"
	"github.com/earshot-audio/earshot/internal/augment"
	"github.com/earshot-audio/earshot/internal/sampling"
	"github.com/earshot-audio/earshot/learn"
)

// The categories that are also synthesised.
const (
	Speech = "speech"
	Music  = "music"
)

// Rates are those at which the sounds were measured. A vector describes its band divided
// into equal parts, so in a nearby band it is that of a sound at a slightly different pitch.
var Rates = [...]int{8000, 16000, 32000}

// Stored is the content of fitted.gob.gz, which ./fit writes.
type Stored struct {
	Categories []string
	Windows    Table // of the default preset's vectors
	Foreground Table // of a detector's foreground vectors
}

//go:embed fitted.gob.gz
var fitted []byte

var load = sync.OnceValue(func() (s Stored) {
	r, err := gzip.NewReader(bytes.NewReader(fitted))
	if err == nil {
		err = gob.NewDecoder(r).Decode(&s)
	}
	if err != nil {
		panic("everyday: fitted.gob.gz is invalid: " + err.Error())
	}
	return s
})

// A Set is the everyday sounds that suit one model. A nil one has none.
type Set struct {
	rateIndex int
	excluded  []string // categories
}

// NewSet returns the sounds in the band nearest to that of the settings.
func NewSet(s features.Settings) *Set {
	distance := func(rate int) float64 { return math.Abs(math.Log(s.Spectrogram().High / float64(rate/2))) }
	set := new(Set)
	for i, rate := range Rates {
		if distance(rate) < distance(Rates[set.rateIndex]) {
			set.rateIndex = i
		}
	}
	return set
}

func (s *Set) has(category string) bool { return s != nil && !slices.Contains(s.excluded, category) }

// A Synthesizer returns n random samples.
type Synthesizer func(random augment.Random, n int, rate float64) []float32

// Synthesizers returns those of the set's speech and music. They are less like real sounds
// than the vectors are, but can be mixed with other sounds, at any rate.
func (s *Set) Synthesizers() (synthesizers []Synthesizer) {
	if s.has(Speech) {
		synthesizers = append(synthesizers, augment.Speech)
	}
	if s.has(Music) {
		synthesizers = append(synthesizers, augment.Music)
	}
	return synthesizers
}

// Windows returns up to count of the default preset's vectors. Their labels are categories.
func (s *Set) Windows(count int) learn.Data { return s.decode(load().Windows, count) }

// Foreground returns up to count of a detector's foreground vectors. Their labels are categories.
func (s *Set) Foreground(count int) learn.Data { return s.decode(load().Foreground, count) }

func (s *Set) decode(t Table, count int) learn.Data {
	if s == nil {
		return learn.Data{}
	}
	return t.decode(s.rateIndex, count, func(label int) bool { return s.has(load().Categories[label]) })
}

// scorers holds the result of fitScorer for each rate, on first use.
var scorers = func() (s [len(Rates)]func() learn.Scorer) {
	for i := range s {
		s[i] = sync.OnceValue(func() learn.Scorer { return fitScorer(i) })
	}
	return s
}()

// fitScorer returns a scorer of the categories of spectrogram vectors.
func fitScorer(rateIndex int) learn.Scorer {
	const rowCount = 700
	data := (&Set{rateIndex: rateIndex}).Windows(rowCount)
	data.Classes, data.ColumnWeights = len(load().Categories), features.ColumnWeights(features.SpectrogramFamilies())
	clear(data.Groups) // with one group the learner skips its cross-validation
	for i, row := range data.Rows {
		data.Rows[i] = SpectrogramPart(row)
		data.Targets = append(data.Targets, make([]float32, data.Classes))
		data.Targets[i][data.Labels[i]] = 1
	}
	scorer, _, err := learn.Ridge{Tolerance: 4, Gamma: 3, Dimensions: 128}.FitScores(context.Background(), data, 1)
	if err != nil {
		panic("everyday: fitted.gob.gz is invalid: " + err.Error())
	}
	return scorer
}

// Describes reports whether [Set.Windows] have the columns of an extractor's vectors.
func Describes(e *features.Extractor) bool {
	return e.Settings().Preset == features.Default && e.Size() == len(load().Windows.Mean)
}

// SpectrogramPart returns the columns of a default vector that a [features.SpectrogramExtractor] measures.
func SpectrogramPart(vector []float32) []float32 {
	return vector[len(vector)-features.SpectrogramSize():]
}

// Without returns the set without the categories that are named like a class or resemble one, since a
// model must not learn its own sounds as negatives. It takes spectrogram vectors, by class name.
func (s *Set) Without(classes map[string][][]float32) *Set {
	if s == nil {
		return nil
	}
	remaining := &Set{s.rateIndex, slices.Clone(s.excluded)}
	for class, rows := range classes {
		for i, score := range s.scoreCategories(rows) {
			category := load().Categories[i]
			if strings.EqualFold(class, category) || score >= minResemblance(category) {
				remaining.excluded = append(remaining.excluded, category)
			}
		}
	}
	return remaining
}

// minResemblance returns the mean score from which a class is taken to be of a category.
func minResemblance(category string) float64 {
	if category == Music {
		return 0.8 // bells and chimes reach 0.75, and music exceeds 0.85
	}
	return 0.35
}

// scoreCategories returns each category's mean score for a sample of the rows.
func (s *Set) scoreCategories(rows [][]float32) []float64 {
	const maxRows = 24
	n, sample := len(load().Categories), sampling.Evenly(rows, maxRows)
	means, scores := make([]float64, n), make([]float64, n)
	for _, row := range sample {
		scorers[s.rateIndex]().Scores(scores, row)
		floats.AddScaled(means, 1/float64(len(sample)), scores)
	}
	return means
}
