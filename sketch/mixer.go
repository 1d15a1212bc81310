package sketch

import (
	"slices"
	"sync"

	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot/internal/num/fft"
	"github.com/earshot-audio/earshot/internal/num/kernel"
)

// A Mixer sketches sums of sounds, for experiments. By linearity, the paper's methods
// transform each sound once, whatever the number of mixtures. It is safe for concurrent use.
type Mixer struct {
	codec                *Codec
	targets, interferers [][]float32 // each after the method's linear steps
	scratch              sync.Pool   // of *kernel.Matrix
}

// NewMixer prepares to mix any of the targets with any of the interferers.
func (c *Codec) NewMixer(targets, interferers [][]float32) *Mixer {
	m := &Mixer{codec: c, targets: c.applyLinearSteps(targets), interferers: c.applyLinearSteps(interferers)}
	m.scratch.New = func() any { return new(kernel.Matrix) }
	return m
}

// applyLinearSteps applies the method up to its first nonlinear step.
func (c *Codec) applyLinearSteps(sounds [][]float32) [][]float32 {
	padded := kernel.NewMatrix(len(sounds), c.settings.Length)
	for i, sound := range sounds {
		copy(padded.Row(i), sound)
	}
	if c.settings.Method == CS {
		return c.projectRows(padded)
	}
	rows := slices.Collect(slices.Chunk(padded.Data, padded.Cols))
	var transformer fft.Transformer
	for i := range rows {
		if c.settings.Method.isFourier() {
			rows[i] = computeSpectrum(&transformer, rows[i])
		}
		if c.settings.Method == RandF {
			rows[i], _ = c.selectCoefficients(rows[i])
		}
	}
	return rows
}

func (c *Codec) projectRows(sounds kernel.Matrix) [][]float32 {
	values := make([]float32, sounds.Rows*c.settings.Size)
	c.basis.Project(values, sounds.Data)
	return slices.Collect(slices.Chunk(values, c.settings.Size))
}

// Mix returns, for each gain and within it each interferer, what [Codec.Encode]
// gives for target + gain × interferer, to within rounding. For CS it evaluates
// equation 2 as b = R·x + α·R·y.
func (m *Mixer) Mix(target int, gains ...float32) []Sketch {
	c, x := m.codec, m.targets[target]
	sketches := slices.Repeat([]Sketch{{Settings: c.settings}}, len(gains)*len(m.interferers))
	sum := make([]float32, len(x))
	computeMixture := func(i int) []float32 {
		copy(sum, x)
		f32.AddScaled(sum, gains[i/len(m.interferers)], m.interferers[i%len(m.interferers)])
		return sum
	}
	if c.settings.Method == Whitened {
		for i, values := range m.projectWhitened(len(sketches), computeMixture) {
			sketches[i].Values = values
		}
		return sketches
	}
	for i := range sketches {
		if c.settings.Method == MaxF {
			sketches[i].Values, sketches[i].Bins = c.selectCoefficients(computeMixture(i))
		} else {
			sketches[i].Values = slices.Clone(computeMixture(i))
		}
	}
	return sketches
}

// projectWhitened projects n mixtures in batches, each of which reads the basis once.
func (m *Mixer) projectWhitened(n int, computeMixture func(i int) []float32) (projections [][]float32) {
	const batchSamples = 1 << 21
	scratch := m.scratch.Get().(*kernel.Matrix)
	defer m.scratch.Put(scratch)
	filter, length := m.codec.newWhiteningFilter(false), m.codec.settings.Length
	for len(projections) < n {
		batch := scratch.Resize(min(n-len(projections), max(1, batchSamples/length)), length)
		for i := range batch.Rows {
			whitened, raw := batch.Row(i), computeMixture(len(projections)+i)
			filter.Apply(whitened, raw)
			blendRaw(whitened, raw, f32.SumOfSquares(whitened), f32.SumOfSquares(raw))
		}
		projections = append(projections, m.codec.projectRows(batch)...)
	}
	return projections
}
