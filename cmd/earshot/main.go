// Earshot learns sounds from your own recordings, then names them, finds them
// in long recordings and searches for more. Run "earshot help" for its commands.
package main

import (
	"os"

	"github.com/earshot-audio/earshot/cmd/internal/cli"
)

func main() { os.Exit(cli.Main()) }
