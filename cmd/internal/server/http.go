package server

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"strconv"

	"github.com/dustin/go-humanize"

	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/cmd/internal/review"
	"github.com/earshot-audio/earshot/index"
)

// An httpError is an error with an HTTP status code.
type httpError struct {
	error
	status int
}

func httpErrorf(status int, format string, args ...any) httpError {
	return httpError{fmt.Errorf(format, args...), status}
}

func toHTTPError(err error) httpError {
	const statusClientClosedRequest = 499 // nginx's code; it appears only in the metrics
	if e, ok := errors.AsType[httpError](err); ok {
		return e
	}
	if e, ok := errors.AsType[*http.MaxBytesError](err); ok {
		limit := humanize.IBytes(uint64(e.Limit))
		return httpErrorf(http.StatusRequestEntityTooLarge, "the request is larger than the limit of %s", limit)
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return httpErrorf(http.StatusRequestTimeout, "timed out reading the request")
	}
	for _, sentinel := range []httpError{
		{context.Canceled, statusClientClosedRequest},
		{audio.ErrUnsupported, http.StatusUnsupportedMediaType},
		{audio.ErrMalformed, http.StatusUnprocessableEntity},
		{audio.ErrEmpty, http.StatusUnprocessableEntity},
		{index.ErrSilent, http.StatusUnprocessableEntity},
		{review.ErrInvalid, http.StatusBadRequest},
		{review.ErrConflict, http.StatusConflict},
		{review.ErrBusy, http.StatusConflict},
		{review.ErrNotFound, http.StatusNotFound},
		{fs.ErrNotExist, http.StatusNotFound},
	} {
		if errors.Is(err, sentinel.error) {
			return httpError{err, sentinel.status}
		}
	}
	return httpError{err, http.StatusInternalServerError}
}

func isInternalError(err error) bool {
	return err != nil && toHTTPError(err).status == http.StatusInternalServerError
}

// wrapReadError gives status 400 to an error in reading a request's body, unless it maps to another.
func wrapReadError(subject string, err error) error {
	if isInternalError(err) {
		return httpErrorf(http.StatusBadRequest, "%s cannot be read: %w", subject, err)
	}
	return err
}

func (s *Server) writeError(w http.ResponseWriter, r *http.Request, err httpError) (status int) {
	if err.status == http.StatusInternalServerError && s.Warn != nil {
		s.Warn(fmt.Errorf("%s: %w", r.Pattern, err))
	}
	if err.status == http.StatusTooManyRequests {
		w.Header().Set("Retry-After", "1")
	}
	// Drain the body, or a client that is still sending gets a connection reset instead of the response.
	if r.Header.Get("Expect") == "" && err.status != http.StatusUnauthorized && err.status != http.StatusForbidden {
		_, _ = io.CopyN(io.Discard, r.Body, 2*s.Limits.UploadBytes)
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(err.status)
	_ = json.NewEncoder(w).Encode(map[string]string{"error": err.Error()})
	return err.status
}

func writeJSON(w http.ResponseWriter, value any) error {
	body, err := json.Marshal(value)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(append(body, '\n')) // fails only if the client has disconnected
	return nil
}

// writeResult returns a function that takes a call's results, and writes the value or returns the error.
func writeResult(w http.ResponseWriter) func(any, error) error {
	return func(value any, err error) error {
		if err != nil {
			return err
		}
		return writeJSON(w, value)
	}
}

func readJSON(w http.ResponseWriter, r *http.Request, value any) error {
	const maxBytes = 64 << 10
	decoder := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxBytes))
	decoder.DisallowUnknownFields()
	return wrapReadError("the JSON", decoder.Decode(value))
}

// parameters parses a request's parameters, and retains the first error.
type parameters struct {
	url.Values
	err error
}

func (p *parameters) parseFloat(name string, defaultValue, minValue, maxValue float64) float64 {
	text := p.Get(name)
	value, err := strconv.ParseFloat(text, 64)
	if err == nil && value >= minValue && value <= maxValue {
		return value
	}
	if text != "" && p.err == nil {
		const format = "%s is %.40q, expected a number from %.10g to %.10g"
		p.err = httpErrorf(http.StatusBadRequest, format, name, text, minValue, maxValue)
	}
	return defaultValue
}

func (p *parameters) parseCount(name string, defaultValue, maxValue int) int {
	return int(p.parseFloat(name, float64(defaultValue), 1, float64(maxValue)))
}

// parseID returns the ID in the request's path or, if it is malformed, -1, which matches no row.
func parseID(r *http.Request) int64 {
	if id, err := strconv.ParseInt(r.PathValue("id"), 10, 64); err == nil {
		return id
	}
	return -1
}
