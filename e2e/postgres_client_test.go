//go:build linux

package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/e2e/cluster"
)

// postgresPort is below the ephemeral range. Each host has an address of its own.
const postgresPort = "15432"

// A postgresClient runs PostgreSQL's own programs against the first of the addresses that answers.
type postgresClient struct {
	programs  string
	addresses []string
}

func (c postgresClient) run(ctx context.Context, program string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, filepath.Join(c.programs, program), args...)
	cmd.Env = []string{"PGHOST=" + strings.Join(c.addresses, ","), "PGPORT=" + postgresPort, "PGUSER=postgres", "PGCONNECT_TIMEOUT=30"}
	output, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", program, err, output)
	}
	return strings.TrimSpace(string(output)), nil
}

// query returns a line for each row, with spaces between the columns.
func (c postgresClient) query(ctx context.Context, sql string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, cluster.Timeout)
	defer cancel()
	return c.run(ctx, "psql", "--no-psqlrc", "--no-align", "--tuples-only", "--field-separator", " ", "--command", sql)
}

// A pgbenchLoad runs pgbench again each time that it loses its server.
type pgbenchLoad struct {
	logs    string
	last    atomic.Bool
	ended   atomic.Bool
	running sync.WaitGroup
}

func startPgbench(t *testing.T, c postgresClient) *pgbenchLoad {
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
				if _, err := c.run(ctx, "pg_isready"); err != nil {
					return err
				}
				run++
				_, err := c.run(ctx, "pgbench", "--no-vacuum", "--client=4", "--rate=200", "--time=3600", "--file=testdata/postgres/transfer.sql",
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
