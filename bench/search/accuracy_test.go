//go:build accuracy

package main

import (
	"path/filepath"
	"testing"

	"github.com/earshot-audio/earshot/dataset"
	"github.com/earshot-audio/earshot/index"
	"github.com/earshot-audio/earshot/internal/testkit"
)

// The floor is a point or two below the figure in docs/search.md.
func TestAccuracyFloorSearch(t *testing.T) {
	d, err := dataset.Open(t.Context(), testkit.Data(t, "esc50", "esc50.csv"))
	if err != nil {
		t.Fatal(err)
	}
	ix, err := index.Create(t.Context(), filepath.Join(t.TempDir(), "index"), index.Settings{})
	if err != nil {
		t.Fatal(err)
	}
	defer ix.Close()
	a, err := newArchive(t.Context(), ix, d.Items)
	if err != nil {
		t.Fatal(err)
	}
	const stride = 3 // a third of the clips are queries, to save time
	var sum, queryCount float64
	for i := 0; i < len(d.Items); i += stride {
		precisions, err := a.measurePrecisions(t.Context(), a.clips[d.Items[i].Path])
		if err != nil {
			t.Fatal(err)
		}
		sum += precisions[0]
		queryCount++
	}
	testkit.CheckFloor(t, "precision at 5", sum/queryCount, 0.79)
}
