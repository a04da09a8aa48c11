package scheduler

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

const (
	defaultMinDynamicPort = 20000
	defaultMaxDynamicPort = 32000
)

// A load is what a node's allocations hold, planned ones included. An
// allocation holds its share until its node says that it has ended. Only its
// own replacement, which the node starts after that, may count on the share sooner.
type load struct {
	node  *structs.Node
	used  structs.NodeResources
	ports map[address]structs.AllocID
	cores map[int]structs.AllocID
	// withDevices are the allocations that have any.
	withDevices []*workload.Allocation
	plugins     []runningPlugin
	writers     []hostWriter
	// jobs is nil until a large one calls for it.
	jobs map[*workload.Job]bool
	// volumes are those that are, or will be, attached. It is nil until a limit calls for it.
	volumes map[structs.PluginID]map[structs.VolumeKey]bool
}

type address struct {
	ip   string
	port int
}

type runningPlugin struct {
	config *workload.PluginConfig
	alloc  structs.AllocID
}

// A hostWriter is an allocation that writes in host volumes.
type hostWriter struct {
	writes []workload.HostWrite
	alloc  structs.AllocID
}

func (r *round) load(node *structs.Node) *load {
	if r.loads[node.ID] == nil {
		r.loads[node.ID] = newLoad(r.snap, node)
	}
	return r.loads[node.ID]
}

func newLoad(snap *state.Snapshot, node *structs.Node) *load {
	l := &load{node: node, used: node.Info.Reserved, ports: map[address]structs.AllocID{}, cores: map[int]structs.AllocID{}}
	for alloc := range snap.NodeAllocs(node.ID) {
		if !alloc.Standby {
			l.add(alloc)
		}
	}
	return l
}

func (l *load) add(alloc *workload.Allocation) {
	group := alloc.Group()
	l.used = l.used.Plus(1, group.NeedsOn(l.node))
	for _, core := range alloc.Cores {
		if l.cores[core] == "" || !alloc.Stopped {
			l.cores[core] = alloc.ID
		}
	}
	if len(alloc.Devices) > 0 {
		l.withDevices = append(l.withDevices, alloc)
	}
	for _, port := range alloc.Ports {
		// While a port is being handed on, it is the replacement's.
		if at := (address{port.HostIP, port.Value}); l.ports[at] == "" || !alloc.Stopped {
			l.ports[at] = alloc.ID
		}
	}
	for _, config := range group.Plugins() {
		l.plugins = append(l.plugins, runningPlugin{config, alloc.ID})
	}
	if writes := group.HostWrites(alloc.Index, l.node); len(writes) > 0 {
		l.writers = append(l.writers, hostWriter{writes, alloc.ID})
	}
}

// inherited returns the ID of the predecessor, which may be nil, if it holds a share of this node.
func (l *load) inherited(previous *workload.Allocation) structs.AllocID {
	if previous == nil || previous.Node != l.node.ID || previous.Status.Terminal() {
		return ""
	}
	return previous.ID
}

// fit returns how full the node would be with the group on it, from 0 to 1, or else what it lacks.
func (l *load) fit(group *workload.Group, previous *workload.Allocation) (fullness float64, lacks string) {
	used, total := l.used.Plus(1, group.NeedsOn(l.node)), l.node.Info.Total
	heir := l.inherited(previous)
	if heir != "" {
		used = used.Plus(-1, previous.Group().NeedsOn(l.node))
	}
	if _, lacks := l.assignDevices(group, previous); lacks != "" {
		return 0, lacks
	}
	switch _, enoughCores := l.assignCores(group, previous); {
	case !enoughCores:
		return 0, "cores"
	case used.CPU > total.CPU:
		return 0, "cpu"
	case used.MemoryMB > total.MemoryMB:
		return 0, "memory"
	case used.DiskMB > total.DiskMB:
		return 0, "disk"
	}
	for _, wanted := range group.Plugins() {
		if slices.ContainsFunc(l.plugins, func(p runningPlugin) bool { return p.alloc != heir && p.config.Clashes(wanted) }) {
			return 0, fmt.Sprintf("CSI plugin %s already runs on the node", wanted.ID)
		}
	}
	return max(float64(used.CPU)/float64(total.CPU), float64(used.MemoryMB)/float64(total.MemoryMB)), ""
}

// assignCores takes the highest that are free, as the kernel's own work favours the first.
func (l *load) assignCores(group *workload.Group, previous *workload.Allocation) (cores []int, enough bool) {
	wanted, heir := 0, l.inherited(previous)
	for _, task := range group.Tasks {
		wanted += task.Resources.Cores
	}
	for i := len(l.node.Info.Cores) - 1; i >= 0 && len(cores) < wanted; i-- {
		if core := l.node.Info.Cores[i]; l.cores[core] == "" || l.cores[core] == heir {
			cores = append(cores, core)
		}
	}
	slices.Reverse(cores)
	return cores, len(cores) == wanted
}

