package docker

import (
	"net/netip"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/api/types/network"
	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/structs/driverconfig"
	"github.com/pannier-io/pannier/structs/errs"
)

func planFor(t *testing.T, agent drivers.DockerConfig, keys string) (*plan, error) {
	config, err := driverconfig.DecodeContainer(driverconfig.DriverDocker, []byte(`{"image":"x",`+keys+`}`))
	must.NoError(t, err)
	return newPlan(agent, &drivers.TaskSpec{
		AllocID: "a1", Name: "_my db", StateDir: "/state",
		Dirs:   drivers.Dirs{Task: "/a/task", Local: "/a/task/local", Secrets: "/a/task/secrets", Alloc: "/a/alloc"},
		Ports:  []drivers.Port{{Label: "db", HostIP: "127.0.0.1", HostPort: 20001, To: 5432}, {Label: "same", HostPort: 20002, To: -1}},
		Limits: drivers.Limits{CPU: 500, MemoryMB: 100, MemoryMaxMB: 200},
	}, config)
}

func TestWaysOutNeedTheAgentsPermission(t *testing.T) {
	privileged, volumes := drivers.DockerConfig{AllowPrivileged: true}, drivers.DockerConfig{VolumesEnabled: true}
	for keys, agent := range map[string]drivers.DockerConfig{
		`"privileged":true`:                                    privileged,
		`"ipc_mode":"host"`:                                    privileged,
		`"network_mode":"ns:/run/netns/other"`:                 privileged,
		`"pid_mode":"host"`:                                    privileged,
		`"security_opt":["seccomp=unconfined"]`:                privileged,
		`"devices":[{"host_path":"/dev/sda"}]`:                 volumes,
		`"volumes":["/etc:/host"]`:                             volumes,
		`"volumes":[".:/task"]`:                                volumes,
		`"volumes":["../other:/host"]`:                         volumes,
		`"mount":[{"type":"bind","source":"/","target":"/h"}]`: volumes,
		`"mounts":[{"source":"named","target":"/h"}]`:          volumes,
		`"cap_add":["sys_admin"]`:                              {AllowCaps: []string{"CAP_SYS_ADMIN"}},
		`"cap_add":["all"]`:                                    {AllowCaps: []string{"all"}},
	} {
		_, err := planFor(t, drivers.DockerConfig{}, keys)
		must.Eq(t, errs.Denied, errs.ClassOf(err), must.Sprint(keys))
		_, err = planFor(t, agent, keys)
		must.NoError(t, err, must.Sprint(keys))
	}
}

func TestPlanCarriesTheConfig(t *testing.T) {
	p, err := planFor(t, drivers.DockerConfig{AllowPrivileged: true}, `
		"entrypoint":["tini"], "command":"db", "args":["-v"], "privileged":true, "ipc_mode":"host",
		"ports":["db","same"], "dns_servers":["127.0.0.53"], "labels":[{"team":"a","io.pannier.alloc_id":"forged"}],
		"devices":[{"host_path":"/dev/fuse"}], "ulimit":[{"nofile":"10:20"}],
		"volumes":[".//local/db.conf:/etc/db.conf:ro,rslave"],
		"mount":[{"type":"tmpfs","target":"/keys","tmpfs_options":[{"size":1000}]}]`)
	must.NoError(t, err)
	must.StrHasPrefix(t, "mydb-a1-", p.Name)
	must.Eq(t, []string{"tini"}, p.Config.Entrypoint)
	must.Eq(t, []string{"db", "-v"}, p.Config.Cmd)
	must.Eq(t, "a", p.Config.Labels["team"])
	must.Eq(t, "a1", p.Config.Labels["io.pannier.alloc_id"])
	must.True(t, p.Host.Privileged)
	must.True(t, p.Host.IpcMode.IsHost())
	must.Eq(t, "127.0.0.53", p.Host.DNS[0].String())
	must.True(t, p.Host.PortBindings[network.MustParsePort("5432/tcp")][0] == network.PortBinding{HostIP: netip.MustParseAddr("127.0.0.1"), HostPort: "20001"})
	must.Eq(t, "20002", p.Host.PortBindings[network.MustParsePort("20002/udp")][0].HostPort)
	must.Eq(t, container.Resources{
		CPUShares: 500, Memory: 200 << 20, MemorySwap: 200 << 20, MemoryReservation: 100 << 20,
		Ulimits: []*container.Ulimit{{Name: "nofile", Soft: 10, Hard: 20}},
		Devices: []container.DeviceMapping{{PathOnHost: "/dev/fuse", PathInContainer: "/dev/fuse", CgroupPermissions: "rwm"}},
	}, p.Host.Resources)
	must.Eq(t, bind{Source: "/a/task/local", SubPath: "db.conf", Target: "/etc/db.conf", ReadOnly: true, Propagation: mount.PropagationRSlave, Create: true}, p.Binds[0])
	must.Eq(t, 1000, p.Host.Mounts[0].TmpfsOptions.SizeBytes)
}

