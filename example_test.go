package earshot_test

import (
	"context"
	"fmt"
	"log"

	"github.com/earshot-audio/earshot"
	"github.com/earshot-audio/earshot/dataset"
	"github.com/earshot-audio/earshot/features"
)

func Example() {
	ctx := context.Background()
	// Most programs read a directory or a manifest with dataset.Open.
	sounds := &dataset.Dataset{}
	for _, label := range []string{"fire", "crickets"} {
		for second := range 4 {
			sounds.Items = append(sounds.Items, dataset.Item{
				Path: "examples/" + label + ".wav", Label: label, Group: label,
				Start: float64(second), End: float64(second + 1),
			})
		}
	}
	model, err := earshot.Train(ctx, sounds, earshot.Options{Features: features.Settings{Rate: 16000}})
	if err != nil {
		log.Fatal(err)
	}
	result, err := model.ClassifyFile(ctx, "examples/crickets.wav")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(model.Classes(), result.Label)
	// Output: [crickets fire] crickets
}

func ExampleModel_Classify() {
	model, err := earshot.Load("testdata/v1-classifier.earshot")
	if err != nil {
		log.Fatal(err)
	}
	const rate = 48000
	result, err := model.Classify(context.Background(), make([]float32, rate), rate)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Label, result.Rejected)
	// Output: silence true
}

func ExampleLoad() {
	model, err := earshot.Load("testdata/v1-classifier.earshot")
	if err != nil {
		log.Fatal(err)
	}
	d := model.Describe()
	fmt.Printf("%v, from %g to %g Hz, in windows of %g s\n", d.Classes, d.Low, d.High, d.Window)
	// Output: [bird buzz knocks], from 20 to 3800 Hz, in windows of 0.6 s
}
