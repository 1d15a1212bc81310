package earshot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/dataset"
	"github.com/earshot-audio/earshot/events"
	"github.com/earshot-audio/earshot/features"
	"github.com/earshot-audio/earshot/internal/detector"
	"github.com/earshot-audio/earshot/internal/files"
	"github.com/earshot-audio/earshot/internal/novelty"
	"github.com/earshot-audio/earshot/internal/parallel"
	"github.com/earshot-audio/earshot/warning"
)

// The classes of a model from [TrainNormal].
const (
	Normal   = "normal"
	Abnormal = "abnormal"
)

// DefaultFalseAlarmRate is that of [Options.FalseAlarmRate].
const DefaultFalseAlarmRate = 0.02

// TrainNormal learns what a dataset's recordings sound like, whatever their labels. The model
// tells [Normal] from [Abnormal] sound, and gives the causes of the latter.
//
// Its threshold is set on held-out source recordings or, if there are fewer than ten, on parts of them.
func TrainNormal(ctx context.Context, d *dataset.Dataset, o Options) (*Model, error) {
	rate := cmp.Or(o.FalseAlarmRate, DefaultFalseAlarmRate)
	if !(rate > 0 && rate <= 0.5) {
		return nil, fmt.Errorf("the false-alarm rate is %g, expected more than 0 and at most 0.5", rate)
	}
	if o.Learner != nil || o.Sketch != 0 || o.Base != nil {
		return nil, errors.New("a model of normal sound has its own learner; Learner, Sketch and Base must be unset")
	}
	o = o.withDefaults()
	extractor, err := newNormalExtractor(ctx, d.Items, o.Features)
	if err != nil {
		return nil, err
	}
	spans, err := measureSpans(ctx, d, extractor, o)
	if err != nil {
		return nil, err
	}
	spanSeconds := novelty.NewAnalyzer(extractor.Settings()).SpanSeconds()
	if len(spans) < novelty.MinSpans {
		return nil, fmt.Errorf("there is too little sound to set a threshold; give at least %.3g s, or %d recordings",
			novelty.MinSpans*spanSeconds, novelty.MinSpans)
	}
	p, isByGroup, err := novelty.Fit(ctx, spans, rate)
	if err != nil {
		return nil, err
	}
	defaultSpanSeconds := 10 / extractor.Settings().TimeScale()
	if minCount := min(1/(4*rate), novelty.MaxSpans); float64(len(spans)) < minCount {
		o.warn(warning.New(warning.InsufficientData,
			"there is too little sound to calibrate a false-alarm rate of %g%%, "+
				"so the threshold is rough; give at least %.0f s", 100*rate,
			(minCount+1)*max(spanSeconds, defaultSpanSeconds)))
	} else if !isByGroup {
		o.warn(warning.New(warning.InsufficientData, "the threshold was set on parts of the training recordings, "+
			"so it may be too low for another day's; give ten or more recordings from different times"))
	}
	data := modelData{
		Classes: []string{Abnormal, Normal}, Normal: p, Items: len(d.Items), Windows: p.WindowCount(),
		Seed: o.Seed, Credit: o.Credit, Fingerprints: sortFingerprints(identifyItems(d.Items,
			identifyRecordings(d.Items))),
	}
	return newModel(data, extractor)
}

// newNormalExtractor returns one that only holds the rate, band and window.
func newNormalExtractor(ctx context.Context, items []dataset.Item, s features.Settings) (*features.Extractor, error) {
	if cmp.Or(s.Preset, features.Default) != features.Default || len(s.Families) > 0 {
		return nil, errors.New("a model of normal sound has its own features; Preset and Families must be unset")
	}
	s.Families = []string{"spectrogram"}
	headers, err := readHeaders(ctx, items)
	if err != nil {
		return nil, err
	}
	e, err := inferExtractor(ctx, headers, s)
	if err != nil {
		return nil, err
	}
	// Lossy coding removes the rest from some recordings, and not from others.
	const usableBandwidth = 0.9
	const minWindowCount, minInferredSeconds = 15, 1 // end to end, which make six spans
	inferred, totalSeconds := e.Settings(), 0.0
	if s.High == 0 {
		inferred.High = usableBandwidth * float64(inferred.Rate) / 2
	}
	for _, h := range headers {
		totalSeconds += h.seconds
	}
	if len(headers) > 0 && s.Window == 0 { // a recording that is shorter than a window is not learned
		shortest := headerQuantile(headers, func(h itemHeader) float64 { return h.seconds }, 0.2)
		inferred.Window = min(inferred.Window, max(shortest, novelty.MinWindowSeconds/inferred.TimeScale()))
	}
	if scale := inferred.TimeScale(); s.Window == 0 {
		seconds := min(novelty.MaxWindowSeconds, max(minInferredSeconds, math.Floor(totalSeconds*scale/minWindowCount)))
		inferred.Window = min(inferred.Window, seconds/scale)
	}
	if minSeconds := novelty.MinWindowSeconds / inferred.TimeScale(); inferred.Window < minSeconds {
		return nil, fmt.Errorf("the window is %g s, expected at least %.2g s", inferred.Window, minSeconds)
	}
	return features.New(inferred)
}

