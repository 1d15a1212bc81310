package cli

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/builtin"
	"github.com/earshot-audio/earshot/cmd/internal/homeassistant"
	"github.com/earshot-audio/earshot/cmd/internal/review"
	"github.com/earshot-audio/earshot/internal/files"
	"github.com/earshot-audio/earshot/internal/table"
	"github.com/earshot-audio/earshot/listen"
	"github.com/earshot-audio/earshot/match"
)

// noModelName is the value of -m that leaves only references and loudness.
const noModelName = "none"

// defaultHoldSeconds bridges the pauses of an alarm, of which the longest is about 5 s.
const defaultHoldSeconds = 6

// newSource adds the flags of one source to cmd.
func (c *listenCommand) newSource(cmd *cobra.Command) *listenSource {
	s := &listenSource{listenCommand: c, cmd: cmd, address: stdioPath, stallSeconds: 10}
	s.password, s.brokerPassword = os.Getenv(sourcePasswordVariable), os.Getenv(mqttPasswordVariable)
	l, flags := &s.listener, cmd.Flags()
	addModelFlag(cmd, &s.modelPath, "the `MODEL` file, or "+noModelName+" (default the built-in detector)")
	addEventFlags(cmd, &l.Options)
	s.applyChannel = addChannelFlag(cmd)
	flags.StringArrayVarP(&s.referencePaths, "references", "r", nil,
		"also report these exact sounds, by their files' names: a `DIR` or one file; may be repeated")
	flags.Func("loudness-threshold", "also report any sound above this level, in `DBFS`, as "+listen.Loud,
		func(text string) error {
			level, err := parseLevel(text)
			l.LoudnessThreshold = &level
			return err
		})
	l.Controls = listen.Controls{
		HoldSeconds: addControlFlag(cmd, "hold-time",
			fmt.Sprintf("join events that are at most `TIME` apart (default %ds)", defaultHoldSeconds), parseSeconds),
		MinSeconds: addControlFlag(cmd, "min-duration", "omit events that are shorter than `TIME`", parseSeconds),
		MinLevels:  addControlFlag(cmd, "min-level", "omit events below this level, in `DBFS`", parseLevel),
	}
	l.Controls.HoldSeconds[""] = defaultHoldSeconds
	flags.StringVar(&s.clipDirectory, "clips", "", "save each event's audio in this `DIR`, in a subdirectory per label")
	flags.Float64Var(&s.clipMebibytes, "clip-budget", 1024, "delete the oldest clips beyond `N` MiB")
	addZoneFlag(cmd, &l.Options.Zone)
	addRateFlag(cmd, &s.rawRate, "the rate of --raw samples")
	addSecondsFlag(cmd, &s.stallSeconds, "stall", "count a source as lost after this long without audio")
	flags.StringVar(&s.rawEncoding, "raw", "", "read headerless samples in this `ENCODING`, such as s16le or f32le")
	flags.IntVar(&s.rawChannels, "channels", 1, "--raw samples have `N` channels")
	flags.StringVar(&s.brokerURL, "mqtt", "", "publish to the broker at this `URL`, as in mqtt://user:password@host")
	flags.StringVar(&s.name, "name", "",
		"the source's `NAME`, in MQTT, JSON and clips (default from the host and source)")
	flags.StringVar(&s.caPath, "ca-file", "",
		"also trust the certificates in this PEM `FILE`, for a stream or the broker")
	flags.BoolVar(&s.isInsecure, "insecure", false,
		"do not verify the stream's certificate, as for a self-signed camera")
	return s
}

// addControlFlag adds a flag that takes VALUE for all classes, or CLASS=VALUE.
func addControlFlag(cmd *cobra.Command, name, usage string, parse func(string) (float64, error)) map[string]float64 {
	values := map[string]float64{}
	cmd.Flags().Func(name, usage+"; for one class, begin with CLASS=", func(text string) (err error) {
		separator := strings.LastIndex(text, "=")
		values[text[:max(0, separator)]], err = parse(strings.TrimSpace(text[separator+1:]))
		return err
	})
	return values
}

func parseSeconds(text string) (float64, error) {
	var value seconds
	err := value.Set(text)
	return float64(value), err
}

func parseLevel(text string) (float64, error) {
	level, err := strconv.ParseFloat(text, 64)
	if err != nil || !(level >= -120 && level <= 0) {
		return 0, errors.New("give a level from -120 to 0 dBFS, such as -40")
	}
	return level, nil
}

// A flagError is an error in the value of a flag, which a configuration file gives a line.
type flagError struct {
	error
	name string
}

func (e flagError) Unwrap() error { return e.error }

// prepare validates the source's settings, and loads what they name.
func (s *listenSource) prepare(ctx context.Context) error {
	for _, step := range []struct {
		flag string
		run  func(context.Context) error
	}{
		{"url", s.parseAddress},
		{"", s.validateFlags},
		{"mqtt", s.parseBroker},
		{"ca-file", s.loadTLSConfig},
		{"model", s.loadModel},
		{"references", s.loadReferences},
		{"", s.validateLabels},
		{"clips", s.openClips},
	} {
		if err := step.run(ctx); err != nil {
			return flagError{err, step.flag}
		}
	}
	return nil
}

// addPassword completes a URL that has only a user, and reports whether it did.
func addPassword(u *url.URL, password string) bool {
	if _, hasPassword := u.User.Password(); hasPassword || u.User == nil || password == "" {
		return false
	}
	u.User = url.UserPassword(u.User.Username(), password)
	return true
}

