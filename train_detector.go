package earshot

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/earshot-audio/earshot/dataset"
	"github.com/earshot-audio/earshot/features"
	calltraining "github.com/earshot-audio/earshot/internal/calls/training"
	"github.com/earshot-audio/earshot/internal/detector/training"
	"github.com/earshot-audio/earshot/internal/everyday"
	"github.com/earshot-audio/earshot/warning"
)

// TrainDetector learns to find a dataset's classes among other sounds. The model
// can also classify.
//
// Items labelled [dataset.Background] show what to ignore; there need be none. If a
// file is listed whole as background, its other items are that recording's events,
// as [dataset.OpenEvents] gives them.
//
// A class whose items are mostly segments of less than a second is detected call by
// call, at a time resolution and in a band that follow from those items. The other classes
// are scored about a second at a time. If the features' Window is set, all classes
// are scored in windows of that duration.
//
// The dataset's rejections are background that is learned with more weight. A short
// segment is learned against the audio around it.
func TrainDetector(ctx context.Context, d *dataset.Dataset, o Options) (_ *Model, err error) {
	if d = o.omitAlarms(d); o.Base != nil && len(d.Items)+len(d.Rejections) == 0 {
		return o.Base, nil
	}
	t := detectorTrainer{Options: o, dataset: d}
	if err := t.planClasses(); err != nil {
		return nil, err
	}
	isEvent := func(class string) bool { return !dataset.IsBackground(class) && !t.isCall(class) }
	hasCalls := len(t.trainedCalls) > 0
	hasEvents := len(t.callClasses) == 0 || slices.ContainsFunc(t.data.Classes, isEvent)
	if !hasCalls && len(o.Unlabelled) > 0 && o.Base == nil { // a base decides which classes are calls
		return nil, errors.New("unlabelled audio helps only with calls: labelled segments of less than a second")
	}
	err = t.inferSettings(ctx, hasCalls, hasEvents)
	if err == nil && !t.NoEveryday {
		t.everyday = selectEveryday(ctx, t.dataset, t.extractor)
	}
	if err == nil && hasEvents {
		err = t.trainEvents(ctx)
	}
	if err == nil && hasCalls {
		err = t.trainCalls(ctx)
	}
	if err != nil {
		return nil, err
	}
	recordings := identifyRecordings(slices.Concat(d.Items, d.Rejections))
	t.data.Fingerprints = sortFingerprints(slices.Concat(t.data.Fingerprints, recordings,
		identifyItems(d.Items, recordings[:len(d.Items)]),
		identifyLabelledItems(t.dataset.Items, recordings[:len(d.Items)])))
	return newModel(t.data, t.extractor)
}

// planClasses completes the options, and decides which classes are calls and what is kept of a base model.
func (t *detectorTrainer) planClasses() (err error) {
	base := t.Base
	if base != nil {
		if !base.IsDetector() {
			return errors.New("the base model is a classifier, expected a detector")
		}
		if t.Options, err = t.inheritOptions(); err != nil {
			return err
		}
		t.dataset = base.respell(t.dataset)
	}
	preset := cmp.Or(t.Features.Preset, features.Default)
	if t.Learner != nil || t.Sketch != 0 || len(t.Features.Families) > 0 || preset != features.Default {
		return errors.New("a detector has its own learner and features; Learner, Sketch, Preset and Families " +
			"must be unset")
	}
	t.Options = t.withDefaults()
	t.data = modelData{Items: len(t.dataset.Items), Seed: t.Seed, Credit: t.Credit, NoEveryday: t.NoEveryday}
	t.data.Classes = append(slices.DeleteFunc(t.dataset.Classes(), dataset.IsBackground), dataset.Background)
	slices.Sort(t.data.Classes)
	if base != nil {
		t.planFromBase()
		return nil
	}
	var excluded []string
	if t.Features.Window == 0 {
		t.callClasses, excluded = calltraining.SelectCallClasses(t.dataset)
	}
	t.trainedCalls = t.callClasses
	t.warnOfClasses("last too long beside the shortest calls to be found singly; train them apart", excluded)
	return nil
}

