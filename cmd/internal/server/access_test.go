package server

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/earshot-audio/earshot/cmd/internal/review"
	"github.com/earshot-audio/earshot/internal/testkit"
)

// These requests all go to the test's own server, whatever their headers say.
func TestHostAndOriginAreValidated(t *testing.T) {
	noToken := startServer(t, Options{Hosts: []string{"field.test"}})
	withToken := startServer(t, Options{Token: "t", Hosts: []string{"field.test"}})
	for host, expected := range map[string][2]int{
		"localhost:8080": {200, 200}, "127.0.0.1": {200, 200}, "[::1]:1": {200, 200},
		"192.0.2.1:8080": {403, 200}, "Field.test:8080": {403, 200},
		"other.test": {403, 403}, "localhost.other.test": {403, 403}, "127.0.0.1.other.test": {403, 403},
	} {
		for i, s := range []testServer{noToken, withToken} {
			r := s.newRequest("GET", "/", nil)
			r.Host = host
			s.assertResponse(r, expected[i], "")
		}
	}
	for _, c := range []struct {
		method, path, header, value string
		expected                    int
	}{
		{"POST", "/v1/classify", "Origin", noToken.url, 200},
		{"POST", "/v1/classify", "Origin", "http://other.test", 403},
		{"POST", "/v1/classify", "Origin", "http://127.0.0.1:1", 403},
		{"POST", "/v1/classify", "Origin", "null", 403},
		{"GET", "/v1/status", "Origin", "http://other.test", 403},
		{"GET", "/v1/status", "Sec-Fetch-Site", "same-site", 403},
		{"GET", "/", "Sec-Fetch-Site", "cross-site", 200},
	} {
		r := noToken.newRequest(c.method, c.path, synthesizeWAV("hum", 0))
		r.Header.Set(c.header, c.value)
		noToken.assertResponse(r, c.expected, "")
	}
}

func TestEveryRouteRequiresToken(t *testing.T) {
	s := startServer(t, Options{Token: "open sesame"})
	for pattern := range s.listRoutes() {
		method, path, _ := strings.Cut(strings.ReplaceAll(pattern, "{id}", "1"), " ")
		for _, header := range []string{"", "Bearer ", "Bearer open", "open sesame"} {
			r := s.newRequest(method, path, nil)
			r.Header.Set("Authorization", header)
			s.assertResponse(r, 401, "token")
		}
	}
	r := s.newRequest("GET", "/v1/status", nil)
	r.Header.Set("Authorization", "Bearer open sesame")
	s.assertResponse(r, 200, "classes")
	s.assertRequest("GET", "/healthz", nil, 200, "ok")
}

func TestFilesOutsideDirectoryAreNotRead(t *testing.T) {
	d := writeMislabelledDataset(t)
	outside := testkit.WriteFile(t, filepath.Join(t.TempDir(), "private.wav"), synthesizeWAV("wren", 0))
	createLink := func(target, name string) {
		if err := os.Symlink(target, filepath.Join(getDirectory(d), name)); err != nil {
			testkit.Missing(t, "symbolic links")
		}
	}
	createLink(outside, "file.wav")
	createLink(filepath.Dir(outside), "directory")
	createLink(must(filepath.Rel(getDirectory(d), outside)), "relative.wav")
	createLink(filepath.Join("hum", "wren-0.wav"), "a-link-within.wav")
	s := startReviewServer(t, d, Options{Index: buildIndex(t, outside, d.Items[0].Path)})
	recordings := fetchJSON[review.Page[review.Recording]](s, "GET", "/v1/recordings", nil).Items
	if len(recordings) != len(d.Items)+1 || recordings[0].File != "a-link-within.wav" {
		t.Fatalf("listed %v", recordings)
	}
	span := review.Span{RecordingID: recordings[0].ID, End: 2, Label: "wren"}
	similarPath := fmt.Sprintf("/v1/marks/%d/similar", s.drawMark(span).ID)
	for _, hit := range fetchJSON[review.Page[review.Mark]](s, "POST", similarPath, nil).Items {
		if hit.File != "hum/hum-0.wav" {
			t.Errorf("a search proposed %s", hit.File)
		}
	}

	// Retarget the link outside the directory, after it has been listed and labelled.
	must(0, os.Remove(filepath.Join(getDirectory(d), "a-link-within.wav")))
	createLink(outside, "a-link-within.wav")
	for _, r := range []*http.Request{
		s.newRequest("GET", fmt.Sprintf("/v1/recordings/%d/sound", span.RecordingID), nil),
		s.newRequest("GET", fmt.Sprintf("/v1/recordings/%d/spectrogram", span.RecordingID), nil),
		s.newRequest("POST", "/v1/marks", span),
		s.newRequest("POST", similarPath, nil),
	} {
		s.assertResponse(r, 404, "no longer a file in the directory")
	}
	s.assertRequest("GET", "/v1/recordings/..%2Fprivate.wav/sound", nil, 404, "no recording")
	// The mark follows its audio to the link's former target.
	labels := s.assertRequest("GET", "/v1/labels.csv", nil, 200, "wren-0.wav,wren")
	if bytes.Contains(labels, []byte("link")) {
		t.Errorf("the export has the link: %s", labels)
	}
}

