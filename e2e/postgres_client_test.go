//go:build linux

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/e2e/cluster"
	"github.com/pannier-io/pannier/e2e/pg"
)

// postgresPort is below the ephemeral range. Each host has an address of its own.
const postgresPort = "15432"

// A pgbenchLoad runs pgbench again each time that it loses its server.
type pgbenchLoad struct {
	logs    string
	last    atomic.Bool
	ended   atomic.Bool
	running sync.WaitGroup
}

func startPgbench(t *testing.T, c pg.Client) *pgbenchLoad {
	l := &pgbenchLoad{logs: t.TempDir()}
	t.Cleanup(l.running.Wait) // the test's context has ended by then
	l.running.Go(func() {
		defer l.ended.Store(true)
		for ctx, run := t.Context(), 0; ctx.Err() == nil && !l.last.Load(); {
			// Await only paces the tries while there is no server.
			_ = cluster.Await(ctx, "pgbench", func() error {
				if l.last.Load() {
					return nil
				}
				if _, err := c.Run(ctx, "pg_isready"); err != nil {
					return err
				}
				run++
				_, err := c.Run(ctx, "pgbench", "--no-vacuum", "--client=4", "--rate=200", "--time=3600", "--file=testdata/postgres/transfer.sql",
					fmt.Sprint("--random-seed=", run), fmt.Sprint("--define=run=", run), "--define=n=0",
					"--log", "--log-prefix="+filepath.Join(l.logs, fmt.Sprint(run)))
				return err
			})
		}
	})
	return l
}

// finish ends the load by stopping its server, since a pgbench that is killed loses the end of its log.
// It returns "RUN CLIENT N" for each commit that was acknowledged.
func (l *pgbenchLoad) finish(t *testing.T, stopServer func()) (commits []string) {
	l.last.Store(true)
	stopServer()
	must.NoError(t, cluster.Await(t.Context(), "pgbench to end", func() error {
		if !l.ended.Load() {
			return fmt.Errorf("it still writes to %s", l.logs)
		}
		return nil
	}))
	logs, err := os.ReadDir(l.logs)
	must.NoError(t, err)
	for _, log := range logs {
		text, err := os.ReadFile(filepath.Join(l.logs, log.Name()))
		must.NoError(t, err)
		run, _, _ := strings.Cut(log.Name(), ".")
		counts := map[int]int{}
		for line := range strings.Lines(string(text)) {
			var client, number, latency int // a transaction that failed has a word for its latency
			_, err := fmt.Sscan(line, &client, &number, &latency)
			must.NoError(t, err, must.Sprint(line))
			counts[client]++
			commits = append(commits, fmt.Sprint(run, " ", client, " ", counts[client]))
		}
	}
	return commits
}
