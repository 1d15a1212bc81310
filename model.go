package earshot

import (
	"cmp"
	"errors"
	"slices"

	"github.com/earshot-audio/earshot/dataset"
	"github.com/earshot-audio/earshot/features"
	"github.com/earshot-audio/earshot/internal/calls"
	"github.com/earshot-audio/earshot/internal/detector"
	"github.com/earshot-audio/earshot/internal/novelty"
	"github.com/earshot-audio/earshot/learn"
)

// A Model classifies and detects sounds. It is immutable and safe for concurrent use.
type Model struct {
	data      modelData
	kind      modelKind
	extractor *features.Extractor
	detector  *detector.Detector // nil if the model has only calls
}

// modelData is the content of a model file. Its keys and their order are part of the
// format, because journals and label stores identify a model by its encoding's hash.
type modelData struct {
	Classes    []string          `json:"classes"`
	Features   features.Settings `json:"features"`
	Classifier learn.Stored      `json:"classifier,omitzero"`
	Items      int               `json:"items"`
	Windows    int               `json:"windows"`
	Seed       uint64            `json:"seed"`
	Credit     string            `json:"credit"`

	// At most one of Sketcher and Detector is set. It selects the [modelKind].
	Sketcher *learn.Sketcher      `json:"sketcher,omitzero"`
	Basis    string               `json:"basis,omitzero"`
	Detector *detector.Parameters `json:"detector,omitzero"`

	Fingerprints []uint64 `json:"fingerprints"` // of training items, sorted

	// Calls needs format version 2. If it has every class, there is no Classifier or Detector.
	Calls *calls.Parameters `json:"calls,omitzero"`

	NoEveryday bool `json:"no_everyday,omitzero"`

	// BaseCalls are kept from base models, newest first. A class belongs to the first network that has it.
	BaseCalls []*calls.Parameters `json:"base_calls,omitempty"`

	// Normal needs format version 2, and excludes every other scorer.
	Normal *novelty.Parameters `json:"normal,omitzero"`

	SmokeAlarm *smokeAlarmRule `json:"smoke_alarm,omitzero"`
}

// listCalls returns the call networks, newest first.
func (d *modelData) listCalls() []*calls.Parameters {
	if d.Calls == nil {
		return nil
	}
	return append([]*calls.Parameters{d.Calls}, d.BaseCalls...)
}

func (d *modelData) addCalls(p *calls.Parameters) { d.Calls, d.BaseCalls = p, d.listCalls() }

// newModel validates data, whose features the extractor measures.
func newModel(data modelData, extractor *features.Extractor) (m *Model, err error) {
	data.Features = extractor.Settings()
	m = &Model{data: data, kind: classifierKind{}, extractor: extractor}
	m.detector = detector.FromClassifier(data.Features, m.classifyWindow)
	switch {
	case data.Normal != nil && !slices.Equal(data.Classes, []string{Abnormal, Normal}):
		err = errors.New("a model of normal sound has the classes abnormal and normal")
	case data.Normal != nil:
		m.kind = normalKind{Parameters: data.Normal, Analyzer: novelty.NewAnalyzer(data.Features)}
		m.detector, err = nil, data.Normal.Validate()
	case (data.Detector != nil || data.Calls != nil) && data.Sketcher != nil:
		err = errors.New("a detector has no sketcher")
	case data.Calls != nil && (len(data.Classes) < 2 || !slices.Contains(data.Classes, dataset.Background)):
		err = errors.New("a call detector needs a class and the background")
	case data.Detector == nil && data.Calls != nil:
		m.detector = nil
	case data.Detector != nil:
		m.kind = detectorKind{}
		m.detector, err = detector.New(data.Detector, data.Classifier.Classifier, len(data.Classes), data.Features)
	case data.Sketcher != nil:
		m.kind = sketchKind{sketcher: data.Sketcher}
		err = data.Sketcher.Validate(extractor.Size())
	}
	for _, p := range data.listCalls() {
		if p == nil {
			return nil, errors.New("a call network is missing")
		}
		m.kind = callKind{}
		err = cmp.Or(err, p.Validate(data.Features.Rate, len(data.Classes)))
	}
	if m.detector != nil {
		err = cmp.Or(err, data.Classifier.Validate(cmp.Or(m.SketchSize(), extractor.Size()), len(data.Classes)))
	}
	if err != nil {
		return nil, err
	}
	return m, nil
}