// measureSpans returns a uniform sample of at most [novelty.MaxSpans].
func measureSpans(ctx context.Context, d *dataset.Dataset, e *features.Extractor, o Options) ([]novelty.Span, error) {
	type keyedSpan struct {
		novelty.Span
		key float64
	}
	keepSample := func(spans []keyedSpan) []keyedSpan {
		if len(spans) > novelty.MaxSpans {
			slices.SortFunc(spans, func(a, b keyedSpan) int { return cmp.Compare(a.key, b.key) })
		}
		return spans[:min(len(spans), novelty.MaxSpans)]
	}
	type result struct {
		spans    []keyedSpan
		warnings []warning.Warning
		err      error
	}
	analyzer, groups := novelty.NewAnalyzer(e.Settings()), d.Groups()
	var sample []keyedSpan
	done := 0
	err := parallel.Ordered(ctx, parallel.Range(len(d.Items)), func(i int) (r result) {
		stream, err := openItem(ctx, d.Items[i], e)
		if err != nil {
			return result{err: err}
		}
		defer stream.Close()
		random := rand.New(rand.NewPCG(o.Seed, uint64(i)))
		silentSeconds, err := analyzer.EachSpan(ctx, stream, func(span novelty.Span) {
			span.Group = groups[i]
			r.spans = keepSample(append(r.spans, keyedSpan{span, random.Float64()}))
		})
		if r.warnings, r.err = e.Warnings(stream), err; len(r.spans) == 0 {
			r.warnings = append(r.warnings,
				warning.New(warning.SkippedInput, "skipped, since it is silent or too short"))
		} else if silentSeconds > 0 {
			const format = "skipped about %.0f s of digital silence, which will be abnormal"
			r.warnings = append(r.warnings, warning.New(warning.SkippedInput, format, silentSeconds))
		}
		return r
	}, func(r result) error {
		done++
		o.progress("measuring", done, len(d.Items))
		sample = keepSample(append(sample, r.spans...))
		return o.report(ctx, d.Items[done-1].Path, r.warnings, r.err)
	})
	spans := make([]novelty.Span, len(sample))
	for i, span := range sample {
		spans[i] = span.Span
	}
	return spans, err
}

func openItem(ctx context.Context, item dataset.Item, e *features.Extractor) (*audio.Stream, error) {
	o := e.AudioOptions()
	o.Start, o.End = item.Start, item.End
	return audio.Open(ctx, item.Path, o)
}

// normalKind scores the difference from normal sound.
type normalKind struct {
	classifierKind
	novelty.Model
}

// convertToProbability maps a novelty to the probability of [Abnormal], which is 0.5 at the threshold.
func convertToProbability(novelty float64) float64 { return novelty / (1 + novelty) }

func (k normalKind) classify(ctx context.Context, m *Model, stream *audio.Stream) (Result, error) {
	if err := m.extractor.ValidateSource(stream); err != nil {
		return Result{}, err
	}
	diagnosis, err := k.Diagnose(ctx, stream)
	p := convertToProbability(diagnosis.Novelty)
	r := m.newResult(Prediction{Probabilities: []float64{p, 1 - p}, Familiarity: 1})
	r.Diagnosis = &diagnosis
	return r, files.WrapError(stream.Name(), err)
}

// detectAbnormal implements [Model.Detect] for options that are valid.
func (k normalKind) detectAbnormal(
	ctx context.Context, stream *audio.Stream, o DetectOptions, ended func(events.Event) error,
) error {
	probability, info := cmp.Or(o.Thresholds[Abnormal], o.Threshold, 0.5), stream.Info().InZone(o.Zone)
	var mu sync.Mutex // the stream is read in another goroutine
	forward := func(use func(events.Event) error) func(novelty.Finding) error {
		return func(f novelty.Finding) error {
			if use == nil {
				return nil
			}
			mu.Lock()
			defer mu.Unlock()
			f.Novelty = round(f.Novelty, 2)
			return use(events.Event{
				Start: round(f.Start, 4), End: round(f.End, 4), Label: Abnormal, Level: round(f.Level, 1),
				Probability: round(convertToProbability(f.Novelty), 3), Time: info.ClockAt(f.Start),
				Diagnosis: &f.Diagnosis,
			})
		}
	}
	synchronize := func(use func(seconds, value float64)) func(seconds, value float64) {
		return func(seconds, value float64) {
			mu.Lock()
			defer mu.Unlock()
			if use != nil {
				use(seconds, value)
			}
		}
	}
	observer := novelty.Observer{
		Begun: forward(o.Begun), Extended: forward(o.Extended), Ended: forward(ended),
		Progress: synchronize(o.Novelty),
	}
	return k.Detect(ctx, &meteredStream{Stream: stream, progress: synchronize(o.Progress)},
		probability/(1-probability), observer)
}

// A meteredStream reports its progress as [DetectOptions] promises, which windows of several seconds cannot.
type meteredStream struct {
	*audio.Stream
	progress                     func(seconds, level float64)
	sampleCount, unreportedCount int
	energy                       float64 // of the unreported samples
}

func (s *meteredStream) Read(dst []float32) (int, error) {
	stepSamples := s.Rate() / 3
	count, err := s.Stream.Read(dst[:min(len(dst), stepSamples-s.unreportedCount)])
	s.sampleCount += count
	s.unreportedCount += count
	s.energy += float64(f32.SumOfSquares(dst[:count]))
	if s.unreportedCount == stepSamples {
		s.progress(float64(s.sampleCount)/float64(s.Rate()), detector.LevelDBFS(s.energy, stepSamples))
		s.unreportedCount, s.energy = 0, 0
	}
	return count, err
}
