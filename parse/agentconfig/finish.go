package agentconfig

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/pannier-io/pannier/parse/conf"
	"github.com/pannier-io/pannier/structs/errs"
)

const maxPort = 65535

// findings collects what is wrong with a configuration, so that one run shows it all.
// A message about a key starts with that key, by which its line is found.
type findings struct {
	errors   []string
	warnings []string
}

func (f *findings) require(ok bool, format string, args ...any) {
	if !ok {
		f.errors = append(f.errors, fmt.Sprintf(format, args...))
	}
}

func (f *findings) check(key string, err error) { f.require(err == nil, "%s: %v", key, err) }

func (f *findings) warn(format string, args ...any) {
	f.warnings = append(f.warnings, fmt.Sprintf(format, args...))
}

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
	}
	for i, message := range f.errors {
		f.errors[i] = c.origins.locate(message)
	}
	c.origins = origins{}
	if len(f.errors) > 0 {
		return nil, errs.Errorf(errs.Invalid, "%s", strings.Join(f.errors, "\n"))
	}
	return f.warnings, nil
}

func (c *Config) finishAgent(f *findings) {
	var err error
	if c.Name == "" {
		c.Name, err = os.Hostname()
		f.check("name", err)
	}
	c.LogLevel, err = conf.OneOf(c.LogLevel, "trace", "debug", "info", "warn", "error", "off")
	f.check("log_level", err)

	f.require(c.Server.Enabled || c.Client.Enabled, "neither server nor client is enabled: set enabled = true in one of those blocks, or use -dev")
	f.require(c.DataDir != "" || c.Dev, "data_dir is required")
	f.require(c.Region != "", "region must not be empty")
	f.require(c.Datacenter != "" && !strings.Contains(c.Datacenter, "*"), `datacenter must not be empty or contain "*"`)
	f.absolute("data_dir", &c.DataDir)

	if c.TLS.HTTP || c.TLS.RPC {
		f.require(c.TLS.CertFile != "" && c.TLS.KeyFile != "", "tls needs cert_file and key_file")
	}
	f.require(c.TLS.CAFile != "" || !c.TLS.RPC && !c.TLS.VerifyHTTPSClient, "tls.rpc and tls.verify_https_client need tls.ca_file")
	f.require(c.TLS.HTTP || !c.TLS.VerifyHTTPSClient, "tls.verify_https_client needs tls.http = true")
	f.require(c.ACL.TokenMinExpirationTTL <= c.ACL.TokenMaxExpirationTTL, "acl.token_min_expiration_ttl is above acl.token_max_expiration_ttl")
}

// absolute fixes a folder's path, since tasks and plugins have other working folders.
func (f *findings) absolute(key string, path *string) {
	if *path == "" {
		return
	}
	var err error
	*path, err = filepath.Abs(*path)
	f.check(key, err)
}

func (c *Config) finishServer(f *findings) {
	s := &c.Server
	s.Join = c.joinAddresses(f, "server.server_join", s.ServerJoin.RetryJoin, s.ServerJoin.StartJoin, s.RetryJoin, s.StartJoin)
	f.require(s.BootstrapExpect >= 0, "server.bootstrap_expect must not be negative")
	if s.BootstrapExpect > 0 && s.BootstrapExpect%2 == 0 {
		f.warn("server.bootstrap_expect is %d: that survives no more failures than %d servers do", s.BootstrapExpect, s.BootstrapExpect-1)
	}
	f.require(s.ServerJoin.RetryInterval > 0, "server.server_join.retry_interval must be above zero")
	f.require(s.RaftMultiplier >= 1 && s.RaftMultiplier <= 10, "server.raft_multiplier must be from 1 to 10")
	f.require(s.MinHeartbeatTTL > 0, "server.min_heartbeat_ttl must be above zero")
	f.require(s.FailoverHeartbeatTTL >= s.MinHeartbeatTTL, "server.failover_heartbeat_ttl is below server.min_heartbeat_ttl")

	if !s.Storage.check(f, "server.storage") {
		return
	}
	for _, id := range slices.Sorted(maps.Keys(s.Storage.Plugins)) {
		s.Storage.For(id).check(f, fmt.Sprintf("server.storage.plugin %q", id))
	}
}

func (s StorageSettings) check(f *findings, block string) bool {
	before := len(f.errors)
	f.require(s.MaxWaitForUnmount > 0, "%s: max_wait_for_unmount must be above zero; to wait for ever, set force_detach_on_timeout = false", block)
	f.require(s.MaxConcurrentCalls > 0, "%s: max_concurrent_calls must be at least 1", block)
	f.require(s.CallTimeout > 0, "%s: call_timeout must be above zero", block)
	return len(f.errors) == before
}

func (c *Config) finishClient(f *findings) {
	cl := &c.Client
	cl.Join = c.joinAddresses(f, "client.servers", cl.Servers, cl.ServerJoin.RetryJoin, cl.ServerJoin.StartJoin)
	f.require(len(cl.Join) > 0 || c.Server.Enabled, "client.servers is required: name at least one server")
	f.absolute("client.state_dir", &cl.StateDir)
	f.absolute("client.alloc_dir", &cl.AllocDir)

	var err error
	cl.NetworkInterface, err = render(cl.NetworkInterface)
	f.check("client.network_interface", err)
	cl.Reserved.Ports, err = parsePorts(cl.Reserved.ReservedPorts)
	f.check("client.reserved.reserved_ports", err)
	f.require(0 < cl.MinDynamicPort && cl.MinDynamicPort <= cl.MaxDynamicPort && cl.MaxDynamicPort <= maxPort,
		"client.min_dynamic_port and max_dynamic_port must be in order, from 1 to %d", maxPort)

	for _, name := range slices.Sorted(maps.Keys(cl.HostVolumes)) {
		f.require(filepath.IsAbs(cl.HostVolumes[name].Path), "client.host_volume %q: path must be absolute", name)
	}
	for _, id := range slices.Sorted(maps.Keys(cl.CSIPlugins)) {
		plugin := cl.CSIPlugins[id]
		plugin.Endpoint = strings.TrimPrefix(strings.TrimPrefix(plugin.Endpoint, "unix:"), "//")
		f.require(filepath.IsAbs(plugin.Endpoint), "client.csi_plugin %q: endpoint must be a socket, as in unix:///run/csi/csi.sock", id)
		cl.CSIPlugins[id] = plugin
	}
}

func parsePorts(list string) ([]int, error) {
	listed := map[int]bool{}
	for part := range strings.SplitSeq(list, ",") {
		if strings.TrimSpace(part) == "" {
			continue
		}
		from, to, isRange := strings.Cut(part, "-")
		if !isRange {
			to = from
		}
		first, _ := strconv.Atoi(strings.TrimSpace(from))
		last, _ := strconv.Atoi(strings.TrimSpace(to))
		if first < 1 || last < first || last > maxPort {
			return nil, fmt.Errorf("%s is not a port or a range of ports", conf.Quote(part))
		}
		for port := first; port <= last; port++ {
			listed[port] = true
		}
	}
	return slices.Sorted(maps.Keys(listed)), nil
}
