package workload

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// Port is a request for a port on the node.
type Port struct {
	Label string
	// Static is zero for a dynamic port. To is the port inside a container, or zero.
	Static, To  int
	HostNetwork string
	// Task is set for a port in a task's own resources. Label is then TASK_LABEL, by which the other tasks know it.
	Task string `codec:",omitempty" since:"2"`
}

// LabelFor returns what the task calls the port.
func (p Port) LabelFor(task string) string {
	if p.Task == "" || p.Task != task {
		return p.Label
	}
	return strings.TrimPrefix(p.Label, task+"_")
}

// HasPort reports whether the task, or with nil the group, knows a port by the label.
func (g *Group) HasPort(task *Task, label string) bool {
	return slices.ContainsFunc(g.Ports, func(p Port) bool { return p.LabelFor(cmp.Or(task, &Task{}).Name) == label })
}

// A TaskPort is an allocation's port as one of its tasks knows it.
type TaskPort struct {
	AssignedPort
	// Own is true of one in the task's resources.
	Own bool
}

// PortsOf returns the allocation's ports under the labels that the task has for them. Its own hide the group's with the same.
func (a *Allocation) PortsOf(task string) (ports []TaskPort) {
	asked, hidden := a.Group().Ports, map[string]bool{}
	for _, port := range a.Ports {
		i := slices.IndexFunc(asked, func(p Port) bool { return p.Label == port.Label && p.Task == task })
		own := i >= 0 && task != ""
		if own {
			port.Label = asked[i].LabelFor(task)
			hidden[port.Label] = true
		}
		ports = append(ports, TaskPort{port, own})
	}
	return slices.DeleteFunc(ports, func(p TaskPort) bool { return !p.Own && hidden[p.Label] })
}

func validatePorts(ports []Port) error {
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
