package audio

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/earshot-audio/earshot/internal/tempfile"
)

// selfContainedFormats are the containers that ffmpeg may read from a file or an upload. They
// exclude playlists and scripts, which refer to other files and URLs.
const selfContainedFormats = "aac,ac3,aiff,amr,ape,asf,au,avi,caf,dsf,dts,dv,eac3,flac,flv,ircam,loas,matroska," +
	"mov,mp3,mpc,mpc8,mpeg,mpegts,mxf,nistsphere,nut,ogg,rm,shn,sox,tak,truehd,tta,voc,w64,wav,wv"

// timestampFilter inserts silence where a container's timestamps show a late start or a dropout, so that
// times are those that a player shows. It also restores the samples that ffmpeg 9 omits after a seek in AAC.
const timestampFilter = "aresample=async=1:min_hard_comp=0.02:first_pts=0"

// maxGapOption makes a jump of over ten minutes in a broadcast stream's timestamps a new start, not a dropout.
var maxGapOption = []string{"-dts_delta_threshold", "600"}

// An ffmpegInput specifies what ffmpeg opens.
type ffmpegInput struct {
	url                string    // including the protocol
	protocols, formats string    // comma-separated allowlists
	options            []string  // further input options
	filters            []string  // output options that set the audio filters
	environment        []string  // further variables
	stdin              io.Reader // for pipe:0
}

func (r *recording) openWithFFmpeg(in *input) error {
	const headBytes = 2048
	if _, err := findFFmpeg(); err != nil {
		return err
	}
	if in.file != nil {
		return r.runFFmpegOnFile(in.path)
	}
	// Bypass in's buffer, which returns to its pool while ffmpeg's stdin may still be copied.
	head := make([]byte, headBytes)
	n, _ := io.ReadFull(in.pipe, head) // the pipe records any error
	source := io.MultiReader(bytes.NewReader(head[:n]), in.pipe)
	if needsSeeking(string(head[:n])) {
		return r.runFFmpegOnCopy(source)
	}
	return r.runFFmpeg(ffmpegInput{
		url: "pipe:0", protocols: "pipe", formats: selfContainedFormats, stdin: source,
		options: []string{"-analyzeduration", "1000000"}, // µs; the default delays a live source by 5 s
		filters: []string{"-af", timestampFilter},
	})
}

// needsSeeking reports whether a container may store its index after the audio, as MP4, QuickTime
// and CAF do. Fragmented MP4 does not.
func needsSeeking(head string) bool {
	return hasMagic(head, 0, "caff") ||
		hasMagic(head, 4, "ftyp", "moov", "mdat", "wide", "free") && !strings.Contains(head, "mvex")
}

// runFFmpegOnCopy spools source to a temporary file, which is removed when r is released.
func (r *recording) runFFmpegOnCopy(source io.Reader) error {
	const maxBytes = 4 << 30
	file, err := tempfile.Create()
	if err != nil {
		return err
	}
	r.addCleanup(file.Remove)
	n, err := io.Copy(file, io.LimitReader(source, maxBytes+1))
	if n > maxBytes {
		err = newError(ErrUnsupported, "MP4 or CAF in a pipe is limited to %d GiB; save it as a file", maxBytes>>30)
	}
	if err != nil {
		return err
	}
	return r.runFFmpegOnFile(file.Name())
}

func (r *recording) runFFmpegOnFile(path string) error {
	const (
		minSeekSeconds = 30 // a restart costs as much as decoding several seconds
		preRollSeconds = 1  // for the decoder to rebuild its state
	)
	path, err := filepath.Abs(path)
	if err != nil {
		return err
	}
	source := ffmpegInput{url: "file:" + path, protocols: "file", formats: selfContainedFormats}
	source.filters = []string{"-af", timestampFilter}
	if err := r.runFFmpeg(source); err != nil || !r.ffmpeg.log.hasAccurateSeek() {
		return err
	}
	r.seek = func(frame int64) (int64, error) {
		info := r.info
		seconds := min(frame, info.Frames)/int64(info.Rate) - preRollSeconds
		if seconds < minSeekSeconds {
			return 0, nil
		}
		r.ffmpeg.kill()
		source.options = []string{"-ss", strconv.FormatInt(seconds, 10)}
		err := r.runFFmpeg(source)
		if err == nil && !r.ffmpeg.hasSamples() { // the audio is shorter than the video; decoding finds its length
			r.ffmpeg.kill()
			source.options, seconds = nil, 0
			err = r.runFFmpeg(source)
		}
		if err == nil && (r.info.Rate != info.Rate || r.info.Channels != info.Channels) {
			err = newError(ErrUnsupported, "the rate or the channel count changes mid-stream; convert it with ffmpeg")
		}
		r.info = info
		return seconds * int64(info.Rate), err
	}
	return nil
}