func TestMistakesAreNamed(t *testing.T) {
	for keys, want := range map[string]string{
		`"ports":["http"]`:            `no port "http"`,
		`"volumes":["local:/a:fast"]`: "local:/a:fast",
		`"dns_servers":["${meta.x}"]`: "dns_servers",
	} {
		_, err := planFor(t, drivers.DockerConfig{}, keys)
		must.ErrorContains(t, err, want)
		must.Eq(t, errs.Invalid, errs.ClassOf(err))
	}
}

func TestCapabilitiesStayWithinTheAllowed(t *testing.T) {
	p, err := planFor(t, drivers.DockerConfig{AllowCaps: []string{"chown", "kill", "sys_admin"}}, `"cap_add":["SYS_ADMIN"],"cap_drop":["kill"]`)
	must.NoError(t, err)
	must.Eq(t, []string{"CHOWN", "SYS_ADMIN"}, p.Host.CapAdd)
	must.Eq(t, []string{"ALL"}, p.Host.CapDrop)
}

func TestSELinuxLabelIsSent(t *testing.T) {
	var host container.HostConfig
	bind{Source: "/v", Target: "/data", ReadOnly: true, Label: "Z", Propagation: mount.PropagationRSlave}.addTo(&host, false)
	must.Eq(t, []string{"/v:/data:ro,Z,rslave"}, host.Binds)
}

func TestImagesStopSignal(t *testing.T) {
	for text, want := range map[string]syscall.Signal{"": syscall.SIGTERM, "SIGINT": syscall.SIGINT, "QUIT": syscall.SIGQUIT, "10": 10, "SIGRTMIN+3": 37} {
		must.Eq(t, want, stopSignal(text))
	}
}

func TestAgentsLogins(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("PATH", dir)
	agent := drivers.DockerConfig{AuthConfig: filepath.Join(dir, "config.json")}
	must.NoError(t, os.WriteFile(agent.AuthConfig, []byte(`{
		"auths": {"https://index.docker.io/v1/": {"auth": "bWU6YTpi"}, "helped.test": {}},
		"credHelpers": {"helped.test": "script", "broken.test": "missing"}}`), 0o600))
	must.NoError(t, os.WriteFile(filepath.Join(dir, "docker-credential-script"),
		[]byte("#!/bin/sh\nread server; echo \"{\\\"Username\\\":\\\"you\\\",\\\"Secret\\\":\\\"$server\\\"}\"\n"), 0o700))
	for domain, want := range map[string]string{"docker.io": "me/a:b", "helped.test": "you/helped.test", "other.test": "/"} {
		login, err := agentLogin(t.Context(), agent, domain)
		must.NoError(t, err)
		must.Eq(t, want, login.Username+"/"+login.Password)
	}
	_, err := agentLogin(t.Context(), agent, "broken.test")
	must.ErrorContains(t, err, "docker-credential-missing")
}

func TestNoDaemonMeansUndetected(t *testing.T) {
	endpoint := "unix://" + filepath.Join(t.TempDir(), "none")
	state := New(drivers.DockerConfig{Endpoint: endpoint}).Fingerprint(t.Context())
	must.False(t, state.Detected)
	must.StrContains(t, state.Description, endpoint)
}

func TestALabelIsNoOtherMountOption(t *testing.T) {
	for label, refused := range map[string]bool{"z": false, "Z": false, "rshared": true, "z,rw": true} {
		spec := &drivers.TaskSpec{Mounts: []drivers.Mount{{Source: "/volume", Target: "/data", SELinuxLabel: label}}}
		err := new(plan).addMounts(drivers.DockerConfig{}, spec, &driverconfig.Container{})
		must.Eq(t, refused, err != nil, must.Sprint(label, err))
	}
}

func TestAPluginsMountsKeepTheirFlags(t *testing.T) {
	spec := &drivers.TaskSpec{
		StateDir: "/agent/state", Plugin: true, Dirs: drivers.Dirs{Task: "/a/task", Local: "/a/task/local", Secrets: "/a/task/secrets", Alloc: "/a/alloc"},
		Mounts: []drivers.Mount{
			{Source: "/staging", Target: "/csi", Propagation: drivers.PropagationBidirectional}, {Source: "/", Target: "/host"}, {Source: "/volume", Target: "/data"},
		},
	}
	for privileged, want := range map[bool][]string{false: {"/data", "/alloc", "/local", "/secrets"}, true: nil} {
		var p plan
		must.NoError(t, p.addMounts(drivers.DockerConfig{}, spec, &driverconfig.Container{Docker: driverconfig.Docker{Privileged: privileged}}))
		var restricted []string
		for _, b := range p.Binds {
			if b.Restricted {
				restricted = append(restricted, b.Target)
			}
		}
		must.Eq(t, want, restricted)
	}
}
