package audio

import (
	"cmp"
	"io/fs"
	"os"
	"slices"
	"sync"

	"github.com/earshot-audio/earshot/warning"
)

// A seekIndex lists where a file's demuxer can resume. Seeks extend it, and later ones in the same
// process use it, so that reading many segments of a file takes linear time.
type seekIndex struct {
	file fs.FileInfo

	mutex  sync.Mutex
	points []seekPoint // ascending
}

type seekPoint struct {
	frame, offset int64
	state         any
	warnings      []warning.Warning // about the packets before it
}

var seekIndexes struct {
	sync.Mutex
	recent []*seekIndex // the most recently used is last
}

// getSeekIndex returns a file's index, which is empty if the file is new or has changed.
func getSeekIndex(file fs.FileInfo) *seekIndex {
	const maxFiles = 64 // at about 100 kB an hour
	seekIndexes.Lock()
	defer seekIndexes.Unlock()
	index, recent := &seekIndex{file: file}, seekIndexes.recent
	if i := slices.IndexFunc(recent, index.isOfSameFile); i >= 0 {
		index = recent[i]
		recent = slices.Delete(recent, i, i+1)
	}
	recent = append(recent, index)
	seekIndexes.recent = recent[max(0, len(recent)-maxFiles):]
	return index
}

func (x *seekIndex) isOfSameFile(y *seekIndex) bool {
	return os.SameFile(x.file, y.file) && x.file.Size() == y.file.Size() && x.file.ModTime().Equal(y.file.ModTime())
}

// findBefore returns the last point before a frame.
func (x *seekIndex) findBefore(frame int64) (p seekPoint, isFound bool) {
	x.mutex.Lock()
	defer x.mutex.Unlock()
	i, _ := slices.BinarySearchFunc(x.points, frame, func(p seekPoint, frame int64) int {
		return cmp.Compare(p.frame, frame)
	})
	if i == 0 {
		return p, false
	}
	return x.points[i-1], true
}

func (x *seekIndex) add(p seekPoint) {
	x.mutex.Lock()
	defer x.mutex.Unlock()
	if len(x.points) == 0 || p.frame > x.points[len(x.points)-1].frame {
		x.points = append(x.points, p)
	}
}

// skipPackets counts packets without decoding them, until it reaches frame. It returns the new position.
func (r *recording) skipPackets(in *input, d demuxer, frame int64) (position int64, err error) {
	const spacingSeconds = 5
	index, spacing := new(seekIndex), spacingSeconds*int64(r.info.Rate)
	if in.file != nil {
		index = getSeekIndex(in.stat)
	}
	if p, isFound := index.findBefore(frame); isFound {
		position, r.warnings = p.frame, slices.Clone(p.warnings)
		in.seek(p.offset)
		d.setState(p.state)
	}
	for due := position + spacing; position < frame && r.ctx.Err() == nil; {
		var point seekPoint
		if position >= due && in.file != nil {
			point = seekPoint{position, in.offset(), d.getState(), slices.Clip(r.warnings)}
		}
		p, err := d.readPacket()
		if err != nil {
			return position, err
		}
		if point.state != nil && p.isEntryPoint {
			index.add(point)
			due = position + spacing
		}
		position += p.end - p.start
	}
	return position, nil
}
