package study

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/dataset"
	"github.com/earshot-audio/earshot/internal/num/fft"
	"github.com/earshot-audio/earshot/internal/parallel"
	"github.com/earshot-audio/earshot/internal/silence"
)

// drawData holds the clips of one draw.
type drawData struct {
	training, test []exemplar
	interferers    [][][]float32 // by test exemplar: the clips that it is mixed with
}

type exemplar struct {
	samples      []float32
	class, group int
}

// A clipSampler draws random clips of equal length, rate and level from a dataset.
type clipSampler struct {
	Compressed
	dataset *dataset.Dataset
	random  *rand.Rand // reseeded for each draw

	mu            sync.Mutex
	reportedPaths map[string]bool // of unreadable files
}

// samplePaperData follows the paper: the training clips are also the test clips, under every interferer.
func (s *clipSampler) samplePaperData(ctx context.Context) (*drawData, error) {
	count := s.Targets + s.Interferers
	clips, err := s.sampleClips(ctx, s.dataset, count)
	if err != nil {
		return nil, err
	}
	if len(clips) < count {
		return nil, fmt.Errorf("the study needs %d recordings that are not silent at %d Hz, and there are %d; "+
			"use fewer targets and interferers", count, s.Rate, len(clips))
	}
	var targets []exemplar
	for i, clip := range clips[:s.Targets] {
		targets = append(targets, exemplar{samples: clip, class: i})
	}
	return &drawData{targets, targets, slices.Repeat([][][]float32{clips[s.Targets:]}, s.Targets)}, nil
}

// sampleExemplarData holds out one fold of the target classes for testing.
func (s *clipSampler) sampleExemplarData(ctx context.Context) (*drawData, error) {
	const foldCount, candidatesPerInterferer = 5, 3
	targets, others, err := s.partitionClasses()
	if err != nil {
		return nil, err
	}
	clips := make([][]float32, len(targets.Items))
	err = parallel.Try(ctx, len(clips), func(i int) error {
		clips[i] = s.loadClip(ctx, targets.Items[i])
		return nil
	})
	if err != nil {
		return nil, err
	}
	split := targets.Split(foldCount, s.random.Uint64())
	testFold := s.random.IntN(split.Count)
	labels, groups := targets.Labels(), targets.Groups()
	data, isTestGroup := new(drawData), map[int]bool{}
	for i, clip := range clips {
		switch x := (exemplar{clip, labels[i], groups[i]}); {
		case clip == nil:
		case split.Folds[i] == testFold:
			data.test = append(data.test, x)
			isTestGroup[x.group] = true
		default:
			data.training = append(data.training, x)
		}
	}
	// Predefined folds may divide a recording.
	data.training = slices.DeleteFunc(data.training, func(x exemplar) bool { return isTestGroup[x.group] })
	candidates, err := s.sampleClips(ctx, others, candidatesPerInterferer*s.Interferers)
	if err != nil {
		return nil, err
	}
	if len(data.training) == 0 || len(data.test) == 0 || len(candidates) == 0 {
		return nil, fmt.Errorf("the test with exemplars has %d training, %d test and %d interfering clips; "+
			"it needs several non-silent recordings per class", len(data.training), len(data.test), len(candidates))
	}
	sparse := selectSparsest(candidates, (len(candidates)+candidatesPerInterferer-1)/candidatesPerInterferer)
	for range data.test {
		noise := make([]float32, s.clipLength())
		for i := range noise {
			noise[i] = float32(s.random.NormFloat64())
		}
		data.interferers = append(data.interferers, [][]float32{sparse[s.random.IntN(len(sparse))], noise})
	}
	return data, nil
}