// planFromBase keeps the kind of each of the base's classes. Unless training starts afresh, it keeps the base's
// call networks too, since they cannot be extended; a class with enough labels moves to a new one.
func (t *detectorTrainer) planFromBase() {
	const maxCallSeconds = 0.3 // of a class that is added to a base without calls; a longer one suits its steps
	base, d := t.Base, t.dataset
	t.data.SmokeAlarm = base.data.SmokeAlarm
	baseCalls := base.Describe().CallClasses
	isUnsuitable := func(item dataset.Item) bool {
		return slices.Contains(base.data.Classes, item.Label) && !slices.Contains(baseCalls, item.Label)
	}
	selected, _ := calltraining.SelectCallClasses(&dataset.Dataset{Items: slices.DeleteFunc(slices.Clone(d.Items),
		isUnsuitable)})
	selected = slices.DeleteFunc(selected, func(class string) bool {
		return len(baseCalls) == 0 && calltraining.MeasureMedianSeconds(d.Items,
			class) > maxCallSeconds/base.data.Features.TimeScale()
	})
	t.callClasses = slices.Compact(slices.Sorted(slices.Values(slices.Concat(baseCalls, selected))))
	t.trainedCalls = t.callClasses
	// More examples and rejections are learned as well by extension, and four times as fast. It cannot forget an item.
	newCount := len(base.omitTrainingItems(d.Items))
	knownCount := len(d.Items) - newCount
	if base.isCoveredBy(t.data.Classes, knownCount) &&
		(knownCount < base.data.Items || len(t.callClasses) > 0 || len(t.data.Classes) > len(base.data.Classes)) {
		return
	}
	t.data.Classes, t.baseIndices = base.mergeClasses(t.data.Classes)
	t.data.Items, t.data.Windows = newCount+base.data.Items, base.data.Windows
	t.data.Fingerprints = base.data.Fingerprints
	var uncorrected []string
	t.trainedCalls = slices.DeleteFunc(slices.Clone(t.callClasses), func(class string) bool {
		hasClass := func(item dataset.Item) bool { return item.Label == class }
		count := len(d.Items) - len(slices.DeleteFunc(slices.Clone(d.Items), hasClass))
		index := slices.Index(base.data.Classes, class)
		p := base.findCalls(index)
		isKept := p != nil && count < p.LabelCounts[slices.Index(p.Classes, index)]
		if isKept && (count > 0 || slices.ContainsFunc(d.Rejections, hasClass)) {
			uncorrected = append(uncorrected, class)
		}
		return isKept
	})
	t.warnOfClasses("are calls with fewer labels than the base model had, so they are unchanged; "+
		"add the dataset that it was trained on", uncorrected)
	for _, p := range slices.Backward(base.data.listCalls()) {
		kept := *p
		kept.Classes = nil
		for _, class := range p.Classes {
			kept.Classes = append(kept.Classes, t.baseIndices[class])
		}
		if slices.ContainsFunc(kept.Classes,
			func(class int) bool { return !slices.Contains(t.trainedCalls, t.data.Classes[class]) }) {
			t.data.addCalls(&kept)
		}
	}
}

const missingClassProblem = "have no sound to learn from, and will never be found"

type detectorTrainer struct {
	Options
	dataset      *dataset.Dataset
	callClasses  []string
	trainedCalls []string // those that get a new network
	baseIndices  []int    // of the classes of a base model that is extended, or nil
	callSettings features.Settings
	extractor    *features.Extractor // of what the long-window stage scores
	everyday     *everyday.Set       // or nil
	data         modelData
}

// inferSettings chooses a rate that suits both the calls and the other classes. It leaves the window at its default.
func (t *detectorTrainer) inferSettings(ctx context.Context, hasCalls, hasEvents bool) (err error) {
	s := t.Features
	s.Families, s.Window = []string{"spectrogram"}, 0
	if t.baseIndices != nil {
		s.Rate, s.Low, s.High = t.Base.data.Features.Rate, 0, 0
	}
	if hasCalls {
		if t.callSettings, err = inferCallSettings(ctx, t.dataset, t.trainedCalls, s); err != nil {
			return err
		}
	}
	if t.baseIndices != nil {
		t.extractor = t.Base.extractor
		return nil
	}
	if hasEvents {
		inferred, err := NewExtractor(ctx, t.dataset.Items, s)
		if err != nil {
			return err
		}
		s.Rate = max(inferred.Settings().Rate, t.callSettings.Rate)
	} else {
		s = t.callSettings
	}
	t.extractor, err = features.New(s)
	return err
}

func (t *detectorTrainer) isCall(label string) bool { return slices.Contains(t.callClasses, label) }

