package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/earshot-audio/earshot/builtin"
	"github.com/earshot-audio/earshot/cmd/internal/review"
	"github.com/earshot-audio/earshot/cmd/internal/server"
	"github.com/earshot-audio/earshot/index"
)

const bytesPerMiB = 1 << 20

type serveCommand struct {
	*app
	server.Options
	workspaceOptions                           review.Options
	address, modelPath, indexPath, datasetPath string
	uploadMiB                                  int64
	timeoutSeconds                             float64
}

func newServeCommand(a *app) *cobra.Command {
	c := &serveCommand{app: a, timeoutSeconds: server.DefaultTimeout.Seconds()}
	c.Limits.Seconds = server.DefaultSeconds
	cmd := &cobra.Command{
		Use:   "serve [-m MODEL] [-i INDEX] [--dataset DATASET] [DIR]",
		Short: "Serve a page to listen, correct and retrain, and an HTTP API",
		Long: `Serve a web page and an HTTP API, which /openapi.json describes. On the page you can
try the model on any sound. Given a directory of recordings, you can also review what
the model finds there, and retrain it on --dataset and your corrections. The recordings
are never changed: labels and models are kept in DIR/.earshot.

Only this machine can connect, unless you give another --addr and a token. Recordings,
labels and an index always need a token: the address that is printed holds one.`,
		Example: `  earshot serve
  earshot serve -m owls.earshot --dataset owls/ -i card.index card/
  curl --data-binary @clip.wav http://127.0.0.1:8080/v1/classify
  EARSHOT_TOKEN=$(cat token.txt) earshot serve --addr :8080`,
		Args: cobra.MaximumNArgs(1),
		RunE: c.run,
	}
	a.addWhereFlag(cmd)
	addModelFlag(cmd, &c.modelPath, "the `MODEL` file (default the built-in ones)")
	addCacheFlag(cmd, &c.workspaceOptions.Cache)
	addSecondsFlag(cmd, &c.Limits.Seconds, "max-duration", "refuse uploads that are longer")
	addSecondsFlag(cmd, &c.timeoutSeconds, "timeout", "give a request this long to arrive, and as long to be answered")
	flags := cmd.Flags()
	flags.StringVar(&c.address, "addr", "127.0.0.1:8080", "listen at `HOST:PORT`; port 0 takes a free one")
	flags.StringVarP(&c.indexPath, "index", "i", "", "the `INDEX` to search")
	flags.StringVar(&c.datasetPath, "dataset", "", "the `DATASET` that the model was trained on, to retrain with")
	flags.StringVar(&c.workspaceOptions.StateDirectory, "state", "",
		"keep labels and models in this `DIRECTORY` (default DIR/.earshot)")
	flags.StringVar(&c.Token, "token", "",
		"answer only clients that send this `TOKEN` (default $EARSHOT_TOKEN, which other users cannot see)")
	flags.StringSliceVar(&c.Hosts, "allow-host", nil, "with a token, also answer to these host `NAMES`")
	flags.Int64Var(&c.uploadMiB, "max-upload", server.DefaultUploadBytes/bytesPerMiB, "refuse uploads above `N` MiB")
	flags.IntVar(&c.Limits.Requests, "max-requests", server.DefaultRequests, "hold at most `N` audio requests at once")
	return cmd
}

