//go:build accuracy

package main

import (
	"strings"
	"testing"

	"github.com/earshot-audio/earshot"
	"github.com/earshot-audio/earshot/dataset"
	"github.com/earshot-audio/earshot/internal/testkit"
)

func TestAccuracyFloorAddedFaults(t *testing.T) {
	total := tally{}
	for name := range strings.SplitSeq(*soundNames, ",") {
		total.add(testSound(t.Context(), testkit.Data(t), name))
	}
	testkit.CheckFloor(t, "normal clips accepted", 1-total["none"].caught/total["none"].clips, 0.88)
	for _, f := range faults[1:] {
		testkit.CheckFloor(t, f.name+" explained", total[f.name].explained/total[f.name].clips, 0.8)
	}
}

func TestAccuracyFloorDrone(t *testing.T) {
	flights := must(dataset.Open(t.Context(), testkit.Data(t, "machines", "drone")))
	var training []int
	for i, item := range flights.Items {
		if item.Label == "train" {
			training = append(training, i)
		}
	}
	model := must(earshot.TrainNormal(t.Context(), flights.Subset(training), earshot.Options{}))
	test := must(dataset.Open(t.Context(), testkit.Data(t, "machines", "drone", "test")))
	testkit.CheckFloor(t, "area", must(model.EvaluateNovelty(t.Context(), test,
		earshot.ReadOptions{})).ROC("").Area(1), 0.98)
}
