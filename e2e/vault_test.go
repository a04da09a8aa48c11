//go:build linux

package e2e

import (
	"fmt"
	"maps"
	"net/http"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	vault "github.com/hashicorp/vault/api"
	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/e2e/cluster"
	"github.com/pannier-io/pannier/e2e/harness"
	"github.com/pannier-io/pannier/internal/testenv"
)

// realVault trusts the cluster's identities, as docs/secrets.md sets it up.
type realVault struct {
	*vault.Client
	t       *testing.T
	process *exec.Cmd
}

func vaultURL(d discovery) string { return "http://" + d.Servers[0].IP + ":8200" }

func vaultConfig(d discovery) string {
	return fmt.Sprintf("vault {\nenabled = true\naddress = %q\n}\n", vaultURL(d))
}

func (v realVault) write(path string, data map[string]any) {
	v.t.Helper()
	value(v.Logical().Write(path, data))(v.t)
}

// startVault gives tokens the settings, and each job the secrets under kv/ and its ID.
func (d discovery) startVault(token map[string]any) realVault {
	process := d.startProgram(vaultURL(d)+"/v1/sys/health", "vault", "server", "-dev", "-dev-no-store-token", "-dev-root-token-id=root", "-dev-listen-address="+d.Servers[0].IP+":8200")
	client := value(vault.NewClient(&vault.Config{Address: vaultURL(d), HttpClient: &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}}))(d.t)
	client.SetToken("root")
	v := realVault{client, d.t, process}
	d.Await("Vault to take its root token", func() error {
		return client.Sys().EnableAuthWithOptions("jwt-nomad", &vault.EnableAuthOptions{Type: "jwt"})
	})
	v.write("auth/jwt-nomad/config", map[string]any{"jwks_url": d.Server().URL() + "/.well-known/jwks.json", "default_role": "tasks"})
	role := map[string]any{
		"role_type": "jwt", "bound_audiences": "vault.io", "user_claim": "sub", "claim_mappings": map[string]string{"nomad_job_id": "job"}, "token_policies": "tasks",
	}
	maps.Copy(role, token)
	v.write("auth/jwt-nomad/role/tasks", role)
	own := "{{identity.entity.aliases." + value(client.Sys().ListAuth())(d.t)["jwt-nomad/"].Accessor + ".metadata.job}}"
	d.Must(client.Sys().PutPolicy("tasks", `path "kv/`+own+`" { capabilities = ["read"] }
		path "database/creds/*" { capabilities = ["read"] }
		path "pki/issue/*" { capabilities = ["update"] }`))
	v.write("sys/mounts/kv", map[string]any{"type": "kv"})
	return v
}

func TestATaskKeepsWhatVaultGaveItThroughOutages(t *testing.T) {
	testenv.RequireProgram(t, "vault")
	d := newDiscovery(t, harness.Options{Clients: []string{"a"}}, vaultConfig)
	d.Boot()
	v := d.startVault(map[string]any{"token_period": "1h"})
	v.write("sys/mounts/pki", map[string]any{"type": "pki"})
	v.write("pki/root/generate/internal", map[string]any{"common_name": "root", "key_type": "ec", "ttl": "24h"})
	v.write("pki/roles/web", map[string]any{"allow_any_name": true, "key_type": "ec", "ttl": "1h"})

	d.runGroup("wrong", shellTask("task", "true", `vault { role = "missing" }`))
	d.awaitEvent("wrong", `role "missing" could not be found`)
	d.runGroup("app", shellTask("task", `[ "$VAULT_TOKEN" = "$(cat /secrets/vault_token)" ] && echo start`, "vault {}\n"+
		templateBlock("secrets/issued", `{{ with secret "pki/issue/web" "common_name=a" }}{{ .Data.serial_number }}{{ end }}`, "")+
		templateBlock("secrets/pem", `{{ with pkiCert "pki/issue/web" "common_name=b" }}{{ .Cert }}{{ end }}`, "")+
		templateBlock("secrets/kv", `{{ with secret "kv/app" }}{{ .Data.password }}{{ end }}`, `change_mode = "noop"`)))
	d.awaitEvent("app", "no secret exists at kv/app")
	setPassword := func(password string) { v.write("kv/app", map[string]any{"password": password, "ttl": "1s"}) }
	setPassword("first")
	alloc := d.running("app")
	d.awaitOutput(alloc, "start\n")
	given := func() string {
		return d.fileText(alloc, "secrets/vault_token") + d.fileText(alloc, "secrets/issued") + d.fileText(alloc, "secrets/pem")
	}
	before := given()
	must.StrContains(t, before, "BEGIN CERTIFICATE")

	d.Must(v.process.Process.Signal(syscall.SIGSTOP))
	d.restartAgent(d.A)
	d.Until("a new renderer", func() bool { return len(d.A.Processes("/proc/self/exe", "pannier-templates")) == 1 })
	d.Must(v.process.Process.Signal(syscall.SIGCONT))
	for _, password := range []string{"second", "third"} {
		setPassword(password)
		d.awaitFile(alloc, "secrets/kv", password)
	}
	must.Eq(t, before, given())
	must.Eq(t, "start\n", d.Output(alloc.ID))

	token := d.fileText(alloc, "secrets/vault_token")
	d.StopJob("app")
	d.Until("the token to be revoked", func() bool { _, err := v.Auth().Token().Lookup(token); return err != nil })
}

