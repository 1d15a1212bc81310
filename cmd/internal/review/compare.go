package review

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"

	"github.com/earshot-audio/earshot"
	"github.com/earshot-audio/earshot/dataset"
	"github.com/earshot-audio/earshot/events"
	"github.com/earshot-audio/earshot/internal/parallel"
)

// A Comparison counts what an old and a new model detect in whole recordings whose marks neither has learned.
type Comparison struct {
	OldVersionID   int64    `json:"against"`
	Refitted       bool     `json:"refitted"` // whether the old model too was retrained without them
	RecordingCount int      `json:"recordings"`
	Files          []string `json:"files,omitzero"` // of those recordings
	// IsInDataset means that the model that both build on may have learned some of them, which flatters both.
	IsInDataset bool `json:"in_dataset,omitzero"`
	// OldModel and NewModel are the files of the tested models. The former is empty unless it was refitted.
	OldModel string `json:"old_model,omitzero"`
	NewModel string `json:"new_model,omitzero"`

	Total   ClassComparison   `json:"total,omitzero"`
	Classes []ClassComparison `json:"classes,omitzero"`
	// IsInconclusive means that there are too few decisions to tell the models apart.
	IsInconclusive bool `json:"inconclusive,omitzero"`

	// The first release stored accuracies on single items instead.
	All      json.RawMessage `json:"all,omitzero"`
	Reviewed json.RawMessage `json:"reviewed,omitzero"`
	PerClass json.RawMessage `json:"per_class,omitzero"`
}

// A ClassComparison is the part of a [Comparison] for one label, or for all.
type ClassComparison struct {
	Label         string          `json:"label,omitzero"`
	AcceptedCount int             `json:"accepted"`
	Old           DetectionCounts `json:"old"`
	New           DetectionCounts `json:"new"`
}

// DetectionCounts partition a model's detections.
type DetectionCounts struct {
	Found      int `json:"found"`        // matched one to one with accepted marks, as eval --events does
	Misaligned int `json:"misaligned"`   // the others that overlap an accepted mark of their label
	False      int `json:"false_alarms"` // that overlap only marks that are rejected or of another label
	Unjudged   int `json:"unjudged"`     // that overlap no decided mark
}

func (c *DetectionCounts) add(other DetectionCounts) {
	c.Found += other.Found
	c.Misaligned += other.Misaligned
	c.False += other.False
	c.Unjudged += other.Unjudged
}

// A modelTest is a comparison, and what it leaves for the user to check.
type modelTest struct {
	Comparison
	oldModel, newModel *earshot.Model
	unjudged           []Mark // the new model's detections
}

// compareModels holds out some recordings, and trains again without them each model that would have learned them.
func (w *Workspace) compareModels(
	ctx context.Context, old *loadedVersion, base *earshot.Model, marks []Mark, set trainingSet,
) (*modelTest, error) {
	isHeldOut, err := selectHeldOutPaths(ctx, set)
	if err != nil {
		return nil, err
	}
	oldMarks, err := w.getTrainingMarks(ctx, old.id)
	if err != nil {
		return nil, err
	}
	t := &modelTest{oldModel: old.Detector, OldVersionID: old.id}
	t.IsInDataset = slices.ContainsFunc(w.datasetItems, func(item dataset.Item) bool { return isHeldOut[item.Path] })
	t.IsInDataset = t.IsInDataset || base != w.initial.Detector
	t.Refitted = slices.ContainsFunc(oldMarks, func(m Mark) bool { return isHeldOut[w.absolutePath(m.File)] })
	trainOnRest := func(s trainingSet, title string) (*earshot.Model, error) {
		return w.trainModel(ctx, base, s, isHeldOut, title, func(string) {})
	}
	if t.Refitted {
		oldSet := w.newTrainingSet(ctx, oldMarks, old.backgroundNames)
		oldSet.unlabelled = set.unlabelled
		if t.oldModel, err = trainOnRest(oldSet, "training the old model for the test"); err != nil {
			return nil, err
		}
	}
	if t.newModel, err = trainOnRest(set, "training the new model for the test"); err != nil {
		return nil, err
	}
	marksByFile := map[string][]Mark{}
	for _, m := range marks {
		if isHeldOut[w.absolutePath(m.File)] {
			marksByFile[m.File] = append(marksByFile[m.File], m)
		}
	}
	if err := w.testModels(ctx, t, marksByFile); err != nil {
		return nil, err
	}
	return t, nil
}

