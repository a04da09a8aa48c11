package network

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/containernetworking/cni/libcni"
	"github.com/containernetworking/cni/pkg/invoke"
	"github.com/moby/sys/userns"

	"github.com/pannier-io/pannier/structs"
)

// Config is what the agent's file says of networks.
type Config struct {
	// PluginDirs are searched for the CNI plugins, and ConfigDir has the networks that cni/NAME means.
	PluginDirs []string
	ConfigDir  string
	Bridge     Bridge
}

// Bridge is the node's. Subnet6 may be zero.
type Bridge struct {
	Name            string
	Subnet, Subnet6 netip.Prefix
	Hairpin         bool
}

// Gateway is the node's own address on it.
func (b Bridge) Gateway() netip.Addr { return b.Subnet.Masked().Addr().Next() }

// list has the network's name and its addresses' folder as Nomad's are, so that both can share the bridge
// on one machine. A reboot empties that folder, as it does the bridge.
func (b Bridge) list() (*libcni.NetworkConfigList, error) {
	type object = map[string]any
	ranges, routes := [][]object{{{"subnet": b.Subnet.Masked()}}}, []object{{"dst": "0.0.0.0/0"}}
	if b.Subnet6.IsValid() {
		ranges, routes = append(ranges, []object{{"subnet": b.Subnet6.Masked()}}), append(routes, object{"dst": "::/0"})
	}
	text, err := json.Marshal(object{"cniVersion": "0.4.0", "name": "nomad", "plugins": []object{
		{
			"type": "bridge", "bridge": b.Name, "isGateway": true, "forceAddress": true, "hairpinMode": b.Hairpin,
			"ipam": object{"type": "host-local", "ranges": ranges, "routes": routes, "dataDir": "/var/run/cni"},
		},
		{"type": "firewall", "backend": "iptables"},
		{"type": "portmap", "snat": true, "capabilities": object{"portMappings": true}},
	}})
	if err != nil {
		return nil, err
	}
	return libcni.NetworkConfFromBytes(text)
}

// open lets the bridge's tasks out under the node's address, and others in at their mapped ports, which a machine with Docker or ufw would drop.
// The plugin's own rules for the first, one for each task, would stay if its namespace were lost.
func (b Bridge) open(ctx context.Context) error {
	for program, subnet := range map[string]netip.Prefix{"iptables": b.Subnet, "ip6tables": b.Subnet6} {
		within := subnet.Masked().String()
		for table, rule := range map[string][]string{
			"nat":    {"POSTROUTING", "-s", within, "!", "-d", within, "-j", "MASQUERADE"},
			"filter": {"FORWARD", "-d", within, "-o", b.Name, "-m", "conntrack", "--ctstate", "DNAT", "-j", "ACCEPT"},
		} {
			command := func(verb string) *exec.Cmd {
				return exec.CommandContext(ctx, program, append([]string{"-w", "-t", table, verb}, rule...)...)
			}
			if subnet.IsValid() && command("--check").Run() != nil {
				if output, err := command("--append").CombinedOutput(); err != nil {
					return fmt.Errorf("%s: %w: %s", program, err, output)
				}
			}
		}
	}
	return nil
}

// lists returns the networks that have plugins. Of two files with one name, the first counts.
func (c Config) lists() map[structs.NetworkMode]*libcni.NetworkConfigList {
	all := map[structs.NetworkMode]*libcni.NetworkConfigList{}
	if list, err := c.Bridge.list(); err == nil && c.Bridge.Subnet.IsValid() {
		all[structs.NetworkBridge] = list
	}
	files, _ := libcni.ConfFiles(c.ConfigDir, []string{".conflist", ".conf", ".json"}) // no folder, no networks
	slices.Sort(files)
	for _, file := range files {
		if list, err := readList(file); err == nil && all[structs.CNIMode(list.Name)] == nil {
			all[structs.CNIMode(list.Name)] = list
		}
	}
	return all
}

func readList(file string) (*libcni.NetworkConfigList, error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	if filepath.Ext(file) != ".conflist" {
		var one struct{ Name, CNIVersion string }
		if err := json.Unmarshal(text, &one); err != nil {
			return nil, err
		}
		text = fmt.Appendf(nil, `{"name": %q, "cniVersion": %q, "plugins": [%s]}`, one.Name, one.CNIVersion, text)
	}
	return libcni.NetworkConfFromBytes(text)
}

// Modes is as structs.NodeInfo.NetworkModes. It reads files, and runs nothing.
func (c Config) Modes() map[structs.NetworkMode]string {
	var rootless error
	if os.Geteuid() != 0 || userns.RunningInUserNS() {
		rootless = errors.New("the agent does not run as root")
	}
	modes := map[structs.NetworkMode]string{structs.NetworkNone: words(rootless)}
	for mode, list := range c.lists() {
		modes[mode] = words(cmp.Or(rootless, c.lacks(list)))
	}
	if _, err := exec.LookPath("iptables"); err != nil && modes[structs.NetworkBridge] == "" {
		modes[structs.NetworkBridge] = "iptables is not installed, or not on the agent's PATH"
	}
	return modes
}

func (c Config) lacks(list *libcni.NetworkConfigList) error {
	for _, plugin := range list.Plugins {
		for _, name := range []string{plugin.Network.Type, plugin.Network.IPAM.Type} {
			if _, err := invoke.FindInPath(name, c.PluginDirs); err != nil && name != "" {
				return fmt.Errorf("the CNI plugin %s is not in the node's cni_path; Debian has it in containernetworking-plugins", name)
			}
		}
	}
	return nil
}

func words(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}
