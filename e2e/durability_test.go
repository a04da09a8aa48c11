//go:build linux

package e2e

import (
	"context"
	"fmt"
	"sync"
	"syscall"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/e2e/cluster"
	"github.com/pannier-io/pannier/e2e/harness"
)

// writeLoad makes namespaces through every server, and remembers those that were acknowledged.
type writeLoad struct {
	mu           sync.Mutex
	acknowledged []string
}

func (l *writeLoad) run(ctx context.Context, server *cluster.Host, writer int) {
	for n := 0; ctx.Err() == nil; {
		// Await only paces the retries while the server is down.
		_ = cluster.Await(ctx, "a write", func() error {
			n++
			name := fmt.Sprintf("w%d-%d", writer, n)
			err := server.API().ApplyNamespace(ctx, &api.Namespace{Name: name})
			if err == nil {
				l.mu.Lock()
				defer l.mu.Unlock()
				l.acknowledged = append(l.acknowledged, name)
			}
			return err
		})
	}
}

func (l *writeLoad) count() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.acknowledged)
}

func TestAcknowledgedWritesSurviveKills(t *testing.T) {
	t.Parallel()
	w := harness.Start(t, harness.Options{Servers: 3, Clients: []string{}})
	ctx, stop := context.WithCancel(w.Ctx)
	var load writeLoad
	var writers sync.WaitGroup
	defer writers.Wait()
	defer stop()
	for i := range 2 * len(w.Servers) {
		writers.Go(func() { load.run(ctx, w.Servers[i%len(w.Servers)], i) })
	}
	awaitMore := func() {
		target := load.count() + 100
		w.Until("more writes", func() bool { return load.count() >= target })
	}

	for round := range 6 {
		awaitMore()
		victims := [][]*cluster.Host{{w.Leader()}, {w.Servers[round%len(w.Servers)]}, w.Servers}[round%3]
		for _, h := range victims {
			w.Must(h.StopAgent(w.Ctx, syscall.SIGKILL))
		}
		if len(victims) == 1 {
			awaitMore()
		}
		for _, h := range victims {
			w.Must(h.StartAgent())
		}
	}
	awaitMore()
	stop()
	writers.Wait()

	for _, h := range w.Servers {
		w.Await(h.Name+" to have every write", func() error {
			namespaces, _, err := h.API().Namespaces(w.Ctx, api.Query{Stale: true})
			if err != nil {
				return err
			}
			have := map[string]bool{}
			for _, namespace := range namespaces {
				have[namespace.Name] = true
			}
			for _, name := range load.acknowledged {
				if !have[name] {
					return fmt.Errorf("%s was acknowledged, and is missing", name)
				}
			}
			return nil
		})
	}
	peers, err := w.API().Peers(w.Ctx)
	must.NoError(t, err)
	must.Len(t, 3, peers)
}