func TestATokenIsRenewedAndThenReplaced(t *testing.T) {
	testenv.RequireProgram(t, "vault")
	d := newDiscovery(t, harness.Options{Clients: []string{"a"}}, vaultConfig)
	d.Boot()
	v := d.startVault(map[string]any{"token_period": "20s"})
	d.runGroup("app", "vault { change_mode = \"signal\" }\n"+shellTask("task", "echo start", ""))
	alloc := d.running("app")
	token := d.fileText(alloc, "secrets/vault_token")
	d.Until("a renewal", func() bool { return value(v.Auth().Token().Lookup(token))(t).Data["last_renewal"] != nil })
	must.Eq(t, "start\n", d.Output(alloc.ID))
	d.CLI("operator", "keys", "rotate")
	d.Must(v.Auth().Token().RevokeTree(token))
	d.awaitOutput(alloc, "start\nhangup\n")
	value(v.Auth().Token().Lookup(d.fileText(alloc, "secrets/vault_token")))(t)
}

func TestAJobThatNeedsVaultWhereThereIsNoneSaysSo(t *testing.T) {
	d := startDiscovery(t, harness.Options{Clients: []string{"a"}})
	d.runGroup("app", shellTask("task", "true", "vault {}"))
	d.AwaitReason("app", "the job needs Vault")
	must.SliceEmpty(t, d.Allocs("app"))
}

// The one application has a password from a variable and an address from DNS. The other has both from templates, and its user from Vault.
func TestApplicationsFindPostgreSQLAndReconnectAfterADrain(t *testing.T) {
	testenv.RequireProgram(t, "vault")
	t.Parallel()
	p := newPostgres(t, 1, func(p *postgres, h *cluster.Host) string {
		return discoveryConfig(h) + vaultConfig(discovery{p.World, t})
	})
	d := discovery{p.World, t}
	p.runBuiltInPlugin()
	p.startOnA()
	p.query("CREATE ROLE app LOGIN PASSWORD 'from-a-variable'")
	p.query(`COPY (VALUES ('host all postgres 127.0.0.0/8 trust'), ('host all all 127.0.0.0/8 scram-sha-256')) TO '/data/cluster/pg_hba.conf'; SELECT pg_reload_conf()`)
	d.CLI("var", "put", "nomad/jobs/by-dns", "password=from-a-variable")
	v := d.startVault(map[string]any{"token_period": "1h"})
	v.write("sys/mounts/database", map[string]any{"type": "database"})
	v.write("database/config/postgres", map[string]any{
		"plugin_name": "postgresql-database-plugin", "allowed_roles": "app",
		"connection_url": fmt.Sprintf("host=%s port=%s user=postgres sslmode=disable", strings.Join(p.client.Addresses, ","), postgresPort),
	})
	v.write("database/roles/app", map[string]any{
		"db_name": "postgres", "default_ttl": "1h", "creation_statements": `CREATE ROLE "{{name}}" LOGIN PASSWORD '{{password}}' VALID UNTIL '{{expiration}}'`,
	})

	onC := strings.Replace(onA, `"a"`, `"c"`, 1)
	ask := func(host string) string {
		return fmt.Sprintf(`echo start; while :; do (host=$(%[2]s) && [ "$host" ] && %[1]s/psql -h "$host" -p %[3]s -d postgres -wAtc 'SHOW cluster_name') > /local/said 2>&1; mv /local/said /local/answer; sleep 0.2; done`, p.client.Programs, host, postgresPort)
	}
	d.runGroup("by-template", onC+shellTask("task", ask("cat /local/host"), "vault {}\n"+
		templateBlock("local/host", `{{ range service "postgres" }}{{ .Address }}{{ end }}`, `change_mode = "noop"`)+
		templateBlock("secrets/env", `{{ with secret "database/creds/app" }}PGUSER={{ .Data.username }}`+"\n"+`PGPASSWORD={{ .Data.password }}{{ end }}`, "env = true")))
	byDNS := strings.ReplaceAll(ask("WORKER resolve "+dnsAddress(p.Host("c"))+" postgres.service.consul"), "/local/", "local/")
	d.runGroup("by-dns", onC+strings.Replace(shellTask("task", byDNS, templateBlock("secrets/env", "PGUSER=app\nPGPASSWORD="+item("nomad/jobs/by-dns", "password"), "env = true")), `"exec"`, `"raw_exec"`, 1))
	applications := []*api.AllocStub{d.running("by-dns"), d.running("by-template")}
	for _, node := range []string{"a", "b"} {
		for _, application := range applications {
			d.awaitFile(application, "local/answer", node+"\n")
		}
		if node == "a" {
			d.restartAgent(p.Host("c"))
			p.SetEligible(p.Host("c"), false)
			p.CLI("node", "drain", "-enable", "-yes", "-detach", p.A.NodeID())
		}
	}
	for _, application := range applications {
		must.Eq(t, "start\n", d.Output(application.ID))
	}
	must.Eq(t, "1", p.query("SELECT count(*) FROM pg_roles WHERE rolname LIKE 'v-%'"))
	d.StopJob("by-template")
	d.Until("Vault to drop the user", func() bool { return p.query("SELECT count(*) FROM pg_roles WHERE rolname LIKE 'v-%'") == "0" })
}
