package convert

import (
	"cmp"
	"maps"
	"reflect"
	"slices"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/structs/driverconfig"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

func hostNetwork() *workload.Network { return withDefaults[api.NetworkResource, workload.Network]() }

// groupNetwork reads several blocks as one.
func (b block) groupNetwork(given []*api.NetworkResource, group *workload.Group) {
	network := hostNetwork()
	for _, pointer := range given {
		one := valueOf(pointer)
		b.read(&one, network)
		group.Ports = append(group.Ports, b.ports(one.ReservedPorts, one.DynamicPorts)...)
	}
	if !reflect.DeepEqual(network, hostNetwork()) {
		group.Network = network
	}
}

func (b block) ports(reserved, dynamic []api.Port) (ports []workload.Port) {
	for _, source := range slices.Concat(reserved, dynamic) {
		port := withDefaults[api.Port, workload.Port]()
		b.inLabelled("port", source.Label).read(&source, port)
		ports = append(ports, *port)
	}
	return ports
}

// taskPorts adds to the group those of a task's resources, mapped as its port_map says.
func (b block) taskPorts(given []*api.TaskNetwork, task *workload.Task, group *workload.Group) {
	var ports []workload.Port
	for _, pointer := range given {
		one, at := valueOf(pointer), b.in("resources").in("network")
		at.read(&one, &struct{}{})
		ports = append(ports, at.ports(one.ReservedPorts, one.DynamicPorts)...)
	}
	var mapped map[string]int
	if config, err := driverconfig.DecodeContainer(task.Driver, task.Config); err == nil {
		mapped = config.PortMap
	}
	for _, port := range ports {
		if to, ok := mapped[port.Label]; ok {
			port.To = to
		}
		delete(mapped, port.Label)
		port.Label, port.Task = task.Name+"_"+port.Label, task.Name
		group.Ports = append(group.Ports, port)
	}
	for _, label := range slices.Sorted(maps.Keys(mapped)) {
		b.in("config").check(errs.InvalidKey("port_map", "port_map: the task's resources have no port %s; for one of the group's, use ports and the port's to", errs.Quote(label)))
	}
}

func (b block) warnOfRawTasks(group *workload.Group) {
	for _, task := range group.Tasks {
		if n := group.Network; n != nil && task.Driver == workload.DriverRawExec && !n.DNS.IsZero() {
			b.warn("dns", "task "+errs.Quote(task.Name)+" runs under raw_exec, and so has the node's resolv.conf")
		}
		if n := group.Network; n != nil && task.Driver == workload.DriverRawExec && n.Hostname != "" {
			b.warn("hostname", "task "+errs.Quote(task.Name)+" runs under raw_exec, and so has the node's")
		}
	}
}

// showNetworks takes the group as it is shown, with its tasks.
func showNetworks(group *workload.Group, shown *api.TaskGroup) {
	if reserved, dynamic := apiPorts(group.Ports, ""); group.Network != nil || len(reserved)+len(dynamic) > 0 {
		network := show[api.NetworkResource](cmp.Or(group.Network, hostNetwork()))
		network.ReservedPorts, network.DynamicPorts, shown.Networks = reserved, dynamic, []*api.NetworkResource{network}
	}
	for _, task := range shown.Tasks {
		if reserved, dynamic := apiPorts(group.Ports, task.Name); len(reserved)+len(dynamic) > 0 {
			task.Resources.Networks = []*api.TaskNetwork{{ReservedPorts: reserved, DynamicPorts: dynamic}}
		}
	}
}

// apiPorts returns those of the task or, for "", of the group.
func apiPorts(ports []workload.Port, task string) (reserved, dynamic []api.Port) {
	for _, port := range ports {
		switch port.Label = port.LabelFor(task); {
		case port.Task != task:
		case port.Static != 0:
			reserved = append(reserved, *show[api.Port](&port))
		default:
			dynamic = append(dynamic, *show[api.Port](&port))
		}
	}
	return reserved, dynamic
}
