// Match measures the accuracy of package match on ESC-50, for docs/match.md.
//
//	go run ./bench/match -data ../shared/data
//
// It takes its clips from folds 3 to 5, because the method was tuned on 1 and 2.
package main

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"log"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/dataset"
	"github.com/earshot-audio/earshot/internal/num/quantile"
	"github.com/earshot-audio/earshot/internal/parallel"
	"github.com/earshot-audio/earshot/match"
)

const (
	rate            = 16000
	clipCount       = 25 // of references, and of interferers
	referenceLength = 3.6 * rate
	mixtureLength   = 5 * rate
	lowThreshold    = 5 // so that a weak best match is reported
)

func main() {
	data := flag.String("data", "../shared/data", "the `directory` that holds esc50 and ambient")
	draws := flag.Int("draws", 2, "the number of random draws of clips")
	seed := flag.Uint64("seed", 1, "of the first draw")
	ratioDB := flag.Float64("ratio", -20, "of reference to interferer, in `dB`")
	only := flag.String("only", "", "run only the conditions that match this `regexp`")
	flag.Parse()

	ctx := context.Background()
	d := must(dataset.Open(ctx, filepath.Join(*data, "esc50", "esc50.csv"), must(dataset.ParseCondition("fold=3,4,5"))))
	var trials []trial
	for draw := range *draws {
		trials = append(trials, newTrial(ctx, d, *seed+uint64(draw)))
	}
	filter := must(regexp.Compile(*only))
	for _, c := range conditions {
		if filter.MatchString(c.name) {
			var outcomes []outcome
			for _, t := range trials {
				outcomes = append(outcomes, t.searchMixtures(ctx, c, *ratioDB)...)
			}
			printSummary(c.name, outcomes)
		}
	}
	if filter.MatchString("ambient") {
		for _, t := range trials {
			t.printFalseAlarms(ctx, filepath.Join(*data, "ambient"))
		}
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// A condition is a degradation. Zero fields are not applied.
type condition struct {
	name           string
	rt60, directDB float64 // of a room: seconds, and the direct-to-reverberant energy ratio
	driftPPM       int     // of the reference's clock
	mp3BitRate     string  // of the mixture
}

var conditions = []condition{
	{name: "exact"},
	{name: "MP3, 64 kbit/s", mp3BitRate: "64k"},
	{name: "MP3, 24 kbit/s", mp3BitRate: "24k"},
	{name: "room, 0.4 s, 0 dB", rt60: 0.4},
	{name: "room, 1 s, -10 dB", rt60: 1, directDB: -10},
	{name: "drift, 100 ppm", driftPPM: 100},
}

// degradeReference applies clock drift, or an impulse response of exponentially decaying noise.
func (c condition) degradeReference(random *rand.Rand, samples []float32) []float32 {
	if c.driftPPM != 0 {
		samples = audio.Resample(samples, 1e6, 1e6+c.driftPPM)
	}
	if c.rt60 == 0 {
		return samples
	}
	reversed := make([]float32, int(c.rt60*rate))
	last := len(reversed) - 1
	for i := range last {
		reversed[i] = float32(random.NormFloat64() * math.Pow(1e-3, float64(last-i)/float64(last)))
	}
	reversed[last] = float32(math.Sqrt(float64(f32.SumOfSquares(reversed)) * math.Pow(10, c.directDB/10)))
	padding, reverberant := make([]float32, last), make([]float32, len(samples)+last)
	f32.ConvolveValid(reverberant, slices.Concat(padding, samples, padding), reversed)
	return reverberant
}

// transcodeMP3 uses a file, because ffmpeg cannot record the encoder's delay in a pipe.
func transcodeMP3(ctx context.Context, samples []float32, bitRate string) []float32 {
	directory := must(os.MkdirTemp("", "match"))
	defer os.RemoveAll(directory)
	var wav bytes.Buffer
	path := must(filepath.Join(directory, "coded.mp3"), audio.WriteWAV(&wav, samples, rate, ""))
	ffmpeg := exec.CommandContext(ctx, "ffmpeg", "-v", "error", "-i", "-", "-b:a", bitRate, path)
	ffmpeg.Stdin, ffmpeg.Stderr = &wav, log.Writer()
	decoded, _, err := audio.Load(ctx, must(path, ffmpeg.Run()), audio.Options{})
	return must(decoded, err)
}

// A trial is one clip from each class: half are references, half interferers.
type trial struct {
	seed        uint64
	references  []match.Reference
	interferers [][]float32
}

func newTrial(ctx context.Context, d *dataset.Dataset, seed uint64) trial {
	const minRMS = 1e-4
	t, usedLabels := trial{seed: seed}, map[string]bool{}
	for _, i := range rand.New(rand.NewPCG(seed, 0)).Perm(len(d.Items)) {
		item := d.Items[i]
		if usedLabels[item.Label] || len(t.interferers) == clipCount {
			continue
		}
		samples, _, err := audio.Load(ctx, item.Path, audio.Options{Rate: rate})
		clip := make([]float32, mixtureLength)
		copy(clip, must(samples, err))
		reference := match.Reference{Name: item.Path, Samples: clip[:referenceLength], Rate: rate}
		if f32.StdDev(reference.Samples) < minRMS {
			continue
		}
		usedLabels[item.Label] = true
		if len(t.references) < clipCount {
			t.references = append(t.references, reference)
		} else {
			t.interferers = append(t.interferers, clip)
		}
	}
	return t
}

func rms(samples []float32) float32 {
	return float32(math.Sqrt(float64(f32.SumOfSquares(samples)) / float64(len(samples))))
}

// searchMixtures mixes each reference into each interferer, at a random time, and searches for it.
func (t trial) searchMixtures(ctx context.Context, c condition, ratioDB float64) []outcome {
	const interfererRMS = 0.02 // leaves headroom for peaks in an MP3
	matcher, outcomes := must(match.New(t.references, lowThreshold)), make([]outcome, clipCount*clipCount)
	parallel.For(clipCount, func(i int) {
		random, reference := rand.New(rand.NewPCG(t.seed, uint64(i+1))), t.references[i]
		degraded := c.degradeReference(random, reference.Samples)
		gain := interfererRMS * float32(math.Pow(10, ratioDB/20)) / rms(degraded[:referenceLength])
		recording, starts := make([]float32, clipCount*mixtureLength), make([]int, clipCount)
		for j, interferer := range t.interferers {
			starts[j] = random.IntN(mixtureLength - referenceLength)
			mixture := recording[j*mixtureLength:][:mixtureLength]
			f32.Scale(mixture, interferer, interfererRMS/rms(interferer))
			f32.AddScaled(mixture[starts[j]:], gain, degraded)
		}
		if c.mp3BitRate != "" {
			recording = transcodeMP3(ctx, recording, c.mp3BitRate)
		}
		for j, start := range starts {
			stream := must(audio.FromSamples(recording[j*mixtureLength:][:mixtureLength], rate, audio.Options{}))
			outcomes[i*clipCount+j] = newOutcome(findMatches(ctx, matcher, stream), reference.Name, float64(start)/rate)
		}
	})
	return outcomes
}

func findMatches(ctx context.Context, matcher *match.Matcher, stream *audio.Stream) (matches []match.Match) {
	defer stream.Close()
	err := matcher.Scan(ctx, stream, func(m match.Match) error {
		matches = append(matches, m)
		return nil
	})
	return must(matches, err)
}

// An outcome is the result of searching one mixture.
type outcome struct {
	score      float64 // of the best match if that is correct, otherwise 0
	wrongCount int     // of matches at the default threshold with the wrong name or time
}

func newOutcome(matches []match.Match, expectedName string, expectedStart float64) (o outcome) {
	const toleranceSeconds = 0.02
	var maxScore float64
	for _, m := range matches {
		isCorrect := m.Reference == expectedName && math.Abs(m.Start-expectedStart) <= toleranceSeconds
		if m.Score > maxScore {
			maxScore, o.score = m.Score, 0
			if isCorrect {
				o.score = m.Score
			}
		}
		if !isCorrect && m.Score >= match.DefaultThreshold {
			o.wrongCount++
		}
	}
	return o
}

func printSummary(name string, outcomes []outcome) {
	var namedCount, keptCount, wrongCount int
	var scores []float64
	for _, o := range outcomes {
		if o.score > 0 {
			namedCount++
		}
		if o.score >= match.DefaultThreshold {
			keptCount++
		}
		wrongCount += o.wrongCount
		scores = append(scores, o.score)
	}
	n := float64(len(outcomes))
	fmt.Printf("%-22s %.0f mixtures: named %5.1f%%, kept %5.1f%%, median score %3.0f, %d wrong matches\n",
		name, n, 100*float64(namedCount)/n, 100*float64(keptCount)/n, quantile.Of(scores, 0.5), wrongCount)
}

func (t trial) printFalseAlarms(ctx context.Context, directory string) {
	matcher, alarmCount := must(match.New(t.references, lowThreshold)), 0
	var maxScore, seconds float64
	for path, err := range audio.Find(directory) {
		stream := must(matcher.Open(ctx, must(path, err), 0))
		for _, m := range findMatches(ctx, matcher, stream) {
			maxScore = max(maxScore, m.Score)
			if m.Score >= match.DefaultThreshold {
				alarmCount++
			}
		}
		seconds += stream.Info().Seconds()
	}
	fmt.Printf("ambient, draw %d: %d alarms in %.0f s, highest score %.1f\n", t.seed, alarmCount, seconds, maxScore)
}
