package fingerprint

import (
	"fmt"
	"net"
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
		if address := addressOf(device); address != "" {
			return address, nil
		}
		return "", fmt.Errorf("network_interface %q has no IP address", name)
	}
	devices, _ := net.Interfaces() // with none, loopback will do
	if routed, err := net.InterfaceByName(defaultRoute()); err == nil {
		devices = append([]net.Interface{*routed}, devices...)
	}
	for _, device := range devices {
		if address := addressOf(&device); address != "" && device.Flags&(net.FlagUp|net.FlagLoopback) == net.FlagUp {
			return address, nil
		}
	}
	return "127.0.0.1", nil
}

// addressOf prefers IPv4.
func addressOf(device *net.Interface) string {
	addresses, _ := device.Addrs()
	found := ""
	for _, address := range addresses {
		switch network, ok := address.(*net.IPNet); {
		case !ok || network.IP.IsLinkLocalUnicast():
		case network.IP.To4() != nil:
			return network.IP.String()
		case found == "":
			found = network.IP.String()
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
