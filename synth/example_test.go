package synth_test

import (
	"context"
	"fmt"
	"log"

	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/synth"
)

func Example() {
	const rate = 8000
	ctx := context.Background()
	samples, _, err := audio.Load(ctx, "../examples/fire.wav", audio.Options{Rate: rate})
	if err != nil {
		log.Fatal(err)
	}
	fire, err := synth.Measure(samples, rate)
	if err != nil {
		log.Fatal(err)
	}
	sound, report, err := synth.Sound(ctx, fire, synth.Options{Seconds: 2, Families: []string{"band_var", "env_cv"}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(len(sound), "samples")
	for _, a := range report.Agreements {
		fmt.Println(a.Family, a.DB >= synth.PassMark)
	}
	// Output:
	// 16000 samples
	// band_var true
	// env_cv true
}
