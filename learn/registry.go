package learn

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/fxamacker/cbor/v2"
)

// A kind associates a name with a learner and with the type of classifier that it fits.
type kind struct {
	name, summary string
	learner       Learner    // a struct; Parse sets the fields that have a `param` tag
	classifier    Classifier // a pointer to a struct
}

// Names are stored in model files, so they must not change.
var kinds = []kind{
	{"ridge", "kernel ridge regression in a learned metric (the default)", Ridge{}, (*RidgeModel)(nil)},
	{"logistic", "L2 logistic regression, multinomial or one-vs-rest", Logistic{}, (*logisticModel)(nil)},
	{"svm", "support vector machine with an RBF kernel", SVM{}, (*svmModel)(nil)},
	{"tree", "decision tree", Tree{}, (*treeModel)(nil)},
	{"forest", "random forest", Forest{}, (*forestModel)(nil)},
	{"boosting", "gradient-boosted trees", Boosting{}, (*boostingModel)(nil)},
	{"ensemble", "logistic blend of the texture paper's twelve models", Ensemble{}, (*ensembleModel)(nil)},
}

func findKind(name string) (kind, error) {
	i := slices.Index(Names(), name)
	if i < 0 {
		return kind{}, fmt.Errorf("unknown learner %q: choose from %s", name, strings.Join(Names(), ", "))
	}
	return kinds[i], nil
}

// Names lists the learners that [Parse] accepts.
func Names() []string {
	names := make([]string, len(kinds))
	for i, k := range kinds {
		names[i] = k.name
	}
	return names
}

// Usage describes each learner and its parameters, for help text.
func Usage() string {
	var text strings.Builder
	for _, k := range kinds {
		fmt.Fprintf(&text, "  %-9s %s\n", k.name, k.summary)
		if parameters := formatParameters(reflect.TypeOf(k.learner)); parameters != "" {
			fmt.Fprintf(&text, "  %-9s   %s\n", "", parameters)
		}
	}
	return text.String()
}

// formatParameters lists a learner's parameters with their defaults.
func formatParameters(learner reflect.Type) string {
	var parameters []string
	for field := range learner.Fields() {
		if name, ok := field.Tag.Lookup("param"); ok {
			parameters = append(parameters, fmt.Sprintf("%s (%s)", name, field.Tag.Get("default")))
		}
	}
	return strings.Join(parameters, ", ")
}

// Parse returns the learner that spec describes: a name from [Names], then optionally
// a colon and parameters, as in "forest", "svm:c=0.5" or "logistic:c=0.1,ovr".
func Parse(spec string) (Learner, error) {
	name, parameters, _ := strings.Cut(strings.ToLower(spec), ":")
	k, err := findKind(strings.TrimSpace(name))
	if err != nil {
		return nil, err
	}
	learner := reflect.New(reflect.TypeOf(k.learner)).Elem()
	for parameter := range strings.FieldsFuncSeq(parameters, func(r rune) bool { return r == ',' }) {
		key, text, _ := strings.Cut(parameter, "=")
		if err := setParameter(learner, strings.TrimSpace(key), strings.TrimSpace(text)); err != nil {
			return nil, fmt.Errorf("learner %s: %w", k.name, err)
		}
	}
	return learner.Interface().(Learner), nil
}

func setParameter(learner reflect.Value, key, text string) error {
	for field, value := range learner.Fields() {
		if name, ok := field.Tag.Lookup("param"); ok && name == key {
			return parseValue(value, key, text)
		}
	}
	if parameters := formatParameters(learner.Type()); parameters != "" {
		return fmt.Errorf("unknown parameter %q: choose from %s", key, parameters)
	}
	return fmt.Errorf("unknown parameter %q: the learner has no parameters", key)
}

func parseValue(dst reflect.Value, key, text string) error {
	const minValue, maxValue = 1e-9, 1e6
	switch dst.Kind() {
	case reflect.Bool:
		enabled, err := strconv.ParseBool(text)
		if err != nil && text != "" {
			return fmt.Errorf("%s is %q, expected true or false", key, text)
		}
		dst.SetBool(enabled || text == "")
	case reflect.Int:
		n, err := strconv.ParseInt(text, 10, 0)
		if err != nil || n < 1 || n > maxValue {
			return fmt.Errorf("%s is %q, expected an integer from 1 to %.0f", key, text, maxValue)
		}
		dst.SetInt(n)
	default:
		x, err := strconv.ParseFloat(text, 64)
		if err != nil || math.IsNaN(x) || x < minValue || x > maxValue {
			return fmt.Errorf("%s is %q, expected a number from %g to %g", key, text, minValue, maxValue)
		}
		dst.SetFloat(x)
	}
	return nil
}

// Stored encodes any of this package's classifiers as CBOR, with its kind. Call Validate after decoding.
type Stored struct{ Classifier }

type storedForm struct {
	Kind  string          `json:"kind"`
	State cbor.RawMessage `json:"state"`
}

// Kind returns the name of the learner that fitted the classifier, or "" if it is from another package.
func (s Stored) Kind() string {
	for _, k := range kinds {
		if reflect.TypeOf(k.classifier) == reflect.TypeOf(s.Classifier) {
			return k.name
		}
	}
	return ""
}

// Validate implements [Classifier]. A nil classifier is invalid.
func (s Stored) Validate(columnCount, classCount int) error {
	if s.Classifier == nil {
		return errors.New("the classifier is missing")
	}
	if err := s.Classifier.Validate(columnCount, classCount); err != nil {
		return fmt.Errorf("%s classifier: %w", s.Kind(), err)
	}
	return nil
}

// MarshalCBOR implements [cbor.Marshaler].
func (s Stored) MarshalCBOR() ([]byte, error) {
	if s.Kind() == "" {
		return nil, fmt.Errorf("cannot store a classifier of type %T", s.Classifier)
	}
	state, err := cbor.Marshal(s.Classifier)
	if err != nil {
		return nil, err
	}
	return cbor.Marshal(storedForm{s.Kind(), state})
}

// UnmarshalCBOR implements [cbor.Unmarshaler].
func (s *Stored) UnmarshalCBOR(data []byte) error {
	// The decoder checks lengths against data before it allocates.
	decoder, err := cbor.DecOptions{MaxArrayElements: math.MaxInt32}.DecMode()
	if err != nil {
		return err
	}
	var form storedForm
	if err := decoder.Unmarshal(data, &form); err != nil {
		return err
	}
	k, err := findKind(form.Kind)
	if err != nil {
		return err
	}
	s.Classifier = reflect.New(reflect.TypeOf(k.classifier).Elem()).Interface().(Classifier)
	return decoder.Unmarshal(form.State, s.Classifier)
}

// A packed slice is stored as one little-endian byte string, which is smaller
// than a CBOR array and much faster to decode.
type packed[T float32 | int32] []T

func (p packed[T]) MarshalBinary() ([]byte, error) {
	return binary.Append(nil, binary.LittleEndian, []T(p))
}

func (p *packed[T]) UnmarshalBinary(data []byte) error {
	*p = make([]T, len(data)/4)
	_, err := binary.Decode(data, binary.LittleEndian, []T(*p))
	return err
}