func TestUploadedPlaylistsOpenNoFileOrURL(t *testing.T) {
	testkit.Program(t, "ffmpeg")
	tempDirectory := t.TempDir()
	s := startServer(t, Options{})
	t.Setenv("TMPDIR", tempDirectory)
	sibling := testkit.WriteFile(t, filepath.Join(tempDirectory, "sibling.wav"), synthesizeWAV("hum", 0))
	reportFetch := func(_ http.ResponseWriter, r *http.Request) { t.Errorf("%s was fetched", r.URL) }
	mockServer := httptest.NewServer(http.HandlerFunc(reportFetch))
	defer mockServer.Close()
	const playlist = "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXT-X-MEDIA-SEQUENCE:0\n#EXTINF:2,\n%s\n#EXT-X-ENDLIST\n"
	for _, upload := range []string{
		"ffconcat version 1.0\nfile sibling.wav\n", fmt.Sprintf(playlist, sibling),
		fmt.Sprintf(playlist, mockServer.URL+"/a.wav"),
	} {
		s.assertRequest("POST", "/v1/classify?name=list.m3u8", []byte(upload), 415, "list.m3u8")
	}
	s.assertRequest("POST", "/v1/classify?name="+sibling, nil, 422, "empty")
	if entries := must(os.ReadDir(tempDirectory)); len(entries) != 1 {
		t.Errorf("temporary files were not removed: %v", entries)
	}
}

func TestLabelsWithMetacharactersRoundTrip(t *testing.T) {
	s := startReviewServer(t, writeMislabelledDataset(t), Options{})
	labels := []string{`=1+1`, `'); DROP TABLE marks; --`, `<b>"a, b"</b>`, "../é"}
	for i, label := range labels {
		s.drawMark(review.Span{RecordingID: 1, Start: float64(i) / 2, End: 2, Label: label})
	}
	for _, label := range []string{"", " ", "two\nlines", strings.Repeat("x", 101)} {
		s.assertRequest("POST", "/v1/marks", review.Span{RecordingID: 1, End: 2, Label: label}, 400, "one line")
	}
	exported := s.assertRequest("GET", "/v1/labels.csv", nil, 200, ",'=1+1,")
	d := openManifest(t, exported)
	for i, label := range labels {
		if item := d.Items[i]; item.Label != label || item.Start != float64(i)/2 || item.End != 2 {
			t.Errorf("%q was read back as %+v", label, item)
		}
	}
}

func TestLocalTokenGuardsAllButUploads(t *testing.T) {
	s := startServer(t, Options{Token: "sesame", IsLocal: true})
	for pattern := range s.listPrivateRoutes() {
		method, path, _ := strings.Cut(strings.ReplaceAll(pattern, "{id}", "1"), " ")
		s.assertRequest(method, path, nil, 401, "token")
	}
	s.assertRequest("GET", "/v1/status?token=sesame", nil, 200, "classes")
	s.assertRequest("POST", "/v1/classify", synthesizeWAV("hum", 0), 200, "hum")
	r := s.newRequest("POST", "/v1/classify", synthesizeWAV("hum", 0))
	r.Host = "192.0.2.1"
	s.assertResponse(r, 403, "unknown host")
}
