// Everyday measures how well small detectors ignore everyday sounds, for docs/everyday.md.
//
//	go run ./bench/everyday -data ../shared/data
//
// Each trial trains on five ESC-50 clips of each of a few classes, with no background.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"slices"
	"strings"

	"gonum.org/v1/gonum/floats"
)

func main() {
	data := flag.String("data", "../shared/data", "the `directory` that holds esc50 and everyday")
	named := flag.String("classes", "", "each trial's `classes`, as in dog,cat/siren,crow; random ones unless set")
	trialCount := flag.Int("trials", 8, "the number of random trials")
	classCount := flag.Int("count", 4, "the number of classes in a random trial")
	flag.Parse()

	ctx := context.Background()
	c := loadCorpus(ctx, *data)
	var trials [][]string
	for classes := range strings.SplitSeq(*named, "/") {
		trials = append(trials, strings.Split(classes, ","))
	}
	if *named == "" {
		all := c.clips.Classes()
		rand.New(rand.NewPCG(1, 0)).Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
		trials = slices.Collect(slices.Chunk(all, *classCount))
		trials = trials[:min(*trialCount, len(trials))]
	}
	fmt.Println("alarms/h  recall  masked  unseen")
	mean := make([]float64, 4)
	for i, classes := range trials {
		r := c.runTrial(ctx, classes, uint64(100+i))
		values := []float64{r.alarmsPerHour, 100 * r.recall, 100 * r.maskedRecall, 100 * r.unseenFraction}
		fmt.Printf("%7.1f %s\n", values, strings.Join(classes, ", "))
		floats.AddScaled(mean, 1/float64(len(trials)), values)
	}
	fmt.Printf("%7.1f mean\n", mean)
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
