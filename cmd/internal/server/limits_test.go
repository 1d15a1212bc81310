package server

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/earshot-audio/earshot/internal/testkit"
)

// newChunkedBody hides a body's length, so that it is sent in chunks.
func newChunkedBody(content []byte) io.Reader { return io.MultiReader(bytes.NewReader(content)) }

func TestUploadSizeIsLimited(t *testing.T) {
	hum := synthesizeWAV("hum", 0)
	s := startServer(t, Options{Limits: Limits{UploadBytes: int64(len(hum))}})
	larger := append(synthesizeWAV("hum", 0), 0)
	s.assertRequest("POST", "/v1/classify", hum, 200, "hum")
	s.assertRequest("POST", "/v1/classify", larger, 413, "larger than the limit")
	s.assertRequest("POST", "/v1/classify", newChunkedBody(larger), 413, "larger than the limit")
	s.assertResponse(s.newFormRequest("/v1/classify", larger), 413, "larger than the limit")

	// Simulate other uploads that nearly exhaust the quota.
	must(0, s.limiter.spoolQuota.Acquire(t.Context(), int64(7*len(hum)+1)))
	s.assertRequest("POST", "/v1/classify", hum, 429, "try again")
}

func TestUploadDurationIsLimited(t *testing.T) {
	s := startServer(t, Options{Limits: Limits{Seconds: 2}})
	tone := func(seconds float64) []byte { return testkit.WAV(rate, testkit.Tone(rate, seconds, 300)) }
	s.assertRequest("POST", "/v1/classify", tone(2), 200, "")
	s.assertRequest("POST", "/v1/classify", tone(2.01), 413, "longer than the limit of 2 s")

	// An encoder that writes to a pipe cannot state the duration in the header.
	for _, format := range []string{"flac", "adts"} {
		for seconds, expected := range map[float64]int{1.5: 200, 2.5: 413, 20: 413} {
			encoder := exec.Command(testkit.Program(t, "ffmpeg"), "-v", "error", "-i", "-", "-f", format, "-")
			encoder.Stdin = bytes.NewReader(tone(seconds))
			s.assertRequest("POST", "/v1/detect", must(encoder.Output()), expected, "")
		}
		testkit.Slow(t)
	}
}

func TestRequestsTimeOut(t *testing.T) {
	s := startServer(t, Options{Limits: Limits{Timeout: 300 * time.Millisecond}})
	stalled := must(net.Dial("tcp", s.url[len("http://"):]))
	defer stalled.Close()
	fmt.Fprint(stalled, "POST /v1/classify HTTP/1.1\r\nHost: localhost\r\nContent-Length: 1000\r\n\r\nRIFF")
	if response, _ := io.ReadAll(stalled); !bytes.HasPrefix(response, []byte("HTTP/1.1 408")) {
		t.Errorf("the response to a stalled upload is %q, expected 408", response)
	}

	blockUntilDone := func(ctx context.Context, _ http.ResponseWriter, _ *audioRequest) error {
		<-ctx.Done()
		return ctx.Err()
	}
	s.mux.Handle("POST /endless", s.adaptHandler(s.withUpload(blockUntilDone)))
	s.assertRequest("POST", "/endless", synthesizeWAV("hum", 0), 413, "timeout of 300ms")

	occupyWorkers(s.limiter)
	s.assertRequest("POST", "/v1/classify", synthesizeWAV("hum", 0), 429, "try again")
}

// occupyWorkers takes every worker slot until release is called.
func occupyWorkers(l *limiter) (release func()) {
	for range cap(l.workerSlots) {
		l.workerSlots <- struct{}{}
	}
	return func() {
		for range cap(l.workerSlots) {
			<-l.workerSlots
		}
	}
}

func TestOverloadIsRejectedInBoundedMemory(t *testing.T) {
	const maxRequests, clientCount, size = 8, 40, 2 << 20
	s := startServer(t, Options{Limits: Limits{Requests: maxRequests}})
	content := append(synthesizeWAV("hum", 0), make([]byte, size)...)
	measureHeap := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	loadSpec() // so that it does not count as growth
	initialHeap := measureHeap()
	release := occupyWorkers(s.limiter)
	statuses := make(chan int, clientCount)
	var requests sync.WaitGroup
	for range clientCount {
		requests.Go(func() {
			status, _ := s.sendRequest(s.newRequest("POST", "/v1/classify", content))
			statuses <- status
		})
	}
	waitUntil(t, func() bool { return len(statuses) == clientCount-maxRequests })
	if growth := measureHeap() - initialHeap; growth > maxRequests*size/4 {
		t.Errorf("%d queued uploads of %d bytes hold %d bytes of heap", maxRequests, size, growth)
	}
	s.assertRequest("GET", "/healthz", nil, 200, "ok")
	release()
	requests.Wait()
	for i := range clientCount {
		isRejected := i < clientCount-maxRequests
		if actual := <-statuses; isRejected && actual != 429 || !isRejected && actual != 200 {
			t.Errorf("response %d has status %d", i, actual)
		}
	}
}

func TestShutdownCompletesRequestsInFlight(t *testing.T) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	s := testServer{New(Options{Models: getModels(t)}), t, "http://" + listener.Addr().String()}
	ctx, cancel := context.WithCancel(t.Context())
	serveErr, statuses := make(chan error, 1), make(chan int)
	release := occupyWorkers(s.limiter)
	go func() { serveErr <- s.Serve(ctx, listener) }()
	go func() {
		status, _ := s.sendRequest(s.newRequest("POST", "/v1/classify", synthesizeWAV("hum", 0)))
		statuses <- status
	}()
	waitUntil(t, func() bool { return len(s.limiter.requestSlots) == 1 })
	cancel()
	waitUntil(t, func() bool { return listener.(*net.TCPListener).SetDeadline(time.Time{}) != nil }) // it is closed
	if len(serveErr) > 0 {
		t.Error("Serve returned before the request completed")
	}
	release()
	if status, err := <-statuses, <-serveErr; status != 200 || err != nil {
		t.Errorf("status is %d and Serve returned %v, expected 200 and nil", status, err)
	}
}

func TestStalledUploadsBlockNoOtherClient(t *testing.T) {
	const maxRequests = 4
	s := startServer(t, Options{Limits: Limits{Requests: maxRequests}})
	for range 2 * maxRequests {
		stalled := must(net.Dial("tcp", s.url[len("http://"):]))
		t.Cleanup(func() { _ = stalled.Close() })
		const header = "POST /v1/classify HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n"
		fmt.Fprint(stalled, header+"Expect: 100-continue\r\n\r\n")
		if status := must(bufio.NewReader(stalled).ReadString('\n')); !strings.Contains(status, " 100 ") {
			t.Fatalf("the status is %q, expected 100", status)
		}
	}
	s.assertRequest("POST", "/v1/classify", synthesizeWAV("hum", 0), 200, "hum")
}
