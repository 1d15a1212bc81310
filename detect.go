package earshot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/dataset"
	"github.com/earshot-audio/earshot/events"
	"github.com/earshot-audio/earshot/internal/atomicfile"
	"github.com/earshot-audio/earshot/internal/calls"
	"github.com/earshot-audio/earshot/internal/detector"
	"github.com/earshot-audio/earshot/internal/files"
	"github.com/earshot-audio/earshot/internal/sliding"
	"github.com/earshot-audio/earshot/warning"
)

// DetectOptions configure detection. The zero value gives the command line's defaults.
// The functions may be nil, and are called one at a time.
type DetectOptions struct {
	// Classes are those to report; all but the background unless set.
	Classes []string
	// Threshold is the probability at which an event begins. With 0, each class
	// has the one that training chose.
	Threshold float64
	// Thresholds override Threshold for some classes.
	Thresholds map[string]float64
	// Zone, if not nil, is that of a recorder's clock that states none.
	Zone *time.Location
	// Begun receives each event as soon as it is detected, with its End, Probability
	// and Level so far. A class has one event at a time. An error ends the detection.
	Begun func(events.Event) error
	// Extended receives it likewise whenever it goes on, without any causes.
	Extended func(events.Event) error
	// Progress receives the seconds read and the current level in dBFS, about three
	// times for each second of audio.
	Progress func(seconds, level float64)
	// Novelty receives the seconds read and the novelty of the last 10, from a model of
	// normal sound. It comes every 2 s.
	Novelty func(seconds, novelty float64)
}

// SetThreshold parses a probability into Threshold, or CLASS=PROBABILITY into Thresholds.
func (o *DetectOptions) SetThreshold(text string) error {
	separator := strings.LastIndex(text, "=")
	threshold, err := strconv.ParseFloat(strings.TrimSpace(text[separator+1:]), 64)
	switch {
	case err != nil:
		return fmt.Errorf("the threshold is %.40q, expected a probability or CLASS=PROBABILITY", text)
	case separator < 0:
		o.Threshold = threshold
	case o.Thresholds == nil:
		o.Thresholds = map[string]float64{text[:separator]: threshold}
	default:
		o.Thresholds[text[:separator]] = threshold
	}
	return nil
}

// ReportedClasses validates the options, and returns the classes that they report.
func (m *Model) ReportedClasses(o DetectOptions) ([]string, error) {
	for _, threshold := range slices.AppendSeq([]float64{o.Threshold}, maps.Values(o.Thresholds)) {
		if !(threshold >= 0 && threshold <= 1) {
			return nil, fmt.Errorf("the threshold is %g; it must be from 0 to 1", threshold)
		}
	}
	all := slices.DeleteFunc(slices.Sorted(slices.Values(m.listEventLabels())), dataset.IsBackground)
	if m.ScoresNovelty() {
		all = []string{Abnormal}
	}
	for _, class := range slices.Concat(o.Classes, slices.Sorted(maps.Keys(o.Thresholds))) {
		if !slices.Contains(all, class) {
			return nil, fmt.Errorf("the model has no class %q; it has %s", class, strings.Join(all, ", "))
		}
	}
	isExcluded := func(class string) bool { return len(o.Classes) > 0 && !slices.Contains(o.Classes, class) }
	return slices.DeleteFunc(all, isExcluded), nil
}

