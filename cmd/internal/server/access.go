package server

import (
	"crypto/subtle"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// validateHost prevents DNS rebinding, in which another site's name resolves to this machine.
func (s *Server) validateHost(r *http.Request) error {
	host := strings.TrimSuffix((&url.URL{Host: r.Host}).Hostname(), ".")
	address, _ := netip.ParseAddr(host) // invalid if host is a name
	equalsHost := func(name string) bool { return strings.EqualFold(name, host) }
	isAllowedWithToken := address.IsValid() || slices.ContainsFunc(s.Hosts, equalsHost)
	if equalsHost("localhost") || address.IsLoopback() || s.Token != "" && !s.IsLocal && isAllowedWithToken {
		return nil
	}
	return httpErrorf(http.StatusForbidden, "unknown host %q; start the server with a token and --allow-host", host)
}

// validateOrigin rejects cross-origin requests, except for a link to the page.
func validateOrigin(r *http.Request) error {
	origin, site := r.Header.Get("Origin"), r.Header.Get("Sec-Fetch-Site")
	isOwnOrigin := strings.EqualFold(origin, "http://"+r.Host) || strings.EqualFold(origin, "https://"+r.Host)
	isOwnSite := site == "" || site == "none" || site == "same-origin"
	if (origin == "" || isOwnOrigin) && (isOwnSite || r.Method == http.MethodGet && r.URL.Path == "/") {
		return nil
	}
	return httpErrorf(http.StatusForbidden, "cross-origin request (Origin %.80q, Sec-Fetch-Site %.40q)", origin, site)
}

func (s *Server) requireToken(next handler) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		if !strings.EqualFold(scheme, "Bearer") {
			token = r.URL.Query().Get("token")
		}
		if s.Token == "" || subtle.ConstantTimeCompare([]byte(token), []byte(s.Token)) == 1 {
			return next(w, r)
		}
		w.Header().Set("WWW-Authenticate", "Bearer")
		return httpErrorf(http.StatusUnauthorized, "missing or invalid token; send 'Authorization: Bearer TOKEN'")
	}
}

// setSecurityHeaders restricts the page to its own scripts, and forbids parsing strings as HTML.
func setSecurityHeaders(h http.Header) {
	h.Set("Content-Security-Policy", "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'none'; "+
		"frame-ancestors 'none'; require-trusted-types-for 'script'")
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Referrer-Policy", "same-origin")
	h.Set("Cache-Control", "no-store")
}
