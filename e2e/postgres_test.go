//go:build linux

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/e2e/harness"
	"github.com/pannier-io/pannier/internal/testenv"
)

// commitsPerStep is how many commits count as progress.
const commitsPerStep = 200

// postgres is a cluster of default settings, in which PostgreSQL has a volume of the built-in plugin.
type postgres struct {
	*harness.World
	t      *testing.T
	client postgresClient
	kind   string
}

// A postgresServer is one process of the database, and the commits that it has.
type postgresServer struct {
	node, started string
	commits       int
}

func TestPostgreSQLKeepsEveryCommitThroughAccidents(t *testing.T) {
	t.Parallel()
	p := startPostgres(t)
	a, b, c := p.A, p.B, p.Host("c")
	load := startPgbench(t, p.client)
	p.awaitCommits("the start", servedBy(a.Name))
	backup := p.Backup()

	p.SetEligible(c, false)
	p.CLI("node", "drain", "-enable", "-yes", "-detach", a.NodeID())
	p.awaitCommits("a drain", servedBy(b.Name))
	p.SetEligible(c, true)

	must.Eq(t, p.kind == "image", p.PowerOffUnsynced(b) == 1)
	p.AwaitClaim("postgres", b.Name, "unpublishing")
	p.AwaitClaim("postgres", c.Name, "waiting")
	says(t, p.World, true, "volume explain postgres", "pannier node out-of-service "+b.NodeID())
	p.CLI("node", "out-of-service", "-yes", b.NodeID())
	onC := p.awaitCommits("a power cut", servedBy(c.Name))
	p.Must(b.PowerOn())

	p.Must(c.StopAgent(p.Ctx, syscall.SIGKILL))
	p.Must(os.Remove(filepath.Join(c.Dir, "client", "client.db")))
	p.Must(c.StartAgent())
	p.Await("the agent to register", func() error { _, err := c.API().Health(p.Ctx); return err })
	must.Eq(t, onC.started, p.awaitCommits("a lost client.db", servedBy(c.Name)).started)
	must.Eq(t, c.NodeID(), p.AwaitAllocs("postgres", "running", 1)[0].NodeID)

	// The backup has the volume on a, and knows nothing of the server on c.
	p.CLI("operator", "snapshot", "restore", backup)
	last := p.awaitCommits("a restore", func(s postgresServer) bool { return s.started != onC.started })
	attachments := p.Volume("postgres").Attachments
	must.Len(t, 1, attachments)
	must.Eq(t, last.node, attachments[0].NodeName)

	acknowledged := load.finish(t, func() { p.StopJob("postgres") })
	p.AwaitFree("postgres")
	p.runJob()
	p.checkCommits(acknowledged)
}

func startPostgres(t *testing.T) *postgres {
	testenv.RequireRoot(t)
	p := &postgres{t: t, client: postgresClient{programs: testenv.RequirePostgreSQL(t)}, kind: "directory"}
	if testenv.HasLoopDevices() {
		testenv.RequireLoopDevices(t)
		p.kind = "image"
	}
	p.World = harness.New(t, harness.Options{Clients: []string{"a", "b", "c"}, NoPlugin: true, HostPrograms: true})
	for _, h := range p.Hosts()[len(p.Servers):] {
		p.Must(h.Configure(fmt.Sprintf("client {\nmeta {\naddress = %q\n}\n}", h.IP)))
		p.client.addresses = append(p.client.addresses, h.IP)
	}
	p.Boot()

	plugin := p.PluginJob("monolith")
	plugin.Task.Resources.MemoryMB = new(256)
	plugin.Task.Config["command"] = harness.Binary()
	plugin.Task.Config["args"] = []string{"plugin", "local", "-dir", filepath.Join(p.Dir, "folder"), "-node-id", "${node.unique.name}", "-kind", p.kind}
	p.Run(plugin)
	p.Must(p.AwaitPlugin(p.Ctx, harness.PluginID, 3, 3))
	applyDefaultClass(t, p.World)

	others := p.Hosts()[len(p.Servers)+1:]
	for _, h := range others {
		p.SetEligible(h, false)
	}
	p.runJob()
	for _, h := range others {
		p.SetEligible(h, true)
	}
	_, err := p.client.run(p.Ctx, "pgbench", "--initialize", "--scale=1")
	p.Must(err)
	p.query("ALTER TABLE pgbench_history ADD run int, ADD client int, ADD n int, ADD PRIMARY KEY (run, client, n)")
	return p
}

