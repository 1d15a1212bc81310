// Package warning describes the conditions that an operation reports without failing.
package warning

import "fmt"

// A Kind classifies warnings, so that a program need not parse their messages.
type Kind string

// The kinds of warning.
const (
	DamagedAudio      Kind = "damaged_audio"      // a truncated or corrupt recording was decoded as far as possible
	LowSampleRate     Kind = "low_sample_rate"    // a recording lacks part of the analysed band
	SilentAudio       Kind = "silent_audio"       // a recording contributed nothing, because it is silent
	SkippedInput      Kind = "skipped_input"      // files or classes were excluded
	InconsistentInput Kind = "inconsistent_input" // labels, lists or settings contradict each other
	InsufficientData  Kind = "insufficient_data"  // there is too little audio to learn, validate or match a sound
	DataLeakage       Kind = "data_leakage"       // a source recording is in both the training and the test set
	MissingRecordings Kind = "missing_recordings" // indexed recordings are unreachable, but were not removed
)

// A Warning is one such condition. In JSON it is the text of [Warning.String].
type Warning struct {
	Kind    Kind
	Path    string // of the file concerned, unless the warning is part of that file's result
	Message string
}

// Silent is the warning about a recording that training skips.
var Silent = New(SilentAudio, "it is silent, so nothing can be learned from it")

// New returns a warning whose message is formatted as by [fmt.Sprintf].
func New(kind Kind, format string, args ...any) Warning {
	return Warning{Kind: kind, Message: fmt.Sprintf(format, args...)}
}

// WithPath returns the warning with its Path set.
func (w Warning) WithPath(path string) Warning {
	w.Path = path
	return w
}

// String returns the message, after the path if there is one.
func (w Warning) String() string {
	if w.Path == "" {
		return w.Message
	}
	return w.Path + ": " + w.Message
}

// MarshalText implements [encoding.TextMarshaler].
func (w Warning) MarshalText() ([]byte, error) { return []byte(w.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler]. It sets only the Message.
func (w *Warning) UnmarshalText(text []byte) error {
	*w = Warning{Message: string(text)}
	return nil
}
