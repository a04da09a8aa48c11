package agent

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pannier-io/pannier/agent/setup"
	"github.com/pannier-io/pannier/client"
	"github.com/pannier-io/pannier/client/artifacts"
	"github.com/pannier-io/pannier/client/devices"
	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/client/drivers/builtin"
	"github.com/pannier-io/pannier/client/drivers/process"
	"github.com/pannier-io/pannier/client/network"
	"github.com/pannier-io/pannier/internal/outside"
	"github.com/pannier-io/pannier/parse/agentconfig"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

// unmountTimeout is how long a development agent waits for its mounts to go, once its tasks have had their time.
const unmountTimeout = 15 * time.Second

// resetProcess sheds what would pass from the agent's surroundings to its tasks' folders and supervisors.
func resetProcess() error {
	// Whatever is private is made with a mode that says so.
	unix.Umask(0o022)
	// A supervisor would hold an inherited pipe or lock long after the agent has gone. Before Linux 5.11 it does.
	_ = unix.CloseRange(3, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC)
	return nil
}

// linkedFolders returns the links that lead from the agent's folders to parts of them that are kept elsewhere.
func linkedFolders(dataDir, stateDir string) []string {
	server := filepath.Join(dataDir, "server")
	paths := []string{server, filepath.Join(dataDir, "volumes")}
	for _, dir := range []string{server, stateDir, filepath.Join(stateDir, "csi")} {
		entries, _ := os.ReadDir(dir) // no folder, no links
		for _, entry := range entries {
			paths = append(paths, filepath.Join(dir, entry.Name()))
		}
	}
	return slices.DeleteFunc(paths, func(path string) bool {
		_, err := os.Readlink(path)
		return err != nil
	})
}

func (a *Agent) startClient() (err error) {
	c := a.config
	config := client.Config{
		StateDir: cmp.Or(c.Client.StateDir, filepath.Join(c.DataDir, "client")),
		AllocDir: cmp.Or(c.Client.AllocDir, filepath.Join(c.DataDir, "alloc")),
		Servers:  c.Client.Join, TLS: a.rpcCredentials, Peers: client.PeerConfig(c.Listen.Peer),
		Region: c.Region, Node: nodeInfo(c), NetworkInterface: c.Client.NetworkInterface,
		MaxKillTimeout: c.Client.MaxKillTimeout, GCMaxAllocs: c.Client.GCMaxAllocs, DisableRemoteExec: c.Client.DisableRemoteExec,
		Logger: a.root.Named("client"), Metrics: a.metrics, Disk: a.disk,
	}
	discover(&config, c)
	equipTasks(&config, c.Client)
	config.Inheritance.Allow, config.Inheritance.Deny = c.Client.EnvAllowlist, c.Client.EnvDenylist
	for _, name := range slices.Sorted(maps.Keys(c.Client.HostNetworks)) {
		network := c.Client.HostNetworks[name]
		config.HostNetworks = append(config.HostNetworks, client.HostNetwork{Name: name, Prefix: network.Prefix, Interface: network.Interface, ReservedPorts: network.Ports})
	}
	if a.server != nil {
		config.Servers = append([]string{a.server.Addr()}, config.Servers...)
	}
	hidden := slices.Concat(a.options.ConfigPaths, linkedFolders(c.DataDir, config.StateDir), []string{
		c.DataDir, config.StateDir, config.AllocDir, c.LogFile, c.Client.Disk.Dir,
		c.Consul.KeyFile, c.Vault.KeyFile,
		c.TLS.KeyFile, c.TLS.CAKeyFile, c.Server.SecretsKeyFile, c.Drivers.Docker.Config.TLS.Key, c.Drivers.Docker.Config.Auth.Config, c.Drivers.Podman.Config.Auth.Config,
	})
	for _, path := range a.options.ConfigPaths {
		hidden = append(hidden, filepath.Join(filepath.Dir(path), setup.AdminFile))
	}
	for _, id := range slices.Sorted(maps.Keys(c.Client.CSIPlugins)) {
		plugin := c.Client.CSIPlugins[id]
		config.Plugins = append(config.Plugins, client.SocketPlugin{ID: structs.PluginID(id), Type: structs.PluginType(plugin.Type), Socket: plugin.Endpoint})
		hidden = append(hidden, plugin.Endpoint)
	}
	settings, err := driverSettings(c, hidden)
	if err != nil {
		return err
	}
	config.Drivers = builtin.New(settings)
	config.Drivers[workload.DriverCopier] = process.NewCopier(settings)

	if a.client, err = client.New(config); err != nil {
		return err
	}
	a.onStop(a.client.Shutdown)
	if c.Dev {
		a.onStop(a.stopTasks)
	}
	return nil
}

// equipTasks adds the settings of networks, processors, devices and artifacts.
func equipTasks(config *client.Config, c agentconfig.Client) {
	config.Networks = network.Config{
		PluginDirs: filepath.SplitList(c.CNIPath), ConfigDir: c.CNIConfigDir,
		Bridge: network.Bridge{Name: c.BridgeName, Subnet: c.BridgePrefix, Subnet6: c.BridgePrefix6, Hairpin: c.BridgeHairpin},
	}
	config.ReservableCores, config.KeptCores = c.Cores, c.Reserved.Cores
	config.Devices = map[string]devices.Access{}
	for _, id := range slices.Sorted(maps.Keys(c.Devices)) {
		d := c.Devices[id]
		config.Devices[id] = devices.Access{Paths: d.Paths, Variable: d.Variable}
		config.Node.Devices = append(config.Node.Devices, structs.Device{ID: id, Vendor: d.Vendor, Type: d.Type, Model: d.Model, Attributes: d.Attributes})
	}
	a := c.Artifact
	config.Artifacts = artifacts.Limits{
		HTTPTimeout: a.HTTPReadTimeout, GitTimeout: a.GitTimeout, MaxDownload: a.HTTPMaxSize,
		MaxUnpacked: a.DecompressionSizeLimit, MaxFiles: a.DecompressionFileCountLimit, Variables: a.Variables,
	}
}

