//go:build !purego

package kernel

const lanes, hasAVX512 = 4, false

var vectorized = true // NEON is mandatory on arm64
