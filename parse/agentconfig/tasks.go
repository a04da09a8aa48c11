package agentconfig

import (
	"net/netip"
	"strings"

	"github.com/pannier-io/pannier/structs/errs"
)

// finishForTasks reads the keys about the bridge, processors, artifacts and Podman.
func (c *Config) finishForTasks(f *findings) {
	const maxInterfaceName, maxCore = 15, 1 << 13
	client, key := &c.Client, func(names ...string) errs.Path { return errs.Keys("client").To(names...) }
	client.BridgePrefix, _ = netip.ParsePrefix(client.BridgeSubnet)
	client.BridgePrefix6, _ = netip.ParsePrefix(client.BridgeSubnet6)
	f.require(client.BridgePrefix.Addr().Is4() && client.BridgePrefix.Bits() <= 30, key("bridge_network_subnet"), "must be an IPv4 subnet, such as 172.26.64.0/20")
	f.require(client.BridgeSubnet6 == "" || client.BridgePrefix6.Addr().Is6(), key("bridge_network_subnet_ipv6"), "must be an IPv6 subnet")
	f.require(client.BridgeName != "" && len(client.BridgeName) <= maxInterfaceName, key("bridge_network_name"), "must have from 1 to %d characters", maxInterfaceName)
	var err error
	client.Cores, err = parseNumbers(client.ReservableCores, "core", 0, maxCore)
	f.check(key("reservable_cores"), err)
	client.Reserved.Cores, err = parseNumbers(client.Reserved.ReservedCores, "core", 0, maxCore)
	f.check(key("reserved", "cores"), err)
	client.Artifact.Variables = splitList(client.Artifact.SetEnvironmentVariables)
	// The plugin's own manual has written it with two slashes, and with three.
	if socket := &c.Drivers.Podman.Config.SocketPath; strings.HasPrefix(*socket, "unix:") || strings.HasPrefix(*socket, "/") {
		*socket = "unix:///" + strings.TrimLeft(strings.TrimPrefix(*socket, "unix:"), "/")
	}
}
