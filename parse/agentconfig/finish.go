package agentconfig

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pannier-io/pannier/parse/conf"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

const maxPort = 65535

// Finish checks the configuration as a whole, and works out the fields that
// say so: the addresses, the servers to join and the name.
func (c *Config) Finish() (warnings []string, err error) {
	f := &findings{}
	c.finishAgent(f)
	c.finishAddresses(f)
	if c.Server.Enabled {
		c.finishServer(f)
	}
	if c.Client.Enabled {
		c.finishClient(f)
		c.applyOptions(f)
		c.finishPeer(f)
	}
	c.finishOutside(f)
	c.finishForTasks(f)
	c.finishSecurity(f)
	c.refuseProtections(f)
	for i, err := range f.errors {
		f.errors[i] = c.origins.locate(err)
	}
	c.origins = origins{}
	if len(f.errors) > 0 {
		return nil, errors.Join(f.errors...)
	}
	return f.warnings, nil
}

func (c *Config) finishAgent(f *findings) {
	var err error
	if c.Name == "" {
		c.Name, err = os.Hostname()
		f.check(errs.Keys("name"), err)
	}
	c.LogLevel, err = conf.OneOf(c.LogLevel, "trace", "debug", "info", "warn", "error", "off")
	f.check(errs.Keys("log_level"), err)

	if !c.Server.Enabled && !c.Client.Enabled {
		f.fail(errs.Errorf(errs.Invalid, "neither server nor client is enabled: set enabled = true in one of those blocks, or use -dev"))
	}
	f.require(c.DataDir != "" || c.Dev, errs.Keys("data_dir"), "is required")
	f.require(c.Region != "", errs.Keys("region"), "must not be empty")
	f.require(c.Datacenter != "" && !strings.Contains(c.Datacenter, "*"), errs.Keys("datacenter"), `must not be empty or contain "*"`)
	f.absolute(errs.Keys("data_dir"), &c.DataDir)
}

// absolute fixes a folder's path, since tasks and plugins have other working folders.
func (f *findings) absolute(key errs.Path, path *string) {
	if *path == "" {
		return
	}
	var err error
	*path, err = filepath.Abs(*path)
	f.check(key, err)
}

func (c *Config) finishServer(f *findings) {
	s := &c.Server
	s.Join = c.joinAddresses(f, errs.Keys("server", "server_join"), s.ServerJoin.RetryJoin, s.ServerJoin.StartJoin, s.RetryJoin, s.StartJoin)
	f.require(s.BootstrapExpect >= 0, errs.Keys("server", "bootstrap_expect"), "must not be negative")
	if s.BootstrapExpect > 0 && s.BootstrapExpect%2 == 0 {
		f.warn("server.bootstrap_expect is %d: that survives no more failures than %d servers do", s.BootstrapExpect, s.BootstrapExpect-1)
	}
	f.require(s.ServerJoin.RetryInterval > 0, errs.Keys("server", "server_join", "retry_interval"), "must be above zero")
	f.require(s.RaftMultiplier >= 1 && s.RaftMultiplier <= 10, errs.Keys("server", "raft_multiplier"), "must be from 1 to 10")
	f.require(s.MinHeartbeatTTL > 0, errs.Keys("server", "min_heartbeat_ttl"), "must be above zero")
	f.require(s.FailoverHeartbeatTTL >= s.MinHeartbeatTTL, errs.Keys("server", "failover_heartbeat_ttl"), "is below server.min_heartbeat_ttl")

	if !s.Storage.check(f, errs.Keys("server", "storage")) {
		return
	}
	for _, id := range slices.Sorted(maps.Keys(s.Storage.Plugins)) {
		s.Storage.For(id).check(f, errs.Keys("server", "storage").ToBlock(errs.Key{Name: "plugin", Label: id}))
	}
}

func (s StorageSettings) check(f *findings, block errs.Path) bool {
	before := len(f.errors)
	f.require(s.MaxWaitForUnmount > 0, block.To("max_wait_for_unmount"), "must be above zero; to wait for ever, set force_detach_on_timeout = false")
	f.require(s.MaxConcurrentCalls > 0, block.To("max_concurrent_calls"), "must be at least 1")
	f.require(s.CallTimeout > 0, block.To("call_timeout"), "must be above zero")
	return len(f.errors) == before
}

