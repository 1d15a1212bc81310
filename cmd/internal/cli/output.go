package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/earshot-audio/earshot/cmd/internal/report"
	"github.com/earshot-audio/earshot/internal/atomicfile"
	"github.com/earshot-audio/earshot/internal/files"
)

// readHeader returns the first bytes of a readable regular file, and otherwise "": a pipe's would be consumed.
func readHeader(path string) string {
	const headerBytes = 8 << 10 // enough for a path and what follows it
	if !files.IsRegular(path) {
		return ""
	}
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	header, _ := io.ReadAll(io.LimitReader(file, headerBytes))
	return string(header)
}

func hasContent(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && info.Size() > 0
}

// addOverwriteFlag adds --overwrite, which requires one of the command's outputFlags.
func (a *app) addOverwriteFlag(cmd *cobra.Command, outputFlags ...string) {
	cmd.Flags().BoolVar(&a.overwrite, "overwrite", false, "replace a file even if this command did not write it")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if slices.ContainsFunc(outputFlags, cmd.Flags().Changed) {
			return nil
		}
		return rejectFlags(cmd, "it requires --"+strings.Join(outputFlags, " or --"), "overwrite")
	}
}

var errForeignOutput = errors.New("choose another name")

// validateOutput fails, before any work is done, if path is not writable. Without --overwrite, it also fails
// if there is a file whose header does not match ownPattern, which recognises what this command writes.
func (a *app) validateOutput(path, ownPattern string) error {
	switch {
	case isDirectory(path):
		return fmt.Errorf("%s exists and is a directory; choose another name", path)
	case !files.IsMissing(path) && !files.IsRegular(path) && path != stdioPath:
		return nil // a trial write would end a pipe
	case hasContent(path) && !a.overwrite && !regexp.MustCompile(ownPattern).MatchString(readHeader(path)):
		return fmt.Errorf("%s exists, and '%s' did not write it; %w", path, a.commandPath, errForeignOutput)
	}
	errDryRun := errors.New("dry run")
	if err := atomicfile.Write(path, func(io.Writer) error { return errDryRun }); !errors.Is(err, errDryRun) {
		return err
	}
	return nil
}

// validateReportPath is validateOutput for a page or a drawing. The path may be empty.
func (a *app) validateReportPath(path string) error {
	if path == "" {
		return nil
	}
	return a.validateOutput(path, report.GeneratorPattern(a.commandPath))
}

// saveReport adds the files that failed, since a reader of the report has not seen the console. Call it after all work.
func (a *app) saveReport(page report.Page, path string) error {
	page.Generator = a.commandPath
	if a.errorCount > 0 {
		warning := english.Plural(a.errorCount, "file", "") +
			" could not be read or processed; see the list at the end."
		page.Sections[0].Blocks = append(page.Sections[0].Blocks, report.Warning(warning))
		table := newTable(fmt.Sprintf("%d of %d", len(a.firstErrors), a.errorCount), "File and cause")
		for _, message := range slices.Sorted(slices.Values(a.firstErrors)) {
			table.Add(report.Label(message))
		}
		page.Add("Files that could not be read", table)
	}
	return page.Save(path)
}

// validateResult fails if a run has failed so that its result must not be saved at path. One unreadable
// recording among others is no such failure, or an archive that has one could never get a new result.
func (a *app) validateResult(path string, isEmpty bool) error {
	switch {
	case isEmpty && a.hasFailed.Load():
		return fmt.Errorf("%s was not written, as no recording could be processed", path)
	case a.isIncomplete.Load() && hasContent(path):
		return fmt.Errorf("%s was not replaced, as the new result is incomplete", path)
	}
	return nil
}
