package index

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/internal/testkit"
	"github.com/earshot-audio/earshot/warning"
)

// writeArchive writes two one-second recordings each of chirps, clicks and noise.
func writeArchive(tb testing.TB) (root string) {
	root = tb.TempDir()
	for i := range uint64(2) {
		name, speed := fmt.Sprint(i, ".wav"), 1+0.04*float64(i)
		writeSound(tb, testkit.Chirps(rate, 1, 900*speed), root, "chirps", name)
		writeSound(tb, testkit.Clicks(rate, 1, 8*speed, i), root, "clicks", name)
		writeSound(tb, testkit.Noise(rate, 1, i), root, "noise", name)
	}
	return root
}

func assertChanges(t *testing.T, actual, expected Changes) {
	t.Helper()
	if actual != expected {
		t.Fatalf("changes are %+v, expected %+v", actual, expected)
	}
}

func TestUpdateIsIncremental(t *testing.T) {
	ix, root, o := newIndex(t), writeArchive(t), UpdateOptions{}
	writeSound(t, testkit.Silence(rate, 1), root, "silence.wav")
	assertChanges(t, updateIndex(t, ix, o, root, filepath.Join(root, "noise")), Changes{Added: 7, Windows: 6})
	t.Chdir(root)
	assertChanges(t, updateIndex(t, ix, o, "."), Changes{Unchanged: 7})

	changed := writeSound(t, testkit.Chirps(rate, 1, 900), root, "noise", "0.wav")
	panicOnError(os.Chtimes(changed, time.Time{}, time.Unix(1e9, 0))) // of the same size, and older
	panicOnError(os.RemoveAll("clicks"))
	assertChanges(t, updateIndex(t, ix, o, "chirps"), Changes{Unchanged: 2})
	assertChanges(t, updateIndex(t, ix, o, root), Changes{Changed: 1, Unchanged: 4, Removed: 2, Windows: 1})

	hits := searchSpan(t, ix, Span{File: "chirps/0.wav"}, 10)
	if len(hits) != 3 || hits[0].File != changed || hits[0].Score < 0.99 {
		t.Errorf("hits are %v, expected 3, the first %s", hits, changed)
	}
}

func TestUpdateIgnoresDirectoriesWithTheSamePrefix(t *testing.T) {
	ix, root := newIndex(t), t.TempDir()
	for i, name := range []string{"card", "card0", "card.1"} {
		writeSound(t, testkit.Noise(rate, 0.1, uint64(i)), root, name, "a.wav")
	}
	updateIndex(t, ix, UpdateOptions{}, root)
	panicOnError(errors.Join(os.RemoveAll(filepath.Join(root, "card0")), os.RemoveAll(filepath.Join(root, "card.1"))))
	assertChanges(t, updateIndex(t, ix, UpdateOptions{}, filepath.Join(root, "card")), Changes{Unchanged: 1})
}

func TestUnmountedRecordingsAreKeptUntilPruned(t *testing.T) {
	for name, test := range map[string]struct {
		mountPoint string // relative to the archive
		replace    func(ix *Index, mountPoint string) error
	}{
		"missing directory": {".", func(*Index, string) error { return nil }},
		"empty directory":   {".", func(_ *Index, path string) error { return os.Mkdir(path, 0o700) }},
		"dangling link":     {"noise", func(_ *Index, path string) error { return os.Symlink("nowhere", path) }},
		"empty mount point": {"noise", func(ix *Index, path string) error {
			must(ix.db.Exec("UPDATE files SET mount = ? WHERE path LIKE '%noise%'", len(path)))
			return os.Mkdir(path, 0o700)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			ix, root := newIndex(t), writeArchive(t)
			updateIndex(t, ix, UpdateOptions{}, root)
			mountPoint := filepath.Join(root, test.mountPoint)
			panicOnError(errors.Join(os.RemoveAll(mountPoint), test.replace(ix, mountPoint)))
			var kind warning.Kind
			o := UpdateOptions{Warn: func(w warning.Warning) { kind = w.Kind }, Unreadable: func(error) {}}
			unchanged := updateIndex(t, ix, o, root).Unchanged
			if count := must(ix.Describe(t.Context())).Files; count != 6 || kind != warning.MissingRecordings {
				t.Errorf("%d files remain with warning %q, expected 6 and MissingRecordings", count, kind)
			}
			pruned := updateIndex(t, ix, UpdateOptions{Prune: true}, root)
			assertChanges(t, pruned, Changes{Unchanged: unchanged, Removed: 6 - unchanged})
		})
	}
}

