// Package cli is earshot's command line. Each command has a file, in which it
// parses its flags, calls the library and prints.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"sync/atomic"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/earshot-audio/earshot/dataset"
	"github.com/earshot-audio/earshot/internal/sqlitefile"
)

// version is set by the linker in a release.
var version string

// Exit statuses.
const (
	exitSuccess = 0
	exitFailure = 1
	exitUsage   = 2
)

// maxThreads keeps a mistyped --threads from exhausting memory.
const maxThreads = 1024

// app is the state that the commands share.
type app struct {
	*console
	stdin     io.Reader
	format    string         // --format
	threads   int            // --threads
	datasets  dataset.Reader // --where and --column
	overwrite bool           // --overwrite

	commandPath  string      // such as "earshot study texture"; empty until cobra has accepted the command line
	isIncomplete atomic.Bool // an argument names no recordings, or a recording was refused for its output
}

// Main runs the command in os.Args and returns the exit status.
func Main() int { return Run(func(p Program) *cobra.Command { return newRootCommand(p.app) }) }

// Run is [Main] for the root command that newRoot returns.
func Run(newRoot func(Program) *cobra.Command) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second Ctrl-C terminates the process immediately

	a := &app{console: newConsole(os.Stdout, os.Stderr), stdin: os.Stdin, format: formatTable}
	cobra.EnableCommandSorting = false
	root := newRoot(Program{a})
	root.Version = getVersion()
	root.SilenceErrors, root.SilenceUsage = true, true
	a.addFormatFlag(root)
	root.PersistentFlags().IntVar(&a.threads, "threads", 0, "use at most `N` cores (default all)")
	a.wrapCommands(root)

	notifyWait := func(path string) { a.logf("%s: waiting for another process to release its lock", path) }
	cmd, err := root.ExecuteContextC(sqlitefile.WithWaitNotice(ctx, notifyWait))
	_, isUsageError := errors.AsType[usageError](err)
	switch {
	case err == nil:
	case ctx.Err() != nil:
		a.reportError(errors.New("interrupted"))
	case isUsageError || a.commandPath == "":
		a.reportError(err)
		a.logf("Run '%s --help' for usage.", cmd.CommandPath())
		return exitUsage
	default:
		a.reportError(err)
	}
	if a.hasFailed.Load() {
		return exitFailure
	}
	return exitSuccess
}

func newRootCommand(a *app) *cobra.Command {
	root := &cobra.Command{
		Use:   "earshot",
		Short: "Learn sounds from your own recordings, then name, find and search for them",
		Long: `earshot learns sounds from your own recordings, in seconds, on a CPU. It then
names them, finds them in long recordings or live audio, and searches for more.

Results go to standard output; progress, warnings and errors to standard error.
Exit status: 0 done, 1 something failed (other files are still processed),
2 wrong usage.`,
	}
	study := &cobra.Command{
		Use:   "study",
		Short: "Repeat a paper's experiments on a dataset",
		Example: `  earshot study texture sounds/ --report texture.html
  earshot study compressed esc50.csv --report compressed.html`,
	}
	study.AddCommand(newTextureCommand(a), newCompressedCommand(a))
	root.AddCommand( // in the order that help lists them
		newClassifyCommand(a), newTrainCommand(a), newEvalCommand(a), newFeaturesCommand(a),
		newDetectCommand(a), newListenCommand(a), newMatchCommand(a), newScoreCommand(a),
		newIndexCommand(a), newSearchCommand(a), newSynthCommand(a), newServeCommand(a), study, newInfoCommand(a),
	)
	return root
}

// wrapCommands makes cmd and its descendants apply the global flags before they run.
// Any earlier error is cobra's, and therefore a usage error.
func (a *app) wrapCommands(cmd *cobra.Command) {
	for _, child := range cmd.Commands() {
		a.wrapCommands(child)
	}
	run := cmd.RunE
	if run == nil {
		if cmd.HasParent() { // by default, a mistyped subcommand prints help and succeeds
			cmd.Args = cobra.NoArgs
			cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
		}
		return
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := validateNumbers(cmd); err != nil {
			return err
		}
		if a.threads < 0 {
			return Usagef("--threads is %d; give 1 or more", a.threads)
		}
		if a.threads > 0 {
			runtime.GOMAXPROCS(min(a.threads, maxThreads))
		}
		adviseHugePages()
		a.commandPath = cmd.CommandPath()
		return run(cmd, args)
	}
}

func getVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		return info.Main.Version
	}
	return version
}

// A usageError is an error in the command line. It gives exit status 2.
type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

// Usagef returns an error that gives exit status 2.
func Usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// A Program gives earshot's global flags, messages and exit statuses to another binary,
// whose dependencies must stay out of the main one.
type Program struct{ app *app }

// Logf writes a line to standard error.
func (p Program) Logf(format string, args ...any) { p.app.logf(format, args...) }

// Warnf prints a warning, which does not change the exit status.
func (p Program) Warnf(format string, args ...any) { p.app.warnf(format, args...) }

// Progress starts a progress bar, if standard error is a terminal.
func (p Program) Progress(title string) (update func(done, total int), finish func()) {
	return p.app.startProgress(title), p.app.endProgress
}

// PrintFields prints record if the format is JSON, and otherwise each name that has a value.
func (p Program) PrintFields(record any, namesAndValues [][2]string) error {
	return p.app.printProperties(record, namesAndValues)
}
