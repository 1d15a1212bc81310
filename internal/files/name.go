package files

import (
	"fmt"
	"hash/crc32"
	"regexp"
	"strings"
	"sync"
)

// MaxNameBytes is the limit of most file systems for one element of a path.
const MaxNameBytes = 255

// unsafeNamePattern matches what is invalid, reserved or hidden in a name on some system.
var unsafeNamePattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)[\pC/\\:*?"<>|]|^\.|[. ]$|^(con|prn|aux|nul|com\d|lpt\d)(\.|$)`)
})

// EscapeName returns text as one visible path element that is valid on any system.
// If that differs from text, a checksum keeps it distinct.
func EscapeName(text string) string {
	name := unsafeNamePattern().ReplaceAllString(text, "_")
	if name == text && name != "" && len(name) <= MaxNameBytes && !IsHidden(name) {
		return name
	}
	return appendChecksum(name, text, MaxNameBytes)
}

// ShortenName returns name or, if it exceeds maxBytes, its start and a checksum.
func ShortenName(name string, maxBytes int) string {
	if len(name) <= maxBytes {
		return name
	}
	return appendChecksum(name, name, maxBytes)
}

func appendChecksum(name, original string, maxBytes int) string {
	checksum := fmt.Sprintf("_%08x", crc32.ChecksumIEEE([]byte(original)))
	return strings.ToValidUTF8(name[:min(len(name), maxBytes-len(checksum))], "") + checksum
}
