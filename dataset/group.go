package dataset

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/internal/clip"
	"github.com/earshot-audio/earshot/internal/files"
	"github.com/earshot-audio/earshot/internal/parallel"
	"github.com/earshot-audio/earshot/warning"
)

// A segmentKey identifies an item's audio, whatever its path.
type segmentKey struct {
	original   int // the index of the first file with the same content
	start, end float64
}

// assignGroups sets every item's Group. It merges items that have the same manifest group,
// the same source recording, identical audio or, unless the manifest divides it into
// groups, the same file. A merged group takes the name of its first item.
func (d *Dataset) assignGroups(ctx context.Context) error {
	fileIDs, paths := assignIDs(d.Items, func(item Item) string { return item.Path })
	if err := d.groupClipsBySource(ctx, fileIDs, paths); err != nil {
		return err
	}
	originals, err := findOriginals(ctx, paths)
	if err != nil {
		return err
	}
	isUndivided := make([]bool, len(paths))
	for i, item := range d.Items {
		if item.Group == "" || item.Start == 0 && item.End == 0 {
			isUndivided[originals[fileIDs[i]]] = true
		}
	}
	// A clip's group is its source's absolute path, if that is known, so whole files use the same key.
	absolutePaths := make([]string, len(paths))
	for file, path := range paths {
		if absolutePaths[file], err = filepath.Abs(path); err != nil {
			return err
		}
	}
	var duplicates [][2]int // the indices of an item and of a later one with the same audio
	sets := make(disjointSets, 0, len(d.Items))
	firstByName, firstBySegment := map[string]int{}, make(map[segmentKey]int, len(d.Items))
	for i, item := range d.Items {
		sets = append(sets, i)
		original := originals[fileIDs[i]]
		if item.Group != "" {
			sets.union(i, loadOrStore(firstByName, item.Group, i))
		}
		if isUndivided[original] {
			sets.union(i, loadOrStore(firstByName, absolutePaths[original], i))
			sets.union(i, loadOrStore(firstByName, absolutePaths[fileIDs[i]], i))
		}
		if first := loadOrStore(firstBySegment, segmentKey{original, item.Start, item.End}, i); first != i {
			sets.union(i, first)
			duplicates = append(duplicates, [2]int{first, i})
		}
	}
	for i := range d.Items {
		d.Items[i].Group = d.Items[sets.find(i)].groupKey()
	}
	d.resolveDuplicates(duplicates)
	return nil
}

// groupClipsBySource sets an empty Group to the source recording named in a WAV clip that earshot exported.
func (d *Dataset) groupClipsBySource(ctx context.Context, fileIDs []int, paths []string) error {
	isUngrouped, sources := make([]bool, len(paths)), make([]string, len(paths))
	for i, item := range d.Items {
		isUngrouped[fileIDs[i]] = isUngrouped[fileIDs[i]] || item.Group == ""
	}
	err := parallel.Try(ctx, len(paths), func(file int) error {
		if isUngrouped[file] && strings.EqualFold(filepath.Ext(paths[file]), ".wav") {
			info, _ := audio.Probe(ctx, paths[file]) // decoding reports any error later
			sources[file] = info.Source
		}
		return nil
	})
	if err == nil {
		err = resolveSources(ctx, sources, paths)
	}
	for i, item := range d.Items {
		d.Items[i].Group = cmp.Or(item.Group, sources[fileIDs[i]])
	}
	return err
}

// resolveSources gives the files' sources one name for each content: the absolute path of
// the file that has it, if that is among the paths.
func resolveSources(ctx context.Context, sources, paths []string) error {
	nameByContent := map[string]string{}
	for _, source := range slices.Backward(sources) {
		if content, ok := clip.ParseReference(source); ok {
			nameByContent[content] = source
		}
	}
	if len(nameByContent) == 0 {
		return nil
	}
	identities := make([]files.Identity, len(paths))
	err := parallel.Try(ctx, len(paths), func(file int) error {
		if sources[file] == "" {
			identities[file], _ = files.Identify(ctx, paths[file], files.Identity{}) // decoding reports any error later
		}
		return nil
	})
	for file, identity := range identities {
		nameByContent[identity.Content] = files.Absolute(paths[file])
	}
	for file, source := range sources {
		if content, ok := clip.ParseReference(source); ok {
			sources[file] = nameByContent[content]
		}
	}
	return err
}

// resolveDuplicates moves each duplicate to its original's fold, because testing
// on training audio is leakage even if the folds are predefined.
func (d *Dataset) resolveDuplicates(pairs [][2]int) {
	var moved, conflicts []string
	for _, pair := range pairs {
		original, item := d.Items[pair[0]], &d.Items[pair[1]]
		d.duplicates = append(d.duplicates, Problem{Duplicate, item.Path, "the same as " + original.Path})
		if item.Fold != original.Fold {
			item.Fold = original.Fold
			moved = append(moved, fmt.Sprintf("%s (to fold %s)", item.Path, original.Fold))
		}
		if item.Label != original.Label {
			conflict := fmt.Sprintf("%s (%s) is %s (%s)", item.Path, item.Label, original.Path, original.Label)
			conflicts = append(conflicts, conflict)
		}
	}
	addWarning(&d.Warnings, warning.DataLeakage, "duplicates were moved to the fold of their first copy", moved)
	addWarning(&d.Warnings, warning.InconsistentInput, "the same audio has different labels", conflicts)
}

// findOriginals returns, for each path, the index of the first with the same content.
// It refines one partition by size, then by sampled hash, then by full hash, so that
// in practice only duplicates are read in full. An empty or unreadable file is unique.
func findOriginals(ctx context.Context, paths []string) ([]int, error) {
	type partitionKey struct {
		original int
		digest   files.Digest
	}
	originals := make([]int, len(paths))
	for _, hash := range []func(string) (files.Digest, error){hashSize, files.HashSample, files.Hash} {
		counts := make([]int, len(paths))
		for _, original := range originals {
			counts[original]++
		}
		keys := make([]partitionKey, len(paths))
		err := parallel.Try(ctx, len(paths), func(i int) error {
			keys[i].original = -1 - i // unique
			if counts[originals[i]] > 1 {
				if digest, err := hash(paths[i]); err == nil {
					keys[i] = partitionKey{originals[i], digest}
				}
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
		firstByKey := map[partitionKey]int{}
		for i, key := range keys {
			originals[i] = loadOrStore(firstByKey, key, i)
		}
	}
	return originals, nil
}

// hashSize returns a file's size as a digest. It fails if the file is empty or not regular.
func hashSize(path string) (digest files.Digest, err error) {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() || info.Size() == 0 {
		return digest, cmp.Or(err, fs.ErrInvalid)
	}
	binary.BigEndian.PutUint64(digest[:], uint64(info.Size()))
	return digest, nil
}

// disjointSets is a union-find forest that holds each element's parent. A set's root is its minimum.
type disjointSets []int

func (s disjointSets) find(i int) int {
	for s[i] != i {
		s[i] = s[s[i]]
		i = s[i]
	}
	return i
}

func (s disjointSets) union(a, b int) {
	a, b = s.find(a), s.find(b)
	s[max(a, b)] = min(a, b)
}
