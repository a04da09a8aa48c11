package docker

import (
	"slices"

	"github.com/pannier-io/pannier/structs/driverconfig"
)

// suitPodman has Podman make of the plan what Docker would.
func (p *plan) suitPodman(config *driverconfig.Container) {
	for i := range p.Binds {
		p.Binds[i].AsText = true // in the other form it leaves out the mounts within
	}
	// It gives what is added to a user who is not root, too. So the usual ones are left to it, and the rest dropped by name.
	if granted := p.Host.CapAdd; slices.Equal(p.Host.CapDrop, []string{allCapabilities}) {
		p.Host.CapAdd = capabilityNames(config.CapAdd)
		p.Host.CapDrop = slices.DeleteFunc(slices.Concat(defaultCapabilities, []string{"NET_RAW"}), func(name string) bool { return covers(granted, name) })
	}
}
