package workload

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// Network is a group's network block, but for its ports. Its methods take nil for the node's network.
type Network struct {
	Mode structs.NetworkMode
	// The node fills in each ${…} in the rest.
	Hostname string
	DNS      DNS
	// CNIArgs go to the plugins.
	CNIArgs map[string]string
}

// DNS is what a task's resolver is told. What is empty stays as it would be.
type DNS struct{ Servers, Searches, Options []string }

// IsZero reports whether it changes nothing.
func (d DNS) IsZero() bool { return len(d.Servers)+len(d.Searches)+len(d.Options) == 0 }

// IsOwn reports whether each allocation has a network namespace to itself.
func (n *Network) IsOwn() bool { return n != nil && n.Mode != structs.NetworkHost }

// HasAddress reports whether it also has an address there.
func (n *Network) HasAddress() bool { return n.IsOwn() && n.Mode != structs.NetworkNone }

func (g *Group) validateNetwork() error {
	n := g.Network
	switch {
	case n == nil:
		return nil
	case n.Mode.CNIName() == "" && n.Mode != structs.NetworkHost && n.Mode != structs.NetworkBridge && n.Mode != structs.NetworkNone:
		return errs.InvalidKey("mode", `mode %.140q is not "host", "bridge", "none" or "cni/NAME"`, n.Mode)
	case n.Hostname != "" && !n.IsOwn():
		return errs.InvalidKey("hostname", "hostname needs a network of the group's own, such as mode = \"bridge\"")
	case len(n.CNIArgs) > 0 && !n.HasAddress():
		return errs.InvalidKey("cni", `cni needs mode = "bridge" or "cni/NAME"`)
	case n.Mode == structs.NetworkNone && len(g.Ports) > 0:
		return errs.InvalidKey("mode", `nothing can reach a port with mode = "none"`)
	}
	return cmp.Or(structs.Required(structs.ValidateName, "mode", string(n.Mode)), n.CheckValues(isFilledIn))
}

// CheckValues passes over those that are not final.
func (n *Network) CheckValues(unfinished func(string) bool) error {
	check := func(key errs.Path, value string, ok bool, want string) error {
		if ok || unfinished(value) {
			return nil
		}
		return key.Invalid("%s %.140q is not %s", key, value, want)
	}
	isWord := func(text string) bool {
		return text != "" && structs.ValidateText("", text) == nil && !strings.ContainsAny(text, " #;")
	}
	const maxHostname = 64
	err := cmp.Or(
		countInRange("dns entries", len(n.DNS.Servers)+len(n.DNS.Searches)+len(n.DNS.Options), 0, maxBlocks), errs.AtKey("cni", validateVariables("args", n.CNIArgs)),
		check(errs.Keys("hostname"), n.Hostname, n.Hostname == "" || isWord(n.Hostname) && len(n.Hostname) <= maxHostname, "a host's name"),
	)
	for _, server := range n.DNS.Servers {
		_, bad := netip.ParseAddr(server)
		err = cmp.Or(err, check(errs.Keys("dns", "servers"), server, bad == nil, "an IP address"))
	}
	for _, domain := range n.DNS.Searches {
		err = cmp.Or(err, check(errs.Keys("dns", "searches"), domain, isWord(domain), "a domain"))
	}
	for _, option := range n.DNS.Options {
		err = cmp.Or(err, check(errs.Keys("dns", "options"), option, isWord(option), "one word"))
	}
	for _, key := range slices.Sorted(maps.Keys(n.CNIArgs)) {
		value := n.CNIArgs[key]
		// The plugins are given them as KEY=VALUE;KEY=VALUE, after those by which they know the allocation.
		err = cmp.Or(err, check(errs.Keys("cni", "args"), key+"="+value, !strings.ContainsAny(key+value, ";=") && !strings.HasPrefix(key, "NOMAD_"),
			"free of ; and of another =, with a key that does not begin with NOMAD_"))
	}
	return err
}
