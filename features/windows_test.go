package features

import (
	"errors"
	"io"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/internal/testkit"
)

// A chunkedSource returns at most chunkLength samples per read, and then err or io.EOF.
type chunkedSource struct {
	samples           []float32
	rate, chunkLength int
	err               error
}

func (s *chunkedSource) Rate() int { return s.rate }

func (s *chunkedSource) Read(dst []float32) (int, error) {
	switch {
	case len(s.samples) > 0:
		n := copy(dst[:min(len(dst), s.chunkLength)], s.samples)
		s.samples = s.samples[n:]
		return n, nil
	case s.err != nil:
		return 0, s.err
	}
	return 0, io.EOF
}

func collectWindows(tb testing.TB, e *Extractor, samples []float32, chunk int) (windows []Window) {
	tb.Helper()
	for w, err := range e.Windows(&chunkedSource{samples: samples, rate: e.settings.Rate, chunkLength: chunk}) {
		if err != nil {
			tb.Fatal(err)
		}
		windows = append(windows, Window{Start: w.Start, End: w.End, Samples: slices.Clone(w.Samples)})
	}
	return windows
}

func TestWindowBoundaries(t *testing.T) {
	const rate = 8000
	type spans [][2]float64
	sound := func(seconds float64) []float32 { return testkit.Noise(rate, seconds, 1) }
	zeros := func(seconds float64) []float32 { return testkit.Silence(rate, seconds) }
	for name, test := range map[string]struct {
		preset   string
		samples  []float32
		expected spans
	}{
		"empty":        {Default, nil, nil},
		"short sound":  {Default, sound(0.05), spans{{0, 0.05}}},
		"padding":      {Default, slices.Concat(zeros(4.5), sound(1), zeros(7)), spans{{4.5, 5.5}}},
		"remainder":    {Default, sound(5), spans{{0, 2}, {2, 4}, {3, 5}}},
		"1% remainder": {Default, sound(2.02), spans{{0, 2}}},
		"gap":          {Default, slices.Concat(sound(1), zeros(5), sound(2.5)), spans{{0, 1}, {6, 8}, {6.5, 8.5}}},
		"overlap":      {Paper, sound(4.5), spans{{0, 2}, {1, 3}, {2, 4}}},
		"gap on a hop": {Paper, slices.Concat(sound(0.9), zeros(0.3), sound(0.3)), spans{{0, 1.5}}},
	} {
		var actual spans
		e := newExtractor(t, Settings{Preset: test.preset, Rate: rate, Window: 2})
		for _, w := range collectWindows(t, e, test.samples, 1000) {
			actual = append(actual, [2]float64{w.Start, w.End})
		}
		if diff := cmp.Diff(test.expected, actual); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestWindowsCoverSoundRegardlessOfChunkingAndPadding(t *testing.T) {
	const rate, length = 1000, 5000 // Hz; samples per window
	e := newExtractor(t, Settings{Rate: rate, Window: length / rate})
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		var samples []float32
		for i := range 1 + 2*random.IntN(4) { // sounds, with gaps between them
			part := make([]float32, 200+random.IntN(2*length))
			for j := range len(part) * (1 - i%2) {
				part[j] = 0.1 + random.Float32()
			}
			samples = append(samples, part...)
		}
		windows, uncovered := collectWindows(t, e, samples, len(samples)), slices.Clone(samples)
		for _, w := range windows {
			from := int(w.Start*rate + 0.5)
			if len(w.Samples) > length || !slices.Equal(w.Samples, samples[from:int(w.End*rate+0.5)]) {
				t.Fatalf("seed %d: the window from %g to %g s holds other samples", seed, w.Start, w.End)
			}
			clear(uncovered[from:][:len(w.Samples)])
		}
		runLength := 0
		for i, x := range uncovered {
			runLength++
			if x == 0 {
				runLength = 0
			} else if runLength > minRemainderFraction*length {
				t.Fatalf("seed %d: no window has the %d samples up to %d", seed, runLength, i)
			}
		}
		chunked := collectWindows(t, e, samples, 1+random.IntN(700))
		if !cmp.Equal(windows, chunked, cmp.Comparer(slices.Equal[[]float32])) {
			t.Fatalf("seed %d: chunking changed the windows", seed)
		}
		before := 10 + random.IntN(3*length)
		padded := slices.Concat(make([]float32, before), samples, make([]float32, 10+random.IntN(3*length)))
		isShifted := func(a, b Window) bool {
			shift := float64(before) / rate
			return max(math.Abs(b.Start-shift-a.Start), math.Abs(b.End-shift-a.End)) < minPaddingSeconds
		}
		if !slices.EqualFunc(windows, collectWindows(t, e, padded, len(padded)), isShifted) {
			t.Fatalf("seed %d: padding moved the windows", seed)
		}
	}
}

func TestSilenceHasNoWindowsAtAnyRate(t *testing.T) {
	e, random := newExtractor(t, Settings{}), rand.New(rand.NewPCG(1, 0))
	for _, rate := range []int{8000, 16000, 44100} {
		dither := make([]float32, 2*rate)
		for i := range dither {
			dither[i] = []float32{-1, 0, 0, 0, 0, 0, 0, 1}[random.IntN(8)] / 32768 // triangular, rounded
		}
		offset := slices.Repeat([]float32{0.2}, 2*rate)
		for name, test := range map[string]struct {
			samples  []float32
			expected int
		}{
			"zeros":                {make([]float32, rate), 0},
			"dither":               {dither, 0},
			"an offset":            {offset, 0},
			"a faint tone":         {testkit.Gain(testkit.Tone(rate, 1, 440), 0.001), 1},
			"a tone on an offset":  {testkit.Mix(offset, testkit.Gain(testkit.Tone(rate, 1, 440), 0.001)), 1},
			"a click, then dither": {testkit.Mix(dither, testkit.Noise(rate, 0.002, 1)), 1},
		} {
			actual := len(collectWindows(t, e, audio.Resample(test.samples, rate, 16000), 1<<20))
			if actual != test.expected {
				t.Errorf("%s at %d Hz has %d windows, expected %d", name, rate, actual, test.expected)
			}
		}
	}
}

// A repeatingSource returns sound repeatCount times.
type repeatingSource struct {
	sound, unread []float32
	repeatCount   int
}

func (*repeatingSource) Rate() int { return 16000 }

func (s *repeatingSource) Read(dst []float32) (int, error) {
	if len(s.unread) == 0 {
		if s.repeatCount == 0 {
			return 0, io.EOF
		}
		s.repeatCount--
		s.unread = s.sound
	}
	n := copy(dst, s.unread)
	s.unread = s.unread[n:]
	return n, nil
}

func TestMemoryDoesNotGrowWithLength(t *testing.T) {
	const rate, seconds = 16000, 3600 // 230 MB of samples
	for name, sound := range map[string][]float32{"noise": testkit.Noise(rate, 1, 1), "zeros": make([]float32, rate)} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		for _, err := range newExtractor(t, Settings{}).Windows(&repeatingSource{sound: sound, repeatCount: seconds}) {
			if err != nil {
				t.Fatal(err)
			}
		}
		runtime.ReadMemStats(&after)
		if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 8<<20 {
			t.Errorf("an hour of %s allocated %d bytes", name, allocated)
		}
	}
}

