// Package seed holds the default seed, so that the library and the command line give the same results.
package seed

// Default replaces a seed of 0 in every options struct.
const Default = 1
