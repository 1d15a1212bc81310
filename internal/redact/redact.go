// Package redact removes the secrets of URLs from messages.
package redact

import (
	"net/url"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
)

const mask = "xxx"

// A URL that was taken for a path has lost one of its slashes. A password may hold any character.
var (
	passwordPattern = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`([a-zA-Z][a-zA-Z0-9]+:[/\\]{1,2}[^\s/\\:]*:)\S*@`)
	})
	urlPattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?s)[a-zA-Z][a-zA-Z0-9]+://.*`) })
)

// Passwords masks the password of each URL in text.
func Passwords(text string) string {
	if !strings.Contains(text, "@") {
		return text
	}
	return passwordPattern().ReplaceAllString(text, "${1}"+mask+"@")
}

// NewReplacer returns a replacer of each URL among args that has a user or a query, as a message may
// spell it, by its scheme and host. Cameras also take passwords in queries.
func NewReplacer(args []string) *strings.Replacer {
	var pairs []string
	for _, arg := range args {
		text := urlPattern().FindString(arg)
		scheme, rest, _ := strings.Cut(text, "://")
		if !strings.ContainsAny(rest, "@?") || strings.EqualFold(scheme, "s3") && !strings.Contains(rest, ":") {
			continue
		}
		host := mask
		// After an unescaped /, ? or # in a password, the parser would take part of that for the host.
		if u, err := url.Parse(text); err == nil && !strings.Contains(u.Path+u.RawQuery+u.Fragment, "@") {
			host = u.Host
		}
		quoted := strconv.Quote(text)
		for _, spelling := range []string{text, filepath.Clean(text), quoted[1 : len(quoted)-1]} {
			pairs = append(pairs, spelling, scheme+"://"+host, Passwords(spelling), scheme+"://"+host)
		}
	}
	return strings.NewReplacer(pairs...)
}

// Words masks each secret where it is not part of a longer word.
func Words(text string, secrets ...string) string {
	for _, secret := range secrets {
		if secret != "" {
			pattern := regexp.MustCompile(`(^|[^\pL\pN])` + regexp.QuoteMeta(strings.ToValidUTF8(secret, "\uFFFD")) +
				`($|[^\pL\pN])`)
			text = pattern.ReplaceAllString(text, "${1}"+mask+"${2}")
		}
	}
	return text
}
