package fingerprint

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"strings"
)

// Address returns the IP address of the interface. With no name it takes the
// interface of the default route, or else the first that is up, or else loopback.
func Address(name string) (string, error) {
	if name != "" {
		device, err := net.InterfaceByName(name)
		if err != nil {
			return "", fmt.Errorf("network_interface %q: %w", name, err)
		}
		if address := addressOf(device, netip.Prefix{}); address != "" {
			return address, nil
		}
		return "", fmt.Errorf("network_interface %q has no IP address", name)
	}
	devices, _ := net.Interfaces() // with none, loopback will do
	if routed, err := net.InterfaceByName(defaultRoute()); err == nil {
		devices = append([]net.Interface{*routed}, devices...)
	}
	for _, device := range devices {
		if address := addressOf(&device, netip.Prefix{}); address != "" && device.Flags&(net.FlagUp|net.FlagLoopback) == net.FlagUp {
			return address, nil
		}
	}
	return "127.0.0.1", nil
}

// AddressIn returns an address that is within the prefix and on the named interface, or "". Either may be zero, for any.
func AddressIn(prefix netip.Prefix, name string) string {
	devices, _ := net.Interfaces() // with none, there is no address
	for _, device := range devices {
		if name != "" && device.Name != name || device.Flags&net.FlagUp == 0 {
			continue
		}
		if address := addressOf(&device, prefix); address != "" {
			return address
		}
	}
	return ""
}

// addressOf prefers IPv4. A zero prefix holds every address.
func addressOf(device *net.Interface, within netip.Prefix) string {
	addresses, _ := device.Addrs()
	found := ""
	for _, address := range addresses {
		network, err := netip.ParsePrefix(address.String())
		switch ip := network.Addr(); {
		case err != nil || ip.IsLinkLocalUnicast() || within.IsValid() && !within.Contains(ip):
		case ip.Is4():
			return ip.String()
		case found == "":
			found = ip.String()
		}
	}
	return found
}

func defaultRoute() string {
	table, _ := os.ReadFile("/proc/net/route")
	for line := range strings.Lines(string(table)) {
		if fields := strings.Fields(line); len(fields) > 1 && fields[1] == "00000000" {
			return fields[0]
		}
	}
	return ""
}
