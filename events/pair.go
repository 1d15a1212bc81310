package events

import (
	"cmp"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"github.com/earshot-audio/earshot/internal/files"
	"github.com/earshot-audio/earshot/internal/table"
)

// A recordingName is a recording's path as a list gives it.
type recordingName struct {
	elements   []string // without the extension
	extension  string
	isAbsolute bool
	path       string // where it is, as an absolute path, or ""
}

func newRecordingName(r Recording) recordingName {
	name := table.Normalize(cmp.Or(r.File, filepath.Base(trimSuffix(r.Source))))
	n := recordingName{extension: filepath.Ext(name)}
	n.elements, n.isAbsolute = table.SplitPath(table.TrimAudioExtension(name))
	for len(n.elements) > 1 && n.elements[0] == ".." {
		n.elements = n.elements[1:]
	}
	if r.Path != "" {
		n.path = files.Absolute(r.Path)
	}
	return n
}

// suffix returns the name without its first elements.
func (n recordingName) suffix(skipped int) string { return strings.Join(n.elements[skipped:], "/") }

// isNamesake reports whether both were found, as files of one name that hold different audio.
func (n recordingName) isNamesake(other recordingName) bool {
	return n.path != "" && n.path != other.path && filepath.Base(n.path) == filepath.Base(other.path) &&
		!files.HaveSameContent(n.path, other.path)
}

// rankAgreement returns 0 for the names of two recordings, and otherwise more the more they share. Either one name
// ends with the other, or they come from different machines and one differs only in its root.
func (n recordingName) rankAgreement(other recordingName) int {
	a, b, count := n.elements, other.elements, 0
	for count < min(len(a), len(b)) && a[len(a)-1-count] == b[len(b)-1-count] {
		count++
	}
	isMoved := count > 1 && count == min(len(a), len(b))-1 && n.isAbsolute && other.isAbsolute && a[0] != b[0]
	switch {
	case n.path != "" && n.path == other.path:
		return math.MaxInt
	case n.isNamesake(other):
		return 0
	case count == max(len(a), len(b)) && n.extension == other.extension:
		return count + 2
	case count == max(len(a), len(b)):
		return count + 1
	case count == min(len(a), len(b)) || isMoved:
		return count
	}
	return 0
}

// A recordingIndex finds recordings by other lists' names for them, in time that does not grow with their count.
type recordingIndex struct {
	recordings               []Recording
	names                    []recordingName
	byName, bySuffix, byPath map[string][]int // byName also has absolute names without their roots
}

func newRecordingIndex(recordings []Recording) *recordingIndex {
	x := &recordingIndex{recordings, nil, map[string][]int{}, map[string][]int{}, map[string][]int{}}
	for i, recording := range recordings {
		name := newRecordingName(recording)
		x.names = append(x.names, name)
		for skipped := range name.elements {
			key := name.suffix(skipped)
			x.bySuffix[key] = append(x.bySuffix[key], i)
			if name.isComparable(skipped) {
				x.byName[key] = append(x.byName[key], i)
			}
		}
		if name.path != "" {
			x.byPath[name.path] = append(x.byPath[name.path], i)
		}
	}
	return x
}

// isComparable reports whether another name may be the same recording's if it ends with this suffix.
func (n recordingName) isComparable(skipped int) bool {
	return skipped == 0 || skipped == 1 && n.isAbsolute && len(n.elements) > 2
}

// A claim is a recording's index, and the rank of its agreement with another.
type claim struct{ index, rank int }

// find returns the recording that agrees best, or a rank of 0. It fails if two agree equally well.
func (x *recordingIndex) find(recording Recording) (best claim, err error) {
	name := newRecordingName(recording)
	candidates := x.byPath[name.path]
	for skipped := 0; skipped < len(name.elements) && len(x.byPath[name.path]) == 0; skipped++ {
		lookup := x.byName
		if name.isComparable(skipped) {
			lookup = x.bySuffix
		}
		candidates = append(candidates, lookup[name.suffix(skipped)]...)
	}
	for _, i := range slices.Compact(slices.Sorted(slices.Values(candidates))) {
		if rank := name.rankAgreement(x.names[i]); rank > best.rank {
			best, err = claim{i, rank}, nil
		} else if rank == best.rank && rank > 0 && err == nil {
			err = newAmbiguityError(recording, x.recordings[best.index], x.recordings[i])
		}
	}
	return best, err
}

// pair maps the indices of some of the recordings, one to one, to those of the same ones in x.
func (x *recordingIndex) pair(recordings []Recording) (map[int]int, error) {
	claims := map[int]claim{}
	for i, recording := range recordings {
		best, err := x.find(recording)
		switch previous := claims[best.index]; {
		case err != nil:
			return nil, err
		case best.rank > previous.rank:
			claims[best.index] = claim{i, best.rank}
		case best.rank == previous.rank && best.rank > 0:
			return nil, newAmbiguityError(x.recordings[best.index], recordings[previous.index], recording)
		}
	}
	pairs := map[int]int{}
	for own, c := range claims {
		pairs[c.index] = own
	}
	return pairs, nil
}

func newAmbiguityError(recording, first, second Recording) error {
	const format = "the recording %q could be %q or %q; give its directory"
	return fmt.Errorf(format, cmp.Or(recording.File, recording.Source), first.File, second.File)
}
