package sketch_test

import (
	"fmt"
	"log"
	"slices"

	"github.com/earshot-audio/earshot/internal/testkit"
	"github.com/earshot-audio/earshot/sketch"
)

// A sensor records a known sound under a much louder hum, and sends 544 bytes.
func Example() {
	names := []string{"chirps", "clicks", "hiss"}
	sounds := [][]float32{testkit.Chirps(4000, 2, 600), testkit.Clicks(4000, 2, 40, 1), testkit.Noise(4000, 2, 1)}
	settings := sketch.Settings{Method: sketch.Whitened, Size: 128, Rate: 4000, Length: 8000, Seed: 1}
	codec, err := sketch.NewCodec(settings)
	if err != nil {
		log.Fatal(err)
	}

	// The sensor.
	encoder := codec.NewEncoder()
	for chunk := range slices.Chunk(testkit.Mix(sounds[1], testkit.Gain(testkit.Tone(4000, 2, 100), 10)), 400) {
		encoder.Write(chunk)
	}
	message, err := encoder.Finish().MarshalBinary()
	if err != nil {
		log.Fatal(err)
	}

	// The server.
	var targets []sketch.Sketch
	for _, sound := range sounds {
		targets = append(targets, codec.EncodeTarget(sound))
	}
	classifier, err := sketch.NewClassifier(targets)
	if err != nil {
		log.Fatal(err)
	}
	var received sketch.Sketch
	if err := received.UnmarshalBinary(message); err != nil {
		log.Fatal(err)
	}
	best, _, err := classifier.Classify(received)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(len(message), "bytes:", names[best])
	// Output: 544 bytes: clicks
}
