// Package server is earshot's HTTP API, and the web page on which a user tries a
// model, reviews its detections and retrains it. openapi.json describes the routes.
package server

import (
	"cmp"
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/VictoriaMetrics/metrics"
	"golang.org/x/net/netutil"

	"github.com/earshot-audio/earshot/cmd/internal/review"
	"github.com/earshot-audio/earshot/index"
)

//go:embed page openapi.json
var assets embed.FS

// Options configure a [Server].
type Options struct {
	Models    review.Models     // used if Workspace is nil
	Index     *index.Index      // optional
	Workspace *review.Workspace // optional
	Limits    Limits

	// Token, if set, is the bearer token that every request for data must carry.
	// Without one, only requests for a loopback host are served.
	Token string
	// IsLocal serves only requests for a loopback host, and those about an upload alone without the token.
	IsLocal bool
	// Hosts are the names, besides localhost, that a server with a token accepts.
	Hosts []string
	// Warn, if set, receives internal server errors.
	Warn func(error)
}

// A Server is an [http.Handler].
type Server struct {
	Options
	mux     *http.ServeMux
	limiter *limiter
	metrics *metrics.Set
}

// A handler returns an error only if it has not started to write the response.
type handler func(http.ResponseWriter, *http.Request) error

// New returns a server.
func New(o Options) *Server {
	o.Limits = o.Limits.withDefaults()
	s := &Server{Options: o, mux: http.NewServeMux(), limiter: newLimiter(o.Limits), metrics: metrics.NewSet()}
	s.metrics.NewGauge("earshot_requests_admitted", func() float64 { return float64(len(s.limiter.requestSlots)) })
	s.metrics.NewGauge("earshot_requests_working", func() float64 { return float64(len(s.limiter.workerSlots)) })
	for pattern, h := range s.listUploadRoutes() {
		if !s.IsLocal {
			h = s.requireToken(h)
		}
		s.mux.Handle(pattern, s.adaptHandler(h))
	}
	for pattern, h := range s.listPrivateRoutes() {
		s.mux.Handle(pattern, s.adaptHandler(s.requireToken(h)))
	}
	page, _ := fs.Sub(assets, "page") // fails only for a malformed name
	s.mux.Handle("GET /{$}", http.FileServerFS(page))
	s.mux.Handle("GET /page/", http.FileServerFS(assets))
	s.mux.Handle("GET /openapi.json", http.FileServerFS(assets))
	s.mux.Handle("GET /healthz", s.adaptHandler(func(w http.ResponseWriter, _ *http.Request) error {
		return writeJSON(w, map[string]string{"status": "ok"})
	}))
	return s
}

// listUploadRoutes returns the routes that reveal none of the user's files.
func (s *Server) listUploadRoutes() map[string]handler {
	return map[string]handler{
		"POST /v1/classify":    s.withUpload(s.classifyAudio),
		"POST /v1/detect":      s.withUpload(s.detectEvents),
		"POST /v1/spectrogram": s.withUpload(s.serveSpectrogram),
		"POST /v1/sound":       s.withUpload(s.serveSound),
		"GET /metrics":         s.serveMetrics,
	}
}

// listPrivateRoutes returns the routes that reach recordings, labels, the index or retraining.
func (s *Server) listPrivateRoutes() map[string]handler {
	withIndex := requireOption(s.Index != nil, "there is no index to search; start the server with -i INDEX")
	withWorkspace := requireOption(s.Workspace != nil,
		"there is nothing to review; start the server with a directory of recordings")
	return map[string]handler{
		"POST /v1/search": withIndex(s.withUpload(s.searchIndex, likeField, notField)),
		"GET /v1/status":  s.serveStatus,

		"GET /v1/recordings":                  withWorkspace(s.listRecordings),
		"GET /v1/recordings/{id}/spectrogram": withWorkspace(s.withRecording(s.serveSpectrogram)),
		"GET /v1/recordings/{id}/sound":       withWorkspace(s.withRecording(s.serveSound)),
		"GET /v1/marks":                       withWorkspace(s.listMarks),
		"POST /v1/marks":                      withWorkspace(s.drawMark),
		"PUT /v1/marks":                       withWorkspace(s.decideMarks),
		"POST /v1/models/{id}/unjudged":       withWorkspace(s.proposeUnjudged),
		"PUT /v1/marks/{id}":                  withWorkspace(s.decideMark),
		"POST /v1/marks/{id}/similar":         withWorkspace(withIndex(s.proposeSimilar)),
		"POST /v1/undo":                       withWorkspace(s.undoDecision),
		"GET /v1/labels.csv":                  withWorkspace(s.exportLabels),
		"POST /v1/scan":                       withWorkspace(s.startJob(s.Workspace.StartScan)),
		"POST /v1/retrain":                    withWorkspace(s.startJob(s.Workspace.StartRetraining)),
		"DELETE /v1/job":                      withWorkspace(s.stopJob),
		"GET /v1/models":                      withWorkspace(s.listVersions),
		"POST /v1/models/{id}/use":            withWorkspace(s.activateVersion),
	}
}

