package earshot

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"math"
	"slices"

	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot/dataset"
	"github.com/earshot-audio/earshot/internal/files"
)

// A model keeps fingerprints of what it was trained on, so that a test can leave that out.

var errAllTrainedOn = errors.New("the model was trained on all of these recordings, so they cannot test it; " +
	"use others, or cross-validate by giving no model")

func (m *Model) hasFingerprint(value uint64) bool {
	_, found := slices.BinarySearch(m.data.Fingerprints, value)
	return found && value != 0
}

// hasWindow is [Model.hasFingerprint] for that of a window, whose sum may differ by rounding between versions
// and processors.
func (m *Model) hasWindow(value uint64) bool {
	const tolerance = 1e-3
	sum := float64(math.Float32frombits(uint32(value)))
	i, _ := slices.BinarySearch(m.data.Fingerprints, value>>32<<32)
	for ; i < len(m.data.Fingerprints) && m.data.Fingerprints[i]>>32 == value>>32; i++ {
		if math.Abs(float64(math.Float32frombits(uint32(m.data.Fingerprints[i])))-sum) <= tolerance*max(100,
			math.Abs(sum)) {
			return true
		}
	}
	return false
}

func sortFingerprints(values []uint64) []uint64 {
	return slices.Compact(slices.Sorted(slices.Values(values)))
}

// fingerprint identifies a window by its audio, in any lossless format.
func fingerprint(w MeasuredWindow) uint64 {
	return uint64(math.Float32bits(float32(w.Weight)))<<32 | uint64(math.Float32bits(f32.Sum(w.Vector)))
}

// fingerprints returns those of the items' first windows, sorted.
func (c *Corpus) fingerprints(items []int) (values []uint64) {
	for _, item := range items {
		if windows := c.Windows[item]; len(windows) > 0 {
			values = append(values, fingerprint(windows[0]))
		}
	}
	return sortFingerprints(values)
}

// identifyRecordings returns a fingerprint of each item's file, or 0 if it is unreadable.
// A detector has no windows to use.
func identifyRecordings(items []dataset.Item) []uint64 {
	values, byPath := make([]uint64, len(items)), map[string]uint64{}
	for i, item := range items {
		if _, found := byPath[item.Path]; !found && files.IsRegular(item.Path) {
			digest, _ := files.Hash(item.Path) // reading the audio reports any error
			byPath[item.Path] = binary.BigEndian.Uint64(digest[:])
		}
		values[i] = byPath[item.Path]
	}
	return values
}

// identifyItems returns the fingerprints of the items' own segments, given those of their recordings.
func identifyItems(items []dataset.Item, recordings []uint64) []uint64 {
	values := slices.Clone(recordings)
	for i, item := range items {
		if values[i] != 0 {
			hash := fnv.New64a()
			fmt.Fprint(hash, values[i], item.Start, item.End)
			values[i] = hash.Sum64()
		}
	}
	return values
}
