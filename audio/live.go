package audio

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net/url"
	"os"
	"path"
	"runtime"
	"slices"
	"strings"

	"github.com/earshot-audio/earshot/internal/redact"
	"github.com/earshot-audio/earshot/internal/tlsrelay"
)

// A Live source is a microphone or a network stream, read by ffmpeg. It can be reopened after an error.
type Live struct {
	// TLS configures the connections of https, rtsps and rtmps. If nil, the system's roots verify them.
	TLS *tls.Config
	// IsPrivate keeps a stream's URL out of ffmpeg's arguments, which other users can see. It needs ffmpeg 5 or later.
	IsPrivate bool

	url     *url.URL // nil for a microphone
	name    string
	input   ffmpegInput
	secrets []string
}

var (
	urlMarkerPattern = compileLazily(`://|:.*@`)
	urlPattern       = compileLazily(`\w+://\S+`)
	needsTLSPattern  = compileLazily(`Protocol '(https|tls)' not on whitelist`)
)

// ParseLive parses mic, mic:DEVICE, pulse:DEVICE, and RTSP, RTMP and HTTP URLs. It returns nil if
// source may be a path. No error includes source, which may contain a password.
func ParseLive(source string) (live *Live, err error) {
	kind, device, _ := strings.Cut(source, ":")
	switch _, statErr := os.Stat(source); {
	case statErr == nil:
		return nil, nil
	case kind == "mic" || kind == "pulse":
		live, err = newMicrophone(kind, device)
	case urlMarkerPattern().MatchString(source):
		live, err = newNetworkSource(source)
	}
	if live != nil {
		_, err = findFFmpeg()
	}
	return live, err
}

func newMicrophone(kind, device string) (*Live, error) {
	format, address := "alsa", cmp.Or(device, "default")
	switch {
	case kind == "mic" && runtime.GOOS != "darwin" && runtime.GOOS != "windows":
		address = "plug:{SLAVE='" + address + "'}" // ffmpeg asks for two channels at 48 kHz, which this converts to
	case kind == "pulse":
		format = kind
	case runtime.GOOS == "darwin":
		format, address = "avfoundation", ":"+address
	case runtime.GOOS == "windows" && device == "":
		return nil, errors.New(`expected mic:NAME; "ffmpeg -list_devices true -f dshow -i dummy" lists the names`)
	case runtime.GOOS == "windows":
		format, address = "dshow", "audio="+address
	}
	input := ffmpegInput{url: address, protocols: "none", formats: format, options: []string{"-f", format}}
	return &Live{name: kind + ":" + cmp.Or(device, "default"), input: input}, nil
}

// ParseURL is [url.Parse] for a URL that may contain a password, which no error includes.
func ParseURL(text string) (*url.URL, error) {
	u, err := url.Parse(text)
	// An unescaped /, ? or # in a password terminates the host, so the @ comes after it.
	if err != nil || u.Hostname() == "" || strings.Contains(u.EscapedPath()+u.RawQuery+u.EscapedFragment(), "@") {
		return nil, errors.New("the URL is not of the form scheme://user:password@host:port/path; " +
			"in a password or path, write / as %2F, ? as %3F, # as %23, % as %25 and @ as %40")
	}
	return u, nil
}

func newNetworkSource(source string) (*Live, error) {
	u, err := ParseURL(source)
	if err != nil {
		return nil, err
	}
	input := ffmpegInput{
		url:     u.Scheme + source[len(u.Scheme):],      // ffmpeg requires a lower-case scheme
		options: []string{"-analyzeduration", "500000"}, // µs; the default delays the first events by 5 s
	}
	switch u.Scheme {
	case "http", "https":
		input.protocols, input.formats = "http,tcp,crypto", selfContainedFormats+",hls"
	case "rtmp", "rtmps":
		input.protocols, input.formats = "rtmp,tcp", "flv,live_flv"
	case "rtsp":
		input.protocols, input.formats = "rtp,udp,tcp", "rtsp,mpegts"
		input.options = append(input.options, "-rtsp_flags", "prefer_tcp")
	case "rtsps":
		input.protocols, input.formats = "tcp", "rtsp,mpegts"
		input.options = append(input.options, "-rtsp_transport", "tcp")
	default:
		return nil, errors.New("the URL must begin with rtsp://, rtmp:// or http://, or with their TLS variants")
	}
	// Cameras also put passwords and tokens in paths and queries.
	password, _ := u.User.Password()
	secrets := []string{u.RawQuery, strings.TrimPrefix(u.EscapedPath(), "/"), password}
	return &Live{url: u, name: u.Scheme + "://" + u.Host, input: input, secrets: secrets}, nil
}

