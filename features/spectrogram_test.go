package features

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/mat"
)

func TestFrameCovarianceIsEighthRoot(t *testing.T) {
	random, power := rand.New(rand.NewPCG(1, 1)), make([]float32, 60*MelBands)
	for i := range power {
		power[i] = float32(random.ExpFloat64() * math.Exp(float64(i/MelBands%7)))
	}
	var s SpectrogramExtractor
	s.setPower(power)
	actual := make([]float32, descriptorCount*(descriptorCount+1)/2)
	s.writeCovariance(actual)

	covariance := mat.NewSymDense(descriptorCount, nil)
	for i, x := range s.getCovariance() {
		covariance.SetSym(i/descriptorCount, i%descriptorCount, float64(x))
	}
	var expected mat.SymDense
	if err := expected.PowPSD(covariance, 1.0/8); err != nil {
		t.Fatal(err)
	}
	for i := range descriptorCount {
		for j := range i + 1 {
			if x := float64(actual[i*(i+1)/2+j]); !(math.Abs(x-expected.At(i, j)) < 1e-4) {
				t.Fatalf("element %d, %d is %.4f; expected %.4f", i, j, x, expected.At(i, j))
			}
		}
	}
}

func TestPulseTrainPeriodAndDecay(t *testing.T) {
	const period, decay, frameCount = 64, 0.5, 512 // frames; nepers of power per frame
	power := make([]float32, frameCount*MelBands)
	for i := range power {
		power[i] = float32(math.Exp(-decay * float64((i/MelBands+period/2)%period)))
	}
	var s SpectrogramExtractor
	s.setPower(power)

	periodicity := make([]float32, 2*lagRangeCount*rhythmSignalCount)
	s.writePeriodicity(periodicity)
	k := slices.Index(lagEdges[:], 56)
	atPeriod, before := periodicity[k*rhythmSignalCount], periodicity[(k-1)*rhythmSignalCount]
	if math.Abs(float64(atPeriod)-7.0/8) > 0.01 || before > 0.05 { // 7 of the 8 pulses overlap
		t.Errorf("autocorrelation is %.3f at the period and %.3f before it, expected 7/8 and 0", atPeriod, before)
	}

	onset := make([]float32, regionCount*len(onsetLags))
	s.writeOnset(onset)
	fall := onset[slices.Index(onsetLags[:], 4)] - onset[slices.Index(onsetLags[:], 13)]
	if expected := 9 * decay * loudnessExponent; math.Abs(float64(fall)-expected) > 0.01 {
		t.Errorf("loudness falls by %.3f in 9 frames; expected %.3f", fall, expected)
	}
}
