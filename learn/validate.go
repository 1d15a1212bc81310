package learn

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/tphakala/simd/f32"
)

// validate returns an error unless a learner can fit d.
func (d Data) validate() error {
	if d.IsCompressed {
		return errors.New("IsCompressed is set, which only Ridge accepts")
	}
	return d.validateRows()
}

func (d Data) validateRows() error {
	rowCount := len(d.Rows)
	switch {
	case d.IsCompressed && d.ColumnWeights == nil:
		return errors.New("IsCompressed is set, but ColumnWeights is nil")
	case rowCount == 0 || d.columnCount() == 0:
		return errors.New("the training set is empty, expected at least 1 row and 1 column")
	case d.Groups != nil && len(d.Groups) != rowCount:
		return validateLength("Groups", d.Groups, rowCount)
	case d.Variants != nil && len(d.Variants) != rowCount:
		return validateLength("Variants", d.Variants, rowCount)
	case d.Targets != nil && len(d.Targets) != rowCount:
		return validateLength("Targets", d.Targets, rowCount)
	}
	validateLabel := func(label int) error { return validateRange("label", label, 0, d.Classes-1) }
	var buffer []float32
	validateRow := func(row []float32) error { return validateVector("row", d.expand(&buffer, row), d.columnCount()) }
	return cmp.Or(
		validateLength("Labels", d.Labels, rowCount),
		validateEach("Labels", d.Labels, validateLabel),
		validateEach("Rows", d.Rows, validateRow),
	)
}

func validateLength[T any](name string, values []T, expected int) error {
	if len(values) != expected {
		return fmt.Errorf("len(%s) is %d, expected %d", name, len(values), expected)
	}
	return nil
}

// validateRange requires low ≤ value ≤ high, which NaN fails.
func validateRange[T cmp.Ordered](name string, value, low, high T) error {
	if low <= value && value <= high {
		return nil
	}
	return fmt.Errorf("%s is %v, expected %v to %v", name, value, low, high)
}

// validateFinite rejects NaN, infinity, and values whose sum overflows.
func validateFinite(name string, values ...float32) error {
	if sum := f32.Sum(values); sum-sum != 0 {
		return fmt.Errorf("sum(%s) is %g, expected a finite value", name, sum)
	}
	return nil
}

func validateVector(name string, values []float32, expectedLength int) error {
	return cmp.Or(validateLength(name, values, expectedLength), validateFinite(name, values...))
}

// validateEach returns the first element's error, prefixed with its index.
func validateEach[T any](name string, elements []T, validate func(T) error) error {
	for i, element := range elements {
		if err := validate(element); err != nil {
			return fmt.Errorf("%s[%d]: %w", name, i, err)
		}
	}
	return nil
}
