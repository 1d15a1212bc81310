package server

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"mime/multipart"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/earshot-audio/earshot"
	"github.com/earshot-audio/earshot/cmd/internal/review"
	"github.com/earshot-audio/earshot/dataset"
	"github.com/earshot-audio/earshot/features"
	"github.com/earshot-audio/earshot/index"
	"github.com/earshot-audio/earshot/internal/testkit"
)

const (
	rate         = 8000
	variantCount = 4
)

// synthesizeWAV returns a two-second variant of a hum, a rattle or a wren.
func synthesizeWAV(kind string, variant int) []byte {
	detune := 1 + 0.02*float64(variant%variantCount) + 0.01*float64(variant/variantCount)
	seed := uint64(variant)
	samples := map[string][]float32{
		"hum":    testkit.Tone(rate, 2, 300*detune),
		"rattle": testkit.Clicks(rate, 2, 9*detune, seed),
		"wren":   testkit.Chirps(rate, 2, 1200*detune),
	}[kind]
	return testkit.WAV(rate, testkit.Mix(samples, testkit.Gain(testkit.Noise(rate, 2, seed), 0.05)))
}

// writeMislabelledDataset writes a dataset in which the wrens are labelled hum.
func writeMislabelledDataset(t *testing.T) *dataset.Dataset {
	t.Helper()
	directory := must(filepath.EvalSymlinks(t.TempDir()))
	for kind, class := range map[string]string{"hum": "hum", "rattle": "rattle", "wren": "hum"} {
		for variant := range variantCount {
			path := filepath.Join(directory, class, fmt.Sprintf("%s-%d.wav", kind, variant))
			testkit.WriteFile(t, path, synthesizeWAV(kind, variant))
		}
	}
	return must(dataset.Open(t.Context(), directory))
}

func openManifest(t *testing.T, content []byte) *dataset.Dataset {
	return must(dataset.Open(t.Context(), testkit.WriteFile(t, filepath.Join(t.TempDir(), "labels.csv"), content)))
}

func getDirectory(d *dataset.Dataset) string { return filepath.Dir(filepath.Dir(d.Items[0].Path)) }

var (
	trainOnce    sync.Once
	trainedModel *earshot.Model
)

