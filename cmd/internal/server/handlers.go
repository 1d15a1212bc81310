package server

import (
	"bytes"
	"cmp"
	"context"
	"math"
	"net/http"
	"strconv"

	"github.com/earshot-audio/earshot"
	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/cmd/internal/review"
	"github.com/earshot-audio/earshot/events"
	"github.com/earshot-audio/earshot/index"
	"github.com/earshot-audio/earshot/warning"
)

// The defaults and bounds of parameters.
const (
	defaultTopClasses, defaultTopHits = 3, 10
	defaultPageSize, maxPageSize      = 200, 5000
	maxID                             = 1 << 53 // float64 is exact up to here
	maxTime                           = 1e9     // seconds, beyond the end of any recording
)

func (s *Server) classifyAudio(ctx context.Context, w http.ResponseWriter, a *audioRequest) error {
	model, top := s.activeModels().Classifier, a.parseCount("top", defaultTopClasses, math.MaxInt32)
	classify := func(in *audio.Stream) (earshot.Result, error) { return model.ClassifyStream(ctx, in) }
	result, err := processAudio(ctx, a, model.Extractor().AudioOptions(), s.Limits.Seconds, classify)
	if err != nil {
		return err
	}
	return writeJSON(w, result.ForFile(a.name, top))
}

func (s *Server) detectEvents(ctx context.Context, w http.ResponseWriter, a *audioRequest) error {
	model := s.activeModels().Detector
	o := earshot.DetectOptions{Classes: a.Values["only"]}
	for _, text := range a.Values["threshold"] {
		if err := o.SetThreshold(cmp.Or(text, "0")); err != nil {
			return httpError{err, http.StatusBadRequest}
		}
	}
	if _, err := model.ReportedClasses(o); err != nil {
		return httpError{err, http.StatusBadRequest}
	}
	detect := func(in *audio.Stream) (earshot.Detection, error) { return model.DetectStream(ctx, in, a.name, o) }
	detection, err := processAudio(ctx, a, model.Extractor().AudioOptions(), s.Limits.Seconds, detect)
	if err != nil {
		return err
	}
	return writeJSON(w, struct {
		File     string            `json:"file"`
		Seconds  float64           `json:"seconds"`
		Events   []events.Event    `json:"events"` // never null
		Warnings []warning.Warning `json:"warnings,omitempty"`
	}{a.name, detection.Info.Seconds(), append([]events.Event{}, detection.Events...), detection.Warnings})
}

// The form fields whose files are further examples for a search.
const likeField, notField = "like", "not"

func (s *Server) searchIndex(ctx context.Context, w http.ResponseWriter, a *audioRequest) error {
	top := a.parseCount("top", defaultTopHits, index.MaxTop)
	example, err := processAudio(ctx, a, s.Index.AudioOptions(), s.Limits.Seconds, s.Index.ExampleFrom)
	if err != nil {
		return err
	}
	if a.Has(likeField) || a.Has(notField) {
		return httpErrorf(http.StatusBadRequest,
			"like and not must be files of a multipart form, as from curl -F not=@FILE")
	}
	query := index.Query{Top: top, LocatesCalls: true}
	for field, examples := range map[string]*[]index.Example{likeField: &query.Like, notField: &query.Unlike} {
		for _, upload := range a.attachments[field] {
			example, err := processAudio(ctx, upload, s.Index.AudioOptions(), s.Limits.Seconds, s.Index.ExampleFrom)
			if err != nil {
				return err
			}
			*examples = append(*examples, example)
		}
	}
	query.Like = append(query.Like, example)
	hits, err := s.Index.Search(ctx, query)
	if err != nil {
		return err
	}
	type record struct {
		Query string `json:"query"`
		index.Hit
	}
	records := make([]record, len(hits))
	for i, hit := range hits {
		records[i] = record{a.name, hit}
	}
	return writeJSON(w, struct {
		Query    string            `json:"query"`
		Hits     []record          `json:"hits"`
		Warnings []warning.Warning `json:"warnings,omitempty"`
	}{a.name, records, example.Warnings})
}

func (s *Server) serveStatus(w http.ResponseWriter, r *http.Request) (err error) {
	var summary any
	if s.Workspace != nil {
		if summary, err = s.Workspace.Summary(r.Context()); err != nil {
			return err
		}
	}
	return writeJSON(w, struct {
		Model             earshot.Description `json:"model"`
		HasIndex          bool                `json:"index"`
		MaxUploadBytes    int64               `json:"max_upload_bytes"`
		MaxSegmentSeconds float64             `json:"max_view_seconds"`
		Review            any                 `json:"review,omitzero"`
	}{s.activeModels().Classifier.Describe(), s.Index != nil, s.Limits.UploadBytes, s.maxSegmentSeconds(), summary})
}

