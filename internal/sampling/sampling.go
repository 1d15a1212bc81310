// Package sampling selects deterministic samples.
package sampling

// Evenly returns at most count values, at equal intervals.
func Evenly[T any](values []T, count int) []T {
	sample := make([]T, min(count, len(values)))
	for i := range sample {
		sample[i] = values[i*len(values)/len(sample)]
	}
	return sample
}
