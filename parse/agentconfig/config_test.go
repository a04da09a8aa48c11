package agentconfig

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/structs/errs"
)

// finish merges the text over the dev defaults.
func finish(src string) (*Config, []string, error) {
	c := Dev()
	warnings, err := c.merge("a.hcl", []byte(src))
	if err != nil {
		return nil, nil, err
	}
	more, err := c.Finish()
	return c, append(warnings, more...), err
}

func mustFinish(t *testing.T, src string) *Config {
	t.Helper()
	c, _, err := finish(src)
	must.NoError(t, err)
	return c
}

func TestTheDiskIsApartFromTheDataFolder(t *testing.T) {
	with := func(dir string) string {
		return "data_dir = \"/srv/pannier\"\nclient {\ndisk { dir = \"" + dir + "\" }\n}"
	}
	must.Eq(t, "/srv/pannier-disk", mustFinish(t, with("/srv/pannier-disk")).Client.Disk.Dir)
	for _, dir := range []string{"/srv", "/srv/pannier", "/srv/pannier/disk"} {
		_, _, err := finish(with(dir))
		must.ErrorContains(t, err, "must be apart from /srv/pannier")
	}
}

func TestDefaultIsLoopback(t *testing.T) {
	must.Eq(t, Listen{
		HTTP: []string{"127.0.0.1:4646"}, RPC: "127.0.0.1:4647",
		AdvertiseHTTP: "127.0.0.1:4646", AdvertiseRPC: "127.0.0.1:4647",
		Peer: PeerListen{Host: "127.0.0.1", Port: 4649, OrAnyPort: true},
	}, mustFinish(t, "").Listen)
	must.False(t, Default().Drivers.RawExec.Config.Enabled)

	_, err := Default().Finish()
	must.ErrorContains(t, err, "neither server nor client is enabled")
	must.ErrorContains(t, err, "data_dir is required")
}

func TestThePeerPortFollowsTheRPCAddress(t *testing.T) {
	const client = `server { enabled = false } client { servers = ["192.0.2.9"] } acl { enabled = false } tls { rpc = false } `
	for src, want := range map[string]PeerListen{
		`ports { peer = 4649 }`:   {Port: 4649},
		`bind_addr = "127.0.0.1"`: {Host: "127.0.0.1", Port: 4649, OrAnyPort: true},
		`addresses { rpc = "0.0.0.0" } advertise { rpc = "192.0.2.1:1" }`: {Host: "0.0.0.0", Port: 4649, OrAnyPort: true, AdvertiseHost: "192.0.2.1"},
		`addresses { peer = "192.0.2.1:7" } advertise { peer = "nat:8" }`: {Host: "192.0.2.1", Port: 7, AdvertiseHost: "nat", AdvertisePort: 8},
	} {
		must.Eq(t, want, mustFinish(t, client+src).Listen.Peer, must.Sprint(src))
	}
}

func TestFolderMergesInOrder(t *testing.T) {
	dir := t.TempDir()
	for name, src := range map[string]string{
		"1.hcl": `name = "one" data_dir = "/data"
			client { enabled = true servers = ["a"] meta { x = 1 } host_volume "v" { path = "/v" read_only = true } }
			plugin "docker" { config { allow_privileged = true volumes { enabled = true } } }`,
		"2.json": `{"name": "two", "client": [{"servers": ["b:1"], "meta": {"y": "2"}, "host_volume": {"v": {"read_only": false}},
			"csi_plugin": [{"ebs": [{"type": "Node", "endpoint": "unix:///run/csi.sock"}]}]}],
			"plugin": {"docker": {"config": {"allow_privileged": false}}}}`,
		"notes.txt": "not a file of settings",
		".#1.hcl":   "an editor's lock",
	} {
		must.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(src), 0o600))
	}
	c, warnings, err := Load(Default(), dir)
	must.NoError(t, err)
	must.SliceEmpty(t, warnings)
	_, err = c.Finish()
	must.NoError(t, err)

	must.Eq(t, "two", c.Name)
	must.Eq(t, []string{"a:4647", "b:1"}, c.Client.Join)
	must.Eq(t, map[string]string{"x": "1", "y": "2"}, c.Client.Meta)
	must.Eq(t, HostVolume{Path: "/v"}, c.Client.HostVolumes["v"])
	must.Eq(t, CSIPlugin{Type: "node", Endpoint: "/run/csi.sock"}, c.Client.CSIPlugins["ebs"])
	must.Eq(t, Docker{Volumes: DockerVolumes{Enabled: true}}, c.Drivers.Docker.Config)

	_, _, err = Load(Default(), filepath.Join(dir, "missing.hcl"))
	must.ErrorContains(t, err, "missing.hcl")
}