// requireOption returns middleware that responds with 404 and message unless isSet.
func requireOption(isSet bool, message string) func(handler) handler {
	return func(h handler) handler {
		if isSet {
			return h
		}
		return newErrorHandler(httpError{errors.New(message), http.StatusNotFound})
	}
}

func newErrorHandler(err error) handler {
	return func(http.ResponseWriter, *http.Request) error { return err }
}

// adaptHandler writes h's error as the response, and records the request's metrics.
func (s *Server) adaptHandler(h handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		start, status := time.Now(), http.StatusOK
		if err := h(w, r); err != nil {
			status = s.writeError(w, r, toHTTPError(err))
		}
		route := cmp.Or(r.Pattern, "none") // not the path, with which a client could add time series
		s.metrics.GetOrCreateCounter(fmt.Sprintf(`earshot_requests_total{route=%q,code="%d"}`, route, status)).Inc()
		histogramName := fmt.Sprintf(`earshot_request_duration_seconds{route=%q}`, route)
		s.metrics.GetOrCreatePrometheusHistogram(histogramName).UpdateDuration(start)
	}
}

func (s *Server) serveMetrics(w http.ResponseWriter, _ *http.Request) error {
	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	metrics.ExposeMetadata(true)
	s.metrics.WritePrometheus(w)
	metrics.WriteProcessMetrics(w)
	return nil
}

const writeTimeout = 10 * time.Second // for a computed response to reach the client

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	setSecurityHeaders(w.Header())
	// The deadlines bound a stalled client. Setting them fails only if w has no connection.
	controller, readDeadline := http.NewResponseController(w), time.Now().Add(s.Limits.Timeout)
	if r.ContentLength != 0 {
		_ = controller.SetReadDeadline(readDeadline)
	}
	_ = controller.SetWriteDeadline(readDeadline.Add(s.Limits.Timeout + writeTimeout))
	if err := cmp.Or(s.validateHost(r), validateOrigin(r), s.validateRoute(w, r)); err != nil {
		s.adaptHandler(newErrorHandler(err))(w, r)
		return
	}
	s.mux.ServeHTTP(w, r)
}

// validateRoute returns the errors that the mux would write as plain text.
func (s *Server) validateRoute(w http.ResponseWriter, r *http.Request) error {
	if _, pattern := s.mux.Handler(r); pattern != "" {
		return nil
	}
	var allowed []string
	for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodDelete} {
		if _, pattern := s.mux.Handler(&http.Request{Method: method, URL: r.URL, Host: r.Host}); pattern != "" {
			allowed = append(allowed, method)
		}
	}
	if len(allowed) == 0 {
		return httpErrorf(http.StatusNotFound, "there is no route %.80q", r.URL.Path)
	}
	w.Header().Set("Allow", strings.Join(allowed, ", "))
	return httpErrorf(http.StatusMethodNotAllowed, "the method is %.20q, expected %s", r.Method,
		strings.Join(allowed, " or "))
}

// Serve handles requests until ctx is done, and then completes those in flight.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	const maxConnections, maxHeaderBytes = 4096, 32 << 10
	const headerTimeout, idleTimeout = 10 * time.Second, 30 * time.Second
	server := &http.Server{
		Handler: s, ReadHeaderTimeout: headerTimeout, IdleTimeout: idleTimeout, MaxHeaderBytes: maxHeaderBytes,
	}
	serveErr := make(chan error, 1)
	go func() { serveErr <- server.Serve(netutil.LimitListener(listener, maxConnections)) }()
	select {
	case err := <-serveErr:
		return err
	case <-ctx.Done():
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*s.Limits.Timeout+writeTimeout)
	defer cancel()
	return errors.Join(server.Shutdown(ctx), server.Close())
}

func (s *Server) activeModels() review.Models {
	if s.Workspace != nil {
		return s.Workspace.Models()
	}
	return s.Models
}