// Detect reads the rest of a stream that was opened with the audio options of the
// model's [Model.Extractor], and passes each event to ended soon after its end.
// Memory does not grow with the stream, and the events do not depend on how it is
// chunked. If it fails or ctx ends, the open events end there.
func (m *Model) Detect(
	ctx context.Context, stream *audio.Stream, o DetectOptions, ended func(events.Event) error,
) error {
	reported, err := m.ReportedClasses(o)
	if err := cmp.Or(err, m.extractor.ValidateSource(stream)); err != nil {
		return err
	}
	if k, ok := m.kind.(normalKind); ok {
		return k.detectAbnormal(ctx, stream, o, ended)
	}
	thresholds := make([]detector.Threshold, len(m.data.Classes))
	for class, label := range m.data.Classes {
		switch threshold := cmp.Or(o.Thresholds[label], o.Threshold); {
		case dataset.IsBackground(label): // but not the unreported classes, whose events affect the others' bounds
			thresholds[class] = detector.Disabled
		case threshold > 0:
			thresholds[class] = detector.Threshold{Foreground: threshold, Long: threshold}
		default:
			thresholds[class] = m.defaultThreshold(class)
		}
	}
	info, labels := stream.Info().InZone(o.Zone), m.listEventLabels()
	forward := func(use func(events.Event) error) func(detector.Event) error {
		return func(e detector.Event) error {
			if use == nil || !slices.Contains(reported, labels[e.Class]) {
				return nil
			}
			return use(events.Event{
				Start: round(e.Start, 4), End: round(e.End, 4), Label: labels[e.Class],
				Low: math.Round(e.Low), High: math.Round(e.High),
				Probability: round(e.Probability, 3), Level: round(e.Level, 1), Time: info.ClockAt(round(e.Start, 4)),
			})
		}
	}
	if o.Progress == nil {
		o.Progress = func(float64, float64) {}
	}
	observer := detector.Observer{
		Begun: forward(o.Begun), Extended: forward(o.Extended), Ended: forward(ended),
		Progress: o.Progress,
	}
	if m.data.Calls == nil {
		return m.detector.Detect(ctx, stream, thresholds, m.getAlarms(), observer)
	}
	return m.detectWithCalls(ctx, stream, thresholds, observer)
}

func (m *Model) defaultThreshold(class int) detector.Threshold {
	if p := m.findCalls(class); p != nil {
		return detector.Threshold{Foreground: p.Thresholds[slices.Index(p.Classes, class)]}
	}
	if m.detector == nil {
		return detector.Disabled
	}
	return m.detector.DefaultThreshold(class)
}

// findCalls returns the network that detects a class, or nil.
func (m *Model) findCalls(class int) *calls.Parameters {
	for _, p := range m.data.listCalls() {
		if slices.Contains(p.Classes, class) {
			return p
		}
	}
	return nil
}

// detectWithCalls runs the call networks and, beside them, any detector of the other classes.
func (m *Model) detectWithCalls(
	ctx context.Context, stream *audio.Stream, thresholds []detector.Threshold, o detector.Observer,
) error {
	o = o.Synchronized()
	var consumers []func(sliding.Reader) error
	if m.detector != nil {
		observer := o
		consumers = append(consumers, func(r sliding.Reader) error {
			return m.detector.Detect(ctx, r, thresholds, m.getAlarms(), observer)
		})
	}
	for _, p := range m.data.listCalls() {
		if len(consumers) > 0 {
			o.Progress = func(float64, float64) {}
		}
		observer, callThresholds := o, make([]float64, len(thresholds))
		for _, class := range p.Classes {
			callThresholds[class] = thresholds[class].Foreground
			thresholds[class] = detector.Disabled
		}
		consumers = append(consumers, func(r sliding.Reader) error {
			return p.Detect(ctx, r, stream.Rate(), callThresholds, observer)
		})
	}
	if len(consumers) == 1 {
		return consumers[0](stream)
	}
	return sliding.Tee(ctx, stream, consumers...)
}

func round(x float64, decimals int) float64 {
	return math.Round(x*math.Pow10(decimals)) / math.Pow10(decimals)
}

// classifyWindow writes the classes' probabilities to dst, unless the sound is unknown.
func (m *Model) classifyWindow(dst []float64, samples []float32) {
	const minFamiliarity = 3 * MinFamiliarity // stricter, as a stream has many windows to raise a false alarm
	window := MeasuredWindow{Weight: 1, Vector: make([]float32, m.extractor.Size())}
	m.extractor.Measure(window.Vector, samples)
	if p := m.Predict([]MeasuredWindow{window}); p.Familiarity >= minFamiliarity {
		copy(dst, p.Probabilities)
	}
}