func (s *listenSource) parseAddress(context.Context) (err error) {
	address := s.address
	if u, err := audio.ParseURL(address); err == nil && addPassword(u, s.password) {
		// The rest keeps its spelling, which cameras depend on.
		address, s.isPrivate = u.Scheme+"://"+u.User.String()+address[strings.LastIndex(address, "@"):], true
	}
	if s.live, err = audio.ParseLive(address); s.live != nil {
		s.live.IsPrivate = s.isPrivate
	}
	return err
}

func (s *listenSource) validateFlags(context.Context) error {
	cmd, live := s.cmd, s.live
	isSecure := live != nil && (live.IsSecure() || strings.HasPrefix(live.String(), "http:")) // which may redirect
	isBrokerSecure := strings.HasPrefix(s.brokerURL, "mqtts:") || strings.HasPrefix(s.brokerURL, "wss:")
	switch {
	case s.isInsecure && !isSecure:
		return rejectFlags(cmd, "it requires an https, rtsps or rtmps source", "insecure")
	case s.caPath != "" && !isBrokerSecure && (!isSecure || s.isInsecure):
		return rejectFlags(cmd, "no certificate is verified", "ca-file")
	case s.stallSeconds < 1 || s.stallSeconds > (24*time.Hour).Seconds():
		return Usagef("--stall is %g s; give from 1s to 24h", s.stallSeconds)
	case !(s.clipMebibytes >= 1 && s.clipMebibytes <= maxFlagValue):
		return Usagef("--clip-budget is %g; give 1 MiB or more", s.clipMebibytes)
	case s.clipDirectory == "" && cmd.Flags().Changed("clip-budget"):
		return rejectFlags(cmd, "it requires --clips", "clip-budget")
	case s.modelPath == noModelName && cmd.Flags().Changed("channel"):
		return rejectFlags(cmd, "it requires a model", "channel")
	case live != nil:
		return rejectFlags(cmd, "the source declares its sample format", "raw", "rate", "channels")
	case s.rawEncoding == "":
		return rejectFlags(cmd, "it requires --raw", "rate", "channels")
	case s.rawRate == 0:
		return Usagef("--raw needs --rate, since raw samples have no header")
	}
	return nil
}

func (s *listenSource) parseBroker(context.Context) (err error) {
	if s.brokerURL == "" {
		return nil
	}
	if !strings.Contains(s.brokerURL, "://") {
		s.brokerURL = "mqtt://" + s.brokerURL
	}
	if s.broker, err = audio.ParseURL(s.brokerURL); err != nil {
		return Usagef("--mqtt: %w", err)
	}
	addPassword(s.broker, s.brokerPassword)
	_, err = homeassistant.GetDefaultPort(s.broker.Scheme)
	return err
}

// loadTLSConfig trusts the system's roots, and those of --ca-file.
func (s *listenSource) loadTLSConfig(context.Context) error {
	if s.tlsConfig = new(tls.Config); s.caPath == "" {
		return nil
	}
	certificates, readErr := os.ReadFile(s.caPath)
	roots, err := x509.SystemCertPool()
	if err := cmp.Or(readErr, err); err != nil {
		return err
	}
	if !roots.AppendCertsFromPEM(certificates) {
		return fmt.Errorf("%s: expected certificates in PEM format", s.caPath)
	}
	s.tlsConfig.RootCAs = roots
	return nil
}

func (s *listenSource) loadModel(context.Context) (err error) {
	if s.modelPath == noModelName {
		return nil
	}
	if s.models[s.modelPath] == nil {
		s.models[s.modelPath], err = loadModel(s.modelPath, builtin.Detector)
	}
	s.listener.Model, err = s.applyChannel(s.models[s.modelPath], err)
	return err
}

func (s *listenSource) loadReferences(ctx context.Context) error {
	paths, err := listRecordings(s.referencePaths)
	if err != nil || len(paths) == 0 {
		return err
	}
	for _, path := range paths {
		r, warnings, err := match.ReadReference(ctx, path)
		if err != nil {
			return err
		}
		s.reportWarnings(path, warnings)
		r.Name = table.Normalize(strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)))
		s.listener.References = append(s.listener.References, r)
		if _, err := match.New(s.listener.References, match.DefaultThreshold); err != nil { // which limits their size
			return err
		}
	}
	return nil
}

func (s *listenSource) validateLabels(context.Context) (err error) {
	if s.labels, err = s.listener.Labels(); err != nil {
		return usageError{err}
	}
	return nil
}

// openClips shares a directory's store among its sources.
func (s *listenSource) openClips(ctx context.Context) error {
	if s.clipDirectory == "" {
		return nil
	}
	directory := files.Absolute(s.clipDirectory)
	for _, other := range s.sources {
		if other.listener.Clips != nil && other.listener.Clips == s.clipStores[directory] &&
			other.clipMebibytes != s.clipMebibytes {
			return fmt.Errorf("%s has another --clip-budget for the source %q", s.clipDirectory, other.getName())
		}
	}
	if s.clipStores[directory] == nil {
		store, err := listen.OpenClipStore(ctx, directory, int64(s.clipMebibytes*(1<<20)))
		if err != nil {
			return err
		}
		store.IsProtected = func(name string) bool {
			hasDecision, err := review.HasDecision(context.WithoutCancel(ctx), directory, name)
			return hasDecision || err != nil
		}
		s.clipStores[directory] = store
	}
	s.listener.Clips, s.listener.ClipPrefix = s.clipStores[directory], s.getName()
	return nil
}
