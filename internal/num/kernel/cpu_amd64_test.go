//go:build !purego

package kernel

import (
	"os"
	"testing"
)

func TestAVX512GivesTheBitsOfAVX2(t *testing.T) {
	if !hasAVX512 {
		if os.Getenv("EARSHOT_EXPECT_AVX512") != "" {
			t.Fatal("AVX-512 was not detected")
		}
		t.Skip("this processor has no AVX-512; scripts/test-avx512.sh emulates one")
	}
	forEachKernel(func(name string, run func(*arena)) {
		wide, narrow := newArena(), newArena()
		run(wide)
		hasAVX512 = false
		run(narrow)
		hasAVX512 = true
		assertArenasMatch(t, name, wide, narrow, 0)
	})
}
