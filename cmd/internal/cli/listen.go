package cli

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/earshot-audio/earshot"
	"github.com/earshot-audio/earshot/listen"
)

// These keep passwords off the command line.
const mqttPasswordVariable, sourcePasswordVariable = "EARSHOT_MQTT_PASSWORD", "EARSHOT_SOURCE_PASSWORD"

// A listenCommand holds what its sources share.
type listenCommand struct {
	*app
	sources    []*listenSource
	models     map[string]*earshot.Model    // by the value of -m
	clipStores map[string]*listen.ClipStore // by absolute path

	mu      sync.Mutex // guards the printer
	printer *printer[namedNotification]
}

func newListenCommand(a *app) *cobra.Command {
	c := &listenCommand{app: a, models: map[string]*earshot.Model{}, clipStores: map[string]*listen.ClipStore{}}
	cmd := &cobra.Command{
		Use:   "listen {[-m MODEL] [SOURCE] | --config FILE}",
		Short: "Report events live, from a microphone, a camera or a pipe",
		Long: `Report each event as it starts, and again when it ends, until Ctrl-C. SOURCE is

  mic, mic:DEVICE or pulse:DEVICE    a microphone (needs ffmpeg)
  rtsp://..., http://..., rtmp://... a camera or other stream (needs ffmpeg)
  - or a path                        a pipe or file: WAV, or raw samples with --raw

Without one, it is standard input, or the microphone if that is a terminal. A
microphone or stream that fails or stalls is opened again, and the gap is logged.

With --mqtt each class becomes a binary sensor in Home Assistant. A URL that has only a
user takes its password from ` + mqttPasswordVariable + ` or ` + sourcePasswordVariable + `.

The built-in model also recognises smoke alarms. This is no safety device.`,
		Example: `  earshot listen --only dog,glass_breaking,smoke_alarm --references chimes/ --clips clips/
  earshot listen rtsp://user:password@camera/stream --mqtt mqtt://user@broker --name porch
  earshot listen --config home.toml
  arecord -f S16_LE -r 16000 -t raw | earshot listen --raw s16le --rate 16000 --format json`,
		Args: cobra.MaximumNArgs(1),
	}
	source := c.newSource(cmd)
	configPath := cmd.Flags().String("config", "", "take several sources and their settings from this TOML `FILE`")
	isCheck := cmd.Flags().Bool("check", false, "only check the settings, and exit")

	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if cmd.Flags().Changed("config") {
			err = c.loadConfig(cmd, *configPath, args)
		} else {
			if len(args) > 0 {
				source.address = args[0]
			} else if isTerminal(a.stdin) && source.rawEncoding == "" {
				source.address = "mic"
			}
			c.sources, err = []*listenSource{source}, source.prepare(cmd.Context())
		}
		if err != nil || *isCheck {
			return err
		}
		if a.threads == 0 {
			runtime.GOMAXPROCS(1) // scheduling a second core costs more than the detection itself
		}
		return c.run(cmd.Context())
	}
	return cmd
}

func (c *listenCommand) run(ctx context.Context) error {
	defer c.drawMeter("")
	c.printer = newPrinter(c.app, c.buildCells)
	group, ctx := errgroup.WithContext(ctx)
	for _, source := range c.sources {
		group.Go(func() error { return source.run(ctx) })
	}
	return group.Wait()
}

// A namedNotification is what listen prints and publishes.
type namedNotification struct {
	listen.Notification
	Name string `json:"name,omitzero"` // --name
}

func (c *listenCommand) printNotification(n namedNotification) error {
	c.drawMeter("")
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.printer.printAll(n)
}

// buildCells gives each row the columns that any source needs.
func (c *listenCommand) buildCells(n namedNotification) []cell {
	cells := []cell{textCell("time", n.Time.String()), textCell("state", n.State), numberCell("id", n.ID, 0)}
	n.Probability = cmp.Or(n.Probability, math.NaN()) // an empty cell, for a match or a loud sound
	cells = append(cells, eventCells(n.Event)...)
	if len(c.sources) > 1 {
		cells = append(cells, textCell("name", n.Name))
	}
	for _, s := range c.sources {
		if s.listener.Model != nil && s.listener.Model.ScoresNovelty() {
			cells = appendDiagnosis(cells, s.listener.Model, n.Diagnosis)
			break
		}
	}
	if slices.ContainsFunc(c.sources, func(s *listenSource) bool { return len(s.listener.References) > 0 }) {
		cells = append(cells, numberCell("score", cmp.Or(n.Score, math.NaN()), 1))
	}
	if len(c.clipStores) > 0 {
		cells = append(cells, textCell("clip", n.Clip))
	}
	return cells
}

func (c *listenCommand) logWithTime(message string) {
	c.drawMeter("")
	c.logf("%s %s", time.Now().Format(time.RFC3339), message)
}

const meterSegments, decibelsPerSegment = 40, 2

func (c *listenCommand) showLevel(dBFS float64) {
	if c.stderrIsTerminal && len(c.sources) == 1 {
		filled := min(max(meterSegments+int(dBFS/decibelsPerSegment), 0), meterSegments)
		c.drawMeter(fmt.Sprintf("[%-*s] %4.0f dBFS", meterSegments, strings.Repeat("#", filled), dBFS))
	}
}

// drawMeter overwrites the level meter, on a terminal's last line. An empty text erases it.
func (c *listenCommand) drawMeter(text string) {
	if c.stderrIsTerminal {
		fmt.Fprintf(c.stderr, "%-*s\r", meterSegments+len("[] -120 dBFS"), text)
	}
}
