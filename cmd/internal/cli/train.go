package cli

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/earshot-audio/earshot"
	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/dataset"
	"github.com/earshot-audio/earshot/features"
	"github.com/earshot-audio/earshot/learn"
)

// trainingGCPercent keeps training's peak memory near its live heap. The large arrays
// hold no pointers, so frequent collections cost little.
const trainingGCPercent = 8

func newTrainCommand(a *app) *cobra.Command {
	var (
		options              earshot.Options
		outputPath, basePath string
		isDetector, isNormal bool
	)
	cmd := &cobra.Command{
		Use:   "train {[--events] DATASET | --normal PATH...} -o MODEL",
		Short: "Learn a model from labelled recordings",
		Long: `Learn a model from labelled recordings: a directory with a subdirectory for each
class, or a CSV file with the columns file and label. A few recordings per class are
enough to start. The model keeps every setting, so no flag is needed again.

With --events it learns a detector, for 'earshot detect' and 'earshot listen'. A
class named background shows it what to ignore. The DATASET may then also be long
recordings with Audacity, Raven or DCASE labels beside them. A class whose labels
mostly last under a second is detected call by call.

With --normal it learns a machine's normal sound, from a few minutes of recordings.
The model then says when the sound is abnormal, and what has changed.

Learners, and their parameters:

` + learn.Usage(),
		Example: `  earshot train sounds/ -o sounds.earshot
  earshot train --events labelled-nights/ -o owls.earshot
  earshot train sounds/ --base-model builtin-detector -o home.earshot
  earshot train --normal healthy-pump/ -o pump.earshot
  earshot train bats.csv --band 15k-120k --window 0.5 -o bats.earshot
  earshot train sounds/ --preset paper --learner forest:trees=50 -o forest.earshot`,
		Args: func(cmd *cobra.Command, args []string) error {
			if isNormal {
				return cobra.MinimumNArgs(1)(cmd, args)
			}
			return cobra.ExactArgs(1)(cmd, args)
		},
	}
	a.addWhereFlag(cmd)
	addTrainingFlags(cmd, &options)
	cmd.Flags().BoolVar(&isDetector, "events", false, "learn a detector, which finds the sounds among others")
	addUnlabelledFlag(cmd, &options)
	cmd.Flags().BoolVar(&isNormal, "normal", false, "learn a machine's normal sound from the recordings at each PATH")
	cmd.Flags().Float64Var(&options.FalseAlarmRate, "false-alarm-rate", earshot.DefaultFalseAlarmRate,
		"with --normal, call this `FRACTION` of normal sound abnormal, in spans of 10 s")
	cmd.Flags().StringVar(&basePath, "base-model", "",
		"keep this `MODEL`'s classes, settings and terms, and add or correct what the dataset has")
	cmd.Flags().StringVar(&options.Credit, "credit", "", "keep this `TEXT` in the model: the audio's source and terms")
	cmd.Flags().StringVarP(&outputPath, "output", "o", "", "write the model to this `FILE`")
	cobra.CheckErr(cmd.MarkFlagRequired("output"))
	a.addOverwriteFlag(cmd, "output")

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := validateNormalFlags(cmd, isNormal, options.FalseAlarmRate); err != nil {
			return err
		}
		if cmd.Flags().Changed("base-model") {
			if err := loadBaseModel(cmd, basePath, &options, &isDetector); err != nil {
				return err
			}
		}
		if err := validateTrainingFlags(cmd, &options, isDetector); err != nil {
			return err
		}
		if slices.Contains([]string{"", stdioPath, builtinName, builtinDetectorName}, outputPath) {
			return Usagef("-m would not read a model named %q; give -o a name such as sounds.earshot", outputPath)
		}
		if err := a.validateOutput(outputPath, "^"+regexp.QuoteMeta(earshot.ModelMagic)); err != nil {
			return err
		}
		train := earshot.Train
		open := func() (*dataset.Dataset, error) { return a.openDataset(cmd.Context(), args[0], isDetector) }
		switch {
		case isDetector:
			train = earshot.TrainDetector
		case isNormal:
			train = earshot.TrainNormal
			open = func() (*dataset.Dataset, error) { return a.openNormalDataset(cmd, args) }
		}
		d, err := open()
		if err != nil {
			return err
		}
		debug.SetGCPercent(trainingGCPercent)
		a.setCallbacks(&options.ReadOptions)
		defer a.endProgress()
		model, err := train(cmd.Context(), d, options)
		if err != nil {
			return err
		}
		if err := model.Save(outputPath); err != nil {
			return err
		}
		return a.describeModel(outputPath, model)
	}
	return cmd
}

