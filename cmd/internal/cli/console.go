package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unicode"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/earshot-audio/earshot"
	"github.com/earshot-audio/earshot/index"
	"github.com/earshot-audio/earshot/internal/batch"
	"github.com/earshot-audio/earshot/internal/redact"
	"github.com/earshot-audio/earshot/internal/table"
	"github.com/earshot-audio/earshot/listen"
	"github.com/earshot-audio/earshot/synth"
	"github.com/earshot-audio/earshot/warning"
)

// A console keeps results, messages and the progress bar from interleaving. It is safe for concurrent use.
type console struct {
	stdout, stderr                     io.Writer // unbuffered
	stdoutIsTerminal, stderrIsTerminal bool
	hasFailed                          atomic.Bool
	redactor                           *strings.Replacer // of the URLs on the command line

	mu          sync.Mutex
	bar         *progressbar.ProgressBar // nil unless one is visible
	errorCount  int
	firstErrors []string // for a report
}

func newConsole(stdout, stderr *os.File) *console {
	c := &console{stdout: stdout, stdoutIsTerminal: isTerminal(stdout), stderrIsTerminal: isTerminal(stderr)}
	c.redactor = redact.NewReplacer(os.Args)
	c.stderr = barClearingWriter{c, stderr}
	if c.stdoutIsTerminal {
		c.stdout = barClearingWriter{c, stdout}
	}
	return c
}

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// A barClearingWriter clears the progress bar before it writes. The next update redraws the bar.
type barClearingWriter struct {
	console *console
	file    *os.File
}

func (w barClearingWriter) Write(p []byte) (int, error) {
	w.console.mu.Lock()
	defer w.console.mu.Unlock()
	w.console.clearBar()
	return w.file.Write(p)
}

// logf writes a line to standard error.
func (c *console) logf(format string, args ...any) {
	message := c.redact(fmt.Sprintf(format, args...))
	lines := strings.Split(strings.TrimSpace(message), "\n")
	for i, line := range lines {
		lines[i] = escapeControls(strings.ReplaceAll(line, "\t", "  "))
	}
	fmt.Fprintln(c.stderr, strings.Join(lines, "\n"))
}

func (c *console) redact(message string) string { return redact.Passwords(c.redactor.Replace(message)) }

// warnf prints a warning, which does not change the exit status.
func (c *console) warnf(format string, args ...any) { c.logf("earshot: warning: "+format, args...) }

// errorHints name the flags and commands that resolve the library's errors.
var errorHints = []struct {
	err  error
	hint string
}{
	{batch.ErrOutputExists, " or give --overwrite"},
	{errForeignOutput, " or give --overwrite"},
	{listen.ErrUntrusted, "; give its certificate with --ca-file, or give --insecure"},
	{table.ErrColumn, ", or give --column ROLE=NAME"},
	{earshot.ErrCallDetector, "; add --events"},
	{earshot.ErrNoSketcher, "; train it with --sketch"},
	{index.ErrNotExist, "; make it with 'earshot index'"},
	{synth.ErrNotStatistics, "; export them with: earshot features FILE --preset mcdermott --format json"},
}

// reportError prints err and sets the exit status to 1. The command may continue.
func (c *console) reportError(err error) {
	c.hasFailed.Store(true)
	for _, h := range errorHints {
		if errors.Is(err, h.err) {
			err = fmt.Errorf("%w%s", err, h.hint)
		}
	}
	c.logf("earshot: %v", err)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.errorCount++
	if len(c.firstErrors) < maxReportRows {
		c.firstErrors = append(c.firstErrors, c.redact(err.Error()))
	}
}

// reportWarning prints a warning from the library.
func (c *console) reportWarning(w warning.Warning) {
	if w.Kind == warning.MissingRecordings {
		w.Message += "; --prune drops them"
	}
	c.warnf("%s", w)
}

// reportWarnings prints warnings about the file at path, or about no file if path is empty.
func (c *console) reportWarnings(path string, warnings []warning.Warning) {
	for _, w := range warnings {
		c.reportWarning(w.WithPath(path))
	}
}

// startProgress replaces the progress bar, if standard error is a terminal. Call endProgress to remove it.
func (c *console) startProgress(title string) (update func(done, total int)) {
	const delay = 300 * time.Millisecond // a shorter job shows no bar
	c.endProgress()
	start := time.Now()
	return func(done, total int) {
		if !c.stderrIsTerminal || total <= 0 || time.Since(start) < delay {
			return
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.bar == nil || c.bar.GetMax() != total {
			c.clearBar()
			c.bar = progressbar.NewOptions(total,
				progressbar.OptionSetWriter(os.Stderr),
				progressbar.OptionSetDescription(escapeControls(title)),
				progressbar.OptionSetWidth(24),
				progressbar.OptionShowCount(),
				progressbar.OptionClearOnFinish(),
				progressbar.OptionThrottle(100*time.Millisecond),
			)
		}
		_ = c.bar.Set(done)
	}
}

func (c *console) endProgress() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.clearBar()
	c.bar = nil
}

// clearBar erases the bar from the terminal. The caller holds c.mu.
func (c *console) clearBar() {
	if c.bar != nil {
		_ = c.bar.Clear()
	}
}

// escapeControls replaces control and bidirectional formatting characters with Go's escape sequences.
func escapeControls(text string) string {
	isControl := func(r rune) bool { return unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) }
	text = strings.ToValidUTF8(text, string(unicode.ReplacementChar))
	if !strings.ContainsFunc(text, isControl) {
		return text
	}
	var escaped strings.Builder
	for _, r := range text {
		if isControl(r) {
			escaped.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			escaped.WriteRune(r)
		}
	}
	return escaped.String()
}
