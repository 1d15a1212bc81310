package storage

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/earshot-audio/earshot/internal/testkit"
)

// The tests of earshot-cluster exercise this package against a real S3 server.

func TestMissingOrInvalidEndpointIsRejected(t *testing.T) {
	t.Setenv("AWS_ENDPOINT_URL_S3", "")
	for _, endpoint := range []string{"", "127.0.0.1:8333", "ftp://127.0.0.1", "http://127.0.0.1/bucket"} {
		t.Setenv("AWS_ENDPOINT_URL", endpoint)
		if _, err := newClient(); err == nil || !strings.Contains(err.Error(), "set AWS_ENDPOINT_URL") {
			t.Errorf("error for %q is %v, expected advice on AWS_ENDPOINT_URL", endpoint, err)
		}
	}
}

func TestInvalidLocationIsRejected(t *testing.T) {
	for _, location := range []string{"gs://bucket/card", "s3://", "", "-"} {
		if store, err := Open(location); err == nil {
			t.Errorf("Open(%q) is %v, expected an error", location, store)
		}
	}
}

func TestSanitizeBaseNameKeepsTimestampAndDropsDirectories(t *testing.T) {
	for key, expected := range map[string]string{
		"a/../20260501_053000.WAV":         "20260501_053000.WAV",
		`..\05:30 é.wav`:                   "..-05-30 -.wav",
		strings.Repeat("x", 1000) + ".wav": strings.Repeat("x", 196) + ".wav",
	} {
		if actual := sanitizeBaseName("s3://bucket/" + key); actual != expected {
			t.Errorf("base name of %q is %q, expected %q", key, actual, expected)
		}
	}
}

func TestOnlyAbsentCredentialsAreAnonymous(t *testing.T) {
	const keys = "aws_access_key_id = a\naws_secret_access_key = b\n"
	for _, test := range []struct{ variable, value, file, expected string }{
		{"AWS_PROFILE", "", "", "anonymous"},
		{"AWS_PROFILE", "", "[field]\n" + keys, "anonymous"},
		{"AWS_PROFILE", "field", "[field]\n" + keys, "signed"},
		{"AWS_PROFILE", "feild", "[field]\n" + keys, "error"},
		{"AWS_PROFILE", "", "[default\n", "error"},
		{"AWS_PROFILE", "", "[default]\naws_access_key_id = a\n", "error"},
		{"AWS_ACCESS_KEY_ID", "a", "", "error"},
		{"AWS_SHARED_CREDENTIALS_FILE", "missing", "", "error"},
	} {
		home := t.TempDir()
		for _, pair := range os.Environ() {
			if name, _, _ := strings.Cut(pair, "="); strings.HasPrefix(name, "AWS_") {
				t.Setenv(name, "")
			}
		}
		t.Setenv("HOME", home)
		t.Setenv(test.variable, test.value)
		if test.file != "" {
			testkit.WriteFile(t, filepath.Join(home, ".aws", "credentials"), []byte(test.file))
		}
		actual := "error"
		if keys, err := loadCredentials(); err == nil {
			value, _ := keys.GetWithContext(nil)
			actual = map[bool]string{true: "anonymous", false: "signed"}[value.SignerType.IsAnonymous()]
		}
		if actual != test.expected {
			t.Errorf("%+v gives %s", test, actual)
		}
	}
}
