package learn_test

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/fxamacker/cbor/v2"
	"github.com/google/go-cmp/cmp"

	"github.com/earshot-audio/earshot/learn"
)

// makeBlobs returns a Gaussian cluster of rows per class. The columns'
// scales and offsets differ widely.
func makeBlobs(seed uint64, classes, perClass, columns int) learn.Data {
	random := rand.New(rand.NewPCG(seed, 0))
	data := learn.Data{Classes: classes}
	for i := range classes * perClass {
		label, row := i%classes, make([]float32, columns)
		for j := range row {
			x := 10 + random.NormFloat64()
			if j%classes == label {
				x += 4
			}
			row[j] = float32(x * math.Pow(10, float64(j%5-2)))
		}
		data.Rows = append(data.Rows, row)
		data.Labels = append(data.Labels, label)
	}
	return data
}

func mustFit(tb testing.TB, learner learn.Learner, data learn.Data) learn.Classifier {
	tb.Helper()
	classifier, err := learner.Fit(tb.Context(), data, 1)
	if err != nil {
		tb.Fatal(err)
	}
	if err := classifier.Validate(len(data.Rows[0]), data.Classes); err != nil {
		tb.Fatal(err)
	}
	return classifier
}

// mustPredict also asserts that each row's probabilities are a distribution.
func mustPredict(tb testing.TB, classifier learn.Classifier, data learn.Data) [][]float64 {
	tb.Helper()
	all := make([][]float64, len(data.Rows))
	for i, row := range data.Rows {
		all[i] = slices.Repeat([]float64{math.NaN()}, data.Classes)
		classifier.Probabilities(all[i], row)
		sum := 0.0
		for _, p := range all[i] {
			sum += math.Abs(p)
		}
		if !(math.Abs(sum-1) < 1e-6) || slices.Min(all[i]) < 0 {
			tb.Fatalf("row %d has probabilities %v", i, all[i])
		}
	}
	return all
}

func assertAccuracy(t *testing.T, classifier learn.Classifier, data learn.Data, minAccuracy float64) {
	t.Helper()
	actual := learn.ComputeMetrics(data.Labels, nil, mustPredict(t, classifier, data)).Accuracy
	if actual < minAccuracy {
		t.Errorf("accuracy is %.2f, expected at least %.2f", actual, minAccuracy)
	}
}

func mustEncode(tb testing.TB, classifier learn.Classifier) []byte {
	tb.Helper()
	encoded, err := cbor.Marshal(learn.Stored{Classifier: classifier})
	if err != nil {
		tb.Fatal(err)
	}
	return encoded
}

func TestConformance(t *testing.T) {
	tests := map[string]func(*testing.T, learn.Learner){
		"accuracy":               testAccuracy,
		"data is unmodified":     testDataIsUnmodified,
		"determinism":            testDeterminism,
		"round trip":             testRoundTrip,
		"empty and rare classes": testEmptyAndRareClasses,
		"tiny sets":              testTinySets,
		"constant columns":       testConstantColumns,
		"outliers":               testOutliers,
		"invalid data":           testInvalidData,
		"cancellation":           testCancellation,
		"corruption":             testCorruption,
	}
	for _, spec := range append(learn.Names(), "logistic:ovr") {
		learner, err := learn.Parse(spec)
		if err != nil {
			t.Fatal(err)
		}
		for name, test := range tests {
			t.Run(spec+"/"+name, func(t *testing.T) { test(t, learner) })
		}
	}
}

func testAccuracy(t *testing.T, learner learn.Learner) {
	for _, classes := range []int{2, 3} {
		assertAccuracy(t, mustFit(t, learner, makeBlobs(1, classes, 16, 9)), makeBlobs(2, classes, 30, 9), 0.88)
	}
}

func testDataIsUnmodified(t *testing.T, learner learn.Learner) {
	data := makeBlobs(1, 2, 5, 4)
	mustFit(t, learner, data)
	if diff := cmp.Diff(makeBlobs(1, 2, 5, 4), data); diff != "" {
		t.Error(diff)
	}
}

func testDeterminism(t *testing.T, learner learn.Learner) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	// Both shapes are large enough for the work to be divided.
	for _, data := range []learn.Data{makeBlobs(1, 2, 125, 3), makeBlobs(1, 2, 4, 300)} {
		runtime.GOMAXPROCS(1)
		serial := mustEncode(t, mustFit(t, learner, data))
		runtime.GOMAXPROCS(5)
		if !slices.Equal(serial, mustEncode(t, mustFit(t, learner, data))) {
			t.Error("GOMAXPROCS 1 and 5 give different classifiers")
		}
	}
}

func testRoundTrip(t *testing.T, learner learn.Learner) {
	data := makeBlobs(1, 3, 6, 5)
	classifier := mustFit(t, learner, data)
	var decoded learn.Stored
	if err := cbor.Unmarshal(mustEncode(t, classifier), &decoded); err != nil {
		t.Fatal(err)
	}
	if err := decoded.Validate(5, 3); err != nil {
		t.Fatal(err)
	}
	if decoded.Validate(0, 3) == nil || decoded.Validate(5, 2) == nil {
		t.Error("Validate accepts too few columns or classes")
	}
	if diff := cmp.Diff(mustPredict(t, classifier, data), mustPredict(t, decoded, data)); diff != "" {
		t.Error(diff)
	}
}

