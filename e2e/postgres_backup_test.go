//go:build linux

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/e2e/harness"
	"github.com/pannier-io/pannier/e2e/pg"
	"github.com/pannier-io/pannier/internal/testenv"
)

const (
	postgresExample = examplesDir + "/postgres.nomad.hcl"
	offsitePassword = "kept-in-a-safe-91b4"
)

// offsite is a bucket that outlives the clusters, and the file that describes it.
type offsite struct {
	file string
	// env lets plain restic in.
	env []string
}

func newOffsite(t *testing.T) offsite {
	s3 := testenv.StartS3(t)
	o := offsite{file: filepath.Join(t.TempDir(), "offsite.hcl"), env: []string{"RESTIC_REPOSITORY=" + s3.URL("offsite"), "RESTIC_PASSWORD=" + offsitePassword}}
	text := fmt.Sprintf("name = \"offsite\"\nurl = %q\npassword = %q\nenv {\n", s3.URL("offsite"), offsitePassword)
	for name, value := range s3.Env {
		text, o.env = text+fmt.Sprintf("%s = %q\n", name, value), append(o.env, name+"="+value)
	}
	must.NoError(t, os.WriteFile(o.file, []byte(text+"}\n"), 0o600))
	return o
}

// The first cluster's volumes are images where they can be, and take a group snapshot. The second's are directories, and take a pause.
func TestPostgreSQLOutlivesItsClusterAsRoot(t *testing.T) {
	t.Parallel()
	testenv.RequireRoot(t)
	testenv.RequireProgram(t, "restic")
	client, err := pg.ForExample(testenv.RequirePostgreSQL(t))
	must.NoError(t, err)
	vault := newOffsite(t)

	var backup string
	var committed []string
	if !t.Run("backed up and destroyed", func(t *testing.T) {
		p := startExampleCluster(t, client, vault, bestKind(t))
		p.CLI(client.RunExample(postgresExample)...)
		p.Await("the password to be set", func() error { return p.Command(p.Ctx, client.SetPassword()...).Run() })
		stranger := client
		stranger.Password = ""
		_, err := stranger.Query(p.Ctx, "SELECT 1")
		must.ErrorContains(t, err, "no password supplied")

		p.createAccounts()
		startPgbench(t, client)
		backup, committed = p.backUpUnderLoad()
		p.PowerOff(p.A)
		p.PowerOff(p.Servers[0])
		p.Must(os.RemoveAll(filepath.Join(p.Dir, "folder")))
	}) {
		return
	}

	p := startExampleCluster(t, client, vault, "directory")
	says(t, p.World, true, "backup list -repository offsite", backup[:8], "good")
	says(t, p.World, true, "backup restore -yes -repository offsite "+backup[:8], `"postgres-data" is restored`, `"postgres-log" is restored`)
	p.CLI(client.RunExample(postgresExample)...)
	p.awaitServer()
	p.checkRestored(committed)
	vault.checkPlainRestore(t, client, backup, p.query("SELECT system_identifier FROM pg_control_system()"))

	// The new load numbers its commits from the start.
	p.query("UPDATE pgbench_history SET run = -run")
	load := startPgbench(t, client)
	backup, committed = p.backUpUnderLoad()
	p.query("CREATE TABLE mistake ()")
	first := p.AwaitAllocs("postgres", "running", 1)[0].ID
	load.finish(t, func() {
		says(t, p.World, true, "backup restore -yes "+backup, "postgres-data-before-", "postgres-log-before-")
	})
	p.awaitServer()
	must.NotEq(t, first, p.AwaitAllocs("postgres", "running", 1)[0].ID)
	must.Eq(t, "t", p.query("SELECT to_regclass('mistake') IS NULL"))
	p.checkRestored(committed)
}

// startExampleCluster starts a cluster that has empty storage, and knows only the repository's file.
func startExampleCluster(t *testing.T, client pg.Client, vault offsite, kind string) *postgres {
	p := &postgres{t: t, client: client, kind: kind}
	p.World = harness.Start(t, harness.Options{Clients: []string{"a"}, NoPlugin: true, HostPrograms: true})
	p.runBuiltInPlugin()
	p.CLI("backup", "repository", "apply", vault.file)
	return p
}

// backUpUnderLoad returns a backup, before and after which pgbench has committed, and the commits from before it.
func (p *postgres) backUpUnderLoad() (id string, committed []string) {
	p.t.Helper()
	p.awaitMoreCommits()
	committed = p.commits()
	// The pause waits for a disk and processors that all the tests share.
	said := p.CLI("backup", "create", "-max-pause", "5m", "-job", "postgres")
	p.t.Log(said)
	p.awaitMoreCommits()
	words := strings.Fields(said)
	return words[len(words)-1], committed
}

func (p *postgres) awaitMoreCommits() {
	p.t.Helper()
	wanted := p.query("SELECT count(*) + " + strconv.Itoa(commitsPerStep) + " FROM pgbench_history")
	p.Until("more commits", func() bool { return p.query("SELECT count(*) >= "+wanted+" FROM pgbench_history") == "t" })
}

func (p *postgres) checkRestored(committed []string) {
	p.t.Helper()
	p.wantCommits(committed)
	p.checkBalances()
	p.query("CREATE EXTENSION IF NOT EXISTS amcheck")
	complaints, err := p.client.Run(p.Ctx, "pg_amcheck", "--heapallindexed", "--parent-check", "postgres")
	p.Must(err)
	must.Eq(p.t, "", complaints)
}

// checkPlainRestore has restic alone bring the backup out, and PostgreSQL's tools read both volumes.
func (o offsite) checkPlainRestore(t *testing.T, client pg.Client, backup, systemID string) {
	target := t.TempDir()
	restic := exec.CommandContext(t.Context(), "restic", "restore", "--no-cache", "--verify", "--tag", "pannier-backup="+backup, "--target", target, "latest")
	restic.Env = o.env
	output, err := restic.CombinedOutput()
	must.NoError(t, err, must.Sprint(string(output)))

	control, err := client.Run(t.Context(), "pg_controldata", filepath.Join(target, "volumes/postgres-data/postgres"))
	must.NoError(t, err)
	must.StrContains(t, control, systemID)
	_, rest, _ := strings.Cut(control, "Latest checkpoint location:")
	record, err := client.Run(t.Context(), "pg_waldump", "--limit=1", "--start="+strings.Fields(rest)[0], "--path="+filepath.Join(target, "volumes/postgres-log/wal"))
	must.NoError(t, err)
	must.StrContains(t, record, "CHECKPOINT")
}