func (s *Server) listRecordings(w http.ResponseWriter, r *http.Request) error {
	p := parameters{Values: r.URL.Query()}
	limit := p.parseCount("limit", defaultPageSize, maxPageSize)
	if p.err != nil {
		return p.err
	}
	return writeResult(w)(s.Workspace.ListRecordings(p.Get("name"), limit))
}

func (s *Server) listMarks(w http.ResponseWriter, r *http.Request) error {
	p := parameters{Values: r.URL.Query()}
	filter := review.Filter{
		Status: review.Status(p.Get("status")), Origin: review.Origin(p.Get("origin")),
		Label: p.Get("label"), RecordingID: int64(p.parseFloat("recording", 0, 0, maxID)),
		Start: p.parseFloat("start", 0, 0, maxTime), End: p.parseFloat("end", 0, 0, maxTime),
		Order: p.Get("order"), Limit: p.parseCount("limit", defaultPageSize, maxPageSize),
	}
	for _, text := range p.Values["id"] {
		id, err := strconv.ParseInt(text, 10, 64)
		if err != nil {
			return httpErrorf(http.StatusBadRequest, "id is %.40q, expected an integer", text)
		}
		filter.IDs = append(filter.IDs, id)
	}
	if p.err != nil {
		return p.err
	}
	return writeResult(w)(s.Workspace.ListMarks(r.Context(), filter))
}

func (s *Server) drawMark(w http.ResponseWriter, r *http.Request) error {
	var span review.Span
	if err := readJSON(w, r, &span); err != nil {
		return err
	}
	return writeResult(w)(s.Workspace.DrawMark(r.Context(), span))
}

func (s *Server) decideMark(w http.ResponseWriter, r *http.Request) error {
	var decision review.Decision
	if err := readJSON(w, r, &decision); err != nil {
		return err
	}
	return writeResult(w)(s.Workspace.DecideMark(r.Context(), parseID(r), decision))
}

func (s *Server) decideMarks(w http.ResponseWriter, r *http.Request) error {
	var decisions []review.Decision
	if err := readJSON(w, r, &decisions); err != nil {
		return err
	}
	return writeResult(w)(s.Workspace.DecideMarks(r.Context(), decisions))
}

func (s *Server) proposeUnjudged(w http.ResponseWriter, r *http.Request) error {
	return writeResult(w)(s.Workspace.ProposeUnjudged(r.Context(), parseID(r)))
}

func (s *Server) proposeSimilar(w http.ResponseWriter, r *http.Request) error {
	return s.limiter.admitAndRunTask(r.Context(), func(ctx context.Context) error {
		return writeResult(w)(s.Workspace.ProposeSimilar(ctx, s.Index, parseID(r)))
	})
}

func (s *Server) undoDecision(w http.ResponseWriter, r *http.Request) error {
	return writeResult(w)(s.Workspace.UndoAction(r.Context()))
}

func (s *Server) exportLabels(w http.ResponseWriter, r *http.Request) error {
	var manifest bytes.Buffer
	if err := s.Workspace.ExportLabels(r.Context(), &manifest, r.URL.Query().Get("dataset") == "true"); err != nil {
		return err
	}
	w.Header().Set("Content-Type", "text/csv; charset=utf-8")
	w.Header().Set("Content-Disposition", `attachment; filename="labels.csv"`)
	_, _ = manifest.WriteTo(w) // fails only if the client has disconnected
	return nil
}

func (s *Server) startJob(start func() error) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		if err := start(); err != nil {
			return err
		}
		return s.serveStatus(w, r)
	}
}

func (s *Server) stopJob(w http.ResponseWriter, r *http.Request) error {
	s.Workspace.StopJob()
	return s.serveStatus(w, r)
}

func (s *Server) listVersions(w http.ResponseWriter, _ *http.Request) error {
	return writeResult(w)(s.Workspace.ListVersions())
}

func (s *Server) activateVersion(w http.ResponseWriter, r *http.Request) error {
	if err := s.Workspace.ActivateVersion(r.Context(), parseID(r)); err != nil {
		return err
	}
	return s.serveStatus(w, r)
}
