package index

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/earshot-audio/earshot/internal/sqlitefile"
	"github.com/earshot-audio/earshot/internal/testkit"
)

// writeCard replaces the recordings in root by a card's. All cards have the same names, sizes and times.
func writeCard(t *testing.T, root string, card int) {
	for i := range 2 {
		path := writeSound(t, testkit.Chirps(rate, 1, float64(500+2000*card+20*i)), root, fmt.Sprint(i, ".wav"))
		panicOnError(os.Chtimes(path, time.Time{}, time.Unix(1e9, 0)))
	}
}

func TestCardsAtOnePathAreAllKept(t *testing.T) {
	ix, root, o := newIndex(t), t.TempDir(), UpdateOptions{}
	query := Span{File: writeSound(t, testkit.Chirps(rate, 1, 500), t.TempDir(), "query.wav")}
	for _, card := range []int{0, 1, 0, 1} {
		writeCard(t, root, card)
		updateIndex(t, ix, o, root)
		assertChanges(t, updateIndex(t, ix, o, root), Changes{Unchanged: 2})
		hit := searchSpan(t, ix, query, 1)[0]
		if err := ix.ValidateHit(t.Context(), hit); hit.Score < 0.99 || hit.Offline != (card == 1) ||
			hit.Offline != (err != nil) {
			t.Errorf("with card %d, the hit is %+v, %v", card, hit, err)
		}
	}
	archive := t.TempDir()
	writeCard(t, archive, 0)
	assertChanges(t, updateIndex(t, ix, o, archive), Changes{Added: 2, Removed: 2, Windows: 2})
	if hits := searchSpan(t, ix, query, 10); len(hits) != 4 || filepath.Dir(hits[0].File) != archive ||
		hits[0].Offline {
		t.Errorf("hits are %+v, expected 4, the first in %s", hits, archive)
	}
}

func TestMergeKeepsTwoCardsAtOnePath(t *testing.T) {
	merged, root := newIndex(t), t.TempDir()
	for card := range 2 {
		part := newIndex(t)
		writeCard(t, root, card)
		updateIndex(t, part, UpdateOptions{}, root)
		assertChanges(t, must(merged.Merge(t.Context(), part.db.Path)), Changes{Added: 2, Windows: 2})
		assertChanges(t, must(merged.Merge(t.Context(), part.db.Path)), Changes{Unchanged: 2})
	}
}

func TestVersion1IndexIsMigratedWhole(t *testing.T) {
	noise := testkit.Noise(rate, 5, 1)
	for name, test := range map[string]struct {
		sound    []float32
		isMoved  bool
		expected Changes
	}{
		"in place":     {noise, false, Changes{Unchanged: 1}},
		"moved":        {noise, true, Changes{Added: 1, Windows: 1}},
		"another card": {testkit.Chirps(rate, 5, 900), false, Changes{Changed: 1, Windows: 1}},
	} {
		path := writeSound(t, test.sound, t.TempDir(), "noise.wav")
		ix := must(Open(t.Context(), testkit.WriteFile(t, path+".index", must(os.ReadFile("testdata/v1.index")))))
		const statement = "UPDATE files SET path = iif(?, path, ?), size = ?, modified = ? WHERE path = '/noise.wav'"
		info := must(os.Stat(path))
		must(ix.db.Exec(statement, test.isMoved, path, info.Size(), info.ModTime().UnixNano()))
		assertChanges(t, updateIndex(t, ix, UpdateOptions{}, path), test.expected)
		hits := must(ix.Search(t.Context(), Query{Like: []Example{must(measureSound(ix, test.sound, rate))}}))
		if d := must(ix.Describe(t.Context())); d.Version != 2 || len(hits) != 3 || hits[0].File != path {
			t.Errorf("%s: version %d has the hits %v, expected 2, and 3 hits from %s on", name, d.Version, hits, path)
		}
		panicOnError(ix.Close())
	}
}

func TestWaitForLockIsAnnouncedAndCancellable(t *testing.T) {
	t.Parallel()
	ix := newIndex(t)
	ctx, cancel := context.WithCancel(t.Context())
	ctx = sqlitefile.WithWaitNotice(ctx, func(string) { cancel() })
	err := ix.db.Write(t.Context(), func(*sql.Tx) error {
		_, err := Open(ctx, ix.db.Path)
		return err
	})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("the error is %v, expected context.Canceled", err)
	}
}