func testEmptyAndRareClasses(t *testing.T, learner learn.Learner) {
	data := makeBlobs(1, 3, 8, 9).Subset([]int{0, 1, 2, 3, 4, 6, 7, 9, 10, 12, 13, 15, 16})
	data.Classes = 6 // 0, 2 and 5 have no rows, and 4 has one
	for i, label := range data.Labels {
		data.Labels[i] = []int{1, 3, 4}[label]
	}
	classifier := mustFit(t, learner, data)
	assertAccuracy(t, classifier, data, 0.9)
	for row, p := range mustPredict(t, classifier, data) {
		if best := learn.ArgMax(p); !slices.Contains(data.Labels, best) {
			t.Errorf("row %d is given class %d, which has no rows", row, best)
		}
	}
}

func testTinySets(t *testing.T, learner learn.Learner) {
	oneGroup := makeBlobs(1, 2, 3, 4)
	oneGroup.Groups = make([]int, 6)
	for _, data := range []learn.Data{makeBlobs(1, 1, 1, 1), makeBlobs(1, 1, 3, 2), makeBlobs(1, 2, 1, 4), oneGroup} {
		assertAccuracy(t, mustFit(t, learner, data), data, 1)
	}
}

func testConstantColumns(t *testing.T, learner learn.Learner) {
	training, test := makeBlobs(1, 2, 10, 4), makeBlobs(2, 2, 10, 4)
	for i := range training.Rows {
		training.Rows[i] = append(training.Rows[i], 0, 0.1)
		test.Rows[i] = append(test.Rows[i], 1e-3, 0.2)
	}
	assertAccuracy(t, mustFit(t, learner, training), test, 0.85)
	for i := range training.Rows {
		training.Rows[i] = training.Rows[0]
	}
	mustPredict(t, mustFit(t, learner, training), test)
}

func testOutliers(t *testing.T, learner learn.Learner) {
	outliers := learn.Data{Rows: [][]float32{{1e30, -1e30, 1e30}, {0, 0, 0}}, Classes: 2}
	mustPredict(t, mustFit(t, learner, makeBlobs(1, 2, 5, 3)), outliers)
}

func testInvalidData(t *testing.T, learner learn.Learner) {
	for expected, invalidate := range map[string]func(*learn.Data){
		"the training set is empty":              func(d *learn.Data) { d.Rows, d.Labels = nil, nil },
		"Rows[1]: len(row) is 2, expected 3":     func(d *learn.Data) { d.Rows[1] = d.Rows[1][1:] },
		"Rows[2]: sum(row) is NaN":               func(d *learn.Data) { d.Rows[2][1] = float32(math.NaN()) },
		"len(Labels) is 5, expected 6":           func(d *learn.Data) { d.Labels = d.Labels[1:] },
		"Labels[0]: label is 2, expected 0 to 1": func(d *learn.Data) { d.Labels[0] = 2 },
	} {
		data := makeBlobs(1, 2, 3, 3)
		invalidate(&data)
		if _, err := learner.Fit(t.Context(), data, 1); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("error is %v, expected %q", err, expected)
		}
	}
}

func testCancellation(t *testing.T, learner learn.Learner) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := learner.Fit(ctx, makeBlobs(1, 2, 5, 3), 1); !errors.Is(err, context.Canceled) {
		t.Errorf("error is %v, expected context.Canceled", err)
	}
}

// testCorruption flips stored bits. Whatever still passes Validate must be usable.
func testCorruption(t *testing.T, learner learn.Learner) {
	data := makeBlobs(1, 2, 3, 2)
	encoded := mustEncode(t, mustFit(t, learner, data))
	random := rand.New(rand.NewPCG(1, 0))
	maxDecodedBytes := 2_000_000
	if testing.Short() {
		maxDecodedBytes /= 10
	}
	for range min(maxDecodedBytes/len(encoded), 2000) {
		corrupted := slices.Clone(encoded)
		corrupted[random.IntN(len(corrupted))] ^= 1 << random.IntN(8)
		predictIfValid(corrupted, data)
	}
	if cbor.Unmarshal(encoded[:len(encoded)-1], new(learn.Stored)) == nil {
		t.Error("a truncated classifier is accepted")
	}
}

func predictIfValid(encoded []byte, data learn.Data) {
	var decoded learn.Stored
	if cbor.Unmarshal(encoded, &decoded) == nil && decoded.Validate(len(data.Rows[0]), data.Classes) == nil {
		for _, row := range data.Rows {
			decoded.Probabilities(make([]float64, data.Classes), row)
		}
	}
}

func FuzzStored(f *testing.F) {
	data := makeBlobs(1, 2, 3, 2)
	for _, name := range learn.Names() {
		learner, _ := learn.Parse(name)
		f.Add(mustEncode(f, mustFit(f, learner, data)))
	}
	f.Fuzz(func(_ *testing.T, encoded []byte) { predictIfValid(encoded, data) })
}
