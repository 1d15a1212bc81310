package events_test

import (
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/earshot-audio/earshot/events"
)

func ExampleCompare() {
	reference, err := events.Read(strings.NewReader("1.0\t3.0\tdog\n7.5\t8.0\tcat\n"))
	if err != nil {
		log.Fatal(err)
	}
	estimate := []events.Event{{Start: 1.1, End: 2.8, Label: "dog"}}
	scores, err := events.Compare(reference, estimate, events.DefaultSettings())
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("segments %.2f, events %.2f\n", scores.Segments.F1(), scores.Events.F1())
	// Output: segments 0.80, events 0.67
}

func ExampleWriter() {
	w := events.NewWriter(os.Stdout, events.DCASE)
	if err := w.Write(events.Event{File: "night.wav", Start: 3.5, End: 5, Label: "owl"}); err != nil {
		log.Fatal(err)
	}
	if err := w.Close(); err != nil {
		log.Fatal(err)
	}
	// Output:
	// filename	onset	offset	event_label
	// night.wav	3.500000	5.000000	owl
}
