// Package tlsrelay makes TLS connections on behalf of ffmpeg, which speaks plain text to a loopback
// port. Depending on its version and the protocol, ffmpeg itself verifies no certificates.
package tlsrelay

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/url"
	"strings"
	"sync"
)

// A Relay listens on a loopback port for each server, until its context ends.
type Relay struct {
	ctx    context.Context
	config *tls.Config

	mu            sync.Mutex
	addressByHost map[string]string
	err           error
}

// New returns a relay whose connections use config, which may be nil.
func New(ctx context.Context, config *tls.Config) *Relay {
	return &Relay{ctx: ctx, config: config, addressByHost: map[string]string{}}
}

// defaultPorts are by scheme.
var defaultPorts = map[string]string{"https": "443", "rtmps": "443", "rtsps": "322"}

// IsSecure reports whether a scheme is one that a [Relay] serves.
func IsSecure(scheme string) bool { return defaultPorts[scheme] != "" }

// Listen returns the plain scheme and the loopback address that stand for those of a secure
// URL, or of an http one that leads to secure ones.
func (r *Relay) Listen(u *url.URL) (scheme, address string, err error) {
	const maxServers = 64 // that redirects and playlists may name
	scheme = strings.TrimSuffix(u.Scheme, "s")
	r.mu.Lock()
	defer r.mu.Unlock()
	if address, ok := r.addressByHost[u.Scheme+"://"+u.Host]; ok {
		return scheme, address, nil
	}
	if len(r.addressByHost) == maxServers {
		return "", "", fmt.Errorf("the stream uses more than %d servers", maxServers)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", "", err
	}
	context.AfterFunc(r.ctx, func() { _ = listener.Close() })
	if scheme == "http" {
		go r.serveHTTP(listener, &url.URL{Scheme: u.Scheme, Host: u.Host})
	} else {
		go r.serveTCP(listener, net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), defaultPorts[u.Scheme])))
	}
	r.addressByHost[u.Scheme+"://"+u.Host] = listener.Addr().String()
	return scheme, listener.Addr().String(), nil
}

// Err returns the first failure to reach a server, of which ffmpeg sees only the effect.
func (r *Relay) Err() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.err
}

func (r *Relay) recordError(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.err = cmp.Or(r.err, err)
}

func (r *Relay) serveTCP(listener net.Listener, address string) {
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		go r.forwardConnection(client, address)
	}
}

func (r *Relay) forwardConnection(client net.Conn, address string) {
	defer client.Close()
	server, err := (&tls.Dialer{Config: r.config}).DialContext(r.ctx, "tcp", address)
	if err != nil {
		r.recordError(err)
		return
	}
	defer server.Close()
	defer context.AfterFunc(r.ctx, func() { _ = server.Close() })()
	go func() {
		_, _ = io.Copy(server, client) // ffmpeg reports a broken connection
		_ = server.Close()
	}()
	_, _ = io.Copy(client, server)
}
