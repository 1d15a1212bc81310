package server

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"runtime"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/internal/files"
	"github.com/earshot-audio/earshot/internal/tempfile"
)

// Limits bound the resources that clients can use. A zero field takes its default.
type Limits struct {
	UploadBytes int64
	Seconds     float64       // the duration of an uploaded recording
	Timeout     time.Duration // for reading a request, and again for processing it
	Requests    int           // concurrent audio requests that have arrived, and are queued or running
}

// The default limits.
const (
	DefaultUploadBytes = 128 << 20
	DefaultSeconds     = 3600
	DefaultTimeout     = 2 * time.Minute
	DefaultRequests    = 128
)

func (l Limits) withDefaults() Limits {
	return Limits{
		cmp.Or(l.UploadBytes, DefaultUploadBytes), cmp.Or(l.Seconds, DefaultSeconds),
		cmp.Or(l.Timeout, DefaultTimeout), cmp.Or(l.Requests, DefaultRequests),
	}
}

// A limiter bounds concurrent work. A request takes its slots only after its upload
// is complete, so a slow client holds only a connection, a buffer and the bytes that it sent.
type limiter struct {
	requestSlots, workerSlots chan struct{}
	spoolQuota                *semaphore.Weighted // bytes of uploads on disk
	timeout                   time.Duration
}

func newLimiter(l Limits) *limiter {
	const (
		workersPerCore = 2 // so that a long recording does not block all others
		quotaUploads   = 8 // of the maximum size
	)
	return &limiter{
		requestSlots: make(chan struct{}, l.Requests),
		workerSlots:  make(chan struct{}, workersPerCore*runtime.GOMAXPROCS(0)),
		spoolQuota:   semaphore.NewWeighted(quotaUploads * l.UploadBytes),
		timeout:      l.Timeout,
	}
}

var errOverloaded error = httpErrorf(http.StatusTooManyRequests, "the server is overloaded; try again shortly")

// runTask calls task once a worker slot is free. It waits for at most half of the timeout.
func (l *limiter) runTask(ctx context.Context, task func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, l.timeout)
	defer cancel()
	select {
	case l.workerSlots <- struct{}{}:
		defer func() { <-l.workerSlots }()
	case <-time.After(l.timeout / 2):
		return errOverloaded
	case <-ctx.Done():
		return errOverloaded
	}
	err := task(ctx)
	if err != nil && ctx.Err() == context.DeadlineExceeded {
		const format = "processing exceeded the timeout of %v; send a shorter recording"
		return httpErrorf(http.StatusRequestEntityTooLarge, format, l.timeout)
	}
	return err
}

// admitAndRunTask is runTask if a request slot is free.
func (l *limiter) admitAndRunTask(ctx context.Context, task func(context.Context) error) error {
	select {
	case l.requestSlots <- struct{}{}:
		defer func() { <-l.requestSlots }()
		return l.runTask(ctx, task)
	default:
		return errOverloaded
	}
}

// An audioRequest is a recording, uploaded or in the workspace, and the request's parameters.
type audioRequest struct {
	file        *os.File
	name        string
	attachments map[string][]*audioRequest // further uploads, by form field
	parameters
}

// An audioHandler runs in a worker slot.
type audioHandler func(context.Context, http.ResponseWriter, *audioRequest) error

// withRecording passes h the workspace's recording whose ID is in the path.
func (s *Server) withRecording(h audioHandler) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		return s.limiter.admitAndRunTask(r.Context(), func(ctx context.Context) error {
			file, name, err := s.Workspace.OpenRecording(ctx, parseID(r))
			if err != nil {
				return err
			}
			defer file.Close()
			return h(ctx, w, &audioRequest{file: file, name: name, Values: r.URL.Query()})
		})
	}
}

// withUpload passes h the uploaded recording. It uses a temporary file, so that
// the audio is decoded exactly as on the command line. A form may have further files in attachmentFields.
func (s *Server) withUpload(h audioHandler, attachmentFields ...string) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		if r.ContentLength > s.Limits.UploadBytes {
			return &http.MaxBytesError{Limit: s.Limits.UploadBytes}
		}
		if len(s.limiter.requestSlots) == cap(s.limiter.requestSlots) {
			return errOverloaded
		}
		spooler := &spooler{quota: s.limiter.spoolQuota}
		defer spooler.removeAll()
		upload := &audioRequest{Values: r.URL.Query(), attachments: map[string][]*audioRequest{}}
		limited := *r
		body := stallReader{r.Body, http.NewResponseController(w), time.Now().Add(s.Limits.Timeout)}
		limited.Body = http.MaxBytesReader(w, body, s.Limits.UploadBytes)
		if err := upload.readBody(&limited, spooler, attachmentFields); err != nil {
			return wrapReadError("the upload", err)
		}
		upload.name = cmp.Or(upload.Get("name"), upload.name, "-")
		return s.limiter.admitAndRunTask(r.Context(), func(ctx context.Context) error { return h(ctx, w, upload) })
	}
}

