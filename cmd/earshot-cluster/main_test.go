package main

import (
	"os"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/earshot-audio/earshot/cmd/internal/cli"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"earshot-cluster": main, "earshot": func() { os.Exit(cli.Main()) }})
}

// TestUsage needs no server: each of its commands exits before connecting.
func TestUsage(t *testing.T) {
	testscript.Run(t, testscript.Params{Dir: "testdata", RequireExplicitExec: true})
}
