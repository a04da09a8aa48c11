package setup

import (
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/internal/tlsutil"
	"github.com/pannier-io/pannier/nomad/auth"
	"github.com/pannier-io/pannier/parse/agentconfig"
)

var loopback = netip.MustParseAddr("127.0.0.1")

func TestInitWritesFilesThatWorkFromAnyFolder(t *testing.T) {
	dir := filepath.Join(t.TempDir(), `l'été "$HOME" ${x}`)
	result, err := Init(Machine{Dir: dir, Bind: loopback}, Plan{})
	must.NoError(t, err)
	config, _, err := agentconfig.Load(agentconfig.Default(), dir)
	must.NoError(t, err)
	warnings, err := config.Finish()
	must.NoError(t, err)
	must.SliceEmpty(t, warnings)
	must.Eq(t, filepath.Join(dir, "data"), config.DataDir)
	must.Eq(t, filepath.Join(dir, "data-disk"), config.Client.Disk.Dir)
	must.True(t, config.Server.Enabled && config.Client.Enabled && config.ACL.Enabled && config.TLS.HTTP && config.TLS.RPC)
	for _, secret := range []string{result.AdminFile, config.TLS.KeyFile, config.TLS.CAKeyFile} {
		must.FileMode(t, secret, fs.FileMode(0o600))
	}
	sourced, err := exec.CommandContext(t.Context(), "sh", "-c", `. "$0"; printf %s "$NOMAD_CACERT"`, result.AdminFile).Output()
	must.NoError(t, err)
	must.Eq(t, config.TLS.CAFile, string(sourced))
}

func TestInitReplacesOnlyTheFileOfAMachineOnItsOwn(t *testing.T) {
	packaged, err := os.ReadFile("../../packaging/pannier.hcl")
	must.NoError(t, err)
	m := Machine{Dir: t.TempDir(), DataDir: t.TempDir(), Bind: loopback}
	inCluster := append([]byte("bind_addr = \"10.0.0.1\"\n"), packaged...)
	must.NoError(t, os.WriteFile(m.path(agentFile), inCluster, 0o600))
	_, err = Init(m, Plan{})
	must.ErrorContains(t, err, "in a cluster already")
	must.FileContains(t, m.path(agentFile), string(inCluster))

	must.NoError(t, os.WriteFile(m.path(agentFile), packaged, 0o600))
	result, err := Init(m, Plan{})
	must.NoError(t, err)
	must.FileContains(t, result.SetAside, string(packaged))
}

func TestInitNeedsAnAddressOfThisMachine(t *testing.T) {
	for address, refusal := range map[string]string{"0.0.0.0": "not one address", "192.0.2.1": "not an address of this machine"} {
		dir := filepath.Join(t.TempDir(), "new")
		_, err := Init(Machine{Dir: dir, Bind: netip.MustParseAddr(address)}, Plan{})
		must.ErrorContains(t, err, refusal)
		must.DirNotExists(t, dir)
	}
}

func TestInitKeepsToTheFoldersOtherFiles(t *testing.T) {
	m, data := Machine{Dir: t.TempDir(), Bind: loopback}, t.TempDir()
	own := func(name, text string) { must.NoError(t, os.WriteFile(m.path(name), []byte(text), 0o600)) }
	for key, text := range map[string]string{
		"acl.enabled": "acl { enabled = false }", "tls.rpc": "tls { rpc = false }",
		"server.bootstrap_expect": "server { bootstrap_expect = 3 }", "bind_addr": `bind_addr = "10.0.0.1"`,
	} {
		own("z.hcl", text)
		_, err := Init(m, Plan{})
		must.ErrorContains(t, err, "sets "+key)
	}
	own("a.hcl", `datacenter = "east"`)
	own("z.hcl", fmt.Sprintf("data_dir = %q", data))
	_, err := Init(m, Plan{})
	must.NoError(t, err)
	config, _, err := agentconfig.Load(agentconfig.Default(), m.Dir)
	must.NoError(t, err)
	must.Eq(t, "east", config.Datacenter)
	must.True(t, auth.HasFirstToken(filepath.Join(data, "server")))
}

func TestInitIsRepeatedOnlyToCorrectTheAddress(t *testing.T) {
	m := Machine{Dir: t.TempDir(), Bind: loopback}
	_, err := Init(m, Plan{})
	must.NoError(t, err)
	_, err = Init(m, Plan{})
	must.ErrorContains(t, err, "set up already")
	m.Bind = loopback.Next()
	result, err := Init(m, Plan{})
	must.NoError(t, err)
	must.FileContains(t, result.AdminFile, m.Bind.String())
}

func TestInitLeavesAServerThatMayHavePeers(t *testing.T) {
	m := Machine{Dir: t.TempDir(), DataDir: t.TempDir(), Bind: loopback}
	must.NoError(t, os.MkdirAll(filepath.Join(m.serverDir(), "raft"), 0o700))
	_, err := Init(m, Plan{})
	must.ErrorContains(t, err, "may have peers")
}

func TestARecoveryTakesABackupsAuthorityAndReplacesNone(t *testing.T) {
	saved, err := tlsutil.NewAuthority("saved", authorityLifetime)
	must.NoError(t, err)
	other, err := tlsutil.NewAuthority("other", authorityLifetime)
	must.NoError(t, err)
	m := Machine{Dir: t.TempDir(), Bind: loopback}
	_, err = Init(m, Plan{Recover: true, Authority: &tlsutil.Pair{}})
	must.ErrorContains(t, err, "has no authority")
	_, err = Init(m, Plan{Recover: true, Authority: &saved})
	must.NoError(t, err)
	must.NoError(t, os.RemoveAll(m.path("data")))
	_, err = Init(m, Plan{Recover: true, Authority: &other})
	must.ErrorContains(t, err, "another authority")
	must.FileContains(t, m.path(authorityKeyFile), string(saved.Key))
}
