package server

import (
	"bytes"
	"image/png"
	"math"
	"mime/multipart"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/earshot-audio/earshot"
	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/events"
	"github.com/earshot-audio/earshot/index"
	"github.com/earshot-audio/earshot/internal/testkit"
)

func TestResponsesMatchLibraryResults(t *testing.T) {
	d := writeMislabelledDataset(t)
	s := startServer(t, Options{Index: buildIndex(t, getDirectory(d))})
	content := synthesizeWAV("rattle", 1)
	path := testkit.WriteFile(t, filepath.Join(t.TempDir(), "a.wav"), content)
	type response struct {
		earshot.Result
		File, Query string
		Events      []events.Event
		Hits        []index.Hit
	}
	result := must(trainedModel.ClassifyFile(t.Context(), path))
	result.Top = result.Top[:1]
	detected := must(trainedModel.DetectFile(t.Context(), path, earshot.DetectOptions{})).Events
	example := must(s.Index.Example(t.Context(), index.Span{File: path}))
	hits := must(s.Index.Search(t.Context(), index.Query{Like: []index.Example{example}, Top: 1}))
	if result.Label != "rattle" || len(detected) != 1 || len(hits) != 1 {
		t.Fatalf("the library returned %v, %v and %v; expected rattle, 1 event and 1 hit", result, detected, hits)
	}
	detected[0].File = "a.wav"
	for route, expected := range map[string]response{
		"/v1/classify": {File: "a.wav", Result: result},
		"/v1/detect":   {File: "a.wav", Events: detected},
		"/v1/search":   {Query: "a.wav", Hits: hits},
	} {
		for _, r := range []*http.Request{
			s.newRequest("POST", route+"?name=a.wav&top=1", content),
			s.newFormRequest(route, content),
		} {
			if diff := cmp.Diff(expected, decodeJSON[response](s.assertResponse(r, 200, ""))); diff != "" {
				t.Errorf("%s: %s", route, diff)
			}
		}
	}
	s.assertRequest("POST", "/v1/detect?only=hum", content, 200, `"events":[]`)
	s.assertRequest("POST", "/v1/search", testkit.WAV(rate, testkit.Silence(rate, 1)), 422, "silent")
}

func TestSearchTakesFurtherExamples(t *testing.T) {
	directory := getDirectory(writeMislabelledDataset(t))
	s := startServer(t, Options{Index: buildIndex(t, directory)})
	var body bytes.Buffer
	form, examples := multipart.NewWriter(&body), map[string]index.Example{}
	for field, name := range map[string]string{"file": "hum-0.wav", "like": "wren-0.wav", "not": "hum-1.wav"} {
		content := must(os.ReadFile(filepath.Join(directory, "hum", name)))
		must(must(form.CreateFormFile(field, name)).Write(content))
		copyPath := testkit.WriteFile(t, filepath.Join(t.TempDir(), name), content)
		examples[field] = must(s.Index.Example(t.Context(), index.Span{File: copyPath}))
	}
	must(0, form.Close())
	r := s.newRequest("POST", "/v1/search?top=5", &body)
	r.Header.Set("Content-Type", form.FormDataContentType())
	query := index.Query{
		Like:   []index.Example{examples["like"], examples["file"]},
		Unlike: []index.Example{examples["not"]}, Top: 5,
	}
	actual := decodeJSON[struct{ Hits []index.Hit }](s.assertResponse(r, 200, "")).Hits
	if diff := cmp.Diff(must(s.Index.Search(t.Context(), query)), actual); diff != "" {
		t.Error(diff)
	}
}

func TestInvalidRequestsReturnStatusAndCause(t *testing.T) {
	s, hum := startServer(t, Options{}), synthesizeWAV("hum", 0)
	s.assertRequest("POST", "/v1/classify", nil, 422, "empty")
	s.assertRequest("POST", "/v1/classify?name=a.wav", hum[:44], 422, "a.wav: ")
	s.assertRequest("POST", "/v1/classify", hum[:9000], 200, "truncated")
	s.assertRequest("POST", "/v1/classify?top=none", hum, 400, "top is")
	s.assertRequest("POST", "/v1/detect?threshold=NaN", hum, 400, "threshold is")
	s.assertRequest("POST", "/v1/detect?only=owl", hum, 400, "no class")
	s.assertRequest("GET", "/v1/classify", nil, 405, `{"error":`)
	s.assertRequest("GET", "/v2", nil, 404, `{"error":`)
	s.assertRequest("POST", "/v1/spectrogram?end=0", hum, 200, `"end":2,`)
	s.assertRequest("POST", "/v1/search", hum, 404, "-i INDEX")
	s.assertRequest("GET", "/v1/marks", nil, 404, "directory")
	s.assertResponse(s.newFormRequest("/v1/classify", hum, hum), 400, "several files")

	const truncatedForm = "--x\r\nContent-Disposition: form-data; name=file\r\n\r\nRIFF"
	r := s.newRequest("POST", "/v1/classify", []byte(truncatedForm))
	r.Header.Set("Content-Type", "multipart/form-data; boundary=x")
	s.assertResponse(r, 400, "the upload cannot be read")
}

