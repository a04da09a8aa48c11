// Package resolvconf reads and writes a resolver's settings.
package resolvconf

import (
	"net/netip"
	"os"
	"slices"
	"strings"

	"github.com/pannier-io/pannier/structs/workload"
)

// OfHost returns the node's. With no file there are none.
func OfHost() workload.DNS { return read("/etc/resolv.conf") }

// BeyondHost is OfHost for another network namespace. Where the node asks only itself, it has the servers that systemd-resolved asks.
func BeyondHost() workload.DNS {
	settings := OfHost()
	if settings.Servers = beyondLoopback(settings.Servers); len(settings.Servers) == 0 {
		settings.Servers = beyondLoopback(read("/run/systemd/resolve/resolv.conf").Servers)
	}
	return settings
}

func beyondLoopback(servers []string) []string {
	return slices.DeleteFunc(servers, func(server string) bool {
		address, err := netip.ParseAddr(server)
		return err != nil || address.IsLoopback()
	})
}

func read(path string) (settings workload.DNS) {
	text, _ := os.ReadFile(path)
	for line := range strings.Lines(string(text)) {
		switch words := strings.Fields(line); {
		case len(words) < 2:
		case words[0] == "nameserver":
			settings.Servers = append(settings.Servers, words[1])
		case words[0] == "search" || words[0] == "domain":
			settings.Searches = words[1:]
		case words[0] == "options":
			settings.Options = append(settings.Options, words[1:]...)
		}
	}
	return settings
}

// Over returns the settings, with base's where they have none.
func Over(base, settings workload.DNS) workload.DNS {
	for given, fallback := range map[*[]string][]string{&settings.Servers: base.Servers, &settings.Searches: base.Searches, &settings.Options: base.Options} {
		if len(*given) == 0 {
			*given = fallback
		}
	}
	return settings
}

// Text returns the file.
func Text(settings workload.DNS) (text string) {
	add := func(key string, words ...string) {
		if len(words) > 0 {
			text += key + " " + strings.Join(words, " ") + "\n"
		}
	}
	for _, server := range settings.Servers {
		add("nameserver", server)
	}
	add("search", settings.Searches...)
	add("options", settings.Options...)
	return text
}
