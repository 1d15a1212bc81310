// Package storedfile is the envelope of earshot's binary files: a magic string, a
// 16-bit version, a body, and the CRC-32 of all three.
package storedfile

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"slices"
)

// A Format is one type of file.
type Format struct {
	Magic   string
	Version uint16 // the one that is written, and the highest that is read
	Order   interface {
		binary.ByteOrder
		binary.AppendByteOrder
	}
	// The errors that reading returns.
	ErrWrongMagic, ErrNewerVersion, ErrCorrupt error
}

// Checksum returns the CRC-32 (IEEE) of content.
func Checksum(content []byte) uint32 { return crc32.ChecksumIEEE(content) }

// HeaderBytes is the length of the magic string and the version.
func (f Format) HeaderBytes() int { return len(f.Magic) + 2 }

// Encode returns the file that holds body.
func (f Format) Encode(body []byte) []byte {
	content := slices.Grow([]byte(f.Magic), len(body)+2+crc32.Size)
	content = f.Order.AppendUint16(content, f.Version)
	content = append(content, body...)
	return f.Order.AppendUint32(content, Checksum(content))
}

// ValidateHeader reads only the first [Format.HeaderBytes] of content.
func (f Format) ValidateHeader(content []byte) error {
	switch {
	case !bytes.HasPrefix(content, []byte(f.Magic)):
		return f.ErrWrongMagic
	case len(content) < f.HeaderBytes():
		return f.ErrCorrupt
	case f.Order.Uint16(content[len(f.Magic):]) > f.Version:
		return f.ErrNewerVersion
	}
	return nil
}

// Decode validates a file and returns its body, which shares storage with content.
func (f Format) Decode(content []byte) (body []byte, err error) {
	if err := f.ValidateHeader(content); err != nil {
		return nil, err
	}
	end := len(content) - crc32.Size
	if end < f.HeaderBytes() || Checksum(content[:end]) != f.Order.Uint32(content[end:]) {
		return nil, f.ErrCorrupt
	}
	return content[f.HeaderBytes():end], nil
}