func TestEachReturnsErrors(t *testing.T) {
	e, errInjected := newExtractor(t, Settings{Window: 0.5}), errors.New("injected")
	sound := testkit.Noise(16000, 2, 1)
	runEach := func(rate int, readErr, callbackErr error) error {
		source := &chunkedSource{sound, rate, 999, readErr}
		return e.Each(t.Context(), source, func(Window, []float32) error { return callbackErr })
	}
	if err := runEach(16000, errInjected, nil); !errors.Is(err, errInjected) {
		t.Errorf("error is %v, expected the stream's", err)
	}
	if err := runEach(16000, nil, errInjected); !errors.Is(err, errInjected) {
		t.Errorf("error is %v, expected the callback's", err)
	}
	if err := runEach(48000, nil, nil); err == nil || err.Error() != "stream rate is 48000 Hz, expected 16000 Hz" {
		t.Errorf("error is %v, expected a rate mismatch", err)
	}
	unbounded := &repeatingSource{sound: sound, repeatCount: 1 << 30}
	if err := newExtractor(t, Settings{Preset: McDermott, Rate: 16000}).Each(t.Context(), unbounded, nil); err == nil {
		t.Error("an unbounded stream was accepted as one window")
	}
}

func TestMeasurePanicsOnWrongLength(t *testing.T) {
	e := newExtractor(t, Settings{Rate: 16000})
	defer func() {
		if recover() == nil {
			t.Error("Measure accepted a dst that is too long")
		}
	}()
	e.Measure(make([]float32, e.Size()+1), testkit.Noise(16000, 1, 1))
}
