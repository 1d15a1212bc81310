package cli

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/earshot-audio/earshot"
	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/builtin"
	"github.com/earshot-audio/earshot/cmd/internal/homeassistant"
	"github.com/earshot-audio/earshot/cmd/internal/review"
	"github.com/earshot-audio/earshot/internal/atomicfile"
	"github.com/earshot-audio/earshot/internal/files"
	"github.com/earshot-audio/earshot/listen"
)

// A listenSource is one source, with the settings that the command line or a configuration file gives it.
type listenSource struct {
	*listenCommand
	cmd      *cobra.Command // holds its flags
	listener listen.Listener

	address, name, modelPath    string
	password, brokerPassword    string
	rawEncoding                 string
	rawRate, rawChannels        int
	stallSeconds, clipMebibytes float64
	brokerURL, caPath           string
	clipDirectory               string
	referencePaths              []string
	isInsecure, isPrivate       bool
	applyChannel                func(*earshot.Model, error) (*earshot.Model, error)

	// These are set by prepare.
	live      *audio.Live // nil for a file or a pipe
	broker    *url.URL    // or nil
	tlsConfig *tls.Config
	labels    []string
}

// getName returns --name, or else one that is stable across runs and differs between a host's sources.
func (s *listenSource) getName() string {
	identity := s.address
	if u, err := audio.ParseURL(identity); err == nil {
		identity = u.Host + u.Path + u.RawQuery
	}
	hostname, _ := os.Hostname() // on failure, the checksum suffices
	return cmp.Or(s.name, fmt.Sprintf("%s-%04x", hostname, uint16(crc32.ChecksumIEEE([]byte(identity)))))
}

func (s *listenSource) log(message string) {
	if len(s.sources) > 1 {
		message = s.getName() + ": " + message
	}
	s.logWithTime(message)
}

func (s *listenSource) run(ctx context.Context) (err error) {
	l := &s.listener
	l.StallTimeout, l.Level, l.Log = toDuration(s.stallSeconds), s.showLevel, s.log
	l.Notify = func(n listen.Notification) error { return s.printNotification(namedNotification{n, s.name}) }
	setClasses := func([]string) {}
	if s.broker != nil {
		publisher, connectErr := s.connectToBroker(ctx)
		if connectErr != nil {
			return connectErr
		}
		defer func() { err = errors.Join(err, publisher.Close()) }()
		setClasses = publisher.SetClasses
	}
	watchCtx, cancel := context.WithCancel(ctx)
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer cancel()
	if l.Model != nil {
		watcher.Go(func() { s.watchModel(watchCtx, setClasses) })
	}
	if s.live != nil {
		s.live.TLS = s.tlsConfig.Clone()
		s.live.TLS.InsecureSkipVerify = s.isInsecure
		return l.Live(ctx, s.live)
	}
	stream, err := s.openStream(ctx)
	if err != nil {
		return err
	}
	defer stream.Close()
	return l.Stream(ctx, s.address, stream)
}

func (s *listenSource) openStream(ctx context.Context) (*audio.Stream, error) {
	if s.rawEncoding == "" {
		return audio.Open(ctx, s.address, s.listener.AudioOptions())
	}
	return audio.OpenRaw(ctx, s.address, s.rawEncoding, s.rawRate, s.rawChannels, s.listener.AudioOptions())
}

// connectToBroker also passes the listener's output to the publisher.
func (s *listenSource) connectToBroker(ctx context.Context) (*homeassistant.Publisher, error) {
	l := &s.listener
	device := homeassistant.Device{
		Name: s.getName(), Classes: s.labels, Version: getVersion(), HasNovelty: l.Model != nil &&
			l.Model.ScoresNovelty(),
	}
	device.IsPaused = s.clipDirectory != "" && files.IsRegular(s.getPausePath())
	l.SetPaused(device.IsPaused)
	publisher, err := homeassistant.Connect(ctx, s.broker, s.tlsConfig, device, s.log, s.setPaused)
	if err != nil {
		return nil, err
	}
	l.Available, l.Muted, l.Novelty = publisher.PublishAvailability, publisher.PublishProblem, publisher.PublishNovelty
	l.Level = func(dBFS float64) {
		publisher.PublishLevel(dBFS)
		s.showLevel(dBFS)
	}
	l.Notify = func(n listen.Notification) error {
		publisher.PublishEvent(n.Label, n.State == listen.Start, namedNotification{n, s.name})
		return s.printNotification(namedNotification{n, s.name})
	}
	return publisher, nil
}

// getPausePath returns a file that exists during a pause, so that nothing is recorded after a restart without
// the broker.
func (s *listenSource) getPausePath() string {
	return filepath.Join(s.clipDirectory, ".paused-"+files.EscapeName(s.getName()))
}

func (s *listenSource) setPaused(isPaused bool) {
	s.listener.SetPaused(isPaused)
	var err error
	if s.clipDirectory != "" && isPaused {
		err = atomicfile.Write(s.getPausePath(), func(io.Writer) error { return nil })
	} else if s.clipDirectory != "" && files.IsRegular(s.getPausePath()) {
		err = os.Remove(s.getPausePath())
	}
	if err != nil {
		s.log(fmt.Sprintf("the switch was not stored: %v", err))
	}
}

// A modelVersion is a value of -m, and the time at which that file was written.
type modelVersion struct {
	path     string
	modified time.Time
}

func getModelVersion(path string) modelVersion {
	if stat, err := os.Stat(path); err == nil {
		return modelVersion{path, stat.ModTime()}
	}
	return modelVersion{path: path}
}

// watchModel takes up the model that serve has chosen for the clips, or else a new file at -m, until ctx ends.
func (s *listenSource) watchModel(ctx context.Context, setClasses func([]string)) {
	const interval = 2 * time.Second
	current := getModelVersion(s.modelPath)
	findChoice := func(context.Context) (string, error) { return "", nil }
	if s.clipDirectory != "" {
		findChoice = review.WatchChoice(s.clipDirectory, s.models[s.modelPath])
	}
	for {
		// The store may be busy, and is then asked again.
		if path, err := findChoice(ctx); err == nil && getModelVersion(cmp.Or(path, s.modelPath)) != current {
			current = getModelVersion(cmp.Or(path, s.modelPath))
			model, err := loadModel(current.path, builtin.Detector)
			if err == nil {
				err = s.listener.ReplaceModel(model)
			}
			if err != nil {
				s.log(fmt.Sprintf("the model is unchanged: %v", err))
			} else {
				labels, _ := s.listener.Labels() // ReplaceModel has validated them
				setClasses(labels)
				s.log("now using the model " + cmp.Or(current.path, builtinDetectorName))
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(interval):
		}
	}
}
