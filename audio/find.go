package audio

import (
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/earshot-audio/earshot/internal/files"
)

var extensions = strings.Fields(`3g2 3ga 3gp aac ac3 aif aifc aiff amr ape asf au avi bw64 bwf caf dsf dts eac3 flac
	flv m2ts m4a m4b m4r m4v mka mkv mov mp2 mp3 mp4 mpc mpeg mpg mpga mts mxf oga ogg ogv opus rf64 snd sph spx tak
	ts tta voc w64 wav wave weba webm wma wmv wv`)

// HasExtension reports whether name has the extension of an audio or video file, ignoring case.
func HasExtension(name string) bool {
	return slices.Contains(extensions, strings.ToLower(strings.TrimPrefix(filepath.Ext(name), ".")))
}

// Find yields the recordings at paths. A file, or "-", is yielded as given. A directory is walked
// recursively in order of name, following links but entering no directory twice, for the files that
// have an audio or video extension or an audio signature. Hidden files and system directories are
// skipped. An unreadable path is yielded with an error that names it, and the walk continues.
func Find(paths ...string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		for _, path := range paths {
			if !yieldRecordings(path, yield) {
				return
			}
		}
	}
}

func yieldRecordings(path string, yield func(string, error) bool) bool {
	if path == "-" {
		return yield(path, nil)
	}
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return yield(path, files.WrapError(path, err))
	}
	isAudio := func(path string) bool { return HasExtension(path) || hasAudioMagic(path) }
	for file, err := range files.Walk(path, files.FollowLinks, isAudio) {
		if !yield(file, err) {
			return false
		}
	}
	return true
}

// hasAudioMagic reports whether a file has an audio signature and is not still being written.
func hasAudioMagic(path string) bool {
	if slices.Contains([]string{".part", ".partial", ".crdownload", ".tmp"}, filepath.Ext(path)) {
		return false
	}
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	head := make([]byte, magicBytes)
	n, _ := file.Read(head) // an unreadable file matches nothing
	magic := string(head[:n])
	return isWAV(magic) || parseMP3Header(head[:n]).isFrame() || hasMagic(magic, 8, "AIFF", "AIFC", "M4A ") ||
		hasMagic(magic, 0, "fLaC", "OggS", "ID3\x02", "ID3\x03", "ID3\x04")
}
