package files

import (
	"crypto/sha256"
	"io"
	"os"
)

// A Digest identifies content, under any path.
type Digest [sha256.Size]byte

// Hash returns the SHA-256 of a file.
func Hash(path string) (Digest, error) {
	return hashPart(path, func(file *os.File, _ int64) io.Reader { return file })
}

// HashSample returns the SHA-256 of a block at the start of a file and one in the
// middle, since a padded clip is often silent in one of them.
func HashSample(path string) (Digest, error) {
	const blockBytes = 4096
	return hashPart(path, func(file *os.File, size int64) io.Reader {
		return io.MultiReader(io.NewSectionReader(file, 0, blockBytes), io.NewSectionReader(file, size/2, blockBytes))
	})
}

// HaveSameContent reports whether two readable files have the same [HashSample].
func HaveSameContent(a, b string) bool {
	first, firstErr := HashSample(a)
	second, secondErr := HashSample(b)
	return firstErr == nil && secondErr == nil && first == second
}

func hashPart(path string, part func(file *os.File, size int64) io.Reader) (Digest, error) {
	file, err := os.Open(path)
	if err != nil {
		return Digest{}, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return Digest{}, err
	}
	hash := sha256.New()
	_, err = io.Copy(hash, part(file, info.Size()))
	return Digest(hash.Sum(nil)), err
}
