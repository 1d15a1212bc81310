package earshot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/earshot-audio/earshot/dataset"
	"github.com/earshot-audio/earshot/events"
	"github.com/earshot-audio/earshot/internal/files"
	"github.com/earshot-audio/earshot/internal/parallel"
	"github.com/earshot-audio/earshot/warning"
)

// A DetectorEvaluation compares a detector's events with the labels of recordings that it was not trained on.
type DetectorEvaluation struct {
	Split    dataset.Split               // zero if a given model was tested
	Seconds  float64                     // of the tested recordings
	Total    events.Counts               // at the default thresholds
	PerClass map[string]*ClassDetections // without those that could not be validated

	settings events.Settings
}

// ClassDetections are one class's part of a [DetectorEvaluation].
type ClassDetections struct {
	events.Counts // at the default threshold
	// Curve is exact for calls. It is an estimate for longer sounds, whose bounds depend on the threshold.
	Curve events.Curve
}

// EvaluateDetector cross-validates [TrainDetector], with each source recording in one fold.
// An event is correct if it overlaps a label by s.MinOverlap, so every event must be labelled.
func EvaluateDetector(
	ctx context.Context, d *dataset.Dataset, o Options, s events.Settings,
) (*DetectorEvaluation, error) {
	defaults := o.withDefaults()
	e, err := newDetectorEvaluation(d, o.ReadOptions, s)
	if err != nil {
		return nil, err
	}
	if e.Split = d.Split(defaults.Folds, defaults.Seed); e.Split.Count < 2 {
		return nil, errors.New("cross-validation needs two or more source recordings, and the dataset has one")
	}
	folds := map[string]int{}
	for i, item := range d.Items {
		if fold, found := folds[item.Path]; found && fold != e.Split.Folds[i] {
			return nil, fmt.Errorf("%s is in several folds, but a detector reads whole recordings; "+
				"give all its rows one group and one fold", item.Path)
		}
		folds[item.Path] = e.Split.Folds[i]
	}
	for _, w := range e.Split.Warnings {
		o.warn(w)
	}
	for fold := range e.Split.Count {
		trainItems, testItems := e.Split.Items(fold)
		test, foldOptions := d.Subset(testItems), o
		if foldOptions.Unlabelled, err = excludeSources(ctx, o.Unlabelled, test); err != nil {
			return nil, err
		}
		foldOptions.Warn, foldOptions.Unreadable = nil, nil // each recording's are reported once, when it is tested
		if o.Unreadable != nil {
			foldOptions.Unreadable = func(error) {}
		}
		foldOptions.Progress = func(stage string, done, total int) {
			o.progress(fmt.Sprintf("fold %d of %d: %s", fold+1, e.Split.Count, stage), done, total)
		}
		model, err := TrainDetector(ctx, d.Subset(trainItems), foldOptions)
		if err != nil {
			return nil, fmt.Errorf("fold %d: %w", fold+1, err)
		}
		isUnlearned := func(item dataset.Item) bool { return !slices.Contains(model.data.Classes, item.Label) }
		for i, item := range test.Items {
			if isUnlearned(item) { // so it is no miss
				test.Items[i].Label = dataset.Background
			}
		}
		if err := e.testModel(ctx, model, test, o.ReadOptions); err != nil {
			return nil, err
		}
	}
	return e, nil
}

// EvaluateDetector is [EvaluateDetector] for a model that is already trained.
func (m *Model) EvaluateDetector(
	ctx context.Context, d *dataset.Dataset, o ReadOptions, s events.Settings,
) (*DetectorEvaluation, error) {
	if m.ScoresNovelty() {
		return nil, errors.New("a model of normal sound is tested on whole recordings, not on events")
	}
	e, err := newDetectorEvaluation(d, o, s)
	if err != nil {
		return nil, err
	}
	d = m.respell(d)
	keys, trainedOn := identifyRecordings(d.Items), map[string]bool{}
	for i, item := range d.Items {
		if m.hasFingerprint(keys[i]) {
			trainedOn[item.Path] = true
		}
	}
	d.Items = slices.DeleteFunc(d.Items, func(item dataset.Item) bool { return trainedOn[item.Path] })
	if len(d.Items) == 0 {
		return nil, errAllTrainedOn
	}
	if len(trainedOn) > 0 {
		o.warn(warning.New(warning.DataLeakage, "left out %d recordings that the model was trained on", len(trainedOn)))
	}
	return e, e.testModel(ctx, m, d, o)
}