func TestStorageSettingsByPlugin(t *testing.T) {
	storage := mustFinish(t, `server { storage {
		plugin "nfs" { force_detach_on_timeout = false }
		call_timeout = "30s"
	} }`).Server.Storage
	want := Default().Server.Storage.StorageSettings
	want.CallTimeout = 30 * time.Second
	must.Eq(t, want, storage.For("other"))
	want.ForceDetachOnTimeout = false
	must.Eq(t, want, storage.For("nfs"))
}

func TestAddresses(t *testing.T) {
	c := mustFinish(t, `bind_addr = "0.0.0.0"
		ports { rpc = 5000 }
		acl { enabled = false }
		tls { rpc = false }
		addresses { http = "{{ GetAllInterfaces | include \"network\" \"127.0.0.0/8\" | limit 1 | attr \"address\" }} ::1" }
		advertise { rpc = "node.example" }`)
	must.Eq(t, Listen{
		HTTP: []string{"127.0.0.1:4646", "[::1]:4646"}, RPC: "0.0.0.0:5000",
		AdvertiseHTTP: "127.0.0.1:4646", AdvertiseRPC: "node.example:5000",
		Peer: PeerListen{Host: "0.0.0.0", Port: 4649, OrAnyPort: true, AdvertiseHost: "node.example"},
	}, c.Listen)

	c = mustFinish(t, `server { server_join { retry_join = ["192.0.2.1:4648", "192.0.2.1", "127.0.0.1:4648", "2001:db8::1"] } }`)
	must.Eq(t, []string{"192.0.2.1:4647", "127.0.0.1:4648", "[2001:db8::1]:4647"}, c.Server.Join)
}

func TestClientOptions(t *testing.T) {
	c := mustFinish(t, `client {
		options = { "driver.allowlist" = "exec, docker", "docker.privileged.enabled" = "true", "env.allowlist" = "A,B_*", "env.denylist" = "C" }
		reserved { reserved_ports = "22, 80-82" }
	}`)
	must.False(t, c.Drivers.RawExec.Config.Enabled)
	must.False(t, c.Drivers.Docker.Disabled)
	must.True(t, c.Drivers.Docker.Config.AllowPrivileged)
	must.Eq(t, []string{"A", "B_*"}, c.Client.EnvAllowlist)
	must.Eq(t, []string{"C"}, c.Client.EnvDenylist)
	must.Eq(t, []int{22, 80, 81, 82}, c.Client.Reserved.Ports)
}

func TestNomadKeysThatDoNotApplyWarn(t *testing.T) {
	_, warnings, err := finish("consul { auto_advertise = true }\nserver { encrypt = \"key\" }\nplugin \"nomad-driver-virt\" {}")
	must.NoError(t, err)
	must.Eq(t, []string{
		`a.hcl:1: "auto_advertise" in consul does not apply to Pannier and is ignored`,
		`a.hcl:2: "encrypt" in server does not apply to Pannier and is ignored`,
		`a.hcl:3: "nomad-driver-virt" in plugin does not apply to Pannier and is ignored`,
	}, warnings)
}