// A Detection holds the events in a recording.
type Detection struct {
	Events   []events.Event // by start
	Info     audio.Info
	Seconds  float64 // of the audio that was searched, which is all of it unless there was an error
	Warnings []warning.Warning
	Novelty  []NoveltyPoint // from a model of normal sound

	hasDiagnoses  bool
	lowHz, highHz float64 // the band that was analysed
	hasCalls      bool
}

// A NoveltyPoint is what [DetectOptions.Novelty] receives.
type NoveltyPoint struct{ Seconds, Novelty float64 }

// DetectFile finds the events in a file, or in standard input for "-". If reading
// fails part-way, it returns the events up to there with the error.
func (m *Model) DetectFile(ctx context.Context, path string, o DetectOptions) (Detection, error) {
	stream, err := audio.Open(ctx, path, m.extractor.AudioOptions())
	if err != nil {
		return Detection{}, err
	}
	defer stream.Close()
	return m.DetectStream(ctx, stream, path, o)
}

// DetectStream is [Model.DetectFile] for a stream that [Model.Detect] takes. Its events have name as their File.
func (m *Model) DetectStream(ctx context.Context, s *audio.Stream, name string, o DetectOptions) (Detection, error) {
	d, reportNovelty := Detection{hasDiagnoses: m.ScoresNovelty()}, o.Novelty
	o.Novelty = func(seconds, novelty float64) {
		d.Novelty = append(d.Novelty, NoveltyPoint{seconds, novelty})
		if reportNovelty != nil {
			reportNovelty(seconds, novelty)
		}
	}
	reportProgress := o.Progress
	o.Progress = func(seconds, level float64) {
		d.Seconds = seconds
		if reportProgress != nil {
			reportProgress(seconds, level)
		}
	}
	err := m.Detect(ctx, s, o, func(e events.Event) error {
		e.File = name
		d.Events = append(d.Events, e)
		return nil
	})
	slices.SortStableFunc(d.Events, func(a, b events.Event) int {
		// Calls, which alone have a band, come from another goroutine than the other events.
		return cmp.Or(cmp.Compare(a.Start, b.Start), cmp.Compare(a.High, b.High))
	})
	d.Info, d.Warnings, d.hasCalls = s.Info().InZone(o.Zone), m.extractor.Warnings(s), m.data.Calls != nil
	if err == nil {
		d.Seconds = max(0, d.Info.Seconds())
	}
	d.lowHz, d.highHz = m.data.Features.Low, min(m.data.Features.High, float64(d.Info.Rate)/2)
	return d, err
}

// AppendTo writes the events as those of the list's next recording.
func (d Detection) AppendTo(w *events.Writer) error {
	w.BeginRecording(d.Info.Seconds())
	if d.hasCalls {
		w.IncludeBands()
	}
	if d.hasDiagnoses {
		w.IncludeDiagnoses()
	}
	isRaven := w.Format() == events.Raven
	isFile := isRaven && len(d.Events) > 0 && files.IsRegular(d.Events[0].File)
	for _, e := range d.Events {
		if isRaven && e.High == 0 { // whose selections need frequency bounds
			e.Low, e.High = d.lowHz, d.highHz
		}
		if isFile {
			e.File = files.Absolute(e.File) // as Raven's Begin Path is
		}
		if err := w.Write(e); err != nil {
			return err
		}
	}
	return nil
}

// Save replaces the file at path with a list of the events, atomically.
func (d Detection) Save(path string, format events.Format) error {
	return atomicfile.Write(path, func(file io.Writer) error {
		w := events.NewWriter(file, format)
		return errors.Join(d.AppendTo(w), w.Close())
	})
}
