package learn_test

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"strings"
	"testing"

	"github.com/fxamacker/cbor/v2"

	"github.com/earshot-audio/earshot/learn"
)

func TestParse(t *testing.T) {
	for spec, expected := range map[string]learn.Learner{
		"logistic":                 learn.Logistic{},
		"Logistic: C = 0.1, ovr":   learn.Logistic{C: 0.1, OneVsRest: true},
		"logistic:ovr=false,":      learn.Logistic{},
		"boosting:rounds=5,rate=1": learn.Boosting{Rounds: 5, Rate: 1},
	} {
		if actual, err := learn.Parse(spec); err != nil || actual != expected {
			t.Errorf("%q gives %#v, %v; expected %#v", spec, actual, err, expected)
		}
	}
}

func TestParseErrors(t *testing.T) {
	for spec, expected := range map[string]string{
		"":                   "choose from",
		"knn":                `unknown learner "knn"`,
		"logistic:depth=3":   `unknown parameter "depth": choose from c (1), ovr (false)`,
		"forest:trees=2.5":   `trees is "2.5", expected an integer`,
		"ensemble:c=1":       "has no parameters",
		"logistic:c=0":       `c is "0", expected a number`,
		"logistic:c=nan":     `c is "nan", expected a number`,
		"logistic:ovr=maybe": `ovr is "maybe", expected true or false`,
	} {
		if _, err := learn.Parse(spec); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%q gives %v, expected %q", spec, err, expected)
		}
	}
}

func ExampleParse() {
	learner, err := learn.Parse("tree:depth=1")
	if err != nil {
		log.Fatal(err)
	}
	data := learn.Data{
		Rows:    [][]float32{{1}, {2}, {7}, {8}, {9}, {10}},
		Labels:  []int{0, 0, 1, 1, 0, 1},
		Classes: 2,
	}
	classifier, err := learner.Fit(context.Background(), data, 1)
	if err != nil {
		log.Fatal(err)
	}
	probabilities := make([]float64, data.Classes)
	classifier.Probabilities(probabilities, []float32{6})
	fmt.Println(probabilities)
	// Output: [0.25 0.75]
}

var update = flag.Bool("update", false, "rewrite testdata/ensemble.cbor")

// An ensemble holds a classifier of each of the paper's kinds.
func TestGoldenClassifiersDecode(t *testing.T) {
	const path = "testdata/ensemble.cbor"
	if *update {
		classifier := mustFit(t, learn.Ensemble{}, makeBlobs(1, 2, 8, 4))
		if err := os.WriteFile(path, mustEncode(t, classifier), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	encoded, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	var decoded learn.Stored
	if err := cbor.Unmarshal(encoded, &decoded); err != nil {
		t.Fatal(err)
	}
	if err := decoded.Validate(4, 2); err != nil {
		t.Fatal(err)
	}
	assertAccuracy(t, decoded, makeBlobs(2, 2, 20, 4), 0.95)
	if string(mustEncode(t, decoded.Classifier)) != string(encoded) {
		t.Error("the stored form has changed")
	}
}
