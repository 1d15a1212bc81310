package tlsrelay

import (
	"bufio"
	"cmp"
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"
)

// serveHTTP is a reverse proxy for origin. The URLs in redirects and playlists are relayed too.
func (r *Relay) serveHTTP(listener net.Listener, origin *url.URL) {
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: r.config, DisableCompression: true}
	defer transport.CloseIdleConnections()
	proxy := &httputil.ReverseProxy{
		Transport: transport, FlushInterval: -1, ModifyResponse: r.rewriteResponse,
		Rewrite: func(request *httputil.ProxyRequest) {
			request.SetURL(origin)
			request.Out.URL.RawQuery = request.In.URL.RawQuery // cameras use queries that do not parse
		},
		ErrorHandler: func(w http.ResponseWriter, request *http.Request, err error) {
			if request.Context().Err() == nil {
				r.recordError(err)
			}
			w.WriteHeader(http.StatusBadGateway)
		},
		ErrorLog: log.New(io.Discard, "", 0), // ffmpeg reports a broken connection
	}
	server := &http.Server{
		Handler: proxy, ReadHeaderTimeout: time.Minute,
		BaseContext: func(net.Listener) context.Context { return r.ctx },
	}
	_ = server.Serve(listener) // it ends when the listener is closed
	_ = server.Close()
}

const playlistMagic = "#EXTM3U"

func (r *Relay) rewriteResponse(response *http.Response) error {
	const maxPlaylistBytes = 16 << 20
	if location, err := response.Location(); err == nil {
		response.Header.Set("Location", r.rewriteURLs(location.String(), ""))
	}
	body := bufio.NewReader(response.Body)
	response.Body = readCloser{body, response.Body}
	if head, _ := body.Peek(len(playlistMagic)); string(head) != playlistMagic {
		return nil
	}
	content, err := io.ReadAll(http.MaxBytesReader(nil, response.Body, maxPlaylistBytes))
	playlist := r.rewriteURLs(string(content), response.Request.URL.Scheme)
	response.StatusCode = http.StatusOK // ffmpeg asks for a range, which is no longer right
	response.Header.Del("Content-Range")
	response.Header.Set("Content-Length", strconv.Itoa(len(playlist)))
	response.Body = readCloser{strings.NewReader(playlist), response.Body}
	return err
}

type readCloser struct {
	io.Reader
	io.Closer
}

// originPattern matches the start of a URL that begins a line or a quoted attribute, up to its path.
// Its groups are what precedes it, the scheme, the user information and the host.
var originPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?im)(^|")(?:(https?):)?//([^\s/"@]*@)?([^\s/"?#]+)`)
})

// rewriteURLs points the URLs in a redirect or a playlist at the relay.
func (r *Relay) rewriteURLs(text, defaultScheme string) string {
	return originPattern().ReplaceAllStringFunc(text, func(match string) string {
		groups := originPattern().FindStringSubmatch(match)
		origin := &url.URL{Scheme: strings.ToLower(cmp.Or(groups[2], defaultScheme)), Host: groups[4]}
		scheme, address, err := r.Listen(origin)
		if err != nil {
			r.recordError(err)
			return groups[1] + "invalid:" // which ffmpeg is not allowed to open
		}
		return groups[1] + scheme + "://" + groups[3] + address
	})
}
