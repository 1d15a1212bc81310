package earshot

import (
	"cmp"
	"context"

	"github.com/earshot-audio/earshot/features"
	"github.com/earshot-audio/earshot/internal/seed"
	"github.com/earshot-audio/earshot/learn"
	"github.com/earshot-audio/earshot/warning"
)

// Options configure training and cross-validation. The zero value gives the
// command line's defaults.
type Options struct {
	// Features says what is measured. A zero rate or window is inferred from the dataset.
	Features features.Settings
	// Folds is the number of folds for a dataset that has none; 5 unless set.
	Folds int
	// Unlabelled lists recordings from the same site that may hold the calls too. Only [TrainDetector] uses them.
	Unlabelled []string
	// CallSteps is the number of optimisation steps that [TrainDetector] spends on calls.
	// Unless set, it grows with the amount of audio.
	CallSteps int
	// NoEveryday omits the speech, music and other everyday sounds that a model otherwise
	// learns to ignore. Training is then faster, but the model takes them for its classes.
	NoEveryday bool
	// Base, if set, is a model whose classes, settings and credit the new one keeps. The dataset then needs only
	// what is to be added or corrected. If it also has the base's own training items, training may start afresh.
	Base *Model
	// FalseAlarmRate is the fraction of normal sound, in spans of 10 s, that a model from [TrainNormal]
	// is to call abnormal; [DefaultFalseAlarmRate] unless set.
	FalseAlarmRate float64
	FitOptions
	ReadOptions
}

// FitOptions say how a model is fitted to measurements.
type FitOptions struct {
	// Learner is [learn.Ridge] unless set.
	Learner learn.Learner
	// Sketch, unless 0, is the number of random projections of the features that the
	// learner sees. The model can then classify a [Sketch] in place of audio.
	Sketch int
	// Seed determines every random choice; 1 unless set.
	Seed uint64
	// Credit is stored in the model: the source and the terms of its recordings.
	Credit string
}

// ReadOptions say how a dataset is read. They change no result. The functions may
// be nil, and are called one at a time.
type ReadOptions struct {
	// Cache, if set, is a directory that keeps measurements by the recordings'
	// content, up to [MaxCacheBytes].
	Cache string
	// Unreadable receives the error of each unreadable item, which is then skipped.
	// If it is nil, such an item ends the operation.
	Unreadable func(err error)
	// Warn receives each warning.
	Warn func(warning.Warning)
	// Progress receives the progress of a stage, such as "measuring".
	Progress func(stage string, done, total int)
}

func (o Options) withDefaults() Options {
	o.Folds, o.FitOptions = cmp.Or(o.Folds, 5), o.FitOptions.withDefaults()
	return o
}

func (o FitOptions) withDefaults() FitOptions {
	if o.Learner == nil {
		o.Learner = learn.Ridge{}
	}
	o.Seed = cmp.Or(o.Seed, seed.Default)
	return o
}

func (o ReadOptions) warn(w warning.Warning) {
	if o.Warn != nil {
		o.Warn(w)
	}
}

func (o ReadOptions) progress(stage string, done, total int) {
	if o.Progress != nil {
		o.Progress(stage, done, total)
	}
}

// report passes on the outcome of reading a file. It returns err if that ends the operation.
func (o ReadOptions) report(ctx context.Context, path string, warnings []warning.Warning, err error) error {
	if err != nil && o.Unreadable != nil && ctx.Err() == nil {
		o.Unreadable(err)
		return nil
	}
	for _, w := range warnings {
		o.warn(w.WithPath(path))
	}
	return err
}
