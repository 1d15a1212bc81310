//go:build !(amd64 || arm64) || purego

package kernel

const lanes, hasAVX512 = 8, false

var vectorized = false