// selectHeldOutPaths returns the files of about a quarter of the source recordings that have decisions.
func selectHeldOutPaths(ctx context.Context, set trainingSet) (map[string]bool, error) {
	const foldCount = 4
	marked := slices.Concat(set.accepted, set.rejected)
	// The dataset's items tell which recordings have one source.
	all, err := dataset.New(ctx, slices.Concat(marked, set.original))
	if err != nil {
		return nil, err
	}
	split := (&dataset.Dataset{Items: all.Items[:len(marked)]}).Split(foldCount, 0)
	if split.Count < 2 {
		return nil, errors.New("that needs decisions in two or more recordings, so that one can be held out")
	}
	isHeldOutGroup, paths := map[string]bool{}, map[string]bool{}
	for i, fold := range split.Folds {
		isHeldOutGroup[all.Items[i].Group] = fold == split.Folds[0]
	}
	for _, item := range all.Items {
		if isHeldOutGroup[item.Group] {
			paths[item.Path] = true
		}
	}
	return paths, nil
}

func (w *Workspace) testModels(ctx context.Context, t *modelTest, marksByFile map[string][]Mark) error {
	const minDecisions = 20
	t.Files = slices.Sorted(maps.Keys(marksByFile))
	t.RecordingCount = len(t.Files)
	type result struct {
		marks    []Mark
		old, new earshot.Detection
		err      error
	}
	byLabel, done, decisionCount := map[string]*ClassComparison{}, 0, 0
	getClass := func(label string) *ClassComparison {
		byLabel[label] = cmp.Or(byLabel[label], &ClassComparison{Label: label})
		return byLabel[label]
	}
	err := parallel.Ordered(ctx, slices.Values(t.Files), func(file string) (r result) {
		r.marks = marksByFile[file]
		if r.old, r.err = w.detectEvents(ctx, t.oldModel, r.marks[0].RecordingID, func(float64) {}); r.err == nil {
			r.new, r.err = w.detectEvents(ctx, t.newModel, r.marks[0].RecordingID, func(float64) {})
		}
		return r
	}, func(r result) error {
		done++
		w.jobs.setProgress("comparing the models", float64(done)/float64(len(t.Files)))
		decisionCount += len(r.marks)
		for _, m := range r.marks {
			if m.Status == Accepted && !dataset.IsBackground(m.Label) {
				getClass(m.Label).AcceptedCount++
			}
		}
		oldCounts, _, oldErr := countDetections(r.old.Events, r.marks)
		newCounts, unjudged, newErr := countDetections(r.new.Events, r.marks)
		for label, counts := range oldCounts {
			getClass(label).Old.add(counts)
		}
		for label, counts := range newCounts {
			getClass(label).New.add(counts)
		}
		t.unjudged = append(t.unjudged, unjudged...)
		return cmp.Or(r.err, oldErr, newErr)
	})
	for _, label := range slices.Sorted(maps.Keys(byLabel)) {
		class := *byLabel[label]
		t.Classes = append(t.Classes, class)
		t.Total.AcceptedCount += class.AcceptedCount
		t.Total.Old.add(class.Old)
		t.Total.New.add(class.New)
	}
	t.IsInconclusive = decisionCount < minDecisions || t.Total.New.Unjudged > decisionCount/2
	return err
}

// countDetections counts one recording's detections by label, given its decided marks. It also returns the
// unjudged ones.
func countDetections(
	detections []events.Event, marks []Mark,
) (_ map[string]DetectionCounts, unjudged []Mark, err error) {
	referenceByLabel, estimateByLabel := map[string][]events.Event{}, map[string][]events.Event{}
	for _, m := range marks {
		if m.Status == Accepted {
			referenceByLabel[m.Label] = append(referenceByLabel[m.Label], events.Event{Start: m.Start, End: m.End})
		}
	}
	counts := map[string]DetectionCounts{}
	for _, e := range detections {
		estimateByLabel[e.Label] = append(estimateByLabel[e.Label], e)
		overlaps := func(m Mark) bool { return m.Start < e.End && e.Start < m.End }
		confirms := func(m Mark) bool { return overlaps(m) && m.Status == Accepted && m.Label == e.Label }
		c := counts[e.Label]
		switch {
		case slices.ContainsFunc(marks, confirms):
			c.Misaligned++ // unless it is matched below
		case slices.ContainsFunc(marks, overlaps):
			c.False++
		default:
			c.Unjudged++
			unjudged = append(unjudged, newProposal(marks[0].RecordingID, e, originComparison))
		}
		counts[e.Label] = c
	}
	for label, c := range counts {
		matches, matchErr := events.DefaultSettings().CountCalls(referenceByLabel[label], estimateByLabel[label])
		c.Found = int(matches.Correct)
		c.Misaligned -= c.Found
		counts[label], err = c, cmp.Or(err, matchErr)
	}
	return counts, unjudged, err
}