func findFFmpeg() (string, error) {
	path, err := exec.LookPath("ffmpeg")
	if err != nil {
		return "", newError(ErrUnsupported, "only WAV, FLAC, MP3 and Opus can be read without ffmpeg, which is not on "+
			`the PATH; install it with "apt install ffmpeg", "brew install ffmpeg" or "winget install ffmpeg"`)
	}
	return path, nil
}

// An ffmpegProcess decodes the first audio track of its input to a WAV stream.
type ffmpegProcess struct {
	command *exec.Cmd
	log     *ffmpegLog
	wait    func() error // idempotent
	output  *bufio.Reader
	readWAV readFunc
}

func (p *ffmpegProcess) hasSamples() bool {
	_, err := p.output.Peek(1)
	return err == nil
}

// runFFmpeg makes a new ffmpeg process the recording's decoder.
func (r *recording) runFFmpeg(source ffmpegInput) error {
	program, err := findFFmpeg()
	if err != nil {
		return err
	}
	command := exec.CommandContext(r.ctx, program, slices.Concat(
		[]string{"-nostdin", "-hide_banner", "-nostats", "-loglevel", "level+info"},
		[]string{"-protocol_whitelist", source.protocols, "-format_whitelist", source.formats},
		maxGapOption, source.options, []string{"-i", source.url}, source.filters,
		[]string{"-map", "0:a:0", "-map_metadata", "-1", "-c:a", "pcm_f32le", "-f", "wav", "pipe:1"},
	)...)
	command.Env = slices.Concat(os.Environ(), source.environment, []string{"AV_LOG_FORCE_NOCOLOR=1"})
	log := &ffmpegLog{url: source.url, inputParsed: make(chan struct{})}
	r.ffmpeg = &ffmpegProcess{command: command, log: log, wait: sync.OnceValue(command.Wait)}
	stdout, err := r.ffmpeg.start(source.stdin)
	if err != nil {
		return fmt.Errorf("starting ffmpeg: %w", err)
	}
	r.addCleanup(r.ffmpeg.kill)

	in := &input{Reader: r.acquireReader(stdout)}
	if head, _ := in.Peek(magicBytes); !isWAV(string(head)) {
		r.ffmpeg.kill()
		return translateFFmpegError(log.firstError)
	}
	if err := r.openWAV(in); err != nil {
		return err
	}
	log.updateInfo(&r.info)
	r.ffmpeg.output, r.ffmpeg.readWAV = in.Reader, r.decode
	r.decode = r.readFFmpeg
	return nil
}

func (p *ffmpegProcess) start(stdin io.Reader) (stdout io.Reader, err error) {
	p.command.Stderr = p.log
	p.command.WaitDelay = time.Second
	if stdout, err = p.command.StdoutPipe(); err != nil {
		return nil, err
	}
	if stdin == nil {
		return stdout, p.command.Start()
	}
	// With Cmd.Stdin, Wait would not return while exec's own goroutine is blocked on an idle source.
	writer, err := p.command.StdinPipe()
	if err == nil {
		err = p.command.Start()
	}
	if err != nil {
		return nil, err
	}
	go func() {
		_, _ = io.Copy(writer, stdin) // the pipe records any error
		_ = writer.Close()
	}()
	return stdout, nil
}

func (p *ffmpegProcess) kill() {
	_ = p.command.Process.Kill() // fails if it has already exited
	_ = p.wait()
}

// readFFmpeg reads ffmpeg's output, and at its end checks the exit status and the log.
func (r *recording) readFFmpeg(dst []float32) (int, error) {
	n, err := r.ffmpeg.readWAV(dst)
	if !errors.Is(err, io.EOF) {
		return n, err
	}
	if err := r.ffmpeg.wait(); err != nil {
		return 0, newError(ErrMalformed, "ffmpeg failed mid-stream (%v) %s", err, r.ffmpeg.log.firstError)
	}
	if message := r.ffmpeg.log.firstError; message != "" {
		r.addWarning("ffmpeg skipped corrupt data: " + message)
	}
	return 0, io.EOF
}
