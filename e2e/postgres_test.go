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

	"github.com/pannier-io/pannier/e2e/cluster"
	"github.com/pannier-io/pannier/e2e/harness"
	"github.com/pannier-io/pannier/e2e/pg"
	"github.com/pannier-io/pannier/internal/testenv"
)

// commitsPerStep is how many commits count as progress.
const commitsPerStep = 200

// postgres is a cluster of default settings, in which PostgreSQL has a volume of the built-in plugin.
type postgres struct {
	*harness.World
	t      *testing.T
	client pg.Client
	kind   string
}

// A postgresServer is one process of the database, and the commits that it has.
type postgresServer struct {
	node, started string
	commits       int
}

func TestPostgreSQLKeepsEveryCommitThroughAccidents(t *testing.T) {
	t.Parallel()
	p := startPostgres(t, 1)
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

// bestKind is the built-in plugin's kind of volume: an image where the machine can mount one.
func bestKind(t *testing.T) string {
	if !testenv.HasLoopDevices() {
		return "directory"
	}
	testenv.RequireLoopDevices(t)
	return "image"
}

func startPostgres(t *testing.T, servers int) *postgres {
	p := newPostgres(t, servers, func(*postgres, *cluster.Host) string { return "" })
	p.runBuiltInPlugin()
	p.startOnA()
	return p
}

// newPostgres boots the cluster. config returns more of a client's file.
func newPostgres(t *testing.T, servers int, config func(*postgres, *cluster.Host) string) *postgres {
	testenv.RequireRoot(t)
	p := &postgres{t: t, client: pg.Client{Programs: testenv.RequirePostgreSQL(t), Port: postgresPort}, kind: bestKind(t)}
	p.World = harness.New(t, harness.Options{Servers: servers, Clients: []string{"a", "b", "c"}, NoPlugin: true, HostPrograms: true})
	for _, h := range p.Hosts()[len(p.Servers):] {
		p.Must(h.Configure(fmt.Sprintf("client {\nmeta {\naddress = %q\n}\n}\n%s", h.IP, config(p, h))))
		p.client.Addresses = append(p.client.Addresses, h.IP)
	}
	p.Boot()
	return p
}

func (p *postgres) startOnA() {
	others := p.Hosts()[len(p.Servers)+1:]
	for _, h := range others {
		p.SetEligible(h, false)
	}
	p.runJob()
	for _, h := range others {
		p.SetEligible(h, true)
	}
	p.createAccounts()
}

func (p *postgres) runBuiltInPlugin() {
	plugin := p.PluginJob("monolith")
	plugin.Task.Resources.CPU, plugin.Task.Resources.MemoryMB = new(2000), new(256)
	plugin.Task.Config["command"] = harness.Binary()
	plugin.Task.Config["args"] = []string{"plugin", "local", "-dir", filepath.Join(p.Dir, "folder"), "-node-id", "${node.unique.name}", "-kind", p.kind}
	p.Run(plugin)
	clients := len(p.Hosts()) - len(p.Servers)
	p.Must(p.AwaitPlugin(p.Ctx, harness.PluginID, clients, clients))
	applyDefaultClass(p.t, p.World)
}

func (p *postgres) createAccounts() {
	_, err := p.client.Run(p.Ctx, "pgbench", "--initialize", "--scale=1")
	p.Must(err)
	p.query("ALTER TABLE pgbench_history ADD run int, ADD client int, ADD n int, ADD PRIMARY KEY (run, client, n)")
}

func (p *postgres) runJob() {
	p.t.Helper()
	p.CLI("job", "run", "-detach", "-var", "programs="+p.client.Programs, "-var", "port="+postgresPort, "testdata/postgres/job.nomad.hcl")
	p.awaitServer()
}

func (p *postgres) awaitServer() {
	p.t.Helper()
	p.AwaitAllocs("postgres", "running", 1)
	p.Await("PostgreSQL to answer", func() error { _, err := p.client.Query(p.Ctx, "SELECT 1"); return err })
}

func (p *postgres) query(sql string) string {
	p.t.Helper()
	rows, err := p.client.Query(p.Ctx, sql)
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
			row, err := p.client.Query(p.Ctx, "SELECT current_setting('cluster_name'), extract(epoch FROM pg_postmaster_start_time()), count(*) FROM pgbench_history")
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
		must.Eq(p.t, h.Name == s.node, len(h.Processes(filepath.Join(p.client.Programs, "postgres"))) > 0, must.Sprint("a server on ", h.Name))
	}
	return s
}

// commits returns "RUN CLIENT N" for each that the server has.
func (p *postgres) commits() []string {
	return strings.Split(p.query("SELECT run, client, n FROM pgbench_history"), "\n")
}

// wantCommits returns all that the server has.
func (p *postgres) wantCommits(wanted []string) map[string]bool {
	p.t.Helper()
	stored := map[string]bool{}
	for _, commit := range p.commits() {
		stored[commit] = true
	}
	p.t.Logf("%d commits are wanted, and the %s volume has %d", len(wanted), p.kind, len(stored))
	lost := slices.DeleteFunc(slices.Clone(wanted), func(commit string) bool { return stored[commit] })
	must.Zero(p.t, len(lost), must.Sprintf("lost commits, as run, client and number: %q", lost[:min(len(lost), 10)]))
	return stored
}

func (p *postgres) checkCommits(acknowledged []string) {
	stored := p.wantCommits(acknowledged)
	// Only the last transaction of a client can be stored and not acknowledged, so the logs are whole.
	clients := p.query("SELECT DISTINCT run, client FROM pgbench_history")
	must.LessEq(p.t, strings.Count(clients, "\n")+1, len(stored)-len(acknowledged))
	p.checkBalances()
}

func (p *postgres) checkBalances() {
	p.t.Helper()
	for table, columns := range map[string][2]string{"accounts": {"aid", "abalance"}, "tellers": {"tid", "tbalance"}, "branches": {"bid", "bbalance"}} {
		must.Eq(p.t, "0", p.query(fmt.Sprintf(
			"SELECT count(*) FROM pgbench_%s FULL JOIN (SELECT %s, sum(delta) FROM pgbench_history GROUP BY 1) AS h USING (%[2]s) WHERE %s IS DISTINCT FROM coalesce(sum, 0)",
			table, columns[0], columns[1])), must.Sprint(table, " whose balance is not the sum of their history"))
	}
}
