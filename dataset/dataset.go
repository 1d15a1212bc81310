// Package dataset reads labelled recordings and splits them for validation.
//
// A dataset is a directory with a subdirectory per class, or a manifest: a CSV file
// with the columns file and label, and optionally group, fold, start and end.
// The metadata files of ESC-50 and UrbanSound8K are valid manifests.
//
// Items from one source recording form a group. They are correlated for reasons
// other than their class, so a split keeps each group in one fold.
package dataset

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/earshot-audio/earshot/events"
	"github.com/earshot-audio/earshot/internal/files"
	"github.com/earshot-audio/earshot/internal/table"
	"github.com/earshot-audio/earshot/learn"
	"github.com/earshot-audio/earshot/warning"
)

// Open rejects a dataset that exceeds these limits.
const (
	MaxItems         = 2_000_000
	MaxClasses       = 20_000
	MaxManifestBytes = 256 << 20
)

// An Item is a labelled file, or a segment of one.
type Item struct {
	Path       string
	Label      string
	Group      string  // the source recording; never empty after Open
	Fold       string  // from the manifest, or empty
	Start, End float64 // seconds; an End of 0 is the end of the file
	Low, High  float64 // the frequency bounds of an event in Hz, or 0
}

// Overlaps reports whether two items share any time. It does not compare their paths.
func (item Item) Overlaps(other Item) bool {
	return item.Start < cmp.Or(other.End, math.Inf(1)) && other.Start < cmp.Or(item.End, math.Inf(1))
}

func (item Item) groupKey() string { return cmp.Or(item.Group, item.Path) }

// A Dataset is a list of labelled recordings.
type Dataset struct {
	Items []Item
	// Rejections are sounds that were mistaken for their Label. What they are is unknown.
	Rejections []Item
	Warnings   []warning.Warning

	duplicates []Problem
}

// A Reader opens datasets. The zero value reads every item, by the usual column names.
type Reader struct {
	Where   []Condition // that an item must all meet
	Columns events.Columns

	isLabelOptional bool
}

// Open is [Reader.Open] with some conditions.
func Open(ctx context.Context, path string, where ...Condition) (*Dataset, error) {
	return Reader{Where: where}.Open(ctx, path)
}

// Open reads the directory or manifest at path. It decodes no audio, so an item may still be unreadable.
func (r Reader) Open(ctx context.Context, path string) (*Dataset, error) {
	d := &Dataset{}
	read := d.readManifest
	if files.IsDirectory(path) {
		read = d.readDirectory
	}
	if err := read(ctx, path, r); err != nil {
		return nil, files.WrapError(path, err)
	}
	if err := d.validateClasses(); err != nil {
		return nil, files.WrapError(path, err)
	}
	if err := d.assignGroups(ctx); err != nil {
		return nil, files.WrapError(path, err)
	}
	return d, nil
}

// New returns a dataset of items, which it groups as [Open] does.
func New(ctx context.Context, items []Item) (*Dataset, error) {
	d := &Dataset{Items: slices.Clone(items)}
	if err := d.validateClasses(); err != nil {
		return nil, err
	}
	return d, d.assignGroups(ctx)
}

func (d *Dataset) addItem(item Item) error {
	if len(d.Items) == MaxItems {
		return fmt.Errorf("item count exceeds the limit of %d; select fewer items", MaxItems)
	}
	d.Items = append(d.Items, item)
	return nil
}

// unifySpellings makes one class of labels that differ only in letter case. It keeps the commonest spelling.
func (d *Dataset) unifySpellings() {
	counts := map[string]int{}
	for _, item := range d.Items {
		counts[item.Label]++
	}
	labels := slices.SortedFunc(maps.Keys(counts), func(a, b string) int {
		return cmp.Or(cmp.Compare(counts[b], counts[a]), cmp.Compare(b, a))
	})
	spellings, merged := table.UnifySpellings(labels), []string{}
	for _, label := range labels {
		if spellings[label] != label && !IsBackground(label) {
			merged = append(merged, fmt.Sprintf("%q as %q", label, spellings[label]))
		}
	}
	for i, item := range d.Items {
		d.Items[i].Label = spellings[item.Label]
	}
	addWarning(&d.Warnings, warning.InconsistentInput, "letter case does not tell classes apart; read", merged)
}

func (d *Dataset) validateClasses() error {
	d.unifySpellings()
	classes := d.Classes()
	if len(classes) > MaxClasses {
		const format = "class count is %d, expected at most %d; check that the labels name classes"
		return fmt.Errorf(format, len(classes), MaxClasses)
	}
	const message = "labels that are spelled differently are separate classes"
	addWarning(&d.Warnings, warning.InconsistentInput, message, table.FindNearDuplicates(classes))
	return nil
}

// Classes returns the distinct labels, sorted.
func (d *Dataset) Classes() []string {
	_, classes := assignIDs(d.Items, func(item Item) string { return item.Label })
	slices.Sort(classes)
	return classes
}

// Labels returns each item's index in [Dataset.Classes].
func (d *Dataset) Labels() []int {
	classes := d.Classes()
	labels := make([]int, len(d.Items))
	for i, item := range d.Items {
		labels[i], _ = slices.BinarySearch(classes, item.Label)
	}
	return labels
}

// Groups returns each item's group, numbered from 0 in order of appearance. An
// item with no Group is grouped by its Path.
func (d *Dataset) Groups() []int {
	groups, _ := assignIDs(d.Items, Item.groupKey)
	return groups
}