func TestEveryInapplicableKeyOnlyWarns(t *testing.T) {
	for block, keys := range inapplicable {
		for _, key := range keys {
			if _, protects := protections[dotted(block, key)]; protects {
				continue
			}
			src := strings.ReplaceAll(block, ".", " ") + ` { "` + key + `" = 1 }`
			if block == "" {
				src = key + " = 1"
			}
			_, warnings, err := finish(src)
			must.NoError(t, err)
			must.SliceLen(t, 1, warnings, must.Sprint(src))
		}
	}
}

func TestBadFiles(t *testing.T) {
	for _, c := range [][2]string{
		{"\nserver { bootstrap_expct = 1 }", `a.hcl:2: unknown key "bootstrap_expct" in server; did you mean "bootstrap_expect"?`},
		{`plugin "dokcer" {}`, `did you mean "docker"?`},
		{`server { storage { plugin "a" { deferred_delete = false } } }`, `unknown key "deferred_delete" in server.storage.plugin`},
		{`server { storage { plugin "a" { max_concurrent_calls = 0 } } }`, `server.storage.plugin "a": max_concurrent_calls must be at least 1`},
		{`server { heartbeat_grace = 10 }`, `a.hcl:1: server.heartbeat_grace: "10" is not a duration`},
		{`server { enabled = "yes" }`, `server.enabled: "yes" is neither true nor false`},
		{`log_level = "dbug"`, `did you mean "debug"?`},
		{`ports { http = 70000 }`, "ports.http must be from 0 to 65535"},
		{`ports { http = 4647 }`, "must differ"},
		{`bind_addr = "http://a"`, `bind_addr: "http://a" is not a host`},
		{`advertise { rpc = "0.0.0.0" }`, "advertise.rpc: "},
		{`client { host_volume { path = "/a" } }`, "client.host_volume needs a name"},
		{`client { csi_plugin "a" { type = "node" endpoint = "tcp://a:1" } }`, `client.csi_plugin "a": endpoint must be a socket`},
		{`client { reserved { reserved_ports = "9-1" } }`, "not a port or a range"},
		{`client { host_network "a" { reserved_ports = "22" } }`, `client.host_network "a": cidr or interface is required`},
		{`client { host_network "a" { cidr = "10.0.0.1" } }`, `client.host_network "a": cidr must be a range`},
		{`client { host_network "a" { interface = "lo" reserved_ports = "x" } }`, "not a port or a range"},
		{`tls { rpc = true }`, "tls needs cert_file and key_file"},
	} {
		t.Run(c[1], func(t *testing.T) {
			_, _, err := finish(c[0])
			must.ErrorContains(t, err, c[1])
			must.Eq(t, errs.Invalid, errs.ClassOf(err))
		})
	}
}

func TestDrainOnShutdown(t *testing.T) {
	must.Nil(t, mustFinish(t, "leave_on_terminate = true").Client.DrainOnShutdown)
	c, warnings, err := finish(`client { drain_on_shutdown {} }`)
	must.NoError(t, err)
	must.Eq(t, &DrainOnShutdown{Deadline: time.Hour}, c.Client.DrainOnShutdown)
	must.StrContains(t, strings.Join(warnings, ""), "no effect without leave_on_interrupt")

	c, warnings, err = finish(`leave_on_interrupt = true client { drain_on_shutdown { deadline = "5m" force = true ignore_system_jobs = true } }`)
	must.NoError(t, err)
	must.Eq(t, &DrainOnShutdown{Deadline: 5 * time.Minute, Force: true, IgnoreSystemJobs: true}, c.Client.DrainOnShutdown)
	must.StrNotContains(t, strings.Join(warnings, ""), "drain_on_shutdown")
}

func TestAClientThatCountsOnDiscoveryIsWarned(t *testing.T) {
	_, warnings, err := finish(`data_dir = "/a" server { enabled = false } client { servers = ["provider=aws tag_key=a"] }`)
	must.NoError(t, err)
	must.Len(t, 2, warnings)
	must.StrContains(t, warnings[0], "cloud auto-join")
	must.StrContains(t, warnings[1], "names no server")
}