// trainEvents fits the detector of the classes that are not calls. To it, calls are background.
func (t *detectorTrainer) trainEvents(ctx context.Context) error {
	classes := t.data.Classes
	isCall := func(item dataset.Item) bool { return t.isCall(item.Label) }
	items := slices.DeleteFunc(slices.Clone(t.dataset.Items), isCall)
	rejections := slices.DeleteFunc(slices.Clone(t.dataset.Rejections), isCall)
	config := training.Config{
		Extractor: t.extractor, WindowSeconds: t.Features.Window, Classes: classes, Seed: t.Seed,
		Everyday: t.everyday, Progress: t.progress, Report: t.report,
	}
	if t.baseIndices != nil && t.Base.data.Detector != nil {
		base := t.Base.data
		config.Base = &training.Base{
			Parameters: base.Detector, Classifier: base.Classifier.Classifier,
			ClassIndices: t.baseIndices,
		}
		config.WindowSeconds = t.Base.detector.WindowSeconds()
		items = t.Base.omitTrainingItems(items)
	}
	result, err := training.Train(ctx, &dataset.Dataset{Items: items, Rejections: rejections}, config)
	if err != nil {
		return err
	}
	var missing, unvalidated, divided []string
	for class, label := range classes {
		switch {
		case label == dataset.Background || t.isCall(label) || slices.Contains(t.baseIndices, class):
		case result.SourceCounts[class] == 0:
			missing = append(missing, label)
		case result.PartCounts[class] == 1:
			unvalidated = append(unvalidated, label)
		case result.PartCounts[class] > result.SourceCounts[class]:
			divided = append(divided, label)
		}
	}
	t.warnOfClasses(missingClassProblem, missing)
	t.warnOfClasses("have too few recordings to be validated, so their thresholds are rough", unvalidated)
	t.warnOfClasses("were validated on parts of a training recording, so their thresholds may not suit others", divided)
	if result.IsSampled {
		t.warn(warning.New(warning.SkippedInput,
			"training holds 3.5 hours of audio, so it used a random sample of the largest classes"))
	}
	t.data.Classifier.Classifier, t.data.Detector = result.Classifier, &result.Parameters
	t.data.Windows += result.WindowCount
	return nil
}

func (t *detectorTrainer) trainCalls(ctx context.Context) error {
	band := t.callSettings
	if band.High == 0 { // no labelled recording is readable, which training reports
		band = t.extractor.Settings()
	}
	result, err := calltraining.Train(ctx, t.dataset, calltraining.Config{
		Extractor: t.extractor, Low: band.Low, High: band.High, Classes: t.data.Classes, CallClasses: t.trainedCalls,
		Everyday:   t.everyday,
		Unlabelled: t.Unlabelled, StepCount: t.CallSteps, Seed: t.Seed, Progress: t.progress, Report: t.report,
	})
	if err != nil {
		return err
	}
	var missing []string
	for i, count := range result.Parameters.LabelCounts {
		if count == 0 {
			missing = append(missing, t.trainedCalls[i])
		}
	}
	t.warnOfClasses(missingClassProblem, missing)
	t.data.addCalls(&result.Parameters)
	t.data.Windows += result.WindowCount
	return nil
}

// inferCallSettings returns settings whose band holds the calls, and the lowest rate for it.
// It keeps the rate and the band that are set.
func inferCallSettings(
	ctx context.Context, d *dataset.Dataset, callClasses []string, s features.Settings,
) (features.Settings, error) {
	const minBandRatio, maxBandRatio = 4, 100
	isOther := func(item dataset.Item) bool { return !slices.Contains(callClasses, item.Label) }
	headers, err := readHeaders(ctx, slices.DeleteFunc(slices.Clone(d.Items), isOther))
	if err != nil || len(headers) == 0 {
		return s, err
	}
	if s.High == 0 {
		maxHigh := features.UsableBandwidth * float64(cmp.Or(s.Rate, commonRate(headers))) / 2
		low, high := calltraining.InferBand(ctx, d, callClasses, s.Channel)
		s.High = min(cmp.Or(high, maxHigh), maxHigh)
		s.Low = min(max(low, s.High/maxBandRatio), s.High/minBandRatio)
	}
	e, err := inferExtractor(ctx, headers, s)
	if err != nil {
		return s, err
	}
	s.Rate = e.Settings().Rate
	return s, nil
}
