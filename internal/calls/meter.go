package calls

import (
	"context"

	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot/internal/detector"
	"github.com/earshot-audio/earshot/internal/sliding"
)

// A meter is a reader that reports its position and level three times a second, and ends when ctx is done.
type meter struct {
	ctx    context.Context
	source sliding.Reader
	rate   int
	report func(seconds, level float64)

	position int64
	count    int     // of the samples since the last report
	energy   float64 // of those, without their DC offset
}

func (m *meter) Read(dst []float32) (int, error) {
	const reportsPerSecond = 3
	if m.ctx.Err() != nil {
		return 0, context.Cause(m.ctx)
	}
	interval := m.rate / reportsPerSecond
	n, err := m.source.Read(dst[:min(len(dst), interval-m.count)])
	if n > 0 {
		m.position += int64(n)
		m.count += n
		m.energy += float64(n) * float64(f32.Variance(dst[:n]))
	}
	if m.count == interval || m.count > 0 && err != nil {
		m.report(float64(m.position)/float64(m.rate), detector.LevelDBFS(m.energy, m.count))
		m.count, m.energy = 0, 0
	}
	return n, err
}