// validateTrainingFlags also expands --unlabelled.
func validateTrainingFlags(cmd *cobra.Command, o *earshot.Options, isDetector bool) error {
	if err := rejectClassifierFlags(cmd); err != nil && isDetector {
		return err
	}
	return cmp.Or(validateFeatureFlags(o.Features), expandUnlabelled(o, isDetector))
}

// loadBaseModel sets the options' base model, whose kind the new one has.
func loadBaseModel(cmd *cobra.Command, path string, o *earshot.Options, isDetector *bool) (err error) {
	if path == "" {
		return Usagef("--base-model is empty; give a model's path, or %s", builtinDetectorName)
	}
	if path == builtinName && *isDetector {
		path = builtinDetectorName
	}
	o.Base, err = loadModelOrValidateFeatures(cmd, path, o.Features, "learner", "sketch", "no-everyday")
	if err != nil {
		return err
	}
	if *isDetector && !o.Base.IsDetector() {
		return Usagef("--events has no effect here: %s is a classifier", path)
	}
	o.Features, *isDetector = features.Settings{}, o.Base.IsDetector()
	if !cmd.Flags().Changed("seed") {
		o.Seed = 0
	}
	return nil
}

func rejectClassifierFlags(cmd *cobra.Command) error {
	return rejectFlags(cmd, "a detector has its own learner and features", "learner", "sketch", "preset", "families")
}

func addUnlabelledFlag(cmd *cobra.Command, o *earshot.Options) {
	cmd.Flags().StringArrayVar(&o.Unlabelled, "unlabelled", nil,
		"with --events, a `PATH` to audio from the same site that may hold the calls too; may be repeated")
}

// expandUnlabelled replaces the paths of --unlabelled by the recordings there.
func expandUnlabelled(o *earshot.Options, isDetector bool) (err error) {
	if len(o.Unlabelled) > 0 && !isDetector {
		return Usagef("--unlabelled goes with --events")
	}
	o.Unlabelled, err = listRecordings(o.Unlabelled)
	return err
}

// listRecordings returns the recordings at some paths, each of which must have one.
func listRecordings(paths []string) (recordings []string, err error) {
	for _, path := range paths {
		count := len(recordings)
		for recording, err := range audio.Find(path) {
			if err != nil {
				return nil, err
			}
			recordings = append(recordings, recording)
		}
		if len(recordings) == count {
			return nil, fmt.Errorf("%s: no recordings in this directory", path)
		}
	}
	return recordings, nil
}

// addTrainingFlags adds the flags that train and eval share.
func addTrainingFlags(cmd *cobra.Command, o *earshot.Options) {
	addFeatureFlags(cmd, &o.Features)
	addSeedFlag(cmd, &o.Seed)
	addCacheFlag(cmd, &o.Cache)
	cmd.Flags().BoolVar(&o.NoEveryday, "no-everyday", false,
		"do not learn to ignore speech, music and other everyday sounds; faster, where there are none")
	cmd.Flags().Var(parsedValue[int]{&o.Sketch, "M", parseSketchSize}, "sketch",
		"learn from only M random projections of the statistics, which classify then takes in place of audio")
	setLearner := func(spec string) (_ string, err error) {
		o.Learner, err = learn.Parse(spec)
		return spec, err
	}
	cmd.Flags().Var(parsedValue[string]{new("ridge"), "NAME", setLearner}, "learner",
		"the learner, then any parameters, as in svm:c=0.5; one of "+strings.Join(learn.Names(), ", "))
}

func parseSketchSize(text string) (int, error) {
	size, err := strconv.Atoi(text)
	if err != nil || size < 1 || size > learn.MaxSketchSize {
		return 0, fmt.Errorf("give a number from 1 to %d", learn.MaxSketchSize)
	}
	return size, nil
}

// addCacheFlag adds --cache. An empty *directory means no cache.
func addCacheFlag(cmd *cobra.Command, directory *string) {
	if userCache, err := os.UserCacheDir(); err == nil {
		*directory = filepath.Join(userCache, "earshot")
	}
	setDirectory := func(text string) error {
		*directory = text
		if text == "off" {
			*directory = ""
		}
		return nil
	}
	_ = setDirectory(cmp.Or(os.Getenv("EARSHOT_CACHE"), *directory))
	const usage = "keep measurements in this `DIR`, or off (default $EARSHOT_CACHE, or your cache directory)"
	cmd.Flags().Func("cache", usage, setDirectory)
}

// setCallbacks sends the errors, warnings and progress of reading a dataset to the console.
// Call endProgress afterwards.
func (c *console) setCallbacks(o *earshot.ReadOptions) {
	o.Unreadable, o.Warn = c.reportError, c.reportWarning
	currentStage, update := "", func(int, int) {}
	o.Progress = func(stage string, done, total int) {
		if stage != currentStage {
			currentStage = stage
			update = c.startProgress(stage)
		}
		update(done, total)
	}
}
