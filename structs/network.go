package structs

import "strings"

// NetworkMode says which network an allocation's tasks have. Besides the constants it may be cni/NAME.
type NetworkMode string

// The modes.
const (
	NetworkHost   NetworkMode = "host"
	NetworkBridge NetworkMode = "bridge"
	NetworkNone   NetworkMode = "none"

	cniPrefix = "cni/"
)

// CNIMode returns the mode of the CNI network with that name.
func CNIMode(name string) NetworkMode { return NetworkMode(cniPrefix + name) }

// CNIName undoes CNIMode. It is empty for any other mode.
func (m NetworkMode) CNIName() string {
	if name, ok := strings.CutPrefix(string(m), cniPrefix); ok {
		return name
	}
	return ""
}