// Subset returns the items at indices, in that order, without the warnings.
// Its classes and groups are renumbered.
func (d *Dataset) Subset(indices []int) *Dataset {
	subset := &Dataset{Items: make([]Item, len(indices))}
	for i, index := range indices {
		subset.Items[i] = d.Items[index]
	}
	subset.Rejections = d.selectRejections(subset.Items)
	return subset
}

// A Split assigns a dataset's items to folds for cross-validation.
type Split struct {
	Folds  []int    // each item's fold, from 0 to Count-1
	Count  int      // of folds, none empty; a single recording gives 1, which validates nothing
	Names  []string // of the folds, if the dataset predefines them
	Method string   // a description of how the folds were made
	// Unvalidated lists the classes confined to one fold, which are never both trained on and tested.
	Unvalidated []string
	Warnings    []warning.Warning

	groups []int // by item, if any spans several folds
}

// Items returns the indices of the items outside a fold and inside it. It omits from the
// former any that share a source recording with the latter, as predefined folds may.
func (s Split) Items(fold int) (train, test []int) {
	train, test = learn.FoldRows(s.Folds, fold)
	if s.groups == nil {
		return train, test
	}
	isTested := map[int]bool{}
	for _, item := range test {
		isTested[s.groups[item]] = true
	}
	return slices.DeleteFunc(train, func(item int) bool { return isTested[s.groups[item]] }), test
}

// Split returns the predefined folds if every item has one and there are at least two.
// Otherwise it makes k stratified folds, or fewer if there are fewer groups, and divides no group.
func (d *Dataset) Split(k int, seed uint64) Split {
	s, ok := d.predefinedSplit()
	if !ok {
		s.Folds = learn.StratifiedGroupFolds(d.Labels(), d.Groups(), max(k, 1), seed)
		for _, fold := range s.Folds {
			s.Count = max(s.Count, fold+1)
		}
		s.Method = fmt.Sprintf("%d stratified folds that keep each recording whole, seed %d", s.Count, seed)
	}
	_, s.Unvalidated = d.partitionKeys(s.Folds, func(item Item) string { return item.Label })
	slices.Sort(s.Unvalidated)
	const message = "cannot validate a class whose recordings are all in one fold; add recordings of"
	addWarning(&s.Warnings, warning.InsufficientData, message, s.Unvalidated)
	return s
}

func (d *Dataset) predefinedSplit() (s Split, ok bool) {
	_, names := assignIDs(d.Items, func(item Item) string { return item.Fold })
	if len(names) < 2 || slices.Contains(names, "") {
		return Split{}, false
	}
	// Shortlex order puts "9" before "10".
	compareShortlex := func(a, b string) int { return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b)) }
	slices.SortFunc(names, compareShortlex)
	s = Split{Folds: make([]int, len(d.Items)), Count: len(names), Names: names}
	s.Method = fmt.Sprintf("the dataset's own %d folds", s.Count)
	for i, item := range d.Items {
		s.Folds[i], _ = slices.BinarySearchFunc(names, item.Fold, compareShortlex)
	}
	groups, _ := d.partitionKeys(s.Folds, Item.groupKey)
	if len(groups) > 0 {
		s.groups = d.Groups()
	}
	const message = "some recordings span several folds, so each is left out of training when it is tested"
	addWarning(&s.Warnings, warning.DataLeakage, message, groups)
	return s, true
}

// partitionKeys separates the items' keys into those that occur in several folds and in one.
func (d *Dataset) partitionKeys(folds []int, keyOf func(Item) string) (multiFold, singleFold []string) {
	ids, keys := assignIDs(d.Items, keyOf)
	firstFolds, isMultiFold := map[int]int{}, make([]bool, len(keys))
	for i, id := range ids {
		if loadOrStore(firstFolds, id, folds[i]) != folds[i] {
			isMultiFold[id] = true
		}
	}
	for id, key := range keys {
		if isMultiFold[id] {
			multiFold = append(multiFold, key)
		} else {
			singleFold = append(singleFold, key)
		}
	}
	return multiFold, singleFold
}

// assignIDs returns the distinct keys in order of appearance, and each item's index in them.
func assignIDs(items []Item, keyOf func(Item) string) (ids []int, keys []string) {
	ids = make([]int, len(items))
	idByKey := map[string]int{}
	for i, item := range items {
		ids[i] = loadOrStore(idByKey, keyOf(item), len(keys))
		if ids[i] == len(keys) {
			keys = append(keys, keyOf(item))
		}
	}
	return ids, keys
}

// loadOrStore returns m[key], after setting it to value if it is absent.
func loadOrStore[K comparable](m map[K]int, key K, value int) int {
	if existing, ok := m[key]; ok {
		return existing
	}
	m[key] = value
	return value
}

// addWarning appends one warning that lists the first few instances, if there are any.
func addWarning(warnings *[]warning.Warning, kind warning.Kind, message string, instances []string) {
	const maxListed = 5
	if len(instances) == 0 {
		return
	}
	list := strings.Join(instances[:min(maxListed, len(instances))], ", ")
	if len(instances) > maxListed {
		list += fmt.Sprintf(" and %d more", len(instances)-maxListed)
	}
	*warnings = append(*warnings, warning.New(kind, "%s: %s", message, list))
}
