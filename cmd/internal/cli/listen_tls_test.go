package cli

import (
	"bytes"
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/earshot-audio/earshot/internal/testkit"
)

const chirpsPattern = `"end","id":1,.*"label":"chirps"`

func synthesizeStream() []byte {
	sound := slices.Concat(testkit.Silence(16000, 3), testkit.Chirps(16000, 2, 1200), testkit.Silence(16000, 8))
	return testkit.WAV(16000, sound)
}

// startTLSServer returns a server whose self-signed certificate, at caPath, is valid for 127.0.0.1 but not localhost.
func startTLSServer(t *testing.T, handler http.HandlerFunc) (server *httptest.Server, caPath string) {
	testkit.Slow(t)
	testkit.Program(t, "ffmpeg")
	server = httptest.NewUnstartedServer(handler)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	return server, testkit.WriteFile(t, filepath.Join(t.TempDir(), "ca.pem"), certificate)
}

func TestListenSendsNothingToUntrustedServers(t *testing.T) {
	t.Parallel()
	server, caPath := startTLSServer(t, func(_ http.ResponseWriter,
		r *http.Request,
	) {
		t.Errorf("%s was requested", r.URL)
	})
	address := server.Listener.Addr().String()
	redirector := httptest.NewServer(http.RedirectHandler(server.URL, http.StatusFound))
	defer redirector.Close()
	startListen(t, redirector.URL).waitForOutput("not trusted")
	for _, scheme := range []string{"https", "rtsps", "rtmps"} {
		source := scheme + "://admin:hunter2@" + address + "/app/live"
		otherName := strings.Replace(source, "127.0.0.1", "localhost", 1)
		for _, args := range [][]string{{source}, {otherName, "--ca-file", caPath}} {
			p := startListen(t, args...)
			p.waitForOutput("not trusted.*certificate.*--ca-file")
			if err := p.Wait(); err == nil || strings.Contains(p.output(), "hunter2") {
				t.Errorf("%q: %v, expected a failure without the password:\n%s", args, err, p.output())
			}
		}
	}
}

func TestListenFollowsSecureRedirectsAndPlaylists(t *testing.T) {
	t.Parallel()
	var segment atomic.Pointer[[]byte]
	server, caPath := startTLSServer(t, func(w http.ResponseWriter, r *http.Request) {
		switch _, password, _ := r.BasicAuth(); {
		case r.URL.Path == "/0.ts":
			_, _ = w.Write(*segment.Load())
		case r.URL.Path == "/list.m3u8":
			w.Header().Set("Content-Type", "application/vnd.apple.mpegurl")
			fmt.Fprintf(w, "#EXTM3U\n#EXT-X-TARGETDURATION:13\n#EXTINF:13,\n//%s/0.ts\n#EXT-X-ENDLIST\n", r.Host)
		case password != "hunter2":
			w.Header().Set("WWW-Authenticate", `Basic realm="camera"`)
			w.WriteHeader(http.StatusUnauthorized)
		default:
			http.Redirect(w, r, "https://"+r.Host+"/list.m3u8", http.StatusFound)
		}
	})
	encoder := exec.Command("ffmpeg", "-v", "error", "-i", "-", "-c:a", "aac", "-f", "mpegts", "-")
	encoder.Stdin = bytes.NewReader(synthesizeStream())
	segment.Store(new(must(encoder.Output())))
	source := "https://admin:hunter2@" + server.Listener.Addr().String() + "/auth"
	startListen(t, source, "--ca-file", caPath, "--format", "json").waitForOutput(chirpsPattern)
	startListen(t, strings.Replace(source, "hunter2", "x", 1), "--insecure").waitForOutput("401 Unauthorized")
}

func TestListenToSecureRTSP(t *testing.T) {
	t.Parallel()
	server, caPath := startTLSServer(t, nil)
	for _, flag := range []string{"--insecure", "--ca-file=" + caPath} {
		listener := must(tls.Listen("tcp", "127.0.0.1:0", server.TLS))
		t.Cleanup(func() { _ = listener.Close() })
		go serveRTSP(listener, newPCMTrack(synthesizeStream()[len(testkit.WAV(16000, nil)):]))
		startListen(t, "rtsps://"+listener.Addr().String()+"/stream", flag,
			"--format=json").waitForOutput(chirpsPattern)
	}
}