func (p *postgres) runJob() {
	p.t.Helper()
	p.CLI("job", "run", "-detach", "-var", "programs="+p.client.programs, "-var", "port="+postgresPort, "testdata/postgres/job.nomad.hcl")
	p.AwaitAllocs("postgres", "running", 1)
	p.Await("PostgreSQL to answer", func() error { _, err := p.client.query(p.Ctx, "SELECT 1"); return err })
}

func (p *postgres) query(sql string) string {
	p.t.Helper()
	rows, err := p.client.query(p.Ctx, sql)
	p.Must(err)
	return rows
}

func servedBy(node string) func(postgresServer) bool {
	return func(s postgresServer) bool { return s.node == node }
}

// awaitCommits waits for a wanted server to take new commits, and checks that it is the only one.
func (p *postgres) awaitCommits(after string, wanted func(postgresServer) bool) (s postgresServer) {
	p.t.Helper()
	await := func(commits int) {
		p.t.Helper()
		p.Await("commits after "+after, func() error {
			row, err := p.client.query(p.Ctx, "SELECT current_setting('cluster_name'), extract(epoch FROM pg_postmaster_start_time()), count(*) FROM pgbench_history")
			if err != nil {
				return fmt.Errorf("%w (the volume: %s)", err, p.CLI("volume", "explain", "postgres"))
			}
			if _, err := fmt.Sscan(row, &s.node, &s.started, &s.commits); err != nil || !wanted(s) || s.commits < commits {
				return fmt.Errorf("the server says %q", row)
			}
			return nil
		})
	}
	await(0)
	await(s.commits + commitsPerStep)
	p.t.Logf("after %s: %d commits, on %s", after, s.commits, s.node)
	for _, h := range p.Hosts() {
		must.Eq(p.t, h.Name == s.node, len(h.Processes(filepath.Join(p.client.programs, "postgres"))) > 0, must.Sprint("a server on ", h.Name))
	}
	return s
}

func (p *postgres) checkCommits(acknowledged []string) {
	stored := map[string]bool{}
	for row := range strings.SplitSeq(p.query("SELECT run, client, n FROM pgbench_history"), "\n") {
		stored[row] = true
	}
	p.t.Logf("%d commits were acknowledged, and the %s volume has %d", len(acknowledged), p.kind, len(stored))
	lost := slices.DeleteFunc(slices.Clone(acknowledged), func(commit string) bool { return stored[commit] })
	must.Zero(p.t, len(lost), must.Sprintf("lost commits, as run, client and number: %q", lost[:min(len(lost), 10)]))
	// Only the last transaction of a client can be stored and not acknowledged, so the logs are whole.
	clients := p.query("SELECT DISTINCT run, client FROM pgbench_history")
	must.LessEq(p.t, strings.Count(clients, "\n")+1, len(stored)-len(acknowledged))

	for table, columns := range map[string][2]string{"accounts": {"aid", "abalance"}, "tellers": {"tid", "tbalance"}, "branches": {"bid", "bbalance"}} {
		must.Eq(p.t, "0", p.query(fmt.Sprintf(
			"SELECT count(*) FROM pgbench_%s FULL JOIN (SELECT %s, sum(delta) FROM pgbench_history GROUP BY 1) AS h USING (%[2]s) WHERE %s IS DISTINCT FROM coalesce(sum, 0)",
			table, columns[0], columns[1])), must.Sprint(table, " whose balance is not the sum of their history"))
	}
}
