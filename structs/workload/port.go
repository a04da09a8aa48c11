package workload

import (
	"cmp"
	"fmt"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// Port is a request for a port on the node.
type Port struct {
	Label string
	// Static is zero for a dynamic port. To is the port inside a container, or zero.
	Static, To  int
	HostNetwork string
}

func validatePorts(ports []Port) error {
	if err := countInRange("ports", len(ports), 0, maxBlocks); err != nil {
		return err
	}
	for i, port := range ports {
		at := errs.Key{Name: "port", Label: port.Label}
		if err := structs.ValidateName("port label", port.Label); err != nil {
			return errs.Under(at, "", err)
		}
		// Nomad's files say to = -1 for the port that the node assigned.
		if err := cmp.Or(inRange("static", port.Static, 0, maxPort), inRange("to", port.To, -1, maxPort),
			structs.Optional(structs.ValidateName, "host_network", port.HostNetwork)); err != nil {
			return errs.Under(at, fmt.Sprintf("port %q: ", port.Label), err)
		}
		for _, earlier := range ports[:i] {
			switch {
			case earlier.Label == port.Label:
				return errs.Under(at, "", fmt.Errorf("port %q is declared twice", port.Label))
			case port.Static != 0 && earlier.Static == port.Static && earlier.HostNetwork == port.HostNetwork:
				return errs.Under(at, "", errs.InvalidKey("static", "ports %q and %q both ask for static port %d", earlier.Label, port.Label, port.Static))
			}
		}
	}
	return nil
}
