package volumewatcher

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"
)

// runtime is all that the watcher does that could differ between two runs. The
// simulation replaces it, and so replays the real workers from a seed.
type runtime interface {
	spawn(owner *sync.WaitGroup, f func())
	// sleep waits for the time, unless that is zero, or for the channel.
	sleep(ctx context.Context, until time.Time, changed <-chan struct{})
	jitter() float64
}

type goRuntime struct{ now func() time.Time }

func (goRuntime) spawn(owner *sync.WaitGroup, f func()) { owner.Go(f) }
func (goRuntime) jitter() float64                       { return rand.Float64() }

func (r goRuntime) sleep(ctx context.Context, until time.Time, changed <-chan struct{}) {
	var alarm <-chan time.Time
	if !until.IsZero() {
		timer := time.NewTimer(until.Sub(r.now()))
		defer timer.Stop()
		alarm = timer.C
	}
	select {
	case <-ctx.Done():
	case <-changed:
	case <-alarm:
	}
}
