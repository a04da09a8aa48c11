package setup

import (
	"io/fs"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/parse/agentconfig"
)

var loopback = netip.MustParseAddr("127.0.0.1")

func TestInitWritesFilesThatWorkFromAnyFolder(t *testing.T) {
	dir := filepath.Join(t.TempDir(), `l'été "$HOME" ${x}`)
	result, err := Init(Machine{Dir: dir, Bind: loopback}, 1)
	must.NoError(t, err)
	config, _, err := agentconfig.Load(agentconfig.Default(), dir)
	must.NoError(t, err)
	warnings, err := config.Finish()
	must.NoError(t, err)
	must.SliceEmpty(t, warnings)
	must.Eq(t, filepath.Join(dir, "data"), config.DataDir)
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
	_, err = Init(m, 1)
	must.ErrorContains(t, err, "in a cluster already")
	must.FileContains(t, m.path(agentFile), string(inCluster))

	must.NoError(t, os.WriteFile(m.path(agentFile), packaged, 0o600))
	result, err := Init(m, 1)
	must.NoError(t, err)
	must.FileContains(t, result.SetAside, string(packaged))
}

func TestInitNeedsAnAddressOfThisMachine(t *testing.T) {
	for address, refusal := range map[string]string{"0.0.0.0": "not one address", "192.0.2.1": "not an address of this machine"} {
		dir := filepath.Join(t.TempDir(), "new")
		_, err := Init(Machine{Dir: dir, Bind: netip.MustParseAddr(address)}, 1)
		must.ErrorContains(t, err, refusal)
		must.DirNotExists(t, dir)
	}
}
