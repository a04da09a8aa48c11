package process

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/client/internal/resolvconf"
	"github.com/pannier-io/pannier/client/supervisor"
)

// addNetworkFiles shows the task its own resolver and name, unless a template writes those files. The sandbox may be nil.
func addNetworkFiles(sandbox *supervisor.Sandbox, spec *drivers.TaskSpec) error {
	files, network := map[string]string{}, spec.Network
	if sandbox == nil {
		return nil
	}
	if !network.DNS.IsZero() {
		files["/etc/resolv.conf"] = resolvconf.Text(resolvconf.Over(resolvconf.OfHost(), network.DNS))
	}
	if sandbox.Hostname = network.Hostname; network.Hostname != "" {
		hosts, _ := os.ReadFile("/etc/hosts") // a node may have none
		files["/etc/hosts"] = fmt.Sprintf("%s %s\n%s", cmp.Or(network.Address, "127.0.1.1"), network.Hostname, hosts)
	}
	for target, text := range files {
		if slices.Contains(sandbox.Files, target) {
			continue
		}
		source := filepath.Join(spec.StateDir, filepath.Base(target))
		if err := cmp.Or(os.MkdirAll(spec.StateDir, 0o700), os.WriteFile(source, []byte(text), 0o644)); err != nil {
			return err
		}
		sandbox.Overlays = append(sandbox.Overlays, supervisor.Bind{Source: source, Target: target, ReadOnly: true})
	}
	return nil
}
