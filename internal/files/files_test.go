//go:build unix

package files

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/earshot-audio/earshot/internal/testkit"
)

func TestIdentifyNoticesAnyByteUnderAnEqualSizeAndTime(t *testing.T) {
	path, content := filepath.Join(t.TempDir(), "a"), make([]byte, 1<<20)
	var known Identity
	for _, offset := range []int{0, 300_000, len(content) - 1} {
		content[offset]++
		time.Sleep(20 * time.Millisecond) // the resolution of the change time
		timeErr := os.Chtimes(testkit.WriteFile(t, path, content), time.Time{}, time.Unix(1e9, 0))
		id, err := Identify(t.Context(), path, known)
		if timeErr != nil || err != nil || id.Matches(known) || id.Content != HashBytes(content) {
			t.Errorf("after a change at %d, the identity is %+v, %v, %v; it was %+v", offset, id, timeErr, err, known)
		}
		known = id
	}
}

func TestEscapeNameIsInjectiveAndValid(t *testing.T) {
	long := strings.Repeat("鸮", 100)
	textByName := map[string]string{}
	for _, text := range []string{"owl", "owl?", "owl*", "owl_", "", "..", "a/b", "NUL", "lost+found", long, long +
		"a"} {
		name := EscapeName(text)
		if other, exists := textByName[name]; exists || IsHidden(name) || !utf8.ValidString(name) {
			t.Errorf("%q gives %q, which is invalid or also that of %q", text, name, other)
		}
		textByName[name] = text
		if err := os.Mkdir(filepath.Join(t.TempDir(), name), 0o700); err != nil {
			t.Error(err)
		}
	}
	if textByName["owl"] != "owl" {
		t.Error("a valid name was changed")
	}
}

func TestRestrictFollowsTheSourceAndItsDirectory(t *testing.T) {
	for _, test := range []struct{ directory, source, expected fs.FileMode }{
		{0o755, 0o444, 0o664},
		{0o755, 0o640, 0o660},
		{0o755, 0o600, 0o600},
		{0o750, 0o644, 0o660},
		{0o700, 0o644, 0o600},
	} {
		root := t.TempDir()
		source := testkit.WriteFile(t, filepath.Join(root, "card", "a"), nil)
		output := testkit.WriteFile(t, filepath.Join(root, "b"), nil)
		err := errors.Join(os.Chmod(source, test.source), os.Chmod(filepath.Dir(source), test.directory),
			os.Chmod(output, 0o664))
		Restrict(output, source)
		if info, _ := os.Stat(output); err != nil || info.Mode() != test.expected {
			t.Errorf("%+v gives %v, %v", test, info.Mode(), err)
		}
	}
}