// applyFlags validates the flags, completes c.Options and returns the address to listen at.
func (c *serveCommand) applyFlags() (*net.TCPAddr, error) {
	const maxLimit = 1 << 24 // so that the conversions below cannot overflow
	names := []string{"max-upload", "max-requests", "max-duration", "timeout"}
	limits := []float64{float64(c.uploadMiB), float64(c.Limits.Requests), c.Limits.Seconds, c.timeoutSeconds}
	for i, limit := range limits {
		if limit <= 0 || limit > maxLimit {
			return nil, Usagef("--%s is %g; it must be above 0 and at most %d", names[i], limit, maxLimit)
		}
	}
	c.Limits.UploadBytes = c.uploadMiB * bytesPerMiB
	c.Limits.Timeout = toDuration(c.timeoutSeconds)
	c.Token = cmp.Or(c.Token, os.Getenv("EARSHOT_TOKEN"))
	c.Warn = func(err error) { c.warnf("%v", err) }
	address, err := net.ResolveTCPAddr("tcp", c.address)
	if err != nil {
		return nil, Usagef("--addr is not a HOST:PORT: %w", err)
	}
	if c.Token == "" && (!address.IP.IsLoopback() || len(c.Hosts) > 0) {
		return nil, Usagef("other machines could connect, so a token is needed: " +
			"set EARSHOT_TOKEN to a long random text, or give --token")
	}
	addressHost, _, _ := net.SplitHostPort(c.address)
	hostname, _ := os.Hostname()
	c.Hosts = append(c.Hosts, addressHost, hostname, hostname+".local")
	return address, nil
}

func (c *serveCommand) run(cmd *cobra.Command, directories []string) (err error) {
	if len(directories) == 0 {
		const reason = "there is no directory of recordings to review"
		if err := rejectFlags(cmd, reason, "dataset", "state", "cache"); err != nil {
			return err
		}
	}
	if c.datasetPath == "" {
		if err := rejectFlags(cmd, "it requires --dataset", "where", "column"); err != nil {
			return err
		}
	}
	address, err := c.applyFlags()
	if err != nil {
		return err
	}
	if err := rejectFlags(cmd, "the server prints no results", "format"); err != nil {
		return err
	}
	query := ""
	if c.Token == "" && (len(directories) > 0 || c.indexPath != "") {
		c.Token, c.IsLocal = rand.Text(), true
		query = "/?token=" + c.Token
	}
	if c.Models.Classifier, err = loadModel(c.modelPath, builtin.Classifier); err != nil {
		return err
	}
	c.Models.Detector = c.Models.Classifier
	if c.modelPath == "" || c.modelPath == builtinName {
		if c.Models.Detector, err = loadModel(c.modelPath, builtin.Detector); err != nil {
			return err
		}
	}
	ctx := cmd.Context()
	if c.indexPath != "" {
		if c.Index, err = index.Open(ctx, c.indexPath); err != nil {
			return err
		}
		defer c.Index.Close()
	}
	listener, err := net.ListenTCP("tcp", address)
	if err != nil {
		return fmt.Errorf("%w; choose another address with --addr", err)
	}
	defer listener.Close()
	if len(directories) > 0 {
		if err := c.openWorkspace(ctx, directories[0]); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, c.Workspace.Close()) }()
	}
	host, port := "localhost", strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
	if address.IP != nil && !address.IP.IsUnspecified() {
		host = address.IP.String()
	}
	c.logf("earshot is at http://%s%s (Ctrl-C stops it)", net.JoinHostPort(host, port), query)
	return server.New(c.Options).Serve(ctx, listener)
}

func (c *serveCommand) openWorkspace(ctx context.Context, directory string) (err error) {
	o := c.workspaceOptions
	o.Directory, o.Models = directory, c.Models
	if c.datasetPath != "" {
		if o.Dataset, err = c.openDataset(ctx, c.datasetPath, c.Models.Detector.IsDetector()); err != nil {
			return err
		}
	}
	if c.Workspace, err = review.Open(ctx, o); err != nil {
		return err
	}
	summary, err := c.Workspace.Summary(ctx)
	if err != nil {
		return errors.Join(err, c.Workspace.Close())
	}
	for _, message := range summary.Job.Warnings {
		c.warnf("%s: %s", summary.StateDirectory, message)
	}
	if summary.ActiveVersion != 0 {
		c.logf("Retrained model %d is in use, as was chosen on the page.", summary.ActiveVersion)
	}
	return nil
}
