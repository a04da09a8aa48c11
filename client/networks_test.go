package client

import (
	"net/netip"
	"testing"

	"github.com/shoenig/test/must"
)

var elsewhere = netip.MustParsePrefix("198.51.100.77/32")

func TestANodeOffersTheHostNetworksThatItHas(t *testing.T) {
	w, loopback := newWorld(t), netip.MustParsePrefix("127.0.0.0/8")
	w.config.Node.Address = "192.0.2.1"
	w.config.HostNetworks = []HostNetwork{
		{Name: "by-range", Prefix: loopback, ReservedPorts: []int{22}},
		{Name: "by-interface", Interface: "lo", ReservedPorts: []int{23}},
		{Name: "other-range", Prefix: elsewhere, Interface: "lo"},
		{Name: "other-interface", Prefix: loopback, Interface: "no-such-device"},
	}
	w.startAgent()
	info := w.client.node.get().Info
	must.Eq(t, map[string]string{"default": "192.0.2.1", "by-range": "127.0.0.1", "by-interface": "127.0.0.1"}, info.Networks)
	must.Eq(t, map[string][]int{"127.0.0.1": {22, 23}}, info.ReservedPortsAt)
}

func TestTheDefaultNetworkNeverFallsBackOnTheNodesAddress(t *testing.T) {
	w := newWorld(t)
	w.config.Node.Address = "192.0.2.1"
	w.config.HostNetworks = []HostNetwork{{Name: "default", Prefix: elsewhere}}
	_, err := New(w.config)
	must.ErrorContains(t, err, `host_network "default" matches none`)

	w.config.HostNetworks = []HostNetwork{{Name: "default", Interface: "lo"}}
	w.startAgent()
	must.Eq(t, map[string]string{"default": "127.0.0.1"}, w.client.node.get().Info.Networks)
}
