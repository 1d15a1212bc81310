//go:build !nobuiltin

package builtin

import "embed"

//go:embed models
var models embed.FS
