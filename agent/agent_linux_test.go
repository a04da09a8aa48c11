package agent

import (
	"crypto/tls"
	"encoding/json"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/shoenig/test/must"
	"go.uber.org/goleak"
	"golang.org/x/sys/unix"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/internal/testenv"
	"github.com/pannier-io/pannier/internal/tlsutil"
	"github.com/pannier-io/pannier/parse/agentconfig"
	"github.com/pannier-io/pannier/structs"
)

func TestMain(m *testing.M) {
	testenv.Isolate()
	goleak.VerifyTestMain(m)
}

func devConfig(t *testing.T, edit func(*agentconfig.Config)) *agentconfig.Config {
	c := agentconfig.Dev()
	c.Ports, c.Drivers.Docker.Disabled = agentconfig.Ports{}, true
	edit(c)
	_, err := c.Finish()
	must.NoError(t, err)
	return c
}

func start(t *testing.T, config *agentconfig.Config) *Agent {
	a, err := Start(config, Options{Output: io.Discard})
	must.NoError(t, err)
	t.Cleanup(func() { must.NoError(t, a.Stop(false)) })
	return a
}

func TestDevAgentRemovesOnlyAFolderThatItMade(t *testing.T) {
	temporary := devConfig(t, func(*agentconfig.Config) {})
	must.NoError(t, start(t, temporary).Stop(false))
	must.DirNotExists(t, temporary.DataDir)

	given := devConfig(t, func(c *agentconfig.Config) { c.DataDir = t.TempDir() })
	must.NoError(t, start(t, given).Stop(false))
	must.DirExists(t, filepath.Join(given.DataDir, "server"))
}

func TestAFailedStartLeavesNothingBehind(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	must.NoError(t, err)
	defer taken.Close()
	config := devConfig(t, func(c *agentconfig.Config) { c.Ports.RPC = taken.Addr().(*net.TCPAddr).Port })
	_, err = Start(config, Options{Output: io.Discard})
	must.ErrorContains(t, err, taken.Addr().String())
	must.DirNotExists(t, config.DataDir)
	again, err := net.Listen("tcp", config.Listen.AdvertiseHTTP)
	must.NoError(t, err)
	must.NoError(t, again.Close())
}

func TestAClientAgentPassesRequestsToTheLeader(t *testing.T) {
	server := start(t, devConfig(t, func(c *agentconfig.Config) { c.Client.Enabled = false }))
	node := start(t, devConfig(t, func(c *agentconfig.Config) {
		c.Server.Enabled, c.Client.Servers = false, []string{server.server.Addr()}
	}))
	client, err := api.NewClient(api.Config{Address: node.URL()})
	must.NoError(t, err)
	defer client.Close()
	must.NoError(t, client.ApplyNamespace(t.Context(), &api.Namespace{Name: "prod"}))
	must.NotNil(t, server.server.Cluster().Snapshot().Namespace("prod"))
}