// A stallReader fails a body that pauses for long, or is incomplete at its deadline, which frees its share of
// the quota.
type stallReader struct {
	io.ReadCloser
	controller *http.ResponseController
	deadline   time.Time
}

func (r stallReader) Read(p []byte) (int, error) {
	const stallTimeout = 30 * time.Second
	_ = r.controller.SetReadDeadline(time.Now().Add(min(stallTimeout, time.Until(r.deadline))))
	n, err := r.ReadCloser.Read(p)
	if err == io.EOF {
		_ = r.controller.SetReadDeadline(time.Time{}) // or it would cancel the request while that is processed
	}
	return n, err
}

// readBody spools the body or, for a multipart form, its one file. Other fields become parameters.
func (a *audioRequest) readBody(r *http.Request, spooler *spooler, attachmentFields []string) error {
	const maxParts, maxFieldBytes = 64, 4 << 10
	form, err := r.MultipartReader()
	if errors.Is(err, http.ErrNotMultipart) {
		a.file, err = spooler.spool(r.Body)
	}
	if err != nil || a.file != nil {
		return err
	}
	for range maxParts {
		part, err := form.NextPart()
		switch {
		case err == io.EOF: //nolint:errorlint // a wrapped EOF means that the form is truncated
			if a.file == nil {
				a.file, err = spooler.spool(http.NoBody)
				return err
			}
			return nil
		case err != nil:
		case part.FileName() == "" && part.FormName() != "file":
			var value []byte
			value, err = io.ReadAll(http.MaxBytesReader(nil, part, maxFieldBytes))
			a.Add(part.FormName(), string(value))
		case slices.Contains(attachmentFields, part.FormName()):
			attachment := &audioRequest{name: part.FileName()}
			attachment.file, err = spooler.spool(part)
			a.attachments[part.FormName()] = append(a.attachments[part.FormName()], attachment)
		case a.file != nil:
			err = errors.New("the form has several files; send one per request")
		default:
			a.name = part.FileName()
			a.file, err = spooler.spool(part)
		}
		if err != nil {
			return err
		}
	}
	return fmt.Errorf("the form has too many parts, expected fewer than %d", maxParts)
}

// A spooler holds a request's temporary files, whose size counts against the quota for all uploads.
type spooler struct {
	files []*tempfile.File
	quota *semaphore.Weighted
	size  int64
}

var writerPool = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, 64<<10) }}

// spool copies r to a new file.
func (s *spooler) spool(r io.Reader) (*os.File, error) {
	file, err := tempfile.Create()
	if err != nil {
		return nil, httpError{err, http.StatusInsufficientStorage}
	}
	s.files = append(s.files, file)
	writer := writerPool.Get().(*bufio.Writer)
	defer writerPool.Put(writer)
	writer.Reset(s)
	if _, err := writer.ReadFrom(r); err != nil {
		return nil, err
	}
	return file.File, writer.Flush()
}

// Write appends to the latest file.
func (s *spooler) Write(p []byte) (int, error) {
	if !s.quota.TryAcquire(int64(len(p))) {
		return 0, errOverloaded
	}
	s.size += int64(len(p))
	file := s.files[len(s.files)-1]
	n, err := file.Write(p)
	if err != nil {
		err = httpErrorf(http.StatusInsufficientStorage, "cannot store the upload: %w", files.Cause(file.Name(), err))
	}
	return n, err
}

func (s *spooler) removeAll() {
	for _, file := range s.files {
		file.Remove()
	}
	s.quota.Release(s.size)
}

// openStream fails if any parameter parsed so far is invalid.
func (a *audioRequest) openStream(ctx context.Context, o audio.Options) (*audio.Stream, error) {
	if a.err != nil {
		return nil, a.err
	}
	stream, err := audio.OpenFile(ctx, a.file, a.name, o)
	if isInternalError(err) {
		err = httpError{err, http.StatusUnprocessableEntity} // such as a missing channel
	}
	return stream, err
}

// processAudio returns the result of process for the whole recording, unless it is longer than
// maxSeconds. A small file can hold days of audio, and its header need not state the duration.
func processAudio[T any](
	ctx context.Context, a *audioRequest, o audio.Options, maxSeconds float64, process func(*audio.Stream) (T, error),
) (result T, err error) {
	newTooLongError := func() error {
		return httpErrorf(http.StatusRequestEntityTooLarge, "%s: longer than the limit of %g s", a.name, maxSeconds)
	}
	o.End = maxSeconds + 1
	stream, err := a.openStream(ctx, o)
	if err != nil {
		return result, err
	}
	defer stream.Close()
	if info := stream.Info(); !info.Estimated && info.Seconds() > maxSeconds {
		return result, newTooLongError()
	}
	result, err = process(stream)
	// The duration is exact once the end of the file has been read.
	if info := stream.Info(); err == nil && (info.Estimated || info.Frames < 0 || info.Seconds() > maxSeconds) {
		return result, newTooLongError()
	}
	return result, err
}