func TestOpenAPISpecMatchesRoutes(t *testing.T) {
	s := startServer(t, Options{})
	if err := loadSpec().Validate(t.Context()); err != nil {
		t.Error(err)
	}
	unspecified := s.listRoutes()
	unspecified["GET /healthz"] = nil
	for path, item := range loadSpec().Paths.Map() {
		for method := range item.Operations() {
			if _, served := unspecified[method+" "+path]; !served {
				t.Errorf("%s %s is specified but not served", method, path)
			}
			delete(unspecified, method+" "+path)
		}
	}
	if len(unspecified) > 0 {
		t.Errorf("served but not specified: %v", unspecified)
	}
	s.assertRequest("GET", "/openapi.json", nil, 200, "/v1/classify")
	s.assertRequest("GET", "/v1/status", nil, 200, `"classes":["hum","rattle"]`)
}

func TestMetricsCountRequests(t *testing.T) {
	s := startServer(t, Options{})
	for _, body := range [][]byte{synthesizeWAV("hum", 0), synthesizeWAV("hum", 1), nil} {
		s.sendRequest(s.newRequest("POST", "/v1/classify", body))
	}
	for _, line := range []string{
		"# TYPE earshot_requests_total counter",
		`earshot_requests_total{route="POST /v1/classify",code="200"} 2`,
		`earshot_requests_total{route="POST /v1/classify",code="422"} 1`,
		`earshot_request_duration_seconds_bucket{route="POST /v1/classify",le="+Inf"} 3`,
		"earshot_requests_admitted 0",
	} {
		s.assertRequest("GET", "/metrics", nil, 200, line+"\n")
	}
}

func TestSpectrogramShowsToneAtItsTimeAndFrequency(t *testing.T) {
	s := startServer(t, Options{})
	tone := slices.Concat(testkit.Silence(rate, 6), testkit.Tone(rate, 1, 1000), testkit.Silence(rate, 3))
	p := fetchJSON[spectrogram](s, "POST", "/v1/spectrogram?start=4&end=8&width=100", testkit.WAV(rate, tone))
	tickIndex := slices.IndexFunc(p.Ticks, func(tick tick) bool { return tick.Hz == 1000 })
	if p.Start != 4 || p.End != 8 || p.RecordingSeconds != 10 || tickIndex < 0 {
		t.Fatalf("from %g to %g of %g s, with ticks %v", p.Start, p.End, p.RecordingSeconds, p.Ticks)
	}
	rendered := must(png.Decode(bytes.NewReader(p.PNG)))
	size := rendered.Bounds().Size()
	for _, c := range []struct {
		seconds, offset float64
		isBright        bool
	}{{6.1, 0, true}, {6.9, 0, true}, {5.9, 0, false}, {7.1, 0, false}, {6.5, 0.1, false}, {6.5, -0.1, false}} {
		x, y := (c.seconds-4)/4*float64(size.X), (1-p.Ticks[tickIndex].Height-c.offset)*float64(size.Y)
		if red, _, _, _ := rendered.At(int(x), int(y)).RGBA(); (red > 0xc000) != c.isBright {
			t.Errorf("%+v: the red component is %#x", c, red)
		}
	}
	for _, sampleCount := range []int{1, 2, 100, 4097} {
		short := fetchJSON[spectrogram](s, "POST", "/v1/spectrogram", testkit.WAV(rate, make([]float32, sampleCount)))
		must(png.Decode(bytes.NewReader(short.PNG)))
	}
}

func TestSoundReturnsNormalizedSegment(t *testing.T) {
	s := startServer(t, Options{})
	tones := slices.Concat(testkit.Tone(rate, 1, 300), testkit.Gain(testkit.Tone(rate, 1, 1000), 0.2))
	body := s.assertRequest("POST", "/v1/sound?start=1.25&end=1.75", testkit.WAV(rate, tones), 200, "RIFF")
	samples := must(must(audio.NewStream(t.Context(), bytes.NewReader(body), audio.Options{})).ReadAll())
	cycleCount := 0
	for i := 1; i < len(samples); i++ {
		if samples[i-1] < 0.3 && samples[i] >= 0.3 {
			cycleCount++
		}
	}
	if len(samples) != rate/2 || math.Abs(float64(cycleCount)-500) > 1 {
		t.Errorf("%d samples with %d cycles above 0.3, expected 0.5 s of 1 kHz", len(samples), cycleCount)
	}
}
