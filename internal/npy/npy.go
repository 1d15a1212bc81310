// Package npy writes arrays in NumPy's format, version 1.0, and reads float32 matrices.
package npy

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/earshot-audio/earshot/internal/tempfile"
)

// Magic is the start of every file.
const Magic = "\x93NUMPY"

// The header's dictionary lacks only its closing brace.
const headerFormat = "{'descr': '%s', 'fortran_order': False, 'shape': (%s),"

// OwnHeaderPattern matches the headers that this package writes. Their padding is inside the dictionary's
// braces, which is valid, and tells them from other programs' files, since the format has no metadata.
const OwnHeaderPattern = `(?s:.NUMPY.{4})\{'descr': [^}]*  \}\n`

func writeHeader(w io.Writer, dataType, shape string) error {
	// After the version comes the length of the rest, 0x76, which aligns the data at 128 bytes.
	_, err := fmt.Fprintf(w, "%s\x01\x00\x76\x00%-116s}\n", Magic, fmt.Sprintf(headerFormat, dataType, shape))
	return err
}

// A Matrix collects float32 rows. The header counts them, so they wait in a temporary file.
type Matrix struct {
	buffer                *tempfile.File
	rowCount, columnCount int
}

// NewMatrix returns a matrix without rows, which must be closed.
func NewMatrix(columnCount int) (*Matrix, error) {
	buffer, err := tempfile.Create()
	return &Matrix{buffer: buffer, columnCount: columnCount}, err
}

// AppendRow adds a row of the matrix's column count.
func (m *Matrix) AppendRow(row []float32) error {
	m.rowCount++
	return binary.Write(m.buffer, binary.LittleEndian, row[:m.columnCount])
}

// Encode writes the matrix as a NumPy file.
func (m *Matrix) Encode(w io.Writer) error {
	if err := writeHeader(w, "<f4", fmt.Sprintf("%d, %d", m.rowCount, m.columnCount)); err != nil {
		return err
	}
	_, err := io.Copy(w, io.NewSectionReader(m.buffer, 0, 4*int64(m.rowCount)*int64(m.columnCount)))
	return err
}

// Close removes the temporary file.
func (m *Matrix) Close() { m.buffer.Remove() }

// ReadRows passes each row of a matrix of at most maxColumns to use, until that fails.
func ReadRows(r io.Reader, maxColumns int, use func(row []float32) error) error {
	var prefix struct {
		Magic        [len(Magic)]byte
		Major, Minor uint8
		Length       uint16
	}
	prefixErr := binary.Read(r, binary.LittleEndian, &prefix)
	header := make([]byte, prefix.Length)
	if _, err := io.ReadFull(r, header); err != nil || prefixErr != nil {
		return errors.New("the NumPy header is truncated")
	}
	var rowCount, columnCount uint
	_, err := fmt.Sscanf(string(header), fmt.Sprintf(headerFormat, "<f4", "%d, %d"), &rowCount, &columnCount)
	if err != nil || prefix.Major != 1 || columnCount > uint(maxColumns) {
		return fmt.Errorf("a NumPy file must hold a float32 matrix in C order, of at most %d columns", maxColumns)
	}
	for i := range rowCount {
		row := make([]float32, columnCount)
		if binary.Read(r, binary.LittleEndian, row) != nil {
			return fmt.Errorf("the file is truncated after %d of its %d rows", i, rowCount)
		}
		if err := use(row); err != nil {
			return err
		}
	}
	return nil
}
