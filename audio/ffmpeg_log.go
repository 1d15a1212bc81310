package audio

import (
	"bytes"
	"cmp"
	"slices"
	"strings"
	"sync"
	"time"
)

// An ffmpegLog parses ffmpeg's standard error, whose lines are prefixed with their level.
type ffmpegLog struct {
	url         string        // removed from messages: it may be a temporary file or contain a password
	line        []byte        // incomplete
	firstError  string        // may be read once the process has been waited for
	inputParsed chan struct{} // closed when the fields below are final

	mutex            sync.Mutex
	isInputParsed    bool
	container, codec string // the codec of the first audio track

	duration time.Duration
}

func (l *ffmpegLog) Write(text []byte) (int, error) {
	const maxLineBytes = 8192
	l.mutex.Lock()
	defer l.mutex.Unlock()
	for fragment := range bytes.Lines(text) {
		l.line = append(l.line, fragment[:min(len(fragment), maxLineBytes-len(l.line))]...)
		if bytes.HasSuffix(fragment, []byte("\n")) {
			l.parseLine(strings.TrimSpace(string(l.line)))
			l.line = l.line[:0]
		}
	}
	return len(text), nil
}

var (
	errorPattern    = compileLazily(`^(?:\[[^]]*\] )*\[(?:error|fatal)\] (.+)`)
	inputPattern    = compileLazily(`^\[info\] Input #0, (\w+)`)
	durationPattern = compileLazily(`^\[info\] {3}Duration: (\d+):(\d+):([\d.]+)`)
	trackPattern    = compileLazily(`^\[info\] +Stream #0:\S+ (\w+): (\w+)`)
)

func (l *ffmpegLog) parseLine(line string) {
	// A playlist's failure is logged before its cause.
	match := errorPattern().FindStringSubmatch(line)
	if match != nil && l.firstError == "" && !strings.Contains(line, "Impossible to open") {
		l.firstError = strings.ReplaceAll(strings.TrimPrefix(match[1], l.url+": "), l.url, "the input")
	}
	if l.isInputParsed {
		return
	}
	if match := inputPattern().FindStringSubmatch(line); match != nil {
		l.container = match[1]
	}
	if match := durationPattern().FindStringSubmatch(line); match != nil {
		l.duration, _ = time.ParseDuration(match[1] + "h" + match[2] + "m" + match[3] + "s") // 0 on overflow
	}
	if match := trackPattern().FindStringSubmatch(line); match != nil && match[1] == "Audio" {
		l.codec = cmp.Or(l.codec, match[2])
	}
	if line == "[info] Stream mapping:" {
		l.isInputParsed = true
		close(l.inputParsed)
	}
}

// updateInfo sets the format and the length, which ffmpeg logs before it writes the WAV header.
func (l *ffmpegLog) updateInfo(info *Info) {
	const timeout = 2 * time.Second // for a version of ffmpeg with another log format
	select {
	case <-l.inputParsed: // the log arrives through another pipe, so it may lag
	case <-time.After(timeout):
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	info.Format = cmp.Or(l.codec, "unknown")
	if strings.HasPrefix(l.codec, "pcm_") {
		info.Format = l.container
	}
	if l.duration > 0 {
		info.Frames = toSampleIndex(l.duration.Seconds(), info.Rate)
		info.Estimated = true
	}
}

// hasAccurateSeek reports whether ffmpeg's -ss is accurate: to the sample or, if timestamps are
// rounded as in Matroska, to the drift that [timestampFilter] allows. It is not for ADPCM.
func (l *ffmpegLog) hasAccurateSeek() bool {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	containers := []string{"aac", "matroska", "mov", "ogg"}
	switch {
	case strings.HasPrefix(l.codec, "adpcm_"):
		return false
	case strings.HasPrefix(l.codec, "pcm_") || l.codec == "alac":
		containers = append(containers, "aiff", "au", "caf", "w64", "wav")
	}
	return slices.Contains(containers, l.container)
}

const ffmpegErrorPrefix = "ffmpeg cannot read the input: "

// translateFFmpegError returns the error for a process that logged message and produced no audio.
func translateFFmpegError(message string) error {
	switch {
	case strings.Contains(message, "matches no streams"):
		return newError(ErrEmpty, "there is no audio track")
	case strings.Contains(message, "not on whitelist"), strings.Contains(message, "Not detecting m3u8"):
		return newError(ErrUnsupported, "the input is not a recording; playlists, images and text are not read")
	case strings.Contains(message, "moov atom not found"):
		return newError(ErrMalformed, "the MP4 has no index, so it may be truncated")
	}
	return newError(ErrUnsupported, ffmpegErrorPrefix+"%s", cmp.Or(message, "it exited without a message"))
}
