package npy

import (
	"archive/zip"
	"cmp"
	"encoding/binary"
	"fmt"
	"io"
	"unicode/utf8"
)

// An Archive writes named arrays in the format of numpy.savez. None needs pickle. After an error
// it writes nothing more, and [Archive.Close] returns that error.
type Archive struct {
	zip *zip.Writer
	err error
}

// NewArchive returns an archive, which must be closed.
func NewArchive(output io.Writer) *Archive { return &Archive{zip: zip.NewWriter(output)} }

// add stores the array that write writes. Compression would gain little on floats.
func (a *Archive) add(name string, write func(io.Writer) error) {
	if a.err != nil {
		return
	}
	entry, err := a.zip.CreateHeader(&zip.FileHeader{Name: name + ".npy", Method: zip.Store})
	if a.err = err; err == nil {
		a.err = write(entry)
	}
}

// AddMatrix adds the rows of a matrix.
func (a *Archive) AddMatrix(name string, m *Matrix) { a.add(name, m.Encode) }

// AddFloats adds a vector.
func (a *Archive) AddFloats(name string, values []float64) { addVector(a, name, "<f8", values) }

// AddBools adds a vector.
func (a *Archive) AddBools(name string, values []bool) { addVector(a, name, "|b1", values) }

func addVector[T float64 | bool](a *Archive, name, dataType string, values []T) {
	a.add(name, func(w io.Writer) error {
		return cmp.Or(writeHeader(w, dataType, fmt.Sprintf("%d,", len(values))),
			binary.Write(w, binary.LittleEndian, values))
	})
}

// AddStrings adds a vector.
func (a *Archive) AddStrings(name string, values []string) {
	a.add(name, func(w io.Writer) error { return writeStrings(w, fmt.Sprintf("%d,", len(values)), values) })
}

// AddString adds a scalar.
func (a *Archive) AddString(name, value string) {
	a.add(name, func(w io.Writer) error { return writeStrings(w, "", []string{value}) })
}

// writeStrings writes UTF-32, padded with zeros to the longest.
func writeStrings(w io.Writer, shape string, values []string) error {
	width := 1
	for _, value := range values {
		width = max(width, utf8.RuneCountInString(value))
	}
	err, padded := writeHeader(w, fmt.Sprint("<U", width), shape), make([]rune, width)
	for i := 0; i < len(values) && err == nil; i++ {
		clear(padded[copy(padded, []rune(values[i])):])
		err = binary.Write(w, binary.LittleEndian, padded)
	}
	return err
}

// Close completes the archive, and leaves the output open.
func (a *Archive) Close() error { return cmp.Or(a.err, a.zip.Close()) }
