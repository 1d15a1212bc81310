package files

import (
	"context"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/earshot-audio/earshot/internal/progress"
)

// An Identity recognises a recording under any path. Content decides. The other fields
// are a stamp, which is cheap to take: while it is unchanged, Content is not computed again.
type Identity struct {
	Size     int64
	Modified int64  // nanoseconds since 1970
	Changed  int64  // likewise: the inode's change time, which a copy cannot preserve; 0 if unknown
	Sample   string // a digest of a few blocks, since cards from one schedule have equal sizes and times
	Content  string // a digest of every byte; empty if it has not been computed
}

// Inspect returns a file's Identity without its Content. That of a pipe or a device is zero.
func Inspect(path string) (Identity, error) {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return Identity{}, WrapError(path, err)
	}
	sample, err := HashSample(path)
	return Identity{
		Size: info.Size(), Modified: info.ModTime().UnixNano(), Changed: getChangeTime(info),
		Sample: fmt.Sprintf("%.8x", sample),
	}, WrapError(path, err)
}

// Identify is [Inspect] with the Content, which it takes from known if the stamps are equal.
func Identify(ctx context.Context, path string, known Identity) (Identity, error) {
	id, err := Inspect(path)
	if err != nil || id.Sample == "" {
		return id, err
	}
	if id.HasStampOf(known) && known.Content != "" {
		return known, nil
	}
	file, err := os.Open(path)
	if err != nil {
		return id, WrapError(path, err)
	}
	defer file.Close()
	hash := xxhash.New()
	if _, err := io.Copy(hash, progress.NewReader(ctx, file)); err != nil {
		return id, WrapError(path, err)
	}
	id.Content = formatDigest(hash.Sum64())
	return id, nil
}

// HashBytes returns the Content of a file that holds content.
func HashBytes(content []byte) string { return formatDigest(xxhash.Sum64(content)) }

func formatDigest(sum uint64) string { return fmt.Sprintf("%016x", sum) }

// HasStampOf reports whether all fields but Content are equal.
func (id Identity) HasStampOf(known Identity) bool {
	id.Content = known.Content
	return id == known
}

// Matches reports whether id is of the recording that was stored as known. Version 1 of
// each format stored only the size and the modification time, in some to the second.
func (id Identity) Matches(known Identity) bool {
	if known.Content != "" {
		return id.Content == known.Content
	}
	const second = int64(time.Second)
	return id.Sample != "" && id.Size == known.Size && id.Modified/second == known.Modified/second
}

// IsAbsentFrom reports whether path is missing or evidently holds other content.
func (id Identity) IsAbsentFrom(path string) bool {
	current, err := Inspect(path)
	if err != nil {
		return IsMissing(path)
	}
	return current.Size != id.Size || current.Sample != id.Sample && id.Sample != ""
}
