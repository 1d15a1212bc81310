package cli

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/earshot-audio/earshot"
	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/builtin"
	"github.com/earshot-audio/earshot/features"
	"github.com/earshot-audio/earshot/internal/seed"
)

// A parsedValue is a flag value that parse reads. Its default is *value.
type parsedValue[T any] struct {
	value    *T
	typeName string // the placeholder in help
	parse    func(text string) (T, error)
}

func (v parsedValue[T]) Type() string   { return v.typeName }
func (v parsedValue[T]) String() string { return fmt.Sprint(*v.value) }

func (v parsedValue[T]) Set(text string) (err error) {
	*v.value, err = v.parse(text)
	return err
}

// rejectFlags returns a usage error if any of the named flags was given.
func rejectFlags(cmd *cobra.Command, reason string, names ...string) error {
	if i := slices.IndexFunc(names, cmd.Flags().Changed); i >= 0 {
		return Usagef("--%s has no effect here: %s", names[i], reason)
	}
	return nil
}

// maxFlagValue bounds every number, so that none overflows when it is multiplied by a rate.
// Most flags have a lower bound of their own.
const maxFlagValue = 1e9

// validateNumbers checks the numeric flags that were given against maxFlagValue.
func validateNumbers(cmd *cobra.Command) (err error) {
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		var texts []string
		switch flag.Value.Type() {
		case "int", "int64", "float64":
			texts = []string{flag.Value.String()}
		case "intSlice", "float64Slice":
			texts = flag.Value.(pflag.SliceValue).GetSlice()
		}
		for _, text := range texts {
			if value, _ := strconv.ParseFloat(text, 64); !(math.Abs(value) <= maxFlagValue) {
				err = Usagef("--%s is %g, which is out of range", flag.Name, value)
			}
		}
	})
	return err
}

// addChoiceFlag adds a flag that takes one of choices. Its default is *value.
func addChoiceFlag(cmd *cobra.Command, value *string, name, usage string, choices []string) {
	list := strings.Join(choices, ", ")
	parse := func(text string) (string, error) {
		if choice := strings.ToLower(text); slices.Contains(choices, choice) {
			return choice, nil
		}
		return "", fmt.Errorf("choose from %s", list)
	}
	cmd.PersistentFlags().Var(parsedValue[string]{value, "NAME", parse}, name, usage+": "+list)
	complete := cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(name, complete))
}

// addFormatFlag adds --format. The command must implement any extraFormats itself.
func (a *app) addFormatFlag(cmd *cobra.Command, extraFormats ...string) {
	formats := append([]string{formatTable, formatCSV, formatJSON}, extraFormats...)
	addChoiceFlag(cmd, &a.format, "format", "output format", formats)
}

func addSeedFlag(cmd *cobra.Command, value *uint64) {
	cmd.Flags().Uint64Var(value, "seed", seed.Default, "the same seed `N`, from 1 up, gives the same result")
}

// addSecondsFlag adds a flag for a time in seconds, such as 5, 5s, 500ms or 1h30m. Its default is *value.
func addSecondsFlag(cmd *cobra.Command, value *float64, name, usage string) {
	cmd.Flags().Var((*seconds)(value), name, usage)
}

type seconds float64

func (s *seconds) Type() string { return "TIME" }

func (s *seconds) String() string {
	if *s == 0 {
		return "0" // help omits this default
	}
	return strconv.FormatFloat(float64(*s), 'f', -1, 64) + "s"
}

func (s *seconds) Set(text string) error {
	value, err := strconv.ParseFloat(text, 64)
	if err != nil {
		var duration time.Duration
		duration, err = time.ParseDuration(text)
		value = duration.Seconds()
	}
	if err != nil || !(value >= 0 && value <= maxFlagValue) {
		return fmt.Errorf("give a time such as 5, 2.5s, 500ms or 1h30m, of at most %g s", maxFlagValue)
	}
	*s = seconds(value)
	return nil
}

func toDuration(seconds float64) time.Duration { return time.Duration(seconds * float64(time.Second)) }

func addZoneFlag(cmd *cobra.Command, zone **time.Location) {
	const usage = "the `ZONE` of recorders' clocks that state none, such as Europe/Dublin, UTC or -05:00"
	cmd.Flags().Func("time-zone", usage, func(text string) (err error) {
		*zone, err = audio.ParseZone(text)
		return err
	})
}

// addRateFlag adds --rate, rounded to a whole number of Hz. Its default is *rate.
func addRateFlag(cmd *cobra.Command, rate *int, usage string) {
	parse := func(text string) (int, error) {
		hz, err := parseHertz(text)
		return int(hz + 0.5), err
	}
	cmd.Flags().Var(parsedValue[int]{rate, "HZ", parse}, "rate", usage)
}

// parseHertz parses a frequency such as 44100, 44.1k or 44.1kHz.
func parseHertz(text string) (float64, error) {
	text = strings.TrimSuffix(strings.ToLower(strings.TrimSpace(text)), "hz")
	if number, isKilo := strings.CutSuffix(text, "k"); isKilo {
		text = strings.TrimSpace(number) + "e3"
	}
	hz, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if err != nil || !(hz >= 0 && hz <= audio.MaxRate) {
		return 0, fmt.Errorf("give a frequency up to %d Hz, such as 8000 or 44.1k", audio.MaxRate)
	}
	return hz, nil
}

func addFeatureFlags(cmd *cobra.Command, s *features.Settings) {
	s.Preset = features.Default
	addChoiceFlag(cmd, &s.Preset, "preset", "the statistics", features.Presets())
	addRateFlag(cmd, &s.Rate, "analyse at this sample rate (default from the recordings)")
	addSecondsFlag(cmd, &s.Window, "window", "the longest segment measured at once (default from the recordings)")
	flags := cmd.Flags()
	flags.StringSliceVar(&s.Families, "families", nil, "measure only these family or group `NAMES` (default all)")
	flags.IntVar(&s.Channel, "channel", 0, "analyse only channel `N`, counting from 1 (default all, mixed)")
	flags.Func("band", "analyse only the band `LOW-HIGH`, as in 20k-90k or 5-200", func(text string) error {
		lowText, highText, _ := strings.Cut(text, "-")
		low, lowErr := parseHertz(lowText)
		high, highErr := parseHertz(highText)
		if lowErr != nil || highErr != nil || low >= high {
			return errors.New("give LOW-HIGH in Hz, such as 300-3400 or 20k-90k")
		}
		s.Low, s.High = low, high
		return nil
	})
}

// validateFeatureFlags validates as much of s as is possible before any recording is read.
func validateFeatureFlags(s features.Settings) error {
	switch {
	case s.Rate > 0:
	case s.High > 0:
		s.Rate = int(max(2*s.High+1, audio.MinRate))
	default:
		s.Window = 0 // its limits depend on the recordings' rate
	}
	if _, err := features.New(s); err != nil {
		return usageError{err}
	}
	return nil
}

// loadModelOrValidateFeatures loads the model at modelPath, which excludes the feature flags and
// otherFlags. If modelPath is empty, it validates s and returns no model.
func loadModelOrValidateFeatures(
	cmd *cobra.Command, modelPath string, s features.Settings, otherFlags ...string,
) (*earshot.Model, error) {
	if modelPath == "" {
		return nil, validateFeatureFlags(s)
	}
	names := append([]string{"preset", "families", "rate", "band", "window", "channel"}, otherFlags...)
	if err := rejectFlags(cmd, "the model holds its own settings", names...); err != nil {
		return nil, err
	}
	return loadModel(modelPath, builtin.Classifier)
}
