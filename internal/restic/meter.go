package restic

import (
	"context"
	"hash/crc32"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pannier-io/pannier/structs"
)

const warmUp = 15 * time.Second

// meter adds up the progress of an operation's parts.
type meter struct {
	mu     sync.Mutex
	began  time.Time
	gauges []*gauge
}

type gauge struct{ done, total atomic.Int64 }

// note takes a report of restic's. Its first comes as it begins to count, with the size of one file for a total.
func (g *gauge) note(done, total int64) {
	if done > 0 {
		g.done.Store(max(g.done.Load(), done))
		g.total.Store(max(g.total.Load(), total))
	}
}

func (m *meter) reset() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.began, m.gauges = time.Now(), nil
}

func (m *meter) add(total int64) *gauge {
	m.mu.Lock()
	defer m.mu.Unlock()
	g := &gauge{}
	g.total.Store(total)
	m.gauges = append(m.gauges, g)
	return g
}

// Progress says how far the present operation has come. Any goroutine may call it.
func (r *Repository) Progress() (p structs.CopyProgress) {
	m := &r.meter
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, g := range m.gauges {
		done := g.done.Load()
		p.Bytes, p.Total = p.Bytes+done, p.Total+max(done, g.total.Load())
	}
	// The first bytes say more of restic's start than of its speed.
	if spent := time.Since(m.began); p.Bytes > 0 && (p.Bytes >= p.Total/20 || spent > warmUp) {
		p.Left = time.Duration(float64(spent) * float64(p.Total-p.Bytes) / float64(p.Bytes)).Round(time.Second)
	}
	return p
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// tally counts and sums what is written to it.
type tally struct {
	size int64
	sum  uint32
	// gauge may be nil.
	gauge *gauge
}

func (t *tally) Write(data []byte) (int, error) {
	t.size, t.sum = t.size+int64(len(data)), crc32.Update(t.sum, castagnoli, data)
	if t.gauge != nil {
		t.gauge.done.Add(int64(len(data)))
	}
	return len(data), nil
}

// maxParts bounds the restic processes of one operation, each of which holds the repository's index.
const maxParts = 3

// together runs the parts side by side, and returns the first error once all have ended.
func together(ctx context.Context, parts []func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var running sync.WaitGroup
	turns := make(chan struct{}, maxParts)
	for _, part := range parts {
		if turns <- struct{}{}; ctx.Err() != nil {
			break
		}
		running.Go(func() {
			if err := part(ctx); err != nil {
				cancel(err)
			}
			<-turns
		})
	}
	running.Wait()
	return context.Cause(ctx)
}