// partitionClasses chooses the target classes, and as many of their items as maxSamples allows.
func (s *clipSampler) partitionClasses() (targets, others *dataset.Dataset, err error) {
	const maxItemsPerClass = 200
	classCount := len(s.dataset.Classes())
	if classCount <= s.Targets {
		return nil, nil, fmt.Errorf("the test with exemplars needs %d target classes and one more to interfere, "+
			"and there are %d classes; use fewer targets", s.Targets, classCount)
	}
	itemsPerClass := min(maxItemsPerClass, maxSamples/s.clipLength()/s.Targets)
	classRanks := s.random.Perm(classCount)
	labels, itemCounts := s.dataset.Labels(), make([]int, classCount)
	var targetItems, otherItems []int
	for _, i := range s.random.Perm(len(labels)) {
		if class := labels[i]; classRanks[class] >= s.Targets {
			otherItems = append(otherItems, i)
		} else if itemCounts[class] < itemsPerClass {
			itemCounts[class]++
			targetItems = append(targetItems, i)
		}
	}
	return s.dataset.Subset(targetItems), s.dataset.Subset(otherItems), nil
}

// sampleClips returns up to count distinct non-silent clips, shuffled. It visits the classes round-robin.
func (s *clipSampler) sampleClips(ctx context.Context, d *dataset.Dataset, count int) (clips [][]float32, err error) {
	queues, labels := make([][]dataset.Item, len(d.Classes())), d.Labels()
	for _, i := range s.random.Perm(len(d.Items)) {
		queues[labels[i]] = append(queues[labels[i]], d.Items[i])
	}
	s.random.Shuffle(len(queues), func(i, j int) { queues[i], queues[j] = queues[j], queues[i] })
	for len(clips) < count && len(queues) > 0 {
		batch := make([][]float32, min(count-len(clips), len(queues)))
		err := parallel.Try(ctx, len(batch), func(i int) error {
			for ; batch[i] == nil && len(queues[i]) > 0; queues[i] = queues[i][1:] {
				batch[i] = s.loadClip(ctx, queues[i][0])
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
		queues = slices.Concat(queues[len(batch):], queues[:len(batch)])
		queues = slices.DeleteFunc(queues, func(queue []dataset.Item) bool { return len(queue) == 0 })
		clips = append(clips, slices.DeleteFunc(batch, func(clip []float32) bool { return clip == nil })...)
	}
	s.random.Shuffle(len(clips), func(i, j int) { clips[i], clips[j] = clips[j], clips[i] })
	return clips, nil
}

// loadClip returns the start of an item at unit RMS, or nil if it is silent or unreadable.
// It is safe for concurrent use.
func (s *clipSampler) loadClip(ctx context.Context, item dataset.Item) []float32 {
	end := item.Start + float64(s.clipLength())/float64(s.Rate)
	if item.End > 0 {
		end = min(end, item.End)
	}
	samples, _, err := audio.Load(ctx, item.Path, audio.Options{Rate: s.Rate, Start: item.Start, End: end})
	if err != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.Unreadable != nil && !s.reportedPaths[item.Path] && ctx.Err() == nil {
			s.reportedPaths[item.Path] = true
			s.Unreadable(err)
		}
		return nil
	}
	if silence.Is(samples) {
		return nil
	}
	clip := make([]float32, s.clipLength())
	copy(clip, samples)
	f32.Scale(clip, clip, float32(math.Sqrt(float64(len(clip))/float64(f32.SumOfSquares(clip)))))
	return clip
}

// selectSparsest returns the count clips whose energy is most concentrated, in time or in frequency.
func selectSparsest(clips [][]float32, count int) (sparsest [][]float32) {
	var transformer fft.Transformer
	var spectrum fft.Complex
	densities, order := make([]float32, len(clips)), make([]int, len(clips))
	for i, clip := range clips {
		transformer.ForwardReal(spectrum.Resize(len(clip)/2+1), clip)
		densities[i] = min(measureDensity(clip), measureDensity(slices.Concat(spectrum.Re, spectrum.Im)))
		order[i] = i
	}
	slices.SortStableFunc(order, func(i, j int) int { return cmp.Compare(densities[i], densities[j]) })
	for _, i := range order[:count] {
		sparsest = append(sparsest, clips[i])
	}
	return sparsest
}

// measureDensity returns ‖x‖₁ / (√n·‖x‖₂): 0.8 for Gaussian noise, near 0 for an impulse.
func measureDensity(x []float32) float32 {
	magnitudes := make([]float32, len(x))
	f32.Abs(magnitudes, x)
	return f32.Sum(magnitudes) / float32(math.Sqrt(float64(len(x))*float64(f32.SumOfSquares(x))))
}
