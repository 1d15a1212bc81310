package match_test

import (
	"context"
	"fmt"
	"log"
	"slices"

	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/internal/testkit"
	"github.com/earshot-audio/earshot/match"
)

func Example() {
	const rate = 16000
	chirps := testkit.Chirps(rate, 2, 1500)
	faint := slices.Concat(testkit.Silence(rate, 4.5), testkit.Gain(chirps, 0.1))
	recording := testkit.Mix(testkit.Noise(rate, 10, 1), faint)

	matcher, err := match.New([]match.Reference{{Name: "chirps", Samples: chirps, Rate: rate}}, match.DefaultThreshold)
	if err != nil {
		log.Fatal(err)
	}
	stream, err := audio.FromSamples(recording, rate, audio.Options{}) // for a file, matcher.Open
	if err != nil {
		log.Fatal(err)
	}
	err = matcher.Scan(context.Background(), stream, func(m match.Match) error {
		_, err := fmt.Printf("%s from %.2f to %.2f s\n", m.Reference, m.Start, m.End)
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: chirps from 4.50 to 6.50 s
}

func ExampleFalseAlarmsPerHour() {
	fmt.Printf("%.1f\n", match.FalseAlarmsPerHour(6, 16000))
	// Output: 1.9
}