func TestReloadSwapsCertificatesAndKeepsThemIfTheNewAreBad(t *testing.T) {
	dir := t.TempDir()
	authority, err := tlsutil.NewAuthority("test", time.Hour)
	must.NoError(t, err)
	write := func(name string, content []byte) string {
		must.NoError(t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
		return filepath.Join(dir, name)
	}
	configWith := func(role tlsutil.Role, name string) *agentconfig.Config {
		pair, err := tlsutil.NewCertificate(authority, tlsutil.Request{Role: role, DNSNames: []string{name}, Lifetime: time.Hour})
		must.NoError(t, err)
		return devConfig(t, func(c *agentconfig.Config) {
			c.TLS = agentconfig.TLS{HTTP: true, RPC: true, CAFile: write("ca", authority.Certificate), CertFile: write("cert", pair.Certificate), KeyFile: write("key", pair.Key)}
		})
	}
	a := start(t, configWith(tlsutil.RoleServer, "old"))
	shownAfter := func(fresh *agentconfig.Config) []string {
		a.Reload(func() (*agentconfig.Config, []string, error) { return fresh, nil, nil })
		conn, err := tls.Dial("tcp", a.config.Listen.AdvertiseHTTP, a.credentials.Outgoing())
		must.NoError(t, err)
		defer conn.Close()
		return conn.ConnectionState().PeerCertificates[0].DNSNames
	}
	must.SliceContains(t, shownAfter(configWith(tlsutil.RoleClient, "wrong-role")), "old")
	must.SliceContains(t, shownAfter(devConfig(t, func(*agentconfig.Config) {})), "old")
	must.SliceContains(t, shownAfter(configWith(tlsutil.RoleServer, "new")), "new")
}

func TestReloadReopensTheLogFile(t *testing.T) {
	dir := t.TempDir()
	load := func() (*agentconfig.Config, []string, error) {
		return devConfig(t, func(c *agentconfig.Config) { c.LogFile, c.LogJSON = dir, true }), nil, nil
	}
	config, _, _ := load()
	a, path := start(t, config), filepath.Join(dir, "pannier.log")
	must.NoError(t, os.Rename(path, path+".1"))
	a.Reload(load)
	must.NoError(t, a.Stop(false))
	must.FileContains(t, path+".1", `"@message":"started"`)
	must.FileContains(t, path, "reloaded")
	text, err := os.ReadFile(path)
	must.NoError(t, err)
	for line := range strings.Lines(string(text)) {
		must.True(t, json.Valid([]byte(line)), must.Sprint(line))
	}
}

func TestExposuresNameWhatIsOpen(t *testing.T) {
	c := agentconfig.Dev()
	c.Listen = agentconfig.Listen{HTTP: []string{"127.0.0.1:4646", "[::1]:4646"}, RPC: "localhost:4647"}
	must.SliceEmpty(t, exposures(c))
	c.Listen = agentconfig.Listen{HTTP: []string{"0.0.0.0:4646"}, RPC: "0.0.0.0:4647"}
	must.Len(t, 3, exposures(c))
	c.ACL.Enabled, c.TLS.HTTP = true, true
	must.Len(t, 1, exposures(c))
	must.StrContains(t, exposures(c)[0], "rpc = true")
	c.TLS.RPC = true
	must.SliceEmpty(t, exposures(c))
}

func TestAPluginsStorageSettingsInheritTheRest(t *testing.T) {
	given := agentconfig.Default().Server.Storage
	given.CallTimeout = time.Hour
	given.Plugins = map[string]agentconfig.StorageOverrides{"slow": {MaxConcurrentCalls: new(1)}}
	settings := storageSettings(given)
	must.Eq(t, 1, settings.For("slow").MaxConcurrentCalls)
	must.Eq(t, time.Hour, settings.For("slow").CallTimeout)
	must.Eq(t, structs.DefaultStorageSettings().Defaults.MaxConcurrentCalls, settings.For("other").MaxConcurrentCalls)
}

func TestTasksCanReachTheirFoldersUnderAnyUmask(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new", "data")
	defer unix.Umask(unix.Umask(0o077))
	start(t, devConfig(t, func(c *agentconfig.Config) { c.DataDir, c.LogFile = dir, filepath.Join(dir, "agent.log") }))
	for name, mode := range map[string]os.FileMode{"..": 0o711, ".": 0o711, "alloc": 0o711, "client": 0o700, "server": 0o700, "agent.log": 0o600} {
		info, err := os.Stat(filepath.Join(dir, name))
		must.NoError(t, err)
		must.Eq(t, mode, info.Mode().Perm(), must.Sprint(name))
	}
}

func TestFoldersThatAreKeptElsewhereAreFound(t *testing.T) {
	dir := t.TempDir()
	must.NoError(t, os.MkdirAll(filepath.Join(dir, "client", "mounts"), 0o700))
	for _, name := range []string{"server", "client/csi", "not-the-agents"} {
		must.NoError(t, os.Symlink(t.TempDir(), filepath.Join(dir, name)))
	}
	must.Eq(t, []string{dir + "/server", dir + "/client/csi"}, linkedFolders(dir, filepath.Join(dir, "client")))
}
