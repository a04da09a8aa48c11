package client

import (
	"errors"
	"maps"
	"net/netip"

	"github.com/hashicorp/go-hclog"

	"github.com/pannier-io/pannier/client/fingerprint"
	"github.com/pannier-io/pannier/structs"
)

// HostNetwork picks one of the machine's addresses for the ports that name it.
type HostNetwork struct {
	Name string
	// The address is within Prefix and on Interface. One of them may be zero.
	Prefix        netip.Prefix
	Interface     string
	ReservedPorts []int
}

// findDefaultNetwork fixes the address of the ports that name no network. It never falls back on
// the node's own if the agent's file asks for another.
func findDefaultNetwork(info *structs.NodeInfo, networks []HostNetwork, logger hclog.Logger) error {
	info.Networks = map[string]string{structs.DefaultNetwork: info.Address}
	for _, network := range networks {
		switch address, isDefault := fingerprint.AddressIn(network.Prefix, network.Interface), network.Name == structs.DefaultNetwork; {
		case isDefault && address == "":
			return errors.New(`host_network "default" matches none of the machine's addresses`)
		case isDefault:
			info.Networks[network.Name] = address
		case address == "":
			logger.Warn("a host network matches none of the machine's addresses; the node offers it once one does", "host_network", network.Name)
		}
	}
	return nil
}

// findNetworks adds the networks in which the machine has an address now. A tunnel may come up long after the agent.
func findNetworks(info *structs.NodeInfo, networks []HostNetwork) {
	info.Networks = maps.Clone(info.Networks)
	reserved := map[string][]int{}
	for _, network := range networks {
		address := info.Networks[network.Name]
		if address == "" {
			address = fingerprint.AddressIn(network.Prefix, network.Interface)
		}
		if address == "" {
			continue
		}
		if info.Networks[network.Name] = address; len(network.ReservedPorts) > 0 {
			reserved[address] = append(reserved[address], network.ReservedPorts...)
		}
	}
	if len(reserved) > 0 {
		info.ReservedPortsAt = reserved
	}
}
