package audio

import (
	"runtime"
	"sync"

	"github.com/earshot-audio/earshot/internal/parallel"
)

// A file is decoded serially at first, so that clips and short segments read nothing ahead.
// Then each core decodes a part. Both lengths are in frames: about 20 s at 48 kHz.
const serialFrames, partFrames = 1 << 20, 1 << 20

// countDecoders returns the number of parts of a recording that are decoded at once.
func (r *recording) countDecoders() int {
	const maxDecoders, maxChannels = 4, 2 // which bound the parts in memory to 40 MB
	// Reading ahead would delay a live stream, and would decode audio beyond a segment's end.
	if r.file == nil || r.hasEnd || r.info.Channels > maxChannels {
		return 1
	}
	return min(maxDecoders, runtime.GOMAXPROCS(0))
}

// startTask runs task in the background. wait returns when it is done, and panics if it did.
func (r *resources) startTask(task func()) (wait func()) {
	run := sync.OnceValue(func() error {
		return parallel.Catch(func() error {
			task()
			return nil
		})
	})
	r.background.Go(func() { _ = run() }) // wait gets the same error
	return func() {
		if err := run(); err != nil {
			panic(err)
		}
	}
}
