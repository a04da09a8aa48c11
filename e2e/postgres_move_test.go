//go:build linux

package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/e2e/cluster"
	"github.com/pannier-io/pannier/e2e/harness"
	"github.com/pannier-io/pannier/internal/testenv"
)

// startPostgresOnDisks has the database on node a's own disk, which is on btrfs if asked, as b's then is.
func startPostgresOnDisks(t *testing.T, onBtrfs bool) *postgres {
	t.Parallel()
	testenv.RequireProgram(t, "rsync")
	p := newPostgres(t, 1, func(_ *postgres, h *cluster.Host) string {
		if onBtrfs && h.Name != "c" {
			folder := filepath.Join(testenv.ShortDir(t), "disk")
			testenv.MountNew(t, "btrfs", folder, 8<<30)
			must.NoError(t, os.Symlink(folder, diskDir(h)))
		}
		return diskConfig(h)
	})
	p.Must(p.AwaitPlugin(p.Ctx, "disk", 3, 3))
	p.startOnA()
	return p
}

func (p *postgres) finishAndCheck(load *pgbenchLoad) {
	acknowledged := load.finish(p.t, func() { p.StopJob("postgres") })
	p.AwaitFree("postgres")
	p.runJob()
	p.checkCommits(acknowledged)
	p.checkRestored(acknowledged)
}

func TestPostgreSQLKeepsEveryCommitThroughTheDrainOfItsDisk(t *testing.T) {
	p := startPostgresOnDisks(t, true)
	load := startPgbench(t, p.client)
	p.awaitCommits("the start", servedBy("a"))
	p.SetEligible(p.Host("c"), false)
	says(t, p.World, true, "node drain -enable -yes "+p.A.NodeID(), "Drain complete")
	p.awaitCommits("a drain from btrfs to btrfs", servedBy("b"))
	p.SetEligible(p.Host("c"), true)
	says(t, p.World, true, "node drain -enable -yes "+p.B.NodeID(), "Drain complete")
	p.awaitCommits("a drain from btrfs to an image", servedBy("c"))
	p.finishAndCheck(load)
	for _, h := range []*cluster.Host{p.A, p.B} {
		snapshots, err := os.ReadDir(filepath.Join(diskDir(h), "moves"))
		p.Must(err)
		must.SliceEmpty(t, snapshots)
	}
}

func TestPostgreSQLKeepsEveryCommitThroughAMoveBetweenPlugins(t *testing.T) {
	p := startPostgresOnDisks(t, false)
	p.runBuiltInPlugin()
	load := startPgbench(t, p.client)
	first := p.awaitCommits("the start", servedBy("a"))
	says(t, p.World, true, "volume move -max-downtime 1h -plugin "+harness.PluginID+" postgres", "is moved")
	p.awaitCommits("a move to a shared plugin", func(s postgresServer) bool { return s.started != first.started })
	must.Eq(t, harness.PluginID, p.Volume("postgres").PluginID)
	says(t, p.World, true, "volume move -max-downtime 1h -plugin disk -node c postgres", "is moved")
	p.awaitCommits("a move back to a node's disk", servedBy("c"))
	p.finishAndCheck(load)
}