// A Description summarises a model and its training.
type Description struct {
	Detector bool     `json:"detector"`
	Classes  []string `json:"classes"`
	features.Settings
	Learner string `json:"learner"`
	Sketch  int    `json:"sketch,omitzero"` // the number of projections
	Items   int    `json:"items"`           // that it was trained on
	Windows int    `json:"windows"`         // in those items
	Seed    uint64 `json:"seed"`
	Credit  string `json:"credit,omitzero"`

	// Thresholds are a detector's default for each class.
	Thresholds map[string]float64 `json:"thresholds,omitzero"`
	// CallClasses are detected call by call, with a time resolution of CallHop seconds.
	CallClasses []string `json:"call_classes,omitzero"`
	CallHop     float64  `json:"call_hop,omitzero"`
	// FalseAlarmRate is that of [Options], for a model of normal sound.
	FalseAlarmRate float64 `json:"false_alarm_rate,omitzero"`
}

// Describe summarises the model.
func (m *Model) Describe() Description {
	d := m.data
	description := Description{
		Detector: m.IsDetector(), Classes: m.Classes(), Settings: m.extractor.Settings(),
		Learner: cmp.Or(d.Classifier.Kind(), "network"),
		Items:   d.Items, Windows: d.Windows, Seed: d.Seed, Credit: d.Credit, Sketch: m.SketchSize(),
	}
	if m.IsDetector() {
		description.Thresholds = map[string]float64{}
		for class, label := range d.Classes {
			if label != dataset.Background {
				description.Thresholds[label] = m.defaultThreshold(class).Foreground
			}
		}
	}
	if m.getAlarms() != nil {
		description.Classes = slices.Sorted(slices.Values(m.listEventLabels()))
	}
	if d.Normal != nil {
		description.Learner, description.Families, description.FalseAlarmRate = "novelty", nil, d.Normal.FalseAlarmRate
	}
	if d.Calls != nil {
		description.CallHop = float64(d.Calls.Hop) / float64(d.Features.Rate)
	}
	for class, label := range d.Classes {
		if m.findCalls(class) != nil {
			description.CallClasses = append(description.CallClasses, label)
		}
	}
	return description
}

// Options returns those that train another model with the same features and the default learner.
func (m *Model) Options() Options {
	fit := FitOptions{Sketch: m.SketchSize(), Seed: m.data.Seed, Credit: m.data.Credit}
	return Options{Features: m.kind.trainingFeatures(m), NoEveryday: m.data.NoEveryday, FitOptions: fit}
}

// WithChannel returns the model for another channel of the recordings, counting from 1, or 0 for all mixed.
func (m *Model) WithChannel(channel int) (*Model, error) {
	settings := m.extractor.Settings()
	settings.Channel = channel
	extractor, err := features.New(settings)
	if err != nil {
		return nil, err
	}
	return newModel(m.data, extractor)
}

// Classes returns the model's labels, sorted.
func (m *Model) Classes() []string { return slices.Clone(m.data.Classes) }

// Extractor returns the extractor of the model's feature vectors.
func (m *Model) Extractor() *features.Extractor { return m.extractor }

// IsDetector reports whether the model came from [TrainDetector]. Any other can
// detect too, but more slowly, less precisely and only one class at a time.
func (m *Model) IsDetector() bool { return m.kind == detectorKind{} || m.kind == callKind{} }

// ScoresNovelty reports whether the model came from [TrainNormal].
func (m *Model) ScoresNovelty() bool { return m.data.Normal != nil }

// SketchSize returns the length of a [Sketch], or 0 if the model makes none.
func (m *Model) SketchSize() int {
	if k, ok := m.kind.(sketchKind); ok {
		return k.sketcher.Size
	}
	return 0
}
