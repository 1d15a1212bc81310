//go:build nobuiltin

package builtin

import "embed"

var models embed.FS