func (c *Config) finishClient(f *findings) {
	cl := &c.Client
	cl.Join = c.joinAddresses(f, errs.Keys("client", "servers"), cl.Servers, cl.ServerJoin.RetryJoin, cl.ServerJoin.StartJoin)
	if len(cl.Join) == 0 && !c.Server.Enabled {
		f.warn("client.servers names no server, and none is looked for in Consul: the client can reach only those that it has known before")
	}
	f.absolute(errs.Keys("client", "state_dir"), &cl.StateDir)
	f.absolute(errs.Keys("client", "alloc_dir"), &cl.AllocDir)
	c.finishDisk(f)

	if drain := cl.DrainOnShutdown; drain != nil {
		drain.Deadline = cmp.Or(drain.Deadline, time.Hour)
		if !c.LeaveOnInterrupt && !c.LeaveOnTerminate {
			f.warnings = append(f.warnings, "client.drain_on_shutdown has no effect without leave_on_interrupt or leave_on_terminate")
		}
	}

	var err error
	cl.NetworkInterface, err = render(cl.NetworkInterface)
	f.check(errs.Keys("client", "network_interface"), err)
	cl.Reserved.Ports, err = parsePorts(cl.Reserved.ReservedPorts)
	f.check(errs.Keys("client", "reserved", "reserved_ports"), err)
	f.require(0 < cl.MinDynamicPort && cl.MinDynamicPort <= cl.MaxDynamicPort && cl.MaxDynamicPort <= maxPort,
		errs.Keys("client", "min_dynamic_port"), "and max_dynamic_port must be in order, from 1 to %d", maxPort)

	for _, name := range slices.Sorted(maps.Keys(cl.HostVolumes)) {
		block := errs.Keys("client").ToBlock(errs.Key{Name: "host_volume", Label: name})
		f.require(filepath.IsAbs(cl.HostVolumes[name].Path), block.To("path"), "must be absolute")
	}
	for _, id := range slices.Sorted(maps.Keys(cl.Devices)) {
		block, d := errs.Keys("client").ToBlock(errs.Key{Name: "device", Label: id}), cl.Devices[id]
		f.require(!strings.Contains(d.Vendor+d.Type+d.Model, "/"), block.To("type"), "may have no slash, and nor may vendor and model")
		f.require(len(d.Paths) > 0 || d.Variable != "", block.To("paths"), "or variable is required, or no task could reach the device")
		f.require(!slices.ContainsFunc(d.Paths, func(path string) bool { return !filepath.IsAbs(path) }), block.To("paths"), "must be absolute")
	}
	for _, name := range slices.Sorted(maps.Keys(cl.HostNetworks)) {
		cl.HostNetworks[name] = cl.HostNetworks[name].finished(f, errs.Keys("client").ToBlock(errs.Key{Name: "host_network", Label: name}))
	}
	for _, id := range slices.Sorted(maps.Keys(cl.CSIPlugins)) {
		plugin := cl.CSIPlugins[id]
		plugin.Endpoint = strings.TrimPrefix(strings.TrimPrefix(plugin.Endpoint, "unix:"), "//")
		block := errs.Keys("client").ToBlock(errs.Key{Name: "csi_plugin", Label: id})
		f.require(filepath.IsAbs(plugin.Endpoint), block.To("endpoint"), "must be a socket, as in unix:///run/csi/csi.sock")
		cl.CSIPlugins[id] = plugin
	}
}

func (c *Config) finishDisk(f *findings) {
	cl, key := &c.Client, errs.Keys("client", "disk", "dir")
	if f.absolute(key, &cl.Disk.Dir); cl.Disk.Dir == "" {
		return
	}
	for _, dir := range []string{c.DataDir, cl.StateDir, cl.AllocDir} {
		overlaps := dir != "" && (workload.PathWithin(cl.Disk.Dir, dir) || workload.PathWithin(dir, cl.Disk.Dir))
		f.require(!overlaps, key, "must be apart from %s, so that clearing the agent's files destroys no volume", dir)
	}
	if _, taken := cl.CSIPlugins[string(structs.DiskPlugin)]; taken {
		f.warn("client.disk has no effect, as a csi_plugin block has the ID %q", structs.DiskPlugin)
	}
}

func (n HostNetwork) finished(f *findings, block errs.Path) HostNetwork {
	// With neither it would match any address, a public one too.
	f.require(n.CIDR != "" || n.Interface != "", block.To("cidr"), "or interface is required")
	var err error
	if n.CIDR != "" {
		if n.CIDR, err = render(n.CIDR); err == nil {
			n.Prefix, err = netip.ParsePrefix(n.CIDR)
			f.require(err == nil, block.To("cidr"), `must be a range of addresses, as in "10.0.0.0/8"`)
		} else {
			f.check(block.To("cidr"), err)
		}
	}
	n.Interface, err = render(n.Interface)
	f.check(block.To("interface"), err)
	n.Ports, err = parsePorts(n.ReservedPorts)
	f.check(block.To("reserved_ports"), err)
	return n
}

func parsePorts(list string) ([]int, error) { return parseNumbers(list, "port", 1, maxPort) }

// parseNumbers reads a list such as "22,8000-8080".
func parseNumbers(list, what string, least, most int) ([]int, error) {
	listed := map[int]bool{}
	for part := range strings.SplitSeq(list, ",") {
		if strings.TrimSpace(part) == "" {
			continue
		}
		from, to, isRange := strings.Cut(part, "-")
		if !isRange {
			to = from
		}
		first, badFirst := strconv.Atoi(strings.TrimSpace(from))
		last, badLast := strconv.Atoi(strings.TrimSpace(to))
		if badFirst != nil || badLast != nil || first < least || last < first || last > most {
			return nil, fmt.Errorf("%s is not a %s or a range of %[2]ss", errs.Quote(part), what)
		}
		for n := first; n <= last; n++ {
			listed[n] = true
		}
	}
	return slices.Sorted(maps.Keys(listed)), nil
}
