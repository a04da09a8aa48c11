//go:build linux

package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/api"
)

// guardedVersion returns the command that deploys the database with revert_data, and has it run a line of shell before the server.
func (p *postgres) guardedVersion(line string) string {
	text, err := os.ReadFile("testdata/postgres/job.nomad.hcl")
	p.Must(err)
	file := filepath.Join(p.t.TempDir(), "job.nomad.hcl")
	p.Must(os.WriteFile(file, []byte(strings.NewReplacer(
		"update {", "restart {\nattempts = 0\nmode = \"fail\"\n}\nupdate {\nauto_revert = true\nrevert_data = true",
		"<<-SCRIPT", "<<-SCRIPT\n"+line,
	).Replace(string(text))), 0o600))
	return "-var programs=" + p.client.Programs + " -var port=" + postgresPort + " " + file
}

const wreck = "rm -rf /data/cluster/base /data/cluster/pg_wal; sync -f /data; exit 1"

func startGuardedPostgres(t *testing.T, servers int) (*postgres, *pgbenchLoad) {
	t.Parallel()
	p := startPostgres(t, servers)
	says(t, p.World, true, "job run "+p.guardedVersion(""))
	load := startPgbench(t, p.client)
	p.awaitMoreCommits()
	return p, load
}

// wantEveryCommitBack waits for the job to have taken itself back from the version.
func (p *postgres) wantEveryCommitBack(load *pgbenchLoad, from uint64) {
	p.Until("the revert to be deployed", func() bool {
		all, _, err := p.API().JobDeployments(p.Ctx, "postgres", api.Query{})
		return err == nil && all[0].JobVersion == from+1 && all[0].Status == "successful"
	})
	says(p.t, p.World, true, "deployment list", "failed", "with its data")
	says(p.t, p.World, true, "volume status", "postgres-before-")
	p.awaitCommits("the revert", func(postgresServer) bool { return true })
	p.finishAndCheck(load)
}

func TestAnUpdateThatDestroysPostgreSQLTakesItselfBack(t *testing.T) {
	p, load := startGuardedPostgres(t, 1)
	bad := p.guardedVersion(wreck)
	says(t, p.World, false, "job plan "+bad, "postgres", "snapshotted")
	says(t, p.World, false, "job run "+bad, "rolling back to job version 1, with its data")
	p.wantEveryCommitBack(load, 2)
}

// A step that is over before it is seen has its kill too, a moment late.
func TestAnUpdateThatDestroysPostgreSQLTakesItselfBackThoughLeadersDie(t *testing.T) {
	p, load := startGuardedPostgres(t, 3)
	says(t, p.World, true, "job run -detach "+p.guardedVersion(wreck))
	anAlloc := func(is func(*api.AllocStub) bool) func() bool {
		return func() bool {
			allocs, _, _ := p.API().JobAllocs(p.Ctx, "postgres", api.Query{})
			return slices.ContainsFunc(allocs, is)
		}
	}
	for _, step := range []struct {
		name  string
		begun func() bool
	}{
		{"the preparation", anAlloc(func(a *api.AllocStub) bool { return a.JobVersion == 2 })},
		{"the old version's stop", anAlloc(func(a *api.AllocStub) bool { return a.JobVersion == 1 && a.DesiredStatus == "stop" })},
		{"the snapshot", func() bool {
			backups, _, _ := p.API().Backups(p.Ctx, "", api.Query{})
			return len(backups) > 0 && backups[0].Status != "pending"
		}},
		{"the new version's start", anAlloc(func(a *api.AllocStub) bool { return a.JobVersion == 2 && a.ClientStatus != "pending" })},
		{"the restore", func() bool {
			restores, _, _ := p.API().Restores(p.Ctx, api.Query{})
			return len(restores) > 0
		}},
		{"the old version's return", anAlloc(func(a *api.AllocStub) bool { return a.JobVersion == 3 })},
	} {
		p.Until(step.name, step.begun)
		leader := p.Leader()
		p.Must(leader.StopAgent(p.Ctx, syscall.SIGKILL))
		p.Must(leader.StartAgent())
		p.Leader()
	}
	p.wantEveryCommitBack(load, 2)
}

func TestARevertByHandBringsBackWhatAHealthyVersionDropped(t *testing.T) {
	p, load := startGuardedPostgres(t, 1)
	before := load.finish(t, func() { says(t, p.World, true, "job run "+p.guardedVersion(": next")) })
	p.awaitServer()
	p.query("DROP TABLE pgbench_history")
	says(t, p.World, true, "job revert -data -yes postgres 1")
	p.awaitServer()
	p.checkRestored(before)
	must.StrContains(t, p.CLI("volume", "status"), "postgres-before-")
}