func TestUnreadableFilesAreReportedByEveryUpdate(t *testing.T) {
	ix, root := newIndex(t), writeArchive(t)
	updateIndex(t, ix, UpdateOptions{}, root)
	testkit.WriteFile(t, filepath.Join(root, "noise", "0.wav"), nil)
	for _, expected := range []Changes{{Unchanged: 5, Removed: 1}, {Unchanged: 5}} {
		var errs []error
		o := UpdateOptions{Unreadable: func(err error) { errs = append(errs, err) }}
		assertChanges(t, updateIndex(t, ix, o, root), expected)
		if len(errs) != 1 || !errors.Is(errs[0], audio.ErrEmpty) {
			t.Errorf("errors are %v, expected one ErrEmpty", errs)
		}
	}
	if _, err := ix.Update(t.Context(), []string{root}, UpdateOptions{}); !errors.Is(err, audio.ErrEmpty) {
		t.Errorf("without Unreadable the error is %v, expected ErrEmpty", err)
	}
}

func TestCancellationCommitsFinishedJobs(t *testing.T) {
	ix, root := newIndex(t), writeArchive(t)
	ctx, cancel := context.WithCancel(t.Context())
	_, err := ix.Update(ctx, []string{root}, UpdateOptions{Progress: func(done, _ int) {
		if done == 2 {
			cancel()
		}
	}})
	if !errors.Is(err, context.Canceled) {
		t.Fatalf("the error is %v, expected context.Canceled", err)
	}
	assertChanges(t, updateIndex(t, ix, UpdateOptions{}, root), Changes{Added: 4, Unchanged: 2, Windows: 4})
}

// The writer is this test in a subprocess, which replaces recordings of windowCount windows forever.
func TestWritesAreAtomicWhenWriterIsKilled(t *testing.T) {
	const variable, windowCount = "EARSHOT_TEST_WRITE_FOREVER", 700
	v := vector{1}
	if path := os.Getenv(variable); path != "" {
		ix := must(Open(t.Context(), path))
		for i := 0; ; i++ {
			storeVectors(t, ix, fmt.Sprint("/", i%3), slices.Repeat([]vector{v}, windowCount)...)
			fmt.Println("stored")
		}
	}
	testkit.Slow(t)
	ix := newIndex(t)
	assertWholeRecordings := func() {
		hits := must(ix.Search(t.Context(), Query{Like: []Example{{vector: v}}, Top: MaxTop}))
		if len(hits) == 0 || len(hits)%windowCount != 0 {
			t.Fatalf("a search found %d windows, expected a positive multiple of %d", len(hits), windowCount)
		}
	}
	for round := range 4 {
		writer := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		writer.Env = append(os.Environ(), variable+"="+ix.db.Path)
		output := bufio.NewReader(must(writer.StdoutPipe()))
		panicOnError(writer.Start())
		must(output.ReadString('\n'))
		assertWholeRecordings()
		time.Sleep(time.Duration(5+round*7) * time.Millisecond)
		panicOnError(writer.Process.Kill())
		_ = writer.Wait() // which reports the kill
		assertWholeRecordings()
	}
	var status string
	if err := ix.db.QueryRow("PRAGMA integrity_check").Scan(&status); err != nil || status != "ok" {
		t.Errorf("integrity_check gives %q and %v, expected ok", status, err)
	}
}

func TestMergedShardsEqualSingleIndex(t *testing.T) {
	single, merged, root := newIndex(t), newIndex(t), writeArchive(t)
	mergeIndex := func(dst, src *Index) Changes { return must(dst.Merge(t.Context(), src.db.Path)) }
	updateIndex(t, single, UpdateOptions{}, root)
	for _, name := range []string{"1.wav", "0.wav"} {
		shard, include := newIndex(t), func(path string) bool { return filepath.Base(path) == name }
		updateIndex(t, shard, UpdateOptions{Include: include}, root)
		assertChanges(t, mergeIndex(merged, shard), Changes{Added: 3, Windows: 3})
		assertChanges(t, mergeIndex(merged, shard), Changes{Unchanged: 3})
	}
	assertChanges(t, mergeIndex(merged, merged), Changes{Unchanged: 6})
	assertChanges(t, updateIndex(t, merged, UpdateOptions{}, root), Changes{Unchanged: 6})
	query := Span{File: filepath.Join(root, "clicks", "0.wav")}
	actual, expected := searchSpan(t, merged, query, 10), searchSpan(t, single, query, 10)
	if !slices.Equal(actual, expected) {
		t.Errorf("hits are %v, expected %v", actual, expected)
	}

	newer := writeSound(t, testkit.Noise(rate, 0.5, 9), query.File)
	panicOnError(os.Chtimes(newer, time.Time{}, time.Now().Add(time.Hour)))
	updateIndex(t, single, UpdateOptions{}, root)
	assertChanges(t, mergeIndex(single, merged), Changes{Unchanged: 6})
	assertChanges(t, mergeIndex(merged, single), Changes{Changed: 1, Unchanged: 5, Windows: 1})
}
