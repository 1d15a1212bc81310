//go:build accuracy

package main

import (
	"testing"

	"github.com/earshot-audio/earshot/builtin"
	"github.com/earshot-audio/earshot/internal/testkit"
)

// The bounds leave a margin around the figures in docs/everyday.md. One alarm is 3 an hour.

func TestAccuracyFloorSmallDetector(t *testing.T) {
	c := loadCorpus(t.Context(), testkit.Data(t))
	r := c.runTrial(t.Context(), []string{"dog", "rooster", "crying_baby", "door_wood_knock"}, 100)
	checkAlarmRate(t, r.alarmsPerHour, 16)
	testkit.CheckFloor(t, "recall", r.recall, 0.88)
	testkit.CheckFloor(t, "masked recall", r.maskedRecall, 0.8)
	testkit.CheckFloor(t, "unseen clips ignored", 1-r.unseenFraction, 0.75)
}

func TestAccuracyFloorBuiltinModels(t *testing.T) {
	c := loadCorpus(t.Context(), testkit.Data(t))
	checkAlarmRate(t, c.measureAlarmRate(t.Context(), must(builtin.Detector())), 19)
	var correctCount, count float64
	for category, sounds := range c.everyday {
		for _, sound := range sounds {
			count++
			if must(must(builtin.Classifier()).Classify(t.Context(), sound, rate)).Label == category {
				correctCount++
			}
		}
	}
	testkit.CheckFloor(t, "accuracy", correctCount/count, 0.9)
}

func checkAlarmRate(t *testing.T, alarmsPerHour, maximum float64) {
	t.Helper()
	t.Logf("%.1f false alarms an hour", alarmsPerHour)
	if alarmsPerHour > maximum {
		t.Errorf("expected at most %g", maximum)
	}
}
