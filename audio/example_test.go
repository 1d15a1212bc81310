package audio_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log"

	"github.com/earshot-audio/earshot/audio"
)

func ExampleLoad() {
	options := audio.Options{Rate: 8000, Start: 1, End: 1.5}
	samples, info, err := audio.Load(context.Background(), "testdata/made.mp3", options)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(len(samples), "samples from", info.Seconds(), "s of", info.Format)
	// Output: 4000 samples from 4 s of mp3
}

// A stream uses constant memory, regardless of the length.
func ExampleOpen() {
	stream, err := audio.Open(context.Background(), "testdata/made.opus", audio.Options{Rate: 16000})
	if err != nil {
		log.Fatal(err)
	}
	defer stream.Close()

	buffer, sampleCount := make([]float32, 4096), 0
	for err == nil {
		var n int
		n, err = stream.Read(buffer)
		sampleCount += n
	}
	fmt.Println(sampleCount, errors.Is(err, io.EOF), stream.Warnings())
	// Output: 64000 true []
}

func ExampleWriteWAV() {
	var clip bytes.Buffer
	if err := audio.WriteWAV(&clip, []float32{0, 0.5, -0.5}, 16000, "marsh.flac"); err != nil {
		log.Fatal(err)
	}
	stream, err := audio.NewStream(context.Background(), &clip, audio.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer stream.Close()
	fmt.Println(stream.Info().Frames, "frames from", stream.Info().Source)
	// Output: 3 frames from marsh.flac
}