// getModels returns a classifier of the mislabelled dataset.
func getModels(t *testing.T) review.Models {
	trainOnce.Do(func() {
		// With several windows per clip, a scan finds one event per clip.
		o := earshot.Options{Features: features.Settings{Window: 0.96}}
		trainedModel = must(earshot.Train(t.Context(), writeMislabelledDataset(t), o))
	})
	return review.Models{Classifier: trainedModel, Detector: trainedModel}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A testServer is a server on a loopback port, and a client of it.
type testServer struct {
	*Server
	t   testing.TB
	url string
}

func startServer(t *testing.T, o Options) testServer {
	o.Models = getModels(t)
	return listenOnLoopback(t, o)
}

func listenOnLoopback(t testing.TB, o Options) testServer {
	o.Warn = func(err error) { t.Errorf("internal server error: %v", err) }
	s := New(o)
	httpServer := httptest.NewServer(s)
	t.Cleanup(httpServer.Close)
	return testServer{s, t, httpServer.URL}
}

// startReviewServer starts a server whose workspace is the dataset's directory.
func startReviewServer(t *testing.T, d *dataset.Dataset, o Options) testServer {
	reviewOptions := review.Options{Directory: getDirectory(d), Models: getModels(t), Dataset: d}
	o.Workspace = must(review.Open(t.Context(), reviewOptions))
	t.Cleanup(func() { _ = o.Workspace.Close() })
	return startServer(t, o)
}

func buildIndex(t *testing.T, paths ...string) *index.Index {
	ix := must(index.Create(t.Context(), filepath.Join(t.TempDir(), "index"), index.Settings{Rate: rate}))
	t.Cleanup(func() { _ = ix.Close() })
	must(ix.Update(t.Context(), paths, index.UpdateOptions{}))
	return ix
}

// newRequest accepts as body a reader, bytes, nil or a value to encode as JSON.
func (s testServer) newRequest(method, path string, body any) *http.Request {
	reader, _ := body.(io.Reader)
	if content, ok := body.([]byte); ok {
		reader = bytes.NewReader(content)
	} else if body != nil && reader == nil {
		reader = bytes.NewReader(must(json.Marshal(body)))
	}
	return must(http.NewRequestWithContext(s.t.Context(), method, s.url+path, reader))
}

// newFormRequest returns a multipart request with the files, each named a.wav, and the field top=1.
func (s testServer) newFormRequest(path string, files ...[]byte) *http.Request {
	var body bytes.Buffer
	w := multipart.NewWriter(&body)
	for _, content := range files {
		must(must(w.CreateFormFile("file", "a.wav")).Write(content))
	}
	must(0, w.WriteField("top", "1"))
	_ = w.Close()
	r := s.newRequest("POST", path, &body)
	r.Header.Set("Content-Type", w.FormDataContentType())
	return r
}

var loadSpec = sync.OnceValue(func() *openapi3.T {
	return must(openapi3.NewLoader().LoadFromData(must(assets.ReadFile("openapi.json"))))
})

// sendRequest also validates every JSON response against the OpenAPI specification.
func (s testServer) sendRequest(r *http.Request) (status int, body []byte) {
	s.t.Helper()
	response, err := http.DefaultClient.Do(r)
	if err != nil {
		s.t.Errorf("%s %s: %v", r.Method, r.URL.Path, err)
		return 0, nil
	}
	defer response.Body.Close()
	body = must(io.ReadAll(response.Body))
	var method, path string
	_, pattern := s.mux.Handler(r)
	_, _ = fmt.Sscan(pattern, &method, &path)
	if item := loadSpec().Paths.Value(path); item != nil && response.Header.Get("Content-Type") == "application/json" {
		responses := item.GetOperation(method).Responses
		specified := responses.Default()
		if response.StatusCode == http.StatusOK {
			specified = responses.Status(http.StatusOK)
		}
		schema := specified.Value.Content.Get("application/json").Schema.Value
		if err := schema.VisitJSON(decodeJSON[any](body)); err != nil {
			s.t.Errorf("the response to %s violates its schema: %v", pattern, err)
		}
	}
	return response.StatusCode, body
}

// assertResponse asserts that the response to r has the status and contains text. It returns the body.
func (s testServer) assertResponse(r *http.Request, status int, text string) []byte {
	s.t.Helper()
	actual, body := s.sendRequest(r)
	if actual != status || !bytes.Contains(body, []byte(text)) {
		s.t.Fatalf("%s %s returned %d %.300s; expected %d with %q", r.Method, r.URL, actual, body, status, text)
	}
	return body
}

func (s testServer) assertRequest(method, path string, body any, status int, text string) []byte {
	s.t.Helper()
	return s.assertResponse(s.newRequest(method, path, body), status, text)
}

func decodeJSON[T any](content []byte) (value T) {
	must(0, json.Unmarshal(content, &value))
	return value
}

func fetchJSON[T any](s testServer, method, path string, body any) T {
	s.t.Helper()
	return decodeJSON[T](s.assertRequest(method, path, body, http.StatusOK, ""))
}

func (s testServer) listMarks(query string) []review.Mark {
	s.t.Helper()
	return fetchJSON[review.Page[review.Mark]](s, "GET", "/v1/marks?"+query, nil).Items
}

func (s testServer) decideMark(m review.Mark, status review.Status, label string) review.Mark {
	s.t.Helper()
	decision := review.Decision{Status: status, Label: label}
	return fetchJSON[review.Mark](s, "PUT", fmt.Sprint("/v1/marks/", m.ID), decision)
}

func (s testServer) drawMark(span review.Span) review.Mark {
	s.t.Helper()
	return fetchJSON[review.Mark](s, "POST", "/v1/marks", span)
}

// runJob starts a job and waits for it to end.
func (s testServer) runJob(kind string) (job review.Job) {
	s.t.Helper()
	s.assertRequest("POST", "/v1/"+kind, nil, http.StatusOK, "")
	waitUntil(s.t, func() bool {
		job = must(s.Workspace.Summary(s.t.Context())).Job
		return !job.Running
	})
	return job
}

func waitUntil(t testing.TB, condition func() bool) {
	t.Helper()
	for start := time.Now(); !condition(); time.Sleep(10 * time.Millisecond) {
		if time.Since(start) > 3*time.Minute {
			t.Fatal("the condition is still false after 3 minutes")
		}
	}
}

func (s *Server) listRoutes() map[string]handler {
	routes := s.listPrivateRoutes()
	maps.Copy(routes, s.listUploadRoutes())
	return routes
}
