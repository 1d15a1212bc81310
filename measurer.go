package earshot

import (
	"context"
	"fmt"
	"math"
	"sync"

	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/dataset"
	"github.com/earshot-audio/earshot/features"
	"github.com/earshot-audio/earshot/internal/augment"
	"github.com/earshot-audio/earshot/internal/cache"
	"github.com/earshot-audio/earshot/internal/files"
	"github.com/earshot-audio/earshot/warning"
)

// MaxCacheBytes limits the directory that [ReadOptions.Cache] names.
const MaxCacheBytes = 2 << 30

// cacheVersion changes with the meaning of any feature, and with the field names of [measuredItem], which gob stores.
const cacheVersion = 3

// Variants serve only to estimate a covariance, so a fixed number is spread over the windows.
const maxVariants, maxVariantsPerWindow = 4000, 12

// A measurer measures a dataset's items.
type measurer struct {
	extractor         *features.Extractor
	variantsPerWindow float64 // on average
	negativeRows      [][]float32
	seed              uint64

	cache   *cache.Cache // or nil
	digests sync.Map     // from a path to a func() (files.Digest, error), since items share files
}

type measuredItem struct {
	Windows  []MeasuredWindow
	Warnings []warning.Warning
}

// variantSeeds depend on the audio, and fewer are a prefix of more. So a window's
// cached variants stay valid as the dataset grows.
func (m *measurer) variantSeeds(w MeasuredWindow) []uint64 {
	random := augment.NewRandom(m.seed, math.Float64bits(w.Weight))
	seeds := make([]uint64, random.Round(m.variantsPerWindow))
	for i := range seeds {
		seeds[i] = random.Uint64()
	}
	return seeds
}

func (m *measurer) measureItem(ctx context.Context, item dataset.Item) (measured measuredItem, err error) {
	options := m.extractor.AudioOptions()
	options.Start, options.End = item.Start, item.End
	stream, err := audio.Open(ctx, item.Path, options)
	if err != nil {
		return measured, err
	}
	defer stream.Close()
	err = m.extractor.Each(ctx, stream, func(w features.Window, vector []float32) error {
		window := MeasuredWindow{Start: w.Start, End: w.End, Weight: w.Weight(), Vector: vector}
		for _, seed := range m.variantSeeds(window) {
			variant := make([]float32, len(vector))
			m.extractor.MeasureVariant(variant, w.Samples, seed)
			window.Variants = append(window.Variants, variant)
		}
		measured.Windows = append(measured.Windows, window)
		return nil
	})
	measured.Warnings = m.extractor.Warnings(stream)
	if len(measured.Windows) == 0 && err == nil {
		measured.Warnings = append(measured.Warnings, warning.Silent)
	}
	return measured, err
}

func (m *measurer) measureCached(ctx context.Context, item dataset.Item) (measured measuredItem, err error) {
	if m.cache == nil || !files.IsRegular(item.Path) {
		return m.measureItem(ctx, item)
	}
	hash, _ := m.digests.LoadOrStore(item.Path, sync.OnceValues(func() (files.Digest, error) {
		return files.Hash(item.Path)
	}))
	digest, err := hash.(func() (files.Digest, error))()
	if err != nil {
		return measured, files.WrapError(item.Path, err)
	}
	key := fmt.Sprintln(cacheVersion, digest, item.Start, item.End, m.extractor.Settings(), m.seed)
	if m.cache.Get(key, &measured) && m.truncateVariants(measured.Windows) {
		return measured, nil
	}
	if measured, err = m.measureItem(ctx, item); err == nil {
		m.cache.Put(key, measured)
	}
	return measured, err
}

// truncateVariants drops cached variants that are not needed, and returns false if there are too few.
func (m *measurer) truncateVariants(windows []MeasuredWindow) bool {
	for i, w := range windows {
		count := len(m.variantSeeds(w))
		if len(w.Variants) < count {
			return false
		}
		windows[i].Variants = w.Variants[:count]
	}
	return true
}