// String names the source without a URL's user, password, path or query.
func (l *Live) String() string { return l.name }

// Open connects, and blocks until audio arrives or ctx is cancelled.
func (l *Live) Open(ctx context.Context, o Options) (*Stream, error) {
	if l.url != nil && strings.HasPrefix(l.url.Scheme, "rtsp") {
		// This spares the video's bandwidth, but MPEG-TS has its audio within a video track.
		input := l.input
		input.options = append(slices.Clip(input.options), "-allowed_media_types", "audio")
		if stream, err := l.openInput(ctx, input, o); !errors.Is(err, ErrEmpty) {
			return stream, err
		}
	}
	return l.openInput(ctx, l.input, o)
}

func (l *Live) openInput(ctx context.Context, input ffmpegInput, o Options) (*Stream, error) {
	return openStream(ctx, l.name, o, func(r *recording) error {
		if l.IsSecure() {
			return l.openThroughRelay(r, input)
		}
		// Plain HTTP is relayed only if it leads to TLS, since ffmpeg accepts more servers than Go does.
		err := l.runFFmpeg(r, input)
		if err != nil && l.url != nil && r.ffmpeg != nil && needsTLSPattern().MatchString(r.ffmpeg.log.firstError) {
			return l.openThroughRelay(r, input)
		}
		return err
	})
}

// runFFmpeg passes a private URL and its options in a playlist of one entry, on standard input.
func (l *Live) runFFmpeg(r *recording, input ffmpegInput) error {
	if !l.IsPrivate || l.url == nil {
		return r.runFFmpeg(input)
	}
	quote := func(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
	var playlist strings.Builder
	playlist.WriteString("file " + quote(input.url) + "\n") // ParseURL allows no control characters
	for option := range slices.Chunk(input.options, 2) {
		playlist.WriteString("option " + option[0][1:] + " " + quote(option[1]) + "\n")
	}
	input.url, input.stdin = "pipe:0", strings.NewReader(playlist.String())
	input.protocols, input.formats = input.protocols+",pipe", input.formats+",concat"
	input.options = []string{"-f", "concat", "-safe", "0", "-analyzeduration", "500000"}
	return r.runFFmpeg(input)
}

// IsSecure reports whether the source is a stream over TLS.
func (l *Live) IsSecure() bool { return l.url != nil && tlsrelay.IsSecure(l.url.Scheme) }

func (l *Live) openThroughRelay(r *recording, input ffmpegInput) error {
	ctx, cancel := context.WithCancel(r.ctx)
	r.addCleanup(cancel)
	relay := tlsrelay.New(ctx, l.TLS)
	scheme, address, err := relay.Listen(l.url)
	if err != nil {
		return err
	}
	// The user and the path keep their spelling, which cameras depend on. ParseURL allows no @ in the latter.
	hostStart := max(strings.LastIndex(input.url, "@")+1, len(l.url.Scheme+"://"))
	userInfo, rest := input.url[len(l.url.Scheme):hostStart], input.url[hostStart:]
	input.url = scheme + userInfo + address + rest[strings.IndexAny(rest+"/", "/?#"):]
	if scheme == "rtmp" { // whose server may choose the application by its own name
		application := url.URL{Scheme: l.url.Scheme, Host: l.url.Host, Path: path.Dir(l.url.Path)}
		input.options = append(slices.Clip(input.options), "-rtmp_tcurl", application.String())
	}
	input.environment = []string{"no_proxy=*"} // a proxy would receive the plain text
	if err := l.runFFmpeg(r, input); err != nil {
		return cmp.Or(relay.Err(), err)
	}
	return nil
}

// RedactError formats an error from Open or its stream for a log, without any URL that ffmpeg echoed.
func (l *Live) RedactError(err error) string {
	text := strings.TrimPrefix(err.Error(), l.name+": ")
	if _, ffmpegMessage, found := strings.Cut(text, ffmpegErrorPrefix); found {
		text = ffmpegMessage
	}
	return redact.Words(urlPattern().ReplaceAllString(text, "the source"), l.secrets...)
}