// assignDevices says which request cannot be met, if any. It serves first those that have the fewest devices to choose from.
func (l *load) assignDevices(group *workload.Group, previous *workload.Allocation) (devices []workload.AssignedDevice, lacks string) {
	type wish struct {
		task    string
		request workload.DeviceRequest
		choices []string
	}
	var wishes []wish
	heir := l.inherited(previous)
	for _, task := range group.Tasks {
		for _, request := range task.Resources.Devices {
			wishes = append(wishes, wish{task.Name, request, slices.DeleteFunc(request.Choices(l.node.Info.Devices), func(id string) bool {
				return slices.ContainsFunc(l.withDevices, func(other *workload.Allocation) bool { return other.ID != heir && other.HasDevice(id) })
			})})
		}
	}
	slices.SortStableFunc(wishes, func(a, b wish) int { return cmp.Compare(len(a.choices), len(b.choices)) })
	for _, w := range wishes {
		free := slices.DeleteFunc(w.choices, func(id string) bool {
			return slices.ContainsFunc(devices, func(own workload.AssignedDevice) bool { return own.ID == id })
		})
		if len(free) < w.request.Count {
			return nil, "device " + w.request.Name
		}
		for _, id := range free[:w.request.Count] {
			devices = append(devices, workload.AssignedDevice{Task: w.task, ID: id})
		}
	}
	return devices, ""
}

// takenHostVolume names a host volume that the allocation could not write in beside the node's others, or returns "".
func (l *load) takenHostVolume(group *workload.Group, index int, previous *workload.Allocation) string {
	wanted, heir := group.HostWrites(index, l.node), l.inherited(previous)
	for _, other := range l.writers {
		if write, clashes := workload.ClashingWrite(wanted, other.writes, workload.PathWithin); clashes && other.alloc != heir {
			return fmt.Sprintf("host volume %s: its folder has another writer, and access_mode allows only one", write.Volume)
		}
	}
	return ""
}

// assignPorts picks the group's ports, or says which is taken. The search for a dynamic one begins at offset.
func (l *load) assignPorts(group *workload.Group, previous *workload.Allocation, offset int) (ports []workload.AssignedPort, lacks string) {
	info, heir := &l.node.Info, l.inherited(previous)
	free := func(at address) bool {
		holder := l.ports[at]
		return (holder == "" || holder == heir) && !slices.Contains(info.ReservedPorts, at.port) && !slices.Contains(info.ReservedPortsAt[at.ip], at.port) &&
			// Two of the group's networks may be one address here.
			!slices.ContainsFunc(ports, func(p workload.AssignedPort) bool { return address{p.HostIP, p.Value} == at })
	}
	least := cmp.Or(info.MinDynamicPort, defaultMinDynamicPort)
	span := cmp.Or(info.MaxDynamicPort, defaultMaxDynamicPort) - least + 1
	for _, port := range group.Ports {
		ip, _ := hostAddress(l.node, port)
		value := port.Static
		if value != 0 && !free(address{ip, value}) {
			return nil, fmt.Sprintf("network: port %s=%d is taken", port.Label, value)
		}
		for i := 0; value == 0 && i < span; i++ {
			next := least + (offset+i)%span
			if free(address{ip, next}) &&
				!slices.ContainsFunc(ports, func(p workload.AssignedPort) bool { return p.Value == next }) &&
				!slices.ContainsFunc(group.Ports, func(p workload.Port) bool { return p.Static == next }) {
				value = next
			}
		}
		if value == 0 {
			return nil, "network: no dynamic port is free"
		}
		to := port.To
		if to < 0 {
			to = value
		}
		ports = append(ports, workload.AssignedPort{Label: port.Label, Value: value, To: to, HostIP: ip})
	}
	return ports, ""
}

func hostAddress(node *structs.Node, port workload.Port) (ip string, ok bool) {
	network, _ := workload.ResolveOn(node, cmp.Or(port.HostNetwork, structs.DefaultNetwork))
	if ip, ok = node.Info.Networks[network]; !ok && network == structs.DefaultNetwork {
		return node.Info.Address, true
	}
	return ip, ok
}

// attached returns the plugin's volumes that count against the node's limit:
// those that are claimed there, and those that may still be attached.
func (r *round) attached(l *load, plugin structs.PluginID) map[structs.VolumeKey]bool {
	of := func(plugin structs.PluginID) map[structs.VolumeKey]bool {
		if l.volumes[plugin] == nil {
			l.volumes[plugin] = map[structs.VolumeKey]bool{}
		}
		return l.volumes[plugin]
	}
	if l.volumes == nil {
		l.volumes = map[structs.PluginID]map[structs.VolumeKey]bool{}
		for claim := range r.snap.NodeClaims(l.node.ID) {
			of(claim.Plugin)[claim.Volume] = true
		}
		for attachment := range r.snap.NodeAttachments(l.node.ID) {
			of(attachment.Plugin)[attachment.Volume] = true
		}
	}
	return of(plugin)
}