func newDetectorEvaluation(d *dataset.Dataset, o ReadOptions, s events.Settings) (*DetectorEvaluation, error) {
	if !slices.ContainsFunc(d.Items, func(item dataset.Item) bool { return item.End == 0 }) {
		o.warn(warning.New(warning.InsufficientData,
			"the dataset lists only segments, so any unlabelled event in their recordings counts as a false alarm"))
	}
	return &DetectorEvaluation{PerClass: map[string]*ClassDetections{}, settings: s}, s.Validate()
}

// excludeSources returns the paths that share no source recording with a dataset.
func excludeSources(ctx context.Context, paths []string, d *dataset.Dataset) ([]string, error) {
	if len(paths) == 0 {
		return nil, nil
	}
	var items []dataset.Item
	for _, path := range paths {
		items = append(items, dataset.Item{Path: files.Absolute(path)})
	}
	for _, item := range d.Items {
		items = append(items, dataset.Item{Path: files.Absolute(item.Path), Group: item.Group})
	}
	all, err := dataset.New(ctx, items)
	if err != nil {
		return nil, err
	}
	var kept []string
	groups := all.Groups()
	for i, path := range paths {
		if !slices.Contains(groups[len(paths):], groups[i]) {
			kept = append(kept, path)
		}
	}
	return kept, nil
}

// testModel scans each recording twice: at the default thresholds, and at low ones for the curves.
func (e *DetectorEvaluation) testModel(ctx context.Context, m *Model, d *dataset.Dataset, o ReadOptions) error {
	var paths []string
	labels := map[string][]dataset.Item{}
	for _, item := range d.Items {
		if labels[item.Path] == nil {
			paths = append(paths, item.Path)
		}
		labels[item.Path] = append(labels[item.Path], item)
	}
	type result struct {
		Detection
		candidates []events.Event
		err        error
	}
	low, done := DetectOptions{Thresholds: m.candidateThresholds()}, 0
	return parallel.Ordered(ctx, slices.Values(paths), func(path string) result {
		detection, err := m.DetectFile(ctx, path, DetectOptions{})
		candidates, lowErr := m.DetectFile(ctx, path, low)
		return result{detection, candidates.Events, cmp.Or(err, lowErr)}
	}, func(r result) error {
		path := paths[done]
		done++
		o.progress("testing", done, len(paths))
		if err := o.report(ctx, path, r.Warnings, r.err); err != nil || r.err != nil {
			return err
		}
		var reference []events.Event
		for _, item := range labels[path] {
			if !dataset.IsBackground(item.Label) {
				end := cmp.Or(item.End, r.Info.Seconds())
				reference = append(reference, events.Event{Start: item.Start, End: end, Label: item.Label})
			}
		}
		e.Seconds += r.Info.Seconds()
		return e.addRecording(reference, r.Events, r.candidates)
	})
}

// candidateThresholds returns the lowest thresholds that keep events separate.
func (m *Model) candidateThresholds() map[string]float64 {
	const callThreshold, eventFraction = 0.01, 0.5
	thresholds, callClasses := map[string]float64{}, m.Describe().CallClasses
	for class, label := range m.data.Classes {
		if slices.Contains(callClasses, label) {
			thresholds[label] = callThreshold
		} else if !dataset.IsBackground(label) {
			thresholds[label] = min(1, eventFraction*m.defaultThreshold(class).Foreground)
		}
	}
	return thresholds
}

// addRecording counts the events of one recording.
func (e *DetectorEvaluation) addRecording(reference, estimate, candidates []events.Event) error {
	byLabel := map[string][3][]events.Event{}
	for i, list := range [][]events.Event{reference, estimate, candidates} {
		for _, event := range list {
			lists := byLabel[event.Label]
			lists[i] = append(lists[i], event)
			byLabel[event.Label] = lists
		}
	}
	for label, lists := range byLabel {
		class := cmp.Or(e.PerClass[label], new(ClassDetections))
		e.PerClass[label] = class
		counts, err := e.settings.CountCalls(lists[0], lists[1])
		if err := cmp.Or(err, class.Curve.Add(lists[0], lists[2], e.settings)); err != nil {
			return fmt.Errorf("%q: %w", label, err)
		}
		class.Counts = class.Add(counts)
		e.Total = e.Total.Add(counts)
	}
	return nil
}