// discover adds the settings of services, templates and secrets.
func discover(config *client.Config, c *agentconfig.Config) {
	limits := c.Client.Template
	config.Consul, config.Vault = outside.Consul(c.Consul), vaultOf(c.Vault)
	config.DeniedFunctions, config.ShareConsulToken = slices.Concat(limits.FunctionDenylist, limits.FunctionBlacklist), limits.UseClientConsulToken
	// A real Consul's agent wants the default port, and may start after this one.
	if config.DNS.Address = c.Client.DNS.Address; config.DNS.Address == "" && c.Consul.Address == "" {
		config.DNS = client.DNSConfig{Address: agentconfig.DefaultDNS, Optional: true}
	}
}

func vaultOf(v agentconfig.Vault) outside.Vault {
	return outside.Vault{
		Address: v.Address, Namespace: v.Namespace, LoginPath: v.JWTAuthBackendPath, DefaultRole: v.CreateFromRole,
		CAFile: v.CAFile, CAPath: v.CAPath, CertFile: v.CertFile, KeyFile: v.KeyFile, ServerName: v.TLSServerName, SkipVerify: v.TLSSkipVerify,
	}
}

func (a *Agent) stopTasks() error {
	ctx, cancel := context.WithTimeout(context.Background(), a.config.Client.MaxKillTimeout+unmountTimeout)
	defer cancel()
	if err := a.client.StopTasks(ctx); err != nil {
		return fmt.Errorf("stopping the tasks and unmounting their volumes: %w", err)
	}
	return nil
}

func nodeInfo(c *agentconfig.Config) structs.NodeInfo {
	given := c.Client
	info := structs.NodeInfo{
		Name: c.Name, Datacenter: c.Datacenter, Class: given.NodeClass, Pool: given.NodePool, Meta: given.Meta,
		HTTPAddr: c.Listen.AdvertiseHTTP, TLS: c.TLS.HTTP,
		Total:         structs.NodeResources{CPU: int64(given.CPUTotalCompute), MemoryMB: int64(given.MemoryTotalMB)},
		Reserved:      structs.NodeResources{CPU: int64(given.Reserved.CPU), MemoryMB: int64(given.Reserved.MemoryMB), DiskMB: int64(given.Reserved.DiskMB)},
		ReservedPorts: given.Reserved.Ports, MinDynamicPort: given.MinDynamicPort, MaxDynamicPort: given.MaxDynamicPort,
		HostVolumes: map[string]structs.HostVolume{},
	}
	if c.Dev && given.NetworkInterface == "" {
		info.Address = "127.0.0.1"
	}
	for name, volume := range given.HostVolumes {
		info.HostVolumes[name] = structs.HostVolume(volume)
	}
	return info
}

func driverSettings(c *agentconfig.Config, hidden []string) (drivers.Config, error) {
	docker, podman := c.Drivers.Docker.Config, c.Drivers.Podman.Config
	settings := drivers.Config{
		RawExec: c.Drivers.RawExec.Config.Enabled, ChrootEnv: c.Client.ChrootEnv,
		Docker: drivers.DockerConfig{
			Endpoint: docker.Endpoint, TLSCert: docker.TLS.Cert, TLSKey: docker.TLS.Key, TLSCA: docker.TLS.CA,
			AuthConfig: docker.Auth.Config, AuthHelper: docker.Auth.Helper,
			AllowPrivileged: docker.AllowPrivileged, AllowCaps: docker.AllowCaps, PidsLimit: docker.PidsLimit,
			VolumesEnabled: docker.Volumes.Enabled, SELinuxLabel: docker.Volumes.SELinuxLabel, AllowRuntimes: docker.AllowRuntimes,
		},
		Podman: drivers.DockerConfig{
			Endpoint: podman.SocketPath, AuthConfig: podman.Auth.Config, AuthHelper: podman.Auth.Helper,
			AllowPrivileged: podman.AllowPrivileged, AllowCaps: podman.AllowCaps, PidsLimit: podman.PidsLimit,
			VolumesEnabled: podman.Volumes.Enabled, SELinuxLabel: podman.Volumes.SELinuxLabel,
		},
	}
	for name, disabled := range map[string]bool{"exec": c.Drivers.Exec.Disabled, "raw_exec": c.Drivers.RawExec.Disabled, "docker": c.Drivers.Docker.Disabled, "podman": c.Drivers.Podman.Disabled} {
		if disabled {
			settings.Denylist = append(settings.Denylist, name)
		}
	}
	for _, path := range slices.DeleteFunc(hidden, func(path string) bool { return path == "" }) {
		path, err := filepath.Abs(path)
		if err != nil {
			return settings, err
		}
		settings.Hidden = append(settings.Hidden, path)
	}
	return settings, nil
}
