package features

import (
	"math"

	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot/internal/num/kernel"
)

// A frame's descriptors are the loudness of its regions, then its [differences]. Their
// covariance captures co-occurrence, such as whether the loud frames are the tonal ones.
const descriptorCount = 32

// A difference is a rectified finite difference of the loudness, pooled into regions.
type difference struct {
	name          string
	frames, bands int // the offset
	sign          int // keeps increases (1), decreases (−1) or both (0)
	regionCount   int
	gain          float32 // equalises the descriptors' variances
}

var differences = [...]difference{
	{name: "fine slope", bands: 1, regionCount: 8, gain: 3},
	{name: "flux", frames: 1, regionCount: 4, gain: 3},
	{name: "rise", frames: 4, sign: 1, regionCount: 4, gain: 2},
	{name: "fall", frames: 4, sign: -1, regionCount: 4, gain: 2},
	{name: "coarse slope", bands: 4, regionCount: 4, gain: 2},
}

type squareMatrix [descriptorCount * descriptorCount]float32

func (m *squareMatrix) view() kernel.Matrix { return kernel.Dense(m[:], descriptorCount) }

func (m *squareMatrix) addToDiagonal(x float32) {
	for i := 0; i < len(m); i += descriptorCount + 1 {
		m[i] += x
	}
}

// computeDescriptors returns one column of descriptors per frame.
func (s *SpectrogramExtractor) computeDescriptors() kernel.Matrix {
	const margin, lanes = 2, 16 // frames that a difference needs on either side; elements per vector
	frameCount := s.regions.Cols - 2*margin - 1
	width := (frameCount + lanes - 1) / lanes * lanes
	loudness := s.transposed.Resize(MelBands, width+lanes)
	kernel.Copy(loudness.ColRange(0, s.regions.Cols), kernel.Dense(s.loudness, MelBands).T())
	descriptors := s.pooled.Resize(descriptorCount, width)
	descriptors.Clear()
	for band := range MelBands {
		f32.AddScaled(descriptors.Row(band*regionCount/MelBands), float32(regionCount)/MelBands,
			loudness.Row(band)[margin:])
	}
	row := regionCount
	for _, d := range differences {
		regionBands := MelBands / d.regionCount
		for band := 0; band < MelBands; band += regionBands {
			bandCount := min(regionBands, MelBands-d.bands-band)
			later := loudness.Block(band+d.bands, margin+d.frames/2, bandCount, width)
			earlier := loudness.Block(band, margin+d.frames/2-d.frames, bandCount, width)
			if d.sign < 0 {
				later, earlier = earlier, later
			}
			sums := descriptors.Row(row)
			kernel.AddRectified(sums, later, earlier, float32(d.sign*d.sign-1))
			f32.Scale(sums, sums, d.gain/float32(regionBands))
			row++
		}
	}
	return descriptors.ColRange(0, frameCount)
}

// getCovariance returns the descriptors' covariance, scaled to a trace of 1, plus a ridge.
func (s *SpectrogramExtractor) getCovariance() *squareMatrix {
	const minTrace, ridge = 1e-6, 1e-4
	if !s.hasCovariance {
		descriptors, covariance := s.computeDescriptors(), s.covariance.view()
		for i := range descriptorCount {
			subtractMean(descriptors.Row(i))
		}
		kernel.Multiply(covariance, descriptors, descriptors.T())
		trace := minTrace * float32(descriptors.Cols)
		for i := range descriptorCount {
			trace += covariance.At(i, i)
		}
		f32.Scale(covariance.Data, covariance.Data, 1/trace)
		s.covariance.addToDiagonal(ridge)
		s.hasCovariance = true
	}
	return &s.covariance
}

// writeCorrelation writes the strictly lower triangle of the descriptors' correlation matrix.
func (s *SpectrogramExtractor) writeCorrelation(dst []float32) {
	c := s.getCovariance().view()
	scales := kernel.Resize(&s.scratch, descriptorCount)
	for i := range scales {
		scales[i] = float32(1 / math.Sqrt(float64(c.At(i, i))))
		row := dst[i*(i-1)/2:][:i]
		f32.Mul(row, c.Row(i), scales)
		f32.Scale(row, row, scales[i])
	}
}

// The eighth root is a weighted sum of w_k = 1 − (1 − x)^(2^k), which saturate an octave apart:
//
//	x^⅛ ≈ rootOffset + Σ rootWeights[k]·w_k, where w₀ = x and w_{k+1} = 2·w_k − w_k²
//
// So it costs one matrix product per octave. The weights are a least-squares fit on
// a logarithmic grid, and the error is below 1e-4 for x from 1e-4 to 1.
const rootOffset = 0.2540971

var rootWeights = [...]float32{
	0.1236805, 0.0652602, 0.0730552, 0.0588414, 0.0585889, 0.0500344, 0.0487546, 0.0419872,
	0.0412935, 0.0346318, 0.0357832, 0.0274938, 0.0325702, 0.0191063, 0.0347812,
}

// writeCovariance writes the lower triangle of the covariance's eighth root, which,
// like the matrix logarithm, compresses the range of the eigenvalues.
func (s *SpectrogramExtractor) writeCovariance(dst []float32) {
	w, root, next := s.getCovariance(), &s.root, &s.rootTerms
	f32.Scale(root[:], w[:], rootWeights[0])
	root.addToDiagonal(rootOffset)
	for k, weight := range rootWeights[1:] {
		term := &next[k%2]
		f32.Scale(term[:], w[:], 2)
		kernel.MultiplyAdd(term.view(), -1, w.view(), w.view())
		f32.AddScaled(root[:], weight, term[:])
		w = term
	}
	for i := range descriptorCount {
		copy(dst[i*(i+1)/2:], root.view().Row(i)[:i+1])
	}
}
