// Package builtin holds the models that are embedded in the earshot command.
//
// They were trained on ESC-50 (K. J. Piczak, "ESC: Dataset for Environmental
// Sound Classification", ACM Multimedia 2015) and carry its terms, CC BY-NC 3.0:
// non-commercial use only. Package earshot does not import this one, and the
// nobuiltin build tag omits the models.
package builtin

import (
	"errors"
	"io/fs"
	"sync"

	"github.com/earshot-audio/earshot"
)

// ErrNotIncluded is returned by a program that was built with the nobuiltin tag.
var ErrNotIncluded = errors.New("this build has no built-in model")

var classifier, detector = loadOnce("models/classifier.earshot"), loadOnce("models/detector.earshot")

// Classifier returns the model of ESC-50's 50 sounds, speech and music.
func Classifier() (*earshot.Model, error) { return classifier() }

// Detector returns the model that detects those sounds, and smoke alarms, in long recordings.
func Detector() (*earshot.Model, error) {
	m, err := detector()
	if err != nil {
		return nil, err
	}
	return m.WithSmokeAlarm("chirping_birds", "clock_alarm", "clock_tick", "crickets", "insects", "siren"), nil
}

func loadOnce(name string) func() (*earshot.Model, error) {
	return sync.OnceValues(func() (*earshot.Model, error) {
		content, err := models.ReadFile(name)
		if errors.Is(err, fs.ErrNotExist) {
			return nil, ErrNotIncluded
		}
		return earshot.Parse(content)
	})
}
