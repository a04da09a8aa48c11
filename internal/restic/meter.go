package restic

import (
	"context"
	"hash/crc32"
	"sync"

	"github.com/pannier-io/pannier/internal/meter"
	"github.com/pannier-io/pannier/structs"
)

// note takes a report of restic's. Its first comes as it begins to count, with the size of one file for a total.
func note(g *meter.Gauge, done, total int64) {
	if done > 0 {
		g.Done.Store(max(g.Done.Load(), done))
		g.Total.Store(max(g.Total.Load(), total))
	}
}

// Progress says how far the present operation has come. Any goroutine may call it.
func (r *Repository) Progress() structs.CopyProgress { return r.meter.Progress() }

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// tally counts and sums what is written to it.
type tally struct {
	size int64
	sum  uint32
	// gauge may be nil.
	gauge *meter.Gauge
}

func (t *tally) Write(data []byte) (int, error) {
	t.size, t.sum = t.size+int64(len(data)), crc32.Update(t.sum, castagnoli, data)
	if t.gauge != nil {
		t.gauge.Done.Add(int64(len(data)))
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
