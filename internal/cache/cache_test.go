package cache

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/earshot-audio/earshot/internal/testkit"
)

func TestTruncatedEntryIsAMiss(t *testing.T) {
	c := New(t.TempDir(), 1<<20)
	c.Put("key", "value")
	var actual string
	if !c.Get("key", &actual) || actual != "value" || c.Get("other", &actual) {
		t.Fatalf("value is %q", actual)
	}
	content, _ := os.ReadFile(c.entryPath("key"))
	for n := range content {
		testkit.WriteFile(t, c.entryPath("key"), content[:n])
		if c.Get("key", &actual) {
			t.Errorf("%d of %d bytes were accepted", n, len(content))
		}
	}
}

func TestTrimEvictsOnlyLeastRecentlyUsedEntries(t *testing.T) {
	directory, value := t.TempDir(), strings.Repeat("x", 1000)
	unrelated := testkit.WriteFile(t, filepath.Join(directory, "notes.txt"), make([]byte, 5000))
	for i, key := range []string{"used", "stale", "new"} {
		c := New(directory, 2500)
		c.Put(key, value)
		if err := os.Chtimes(c.entryPath(key), time.Time{}, time.Now().Add(time.Duration(i-5)*time.Hour)); err != nil {
			t.Fatal(err)
		}
	}
	c := New(directory, 2500)
	c.Get("used", &value)
	c.Trim()
	_, err := os.Stat(unrelated)
	if err != nil || !c.Get("used", &value) || !c.Get("new", &value) || c.Get("stale", &value) {
		t.Error("Trim removed the wrong files")
	}
}
