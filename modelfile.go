package earshot

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"os"

	"github.com/fxamacker/cbor/v2"

	"github.com/earshot-audio/earshot/features"
	"github.com/earshot-audio/earshot/internal/atomicfile"
	"github.com/earshot-audio/earshot/internal/files"
	"github.com/earshot-audio/earshot/internal/storedfile"
)

const (
	// ModelMagic is the start of every model file.
	ModelMagic = "earshot model\n"
	// MaxModelBytes limits a model file.
	MaxModelBytes = 1 << 30
)

// The errors of an invalid model file. Test for them with [errors.Is].
var (
	ErrNotModel     = errors.New("not an earshot model")
	ErrDamagedModel = errors.New("the model is corrupt or truncated; copy or train it again")
	ErrNewerModel   = errors.New("the model was made by a newer earshot; upgrade to read it")
)

// The body of a model file is [modelData] in CBOR. The version also changes with the meaning of any feature.
var modelFormat = storedfile.Format{
	Magic: ModelMagic, Version: 2, Order: binary.BigEndian,
	ErrWrongMagic: ErrNotModel, ErrNewerVersion: ErrNewerModel, ErrCorrupt: ErrDamagedModel,
}

func validateModelSize(size int64) error {
	if size > MaxModelBytes {
		return fmt.Errorf("the model takes %d MiB, and the limit is %d", size>>20, MaxModelBytes>>20)
	}
	return nil
}

// Save replaces the file at path with the model, atomically.
func (m *Model) Save(path string) error { return atomicfile.Write(path, m.Write) }

// Write writes what [Parse] reads.
func (m *Model) Write(w io.Writer) error {
	body, err := cbor.Marshal(m.data)
	if err != nil {
		return err
	}
	format := modelFormat
	if d := m.data; d.Calls == nil && d.Normal == nil && !d.NoEveryday &&
		(d.Detector == nil || d.Detector.InitialThreshold == 0) {
		format.Version = 1 // the lowest that holds it, so that a stored model keeps its hash
	}
	content := format.Encode(body)
	if err := validateModelSize(int64(len(content))); err != nil {
		return err
	}
	_, err = w.Write(content)
	return err
}

// Load reads a model file. It refuses another type of file, or an oversized one, from its header.
func Load(path string) (_ *Model, err error) {
	defer func() { err = files.WrapError(path, err) }()
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	var content bytes.Buffer
	_, err = content.ReadFrom(io.LimitReader(file, int64(modelFormat.HeaderBytes())))
	if err := cmp.Or(err, modelFormat.ValidateHeader(content.Bytes()), validateModelSize(info.Size())); err != nil {
		return nil, err
	}
	content.Grow(int(info.Size()) + bytes.MinRead)
	if _, err := content.ReadFrom(io.LimitReader(file, MaxModelBytes)); err != nil {
		return nil, err
	}
	return Parse(content.Bytes())
}

// Parse reads a model from the content of its file.
func Parse(content []byte) (*Model, error) {
	body, err := modelFormat.Decode(content)
	if err != nil {
		return nil, err
	}
	m, err := decodeModel(body)
	if err != nil {
		return nil, fmt.Errorf("%w (%w)", ErrDamagedModel, err)
	}
	return m, nil
}

func decodeModel(body []byte) (*Model, error) {
	// A class is named after a directory, whose name may be in any encoding.
	decoder, err := cbor.DecOptions{UTF8: cbor.UTF8DecodeInvalid, MaxArrayElements: math.MaxInt32}.DecMode()
	if err != nil {
		return nil, err
	}
	var data modelData
	if err := decoder.Unmarshal(body, &data); err != nil {
		return nil, err
	}
	extractor, err := features.New(data.Features)
	if err != nil {
		return nil, err
	}
	return newModel(data, extractor)
}
