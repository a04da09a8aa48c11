package mounts

import (
	"context"
	"sync"
	"time"

	"github.com/moby/sys/mountinfo"

	"github.com/pannier-io/pannier/client/internal/watch"
	"github.com/pannier-io/pannier/client/mounts/policy"
)

// probePatience is how long anybody waits for a probe, counted from its start.
const probePatience = time.Second

// prober asks mounts whether they work. A call into a mount that hangs cannot be cancelled, so nobody waits
// for its goroutine. Instead a mount has one at most, which serves every caller until the kernel lets it go.
type prober struct {
	// ask may block for ever. The mount is nil if the table has none at the path.
	ask func(path string, mount *mountinfo.Info) error

	mu   sync.Mutex
	open map[probeKey]*probe
}

// probeKey tells a mount from an earlier one at its path.
type probeKey struct {
	path    string
	mountID int
}

type probe struct {
	key    probeKey
	giveUp time.Time
	// answer is set before done is closed.
	answer error
	done   chan struct{}
}

func newProber(ask func(string, *mountinfo.Info) error) *prober {
	return &prober{ask: ask, open: map[probeKey]*probe{}}
}

// Probe gives an answer that came too late for one call to the next, so that a slow mount is heard too.
func (p *prober) Probe(ctx context.Context, table policy.MountTable, paths ...string) []error {
	probes := p.begin(table, paths)
	answers := make([]error, len(paths))
	for i, one := range probes {
		watch.Until(ctx, one.done, one.giveUp)
		if answers[i] = policy.ErrNoAnswer; one.answered() {
			answers[i] = one.answer
			p.mu.Lock()
			if p.open[one.key] == one {
				delete(p.open, one.key)
			}
			p.mu.Unlock()
		}
	}
	return answers
}

func (p *prober) begin(table policy.MountTable, paths []string) (probes []*probe) {
	topmost := table.Topmost()
	keyOf := func(path string) probeKey {
		if mount := topmost[path]; mount != nil {
			return probeKey{path, mount.ID}
		}
		return probeKey{path: path}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for key, old := range p.open {
		if old.answered() && (key.mountID == 0 || key != keyOf(key.path)) {
			delete(p.open, key)
		}
	}
	for _, path := range paths {
		key := keyOf(path)
		if p.open[key] == nil {
			one := &probe{key: key, giveUp: time.Now().Add(probePatience), done: make(chan struct{})}
			p.open[key] = one
			go func() {
				one.answer = p.ask(path, topmost[path])
				close(one.done)
			}()
		}
		probes = append(probes, p.open[key])
	}
	return probes
}

func (p *probe) answered() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}
