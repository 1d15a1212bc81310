//go:build !nobuiltin

package examples_test

import (
	"testing"

	"github.com/earshot-audio/earshot/builtin"
)

func TestBuiltInModelClassifiesExamples(t *testing.T) {
	model, err := builtin.Classifier()
	if err != nil {
		t.Fatal(err)
	}
	for file, expected := range map[string]string{
		"birds.wav": "chirping_birds", "fire.wav": "crackling_fire", "crickets.wav": "crickets", "wind.wav": "wind",
	} {
		if result, err := model.ClassifyFile(t.Context(), file); err != nil || result.Label != expected {
			t.Errorf("%s has the label %q (error %v), expected %q", file, result.Label, err, expected)
		}
	}
}
