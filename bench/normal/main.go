// Command normal adds faults to steady sounds, and prints how often a model of each
// sound catches them and names their cause.
//
//	go run ./bench/normal -sounds fan,rain
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/earshot-audio/earshot"
	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/dataset"
	"github.com/earshot-audio/earshot/internal/testkit"
)

const rate, clipSeconds = 16000, 10

var (
	dataDirectory = flag.String("data", "../shared/data", "the directory of test data")
	soundNames    = flag.String("sounds", "gearbox,pump,drone,summer-night,boat",
		"computed machines, drone, or files in ambient/")
	isVerbose = flag.Bool("v", false, "print each miss")
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	flag.Parse()
	total := tally{}
	for name := range strings.SplitSeq(*soundNames, ",") {
		t := testSound(context.Background(), *dataDirectory, name)
		fmt.Printf("%-13s %s\n", name, t)
		total.add(t)
	}
	fmt.Printf("%-13s %s\n", "all", total)
}

// A count is of the clips with one fault.
type count struct{ clips, caught, explained float64 }

// A tally has a count for each fault, and for "none".
type tally map[string]count

func (t tally) add(other tally) {
	for name, c := range other {
		t[name] = count{t[name].clips + c.clips, t[name].caught + c.caught, t[name].explained + c.explained}
	}
}

func (t tally) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "of %3.0f clips, %2.0f false alarms; caught, explained:", t["none"].clips,
		t["none"].caught)
	for _, f := range faults[1:] {
		fmt.Fprintf(&text, "  %s %3.0f %3.0f", f.name, t[f.name].caught, t[f.name].explained)
	}
	return text.String()
}

// loadSound returns recordings to train on, and other clips.
func loadSound(ctx context.Context, directory, name string) (training, clips [][]float32) {
	load := func(pattern string) (sounds [][]float32) {
		for _, path := range must(filepath.Glob(filepath.Join(directory, pattern))) {
			samples, _, err := audio.Load(ctx, path, audio.Options{Rate: rate})
			sounds = append(sounds, must(samples, err))
		}
		return sounds
	}
	if m, ok := machines[name]; ok {
		for seed := range uint64(24) {
			clips = append(clips, m.synthesize(seed))
		}
		return clips[:14], clips[14:]
	}
	switch name {
	case "drone":
		return load("machines/drone/train/*.mp3"), load("machines/drone/test/normal/*.mp3")[:10]
	case "drone-train":
		flights := load("machines/drone/train/*.mp3")
		return flights[:30], flights[30:]
	}
	sound := load("ambient/" + name + ".mp3")[0]
	split := len(sound) - max(len(sound)/3, (clipSeconds+1)*rate)
	for i := range 10 { // which overlap
		clips = append(clips, sound[split+i*(len(sound)-split-clipSeconds*rate)/9:][:clipSeconds*rate])
	}
	return [][]float32{sound[:split]}, clips
}

func testSound(ctx context.Context, directory, name string) tally {
	training, clips := loadSound(ctx, directory, name)
	temporary := must(os.MkdirTemp("", "earshot-"))
	defer os.RemoveAll(temporary)
	var items []dataset.Item
	for i, sound := range training {
		items = append(items, dataset.Item{
			Path:  filepath.Join(temporary, fmt.Sprint(i, ".wav")),
			Label: earshot.Normal,
		})
		must(0, os.WriteFile(items[i].Path, testkit.WAV(rate, sound), 0o600))
	}
	model := must(earshot.TrainNormal(ctx, must(dataset.New(ctx, items)), earshot.Options{}))
	t, random := tally{}, rand.New(rand.NewPCG(uint64(len(name)), uint64(name[0])))
	for _, clip := range clips {
		for _, f := range faults {
			sound, truth := f.apply(slices.Clone(clip), random)
			result, c := must(model.Classify(ctx, sound, rate)), count{clips: 1}
			if result.Label == earshot.Abnormal {
				c.caught = 1
				if matchesCause(result.Causes[0], truth) {
					c.explained = 1
				}
			}
			if isMiss := c.explained == 0; *isVerbose &&
				(f.name != "none" && isMiss || f.name == "none" && c.caught == 1) {
				fmt.Printf("  %s: novelty %.2f, %s\n", truth.Describe().Description, result.Novelty, result.Summary())
			}
			t.add(tally{f.name: c})
		}
	}
	return t
}
