//go:build unix

// Fit cross-validates one learner for ../learners.py. It reads a job as JSON and
// prints the accuracy and the mean CPU time per fit.
package main

import (
	"context"
	"encoding/json"
	"log"
	"os"
	"slices"
	"syscall"

	"github.com/earshot-audio/earshot/learn"
)

type job struct {
	learn.Data
	Folds   []int // by row, from 0
	Learner string
	Seed    uint64
}

func main() {
	var j job
	if err := json.NewDecoder(os.Stdin).Decode(&j); err != nil {
		log.Fatal(err)
	}
	accuracy, seconds, err := j.crossValidate()
	if err == nil {
		err = json.NewEncoder(os.Stdout).Encode(map[string]float64{"accuracy": accuracy, "seconds": seconds})
	}
	if err != nil {
		log.Fatal(err)
	}
}

func (j job) crossValidate() (accuracy, seconds float64, err error) {
	learner, err := learn.Parse(j.Learner)
	if err != nil {
		return 0, 0, err
	}
	foldCount := slices.Max(j.Folds) + 1
	for fold := range foldCount {
		training, test := learn.FoldRows(j.Folds, fold)
		started := readCPUSeconds()
		classifier, err := learner.Fit(context.Background(), j.Subset(training), j.Seed)
		if err != nil {
			return 0, 0, err
		}
		seconds += (readCPUSeconds() - started) / float64(foldCount)
		for i, p := range learn.Predict(classifier, j.Subset(test)) {
			if learn.ArgMax(p) == j.Labels[test[i]] {
				accuracy++
			}
		}
	}
	return accuracy / float64(len(j.Rows)), seconds, nil
}

func readCPUSeconds() float64 {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		log.Fatal(err)
	}
	return float64(usage.Utime.Nano()+usage.Stime.Nano()) / 1e9
}
